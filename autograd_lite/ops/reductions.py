"""Sums, means, products and extremes along axes."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.careful.sums import add_along, axes_of, narrowed, wide, widened
from ..core.graph import Array, Axis, Function
from ..core.mutation.writes import deliver
from ..core.record import operation
from ..core.table import implements
from ..core.tensor import values_of
from .composites import as_floats, as_rows, cast, kept_shape, operand
from .shapes import broadcast

REDUCTION = [
    lambda f, r: f(r(2, 3)),
    lambda f, r: f(r(2, 3), axis=-1),
    lambda f, r: f(r(2, 3, 2), axis=(0, -1), keepdims=True),
    lambda f, r: f(r()),
]
MASKED = [*REDUCTION, lambda f, r: f(r(2, 3), axis=1, where=[True, False, True])]
_FROM_INITIAL = [
    lambda f, r: f(r(2, 3), axis=1, keepdims=True, initial=0.45, where=[True, False, True]),
    lambda f, r: f(r(2, 0), axis=1, initial=r()),
]


def with_axes(reduced: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """A result reduced from `x`, shaped so that it broadcasts against `x`."""
    if keepdims or axis is None or not reduced.ndim:
        return reduced
    shape = list(x.shape)
    for one in axis if isinstance(axis, tuple) else (axis,):
        shape[one] = 1
    return reduced.reshape(shape)


def masked(x: Array, where: ArrayLike, fill: ArrayLike) -> Array:
    """`x`, with `fill` in place of the elements that a reduction's `where` leaves out."""
    return x if where is True else np.where(as_mask(where, x), x, fill)


def as_mask(where: ArrayLike, x: Array) -> Array:
    mask = operand(values_of(where))
    if mask.dtype != bool and not isinstance(where, list | tuple | int):
        raise TypeError(f"`where` must be boolean, not {mask.dtype}.")
    return np.broadcast_to(mask.astype(bool), x.shape)


def count(x: Array, axis: Axis, keepdims: bool, where: ArrayLike) -> Array:
    """How many elements go into each result of a reduction."""
    if where is True:
        return math.prod(x.shape[one] for one in axes_of(x, axis))
    return add_along(as_mask(where, x), axis, keepdims=keepdims).astype(
        wide(np.empty(0, x.dtype).real.dtype)
    )


def finished(result: Array, dtype: DTypeLike | None, out: Array) -> Array:
    """A reduction's result in the `dtype` and the `out` that were asked for."""
    result = cast(result, dtype)
    return result if out is None else deliver(result, out, "unsafe")


def _sum_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return broadcast(with_axes(g, x, axis, keepdims), shape=x.shape)


_sum = operation(_sum_rule, name="sum", linear=True, selects=True, symbol="Σ")(add_along)


