"""The arrays that native code writes its results to."""

import math
import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...core.careful.sums import DType
from .ir import Ints
from .memory import ALIGNMENT


class _Block:
    """Stands between an array and its memory, so that views of the array refer to the array."""

    def __init__(self, memory: object, interface: dict[str, object]) -> None:
        self.memory, self.__array_interface__ = memory, interface


def aligned(shape: Ints, dtype: DType) -> NDArray[np.generic]:
    """A new array, which starts on a cache line unless it is tiny."""
    size = math.prod(shape) * dtype.itemsize
    if size < 16 * ALIGNMENT:
        return np.empty(shape, dtype)
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = -memory.__array_interface__["data"][0] % ALIGNMENT
    return np.asarray(_Block(memory, np.ndarray(shape, dtype, memory, start).__array_interface__))


class Results:
    """Two sets of output arrays, used in turn. The last call's outputs are still parameters and
    gradients, or in the caller's hands; those of the call before are usually free again. An array
    is written to only if nothing else refers to it, and is replaced otherwise."""

    def __init__(self, layouts: Sequence[tuple[Ints, DType]]) -> None:
        self._layouts = layouts
        self._next, self._last = ([aligned(*layout) for layout in layouts] for _ in range(2))
        self._free = sum(map(sys.getrefcount, self._next))

    def take(self) -> list[NDArray[np.generic]]:
        arrays = self._next
        self._next, self._last = self._last, arrays
        if sum(map(sys.getrefcount, arrays)) != self._free:
            for k, count in enumerate(list(map(sys.getrefcount, arrays))):
                if count * len(arrays) != self._free:
                    arrays[k] = aligned(*self._layouts[k])
        return arrays
