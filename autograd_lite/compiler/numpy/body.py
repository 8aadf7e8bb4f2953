"""The middle of a compiled function: the lines between its guards and its effects."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.graph import Function
from ..program import Loop, Program, Value
from .writer import Writer, dtype_text, indented


class OtherPath(Exception):
    """These inputs take another path through the function than the traced one."""


def numpy_body(program: Program, own: Container[Value] = ()) -> Body:
    writer = Writer(program, own=own)
    lines = [line for call in program.calls for line in writer.lines(call)]
    return Body(writer, lines, [writer.output(x) for x in program.outputs])


class Body(NamedTuple):
    """The lines that compute a program's outputs from its inputs."""

    writer: Writer  # has the names, constants and buffers that they use
    lines: list[str]
    outputs: list[str]
    scratch: Sequence[str] = ()  # other memory that a run works in; each concurrent run has its own
    make_scratch: Callable[[], list[object]] = list
    uses_numpy: bool = True
    same_layouts: Function | None = None  # a quicker test of the input arrays, with false alarms
    for_loops: Callable[[Program, Container[Value]], Body] = numpy_body  # writes their bodies

    def namespace(self) -> dict[str, Any]:
        """All that the lines refer to, but for their inputs and scratch."""
        loops = {
            name: self.for_loops(loop.body, loop.body.inputs[: loop.states]).function(loop)
            for name, loop in self.writer.loops.items()
        }
        return self.writer.namespace | loops | {"OtherPath": OtherPath}

    def scratch_maker(self) -> Callable[[], list[object]]:
        """What makes the scratch, and then the writer's buffers."""
        make_own = self.make_scratch  # the function must not keep the writer alive
        buffers = [(x.shape, x.dtype) for x in self.writer.buffers.values()]
        return lambda: [*make_own(), *(np.empty(*layout) for layout in buffers)]

    def definition(self, name: str, setup: Sequence[str], loop: Loop | None = None) -> list[str]:
        """A `def` that returns a tuple: of one run of the lines, or of the loop around them."""
        writer, lines, results = self.writer, self.lines, self.outputs
        program = writer.program if loop is None else loop.body
        given = [writer.names[x] for x in program.inputs]
        if loop is not None:
            turn, states = writer.new_name("turn"), given[: loop.states]
            arrays = [writer.names[x] for x in program.inputs[: loop.states] if x.shape]
            setup = [*setup, *(f"{x} = np.array({x})" for x in arrays)]
            for k in range(loop.states, loop.states + loop.rows):
                row, given[k] = given[k], writer.new_name("rows")
                lines = [f"{row} = {given[k]}[{turn}]", *lines]
            results = list(states)
            for x, code in list(zip(program.outputs, self.outputs, strict=True))[loop.states :]:
                results.append(stack := writer.new_name("stack"))
                dtype = dtype_text(np.dtype(x.kind) if x.dtype is None else x.dtype)
                setup.append(f"{stack} = np.empty({(loop.turns, *x.shape)}, {dtype})")
                lines = [*lines, f"{stack}[{turn}] = {code}"]
            lines = [*lines, f"[{', '.join(states)}] = [{', '.join(self.outputs[: loop.states])}]"]
            turns = f"reversed(range({loop.turns}))" if loop.backwards else f"range({loop.turns})"
            lines = [f"for {turn} in {turns}:", *indented(lines)]
        ending = f"return ({''.join(f'{x}, ' for x in results)})"
        return [f"def {name}({', '.join(given)}):", *indented([*setup, *lines, ending])]

    def function(self, loop: Loop | None = None) -> Function:
        scratch = [*self.scratch, *self.writer.buffers]
        setup = [f"[{', '.join(scratch)}] = _make_scratch()"] * bool(scratch)
        namespace = self.namespace() | {"_make_scratch": self.scratch_maker()}
        exec("\n".join(self.definition("_run", setup, loop)), namespace)
        return namespace.pop("_run")
