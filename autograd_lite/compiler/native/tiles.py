"""LLVM IR for a contraction: matrix products, and convolutions as products of windows.

A tile of the result stays in registers while the sum runs: each turn multiplies a few vectors of
one operand by a few single numbers of the other. A tile that would pass the edge moves back and
overlaps its neighbour, so there is no code for remainders.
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

PANEL_BYTES = (2**14, 2**18)  # smaller needs no copy; larger would not fit a thread's stack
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
        self, turns: Sequence[int], carried: Terms, body: Inner, blocks: Blocks | None = None
    ) -> list[Term]:
        """Loops inside one another, the first outermost."""
        if not turns:
            return list(body([], list(carried)))

        def turn(k: Counter, xs: list[Term]) -> Terms:
            return self._loops(turns[1:], xs, lambda ks, ys: body([k, *ks], ys), blocks)

        if blocks is None:
            return self.b.loop(0, turns[0], carried, turn)
        return blocks.loop(0, turns[0], turns, carried, turn)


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
        lanes = self.lanes
        self.rows = list(itertools.product(*map(range, self.tile[:-1])))
        self.spill = self._stack_vectors(len(self.rows) * len(self.columns))

        # Vectors that lie far apart crowd a few cache sets. If many tiles read them, they are
        # first copied side by side into a panel.
        vectors, self.panel = math.prod(nest.summed) * len(self.columns), ""
        readers = math.prod(n for n, s in zip(self.counts, nest.factors[1], strict=False) if not s)
        is_scattered = len(nest.summed) == 1 and nest.factors[1][-1] > self.spans[-1]
        size = vectors * lanes * self.dtype.itemsize
        if is_scattered and readers >= 8 and PANEL_BYTES[0] <= size <= PANEL_BYTES[1]:
            self.panel = self._stack_vectors(vectors)

    def _stack_vectors(self, count: int) -> str:
        return self.b.emit(f"alloca {type_of(self.dtype, self.lanes)}, i32 {count}, align 64")

    def function(self, name: str, more: str = "i64 %chunk") -> str:
        finisher, self.finish = _Finisher(self.nest), f"{name}.finish"
        corner = "".join(f", i64 %start{axis}" for axis in range(len(self.tile)))
        first = finisher.function(self.finish, f"ptr %spill{corner}")
        self.b.declarations |= finisher.b.declarations
        return f"{first}\n{super().function(name, more)}"

    def write(self) -> str:
        tiles = self.share(math.prod(self.counts))
        carried = [constant(0, INDEX), constant(-(2**62), INDEX)]
        return self.b.loop(*tiles, carried, self._one_tile)[0].name

    def _tile_order(self) -> list[int]:
        """The loops from innermost to outermost: first those that read the same vectors again."""
        vector_strides = self.nest.factors[1]
        return sorted(range(len(self.tile)), key=lambda axis: (vector_strides[axis] != 0, -axis))

    def _one_tile(self, number: Counter, carried: list[Term]) -> list[Term]:
        """`carried` has whether a check has failed, and which vectors the panel holds."""
        nest, b, (failed, in_panel) = self.nest, self.b, carried
        start: list[Counter] = [0] * len(self.tile)
        for axis in self._tile_order():
            if self.counts[axis] > 1:
                first = b.index("mul", b.index("urem", number, self.counts[axis]), self.spans[axis])
                start[axis] = b.smaller(first, nest.loops[axis] - self.spans[axis])
                number = b.index("udiv", number, self.counts[axis])
        places = [b.position(start, strides[: len(start)]) for strides in nest.factors]
        scalars, vectors = (b.moved(self.addresses[k], self.dtype, places[k]) for k in range(2))
        if self.panel:
            is_new = b.index("icmp ne", places[1], in_panel.name)
            length = b.emit(f"select i1 {is_new}, i64 {nest.summed[0]}, i64 0")
            b.loop(0, length, [], lambda k, _: self._fill_panel(vectors, k))
        for k, total in enumerate(self._sums(start, scalars, vectors)):
            b.store(total, b.moved(self.spill, self.dtype, k * self.lanes))
        corner = "".join(f", i64 {n}" for n in start)
        now = b.emit(f"call i64 @{self.finish}(ptr %bases, ptr %slots, ptr {self.spill}{corner})")
        return [b.term(f"or {failed}, {now}", failed), Term(str(places[1]), INDEX)]

    def _vectors(self, corner: str, counters: list[Counter]) -> list[Term]:
        b, dtype = self.b, self.dtype
        row = b.moved(corner, dtype, b.position(counters, self.nest.factors[1][len(self.tile) :]))
        return [
            b.load(b.moved(row, dtype, k), dtype, self.lanes, 1, self.mask) for k in self.columns
        ]

    def _panel_row(self, turn: Counter) -> list[str]:
        b, width = self.b, len(self.columns)
        row = b.moved(self.panel, self.dtype, b.position([turn], [width * self.lanes]))
        return [b.moved(row, self.dtype, k * self.lanes) for k in range(width)]

    def _fill_panel(self, corner: str, turn: Counter) -> list[Term]:
        for vector, place in zip(self._vectors(corner, [turn]), self._panel_row(turn), strict=True):
            self.b.store(vector, place)
        return []

    def _sums(self, start: list[Counter], scalars: str, vectors: str) -> list[Term]:
        nest, b, dtype, lanes = self.nest, self.b, self.dtype, self.lanes
        strides = nest.factors[0]

        def add_products(counters: list[Counter], totals: list[Term]) -> list[Term]:
            if self.panel:
                loaded = [b.load(place, dtype, lanes) for place in self._panel_row(counters[0])]
            else:
                loaded = self._vectors(vectors, counters)
            corner = b.moved(scalars, dtype, b.position(counters, strides[len(start) :]))
            sums, results = iter(totals), []
            for row in self.rows:
                scalar = b.load(b.moved(corner, dtype, dot(row, strides)), dtype, lanes, 0)
                results += [self.math("fmuladd", scalar, vector, next(sums)) for vector in loaded]
            return results

        def part_of_sum(row: Counter, totals: list[Term]) -> list[Term]:
            self._prefetch([*start[:-2], b.index("add", start[-2], row), start[-1]])
            ends = (b.index("mul", b.index("add", row, k), nest.summed[0]) for k in range(2))
            first, last = (b.index("udiv", end, self.tile[-2]) for end in ends)
            return blocks.loop(first, last, [part], totals, lambda k, xs: add_products([k], xs))

        def merge(old: Terms, new: Terms) -> Terms:
            return [self.math("add", x, y) for x, y in zip(old, new, strict=True)]

        zeros = [constant(0, dtype, lanes)] * len(self.rows) * len(self.columns)
        blocks = Blocks(b, PRODUCTS_IN_BLOCK, zeros, merge)
        is_large = math.prod(nest.loops) * dtype.itemsize >= PREFETCH_FROM_BYTES
        if is_large and len(nest.summed) == 1 and nest.summed[0] >= 8 * self.tile[-2]:
            part = -(-nest.summed[0] // self.tile[-2])
            return blocks.loop(0, self.tile[-2], [self.tile[-2], part], zeros, part_of_sum)
        return self._loops(nest.summed, zeros, add_products, blocks)

    def _prefetch(self, row: list[Counter]) -> None:
        """Fetch what finishing one row of the tile will touch, while the products run."""
        for line in self.nest.lines:
            if line.op in ("load", "store") and line.strides[-2] and line.strides[-1] == 1:
                for column in self.columns:
                    place = self.b.moved(self.pointer(line, row), line.dtype, column)
                    self.b.prefetch(place, to_write=line.op == "store")
