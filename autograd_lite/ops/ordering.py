"""Sorting, medians and quantiles. Equal elements keep their order, so each has one place."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.dispatch import on_values
from ..core.graph import Array, Axis, Function
from ..core.table import implements
from ..core.tensor import is_tracked, values_of
from .composites import as_floats, as_rows, cast, composite, kept_shape, operand
from .reductions import REDUCTION
from .statistics import weights_for


@composite(np.sort, examples=[lambda f, r: f(r(2, 4)), lambda f, r: f(r(3, 2), None)])
def sort(a: Array, axis: int | None = -1, kind: Any = None, order: Any = None, **how: Any) -> Array:
    np.sort(np.zeros(0), kind=kind, order=order, **how)  # only checked: all sorts agree
    how["stable"] = True
    return np.take_along_axis(a, np.argsort(a, axis, **how), axis)


@composite(np.partition, examples=[lambda f, r: f(r(2, 5), 2), lambda f, r: f(r(4, 2), [1, 2], 0)])
def partition(
    a: Array, kth: ArrayLike, axis: int | None = -1, *more: object, **how: object
) -> Array:
    # np.argpartition may arrange the two sides differently, so match the elements by rank.
    expected = on_values(np.partition, a, kth, axis, *more, **how)
    ranks = np.argsort(np.argsort(expected, axis, stable=True), axis)
    return np.take_along_axis(sort(a, axis), ranks, axis)


if hasattr(np, "top_k"):  # new in NumPy 2.6

    @implements(
        np.top_k,
        examples=[lambda f, r: f(r(2, 4), 2), lambda f, r: f(r(3, 2), 4, axis=None)],
    )
    def top_k(a: Array, k: int, /, *, axis: int | None = -1, **how: object) -> tuple[Array, Array]:
        _, indices = on_values(np.top_k, a, k, axis=axis, **how)  # type: ignore[attr-defined]
        return np.take_along_axis(a, indices, axis), indices


@implements(np.unique, examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(3, 2), True, axis=0)])
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **settings: object,
) -> Any:
    _, first, *rest = np.unique(  # type: ignore[call-overload]
        values_of(ar), True, return_inverse, return_counts, axis, **settings
    )
    results = (np.take(ar, first, axis), *[first] * bool(return_index), *rest)
    return results if len(results) > 1 else results[0]


def _quantile(
    function: Function, a: Array, q: Array, axis: Axis, keepdims: bool, weights: Array, method: str
) -> Array:
    """NumPy's `function`, run on the ranks, says between which two elements each result lies."""
    a = operand(a)
    if not a.size:
        return on_values(function, a, q, axis, keepdims=keepdims, weights=weights, method=method)
    rows = as_rows(as_floats(a), axis)
    order = np.argsort(rows, -1, stable=True)
    rows = np.take_along_axis(rows, order, -1)
    skips_nan = function in (np.nanquantile, np.nanpercentile)
    ranks = np.broadcast_to(np.arange(rows.shape[-1], dtype=np.float64), rows.shape)
    ranks = np.where(np.isnan(rows), np.nan, ranks)
    if weights is not None:
        weights = np.broadcast_to(weights_for(a, operand(values_of(weights)), axis), a.shape)
        weights = np.take_along_axis(as_rows(weights, axis), order, -1)
    place = on_values(function, ranks, q, -1, weights=weights, method=method)
    place = np.where(np.isnan(place), rows.shape[-1] - 1, place)  # NaN sorts last
    last = np.maximum(np.sum(ranks == ranks, -1) - 1, 0) if skips_nan else rows.shape[-1] - 1

    def at(rank: Array) -> Array:
        grid = np.indices(rows.shape[:-1], sparse=True)
        return rows[(*grid, rank.astype(np.intp))]

    below = np.floor(place)
    fraction = place - below
    q = q if type(q) in (int, float) else operand(q)
    if is_tracked(q):
        if method != "linear":
            raise TypeError("A tracked q needs method='linear'. Otherwise pass q.data.")
        whole = 100 if function in (np.percentile, np.nanpercentile) else 1
        below = np.minimum(below, np.maximum(last - 1, 0))
        share = cast(q, np.float64)  # float32 cannot place it between two of a million elements
        fraction = share.reshape(q.shape + (1,) * (rows.ndim - 1)) * (last / whole) - below
        result = at(below) * (1 - fraction) + at(np.minimum(below + 1, last)) * fraction
        result = result if skips_nan else np.where(np.isnan(rows[..., -1]), np.nan, result)
    else:
        between = fraction > 0  # elsewhere a zero weight must not meet an infinite element
        result = at(below) * (1 - fraction) + np.where(between, at(below + between), 0) * fraction
    result = cast(result, on_values(function, np.zeros(1, a.dtype), q, method=method).dtype)
    return result.reshape(np.shape(q) + kept_shape(a, axis)) if keepdims else result


def _quantiles(function: Function, whole: float) -> None:
    @composite(
        function,
        examples=[
            lambda f, r: f(r(2, 3), 0.3 * whole),
            lambda f, r: f(r(2, 4, 2), [0, 0.6 * whole], (0, -1), keepdims=True),
            lambda f, r: f(r(2, 4), 0.4 * whole, 1, method="median_unbiased"),
            lambda f, r: f(r(2, 4), r(2) * whole, 1),
            lambda f, r: f(r(3), whole / 2, method="inverted_cdf", weights=np.array([1, 4, 2])),
        ],
        out_at=3,
    )
    def quantile(
        a: Array,
        q: Array,
        axis: Axis = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Array = None,
    ) -> Array:
        return _quantile(function, a, q, axis, keepdims, weights, method)


def _medians(function: Function, quantile: Function) -> None:
    @composite(function, examples=REDUCTION, out_at=2)
    def median(
        a: Array, axis: Axis = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        if not a.size:
            return np.mean(a, axis, keepdims=keepdims)
        return _quantile(quantile, as_floats(a), 0.5, axis, keepdims, None, "linear")


_quantiles(np.quantile, 1)
_quantiles(np.nanquantile, 1)
_quantiles(np.percentile, 100)
_quantiles(np.nanpercentile, 100)
_medians(np.median, np.quantile)
_medians(np.nanmedian, np.nanquantile)
