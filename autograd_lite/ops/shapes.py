"""Other shapes and orders of axes for the same elements. In NumPy these are views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from ..core.careful.sums import axes_of
from ..core.graph import Array, Axis, Function, Settings
from ..core.mutation.views import is_view, layout_of, tied, view
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..core.tensor import Tensor
from .composites import operand

_REVERSED = [tuple(range(ndim))[::-1] for ndim in range(65)]


def _as_tuple(shape: Array) -> tuple[int, ...]:
    return tuple(shape) if type(shape) is tuple or np.iterable(shape) else (shape,)


@operation(lambda g, out, x, shape: g.reshape(x.shape), rearranges=True)
def _reshape(x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@operation(lambda g, out, x: g.reshape(x.shape), rearranges=True)
def _ravel(x: Array) -> Array:
    return x.ravel()


def _unreshape(base: Array, changed: Array, **settings: object) -> Array:
    return _reshape(changed, shape=base.shape)


def _view_if_it_can_be(a: Array, take: Function, settings: Settings) -> Array:
    result = take(a, **settings)
    is_tied = isinstance(result, Tensor) and is_view(take, a, settings)
    return tied(result, a, (take, _unreshape, settings)) if is_tied else result


def _is_fortran(a: Array, order: str | None) -> bool:
    if order in ("A", "a"):
        return layout_of(a).flags.fnc
    if order not in ("C", "c", "F", "f", None):
        raise ValueError(f"order must be 'C', 'F' or 'A' here, not {order!r}.")
    return order in ("F", "f")


@implements(
    np.reshape,
    examples=[lambda f, r: f(r(2, 3), (3, -1)), lambda f, r: f(r(2, 3), (3, 2), order="F")],
)
def reshape(
    a: Array, /, shape: int | Sequence[int], order: str = "C", *, copy: bool | None = None
) -> Array:
    if order != "C" and _is_fortran(a, order):
        return transpose(reshape(transpose(a), _as_tuple(shape)[::-1], copy=copy))
    if copy:
        a = np.copy(a, order="C")
    elif copy is not None:
        np.reshape(layout_of(a), shape, copy=False)  # raises if there can be no view
    return _view_if_it_can_be(a, _reshape, {"shape": _as_tuple(shape)})


@implements(
    np.ravel,
    examples=[
        lambda f, r: f(r(2, 3)),
        lambda f, r: f(r(2, 3), "F"),
        lambda f, r: f(r(2, 3, 2).transpose(1, 0, 2), "K"),
        lambda f, r: f(r(2, 3).T, "A"),
    ],
)
def ravel(a: Array, order: str = "C") -> Array:
    if order in ("K", "k"):
        strides = layout_of(a).strides
        if any(not stride and n > 1 for stride, n in zip(strides, a.shape, strict=True)):
            raise ValueError("A broadcast array has no order in memory. Use order='C' or 'F'.")
        a = transpose(a, sorted(range(a.ndim), key=lambda axis: -abs(strides[axis])))
    elif order != "C" and _is_fortran(a, order):
        a = transpose(a)
    return _view_if_it_can_be(a, _ravel, {})


@implements(np.squeeze, examples=[lambda f, r: f(r(1, 3, 1)), lambda f, r: f(r(1, 3, 1), -1)])
def squeeze(a: Array, axis: Axis = None) -> Array:
    return view(a, _reshape, _unreshape, shape=np.squeeze(_shaped_like(a), axis).shape)


@implements(np.expand_dims, examples=[lambda f, r: f(r(2, 3), (0, -1)), lambda f, r: f(r(), 0)])
def expand_dims(a: Array, axis: int | Sequence[int]) -> Array:
    return view(a, _reshape, _unreshape, shape=np.expand_dims(_shaped_like(a), axis).shape)


def _shaped_like(a: Array) -> Array:
    """An array that takes no memory, on which NumPy can work out a shape."""
    return np.ndarray(a.shape, bool, b"0", 0, (0,) * a.ndim)


def _at_least(function: Function) -> None:
    def widen(a: Array) -> Array:
        shape = function(_shaped_like(a)).shape
        return a if shape == a.shape else view(a, _reshape, _unreshape, shape=shape)

    @implements(function, examples=[lambda f, r: f(r()), lambda f, r: f(r(2), [1.0], r(2, 3))])
    def at_least(*arys: ArrayLike) -> Any:
        results = tuple(widen(operand(a)) for a in arys)
        return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


def _untranspose(base: Array, changed: Array, axes: tuple[int, ...]) -> Array:
    return _transpose(changed, axes=tuple(axes.index(axis) for axis in range(len(axes))))


@operation(lambda g, out, x, axes: _untranspose(x, g, axes), rearranges=True, symbol=".T")
def _transpose(x: Array, axes: tuple[int, ...]) -> Array:
    return x.transpose(axes)


@implements(
    np.transpose, examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 3, 4), (-1, 0, 1))]
)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    order = _REVERSED[a.ndim] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return tied(_transpose(a, axes=order), a, (_transpose, _untranspose, {"axes": order}))


@implements(np.swapaxes, examples=[lambda f, r: f(r(2, 3, 4), 0, -1)])
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return transpose(a, axes)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, examples=[lambda f, r: f(r(2, 3, 2))])
def matrix_transpose(x: Array, /) -> Array:
    return swapaxes(x, -1, -2)


@implements(
    np.moveaxis,
    examples=[lambda f, r: f(r(2, 3, 4), 0, -1), lambda f, r: f(r(2, 3, 4), [0, 1], [-1, 0])],
)
def moveaxis(a: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    return transpose(a, np.moveaxis(_axis_numbers(a), source, destination).shape)


@implements(
    np.rollaxis, examples=[lambda f, r: f(r(2, 3, 4), 2), lambda f, r: f(r(2, 3, 4), 0, -1)]
)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return transpose(a, np.rollaxis(_axis_numbers(a), axis, start).shape)


def _axis_numbers(a: Array) -> Array:
    """An empty array whose axes are as long as their numbers, to see where NumPy moves them."""
    return np.empty(range(a.ndim))


@implements(np.flip, examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 3, 2), (0, -1))])
def flip(m: Array, axis: Axis = None) -> Array:
    flipped = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if one in flipped else 1) for one in range(m.ndim))]


implements(np.flipud, examples=[lambda f, r: f(r(2, 3))])(lambda m: flip(m, 0))
implements(np.fliplr, examples=[lambda f, r: f(r(2, 3))])(lambda m: flip(m, 1))


@implements(np.rot90, examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 3, 2), -2, (2, 1))])
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    flipped = flip(m, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@operation(lambda g, out, x, shape: g, name="broadcast_to", rearranges=True, broadcasts=True)
@kernel(equals=np.broadcast_to, is_view=True)
def broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    """np.broadcast_to, which is slow to start, with a shortcut for one number."""
    if isinstance(x, np.generic):
        return np.ndarray(shape, x.dtype, x.tobytes(), 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


@implements(np.broadcast_to, examples=[lambda f, r: f(r(3, 1), (2, 3, 4))])
def broadcast_to(array: Array, shape: int | Sequence[int], subok: bool = False) -> Array:
    return view(array, broadcast, None, shape=_as_tuple(shape))


@implements(np.broadcast_arrays, examples=[lambda f, r: f(r(2, 1), r(3), 1.0)])
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [operand(x) for x in args]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)
