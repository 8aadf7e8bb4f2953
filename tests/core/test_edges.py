"""Kinks, and zero against infinity: the tables of docs/conventions.md."""

import json

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAN, INF = np.nan, np.inf


def reference_cases(reference):
    for case in json.loads((reference / "gradients.json").read_text("utf-8")):
        names = {"np": np}
        exec(case["code"], names)
        derivative = (ag.grad if case["order"] == 1 else ag.hessian)(names["f"])
        yield case["name"], derivative, np.array(case["x"]), case["expect"]


def test_the_reference_cases(reference):
    for name, derivative, x, expected in reference_cases(reference):
        assert_allclose(derivative(x), expected, 1e-9, 1e-12, err_msg=name)


def test_the_reference_cases_compiled(reference):
    for name, derivative, x, expected in reference_cases(reference):
        compiled, nearby = ag.compile(derivative), np.array(x + 0.03125)
        for at, wanted in [(x, expected), (nearby, derivative(nearby)), (x, expected)]:
            assert_allclose(compiled(at), wanted, 1e-9, 1e-12, err_msg=name)
        assert compiled.fallback is None, name


@ag.primitive(lambda g, out, x: g / (2 * out))
def own_sqrt(x):
    return np.sqrt(x)


@ag.primitive(lambda g, out, x: g / (2 * np.sqrt(x)))
def own_sqrt_again(x):
    return np.sqrt(x)


@ag.primitive(lambda g, out, x: g * np.exp(x))
def own_exp(x):
    return np.exp(x)


@ag.primitive(lambda g, out, x: -g * out * out)
def own_reciprocal(x):
    return 1 / x


@ag.primitive(lambda g, out, x: g / np.sqrt(x * x - 1))
def own_arccosh(x):
    return np.arccosh(x)


@ag.primitive(lambda g, out, x: (g / out)[:, None] * x)
def own_row_norms(x):
    return np.sqrt(np.sum(x * x, 1))


@ag.primitive(lambda g, out, x, w: g * w / x, lambda g, out, x, w: g * np.log(x))
def own_scaled_log(x, w):
    return w * np.log(x)


@ag.primitive(lambda g, out, x: g[0] / (2 * out[0]) + g[1] * 2 * x)
def own_pair(x):
    return np.sqrt(x), x * x


def overwritten(x):
    y = np.sqrt(x)
    y[0] = 1.0
    return np.sum(y)


def filled_in_a_loop(x):
    y = np.zeros_like(x, shape=(600, 2))
    for row in range(3):
        y[row] = np.log(x[row])
    return np.sum(y[1:])


def differences(f, x, step=1e-6):
    moves = step * np.eye(x.size).reshape(x.size, *x.shape)
    slopes = np.stack([(f(x + move) - f(x - move)) / (2 * step) for move in moves], -1)
    return slopes.reshape(slopes.shape[:-1] + x.shape)


W = np.array([1.0, 2.0, 3.0])
TIED = np.diag([1.0, 1.0, 5.0])
ROTATION = linalg.qr(np.cos(np.arange(9.0) ** 2).reshape(3, 3))[0]
PAIR = np.array([[[1.0, 2.0], [2.0, 4.0]], [[2.0, 1.0], [0.5, 3.0]]])  # the first is singular
HOLE = np.array([[NAN, 1, 1], [1, 1, 1]])
ROWS = [[0.0, 0.0, 0.0], [1.0, 2.0, 4.0]]

