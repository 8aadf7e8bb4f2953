"""Functions of one element at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.complexes import conj, is_complex, squared_size
from ..core.graph import Array, Function
from ..core.record import operation
from ..core.standin import anywhere
from ..core.table import implements
from ..core.tensor import as_tensors, is_tracked, node_of
from .composites import as_doubles, as_floats, operand

UNARY = [lambda f, r: f(r(2, 3)), lambda f, r: f(r())]
SIGNED = [lambda f, r: f(r(2, 3, low=-0.8))]
ABOVE_ONE = [lambda f, r: f(r(2, 3, low=1.2, high=3))]
BINARY = [
    lambda f, r: f(r(3, 1), r(4)),
    lambda f, r: f(r(2, 2), 0.55),
    lambda f, r: f(np.arange(1, 4), r()),
]


def ufunc(
    function: np.ufunc, *rules: Function, examples: Sequence[Function] = (), **traits: Any
) -> Function:
    """Register a ufunc with its rules."""
    call = operation(*rules, name=function.__name__, elementwise=True, **traits)(function)
    return implements(function, examples=examples or (UNARY if len(rules) == 1 else BINARY))(call)


def _root(square: Array, f: Function, out: Array) -> Array:
    """`f(out)`, as the root of its `square`, which keeps more digits. On a branch cut, as for
    arcsin(2 + 0j), only `out` tells which of the two roots it is."""
    root = np.sqrt(square)
    return np.where((root * conj(f(out))).real < 0, -root, root) if is_complex(root) else root


ufunc(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g, linear=True, symbol="+")
ufunc(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g, linear=True, symbol="−")
_multiply = ufunc(
    np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x, product=True, symbol="*"
)
ufunc(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * out / y, symbol="/")
ufunc(np.negative, lambda g, out, x: -g, linear=True, symbol="−")
ufunc(np.positive, lambda g, out, x: g, rearranges=True)
ufunc(np.reciprocal, lambda g, out, x: -g * out * out, symbol="1/")
ufunc(np.sqrt, lambda g, out, x: g / (2 * out), square_root=lambda x: True)
ufunc(np.cbrt, lambda g, out, x: g / (3 * out * out), examples=SIGNED)
_square = ufunc(np.square, lambda g, out, x: 2 * g * x, symbol="**2")
ufunc(np.exp, lambda g, out, x: g * out)
ufunc(np.exp2, lambda g, out, x: g * out * math.log(2))
ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
ufunc(np.log, lambda g, out, x: g / x, symbol="log")
ufunc(np.log1p, lambda g, out, x: g / (1 + x))
ufunc(np.sin, lambda g, out, x: g * np.cos(x))
ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
ufunc(np.tanh, lambda g, out, x: g * (1 - out * out))
ufunc(np.log2, lambda g, out, x: g / (x * math.log(2)))
ufunc(np.log10, lambda g, out, x: g / (x * math.log(10)))
ufunc(np.tan, lambda g, out, x: g * (1 + out * out))
ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
ufunc(np.arcsin, lambda g, out, x: g / _root((1 - x) * (1 + x), np.cos, out), examples=SIGNED)
ufunc(np.arccos, lambda g, out, x: -g / _root((1 - x) * (1 + x), np.sin, out), examples=SIGNED)
ufunc(np.arctan, lambda g, out, x: g / (1 + x * x), examples=SIGNED)
ufunc(
    np.arcsinh,
    lambda g, out, x: g / (_root(1 + x * x, np.cosh, out) if is_complex(x) else np.hypot(x, 1)),
    examples=SIGNED,
)
# On the cut, x + 1 would lose the sign of a zero imaginary part, which x - -1 keeps.
ufunc(np.arccosh, lambda g, out, x: g / np.sqrt(x - 1) / np.sqrt(x - -1), examples=ABOVE_ONE)
ufunc(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)), examples=SIGNED)
ufunc(np.conjugate, lambda g, out, x: conj(g))
for _to_radians in (np.deg2rad, np.radians):
    ufunc(_to_radians, lambda g, out, x: g * (math.pi / 180))
for _to_degrees in (np.rad2deg, np.degrees):
    ufunc(_to_degrees, lambda g, out, x: g * (180 / math.pi))
for _size in (np.absolute, np.fabs):
    ufunc(
        _size,
        lambda g, out, x: g * (over_length(np.conj(x), out) if is_complex(x) else np.sign(x)),
        examples=SIGNED,
        smooth_square=squared_size,
    )
ufunc(
    np.copysign,
    lambda g, out, x, y: g * (np.sign(x) * np.sign(out)),
    lambda g, out, x, y: np.zeros_like(g),
)
ufunc(np.heaviside, lambda g, out, x, y: np.zeros_like(g), lambda g, out, x, y: g * (x == 0))
ufunc(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.floor_divide(x, y))
ufunc(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
implements(np.divmod, examples=BINARY)(lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)))


@implements(np.modf, examples=[lambda f, r: f(r(4, low=-3, high=3))])
def modf(x: Array) -> tuple[Array, Array]:
    x = as_floats(x)
    whole = np.trunc(x)
    return np.where(np.isinf(x), 0, x - np.where(np.isinf(x), 0, whole)), whole


def over_length(x: Array, length: Array) -> Array:
    """`x / length`, the slope of a length. At zero length that is 0, and so is its own slope.

    At a length that has overflowed it is NaN, and not a false 0.
    """
    length = np.where(length == 0, np.inf, length + (length - length))
    return x * (1 / length) if is_complex(x) else x / length  # a complex quotient is slow


ufunc(
    np.hypot,
    lambda g, out, x, y: g * over_length(x, out),
    lambda g, out, x, y: g * over_length(y, out),
    smooth_square=lambda x, y: np.multiply(x, 1.0) ** 2 + np.multiply(y, 1.0) ** 2,
)


def _over_squared_radius(x: Array, other: Array) -> Array:
    radius = np.hypot(x, other)  # x * x + other * other would overflow sooner
    return x / radius / radius


ufunc(
    np.arctan2,
    lambda g, out, y, x: g * _over_squared_radius(x, y),
    lambda g, out, y, x: -g * _over_squared_radius(y, x),
)


def _log_sum(function: np.ufunc, exp: Array) -> None:
    def rule(g: Array, out: Array, x: Array, other: Array) -> Array:
        lead = np.where(np.isinf(x) & (x == other), 0, other - x)  # equal infinities tie
        return g * exp(-function(0, lead))

    ufunc(function, rule, lambda g, out, x, y: rule(g, out, y, x))


_log_sum(np.logaddexp, np.exp)
_log_sum(np.logaddexp2, np.exp2)


@operation(lambda g, out, x, order: g * _sinc(x, order=order + 1), elementwise=True)
def _sinc(x: Array, order: int) -> Array:
    """A derivative of np.sinc. Near zero, where the closed form cancels, it sums the series."""
    if not order:
        return np.sinc(x)
    near = np.abs(x) < 0.5
    t, small = math.pi * np.where(near, 1, x), math.pi * np.where(near, x, 0)
    closed = np.sin(t) / t
    for n in range(1, order + 1):
        closed = ((-1) ** (n // 2) * (np.cos(t) if n % 2 else np.sin(t)) - n * closed) / t
    series = sum(
        (-1) ** ((order + n) // 2) / (math.factorial(n) * (order + n + 1)) * small**n
        for n in range(order % 2, 24, 2)
    )
    return math.pi**order * np.where(near, series, closed)


@implements(np.sinc, examples=[lambda f, r: f(r(2, 3, low=-2, high=2))])
def sinc(x: Array) -> Array:
    return _sinc(x, order=0)


def _mend_kink(square: Array, x: ArrayLike, exponent: Array = 2) -> Array:
    """Give `abs(x)**2` and its like their true second derivative at zero, which the chain rule
    through the kink's slope of 0 would lose."""
    node = node_of(x)
    if (
        node
        and node.op
        and node.op.smooth_square
        and node.inputs
        and is_tracked(x)
        and anywhere(x == 0)
    ):
        smooth = node.op.smooth_square(*as_tensors(node)[1], **node.settings)
        return np.where((x == 0) & (exponent == 2), smooth.astype(square.dtype), square)
    return square


