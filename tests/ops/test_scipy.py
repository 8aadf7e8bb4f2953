"""The SciPy drop-ins beyond the table's samples: tails, edges, solvers and ways of calling."""

import functools
import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from samples import central_differences

import autograd_lite as ag
from autograd_lite.scipy import integrate, linalg, optimize, sparse, special, stats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def tracked(x):
    return ag.Tensor(x, requires_grad=True)


def assert_compiles(f, *points):
    compiled = ag.compile(f)
    for point in points * 2:
        assert_allclose(compiled(point), f(point), 1e-9, 1e-12)
    assert compiled.fallback is None


FAR = np.array([0, 1e-200, 1e-9, 0.3, 0.999999, 1, 2.5, 7, 30, 600, 1e5, np.inf])
POINTS = np.concatenate([FAR, -FAR, [np.nan]])
FAMILIES = [("norm",), ("expon",), ("cauchy",), ("laplace",), ("t", 0.7), ("t", 4e5), ("t", np.inf)]
FAMILIES += [("gamma", 0.3), ("gamma", 1), ("gamma", 800), ("gamma", -1), ("chi2", 2), ("chi2", 7)]
FAMILIES += [("beta", 0.5, 3), ("beta", 1, 1), ("beta", 3e5, 7e5), ("lognorm", 0.4)]
FAMILIES += [("poisson", 0), ("poisson", 4.5), ("poisson", 1e5), ("binom", 7, 0.2), ("binom", 7, 1)]
FAMILIES += [("binom", 10**6, 0.1), ("binom", 7, 0), ("binom", 2.5, 0.5), ("binom", 0, 0.5)]


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_distributions_have_scipys_values_at_edges_and_far_out(family):
    name, *shapes = family
    is_discrete = name in ("poisson", "binom")
    methods = ["pmf" if is_discrete else "pdf", "cdf", "sf"]
    places = [{}, {"loc": -2}] if is_discrete else [{}, {"loc": -2, "scale": 3}, {"scale": -1}]
    for method, place in itertools.product(methods + [f"log{m}" for m in methods], places):
        expected = getattr(getattr(scipy.stats, name), method)(POINTS, *shapes, **place)
        other = {"logcdf": "sf", "logsf": "cdf"}.get(method)
        if other and not is_discrete:  # old SciPy loses these logarithms' digits near 0
            rest = getattr(getattr(scipy.stats, name), other)(POINTS, *shapes, **place)
            expected[rest < 1e-3] = np.log1p(-rest[rest < 1e-3])
        frozen = getattr(stats, name)(*map(tracked, shapes), **place)
        found = getattr(frozen, method)(tracked(POINTS)).data
        compared = np.ones(POINTS.shape, bool)
        if "log" in method and name in ("laplace", "expon"):  # SciPy's underflow, and ours do not
            compared = abs(POINTS) != 1e5
        if name in ("gamma", "chi2", "poisson") and method.endswith(("pdf", "pmf")):
            compared = POINTS != np.inf  # SciPy has inf - inf there
        if shapes == [2.5, 0.5] and method == "logcdf":
            expected[:] = np.nan  # SciPy overlooks the bad shape above the support
        if "log" in method:  # where SciPy's tail underflows, the next test has the values
            compared &= ~((expected < -708) & np.isfinite(found) & (found < -708))
        assert_allclose(found[compared], expected[compared], 1e-10, 1e-300, err_msg=method)


# The value, and the slopes by the tracked arguments, from 60-digit arithmetic.
UNDERFLOWING = [
    (stats.gamma.logsf, [800, 2.5], -790.2558908656379, [-0.998127342282, 5.98270586486]),
    (stats.gamma.logcdf, [45, 500], -752.9051196668345, [10.1133031475, -2.40914212623]),
    (stats.chi2.logsf, [2000, 3], -996.4248404973332, [-0.499750249626, 3.43613240263]),
    (stats.t.logsf, [80, 3000], -1717.8762567977235, [-25.5359003547, -0.230736615823]),
    (
        stats.beta.logcdf,
        [0.01, 400, 300],
        -1371.3685784786023,
        [39698.7462785, -4.04753725573, 0.838226040436],
    ),
    (
        stats.beta.logsf,
        [0.99, 400, 300],
        -911.5629921476394,
        [-29598.3403293, 0.550135526457, -3.76029760071],
    ),
    (lambda mu: stats.poisson.logsf(300, mu), [4.5], -972.3706517427245, [65.8922498929]),
    (lambda mu: stats.poisson.logcdf(3, mu), [900], -881.3812399981886, [-0.996670374472]),
    (lambda p: stats.binom.logcdf(3, 1000, p), [0.9], -2277.064581377473, [-9966.6703782]),
]


