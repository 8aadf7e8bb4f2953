"""Inverses, determinants and linear systems."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.complexes import adjoint, conj, conjugating, is_complex, squared_size
from ..core.graph import Array
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..core.tensor import values_of
from .composites import as_doubles, as_floats, cast, composite, operand
from .factorizations import from_triangle, solve_rule, well_conditioned
from .outputs import operation_with_outputs

SQUARE = [lambda f, r: f(well_conditioned(r(3, 3))), lambda f, r: f(well_conditioned(r(2, 2, 2)))]


_inv = operation(lambda g, out, a: -out.mT @ g @ out.mT)(np.linalg.inv)


@implements(np.linalg.inv, examples=SQUARE)
def inv(a: Array) -> Array:
    return _inv(a)


_solve = operation(joint=solve_rule)(np.linalg.solve)


@composite(
    np.linalg.solve,
    examples=[
        lambda f, r: f(well_conditioned(r(3, 3)), r(3)),
        lambda f, r: f(well_conditioned(r(2, 2, 2)), r(2)),
        lambda f, r: f(well_conditioned(r(2, 1, 2, 2)), r(2, 2, 3)),
    ],
)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = operand(a), operand(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    """sum(g * cofactors) adds up the determinants that have one row of `g` in place of `a`'s."""
    replaced = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    variants = np.where(replaced, g[..., None, :, :], a[..., None, :, :])
    return np.sum(np.where(replaced, 0, _cofactors(variants)), -3)


@operation(_cofactors_rule)
@kernel(computes="cofactors", batches_as="stacks")
def _cofactors(a: Array) -> Array:
    """The gradient of the determinant, which exists even where the inverse does not."""
    det = np.linalg.det(a)[..., None, None]
    finite = np.isfinite(a).all((-2, -1))
    regular = finite & (np.isfinite(det) & (abs(det) >= np.finfo(a.dtype).tiny))[..., 0, 0]
    result = np.full(a.shape, np.nan, a.dtype)
    result[regular] = det[regular] * np.linalg.inv(a[regular]).mT
    singular = finite & ~np.isfinite(result).all((-2, -1))
    u, s, vh = np.linalg.svd(a[singular])
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[:, None, :]).prod(-1)
    sign = np.sign(np.linalg.det(u @ vh))
    result[singular] = (conj(u) * (sign[:, None] * others)[:, None, :]) @ conj(vh)
    return result


_det = operation(lambda g, out, a: g[..., None, None] * _cofactors(a))(np.linalg.det)


@implements(np.linalg.det, examples=[*SQUARE, lambda f, r: f(r(3, 2) @ r(2, 3))])
def det(a: Array) -> Array:
    return _det(a)


def _slogdet_rule(g: Array, out: Array, a: Array) -> Array:
    singular = (out[0] == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    slope = g[1] + 1j * (g[0] * out[0]).imag if is_complex(a) else g[1]  # a complex sign turns
    return slope[..., None, None] * inverse.mT / ~singular  # a singular matrix is a pole


_slogdet = operation_with_outputs(_slogdet_rule)(np.linalg.slogdet)


@implements(np.linalg.slogdet, examples=SQUARE)
def slogdet(a: Array) -> Any:
    return _slogdet(a)


@implements(
    np.linalg.matrix_power,
    examples=[lambda f, r, n=n: f(well_conditioned(r(2, 2, 2)) / 2, n) for n in (5, 1, 0, -2)],
)
def matrix_power(a: Array, n: int) -> Array:
    identity = np.linalg.matrix_power(np.empty(a.shape, a.dtype), 0)  # NumPy checks the shape
    n = operator.index(n)
    if n == 0:
        return np.where(False, a, identity)
    square, n, result = inv(a) if n < 0 else a, abs(n), None
    while n:
        if n % 2:
            result = square if result is None else result @ square
        n //= 2
        square = square @ square if n else square
    return result


def _pinv_rule(g: Array, out: Array, a: Array, rtol: Array) -> Array:
    """Holds along every change that keeps the rank. Across others, pinv jumps."""
    if a.shape[-2] < a.shape[-1]:  # the products below are small for a tall matrix
        return _pinv_rule(g.mT, out.mT, a.mT, rtol).mT
    left, right = adjoint(g) @ (out @ adjoint(out)), adjoint(out) @ (out @ adjoint(g))
    return left - a @ (out @ left) + right - right @ (out @ a) - adjoint(out) @ (g @ adjoint(out))


@operation(conjugating(_pinv_rule))
def _pinv(a: Array, rtol: Array) -> Array:
    return np.linalg.pinv(a, rtol)


_NUMPY_RCOND = 1e-15


@composite(
    np.linalg.pinv,
    examples=[
        *SQUARE,
        lambda f, r: f(well_conditioned(r(2, 3, 2))),
        lambda f, r: f(well_conditioned(r(2, 3))),
        lambda f, r: f(r(3, 1) * r(3), 1e-5),
        lambda f, r: f(r(3, 3), 0.5),
        lambda f, r: f(well_conditioned(r(3, 3)), hermitian=True),
    ],
)
def pinv(
    a: ArrayLike,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    rtol: float | None = _NUMPY_RCOND,
) -> Array:
    if rcond is not None and rtol is not _NUMPY_RCOND:
        raise ValueError("Give np.linalg.pinv rcond or rtol; not both.")
    a = from_triangle(as_floats(a), "L") if hermitian else as_floats(a)
    rounding = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    rtol = operand(rcond if rcond is not None else rounding if rtol is None else rtol)
    if a.size and np.any(rtol > 10 * rounding):
        s = np.linalg.svdvals(values_of(a))
        kept = s > rtol[..., None] * s[..., :1]
        if np.any(~kept & (s > 10 * rounding * s[..., :1])):  # the cut drops more than rounding
            u, s, vh = np.linalg.svd(a, full_matrices=False)
            scales = np.where(kept, 1 / np.where(kept, s, 1), 0)
            columns = kept[..., None, :]
            return conj(
                (np.where(columns, vh.mT, 0) * scales[..., None, :]) @ np.where(columns, u, 0).mT
            )
    return _pinv(a, rtol=rtol)


@implements(
    np.linalg.lstsq,
    examples=[
        lambda f, r: f(well_conditioned(r(4, 2)), r(4)),
        lambda f, r: f(well_conditioned(r(2, 3)), r(2, 2)),
    ],
)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = operand(a), operand(b)
    plain, sums, rank, _ = np.linalg.lstsq(values_of(a), values_of(b), rcond)
    eps = np.finfo(np.float64).eps  # NumPy solves in float64, whatever it is given
    rcond = eps * max(a.shape) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    a, b = as_doubles(a), as_doubles(b)
    x = pinv(a, rcond) @ b
    x = x + (plain - values_of(x))  # LAPACK's solution is the more accurate
    if sums.size:
        sums = np.sum(squared_size(b - a @ x), 0).reshape(sums.shape)
    sums, s = (cast(part, plain.real.dtype) for part in (sums, np.linalg.svdvals(a)))
    return cast(x, plain.dtype), sums, rank, s
