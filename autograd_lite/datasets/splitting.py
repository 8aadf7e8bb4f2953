"""Setting examples aside."""

from collections.abc import Sized
from typing import Any

import numpy as np

from .labels import require_same_rows


def split(
    X: Any, y: Any, test: float = 0.3, validation: float = 0.0, random_state: Any = None
) -> tuple[tuple[Any, Any], ...]:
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
    return tuple((_take(X, group), _take(y, group)) for group in groups)


def _lengths(data: Sized) -> set[int]:
    return set(map(len, data.values())) if isinstance(data, dict) else {len(data)}


def _take(data: Any, rows: Any) -> Any:
    if isinstance(data, dict):
        return {name: _take(column, rows) for name, column in data.items()}
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]
