"""A sum of products as nodes: which operand gives the vectors, and what is laid out afresh."""

import math

from . import ir
from .graph import Graph
from .ir import Access, Ints, memory_order, packed_strides, squeeze, whole
from .machine import machine

SHORT_SUM = 256  # products
REPACK_FROM = 512  # uses of each element


def contract(graph: Graph, a: Access, b: Access, shape: Ints) -> Access:
    """Sum `a * b` over their trailing axes, which leaves `shape`."""
    a, b, kept = a.squeezed(), b.squeezed(), squeeze(shape)
    rank = len(kept)
    own = [
        [k for k in range(rank) if any(x.moves[k]) and not any(y.moves[k])]
        for x, y in ((a, b), (b, a))
    ]
    if len(a.shape) == rank or not all(own):  # no operand is reused, so tiles gain nothing
        small, large = sorted((a, b), key=_distinct_elements)
        if _overlaps(large):  # as in a depthwise filter
            graph.in_memory(large)
        inner = memory_order(large.strides)[-1:]
        if 64 * _distinct_elements(small) <= a.size and inner and small.strides[inner[0]]:
            a, b = large, _contiguous_along(graph, small, inner[0])
        return graph.reduce("add", graph.map("multiply", a, b), range(rank, len(a.shape)), shape)

    if cut := _cut_of_sum(a, b, rank):
        a, b = (_in_pieces(x, *cut) for x in (a, b))
        return graph.reduce("add", contract(graph, a, b, (cut[1], *kept)), [0], shape)

    def cost(choice: tuple[Access, Access, int]) -> float:
        _, x, axis = choice
        vectors = math.ceil(kept[axis] * x.dtype.itemsize / machine().vector_bytes)
        packing = 0 if x.strides[axis] == 1 else _elements_read(x)
        # What reads a matrix most likely wants its rows.
        transposed = math.prod(kept) * 6 if rank <= 3 and axis != rank - 1 else 0
        # Vectors of overlapping windows straddle cache lines.
        unaligned = 1.5 if _overlaps(x) else 1
        return a.size / kept[axis] * vectors * unaligned + 1.5 * packing + transposed

    choices = [(a, b, k) for k in reversed(own[1])] + [(b, a, k) for k in reversed(own[0])]
    scalars, vectors, axis = min(choices, key=cost)
    along = rank + memory_order(scalars.strides[rank:])[-1]
    is_far = abs(scalars.strides[along]) >= 128 and a.shape[along] >= 16
    if is_far and a.size >= REPACK_FROM * _elements_read(scalars):
        scalars = _contiguous_along(graph, scalars, along)
    operands = [graph.in_memory(scalars), graph.in_memory(_contiguous_along(graph, vectors, axis))]
    strides = packed_strides(kept, [*(k for k in range(rank) if k != axis), axis])
    node = graph.add(ir.CONTRACT, kept, a.dtype, operands, axes=(axis,), strides=strides)
    return whole(node, shape)


def _contiguous_along(graph: Graph, x: Access, axis: int) -> Access:
    """`x`, or a copy of it in which `axis` is the innermost."""
    if x.strides[axis] == 1:
        return x
    move = x.moves[axis]
    if _overlaps(x) and sorted(move) == [0] * (len(move) - 1) + [1]:
        packed = _with_innermost(graph, whole(x.node), move.index(1))
        return x._replace(node=packed.node)
    moving = [k for k, move in enumerate(x.moves) if any(move)]
    distinct = x.arranged(tuple(x.shape[k] for k in moving), moving)
    back = [moving.index(k) if k in moving else None for k in range(len(x.shape))]
    return _with_innermost(graph, distinct, moving.index(axis)).arranged(x.shape, back)


def _with_innermost(graph: Graph, x: Access, axis: int) -> Access:
    if (x, axis) not in graph.packed:  # a loop packs its weights once
        order = [*(k for k in memory_order(x.strides) if k != axis), axis]
        graph.packed[x, axis] = graph.copy(graph.in_memory(x), order)
    return graph.packed[x, axis]


def _cut_of_sum(a: Access, b: Access, rank: int) -> tuple[int, int] | None:
    """The gradient of weights is a small result of a long sum over a batch. In pieces, that stays
    in the cache, and threads can share it, which they cannot do with the sections of tiles.py.
    This gives an axis, and its number of pieces."""
    read = sum(_elements_read(x) for x in (a, b))
    most = min(math.prod(a.shape[rank:]) // SHORT_SUM, read // math.prod(a.shape[:rank]) // 2)
    axis = rank + memory_order(a.strides[rank:])[0]
    return next(((axis, n) for n in range(most, 2, -1) if a.shape[axis] % n == 0), None)


def _in_pieces(x: Access, axis: int, pieces: int) -> Access:
    """`x` with this axis in pieces, which lie along a new first one."""
    shape = list(x.shape)
    shape[axis] //= pieces
    moves = tuple(shape[axis] * step for step in x.moves[axis]), *x.moves
    return Access(x.node, (pieces, *shape), moves, x.offsets)


def _distinct_elements(x: Access) -> int:
    return math.prod(n for n, move in zip(x.shape, x.moves, strict=True) if any(move))


def _elements_read(x: Access) -> int:
    return min(x.node.size, _distinct_elements(x))


def _overlaps(x: Access) -> bool:
    """Whether it is a view of windows, which share their elements."""
    return _distinct_elements(x) > x.node.size
