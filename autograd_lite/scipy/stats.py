"""scipy.stats: densities and tails, written with functions that tensors support."""

import collections
import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.stats as _scipy

from ..core.graph import Array, Function, Settings
from ..core.record import operation
from ..core.standin import anywhere, kernel
from ..core.tensor import values_of
from ..ops.factorizations import from_triangle
from ..ops.incomplete import INTEGRALS, betainc, betaincc, gammainc, gammaincc, stdtr
from ..ops.special import LOG_ROOT_TAU, gammaln, log_ndtr, ndtr, xlog1py, xlogy
from ._dropin import has_ours, names_of, reals
from .linalg import solve_triangular

__getattr__ = names_of(_scipy)
_log_gamma, _log_beta, _log_t = (INTEGRALS[k].log_density for k in ("gammainc", "betainc", "stdtr"))
_VAST = 1e30  # stands for an infinite shape, at which a beta distribution is a gamma distribution


class _Standard(NamedTuple):
    """A distribution at loc=0 and scale=1. Its functions take the shapes, then a point inside."""

    log_density: Function
    cdf: Function
    sf: Function | None = None  # None if it is symmetric
    support: Function = lambda *shapes: (-np.inf, np.inf)
    logcdf: Function | None = None
    logsf: Function | None = None
    allows: Function = lambda a=1, b=1: (a > 0) & (b > 0)
    # For tails that underflow: the arguments of `_beta_fraction`, and then a factor. The density
    # times that factor, over the fraction, is the cdf.
    as_beta: Function | None = None


_positive, _unit = (lambda *shapes: (0, np.inf)), (lambda *shapes: (0, 1))  # supports


def _laplace_cdf(z: Array, log: bool = False) -> Array:
    tail = np.exp(np.where(z > 0, -z, z)) / 2
    return np.where(z > 0, *((np.log1p(-tail), z - math.log(2)) if log else (1 - tail, tail)))


def _binom_logpmf(n: Array, p: Array, k: Array) -> Array:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1)) + xlogy(k, p) + xlog1py(n - k, -p)


def _t_as_beta(df: Array, z: Array) -> tuple[Array, ...]:
    df = np.minimum(df, _VAST)
    return df / 2, 0.5, df / (df + z * z), 1 / (df / z / z + 1), abs(z) / 2


def _beta_fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """x**a * y**b / beta(a, b) / betainc(a, b, x) for y = 1 - x, by DiDonato and Morris's continued
    fraction. Far out in the tail, a few terms give every digit."""
    gap, rest = a * y - b * x + 1, 0
    for m in range(7, 0, -1):
        part = m * (b - m) * x / (a + (2 * m - 1))
        below = m + part + (a + m) / (a + (2 * m + 1)) * (gap + m * (1 + y)) + rest
        rest = (a + (m - 1)) / (a + (2 * m - 1)) * (a + b + (m - 1)) * x * part / below
    return a / (a + 1) * gap + rest


_STANDARD = {
    "norm": _Standard(lambda z: -z * z / 2 - LOG_ROOT_TAU, ndtr, logcdf=log_ndtr),
    "t": _Standard(_log_t, stdtr, as_beta=_t_as_beta),
    "laplace": _Standard(
        lambda z: -abs(z) - math.log(2), _laplace_cdf, logcdf=lambda z: _laplace_cdf(z, log=True)
    ),
    "cauchy": _Standard(
        lambda z: -2 * np.log(np.hypot(1, z)) - math.log(np.pi), lambda z: np.arctan2(1, -z) / np.pi
    ),
    "gamma": _Standard(
        _log_gamma, gammainc, gammaincc, _positive, as_beta=lambda a, z: (a, _VAST, z / _VAST, 1, z)
    ),
    "beta": _Standard(
        _log_beta, betainc, betaincc, _unit, as_beta=lambda a, b, z: (a, b, z, 1 - z, z * (1 - z))
    ),
    "expon": _Standard(
        np.negative, lambda z: -np.expm1(-z), lambda z: np.exp(-z), _positive, logsf=np.negative
    ),
    "lognorm": _Standard(
        lambda s, z: -((np.log(z) / s) ** 2) / 2 - np.log(z) - np.log(s) - LOG_ROOT_TAU,
        lambda s, z: ndtr(np.log(z) / s),
        lambda s, z: ndtr(-np.log(z) / s),
        _positive,
        lambda s, z: log_ndtr(np.log(z) / s),
        lambda s, z: log_ndtr(-np.log(z) / s),
    ),
    "poisson": _Standard(
        lambda mu, k: xlogy(k, mu) - gammaln(k + 1) - mu,
        lambda mu, k: gammaincc(k + 1, mu),
        lambda mu, k: gammainc(k + 1, mu),
        _positive,
        allows=lambda mu: mu >= 0,
        as_beta=lambda mu, k: (_VAST, k + 1, 1, mu / _VAST, mu),
    ),
    "binom": _Standard(
        _binom_logpmf,
        lambda n, p, k: betaincc(k + 1, n - k, p),
        lambda n, p, k: betainc(k + 1, n - k, p),
        lambda n, p: (0, n),
        allows=lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1),
        as_beta=lambda n, p, k: (n - k, k + 1, 1 - p, p, p * (n - k)),
    ),
}


