"""Spelling a group out as a Nest: loops, and straight-line code on strided memory.

A Nest names no buffers and no offsets, so the turns of a long loop share one piece of code.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from ...core.careful.sums import DType
from . import ir
from .fuse import Group
from .ir import BOOL, INDEX, Access, Ints, IRNode, whole
from .machine import chunk_count

PARALLEL_FROM = 2**19  # bytes of elements, times the cost of one
PARALLEL_PRODUCTS_FROM = 2**22  # bytes of elements, times the length of each sum


class Line(NamedTuple):
    """One operation on a vector of elements. `args` are the numbers of earlier lines."""

    op: str  # an elementwise op, or literal, index, load, gather, product, store, check, reduce
    dtype: DType
    args: Ints = ()
    slot: int = -1  # which of the nest's addresses
    strides: Ints = ()  # along the loops
    detail: Any = None  # a literal's bytes, or the op of a store or a reduction
    shift: int = 0  # bytes past the slot's address

    @property
    def is_strided(self) -> bool:
        return self.slot >= 0 or self.op == "index"


class Nest(NamedTuple):
    loops: Ints  # outermost first; the last is vectorised
    reduced: tuple[bool, ...]
    lines: tuple[Line, ...]
    chunks: int
    summed: Ints = ()  # a contraction's inner loops
    factors: tuple[Ints, ...] = ()  # its operands' strides, along loops and inner loops; slots 0, 1
    shared: int = 0  # the loop that the chunks divide. If it is reduced, each has its own totals


Slots = list[tuple[IRNode, int]]  # each is a node and an offset in elements


def flatten(group: Group, inlined: Container[IRNode]) -> tuple[Nest, Slots]:
    first, body = group.members[0], _Body(inlined)
    operands = first.operands if first.kind == ir.CONTRACT else ()
    factors = [x.strides for x in operands]
    body.slots += [(x.node, x.offset) for x in operands]
    for node in group.members:
        body.member(node, node in group.stores)

    rank = len(first.loops)
    strides = [line.strides for line in body.lines if line.is_strided]
    # Loops that are reduced must not be joined with loops that are not.
    apart = tuple(0 if k in group.reduced else None for k in range(rank))
    loops, axes = _merged(first.loops, group.order, [*strides, *(x[:rank] for x in factors), apart])
    summed: Ints = ()
    if factors:
        # The sum follows the single numbers, unless too few read the vectors to make a panel pay.
        rows = math.prod(n for n, s in zip(first.shape, factors[1], strict=False) if not s)
        lead = operands[rows < 48 and operands[1].node.size >= operands[0].node.size]
        order = ir.memory_order(lead.strides[rank:])
        summed, inner = _merged(lead.shape[rank:], order, [x[rank:] for x in factors])

    def along(strides: Ints, axes: list[int]) -> Ints:
        return tuple(strides[k] if k >= 0 else 0 for k in axes)

    lines = tuple(
        x._replace(strides=along(x.strides, axes)) if x.is_strided else x for x in body.lines
    )
    reduced = tuple(k in group.reduced for k in axes)
    chunks = _chunks(group, lines, math.prod(summed))
    factors = [along(x, axes) + along(x[rank:], inner) for x in factors]
    shared = 0
    if chunks > 1 and first.target is None:
        fit = [k for k, is_reduced in enumerate(reduced) if is_reduced == (group.pieces > 1)]
        shared = max(fit, key=lambda k: min(loops[k], 2 * chunks))
    return Nest(loops, reduced, lines, chunks, summed, tuple(factors), shared), body.slots


def _merged(shape: Ints, order: list[int], all_strides: list[Any]) -> tuple[Ints, list[int]]:
    """The loops in `order`, with neighbours joined where every access runs straight across them.
    Also, for each loop, the axis whose strides it takes. A stride of None joins only with None."""
    loops: list[int] = []
    axes: list[int] = []
    for axis in order:
        n = shape[axis]
        if axes and all(s[axes[-1]] == (s[axis] and s[axis] * n) for s in all_strides):
            n *= loops.pop()
            axes.pop()
        loops.append(n)
        axes.append(axis)
    return tuple(loops) or (1,), axes or [-1]


def _chunks(group: Group, lines: tuple[Line, ...], products: int) -> int:
    first = group.members[0]
    size = math.prod(first.loops) * max(4, *(node.dtype.itemsize for node in group.members))
    if group.pieces > 1 or len(group.reduced) == len(first.loops):
        return group.pieces
    if first.kind == ir.CONTRACT:
        return chunk_count(size * products, PARALLEL_PRODUCTS_FROM)
    if first.target is not None:  # threads may share an update only along an axis of its own
        moves = first.target.moves
        outer = moves[group.order[0]] if moves else ()
        others = [move for k, move in enumerate(moves) if k != group.order[0]]
        if len(first.operands) > 2 or any(ir.dot(outer, move) for move in others):
            return 1
    gathers = any(line.strides and line.strides[-1] not in (0, 1) for line in lines)
    return chunk_count(size * min(group.cost + 8 * gathers, 8), PARALLEL_FROM)


class _Body:
    def __init__(self, inlined: Container[IRNode]) -> None:
        self.inlined = inlined
        self.lines: list[Line] = []
        self.slots: Slots = []
        self._slot_of: dict[tuple[IRNode, int], int] = {}
        self._known: dict[Line | tuple[Access, Ints], int] = {}

    def line(
        self, op: str, dtype: DType, *args: int, at: Access | None = None, **details: Any
    ) -> int:
        if at is not None:
            if (at.node, at.offset) not in self._slot_of:
                self._slot_of[at.node, at.offset] = len(self.slots)
                self.slots.append((at.node, at.offset))
            details |= {"slot": self._slot_of[at.node, at.offset], "strides": at.strides}
        line = Line(op, dtype, args, **details)
        if line not in self._known:
            self._known[line] = len(self.lines)
            self.lines.append(line)
        return self._known[line]

    def literal(self, number: np.generic) -> int:
        return self.line("literal", number.dtype, detail=number.tobytes())

    def member(self, node: IRNode, is_stored: bool) -> None:
        if node.kind == ir.CHECK:
            self.line("check", BOOL, self.value(node.operands[0], ()))
        elif node.kind == ir.REDUCE:
            x = node.operands[0]
            kept = itertools.count(node.pieces > 1)
            axes = [None if k in node.axes else next(kept) for k in range(len(x.shape))]
            target = whole(node).arranged(x.shape, axes)
            self.line("reduce", node.dtype, self.value(x, ()), at=target, detail=node.op)
        elif node.target is not None and node.op == "add often":
            self._add_often(node.target, *node.operands[1:])
        elif node.target is not None:
            *offset, value = (self.value(x, ()) for x in node.operands[1:])
            self.line("store", node.dtype, value, *offset, at=node.target, detail=node.op)
        else:
            x, is_product = whole(node), node.kind == ir.CONTRACT
            value = self.line("product", node.dtype) if is_product else self._compute(x, ())
            self._known[x, ()] = value
            if is_stored:
                self.line("store", node.dtype, value, at=x, detail="copy")

    def _add_often(self, target: Access, offset: Access, errors: Access, value: Access) -> None:
        dtype, place = target.dtype, self.value(offset, ())
        errors = target._replace(node=errors.node)
        old, error = (self.line("gather", dtype, place, at=x) for x in (target, errors))
        term = self.line("subtract", dtype, self.value(value, ()), error)
        new = self.line("add", dtype, old, term)
        error = self.line("subtract", dtype, self.line("subtract", dtype, new, old), term)
        zero = self.literal(dtype.type(0))  # or an infinite total would turn into NaN
        error = self.line("where", dtype, self.line("isfinite", BOOL, error), error, zero)
        self.line("store", dtype, new, place, at=target, detail="copy")
        self.line("store", dtype, error, place, at=errors, detail="copy")

    def value(self, x: Access, mask: Ints) -> int:
        """The line that holds `x`. `mask` is empty, or the line that says where `x` exists."""
        if (x, mask) not in self._known:
            if x.node.kind == ir.LITERAL:
                line = self.literal(x.node.data)
            elif x.node in self.inlined:
                line = self._compute(x, mask)
            else:
                line = self.line("load", x.dtype, *mask, at=x)
            self._known[x, mask] = line
        return self._known[x, mask]

    def _compute(self, x: Access, mask: Ints) -> int:
        node = x.node
        operands = [y.through(x.shape, x.moves, x.offsets) for y in node.operands]
        if node.op == "gather":
            return self.line("gather", node.dtype, self.value(operands[0], mask), at=operands[1])
        if node.op.endswith("inside"):
            inside = self._inside(x, node.data, mask)
            old, new = self.value(operands[0], mask), self.value(operands[1], (inside,))
            new = self.line("add", node.dtype, old, new) if node.op == "add inside" else new
            return self.line("where", node.dtype, inside, new, old)
        args = [self.value(y, mask) for y in operands]
        return args[0] if node.op == "copy" else self.line(node.op, node.dtype, *args)

    def _inside(self, x: Access, box: tuple[tuple[int, int], ...], mask: Ints) -> int:
        tests = list(mask)
        for axis, (start, stop) in enumerate(box):
            index = self.line("index", INDEX, strides=tuple(move[axis] for move in x.moves))
            sides = ("greater_equal", start, start > 0), ("less", stop, stop < x.node.shape[axis])
            for op, bound, is_needed in sides:
                if is_needed:
                    limit = self.literal(np.int64(bound - x.offsets[axis]))
                    tests.append(self.line(op, BOOL, index, limit))
        inside = tests.pop() if tests else self.literal(np.True_)
        for test in tests:
            inside = self.line("bitwise_and", BOOL, inside, test)
        return inside
