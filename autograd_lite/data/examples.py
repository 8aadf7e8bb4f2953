"""Pairs of inputs and targets, served in blocks of whole batches."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from ..core.tensor import Tensor
from .aliases import Integers, Rng
from .arrays import array_or_list, is_arrow, is_mapped, rows_holding, slices, take
from .numbers import first_not_finite

# Gathering many batches at once spreads the cost of indexing, and this many values stay in cache.
BLOCK_VALUES = 2**16
# Shuffling lists every row's number. To keep that list short, more rows go in runs of neighbours.
MOST_SHUFFLED = 2**20

Batch: TypeAlias = tuple[np.ndarray, ...]  # X, y and any weights. X may be a list, of trees say


class Examples:
    """X and y, which are never copied whole.

    Each is an array, a DataFrame, a list (of trees, say), or any object with a `shape` that
    gives an array for a slice or an array of rows. `weights` have been checked.
    """

    def __init__(self, X: object, y: object, weights: Any = None, names: str = "X and y") -> None:
        self.X, self.y, self.weights = _as_rows(X, names), _as_rows(y, names), weights
        self.rows = len(self.X)
        require_examples(self.rows, len(self.y), names)
        self.is_mapped = is_mapped(self.X)
        self.block_rows = rows_holding(BLOCK_VALUES, self.X)

    def blocks(self, batch_size: int, rng: Rng | None = None) -> Iterator[Batch]:
        """Every row once, shuffled if there is an `rng`. Only the last batch may be short."""
        return map(self.take, self.batches(batch_size * max(1, self.block_rows // batch_size), rng))

    def batches(self, size: int, rng: Rng | None = None) -> Iterator[range | Integers]:
        """The rows of each batch, as a range or an array. `take` reads them."""
        if rng is None:
            yield from (range(self.rows)[rows] for rows in slices(self.rows, size))
            return
        waiting: Integers = np.zeros(0, np.intp)
        for rows in _shuffled(self.rows, rng):
            waiting = np.concatenate([waiting, rows])
            while len(waiting) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
        if len(waiting):
            yield waiting

    def take(self, rows: range | Integers) -> Batch:
        selection = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        return tuple(take(x, selection) for x in (self.X, self.y, self.weights) if x is not None)

    def bad_entry(self, first_row: int = 0) -> str | None:
        """The first NaN or infinity, as in "X[3, 1]"."""
        for block in self.blocks(1):
            for name, part in zip("Xy", block, strict=False):
                is_float = isinstance(part, np.ndarray) and part.dtype.kind == "f"
                if is_float and (bad := first_not_finite(part)):
                    row, *rest = min(bad)
                    return f"{name}[{', '.join(map(str, [first_row + row, *rest]))}]"
            first_row += len(block[0])
        return None


def require_examples(in_X: int, in_y: int, names: str) -> None:
    if in_X != in_y:
        raise ValueError(f"{names} need one row per example, but have {in_X} and {in_y} rows.")
    if not in_X:
        raise ValueError(f"{names} have no rows. Training needs at least one example.")


def _shuffled(rows: int, rng: Rng) -> Iterator[Integers]:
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
        return array_or_list(data)
    if not getattr(data, "shape", ()) and not is_arrow(data):
        raise TypeError(
            f"{names} must be arrays or lists with one row per example, not {type(data).__name__}."
        )
    if hasattr(data, "columns") and np.asarray(data[:1]).dtype == object:
        return np.asarray(data, np.float64)  # a DataFrame that mixes numbers and booleans
    return np.asarray(data) if hasattr(data, "__array__") else data
