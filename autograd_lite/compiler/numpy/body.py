"""The middle of a compiled function: the lines between its guards and its effects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.graph import Function
from ..program import Program
from .writer import Writer


class Body(NamedTuple):
    """The lines that compute a program's outputs from its inputs."""

    writer: Writer  # has the names, constants and buffers that they use
    lines: list[str]
    outputs: list[str]
    scratch: Sequence[str] = ()  # other memory that a run works in; each concurrent run has its own
    make_scratch: Callable[[], list[object]] = list
    uses_numpy: bool = True
    same_layouts: Function | None = None  # a quicker test of the input arrays, with false alarms


def numpy_body(program: Program) -> Body:
    writer = Writer(program)
    lines = [line for call in program.calls for line in writer.lines(call)]
    return Body(writer, lines, [writer.output(x) for x in program.outputs])