def _total(function: Function, call: Function, ufunc: np.ufunc, *examples: Function) -> Function:
    """Register np.sum or np.prod, which `call` computes by joining the elements with `ufunc`."""

    @implements(function, examples=[*examples, *_FROM_INITIAL])
    def total(
        a: ArrayLike,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        if dtype is None and out is None and initial is None and where is True:
            return call(a, axis=axis, keepdims=keepdims)
        a = masked(cast(operand(a), dtype), where, ufunc.identity)
        result = call(a, axis=axis, keepdims=keepdims)
        if initial is not None:
            result = ufunc(result, cast(operand(initial), result.dtype))
        return finished(result, dtype, out)

    total.__qualname__ = function.__name__  # for the error that x.sum(dim=0) gives
    return total


sum_ = _total(np.sum, _sum, np.add, *MASKED)


def _mean_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _sum_rule(g / (x.size // out.size if x.size else 1), out, x, axis, keepdims)


@operation(_mean_rule, linear=True, selects=True)
def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    if x.dtype.kind not in "fc" or not x.size:
        return np.mean(x, axis, keepdims=keepdims)
    total = add_along(widened(x), axis, keepdims)
    return narrowed(total / (x.size // total.size), x)


@implements(np.mean, examples=MASKED)
def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Array:
    if dtype is None and out is None and where is True:
        return _mean(a, axis=axis, keepdims=keepdims)
    a = as_floats(cast(operand(a), dtype))
    if where is True:
        return finished(_mean(a, axis=axis, keepdims=keepdims), dtype, out)
    total = sum_(widened(a), axis, keepdims=keepdims, where=where)
    return finished(narrowed(total / count(a, axis, keepdims, where), a), dtype, out)


def _extreme_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    chosen = (x == with_axes(out, x, axis, keepdims)) | (x != x)
    counter = g.dtype if x.size <= 2**24 else np.intp  # float32 counts no further
    ties = cast(np.add.reduce(chosen, axis, counter, keepdims=True), g.dtype)
    return with_axes(g, x, axis, keepdims) / ties * chosen


# On small arrays these take a fraction of the time of np.max and np.min.
_max = operation(_extreme_rule, name="max", chooses=True)(np.maximum.reduce)
_min = operation(_extreme_rule, name="min", chooses=True)(np.minimum.reduce)


def _extreme(call: Function, *functions: Function) -> Function:
    @implements(*functions, examples=[*REDUCTION, *_FROM_INITIAL])
    def extreme(
        a: Array,
        axis: Axis = None,
        out: Array = None,
        keepdims: bool = False,
        initial: Array = None,
        where: Array = True,
    ) -> Array:
        if initial is None:
            if where is not True:
                raise ValueError("A maximum or minimum with `where` also needs `initial`.")
            result = call(a, axis=axis, keepdims=keepdims)
        else:
            a = operand(a)
            initial = cast(operand(initial), a.dtype)
            rows = as_rows(masked(a, where, initial), axis)
            rows = np.concatenate([rows, np.broadcast_to(initial, (*rows.shape[:-1], 1))], -1)
            result = call(rows, axis=-1, keepdims=False)
            result = np.copy(result.reshape(kept_shape(a, axis))) if keepdims else result
        return result if out is None else finished(result, None, out)

    return extreme


max_, min_ = _extreme(_max, np.max, np.amax), _extreme(_min, np.min, np.amin)


if hasattr(np, "minmax"):  # new in NumPy 2.6

    @implements(np.minmax, examples=[*REDUCTION, *_FROM_INITIAL])
    def minmax(a: Array, axis: Axis = None, out: Array = None, *more: Array, **how: Array) -> Array:
        low, high = out or (None, None)
        return min_(a, axis, low, *more, **how), max_(a, axis, high, *more, **how)


def products_before(x: Array) -> Array:
    """For each element, the product of those that come before it along the last axis."""
    ones = np.ones((*x.shape[:-1], 1), x.dtype)
    return np.cumprod(np.concatenate([ones, x], -1)[..., :-1], -1)


def _prod_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """`g` times the product of the other elements. `out / x` would fail at a zero."""
    merged = axes_of(x, axis) if x.ndim else ()
    order = [*(one for one in range(x.ndim) if one not in merged), *merged]
    rows = as_rows(x, merged)
    others = products_before(rows) * products_before(rows[..., ::-1])[..., ::-1]
    others = others.reshape([x.shape[one] for one in order])
    others = others.transpose([order.index(one) for one in range(x.ndim)])
    return with_axes(g, x, axis, keepdims) * others


_prod = operation(_prod_rule)(np.prod)
prod = _total(np.prod, _prod, np.multiply, *REDUCTION)


def _as_method(ufunc: np.ufunc, reduction: Function) -> None:
    @implements((ufunc, "reduce"), examples=REDUCTION)
    def reduce(
        array: ArrayLike, axis: Axis = 0, dtype: DTypeLike | None = None, **settings: object
    ) -> Array:
        array = cast(operand(array), dtype)
        return cast(reduction(array, axis if array.ndim else None, **settings), dtype)


_as_method(np.add, sum_)  # the core undoes broadcasting with this one, on tensors too
_as_method(np.multiply, prod)
_as_method(np.maximum, max_)
_as_method(np.minimum, min_)
