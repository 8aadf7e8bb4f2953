"""Lengths of vectors and sizes of matrices. Each has slope 0 at zero."""

from typing import Any

import numpy as np

from ..core.careful.sums import add_along, axes_of, narrowed, widened
from ..core.complexes import conj, squared_size
from ..core.graph import Array, Axis
from ..core.record import operation
from ..core.standin import all_examples
from ..core.tensor import values_of
from .composites import as_floats, composite, kept_shape
from .elementwise import over_length
from .reductions import with_axes

# The least sum of squares that has all its digits, and a power of two that brings any into range.
_RANGES = {
    char: (info.tiny / info.eps, np.ldexp(info.dtype.type(1), info.maxexp * 3 // 4))
    for char, info in zip("fdg", map(np.finfo, "fdg"), strict=True)
}


def _squared_norm(x: Array, axis: Axis, keepdims: bool) -> Array:
    return add_along(squared_size(x), axis, keepdims=keepdims)


@np.errstate(over="ignore")
def root_of_squares(x: Array, axis: Axis, keepdims: bool, divisor: Array = None) -> Array:
    """`sqrt(sum(x**2) / divisor)`, even where the squares overflow or vanish."""
    total = _squared_norm(x, axis, keepdims)
    least, up = _RANGES[x.dtype.char.lower()]
    ordinary, scale = (total >= least) & (total < np.inf), None
    every = all_examples(ordinary)
    if not (every.all() if every.ndim else every) and _spoils(*map(all_examples, (x, total))):
        scale = np.where(ordinary, 1, np.where(total < least, up, 1 / up))
        total = _squared_norm(x * with_axes(scale, x, axis, keepdims), axis, keepdims)
    root = np.sqrt(total if divisor is None else total / divisor)
    return root if scale is None else root / scale


def _spoils(x: Array, total: Array) -> bool:
    """Whether a total is out of range for any reason other than being a sum of zeros."""
    if np.isinf(total).any():
        return True
    return bool(((np.abs(x) < np.sqrt(_RANGES[x.dtype.char.lower()][0])) & (x != 0)).any())


def _norm_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return with_axes(g, x, axis, keepdims) * over_length(conj(x), with_axes(out, x, axis, keepdims))


_norm = operation(_norm_rule, name="norm", smooth_square=_squared_norm)(root_of_squares)


def _largest(sizes: Array, axis: Axis, keepdims: bool = False) -> Array:
    return (np.max if sizes.size else np.sum)(sizes, axis, keepdims=keepdims)  # 0 if empty


@composite(
    np.linalg.vector_norm,
    examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 3, 2), axis=(0, 2), ord=3)],
)
def vector_norm(
    x: Array, /, *, axis: Axis = None, keepdims: bool = False, ord: float | str | None = 2
) -> Array:
    x = as_floats(x)
    return narrowed(_vector_norm(widened(x), ord, axis, keepdims), x)


def _vector_norm(x: Array, ord: float | str | None, axis: Axis, keepdims: bool) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is a norm of matrices, not of vectors.")
    if ord is None or ord == 2:
        return _norm(x, axis=axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, keepdims=keepdims).astype(x.real.dtype)
    sizes = np.abs(x)
    if ord == 1:
        return np.sum(sizes, axis, keepdims=keepdims)
    if abs(ord) == np.inf:
        return (_largest if ord > 0 else np.min)(sizes, axis, keepdims=keepdims)
    zero = np.all(x == 0, axis, keepdims=True)
    # Measured in the element that counts most, no power overflows and not all of them vanish.
    unit = (_largest if ord > 0 or not x.size else np.min)(values_of(sizes), axis, keepdims=True)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    total = np.sum(np.where(zero, 1, sizes / unit) ** float(ord), axis, keepdims=keepdims)
    root = total ** (1 / float(ord)) * unit.reshape(total.shape)
    return np.where(zero.reshape(total.shape), 0, root)


def _matrix_norm(x: Array, ord: Any, axes: tuple[int, ...], keepdims: bool) -> Array:
    if ord in (None, "fro", "f"):
        return _norm(x, axis=axes, keepdims=keepdims)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = np.abs(np.linalg.svdvals(matrices))  # abs has the slope 0 that is wanted at zero
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = np.sum(np.abs(matrices), -2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"ord={ord!r} is no norm of matrices: use 'fro', 'nuc', ±1, ±2 or ±inf.")
    result = (np.sum if ord == "nuc" else _largest if ord > 0 else np.min)(sizes, -1)
    return result.reshape(kept_shape(x, axes)) if keepdims else result


@composite(
    np.linalg.norm,
    examples=[
        lambda f, r: f(r(2, 2, 2, low=-0.8)),
        *(
            lambda f, r, ord=ord: f(r(2, 3) * np.array([1, -1, 1], "f"), ord, -1)
            for ord in (None, 1, 3, 0.5, -2, np.inf, -np.inf)
        ),
        *(
            lambda f, r, ord=ord: f(r(3, 2, 2, low=-0.8), ord, (2, 0), True)
            for ord in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
        ),
    ],
)
def norm(
    x: Array, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> Array:
    x = as_floats(x)
    if ord is None and axis is None:
        return narrowed(_norm(widened(x), axis=None, keepdims=keepdims), x)
    axes = axes_of(x, axis)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"A norm runs over one axis or two, not {len(axes)}. Pass axis=.")
    return narrowed(_matrix_norm(widened(x), ord, axes, keepdims), x)


@composite(np.linalg.matrix_norm, examples=[lambda f, r: f(r(2, 2, 3), ord=1)])
def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | str | None = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@composite(np.linalg.cond, examples=[lambda f, r: f(r(3, 2)), lambda f, r: f(r(2, 2, low=-1), 1)])
def cond(x: Array, p: float | str | None = None) -> Array:
    if p in (None, 2, -2):
        return matrix_norm(x, ord=p or 2) / matrix_norm(x, ord=-(p or 2))
    return matrix_norm(x, ord=p) * matrix_norm(np.linalg.inv(x), ord=p)