# Each is smooth where it is taken, so differences give the first and second derivatives.
SMOOTH = {
    "where": (lambda x: np.sum(np.where(W > 1, np.sqrt(x), 0)), [0, 1, 4]),
    "select": (lambda x: np.sum(np.select([W > 1], [np.log(x)], 2.0)), [-1, 1, 4]),
    "ufunc where": (lambda x: np.sum(np.log(x, where=W > 1, out=np.zeros_like(x))), [0, 1, 4]),
    "sum where": (lambda x: np.sum(1 / x, where=W > 1), [0, 1, 4]),
    "index": (lambda x: np.sum(np.arcsin(x)[1:]), [1, 0.5, 0.1]),
    "take": (lambda x: np.sum(np.take(np.cbrt(x), [1, 2, 1])), [0, 1, 8]),
    "overwritten": (overwritten, [0, 1, 4]),
    "loop": (filled_in_a_loop, [0, 1, 4]),
    "fmax": (lambda x: np.sum(np.fmax(np.sqrt(x), 0.5)), [-1, 0, 4]),
    "clip": (lambda x: np.sum(np.clip(1 / x**2, 0, 9)), [0, 1, 4]),
    "max": (lambda x: np.max(np.cbrt(x)), [0, 1, 8]),
    "median": (lambda x: np.median(np.log(x * x)), [0, 1, 8]),
    "sort": (lambda x: np.sort(np.cbrt(x))[-1], [0, 1, 8]),
    "triu": (lambda x: np.sum(np.triu(np.sqrt(x))), [[1, 2], [0, 3]]),
    "trace": (lambda x: np.trace(np.log(x)), [[1, -2], [0, 3]]),
    "nan_to_num": (lambda x: np.sum(np.nan_to_num(np.sqrt(x))), [-1, 1, 4]),
    "zero factor": (lambda x: (W - 1) @ np.cbrt(x), [0, 1, 8]),
    "zero in einsum": (lambda x: np.einsum("i,i,i", W - 1, np.cbrt(x), x), [0, 1, 8]),
    "zero weight": (lambda x: np.average(np.cbrt(x), weights=W - 1), [0, 1, 8]),
    "zero tap": (lambda x: np.convolve(np.cbrt(x), [1, 2, 0], "valid")[0], [0, 1, 8]),
    "zero numerator": (lambda x: np.sum((W - 1) / (1 + np.cbrt(x))), [0, 1, 8]),
    "zero in prod": (lambda x: np.prod(np.append(np.cbrt(x), 0)), [0, 1, 8]),
    "computed zero": (lambda x: np.sum(np.maximum(x - 1, 0) * np.cbrt(x)), [0, 2, 8]),
    "zero distance": (lambda s: np.sum((1 + (r := np.sqrt((W - 1) / s))) * np.exp(-r)), 2),
    "cumsum": (lambda x: np.cumsum(np.log(x))[1], [1, 2, -1]),
    "cumprod": (lambda x: np.cumprod(np.log(x))[1], [3, 2, 0]),
    "nan row, prod": (lambda x: np.prod(x * HOLE, 1)[1], ROWS),
    "nan row, std": (lambda x: np.std(x * HOLE, 1)[1], ROWS),
    "nan row, norm": (lambda x: linalg.norm(x * HOLE, axis=1)[1], ROWS),
    "nan row, softmax": (lambda x: ag.nn.softmax(x * HOLE)[1, 0], ROWS),
    "nan row, logsumexp": (lambda x: ag.nn.logsumexp(x * HOLE, 1)[1], ROWS),
    "nan row, einsum": (lambda x: np.einsum("ij,j->i", HOLE, x)[1] ** 2, W),
    "nan row, cov": (lambda x: np.cov(x * HOLE)[1, 1], ROWS),
    "nanmean": (lambda x: np.nanmean((x - HOLE) ** 2), W),
    "nanstd": (lambda x: np.nanstd(x * HOLE), W),
    "nanmax": (lambda x: np.nanmax(x * x * HOLE), W),
    "nanmedian": (lambda x: np.nanmedian(x[::-1] * x[1] * HOLE + [[0], [0.1]]), W),
    "nan in interp": (lambda x: np.interp(x, [0, 1, 2], [1, 3, NAN]) ** 2, 0.5),
    "nan matrix": (lambda x: np.sum(linalg.inv(x * HOLE[:, :1, None])[1]), PAIR),
    "nan matrix, det": (lambda x: linalg.det(x * HOLE[:, :1, None])[1], PAIR),
    "nan column": (lambda x: np.sum(linalg.solve(x, HOLE)[:, 1:]), PAIR[1]),
    "singular, slogdet": (lambda x: linalg.slogdet(x)[1][1], PAIR),
    "det, rank 2": (linalg.det, [[1, 2, 0], [2, 4, 0], [1, -1, 3]]),
    "det, rank 1": (linalg.det, np.outer(W, W)),
    "det, rank 0": (linalg.det, np.zeros((2, 2))),
    "top eigenvector": (lambda x: (linalg.eigh(x)[1][:, -1] @ W) ** 2, TIED),
    "rotated tie": (lambda x: (linalg.eigh(x)[1][:, -1] @ W) ** 2, ROTATION @ TIED @ ROTATION.T),
    "top eigenvalue": (lambda x: linalg.eigh(x)[0][-1], TIED),
    "top eigvalsh": (lambda x: linalg.eigvalsh(x)[-1], TIED),
    "top singular vector": (lambda x: (linalg.svd(x)[0][:, 0] @ W) ** 2, np.outer(W, [1, 2])),
    "spectral norm": (lambda x: linalg.norm(x, 2), np.diag([2.0, 0, 0])),
    "null space": (lambda x: np.sum((linalg.svd(x)[2][1:] @ W) ** 2), [[1, -1, 2]]),
    "qr, first column": (lambda x: linalg.qr(x)[0][:, 0] @ W, np.outer(W, [1, 0])),
    "own": (lambda x: np.sum(np.where(W > 2, own_sqrt(x), 0)), [-1, 0, 4]),
    "own, from x": (lambda x: np.sum(np.where(W > 2, own_sqrt_again(x), 0)), [-1, 0, 4]),
    "own, other domain": (lambda x: own_arccosh(x)[2], [0, 1, 4]),
    "own, by rows": (lambda x: own_row_norms(x)[1], ROWS),
    "own, shared input": (lambda x: own_scaled_log(x[:2], x[2])[1], [0, 2, 3]),
    "own, two outputs": (lambda x: np.sum(own_pair(x)[0][1:]), [0, 1, 4]),
    "sigmoid": (lambda x: np.sum(1 / (1 + np.exp(-x))), [-1000, -710, 1]),
    "sigmoid, own exp": (lambda x: np.sum(1 / (1 + own_exp(-x))), [-1000, -710, 1]),
    "swish": (lambda x: np.sum(x / (1 + np.exp(-x))), [-1000, 1]),
    "gumbel": (lambda x: np.sum(np.exp(-np.exp(x))), [1000, 1]),
    "sech": (lambda x: np.sum(1 / np.cosh(x) ** 2), [-1000, 400, 1]),
    "tanh of exp": (lambda x: np.sum(np.tanh(np.exp(x))), [1000, 0]),
    "arctan2 of exp": (lambda x: np.arctan2(np.exp(x[0]), x[1]), [1000, 1]),
    "power of exp": (lambda x: (1 + np.exp(x[0])) ** -x[1], [1000, 2]),
    "exp as exponent": (lambda x: x[1] ** np.exp(x[0]), [1000, 0.5]),
    "overflow in matmul": (lambda x: 1 / (np.exp(x) @ x), [1000, 1]),
    "overflow in prod": (lambda x: 1 / np.prod(np.exp(x)), [400, 400, 400]),
    "overflow in norm": (lambda x: 1 / linalg.norm(np.exp(x)), [400, 1000]),
    "impossible path": (lambda x: np.logaddexp(x[0] - INF, x[1]) ** 2, [1, 2]),
    "sin squared": (lambda x: np.sin(x) ** 2, 0),
    "sinc": (np.sinc, 0),
    "prod of zeros": (np.prod, [0, 0, 3]),
    "cumprod of zeros": (lambda x: np.cumprod(x) @ W, [2, 0, 0]),
    "norm squared": (lambda x: linalg.norm(x) ** 2, [0, 0]),
    "row norms squared": (lambda x: np.sum(np.square(linalg.norm(x, axis=1))), ROWS),
    "abs squared": (lambda x: np.sum(np.power(abs(x), np.array([2.0, 2.0]))), [0, 1]),
    "fabs times itself": (lambda x: (y := np.fabs(x)) * y, 0),
    "hypot squared": (lambda x: np.hypot(x[0], x[1]) ** 2, [0, 0]),
    "std squared": (lambda x: np.std(x, ddof=1) ** 2, [2, 2, 2]),
}
# The gradient of one vector is written with all the others, so their poles reach the Hessian.
CURVATURE_USES_THE_REST = {
    "top eigenvector",
    "rotated tie",
    "top singular vector",
    "qr, first column",
}


