"""Sums of products."""

import math
import re
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ...program import Value, values_in
from ..ir import Access, Ints
from .operands import Lowering, NoNativeForm, require

BLAS_FROM = 2**27  # multiplications, in a product that is large on every side
Axes = list[int | None]


def _contract(
    lowering: Lowering, call: Value, a: Value, b: Value, a_axes: Axes, b_axes: Axes, summed: Ints
) -> Access:
    """`a_axes` gives the axis of `a`, if any, for each axis of the result, then of the sum."""
    require(call.dtype.kind == "f")
    products = call.size * math.prod(summed)
    is_large = products >= BLAS_FROM and min(call.size, a.size, b.size) >= 2**15
    require(not is_large or len(call.shape) > 3 or len(summed) > 1)
    shape = (*call.shape, *summed)
    x, y = lowering.array(a, call.dtype), lowering.array(b, call.dtype)
    return lowering.graph.contract(x.arranged(shape, a_axes), y.arranged(shape, b_axes), call.shape)


def matmul(lowering: Lowering, call: Value, a: Value, b: Value) -> Access:
    require(type(a) is Value and type(b) is Value and a.shape and b.shape)
    m, n = len(a.shape), len(b.shape)
    batch = len(call.shape) - (m > 1) - (n > 1)

    def leading(rank: int) -> Axes:
        count = max(rank - 2, 0)
        return [*[None] * (batch - count), *range(count)]

    a_axes = [*leading(m), *[m - 2] * (m > 1), *[None] * (n > 1), m - 1]
    b_axes = [*leading(n), *[None] * (m > 1), *[n - 1] * (n > 1), max(n - 2, 0)]
    return _contract(lowering, call, a, b, a_axes, b_axes, a.shape[-1:])


def tensordot(lowering: Lowering, call: Value, a: Value, b: Value, axes: Any = 2) -> Access:
    require(type(a) is Value and type(b) is Value and not any(values_in([axes])))
    m, n = len(a.shape), len(b.shape)
    pair = (range(m - axes, m), range(axes)) if type(axes) is int else axes
    left, right = normalize_axis_tuple(pair[0], m), normalize_axis_tuple(pair[1], n)
    a_free = [k for k in range(m) if k not in left]
    b_free = [k for k in range(n) if k not in right]
    a_axes = [*a_free, *[None] * len(b_free), *left]
    b_axes = [*[None] * len(a_free), *b_free, *right]
    return _contract(lowering, call, a, b, a_axes, b_axes, tuple(a.shape[k] for k in left))


def einsum(
    lowering: Lowering,
    call: Value,
    subscripts: object,
    a: Value,
    b: Value,
    *,
    optimize: object = None,
) -> Access:
    parts = re.fullmatch(r"(\w*),(\w*)->(\w*)", subscripts if type(subscripts) is str else "")
    if parts is None or type(a) is not Value or type(b) is not Value:
        raise NoNativeForm
    left, right, result = parts.groups()
    require(len(set(left)) == len(left) and len(set(right)) == len(right))
    lengths = dict(sorted(zip(left + right, a.shape + b.shape, strict=True)))  # 1 broadcasts
    summed = [label for label in lengths if label not in result]
    a_axes, b_axes = (
        [own.index(label) if label in own else None for label in (*result, *summed)]
        for own in (left, right)
    )
    return _contract(lowering, call, a, b, a_axes, b_axes, tuple(lengths[k] for k in summed))
