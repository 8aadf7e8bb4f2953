"""Losses. Each is the mean of its terms, or with `reduction` their "sum" or the terms ("none")."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.careful.sums import LONGEST_SINGLE_RUN, add_along, narrowed, widened
from ..core.complexes import require_real
from ..core.graph import Array
from ..core.record import operation
from ..core.table import with_examples
from ..core.tensor import node_of, values_of
from ..ops.composites import as_floats, cast, operand
from .activations import _log_softmax, _sigmoid, _softmax, centred, log_softmax
from .module import Values


def _require_same_shape(loss: str, prediction: Array, target: Array) -> None:
    if prediction.shape != target.shape:
        raise ValueError(
            f"{loss} needs a prediction and a target of one shape, but got {prediction.shape} "
            f"and {target.shape}.\nReshape one, as in np.reshape(target, prediction.shape)"
        )


def _as_weights(target: Array, logits: Array) -> Array:
    return target if target.dtype.kind in "fc" else target.astype(logits.dtype)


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


def _reduced(terms: Array, reduction: str) -> Array:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
    return terms.mean() if reduction == "mean" else terms.sum() if reduction == "sum" else terms


def _weighted(weight: Array, surprise: Array) -> Array:
    """Their product, in which what has no weight counts for nothing even if it is infinite."""
    return weight * np.where((weight == 0) & (surprise == np.inf), 0, surprise)


@with_examples(lambda f, r: f(r(3, 2), r(3, 2)))
def mse(prediction: Values, target: Array, *, reduction: str = "mean") -> Values:
    """The mean squared error, equation (1). The shapes must be equal."""
    prediction, target = as_floats(prediction), operand(target)
    _require_same_shape("mse", prediction, target)
    require_real("mse", (prediction, target))
    squares = np.square(widened(prediction) - _as_weights(target, widened(prediction)))
    return narrowed(_reduced(squares, reduction), prediction, target)


@with_examples(lambda f, r: f(r(3, 2, low=-3, high=3), r(3, 2)))
def huber(
    prediction: Values, target: Array, *, reduction: str = "mean", delta: float = 1.0
) -> Values:
    """Half the squared error up to `delta`, and a straight line beyond, so outliers pull less."""
    if not delta > 0:
        raise ValueError(f"delta, where the loss turns straight, must be above 0, not {delta}.")
    prediction, target = as_floats(prediction), operand(target)
    _require_same_shape("huber", prediction, target)
    error = widened(prediction) - _as_weights(target, widened(prediction))
    near = np.clip(error, -float(delta), float(delta))
    return narrowed(_reduced(near * (error - near / 2), reduction), prediction, target)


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
    lambda f, r: f(r(3, 3), np.array([2, 0, 1]), r(3), ignore_index=0, label_smoothing=0.1),
)
def cross_entropy(
    logits: Values,
    target: Array,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Values:
    """Equation (2) for `softmax(logits)`. Classes run along the last axis.

    `target` holds class indices, or one-hot rows (or any weights) shaped like `logits`.
    `weight` has a factor for each class. `label_smoothing` is the share that is spread evenly.
    With indices, those that equal `ignore_index` are left out, and the mean divides by the total
    weight of the others. If there is none, it is 0.
    """
    logits, target = as_floats(logits), operand(target)
    _require_logits("cross_entropy", logits, _softmax)
    shape = logits.shape
    if not shape or 0 in shape or target.shape not in (shape, shape[:-1]):
        raise ValueError(
            f"cross_entropy got logits of shape {shape} and a target of shape {target.shape}.\n"
            "It needs logits of (examples, classes), and a target of (examples,) with class "
            "indices or of (examples, classes) with one-hot rows.\n"
            "Classes run along the last axis: for images, pass np.moveaxis(logits, 1, -1)."
        )
    if target.shape == shape:
        if shape[-1] == 1:
            raise ValueError(
                "cross_entropy over a single class is always 0. For one logit per example, "
                "use binary_cross_entropy."
            )
        if ignore_index >= 0:
            raise ValueError("ignore_index needs class indices. Pass target.argmax(axis=-1).")
        rows, is_whole = _as_weights(target, logits), True
    else:
        rows, is_whole = _one_hot(values_of(target), shape[-1], ignore_index)
    if is_whole and weight is None and reduction == "mean" and not label_smoothing:
        return _cross_entropy(logits, rows)

    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing is a share from 0 to 1, not {label_smoothing}.")
    z = widened(logits)
    rows, weight = cast(rows, z.dtype), _class_weights(weight, z)
    even = 1 if target.shape == shape else rows.sum(-1, keepdims=True)  # 0 in an ignored row
    spread = float(label_smoothing)
    smooth = (1 - spread) * rows + spread / shape[-1] * even if spread else rows
    terms = _weighted(smooth * weight, -log_softmax(z)).sum(-1)
    if reduction != "mean" or target.shape == shape:
        return narrowed(_reduced(terms, reduction), logits)
    total = (rows * weight).sum()
    return narrowed(terms.sum() / (total + (total == 0)), logits)


def _one_hot(target: Array, classes: int, ignore_index: int) -> tuple[Array, bool]:
    """The rows, in which an ignored index has no True, and whether there is surely none such."""
    rows = target[..., None] == np.arange(classes)
    # With an index of the user's, batches take one path, whether or not they hold it.
    if ignore_index == -100 and np.count_nonzero(rows) == target.size:
        return rows, True
    is_kept = target != ignore_index
    if (is_wrong := is_kept & ~rows.any(-1)).any():
        raise ValueError(
            f"With {classes} logits, class indices run from 0 to {classes - 1}, but the target "
            f"holds {target[is_wrong][0]}.\n"
            "Number the classes with np.unique(y, return_inverse=True)[1], or set ignore_index."
        )
    return rows & is_kept[..., None], False


def _class_weights(weight: Array, logits: Array) -> Array:
    if weight is None:
        return 1
    weight = operand(weight)
    if weight.shape != logits.shape[-1:] or not (weight >= 0).all():
        raise ValueError(
            f"weight needs a number, at least 0, for each of {logits.shape[-1]} classes, but is "
            f"{weight}.\nFor a weight on each example, pass sample_weight to ag.train."
        )
    return cast(weight, logits.dtype)


@operation(
    lambda g, out, z, t: (_sigmoid(z) - t) * (g / z.size), lambda g, out, z, t: z * (-g / z.size)
)
def _binary_cross_entropy(z: Array, t: Array) -> Array:
    weight = np.where(z > 0, 1 - t, t)  # of the side that the logit points away from
    terms = weight * np.where(weight != 0, np.abs(z), 0) + np.log1p(np.exp(-np.abs(z)))
    return narrowed(add_along(widened(terms), None) / z.size, terms)


@with_examples(lambda f, r: f(r(2, 3, low=-3, high=3), r(2, 3)))
def binary_cross_entropy(logits: Values, target: Array, *, reduction: str = "mean") -> Values:
    """The cross-entropy of `sigmoid(logits)` against targets between 0 and 1, of the same shape."""
    logits, target = as_floats(logits), operand(target)
    _require_logits("binary_cross_entropy", logits, _sigmoid)
    _require_same_shape("binary_cross_entropy", logits, target)
    if ((target < 0) | (target > 1)).any():
        raise ValueError(
            "binary_cross_entropy needs targets between 0 and 1. For labels -1 and 1, pass y > 0."
        )
    t = _as_weights(target, logits)
    if reduction == "mean":
        return _binary_cross_entropy(logits, t)
    terms = _weighted(t, np.logaddexp(0, -logits)) + _weighted(1 - t, np.logaddexp(0, logits))
    return _reduced(terms, reduction)
