"""The labels of a table's rows and columns, and errors where going by position would mix them up.

Nothing here loads pandas or Dask unless the caller has.
"""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias, TypeGuard

import numpy as np

from .aliases import Mask
from .arrays import is_arrow

Names: TypeAlias = list[Hashable]


class Index(Protocol):
    """The row labels of a DataFrame or a Series."""

    nlevels: int

    def __len__(self) -> int: ...
    def equals(self, other: "Index") -> bool: ...
    def isin(self, other: "Index") -> Mask: ...


def column_names(X: object) -> Names | None:
    """The labels of the columns of a DataFrame, a dict, or a list of rows that are Series."""
    if _is_dict_of_columns(X):
        return list(X)
    if isinstance(X, list | tuple) and any(hasattr(kind, "iloc") for kind in set(map(type, X))):
        return next((list(row.index) for row in X if is_series(row)), None)
    names = getattr(X, "columns", None)
    return None if names is None else list(X.column_names if is_arrow(X) else names)  # type: ignore[attr-defined]


def _is_dict_of_columns(X: object) -> TypeGuard[Mapping[Hashable, object]]:
    return isinstance(X, Mapping) and not hasattr(X, "toarray")  # SciPy's dok_array is a dict too


def is_series(data: object) -> bool:
    """Whether `data` is a pandas Series."""
    return isinstance(data, getattr(sys.modules.get("pandas"), "Series", ()))


def is_reordered(given: Sequence[Hashable] | None, wanted: Sequence[Hashable] | None) -> bool:
    """Whether the same names come in another order."""
    return bool(given and wanted and list(given) != list(wanted) and set(given) == set(wanted))


def column_order(given: Names, fitted: Names, name: str = "X") -> list[int] | None:
    """Where each fitted column is among those `given`. None if they are in order already."""
    if given == fitted:
        return None
    position = {label: at for at, label in enumerate(given)}
    if len(position) == len(given) == len(fitted) and position.keys() == set(fitted):
        return [position[label] for label in fitted]
    known = set(fitted)
    missing = [label for label in fitted if label not in position]
    unseen = [label for label in given if label not in known]
    faults = [f"it lacks {missing}"] * bool(missing) + [f"it adds {unseen}"] * bool(unseen)
    raise ValueError(
        f"{name} must have the columns that the model was fitted on, but "
        f"{' and '.join(faults) or 'repeated names hide which is which'}.\n"
        f"Pass {name}[model.{'feature_names_in_' if name == 'X' else 'target_names_'}]."
    )


def require_same_rows(**tables: object) -> None:
    """Raise if two tables, or two columns of a dict, have the same row labels in another order.

    To align them would be a guess: after `reset_index` on just one, the positions are right and
    the labels wrong. Indexes with different labels say nothing, so they go by position.
    """
    seen: list[tuple[str, Index]] = []
    for name, index in _indexes(tables):
        for earlier_name, earlier in seen:
            if hasattr(index, "to_delayed") or hasattr(earlier, "to_delayed"):
                (labels, order), (others, other_order) = map(_fingerprint, (index, earlier))
                is_shuffled = labels == others and order != other_order
            elif index.equals(earlier):
                break
            else:
                is_alike = (len(index), index.nlevels) == (len(earlier), earlier.nlevels)
                is_shuffled = is_alike and bool((index.isin(earlier) & earlier.isin(index)).all())
            if is_shuffled:
                raise ValueError(
                    f"{earlier_name} and {name} have the same index in another order, so their "
                    f"rows would be paired wrongly.\nTo pair them by label, pass {name}.loc["
                    f"{earlier_name}.index], or take both from one sorted table. To pair them by "
                    f"position, pass {name}.values."
                )
        else:
            seen.append((name, index))


def _indexes(tables: Mapping[str, object]) -> Iterator[tuple[str, Index]]:
    for name, table in tables.items():
        if _is_dict_of_columns(table):
            yield from _indexes({f"{name}[{key!r}]": column for key, column in table.items()})
        elif (index := getattr(table, "index", None)) is not None and hasattr(index, "to_series"):
            yield name, index


def _fingerprint(index: Index) -> tuple[int, int]:
    """A hash of the labels and one of their order, to compare a Dask index without fetching it."""
    if hasattr(index, "to_delayed"):
        dask = sys.modules["dask"]
        parts = dask.compute(*map(dask.delayed(_hash_part), index.to_delayed()))
    else:
        parts = [_hash_part(index)]
    start, labels, order = 0, 0, 0
    for rows, plain, weighted in parts:
        start, labels, order = start + rows, labels + plain, order + weighted + start * plain
    return labels % 2**64, order % 2**64


def _hash_part(index: Index) -> tuple[int, int, int]:
    hashes = sys.modules["pandas"].util.hash_pandas_object(index).to_numpy()
    return len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))


def require_quantities(table: object, name: str = "X") -> None:
    """Raise if a column holds categories that are numbers, which would be read as amounts."""
    if faults := list(category_faults(table, name)):
        raise ValueError("\n".join(faults))


def category_faults(table: object, name: str = "X") -> Iterator[str]:
    """What `require_quantities` has to say, for each such column."""
    columns: Iterable[tuple[Hashable, object]] = [(None, getattr(table, "dtype", None))]
    if _is_dict_of_columns(table):
        columns = ((key, getattr(column, "dtype", None)) for key, column in table.items())
    # A Dask Series has `columns` and `dtypes` too, but its `dtypes` is a single dtype.
    elif hasattr(table, "columns") and isinstance(dtypes := getattr(table, "dtypes", 0), Iterable):
        columns = zip(table.columns, dtypes, strict=True)
    for key, dtype in columns:
        categories = getattr(dtype, "categories", None)
        # 0 and 1 are a dummy column already, and text gets an error of its own.
        if categories is None or all(isinstance(c, str) or c in (0, 1) for c in categories):
            continue
        where, column = (name, name) if key is None else (f"Column {key!r}", f"{name}[{key!r}]")
        encode = "use a classifier" if name == "y" else f"pass pandas.get_dummies({name})"
        yield (
            f"{where} holds categories, and their numbers would be taken for amounts.\n"
            f"If they are only names, {encode}. If the numbers are meant, write:\n"
            f"    {column} = {column}.astype(float)"
        )


class Labels:
    """Checks each X and y that one module is trained on. It knows columns only by position."""

    def __init__(self) -> None:
        self._first: dict[str, Names] = {}

    def check(self, X: object, y: object, weights: object, where: str) -> None:
        """Raise for rows out of step, categories in X, or earlier columns in another order."""
        require_same_rows(X=X, y=y, sample_weight=weights)
        require_quantities(X)
        for name, table in (("X", X), ("y", y)):
            for part in table if isinstance(table, list | tuple) else [table]:
                if not hasattr(part, "columns") and not is_series(part):
                    break
                names = column_names([part] if is_series(part) and part is not table else part)
                if names and is_reordered(names, first := self._first.setdefault(name, names)):
                    raise ValueError(
                        f"In {where}, {name} has its columns in another order than at first.\n"
                        f"Select them in that order: {name if part is table else 'each'}[{first}]"
                    )
