"""jacobian and hessian: many rows or columns in each pass, but no more than memory likes."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.arrays import all_finite
from ..core.careful.sums import wide
from ..core.graph import Array, Function, Node
from ..core.mutation.indexing import setitem, updated
from ..core.standin import all_examples, is_concrete, kernel
from ..core.tensor import values_of
from ..core.trees import Tree, rebuild
from ..ops.composites import cast
from .batching.batched import mark_as_basis
from .batching.passes import over_examples
from .derivatives import Run, grad, named_after, run_on
from .forward import pushed
from .memory import memory_limit

ENTRIES_PER_PASS = 2**21  # that gradients or tangents hold at one time
CHECK_FROM_BYTES = 2**26


def jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns every partial derivative of `f`: output axes, then input axes."""

    @named_after(f)
    def all_partials(*args: object, **settings: object) -> Tree:
        return _Jacobian(run_on(f, argnums, args, settings)).computed()

    return all_partials


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns every second derivative of `f`."""
    return jacobian(grad(f, argnums), argnums)


class _Jacobian:
    """A matrix for each pair of a result and a variable. Rows and columns count across them all."""

    def __init__(self, run: Run) -> None:
        self.run, self.inputs = run, [node.out for node in run.variables]
        if run.flat.dtype.kind == "c" or any(x.dtype.kind == "c" for x in self.inputs):
            raise TypeError(
                "A Jacobian or Hessian needs real arguments and results; between them, values may "
                "be complex.\nTake x and y for z = x + 1j * y, and return (w.real, w.imag)."
            )
        self.rows, self.columns = _spans(run.parts), _spans(self.inputs)
        self.height, self.width = run.flat.size, sum(x.size for x in self.inputs)
        _require_room(self.height, self.width, self.height * sum(x.nbytes for x in self.inputs))
        self.per_pass = max(
            1, ENTRIES_PER_PASS // (self.height + self.width + _widest(run.order) + 1)
        )
        self.blocks: dict[tuple[int, int], Array] = {}
        self.assembled: set[tuple[int, int]] = set()  # these are in memory of their own

    def computed(self) -> Tree:
        rows = self._passes(self.height)
        if self.width < self.height:
            # A rule that cannot be turned round, as a primitive's may be, still gives rows.
            with contextlib.suppress(TypeError, ValueError):
                edges = set[int]().union(*map(self._fill_columns, self._passes(self.width)))
                rows = (range(row, row + 1) for row in sorted(edges))
        for some in rows:
            self._fill_rows(some)
        run, count = self.run, len(self.inputs)
        by_result = ((self._block(i, j) for j in range(count)) for i in itertools.count())
        return rebuild(run.output, (rebuild(run.x, blocks) for blocks in by_result))

    def _passes(self, count: int) -> Iterator[range]:
        size = math.ceil(count / math.ceil(count / self.per_pass)) if count else 1
        return (range(start, min(start + size, count)) for start in range(0, count, size))

    def _fill_rows(self, some: range) -> None:
        def gradients(seed: Array) -> list[Array]:
            return self.run.pull(_shaped(mark_as_basis(seed, some), self.run.flat))

        basis = self._basis(len(some), self.height, some.start, self.run.flat.dtype)
        for j, rows in enumerate(over_examples(gradients, [basis])):
            for i, own, within in _overlaps(self.rows, some):
                self._put(i, j, (within,), rows.reshape(len(some), self.inputs[j].size)[own])

    def _fill_columns(self, some: range) -> list[int]:
        """Returns the rows that are not finite, which the careful sweep has to do again."""
        overlaps, edges = list(_overlaps(self.columns, some)), list[int]()

        def tangents(*seeds: Array) -> list[Array]:
            direction: list[Array] = [None] * len(self.inputs)
            for (j, _, within), seed in zip(overlaps, seeds, strict=True):
                direction[j] = _shaped(mark_as_basis(seed, within), self.inputs[j])
            return pushed(self.run, direction)

        bases = [
            self._basis(len(some), x.size, some.start - self.columns[j].start, wide(x.dtype))
            for j, x in ((j, self.inputs[j]) for j, _, _ in overlaps)
        ]
        for i, columns in enumerate(over_examples(tangents, bases)):
            columns = columns.reshape(len(some), height := len(self.rows[i]))
            if not all_finite(values := all_examples(values_of(columns))):
                is_finite = np.isfinite(values).reshape(-1, height).all(0)
                edges += [self.rows[i][row] for row in np.flatnonzero(~is_finite)]
            for j, own, within in overlaps:
                self._put(i, j, (slice(None), within), columns[own].T)
        return edges

    def _basis(self, rows: int, columns: int, start: int, dtype: np.dtype[np.generic]) -> Array:
        if self.height * self.width <= ENTRIES_PER_PASS:
            return np.eye(rows, columns, start, dtype)
        return _eye(all_examples(self.inputs[0]), shape=(rows, columns), k=start, dtype=dtype)

    def _put(self, i: int, j: int, index: tuple[slice, ...], piece: Array) -> None:
        shape, dtype = (len(self.rows[i]), len(self.columns[j])), self.inputs[j].dtype
        piece = cast(piece, dtype)
        if piece.shape == shape:
            self.blocks[i, j] = piece
            self.assembled.discard((i, j))
            return
        own = (i, j) in self.assembled or (i, j) not in self.blocks
        block = self.blocks[i, j] if (i, j) in self.blocks else np.zeros(shape, dtype)
        self.blocks[i, j] = updated(setitem, piece, block, index, own)
        self.assembled.add((i, j))

    def _block(self, i: int, j: int) -> Array:
        shape = self.run.parts[i].shape + self.inputs[j].shape
        if (i, j) not in self.blocks:
            return np.zeros(shape, self.inputs[j].dtype)
        block = self.blocks.pop((i, j)).reshape(shape)
        return block if (i, j) in self.assembled and is_concrete(block) else self.run.result(block)


@kernel
def _eye(x: Array, shape: tuple[int, int], k: int, dtype: np.dtype[np.generic]) -> Array:
    """As it seems to depend on `x`, a compiled program makes it anew, and does not store it."""
    return np.eye(*shape, k, dtype)


def _spans(arrays: Sequence[Array]) -> list[range]:
    edges = itertools.accumulate((x.size for x in arrays), initial=0)
    return [range(*pair) for pair in itertools.pairwise(edges)]


def _overlaps(spans: Sequence[range], some: range) -> Iterator[tuple[int, slice, slice]]:
    """Each span that `some` meets, and their common part as a slice of `some` and of the span."""
    for k, span in enumerate(spans):
        start, stop = max(span.start, some.start), min(span.stop, some.stop)
        if start < stop:
            yield k, *(slice(start - one.start, stop - one.start) for one in (some, span))  # type: ignore[misc]


def _shaped(seed: Array, like: Array) -> Array:
    return seed if seed.shape == like.shape else seed.reshape(like.shape)[()]


def _widest(order: Sequence[Node]) -> int:
    """The most entries that a sweep holds gradients for at one time, or a push tangents."""
    sizes = {node: all_examples(node.out).size for node in order if node.out is not None}
    held, total, most = set(), 0, 0
    for node in order:
        for parent in node.parents:
            if parent in sizes and parent not in held:
                held.add(parent)
                total += sizes[parent]
        inside = getattr(node.memo, "size", 0) + (node.op.hidden_size if node.op else 0)
        if node.op and node.op.joint:  # it works out the shares of constants too
            inside += sum(np.size(x) for x in node.inputs or ())
        most = max(most, total + inside)
        total -= sizes[node] if node in held else 0
    return most


def _require_room(height: int, width: int, size: int) -> None:
    if size > CHECK_FROM_BYTES and not _fits(size):
        raise MemoryError(
            f"All {height:,} × {width:,} derivatives would take {size / 1e9:,.1f} GB, which is "
            "more than this machine has.\nMost methods need only products with the matrix: "
            "ag.hvp(f, x, v) for a Hessian, and ag.vjp(f, x) or ag.jvp(f, x, v) for a Jacobian."
        )


def _fits(size: int) -> bool:
    try:
        return size < memory_limit() and np.empty(size, np.uint8) is not None
    except MemoryError:
        return False
