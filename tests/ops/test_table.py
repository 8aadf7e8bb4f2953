"""Registering a function tests it: NumPy supplies the values and, by differences, the slopes."""

import functools
import inspect
import itertools
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
from looping import assert_same, loop, loops_taken
from numpy.testing import assert_allclose
from samples import SAMPLES, central_differences, function_of, name_of

import autograd_lite as ag
from autograd_lite.core.complexes import TAKES_COMPLEX
from autograd_lite.core.graph import observer, setting
from autograd_lite.core.table import EXAMPLES, FUNCTIONS, OPERATIONS
from autograd_lite.core.tensor import values_of
from autograd_lite.core.trees import leaves
from autograd_lite.transforms.derivatives import Run
from autograd_lite.transforms.forward import pushed

every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=str)


def weighted(sample):
    """A number that depends on every result unequally, and not linearly; and its arguments."""
    f, arrays = sample.prepare()
    weights = np.random.default_rng(1).normal(size=np.shape(f(*arrays)))

    def loss(arrays):
        result = f(*arrays)
        return np.sum(weights * result * (1 + 0.1 * result))

    return loss, arrays


def check_values(sample):
    for dtype, tracked in itertools.product([np.float64, np.float32], [True, False]):
        expected = sample.call(*sample.arrays(dtype))
        found = sample.call(*(ag.Tensor(x, tracked) for x in sample.arrays(dtype)))
        if isinstance(expected, tuple | list):
            assert type(found) is type(expected)
        tolerance = 1e-12 if dtype is np.float64 else 2e-5
        for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
            assert_allclose(values_of(ours), theirs, tolerance, tolerance, strict=True)


def check_first_derivative(loss, arrays):
    gradient = ag.grad(loss)(arrays)
    single = ag.grad(loss)([x.astype(np.float32) for x in arrays])
    for position, (slopes, rough) in enumerate(zip(gradient, single, strict=True)):
        expected = central_differences(lambda *xs: loss(xs), arrays, position)
        assert_allclose(slopes, expected, 1e-5, 1e-7, strict=True)
        assert rough.dtype == np.float32
        assert_allclose(rough, slopes, 1e-3, 1e-4 * (1 + np.max(np.abs(slopes), initial=0)))
    return gradient


def check_second_derivative(loss, arrays, direction):
    ahead, behind = (
        ag.grad(loss)([np.array(x + step * v) for x, v in zip(arrays, direction, strict=True)])
        for step in (1e-6, -1e-6)
    )
    product = ag.hvp(loss, arrays, direction)
    for found, a, b in zip(product, ahead, behind, strict=True):
        assert_allclose(found, (a - b) / 2e-6, 1e-4, 1e-6)
    return product


def check_careful_sweep(loss, arrays, direction, gradient, product):
    """A NaN that is dropped sends the whole graph down the slow path, and changes nothing."""

    def beside_a_dropped_nan(arrays):
        with np.errstate(invalid="ignore"):
            return loss(arrays) + np.sum(np.where(False, np.sqrt(arrays[0] - 99), 0))

    found, pullback = ag.vjp(ag.grad(beside_a_dropped_nan), arrays)
    for careful, quick in zip(found + pullback(direction), gradient + product, strict=True):
        assert_allclose(careful, quick, 1e-9, 1e-11)


@every_sample
def test_against_numpy(sample):
    loss, arrays = weighted(sample)
    direction = [np.random.default_rng(2).normal(size=x.shape) for x in arrays]
    check_values(sample)
    gradient = check_first_derivative(loss, arrays)
    slope = sum(np.sum(g * v) for g, v in zip(gradient, direction, strict=True))
    assert_allclose(ag.jvp(loss, arrays, direction)[1], slope, 1e-9, 1e-12)
    product = check_second_derivative(loss, arrays, direction)
    check_careful_sweep(loss, arrays, direction, gradient, product)


