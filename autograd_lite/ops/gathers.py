"""Functions that copy chosen elements into a new array."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ..core.dispatch import on_values
from ..core.graph import Array, Axis
from ..core.mutation.indexing import add_at, as_index
from ..core.record import operation
from ..core.table import implements
from ..core.tensor import Tensor, values_of
from .composites import along, cast, composite, operand, rearranged


def _in_c_order(x: Array) -> Array:
    """Laid out as NumPy's result is, which decides whether a later reshape is a view."""
    return x if values_of(x).flags.c_contiguous else np.copy(x, order="C")


def _on_axis(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    a = operand(a)
    if axis is None or not a.ndim:
        a = a.ravel()
    return a, normalize_axis_index(axis or 0, a.ndim)


@composite(
    np.take,
    examples=[
        lambda f, r: f(r(2, 3), [[0, 5], [-1, 2]]),
        lambda f, r: f(r(2, 3), 1, axis=-1),
        lambda f, r: f(r(2, 3), [4, -5], 1, None, "wrap"),
        lambda f, r: f(r(3), [4, -5], mode="clip"),
    ],
    out_at=3,
)
def take(a: Array, indices: ArrayLike, axis: int | None = None, mode: Any = "raise") -> Array:
    a, axis = _on_axis(a, axis)
    (places,) = as_index([*indices] if isinstance(indices, tuple) else indices)
    places = cast(operand(places), np.intp, "same_kind")
    if mode != "raise":
        places = np.take(np.arange(a.shape[axis]), places, mode=mode)
    return _in_c_order(along(a, axis, places))


def index_along(shape: tuple[int, ...], indices: ArrayLike, axis: int) -> tuple[Array, ...]:
    """The index that `take_along_axis` and `put_along_axis` stand for."""
    indices = values_of(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"`indices` must hold integers, not {indices.dtype}.")
    if indices.ndim != len(shape):
        raise ValueError(f"`indices` needs {len(shape)} dimensions, but has {indices.ndim}.")
    index = list(np.indices([1 if one == axis else n for one, n in enumerate(shape)], sparse=True))
    index[axis] = indices
    return tuple(index)


@composite(
    np.take_along_axis,
    examples=[
        lambda f, r: f(r(2, 3), np.array([[2, 2], [0, 1]]), 1),
        lambda f, r: f(r(2, 3), np.array([5, 0]), None),
    ],
)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> Array:
    arr, axis = _on_axis(arr, axis)
    return arr[index_along(arr.shape, indices, axis)]


@composite(np.compress, examples=[lambda f, r: f([True, False, True], r(2, 3), 1)], out_at=3)
def compress(condition: ArrayLike, a: ArrayLike, axis: int | None = None) -> Array:
    if np.ndim(condition) != 1:
        raise ValueError("The condition of np.compress must be a vector.")
    return take(a, np.flatnonzero(condition), axis)


@composite(np.extract, examples=[lambda f, r: f(np.eye(2), r(2, 2))])
def extract(condition: ArrayLike, arr: ArrayLike) -> Array:
    return take(arr, np.flatnonzero(condition))


@composite(
    np.repeat,
    examples=[
        lambda f, r: f(r(2, 2), 2),
        lambda f, r: f(r(2, 3), [2, 0, 1], -1),
        lambda f, r: f(r(), 3, 0),
    ],
)
def repeat(a: Array, repeats: ArrayLike, axis: int | None = None) -> Array:
    a, axis = _on_axis(a, axis)
    return take(a, on_values(np.repeat, np.arange(a.shape[axis]), repeats), axis)


@composite(np.tile, examples=[lambda f, r: f(r(2, 3), 2), lambda f, r: f(r(2), (2, 1, 2))])
def tile(A: ArrayLike, reps: ArrayLike) -> Array:
    A, reps = operand(A), np.ravel(values_of(reps)).tolist()
    ndim = max(A.ndim, len(reps))
    pairs = list(
        zip([1] * (ndim - len(reps)) + reps, (1,) * (ndim - A.ndim) + A.shape, strict=True)
    )
    spaced = A.reshape([n for _, length in pairs for n in (1, length)])
    copies = np.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return copies.copy().reshape([times * length for times, length in pairs])


@operation(lambda g, out, x, shift, axis: np.roll(g, np.negative(shift), axis), rearranges=True)
def _roll(x: Array, shift: Array, axis: Axis) -> Array:
    return np.roll(x, shift, axis)


@composite(np.roll, examples=[lambda f, r: f(r(2, 3), 2), lambda f, r: f(r(2, 3), (1, -1), (0, 1))])
def roll(a: Array, shift: ArrayLike, axis: Axis = None) -> Array:
    return _roll(a, shift=operand(values_of(shift)).astype(np.intp).tolist(), axis=axis)


@composite(np.resize, examples=[lambda f, r: f(r(2, 2), (2, 3))])
def resize(a: Array, new_shape: int | Sequence[int]) -> Array:
    a = a if a.size else np.append(a, np.zeros(1, a.dtype))  # nothing is resized into zeros
    return rearranged(lambda numbers: np.resize(numbers, new_shape), a)


@composite(
    np.delete, examples=[lambda f, r: f(r(2, 3), [0, -1]), lambda f, r: f(r(2, 4), np.s_[::2], 1)]
)
def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> Array:
    arr, axis = _on_axis(arr, axis)
    return take(arr, on_values(np.delete, np.arange(arr.shape[axis]), obj), axis)


@composite(
    np.insert,
    examples=[
        lambda f, r: f(r(2, 2), [1, 1, 4], r()),
        lambda f, r: f(r(2, 3), 1, r(2), axis=1),
        lambda f, r: f(r(3), 0, 1),
    ],
)
def insert(arr: ArrayLike, obj: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    arr = operand(arr)
    values = cast(operand(values), arr.dtype)
    return rearranged(lambda old, new: on_values(np.insert, old, obj, new, axis), arr, values)


@implements(np.trim_zeros, examples=[lambda f, r: f(r(4) * np.array([0, 1, 1, 0], "f"))])
def trim_zeros(filt: Tensor, trim: Any = "fb", axis: Axis = None) -> Array:
    if filt.ndim != 1 or axis not in (None, 0, -1):
        raise ValueError("With tensors, np.trim_zeros takes only a vector.")
    kept = np.trim_zeros(values_of(filt), trim)
    start = len(filt) - len(np.trim_zeros(values_of(filt), "f")) if "f" in trim.lower() else 0
    return filt[start : start + len(kept)]


@composite(np.bincount, examples=[lambda f, r: f([2, 0, 2], r(3), 4)])
def bincount(x: Array, /, weights: Array = None, minlength: int = 0) -> Array:
    counts = np.bincount(values_of(x), minlength=minlength)
    if weights is None:
        return counts
    weights = cast(operand(weights), np.float64)
    if weights.shape != np.shape(x):
        raise ValueError(f"np.bincount got {len(x)} values but weights of shape {weights.shape}.")
    bins = cast(operand(values_of(x)), np.intp)
    return add_at(weights, np.zeros(len(counts)), index=(bins,))
