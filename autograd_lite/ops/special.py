"""scipy.special's ufuncs. They are listed by name, and SciPy is imported only when one is used."""

import functools
import inspect
import math
from collections.abc import Sequence

import numpy as np

from ..core.graph import Array, Function
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..extras import require
from .elementwise import BINARY, SIGNED, UNARY

_PEAK = 2 / math.sqrt(math.pi)  # erf's slope at zero
LOG_ROOT_TAU = math.log(math.tau) / 2


@functools.cache
def scipys(name: str) -> Function:
    """SciPy's function, without the wrapper that SCIPY_ARRAY_API=1 puts around a ufunc."""
    return inspect.unwrap(getattr(require("scipy.special", "stats"), name))


def special(name: str, *rules: Function, examples: Sequence[Function] = ()) -> Function:
    call = operation(*rules, name=f"scipy_{name}" if hasattr(np, name) else name, elementwise=True)
    examples = examples or (UNARY if len(rules) == 1 else BINARY)
    register = implements(f"scipy.special.{name}", examples=examples)
    return register(call(lambda *x: scipys(name)(*x)))


@operation(lambda g, out, x, order: g * polygamma(x, order=order + 1), elementwise=True)
@kernel(batches_as="elementwise")
def polygamma(x: Array, order: Array) -> Array:
    return scipys("polygamma")(order, x).astype(x.dtype)


def _ratio(x: Array, y: Array) -> Array:
    """`x / y`, the slope of x log y, which is flat in `y` wherever `x` is zero."""
    return x / np.where((x == 0) & (y == 0), np.inf, y)


expit: Function = special("expit", lambda g, out, x: g * out * expit(-x), examples=SIGNED)
special("log_expit", lambda g, out, x: g * expit(-x), examples=SIGNED)
special("logit", lambda g, out, x: g / (x * (1 - x)))
special("erf", lambda g, out, x: g * _PEAK * np.exp(-x * x), examples=SIGNED)
special("erfc", lambda g, out, x: g * -_PEAK * np.exp(-x * x), examples=SIGNED)
special("erfinv", lambda g, out, x: g / _PEAK * np.exp(out * out), examples=SIGNED)
special("erfcinv", lambda g, out, x: g / -_PEAK * np.exp(out * out))
ndtr = special("ndtr", lambda g, out, x: g * np.exp(-x * x / 2 - LOG_ROOT_TAU), examples=SIGNED)
special("ndtri", lambda g, out, x: g * np.exp(out * out / 2 + LOG_ROOT_TAU))
psi = special("psi", lambda g, out, x: g * polygamma(x, order=1))  # also called digamma
gammaln = special("gammaln", lambda g, out, x: g * psi(x))
special("gamma", lambda g, out, x: g * out * psi(x))
betaln = special(
    "betaln",
    lambda g, out, a, b: g * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * (psi(b) - psi(a + b)),
)
special(
    "beta",
    lambda g, out, a, b: g * out * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * out * (psi(b) - psi(a + b)),
)
special("entr", lambda g, out, x: -g * (1 + np.log(x)))
xlogy = special("xlogy", lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
xlog1py = special(
    "xlog1py", lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y)
)
special("log1p", lambda g, out, x: g / (1 + x))
special("expm1", lambda g, out, x: g * np.exp(x))
special("gammasgn", lambda g, out, x: np.zeros_like(g), examples=SIGNED)
poch = special(
    "poch",
    lambda g, out, z, m: g * out * (psi(z + m) - psi(z)),
    lambda g, out, z, m: g * out * psi(z + m),
)


def _rgamma_rule(g: Array, out: Array, x: Array) -> Array:
    """The reflection formula has no 0 * inf at the poles of gamma, where 1 / gamma is smooth."""
    left, right = np.where(x < 0.5, 1 - x, 1), np.where(x < 0.5, 1, x)
    reflected = np.cos(math.pi * x) - np.sin(math.pi * x) * psi(left) / math.pi
    return g * np.where(x < 0.5, reflected / _rgamma(left), -out * psi(right))


