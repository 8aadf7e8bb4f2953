"""The middle of a compiled function: the lines between its guards and its effects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..program import Program, Value
from .writer import Writer


@dataclass
class Body:
    """The lines that compute a program's outputs from its inputs."""

    lines: list[str]
    outputs: list[str]
    namespace: dict[str, Any]
    inputs: dict[Value, str]
    scratch: list[str]  # memory that a run works in; each concurrent run has its own
    make_scratch: Callable[[], Any]
    uses_numpy: bool = True
    same_layouts: Any = None  # a quicker test of the input arrays; it may give false alarms


def numpy_body(program: Program) -> Body:
    writer = Writer(program)
    lines = [line for call in program.calls for line in writer.lines(call)]
    outputs = [writer.output(x) for x in program.outputs]
    layouts = [(x.shape, x.dtype) for x in writer.buffers.values()]
    return Body(
        lines,
        outputs,
        writer.namespace,
        {x: writer.names[x] for x in program.inputs},
        list(writer.buffers),
        lambda: [np.empty(*layout) for layout in layouts],
    )
