"""Operations with several results.

The graph holds the results end to end in one flat array, so nothing that reads it has to know
about tuples. The node's memo is the tuple itself, which tells where each result lies.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.complexes import TAKES_COMPLEX, projected, require_real
from ..core.graph import Array, Function, Operation
from ..core.mutation.snapshots import snapshot
from ..core.record import operation, recorded
from ..core.table import OPERATIONS
from ..core.tensor import Tensor, is_tracked, node_of, values_of, wrap
from ..core.trees import mapped


def _output_rule(g: Array, out: Array, flat: Array, start: int, shape: tuple[int, ...]) -> Array:
    before, after = np.zeros(start, g.dtype), np.zeros(flat.size - start - g.size, g.dtype)
    return np.concatenate([before, g.ravel(), after])


@operation(_output_rule, rearranges=True, unpacks=True)
def _output(flat: Array, start: int, shape: tuple[int, ...]) -> Array:
    return flat[start : start + math.prod(shape)].reshape(shape)[()]


def unpack(flat: Array, like: Array, gradient: bool = False) -> Array:
    """`flat`, cut into pieces `like` those of a tuple. Integers take no room in it."""
    if like is None:
        return flat
    parts, start = [], 0
    mixed = len({part.dtype for part in like if part.dtype.kind in "fc"}) > 1
    for part in like:
        if part.dtype.kind in "fc":
            piece = _output(flat, start=start, shape=part.shape)
            parts.append(projected(piece, part.dtype) if mixed else piece)
            start += part.size
        else:
            parts.append(np.zeros(part.shape) if gradient else np.copy(part)[()])
    return getattr(like, "_make", tuple)(parts)


def packed(
    name: str, forward: Function, rules: Sequence[Function], joint: Function | None, **traits: Any
) -> Function:
    """Like `recorded`, for a `forward` that may return a tuple."""

    def unpacking(rule: Function) -> Function:
        def on_parts(g: Array, out: Array, /, *inputs: Array, **settings: object) -> Array:
            like = inputs[-1]  # the memo
            return rule(unpack(g, like, True), unpack(out, like), *inputs[:-1], **settings)

        return on_parts

    def with_parts(*inputs: Array, **settings: object) -> tuple[Array, Array]:
        result = forward(*inputs, **settings)
        if not isinstance(result, tuple):
            return result, None
        floats = [part.ravel() for part in result if part.dtype.kind in "fc"]
        return np.concatenate(floats) if floats else np.zeros(0), result

    def flat(*inputs: Array, **settings: object) -> Array:
        return with_parts(*inputs, **settings)[0]

    rules, joint = list(map(unpacking, rules)), joint and unpacking(joint)
    op = Operation(name, flat, rules, joint, with_parts, packs=True, **traits)
    run = recorded(op)

    def call(*args: Array, **settings: object) -> Array:
        if not any(isinstance(arg, Tensor) for arg in args):
            return forward(*args, **settings)
        if not any(map(is_tracked, args)):
            if op.real_only:
                require_real(name, args)
            results = forward(*(snapshot(values_of(x), kept=False) for x in args), **settings)
            return mapped(lambda x: wrap(x) if x.dtype.kind in "fc" else x, results)
        result = run(*args, **settings)
        result = unpack(result, (node := node_of(result)) and node.memo)
        is_integer = isinstance(result, Tensor) and result.dtype.kind not in "fc"
        return np.copy(values_of(result))[()] if is_integer else result

    call.operation = op  # type: ignore[attr-defined]
    return call


def operation_with_outputs(rule: Function, **traits: Any) -> Callable[[Function], Function]:
    """Register a built-in operation that returns a tuple. Its rule gets `g` and `out` as tuples."""

    def register(forward: Function) -> Function:
        name = forward.__name__.lstrip("_")
        call = packed(
            name,
            forward,
            [rule],
            None,
            built_in=True,
            real_only=name not in TAKES_COMPLEX,
            **traits,
        )
        OPERATIONS[name] = call.operation  # type: ignore[attr-defined]
        return functools.update_wrapper(call, forward, updated=())

    return register