@every_sample
def test_compiled_equals_eager(sample):
    example, function = sample.example, function_of(sample.key)

    @ag.value_and_grad
    def both(arrays):
        waiting = arrays[::-1]
        result = example(function, lambda *shape, **bounds: waiting.pop())
        parts = result if isinstance(result, tuple | list) else [result]
        return sum(np.sum(np.sin(part)) for part in parts)

    compiled = ag.compile(both)
    for seed in range(2):
        arrays = sample.arrays(seed=seed)
        for found, expected in zip(leaves(compiled(arrays)), leaves(both(arrays)), strict=True):
            assert_allclose(found, expected, 1e-9, 1e-11, strict=True)
    assert compiled.fallback is None


# Their shapes depend on values, or NumPy has them for one example only.
LOOPED = {"convolve", "correlate", "interp", "linalg.lstsq", "partition", "trim_zeros", "unique"}
LOOPED |= {"top_k"} & set(dir(np))
LOOPED |= {"bincount", "nanpercentile", "nanquantile", "percentile", "quantile"}  # with weights
LOOPED |= {f"autograd_lite.scipy.linalg.{x}" for x in ("solve_banded", "solve_sylvester", "sqrtm")}
LOOPED |= {f"autograd_lite.scipy.signal.{x}" for x in ("convolve", "convolve2d", "fftconvolve")}


@every_sample
def test_vmap_equals_a_loop(sample):
    example, function = sample.example, function_of(sample.key)
    stacks = [np.stack(x) for x in zip(*(sample.arrays(seed=k) for k in range(3)), strict=True)]
    every = tuple(range(len(stacks)))

    def f(*arrays):
        waiting = [np.copy(x) for x in arrays[::-1]]  # some samples write to theirs
        return leaves(example(function, lambda *shape, **bounds: waiting.pop()))

    def loss(*arrays):
        return sum(np.sum(np.sin(part)) for part in f(*arrays))

    def results(vmap, axes):
        args = [x[0] if axis is None else x for x, axis in zip(stacks, axes, strict=True)]
        outside = ag.grad(lambda *xs: np.sum(np.cos(vmap(loss, axes)(*xs))), every)(*args)
        return vmap(f, axes)(*args), vmap(ag.grad(loss, every), axes)(*args), outside

    for axes in {(0,) * len(every), *((None,) * k + (0,) + (None,) * every[-1 - k] for k in every)}:
        assert_same(results(ag.vmap, axes), results(loop, axes))
    with loops_taken() as taken:
        ag.vmap(ag.grad(loss, every))(*stacks)
    assert not taken or name_of(sample.key) in LOOPED


@every_sample
def test_forward_equals_reverse(sample):
    f, arrays = sample.prepare()
    direction = [np.random.default_rng(2).normal(size=x.shape) for x in arrays]
    value, pullback = ag.vjp(lambda xs: f(*xs), arrays)
    expected = np.zeros(np.shape(value))
    for index in np.ndindex(expected.shape):
        one = np.zeros(expected.shape)
        one[index] = 1
        expected[index] = sum(np.sum(g * v) for g, v in zip(pullback(one), direction, strict=True))
    assert_allclose(ag.jvp(lambda xs: f(*xs), arrays, direction)[1], expected, 1e-9, 1e-11)
    # jvp would hide a NaN or an error of forward mode, by turning to the reverse sweep.
    (tangent,) = pushed(Run(lambda xs: f(*xs), arrays), direction)
    assert_allclose(tangent, expected, 1e-9, 1e-11)


EVERY = range(99)
REFUSALS = "does not take complex|would lose its imaginary|cannot hold complex"
REFUSALS += "|not supported for|real (tensors|numbers)"


def refuses(sample, arrays):
    try:
        sample.call(*(ag.Tensor(x, requires_grad=True) for x in arrays))
    except TypeError as error:
        return error
    return None