@pytest.mark.parametrize(("f", "point", "value", "slopes"), UNDERFLOWING)
def test_logarithms_of_tails_that_underflow(f, point, value, slopes):
    point, near = np.array(point, float), np.full(len(point), 0.5)
    assert_allclose(f(*tracked(point)).item(), value, 1e-13)
    gradient = ag.grad(lambda p: f(*p))
    assert_allclose(gradient(point), slopes, 1e-10)
    differences = (gradient(point * (1 + 1e-6)) - gradient(point * (1 - 1e-6))) / 2e-6
    assert_allclose(ag.hvp(lambda p: f(*p), point, point), differences, 1e-4, 1e-7)
    assert_allclose(ag.vmap(gradient)(np.stack([point, near])), [slopes, gradient(near)])
    assert_compiles(gradient, near, point)


def test_slopes_far_out():
    assert_allclose(ag.grad(stats.norm.logcdf)(-1e6), 1e6 + 1e-6, 1e-12)
    assert_allclose(ag.grad(ag.grad(special.log_ndtr))(-1e6), -1, 1e-9)
    assert ag.grad(ag.grad(special.log_ndtr))(50.0) == 0
    assert_allclose(ag.grad(special.erfcx)(1e8), -1e-16 / np.sqrt(np.pi), 1e-12)
    assert_allclose(ag.grad(special.rgamma)(-3.0), -6)
    assert_allclose(special.logsumexp(tracked([0, -50])).item(), np.exp(-50), 1e-12)
    assert_allclose(ag.grad(stats.t.cdf)(1.0, np.inf), scipy.stats.norm.pdf(1))
    assert ag.grad(special.i1)(0.0) == ag.grad(special.j1)(0.0) == 0.5


@pytest.mark.parametrize(("a", "x"), [(1e-3, 2), (0.5, 1e-30), (3, 500), (40, 45), (3e3, 3.2e3)])
def test_the_slope_by_a_shape_is_the_integral_that_defines_it(a, x):
    def integrand(u):  # over u = log(t)
        return (u - special.psi(a)) * np.exp(a * u - np.exp(u) - special.gammaln(a))

    start, stop = np.log([x, 1.2 * x + 100] if x > a else [x * 1e-60, x])
    expected = scipy.integrate.quad(integrand, start, stop, epsabs=0, epsrel=1e-11)[0]
    assert_allclose(
        ag.grad(special.gammaincc if x > a else special.gammainc)(a, x), expected, 1e-10
    )


@pytest.mark.parametrize("name", ["iv", "ive", "jn", "yn"])
@pytest.mark.parametrize("orders", [np.arange(3, dtype=np.uint8), np.array([-0.5, 0.5, 1.5])])
def test_bessel_orders_that_wrap_or_are_cut(name, orders):
    def total(x):
        return np.sum(getattr(special, name)(orders, x))

    assert_allclose(ag.grad(total)(1.3), central_differences(total, [1.3], 0), 1e-7)


def test_points_outside_the_support_leave_the_other_gradients_alone():
    def mass(p, edges):
        return np.sum(np.diff(stats.gamma.cdf(edges, p[0], scale=p[1])) * np.array([1, 2, 3]))

    p, edges = np.array([0.7, 2.0]), np.array([-1, 0, 1.5, np.inf])
    assert_allclose(ag.grad(mass)(p, edges), central_differences(mass, [p, edges], 0), 1e-6)
    assert_compiles(lambda p: ag.grad(mass)(p, edges), p, p + 1)


