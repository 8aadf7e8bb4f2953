"""Where real arrays lie in memory, and which of them share it."""

import math

import numpy as np

from ...core.graph import Array


def owner_of(array: Array) -> Array:
    """The array that `array` is a view of, or else `array`."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def overlaps_none(array: Array, *others: Array) -> bool:
    return not any(np.may_share_memory(array, other) for other in others)


def are_apart(count: int, *arrays: Array) -> bool:
    """Whether each of the first `count` arrays overlaps no other. All are different objects."""
    for k, x in enumerate(arrays):
        if x.base is not None:  # two arrays that own their memory cannot share it
            others = arrays[:k] + arrays[k + 1 :] if k < count else arrays[:count]
            if not overlaps_none(x, *others):
                return False
    return True


def layout_in(view: Array, base: Array) -> tuple[object, ...]:
    offset = view.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    return offset, view.shape, view.strides, view.dtype, view.flags.writeable


def laid_like(model: Array, values: Array) -> Array:
    """A read-only copy of `values` with the strides of `model`."""
    low, high = np.lib.array_utils.byte_bounds(model)
    memory, start = np.empty(high - low, np.uint8), model.__array_interface__["data"][0] - low
    copy = np.ndarray(model.shape, model.dtype, memory, start, model.strides)
    copy[...] = values
    copy.flags.writeable = False
    return copy


def flat_index(view: Array, base: Array) -> slice | Array:
    """The index for which `base.reshape(-1)[index]` is `view.reshape(-1)`."""
    low, high = np.lib.array_utils.byte_bounds(base)
    unit = math.gcd(base.itemsize, *base.strides)
    memory = np.empty((high - low) // unit, np.int64)

    def places_of(x: Array) -> Array:
        start, *steps = (
            n // unit * 8 for n in (x.__array_interface__["data"][0] - low, *x.strides)
        )
        return np.ndarray(x.shape, np.int64, memory, start, steps)

    places_of(base)[...] = np.arange(base.size).reshape(base.shape)
    index = places_of(view).flatten()
    return slice(int(index[0]), int(index[-1]) + 1) if (np.diff(index) == 1).all() else index
