"""Calls that copy, pick and place elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.careful.scatters import may_repeat_often
from ....core.careful.sums import longest_run
from ....core.mutation.indexing import assigned
from ....nn.convolution import windows
from ...program import CONSTANT, Value, values_in
from .. import ir
from ..ir import BOOL, INDEX, Access, Ints, memory_order, squeeze, whole
from .operands import Lowering, require
from .views import sliced, view

MASKED_SLICES_FROM = 2**12


def copy(lowering: Lowering, step: Value, x: Value, order: Any = None) -> Access:
    return lowering.graph.copy(lowering.array(x, step.dtype))


def reshape(lowering: Lowering, step: Value, x: Value, shape: Any = None) -> Access:
    require(step.function is np.reshape or shape is None)
    return lowering.graph.reshape(lowering.array(x, step.dtype), step.shape)


def _picked(lowering: Lowering, x: Access, index: tuple[Any, ...]) -> tuple[Access, Access | None]:
    """What `index` picks from `x`: an access, and for arrays of indices, how far on in memory
    each element lies. Those arrays must stand together."""
    graph = lowering.graph
    arrays = [k for k, part in enumerate(index) if type(part) is Value]
    simple = (int, slice, type(None), type(...), Value)
    require(
        all(type(part) in simple for part in index) and len(list(values_in(index))) == len(arrays)
    )
    if not arrays:
        return sliced(x, index), None
    for part in (index[k] for k in arrays):
        is_whole = part.dtype is not None and part.dtype.kind in "iu" and part.dtype != np.uint64
        require(is_whole or part.kind is int)
    fancy = [k for k, part in enumerate(index) if type(part) in (Value, int)]
    require(fancy[-1] - fancy[0] == len(fancy) - 1)
    first = sum(part is not ... for part in index[: fancy[0]])
    x = sliced(x, tuple(slice(None) if k in fancy else part for k, part in enumerate(index)))
    if any(part is ... for part in index[: fancy[0]]):
        first = len(x.shape) - len(index) + fancy[0]
    offset = graph.literal(0, INDEX)
    for axis, k in enumerate(fancy, first):
        part, n = index[k], x.shape[axis]
        place = lowering.array(part, INDEX)
        place = graph.map("where", graph.map("less", place, 0), graph.map("add", place, n), place)
        inside = graph.map("minimum", graph.map("maximum", place, 0), n - 1)
        graph.check(graph.map("equal", place, inside))
        offset = graph.map("add", offset, graph.map("multiply", inside, x.strides[axis]))
    after = range(first + len(fancy), len(x.shape))
    shape = (*x.shape[:first], *offset.shape, *(x.shape[k] for k in after))
    spread = [*[None] * first, *range(len(offset.shape)), *[None] * len(after)]
    part = x.arranged(shape, [*range(first), *[None] * len(offset.shape), *after])
    return part, graph.in_memory(offset).arranged(shape, spread)


def gather(lowering: Lowering, step: Value, x: Value, index: Any) -> Access:
    require(type(x) is Value and x.dtype is not None and type(index) is tuple)
    part, offset = _picked(lowering, lowering.graph.in_memory(lowering.array(x)), index)
    require(offset is not None)
    order = range(len(squeeze(step.shape)))
    return lowering.graph.map("gather", offset, part, order=order, stored=True)


def update(lowering: Lowering, step: Value, value: Any, base: Value, index: Any) -> Access:
    graph, op = lowering.graph, "copy" if step.function is assigned else "add"
    require(step.dtype != BOOL or op == "copy")
    start, new = lowering.array(base), lowering.array(value, step.dtype)
    copy = graph.copy(start)
    target, offset = _picked(lowering, copy, index)
    if len(new.shape) > len(target.shape):
        new = graph.reshape(new, new.shape[len(new.shape) - len(target.shape) :])
    is_box = all(
        sum(map(abs, s)) == sum(s) == (n != 1)
        for n, s in zip(target.shape, target.steps, strict=True)
    )
    if offset is None and is_box and 2 * target.size > step.size >= MASKED_SLICES_FROM:
        return _masked_update(lowering, op, start, target, new.broadcast(target.shape))
    if op == "add" and offset is not None:
        known = [x.data for x in values_in(index) if x.function == CONSTANT]
        picks = math.prod(np.broadcast_shapes(*(x.shape for x in values_in(index))))
        op = "add often" if may_repeat_often(known, picks, step.dtype) else op
    return whole(graph.update(op, target, new, offset), step.shape)


def _masked_update(
    lowering: Lowering, op: str, base: Access, target: Access, new: Access
) -> Access:
    """An update of most of an array, as one elementwise step that fuses with its neighbours."""
    full, new, target = target.node.shape, new.squeezed(), target.squeezed()
    steps = [tuple(step[axis] for step in target.steps) for axis in range(len(full))]
    shifted = new.through(
        full, steps, tuple(-ir.dot(step, target.offsets) for step in target.steps)
    )
    box = tuple(
        (start, start + (ir.dot(step, target.shape) or 1))
        for start, step in zip(target.offsets, steps, strict=True)
    )
    return whole(
        lowering.graph.map(f"{op} inside", base.squeezed(), shifted, data=box).node, base.shape
    )


def join(lowering: Lowering, step: Value, parts: Sequence[Any], axis: Any = 0) -> Access:
    require(type(parts) in (list, tuple) and type(axis) is int)
    node, start = lowering.graph.add(ir.EMPTY, squeeze(step.shape), step.dtype), 0
    for part in [lowering.array(part, step.dtype) for part in parts]:
        length = 1 if step.function is np.stack else part.shape[axis]
        place = start if step.function is np.stack else slice(start, start + length)
        index = (*[slice(None)] * (axis % len(step.shape)), place)
        node, start = (
            lowering.graph.update("copy", sliced(whole(node, step.shape), index), part),
            start + length,
        )
    return whole(node, step.shape)


def pad(
    lowering: Lowering,
    step: Value,
    x: Value,
    pad_width: Any,
    mode: Any = "constant",
    constant_values: Any = 0,
) -> Access:
    require(mode == "constant" and not any(values_in([pad_width])))
    inner, fill = lowering.array(x), lowering.array(constant_values, step.dtype)
    require(not fill.shape)
    before = np.broadcast_to(pad_width, (len(x.shape), 2))[:, 0].tolist()
    order = memory_order([s for s, n in zip(inner.strides, step.shape, strict=True) if n != 1])
    padded = lowering.graph.copy(fill.broadcast(step.shape), order)
    index = tuple(slice(start, start + n) for start, n in zip(before, x.shape, strict=True))
    return whole(lowering.graph.update("copy", sliced(padded, index), inner), step.shape)


def add_patches(
    lowering: Lowering, step: Value, patches: Value, shape: Ints, stride: Any
) -> Access:
    is_long = math.prod(patches.shape[4:]) > longest_run(step.dtype)
    new = lowering.array(patches, np.dtype(np.float64) if is_long else step.dtype)
    order = memory_order([s for s, n in zip(new.strides[:4], shape, strict=True) if n != 1])
    zeros = lowering.graph.copy(lowering.graph.literal(0, new.dtype).broadcast(shape), order)
    target = view(zeros, lambda array: windows(array, size=patches.shape[4:], stride=stride))
    return lowering.graph.cast(whole(lowering.graph.update("add", target, new), shape), step.dtype)
