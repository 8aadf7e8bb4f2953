"""A weight for each row, which counts as so many copies of it."""

from typing import Any

import numpy as np

from .arrays import LazyRows
from .labels import require_same_rows
from .rows import Rows, rows_of


def weights_beside(X: Rows, weights: Any, may_be_zero: bool = False) -> Any:
    """`sample_weight`, checked, in the place and the blocks of X. None stays None."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(len(X), weights)
    given = rows_of(weights[:] if isinstance(weights, LazyRows) else weights)
    weights = given.as_numbers(given.data, "sample_weight")
    if weights.shape != (len(X),):
        raise ValueError(f"sample_weight needs shape ({len(X)},), one a row, not {weights.shape}.")
    if weights.min() < 0 or not (may_be_zero or weights.max()):
        raise ValueError("sample_weight must not be negative, nor all zero. 0 leaves a row out.")
    return X.aligned(weights)


def total_of(weights: Any) -> float:
    return float(weights.sum(dtype=np.float64))


def validation_set(validation: object) -> tuple[Any, ...]:
    """X, y and their weights or None, from what the user passed as `validation`."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError(
            "validation, which patience needs, must be a pair (X, y) of examples kept out of "
            "training.\nMake one with ag.datasets.split, or in a model set early_stopping=True."
            "\nWeights go by keyword: sample_weight=w."
        )
    X, y, weights = (*validation, None)[:3]
    require_same_rows(X=X, y=y, sample_weight=weights)
    return X, y, weights