@operation(*[lambda g, out, *args, name: g * out] * 4, elementwise=True)
@kernel(batches_as="elementwise")
def _density(log_density: Array, *args: Array, name: str) -> Array:
    """exp(log_density), from SciPy, which keeps more digits where the shapes are large."""
    family = getattr(_scipy, name)
    return (family.pmf if name == "binom" else family.pdf)(args[-1], *args[:-1])


def _tail(family: _Standard, method: str, is_discrete: bool, *args: Array) -> Array:
    if family.sf is None and method.endswith("sf"):
        return _tail(family, method.replace("sf", "cdf"), is_discrete, *args[:-1], -args[-1])
    if (own := getattr(family, method)) is not None:
        return own(*args)
    tail = _tail(family, method.removeprefix("log"), is_discrete, *args)
    # A tiny shape makes a tail small without its being far out.
    is_far = tail <= 1e-100 * functools.reduce(np.minimum, map(values_of, args[:-1]), 1)
    logs = np.log(tail)
    if family.as_beta and anywhere(is_far):
        a, b, x, y, factor = family.as_beta(*args)
        fraction = _beta_fraction(a, b, x, y) if method == "logcdf" else _beta_fraction(b, a, y, x)
        far = family.log_density(*args) + np.log(factor) - np.log(np.where(is_far, fraction, 1))
        logs = np.where(is_far, far, np.log(np.where(is_far, 1, tail)))
    if is_discrete:
        return logs
    other = _tail(family, "sf" if method == "logcdf" else "cdf", is_discrete, *args)
    return np.where(tail < 0.5, logs, np.log1p(-np.where(tail < 0.5, 0, other)))


@functools.cache
def _arguments(name: str) -> type:
    """A named tuple, which takes its fields as SciPy's methods take their arguments."""
    theirs = getattr(_scipy, name)
    fields, defaults = ("k {} loc", [0]) if hasattr(theirs, "pmf") else ("x {} loc scale", [0, 1])
    return collections.namedtuple(name, fields.format(theirs.shapes or ""), defaults=defaults)


@np.errstate(all="ignore")
def _univariate(name: str, method: str, /, *args: Array, **settings: Array) -> Array:
    given = _arguments(name)(*args, **settings)
    if name == "chi2":
        name, given = "gamma", given._replace(df=reals(given.df) / 2, scale=reals(given.scale) * 2)
    family, is_discrete, is_log = _STANDARD[name], not hasattr(given, "scale"), "log" in method
    given += (1,) * is_discrete  # the scale
    x, *shapes, loc, scale = (reals(a).astype(float, copy=False) for a in given)
    exact = (x - loc) / scale
    z, (low, high) = np.floor(exact) if is_discrete else exact, family.support(*shapes)
    nothing, everything = (-np.inf, 0.0) if is_log else (0.0, 1.0)
    if method.endswith(("pdf", "pmf")):
        outside: Array = nothing
        inside = (z >= low) & (z <= high) & np.isfinite(z) & (z == exact)
        for edge in () if is_discrete else filter(math.isfinite, (low, high)):
            # An edge with no density counts as outside, where the slopes are 0 and not 0 * inf.
            at_edge = family.log_density(*map(values_of, shapes), edge)
            inside = inside & ((z != edge) | (at_edge > -np.inf))
        point = *shapes, np.where(inside, z, 0.5)
        result = family.log_density(*point)
        if is_log:
            result = result - np.log(scale)
        elif name in ("beta", "binom"):
            result = _density(result, *map(values_of, point), name=name) / scale
        else:
            result = np.exp(result) / scale
    else:
        inside = (z >= low if is_discrete else z > low) & (z < high)
        outside = np.where((z >= high) == method.endswith("cdf"), everything, nothing)
        result = _tail(family, method, is_discrete, *shapes, np.where(inside, z, 0.5))
    is_valid = family.allows(*shapes) & (scale > 0) & ~np.isnan(z)
    return np.where(inside & is_valid, result, np.where(is_valid, outside, np.nan))[()]


def _dirichlet(x: Array, alpha: Array) -> Array:
    slack = max(1e-9, 8 * np.finfo((x := reals(x)).dtype).eps)
    x, alpha = x.astype(float), reals(alpha).astype(float)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ValueError("alpha must be a vector, and x must have as many rows, or one fewer.")
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    if anywhere(alpha <= 0) or anywhere(x < 0) or anywhere(abs(np.sum(x, 0) - 1) > slack):
        raise ValueError("alpha must be positive, and x must not be negative and must sum to 1.")
    terms = np.sum(xlogy(alpha - 1, x.T), -1).T
    return np.squeeze(terms + gammaln(np.sum(alpha)) - np.sum(gammaln(alpha)))


