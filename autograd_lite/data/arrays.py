"""Reading the rows of arrays and lists in this process, a few at a time."""

import math
import mmap
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from .aliases import Indexable, Integers, RowFunction, Selection

BLOCK_VALUES = 2**17


def is_mapped(data: object) -> bool:
    """Whether `data` is a memory-mapped array or a view of one, or says so by `is_mapped`."""
    while isinstance(data, (np.ndarray, memoryview)):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return isinstance(data, mmap.mmap) or getattr(data, "is_mapped", False) is True


def is_arrow(data: object) -> bool:
    """Whether `data` is one of pyarrow's tables or columns."""
    return type(data).__module__.startswith("pyarrow")


def rows_holding(values: int, X: object) -> int:
    """How many rows of X hold about so many values."""
    return max(1, values // max(1, math.prod(getattr(X, "shape", ())[1:])))


def slices(rows: int, size: int) -> Iterator[slice]:
    """So many rows, `size` at a time."""
    return (slice(start, start + size) for start in range(0, rows, size))


def row_blocks(X: Indexable, values: int = BLOCK_VALUES) -> Iterator[np.ndarray]:
    """X in consecutive slices of about so many values, so that temporaries stay small."""
    return (X[rows] for rows in slices(len(X), rows_holding(values, X)))


def in_blocks(function: RowFunction, X: Indexable) -> np.ndarray:
    """`function(X)`, worked out a block at a time."""
    size = rows_holding(BLOCK_VALUES, X)
    first = function(X[:size])
    if len(X) <= size:
        return np.asarray(first)
    result = np.empty((len(X), *first.shape[1:]), first.dtype)
    for rows in slices(len(X), size):
        result[rows] = function(X[rows]) if rows.start else first
    return result


def take(data: Any, rows: Selection) -> Any:
    """These rows of an array, a list, a DataFrame or a dict of columns."""
    if isinstance(data, dict):
        return {name: take(column, rows) for name, column in data.items()}
    if isinstance(data, list | tuple | range) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    if is_arrow(data) and not isinstance(rows, slice):
        return data.take(rows)
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


def row_numbers(rows: Selection, count: int) -> Integers:
    """A selection from `count` rows, spelt out."""
    return np.arange(*rows.indices(count)) if isinstance(rows, slice) else np.asarray(rows)


def array_or_list(rows: Sequence[object]) -> np.ndarray | list[object]:
    """An array if the rows are numbers of one shape. Trees, say, stay a list."""
    try:
        array = np.asarray(rows)
    except ValueError:  # rows of unequal length
        return list(rows)
    return array if array.dtype.kind in "fiub" else list(rows)


def require_rows(y: Sized, rows: int) -> None:
    """Raise unless y has as many rows as X."""
    found = len(y) if getattr(y, "ndim", 1) else "none"
    if found != rows:
        raise ValueError(f"X and y need one row per example, but X has {rows} and y has {found}.")


class LazyRows:
    """So many rows, which are never held: `read` works out a selection when it is asked for."""

    def __init__(self, read: Callable[[Selection], np.ndarray], rows: int, is_mapped: bool) -> None:
        self.read, self.is_mapped = read, is_mapped
        sample = read(slice(0, 1))
        self.shape, self.dtype = (rows, *sample.shape[1:]), sample.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Selection) -> np.ndarray:
        return self.read(rows)
