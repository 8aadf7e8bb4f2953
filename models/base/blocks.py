"""Data as blocks of rows: those of a Dask array, or an array in memory as a single block.

Work on Dask blocks runs on whatever scheduler the user has started, and only small results come
back. Nothing here loads Dask unless the caller has.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ...datasets.labels import column_names, require_quantities
from ...training import in_row_blocks, is_dask, merged
from .inputs import as_numbers

__all__ = [
    "Blocks",
    "checked_X",
    "checked_y",
    "in_row_blocks",
    "is_dask",
    "lazy_numbers",
    "map_rows",
]


def lazy_numbers(data: Any, name: str = "X", like: Any = None) -> Any:
    """`as_numbers` for `in_row_blocks(data, like)`. A block is checked when it is computed."""
    if not is_dask(data):
        return in_row_blocks(as_numbers(data, name), like)
    data = in_row_blocks(data, like)
    if not data.ndim or not data.size:
        return data
    meta = as_numbers(np.zeros((0,) * data.ndim, data.dtype), name)
    return data.map_blocks(_checked_block, name, meta=meta, dtype=meta.dtype)


def _checked_block(block: Any, name: str, block_info: Any = None) -> Any:
    start, stop = block_info[0]["array-location"][0]
    return as_numbers(block, f"{name}[{start}:{stop}]")


def checked_X(model: Any, X: Any, learn: bool = False) -> Any:
    """`model.check_X(X, learn)`, except that a Dask X stays lazy."""
    if not is_dask(X):
        return model.check_X(X, learn)
    if learn:
        require_quantities(X)
    else:
        model.require_fitted()
    names, X = column_names(X), lazy_numbers(X)
    model._require_examples(X)
    if names is None:
        model.check_X(np.zeros((1, *X.shape[1:]), X.dtype), learn)
        return X
    # A row of positions comes back in the fitted order.
    positions = sys.modules["pandas"].DataFrame([range(len(names))], columns=names)
    return in_row_blocks(X[:, model.check_X(positions, learn)[0].astype(int)])


def checked_y(model: Any, y: Any, X: Any, learn: bool = False) -> Any:
    """A regressor's `check_y`, except that beside a checked Dask X it is lazy, in X's blocks."""
    if not is_dask(X):
        return model.check_y(y, len(X), learn)
    order = model._target_order(y, learn)
    y = lazy_numbers(y, "y", like=X)
    y = y if order is None else in_row_blocks(y[:, order])
    model.check_y(np.zeros((1, *y.shape[1:])), 1, learn)
    return y[:, None] if y.ndim == 1 else y


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """`function(X)`, for a function that gives a row for each row. It is lazy for a Dask X.

    X has been checked. A lazy result must not change with a later fit, so `function` holds
    fitted values, or a copy of the model, and never the model itself.
    """
    if not is_dask(X):
        return function(X)
    sample = function(np.zeros((1, *X.shape[1:]), X.dtype))
    return X.map_blocks(
        function,
        drop_axis=list(range(1, X.ndim)),
        new_axis=list(range(1, sample.ndim)),
        chunks=(X.chunks[0], *((size,) for size in sample.shape[1:])),
        dtype=sample.dtype,
        meta=sample[:0],
    )


class Blocks:
    """Checked arrays with the same rows, such as X and y, for passes over their blocks.

    `sizes` holds the rows of each block, and `rows` their sum. A pass calls
    `function(X_block, y_block, ..., **shared)`, which must be pure: after the loss of a worker
    it runs again.
    """

    def __init__(self, *arrays: Any) -> None:
        self.lazy, self.rows = is_dask(arrays[0]), len(arrays[0])
        self.sizes: tuple[int, ...] = arrays[0].chunks[0] if self.lazy else (self.rows,)
        columns = [array.to_delayed().ravel() if self.lazy else [array] for array in arrays]
        self.parts = list(zip(*columns, strict=True))

    def map(self, function: Callable[..., Any], **shared: Any) -> list[Any]:
        """Each block's result, in order. `function` also gets the block's position, `block=`."""
        calls = [functools.partial(function, block=at) for at in range(len(self.parts))]
        results = self._tasks(calls, shared)
        return list(sys.modules["dask"].compute(*results)) if self.lazy else results

    def reduce(
        self, function: Callable[..., Any], merge: Callable[[Any, Any], Any], **shared: Any
    ) -> Any:
        """The blocks' results joined by `merge(earlier, later)`, on the workers."""
        result = merged(self._tasks([function] * len(self.parts), shared), merge)
        return result.compute() if self.lazy else result

    def _tasks(self, calls: list[Any], shared: dict[str, Any]) -> list[Any]:
        pairs = zip(calls, self.parts, strict=True)
        if not self.lazy:
            return [call(*part, **shared) for call, part in pairs]
        delayed = sys.modules["dask"].delayed
        # One task holds what is shared, so that it is sent once and Dask does not look inside.
        held = delayed(functools.partial(dict, shared))()
        return [delayed(functools.partial(_call, call))(held, *part) for call, part in pairs]


def _call(function: Callable[..., Any], shared: dict[str, Any], *arrays: Any) -> Any:
    return function(*arrays, **shared)
