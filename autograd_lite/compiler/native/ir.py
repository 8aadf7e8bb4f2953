"""The native compiler's view of a program: a few kinds of loop nest, joined by affine accesses.

Slices, transposes, broadcasts and windows cost nothing here, since they only change an Access.
Its nodes have no axes of length 1, so (n, 1) and (n,) share their loops.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...core.careful.sums import DType

Ints = tuple[int, ...]
BOOL, BYTE, INDEX = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int64)

SOURCE = "source"  # memory that NumPy code provides: an input, a constant, or a result of its own
LITERAL = "literal"  # one number
EMPTY = "empty"  # memory that updates will fill
ALIAS = "alias"  # its operand's memory, read as one long axis
MAP = "map"  # `op` on each element
REDUCE = "reduce"  # `op` along `axes` of the operand
CONTRACT = "contract"  # a sum of products; the operands' axes are the node's, then the summed ones
UPDATE = "update"  # writes its last operand into operand 0's memory, at `target`
CHECK = "check"  # abandons the run unless every element of the operand is true
LOOP = "loop"  # runs a routine many times, which reads and writes the memory of the operands
RESULT = "result"  # operand 0's memory, once the loop that is operand 1 has run


@dataclass(eq=False)
class IRNode:
    """One array of the native program, and how it is made."""

    kind: str
    shape: Ints
    dtype: DType
    operands: Sequence[Access] = ()
    op: str = ""
    strides: Ints = ()  # in elements, if and when the node is stored
    data: Any = (
        None  # a source's Value, a literal's number, a loop's Repeat, the box of an "inside"
    )
    axes: Ints = ()  # the reduced axes; for a contraction, the vectorised one
    target: Access | None = None
    stored: bool = False  # must be in memory, whatever fusing would prefer
    stage: int = 0  # how many times the program has gone back to NumPy before this
    serial: int = field(default_factory=itertools.count().__next__)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> IRNode:
        """This node, or for an alias the node whose memory it reads."""
        return self.operands[0].node.storage if self.kind == ALIAS else self

    @property
    def pieces(self) -> int:
        """Into how many parts a reduction is cut, whose totals lie along an extra first axis."""
        is_cut = self.kind == REDUCE and len(self.shape) + len(self.axes) > len(self.loops)
        return self.shape[0] if is_cut else 1

    @property
    def loops(self) -> Ints:
        """The extents that computing this node runs over."""
        return self.operands[-1].shape if self.kind in (REDUCE, UPDATE, CHECK) else self.shape


class Access(NamedTuple):
    """An array of `shape` whose element i is `node[offsets + sum(i[k] * moves[k])]`."""

    node: IRNode
    shape: Ints
    moves: tuple[Ints, ...]
    offsets: Ints

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> Ints:
        return tuple(dot(move, self.node.strides) for move in self.moves)

    @property
    def offset(self) -> int:
        return dot(self.offsets, self.node.strides)

    @property
    def is_whole(self) -> bool:
        """Whether this is the node itself, element for element."""
        return self.shape == self.node.shape and self == whole(self.node)

    def through(self, shape: Ints, moves: Sequence[Ints], offsets: Ints) -> Access:
        """A view of this array, where `moves` and `offsets` count along this array's axes."""
        if shape == self.shape and moves == _unit_moves(shape) and not any(offsets):
            return self
        columns = list(zip(*self.moves, strict=True)) or [()] * len(self.offsets)
        own = tuple(
            tuple(dot(move, column) if n != 1 else 0 for column in columns)
            for n, move in zip(shape, moves, strict=True)
        )
        start = tuple(o + dot(offsets, c) for o, c in zip(self.offsets, columns, strict=True))
        return Access(self.node, shape, own, start)

    def arranged(self, shape: Ints, axes: Sequence[int | None]) -> Access:
        """A view whose axis k is this array's axis `axes[k]`, or a broadcast if that is None."""
        still = (0,) * len(self.offsets)
        moves = tuple(
            still if axis is None or self.shape[axis] == 1 else self.moves[axis] for axis in axes
        )
        return Access(self.node, shape, moves, self.offsets)

    def broadcast(self, shape: Ints) -> Access:
        if shape == self.shape:
            return self
        extra = len(shape) - len(self.shape)
        return self.arranged(shape, [k - extra if k >= extra else None for k in range(len(shape))])

    def squeezed(self) -> Access:
        if 1 not in self.shape:
            return self
        axes = [k for k, n in enumerate(self.shape) if n != 1]
        return self.arranged(squeeze(self.shape), axes)


def dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(map(operator.mul, a, b))


def squeeze(shape: Sequence[int]) -> Ints:
    return tuple(n for n in shape if n != 1)


def whole(node: IRNode, shape: Ints | None = None) -> Access:
    """All of `node`, as an array of `shape`, which may have extra axes of length 1."""
    shape = node.shape if shape is None else shape
    return Access(node, shape, _unit_moves(shape), (0,) * len(node.shape))


@functools.lru_cache(1024)
def _unit_moves(shape: Ints) -> tuple[Ints, ...]:
    axes, rank = itertools.count(), len(squeeze(shape))
    picked = [next(axes) if n != 1 else None for n in shape]
    return tuple(tuple(int(k == axis) for k in range(rank)) for axis in picked)


def packed_strides(shape: Ints, order: Sequence[int] | None = None) -> Ints:
    """Strides with no gaps, for axes in `order` from outermost to innermost (C order if None)."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def memory_order(strides: Sequence[int]) -> list[int]:
    """The axes from outermost to innermost. Broadcast axes count as outermost."""
    return sorted(range(len(strides)), key=lambda axis: -(abs(strides[axis]) or math.inf))
