"""Sums of products."""

import functools
import math
import re
from itertools import compress
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ...program import Value, values_in
from ..contractions import contract
from ..ir import BOOL, Access, Ints
from .operands import Lowering, NoNativeForm, require

# Multiplications, in a product that is large on every side. BLAS is a little faster well before
# that, but its threads and ours then get in each other's way.
BLAS_FROM = 2**31
Axes = list[int | None]


def _summed(lowering: Lowering, call: Value, x: Access, y: Access) -> Access:
    """Sum `x * y` over the axes that follow the result's."""
    rank, axes = len(call.shape), range(len(x.shape))
    # The gradient of a sum has one number all over. Rows that would be equal are computed once.
    shape = tuple(
        n if k >= rank or any(x.moves[k] + y.moves[k]) else 1 for k, n in enumerate(x.shape)
    )
    sizes = math.prod(shape[:rank]), *(math.prod(compress(shape, z.strides)) for z in (x, y))
    is_large = math.prod(shape) >= BLAS_FROM and min(sizes) >= 2**15
    require(not is_large or rank > 3 or len(shape) > rank + 1)
    x, y = (z.arranged(shape, axes) for z in (x, y))
    return contract(lowering.graph, x, y, shape[:rank]).broadcast(call.shape)


def _contract(
    lowering: Lowering, call: Value, a: Value, b: Value, a_axes: Axes, b_axes: Axes, summed: Ints
) -> Access:
    """`a_axes` gives the axis of `a`, if any, for each axis of the result, then of the sum."""
    require(call.dtype.kind == "f")
    shape = (*call.shape, *summed)
    x, y = lowering.array(a, call.dtype), lowering.array(b, call.dtype)
    return _summed(lowering, call, x.arranged(shape, a_axes), y.arranged(shape, b_axes))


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
    lowering: Lowering, call: Value, subscripts: object, *operands: Value, optimize: object = False
) -> Access:
    parts = re.fullmatch(r"([\w,]*)(->(\w*))?", str(subscripts).replace(" ", ""))
    if parts is None or type(subscripts) is not str or {*map(type, operands)} != {Value}:
        raise NoNativeForm
    terms, labels = parts[1].split(","), parts[1].replace(",", "")
    result = parts[3] if parts[2] else [c for c in sorted(labels) if labels.count(c) == 1]
    sizes = [n for x in operands for n in x.shape]
    lengths = dict(sorted(zip(labels, sizes, strict=True)))  # 1 broadcasts
    loops = [*result, *(label for label in lengths if label not in result)]
    shape, graph = tuple(lengths[label] for label in loops), lowering.graph
    # With more than two, the order of the products matters unless they are few.
    require(len(terms) < 3 or math.prod(shape) <= (2**14 if optimize else 2**20))
    require(call.dtype != BOOL)
    factors = []
    for term, x in zip(terms, operands, strict=True):  # a repeated label reads a diagonal
        moves = [tuple(int(c == label) for c in term) for label in loops]
        factors.append(lowering.array(x, call.dtype).through(shape, moves, (0,) * len(term)))
    if len(factors) == 2 and call.dtype.kind == "f":
        return _summed(lowering, call, *factors)
    product = functools.reduce(functools.partial(graph.map, "multiply"), factors)
    return graph.reduce("add", product, range(len(result), len(loops)), call.shape)
