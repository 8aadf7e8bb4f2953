"""LLVM IR for a contraction: matrix products, and convolutions as products of windows.

A tile of the result stays in registers while the sum runs: each turn multiplies a few vectors of
one operand by a few single numbers of the other. A tile that would pass the edge moves back and
overlaps its neighbour, so there is no code for remainders.

Tiles that read the same vectors are taken in runs. A long sum goes through a whole run one section
at a time, so that the section's vectors stay in the nearest cache.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

from .blocks import Blocks
from .builder import Counter, Term, Terms, constant, first_lanes, type_of
from .flatten import Nest
from .ir import BOOL, INDEX, dot, packed_strides
from .loops import NestWriter
from .machine import machine

PANEL_BYTES = (2**13, 2**18)  # smaller needs no copy; larger would not fit a thread's stack
RUN = (16, 32)  # tiles
MOST_SECTIONS = 128  # their totals are added one after another
PREFETCH_FROM_BYTES = 2**17
PRODUCTS_IN_BLOCK = 256
Inner = Callable[[list[Counter], list[Term]], Terms]  # a Turn that gets the counters of many loops


def _tile_shape(nest: Nest, lanes: int) -> list[int]:
    """The tile's extent along each loop, with the last in vectors, for the fewest cycles."""
    loops, registers = nest.loops, machine().registers
    rows = [k for k in range(len(loops) - 1) if not nest.factors[1][k]]
    extents = [*loops[:-1], -(-loops[-1] // lanes)]

    def cycles(tile: list[int]) -> float:
        width, height = tile[-1], math.prod(tile[:-1])
        count = math.prod(-(-n // t) for n, t in zip(extents, tile, strict=True))
        # Two products or two loads a cycle, and four cycles before a sum can be added to again.
        each = max(width * height / 2, (width + height) / 2, 4)
        if abs(nest.factors[0][-1]) > 32:  # then each turn waits for a cache line in each stream
            each += math.prod(t for t, s in zip(tile, nest.factors[0], strict=False) if abs(s) > 1)
        return count * (each + 0.3 * (width + height) / 2 + 0.5)

    options = []
    for width in range(1, min(extents[-1], 4) + 1):
        room = (registers - width - 2) // width
        for heights in itertools.product(*(range(1, min(loops[k], room) + 1) for k in rows[-2:])):
            if math.prod(heights) <= room:
                chosen = dict(zip(rows[-2:], heights, strict=True))
                options.append([*(chosen.get(k, 1) for k in range(len(loops) - 1)), width])
    return min(options, key=cycles)


class _Tiled(NestWriter):
    def __init__(self, nest: Nest) -> None:
        super().__init__(nest)
        loops, self.dtype = nest.loops, nest.lines[0].dtype
        self.lanes = lanes = machine().lanes(self.dtype.itemsize, loops[-1])
        self.tile = _tile_shape(nest, lanes)
        self.spans = [*self.tile[:-1], min(self.tile[-1] * lanes, loops[-1])]
        self.counts = [-(-n // span) for n, span in zip(loops, self.spans, strict=True)]
        self.mask = first_lanes(loops[-1], lanes)
        self.columns = [min(k * lanes, max(loops[-1] - lanes, 0)) for k in range(self.tile[-1])]

    def _loops(
        self,
        turns: Sequence[int],
        carried: Terms,
        body: Inner,
        blocks: Blocks | None = None,
        span: tuple[Counter, Counter] | None = None,
    ) -> list[Term]:
        """Loops inside one another. The first is the outermost, and may run only over `span`."""
        if not turns:
            return list(body([], list(carried)))

        def turn(k: Counter, xs: list[Term]) -> Terms:
            return self._loops(turns[1:], xs, lambda ks, ys: body([k, *ks], ys), blocks)

        start, stop = span or (0, turns[0])
        if blocks is None:
            return self.b.loop(start, stop, carried, turn)
        return blocks.loop(start, stop, turns, carried, turn)


class _Finisher(_Tiled):
    """What follows the product, for one tile that lies at `%spill`. It is a function of its own, or
    LLVM would keep its constants in the registers that the sums need."""

    def write(self) -> str:
        return self.failure(*self._loops(self.tile, [constant(True, BOOL, self.lanes)], self._one))

    def _one(self, within: list[Counter], carried: list[Term]) -> list[Term]:
        b, lanes = self.b, self.lanes
        strides = [lanes * stride for stride in packed_strides(tuple(self.tile))]
        spilled = b.moved("%spill", self.dtype, b.position(within, strides))
        column = b.smaller(b.position(within[-1:], [lanes]), self.columns[-1])
        counters = [b.index("add", f"%start{k}", n) for k, n in enumerate([*within[:-1], column])]
        return self.body(counters, self.mask, carried, b.load(spilled, self.dtype, lanes))


class TileWriter(_Tiled):
    def __init__(self, nest: Nest) -> None:
        super().__init__(nest)
        self.rows = list(itertools.product(*map(range, self.tile[:-1])))
        last, terms = len(self.tile) - 1, math.prod(nest.summed)
        self.across = [k for k in range(last) if not nest.factors[1][k]]  # with the same vectors
        self.stacked = [k for k in range(last) if nest.factors[1][k]]
        self.readers = math.prod(self.counts[k] for k in self.across)
        longest = min(max(math.prod(self.counts) // nest.chunks, RUN[0]), RUN[1])
        self.runs, self.run = _even_parts(self.readers, longest)

        # A section is a part of the summed loop number `level`, with all the loops inside that.
        most = terms if terms < 1.5 * PRODUCTS_IN_BLOCK else PRODUCTS_IN_BLOCK
        most = max(most, terms // MOST_SECTIONS)
        self.level = next(k for k in itertools.count() if math.prod(nest.summed[k + 1 :]) <= most)
        *outer, cut = nest.summed[: self.level + 1]
        inner = nest.summed[self.level + 1 :]
        parts, length = _even_parts(cut, most // math.prod(inner))
        self.sections, self.section = [*outer, parts], (length, *inner)
        self.is_cut = math.prod(self.sections) > 1
        self.spill = self._stack_vectors(len(self.rows) * (self.run if self.is_cut else 1))

        # Vectors that lie far apart crowd a few cache sets. If many tiles read them, they are
        # first copied side by side into a panel.
        size = math.prod(self.section) * len(self.columns) * self.lanes * self.dtype.itemsize
        is_scattered = nest.factors[1][-1] > self.spans[-1]
        pays = is_scattered and self.run >= 8 and PANEL_BYTES[0] <= size <= PANEL_BYTES[1]
        self.panel = self._stack_vectors(math.prod(self.section)) if pays else ""

    def _stack_vectors(self, rows: int) -> str:
        count = rows * len(self.columns)
        return self.b.emit(f"alloca {type_of(self.dtype, self.lanes)}, i32 {count}, align 64")

    def function(self, name: str, more: str = "i64 %chunk") -> str:
        finisher, self.finish = _Finisher(self.nest), f"{name}.finish"
        corner = "".join(f", i64 %start{axis}" for axis in range(len(self.tile)))
        first = finisher.function(self.finish, f"ptr %spill{corner}")
        self.b.declarations |= finisher.b.declarations
        return f"{first}\n{super().function(name, more)}"

    def write(self) -> str:
        runs = self.share(math.prod(self.counts) // self.readers * self.runs)
        return self.b.loop(*runs, [constant(0, INDEX)], self._one_run)[0].name

    def _digits(self, number: Counter, counts: Sequence[int]) -> list[Counter]:
        """The counters of loops inside one another, the first outermost, at their turn `number`."""
        digits: list[Counter] = []
        for count in reversed(counts):
            digits.append(self.b.index("urem", number, count) if count > 1 else 0)
            number = self.b.index("udiv", number, count) if count > 1 else number
        return digits[::-1]

    def _corner(self, axes: Sequence[int], tiles: Sequence[Counter]) -> dict[int, Counter]:
        b, loops, spans = self.b, self.nest.loops, self.spans
        return {
            k: n and b.smaller(b.index("mul", n, spans[k]), loops[k] - spans[k])
            for k, n in zip(axes, tiles, strict=True)
        }

    def _part(self, number: Counter, length: int, whole: int) -> tuple[Counter, Counter]:
        """Where a part of a loop starts, and how long it is: the last may be shorter."""
        b, first = self.b, self.b.position([number], [length])
        return first, b.smaller(length, b.index("sub", whole, first)) if whole % length else length

    def _one_run(self, number: Counter, failed: list[Term]) -> list[Term]:
        """Runs of the same rows follow one another, so that a thread keeps to its own rows."""
        nest, b, rank = self.nest, self.b, len(self.tile)
        counts = [*(self.counts[k] for k in self.stacked), self.runs, self.counts[-1]]
        *stack, run, column = self._digits(number, counts)
        shared = self._corner([*self.stacked, rank - 1], [*stack, column])
        first_tile, tiles = self._part(run, self.run, self.readers)

        def one_section(section: Counter, failed: list[Term]) -> list[Term]:
            *outer, part = self._digits(section, self.sections)
            first, length = self._part(part, self.section[0], nest.summed[self.level])

            def address(slot: int, start: dict[int, Counter]) -> str:
                counters = [*(start.get(k, 0) for k in range(rank)), *outer, first]
                place = b.position(counters, nest.factors[slot][: len(counters)])
                return b.moved(self.addresses[slot], self.dtype, place)

            def one_tile(k: Counter, failed: list[Term]) -> list[Term]:
                digits = self._digits(b.index("add", first_tile, k), across)
                start = shared | self._corner(self.across, digits)
                corner = [start[axis] for axis in range(rank)]
                totals = self._sums(corner, address(0, start), vectors, length)
                return self._keep(totals, k, section, corner, failed)

            vectors, across = address(1, shared), [self.counts[k] for k in self.across]
            if self.panel:
                self._fill_panel(vectors, length)
            return b.loop(0, tiles, failed, one_tile)

        return b.loop(0, math.prod(self.sections), failed, one_section)

    def _keep(
        self, totals: Terms, tile: Counter, section: Counter, corner: list[Counter], failed: Terms
    ) -> list[Term]:
        """Add a tile's totals to those of earlier sections, and after the last finish it."""
        b, dtype, lanes = self.b, self.dtype, self.lanes
        spill = b.moved(self.spill, dtype, b.position([tile], [self.is_cut * len(totals) * lanes]))
        for k, total in enumerate(totals):
            place = b.moved(spill, dtype, k * lanes)
            if self.is_cut:
                more = self.math("add", b.load(place, dtype, lanes), total)
                total = b.term(f"select i1 {b.index('icmp eq', section, 0)}, {total}, {more}", more)
            b.store(total, place)

        def finish(_: Counter, failed: list[Term]) -> list[Term]:
            args = ", i64 ".join(map(str, [f"ptr %bases, ptr %slots, ptr {spill}", *corner]))
            now = b.emit(f"call i64 @{self.finish}({args})")
            return [b.term(f"or {failed[0]}, {now}", failed[0])]

        later = b.index("sub", math.prod(self.sections) - 1, section) if self.is_cut else 0
        return b.loop(later, 1, failed, finish)  # one turn if no section is left, else none

    def _within(self, slot: int, corner: str, counters: list[Counter]) -> str:
        strides = self.nest.factors[slot][len(self.tile) + self.level :]
        return self.b.moved(corner, self.dtype, self.b.position(counters, strides))

    def _vectors(self, corner: str, counters: list[Counter]) -> list[Term]:
        b, dtype, row = self.b, self.dtype, self._within(1, corner, counters)
        return [
            b.load(b.moved(row, dtype, k), dtype, self.lanes, 1, self.mask) for k in self.columns
        ]

    def _panel_row(self, counters: list[Counter]) -> list[str]:
        b, width = self.b, len(self.columns)
        strides = packed_strides((*self.section, width * self.lanes))[:-1]
        row = b.moved(self.panel, self.dtype, b.position(counters, strides))
        return [b.moved(row, self.dtype, k * self.lanes) for k in range(width)]

    def _fill_panel(self, corner: str, length: Counter) -> None:
        def one_row(counters: list[Counter], nothing: list[Term]) -> Terms:
            places = self._panel_row(counters)
            for x, place in zip(self._vectors(corner, counters), places, strict=True):
                self.b.store(x, place)
            return nothing

        self._loops(self.section, [], one_row, span=(0, length))

    def _sums(self, start: list[Counter], scalars: str, vectors: str, length: Counter) -> Terms:
        nest, b, dtype, lanes = self.nest, self.b, self.dtype, self.lanes

        def add_products(counters: list[Counter], totals: list[Term]) -> list[Term]:
            if self.panel:
                loaded = [b.load(place, dtype, lanes) for place in self._panel_row(counters)]
            else:
                loaded = self._vectors(vectors, counters)
            corner, sums, results = self._within(0, scalars, counters), iter(totals), []
            for row in self.rows:
                scalar = b.load(b.moved(corner, dtype, dot(row, nest.factors[0])), dtype, lanes, 0)
                results += [self.math("fmuladd", scalar, vector, next(sums)) for vector in loaded]
            return results

        def part_of_sum(row: Counter, totals: list[Term]) -> list[Term]:
            self._prefetch([*start[:-2], b.index("add", start[-2], row), start[-1]])
            ends = (b.index("mul", b.index("add", row, k), length) for k in range(2))
            first, last = (b.index("udiv", end, self.tile[-2]) for end in ends)
            return self._loops(self.section, totals, add_products, span=(first, last))

        def merge(old: Terms, new: Terms) -> Terms:
            return [self.math("add", x, y) for x, y in zip(old, new, strict=True)]

        zeros = [constant(0, dtype, lanes)] * len(self.rows) * len(self.columns)
        is_large = math.prod(nest.loops) * dtype.itemsize >= PREFETCH_FROM_BYTES
        if is_large and not self.is_cut and self.section[0] >= 8 * self.tile[-2]:
            return b.loop(0, self.tile[-2], zeros, part_of_sum)
        is_long = math.prod(self.section) >= 1.5 * PRODUCTS_IN_BLOCK
        blocks = Blocks(b, PRODUCTS_IN_BLOCK, zeros, merge) if is_long else None
        return self._loops(self.section, zeros, add_products, blocks, (0, length))

    def _prefetch(self, row: list[Counter]) -> None:
        """Fetch what finishing one row of the tile will touch, while the products run."""
        for line in self.nest.lines:
            if line.op in ("load", "store") and line.strides[-2] and line.strides[-1] == 1:
                for column in self.columns:
                    place = self.b.moved(self.pointer(line, row), line.dtype, column)
                    self.b.prefetch(place, to_write=line.op == "store")


def _even_parts(whole: int, most: int) -> tuple[int, int]:
    """The fewest parts of at most that length: how many, and how long."""
    length = -(-whole // -(-whole // most))
    return -(-whole // length), length
