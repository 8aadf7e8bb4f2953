"""Putting the passes together: Python lines that alternate NumPy calls with native stretches."""

import math
from collections import defaultdict

import numpy as np

from ...core.graph import Function
from ..numpy.body import Body
from ..numpy.writer import Writer
from ..program import CONSTANT, Program, Value
from . import ir
from .buffers import Results, aligned
from .flatten import Nest, flatten
from .fuse import fuse
from .ir import Access, IRNode
from .memory import Memory
from .partition import Partition, is_used_in_place
from .runtime import Codes, compile_nests, driver

RELEASE_GIL_FROM = 2**16  # elements and products in a stretch
Launch = tuple[Nest, list[tuple[IRNode, int]]]  # a nest, and the memory for each of its slots


def native_body(program: Program) -> Body:
    partition = Partition(program)
    outputs = {node: f"_native{k}" for k, node in partition.outputs.items()}
    exports = partition.exports
    groups, inlined = fuse(partition.graph.nodes, [*outputs, *(x.node for x in exports.values())])
    memory = Memory(groups, outputs, [x.node for x in exports.values()])
    launches: dict[int, list[Launch]] = defaultdict(list)
    for group in memory.groups:
        launches[group.members[0].stage].append(flatten(group, inlined))
    code = compile_nests(nest for stretch in launches.values() for nest, _ in stretch)

    # NumPy's side sees each stretch as one call that reads its sources.
    calls: list[Value] = []
    stretches: dict[Value, tuple[int, list[IRNode]]] = {}
    for stage in sorted({*launches, *partition.in_numpy}):
        calls += partition.in_numpy[stage]
        if launches[stage]:
            used = (node for _, slots in launches[stage] for node, _ in slots)
            owners = dict.fromkeys(map(memory.owner, used))
            external = [node for node in owners if node not in memory.offsets]
            calls.append(Value(np.add, [x.data for x in external if x.kind == ir.SOURCE], {}, None))
            stretches[calls[-1]] = stage, external
    in_numpy = [x for k, x in enumerate(program.outputs) if k not in partition.outputs]
    writer = Writer(Program(program.inputs, calls, in_numpy), given=exports)
    exporting: dict[int, list[str]] = defaultdict(list)
    for k, (value, x) in enumerate(exports.items()):
        writer.names[value] = f"_export{k}"
        as_number = ".item()" if value.dtype is None else "[()]" * (value.kind is not np.ndarray)
        exporting[x.node.stage].append(f"_export{k} = _views[{k}]{as_number}")
    writer.namespace |= {"_code": code, "_sleepers": driver().sleepers, "_wake": driver().wake}

    lines = [f"[{', '.join(outputs.values())}] = _results.take()"]
    for call in calls:
        if call not in stretches:
            lines += writer.lines(call)
            continue
        stage, external = stretches[call]
        table = _table(launches[stage], external, memory, code)
        writer.namespace[f"_stretch{stage}"] = driver().function("run_stretch", table)
        args = [outputs.get(node) or _argument(node.data, writer) for node in external]
        if any(nest.chunks > 1 for nest, _ in launches[stage]):
            lines.append("if _sleepers: _wake()")
        lines.append(f"if _stretch{stage}(_workspace, {', '.join(args)}): raise OtherPath")
        lines += exporting[stage] + writer.release(call)

    def result(position: int, x: Value) -> str:
        if position not in partition.outputs:
            return writer.output(x)
        array = outputs[partition.outputs[position]]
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
    uses_numpy = any(call.dtype is not None for call in calls)
    same_layouts = driver().function("same_layouts", _layouts(program))
    return Body(writer, lines, results, scratch, make_scratch, uses_numpy, same_layouts)


def _view(x: Access, memory: Memory) -> Function:
    """What makes the array through which NumPy code sees `x`, in any run's workspace."""
    shape, dtype = x.shape, x.dtype  # the function must not keep the graph alive
    offset = memory.offsets[memory.owner(x.node)] + x.offset * dtype.itemsize
    strides = [stride * dtype.itemsize for stride in x.strides]
    return lambda workspace: np.ndarray(shape, dtype, workspace, offset, strides)


def _layouts(program: Program) -> list[int]:
    table = []
    for x in program.inputs:
        if x.kind is np.ndarray:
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


def _table(stretch: list[Launch], external: list[IRNode], memory: Memory, code: Codes) -> list[int]:
    """A stretch as driver.ll reads it. Argument 0 is the workspace."""
    work = sum(math.prod(nest.loops + nest.summed) for nest, _ in stretch)
    are_arrays = [node.kind != ir.SOURCE or node.data.kind is np.ndarray for node in external]
    table: list[int] = [work >= RELEASE_GIL_FROM, True, *are_arrays]
    argument = {node: k for k, node in enumerate(external, 1)}
    for nest, slots in stretch:
        table += [code[nest].address, nest.chunks, 3 + 2 * len(slots)]
        for node, offset in slots:
            owner = memory.owner(node)
            start = memory.offsets.get(owner, 0) + offset * node.dtype.itemsize
            table += [argument.get(owner, 0), start]
    return [*table, 0]
