"""Tensors beside other libraries' objects: matchers in tests, and arrays with units or labels."""

import array
import operator
import unittest
from collections import deque
from fractions import Fraction
from unittest.mock import ANY

import numpy as np
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import autograd_lite as ag

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]


@pytest.fixture
def t():
    return ag.Tensor([1.0, 2.0], requires_grad=True) * 2


def answers(x):
    """Comparisons that all hold for [2, 4], and not all for other values."""
    total = x.sum()
    return [
        total == approx(6.0),
        approx(6.0) == total,
        total != approx(5.0),
        approx(5.0) != total,
        x == approx([2, 4]),
        approx(np.array([2.0, 4.0])) == x,
        6.0 == approx(total),
        total != None,  # noqa: E711
        total == ANY,
        total in [None, "six", 6.0],
        (x != "six").all(),
    ]


def test_comparisons_see_the_values_and_leave_the_gradient(t):
    assert all(answers(t))
    assert [bool(x) for x in answers(t + 1)] == [bool(x) for x in answers(np.array([3.0, 5.0]))]
    unittest.TestCase().assertAlmostEqual(t.sum(), 6 + 1e-9)
    assert_allclose(t, [2, 4])
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_allclose(t, [2, 5])
    with pytest.raises(TypeError, match="lose its gradient"):
        np.asarray(t)
    t.sum().backward()
    assert_array_equal(t.grad, [1, 1])


@pytest.mark.parametrize("kind", [np.array, lambda x: ag.Tensor(x, requires_grad=True)])
def test_comparisons_compiled_and_mapped(kind):
    rows = [[2.0, 4.0], [2.0, 4.0], [3.0, 2.0]]
    expected = [[bool(x) for x in answers(np.array(row))] for row in rows]
    compiled = ag.compile(answers)
    assert [[bool(x) for x in compiled(kind(row))] for row in rows] == expected
    assert_array_equal(ag.vmap(lambda x: np.array(answers(x)))(kind(rows)), expected)


class Declines:
    """It asks NumPy's arrays to leave every operation to it."""

    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ones(2)

    def __gt__(self, other):
        return other


class Metres(NDArrayOperatorsMixin):
    """It wraps whatever is computed from it, and would lose that if it were converted."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numbers)

    def __array_ufunc__(self, ufunc, method, *inputs, **settings):
        return Metres(getattr(ufunc, method)(*map(bare, inputs), **settings))

    def __array_function__(self, function, types, args, settings):
        if function is not np.dot:
            return NotImplemented
        return Metres(function(*map(bare, args)))


def bare(x):
    return x.numbers if isinstance(x, Metres) else x


@pytest.mark.parametrize("name", ARITHMETIC)
@pytest.mark.parametrize("base", [object, Declines])
def test_an_unknown_operand_gets_its_turn(t, base, name):
    other = type("Other", (base,), {f"__r{name}__": lambda self, left: left})()
    if (base, name) != (object, "floordiv"):  # NumPy's own asks an object about each entry
        assert getattr(operator, name)(t, other) is t
    with pytest.raises(TypeError):
        getattr(operator, name)(other, t)


def test_a_comparison_hands_over_a_copy(t):
    given = t < Declines()
    assert_array_equal(given, np.array([2.0, 4.0]), strict=True)
    given[:] = 0
    assert_array_equal(t, [2, 4])


@pytest.mark.parametrize("f", [*(getattr(operator, name) for name in ARITHMETIC), np.hypot, np.dot])
@pytest.mark.parametrize("order", [1, -1])
def test_a_wrapper_keeps_both_its_meaning_and_the_gradient(f, order):
    x, numbers = np.array([2.0, 4.0]), np.array([3.0, 1.5])
    assert type(f(*[ag.Tensor(x), Metres(numbers)][::order])) is Metres
    found = ag.grad(lambda t: np.sum(f(*[t, Metres(numbers)][::order]).numbers * t))(x)
    assert_array_equal(found, ag.grad(lambda t: np.sum(f(*[t, numbers][::order]) * t))(x))


@pytest.mark.parametrize("other", [Metres(np.ones(2)), Declines()])
@pytest.mark.parametrize(
    "use",
    [
        operator.imul,
        lambda t, x: t.__setitem__(..., x),
        lambda t, x: t.dot(x),
        lambda t, x: np.concatenate([t, x]),
        lambda t, x: np.average(t, weights=x),
        ag.nn.mse,
    ],
)
def test_a_tensor_never_takes_in_a_wrapper(t, use, other):
    with pytest.raises(TypeError, match=r"(?s)units or labels.*np\.asarray\(x\)"):
        use(t, other)
    assert_array_equal(t, [2, 4])
    assert_array_equal(t * ag.Tensor(other), [2, 4])


def test_pint():
    metres = np.array([3.0, 4.0]) * pytest.importorskip("pint").UnitRegistry().m
    assert_array_equal(ag.grad(lambda t: (t * metres).sum().m_as("cm"))(np.ones(2)), [300, 400])


def test_xarray():
    rows = pytest.importorskip("xarray").DataArray([3.0, 4.0], dims="row")
    assert_array_equal(ag.grad(lambda t: (t * rows).mean("row").data)(np.ones(2)), [1.5, 2])


def test_a_test_helper_that_returns_a_result_gets_no_values(t):
    with pytest.raises(TypeError, match="lose its gradient"):
        np.testing.assert_no_warnings(np.asarray, t)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "other, message",
    [
        (deque([1.0, 2.0, 3.0]), "could not be broadcast"),
        (array.array("d", [1, 2, 3]), "could not be broadcast"),
        (Fraction(1, 2), "Convert it first"),
    ],
)
def test_an_operation_keeps_its_own_error(t, other, message, order):
    with pytest.raises((ValueError, TypeError), match=message):
        operator.mul(*[t, other][::order])


@pytest.mark.parametrize("use", [operator.add, operator.mul])
def test_a_sparse_operand_outside_a_product_is_told_to_be_dense(t, use):
    with pytest.raises(TypeError, match=r"x\.toarray\(\)"):
        use(t, pytest.importorskip("scipy.sparse").csr_array(np.eye(2)))
