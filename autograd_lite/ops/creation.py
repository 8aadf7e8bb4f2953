"""New arrays. They are tensors, so that tracked values can be stored in them."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.careful.sums import narrowed, wide, widened
from ..core.graph import Array, Function
from ..core.mutation.views import layout_of
from ..core.table import CONSTRUCTORS, FUNCTIONS, implements
from ..core.tensor import Tensor, outline_of, values_of, wrap
from .composites import along, cast, composite, operand


def _like(function: Function) -> Function:
    def make(a: Tensor, *args: object, **settings: object) -> Array:
        return wrap(function(outline_of(a), *args, **settings))

    return make


FUNCTIONS[np.zeros_like] = FUNCTIONS[np.empty_like] = _like(np.zeros_like)
FUNCTIONS[np.ones_like] = _like(np.ones_like)


@implements(np.full_like, examples=[lambda f, r: f(r(2, 3), r(3)), lambda f, r: f(r(2), 1.5)])
def full_like(
    a: Tensor,
    fill_value: ArrayLike,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: int | Sequence[int] | None = None,
    *,
    device: Any = None,
) -> Array:
    result: Any = np.zeros_like(a, dtype, order, subok, shape, device=device)
    result[...] = operand(fill_value)
    return result


def _full_like_any(a: Array, fill_value: Array, *args: Any, **settings: Any) -> Array:
    """NumPy asks only `a`, which may be plain though the filling is a tensor."""
    zeros = np.zeros_like(operand(a), *args, **settings)
    return np.where(True, full(zeros.shape, fill_value, zeros.dtype), zeros)


def full(
    shape: Array, fill_value: Array, dtype: Any = None, order: Any = "C", device: Any = None
) -> Any:
    return np.copy(np.broadcast_to(cast(operand(fill_value), dtype), shape), order)


def array(
    object: Array,
    dtype: Any = None,
    order: Any = "K",
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    subok: bool = False,
    device: Any = None,
) -> Array:
    if dtype is not None and np.dtype(dtype).kind not in "fciub":  # objects or text
        return np.array(object, dtype, order=order, ndmin=ndmin)
    x = cast(operand(object), dtype)
    if (copy and x is object) or (order in ("C", "F") and not layout_of(x).flags[order]):
        x = np.copy(x, order or "K")
    if copy is False and x is not object:
        raise ValueError("This needs a copy, which copy=False forbids. Use np.asarray.")
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def asarray(a: Array, dtype: Any = None, order: Any = None, copy: Any = None, **more: Any) -> Array:
    return array(a, dtype, order, copy=copy, **more)


CONSTRUCTORS.update({np.full: full, np.array: array, np.asarray: asarray, np.asanyarray: asarray})
CONSTRUCTORS[np.ascontiguousarray] = functools.partial(asarray, order="C", ndmin=1)
CONSTRUCTORS[np.asfortranarray] = functools.partial(asarray, order="F", ndmin=1)
CONSTRUCTORS[np.full_like] = _full_like_any
# Its other arguments go to the user's function, and lists among them must stay lists.
CONSTRUCTORS[np.apply_along_axis] = lambda func1d, axis, arr, *rest, **named: np.apply_along_axis(
    func1d, axis, operand(arr), *rest, **named
)


@implements(
    np.linspace,
    examples=[
        lambda f, r: f(r(), r(), 4),
        lambda f, r: f(r(2), 2.0, 3, False, True, axis=-1),
        lambda f, r: f(0, r(), 1),
    ],
)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    start, stop = (x if type(x) in (int, float) else operand(x) for x in (start, stop))
    like = np.linspace(values_of(start), values_of(stop), min(num, 2), device=device)
    steps = operator.index(num) - bool(endpoint)
    step = widened(stop - start) / max(steps, 1)
    counts = np.arange(num, dtype=wide(like.dtype)).reshape(num, *[1] * (like.ndim - 1))
    points = counts * step + start
    if endpoint and num > 1:
        points = np.where(counts == steps, stop, points)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    points = cast(narrowed(np.moveaxis(points, 0, axis) if axis else points, like), dtype)
    return (points, narrowed(step, like) if steps > 0 else np.nan) if retstep else points


@composite(np.logspace, examples=[lambda f, r: f(r(), r(2), 3, base=2.0)])
def logspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    base: Array = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    if np.ndim(base):
        start, stop, base = np.broadcast_arrays(start, stop, base)
    return cast(np.moveaxis(base ** np.linspace(start, stop, num, endpoint), 0, axis), dtype)


@implements(
    np.meshgrid,
    examples=[
        lambda f, r: f(r(2), r(3), [1.0, 2.0]),
        lambda f, r: f(r(2), r(3), indexing="ij", sparse=True),
    ],
)
def meshgrid(*xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids: Any = [
        operand(x).reshape([-1 if one == axis else 1 for one in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    if not sparse:
        grids = np.broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)


@composite(np.vander, examples=[lambda f, r: f(r(3)), lambda f, r: f(r(2), 4, True)])
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        raise ValueError(f"np.vander needs a vector, but got shape {x.shape}.")
    x = cast(x, np.promote_types(x.dtype, int))
    powers = x[:, None] ** np.arange(len(x) if N is None else N)
    return powers if increasing else along(powers, 1, slice(None, None, -1))
