"""What scientific loops contain has a native form, which agrees with NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.compiler.native.partition import Partition
from autograd_lite.core.trees import leaves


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
    assert compiled.tier == "native" and compiled._versions == [version]  # no check failed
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
    except (ArithmeticError, ValueError, IndexError) as error:
        return repr(error)


def assert_same_outcome(compiled, *args):
    got, expected = outcome(compiled, *args), outcome(compiled.__wrapped__, *args)
    if type(expected) is str:
        assert got == expected
    else:
        for x, y in zip(leaves(got), leaves(expected), strict=True):
            assert type(x) is type(y)
            assert x == y if type(y) is int else np.allclose(x, y, 1e-12, 0, equal_nan=True)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_a_matrix_at_the_edge_gets_numpys_own_answer(name):
    function = getattr(np.linalg, name)
    compiled = native(lambda a: leaves(function(a)), np.eye(3))
    compiled._native = False  # further traces need not be compiled
    first = compiled._latest
    edges = [np.arange(1.0, 10).reshape(3, 3), np.ones((3, 3)) / 3, np.zeros((3, 3)), -np.eye(3)]
    diagonals = [1e200, 1e200, 1e-200], [1e-160, 1e-160, 1e200], [1, np.nan, 1], [np.inf, 1, 1]
    for a in [*edges, *map(np.diag, diagonals)]:
        compiled._latest = first
        assert_same_outcome(compiled, a)
