"""What scientific loops contain has a native form, which agrees with NumPy."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp
from samples import SAMPLES

import autograd_lite as ag
from autograd_lite.compiler.native.lower import formulas, products
from autograd_lite.compiler.native.partition import Partition
from autograd_lite.compiler.runner import OTHER_PATH
from autograd_lite.core.table import EXAMPLES
from autograd_lite.core.trees import leaves
from autograd_lite.ops import factorizations


def assert_same(got, expected, tolerance=1e-12):
    for x, y in zip(leaves(got), leaves(expected), strict=True):
        assert type(x) is type(y)
        assert_allclose(x, y, tolerance, tolerance, strict=True)


def native(f, *args, tolerance=1e-12):
    """`f`, compiled. On these arguments its native code does all the work, and is right."""
    compiled = ag.compile(f, native=True)
    compiled(*args)
    version = compiled._latest
    assert_same(compiled(*args), f(*args), tolerance)
    assert compiled.tier == "native", compiled.fallback
    assert compiled._latest is version  # no check failed
    left = Partition(version.program).in_numpy.values()
    assert [call.function for calls in left for call in calls] == []
    return compiled


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def linear_algebra(a, b, v):
    la, positive = np.linalg, a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)
    factors = la.cholesky(np.tril(positive)), la.cholesky(np.triu(positive), upper=True)
    return la.solve(a, b), la.solve(a, v), la.inv(a), la.det(a), *la.slogdet(a), factors


@pytest.mark.parametrize(
    ("n", "left", "right", "dtype"),
    [
        (1, (), (), np.float64),
        (1, (3,), (), np.float32),
        (2, (), (5,), np.float64),
        (3, (2, 1), (9,), np.float64),
        (4, (), (), np.float32),
        (8, (), (), np.float64),
    ],
)
def test_tiny_linear_algebra(n, left, right, dtype):
    args = (normal(*shape, dtype=dtype) for shape in [(*left, n, n), (*right, n, 3), (n,)])
    native(linear_algebra, *args, tolerance=1e-12 if dtype is np.float64 else 2e-6)


@pytest.mark.parametrize(
    "a", [[[0, 1], [1, 0]], [[1e-20, 1], [1, 1]], [[1e-90, 0], [0, 1e90]], [[1, 1], [1, 1 + 1e-9]]]
)
def test_pivoting(a):
    la = np.linalg
    native(lambda a: (la.solve(a, a[0] + 1), la.inv(a), la.det(a), *la.slogdet(a)), np.array(a))


def test_gradients_of_linear_algebra():
    def f(a, b):
        return sum(np.sum(np.tanh(x)) for x in leaves(linear_algebra(a, b, b[0, :, 0])[:4]))

    native(ag.grad(f, (0, 1)), normal(2, 3, 3), normal(2, 3, 2))


def outcome(f, *args):
    try:
        with np.errstate(all="ignore"):
            return f(*args)
    except (ArithmeticError, ValueError, IndexError, TypeError) as error:
        return repr(error)


def assert_same_outcome(compiled, *args):
    """The native code gives the plain function's answer, or leaves the call to that function."""
    got, expected = compiled._latest.run(args, {}), outcome(compiled.__wrapped__, *args)
    if got is not OTHER_PATH:
        for x, y in zip(leaves(got), leaves(expected), strict=True):
            assert type(x) is type(y)
            assert x == y if type(y) is int else np.allclose(x, y, 1e-12, 0, equal_nan=True)
    return got is not OTHER_PATH


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_a_matrix_at_the_edge_gets_numpys_own_answer(name):
    function = getattr(np.linalg, name)
    compiled = native(lambda a: leaves(function(a)), np.eye(3))
    edges = [np.arange(1.0, 10).reshape(3, 3), np.ones((3, 3)) / 3, np.zeros((3, 3)), -np.eye(3)]
    diagonals = [1e200, 1e200, 1e-200], [1e-160, 1e-160, 1e200], [1, np.nan, 1], [np.inf, 1, 1]
    for a in [*edges, *map(np.diag, diagonals)]:
        assert_same_outcome(compiled, a)


