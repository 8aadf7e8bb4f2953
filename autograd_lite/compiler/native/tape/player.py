"""A tape's steps as tables for driver.ll, with the passages that NumPy runs in between."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from ....core.graph import Array, Function
from ...numpy.body import Body, OtherPath, numpy_body
from ...numpy.writer import Writer
from ...program import Program, Value
from ..buffers import Results, aligned
from ..extents import SHARED_FROM
from ..ir import BYTE, packed_strides
from ..memory import ALIGNMENT
from ..plan import Linker, helpers_for
from ..runtime import driver
from .cutter import Cutter, Step
from .passages import Passage
from .workspace import Block, Place, native_dtype

UNROLL_FROM = 16  # uses of a passage
IN_PLACE_FROM = 4096  # bytes; a smaller input or output is copied

Action = Callable[..., object]


def tape_body(program: Program) -> Body:
    tape, writer = Tape(program), Writer(Program(program.inputs))
    given = ", ".join(writer.names[x] for x in tape.inputs)
    results = [f"_result{k}" for k in range(len(program.outputs))]
    lines = [f"[{', '.join(results)}] = _play({given})"]
    return Body(writer, lines, results, ["_play"], lambda: [tape.player()])


class Tape:
    def __init__(self, program: Program) -> None:
        cutter = Cutter(program)
        self.inputs, workspace = cutter.inputs, cutter.workspace
        self._outputs = list(zip(program.outputs, cutter.outputs, strict=True))
        self._outside = _outside(cutter, self._outputs)
        bases = {block: k for k, block in enumerate(self._outside, 1)}
        routines = {x: x.routine for x in cutter.passages.values() if x.routine is not None}
        # Passages that differ only in their lengths share their code, unless they are unrolled.
        outlines = {x: tuple([call.function for call in x.program.calls]) for x in routines}
        alike = Counter(outlines[x] for x in routines if x.uses >= UNROLL_FROM)
        launches = {
            x: routine.plan.launches(
                unroll=x.uses >= UNROLL_FROM and alike[outlines[x]] < SHARED_FROM
            )
            for x, routine in routines.items()
        }
        every = [launch for own in launches.values() for launch in own]
        linker, self._helpers = Linker(every), helpers_for(every)
        constants = {
            node: workspace.constant(node.data) for x in routines.values() for node in x.constants
        }
        scratch = workspace.size + -workspace.size % ALIGNMENT  # which the passages take in turn
        self._size = scratch + max((x.plan.memory.size for x in routines.values()), default=0)
        self._code, self._constants = linker.code, list(workspace.constants.values())

        def template(passage: Passage) -> tuple[array[int], list[tuple[int, int]]]:
            """Its entries in a table, and which of a step's places is to be added to which."""
            routine, entries, open_slots = routines[passage], array("q"), []
            position = {node: k for k, node in enumerate(routine.inputs + routine.outputs)}
            for launch in launches[passage]:
                entries.extend(linker.head(launch))
                for node, start in launch.slots:
                    if node in position:
                        open_slots.append((len(entries) + 1, position[node]))
                    else:
                        start += scratch if node is None else constants[node].start
                    entries.extend((0, start))
            return entries, open_slots

        templates = {x: template(x) for x in routines}
        functions = {
            x: numpy_body(x.program).function() for x in cutter.passages.values() if not x.routine
        }
        self._acts: list[Function | tuple[Function, Step]] = []
        for is_native, steps in groupby(cutter.steps, lambda step: step.passage in routines):
            if not is_native:
                self._acts += [(functions[step.passage], step) for step in steps]
                continue
            table = array("q", [True] * (2 + len(bases)))  # let go of the GIL; all are arrays
            for passage, inputs, outputs in steps:
                entries, open_slots = templates[passage]
                places, end = inputs + outputs, len(table)
                table.extend(entries)
                for entry, k in open_slots:
                    start, _, block, _ = places[k]
                    if block in bases:
                        table[end + entry - 1], start = bases[block], start - block.start
                    table[end + entry] += start
            table.append(0)
            self._acts.append(driver().function("run_stretch", table))

    def player(self) -> Function:
        """A function from the inputs to the outputs, with a workspace of its own."""
        memory, others = aligned((self._size + 1,), BYTE), dict[int, Array]()

        def cell(x: Value, place: Place) -> Array:
            """The array that holds a value."""
            if (dtype := native_dtype(x)) is None:
                return others.setdefault(place.start, np.empty((), object))
            strides = [stride * dtype.itemsize for stride in place.strides]
            return np.ndarray(x.shape, dtype, memory, place.start, strides)

        def action(act: Function | tuple[Function, Step]) -> Action:
            if not isinstance(act, tuple):
                return act
            function, (passage, inputs, outputs) = act
            given, made = passage.program.inputs, passage.program.outputs
            readers = list(map(_reader, given, map(cell, given, inputs)))
            targets = list(map(cell, made, outputs))
            if any(x.dtype == object for x in targets):  # a DataFrame may keep what it is given
                return lambda *_: _fill(targets, function(*[_own(read()) for read in readers]))
            return lambda *_: _fill(targets, function(*[read() for read in readers]))

        _fill([cell(*x) for x in self._constants], [x.data for x, _ in self._constants])
        actions, outside = list(map(action, self._acts)), self._outside
        given = [
            None if place.block in outside else cell(x, place) for x, place in self.inputs.items()
        ]
        made = [x for x, place in self._outputs if place.block in outside]
        pool = Results([(x.shape, x.dtype) for x in made])
        readers = [None if x in made else _reader(x, cell(x, place)) for x, place in self._outputs]

        def play(*inputs: Array) -> list[Array]:
            arrays = [memory]
            for own, x in zip(given, inputs, strict=True):
                if own is None:
                    arrays.append(np.ascontiguousarray(x))
                else:
                    own[()] = x
            arrays += (results := pool.take())
            driver().wake(self._helpers)
            if any(act(*arrays) for act in actions):
                raise OtherPath
            # A view, so that a shape or flag that users set is not on an array we use again.
            take = iter(results).__next__
            return [take()[...] if read is None else _own(read()) for read in readers]

        return play


def _outside(cutter: Cutter, outputs: Sequence[tuple[Value, Place]]) -> dict[Block, None]:
    """The blocks of large inputs, and then of large outputs, that native code can use where the
    caller has them, in place of a copy in the workspace."""
    given = [place.block for place in cutter.inputs.values()]
    uses = Counter([*given, *(place.block for _, place in outputs)])
    steps = (step for step in cutter.steps if step.passage.routine is None)
    uses.update(place.block for step in steps for place in step.inputs + step.outputs)
    whole = [
        place.block
        for x, place in outputs
        if place.is_own
        and (place.start, place.strides) == (place.block.start, packed_strides(x.shape))
        and x.size == place.block.elements
    ]
    blocks = [block for block in given if not block.is_overwritten] + whole
    return {block: None for block in blocks if uses[block] == 1 and block.size >= IN_PLACE_FROM}


def _reader(x: Value, cell: Array) -> Action:
    if x.dtype is None or cell.dtype == object:
        return cell.item
    return (lambda: cell) if x.kind is np.ndarray else lambda: cell[()]


def _own(x: Array) -> Array:
    return x.copy() if isinstance(x, np.ndarray) else x


def _fill(cells: Sequence[Array], values: Sequence[Array]) -> None:
    for cell, value in zip(cells, values, strict=True):
        cell[()] = value
