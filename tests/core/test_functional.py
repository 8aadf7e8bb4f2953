"""grad, vjp, jvp, jacobian, hessian and hvp: structures, nesting and errors."""

import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag

X = np.array([0.5, -1.0, 2.0])
A = np.arange(6.0).reshape(2, 3)


def field(x):
    return np.tanh(A @ x)


def test_vjp_jvp_and_jacobian_agree_with_the_closed_form():
    jacobian = (1 - field(X) ** 2)[:, None] * A
    value, pullback = ag.vjp(field, X)
    assert_allclose(value, field(X))
    for g in np.eye(2):
        assert_allclose(pullback(g), g @ jacobian)
    assert_allclose(ag.jvp(field, X, X)[1], jacobian @ X)
    assert_allclose(ag.jacobian(field)(X), jacobian)


def test_hessian_and_hvp():
    def f(x):
        return np.sum((A @ x) ** 2) / 2

    assert_allclose(ag.hessian(f)(X), A.T @ A)
    assert_allclose(ag.hvp(f, X, [1, 0, 0]), (A.T @ A)[0])
    (xx, xy), (yx, yy) = ag.hessian(lambda x, y: x**2 * y**3, (0, 1))(2.0, 3.0)
    assert (xx, xy, yx, yy) == (54, 108, 108, 72)


def test_results_are_plain_arrays_that_share_no_memory():
    x = X.copy()
    value, (first, second) = ag.value_and_grad(lambda a, b: np.sum(a + b), (0, 1))(x, x)
    assert isinstance(value, float)
    assert type(first) is np.ndarray
    first += 1
    assert_array_equal(second, 1)
    assert not np.shares_memory(ag.vjp(lambda x: x, x)[0], x)


def test_structures_come_back_as_they_went_in():
    Pair = namedtuple("Pair", "a b")
    tree = {"w": [X, (2, np.float32(3))], "pair": Pair(1.0, np.ones((0, 2))), "none": []}

    def f(p):
        return np.sum(p["w"][0]) * p["w"][1][0] * p["w"][1][1] + p["pair"].a

    g = ag.grad(f)(tree)
    assert_array_equal(g["w"][0], [6, 6, 6])
    assert g["w"][1] == (4.5, 3)
    assert g["w"][1][1].dtype == np.float32
    assert (g["pair"].a, g["pair"].b.shape, g["none"]) == (1, (0, 2), [])


def test_outputs_may_be_structures_with_constant_parts():
    def f(p):
        return {"y": p[0] * p[1], "rest": (np.sum(p[0]), 7, p[0] > 0)}

    _, tangent = ag.jvp(f, [X, 2.0], [np.ones(3), 1.0])
    assert_allclose(tangent["y"], 2 + X)
    assert tangent["rest"][:2] == (3, 0)
    assert_allclose(ag.jacobian(f)([X, 2.0])["y"][1], X)
    _, pullback = ag.vjp(f, [X, 2.0])
    assert_allclose(pullback({"rest": (1, 1, np.ones(3)), "y": np.ones(3)})[0], 3)


@pytest.mark.parametrize("f", [lambda x: 3, lambda x: np.sum(np.floor(x)), lambda x: x.sum() > 0])
def test_a_result_that_ignores_the_argument_has_zero_derivatives(f):
    assert_array_equal(ag.grad(f)(X), np.zeros(3), strict=True)
    assert_array_equal(ag.hessian(f)(X), np.zeros((3, 3)), strict=True)
    assert ag.jvp(f, X, X)[1] == 0


def test_empty_arrays():
    assert ag.jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert ag.jacobian(lambda x: np.sum(x) * X)(np.zeros(0)).shape == (3, 0)
    assert ag.hessian(np.prod)(np.zeros(0)).shape == (0, 0)


@pytest.mark.parametrize("order", range(1, 7))
def test_derivatives_of_any_order(order):
    f, g = (lambda x: np.exp(2 * x) + 1 / x), np.sinc
    for _ in range(order):
        f, g = ag.grad(f), ag.grad(g)
    assert f(1.0) == pytest.approx(2**order * math.e**2 + (-1) ** order * math.factorial(order))
    assert g(0.0) == pytest.approx(math.cos(order * math.pi / 2) * math.pi**order / (order + 1))


def by_jvp(f):
    return lambda x: ag.jvp(f, x, 1.0)[1]


def by_vjp(f):
    return lambda x: ag.vjp(f, x)[1](1.0)


WAYS = [ag.grad, ag.jacobian, by_jvp, by_vjp]


@pytest.mark.parametrize("outer", WAYS)
@pytest.mark.parametrize("inner", WAYS)
def test_inner_and_outer_derivatives_are_never_confused(outer, inner):
    cases = [
        (lambda x: x * inner(lambda y: x + y)(1.0), 1),
        (lambda x: x * inner(lambda y: x * y)(2.0), 6),
        (lambda x: inner(lambda y: x * y * y)(x), 12),
        (lambda x: inner(lambda y: x)(x), 0),
        (lambda x: inner(lambda y: inner(lambda z: x * y * z * z)(y))(x), 24),
        (lambda x: ag.value_and_grad(lambda y: x * x)(1.0)[0], 6),
    ]
    for f, expected in cases:
        found = outer(f)(3.0)
        assert type(found) is np.ndarray
        assert found == pytest.approx(expected)


def test_a_derivative_is_linear_in_a_tracked_vector():
    _, pullback = ag.vjp(field, X)
    jacobian = ag.jacobian(field)(X)
    assert_allclose(ag.jacobian(pullback)(np.zeros(2)), jacobian.T)
    assert_allclose(ag.jacobian(lambda v: ag.jvp(field, X, v)[1])(np.zeros(3)), jacobian)
    assert_allclose(ag.jacobian(lambda v: ag.hvp(lambda x: x @ x, X, v))(X), 2 * np.eye(3))


def test_a_derivative_can_be_part_of_a_loss_and_leaves_grad_alone():
    w = ag.Tensor(X, requires_grad=True)
    slope = ag.grad(lambda x: np.sum(w * x**2))(np.ones(3))
    assert w.grad is None
    np.sum(slope**2).backward()
    assert_allclose(w.grad, 8 * X)
    with ag.no_grad():
        assert_array_equal(ag.grad(lambda x: np.sum(w * x))(X), X, strict=True)


def test_the_function_may_write_to_its_argument():
    def f(x):
        x[0] = x[1] * x[2]
        x *= 2
        return np.sum(x)

    x = X.copy()
    assert_allclose(ag.grad(f)(x), [0, 6, 0])
    assert_allclose(ag.hessian(f)(x)[1, 2], 2)
    assert_array_equal(x, X)


def test_scipy_minimizes_with_value_and_grad():
    optimize = pytest.importorskip("scipy.optimize")

    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def hessp(x, v):
        return ag.hvp(f, x, v)

    found = optimize.minimize(ag.value_and_grad(f), X, jac=True, hessp=hessp, method="trust-ncg")
    assert_allclose(found.x, 1, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.grad(field)(X), "single number"),
        (lambda: ag.grad(np.sum, 1)(X), "argnums"),
        (lambda: ag.grad(lambda x: None)(X), "returned None"),
        (lambda: ag.grad(np.sum)(X * 1j), "needs a real number"),
        (lambda: ag.jvp(field, X, np.ones(2)), "input's shape"),
        (lambda: ag.vjp(field, X)[1](X), "output's shape"),
        (lambda: ag.jvp(lambda p: p["a"], {"a": 1.0}, {"b": 1.0}), "same structure"),
        (lambda: ag.jvp(lambda p: p[0], [1.0], 1.0), "same structure"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
