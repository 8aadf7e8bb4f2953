"""The types of data. An array that may have any dtype, such as labels, is a bare `np.ndarray`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.graph import Shape as Shape
from ..core.tensor import Tensor
from ..nn.module import Seed as Seed

Floats: TypeAlias = NDArray[np.floating]
Integers: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Operand: TypeAlias = Tensor | np.ndarray  # a first layer gets an array, and later ones a tensor
Rng: TypeAlias = np.random.Generator
Selection: TypeAlias = slice | Integers  # of rows
RowFunction: TypeAlias = Callable[[np.ndarray], np.ndarray]  # gives a row for each row


class Indexable(Protocol):
    """An array, or anything else that gives an array for a selection of its rows."""

    @property
    def shape(self) -> Shape: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: Selection, /) -> np.ndarray: ...


# What a user may pass as X or y: also a DataFrame, a dict of columns, or a list of trees.
Table: TypeAlias = ArrayLike | Indexable | Mapping[Any, ArrayLike] | Sequence[object]
Pair: TypeAlias = tuple[Table, Table]  # (X, y)
Weights: TypeAlias = Table | None  # a number for each row
Weighted: TypeAlias = Pair | tuple[Table, Table, Table]  # or (X, y, sample_weight)