@pytest.mark.parametrize("name", SMOOTH)
def test_what_is_unused_or_saturated_does_not_leak(name):
    f, x = SMOOTH[name]
    x = np.array(x, float)
    slopes = differences(f, x)
    assert_allclose(ag.grad(f)(x), slopes, 1e-5, 1e-7, equal_nan=False)
    assert_allclose(ag.jvp(f, x, np.ones_like(x))[1], slopes.sum(), 1e-5, 1e-7, equal_nan=False)
    curvature = differences(lambda x: differences(f, x, 1e-4), x, 1e-4)
    second = ag.hessian(f)(x)
    if name in CURVATURE_USES_THE_REST:
        second = np.where(np.isnan(second), curvature, second)
    assert_allclose(second, curvature, 1e-3, 1e-5, equal_nan=False)

    tensor = ag.Tensor(x, requires_grad=True)
    f(tensor).backward()
    assert_allclose(tensor.grad, slopes, 1e-5, 1e-7, equal_nan=False)


KINKS = {
    "abs": (np.abs, 0, 0),
    "hypot": (lambda x: np.hypot(*x), [0, 0], [0, 0]),
    "std after rounding": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "nanstd": (lambda x: np.nanstd(x * HOLE[0]), [1, 2, 2], [0, 0, 0]),
    "root of squares": (lambda x: np.sqrt(np.sum(x**2)), [0, 0], [0, 0]),
    "half power": (lambda x: (x @ x) ** 0.5, [0, 0], [0, 0]),
    "root of einsum": (lambda x: np.sqrt(np.einsum("i,i", x, x)), [0, 0], [0, 0]),
    "root of var": (lambda x: np.sqrt(np.var(x)), [3, 3], [0, 0]),
    "logaddexp": (lambda x: np.logaddexp(*x), [-INF, -INF], [0.5, 0.5]),
    "fmin": (lambda x: np.fmin(*x), [1, 1], [0.5, 0.5]),
    "nanmax": (lambda x: np.nanmax(x * HOLE[0]), [9, 1, 1], [0, 0.5, 0.5]),
    "ptp": (np.ptp, [1, 1, 3], [-0.5, -0.5, 1]),
    "initial": (lambda x: np.max(x, initial=2), [2, 2, 1], [1 / 3, 1 / 3, 0]),
    **{
        f"norm {ord}": (lambda x, ord=ord: linalg.norm(x, ord), [0, 0], [0, 0])
        for ord in (None, 0, 0.5, 1, 1.5, 3, -1, INF, -INF)
    },
    **{
        f"matrix norm {ord}": (lambda x, ord=ord: linalg.norm(x, ord), [[0, 0]] * 2, [[0, 0]] * 2)
        for ord in ("fro", "nuc", 1, 2, -2, INF)
    },
}


