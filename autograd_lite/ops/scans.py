"""Running sums and products."""

import numpy as np
from numpy.typing import DTypeLike

from ..core.careful.products import running_sum
from ..core.graph import Array, Function
from ..core.record import operation
from .composites import cast, composite
from .reductions import products_before

SCAN = [lambda f, r: f(r(2, 3)), lambda f, r: f(r(5, 2), 0), lambda f, r: f(r(2, 3), axis=-1)]


@operation(
    lambda g, out, x, axis: np.flip(_cumsum(np.flip(g, axis), axis=axis), axis),
    linear=True,
    selects=True,
)
def _cumsum(x: Array, axis: int) -> Array:
    return running_sum(x, axis)


def _cumprod_rule(g: Array, out: Array, x: Array, axis: int) -> Array:
    """Solves tail[i] = g[i] + x[i + 1] * tail[i + 1] by doubling, as division fails at a zero."""
    tail, x = g.swapaxes(axis, -1), x.swapaxes(axis, -1)
    factors, reach = x[..., 1:], 1
    while reach < x.shape[-1]:
        extended = tail[..., :-reach] + factors * tail[..., reach:]
        tail = np.concatenate([extended, tail[..., -reach:]], -1)
        factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach
    return (products_before(x) * tail).swapaxes(axis, -1)


_cumprod = operation(_cumprod_rule)(np.cumprod)


def _scan(call: Function, ufunc: np.ufunc, function: Function, standard: str) -> None:
    @composite(function, examples=SCAN, out_at=3)
    def scan(a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        if axis is None or not a.ndim:
            a, axis = a.ravel(), axis or 0
        return cast(call(cast(a, dtype), axis=axis), dtype)

    @composite((ufunc, "accumulate"), examples=SCAN)
    def accumulate(array: Array, axis: int = 0, dtype: DTypeLike | None = None) -> Array:
        return cast(call(cast(array, dtype), axis=axis), dtype)

    if not hasattr(np, standard):  # new in NumPy 2.1
        return

    @composite(
        getattr(np, standard), examples=[lambda f, r: f(r(2, 3), axis=1, include_initial=True)]
    )
    def cumulative(
        x: Array,
        /,
        *,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        include_initial: bool = False,
    ) -> Array:
        if axis is None and x.ndim > 1:
            raise ValueError(f"np.{standard} needs `axis` for more than one dimension.")
        result = scan(x, axis, dtype)
        if not include_initial:
            return result
        shape = list(result.shape)
        shape[axis or 0] = 1
        return np.concatenate([np.full(shape, ufunc.identity, result.dtype), result], axis or 0)


_scan(_cumsum, np.add, np.cumsum, "cumulative_sum")
_scan(_cumprod, np.multiply, np.cumprod, "cumulative_prod")
