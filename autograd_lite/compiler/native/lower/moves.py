"""Calls that copy, pick and place elements."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ....core.careful.scatters import may_repeat_often
from ....core.careful.sums import longest_run
from ....core.graph import Function
from ....core.mutation.indexing import Index, assigned
from ...program import CONSTANT, Value, values_in
from .. import ir
from ..ir import BOOL, INDEX, Access, memory_order, squeeze, whole
from .operands import Lowering, NoNativeForm, require
from .views import sliced, view

MASKED_SLICES_FROM = 2**12


def copy(lowering: Lowering, call: Value, x: Value, order: object = None) -> Access:
    return lowering.graph.copy(lowering.array(x, call.dtype))


def reshape(lowering: Lowering, call: Value, x: Value, shape: object = None) -> Access:
    require(call.function is np.reshape or shape is None)
    return lowering.graph.reshape(lowering.array(x, call.dtype), call.shape)


def triangle(lowering: Lowering, call: Value, m: Value, k: int = 0) -> Access:
    require(type(k) is int and len(call.shape) > 1)
    rows, columns = (lowering.array(lowering.constant(np.arange(n))) for n in call.shape[-2:])
    rows = lowering.graph.map("add", rows.arranged((*rows.shape, 1), [0, None]), k)
    op = "less_equal" if call.function is np.tril else "greater_equal"
    kept = lowering.graph.map(op, columns, rows)
    return lowering.graph.map("where", kept, lowering.array(m, call.dtype), 0)


def _picked(lowering: Lowering, x: Access, index: Index) -> tuple[Access, Access | None]:
    """What `index` picks from `x`: an access, and for arrays of indices, how far on in memory
    each element lies. Those arrays must stand together."""
    graph = lowering.graph
    arrays = [k for k, part in enumerate(index) if type(part) is Value]
    simple = (int, slice, type(None), type(...), Value)
    require(all(type(part) in simple for part in index))
    require(len(list(values_in(index))) == len(arrays))  # no slice has a computed end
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


def gather(lowering: Lowering, call: Value, x: Value, index: Index) -> Access:
    require(type(x) is Value and x.dtype is not None and type(index) is tuple)
    part, offset = _picked(lowering, lowering.graph.in_memory(lowering.array(x)), index)
    if offset is None:
        raise NoNativeForm
    order = range(len(squeeze(call.shape)))
    return lowering.graph.in_memory(lowering.graph.map("gather", offset, part, order=order))


def update(lowering: Lowering, call: Value, value: object, base: Value, index: Index) -> Access:
    graph, op = lowering.graph, "copy" if call.function is assigned else "add"
    require(call.dtype != BOOL or op == "copy")
    start, new = lowering.array(base), lowering.array(value, call.dtype)
    copy = graph.copy(start)
    target, offset = _picked(lowering, copy, index)
    if len(new.shape) > len(target.shape):
        new = graph.reshape(new, new.shape[len(new.shape) - len(target.shape) :])
    axes = zip(target.shape, target.moves, strict=True)
    is_box = all(sum(map(abs, move)) == sum(move) == (n != 1) for n, move in axes)
    if offset is None and is_box and 2 * target.size > call.size >= MASKED_SLICES_FROM:
        return _masked_update(lowering, op, start, target, new.broadcast(target.shape))
    if op == "add" and offset is not None:
        known = [x.data for x in values_in(index) if x.function == CONSTANT]
        picks = math.prod(np.broadcast_shapes(*(x.shape for x in values_in(index))))
        op = "add often" if may_repeat_often(known, picks, call.dtype) else op
    return whole(graph.update(op, target, new, offset), call.shape)


def _masked_update(
    lowering: Lowering, op: str, base: Access, target: Access, new: Access
) -> Access:
    """An update of most of an array, as one elementwise node that fuses with its neighbours."""
    full, new, target = target.node.shape, new.squeezed(), target.squeezed()
    moves = [tuple(move[axis] for move in target.moves) for axis in range(len(full))]
    offsets = tuple(-ir.dot(move, target.offsets) for move in target.moves)
    shifted = new.through(full, moves, offsets)
    box = tuple(
        (start, start + (ir.dot(move, target.shape) or 1))
        for start, move in zip(target.offsets, moves, strict=True)
    )
    node = lowering.graph.map(f"{op} inside", base.squeezed(), shifted).node
    node.data = box
    return whole(node, base.shape)


def join(lowering: Lowering, call: Value, parts: Sequence[object], axis: int = 0) -> Access:
    require(type(parts) in (list, tuple) and type(axis) is int)
    node, start = lowering.graph.add(ir.EMPTY, squeeze(call.shape), call.dtype), 0
    for part in [lowering.array(part, call.dtype) for part in parts]:
        length = 1 if call.function is np.stack else part.shape[axis]
        place = start if call.function is np.stack else slice(start, start + length)
        index = (*[slice(None)] * (axis % len(call.shape)), place)
        node = lowering.graph.update("copy", sliced(whole(node, call.shape), index), part)
        start += length
    return whole(node, call.shape)


def pad(
    lowering: Lowering,
    call: Value,
    x: Value,
    pad_width: ArrayLike,
    mode: object = "constant",
    constant_values: object = 0,
) -> Access:
    require(mode == "constant" and not any(values_in([pad_width])))
    inner, fill = lowering.array(x), lowering.array(constant_values, call.dtype)
    require(not fill.shape)
    before = np.broadcast_to(pad_width, (len(x.shape), 2))[:, 0].tolist()
    order = memory_order([s for s, n in zip(inner.strides, call.shape, strict=True) if n != 1])
    padded = lowering.graph.copy(fill.broadcast(call.shape), order)
    index = tuple(slice(start, start + n) for start, n in zip(before, x.shape, strict=True))
    return whole(lowering.graph.update("copy", sliced(padded, index), inner), call.shape)


def add_through(lowering: Lowering, call: Value, view_of: Function) -> Access:
    """Add the first argument into zeros, through a view of them whose entries may overlap."""
    graph, shape, terms = lowering.graph, call.shape, call.args[0]
    is_long = math.prod(terms.shape[len(shape) :]) > longest_run(call.dtype)
    new = lowering.array(terms, np.dtype(np.float64) if is_long else call.dtype)
    order = memory_order([s for s, n in zip(new.strides, shape, strict=False) if n != 1])
    zeros = graph.copy(graph.literal(0, new.dtype).broadcast(shape), order)
    return graph.cast(whole(graph.update("add", view(zeros, view_of), new), shape), call.dtype)
