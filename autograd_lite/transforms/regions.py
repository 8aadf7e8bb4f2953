"""A region: one operation that stands for a piece of graph, which it keeps without its arrays.

Its forward plays the piece again, and its rule plays it and sweeps back through it. Both work on
arrays, on tensors and on stand-ins, so a region has derivatives of any order, and compiles.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import all_finite
from ..core.careful.edges import as_recorded
from ..core.complexes import conj
from ..core.graph import (
    Array,
    Function,
    Node,
    Operation,
    Settings,
    history,
    observer,
    serials,
    setting,
)
from ..core.mutation.drafts import has_values, run_in_place
from ..core.mutation.snapshots import SHARE_FROM_BYTES, same_bits
from ..core.standin import StandIn, is_concrete
from ..core.sweep import sweep
from ..core.tensor import Tensor, as_tensors, node_of, values_of, wrap
from ..core.trees import key_of
from .derivatives import ARGUMENT, as_constants, grad
from .forward import push

PACK_FROM_SIZE = 256  # a smaller mask is not worth packing into bits
_NOT_REPEATABLE = (
    "A primitive inside ag.checkpoint gave another result when it was run again.\n"
    "Pass it all that it reads as arguments, random numbers included."
)


class Call(NamedTuple):
    """What equal uses of an operation have in common."""

    op: Operation
    settings: Settings
    arity: int
    is_on_draft: bool


class Region:
    """The operations behind `root` since the serial `start`, at about 20 bytes each.

    `wiring` has an entry for each input of each call: 0 for the next constant, -k for input k of
    the whole region, and k for the result of call k. Both count from 1.
    """

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.wiring = array("i")
        self.constants: list[Array] = []
        self.is_pure = True

    @classmethod
    def node_for(cls, name: str, root: Node, start: int) -> Node:
        """One node in place of `root` and those of its history that were made after `start`."""
        order = [node for node in reversed(history(root, start)) if node.inputs]
        region = cls()
        inputs, parents = region.take_in(order)
        op = Operation(name, region.forward, joint=region.rule, push=region.push, takes_used=True)
        op.built_in = region.is_pure
        op.hidden_size = max([node.out.size + node.op.hidden_size for node in order])  # type: ignore[union-attr]
        return Node(op, root.out, inputs, parents)

    def take_in(self, order: list[Node]) -> tuple[list[Array], list[Node]]:
        """Keep the calls of these nodes. Returns the inputs from outside, and their nodes."""
        numbers = {node: number for number, node in enumerate(order, 1)}
        outer: dict[tuple[Node, int], int] = {}
        inputs, parents, wiring = [], [], []
        known_calls: dict[object, Call] = {}
        known_arrays: dict[object, Array] = {}
        for node in order:
            for x, parent in zip(node.inputs, node.parents):  # noqa: B905 (the hot path)
                if parent is None:
                    wiring.append(0)
                    self.constants.append(_compact(x, known_arrays) if is_concrete(x) else x)
                elif parent in numbers:
                    wiring.append(numbers[parent])
                else:
                    key = parent, id(x)  # a parameter may be updated between two of its uses
                    if key not in outer:
                        inputs.append(x)
                        parents.append(parent)
                        outer[key] = -len(inputs)
                    wiring.append(outer[key])
            assert node.op is not None
            facts = len(node.inputs), not has_values(node.inputs[-1])
            kind = node.op, facts, key_of(node.settings) if node.settings else 0
            if kind not in known_calls:
                known_calls[kind] = Call(node.op, node.settings, *facts)
            self.calls.append(known_calls[kind])
        self.wiring = array("i", wiring)
        self.is_pure = all(call.op.built_in for call in known_calls.values())
        return inputs, parents

    def play(self, inputs: Sequence[Array], parents: Sequence[Node | None]) -> list[Node]:
        """The nodes again, oldest first, for these inputs and their nodes."""
        # The compiler keeps only the first of two equal calls, and with it the arrays that a
        # region is there to let go of. `+x` is another value to it, and so is all that follows.
        inputs = [+x if isinstance(x, StandIn) else x for x in inputs]
        room: list[Array] = [None] * (1 + len(self.calls))  # laid out so that a wire is an index
        values: list[Array] = [*room, *inputs[::-1]]
        nodes: list[Array] = [*room, *parents[::-1]]
        wiring, start = self.wiring.tolist(), 0
        constant = (x.unpacked() if type(x) is Mask else x for x in self.constants).__next__
        for number, (op, settings, arity, is_on_draft) in enumerate(self.calls, 1):
            own, sources = [], []
            for wire in wiring[start : start + arity]:
                own.append(values[wire] if wire else constant())
                sources.append(nodes[wire])
            start += arity
            node = nodes[number] = Node(op, None, own, sources, settings, None, next(serials))
            run_in_place(node) if is_on_draft else node.run()
            values[number] = node.out
        return nodes[1 : len(self.calls) + 1]

    def forward(self, *inputs: Array) -> Array:
        return self.play(inputs, [None] * len(inputs))[-1].out

    def push(self, tangents: Sequence[Array], out: Array, *inputs: Array) -> Array:
        values = list(map(values_of, inputs))
        sources = [
            Node(ARGUMENT, x, [x], [node_of(t)]) for x, t in zip(values, inputs, strict=True)
        ]
        order = self.play(values, sources)[::-1]
        if not self.is_pure and not same_bits(order[0].out, values_of(out)):
            raise RuntimeError(_NOT_REPEATABLE)
        lift: Function = as_recorded
        if isinstance(out, Tensor):
            lift = as_tensors if node_of(out) else as_constants
        given = dict(zip(sources, tangents, strict=True))
        return push(order, given, order[:1], lift).get(order[0])

    def rule(self, g: Array, out: Array, *inputs: Array, used: Array = None) -> list[Array]:
        # The careful sweep, which sets `used`, passes trial values that need not belong together.
        must_match = None if self.is_pure or used is not None else values_of(out)

        def played(values: Sequence[Array], parents: Sequence[Node | None]) -> list[Node]:
            nodes = self.play(values, parents)
            if must_match is not None and not same_bits(nodes[-1].out, must_match):
                raise RuntimeError(_NOT_REPEATABLE)
            return nodes

        if not any(isinstance(x, Tensor) for x in (g, *inputs)):
            sources = [Node() for _ in inputs]
            found = sweep([*played(inputs, sources)[::-1], *sources], g, set(sources))
            if all(map(all_finite, found.values())):
                return [found.get(source) for source in sources]

        def weighed(variables: Sequence[Tensor], weights: Tensor) -> Array:
            last = played(list(map(values_of, variables)), list(map(node_of, variables)))[-1]
            result = wrap(last.out, last)
            return np.sum((result if used is None else np.where(used, result, 0)) * weights).real

        # `g` is a variable too: a zero in it may be a slope that a pole cancels, and no constant.
        with setting(observer, None):
            return list(map(conj, grad(weighed, (0, 1))(list(inputs), g)[0]))  # as a sweep has them


def region_of(node: Node) -> Region | None:
    """The region that `node` stands for, if any."""
    region = getattr(node.op and node.op.forward, "__self__", None)
    return region if type(region) is Region else None


class Mask:
    """An array of zeros and one other value, as dropout makes, at one bit an entry."""

    def __init__(self, x: Array) -> None:
        self.value, self.shape, self.bits = x.max(), x.shape, np.packbits(x != 0)

    def unpacked(self) -> Array:
        ones = np.unpackbits(self.bits, count=np.prod(self.shape)).view(bool)
        return ones.reshape(self.shape) * self.value


def _compact(x: Array, known: dict[object, Array]) -> Array:
    """What to keep of a constant. Large ones that repeat share a snapshot already."""
    key = (x.dtype, x.shape, x.strides, x.tobytes()) if x.nbytes < SHARE_FROM_BYTES else id(x)
    if key not in known:
        known[key] = x
        may_be_mask = x.size >= PACK_FROM_SIZE and x.flags.c_contiguous
        if may_be_mask and len({0, *x.flat[:16].tolist()}) <= 2:
            mask = Mask(x)
            if np.isfinite(mask.value) and same_bits(mask.unpacked(), x):
                known[key] = mask
    return known[key]
