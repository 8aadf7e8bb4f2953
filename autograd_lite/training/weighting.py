"""Weights on the rows of a batch, for a loss that was written as a plain mean."""

import numpy as np

from ..core.graph import Array, Function
from ..core.tensor import values_of
from ..core.trees import mapped
from ..signatures import signature_of
from ..transforms.vmap import vmap


def weighted(loss: Function) -> Function:
    """`loss`, which may also get weights, and is then the mean of weight x each row's loss."""
    try:
        has_terms = "reduction" in signature_of(loss).parameters
    except ValueError:  # written in C
        has_terms = False

    def with_weights(prediction: Array, target: Array, weights: Array = None) -> Array:
        if weights is None:
            return loss(prediction, target)
        if has_terms:
            terms = loss(prediction, target, reduction="none")
        else:
            terms = _row_by_row(loss, prediction, target)
        return (terms.reshape(len(weights), -1).mean(axis=1) * weights.astype(terms.dtype)).mean()

    return with_weights


def _row_by_row(loss: Function, prediction: Array, target: Array) -> Array:
    """The loss of each row as a batch of one."""
    if isinstance(target, list) or isinstance(prediction, list):
        terms = np.stack(
            [loss(prediction[k : k + 1], target[k : k + 1]) for k in range(len(target))]
        )
    else:
        terms = vmap(lambda *row: loss(*mapped(lambda x: x[None], row)))(prediction, target)
    rows, whole = values_of(terms), values_of(loss(prediction, target))
    if np.abs(whole - rows.mean()) > 1e-3 * np.abs(rows).mean() + 1e-6:
        raise ValueError(
            "Weights need each row's loss, but this loss is not the mean of what it gives for "
            'single rows.\nGive it an argument reduction="mean", and return a loss for each row '
            'if that is "none".'
        )
    return terms