@pytest.mark.parametrize("name", KINKS)
def test_slopes_at_kinks(name):
    f, x, expected = KINKS[name]
    assert_allclose(ag.grad(f)(np.array(x, float)), expected, atol=1e-15)


def test_a_branch_that_is_zero_nearby_has_no_curvature():
    def f(x):
        return np.where(x > 0, x**1.5, 0) ** 2

    assert ag.hessian(f)(0.0) == 0
    assert ag.hessian(f)(2.0) == pytest.approx(12)


def matrix_log(x):
    w, v = linalg.eigh(x)
    return np.sum(np.outer(W, W) * ((v * np.log(w)) @ v.T))


def recomposed(x):
    u, s, vh = linalg.svd(x, full_matrices=False)
    return np.sum(np.outer(W, [1, 2]) * ((u * s) @ vh))


# f, x, and the true first and second derivatives, from the right where only that side exists.
CANCELLING = {
    "root squared": (lambda x: np.sqrt(x) ** 2, 0, 1, 0),
    "root times root": (lambda x: np.sqrt(x) * x**0.5, 0, 1, 0),
    "cos of root": (lambda x: np.cos(np.sqrt(x)), 0, -0.5, 1 / 12),
    "cbrt of cube": (lambda x: np.cbrt(x**3), 0, 1, 0),
    "fourth root": (lambda x: (x**4) ** 0.25, 0, 1, 0),
    "two reciprocals": (lambda x: 1 / (1 + 1 / x), 0, 1, -2),
    "negative power": (lambda x: 1 / (1 + x**-1), 0, 1, -2),
    "exp of log": (lambda x: np.exp(np.log(x)), 0, 1, 0),
    "exp of log1p": (lambda x: np.exp(np.log1p(x)), -1, 1, 0),
    "tanh of arctanh": (lambda x: np.tanh(np.arctanh(x)), 1, 1, 0),
    "cos of arccos": (lambda x: np.cos(np.arccos(x)), 1, 1, 0),
    "arctan of pole": (lambda x: np.arctan(1 / x), 0, -1, 0),
    "softmax of log": (lambda x: ag.nn.softmax(np.log(np.stack([x, x + 1])))[0], 0, 1, -4),
    "logaddexp of log": (lambda x: np.logaddexp(np.log(x), 0), 0, 1, -1),
    "norm of root": (lambda x: linalg.norm(np.sqrt(x * W)) ** 2, 0, 6, 0),
    "dot of roots": (lambda x: np.sqrt(x * W) @ np.sqrt(x * W), 0, 6, 0),
    "prod of roots": (lambda x: np.prod(np.cbrt(x * np.ones(3))), 0, 1, 0),
    "root of square, squared": (lambda x: np.sqrt(x * x) ** 2, 0, 0, 2),
    "cos of distance": (lambda x: np.cos(np.sqrt(x * x)), 0, 0, -1),
    "exp of slogdet": (lambda x: np.exp(linalg.slogdet(x * np.eye(1))[1]), 0, 1, 0),
    "own root squared": (lambda x: own_sqrt(x) ** 2, 0, 1, 0),
    "own reciprocal": (lambda x: 1 / (1 + own_reciprocal(x)), 0, 1, -2),
    "own log": (lambda x: own_exp(own_scaled_log(x, 1.0)), 0, 1, 0),
    "matrix log": (lambda x: matrix_log(np.eye(3) + x * np.ones((3, 3))), 0, 36, -108),
    "tied eigenvalues": (lambda x: np.sum(linalg.eigh(np.eye(3) + x)[0] ** 2), 0, 6, 18),
    "tied eigvalsh": (lambda x: np.sum(linalg.eigvalsh(np.eye(3) + x) ** 2), 0, 6, 18),
    "tied svd": (lambda x: recomposed(np.eye(3, 2) + x), 0, 18, 0),
    "svd of zeros": (lambda x: recomposed(np.zeros((3, 2)) + x), 0, 18, 0),
}


