"""Reductions that skip NaN. ordering.py has the medians and quantiles."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.graph import Array, Axis, Function
from ..core.table import FUNCTIONS, implements
from .composites import composite
from .reductions import as_mask

_HOLES = np.array([[0, np.nan, 0, 0], [0, 0, 0, np.nan], [0, 0, 0, 0]], np.float32)
_WITH_HOLES = [lambda f, r: f(r(3, 4) + _HOLES), lambda f, r: f(r(3, 4) + _HOLES, axis=-1)]


def _filling(function: Function, plain: Function, fill: int) -> None:
    @implements(function, examples=_WITH_HOLES)
    def filled(a: Array, *args: object, **settings: object) -> Array:
        return FUNCTIONS[plain](np.where(np.isnan(a), fill, a), *args, **settings)


def _skipping(function: Function, plain: Function) -> None:
    @implements(function, examples=_WITH_HOLES)
    def skipped(a: Array, *args: object, where: ArrayLike = True, **settings: object) -> Array:
        return FUNCTIONS[plain](a, *args, where=as_mask(where, a) & ~np.isnan(a), **settings)


def _extreme(function: Function, plain: Function, loser: float) -> None:
    @composite(function, examples=_WITH_HOLES, out_at=2)
    def extreme(
        a: Array,
        axis: Axis = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Array:
        missing = np.isnan(a)
        filled = np.where(missing, loser, a) if a.dtype.kind == "f" else a
        result = plain(filled, axis, None, keepdims, initial, where)
        if initial is not None or a.dtype.kind != "f":
            return result
        return np.where(np.all(missing, axis, keepdims=keepdims), np.nan, result)


_filling(np.nansum, np.sum, 0)
_filling(np.nanprod, np.prod, 1)
_filling(np.nancumsum, np.cumsum, 0)
_filling(np.nancumprod, np.cumprod, 1)
_skipping(np.nanmean, np.mean)
_skipping(np.nanvar, np.var)
_skipping(np.nanstd, np.std)
_extreme(np.nanmax, np.max, -np.inf)
_extreme(np.nanmin, np.min, np.inf)
