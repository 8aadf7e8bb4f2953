"""The incomplete gamma and beta functions, and Student's: integrals of a density up to `x`.

Their slopes by a shape parameter have no closed form. They come from differences of eighth order
on the logarithm of SciPy's smaller tail, which is smooth and keeps its digits however far out.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..core.graph import Array, Function
from ..core.record import operation
from ..core.standin import kernel
from .special import betaln, gammaln, poch, psi, scipys, special, xlog1py, xlogy

_STENCIL = {1: 4 / 5, 2: -1 / 5, 3: 4 / 105, 4: -1 / 280}


class Integral(NamedTuple):
    """Each of these takes the shape parameters, and then `x`."""

    complement: Function
    log_density: Function
    scores: Function  # the slopes of `log_density` by each shape
    spreads: Function  # the change in each shape, as a part of it, that the integral feels


def _log_student(df: Array, x: Array) -> Array:
    df = np.minimum(df, 1e30)  # which gives the normal density, where infinity would give NaN
    return np.log(poch(df / 2, 0.5) / (df * np.pi) ** 0.5) - (df + 1) / 2 * np.log1p(x * x / df)


def _student_score(df: Array, x: Array) -> list[Array]:
    by_x = (x * x - 1) / (df + x * x) - np.log1p(x * x / df)
    return [(psi(df / 2 + 0.5) - psi(df / 2) + by_x) / 2]


INTEGRALS = {
    "gammainc": Integral(
        lambda a, x: gammaincc(a, x),
        lambda a, x: xlogy(a - 1, x) - x - gammaln(a),
        lambda a, x: [np.log(x) - psi(a)],
        lambda a, x: a**-0.5,
    ),
    "betainc": Integral(
        lambda a, b, x: betaincc(a, b, x),
        lambda a, b, x: xlog1py(b - 1, -x) + xlogy(a - 1, x) - betaln(a, b),
        lambda a, b, x: [np.log(x) + psi(a + b) - psi(a), np.log1p(-x) + psi(a + b) - psi(b)],
        lambda a, b, x: (1 / a + 1 / b) ** 0.5,
    ),
    "stdtr": Integral(lambda df, x: stdtr(df, -x), _log_student, _student_score, lambda df, x: 1),
}


def _density(name: str, *args: Array) -> Array:
    return np.where(np.isinf(args[-1]), 0, np.exp(INTEGRALS[name].log_density(*args)))


def _next_rule(k: int, g: Array, out: Array, *args: Array, name: str, by: tuple[int, ...]) -> Array:
    if len(by) > 1:
        raise NotImplementedError(f"{name} has only two orders of derivative by its shapes.")
    if k < len(args) - 1:
        return g * _by_shapes(*args, name=name, by=(*by, k))
    density = _density(name, *args)
    return g * np.where(density == 0, 0, density * INTEGRALS[name].scores(*args)[by[0]])


@operation(*(functools.partial(_next_rule, k) for k in range(3)), elementwise=True)
@kernel(batches_as="elementwise")
@np.errstate(all="ignore")
def _by_shapes(*args: Array, name: str, by: tuple[int, ...]) -> Array:
    """The derivative by the one or two shape parameters at the positions `by`."""
    integral, point = INTEGRALS[name], np.array(np.broadcast_arrays(*args), float)
    is_lower = scipys(name)(*point) < 0.5

    def tail(at: Array) -> Array:
        values = np.empty(is_lower.shape)
        values[is_lower] = scipys(name)(*at[:, is_lower])
        values[~is_lower] = integral.complement(*at[:, ~is_lower])
        return values

    centre = tail(point)
    steps = 0.03 * point * np.minimum(integral.spreads(*point), 1) / np.sqrt(1 - np.log(centre))

    def log_slope(at: Array, by: tuple[int, ...]) -> Array:
        if not by:
            return np.log(tail(at) / centre)
        step = np.zeros_like(point)
        step[by[0]] = (point + steps)[by[0]] - point[by[0]]  # one that floats can take exactly
        ahead, behind = (
            {n: log_slope(at + n * s, by[1:]) for n in _STENCIL} for s in (step, -step)
        )
        return sum(w * (ahead[n] - behind[n]) for n, w in _STENCIL.items()) / step[by[0]]

    slope = log_slope(point, by)
    if len(by) == 2:
        slope = slope + log_slope(point, by[:1]) * log_slope(point, by[1:])
    has_underflowed = (centre < 1e-300) & ~np.isfinite(slope)
    slope = np.where(has_underflowed, 0, np.where(is_lower, centre, -centre) * slope)
    return slope.astype(np.result_type(*args, 1.0))


def _register(ufunc: str, name: str, sign: int, shapes: int) -> Function:
    rules: list[Function] = [
        lambda g, out, *args, k=k: sign * g * _by_shapes(*args, name=name, by=(k,))
        for k in range(shapes)
    ]
    rules.append(lambda g, out, *args: sign * g * _density(name, *args))
    examples = [lambda f, r: f(*(r(2, 1, high=4) for _ in range(shapes)), r(3))]
    return special(ufunc, *rules, examples=[*examples, lambda f, r: f(*[1.5] * shapes, r(2))])


gammainc: Function = _register("gammainc", "gammainc", 1, shapes=1)
gammaincc: Function = _register("gammaincc", "gammainc", -1, shapes=1)
betainc: Function = _register("betainc", "betainc", 1, shapes=2)
betaincc: Function = _register("betaincc", "betainc", -1, shapes=2)
stdtr: Function = _register("stdtr", "stdtr", 1, shapes=1)
