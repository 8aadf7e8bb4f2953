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
from ..buffers import aligned
from ..extents import SHARED_FROM
from ..ir import BYTE
from ..memory import ALIGNMENT
from ..plan import Linker, is_threaded
from ..runtime import driver
from .cutter import Cutter, Step
from .passages import Passage
from .workspace import Place, native_dtype

UNROLL_FROM = 16  # uses of a passage

Action = Callable[[], object]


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
        linker, self._is_threaded = Linker(every), is_threaded(every)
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
            table = array("q", [True, True])  # let go of the GIL; the one argument is an array
            for passage, inputs, outputs in steps:
                entries, open_slots = templates[passage]
                places, end = inputs + outputs, len(table)
                table.extend(entries)
                for entry, k in open_slots:
                    table[end + entry] += places[k].start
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
                return lambda: act(memory)
            function, (passage, inputs, outputs) = act
            given, made = passage.program.inputs, passage.program.outputs
            readers = list(map(_reader, given, map(cell, given, inputs)))
            targets = list(map(cell, made, outputs))
            if any(x.dtype == object for x in targets):  # a DataFrame may keep what it is given
                return lambda: _fill(targets, function(*[_own(read()) for read in readers]))
            return lambda: _fill(targets, function(*[read() for read in readers]))

        _fill([cell(*x) for x in self._constants], [x.data for x, _ in self._constants])
        given, actions = [cell(*x) for x in self.inputs.items()], list(map(action, self._acts))
        results = [_reader(x, cell(x, place)) for x, place in self._outputs]

        def play(*inputs: Array) -> list[Array]:
            _fill(given, inputs)
            if self._is_threaded:
                driver().wake()
            if any(act() for act in actions):
                raise OtherPath
            return [_own(read()) for read in results]

        return play


def _reader(x: Value, cell: Array) -> Action:
    if x.dtype is None or cell.dtype == object:
        return cell.item
    return (lambda: cell) if x.kind is np.ndarray else lambda: cell[()]


def _own(x: Array) -> Array:
    return x.copy() if isinstance(x, np.ndarray) else x


def _fill(cells: Sequence[Array], values: Sequence[Array]) -> None:
    for cell, value in zip(cells, values, strict=True):
        cell[()] = value
