"""Dask arrays as blocks of whole rows. Nothing here loads Dask unless the caller has."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import T
from .aliases import Integers, Mask
from .arrays import require_rows, slices
from .numbers import as_numbers

MERGED_AT_ONCE = 8


def is_dask(data: object) -> bool:
    """Whether `data` is a Dask array, DataFrame or Series."""
    arrays = sys.modules.get("dask.array")
    return hasattr(data, "to_dask_array") or isinstance(data, getattr(arrays, "Array", ()))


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
        require_rows(array, len(like))
    if not array.ndim or not array.size:
        return array
    sizes = tuple(filter(None, (array if like is None else like).chunks[0]))
    return array.rechunk((sizes, *array.shape[1:]))


def lazy_numbers(array: Any, name: str) -> Any:
    """`as_numbers` for a Dask array in blocks of rows. A block is checked when it is computed."""
    if not array.ndim or not array.size:
        return array
    meta = as_numbers(np.zeros((0,) * array.ndim, array.dtype), name)
    return array.map_blocks(_checked_block, name, meta=meta, dtype=meta.dtype)


def _checked_block(block: np.ndarray, name: str, block_info: Any = None) -> np.ndarray:
    start, stop = block_info[0]["array-location"][0]
    return as_numbers(block, f"{name}[{start}:{stop}]")


def merged(tasks: list[Any], merge: Callable[[T, T], T]) -> T:
    """Run Dask's tasks, and join their results by `merge(earlier, later)` on the workers.

    The order of merging is fixed, so the result does not depend on which worker did what.
    """
    join = sys.modules["dask"].delayed(functools.partial(functools.reduce, merge))
    while len(tasks) > 1:
        tasks = [join(tasks[some]) for some in slices(len(tasks), MERGED_AT_ONCE)]
    return tasks[0].compute()


def picked(array: Any, runs: Integers, length: int) -> Any:
    """The rows of a Dask array that lie in these runs of `length` rows. Each stays in its block."""
    wanted = np.zeros(len(array) // length + 1, bool)
    wanted[runs] = True
    blocks, ends = [], np.cumsum(array.chunks[0]).tolist()
    for at, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        own = wanted[start // length : end // length + 1]
        pick = functools.partial(_rows_in, own, length, start % length)
        if count := len(pick(np.empty((end - start, 0)))):
            chunks = ((count,), *array.chunks[1:])
            meta = np.empty((0,) * array.ndim, array.dtype)
            blocks.append(array.blocks[at].map_blocks(pick, chunks=chunks, meta=meta))
    return np.concatenate(blocks)


def _rows_in(wanted: Mask, length: int, offset: int, block: np.ndarray) -> np.ndarray:
    return block[np.repeat(wanted, length)[offset : offset + len(block)]]
