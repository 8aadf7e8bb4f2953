"""Losses. Each is a mean over the examples."""

from typing import Any

import numpy as np

from ..core.careful.sums import LONGEST_SINGLE_RUN, add_along, narrowed, widened
from ..core.graph import Array
from ..core.record import operation
from ..core.table import with_examples
from ..core.tensor import node_of, values_of
from ..ops.composites import as_floats, operand
from .activations import _log_softmax, _sigmoid, _softmax, centred
from .module import Values


def _require_same_shape(loss: str, prediction: Array, target: Array) -> None:
    if prediction.shape != target.shape:
        raise ValueError(
            f"{loss} needs a prediction and a target of one shape, but got {prediction.shape} "
            f"and {target.shape}.\nReshape one, as in target.reshape(prediction.shape)"
        )


def _as_weights(target: Array, logits: Array) -> Array:
    return target if target.dtype.kind == "f" else target.astype(logits.dtype)


def _require_logits(loss: str, logits: Array, squash: Any) -> None:
    node = node_of(logits)
    while node and node.op and node.op.rearranges and len(node.parents) == 1:
        node = node.parents[0]
    if node is not None and node.op is squash.operation:
        name = node.op and node.op.name
        raise ValueError(
            f"{loss} applies the {name} itself, but was given the output of one.\n"
            f"Pass the logits: {loss}(z, target), not {loss}({name}(z), target)."
        )


@with_examples(lambda f, r: f(r(3, 2), r(3, 2)))
def mse(prediction: Values, target: Array) -> Values:
    """The mean squared error, equation (1). The shapes must be equal."""
    prediction, target = as_floats(prediction), operand(target)
    _require_same_shape("mse", prediction, target)
    squares = np.square(widened(prediction) - target)
    return narrowed(squares.mean(), prediction, target)


def _by_logits(g: Array, out: Array, z: Array, t: Array, y: Array) -> Array:
    y = _softmax(widened(z), axis=-1) if y is None else y
    if t.dtype.kind != "b":  # rows of weights need not sum to 1
        y = y * add_along(widened(t), -1, keepdims=True)
    return (y - t) * (g / (z.size // z.shape[-1]))


def _by_target(g: Array, out: Array, z: Array, t: Array, y: Array) -> Array:
    return _log_softmax(widened(z), axis=-1) * (-g / (z.size // z.shape[-1]))


def _with_softmax(z: Array, t: Array) -> tuple[Array, Array]:
    shifted = centred(widened(z), -1)
    powers = np.exp(shifted)
    totals = add_along(powers, -1, keepdims=True)
    surprise = np.log(totals) - shifted
    # A class of weight zero counts for nothing, even if its logit is -inf.
    if t.dtype.kind != "b":
        total = add_along(np.where(t != 0, surprise, 0) * t, None)
    elif totals.size > LONGEST_SINGLE_RUN:  # NumPy adds the terms of a masked sum one by one
        total = add_along(np.where(t, surprise, 0), None)
    else:
        total = np.add.reduce(surprise, None, where=t)
    return narrowed(total / totals.size, z, t), powers / totals


@operation(_by_logits, _by_target, with_memo=_with_softmax, is_log_loss=True)
def _cross_entropy(z: Array, t: Array) -> Array:
    """`t` is boolean with one True in each row, or holds weights."""
    return _with_softmax(z, t)[0]


_log_softmax.operation.log_loss = _cross_entropy.operation  # type: ignore[attr-defined]


@with_examples(
    lambda f, r: f(r(4, 3, low=-3, high=3), np.array([2, 0, 1, 2])),
    lambda f, r: f(r(2, 3), r(2, 3)),
    lambda f, r: f(r(3), np.array([0, 1, 0])),
)
def cross_entropy(logits: Values, target: Array) -> Values:
    """Equation (2) for `softmax(logits)`. Classes run along the last axis.

    `target` holds class indices, or one-hot rows (or any weights) shaped like `logits`.
    """
    logits, target = as_floats(logits), operand(target)
    _require_logits("cross_entropy", logits, _softmax)
    shape = logits.shape
    if not shape or 0 in shape or target.shape not in (shape, shape[:-1]):
        raise ValueError(
            f"cross_entropy got logits of shape {shape} and a target of shape {target.shape}.\n"
            "It needs logits of (examples, classes), and a target of (examples,) with class "
            "indices or of (examples, classes) with one-hot rows."
        )
    if target.shape == shape:
        if shape[-1] == 1:
            raise ValueError(
                "cross_entropy over a single class is always 0. For one logit per example, "
                "use binary_cross_entropy."
            )
        return _cross_entropy(logits, _as_weights(target, logits))
    one_hot = values_of(target)[..., None] == np.arange(shape[-1])
    if np.count_nonzero(one_hot) != target.size:
        wrong = values_of(target)[~one_hot.any(-1)]
        raise ValueError(
            f"With {shape[-1]} logits, class indices run from 0 to {shape[-1] - 1}, but the target "
            f"holds {wrong[0]}.\nNumber the classes with np.unique(y, return_inverse=True)[1]."
        )
    return _cross_entropy(logits, one_hot)


@operation(
    lambda g, out, z, t: (_sigmoid(z) - t) * (g / z.size), lambda g, out, z, t: z * (-g / z.size)
)
def _binary_cross_entropy(z: Array, t: Array) -> Array:
    weight = np.where(z > 0, 1 - t, t)  # of the side that the logit points away from
    terms = weight * np.where(weight != 0, np.abs(z), 0) + np.log1p(np.exp(-np.abs(z)))
    return narrowed(add_along(widened(terms), None) / z.size, terms)


@with_examples(lambda f, r: f(r(2, 3, low=-3, high=3), r(2, 3)))
def binary_cross_entropy(logits: Values, target: Array) -> Values:
    """The cross-entropy of `sigmoid(logits)` against targets between 0 and 1, of the same shape."""
    logits, target = as_floats(logits), operand(target)
    _require_logits("binary_cross_entropy", logits, _sigmoid)
    _require_same_shape("binary_cross_entropy", logits, target)
    if ((target < 0) | (target > 1)).any():
        raise ValueError(
            "binary_cross_entropy needs targets between 0 and 1. For labels -1 and 1, pass y > 0."
        )
    return _binary_cross_entropy(logits, _as_weights(target, logits))