def _multivariate_normal(
    x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False
) -> Array:
    x, cov = reals(x).astype(float), reals(1 if cov is None else cov).astype(float)
    mean = np.zeros(cov.shape[:1] or 1) if mean is None else np.atleast_1d(reals(mean))
    size = mean.size
    cov = cov.reshape(1, 1) if size == 1 else cov * np.eye(size) if cov.ndim < 2 else cov
    x = x.reshape(-1, 1) if size == 1 and x.ndim < 2 else np.atleast_1d(x)
    if mean.ndim != 1 or cov.shape != (size, size):
        raise ValueError(f"A mean of shape {mean.shape} does not fit a cov of shape {cov.shape}.")
    rows = (away := x - mean).reshape(-1, size)
    if allow_singular:
        logs = _on_the_span(rows, from_triangle(cov, "L"))
    else:
        factor = np.linalg.cholesky(cov)
        squares = np.sum(solve_triangular(factor, rows.T, lower=True) ** 2, 0)
        logs = -squares / 2 - np.sum(np.log(np.diagonal(factor))) - size * LOG_ROOT_TAU
    return np.squeeze(logs.reshape(away.shape[:-1]))


def _on_the_span(rows: Array, cov: Array) -> Array:
    """The log density of a normal distribution that may lie in a subspace, by SciPy's cut-offs."""
    variances = np.linalg.eigvalsh(cov)
    largest, part = np.max(abs(values_of(variances))), 1e6 * np.finfo(float).eps
    if anywhere(variances < -part * largest):
        raise ValueError("cov must be symmetric and positive semidefinite.")
    kept = variances > part * largest
    solved = rows @ np.linalg.pinv(cov, part)
    logs = np.where(kept, np.log(np.where(kept, variances, 1)) / 2 + LOG_ROOT_TAU, 0)
    is_off = np.linalg.norm(values_of(rows - solved @ cov), axis=1) >= 1e3 * part * largest
    return np.where(is_off & ~kept.all(), -np.inf, -np.sum(solved * rows, 1) / 2 - np.sum(logs))


_MULTIVARIATE = {"dirichlet": _dirichlet, "multivariate_normal": _multivariate_normal}
_METHODS = ("logpdf", "pdf", "logpmf", "pmf", "cdf", "logcdf", "sf", "logsf")


class Distribution:
    """One of SciPy's distributions, whose densities and tails take tensors. Call it to freeze."""

    def __init__(self, name: str) -> None:
        self._name, self._theirs = name, getattr(_scipy, name)

    def __call__(self, *args: Array, **settings: Array) -> "Frozen":
        return Frozen(self, args, settings)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        theirs = getattr(self._theirs, name)
        return functools.partial(self.evaluate, name) if self.differentiates(name) else theirs

    def differentiates(self, method: str) -> bool:
        """Whether this method takes tensors."""
        return method in (_METHODS[:2] if self._name in _MULTIVARIATE else _METHODS)

    def evaluate(self, method: str, /, *args: Array, **settings: Array) -> Array:
        """The result of the method of this name."""
        if not has_ours((args, settings)):
            return getattr(self._theirs, method)(*args, **settings)
        if self._name not in _MULTIVARIATE:
            return _univariate(self._name, method, *args, **settings)
        logs = _MULTIVARIATE[self._name](*args, **settings)  # type: ignore[operator]
        return logs if method == "logpdf" else np.exp(logs)


class Frozen:
    """A distribution with its parameters, which may be tensors."""

    def __init__(self, dist: Distribution, args: tuple[Array, ...], kwds: Settings) -> None:
        self.dist, self.args, self.kwds, self._theirs = dist, args, kwds, None
        if not has_ours((args, kwds)):
            self._theirs = dist._theirs(*args, **kwds)  # noqa: SLF001

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.dist.differentiates(name) and hasattr(self.dist, name):
            return functools.partial(self._evaluate, name)
        if (theirs := self._theirs) is None:
            theirs = self.dist._theirs(*self.args, **self.kwds)  # noqa: SLF001
        return getattr(theirs, name)

    def _evaluate(self, method: str, /, *args: Array, **settings: Array) -> Array:
        if self._theirs is not None and not has_ours((args, settings)):
            return getattr(self._theirs, method)(*args, **settings)
        (point,) = *args, *settings.values()
        kwds = {key: x for key, x in self.kwds.items() if key != "seed"}
        return self.dist.evaluate(method, point, *self.args, **kwds)


globals().update({name: Distribution(name) for name in (*_STANDARD, "chi2", *_MULTIVARIATE)})