@pytest.mark.parametrize("name", CANCELLING)
@pytest.mark.parametrize("beside_a_dropped_nan", [False, True])
def test_where_zero_and_infinity_may_cancel_no_number_is_wrong(name, beside_a_dropped_nan):
    f, x, *truths = CANCELLING[name]

    def whole(x):
        return f(x) + np.where(False, np.sqrt(x - 9), 0) if beside_a_dropped_nan else f(x)

    first, second = ag.grad(whole)(float(x)), ag.hessian(whole)(float(x))
    tangent = ag.jvp(whole, float(x), 1.0)[1]
    for found, truth in ((first, truths[0]), (tangent, truths[0]), (second, truths[1])):
        assert not np.isfinite(found) or found == pytest.approx(truth)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.sqrt(x)),
        lambda x: np.sum(np.where(W < 3, np.sqrt(x), 0)),
        lambda x: np.sum(own_sqrt(x)),
        lambda x: np.sum(np.log(x)),
        lambda x: np.sum(x * HOLE),
        lambda x: np.max(x * HOLE[0]),
        lambda x: np.median(x * HOLE[0]),
        lambda x: linalg.norm(x * HOLE[0]),
        lambda x: np.sum(np.exp(1000 - x)),
        lambda x: linalg.slogdet(np.diag(x))[1],
    ],
)
def test_a_nan_or_infinity_that_the_result_depends_on_shows(f):
    assert not np.isfinite(ag.grad(f)(np.array([0.0, 1.0, 4.0]))[0])


def test_one_pole_does_not_spoil_the_other_entries():
    slopes = ag.grad(lambda x: np.sum(np.where(x >= 0, np.sqrt(x), 0)))(np.array([-1.0, 0, 4]))
    assert slopes.tolist() == [0, INF, 0.25]
    assert ag.jacobian(np.sqrt)(np.array([0.0, 4])).tolist() == [[INF, 0], [0, 0.25]]


def test_a_held_zero_still_gets_its_gradient():
    x = ag.Tensor([0.0, 4.0], requires_grad=True)
    zero = np.maximum(x - 9, 0)
    np.sum(3 * zero + zero * np.sqrt(x)).backward()
    assert zero.grad.tolist() == [3, 5]
    assert x.grad.tolist() == [0, 0]


def test_a_tracked_zero_in_the_vector_of_a_pullback_is_not_dropped():
    _, pullback = ag.vjp(lambda x: np.where(x > 0, np.sqrt(x), 0), np.array([-1.0, 4.0]))
    assert ag.grad(lambda g: np.sum(pullback(g)))(np.zeros(2)).tolist() == [0, 0.25]


def test_vectors_that_only_complete_a_basis_are_refused():
    with pytest.raises(ValueError, match="full_matrices=False"):
        ag.grad(lambda x: linalg.svd(x)[0][:, 1] @ W)(np.array([[1.0], [-1.0], [2.0]]))


def test_scipys_poles_are_not_taken_for_overflow():
    special = pytest.importorskip("scipy.special")
    assert not np.isfinite(ag.grad(lambda x: np.exp(-special.gammaln(x)))(-2.0))
    assert not np.isfinite(ag.grad(lambda x: special.expit(special.logit(x)))(1.0))
    assert ag.grad(lambda x: 1 / special.gamma(x))(500.0) == 0
    assert ag.grad(lambda x: np.sum(special.xlogy(W - 1, x)))(W - 1).tolist() == [0, 1, 1]
