"""Calls that copy, join and pad arrays."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ....core.careful.sums import longest_run
from ....core.graph import Function
from ...program import Value, values_in
from .. import ir
from ..ir import Access, memory_order, packed_strides, squeeze, whole
from .indexing import masked_update
from .operands import Lowering, require
from .views import sliced, view


def copy(lowering: Lowering, call: Value, x: Value, order: object = None) -> Access:
    return lowering.graph.copy(lowering.array(x, call.dtype))


def reshape(lowering: Lowering, call: Value, x: Value, shape: object = None) -> Access:
    require(call.function is np.reshape or shape is None)
    return lowering.graph.reshape(lowering.array(x, call.dtype), call.shape)


def join(lowering: Lowering, call: Value, parts: Sequence[object], axis: int = 0) -> Access:
    require(type(parts) in (list, tuple) and type(axis) is int)
    arrays = [lowering.array(x, call.dtype) for x in parts if getattr(x, "size", 1)]
    shape, largest = squeeze(call.shape), max(arrays, key=lambda x: x.size).squeezed()
    is_image = len(shape) == len(largest.shape) > 2  # which keeps the order that it has in memory
    strides = packed_strides(shape, memory_order(largest.strides) if is_image else None)
    node, start = lowering.graph.add(ir.EMPTY, shape, call.dtype, strides=strides), 0
    for part in arrays:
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
    padded = lowering.graph.map("copy", fill.broadcast(call.shape), order=order)
    index = tuple(slice(start, start + n) for start, n in zip(before, x.shape, strict=True))
    return masked_update(lowering, "copy", padded, sliced(padded, index), inner, order)


def add_through(lowering: Lowering, call: Value, view_of: Function) -> Access:
    """Add the first argument into zeros, through a view of them whose entries may overlap."""
    graph, shape, terms = lowering.graph, call.shape, call.args[0]
    is_long = math.prod(terms.shape[len(shape) :]) > longest_run(call.dtype)
    new = lowering.array(terms, np.dtype(np.float64) if is_long else call.dtype)
    order = memory_order([s for s, n in zip(new.strides, shape, strict=False) if n != 1])
    zeros = graph.copy(graph.literal(0, new.dtype).broadcast(shape), order)
    return graph.cast(whole(graph.update("add", view(zeros, view_of), new), shape), call.dtype)