@pytest.mark.parametrize("name", ["gamma", "chi2", "lognorm", "beta"])
def test_a_density_on_a_grid_that_starts_at_its_edge(name):
    def total(p):
        shapes = p[: 1 + (name == "beta")]
        return np.sum(np.sin(getattr(stats, name).pdf(np.linspace(0, 1, 4), *shapes)))

    p = np.array([2.5, 1.5])
    assert_allclose(ag.grad(total)(p), central_differences(total, [p], 0), 1e-6)
    assert_compiles(ag.hessian(total), p, p + 1)


def test_what_scipy_also_takes():
    x = np.float32([0.1, 0.2, 0.7])
    found = stats.dirichlet.logpdf(tracked(x), [2, 3, 4]).item()
    assert_allclose(found, scipy.stats.dirichlet.logpdf([0.1, 0.2, 0.7], [2, 3, 4]), 1e-6)
    assert_allclose(ag.grad(stats.multivariate_normal.logpdf)(x, np.zeros(3), None), -x)


def test_advice_names_only_what_exists():
    with pytest.raises(TypeError, match="no drop-in"):
        sparse.csr_array(np.eye(4)).multiply(tracked(np.eye(4)))


def test_frozen_distributions():
    prior, scale = stats.norm(1, scale=2), tracked(2.0)
    held = stats.gamma(a=3, scale=scale)

    def log_density(x):
        return prior.logpdf(x) + stats.t(4, x).logsf(x=1) + stats.beta(2, 3).cdf(x)

    assert_compiles(ag.grad(log_density), 0.3, 0.6)
    held.logpdf(1.0).backward()
    assert_allclose(scale.grad, 1 / 4 - 3 / 2)
    assert pickle.loads(pickle.dumps(prior)).ppf(0.5) == prior.mean() == 1
    assert not hasattr(prior, "pmf")
    with pytest.raises(TypeError, match="gradient"):
        held.ppf(0.5)


def test_draws_are_not_frozen_into_compiled_code():
    noisy = ag.compile(lambda x: x + stats.norm.rvs() + stats.norm(0, 1).rvs())
    assert len({float(noisy(np.zeros(()))) for _ in range(4)}) == 4


def test_other_names_are_scipys_own():
    from autograd_lite.scipy.sparse.linalg import spsolve
    from autograd_lite.scipy.spatial.distance import cdist

    from autograd_lite.scipy import interpolate

    assert spsolve is scipy.sparse.linalg.spsolve and cdist.__module__ == "scipy.spatial.distance"
    assert interpolate is scipy.interpolate and stats.kstest is scipy.stats.kstest
    for ours in (integrate, linalg, optimize, sparse, special, stats, ag.scipy.signal):
        theirs = sys.modules[ours.__name__.partition(".")[2]]
        changed = [
            getattr(ours, x) for x in theirs.__all__ if getattr(ours, x) is not getattr(theirs, x)
        ]
        assert all(x.__module__.startswith("autograd_lite.scipy") for x in changed)


def test_cho_factor_has_scipys_other_triangle():
    a = np.array([[4.0, 1], [2, 5]])
    for lower in (False, True):
        assert_allclose(
            linalg.cho_factor(tracked(a), lower)[0].data, scipy.linalg.cho_factor(a, lower)[0]
        )


def test_what_has_no_derivative_is_refused():
    with pytest.raises(NotImplementedError, match="order"):
        ag.grad(special.iv)(1.0, 2.0)
    with pytest.raises(ValueError, match="real root"):
        linalg.sqrtm(tracked(-np.eye(2)))
    with pytest.raises(NotImplementedError, match="first derivatives"):
        ag.hessian(by_fsolve)(np.array([1.0, 2.0]))


