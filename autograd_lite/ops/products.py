"""Products of vectors, matrices and tensors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.careful.products import multiply_matrices
from ..core.careful.sums import axes_of
from ..core.complexes import conj
from ..core.graph import Array
from ..core.mutation.writes import deliver
from ..core.record import operation
from ..core.table import implements
from .composites import as_rows, composite, operand
from .sparse import sparse_matmul

MATRICES = [
    lambda f, r: f(r(2, 3), r(3, 4)),
    lambda f, r: f(r(3), r(3, 4)),
    lambda f, r: f(r(2, 3), r(3)),
    lambda f, r: f(r(3), r(3)),
]
BATCHES = [
    lambda f, r: f(r(2, 1, 2, 3), r(3, 3, 2)),
    lambda f, r: f(r(2, 2, 3), r(3, 2)),
    lambda f, r: f(r(3), r(2, 3, 2)),
    lambda f, r: f(r(2, 2, 3), r(3)),
]


def matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if b.ndim == 2:
        return multiply_matrices(g, b.T)
    return multiply_matrices(b, g[..., None])[..., 0] if a.ndim == 1 else multiply_matrices(g, b.mT)


def matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim > 2:
        return multiply_matrices(a.mT, g)
    if a.ndim > 2:  # one product for the whole batch
        rows = int(np.prod(a.shape[:-1]))
        a, g = a.reshape(rows, a.shape[-1]), g.reshape(rows, *b.shape[1:])
    return multiply_matrices(a.T, g)


matmul = operation(matmul_by_left, matmul_by_right, name="matmul", product=True, symbol="@")(
    multiply_matrices
)


@implements(np.matmul, np.linalg.matmul, examples=MATRICES + BATCHES)
def _dense_or_sparse(a: Array, b: Array, /) -> Array:
    return sparse_matmul(a, b) if hasattr(b, "tocsr") or hasattr(a, "tocsr") else matmul(a, b)


@implements(np.dot, examples=[*MATRICES, *BATCHES, lambda f, r: f(r(), r(2))])
def dot(a: ArrayLike, b: ArrayLike, out: Array = None) -> Array:
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        result = a * b
    elif a.ndim == 1 or b.ndim <= 2:
        result = matmul(a, b)
    else:
        result = tensordot(a, b, (-1, -2))
    return result if out is None else deliver(result, out)


@composite(
    np.tensordot,
    np.linalg.tensordot,
    examples=[
        lambda f, r: f(r(2, 3, 2), r(3, 2)),
        lambda f, r: f(r(2, 3, 4), r(4, 2), axes=([0, -1], [1, 0])),
        lambda f, r: f(r(2), r(3), axes=0),
    ],
)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = operand(a), operand(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = axes_of(a, of_a), axes_of(b, of_b)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(
            f"Axes {of_a} of shape {a.shape} do not match axes {of_b} of shape {b.shape}."
        )
    a, b = as_rows(a, of_a), as_rows(b, of_b)
    left, right = (x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) for x in (a, b))
    return matmul(left, right.T).reshape(a.shape[:-1] + b.shape[:-1])


@composite(np.inner, examples=[lambda f, r: f(r(2, 3), r(2, 1, 3)), lambda f, r: f(r(), r(2))])
def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim > 1 else dot(a, b)


@composite(np.vdot, examples=[lambda f, r: f(r(2, 3), r(3, 2))])
def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    return matmul(conj(operand(a)).ravel(), operand(b).ravel())


@composite(np.outer, examples=[lambda f, r: f(r(2, 2), r(3))], out_at=2)
def outer(a: ArrayLike, b: ArrayLike) -> Array:
    return operand(a).ravel()[:, None] * operand(b).ravel()


@composite(np.linalg.outer, examples=[lambda f, r: f(r(2), r(3))])
def vector_outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer needs two vectors. np.outer flattens its arguments.")
    return outer(x1, x2)


@composite(
    np.vecdot,
    np.linalg.vecdot,
    examples=[lambda f, r: f(r(2, 3), r(3)), lambda f, r: f(r(3, 2), r(3, 1), axis=0)],
)
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, keepdims: bool = False) -> Array:
    x1, x2 = np.moveaxis(operand(x1), axis, -1), np.moveaxis(operand(x2), axis, -1)
    result = matmul(conj(x1)[..., None, :], x2[..., None])[..., 0, 0]
    return np.expand_dims(result, axis) if keepdims else result


if hasattr(np, "matvec"):  # new in NumPy 2.2

    @composite(np.matvec, examples=[lambda f, r: f(r(2, 3), r(4, 3))])
    def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return matmul(operand(x1), operand(x2)[..., None])[..., 0]

    @composite(np.vecmat, examples=[lambda f, r: f(r(4, 2), r(2, 3))])
    def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return matmul(conj(operand(x1))[..., None, :], operand(x2))[..., 0, :]


@composite(np.kron, examples=[lambda f, r: f(r(2, 2), r(3)), lambda f, r: f(r(), r(1, 2, 2))])
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = operand(a), operand(b)
    ndim = max(a.ndim, b.ndim)
    of_a, of_b = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([length for n in of_a for length in (n, 1)])
    b = b.reshape([length for n in of_b for length in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(of_a, of_b, strict=True)])


@composite(
    np.cross, examples=[lambda f, r: f(r(2, 3), r(3)), lambda f, r: f(r(3, 2), r(1, 3), 0, 1, 0)]
)
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(operand(a), axisa, 0), np.moveaxis(operand(b), axisb, 0)
    if not len(a) == len(b) == 3:  # NumPy raises, or before 2.5 may take vectors in a plane
        np.cross(np.zeros(len(a)), np.zeros(len(b)))

    def term(i: int, j: int) -> Array:  # a plane vector's third entry is zero
        return a[i] * b[j] if i < len(a) and j < len(b) else 0

    if len(a) == len(b) == 2:
        return term(0, 1) - term(1, 0)
    return np.stack([term(i, j) - term(j, i) for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@composite(np.linalg.cross, examples=[lambda f, r: f(r(3, 2), r(3, 1), axis=0)])
def cross_in_space(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("np.linalg.cross needs vectors of length 3.")
    return cross(x1, x2, axis=axis)


@composite(np.linalg.multi_dot, examples=[lambda f, r: f([r(2), r(2, 3), r(3, 4), r(4, 2)])])
def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    factors = [operand(x) for x in arrays]
    if len(factors) == 2:
        return dot(*factors)
    if len(factors) < 2 or any(x.ndim != 2 for x in factors[1:-1]):
        raise np.linalg.LinAlgError("multi_dot needs two or more arrays, with matrices inside.")
    sizes = [len(x) if x.ndim > 1 else 1 for x in factors[:-1]]
    sizes += [len(factors[-1]), math.prod(factors[-1].shape[1:])]

    @functools.cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The least work for the product of factors[i:j], and where to cut it."""
        costs = (
            (cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k)
            for k in range(i + 1, j)
        )
        return min(costs, default=(0, i))

    def product(i: int, j: int) -> Array:
        cut = cheapest(i, j)[1]
        return factors[i] if j == i + 1 else matmul(product(i, cut), product(cut, j))

    return product(0, len(factors))
