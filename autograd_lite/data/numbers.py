"""Turning the user's data into arrays of finite numbers, or saying exactly why not.

Some messages hold a phrase that scikit-learn's checks look for, such as "Reshape your data".
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..wording import listed
from .aliases import Floats, Shape
from .arrays import BLOCK_VALUES, is_arrow, is_mapped, row_blocks
from .labels import Names, column_names, column_order, require_same_rows

_PLAIN = {float, int, bool, *(np.dtype(code).type for code in "?bBhHiIlLqQefd")}


def column_name(names: Names | None, position: int) -> str:
    """How a message refers to a column."""
    return f"column {position if names is None else repr(names[position])}"


def as_numbers(data: object, name: str = "X", faults: Iterable[str] = ()) -> np.ndarray:
    """An array, list, DataFrame or dict of columns as a float array with no NaN or infinity.

    A float array is not copied. Integers of up to 16 bits become float32, and wider ones
    float64, except in a memory-mapped array, which is left as it is. One error names every bad
    column, after any `faults` that the caller has found.
    """
    names = column_names(data)
    if names is not None and isinstance(data, list | tuple):
        data = [_in_order(row, names, f"{name}[{at}]") for at, row in enumerate(data)]
    array = _as_array(data, name)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. Pass {name}.real and {name}.imag as columns."
        )
    numbers = array if array.dtype.kind in "fiub" else _from_objects(array)
    bad, faults = first_not_finite(numbers) if numbers.dtype.kind == "f" else [], list(faults)
    if bad or faults:
        raise _refusal(array, bad, name, names, faults)
    if is_mapped(numbers):
        return numbers
    return numbers.astype(np.result_type(numbers.dtype, np.float32), copy=False)


def _in_order(row: object, names: Names, name: str) -> object:
    """A row that is a Series, with its entries in the order of `names`."""
    labels = column_names([row])
    if labels is None or labels == names:
        return row
    if set(labels) != set(names) or len(set(labels)) < len(labels):
        raise ValueError(
            f"{name} is labelled {labels}, and an earlier row {names}.\n"
            "Give all rows the same labels or, to go by position, pass a numpy.array of them."
        )
    return np.asarray(row)[column_order(labels, names)]


def _as_array(data: Any, name: str) -> np.ndarray:
    if data is None:
        raise ValueError(
            f"Expected array-like (array or non-string sequence), got None for {name}."
        )
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is sparse, and the models need it dense. Pass {name}.toarray().")
    if hasattr(type(data), "collect"):
        raise TypeError(f"{name} is a query that has not run yet. Pass {name}.collect().")
    if isinstance(data, Iterator):
        raise TypeError(
            f"{name} is a {type(data).__name__}, and a model needs an array. For a stream, write:\n"
            "    for X, y in batches:\n        model.partial_fit(X, y)"
        )
    if isinstance(data, Tensor):
        return np.asarray(data.detach().data)
    if isinstance(data, Mapping):
        require_same_rows(**{name: data})
    if hasattr(data, "mask") and isinstance(data, np.ndarray):
        return np.ma.filled(data.astype(np.float64), np.nan)
    try:
        if (columns := _typed_columns(data)) is not None:
            if all(column.dtype.kind in "fiub" for column in columns):
                return np.stack(columns, axis=1)
            # `astype` would turn a date into a count of nanoseconds.
            return np.stack([np.fromiter(column, object) for column in columns], axis=1)
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{name} is not a table: its rows, or its columns, must all have one length."
        ) from error
    # One string in a list turns every number into text, which would hide where it is.
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def _typed_columns(data: Any) -> list[np.ndarray] | None:
    """The columns of a dict, or of a table of pyarrow or polars, which would merge their types."""
    if hasattr(type(data), "iter_columns") or (is_arrow(data) and hasattr(data, "columns")):
        return list(map(np.asarray, data.columns if is_arrow(data) else data.iter_columns()))
    return list(map(np.asarray, data.values())) if isinstance(data, Mapping) else None


def _from_objects(array: np.ndarray) -> Floats:
    """Mixed columns as float64, with NaN for whatever is no number."""
    if _PLAIN.issuperset(map(type, array.flat)):
        return array.astype(np.float64)
    numbers = np.full(array.shape, np.nan)
    for at, value in enumerate(array.flat):
        with suppress(TypeError):
            numbers.flat[at] = _as_number(value)
    return numbers


def _as_number(value: Any) -> float:
    """Text is refused even if it spells a number: it may be a code."""
    if isinstance(value, str | bytes | np.datetime64 | np.timedelta64 | np.complexfloating):
        raise TypeError("it has no single value as a real number")
    return math.nan if is_missing(value) else float(value)


def first_not_finite(array: np.ndarray) -> list[Shape]:
    """The index of the first NaN or infinity: in each column of a table, or else in the whole."""
    found: dict[int, Shape] = {}
    start = 0
    for block in row_blocks(np.atleast_1d(array), 8 * BLOCK_VALUES):
        if not (finite := np.isfinite(block)).all():
            if array.ndim != 2:
                row, *rest = np.argwhere(~finite)[0].tolist()
                return [(start + row, *rest)]
            for column in np.flatnonzero(~finite.all(axis=0)).tolist():
                found.setdefault(column, (start + int(finite[:, column].argmin()), column))
        start += len(block)
    return [found[column] for column in sorted(found)]


def _refusal(
    array: Any, bad: list[Shape], name: str, names: Names | None, faults: list[str]
) -> Exception:
    """The error for these entries. Columns with the same fault share a sentence."""
    places: dict[tuple[str, str], list[str]] = {}
    kind: type[Exception] = ValueError
    for row, *rest in bad:
        row, what, fix, is_type = _fault(array[:, *rest] if rest else array.ravel(), row)
        place = f"{name}[{', '.join(map(str, [row, *rest]))}]" if array.ndim else name
        if array.ndim == 2:
            place = f"{column_name(names, rest[0])} of {name} (row {row})"
        places.setdefault((what, fix), []).append(place)
        kind = TypeError if is_type and len(places) == 1 else kind
    found = [f"There is {what} in {listed(at, 100)}{fix}" for (what, fix), at in places.items()]
    return kind("\n".join(faults + found))


def _fault(column: np.ndarray, row: int) -> tuple[int, str, str, bool]:
    """The row to blame, what is there, how the message ends, and whether it is a wrong type."""
    objects = () if column.dtype.kind == "f" else column
    if any(isinstance(value, str | bytes) for value in objects):
        return *_text_fault(column), False
    for at, value in enumerate(objects):
        try:
            _as_number(value)
        except TypeError as error:
            fix = f": {error}.\nConvert the column to numbers, or drop it."
            return at, f"a {type(value).__name__}", fix, True
    what = "a missing value (NaN)" if math.isnan(_as_number(column[row])) else "an infinity (inf)"
    return row, what, ".\nDrop such rows, or fill the values in.", False


def _text_fault(column: np.ndarray) -> tuple[int, str, str]:
    """One "?" in a file turns its whole column into text, so look for the entry to blame."""
    texts = {row: value for row, value in enumerate(column) if isinstance(value, str | bytes)}
    words = {row: value for row, value in texts.items() if not _spells_a_number(value)}
    row, value = next(iter((words or texts).items()))
    if not words:
        fix = "If the column holds amounts, convert it with astype(float). If it holds codes"
    elif len(words) < sum(not is_missing(entry) for entry in column):
        fix = (
            f"If it marks a missing value, read the file with na_values=[{value!r}], and drop or "
            "fill those rows. If the column holds names"
        )
    else:
        fix = "To keep the column"
    fix = f", where a number is needed.\n{fix}, encode it, as with pandas.get_dummies."
    return row, f"text, {value!r},", fix


def _spells_a_number(text: str | bytes) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def is_missing(value: object) -> bool:
    """Whether a single value is None, NaN, or pandas' NA."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def require_number(name: str, value: object, positive: bool = False) -> None:
    """Raise unless the setting is a finite number, at least 0, or above 0 if `positive`."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and not value):
        least = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be a finite number, {least}, not {value!r}.")


def require_share(name: str, value: object, usual: float) -> None:
    """Raise unless the setting is a number between 0 and 1, as the `usual` one is."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, such as {usual}, not {value!r}.")


def require_count(name: str, value: object, optional: bool = False) -> None:
    """Raise unless the setting is a whole number from 1 up, or None if it is `optional`."""
    if not (optional and value is None) and (not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(
            f"{name} must be a whole number, at least 1{', or None' * optional}, not {value!r}."
        )
