"""Elementwise calls and reductions."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ....core.careful.sums import DType
from ....core.graph import Axis
from ...program import Value, values_in
from .. import ir
from ..elementwise import COMPARISONS, FLOAT_OPS, FROM_LIBM, GENERAL_OPS, INTEGER_OPS, c_function
from ..ir import BOOL, INDEX, Access
from ..runtime import has_symbol
from .operands import Lowering, dtype_of, is_supported, require

LIBM_UP_TO = 512  # elements; past this NumPy's vector code beats calling the C library on each
_ON_BOOLEANS = {"add": "bitwise_or", "maximum": "bitwise_or", "logical_or": "bitwise_or"}
_ON_BOOLEANS |= {"multiply": "bitwise_and", "minimum": "bitwise_and", "logical_and": "bitwise_and"}
_ON_BOOLEANS |= {"logical_not": "invert", "logical_xor": "bitwise_xor"}


def ufunc(lowering: Lowering, call: Value) -> Access:
    ufunc, name = call.function, call.function.__name__
    require(getattr(np, name, None) is ufunc)
    lists = [x for x in call.args if type(x) in (list, tuple)]
    require(not any(values_in(lists)))
    args = [lowering.constant(np.array(x)) if type(x) in (list, tuple) else x for x in call.args]
    kinds = [_kind_of(x) for x in args]
    *dtypes, _ = ufunc.resolve_dtypes((*(BOOL if k is bool else k for k in kinds), None))
    dtype = BOOL if name.startswith("logical_") else dtypes[0]
    require(is_supported(dtype) and (len(set(dtypes)) == 1 or dtype == BOOL))
    return apply(lowering, name, [lowering.array(x, dtype) for x in args], call.dtype)


def apply(lowering: Lowering, name: str, arrays: list[Access], result: DType) -> Access:
    """The ufunc of this name, on operands of one dtype."""
    graph, dtype = lowering.graph, arrays[0].dtype
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    if dtype == BOOL:
        name = _ON_BOOLEANS.get(name, name)
        require(name in INTEGER_OPS or name in COMPARISONS)
    if name == "power" and arrays[1].node.kind == ir.LITERAL:
        x, exponent = arrays[0].broadcast(shape), float(arrays[1].node.data)
        if exponent == 0.5:  # as in NumPy
            return graph.map("sqrt", x)
        if exponent % 1 == 0.5 and abs(exponent) < 4:  # at -0.0 and -inf, a power drops the sign
            is_edge = graph.map("bitwise_or", *(graph.map("equal", x, y) for y in (0, -np.inf)))
            x = graph.map("sqrt", graph.map("where", is_edge, graph.map("fabs", x), x))
            exponent *= 2
        if exponent in range(-8 if dtype.kind == "f" else 0, 9):
            x = graph.map("reciprocal", x) if exponent < 0 else x
            return _whole_power(lowering, x, abs(int(exponent)))
    on_floats = name in FLOAT_OPS or (name in FROM_LIBM and math.prod(shape) <= LIBM_UP_TO)
    require(name in GENERAL_OPS or (on_floats if dtype.kind == "f" else name in INTEGER_OPS))
    require(not (function := c_function(name, dtype)) or has_symbol(function))
    return graph.map(name, *arrays, dtype=result)


def _kind_of(x: object) -> Any:
    """What `resolve_dtypes` takes for `x`: a dtype, or the type of a Python number."""
    if type(x) is not Value:
        return type(x)
    return x.kind if x.dtype is None else x.dtype


def _whole_power(lowering: Lowering, x: Access, exponent: int) -> Access:
    if exponent < 2:
        return x if exponent else lowering.graph.literal(1, x.dtype).broadcast(x.shape)
    square = lowering.graph.map("square", _whole_power(lowering, x, exponent // 2))
    return lowering.graph.map("multiply", square, x) if exponent % 2 else square


def where(lowering: Lowering, call: Value, condition: object, x: object, y: object) -> Access:
    branches = lowering.array(x, call.dtype), lowering.array(y, call.dtype)
    return lowering.graph.map("where", lowering.array(condition, BOOL), *branches)


def clip(lowering: Lowering, call: Value, x: object, low: object, high: object) -> Access:
    require(call.dtype.kind == "f" or (call.dtype == INDEX and type(x) is Value))
    result = lowering.array(x, call.dtype)
    for op, bound, no_bound in (("maximum", low, -np.inf), ("minimum", high, np.inf)):
        if bound is not None and bound != no_bound:
            result = lowering.graph.map(op, result, lowering.array(bound, call.dtype))
    return result


def astype(lowering: Lowering, call: Value, x: Value, dtype: object) -> Access:
    return lowering.array(x, call.dtype)


def _reduced_axes(x: Value, axis: Axis, keepdims: object) -> tuple[int, ...] | range:
    require(type(x) is Value and not any(values_in([axis, keepdims])))
    rank = len(x.shape)
    return normalize_axis_tuple(axis, rank) if rank and axis is not None else range(rank)


def reduce(
    lowering: Lowering,
    call: Value,
    op: str,
    x: Value,
    axis: Axis = None,
    dtype: object = None,
    *,
    keepdims: object = False,
    where: object = True,
) -> Access:
    require(where is True or op == "add")
    axes = _reduced_axes(x, axis, keepdims)
    op = _ON_BOOLEANS[op] if call.dtype == BOOL else op
    terms = lowering.array(x, call.dtype)
    if where is not True:
        terms = lowering.graph.map("where", lowering.array(where, BOOL), terms, 0)
    return lowering.graph.reduce(op, terms, axes, call.shape)


def mean(
    lowering: Lowering, call: Value, x: Value, axis: Axis = None, *, keepdims: object = False
) -> Access:
    total = reduce(lowering, call, "add", x, axis, keepdims=keepdims)
    return lowering.graph.map("divide", total, x.size // call.size)


def count_nonzero(
    lowering: Lowering, call: Value, x: Value, axis: Axis = None, *, keepdims: object = False
) -> Access:
    axes = _reduced_axes(x, axis, keepdims)
    ones = lowering.graph.cast(lowering.array(x, BOOL), dtype_of(call))
    return lowering.graph.reduce("add", ones, axes, call.shape)
