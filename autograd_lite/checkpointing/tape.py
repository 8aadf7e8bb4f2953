"""A piece of the graph without its arrays, in a form that can be played again."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import SHARE_FROM_BYTES, same_bits
from ..core.graph import (
    NEW,
    Array,
    Node,
    Operation,
    by_serial,
    no_tensor,
    serials,
)
from ..core.primitive import Outputs
from ..core.table import OPERATIONS, built_in_name
from ..ops.indexing import Blank

PACK_FROM_SIZE = 256  # a smaller mask is not worth packing into bits
_GETITEM = OPERATIONS["getitem"]
_BY_VALUE = {int, bool, str, type(None), type(...), type}


class Tape:
    """Operations in the order that they ran, at about 20 bytes each.

    A step is an operation, its settings, its number of inputs, and whether it acts on a draft.
    `wiring` has an entry for each input of each step: 0 for the next constant, -k for input k of
    the whole tape, and k for the result of step k. Both count from 1.
    """

    def __init__(self) -> None:
        self.steps: list[tuple[Any, dict[str, Any], int, bool]] = []
        self.wiring = array("i")
        self.trusted = True  # whether it holds only built-in operations, which are pure

    def record(self, root: Node, start: int) -> tuple[list[Array], list[Node], list[Any]]:
        """Note the operations behind `root`. Returns the inputs, their nodes, and constants."""
        order, seen = [root], {root, None}
        for node in order:
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    if parent.serial > start and parent.inputs:  # type: ignore[union-attr]
                        order.append(parent)  # type: ignore[arg-type]
        order.sort(key=by_serial)

        numbers = {node: number for number, node in enumerate(order, 1)}
        outer: dict[Any, int] = {}
        inputs, parents, constants, wiring = [], [], [], []
        known_steps: dict[Any, Any] = {}
        known_arrays: dict[Any, Any] = {}
        for node in order:
            drafted = False
            for x, parent in zip(node.inputs, node.parents):  # noqa: B905 (the hot path)
                if type(x) is Blank:
                    drafted = True
                if parent is None:
                    wiring.append(0)
                    constants.append(_compact(x, known_arrays) if type(x) is np.ndarray else x)
                elif parent in numbers:
                    wiring.append(numbers[parent])
                else:
                    key = parent, id(x)  # a parameter may be updated between two of its uses
                    if key not in outer:
                        inputs.append(x)
                        parents.append(parent)
                        outer[key] = -len(inputs)
                    wiring.append(outer[key])
            # A memo holds intermediate results, which are what a tape is there to let go of.
            settings = {key: x for key, x in node.settings.items() if key != "_memo"}
            kind = node.op, len(node.inputs), drafted, _key(settings) if settings else 0
            if kind not in known_steps:
                known_steps[kind] = node.op, settings, len(node.inputs), drafted
            self.steps.append(known_steps[kind])
        self.wiring = array("i", wiring)
        self.trusted = all(
            settings["_tape"].trusted if "_tape" in settings else built_in_name(op)
            for op, settings, *_ in known_steps.values()
        )
        return inputs, parents, constants

    def play(self, inputs: Sequence[Array], parents: Sequence[Any], constants: Any) -> list[Node]:
        """The nodes again, oldest first, for these inputs and their nodes."""
        room: list[Any] = [None] * (1 + len(self.steps))  # laid out so that a wire is an index
        values, nodes = [*room, *inputs[::-1]], [*room, *parents[::-1]]
        wiring, start, new = self.wiring.tolist(), 0, object.__new__
        constant = (x.unpacked() if type(x) is Mask else x for x in constants).__next__
        for number, (op, settings, count, drafted) in enumerate(self.steps, 1):
            node, own = new(Node), []
            sources: list[Any] = []
            for wire in wiring[start : start + count]:
                own.append(values[wire] if wire else constant())
                sources.append(nodes[wire])
            start += count
            out = _on_draft(op, own, settings) if drafted else op.forward(*own, **settings)
            node.op, node.inputs, node.settings = op, own, settings
            node.out, node.parents, node.serial = out, sources, next(serials)
            node.stage, node.tensor, node.code = NEW, no_tensor, None
            values[number], nodes[number] = out, node
        return nodes[1 : len(self.steps) + 1]


def _on_draft(op: Operation, inputs: list[Array], settings: dict[str, Any]) -> Array:
    """Read or write a buffer that is filled in place. As in the engine, nodes hold a blank."""
    place = 0 if op is _GETITEM else 1
    buffer = inputs[place]
    if op is _GETITEM:
        out = buffer[settings["index"]].copy("K")
    else:
        out = op.forward(*inputs, **settings | {"reuse": True})
    inputs[place] = np.broadcast_to(np.zeros((), buffer.dtype), buffer.shape).view(Blank)
    return out


def _key(x: Any) -> Any:
    """Equal for settings that mean the same."""
    kind = type(x)
    if kind in _BY_VALUE or isinstance(x, np.dtype):
        return kind, x
    if kind is dict:
        return tuple([(name, _key(value)) for name, value in x.items()])
    if kind is tuple or kind is list:
        return kind, *map(_key, x)
    if kind is slice:
        return kind, *map(_key, (x.start, x.stop, x.step))
    if kind is float or isinstance(x, np.generic):
        return kind, repr(x)
    return None if kind is Outputs and x.parts is None else id(x)


class Mask:
    """An array of zeros and one other value, as dropout makes, at one bit an entry."""

    def __init__(self, x: Array) -> None:
        self.value, self.shape, self.bits = x.max(), x.shape, np.packbits(x != 0)

    def unpacked(self) -> Array:
        ones = np.unpackbits(self.bits, count=np.prod(self.shape)).view(bool)
        return ones.reshape(self.shape) * self.value


def _compact(x: Array, known: dict[Any, Any]) -> Any:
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
