"""Running one recorded operation by itself, and naming it and its inputs."""

from dataclasses import replace

import numpy as np

from ..core.careful.edges import gradients, used_elements
from ..core.graph import Array, Node


def _alone(node: Node, position: int) -> list[Node]:
    """A graph of a copy of `node`, followed by a new parent for one input."""
    parent = Node()
    parents = [parent if k == position else None for k in range(len(node.inputs))]
    return [replace(node, parents=parents), parent]


def share(node: Node, position: int, g: Array) -> Array:
    """What `node` sends back to one input, with the engine's conventions for zero and infinity."""
    order = _alone(node, position)
    found = gradients(order, np.asarray(g, node.out.dtype)[()], {order[1]})
    return np.asarray(found.get(order[1], np.zeros(node.inputs[position].shape)))


def sources(node: Node, position: int, elements: Array) -> Array:
    """The elements of one input that these `elements` of the output are computed from."""
    order = _alone(node, position)
    used = used_elements(order, np.asarray(elements))
    return np.broadcast_to(used.get(order[1], False), node.inputs[position].shape)


def name_of(node: Node) -> str:
    return node.op.name if node.op else "parameter"


def is_solution(node: Node) -> bool:
    return node.op is not None and node.op.approximate


def input_name(node: Node, position: int) -> str:
    if len(node.inputs) == 1:
        return "input"
    ordinals = ("first", "second", "third")
    return f"{ordinals[position]} input" if position < 3 else f"input number {position + 1}"