def is_taken(sample):
    """Whether `sample` runs on tensors. If not, it must have refused clearly."""
    arrays = []
    try:
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", "numpy.dot received")  # about shapes, from NumPy 2.6
            arrays = sample.arrays()
    except (
        TypeError,
        ValueError,
        NotImplementedError,
        Warning,
    ):  # NumPy has no value for it, so neither may we
        rng = np.random.default_rng(0)

        def draw(*shape, low=0.2, high=0.8):
            return ag.Tensor(rng.uniform(low, high, shape), requires_grad=True)

        with pytest.raises((TypeError, ValueError)):
            sample.example(function_of(sample.key), draw)
        return False
    if error := refuses(sample, arrays):
        with pytest.raises(TypeError, match=REFUSALS):
            raise error
    return not error


@every_sample
@pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")
def test_complex_input_is_right_or_refused(sample):
    if str(sample) in ("linalg.svd-1", "linalg.svd-2"):  # their last vectors may have any phase
        with pytest.raises(ValueError, match="only complete a basis"):
            test_against_numpy(sample._replace(complex_at=EVERY))
        return
    if str(sample) == "linalg.cond-1" and np.iscomplexobj(np.linalg.cond(np.eye(2) + 1j, 1)):
        pytest.skip("This NumPy gives a condition number as a complex one.")
    count = len(sample.arrays())
    for position in range(count if count > 1 else 0):  # one complex argument among real ones
        if is_taken(mixed := sample._replace(complex_at=[position])):
            check_values(mixed)
            check_first_derivative(*weighted(mixed))
    if is_taken(sample := sample._replace(complex_at=EVERY)):
        test_against_numpy(sample)
        test_compiled_equals_eager(sample)
        test_forward_equals_reverse(sample)
        test_vmap_equals_a_loop(sample)


def test_what_opts_in_to_complex_input_is_taken():
    listed = [x for x in SAMPLES if name_of(x.key).removeprefix("linalg.") in TAKES_COMPLEX]
    taken = {x.key for x in listed if is_taken(x._replace(complex_at=[0]))}
    assert {name_of(x.key) for x in listed if x.key not in taken} == {"astype"}  # to float64


def test_every_operation_is_reached_by_a_sample():
    reached = set()
    with setting(observer, lambda order, *_: reached.update(node.op for node in order)):
        for sample in SAMPLES:
            loss, arrays = weighted(sample)
            ag.hvp(loss, arrays, arrays)
    assert [name for name, op in OPERATIONS.items() if op not in reached] == []
    assert all(EXAMPLES.values())


def test_every_listed_numpy_function_is_registered(reference):
    names = (reference / "numpy_functions.txt").read_text("utf-8").splitlines()[1:]
    functions = [functools.reduce(getattr, name.split("."), np) for name in names]
    assert len(functions) > 100
    assert [f.__name__ for f in functions if f not in EXAMPLES] == []


NUMPY_FUNCTIONS = [key for key in EXAMPLES if key in FUNCTIONS and type(key) is type(np.sum)]


@pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="older ones list deprecated arguments"
)
@pytest.mark.parametrize("function", NUMPY_FUNCTIONS, ids=name_of)
def test_arguments_have_numpys_names_and_positions(function):
    try:
        theirs = list(inspect.signature(function).parameters.values())
    except ValueError:
        pytest.skip("this NumPy does not give the signature")
    ours = inspect.signature(FUNCTIONS[function]).parameters
    passes_on = any(p.kind is p.VAR_KEYWORD for p in ours.values())
    names = [
        name for name, p in ours.items() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    if (out_at := getattr(FUNCTIONS[function], "out_at", None)) is not None:
        names.insert(out_at, "out")
    for position, p in enumerate(theirs):
        if p.kind is p.POSITIONAL_OR_KEYWORD and not (passes_on and position >= len(names)):
            assert names[position] == p.name
        elif p.kind is p.KEYWORD_ONLY and p.name != "out":
            assert p.name in ours or passes_on


def test_the_page_of_supported_functions_is_current():
    script = runpy.run_path(Path(__file__).resolve().parents[2] / "docs" / "make_functions.py")
    assert script["PAGE"].read_text("utf-8") == script["render"](), "run docs/make_functions.py"
