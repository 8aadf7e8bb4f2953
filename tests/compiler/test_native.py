"""Native code against NumPy."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from compiler.random_programs import random_program
from numpy.testing import assert_allclose, assert_array_equal
from samples import SAMPLES, function_of, name_of

import autograd_lite as ag
from autograd_lite.compiler.native import (
    builder,
    contractions,
    elementwise,
    loops,
    machine,
    runtime,
    tiles,
)
from autograd_lite.compiler.native.fuse import fuse
from autograd_lite.compiler.native.memory import Memory
from autograd_lite.compiler.native.partition import Partition
from autograd_lite.core.trees import leaves


def assert_close(got, expected):
    for x, y in zip(leaves(got), leaves(expected), strict=True):
        tolerance = 2e-3 if y.dtype == np.float32 else 1e-10
        assert_allclose(x, y, tolerance, tolerance * max(np.abs(y).max(), 1e-3), strict=True)


def check_random_program(seed):
    f, arguments = random_program(seed)
    plain = ag.value_and_grad(f, (0, 1))
    compiled = [ag.compile(plain, native=False), ag.compile(plain, native=True)]
    for _ in range(3):
        args = arguments()
        for one in compiled:
            assert_close(one(*args), plain(*args))
    assert [(one.tier, one.fallback) for one in compiled] == [("numpy", None), ("native", None)]


@pytest.mark.parametrize("seed", range(48))
def test_random_programs_agree_eager_as_numpy_and_native(seed):
    check_random_program(seed)


@pytest.fixture(params=[(16, 32), (32, 16), (64, 32)])
def vector_bytes(request, monkeypatch):
    """Plan for another processor. LLVM makes do with the vectors that this one has."""
    other = machine.machine()._replace(vector_bytes=request.param[0], registers=request.param[1])
    for module in (builder, contractions, loops, tiles):
        monkeypatch.setattr(module, "machine", lambda: other)
    monkeypatch.setattr(runtime, "_compiled", {})
    return other.vector_bytes


@pytest.mark.parametrize(
    ("x", "w", "settings"),
    [
        ((5, 70, 7, 9), (75, 70, 3, 3), {"padding": 1}),  # sums in sections, and a last short one
        ((33, 131, 4, 5), (67, 131, 3, 2), {"padding": 2, "dilation": 2}),
        ((3, 5, 1, 1543), (19, 5, 1, 3), {"stride": (1, 2)}),  # a batch of a prime length
        ((7, 24, 9, 9), (24, 1, 3, 3), {"padding": 1, "stride": 2, "groups": 24}),
        ((1, 389, 3, 3), (50, 389, 3, 3), {}),
    ],
)
def test_long_sums_of_products_on_other_processors(x, w, settings, vector_bytes):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=x), rng.normal(size=w) / np.prod(w[1:]) ** 0.5
    plain = ag.value_and_grad(lambda x, w: np.sum(np.sin(ag.nn.conv2d(x, w, **settings))), (0, 1))
    assert_close(ag.compile(plain, native=True)(x, w), plain(x, w))


def test_random_programs_on_other_processors(vector_bytes):
    for seed in range(vector_bytes * 10, vector_bytes * 10 + 6):
        check_random_program(seed)


def awkward_numbers(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 1, info.max, np.inf, np.nan]
    sizes += [*np.geomspace(1e-30, 1e30, 60), *np.linspace(0, 3, 60), 88.7, 103, 709.7, 745]
    return np.array([*sizes, *np.negative(sizes)], dtype)


NAMES = sorted({*elementwise.GENERAL_OPS, *elementwise.FLOAT_OPS, *elementwise.FROM_LIBM})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_each_function_matches_numpy_at_the_edges(dtype):
    x = awkward_numbers(dtype)

    def f(x, ys):
        ufuncs = [getattr(np, name) for name in NAMES]
        return [u(x) if u.nin == 1 else np.stack([u(x, y) for y in ys]) for u in ufuncs]

    ys = [x[::-1].copy(), x, np.roll(x, 7)]
    compiled = ag.compile(f, native=True)
    for name, got, expected in zip(NAMES, compiled(x, ys), f(x, ys), strict=True):
        info = np.finfo(dtype)
        floor = 4 * (info.eps if name == "logaddexp" else info.smallest_subnormal)
        assert_allclose(got, expected, 6 * info.eps, floor, err_msg=name, strict=True)
    assert Partition(compiled._latest.program).exports == {}


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.int64])
def test_integers_and_booleans(dtype):
    def f(a, b):
        return (
            a + b,
            a * 3,
            (a > b) | ~(a == 1),
            a.sum(0),
            a.max(1),
            a.mean(),
            a / 2,
            a.any(0),
            a & b,
        )

    a, b = np.random.default_rng(0).integers(-100, 100, (2, 5, 19)).astype(dtype)
    for got, expected in zip(ag.compile(f, native=True)(a, b), f(a, b), strict=True):
        assert_allclose(got, expected, 1e-14, strict=True)


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    assert_allclose(ag.compile(np.sum, native=True)(x), 300_000, 1e-6)


LARGE_SUMS = [
    ((70_001,), None), ((5000, 37), 0), ((37, 5000), 1), ((3, 5, 9000), (0, 2)),
    ((33, 7, 40, 16), (0, 1, 2)), ((2, 300, 130), 1), ((600, 500), 0),
]  # fmt: skip


@pytest.mark.parametrize(("shape", "axis"), LARGE_SUMS)
def test_large_reductions_in_pieces(shape, axis):
    def f(x):
        y = np.sin(x)
        return y, y.sum(axis), (y * x).mean(axis), y.max(axis), (x.T.copy().T > 0).sum(axis)

    x = np.random.default_rng(0).normal(size=shape)
    assert_close(ag.compile(f, native=True)(x), f(x))


def test_results_do_not_depend_on_the_number_of_threads():
    script = """if True:
        import hashlib, os, sys, numpy as np, autograd_lite as ag
        os.sched_getaffinity = lambda _: range(int(sys.argv[1]))
        x = np.random.default_rng(0).normal(size=(20_000, 96)).astype(np.float32)
        f = ag.value_and_grad(lambda w, x: np.sum(np.tanh(x @ w - x.mean(0)) ** 2))
        f = ag.compile(f, native=True)
        print({hashlib.md5(np.append(*f(x[:96] / 9, x))).hexdigest() for _ in range(5)})
        print(len(sys._current_frames()))"""
    env = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    outputs = [
        subprocess.check_output([sys.executable, "-c", script, cores], env=env).splitlines()
        for cores in ("1", "3", "12")
    ]
    assert len({digests for digests, _ in outputs}) == 1
    assert [int(threads) for _, threads in outputs] == [1, 3, 12]


def test_a_nan_reaches_every_reduction():
    x = np.ones((3, 37))
    x[1, 36] = np.nan
    f = lambda x: (x.max(0), x.min(1), x.max(), x.sum(1), x @ x.T)  # noqa: E731
    for got, expected in zip(ag.compile(f, native=True)(x), f(x), strict=True):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 7, 5),
        (13, 9, 3),
        (31, 65, 67),
        (130, 200, 129),
        (1030, 20, 33),
        (7, 70_001, 9),
        (600, 500, 520),
    ],
)
def test_matrix_products_of_any_shape_and_layout(shape, dtype):
    rng, (m, k, n) = np.random.default_rng(0), shape
    a, b = rng.normal(size=(m, k)).astype(dtype), rng.normal(size=(n, k)).astype(dtype).T
    plain = ag.value_and_grad(lambda a, b: np.sum(np.tanh(a @ b / k) ** 2), (0, 1))
    assert_close(ag.compile(plain, native=True)(a, b), plain(a, b))


@pytest.mark.parametrize(
    ("examples", "stride", "padding"), [(1, 1, 0), (5, 2, 1), (20, (1, 3), (2, 0)), (33, 1, "same")]
)
def test_layers(examples, stride, padding):
    rng = np.random.default_rng(0)
    first, second = ag.nn.Conv2d(2, 3, 3, rng=0), ag.nn.Conv2d(3, 4, (2, 3), stride, padding, rng=1)
    table, lstm = ag.nn.Embedding(9, 4, padding_idx=0, rng=2), ag.nn.LSTM(4, 5, 2, rng=3)
    parameters = ag.nn.Sequential(first, second, table, lstm).parameters()

    def f(images, words):
        for p in parameters:
            p.grad = None
        y = ag.nn.max_pool2d(second(ag.nn.max_pool2d(ag.nn.relu(first(images)), 2)), 2, 1)
        (np.mean(y**2) + np.mean(lstm(table(words))[0] ** 2)).backward()
        return [p.grad for p in parameters]

    compiled = ag.compile(f, native=True)
    for _ in range(2):
        args = rng.normal(size=(examples, 2, 13, 17)), rng.integers(9, size=(examples, 3))
        assert_close(compiled(*args), f(*args))
    assert compiled.tier == "native"


def planned(f, *args):
    compiled = ag.compile(f, native=False)
    compiled(*args)
    partition = Partition(compiled._latest.simplified())
    results = [*partition.outputs.values(), *(x.node for x in partition.exports.values())]
    groups, _ = fuse(partition.graph.nodes, results)
    return partition, Memory(groups, partition.outputs.values(), results[len(partition.outputs) :])


def test_slices_and_their_gradients_fuse_with_nothing_stored_between():
    _, memory = planned(ag.grad(lambda x: np.mean((x[1:] - x[:-1] ** 2) ** 2)), np.ones(100_000))
    assert (len(memory.groups), memory.size) == (1, 0)


def test_a_layer_is_one_kernel():
    _, memory = planned(
        lambda x, w, b: np.tanh(x @ w + b), np.ones((8, 9)), np.ones((9, 32)), np.ones(32)
    )
    assert len(memory.groups) == 1


def test_a_long_loop_reuses_its_buffers():
    def f(h, w):
        for _ in range(100):
            h = np.tanh(h @ w)
        return h

    h = np.ones((32, 32))
    assert planned(f, h, h + 1)[1].size == 2 * h.nbytes


def test_what_has_no_native_form_runs_between_stretches():
    partition, _ = planned(lambda x: np.exp(np.sort(np.exp(x))), np.ones(9))
    assert {k: [x.function for x in steps] for k, steps in partition.in_numpy.items()} == {
        1: [np.sort]
    }


IN_PAIRS = """add subtract multiply divide square exp absolute sign where sum mean var getitem
    reshape transpose roll matmul einsum linalg.solve power irfft"""
COMPLEX = [x._replace(complex_at=range(9)) for x in SAMPLES if name_of(x.key) in IN_PAIRS.split()]


@pytest.mark.parametrize("sample", SAMPLES + COMPLEX, ids=str)
def test_every_sample_of_the_registry(sample):
    @ag.value_and_grad
    def both(arrays):
        waiting = arrays[::-1]
        result = example(function, lambda *shape, **bounds: waiting.pop())
        parts = result if isinstance(result, tuple | list) else [result]
        return sum(np.sum(np.tanh(part) * weights(part)) for part in parts)

    def weights(part):  # unequal, so that an element in the wrong place shows
        return np.cos(np.arange(np.size(part), dtype=np.float32)).reshape(np.shape(part))

    example, function = sample.example, function_of(sample.key)
    compiled = ag.compile(both, native=True)
    for dtype, seed in itertools.product([np.float64, np.float32], range(2)):
        arrays = sample.arrays(dtype, seed)
        tolerance = 1e-10 if dtype is np.float64 else 1e-4
        for found, expected in zip(leaves(compiled(arrays)), leaves(both(arrays)), strict=True):
            assert_allclose(found, expected, tolerance, tolerance, strict=True)
        assert (compiled.tier, compiled.fallback) == ("native", None)


def test_a_function_that_the_c_library_lacks_runs_in_numpy(monkeypatch):
    monkeypatch.setitem(elementwise.FROM_LIBM, "cbrt", "not_in_any_library")
    f, x = lambda x: np.cbrt(np.sin(x)) + 2, np.arange(11, dtype=np.float32)
    assert_allclose(ag.compile(f, native=True)(x), f(x), 1e-6)
    in_numpy = planned(f, x)[0].in_numpy.values()
    assert [step.function for steps in in_numpy for step in steps] == [np.cbrt]


def test_code_is_never_linked_to_a_missing_symbol():
    with pytest.raises(OSError, match="not_in_any_library"):
        runtime.Library("declare float @not_in_any_library(float)")


FORK_WHILE_COMPILING = """
import os, signal, threading, numpy as np, autograd_lite as ag

f, done = ag.compile(lambda a: np.tanh(a @ a.T).sum(), native=True), threading.Event()
f.__wrapped__(np.ones((2, 2)))

def compile_again_and_again(n=2):
    while not done.is_set():
        f(np.ones((n := n + 1, n)))
        ag.compile(lambda a: a.sum(0), native=True)(np.ones((n, 3)))

thread = threading.Thread(target=compile_again_and_again)
thread.start()
statuses = []
for k in range(6):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(not np.isclose(f(np.ones((2, 99))), 4))
    statuses.append(os.waitpid(child, 0)[1])
done.set()
thread.join()
assert statuses == [0] * 6, statuses
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_child_forked_while_another_thread_compiles_can_compile():
    result = subprocess.run([sys.executable, "-c", FORK_WHILE_COMPILING], capture_output=True)
    assert result.returncode == 0, result.stderr