@pytest.mark.parametrize("factor", [np.linalg.cholesky, lambda a: np.linalg.qr(a).R])
def test_large_factors_are_not_factored_again(factor, monkeypatch):
    def f(a):
        return np.sum(np.sin(factor(a @ a.mT / 150 + np.eye(150))))

    a, step, solve, sizes = normal(2, 150, 150), 1e-6, np.linalg.solve, []
    way = np.cos(np.arange(a.size)).reshape(a.shape)
    gradient = ag.compile(ag.grad(f), native=True)(a)
    assert_allclose(
        np.vdot(gradient, way), (f(a + step * way) - f(a - step * way)) / 2 / step, 1e-5
    )
    change = ag.grad(f)(a + step * way) - ag.grad(f)(a - step * way)
    assert_allclose(ag.grad(lambda a: np.sum(ag.grad(f)(a) * way))(a), change / 2 / step, 0, 1e-5)
    inv = np.linalg.inv
    monkeypatch.setattr(np.linalg, "solve", lambda a, b: sizes.append(a.shape[-1]) or solve(a, b))
    monkeypatch.setattr(np.linalg, "inv", lambda a: sizes.append(a.shape[-1]) or inv(a))
    assert_allclose(ag.grad(f)(a), gradient, 0, 1e-11)
    assert 0 < max(sizes) <= 64


def test_a_complex_factor_by_halves_has_the_gradient_of_a_whole_one(monkeypatch):
    def f(a):
        return np.sum(np.abs(np.linalg.cholesky(a @ a.conj().mT + np.eye(7)) + 1 - 2j))

    a = normal(2, 7, 7) + 1j * np.cos(normal(2, 7, 7) * 9)
    whole = ag.grad(f)(a), ag.jvp(f, a, a**2)[1]
    monkeypatch.setattr(factorizations, "TRIANGLE_BLOCK", 2)
    assert_allclose(ag.grad(f)(a), whole[0], 0, 1e-12)
    assert_allclose(ag.jvp(f, a, a**2)[1], whole[1], 1e-12)


def test_a_product_with_equal_rows_computes_one(monkeypatch):
    monkeypatch.setattr(products, "BLAS_FROM", 200**3)  # the whole of it would go to NumPy
    native(lambda a: (np.ones((200, 200)) @ a, a @ np.full((3, 200, 200), 2.0)), normal(200, 200))
    native(ag.grad(lambda a, b: np.sum(a @ b @ a), (0, 1)), normal(2, 5, 7), normal(7, 5))


FLOATS = [0.0, -2.5, 1e308, math.inf, math.nan]
INTEGERS = [0, -1, 7, 2**53 + 1, -(2**63)]


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "<", "=="])
def test_python_arithmetic_is_pythons(symbol):
    f = eval(f"lambda x, y: x.item() {symbol} y.item()")
    for x, y in [(2.5, 1.5), (9, 4), (9, 1.5)]:
        compiled = native(f, np.array(x), np.array(y))
        pairs = itertools.product(*(FLOATS if type(z) is float else INTEGERS for z in (x, y)))
        assert sum(assert_same_outcome(compiled, *map(np.array, pair)) for pair in pairs) > 5


def test_a_python_number_that_changes():
    def f(x, step, turn):
        return x * (step / 6) + math.cos(turn * step)

    compiled = ag.compile(f, native=True)
    for step, turn in [(0.5, 1), (0.25, 2), (0.1, 3), (0.1, 2**70)]:
        assert_same(compiled(normal(3), step, turn), f(normal(3), step, turn))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (math.sqrt(x), math.log(x), math.atan2(x, 2), math.sin(x)),
        lambda x: (math.exp(x), math.isnan(x), -abs(x), float(np.float32(2) * x)),
        lambda x: (math.floor(x) ** 3, math.ceil(x) % 6, round(x), math.trunc(-x)),
        lambda x: (x**2, x**-1, x**1.5, 2**x),
    ],
)
def test_functions_of_a_python_float(f):
    compiled = native(lambda x: f(x.item()), np.array(2.5))
    assert assert_same_outcome(compiled, np.array(3.5))
    for x in [*FLOATS, 1e7]:
        assert_same_outcome(compiled, np.array(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.float32, np.float64])
