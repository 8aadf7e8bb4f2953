"""Elementwise calls and reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ....core.graph import Axis
from ...program import Value, values_in
from .. import ir
from ..elementwise import FLOAT_OPS, FROM_LIBM, GENERAL_OPS, INTEGER_OPS, c_function
from ..graph import COMPARISONS
from ..ir import BOOL, Access
from ..machine import has_symbol
from .operands import Lowering, is_supported, require

LIBM_UP_TO = 512  # elements; past this NumPy's vector code beats calling the C library on each
_ON_BOOLEANS = {"add": "bitwise_or", "maximum": "bitwise_or", "logical_or": "bitwise_or"}
_ON_BOOLEANS |= {"multiply": "bitwise_and", "minimum": "bitwise_and", "logical_and": "bitwise_and"}
_ON_BOOLEANS |= {"logical_not": "invert", "logical_xor": "bitwise_xor"}


def ufunc(lowering: Lowering, call: Value) -> Access:
    ufunc, graph, name = call.function, lowering.graph, call.function.__name__
    require(getattr(np, name, None) is ufunc and not {list, tuple} & set(map(type, call.args)))
    kinds = [_kind_of(x) for x in call.args]
    *dtypes, _ = ufunc.resolve_dtypes((*(BOOL if k is bool else k for k in kinds), None))
    dtype = BOOL if name.startswith("logical_") else dtypes[0]
    require(is_supported(dtype) and (len(set(dtypes)) == 1 or dtype == BOOL))
    arrays = [lowering.array(x, dtype) for x in call.args]
    if dtype == BOOL:
        name = _ON_BOOLEANS.get(name, name)
        require(name in INTEGER_OPS or name in COMPARISONS)
    if name == "power" and arrays[1].node.kind == ir.LITERAL and dtype.kind == "f":
        exponent = float(arrays[1].node.data)
        if exponent in range(1, 9) or exponent == -1:
            return _whole_power(lowering, arrays[0].broadcast(call.shape), int(exponent))
    on_floats = name in FLOAT_OPS or (name in FROM_LIBM and call.size <= LIBM_UP_TO)
    require(name in GENERAL_OPS or (on_floats if dtype.kind == "f" else name in INTEGER_OPS))
    require(not (function := c_function(name, dtype)) or has_symbol(function))
    return graph.map(name, *arrays, dtype=call.dtype)


def _kind_of(x: object) -> Any:
    """What `resolve_dtypes` takes for `x`: a dtype, or the type of a Python number."""
    if type(x) is not Value:
        return type(x)
    return x.kind if x.dtype is None else x.dtype


def _whole_power(lowering: Lowering, x: Access, exponent: int) -> Access:
    if exponent < 2:
        return x if exponent == 1 else lowering.graph.map("reciprocal", x)
    square = lowering.graph.map("square", _whole_power(lowering, x, exponent // 2))
    return lowering.graph.map("multiply", square, x) if exponent % 2 else square


def where(lowering: Lowering, call: Value, condition: object, x: object, y: object) -> Access:
    branches = lowering.array(x, call.dtype), lowering.array(y, call.dtype)
    return lowering.graph.map("where", lowering.array(condition, BOOL), *branches)


def clip(lowering: Lowering, call: Value, x: object, low: object, high: object) -> Access:
    require(call.dtype.kind == "f")
    result = lowering.array(x, call.dtype)
    for op, bound, no_bound in (("maximum", low, -np.inf), ("minimum", high, np.inf)):
        if bound is not None and bound != no_bound:
            result = lowering.graph.map(op, result, lowering.array(bound, call.dtype))
    return result


def astype(lowering: Lowering, call: Value, x: Value, dtype: object) -> Access:
    return lowering.array(x, call.dtype)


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
    require(type(x) is Value and x.shape and not any(values_in([axis, keepdims])))
    axes = range(len(x.shape)) if axis is None else normalize_axis_tuple(axis, len(x.shape))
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


def count_nonzero(lowering: Lowering, call: Value, x: Value) -> Access:
    ones = lowering.graph.cast(lowering.array(x, BOOL), call.dtype)
    return lowering.graph.reduce("add", ones, range(len(ones.shape)), ())
