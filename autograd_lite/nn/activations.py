"""Activation functions, safe from overflow at any input."""

import numpy as np

from ..core.careful.sums import add_along, narrowed, widened
from ..core.graph import Array, Axis
from ..core.record import operation
from ..core.table import with_examples
from ..ops.composites import as_floats
from ..ops.reductions import with_axes
from .module import Values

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
