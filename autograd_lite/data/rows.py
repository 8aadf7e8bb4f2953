"""One way to work on rows, wherever they are. Only `rows_of` looks at what kind of data it has.

Nothing here loads Dask unless the caller has.
"""

import functools
import importlib
import pickle
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..core.graph import T
from . import arrays
from .aliases import Indexable, Integers, Mask, RowFunction, Selection
from .numbers import as_numbers

MERGED_AT_ONCE = 8


def rows_of(data: object) -> "Rows":
    """`data` as the `Rows` that suit it. Nothing is read or checked."""
    return (DaskRows if is_dask(data) else MappedRows if arrays.is_mapped(data) else Rows)(data)


class Rows:
    """Data in memory, which is one block. The subclasses do the same for data that is larger.

    A pass over the blocks calls `function(block, *blocks_beside_it)`. That must be pure,
    since Dask runs it again after losing a worker.
    """

    is_large = False  # whether it must never be copied whole
    is_remote = False  # whether its values are on Dask's workers

    def __init__(self, data: Any, *beside: Any) -> None:
        self.data, self.beside = data, beside

    def __len__(self) -> int:
        return len(self.data)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of rows in each block."""
        return (len(self),)

    def aligned(self, y: Any) -> Any:
        """y, moved to where these rows are and cut into the same blocks."""
        return y.compute() if is_dask(y) else y

    def paired_with(self, *tables: object) -> Self:
        """These rows with y and any weights beside them, so that a pass gets a block of each."""
        return type(self)(self.data, *(self.aligned(y) for y in tables if y is not None))

    def as_numbers(self, table: object, name: str) -> np.ndarray:
        """`as_numbers(table, name)`, in the same place and blocks as these rows."""
        return as_numbers(table, name)

    def for_blocks(self, method: Callable[..., T]) -> Callable[..., T]:
        """A model's `method(X)`, made safe to call on a block of these rows."""
        return method

    def map(self, function: RowFunction) -> np.ndarray:
        """`function(data)`, as an array.

        On Dask it is lazy, and must not change with a later fit. So `function` holds fitted
        values and never the model itself, unless it has been through `for_blocks`.
        """
        return function(self.data)

    def lazily(self, function: RowFunction, sample: np.ndarray | None = None) -> Indexable:
        """`function(data)`. For large data it is not stored, but runs as the rows are read.

        Dask tries `function` on a row of zeros. If it would refuse those, give a `sample` row.
        """
        return function(self.data)

    def each(self, function: Callable[..., T], **shared: object) -> list[T]:
        """Each block's result, in order. `function` also gets the block's position, as `block`."""
        return [function(self.data, *self.beside, block=0, **shared)]

    def reduce(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """The blocks' results, joined by `merge(earlier, later)`."""
        return function(self.data, *self.beside)

    def reduce_in_pieces(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """`reduce` for a function that makes temporaries as large as its arguments."""
        tables = self.data, *self.beside
        pieces = arrays.slices(len(self), arrays.rows_holding(arrays.BLOCK_VALUES, self.data))
        return functools.reduce(merge, (function(*(a[rows] for a in tables)) for rows in pieces))

    def pick(self, table: Indexable, runs: Integers, length: int) -> Indexable:
        """The rows of `table`, an array aligned with these, that lie in some runs of `length` rows.

        Run k starts at row k * length. If the table ends within a run, that one comes last.
        """
        count = int(np.minimum(length, len(table) - runs * length).sum())

        def read(rows: Selection) -> np.ndarray:
            run, within = np.divmod(arrays.row_numbers(rows, count), length)
            return table[runs[run] * length + within]

        return arrays.LazyRows(read, count, is_mapped=True)


class MappedRows(Rows):
    """A memory-mapped array. It can be indexed as any array can, but may not fit in memory."""

    is_large = True

    def for_blocks(self, method: Callable[..., T]) -> Callable[..., T]:
        # A slice of a map is a map too, and the model would cut it into blocks again.
        return lambda block, *beside: method(np.array(block), *beside)

    def map(self, function: RowFunction) -> np.ndarray:
        return arrays.in_blocks(function, self.data)

    def lazily(self, function: RowFunction, sample: np.ndarray | None = None) -> Indexable:
        return arrays.LazyRows(lambda rows: function(self.data[rows]), len(self), is_mapped=True)


class DaskRows(Rows):
    """A Dask array or DataFrame. The work goes to the blocks, and only small results come back.

    Every array that these methods give is a lazy Dask array.
    """

    is_large = is_remote = True

    def __init__(self, data: object, *beside: Any) -> None:
        self._given, self.beside = data, beside

    @functools.cached_property
    def data(self) -> Any:
        """The array in blocks of whole rows. It waits until needed, as a DataFrame takes a pass."""
        return in_row_blocks(self._given)

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.data.chunks[0]

    def aligned(self, y: object) -> Any:
        return in_row_blocks(y, like=self.data)

    def as_numbers(self, table: object, name: str) -> np.ndarray:
        if not is_dask(table):
            return self.aligned(as_numbers(table, name))
        array = self.aligned(table)
        if not array.ndim or not array.size:
            return array
        meta = as_numbers(np.zeros((0,) * array.ndim, array.dtype), name)
        # Each block is checked when it is computed.
        return array.map_blocks(_checked_block, name, meta=meta, dtype=meta.dtype)

    def for_blocks(self, method: Callable[..., T]) -> Callable[..., T]:
        # The model is copied now, or a later fit would change a result that is still lazy.
        copy = importlib.import_module("cloudpickle").dumps(method)
        return lambda block, *beside: pickle.loads(copy)(block, *beside)

    def map(self, function: RowFunction, sample: np.ndarray | None = None) -> np.ndarray:
        X = self.data
        result = function(np.zeros((1, *X.shape[1:]), X.dtype) if sample is None else sample)
        return X.map_blocks(
            function,
            drop_axis=list(range(1, X.ndim)),
            new_axis=list(range(1, result.ndim)),
            chunks=(self.sizes, *((size,) for size in result.shape[1:])),
            meta=result[:0],
            dtype=result.dtype,
        )

    lazily = map

    def each(self, function: Callable[..., T], **shared: object) -> list[T]:
        return list(sys.modules["dask"].compute(*self.tasks(function, **shared)))

    def reduce(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        task = sys.modules["dask"].delayed(functools.partial(function))
        return merged([task(*block) for block in self._blocks], merge)

    reduce_in_pieces = reduce

    def pick(self, table: Any, runs: Integers, length: int) -> Indexable:
        """Each row stays in its block."""
        wanted = np.zeros(len(table) // length + 1, bool)
        wanted[runs] = True
        blocks, ends = [], np.cumsum(table.chunks[0]).tolist()
        for at, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            own = wanted[start // length : end // length + 1]
            pick = functools.partial(_rows_in, own, length, start % length)
            if count := len(pick(np.empty((end - start, 0)))):
                chunks = ((count,), *table.chunks[1:])
                meta = np.empty((0,) * table.ndim, table.dtype)
                blocks.append(table.blocks[at].map_blocks(pick, chunks=chunks, meta=meta))
        return np.concatenate(blocks)

    def tasks(
        self, function: Callable[..., object], only: int | None = None, /, **shared: object
    ) -> list[Any]:
        """The calls that `each` makes, as Dask's tasks; or `only` that for one block."""
        delayed = sys.modules["dask"].delayed
        # One task holds what is shared, so that it is sent once and Dask does not look inside.
        held = delayed(functools.partial(dict, shared))()
        return [
            delayed(functools.partial(_call, function, block))(held, *self._blocks[block])
            for block in (range(len(self.sizes)) if only is None else [only])
        ]

    @functools.cached_property
    def _blocks(self) -> list[tuple[object, ...]]:
        tables = self.data, *self.beside
        return list(zip(*(table.to_delayed().ravel() for table in tables), strict=True))


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask array, DataFrame or Series."""
    array_type = getattr(sys.modules.get("dask.array"), "Array", ())
    return hasattr(data, "to_dask_array") or isinstance(data, array_type)


def in_row_blocks(data: object, like: Any = None) -> Any:
    """A Dask array in blocks of whole rows, none empty: those of the Dask array X, if `like=X`.

    With `like`, `data` may also be in memory. No value is looked at.
    """
    if hasattr(data, "to_dask_array"):
        data = data.to_dask_array(lengths=True)
    array = sys.modules["dask.array"].asarray(data if is_dask(data) else np.asarray(data))
    if np.isnan(array.shape).any():  # Dask does not know how many rows X[mask] has
        array = array.copy().compute_chunk_sizes()
    if like is not None:
        arrays.require_rows(array, len(like))
    if not array.ndim or not array.size:
        return array
    sizes = tuple(filter(None, (array if like is None else like).chunks[0]))
    return array.rechunk((sizes, *array.shape[1:]))


def merged(tasks: list[Any], merge: Callable[[T, T], T]) -> T:
    """Run Dask's tasks, and join their results by `merge(earlier, later)` on the workers.

    The order of merging is fixed, so the result does not depend on which worker did what.
    """
    join = sys.modules["dask"].delayed(functools.partial(functools.reduce, merge))
    while len(tasks) > 1:
        tasks = [join(tasks[some]) for some in arrays.slices(len(tasks), MERGED_AT_ONCE)]
    return tasks[0].compute()


def _checked_block(block: np.ndarray, name: str, block_info: Any = None) -> np.ndarray:
    start, stop = block_info[0]["array-location"][0]
    return as_numbers(block, f"{name}[{start}:{stop}]")


def _rows_in(wanted: Mask, length: int, offset: int, block: np.ndarray) -> np.ndarray:
    return block[np.repeat(wanted, length)[offset : offset + len(block)]]


def _call(function: Callable[..., T], block: int, shared: dict[str, object], *tables: object) -> T:
    return function(*tables, block=block, **shared)
