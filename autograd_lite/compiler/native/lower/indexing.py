"""Reading and writing at an index."""

import functools
import math

import numpy as np

from ....core.careful.scatters import may_repeat_often
from ....core.graph import Shape
from ....core.mutation.indexing import Index, assigned
from ...program import CONSTANT, Value, is_literal, values_in
from .. import ir
from ..graph import Order
from ..ir import BOOL, INDEX, Access, memory_order, squeeze, whole
from .operands import Lowering, require
from .views import sliced

MASKED_SLICES_FROM = 2**9


def _with_arrays(lowering: Lowering, index: Index) -> Index:
    """`index`, with arrays of integers in place of its lists and constant masks."""
    parts: list[object] = []
    for part in index:
        if type(part) in (list, tuple, slice):
            require(not any(values_in([part])))
        is_known = type(part) is Value and part.function == CONSTANT
        if is_known or type(part) in (list, tuple):
            data = np.asarray(part.data if is_known else part)
            require(data.any() and data.ndim if data.dtype == BOOL else data.size)
            parts += map(lowering.constant, np.nonzero(data) if data.dtype == BOOL else [data])
            continue
        if type(part) is Value:
            is_whole = part.dtype is not None and part.dtype.kind in "iu"
            require(part.kind is int or (is_whole and part.dtype != np.uint64))
        require(type(part) in (int, slice, type(None), type(...), Value))
        parts.append(part)
    return tuple(parts)


def _clamped(lowering: Lowering, places: object, n: int, most: int) -> tuple[Access, Access]:
    """Places along an axis of length `n`, counted from its start, and the nearest up to `most`."""
    graph, place = lowering.graph, lowering.array(places, INDEX)
    place = graph.map("where", graph.map("less", place, 0), graph.map("add", place, n), place)
    return place, graph.map("minimum", graph.map("maximum", place, 0), most)


def _offset(lowering: Lowering, places: Value | int, n: int, stride: int) -> Access:
    """How far on in memory these places along an axis lie. They are checked once."""
    graph, key = lowering.graph, (_offset, places, n, stride)
    if key not in lowering.shared:
        place, inside = _clamped(lowering, places, n, n - 1)
        graph.check(graph.map("equal", place, inside))
        lowering.shared[key] = graph.map("multiply", inside, stride)
    return lowering.shared[key]


def _window(lowering: Lowering, x: Access, index: Index, shape: Shape) -> tuple[Access, Access]:
    """`_picked` for `x[start:stop]` with computed ends, which must lie as far apart as traced."""
    graph, rows, n = lowering.graph, index[0], x.shape[0]
    require(rows.step is None and is_literal(index[1:]))
    if (key := (_window, rows.start, rows.stop, n)) not in lowering.shared:
        require(len(shape) == len(sliced(x, (slice(None), *index[1:])).shape))
        ends = rows.start or 0, n if rows.stop is None else rows.stop
        start, stop = (_clamped(lowering, end, n, n)[1] for end in ends)
        found = graph.map("maximum", graph.map("subtract", stop, start), 0)
        graph.check(graph.map("equal", found, shape[0]))
        lowering.shared[key] = shape[0], graph.map("minimum", start, n - shape[0])
    length, start = lowering.shared[key]
    part = sliced(x, (slice(length), *index[1:]))
    offset = graph.map("multiply", start, x.strides[0])
    return part, graph.in_memory(offset).broadcast(part.shape)


