"""Activation functions, safe from overflow at any input."""

import numpy as np

from ..core.careful.sums import add_along, narrowed, widened
from ..core.graph import Array, Axis
from ..core.record import operation
from ..core.table import with_examples
from ..ops.composites import as_floats, cast
from ..ops.reductions import with_axes
from .module import Values
from .normal_cdf import normal_cdf

_SIGNED = [lambda f, r: f(r(2, 3, low=-3, high=3)), lambda f, r: f(r())]
_ALONG_AXES = [lambda f, r: f(r(2, 3, low=-3, high=3)), lambda f, r: f(r(2, 3), axis=0)]


@operation(lambda g, out, x: g * out * (1 - out), elementwise=True)
@np.errstate(over="ignore")  # an infinity below the line gives the right 0
def _sigmoid(x: Array) -> Array:
    return np.reciprocal(np.exp(-x) + 1)


@with_examples(*_SIGNED)
def sigmoid(x: Values) -> Values:
    """1 / (1 + exp(-x))."""
    return _sigmoid(as_floats(x))


@operation(lambda g, out, x: g * (out != 0), elementwise=True, chooses=True)
def _relu(x: Array) -> Array:
    return x.clip(0, np.inf)  # twice as fast as np.maximum with a number


@with_examples(*_SIGNED)
def relu(x: Values) -> Values:
    """max(x, 0), with slope 0 at zero."""
    return _relu(as_floats(x))


@with_examples(*_SIGNED)
def leaky_relu(x: Values, negative_slope: float = 0.01) -> Values:
    """x above zero, and `negative_slope * x` elsewhere."""
    z = as_floats(x)
    return cast(np.where(z > 0, z, negative_slope * z), z.dtype)


@with_examples(*_SIGNED)
def elu(x: Values, alpha: float = 1.0) -> Values:
    """x above zero, and alpha (exp(x) - 1) elsewhere."""
    z = as_floats(x)
    below = np.expm1(np.where(z > 0, 0, z))  # a large x would overflow, though it is not used
    return cast(np.where(z > 0, z, alpha * below), z.dtype)


@with_examples(*_SIGNED)
def silu(x: Values) -> Values:
    """x sigmoid(x)."""
    x = as_floats(x)
    return x * _sigmoid(x)


@with_examples(*_SIGNED, lambda f, r: f(r(3, low=-3, high=3), approximate="tanh"))
def gelu(x: Values, approximate: str = "none") -> Values:
    """x Φ(x), where Φ is the normal distribution's CDF, or with "tanh" an approximation of it."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate must be "none" or "tanh", not {approximate!r}.')
    x = as_floats(x)
    if approximate == "tanh":  # (1 + tanh(z)) / 2 is sigmoid(2z), which keeps its digits near 0
        return x * _sigmoid((8 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x))
    return x * narrowed(normal_cdf(widened(x)), x)


@with_examples(*_SIGNED)
def softplus(x: Values, beta: float = 1.0, threshold: float = 20.0) -> Values:
    """log(1 + exp(beta x)) / beta, a smooth relu. Where beta x is above `threshold`, it is x."""
    if not beta:
        raise ValueError("softplus divides by beta, which so cannot be 0. The usual one is 1.")
    z = as_floats(x)
    return cast(np.where(beta * z > threshold, z, np.logaddexp(0, beta * z) / beta), z.dtype)


def centred(x: Array, axis: Axis) -> Array:
    """`x` less its maximum along `axis`, which softmax ignores, so that exp cannot overflow."""
    return x - np.maximum.reduce(x, axis, keepdims=True)


@operation(lambda g, out, x, axis: out * (g - add_along(g * out, axis, keepdims=True)), letter="y")
def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(centred(x, axis))
    return powers / add_along(powers, axis, keepdims=True)


@with_examples(*_ALONG_AXES)
def softmax(x: Values, axis: Axis = -1) -> Values:
    """exp(x), scaled to sum to 1 along `axis`."""
    x = as_floats(x)
    return narrowed(_softmax(widened(x), axis=axis), x)


@operation(lambda g, out, x, axis: g - np.exp(out) * add_along(g, axis, keepdims=True))
def _log_softmax(x: Array, axis: Axis) -> Array:
    x = centred(x, axis)
    return x - np.log(add_along(np.exp(x), axis, keepdims=True))


_softmax.operation.logarithm = _log_softmax.operation  # type: ignore[attr-defined]


@with_examples(*_ALONG_AXES)
def log_softmax(x: Values, axis: Axis = -1) -> Values:
    """log(softmax(x)), accurate where the softmax would round to zero."""
    x = as_floats(x)
    return narrowed(_log_softmax(widened(x), axis=axis), x)


def logsumexp_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    top = with_axes(out, x, axis, keepdims)
    # At an infinite result, the entries that equal it share the gradient.
    tied = np.where(x == top, 0, -np.inf).astype(x.dtype)
    return with_axes(g, x, axis, keepdims) * _softmax(np.where(np.isinf(top), tied, x), axis=axis)


@operation(logsumexp_rule)
def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    top = np.maximum.reduce(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore", over="ignore"):
        logs = np.log(add_along(np.exp(x - top), axis, keepdims=keepdims))
    return logs + top.reshape(logs.shape)


@with_examples(*_ALONG_AXES, lambda f, r: f(r(2, 3), axis=-1, keepdims=True))
def logsumexp(x: Values, axis: Axis = None, keepdims: bool = False) -> Values:
    """log(sum(exp(x))) along `axis`, or over everything, as `np.sum` and SciPy take it."""
    x = as_floats(x)
    return narrowed(_logsumexp(widened(x), axis=axis, keepdims=keepdims), x)