def test_the_rules_survive_the_array_api():
    code = """
import numpy as np, scipy.special, autograd_lite as ag
from autograd_lite.scipy import special, stats
def f(x):
    return scipy.special.erf(x) + special.xlogy(np.ones(()), x) + stats.gamma.sf(1, x)
compiled = ag.compile(ag.grad(f))
assert all(np.isclose(compiled(x), (f(x + 1e-6) - f(x - 1e-6)) / 2e-6) for x in np.arange(1.0, 4))
assert compiled.fallback is None, compiled.fallback
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True
    )


TIMES, TIGHT = np.linspace(0, 2, 4), {"rtol": 1e-11, "atol": 1e-11}


def pendulum(y, t, drag):
    return [y[1], -drag * y[1] - np.sin(y[0]) + (t > 1)]


def by_odeint(p):
    return np.sum(integrate.odeint(pendulum, [p[0], 0.0], TIMES, args=(p[1],), **TIGHT) ** 2)


def by_closure_and_times(p):
    def decay(t, y, power=2):
        return -p[1] * y**power + t

    return np.sum(integrate.odeint(decay, 1.0, p[0] * (TIMES + 1), tfirst=True, **TIGHT))


def by_stiff(p):
    def chase(y, t, rates):
        return np.stack([-1e5 * (y[0] - rates["a"] * y[1]), -rates["b"] * y[1]])

    rates = {"a": p[0], "b": p[1]}
    return np.sum(
        integrate.odeint(functools.partial(chase, rates=rates), np.ones(2), TIMES, **TIGHT)
    )


def by_fsolve(p):
    return np.sum(
        optimize.fsolve(
            lambda x, c: [x[0] ** 3 + x[1] - c[0], x[1] * c[1] - x[0]], p, p, xtol=1e-12
        )
    )


def by_fixed_point(p):
    return optimize.fixed_point(lambda x, c: np.cos(c * x) / p[1], 0.5, args=(p[0],), xtol=1e-13)


def by_complex_rate(p):
    def spin(y, t, rate):
        change = rate * (y[0] + 1j * y[1])
        return [change.real, change.imag]

    return np.sum(integrate.odeint(spin, [1, 0], TIMES, (1j * p[0] - p[1],), **TIGHT))


@pytest.mark.parametrize(
    "f", [by_odeint, by_closure_and_times, by_stiff, by_fsolve, by_fixed_point, by_complex_rate]
)
def test_solvers(f):
    points = np.array([[0.7, 1.2], [0.9, 1.5]])
    slopes = np.array([ag.grad(f)(p) for p in points])
    assert_allclose(slopes[0], central_differences(f, [points[0]], 0, 1e-4), 1e-5)
    assert f(tracked(points[0])).item() == f(points[0])
    assert_allclose(ag.jvp(f, points[0], np.ones(2))[1], slopes[0].sum())
    assert_allclose(ag.vmap(ag.grad(f))(points), slopes)
    assert_allclose(ag.grad(lambda ps: np.sum(ag.vmap(f)(ps)))(points), slopes)
    assert_compiles(ag.grad(f), *points)
    assert_compiles(f, *points)


def test_gradcheck_does_not_blame_a_solver_for_its_noise():
    def path(p):
        return integrate.odeint(lambda y, t: p[0] * (1 - y) * (1 + (t > 1)), p[1], [0, 1, 2, 3])

    assert ag.gradcheck(path, np.array([0.3, 0.5]))


JUMPS = {
    "in time": lambda y, t, p: -y + (1 if t < p else 0),
    "small": lambda y, t, p: -y + 1e-3 * np.sign(np.sin(5 * p * t)),
    "at a level": lambda y, t, p: -p * y * np.where(y > 0.5, 1, 3),
}


@pytest.mark.parametrize("times", [TIMES, TIMES[::-1]])
@pytest.mark.parametrize("tolerance", [None, 1e-6, 1e-12])
@pytest.mark.parametrize("name", JUMPS)
def test_a_jump_that_moves_is_refused(name, tolerance, times):
    start = 0.2 if times[0] else 1.0
    with pytest.raises(ValueError, match="moves the jump"):
        integrate.odeint(
            JUMPS[name], start, times, (tracked(0.7),), rtol=tolerance, atol=tolerance, mxstep=5000
        )


def test_what_is_no_moving_jump_keeps_its_slope():
    def end(p, f, times=(0, 2), start=0.0):
        return integrate.odeint(f, start, times, (p,), **TIGHT)[-1, 0]

    def by_stretches(p):
        return end(p, lambda y, t, p: -y, [p, 2], end(p, lambda y, t, p: 1 - y, [0, p]))

    slope = ag.grad(end)
    assert_allclose(ag.grad(by_stretches)(0.7), np.exp(-1.3))
    assert_allclose(
        slope(0.7, lambda y, t, p: special.expit((p - t) / 1e-4) - y), np.exp(-1.3), 1e-5
    )
    assert_allclose(slope(0.7, lambda y, t, p: p - t if t < p else 0), 0.7)
    assert slope(2.001, JUMPS["in time"]) == 0
    with ag.no_grad():  # no slopes are asked for
        assert end(tracked(0.7), JUMPS["in time"]).item() == end(0.7, JUMPS["in time"])


def test_a_module_as_the_right_side():
    layer = ag.nn.Linear(2, 2)

    def loss(layer):
        return np.sum(integrate.odeint(lambda y, t: np.tanh(layer(y)), np.ones(2), TIMES, **TIGHT))

    loss(layer).backward()
    for name, w in layer.named_parameters().items():

        def moved(x, name=name):
            return loss(
                layer.with_parameters(layer.named_parameters() | {name: ag.Tensor(x)})
            ).item()

        assert_allclose(
            w.grad, central_differences(moved, [np.array(w.data, float)], 0, 1e-3), 1e-3
        )


RATE = tracked(2.0)


def test_a_tensor_that_a_solver_cannot_see_is_an_error():
    for start in (1.0, tracked(1.0)):
        with pytest.raises(TypeError, match="args="):
            integrate.odeint(lambda y, t: -RATE * y, start, TIMES)
        with pytest.raises(TypeError, match="args="):
            optimize.fsolve(lambda x: [x[0] - RATE], start)


def test_triangular_systems_of_several_blocks():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(150, 150)) + 20 * np.eye(150)
    for lower, b in itertools.product([True, False], [a[0], a[:, :100]]):

        def total(s, lower=lower, b=b):
            return np.sum(np.sin(linalg.solve_triangular(a + s, b, lower=lower)))

        value, slope = ag.value_and_grad(total)(0.1)
        assert_allclose(value, total(0.1), 1e-12)
        assert_allclose(slope, central_differences(total, [0.1], 0), 1e-6)


def test_a_solver_keeps_its_report_and_the_users_counts():
    calls, c = 0, tracked(4.0)

    def equation(x):
        nonlocal calls
        calls += 1
        return x**2 - c

    root, _, status, _ = optimize.fsolve(equation, 1.0, full_output=True)
    root[0].backward()
    assert status == 1 and calls > 3
    assert_allclose(c.grad, 0.25)


def test_a_sparse_product_stays_sparse():
    n = 200_000
    for A in (scipy.sparse.eye(n, k=1), scipy.sparse.eye_array(n, k=1, format="csc")):
        ours = sparse.coo_array(A)

        def loss(x, A=A, ours=ours):
            return np.sum(x @ A) + np.sum((2 * ours).T.tocsr() @ x)

        assert_allclose(ag.grad(loss)(np.ones(n))[-2:], [3, 0])
        assert_compiles(ag.grad(loss), np.ones(n))


def test_compiled_code_sees_a_sparse_matrix_change():
    A = scipy.sparse.csr_array(np.eye(2))
    slopes = ag.compile(ag.grad(lambda x: np.sum(x @ A)))
    for k in range(1, 5):
        A.data[:] = k
        assert_allclose(slopes(np.ones(2)), [k, k])


def test_expm_takes_a_complex_matrix():
    H = np.array([[1.0, 2 - 1j], [2 + 1j, -0.5]])

    def population(H, t):
        return abs(linalg.expm(-1j * t * H)[1, 0]) ** 2

    assert ag.gradcheck(population, H, 0.7, order=2)
    gap = np.ptp(np.linalg.eigvalsh(H))  # Rabi's formula has 20 / gap² sin²(gap t / 2)
    slope = ag.compile(ag.vmap(lambda t: ag.grad(population, 1)(H, t)))
    for t in (np.array([0.3, 0.7]), np.array([1.1, 2.0])):
        assert_allclose(slope(t), 10 / gap * np.sin(gap * t))
