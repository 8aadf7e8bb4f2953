"""Where the values between passages lie. A view of one is only another place in the same memory."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....core.careful.sums import DType
from ....core.graph import Shape
from ....core.mutation.indexing import Index
from ...program import Value
from .. import ir
from ..ir import Access, Ints, IRNode, packed_strides
from ..lower import is_supported
from ..lower.views import view
from ..memory import ALIGNMENT, rounded

FOREVER = math.inf


@dataclass(eq=False, slots=True)
class Block:
    """Some bytes of the workspace, which are in use up to the call number `until`."""

    start: int
    size: int
    until: float
    elements: int  # of the array that it was taken for
    is_overwritten: bool = False


class Place(NamedTuple):
    start: int  # in bytes
    strides: Ints  # in elements
    block: Block
    is_own: bool = False  # no constant, and no element twice, so its last use may overwrite it


class Workspace:
    def __init__(self) -> None:
        self.size = 0
        self.constants: dict[object, tuple[Value, Place]] = {}
        self._spare: dict[int, list[int]] = defaultdict(list)
        self._views: dict[object, tuple[int, Ints]] = {}

    def take(self, x: Value, until: float, is_own: bool = True) -> Place:
        size, strides = _layout(x.shape, native_dtype(x))
        if is_own and (spare := self._spare[size]):
            start = spare.pop()
        else:
            start = self.size + -self.size % min(size & -size, ALIGNMENT)
            self.size = start + size
        return Place(start, strides, Block(start, size, until, x.size), is_own)

    def free(self, block: Block) -> None:
        self._spare[block.size].append(block.start)
        block.until = FOREVER  # so that it is freed only once

    def constant(self, x: Value) -> Place:
        key = x.kind, x.dtype, x.shape, np.asarray(x.data).tobytes()
        if key not in self.constants:
            self.constants[key] = x, self.take(x, FOREVER, False)
        return self.constants[key][1]

    def view(self, call: Value, base: Place) -> Place | None:
        """The place of a call that only rearranges the array at `base`, if it needs no copy."""
        x, function = call.args[0], call.function
        if function is operator.getitem:
            return sliced(x, base, call.args[1])[0]
        if function is np.reshape or function is np.ravel:
            is_packed = base.strides == packed_strides(x.shape)
            return base._replace(strides=packed_strides(call.shape)) if is_packed else None
        key = function, repr((call.args[1:], call.settings)), x.shape, base.strides
        if key not in self._views:
            line = IRNode(ir.SOURCE, (0,), x.dtype, strides=(1,))
            array = Access(line, x.shape, tuple((stride,) for stride in base.strides), (0,))
            seen = view(array, lambda x: function(x, *call.args[1:], **call.settings))
            self._views[key] = seen.offset * x.dtype.itemsize, seen.strides
        shift, strides = self._views[key]
        is_own = base.is_own and function is np.transpose
        return Place(base.start + shift, strides, base.block, is_own)


def native_dtype(x: Value) -> DType | None:
    """None for a value that only NumPy can use, such as a generator. Its place merely names it."""
    dtype = np.dtype(x.kind) if x.kind in (int, float, bool) else x.dtype
    return dtype if is_supported(dtype) else None


@functools.lru_cache(4096)
def _layout(shape: Shape, dtype: DType | None) -> tuple[int, Ints]:
    size = 8 if dtype is None else max(math.prod(shape), 1) * dtype.itemsize
    return size + -size % 8 if size < ALIGNMENT else rounded(size), packed_strides(shape)


def sliced(x: Value, base: Place, index: Index) -> tuple[Place, Shape]:
    """`x[index]`. Asking NumPy would take several times as long, at each turn of a loop."""
    shift = axis = 0
    shape: list[int] = []
    strides: list[int] = []
    for part in index:
        if part is None:
            shape.append(1)
            strides.append(0)
        elif part is ...:
            end = axis + len(x.shape) + 1 - sum(k is not None for k in index)
            shape += x.shape[axis:end]
            strides += base.strides[axis:end]
            axis = end
        elif type(part) is int:
            shift += part % x.shape[axis] * base.strides[axis]
            axis += 1
        else:
            picks = range(*part.indices(x.shape[axis]))
            shift += picks.start * base.strides[axis]
            shape.append(len(picks))
            strides.append(picks.step * base.strides[axis])
            axis += 1
    start = base.start + shift * x.dtype.itemsize
    place = Place(start, (*strides, *base.strides[axis:]), base.block, base.is_own)
    return place, (*shape, *x.shape[axis:])
