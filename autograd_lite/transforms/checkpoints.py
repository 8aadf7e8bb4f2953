"""Gradient checkpointing: keep the list of a function's operations, and let go of their results.

Backward plays that list again. The function itself is never called a second time, so its random
draws, its side effects and whatever it reads that changes later need no special care.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np

from ..core.complexes import projected
from ..core.graph import Array, P, T, inspecting, recording, serials
from ..core.mutation.drafts import has_values
from ..core.mutation.indexing import read
from ..core.mutation.views import owner_of
from ..core.mutation.writes import replace_value
from ..core.tensor import Tensor, is_tracked, node_of, values_of, wrap
from ..core.trees import Tree, leaves
from .derivatives import joined
from .regions import Region


def checkpoint(f: Callable[P, T]) -> Callable[P, T]:
    """`f`, with the same results and gradients, but its intermediates are not kept for backward.

    Backward computes them again, one call's worth at a time. So make `f` about √n steps of a
    loop of n. It may take and return anything, close over parameters, and draw random numbers.

        hundred_steps = ag.checkpoint(lambda h: run(h, steps=100))
        for _ in range(100):
            h = hundred_steps(h)
    """
    if not callable(f):
        raise TypeError(
            f"checkpoint takes a function, but got {f!r}. Write ag.checkpoint(f)(x), not "
            "ag.checkpoint(f(x))."
        )

    @functools.wraps(f, updated=())
    def checkpointed(*args: P.args, **settings: P.kwargs) -> T:
        if not recording.get() or inspecting.get():
            return f(*args, **settings)
        for x in leaves((args, settings)):
            values_of(x)  # ends a draft, whose nodes hold no values
        start = next(serials)
        result = f(*args, **settings)
        _give_one_node(result, start)
        return result

    return checkpointed


def _give_one_node(result: Tree, start: int) -> None:
    """Put `result`'s tensors on one node, in place of all those recorded since `start`."""
    parts = [x for x in leaves(result) if is_tracked(x)]
    owners = dict.fromkeys(map(owner_of, parts))
    outputs = [x for x in owners if (node := node_of(x)) and node.serial > start and node.inputs]
    if not outputs:
        return
    flat = joined(outputs)
    value, root = values_of(flat), node_of(flat)
    assert root is not None
    node, caller = Region.node_for("checkpoint", root, start), sys._getframe(2)
    if not all(map(has_values, node.inputs)):  # f reads an outer tensor that is being filled
        return
    node.out, node.code, node.offset = value, caller.f_code, caller.f_lasti
    whole = wrap(value, node)
    for x, piece in zip(outputs, _split(whole, outputs), strict=True):
        # A new array object tells views that they have to be taken again.
        value = values_of(piece)
        replace_value(x, value[...] if piece.ndim else value, node_of(piece))
    for x in parts:
        values_of(x)


def _split(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    if len(like) == 1:
        return [flat]
    pieces: list[Array] = []
    start = 0
    for x in like:
        if isinstance(values_of(x), np.ndarray):
            piece = read(flat, (slice(start, start + x.size),)).reshape(x.shape)
        else:
            piece = read(flat, (start,))
        pieces.append(np.copy(projected(piece, x.dtype)))  # so that no piece holds them all
        start += x.size
    return pieces
