"""What counts as an array of numbers."""

import cmath

import numpy as np

from . import advice
from .graph import Array
from .lists import stacked
from .methods import has_own_arithmetic
from .standin import StandIn, all_examples, is_concrete
from .trees import refuse_dataclass

NUMBERS = (float, int, np.floating, np.integer, np.bool_, complex, np.complexfloating)

# glibc gives the memory of a large array back to the system when it is freed, so each step of a
# training loop would fault every page in again, which can take as long as the arithmetic. It stops
# that for the sizes that it has seen freed, up to 32 MB. This array is never touched.
np.empty(2**25 - 2**16, np.uint8)


def to_array(data: Array) -> Array:
    """A new array of numbers."""
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("A masked array would lose its mask. Pass x.filled(0), and use np.where.")
    if type(data) is not np.ndarray and has_own_arithmetic(data):
        raise TypeError(advice.for_operand(data))
    data = stacked(data)
    is_array = isinstance(data, (np.ndarray, *NUMBERS, StandIn))
    array = np.copy(data) if is_array else np.array(data)  # only np.copy lets a stand-in answer
    if array.dtype.kind not in "fiubc":
        fix = "x.toarray()" if hasattr(data, "toarray") else "np.asarray(x, float)"
        refuse_dataclass(data)
        raise TypeError(
            f"Tensors hold numbers, but got {array.dtype} data. Convert it first: {fix}."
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


def laid_out_like(x: Array, g: Array) -> Array:
    """`g`, with its axes in the order that those of `x` have in memory.

    A convolution leaves its images in an order of its own. NumPy is several times slower on
    operands in different orders, and its result would pass the difference on.
    """
    if not is_concrete(x) or x.flags.c_contiguous or g.size < 10_000:
        return g
    if not any(g.strides) or np.array_equal(np.argsort(g.strides), np.argsort(x.strides)):
        return g
    twin = np.empty_like(x, g.dtype)
    twin[...] = g
    return twin
