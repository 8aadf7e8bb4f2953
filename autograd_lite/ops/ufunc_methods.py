"""Keywords, `reduce`, `accumulate`, `reduceat`, `outer` and `at` for any ufunc that has a rule.

The common ones, such as `np.add.reduce`, have quicker entries of their own in the table.
"""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.complexes import is_complex
from ..core.dispatch import on_values
from ..core.graph import Array, Axis, Function
from ..core.mutation.indexing import as_index
from ..core.mutation.writes import plain_target
from ..core.table import FUNCTIONS
from ..core.tensor import Tensor, values_of
from ..core.trees import leaves
from .composites import along, as_rows, cast, kept_shape, operand, positions


def _expected(method: Function, *args: object, **settings: object) -> Array:
    """NumPy's own result, which also checks the arguments."""
    with np.errstate(all="ignore"):
        return on_values(method, *args, **settings)


def reduce(ufunc: np.ufunc, array: Array, axis: Axis = 0, **settings: Any) -> Array:
    array = operand(array)
    expected = _expected(ufunc.reduce, array, axis, **settings)
    axis = axis if array.ndim else None
    rows = as_rows(cast(array, expected.dtype), axis)
    initial = settings.get("initial", ufunc.identity)
    start = [] if initial is None else [cast(operand(initial), expected.dtype)]
    if "where" in settings:
        mask = as_rows(np.broadcast_to(values_of(settings["where"]), array.shape), axis)
        total: Any = start[0] if start else None
        for k in range(rows.shape[-1]):
            step = rows[..., k] if total is None else ufunc(total, rows[..., k])
            total = np.where(mask[..., k], step, step if total is None else total)
    elif ufunc.identity is not None and "initial" not in settings and rows.shape[-1] > 1:
        while (length := rows.shape[-1]) > 1:  # the order is free, so halve the rows at each step
            pairs = ufunc(rows[..., : length // 2], rows[..., length - length // 2 :])
            rows = np.concatenate([pairs, rows[..., length // 2 : length - length // 2]], -1)
        total = rows[..., 0]
    else:
        total = functools.reduce(ufunc, [*start, *np.moveaxis(rows, -1, 0)])
    total = np.broadcast_to(total, rows.shape[:-1])
    return np.copy(total.reshape(kept_shape(array, axis)) if settings.get("keepdims") else total)


def accumulate(
    ufunc: np.ufunc, array: Array, axis: int = 0, dtype: DTypeLike | None = None
) -> Array:
    array = cast(array, _expected(ufunc.accumulate, array, axis, dtype).dtype)
    if not array.shape[axis]:
        return np.copy(array)
    return np.stack(list(itertools.accumulate(np.moveaxis(array, axis, 0), ufunc)), axis)


def reduceat(
    ufunc: np.ufunc, array: Array, indices: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None
) -> Array:
    array = operand(array)
    expected = _expected(ufunc.reduceat, array, indices, axis, dtype)
    edges = [*operand(values_of(indices)).tolist(), array.shape[axis]]
    pieces = (along(array, axis, slice(a, max(b, a + 1))) for a, b in itertools.pairwise(edges))
    totals = [ufunc.reduce(piece, axis, expected.dtype) for piece in pieces]
    return np.stack(totals, axis) if totals else expected


def outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, **settings: object) -> Array:
    a, b = operand(a), operand(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b, **settings)


def at(ufunc: np.ufunc, target: ArrayLike, index: ArrayLike, *operands: ArrayLike) -> None:
    if not isinstance(target, Tensor):
        plain_target(ufunc.at, target, index, *operands)
        return
    places = positions(target)[as_index(index)]
    others = [np.broadcast_to(operand(x), places.shape).ravel() for x in operands]
    places, waiting = places.ravel(), np.arange(places.size)
    while waiting.size:  # each round takes one turn at every place that is still named
        _, first = np.unique(places[waiting], return_index=True)
        turn, waiting = waiting[first], np.delete(waiting, first)
        where = np.unravel_index(places[turn], target.shape)
        target[where] = ufunc(target[where], *(x[turn] for x in others))


def with_keywords(
    ufunc: np.ufunc, call: Function, inputs: Array, settings: dict[str, Any]
) -> Array:
    """`call(*inputs)`, with the keywords that all ufuncs share, `out` and `where` aside."""
    layout = {key: settings[key] for key in ("axis", "axes", "keepdims") if key in settings}
    if "axes" in layout:
        raise TypeError(f"np.{ufunc.__name__} takes no axes= with tensors. Use np.moveaxis first.")
    if len(layout) == len(settings):
        return call(*inputs, **layout)
    dtype = leaves(_expected(ufunc, *inputs, **settings))[0].dtype
    if any(map(is_complex, inputs)):  # np.abs gives a real result for them
        dtype = np.result_type(dtype, 1j)
    result = call(*(cast(operand(x), dtype) for x in inputs), **layout)
    return np.copy(result, settings["order"]) if settings.get("order") in ("C", "F") else result


for _method in (reduce, accumulate, reduceat, outer, at):
    FUNCTIONS[getattr(np.ufunc, _method.__name__)] = _method
FUNCTIONS[np.ufunc.__call__] = with_keywords
