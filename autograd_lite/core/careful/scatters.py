"""`np.add.at` that keeps its digits when an index names one element very often."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..graph import Array
from .sums import DType, add_along, longest_run

SCATTER_BLOCK = 4096


def may_repeat_often(arrays: Sequence[Array], picks: int, dtype: DType) -> bool:
    """Whether an index of so many picks, with these among its arrays, may name one element too
    often for a plain sum."""
    if picks <= longest_run(dtype):
        return False
    for array in arrays:
        # Counting by the low bits can only overestimate, and needs little memory.
        buckets = array.ravel().astype(np.intp, copy=False) & (2 ** array.size.bit_length() - 1)
        if np.bincount(buckets).max() * (picks // array.size) <= longest_run(dtype):
            return False
    return True


def add_in_place(result: Array, index: tuple[object, ...], value: Array) -> None:
    """`np.add.at(result, index, value)`."""
    arrays = [x for x in index if type(x) is np.ndarray and x.dtype.kind != "b"]
    picks = math.prod([x.size for x in arrays])
    if len(arrays) > 1 and picks > longest_run(result.dtype):
        picks = np.broadcast(*arrays).size
    # With more picks than elements, taking care mostly costs less than looking for repeats.
    is_crowded = picks >= result.size and (result.itemsize < 8 or result.size <= SCATTER_BLOCK)
    if result.dtype.char in "gFDG" or not may_repeat_often(
        [] if is_crowded else arrays, picks, result.dtype
    ):
        is_alike = getattr(value, "dtype", None) == result.dtype and result.flags.c_contiguous
        if (
            is_alike
            and result.ndim > 1
            and value.size > SCATTER_BLOCK
            and _picks_rows(result, index)
        ):
            # NumPy is several times as quick at single elements as at rows.
            places = _places(result, index)
            value = np.broadcast_to(value, places.shape).ravel()
            result, index = result.ravel(), (places.ravel(),)
        np.add.at(result, index, value)  # type: ignore[arg-type]
        return
    places = _places(result, index)
    if not places.size:
        return
    terms = np.broadcast_to(value, places.shape).astype(np.float64, "C", copy=False).ravel()
    if result.size <= places.size:
        result += _totals(places.ravel(), terms, result.size, result.dtype).reshape(result.shape)
    else:  # a loop that adds to a large table must not pay for all of it at each turn
        touched, places = np.unique(places.ravel(), return_inverse=True)
        result.flat[touched] += _totals(places, terms, len(touched), result.dtype)


def _picks_rows(x: Array, index: tuple[object, ...]) -> bool:
    if len(index) != 1 or type(rows := index[0]) is not np.ndarray or rows.dtype.kind not in "iu":
        return False
    return rows.size > 0 and rows.min() >= 0 and rows.max() < len(x)


def _places(x: Array, index: tuple[object, ...]) -> Array:
    """Where in `x.flat` each element of `x[index]` lies."""
    if _picks_rows(x, index):
        rows, within = np.asarray(index[0], np.intp), np.arange(x[0].size).reshape(x.shape[1:])
        return rows if x.ndim == 1 else np.add.outer(rows * within.size, within)
    grid: Array = np.indices(x.shape, sparse=True)
    steps = (line * math.prod(x.shape[axis + 1 :]) for axis, line in enumerate(grid))
    spread: list[Array] = [np.broadcast_to(step, x.shape) for step in steps]
    return sum(step[index] for step in spread)


@np.errstate(invalid="ignore", over="ignore")
def _totals(places: Array, terms: Array, size: int, dtype: DType) -> Array:
    if dtype.itemsize < 8:
        return np.bincount(places, terms, size)  # adds in float64
    if size <= SCATTER_BLOCK:
        blocks = (slice(k, k + SCATTER_BLOCK) for k in range(0, len(places), SCATTER_BLOCK))
        return add_along(np.array([np.bincount(places[k], terms[k], size) for k in blocks]), 0)
    # Nothing is wider than float64. Adding a large number and taking it away again rounds the terms
    # so coarsely that their sum is exact, and what that leaves over is too small to drift.
    large = 4 * np.bincount(places, np.abs(terms), size)
    large = np.where(np.isfinite(large), large, 0)[places]
    coarse = terms + large
    coarse -= large
    exact = np.bincount(places, coarse, size)
    rest = np.bincount(places, np.subtract(terms, coarse, out=large), size)
    return exact + np.where(np.isfinite(exact), rest, 0)
