"""Turning the user's data into arrays of finite numbers, or saying exactly why not.

Some messages hold a phrase that scikit-learn's checks look for, such as "Reshape your data".
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real

import numpy as np

from ..core.tensor import Tensor
from .aliases import Floats
from .arrays import BLOCK_VALUES, is_mapped, row_blocks
from .labels import Names, column_names, column_order, require_same_rows


def column_name(names: Names | None, position: int) -> str:
    """How a message refers to a column."""
    return f"column {position if names is None else repr(names[position])}"


def as_numbers(data: object, name: str = "X") -> np.ndarray:
    """An array, list, DataFrame or dict of columns as a float array with no NaN or infinity.

    A float array is not copied. Integers of up to 16 bits become float32, and wider ones
    float64, except in a memory-mapped array, which is left as it is.
    """
    names = column_names(data)
    if names is not None and isinstance(data, list | tuple):
        data = [_in_order(row, names, f"{name}[{at}]") for at, row in enumerate(data)]
    array = _as_array(data, name)
    if array.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported. Pass {name}.real and {name}.imag as columns."
        )
    if array.dtype.kind not in "fiub":
        array = _from_objects(array, name, names)
    if array.dtype.kind == "f":
        _require_finite(array, name, names)
    if is_mapped(array):
        return array
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)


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


def _as_array(data: object, name: str) -> np.ndarray:
    if data is None:
        raise ValueError(
            f"Expected array-like (array or non-string sequence), got None for {name}."
        )
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is sparse, and the models need it dense. Pass {name}.toarray().")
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
        if isinstance(data, Mapping):
            columns = [np.asarray(column) for column in data.values()]
            numeric = all(column.dtype.kind in "fiub" for column in columns)
            return np.stack(columns, axis=1, dtype=None if numeric else object)
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{name} is not a table: its rows, or its columns, must all have one length."
        ) from error
    # One string in a list turns every number into text, which would hide where it is.
    return np.asarray(data, object) if array.dtype.kind in "US" else array


def _place(name: str, names: Names | None, index: Sequence[int]) -> str:
    if len(index) == 2:
        return f"{column_name(names, index[1])} of {name} (row {index[0]})"
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def _from_objects(array: np.ndarray, name: str, names: Names | None) -> Floats:
    """Mixed columns as float64. Text is refused even if it spells a number: it may be a code."""
    values = array.ravel()
    if array.dtype.kind == "O" and all(
        issubclass(kind, int | float | np.integer | np.floating | np.bool_)
        for kind in set(map(type, values))
    ):
        return array.astype(np.float64)
    numbers = np.empty(array.shape)
    for index, value in zip(np.ndindex(array.shape), values, strict=True):
        if isinstance(value, str | bytes):
            raise _text_error(array[:, *index[1:]] if index else values, name, names, index)
        try:
            if isinstance(value, np.datetime64 | np.timedelta64 | np.complexfloating):
                raise TypeError("it has no single value as a real number")
            numbers[index] = np.nan if is_missing(value) else float(value)
        except TypeError as error:
            raise TypeError(
                f"There is a {type(value).__name__} in {_place(name, names, index)}: {error}.\n"
                "Convert the column to numbers, or drop it."
            ) from None
    return numbers


def _text_error(
    column: np.ndarray, name: str, names: Names | None, index: Sequence[int]
) -> ValueError:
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
    return ValueError(
        f"There is text, {value!r}, in {_place(name, names, index and [row, *index[1:]])}, where a "
        f"number is needed.\n{fix}, encode it, as with pandas.get_dummies."
    )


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


def _require_finite(array: np.ndarray, name: str, names: Names | None) -> None:
    start = 0
    for block in row_blocks(np.atleast_1d(array), 8 * BLOCK_VALUES):
        finite = np.isfinite(block)
        if not finite.all():
            index = np.argwhere(~finite)[0].tolist()
            what = "a missing value (NaN)" if np.isnan(block[*index]) else "an infinity (inf)"
            raise ValueError(
                f"There is {what} in {_place(name, names, [start + index[0], *index[1:]])}.\n"
                "Drop such rows, or fill the values in."
            )
        start += len(block)


def require_number(name: str, value: object, positive: bool = False) -> None:
    """Raise unless the setting is a finite number, at least 0, or above 0 if `positive`."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and not value):
        least = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be a finite number, {least}, not {value!r}.")


def require_count(name: str, value: object, optional: bool = False) -> None:
    """Raise unless the setting is a whole number from 1 up, or None if it is `optional`."""
    if not (optional and value is None) and (not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(
            f"{name} must be a whole number, at least 1{', or None' * optional}, not {value!r}."
        )
