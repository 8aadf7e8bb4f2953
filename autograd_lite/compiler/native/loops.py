"""LLVM IR for a nest of elementwise work and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from .blocks import Blocks
from .builder import Builder, Counter, Term, Terms, Turn, constant, first_lanes
from .elementwise import cost_of
from .extents import Open
from .flatten import Line, Nest
from .ir import BOOL, BYTE, INDEX
from .machine import machine
from .series import WithSeries

TERMS_IN_BLOCK = 64
Counters = dict[int, Counter]  # by axis


def _identity(line: Line) -> float:
    """What a reduction starts from."""
    if line.detail not in ("maximum", "minimum"):
        return int(line.detail in ("multiply", "bitwise_and"))
    if line.dtype.kind == "f":
        return -math.inf if line.detail == "maximum" else math.inf
    limits = np.iinfo(line.dtype.name)
    return limits.min if line.detail == "maximum" else limits.max


class NestWriter:
    """Writes `i64 nest(ptr bases, ptr slots, i64 chunk)`, which is nonzero if a check fails.

    `slots` has the numbers that the nest leaves open, and then two for each of its slots: which
    of the bases it lies in, and how many bytes on.
    """

    def __init__(self, nest: Nest) -> None:
        self.b = Builder()
        self.numbers: dict[Open, str] = {}
        self.extents = [self._number(n) for n in nest.loops]
        named = cast(Callable[[int], int], self._number)  # a stride is only ever a Counter here
        lines = tuple(x._replace(strides=tuple(map(named, x.strides))) for x in nest.lines)
        self.original = nest
        self.nest = nest = nest._replace(loops=tuple(map(int, nest.loops)), lines=lines)
        self.math = WithSeries(self.b)
        floats = [line.dtype.itemsize for line in nest.lines if line.dtype.kind == "f"]
        self.lanes = self._best_width(machine().lanes(max(floats, default=8), nest.loops[-1]))
        self.varying: list[bool] = []  # whether a line differs from lane to lane
        for line in nest.lines:
            varies = any(line.strides[-1:]) or line.op == "product"
            self.varying.append(varies or any(self.varying[k] for k in line.args))
            if line.op == "store" and len(line.args) == 2 and self.varying[line.args[1]]:
                self.lanes = 1  # lanes could collide
        slots = {line.slot for line in nest.lines if line.slot >= 0} | set(range(len(nest.factors)))
        self.addresses = {slot: self._address(slot) for slot in sorted(slots)}

    def _best_width(self, lanes: int) -> int:
        """How many elements to take at a time, given how many a vector holds."""
        nest = self.nest
        sums = sum(line.op == "reduce" for line in nest.lines)
        cost = sum(cost_of(line.op) for line in nest.lines)
        if any(x.slot >= 0 and x.strides[-1] not in (-1, 0, 1) for x in nest.lines):
            return 1 if cost <= 8 and not sums else lanes  # filling a vector would be all the work
        if not sums or any(line.op == "gather" for line in nest.lines):
            return lanes
        # An addition waits for the one before it, so a short sum keeps several totals going.
        vectors = nest.loops[-1] // lanes // (4 if nest.reduced[-1] or self.numbers else 1)
        return lanes << max(min(4, 8 // sums, 64 // cost, vectors).bit_length() - 1, 0)

    def _entry(self, position: int) -> str:
        return self.b.emit(f"load i64, ptr {self.b.moved('%slots', INDEX, position)}")

    def _number(self, n: int | Open) -> Counter:
        if isinstance(n, Open) and n not in self.numbers:
            self.numbers[n] = self._entry(n.position)
        return self.numbers[n] if isinstance(n, Open) else n

    def _address(self, slot: int) -> str:
        b = self.b
        base, offset = (self._entry(len(self.numbers) + 2 * slot + k) for k in range(2))
        return b.moved(b.emit(f"load ptr, ptr {b.moved('%bases', INDEX, base)}"), BYTE, offset)

    def pointer(self, line: Line, counters: Sequence[Counter]) -> str:
        position = self.b.position(counters, line.strides)
        start = self.b.moved(self.addresses[line.slot], BYTE, line.shift)
        return self.b.moved(start, line.dtype, position)

    def share(self, count: Counter) -> tuple[Counter, Counter]:
        """This chunk's part of `range(count)`."""
        b, chunks = self.b, self.nest.chunks
        if chunks == 1:
            return 0, count
        start, stop = (b.index("mul", b.index("add", "%chunk", k), count) for k in range(2))
        return b.index("udiv", start, chunks), b.index("udiv", stop, chunks)

    def body(
        self,
        counters: Sequence[Counter],
        mask: Term | None,
        carried: Terms,
        product: Term | None = None,
        inside: bool = False,
    ) -> list[Term]:
        """The lines, for the vector that starts at `counters`. `carried` holds the lanes that have
        passed every check, and then each reduction's totals. `inside` says that it is within all
        `bounds`."""
        b, lanes, true = self.b, self.lanes, constant(True, BOOL, self.lanes)
        values: list[Term] = []
        passed, *totals = carried
        done: list[Term] = []
        for line in self.nest.lines:
            args, value = [values[k] for k in line.args], passed
            if (inside and self._is_bound(line)) or (
                line.op == "bitwise_and" and args == [true] * 2
            ):
                value = true
            elif line.op == "where" and args[0] == true:
                value = args[1]
            elif line.op == "literal":
                value = constant(np.frombuffer(line.detail, line.dtype)[0], line.dtype, lanes)
            elif line.op == "product":
                assert product is not None
                value = product
            elif line.op == "index":
                start = b.splat(Term(str(b.position(counters, line.strides)), INDEX), lanes)
                value = self.math("add", start, b.multiples(line.strides[-1], lanes))
            elif line.op in ("load", "gather"):
                args = [] if args == [true] else args
                value = self._load(line, self.pointer(line, counters), mask, args)
            elif line.op == "store":
                self._store(line, self.pointer(line, counters), mask, *args)
            elif line.op == "check":
                holds = args[0] if mask is None else self.math("where", mask, args[0], True)
                passed = self.math("bitwise_and", passed, holds)
            elif line.op == "reduce":
                total = totals[len(done)]
                new = self.math(line.detail, total, args[0])
                done.append(new if mask is None else self.math("where", mask, new, total))
            elif line.op == "cast":
                value = self.math.cast(args[0], line.dtype)
            else:
                value = self.math(line.op, *args)
            values.append(value)
        return [passed, *done]

    def _is_bound(self, line: Line) -> bool:
        """Whether it tests that an element lies within a slice, as in an update of that slice."""
        return line.op in ("less", "greater_equal") and self.nest.lines[line.args[0]].op == "index"

    def _inside_or_not(
        self, counters: Sequence[Counter], mask: Term | None, carried: Terms
    ) -> Terms:
        """Away from the edges of the slices, a stencil's vectors need no masks."""
        b, lines, limits = self.b, self.nest.lines, dict[tuple[int, str], int]()
        for line in filter(self._is_bound, lines):
            key = line.args[0], line.op
            limit = np.frombuffer(lines[line.args[1]].detail, INDEX)[0]
            limits[key] = (min if line.op == "less" else max)(limits.get(key, limit), limit)
        if not limits or mask is not None or self.numbers:
            return self.body(counters, mask, carried)
        inside = "true"
        for (k, op), limit in limits.items():
            first = b.position(counters, lines[k].strides)
            across = lines[k].strides[-1] * (self.lanes - 1)
            test, limit = (
                ("slt", limit - max(across, 0)) if op == "less" else ("sge", limit - min(across, 0))
            )
            inside = b.emit(f"and i1 {inside}, {b.index(f'icmp {test}', first, limit)}")
        return b.branch(
            inside, lambda is_inside: self.body(counters, None, carried, inside=is_inside)
        )

    def _load(self, line: Line, pointer: str, mask: Term | None, args: list[Term]) -> Term:
        b, stride, offsets = self.b, line.strides[-1], None
        if line.op == "gather" and self.varying[line.args[0]]:
            offsets = args[0]
        elif line.op == "gather":
            pointer = b.moved(pointer, line.dtype, b.lane(args[0], 0).name)
        if stride == 0 and offsets is None:
            mask = None  # the first lane always exists
        if line.op == "load" and args and any(line.strides):
            mask = args[0] if mask is None else self.math("bitwise_and", mask, args[0])
        return b.load(pointer, line.dtype, self.lanes, stride, mask, offsets)

    def _store(
        self, line: Line, pointer: str, mask: Term | None, value: Term, offset: Term | None = None
    ) -> None:
        b, stride = self.b, line.strides[-1] if self.lanes > 1 else 1
        if offset is not None:
            pointer = b.moved(pointer, line.dtype, b.lane(offset, 0).name)
        if line.detail == "add":
            value = self.math("add", b.load(pointer, line.dtype, self.lanes, stride, mask), value)
        b.store(value, pointer, stride, mask)

    def _walk(
        self,
        axes: list[int],
        counters: Counters,
        mask: Term | None,
        carried: list[Term],
        inner: Callable[[Counters, Term | None, list[Term]], list[Term]],
        blocks: Blocks | None = None,
    ) -> list[Term]:
        """Loop over `axes`, in `blocks` if any, around `inner(counters, mask, carried)`."""
        if not axes:
            return inner(counters, mask, carried)
        b, axis, n = self.b, axes[0], self.extents[axes[0]]
        width = self.lanes if axis == len(self.extents) - 1 else 1
        full: Counter
        count: Counter
        if isinstance(n, int):
            full, count, last = n // width, -(-n // width), first_lanes(n % width, width)
        elif width == 1:
            full, count, last = n, n, None
        else:
            full, count = (b.index("udiv", b.index("add", n, k), width) for k in (0, width - 1))
            rest = b.splat(Term(b.index("urem", n, width), INDEX), width)
            last = self.math("less", b.multiples(1, width), rest)
        start, stop = self.share(count) if axis == self.nest.shared else (0, count)

        def turn(mask: Term | None) -> Turn:
            return lambda k, xs: self._walk(
                axes[1:], {**counters, axis: b.position([k], [width])}, mask, xs, inner, blocks
            )

        end = stop if full == count else full if stop == count else b.smaller(stop, full)
        if blocks is None:
            carried = b.loop(start, end, carried, turn(mask))
        else:
            carried = blocks.loop(start, end, [*map(self._turns, axes)], carried, turn(mask))
        return carried if full == count else b.loop(full, stop, carried, turn(last))

    def _turns(self, axis: int) -> int:
        """The most turns that one chunk takes along `axis`."""
        loops = self.nest.loops
        width = self.lanes if axis == len(loops) - 1 else 1
        return -(-loops[axis] // (width * self.nest.chunks if axis == self.nest.shared else width))

    def write(self) -> str:
        nest, b, lanes = self.nest, self.b, self.lanes
        axes = range(len(nest.loops))
        kept = [k for k in axes if not nest.reduced[k]]
        reduced = [k for k in axes if nest.reduced[k]]
        reductions = [line for line in nest.lines if line.op == "reduce"]
        starts = [constant(_identity(line), line.dtype, lanes) for line in reductions]
        all_passed = constant(True, BOOL, lanes)
        piece: Counter = "%chunk" if nest.reduced[nest.shared] else 0
        for axis in kept:
            piece = b.position([piece], [self.extents[axis]])

        def merge(old: Terms, new: Terms) -> Terms:
            ops = ["bitwise_and", *(line.detail for line in reductions)]
            return list(map(self.math, ops, old, new))

        drifts = any(line.dtype.kind == "f" and line.detail == "add" for line in reductions)
        blocks = Blocks(b, TERMS_IN_BLOCK, [all_passed, *starts], merge) if drifts else None

        def innermost(counters: Counters, mask: Term | None, carried: list[Term]) -> list[Term]:
            return list(self._inside_or_not([counters[k] for k in axes], mask, carried))

        def each_result(counters: Counters, mask: Term | None, carried: list[Term]) -> list[Term]:
            carried = [*carried, *starts]
            passed, *totals = self._walk(reduced, counters, mask, carried, innermost, blocks)
            for line, total in zip(reductions, totals, strict=True):
                pointer = self.pointer(line, [counters.get(k, 0) for k in axes])
                while nest.reduced[-1] and total.lanes > 1:
                    half = total.lanes // 2
                    halves = (b.shuffle(total, [*range(k, k + half)]) for k in (0, half))
                    total = self.math(line.detail, *halves)
                b.store(total, b.moved(pointer, line.dtype, piece), line.strides[-1], mask)
            return [passed]

        return self.failure(*self._walk(kept, {}, None, [all_passed], each_result))

    def failure(self, passed: Term) -> str:
        b, bits = self.b, self.b.emit(f"bitcast {passed} to i{passed.lanes}")
        return b.emit(f"zext i1 {b.emit(f'icmp ne i{passed.lanes} {bits}, -1')} to i64")

    def function(self, name: str, more: str = "i64 %chunk") -> str:
        head = f"define i64 @{name}(ptr %bases, ptr %slots, {more}) nounwind {{"
        failed = self.write()
        return "\n".join([head, *self.b.lines, f"ret i64 {failed}", "}"])
