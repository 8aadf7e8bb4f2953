"""Setting examples aside."""

import math
from collections.abc import Sized
from typing import TypeVar

import numpy as np

from .aliases import Indexable, Seed
from .arrays import take
from .labels import require_same_rows
from .rows import rows_of

MOST_SPLIT = 2**20  # more rows are set aside in runs of neighbours, so that their list stays short

Inputs = TypeVar("Inputs", bound=Sized)
Targets = TypeVar("Targets", bound=Sized)


def split(
    X: Inputs, y: Targets, test: float = 0.3, validation: float = 0.0, random_state: Seed = None
) -> tuple[tuple[Inputs, Targets], ...]:
    """Shuffle the rows of X and y together, and return a pair `(X, y)` for each group.

        training, test = split(X, y)
        training, validation, test = split(X, y, test=0.2, validation=0.2)

    `test` and `validation` are shares of the rows. Arrays, lists, DataFrames and dicts of
    columns come back as the same kind.
    """
    if not (test > 0 and validation >= 0 and test + validation < 1):
        raise ValueError(
            f"test={test} and validation={validation} must be shares of the rows that leave some "
            "for training, as in split(X, y, test=0.2, validation=0.2)."
        )
    if hasattr(X, "to_dask_array") or hasattr(y, "to_dask_array"):
        raise TypeError(
            "split picks rows by position, which a Dask DataFrame or Series cannot do. Split the "
            "whole frame, and take X and y from each part:\n"
            "    training, test = frame.random_split([0.7, 0.3], random_state=0)"
        )
    require_same_rows(X=X, y=y)
    in_X, in_y = _lengths(X), _lengths(y)
    if len(in_X | in_y) != 1:
        raise ValueError(
            f"X and y need a row each per example, but have {sorted(in_X)} and {sorted(in_y)}."
        )
    (rows,) = in_X | in_y
    sizes = [max(1, round(share * rows)) for share in (validation, test) if share]
    if sum(sizes) >= rows:
        raise ValueError(
            f"{rows} sample(s) cannot be split into {len(sizes) + 1} groups of these shares."
        )
    order = np.random.default_rng(random_state).permutation(rows)
    groups = np.split(order, np.cumsum([rows - sum(sizes), *sizes[:-1]]))
    return tuple((take(X, group), take(y, group)) for group in groups)


def _lengths(data: Sized) -> set[int]:
    return set(map(len, data.values())) if isinstance(data, dict) else {len(data)}


def set_aside(tables: list[Indexable], share: float, rng: Seed) -> list[list[Indexable]]:
    """`split` X, y and any weights into training and held-out rows, with no copy of large data."""
    rows = rows_of(tables[0])
    length = math.ceil(len(rows) / MOST_SPLIT) if rows.is_large else 1
    runs = np.arange(len(rows) // length)
    (kept, _), (held, _) = split(runs, runs, share, random_state=rng)
    if not rows.is_large:
        return [[take(table, some) for table in tables] for some in (kept, held)]
    kept = np.append(kept, len(runs))  # the rows left over from whole runs are a last, short one
    return [[rows.pick(rows.aligned(x), some, length) for x in tables] for some in (kept, held)]
