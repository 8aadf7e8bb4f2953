"""Taking private copies of the caller's arrays, so that later writes cannot change the past.

Where a function runs for each operation, `type(x) is np.ndarray` is `is_concrete` spelt out.
"""

import math
import weakref

import numpy as np

from .graph import Array
from .standin import is_concrete, kernel

NUMBERS = (float, int, np.floating, np.integer, np.bool_)
SHARE_FROM_BYTES = 4096
_snapshots: dict[object, weakref.ref[Array]] = {}


def all_finite(x: Array) -> bool:
    """Whether `x` holds no NaN and no infinity."""
    # A dot product is the quickest pass over an array; only its overflow needs a second look.
    if type(x) is np.ndarray and math.isfinite((flat := x.ravel("K")).dot(flat)):
        return True
    return bool(np.isfinite(x).all())


@kernel
def same_bits(a: Array, b: Array) -> Array:
    """Equality that tells -0.0 from 0.0 and takes NaN as equal to itself."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes < 16 * SHARE_FROM_BYTES or a.itemsize > 8:
        return a.tobytes() == b.tobytes()
    return (a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}")).all()


def to_array(data: Array) -> Array:
    """A new array of real numbers."""
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("A masked array would lose its mask. Pass x.filled(0), and use np.where.")
    array = np.copy(data) if isinstance(data, (np.ndarray, *NUMBERS)) else np.array(data)
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"Tensors hold real numbers, but got {array.dtype} data. Convert it first: "
            + ("take x.real and x.imag." if array.dtype.kind == "c" else "np.asarray(x, float).")
        )
    return array


def snapshot(x: Array, kept: bool = True) -> Array:
    """A constant operand as it is now. A loop that reuses a large one shares a single copy."""
    if type(x) is not np.ndarray or x.dtype.kind not in "fiub":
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


def read_only(x: Array) -> Array:
    """A view of `x` that refuses writes."""
    if is_concrete(x):
        x = x.view()
        x.flags.writeable = False
    return x
