"""Examples of unequal size, such as sequences and trees, in batches that can be compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .aliases import Integers, Selection, Shape
from .arrays import row_numbers


def as_examples(X: Any, what: str) -> list[Any]:
    """X as a list with at least one example. `what` names them in the error: "trees"."""
    is_table = isinstance(X, Mapping) or hasattr(X, "columns")
    if is_table or isinstance(X, str | bytes | set) or not np.iterable(X):
        raise TypeError(
            f"X must be a list of {what}, not a {type(X).__name__}. For one example, pass [X]."
        )
    examples = list(X)
    if not examples:
        raise ValueError(f"X has no rows. It needs a list of {what}, one for each example.")
    return examples


class PaddedRows:
    """Arrays that differ in the length of any axis, which read as one array padded with zeros.

    A selection of rows is padded only as far as its own largest, so one long example does not
    slow down the rest. Lengths are rounded up to 1, 2, 3, 4, 6, 8, 12, 16, ..., which leaves few
    enough shapes for a training step to be compiled for each.
    """

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays, self.dtype = arrays, arrays[0].dtype
        self._shapes = np.array([array.shape for array in arrays])
        self._varies = np.ptp(self._shapes, axis=0) > 0
        self.shape = self._room_for(self._shapes)

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, rows: Selection) -> np.ndarray:
        picked = row_numbers(rows, len(self))
        padded = np.zeros(self._room_for(self._shapes[picked]), self.dtype)
        for room, row in zip(padded, picked.tolist(), strict=True):
            room[*map(slice, self.arrays[row].shape)] = self.arrays[row]
        return padded

    def _room_for(self, shapes: Integers) -> Shape:
        largest = shapes.max(axis=0, initial=1).tolist()
        sizes = zip(largest, self._varies, strict=True)
        return (len(shapes), *(_round_up(n) if varies else n for n, varies in sizes))


def _round_up(n: int) -> int:
    power = 1 << (n - 1).bit_length()
    return power * 3 // 4 if n <= power * 3 // 4 else power