_rgamma = special("rgamma", _rgamma_rule, examples=SIGNED)


@operation(lambda g, out, x, order: g * _erfcx_slope(x, order=order + 1), elementwise=True)
@kernel(batches_as="elementwise")
def _erfcx_slope(x: Array, order: int) -> Array:
    """A derivative of erfcx. Far out, where the recurrence cancels, it sums the series in 1 / x."""
    near, far = np.minimum(x, 8, dtype=float), np.maximum(x, 8, dtype=float)
    before = scipys("erfcx")(near)
    slope = 2 * near * before - _PEAK
    for n in range(1, order):
        before, slope = slope, 2 * near * slope + 2 * n * before
    terms = [(-0.25) ** k * math.perm(2 * k + order, k + order) for k in range(30)]
    series = np.polyval(terms[::-1], far**-2) * _PEAK / 2 * (-1 / far) ** order / far
    return np.where(x < 8, slope, series).astype(x.dtype)


def _log_ndtr_rule(g: Array, out: Array, x: Array) -> Array:
    left, right = np.where(x < 0, x, 0), np.where(x < 0, 0, x)
    by_left = math.sqrt(2 / math.pi) / _erfcx(-left / math.sqrt(2))
    return g * np.where(x < 0, by_left, np.exp(-right * right / 2 - LOG_ROOT_TAU) / ndtr(right))


_WIDE = [lambda f, r: f(r(2, 3, low=-3, high=3)), lambda f, r: f(r(3, low=6, high=12))]
_erfcx = special(
    "erfcx", lambda g, out, x: g * _erfcx_slope(x, order=1), examples=_WIDE[1:] + SIGNED
)
log_ndtr = special("log_ndtr", _log_ndtr_rule, examples=_WIDE)


def _by_order(g: Array, out: Array, v: Array, x: Array) -> Array:
    raise NotImplementedError("A Bessel function has no derivative by its order. Pass v.data.")


def _bessel(name: str, sign: int, is_scaled: bool = False) -> Function:
    """Each slope is the mean of the neighbouring orders, which has no 0 / 0 at the origin."""

    def rule(g: Array, out: Array, v: Array, x: Array) -> Array:
        v = np.trunc(v) if name == "yn" else v  # as SciPy does
        slope = (bessel(v - 1.0, x) + sign * bessel(v + 1.0, x)) / 2  # unsigned orders would wrap
        return g * (slope - np.sign(x) * out if is_scaled else slope)

    examples = [lambda f, r: f(np.arange(3), r(2, 1, low=0.5, high=3)), lambda f, r: f(1, r(2))]
    bessel: Function = special(name, _by_order, rule, examples=examples)
    return bessel


_iv, _ive = _bessel("iv", 1), _bessel("ive", 1, is_scaled=True)
_jv, _yn = _bessel("jv", -1), _bessel("yn", -1)  # jv is also called jn
special("i0", lambda g, out, x: g * _i1(x), examples=SIGNED)
special("j0", lambda g, out, x: -g * _j1(x), examples=SIGNED)
special("y0", lambda g, out, x: -g * _y1(x))
special("i0e", lambda g, out, x: g * (_i1e(x) - np.sign(x) * out), examples=SIGNED)
_i1: Function = special("i1", lambda g, out, x: g * (_iv(0, x) + _iv(2, x)) / 2, examples=SIGNED)
_j1: Function = special("j1", lambda g, out, x: g * (_jv(0, x) - _jv(2, x)) / 2, examples=SIGNED)
_y1: Function = special("y1", lambda g, out, x: g * (_yn(0, x) - _yn(2, x)) / 2)
_i1e: Function = special(
    "i1e", lambda g, out, x: g * ((_ive(0, x) + _ive(2, x)) / 2 - np.sign(x) * out), examples=SIGNED
)
