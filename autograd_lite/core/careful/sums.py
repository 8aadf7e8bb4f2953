"""Sums that keep their digits, however long they are.

Adding terms one after another drifts: a million float32 tenths come out 1% too large. NumPy avoids
that only along an axis that is contiguous in memory. Here a long sum is taken in short blocks,
whose totals are summed in turn. products.py and scatters.py do the same for their sums.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..graph import Array, Axis, Function
from ..standin import kernel

DType = np.dtype[np.generic]
SINGLE = np.dtype(np.float32)
BLOCK = 64
ELEMENTS_PER_USE = 1024  # adding so many takes a fraction of the time of running one rule
LONGEST_SINGLE_RUN = 256
# By `dtype.char`: e is float16, f float32, d float64 and g long double.
_LONGEST_RUNS = {"e": 1, "f": LONGEST_SINGLE_RUN, "d": 4096, "g": 4096}
_LONGEST_RUNS |= {char.upper(): _LONGEST_RUNS[char] for char in "fdg"}  # complex
_add_along: Function = np.add.reduce


def longest_run(dtype: DType) -> float:
    """How many terms may be added one after another. Integers are exact at any length."""
    return _LONGEST_RUNS.get(dtype.char, math.inf)


def wide(dtype: DType) -> DType:
    """The dtype that sums and gradients are kept in. float16 cannot even count past 2,048."""
    return SINGLE if dtype.char == "e" else dtype


def widened(x: Array) -> Array:
    return x.astype(SINGLE) if x.dtype.char == "e" else x


def narrowed(result: Array, x: Array, other: Array = None) -> Array:
    """A result made from `widened(x)`, in the dtype that `x` and `other` would have given."""
    if x.dtype.char != "e":
        return result
    dtype = x.dtype if other is None else np.promote_types(x.dtype, other.dtype)
    return result if result.dtype == dtype else result.astype(dtype)


def add_along(x: Array, axis: Axis, keepdims: bool = False) -> Array:
    """`np.sum(x, axis)`. A tensor's own sum comes back here with its values."""
    terms = x.shape[axis] if axis in (0, -1) and x.ndim else x.size  # at most
    if (terms > LONGEST_SINGLE_RUN or x.itemsize == 2) and _would_drift(x, axis):
        return blocked_sum(x, axis=axis, keepdims=keepdims)
    return _add_along(x, axis, None, None, keepdims)


def _would_drift(x: Array, axis: Axis) -> bool:
    if not isinstance(x, np.ndarray) or (x.ndim == 1 and x.itemsize > 2):
        return False
    if x.size <= (longest := longest_run(x.dtype)):
        return False
    if type(axis) is int:
        return x.shape[normalize_axis_index(axis, x.ndim)] > longest
    return axis is None or math.prod([x.shape[one] for one in axes_of(x, axis)]) > longest


def axes_of(x: Array, axis: Axis | range) -> tuple[int, ...]:
    """The axes that `axis` names, counted from the front. None names them all."""
    if type(axis) is int:
        return (normalize_axis_index(axis, x.ndim),)
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


@kernel(equals=np.add.reduce)
def blocked_sum(x: Array, axis: Axis, keepdims: bool) -> Array:
    axes = axes_of(x, axis)
    if min(axes) == x.ndim - len(axes) and x.flags.c_contiguous and x.itemsize > 2:
        return _add_along(x, axes, None, None, keepdims)  # NumPy sums this pairwise
    dtype = wide(x.dtype)
    total = x
    for one in sorted(axes, key=lambda one: -abs(x.strides[one])):  # keeps inner loops long
        total = _in_blocks(total.swapaxes(0, one), dtype).swapaxes(0, one)
    return (total if keepdims else total.squeeze(axes)).astype(x.dtype)[()]


def _in_blocks(rows: Array, dtype: DType) -> Array:
    """The sum of `rows`, as one row."""
    # NumPy sums pairwise along the axis of least stride. Any broadcast axis has less than this one.
    others = [abs(s) for s, n in zip(rows.strides[1:], rows.shape[1:], strict=True) if n > 1]
    is_pairwise = rows.strides[0] == dtype.itemsize == rows.itemsize < min(others, default=math.inf)
    while len(rows) > 2 * BLOCK and not is_pairwise:
        count, extra = divmod(len(rows), BLOCK)
        totals = np.add.reduce(rows[extra:].reshape(BLOCK, count, *rows.shape[1:]), 0, dtype)
        if extra:
            totals[0] += np.add.reduce(rows[:extra], 0, dtype)
        rows = totals
    return np.add.reduce(rows, 0, dtype, keepdims=True)


class Blocks:
    """The sweep's running totals, each set aside when it has taken enough terms."""

    def __init__(self) -> None:
        self.terms: dict[object, int] = {}
        self.aside: dict[object, list[Array]] = {}

    def takes(self, total: Array, key: object, term: Array) -> bool:
        """Whether `total` has been set aside, so that `term` starts a new one."""
        if total is None:
            return False
        self.terms[key] = count = self.terms.get(key, 0) + 1
        # A term with no shape touches only a part, such as one row. A loop over the rows of a
        # large array would spend its time on new totals, unless their blocks are longer.
        if count < LONGEST_SINGLE_RUN or (
            count * ELEMENTS_PER_USE < total.size and not hasattr(term, "shape")
        ):
            return False
        # As in a binary counter, only totals of equally many terms meet.
        self.terms[key], blocks = 0, self.aside.setdefault(key, [None] * 64)
        for level, block in enumerate(blocks):
            blocks[level] = total if block is None else None
            if block is None:
                break
            total = block + total
        return True

    def added_to(self, total: Array, key: object) -> Array:
        if key not in self.aside:
            return total
        return sum((block for block in self.aside.pop(key) if block is not None), total)