@np.errstate(all="ignore")
def test_division_with_a_remainder(dtype):
    is_float = np.dtype(dtype).kind == "f"
    limits = (np.finfo if is_float else np.iinfo)(dtype)
    x = np.array([0, 1, -1, 7, -7, 3, -2]).astype(dtype)
    x = np.append(x, np.array([limits.min, limits.max], dtype))
    x = np.append(x, np.array([-0.0, 0.1, np.inf, -np.inf, np.nan] * is_float, dtype))
    f = lambda x: (x[:, None] // x, x[:, None] % x, np.fmod(x[:, None], x))  # noqa: E731
    for got, expected in zip(native(f, x, tolerance=0)(x), f(x), strict=True):
        assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@np.errstate(all="ignore")
def test_small_powers_at_any_size():
    x = np.append(normal(600), [0, -0.0, np.inf, -np.inf, np.nan, 1e-200, 1e200])
    native(lambda x: [x**p for p in (0, 3, -2, -0.5, 1.5, -3.5)], x, tolerance=2e-15)
    native(lambda x: np.power(x, 0.5), x if np.isnan(np.power([-np.inf] * 9, 0.5)[0]) else abs(x))
    native(lambda n: (n**2, n**5, n**0), np.arange(-9, 9, dtype=np.int8))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_floats_as_integers(dtype):
    compiled = native(lambda x: x.astype(dtype), np.array([0.9, -0.9, 255.5]))
    for edge in (-1.0, 256.0, 2.0**31, 2.0**63, np.nan):
        assert_same_outcome(compiled, np.array([1, edge, 2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_sine_and_cosine_of_any_angle(dtype):
    turns = np.arange(1, 330_000, 7) * (np.pi / 2)  # where the result is nearly 0
    x = np.concatenate([normal(9999) * 5, turns, np.geomspace(1e-30, 1e38, 999), [-0.0]])
    x = np.append(x, -x).astype(dtype)
    compiled = native(lambda x: (np.sin(x), np.cos(x)), x, tolerance=1e-6)
    for got, function in zip(compiled(x), (np.sin, np.cos), strict=True):
        assert_array_max_ulp(got, function(x.astype(np.float64)).astype(dtype), 1)
    assert np.signbit(compiled(x)[0][x == 0]).tolist() == [True, False]
    native(lambda x: np.sin(x[0]) + np.cos(x[1]), np.array([1e22, 2], dtype), tolerance=1e-6)


INDICES = [
    lambda i, k: (i,),
    lambda i, k: ([2, 0, 2], slice(1, None)),
    lambda i, k: (slice(None), [1, 1], None),
    lambda i, k: (i, slice(None, None, -1), i),
    lambda i, k: (1, ..., i[:, None]),
    lambda i, k: (np.arange(3)[:, None], i, -1),
    lambda i, k: (np.arange(3), np.arange(3, 0, -1)),
    lambda i, k: (..., np.arange(2)[:, None] + np.arange(3)),
    lambda i, k: (np.eye(3, 4, dtype=bool), k),
    lambda i, k: (None, k, [True, False, True, True]),
    lambda i, k: (np.int64(-1), i[0]),
]


@pytest.mark.parametrize("index", INDICES)
def test_reading_and_writing_at_an_index(index):
    def f(x, i, k):
        at, put, added = index(i, k), x * 1, x * 1
        put[at] = np.cos(x[at]) * np.arange(x[at].size).reshape(x[at].shape)
        np.add.at(added, at, x[at] ** 2)
        return np.sum(put * np.sin(added))

    args = normal(3, 4, 5), np.array([2, -1, 0, 1], np.int32), 1
    native(f, *args)
    native(ag.grad(f), *args)


def test_empty_results_and_writes():
    def f(x, nowhere):
        y = x * 2
        y[:0] += x[3:] * x[0]
        y[3:] = 1
        np.add.at(y, nowhere, x[nowhere])
        return y, x[3:] * 2, np.sort(y[:, :0] + 1)

    native(f, normal(3, 4), np.arange(0))


@pytest.mark.parametrize("ends", [(1, 3), (2, 2), (-3, 9)])
def test_a_slice_with_computed_ends(ends):
    def f(x, ends):
        rows, y = slice(ends[0], ends[1]), np.sin(x)
        y[rows] += x[rows] ** 2
        return np.sum(y * y) + x[rows, 0] @ y[rows, -1] + np.sum(x[: ends[1]] ** 3)

    compiled = native(ag.value_and_grad(f), normal(5, 3), np.array(ends))
    others = itertools.product(range(-6, 8), repeat=2)
    assert sum(assert_same_outcome(compiled, normal(5, 3), np.array(x)) for x in others) > 1


@pytest.mark.parametrize("shape", [(), (1,), (3,), (1, 3), (3, 1), (1, 3, 3)])
def test_a_write_that_spreads_between_computed_ends(shape):
    def f(x, start, new):
        y = x * 1
        y[start : start + 3] = new
        return y

    compiled = ag.compile(f, native=True)
    for start in np.arange(3):
        args = normal(5, 3), start, normal(*shape) if shape else 0.5
        assert_same(compiled(*args), f(*args))
        assert assert_same_outcome(compiled, *args)


def test_an_index_out_of_range_raises():
    compiled = native(lambda x, i: (x[i], np.bincount(i, x, 4)), normal(3), np.arange(3))
    for i in ([0, 1, 3], [0, -1, 1], [0, -4, 1], [2, 2, 2]):
        assert_same_outcome(compiled, normal(3), np.array(i))
    compiled = native(np.bincount, np.arange(3))
    for i in ([0, 1, 3], [0, 1, 1], [2, 2, 0]):
        assert_same_outcome(compiled, np.array(i))


def cleared(x):
    y = x * 1
    y[x < 0], y[x[:, 0] > 0] = 0.5, -1
    return y


PROGRAMS = [
    cleared,
    lambda x: x[0, :0] @ x[:0] + np.sum(x[:0] * x[0], 0) + np.concatenate([x[0, :0], x[1]]),
    lambda x: x * [1, 2, 3, 4],
    lambda x: np.pad(x, 1, "wrap") * np.pad(x, 1, "edge") + np.einsum("...i,...i", x, x)[0],
    lambda x: np.subtract.outer(x[0, 1:], x[1, 1:]) * np.linalg.matrix_power(x[:, 1:], 3) / x.std(),
    lambda x: np.roll(x, 1, 0) - np.roll(x, (-1, 7), (1, 0)) + np.roll(x, 5) * np.roll(x, 3, 0),
    lambda x: np.outer(x[0], x[1]) * np.trace(x) + np.diag(x[0]) + np.tril(x[1], 1),
    lambda x: np.var(x, 0) + np.linalg.norm(x, axis=0) + np.linalg.norm(x) + np.prod(x, 0),
    lambda x: np.cumsum(x, 0) + np.cumprod(x, -1) + np.cumsum(x).reshape(3, 4),
    lambda x: np.einsum("ij,kj,kl->il", x, x, x) + np.einsum("ii", x[:, 1:]),
    lambda x: np.hstack([np.tile(x[0], 2), np.repeat(x[1], 2), np.diff(x[2])]),
    lambda x: x[np.argmax(x, 0), np.arange(4)] + np.take(x, np.argmin(x)),
    lambda x: np.take_along_axis(x, np.argmax(x, -1, keepdims=True), 1),
    lambda x: np.logaddexp.reduce(x, 1) + np.cross(x[0, :3], x[1, :3]) + np.sum(x[0, 0]),
    lambda x: np.bincount([0, 2, 2, 1], x[0]) + x[:, 0] % 0.3,
    lambda x: x * np.count_nonzero(x > 0, 0) + np.count_nonzero(x // 1, axis=-1, keepdims=True),
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_common_calls_with_and_without_gradients(f):
    native(f, normal(3, 4))
    native(ag.grad(lambda x: np.sum(np.tanh(f(x)))), normal(3, 4))


@np.errstate(all="ignore")
def test_formulas_at_the_edges():
    special = pytest.importorskip("scipy.special")
    edges = [0, 1, -800, 800, -40, np.inf, -np.inf, np.nan]
    pairs, t = np.array([*itertools.product(edges, edges)]), np.float64(0.5)

    def f(pairs, t):
        x, y = pairs.T
        return (
            (np.argmax(pairs, 1), np.argmin(pairs, 1), np.cumsum(pairs, 1)),
            (np.logaddexp.reduce(pairs, 1), np.array([[x[9], 2], [t, 1]]), np.round(x / 2)),
            special.expit(y),
        )

    got = native(f, pairs, t)(pairs, t)
    for x, y in zip(leaves(got), leaves(f(pairs, t)), strict=True):
        assert_allclose(x, y, 1e-15)


def rough(x, dtype):
    """A sample's array with numbers that overflow, or that are no numbers."""
    if np.dtype(dtype).kind != "f":
        return (x * 997).astype(int).astype(dtype)
    edges = np.resize([np.inf, 0, 1e30, np.nan, -np.inf], x.shape)
    return np.where(x * 997 % 1 < 0.3, edges, x).astype(dtype)


@pytest.mark.parametrize("sample", [x for x in SAMPLES if x.key in formulas._FORMULAS], ids=str)
@np.errstate(all="ignore")
def test_the_samples_of_each_formula_on_plain_arrays(sample):
    example = EXAMPLES[sample.key][sample.number]

    def f(arrays):
        waiting = arrays[::-1]
        return example(sample.key, lambda *shape, **bounds: waiting.pop())

    usual = sample.arrays(np.float32)
    others = [[rough(x, dtype) for x in usual] for dtype in (np.float64, np.uint8, bool)]
    kinds = [arrays for arrays in (usual, *others) if type(outcome(f, arrays)) is not str]
    compiled = ag.compile(lambda kinds: [*map(f, kinds)], native=True)
    assert_same(compiled(kinds), [*map(f, kinds)], 1e-5)
