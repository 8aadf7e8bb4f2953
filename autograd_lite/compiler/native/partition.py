"""Splitting a program into native stretches, and the NumPy calls that run between them."""

from collections import defaultdict
from collections.abc import Mapping

from ..program import CONSTANT, INPUT, Program, Value, is_part, uniform
from . import ir
from .graph import Graph
from .ir import Access, Ints, IRNode, packed_strides, squeeze, whole
from .lower import Lowering, NoNativeForm, dtype_of, is_supported, is_view, lower, require


class Partition:
    """Stage k is the NumPy calls `in_numpy[k]`, and then the nodes whose stage is k.

    `strides` is for inputs that lie in other native code's memory, as in Routine.
    """

    def __init__(self, program: Program, strides: Mapping[Value, Ints] | None = None) -> None:
        self.graph = Graph()
        self.in_numpy: dict[int, list[Value]] = defaultdict(list)
        self.without_form: list[Value] = []  # those of them that are no views made for their sake
        self.exports: dict[Value, Access] = {}  # native results that NumPy calls read
        self.outputs: dict[int, IRNode] = {}  # the program's outputs that native code writes
        self._native: dict[Value, Access] = {}
        self._tuples: dict[Value, tuple[Access, ...]] = {}  # of calls with several results
        self._sources: dict[Value, Access] = {}
        self._stage: dict[Value, int] = {}  # of the values that NumPy code has
        self._strides, self._lowering = strides or {}, Lowering(self.graph, self.operand)
        for call in program.calls:
            self.add(call)
        for position, value in enumerate(program.outputs):
            if value in self._native or (strides is not None and not self.in_numpy):
                self.outputs[position] = self._own_memory(self.operand(value).squeezed())

    def add(self, call: Value) -> None:
        if is_part(call) and call.args[0] in self._tuples:
            self._native[call] = self._tuples[call.args[0]][call.args[1]]
            return
        try:
            # Python's own integers may be of any size.
            held = (
                x in self._native or x in self._strides or x.kind is not int
                for x in call.operands()
            )
            require(any(held) or not call.operands())
            result = self.lower(self._lowering, call)
        except NoNativeForm:
            self._run_in_numpy(call)
        else:
            if isinstance(result, Access):
                assert (result.shape, result.dtype) == (call.shape, dtype_of(call))
                self._native[call] = result
            elif result is not None:
                self._tuples[call] = result

    def lower(self, lowering: Lowering, call: Value) -> Access | tuple[Access, ...] | None:
        return lower(lowering, call)

    def operand(self, value: Value) -> Access:
        if value in self._native:
            return self._native[value]
        if value not in self._sources:
            self._sources[value] = self._source(value)
        return self._sources[value]

    def _source(self, value: Value) -> Access:
        dtype = dtype_of(value)
        require(is_supported(dtype))
        if (number := uniform(value)) is not None:
            return self.graph.literal(number, dtype).broadcast(value.shape)
        shape = squeeze(value.shape)
        strides = self._strides.get(value) or packed_strides(shape)
        if is_used_in_place(value):
            axes = zip(value.data, value.shape, strict=True)
            strides = tuple(stride // dtype.itemsize for stride, n in axes if n != 1)
        stage = self._stage.get(value, 0)
        node = self.graph.add(ir.SOURCE, shape, dtype, data=value, strides=strides, stage=stage)
        return whole(node, value.shape)

    def _run_in_numpy(self, call: Value) -> None:
        self._stage[call] = stage = max(map(self._stage_in_numpy, call.operands()), default=0)
        self.in_numpy[stage].append(call)
        self.without_form.append(call)

    def _stage_in_numpy(self, value: Value) -> int:
        """Make `value` available to NumPy code, and say from which stage on it is."""
        views = []
        while value not in self._stage and value in self._native and is_view(value):
            views.append(value)
            value = value.args[0]
        if value not in self._stage and value.function not in (INPUT, CONSTANT):
            x = self.graph.in_memory(self._native[value])
            root = x.node.operands[0].node if x.node.kind == ir.ALIAS else x.node
            if root.kind in (ir.SOURCE, ir.ALIAS):
                x = self.graph.copy(x)
            self.exports[value] = x
            self._stage[value] = x.node.stage + 1
        stage = self._stage.get(value, 0)
        for view in reversed(views):
            self._stage[view] = stage
            self.in_numpy[stage].append(view)
        return stage

    def _own_memory(self, x: Access) -> IRNode:
        """A node that holds `x` in C order, and is no other output."""
        node = x.node
        computed = node.kind in (ir.MAP, ir.REDUCE, ir.CONTRACT, ir.UPDATE)
        is_shared = node in self.outputs.values()
        is_shared |= any(node is y.node.storage for y in self.exports.values())
        in_c_order = x.is_whole and node.strides == packed_strides(node.shape)
        if is_shared or not (computed and in_c_order):
            node = self.graph.copy(x, range(len(x.shape))).node
        node.stored = True
        return node


def is_used_in_place(value: Value) -> bool:
    """Whether native code follows this array's own strides, which guards hold fixed."""
    is_array_input = value.function == INPUT and value.data is not None
    return is_array_input and not any(stride % value.dtype.itemsize for stride in value.data)