def _picked(
    lowering: Lowering, x: Access, index: Index, shape: Shape
) -> tuple[Access, Access | None]:
    """What `index` picks from `x`: an access, and if that cannot say it all, how far on in memory
    each element lies. `shape` is what was picked in the trace, or () if that is not known."""
    if index and type(index[0]) is slice and not is_literal(index[:1]):
        return _window(lowering, x, index, shape)
    graph, parts = lowering.graph, _with_arrays(lowering, index)
    if Value not in map(type, parts):
        return sliced(x, index), None
    fancy = [k for k, part in enumerate(parts) if type(part) in (Value, int)]
    x = sliced(x, tuple(slice(None) if k in fancy else part for k, part in enumerate(parts)))
    axes = [k + (len(x.shape) - len(parts)) * (... in parts[:k]) for k in fancy]
    offsets = [
        _offset(lowering, parts[k], x.shape[axis], x.strides[axis])
        for axis, k in zip(axes, fancy, strict=True)
    ]
    offset = functools.reduce(functools.partial(graph.map, "add"), offsets)
    # The axes of the picks replace those of the arrays if these stand together, and else lead.
    first = axes[0] if fancy[-1] - fancy[0] < len(fancy) else 0
    others = [k for k in range(len(x.shape)) if k not in axes]
    before, after, rank = others[:first], others[first:], len(offset.shape)
    shape = (*(x.shape[k] for k in before), *offset.shape, *(x.shape[k] for k in after))
    spread = [*[None] * first, *range(rank), *[None] * len(after)]
    part = x.arranged(shape, [*before, *[None] * rank, *after])
    return part, graph.in_memory(offset).arranged(shape, spread)


def gather(lowering: Lowering, call: Value, x: Value, index: Index) -> Access:
    require(type(x) is Value and x.dtype is not None and type(index) is tuple)
    graph = lowering.graph
    part, offset = _picked(lowering, graph.in_memory(lowering.array(x)), index, call.shape)
    if not part.size:
        return graph.literal(0, call.dtype).broadcast(call.shape)
    if offset is None:
        return part
    return graph.in_memory(graph.map("gather", offset, part, order=range(len(squeeze(call.shape)))))


def update(
    lowering: Lowering, call: Value, value: object, base: Value, index: Index, reuse: bool = False
) -> Access:
    graph, op = lowering.graph, "copy" if call.function is assigned else "add"
    require(call.dtype != BOOL or op == "copy")
    is_float = type(value) is Value and np.dtype(value.dtype or value.kind).kind == "f"
    require(op == "copy" or call.dtype.kind == "f" or not (is_float or type(value) is float))
    start, is_one = lowering.array(base), len(index) == getattr(value, "size", 1) == 1
    if op == "copy" and is_one and getattr(index[0], "dtype", None) == BOOL:
        mask = lowering.array(index[0])  # as in x[x < 0] = 0
        mask = graph.reshape(mask, mask.shape + (1,) * (len(call.shape) - len(mask.shape)))
        new = graph.map("where", mask, graph.reshape(lowering.array(value, call.dtype), ()), start)
        return whole(graph.update("copy", start, new), call.shape) if reuse else new
    shape: Shape = getattr(value, "shape", ())
    may_spread = op == "copy" and shape[:1] == (1,)  # one row may be written to many
    order = None
    if start.node.kind == ir.LITERAL and len(squeeze(shape)) == len(squeeze(call.shape)) > 2:
        order = memory_order(lowering.array(value).squeezed().strides)  # a frame around an image
    memory = start if reuse else graph.copy(start, order)
    target, offset = _picked(lowering, memory, index, () if may_spread else shape)
    if not target.size:
        return start
    new = lowering.array(value, call.dtype)
    if len(new.shape) > len(target.shape):
        new = graph.reshape(new, new.shape[len(new.shape) - len(target.shape) :])
    axes = zip(target.shape, target.moves, strict=True)
    is_box = all(sum(map(abs, move)) == sum(move) == (n != 1) for n, move in axes)
    if (
        offset is None
        and is_box
        and not reuse
        and 2 * target.size > call.size >= MASKED_SLICES_FROM
    ):
        return masked_update(lowering, op, start, target, new.broadcast(target.shape))
    if op == "add" and offset is not None:
        known = [x.data for x in values_in(index) if x.function == CONSTANT and x.dtype != BOOL]
        picks = math.prod(np.extract(offset.strides, offset.shape))
        op = "add often" if may_repeat_often(known, picks, call.dtype) else op
    return whole(graph.update(op, target, new, offset), call.shape)


def masked_update(
    lowering: Lowering, op: str, base: Access, target: Access, new: Access, order: Order = None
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
    node = lowering.graph.map(f"{op} inside", base.squeezed(), shifted, order=order).node
    node.data = box
    return whole(node, base.shape)
