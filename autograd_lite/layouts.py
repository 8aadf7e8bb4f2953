"""Recognising a user's array in a constant that was padded, reshaped or turned on its way in.

Only operations on tracked tensors are recorded. So when `np.pad` pads a plain image, the graph
holds the padded array alone, and its entry [1, 1] is the user's [0, 0].
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .core.graph import Array, Node, Shape
from .nn.recurrent import Cell


class Layout(NamedTuple):
    """`function` made the constant from the user's array, and `undo` gives that array again."""

    function: str
    undo: Callable[[Array], Array]

    def source_entry(self, shape: Shape, index: Shape) -> Shape | None:
        """Where the user has the entry `index` of a constant of `shape`. None for padding."""
        marked = np.zeros(shape, bool)
        marked[index] = True
        found = np.argwhere(self.undo(marked))
        return tuple(found[0].tolist()) if len(found) else None


def layouts(x: Array, shape: Shape) -> Iterator[Layout]:
    """The ways in which `x` could have been made from an array of `shape`."""
    if x.ndim == len(shape) <= 4 and math.prod(shape) == x.size:
        _, *reorderings = itertools.permutations(range(x.ndim))
        for axes in reorderings:
            if x.transpose(axes).shape == shape:
                yield Layout("transpose", partial(np.transpose, axes=axes))
    if shape != x.shape and shape and math.prod(shape) == x.size:
        yield Layout("reshape", lambda a: a.reshape(shape))
    if x.ndim >= len(shape) >= 2 and math.prod(shape[:-2]) == math.prod(x.shape[:-2]):
        extra = [outer - inner for outer, inner in zip(x.shape[-2:], shape[-2:], strict=True)]
        if min(extra) >= 0 and any(extra):
            rows, columns = (
                slice(e // 2, e // 2 + n) for e, n in zip(extra, shape[-2:], strict=True)
            )
            if np.count_nonzero(x[..., rows, columns]) == np.count_nonzero(x):
                yield Layout("pad", lambda a: a[..., rows, columns].reshape(shape))


def is_steps_first(node: Node, position: int) -> bool:
    """Whether a recurrent layer has turned the user's sequences round to make this input."""
    is_cell = node.block is not None and isinstance(node.block[0], Cell)
    return position == 0 and is_cell and np.ndim(node.inputs[position]) == 3
