"""One way to work on rows, wherever they are. Only `rows_of` looks at what kind of data it has."""

import functools
import importlib
import pickle
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..core.graph import T
from .aliases import Indexable, Integers, RowFunction, Selection
from .arrays import BLOCK_VALUES, LazyRows, in_blocks, is_mapped, row_numbers, rows_holding, slices
from .dask_arrays import in_row_blocks, is_dask, lazy_numbers, merged, picked
from .numbers import as_numbers


def rows_of(data: object) -> "Rows":
    """`data` as the `Rows` that suit it. Nothing is read or checked."""
    return (DaskRows if is_dask(data) else MappedRows if is_mapped(data) else Rows)(data)


class Rows:
    """Data in memory, which is one block. The subclasses do the same for data that is larger.

    A pass over the blocks calls `function(block, *blocks_beside_it, **shared)`. That must be
    pure, since Dask runs it again after losing a worker.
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

    def paired_with(self, y: object) -> Self:
        """These rows with y beside them, so that a pass gets a block of each."""
        return type(self)(self.data, self.aligned(y))

    def as_numbers(self, table: object, name: str) -> np.ndarray:
        """`as_numbers(table, name)`, in the same place and blocks as these rows."""
        return as_numbers(table, name)

    def for_blocks(self, method: Callable[[np.ndarray], T]) -> Callable[[np.ndarray], T]:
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

    def reduce(self, function: Callable[..., T], merge: Callable[[T, T], T], **shared: object) -> T:
        """The blocks' results, joined by `merge(earlier, later)`."""
        return function(self.data, *self.beside, **shared)

    def reduce_in_pieces(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """`reduce` for a function that makes temporaries as large as its arguments."""
        arrays = self.data, *self.beside
        pieces = slices(len(self), rows_holding(BLOCK_VALUES, self.data))
        return functools.reduce(merge, (function(*(a[rows] for a in arrays)) for rows in pieces))

    def pick(self, table: Indexable, runs: Integers, length: int) -> Indexable:
        """The rows of `table`, an array aligned with these, that lie in some runs of `length` rows.

        Run k starts at row k * length. If the table ends within a run, that one comes last.
        """
        count = int(np.minimum(length, len(table) - runs * length).sum())

        def read(rows: Selection) -> np.ndarray:
            run, within = np.divmod(row_numbers(rows, count), length)
            return table[runs[run] * length + within]

        return LazyRows(read, count, is_mapped=True)


class MappedRows(Rows):
    """A memory-mapped array. It can be indexed as any array can, but may not fit in memory."""

    is_large = True

    def for_blocks(self, method: Callable[[np.ndarray], T]) -> Callable[[np.ndarray], T]:
        # A slice of a map is a map too, and the model would cut it into blocks again.
        return lambda block: method(np.array(block))

    def map(self, function: RowFunction) -> np.ndarray:
        return in_blocks(function, self.data)

    def lazily(self, function: RowFunction, sample: np.ndarray | None = None) -> Indexable:
        return LazyRows(lambda rows: function(self.data[rows]), len(self), is_mapped=True)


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
        if is_dask(table):
            return lazy_numbers(self.aligned(table), name)
        return self.aligned(as_numbers(table, name))

    def for_blocks(self, method: Callable[[np.ndarray], T]) -> Callable[[np.ndarray], T]:
        # The model is copied now, or a later fit would change a result that is still lazy.
        copy = importlib.import_module("cloudpickle").dumps(method)
        return lambda block: pickle.loads(copy)(block)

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

    def reduce(self, function: Callable[..., T], merge: Callable[[T, T], T], **shared: object) -> T:
        return merged(self.tasks(_without_position, None, job=function, **shared), merge)

    def reduce_in_pieces(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        return self.reduce(function, merge)

    def pick(self, table: Indexable, runs: Integers, length: int) -> Indexable:
        return picked(table, runs, length)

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
        arrays = self.data, *self.beside
        return list(zip(*(array.to_delayed().ravel() for array in arrays), strict=True))


def _call(function: Callable[..., T], block: int, shared: dict[str, object], *arrays: object) -> T:
    return function(*arrays, block=block, **shared)


def _without_position(*arrays: object, block: int, job: Callable[..., T], **shared: object) -> T:
    return job(*arrays, **shared)
