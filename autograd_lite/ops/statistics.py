"""Spreads, weighted means, covariances and histograms."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.careful.sums import add_along, axes_of, narrowed, wide, widened
from ..core.complexes import adjoint, conj, require_real, squared_size
from ..core.graph import Array, Axis, Function
from ..core.mutation.indexing import add_at
from ..core.record import operation
from ..core.table import implements
from ..core.tensor import is_tracked, values_of
from .composites import as_doubles, as_floats, cast, composite, operand
from .elementwise import over_length
from .norms import root_of_squares
from .reductions import MASKED, REDUCTION, count, masked, sum_, with_axes


def _variance(deviations: Array, axis: Axis, keepdims: bool, freedom: Array) -> Array:
    return add_along(squared_size(deviations), axis, keepdims=keepdims) / freedom


def _std_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool, freedom: Array) -> Array:
    scale, length = (with_axes(part, x, axis, keepdims) for part in (g / freedom, out))
    return scale * over_length(conj(x), length)


@operation(_std_rule, smooth_square=_variance)
def _std(deviations: Array, axis: Axis, keepdims: bool, freedom: Array) -> Array:
    return root_of_squares(deviations, axis, keepdims, freedom)


SPREAD = [*MASKED[:3], MASKED[-1], lambda f, r: f(r(3, 2), 0, None, None, 1, True)]


def _spread(function: Function, of_deviations: Function) -> None:
    @composite(function, examples=[*SPREAD, lambda f, r: f(r(3), mean=r(1))], out_at=3)
    def spread(
        a: Array,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Array = True,
        mean: Array = None,
        correction: float | None = None,
    ) -> Array:
        if ddof and correction is not None:
            raise ValueError("Give ddof or correction; not both.")
        given = as_floats(cast(operand(a), dtype))
        if mean is not None and given.dtype.kind != "c":
            require_real("the mean of real values", [mean])
        a = masked(widened(given), where, 0)
        centre = np.mean(a, axis, keepdims=True, where=where) if mean is None else mean
        freedom = count(a, axis, keepdims, where) - float(correction or ddof)
        freedom = max(freedom, 0) if where is True else np.maximum(freedom, 0)
        deviations = masked(a - centre, where, 0)
        result = of_deviations(deviations, axis=axis, keepdims=keepdims, freedom=freedom)
        return cast(narrowed(result, given), dtype)


_spread(np.var, _variance)
_spread(np.std, _std)


@composite(np.ptp, examples=REDUCTION, out_at=2)
def ptp(a: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def weights_for(a: Array, weights: Array, axis: Axis) -> Array:
    """Weights for all of `a`, or for its axes `axis`, shaped to broadcast against it."""
    if weights.shape == a.shape:
        return weights
    axes = axes_of(a, axis)
    if axis is None or weights.shape != tuple(a.shape[one] for one in axes):
        error = TypeError if axis is None else ValueError
        raise error(f"Weights of shape {weights.shape} do not fit axis={axis} of shape {a.shape}.")
    weights = weights.transpose(sorted(range(len(axes)), key=axes.__getitem__))
    return weights.reshape([n if one in axes else 1 for one, n in enumerate(a.shape)])


@implements(
    np.average,
    examples=[
        *REDUCTION,
        lambda f, r: f(r(2, 3), 1, r(3), True),
        lambda f, r: f(r(2, 1, 3), (2, 0), r(3, 2), keepdims=True),
    ],
)
def average(
    a: Array,
    axis: Axis = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_floats(a)
    axis = None if axis is None else axes_of(a, axis)
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = np.array(count(a, axis, keepdims, True))
    else:
        weights = weights_for(a, operand(weights), axis)
        dtype = np.result_type(a, weights)
        total = sum_(cast(weights, wide(dtype)), axis, keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("The weights sum to zero, so they cannot be normalised.")
        result = cast(sum_(widened(a) * weights, axis, keepdims=keepdims) / total, dtype)
    if not returned:
        return result
    return result, np.copy(np.broadcast_to(cast(total, result.dtype), result.shape))


def _variables(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None) -> Array:
    """One row for each variable."""
    parts = [operand(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError("Observations come as a vector or a matrix, not with more dimensions.")
    dtype = np.result_type(*parts, np.float64) if dtype is None else dtype
    rows = [np.atleast_2d(cast(part, dtype)) for part in parts]
    turn = [parts[0].ndim == 2, len(rows[-1]) != 1]
    return np.concatenate([x.T if turn[k] and not rowvar else x for k, x in enumerate(rows)])


@composite(
    np.cov,
    examples=[
        lambda f, r: f(r(2, 4)),
        lambda f, r: f(r(4), bias=True),
        lambda f, r: f(r(4, 2), r(4), False, fweights=[1, 2, 1, 3], aweights=r(4)),
    ],
)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    rows = _variables(m, y, rowvar, dtype)
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be a whole number, not {ddof}.")
    ddof = int(not bias) if ddof is None else ddof
    weights = None
    for given in (fweights, aweights):
        if given is not None:
            given = cast(operand(given), np.float64)
            if given.shape != rows.shape[1:] or np.any(given < 0):
                raise ValueError("np.cov needs one weight for each observation, none negative.")
            weights = given if weights is None else weights * given
    if fweights is not None and np.any(np.rint(fweights) != values_of(fweights)):
        raise TypeError("fweights are counts, so they must be whole numbers. Use aweights.")
    centred = rows - average(rows, 1, weights, keepdims=True)
    if weights is None:
        return np.squeeze(centred @ adjoint(centred) / max(rows.shape[1] - ddof, 0))
    lost = ddof if aweights is None else ddof * np.sum(weights * aweights) / np.sum(weights)
    return np.squeeze(
        (centred * weights) @ adjoint(centred) / np.maximum(np.sum(weights) - lost, 0)
    )


@composite(np.corrcoef, examples=[lambda f, r: f(r(3, 5)), lambda f, r: f(r(4), r(4))])
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> Array:
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    spreads = np.sqrt(np.diagonal(covariances).real)
    result = covariances / spreads[:, None] / spreads
    # Rounding may pass 1. Clipping the value alone keeps the curvature at a perfect correlation.
    return result + (np.clip(values_of(result).real, -1, 1) - values_of(result).real)


@implements(
    np.histogram,
    examples=[
        lambda f, r: f([0.1, 0.5, 0.6, 1.0, 3.0], 3, (0, 1), weights=r(5)),
        lambda f, r: f([[0.1, 0.5], [0.6, 2]], [0, 0.5, 2], None, True, r(2, 2)),
    ],
)
def histogram(
    a: Array,
    bins: Array = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Array = None,
) -> tuple[Array, Array]:
    """Counts are flat in `a`. They have a slope by the weights, and densities by the edges too."""
    a, weights = operand(a), weights if weights is None else operand(weights)
    require_real("histogram", [a, bins])
    if weights is not None and weights.shape != a.shape:
        raise ValueError(f"Weights of shape {weights.shape} do not fit values of shape {a.shape}.")
    x = values_of(a).ravel()
    if np.ndim(bins):
        edges = operand(bins)
        np.histogram_bin_edges(x[:0], values_of(edges))  # NumPy checks them
    else:
        edges = np.histogram_bin_edges(x, bins, range and tuple(map(values_of, range)))
        ends: Array = range or ((np.min(a), np.max(a)) if a.size else ())
        if any(map(is_tracked, ends)):  # the edges move with the ends
            moving = cast(np.linspace(ends[0], ends[1], len(edges)), edges.dtype)
            edges = edges + (moving - values_of(moving))
    # The last bin holds its right edge. What falls outside goes to one more bin at each end.
    places = np.searchsorted(values_of(edges), x, "right") - (x == values_of(edges)[-1])
    terms = np.ones(x.shape, np.intp) if weights is None else weights.ravel()
    counts = add_at(terms, np.zeros(len(edges) + 1, terms.dtype), index=(places,))[1:-1].copy()
    return counts / as_doubles(np.diff(edges)) / np.sum(counts) if density else counts, edges
