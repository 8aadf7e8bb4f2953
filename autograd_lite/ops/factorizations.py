"""Cholesky, eigenvalue, singular value and QR factorizations.

Where two eigenvalues or singular values tie, their vectors have a pole, and the rules give NaN.
That starts the careful sweep, which passes `used`: the poles of unused vectors are dropped.
"""

from typing import Any

import numpy as np

from ..core.graph import Array
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..core.tensor import values_of
from .composites import as_floats
from .outputs import operation_with_outputs

TRIANGLE_BLOCK = 64  # rows, up to which LAPACK's general solver is as quick as going by blocks


def well_conditioned(x: Array) -> Array:
    """For sample calls: `x` with a diagonal that keeps it far from ties and from singularity."""
    return x + np.eye(*x.shape[-2:], dtype=x.dtype) * np.arange(2, 2 + x.shape[-1], dtype=x.dtype)


def _samples(*shapes: tuple[int, ...], **settings: object) -> list[Any]:
    return [lambda f, r, s=shape: f(well_conditioned(r(*s)), **settings) for shape in shapes]


def from_triangle(a: Array, triangle: str) -> Array:
    """The symmetric matrix that NumPy reads from the lower ("L") or upper ("U") triangle."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"This needs square matrices, but got shape {a.shape}.")
    lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(lower.T if triangle in ("U", "u") else lower, a, a.mT)


def solve_rule(g: Array, out: Array, a: Array, b: Array) -> list[Array]:
    by_b = np.linalg.solve(a.mT, g)
    return [-by_b @ out.mT, by_b]


def solve_lower(a: Array, b: Array) -> Array:
    """Read backwards, a lower triangle is an upper one."""
    return solve_upper(a[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]


@operation(joint=lambda g, out, a, b: [-(by_b := solve_lower(a.mT, g)) @ out.mT, by_b])
@kernel(equals=np.linalg.solve)
def solve_upper(a: Array, b: Array) -> Array:
    """Solve with a matrix that has zeros below its diagonal, which NumPy would factor again."""
    if a.shape[-1] <= TRIANGLE_BLOCK:
        return np.linalg.solve(a, b)
    shape = *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]
    x = np.empty(shape, np.result_type(a, b))
    for stop in range(a.shape[-1], 0, -TRIANGLE_BLOCK):
        rows = slice(max(stop - TRIANGLE_BLOCK, 0), stop)
        block, rest = a[..., rows, rows], b[..., rows, :] - a[..., rows, stop:] @ x[..., stop:, :]
        is_wide = b.shape[-1] > TRIANGLE_BLOCK  # then a product is several times as quick
        x[..., rows, :] = np.linalg.inv(block) @ rest if is_wide else np.linalg.solve(block, rest)
    return x


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    n = out.shape[-1]
    inner = np.tril(out.mT @ g) * (1 - np.eye(n, dtype=out.dtype) / 2)
    return solve_upper(out.mT, solve_upper(out.mT, inner.mT).mT)


_cholesky = operation(_cholesky_rule)(np.linalg.cholesky)


@implements(np.linalg.cholesky, examples=_samples((3, 3)) + _samples((2, 2, 2), upper=True))
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    factor = _cholesky(from_triangle(a, "U" if upper else "L"))
    return np.triu(factor.mT) if upper else np.tril(factor)  # the other triangle is constant


def _used_parts(used: Array, out: Array) -> list[Array]:
    """For each output, the elements that the result uses: all, unless `used` knows better."""
    if used is None:
        return [np.ones(part.shape, bool) for part in out]
    pieces = np.split(used, np.cumsum([part.size for part in out])[:-1])
    return [piece.reshape(part.shape) for piece, part in zip(pieces, out, strict=True)]


def _over(x: Array, gap: Array, values: Array, matters: Array) -> Array:
    """`x / gap` where that `matters`, else 0. A gap within the rounding of `values` is a pole."""
    largest = np.max(np.abs(values_of(values)), -1, initial=0)[..., None, None]
    tied = np.abs(values_of(gap)) <= 4 * values.shape[-1] * np.finfo(gap.dtype).eps * largest
    return np.where(matters, x / np.where(matters, np.where(tied, np.nan, gap), 1), 0)


def _pairs(used: Array) -> Array:
    """The pairs of different vectors of which at least one is used."""
    return (used[..., None, :] | used[..., None]) & ~np.eye(used.shape[-1], dtype=bool)


def _skew(x: Array) -> Array:
    return (x - x.mT) / 2


def _eigh_rule(g: Array, out: Array, a: Array, UPLO: str, used: Array = None) -> Array:
    w, v = out
    pairs = _pairs(_used_parts(used, out)[1].any(-2))
    turn = _over(_skew(v.mT @ g[1]), w[..., None, :] - w[..., None], w, pairs)
    return (v * g[0][..., None, :] + v @ turn) @ v.mT


_eigh = operation_with_outputs(_eigh_rule, takes_used=True)(np.linalg.eigh)


_SYMMETRIC = _samples((3, 3)) + _samples((2, 2, 2), UPLO="U")


@implements(np.linalg.eigh, examples=_SYMMETRIC)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return _eigh(from_triangle(a, UPLO), UPLO=UPLO)


def _eigvalsh_rule(g: Array, out: Array, a: Array, UPLO: str) -> Array:
    v = _eigh(_finite_matrices(a), UPLO=UPLO)[1]
    return (v * g[..., None, :]) @ v.mT * _nan_unless_finite(a)


def _finite_matrices(a: Array) -> Array:
    """LAPACK refuses some matrices that hold NaN or infinity."""
    return np.where(np.isfinite(a), a, 0)


def _nan_unless_finite(a: Array) -> Array:
    return np.where(np.isfinite(a).all((-2, -1), keepdims=True), 1, np.nan).astype(a.dtype)


_eigvalsh = operation(_eigvalsh_rule)(np.linalg.eigvalsh)


@implements(np.linalg.eigvalsh, examples=_SYMMETRIC)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigvalsh(from_triangle(a, UPLO), UPLO=UPLO)


def _require_span_only(basis: Array, g: Array, fix: str) -> None:
    """Columns that merely complete a basis may turn freely, so only their span has a slope."""
    basis, g = values_of(basis), values_of(g)
    allowed = np.sqrt(np.finfo(g.dtype).eps) * np.max(np.abs(g), initial=0)
    if np.any(np.abs(_skew(basis.mT @ g)) > allowed):
        raise ValueError(
            "The result depends on vectors that only complete a basis. They are arbitrary, so "
            f"they have no derivative.\nPass {fix}, or use only the space that they span."
        )


def _tall_svd_rule(g: Array, out: Array, used: Array, check: bool) -> Array:
    (gu, gs, gvh), (u, s, vh), k = g, out, out[1].shape[-1]
    vectors = used[0][..., :k].any(-2) | used[2].any(-1)
    (u, rest), (gu, g_rest) = ((x[..., :k], x[..., k:]) for x in (u, gu))
    by_u, by_v = _skew(u.mT @ gu), _skew(vh @ gvh.mT)
    row, column = s[..., None, :], s[..., None]
    turn = _over(by_u + by_v, row - column, s, _pairs(vectors))
    turn = turn + _over(by_u - by_v, row + column, s, _pairs(vectors))
    share = u * gs[..., None, :] + u @ turn
    if u.shape[-2] > k:
        if check:
            _require_span_only(rest, g_rest, "full_matrices=False")
        outside = gu - u @ (u.mT @ gu) - rest @ (g_rest.mT @ u)
        matters = used[0][..., :k].any(-2) | used[0][..., k:].any((-2, -1))[..., None]
        share = share + _over(outside, row, s, matters[..., None, :])
    return share @ vh


def _svd_rule(g: Array, out: Array, a: Array, used: Array = None, **settings: object) -> Array:
    parts = g, out, _used_parts(used, out)
    if a.shape[-2] >= a.shape[-1]:
        return _tall_svd_rule(*parts, used is None)
    g, out, flipped = ((vh.mT, s, u.mT) for u, s, vh in parts)
    return _tall_svd_rule(g, out, flipped, used is None).mT


_svd = operation_with_outputs(_svd_rule, takes_used=True)(np.linalg.svd)


def _svdvals_rule(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = _svd(_finite_matrices(a), full_matrices=False, hermitian=False)
    return (u * g[..., None, :]) @ vh * _nan_unless_finite(a)


_svdvals = operation(_svdvals_rule)(np.linalg.svdvals)


@implements(np.linalg.svdvals, examples=_samples((3, 2), (2, 2, 3)))
def svdvals(x: Array, /) -> Array:
    return _svdvals(x)


@implements(
    np.linalg.svd,
    examples=[
        *_samples((3, 3), (3, 2), (2, 2, 3)),
        *_samples((4, 2), (2, 4), full_matrices=False),
        *_samples((3, 2), compute_uv=False),
        *_samples((3, 3), hermitian=True),
    ],
)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = from_triangle(a, "L") if hermitian else a
    if not compute_uv:
        return _svdvals(a)
    return _svd(a, full_matrices=full_matrices, hermitian=hermitian)


def _qr_rule(g: Array, out: Array, a: Array, mode: str, used: Array = None) -> Array:
    (gq, gr), (q, r), k = g, out, min(a.shape[-2:])
    (q, rest), (gq, g_rest) = ((x[..., :k], x[..., k:]) for x in (q, gq))
    if used is None:
        _require_span_only(rest, g_rest, "mode='reduced'")
    r, gr, g_beside = r[..., :k, :k], gr[..., :k, :k], gr[..., :k, k:]
    gq = gq + a[..., k:] @ g_beside.mT - rest @ (g_rest.mT @ q)
    top = gq + q @ from_triangle(r @ gr.mT - gq.mT @ q, "L")
    # A column that depends on the earlier ones is a pole for all that comes from it on.
    used_q, used_r = _used_parts(used, out)
    needed = used_q[..., :k].any(-2) | np.triu(used_r)[..., :k, :].any(-1)
    needed = needed | used_q[..., k:].any((-2, -1))[..., None]
    needed = np.cumsum(needed[..., ::-1], -1)[..., ::-1] > 0
    zero = np.linalg.diagonal(r) == 0
    r = r + zero[..., None] * np.eye(k, dtype=r.dtype)
    poles = np.where((zero & needed).any(-1), np.nan, 1).astype(r.dtype)[..., None, None]
    return np.concatenate([solve_upper(r, top.mT).mT * poles, q @ g_beside], -1)


_qr = operation_with_outputs(_qr_rule, takes_used=True)(np.linalg.qr)


@implements(
    np.linalg.qr,
    examples=[
        *_samples((3, 3), (4, 2), (2, 2, 3)),
        *_samples((3, 2), mode="complete"),
        *_samples((3, 2), mode="r"),
    ],
)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"With tensors, mode is 'reduced', 'complete' or 'r', not {mode!r}.")
    factors = _qr(as_floats(a), mode="reduced" if mode == "r" else mode)
    r = np.triu(factors.R)  # the other triangle is constant
    return r if mode == "r" else factors._replace(R=r)
