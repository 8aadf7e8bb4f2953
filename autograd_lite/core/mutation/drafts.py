"""Filling a tensor piece by piece, in time that follows the size of the pieces.

If each write copied the array, a loop that fills n rows would take n² steps. So after its first
write, a large tensor takes the next ones in place, in a buffer that nothing else holds. The nodes
of those writes cannot hold that buffer, which goes on changing. They hold a blank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..graph import Array, Node

if TYPE_CHECKING:
    from ..tensor import Tensor

DRAFT_FROM_SIZE = 1024  # smaller arrays are simply copied at each write


class Blank(np.ndarray[Any, Any]):
    """The shape and dtype of a buffer, without its values."""


def _blank_like(buffer: Array) -> Blank:
    return np.broadcast_to(np.zeros((), buffer.dtype), buffer.shape).view(Blank)


def has_values(x: Array) -> bool:
    """False for what a node holds in place of a draft's buffer."""
    return type(x) is not Blank


class Draft:
    """The link of a tensor that is being filled. Any use but indexing ends it."""

    def __init__(self, buffer: Array) -> None:
        self.blank = _blank_like(buffer)

    def settle(self, tensor: Tensor) -> None:
        tensor._link = None
        if tensor._node is not None and tensor._node.op is not None:
            tensor._node.out = tensor._value


def restore_values(order: Sequence[Node]) -> None:
    """Compute again the values that drafts did not keep, for code that reads every node's."""
    for node in reversed(order):
        if node.inputs and node.op is not None:
            for position, parent in enumerate(node.parents):
                if parent is not None and type(node.inputs[position]) is Blank:
                    node.inputs[position] = parent.out
            if type(node.out) is Blank:
                node.run()


def run_in_place(node: Node) -> None:
    """`node.run()`, for a read of a draft or a write to one that is being played again."""
    assert node.op is not None
    if len(node.inputs) == 1:
        node.out = node.run().out.copy("K")
    else:
        node.out = node.op.forward(*node.inputs, **node.settings | {"reuse": True})
    node.inputs[-1] = _blank_like(node.inputs[-1])
