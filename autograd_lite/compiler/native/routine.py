"""A routine: a piece of a program that is planned once, and then runs on one memory after another.

The body of a scan is one, and so is each passage of a long program (tape/).
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from ..program import CONSTANT, Loop, Program, Value
from . import ir
from .ir import BOOL, BYTE, Access, Ints, IRNode, memory_order, squeeze, whole
from .lower import Lowering, NoNativeForm, dtype_of, is_supported, require
from .lower.views import sliced
from .partition import Partition
from .plan import Buffer, Plan, Repeat


class WithLoops(Partition):
    def lower(self, lowering: Lowering, call: Value) -> Access | tuple[Access, ...] | None:
        if type(call.function) is Loop:
            return _loop(lowering, call.function, call.args)
        return super().lower(lowering, call)


class NeedsNumPy(NoNativeForm):
    def __init__(self, calls: Sequence[Value]) -> None:
        self.calls = calls


class Routine:
    """Its `plan` uses the buffers `inputs`, `constants`, `packed` and `outputs`.

    `strides` says how each input lies, in elements and without the axes of length 1. The first
    `states` inputs may be overwritten, and the output in the same position may be left there.
    A product that wants one of the `fixed` inputs in another order leaves the copy to the caller.
    `write` is a last call, which changes an input.
    """

    def __init__(
        self,
        program: Program,
        strides: Mapping[Value, Ints],
        states: int = 0,
        fixed: Container[Value] = (),
        write: Value | None = None,
    ) -> None:
        partition = WithLoops(program, strides)
        if write is not None:
            partition.add(write)
        if partition.in_numpy:
            raise NeedsNumPy(partition.without_form)
        self.inputs = [partition.operand(x).node for x in program.inputs]
        nodes = partition.graph.nodes
        self.constants = [x for x in nodes if x.kind == ir.SOURCE and x.data.function == CONSTANT]
        self.packed: dict[IRNode, Access] = {}
        for copy in (x.node for x in partition.graph.packed.values()):
            original = copy.operands[0]
            if original.node.kind == ir.SOURCE and original.node.data in fixed:
                self.packed[copy], copy.kind, copy.operands = original, ir.SOURCE, ()
        results = list(partition.outputs.values())
        written = [] if write is None else [partition.operand(write).node]
        heirs = dict(zip(self.inputs[:states], results, strict=False))
        self.plan = Plan(nodes, results + written, (), heirs)
        self.outputs = list(map(self.plan.memory.owner, results))


def _loop(lowering: Lowering, loop: Loop, args: Sequence[object]) -> tuple[Access, ...]:
    graph, body, turns = lowering.graph, loop.body, loop.turns
    require(all(x.size and is_supported(dtype_of(x)) for x in (*body.inputs, *body.outputs)))
    first, direction = (turns - 1, -1) if loop.backwards else (0, 1)
    given: list[Access] = []
    steps: list[int] = []  # in bytes, from one turn to the next
    for k, (arg, value) in enumerate(zip(args, body.inputs, strict=True)):
        x, is_row = lowering.array(arg, dtype_of(value)), 0 <= k - loop.states < loop.rows
        x = graph.copy(x, range(len(squeeze(x.shape)))) if k < loop.states else graph.in_memory(x)
        steps.append(direction * x.strides[0] * x.dtype.itemsize if is_row else 0)
        given.append((sliced(x, (first,)) if is_row else x).squeezed())
    strides = {value: x.strides for value, x in zip(body.inputs, given, strict=True)}
    routine = Routine(body, strides, loop.states, body.inputs[loop.states + loop.rows :])

    # For each of the routine's buffers: its memory at the first turn, and where it is at the next.
    memory: dict[Buffer, Access] = dict(zip(routine.inputs, given, strict=True))
    moves = {node: (node, step) for node, step in zip(routine.inputs, steps, strict=True) if step}
    results = []
    for k, (node, value) in enumerate(zip(routine.outputs, body.outputs, strict=True)):
        shape = value.shape if k < loop.states else (turns, *value.shape)
        x = whole(graph.add(ir.EMPTY, squeeze(shape), node.dtype), shape)
        if k >= loop.states:
            memory[node] = sliced(x, (first,))
            moves[node] = node, direction * x.strides[0] * x.dtype.itemsize
        elif node is routine.inputs[k]:
            x = given[k]
        else:  # the old state and the new one change places
            state = routine.inputs[k]
            memory[node], moves[node], moves[state] = x, (state, 0), (node, 0)
            x = x if turns % 2 else given[k]
        results.append((x.node, shape))
    memory |= {node: lowering.array(node.data) for node in routine.constants}
    for node, x in routine.packed.items():
        original = memory[x.node].through(x.shape, x.moves, x.offsets)
        memory[node] = graph.copy(original, memory_order(node.strides))
    memory[None] = whole(graph.add(ir.EMPTY, (routine.plan.memory.size + 1,), BYTE))

    buffers: list[Buffer] = list(dict.fromkeys([*moves, None, *memory]))
    places = [(buffers.index(node), step) for node, step in moves.values()] or [(0, 0)]
    repeat = Repeat(routine.plan.launches(unroll=True), buffers, turns, places)
    done = whole(graph.add(ir.LOOP, (), BOOL, [memory[x] for x in buffers], data=repeat))
    return tuple(
        whole(graph.add(ir.RESULT, node.shape, node.dtype, [whole(node), done]), shape)
        for node, shape in results
    )
