"""`.source`: a program as a module that runs by itself."""

import numpy as np

from ..program import Program, Value, uniform
from .body import OtherPath, numpy_body
from .writer import Writer, dtype_text, indented, number_text


def _constant_text(value: Value) -> str:
    dtype, fill = dtype_text(value.dtype), uniform(value)
    if value.kind is not np.ndarray:
        return f"{dtype}({number_text(value.data.item())})"
    if fill is not None or not value.size:
        return f"np.full({value.shape}, {number_text(fill.item() if value.size else 0)}, {dtype})"
    return f"np.array({number_text(value.data.tolist())}, {dtype})"


def _about(value: Value) -> str:
    return f"{value.dtype}, shape {value.shape}" if value.dtype else value.kind.__name__


def _setup(writer: Writer) -> list[str]:
    """What has to come before the lines: constants, buffers and loops."""
    buffers = writer.buffers.items()
    lines = [f"{name} = {_constant_text(x)}" for name, x in writer.constants.items()]
    lines += [f"{name} = np.empty({x.shape}, {dtype_text(x.dtype)})" for name, x in buffers]
    for name, loop in writer.loops.items():
        body = numpy_body(loop.body, loop.body.inputs[: loop.states])
        lines += ["", *body.definition(name, _setup(body.writer), loop)]
        writer.imports |= body.writer.imports
    return lines


def source(program: Program) -> str:
    """The program as a module of its own, with one function, `step`."""
    writer, body, outputs, *_ = numpy_body(program)
    used = {x for call in program.calls for x in call.operands()} | set(program.outputs)
    described = [f"    {writer.names[x]},  # {_about(x)}" for x in program.inputs if x in used]
    names = map(writer.new_name, program.output_labels)
    results = [f"    {name!r}: {code}," for name, code in zip(names, outputs, strict=True)]
    setup = _setup(writer)
    lines = [
        *sorted(writer.imports),
        "",
        *setup,
        "\n\nclass OtherPath(Exception):",
        f'    """{OtherPath.__doc__}"""',
        "\n\ndef step(",
        *described,
        "):",
        *indented([*body, "return {", *results, "}"]),
    ]
    return "\n".join(lines) + "\n"
