"""`checkpoint`: one node, with its rule, in place of all that a call recorded."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import all_finite, same_bits
from ..core.functional import grad
from ..core.graph import (
    Array,
    Function,
    Node,
    Operation,
    observer,
    recording,
    serials,
    setting,
    source_node,
)
from ..core.sweep import sweep
from ..core.tensor import Tensor, is_tracked, values_of, wrap
from ..core.trees import leaves
from ..ops.indexing import Blank, read
from ..ops.views import View
from .tape import Tape


def checkpoint(f: Function) -> Function:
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
    def checkpointed(*args: Any, **settings: Any) -> Any:
        # find_nan has to see the operation at fault, and not one that stands for many.
        if not recording.get() or observer.get() is not None:
            return f(*args, **settings)
        for x in leaves((args, settings)):
            values_of(x)  # ends a draft, whose nodes hold no values
        start = next(serials)
        result = f(*args, **settings)
        _give_one_node(result, start)
        return result

    return checkpointed


def _owner(x: Tensor) -> Tensor:
    """The tensor that `x` is a view of, if anything else holds that; or else `x`, cut loose."""
    link = x._link
    if type(link) is not View:
        return x
    x._current()
    root = weakref.ref(link.root)
    del link.root
    if (owner := root()) is None:
        x._link = None
        return x
    link.root = owner
    return owner


def _give_one_node(result: Any, start: int) -> None:
    """Put `result`'s tensors on one node, in place of all those recorded since `start`."""
    parts = [x for x in leaves(result) if is_tracked(x)]
    made: dict[int, Any] = {id(x): x for x in map(_owner, parts)}
    made = {
        key: x for key, x in made.items() if x._node and x._node.serial > start and x._node.inputs
    }
    if not made:
        return
    outputs = list(made.values())
    joined: Any = outputs[0] if len(made) == 1 else np.concatenate([x.ravel() for x in outputs])
    value, tape = joined._current(), Tape()
    inputs, parents, constants = tape.record(joined._node, start)
    if any(type(x) is Blank for x in inputs):  # f reads an outer tensor that is being filled
        return

    node, caller = source_node(CHECKPOINT, value), sys._getframe(2)
    node.inputs, node.parents, node.code, node.offset = (
        inputs,
        parents,
        caller.f_code,
        caller.f_lasti,
    )
    node.settings = {"_tape": tape, "_constants": constants, "_used": None}
    whole = wrap(value, node)
    pieces = [whole] if len(outputs) == 1 else _split(whole, outputs)
    for x, piece in zip(outputs, pieces, strict=True):
        # A new array object tells views that they have to be taken again.
        x._write(piece._value[...] if piece.ndim else piece._value, piece._node)
    for x in parts:
        x._current()


def _split(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces, start = [], 0
    for x in like:
        if isinstance(x._value, np.ndarray):
            piece = read(flat, (slice(start, start + x.size),)).reshape(x.shape)
        else:
            piece = read(flat, (start,))
        pieces.append(piece.astype(x.dtype))  # a copy, so that one piece does not hold them all
        start += x.size
    return pieces


def _forward(*inputs: Array, _tape: Tape, _constants: Any, _used: Any) -> Array:
    return _tape.play(inputs, [None] * len(inputs), _constants)[-1].out


def _rule(g: Any, out: Any, *inputs: Any, _tape: Tape, _constants: Any, _used: Any) -> Any:
    # Only the careful sweep sets `_used`, and it passes trial values that need not belong together.
    must_match = None if _tape.trusted or _used is not None else values_of(out)

    def played(values: Sequence[Array], parents: Sequence[Any]) -> list[Node]:
        nodes = _tape.play(values, parents, _constants)
        if must_match is not None and not same_bits(nodes[-1].out, must_match):
            raise RuntimeError(
                "A primitive inside ag.checkpoint gave another result when it was run again.\n"
                "Pass it all that it reads as arguments, random numbers included."
            )
        return nodes

    if not any(isinstance(x, Tensor) for x in (g, *inputs)):
        sources = [source_node() for _ in inputs]
        found = sweep([*played(inputs, sources)[::-1], *sources], g, set(sources))
        if all(map(all_finite, found.values())):
            return [found.get(source) for source in sources]

    def weighed(variables: Sequence[Tensor], weights: Tensor) -> Any:
        last = played([x._value for x in variables], [x._node for x in variables])[-1]
        result = wrap(last.out, last)
        return np.sum((result if _used is None else np.where(_used, result, 0)) * weights)

    # `g` is a variable too: a zero in it may be a slope that a pole cancels, and no constant.
    with setting(observer, None):
        return grad(weighed, (0, 1))(list(inputs), g)[0]


CHECKPOINT = Operation("checkpoint", _forward, joint=_rule)
