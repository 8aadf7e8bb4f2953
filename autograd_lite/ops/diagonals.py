"""Diagonals, triangles and sliding windows."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from ..core.careful.sums import axes_of
from ..core.graph import Array, Axis, Shape
from ..core.mutation.indexing import add_at, setitem
from ..core.mutation.views import view
from ..core.record import operation
from ..core.table import implements
from .composites import composite, operand


def _places(length: int, offset: int) -> tuple[Array, Array]:
    """The rows and columns of a diagonal."""
    return np.arange(length) + max(-offset, 0), np.arange(length) + max(offset, 0)


def _diagonal_rule(g: Array, out: Array, x: Array, offset: int, axis1: int, axis2: int) -> Array:
    zeros = np.zeros((*g.shape[:-1], x.shape[axis1], x.shape[axis2]), g.dtype)
    filled = setitem(g, zeros, index=(..., *_places(g.shape[-1], offset)))
    return np.moveaxis(filled, (-2, -1), (axis1, axis2))


_diagonal = operation(_diagonal_rule, rearranges=True)(np.diagonal)


_DIAGONALS = [lambda f, r: f(r(3, 2)), lambda f, r: f(r(3, 2, 4), 1, -1, 0)]
_LAST_AXES = [lambda f, r: f(r(2, 3, 3), offset=-1)]


@implements(np.diagonal, examples=_DIAGONALS)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return view(a, _diagonal, None, offset=offset, axis1=axis1, axis2=axis2)


@implements(np.linalg.diagonal, examples=_LAST_AXES)
def matrix_diagonal(x: Array, /, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@composite(np.trace, examples=_DIAGONALS, out_at=5)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@composite(np.linalg.trace, examples=_LAST_AXES)
def matrix_trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@composite(np.diagflat, examples=[lambda f, r: f(r(2, 2), 1)])
def diagflat(v: Array, k: int = 0) -> Array:
    zeros = np.zeros((v.size + abs(k),) * 2, v.dtype)
    return setitem(v.ravel(), zeros, index=_places(v.size, k))


@implements(np.diag, examples=[lambda f, r: f(r(3), -1), lambda f, r: f(r(2, 4), 1)])
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag needs a vector or a matrix, but got shape {v.shape}.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


def _lower(m: Array, k: int) -> Array:
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)  # a vector stands for all the rows


_TRIANGLES = [lambda f, r: f(r(3, 3)), lambda f, r: f(r(2, 2, 3), 1), lambda f, r: f(r(3), -1)]


@composite(np.tril, examples=_TRIANGLES)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(_lower(m, k), m, np.zeros((), m.dtype))


@composite(np.triu, examples=_TRIANGLES)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(_lower(m, k - 1), np.zeros((), m.dtype), m)


def _windows_rule(g: Array, out: Array, x: Array, window_shape: Any, axis: Any) -> Array:
    """Overlap the windows again, one axis at a time."""
    for width, one in zip(window_shape[::-1], axis[::-1], strict=True):
        shape, starts = list(g.shape[:-1]), g.shape[one]
        shape[one] += width - 1
        index = (*[slice(None)] * one, np.arange(starts)[:, None] + np.arange(width))
        g = add_at(np.moveaxis(g, -1, one + 1), np.zeros(shape, g.dtype), index=index)
    return g


_sliding_window_view = operation(_windows_rule, rearranges=True)(sliding_window_view)


@implements(
    sliding_window_view,
    examples=[
        lambda f, r: f(r(4), 2),
        lambda f, r: f(r(3, 4), (2, 3)),
        lambda f, r: f(r(2, 5), (2, 3), (-1, 1)),
    ],
)
def windows(
    x: Array,
    window_shape: int | Shape,
    axis: Axis = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Array:
    if writeable:
        raise ValueError("Windows overlap, so a tensor's are read-only. Write to x itself.")
    axes = axes_of(x, None) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    widths = tuple(operand(window_shape).ravel().tolist())
    return view(x, _sliding_window_view, None, window_shape=widths, axis=axes)