@implements(np.square, examples=UNARY)
def square(x: Array) -> Array:
    return _mend_kink(_square(x), x)


@implements(np.multiply, examples=BINARY)
def multiply(x: Array, y: Array) -> Array:
    return _mend_kink(_multiply(x, y), x) if x is y else _multiply(x, y)


def _power_by_base(g: Array, out: Array, x: Array, y: Array) -> Array:
    if isinstance(y, int | float | complex):
        return g * y * x ** (y - 1 if y else 0)
    lowered = y.astype(out.dtype) - 1
    return g * y * x ** np.where((y == 0) & (x == 0), 0, lowered)  # x**0 is flat, even at 0


def _power_by_exponent(g: Array, out: Array, x: Array, y: Array) -> Array:
    base = x + (x == 0)  # 0**y is flat
    if type(base) in (int, float, complex):
        return g * out * np.log(base + 0j if is_complex(out) else base)
    return g * out * np.log(base.astype(out.dtype))


_power = operation(
    _power_by_base,
    _power_by_exponent,
    elementwise=True,
    symbol="**",
    square_root=lambda x, y: y == 0.5,
)(np.power)


@implements(
    np.power, examples=[*BINARY, lambda f, r: f(r(3, low=-0.8), 3), lambda f, r: f(r(3), 2)]
)
def power(x: Array, y: Array) -> Array:
    if type(y) in (int, float) and y == 2 and x.dtype.kind in "fc":
        return square(x)
    if type(y) in (int, float, complex) or is_tracked(y) or not is_tracked(x):
        return _power(x, y)
    y = operand(y)
    return _mend_kink(_power(x, y), x, y)


@implements(np.float_power, examples=BINARY)
def float_power(x: ArrayLike, y: ArrayLike) -> Array:
    return power(as_doubles(x), as_doubles(y))
