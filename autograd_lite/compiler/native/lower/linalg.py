"""Tiny linear systems, determinants and factorizations, unrolled row by row.

Like NumPy, these work in float64. Inside, a matrix has its batch axes last, where vectors run
along them. Where LAPACK might meet a pivot of zero, a check fails and leaves the call to it.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...program import Value
from .. import ir
from ..graph import Graph
from ..ir import BOOL, Access, squeeze, whole
from .operands import FLOAT, Lowering, require

UNROLLED_UP_TO = 8  # rows
NOISE = 2.0**-46  # a pivot this much smaller than its column may be nothing but rounding


class _Elimination(NamedTuple):
    """Row `below` changes places with row `top` where `swap` holds, or loses `factor` times it."""

    top: int
    below: int
    swap: Access | None = None
    factor: Access | None = None

    def apply(self, graph: Graph, rows: list[Access]) -> None:
        x, y = rows[self.top], rows[self.below]
        if self.factor is not None:
            rows[self.below] = graph.map("subtract", y, graph.map("multiply", self.factor, x))
        elif self.swap is not None:
            rows[self.top] = graph.map("where", self.swap, y, x)
            rows[self.below] = graph.map("where", self.swap, x, y)


def _at(x: Access, k: int) -> Access:
    """`x[k]`, made more quickly than by `sliced`."""
    offsets = tuple(start + k * move for start, move in zip(x.offsets, x.moves[0], strict=True))
    return Access(x.node, x.shape[1:], x.moves[1:], offsets)


def _from(x: Access, k: int) -> Access:
    """`x[k:]`."""
    rest = Access(x.node, (x.shape[0] - k, *x.shape[1:]), x.moves, _at(x, k).offsets)
    return rest.arranged(rest.shape, range(len(rest.shape)))


def _transposed(x: Access) -> Access:
    return x.arranged((*x.shape[1::-1], *x.shape[2:]), [1, 0, *range(2, len(x.shape))])


def _matrix(lowering: Lowering, x: Value, rank: int = 0) -> Access:
    """An argument, with its batch axes last and at least `rank` axes in all."""
    require(type(x) is Value and x.shape[-2:][0] <= UNROLLED_UP_TO)
    array = lowering.array(x, FLOAT)
    if len(x.shape) == 1:
        array = array.arranged((*x.shape, 1), [0, None])
    array = array.broadcast((1,) * (rank - len(array.shape)) + array.shape)
    *batch, m, n = array.shape
    array = array.arranged((m, n, *batch), [-2, -1, *range(len(batch))])
    return lowering.graph.copy(array, range(len(squeeze(array.shape)))) if squeeze(batch) else array


def _result(graph: Graph, x: Access, call: Value) -> Access:
    """Undo `_matrix`."""
    m, n, *batch = x.shape
    x = x.arranged((*batch, m, n), [*range(2, len(x.shape)), 0, 1])
    return graph.cast(graph.reshape(x, call.shape), call.dtype)


def _stacked(graph: Graph, rows: Sequence[Access]) -> Access:
    shape = (len(rows), *np.broadcast_shapes(*(row.shape for row in rows)))
    node = graph.add(ir.EMPTY, squeeze(shape), FLOAT)
    for k, row in enumerate(rows):
        node = graph.update("copy", _at(whole(node, shape), k), row)
    return whole(node, shape)


def _factored(lowering: Lowering, a: Value) -> tuple[list[_Elimination], list[Access]]:
    """Gaussian elimination with partial pivoting: its steps, and the rows that it leaves, each
    from the diagonal on. All calls on one matrix share them."""
    if (key := (_factored, lowering.array(a))) in lowering.shared:
        return lowering.shared[key]
    graph, matrix, n = lowering.graph, _matrix(lowering, a), a.shape[-1]
    largest = graph.reduce("maximum", graph.map("fabs", matrix), [0], matrix.shape[1:])
    noise = graph.map("multiply", largest, NOISE)
    rows, steps = [_at(matrix, k) for k in range(n)], []
    for top in range(n):
        size = graph.map("fabs", _at(rows[top], 0))
        for below in range(top + 1, n):
            other = graph.map("fabs", _at(rows[below], 0))
            steps.append(_Elimination(top, below, swap := graph.map("greater", other, size)))
            steps[-1].apply(graph, rows)
            size = graph.map("where", swap, other, size)
        graph.check(graph.map("greater", size, _at(noise, top)))
        for below in range(top + 1, n):
            factor = graph.map("divide", _at(rows[below], 0), _at(rows[top], 0))
            steps.append(_Elimination(top, below, factor=factor))
            pair = [_from(rows[top], 1), _from(rows[below], 1)]
            _Elimination(0, 1, factor=factor).apply(graph, pair)
            rows[below] = pair[1]
    lowering.shared[key] = steps, rows
    return steps, rows


def _substituted(graph: Graph, upper: Sequence[Access], rows: list[Access]) -> list[Access]:
    """Solve for `rows`, with a triangle whose rows start at the diagonal."""
    for k in reversed(range(len(rows))):
        for known in reversed(range(k + 1, len(rows))):
            _Elimination(known, k, factor=_at(upper[k], known - k)).apply(graph, rows)
        rows[k] = graph.map("divide", rows[k], _at(upper[k], 0))
    return rows


def _solved(lowering: Lowering, a: Value, b: Value) -> Access:
    graph, right = lowering.graph, _matrix(lowering, b, len(a.shape))
    (steps, upper), rows = _factored(lowering, a), [_at(right, k) for k in range(a.shape[-1])]
    for step in steps:
        step.apply(graph, rows)
    return _stacked(graph, _substituted(graph, upper, rows))


def _inverse(lowering: Lowering, a: Value) -> Access:
    require(type(a) is Value and a.shape[-1] <= UNROLLED_UP_TO)
    return _solved(lowering, a, lowering.constant(np.eye(a.shape[-1])))


def _pivots(lowering: Lowering, a: Value) -> list[Access]:
    """Numbers whose product is the determinant."""
    graph, (steps, upper) = lowering.graph, _factored(lowering, a)
    first, *others = (_at(row, 0) for row in upper)
    if swaps := [step.swap for step in steps if step.swap is not None]:
        is_odd = functools.reduce(functools.partial(graph.map, "bitwise_xor"), swaps)
        first = graph.map("where", is_odd, graph.map("negative", first), first)
    return [first, *others]


def _determinant(lowering: Lowering, a: Value) -> Access:
    graph, (product, *pivots) = lowering.graph, _pivots(lowering, a)
    for pivot in pivots:  # NumPy adds logarithms, so it survives a product that leaves the range
        product = graph.map("multiply", product, pivot)
        graph.check(graph.map("greater", graph.map("fabs", product), np.finfo(float).tiny))
    graph.check(graph.map("isfinite", product, dtype=BOOL))
    return product


def solve(lowering: Lowering, call: Value, a: Value, b: Value) -> Access:
    require(type(a) is Value)
    return _result(lowering.graph, _solved(lowering, a, b), call)


def inv(lowering: Lowering, call: Value, a: Value) -> Access:
    return _result(lowering.graph, _inverse(lowering, a), call)


def det(lowering: Lowering, call: Value, a: Value) -> Access:
    require(type(a) is Value)
    return lowering.graph.cast(_determinant(lowering, a), call.dtype)


def cofactors(lowering: Lowering, call: Value, a: Value) -> Access:
    graph, inverse = lowering.graph, _transposed(_inverse(lowering, a))
    result = graph.map("multiply", inverse, _determinant(lowering, a))
    graph.check(graph.map("isfinite", result, dtype=BOOL))
    return _result(graph, result, call)


def slogdet(lowering: Lowering, call: Value, a: Value) -> tuple[Access, ...]:
    require(type(a) is Value)
    graph, pivots = lowering.graph, _stacked(lowering.graph, _pivots(lowering, a))
    sign = graph.reduce("multiply", graph.map("sign", pivots), [0], a.shape[:-2])
    size = graph.reduce("add", graph.map("log", graph.map("fabs", pivots)), [0], a.shape[:-2])
    return tuple(graph.cast(x, a.dtype if a.dtype.kind == "f" else FLOAT) for x in (sign, size))


def cholesky(lowering: Lowering, call: Value, a: Value, *, upper: bool = False) -> Access:
    graph, matrix = lowering.graph, _matrix(lowering, a)
    rest = matrix = matrix if upper else _transposed(matrix)  # only its upper triangle counts
    shape = matrix.shape
    node = graph.copy(graph.literal(0, FLOAT).broadcast(shape)).node
    for k in range(shape[0]):
        pivot, start = _at(_at(rest, 0), 0), _at(_at(matrix, k), k)
        graph.check(graph.map("greater", pivot, graph.map("multiply", start, NOISE)))
        row = graph.map("divide", _at(rest, 0), graph.map("sqrt", pivot))
        node = graph.update("copy", _from(_at(whole(node, shape), k), k), row)
        if k + 1 < shape[0]:
            rest = _from(_transposed(_from(_transposed(rest), 1)), 1)
            spread = _from(row, 1).broadcast(rest.shape)
            rest = graph.map("subtract", rest, graph.map("multiply", spread, _transposed(spread)))
    return _result(graph, whole(node, shape) if upper else _transposed(whole(node, shape)), call)
