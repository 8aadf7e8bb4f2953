"""Building nodes: each constructor takes accesses, picks a layout, and returns an access."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.careful.sums import DType
from . import ir
from .elementwise import COMPARISONS
from .ir import BOOL, Access, Ints, IRNode, memory_order, packed_strides, squeeze, whole
from .machine import chunk_count

SPLIT_SUMS_FROM = 2**16  # elements
Order = Sequence[int] | None  # of axes in memory, from the outermost


class Graph:
    def __init__(self) -> None:
        self.nodes: list[IRNode] = []
        self.packed: dict[tuple[Access, int], Access] = {}

    def add(
        self, kind: str, shape: Ints, dtype: DType, operands: Sequence[Access] = (), **details: Any
    ) -> IRNode:
        details.setdefault("strides", packed_strides(shape))
        details.setdefault("stage", max((x.node.stage for x in operands), default=0))
        self.nodes.append(IRNode(kind, shape, dtype, operands, **details))
        return self.nodes[-1]

    def literal(self, number: Any, dtype: DType) -> Access:
        return whole(self.add(ir.LITERAL, (), dtype, data=dtype.type(number)))

    def map(
        self, op: str, *operands: Access | float, dtype: DType | None = None, order: Order = None
    ) -> Access:
        """`op` on operands that broadcast. A Python number takes the dtype of the last array."""
        like = [x for x in operands if isinstance(x, Access)][-1].dtype
        arrays = [x if isinstance(x, Access) else self.literal(x, like) for x in operands]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        arrays = [x.broadcast(shape).squeezed() for x in arrays]
        if order is None:  # follow the operand that is least broadcast
            widest = max(arrays, key=lambda x: (np.count_nonzero(x.strides), x.dtype.itemsize))
            order = memory_order(widest.strides) if all(widest.strides) else None
        strides = packed_strides(squeeze(shape), order)
        dtype = BOOL if op in COMPARISONS else like if dtype is None else dtype
        node = self.add(ir.MAP, squeeze(shape), dtype, arrays, op=op, strides=strides)
        return whole(node, shape)

    def cast(self, x: Access, dtype: DType) -> Access:
        return x if x.dtype == dtype else self.map("cast", x, dtype=dtype)

    def copy(self, x: Access, order: Order = None) -> Access:
        return self.in_memory(self.map("copy", x, order=order))

    def in_memory(self, x: Access) -> Access:
        if x.node.kind == ir.LITERAL:
            return self.copy(whole(x.node))._replace(shape=x.shape, moves=x.moves)
        x.node.stored = True
        return x

    def check(self, condition: Access) -> None:
        self.add(ir.CHECK, (), BOOL, [condition.squeezed()])

    def reshape(self, x: Access, shape: Ints) -> Access:
        x = x.squeezed()
        if (view := _regrouped(x, shape)) is not None:
            return view
        # Axes can be merged only as they lie in memory.
        for _ in range(2):
            node = x.node
            packed = packed_strides(node.shape, memory_order(node.strides))
            if sorted(node.strides) == sorted(packed):
                flat = IRNode(ir.ALIAS, (node.size,), node.dtype, [whole(node)], strides=(1,))
                moves, flat.stage = tuple((stride,) for stride in x.strides), node.stage
                view = _regrouped(Access(flat, x.shape, moves, (x.offset,)), shape)
                if view is not None:
                    node.stored = True
                    self.nodes.append(flat)
                    return view
            x = self.copy(x, range(len(x.shape)))
        raise AssertionError("a copy in C order can take any shape")

    def reduce(self, op: str, x: Access, axes: Sequence[int], shape: Ints) -> Access:
        long_axes = [k for k, n in enumerate(x.shape) if n != 1]
        reduced = tuple(k for k, axis in enumerate(long_axes) if axis in axes)
        x, kept = x.squeezed(), squeeze(shape)
        if not reduced:
            return self.reshape(x, shape)
        order = memory_order([stride for k, stride in enumerate(x.strides) if k not in reduced])
        strides, size = packed_strides(kept, order), math.prod(kept)
        count = chunk_count(x.size, SPLIT_SUMS_FROM)
        if count > 1 and memory_order(x.strides)[0] in reduced and 16 * count * size <= x.size:
            # Each thread takes a stretch of memory, and leaves a total for it.
            pieces = self.add(ir.REDUCE, (count, *kept), x.dtype, [x], op=op, axes=reduced)
            pieces.strides, x, reduced = (size, *strides), whole(pieces), (0,)
        node = self.add(ir.REDUCE, kept, x.dtype, [x], op=op, axes=reduced, strides=strides)
        return whole(node, shape)

    def update(
        self, op: str, target: Access, value: Access, offset: Access | None = None
    ) -> IRNode:
        """Write `value` over, or add it to, the part `target` of a node that nothing else reads.
        `offset` moves each element that many places on in memory. "add often" keeps, beside each
        element, what rounding has lost so far, and makes up for it (Kahan's summation)."""
        base = target.node
        moved = [] if offset is None else [offset.broadcast(target.shape).squeezed()]
        if op == "add often":
            lost = self.add(ir.EMPTY, base.shape, base.dtype, strides=base.strides)
            # Only what will be used need start from zero, unless that is most of it.
            errors, places = target._replace(node=lost), offset
            if target.size >= base.size:
                errors, places = whole(lost), None
            moved.append(whole(self.update("copy", errors, self.literal(0, base.dtype), places)))
        operands = [whole(base), *moved, value.broadcast(target.shape).squeezed()]
        node = self.add(ir.UPDATE, base.shape, base.dtype, operands, op=op, strides=base.strides)
        node.target = target.squeezed()
        return node


def _regrouped(x: Access, shape: Ints) -> Access | None:
    """`x` reshaped as a view, if its moves allow it."""
    runs: list[tuple[int, Ints]] = []  # axes merged as far as they can be: (length, move)
    for n, move in zip(x.shape, x.moves, strict=True):
        merges = runs and runs[-1][1] == tuple(n * s for s in move)
        runs.append((n * runs.pop()[0] if merges else n, move))
    moves: list[Ints] = []
    for n in reversed(shape):
        if n == 1:
            moves.append((0,) * len(x.offsets))
            continue
        length, move = runs.pop()
        if length % n:
            return None
        moves.append(move)
        if length > n:
            runs.append((length // n, tuple(n * s for s in move)))
    return Access(x.node, shape, tuple(reversed(moves)), x.offsets)
