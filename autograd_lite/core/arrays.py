"""What counts as an array of numbers."""

import cmath

import numpy as np

from .graph import Array
from .lists import stacked
from .standin import StandIn, all_examples

NUMBERS = (float, int, np.floating, np.integer, np.bool_, complex, np.complexfloating)


def to_array(data: Array) -> Array:
    """A new array of numbers."""
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("A masked array would lose its mask. Pass x.filled(0), and use np.where.")
    data = stacked(data)
    is_array = isinstance(data, (np.ndarray, *NUMBERS, StandIn))
    array = np.copy(data) if is_array else np.array(data)  # only np.copy lets a stand-in answer
    if array.dtype.kind not in "fiubc":
        raise TypeError(
            f"Tensors hold numbers, but got {array.dtype} data. Convert it first: "
            "np.asarray(x, float)."
        )
    return array


def all_finite(x: Array) -> bool:
    """Whether `x` holds no NaN and no infinity, in any of vmap's examples."""
    # A dot product is the quickest pass over an array; only its overflow needs a second look.
    if type(x) is np.ndarray and cmath.isfinite((flat := x.ravel("K")).dot(flat)):
        return True
    if (every := all_examples(x)) is not x:
        return all_finite(every)
    return bool(all_examples(np.isfinite(x)).all())
