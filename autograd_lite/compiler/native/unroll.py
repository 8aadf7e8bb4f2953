"""Tiny nests in a row as one piece of scalar code, whose numbers stay in registers.

Entering a nest, and passing its results through memory, costs more than a 2 × 2 product does.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np

from ...core.careful.sums import DType
from ...core.graph import T
from .elementwise import cost_of
from .flatten import Line, Nest, Slots
from .ir import INDEX, Ints, IRNode, dot

MAX_COST = 128  # of a nest's elements in all, as `cost_of` counts. Past this, vectors are faster
MAX_ROW = 16  # and so they are on a longer row, however little is done to it
MAX_LINES = 2000  # LLVM's time grows faster than a block's length
Element = tuple[IRNode, int]  # a buffer, and a place in it


def _is_tiny(nest: Nest) -> bool:
    if any(x.op == "store" and len(x.args) > 1 for x in nest.lines):
        return False
    if nest.loops[-1] > MAX_ROW:
        return False
    each = sum(cost_of(x.op) for x in nest.lines if x.op not in ("load", "store", "literal"))
    return math.prod(nest.loops) * max(each, math.prod(nest.summed)) <= MAX_COST


def unrolled(
    launches: Sequence[tuple[Nest | T, Slots]], scratch: Container[IRNode]
) -> Iterator[tuple[Nest | T, Slots]]:
    """The same work in fewer launches. A slot names the buffer that owns its memory."""
    last_use = {
        node: turn if node in scratch else math.inf
        for turn, (_, slots) in enumerate(launches)
        for node, _ in slots
    }
    run = _Run()
    for turn, (work, slots) in enumerate(launches):
        tiny = work if isinstance(work, Nest) and _is_tiny(work) else None
        if run.lines and not (tiny and run.has_room_for(tiny, slots)):
            yield run.finished(last_use, turn)
            run = _Run()
        if tiny:
            run.add(tiny, slots)
        else:
            yield work, slots
    if run.lines:
        yield run.finished(last_use, len(launches))


class _Run:
    """All its loads come before all its stores, so buffers that share memory do no harm."""

    def __init__(self) -> None:
        self.lines: dict[Line, int] = {}
        self.slots: dict[IRNode, int] = {}
        self.written: dict[Element, int] = {}  # the line that each now equals

    def has_room_for(self, nest: Nest, slots: Slots) -> bool:
        gathered = {slots[line.slot][0] for line in nest.lines if line.op == "gather"}
        if gathered and any(node in gathered for node, _ in self.written):
            return False
        return len(self.lines) < MAX_LINES

    def _line(
        self,
        op: str,
        dtype: DType,
        args: Ints = (),
        detail: object = None,
        at: Element | None = None,
    ) -> int:
        line = Line(op, dtype, args, detail=detail)
        if at is not None:
            slot = self.slots.setdefault(at[0], len(self.slots))
            line = line._replace(slot=slot, strides=(0,), shift=at[1] * dtype.itemsize)
        return self.lines.setdefault(line, len(self.lines))

    def _read(self, at: Element, dtype: DType) -> int:
        return self.written[at] if at in self.written else self._line("load", dtype, at=at)

    def add(self, nest: Nest, slots: Slots) -> None:
        def element(slot: int, counters: Ints, strides: Ints) -> Element:
            return slots[slot][0], slots[slot][1] + dot(counters, strides)

        def product(counters: Ints, dtype: DType) -> int:
            total: Ints = ()
            for inner in itertools.product(*map(range, nest.summed)):
                pair = (element(k, counters + inner, nest.factors[k]) for k in range(2))
                factors = tuple(self._read(at, dtype) for at in pair)
                total = (self._line("fmuladd" if total else "multiply", dtype, factors + total),)
            return total[0]

        totals: dict[Element, int] = {}
        for counters in itertools.product(*map(range, nest.loops)):
            values: list[int] = []
            for op, dtype, operands, slot, strides, detail, _ in nest.lines:
                args, value = tuple([values[k] for k in operands]), -1
                if op == "product":
                    value = product(counters, dtype)
                elif op == "index":
                    value = self._line(
                        "literal", INDEX, (), np.int64(dot(counters, strides)).tobytes()
                    )
                elif slot < 0:
                    value = self._line(op, dtype, args, detail)
                elif (at := element(slot, counters, strides)) and op == "load":
                    value = self._read(at, dtype)
                elif op == "gather":
                    value = self._line(op, dtype, args, at=at)
                elif op == "reduce":
                    totals[at] = (
                        self._line(detail, dtype, (totals[at], *args)) if at in totals else args[0]
                    )
                elif detail == "add":
                    self.written[at] = self._line("add", dtype, (self._read(at, dtype), *args))
                else:
                    self.written[at] = args[0]
                values.append(value)
        self.written |= totals

    def finished(self, last_use: Mapping[IRNode, float], turn: int) -> tuple[Nest, Slots]:
        for at, value in self.written.items():
            if last_use[at[0]] >= turn:
                self._line("store", at[0].dtype, (value,), "copy", at)
        return Nest((1,), (False,), tuple(self.lines), 1), [(node, 0) for node in self.slots]
