"""Arithmetic on Python's own numbers. A check fails where Python raises, or outgrows int64."""

import math
import operator

import numpy as np

from ...program import Value, item
from ..ir import INDEX, Access
from .arithmetic import apply
from .operands import FLOAT, Form, Lowering, dtype_of, require

_OPERATORS: dict[object, str] = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply",
    operator.truediv: "divide", operator.floordiv: "floor_divide", operator.mod: "remainder",
    operator.pow: "power", operator.neg: "negative", operator.pos: "positive", abs: "absolute",
    operator.lt: "less", operator.le: "less_equal", operator.eq: "equal", operator.ne: "not_equal",
    operator.gt: "greater", operator.ge: "greater_equal",
}  # fmt: skip
_SAME_NAME = "cos cosh exp expm1 fabs hypot isfinite isnan log log10 log1p sin sinh sqrt tan tanh"
_MATH: dict[object, str] = {getattr(math, name): name for name in _SAME_NAME.split()}
_MATH |= {math.acos: "arccos", math.asin: "arcsin", math.atan: "arctan", math.atan2: "arctan2"}
_ROUNDING: dict[object, str] = {math.floor: "floor", math.ceil: "ceil", round: "rint"}


def _check_size(lowering: Lowering, x: Access, limit: float) -> None:
    graph = lowering.graph
    graph.check(graph.map("less", graph.map("fabs", graph.cast(x, FLOAT)), limit))


def _operate(lowering: Lowering, call: Value, *args: object) -> Access:
    graph, name = lowering.graph, _OPERATORS[call.function]
    kinds = [x.kind if type(x) is Value else type(x) for x in args]
    require({*kinds} <= {int, float, bool})
    are_floats = float in (call.kind, *kinds)
    arrays = [lowering.array(x, FLOAT if are_floats else INDEX) for x in args]
    for x, kind in zip(arrays, kinds, strict=True):
        if kind is int and are_floats:  # Python compares and divides integers without rounding them
            _check_size(lowering, x, 2.0**53)
    if name in ("divide", "floor_divide", "remainder"):
        graph.check(graph.map("not_equal", arrays[1], 0))
    result = apply(lowering, name, arrays, arrays[0].dtype)
    if name == "power" and are_floats:
        require(float in kinds or type(args[1]) is int)  # else it may give an int next time
        _check_size(lowering, result, math.inf)
    elif call.kind is int:
        roughly = [lowering.array(x, FLOAT) for x in args]
        _check_size(lowering, apply(lowering, name, roughly, FLOAT), 2.0**62)
    return result


def _math(lowering: Lowering, call: Value, *args: object) -> Access:
    name, arrays = _MATH[call.function], [lowering.array(x, FLOAT) for x in args]
    require(len(args) == getattr(np, name).nin)
    result = apply(lowering, name, arrays, dtype_of(call))
    if call.kind is float:  # Python raises where NumPy gives an infinity or NaN
        _check_size(lowering, result, math.inf)
    return result


def _convert(lowering: Lowering, call: Value, x: Value, digits: None = None) -> Access:
    require(digits is None and x.size == 1 and (not x.shape or call.function is item))
    number = lowering.graph.reshape(lowering.array(x), ())
    if call.function in _ROUNDING and number.dtype.kind == "f":
        number = apply(lowering, _ROUNDING[call.function], [number], number.dtype)
    return lowering.converted(number, dtype_of(call), exactly=True)


FORMS: dict[object, Form] = {
    **dict.fromkeys(_OPERATORS, _operate),
    **dict.fromkeys(_MATH, _math),
    **dict.fromkeys([float, int, item, math.trunc, *_ROUNDING], _convert),
}
