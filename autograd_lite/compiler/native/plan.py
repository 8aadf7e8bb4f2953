"""From nodes to launches, and from launches to the tables that driver.ll runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from . import ir
from .extents import generalised
from .flatten import Nest, Slots, flatten
from .fuse import fuse
from .ir import IRNode
from .memory import Memory
from .runtime import compile_nests, driver
from .unroll import unrolled

RELEASE_GIL_FROM = 2**16  # elements and products in a stretch
Buffer = IRNode | None  # a source or an output; None is the workspace


class Launch(NamedTuple):
    work: Nest | Repeat
    slots: list[tuple[Buffer, int]]  # with how many bytes on


class Repeat(NamedTuple):
    """Launches that run once for each turn of a loop. The loop's slots are their `buffers`."""

    launches: list[Launch]
    buffers: list[Buffer]
    turns: int
    # For the first buffers: whose place each takes after a turn, and how many bytes on from there.
    moves: list[tuple[int, int]]


class Plan:
    """Which nests compute these nodes, and in what memory. `states` is as in Memory."""

    def __init__(
        self,
        nodes: Sequence[IRNode],
        outputs: Collection[IRNode],
        exports: Collection[IRNode] = (),
        states: Mapping[IRNode, IRNode] | None = None,
    ) -> None:
        groups, inlined = fuse(nodes, [*outputs, *exports])
        self.memory = memory = Memory(groups, outputs, exports, states)
        self.stages: dict[int, list[tuple[Nest | Repeat, Slots]]] = defaultdict(list)
        for group in memory.groups:
            first = group.members[0]
            if first.kind == ir.LOOP:
                work, slots = first.data, [(x.node, x.offset) for x in first.operands]
            else:
                work, slots = flatten(group, inlined)
            self.stages[first.stage].append((work, [(memory.owner(x), k) for x, k in slots]))

    def launches(self, stage: int = 0, unroll: bool = False) -> list[Launch]:
        offsets, found = self.memory.offsets, self.stages[stage]

        def located(node: IRNode, offset: int) -> tuple[Buffer, int]:
            start = offsets.get(node, 0) + offset * node.dtype.itemsize
            return None if node in offsets else node, start

        return [
            Launch(work, [located(*slot) for slot in slots])
            for work, slots in (unrolled(found, offsets) if unroll else found)
        ]


def nests_of(launches: Iterable[Launch], times: int = 1) -> Iterator[tuple[Nest, int]]:
    """Each nest, and how often it runs."""
    for work, _ in launches:
        if isinstance(work, Repeat):
            yield from nests_of(work.launches, times * work.turns)
        else:
            yield work, times


def helpers_for(launches: Iterable[Launch]) -> int:
    """How many more threads are worth waking."""
    return max(((nest.chunks - 1) // 2 for nest, _ in nests_of(launches)), default=0)


def is_lengthy(launches: Iterable[Launch]) -> bool:
    """Whether other threads should get to run Python meanwhile."""
    sizes = (math.prod(nest.loops + nest.summed) * times for nest, times in nests_of(launches))
    return sum(sizes) >= RELEASE_GIL_FROM


class Linker:
    """The code for some launches. Keep `code` for as long as a table may run."""

    def __init__(self, launches: Iterable[Launch]) -> None:
        self._general = generalised(nest for nest, _ in nests_of(launches))
        self.code = compile_nests(nest for nest, _ in self._general.values())

    def head(self, launch: Launch) -> list[int]:
        """A launch's entries in a table, up to its slots."""
        work = launch.work
        if isinstance(work, Repeat):
            rest = [n for move in work.moves for n in move]
            rest += self.table(work.launches, work.buffers)
            numbers = [work.turns, len(work.buffers), len(work.moves), 4 + len(rest), *rest]
            address, chunks = driver().run_loop, 1
        else:
            general, given = self._general[work]
            address, chunks, numbers = self.code[general].address, work.chunks, list(given)
        return [address, chunks, 3 + len(numbers) + 2 * len(launch.slots), *numbers]

    def table(self, launches: Iterable[Launch], buffers: Sequence[Buffer]) -> list[int]:
        base, table = {buffer: k for k, buffer in enumerate(buffers)}, []
        for launch in launches:
            table += self.head(launch)
            table += [n for buffer, start in launch.slots for n in (base[buffer], start)]
        return [*table, 0]
