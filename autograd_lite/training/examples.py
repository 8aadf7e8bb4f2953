"""Pairs of inputs and targets, served in blocks of whole batches."""

import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.arrays import all_finite
from ..core.tensor import Tensor

# Gathering many batches at once spreads the cost of indexing, and this many values stay in cache.
BLOCK_VALUES = 2**16
# No longer list of row numbers is ever held. More rows are shuffled in runs of neighbours.
MOST_SHUFFLED = 2**20


def is_mapped(data: Any) -> bool:
    """Whether `data` is a memory-mapped array or a view of one, or says so by `is_mapped`."""
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return isinstance(data, mmap.mmap) or getattr(data, "is_mapped", False) is True


class Examples:
    """X and y, which are never copied whole.

    Each is an array, a DataFrame, a list (of trees, say), or any object with a `shape` that
    gives an array for a slice or an array of rows.
    """

    def __init__(self, X: Any, y: Any, names: str = "X and y") -> None:
        self.X, self.y = _as_rows(X, names), _as_rows(y, names)
        self.rows = len(self.X)
        require_rows(self.rows, len(self.y), names)
        self.is_mapped = is_mapped(self.X)
        self.block_rows = max(
            1, BLOCK_VALUES // max(1, math.prod(getattr(self.X, "shape", ())[1:]))
        )

    def blocks(self, batch_size: int, rng: Any = None) -> Iterator[tuple[Any, Any]]:
        """Every row once, shuffled if there is an `rng`. Only the last batch may be short."""
        return map(self.take, self.batches(batch_size * max(1, self.block_rows // batch_size), rng))

    def batches(self, size: int, rng: Any = None) -> Iterator[Any]:
        """The rows of each batch, as a range or an array. `take` reads them."""
        if rng is None:
            rows = range(self.rows)
            yield from (rows[start : start + size] for start in rows[::size])
            return
        waiting = np.zeros(0, np.intp)
        for rows in _shuffled(self.rows, rng):
            waiting = np.concatenate([waiting, rows])
            while len(waiting) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
        if len(waiting):
            yield waiting

    def take(self, rows: Any) -> tuple[Any, Any]:
        rows = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        return _take(self.X, rows), _take(self.y, rows)

    def bad_entry(self, first_row: int = 0) -> str | None:
        """The first NaN or infinity, as in "X[3, 1]"."""
        for block in self.blocks(1):
            for name, part in zip("Xy", block, strict=True):
                if isinstance(part, np.ndarray) and part.dtype.kind == "f" and not all_finite(part):
                    row, *rest = np.argwhere(~np.isfinite(part))[0].tolist()
                    return f"{name}[{', '.join(map(str, [first_row + row, *rest]))}]"
            first_row += len(block[0])
        return None


def require_rows(in_X: int, in_y: int, names: str) -> None:
    if in_X != in_y:
        raise ValueError(f"{names} need one row per example, but have {in_X} and {in_y} rows.")
    if not in_X:
        raise ValueError(f"{names} have no rows. Training needs at least one example.")


def _shuffled(rows: int, rng: Any) -> Iterator[Any]:
    """Every row number once, in groups. A group mixes runs from all over the data."""
    run = math.ceil(rows / MOST_SHUFFLED)
    runs = rng.permutation(math.ceil(rows / run))
    if run == 1:
        yield runs
        return
    for group in np.array_split(runs, min(run, len(runs))):
        numbers = (group[:, None] * run + np.arange(run)).ravel()
        yield rng.permutation(numbers[numbers < rows])


def _as_rows(data: Any, names: str) -> Any:
    if isinstance(data, Tensor):
        return np.asarray(data.detach().data)
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(f"{names} would lose their mask. Drop or fill the masked rows first.")
    if isinstance(data, list | tuple | range):
        try:
            array = np.asarray(data)
        except ValueError:  # rows of unequal length
            return list(data)
        return array if array.dtype.kind in "fiub" else list(data)
    if not getattr(data, "shape", ()):
        raise TypeError(
            f"{names} must be arrays or lists with one row per example, not {type(data).__name__}."
        )
    if hasattr(data, "columns") and np.asarray(data[:1]).dtype == object:
        return np.asarray(data, np.float64)  # a DataFrame that mixes numbers and booleans
    return np.asarray(data) if hasattr(data, "__array__") else data


def _take(data: Any, rows: Any) -> Any:
    if isinstance(data, list) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    return data[rows]
