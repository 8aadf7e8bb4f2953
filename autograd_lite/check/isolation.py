"""Running one recorded operation by itself, and naming it and its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.careful.edges import gradients, used_elements
from ..core.complexes import from_sides, is_complex, side_by_side
from ..core.graph import Array, Node, Operation


def alone(node: Node, positions: Sequence[int]) -> list[Node]:
    """A graph of a copy of `node`, followed by a new parent for each of `positions`."""
    parents = [Node() if k in positions else None for k in range(len(node.inputs))]
    return [replace(node, parents=parents), *filter(None, parents)]


def share(node: Node, position: int, g: Array) -> Array:
    """What `node` sends back to one input, with the engine's conventions for zero and infinity."""
    order = alone(node, [position])
    found = gradients(order, np.asarray(g, node.out.dtype)[()], {order[1]})
    return np.asarray(found.get(order[1], np.zeros(node.inputs[position].shape)))


def sources(node: Node, position: int, elements: Array) -> Array:
    """The elements of one input that these `elements` of the output are computed from."""
    order = alone(node, [position])
    used = used_elements(order, np.asarray(elements))
    return np.broadcast_to(used.get(order[1], False), node.inputs[position].shape)


def with_inputs(node: Node, inputs: Sequence[Array]) -> Node:
    """A copy of `node` as it would be on other inputs."""
    return replace(node, inputs=list(inputs)).run()


def in_real_terms(node: Node) -> Node:
    """`node`, with the two parts of each complex array along a last axis, as differences need."""
    if not any(map(is_complex, (node.out, *node.inputs))):
        return node

    def on(sides: Sequence[Array]) -> Node:
        pairs = zip(sides, node.inputs, strict=True)
        return with_inputs(node, [from_sides(x) if is_complex(old) else x for x, old in pairs])

    def rule(g: Array, out: Array, *sides: Array) -> list[Array]:
        inner, g = on(sides), from_sides(g) if is_complex(node.out) else g
        return [
            parent and side_by_side(share(inner, k, g)) for k, parent in enumerate(node.parents)
        ]

    op = Operation(name_of(node), lambda *sides: side_by_side(on(sides).out), joint=rule)
    return Node(op, side_by_side(node.out), list(map(side_by_side, node.inputs)), node.parents)


def name_of(node: Node) -> str:
    return node.op.name if node.op else "parameter"


def input_name(node: Node, position: int) -> str:
    if len(node.inputs) == 1:
        return "input"
    ordinals = ("first", "second", "third")
    return f"{ordinals[position]} input" if position < 3 else f"input number {position + 1}"
