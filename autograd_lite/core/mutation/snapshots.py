"""Taking private copies of the caller's arrays, so that later writes cannot change the past."""

import weakref

import numpy as np

from ..arrays import NUMBERS, to_array
from ..graph import Array
from ..standin import is_concrete, kernel

SHARE_FROM_BYTES = 4096
_snapshots: dict[object, weakref.ref[Array]] = {}


def snapshot(x: Array, kept: bool = True) -> Array:
    """A constant operand as it is now. A loop that reuses a large one shares a single copy."""
    if type(x) is not np.ndarray or x.dtype.kind not in "fiubc":  # is_concrete, but quicker
        return x if isinstance(x, NUMBERS) else to_array(x)  # Python numbers keep weak dtypes
    if not kept:
        return x
    if x.nbytes < SHARE_FROM_BYTES:
        return x.copy("K")
    key = id(x if x.base is None else x.base), x.shape, x.strides, x.item(0), x.item(-1)
    copy = earlier() if (earlier := _snapshots.get(key)) else None
    if copy is None or not same_bits(copy, x):
        if len(_snapshots) > 1000:
            _snapshots.clear()
        copy = x.copy("K")
        _snapshots[key] = weakref.ref(copy)
    return copy


@kernel
def same_bits(a: Array, b: Array) -> Array:
    """Equality that tells -0.0 from 0.0 and takes NaN as equal to itself."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes < 16 * SHARE_FROM_BYTES or a.itemsize > 8:
        return a.tobytes() == b.tobytes()
    return (a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all()


def read_only(x: Array) -> Array:
    """A view of `x` that refuses writes."""
    if is_concrete(x):
        x = x.view()
        x.flags.writeable = False
    return x
