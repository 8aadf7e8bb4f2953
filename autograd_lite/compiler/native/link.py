"""Putting the passes together: Python lines that alternate NumPy calls with native stretches."""

from collections import defaultdict
from collections.abc import Container

import numpy as np

from ...core.graph import Function
from ..numpy.body import Body
from ..numpy.writer import Writer
from ..program import CONSTANT, Loop, Program, Value
from ..program.costs import is_long
from . import ir
from .buffers import Results, aligned
from .ir import Access, IRNode
from .memory import Memory
from .pairs import in_pairs
from .partition import is_used_in_place
from .plan import Linker, Plan, helpers_for, is_lengthy
from .routine import WithLoops
from .runtime import driver
from .tape import tape_body


def native_body(program: Program, own: Container[Value] = ()) -> Body:
    program = in_pairs(program)
    if is_long(program):
        return tape_body(program)
    partition = WithLoops(program)
    exports = partition.exports
    plan = Plan(
        partition.graph.nodes, partition.outputs.values(), [x.node for x in exports.values()]
    )
    memory = plan.memory
    outputs = {memory.owner(node): f"_native{k}" for k, node in partition.outputs.items()}
    launches = {stage: plan.launches(stage) for stage in plan.stages}
    linker = Linker(launch for stretch in launches.values() for launch in stretch)

    # NumPy's side sees each stretch as one call that reads its sources.
    calls: list[Value] = []
    stretches: dict[Value, tuple[int, list[IRNode]]] = {}
    for stage in sorted({*launches, *partition.in_numpy}):
        calls += partition.in_numpy[stage]
        if stage in launches:
            used = (node for _, slots in launches[stage] for node, _ in slots)
            external = list(filter(None, dict.fromkeys(used)))
            calls.append(Value(np.add, [x.data for x in external if x.kind == ir.SOURCE], {}, None))
            stretches[calls[-1]] = stage, external
    in_numpy = [x for k, x in enumerate(program.outputs) if k not in partition.outputs]
    writer = Writer(Program(program.inputs, calls, in_numpy), exports, own)
    exporting: dict[int, list[str]] = defaultdict(list)
    for k, (value, x) in enumerate(exports.items()):
        writer.names[value] = f"_export{k}"
        as_number = ".item()" if value.dtype is None else "[()]" * (value.kind is not np.ndarray)
        exporting[x.node.stage].append(f"_export{k} = _views[{k}]{as_number}")
    writer.namespace |= {
        "_code": linker.code,
        "_sleepers": driver().sleepers,
        "_wake": driver().wake,
    }

    lines = [f"[{', '.join(outputs.values())}] = _results.take()"]
    for call in calls:
        if call not in stretches:
            lines += writer.lines(call)
            continue
        stage, external = stretches[call]
        are_arrays = [x.kind != ir.SOURCE or x.data.kind is np.ndarray for x in external]
        table: list[int] = [is_lengthy(launches[stage]), True, *are_arrays]
        table += linker.table(launches[stage], [None, *external])
        writer.namespace[f"_stretch{stage}"] = driver().function("run_stretch", table)
        args = [outputs.get(node) or _argument(node.data, writer) for node in external]
        if helpers := helpers_for(launches[stage]):
            lines.append(f"if _sleepers: _wake({helpers})")
        lines.append(f"if _stretch{stage}(_workspace, {', '.join(args)}): raise OtherPath")
        lines += exporting[stage] + writer.release(call)

    def result(position: int, x: Value) -> str:
        if position not in partition.outputs:
            return writer.output(x)
        array = f"_native{position}"
        if x.kind is not np.ndarray:
            return f"{array}.item()" if x.dtype is None else f"{array}[()]"
        # Users get a view, so that a shape or flag that they set is not on an array we use again.
        return f"{array}[...]" if position in program.in_users_hands else array

    results = [result(position, x) for position, x in enumerate(program.outputs)]
    layouts = [(program.outputs[k].shape, node.dtype) for k, node in partition.outputs.items()]
    views, size = [_view(x, memory) for x in exports.values()], memory.size

    def make_scratch() -> list[object]:
        workspace = aligned((size,), ir.BYTE)
        return [workspace, [view(workspace) for view in views], Results(layouts)]

    scratch = ["_workspace", "_views", "_results"]
    uses_numpy = any(x.dtype is not None or type(x.function) is Loop for x in calls)
    same_layouts = driver().function("same_layouts", _layouts(program))
    return Body(
        writer, lines, results, scratch, make_scratch, uses_numpy, same_layouts, native_body
    )


def _view(x: Access, memory: Memory) -> Function:
    """What makes the array through which NumPy code sees `x`, in any run's workspace."""
    shape, dtype = x.shape, x.dtype  # the function must not keep the graph alive
    offset = memory.offsets[memory.owner(x.node)] + x.offset * dtype.itemsize
    strides = [stride * dtype.itemsize for stride in x.strides]
    return lambda workspace: np.ndarray(shape, dtype, workspace, offset, strides)


def _layouts(program: Program) -> list[int]:
    table = []
    for x in program.inputs:
        if x.data is not None:
            table += [id(np.ndarray), id(x.dtype), len(x.shape)]
            table += [n for pair in zip(x.shape, x.data, strict=True) for n in pair]
    return table


def _argument(value: Value, writer: Writer) -> str:
    """A source, in the layout that its node was given."""
    name = writer.text(value)
    if value.kind in (int, bool):
        return f"np.{'int64' if value.kind is int else 'bool_'}({name})"
    if value.function == CONSTANT and value.kind is np.ndarray:
        writer.namespace[name] = np.array(value.data, order="C")
    elif value.kind is np.ndarray and not is_used_in_place(value):
        return f"np.ascontiguousarray({name})"
    return name
