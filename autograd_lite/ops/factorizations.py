"""Cholesky, eigenvalue, singular value and QR factorizations.

Where two eigenvalues or singular values tie, their vectors have a pole, and the rules give NaN.
That starts the careful sweep, which passes `used`: the poles of unused vectors are dropped.
"""

from typing import Any

import numpy as np

from ..core.complexes import adjoint, conj, conjugating, is_complex, require_real
from ..core.graph import Array
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..core.tensor import values_of
from .composites import as_floats, in_parts
from .outputs import operation_with_outputs

TRIANGLE_BLOCK = 64  # rows, up to which LAPACK's general solver is as quick as going by blocks


def well_conditioned(x: Array) -> Array:
    """For sample calls: `x` with a diagonal that keeps it far from ties and from singularity."""
    return x + np.eye(*x.shape[-2:], dtype=x.dtype) * np.arange(2, 2 + x.shape[-1], dtype=x.dtype)


def _samples(*shapes: tuple[int, ...], **settings: object) -> list[Any]:
    return [lambda f, r, s=shape: f(well_conditioned(r(*s)), **settings) for shape in shapes]


def from_triangle(a: Array, triangle: str) -> Array:
    """The Hermitian matrix that NumPy reads from the lower ("L") or upper ("U") triangle."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"This needs square matrices, but got shape {a.shape}.")
    lower = np.tri(a.shape[-1], dtype=bool)
    a = np.where(lower.T if triangle in ("U", "u") else lower, a, adjoint(a))
    return np.where(lower & lower.T, a.real, a) if is_complex(a) else a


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
    if n <= TRIANGLE_BLOCK:
        inner = np.tril(adjoint(out) @ g) * (1 - np.eye(n, dtype=out.dtype) / 2)
        return solve_upper(adjoint(out), adjoint(solve_upper(adjoint(out), adjoint(inner))))
    # A fifth of the work: the factor is made of the top corner's, a block below that which is
    # solved for, and the factor of what is then left. Go back through those three.
    top, end = slice(n // 2), slice(n // 2, None)
    corner, below = out[..., top, top], out[..., end, top]
    by_end = _cholesky_rule(g[..., end, end], out[..., end, end], a)
    rest = g[..., end, top] - (by_end + adjoint(by_end)) @ below
    by_below = solve_upper(adjoint(corner), adjoint(rest))
    by_top = _cholesky_rule(g[..., top, top] - by_below @ below, corner, a)
    rows = [by_top, np.zeros(by_below.shape, out.dtype)], [adjoint(by_below), by_end]
    return np.concatenate([np.concatenate(row, -1) for row in rows], -2)


_cholesky = operation(conjugating(_cholesky_rule))(np.linalg.cholesky)


@implements(np.linalg.cholesky, examples=_samples((3, 3)) + _samples((2, 2, 2), upper=True))
def cholesky(a: Array, /, *, upper: bool = False) -> Array:
    factor = _cholesky(from_triangle(a, "U" if upper else "L"))
    return np.triu(adjoint(factor)) if upper else np.tril(factor)  # the other triangle is constant


def _used_parts(used: Array, out: Array) -> list[Array]:
    """For each output, the elements that the result uses: all, unless `used` knows better."""
    if used is None:
        return [np.ones(part.shape, bool) for part in out]
    pieces = np.split(used, np.cumsum([part.size for part in out])[:-1])
    return [piece.reshape(part.shape) for piece, part in zip(pieces, out, strict=True)]


def _rounding(rows: Array) -> Array:
    largest = np.max(np.abs(values_of(rows)), -1, keepdims=True, initial=0)
    return 4 * rows.shape[-1] * np.finfo(rows.dtype).eps * largest


def _over(x: Array, gap: Array, values: Array, matters: Array) -> Array:
    """`x / gap` where that `matters`, else 0. A gap within the rounding of `values` is a pole."""
    tied = np.abs(values_of(gap)) <= _rounding(values)[..., None]
    return np.where(matters, x / np.where(matters, np.where(tied, np.nan, gap), 1), 0)


def _pairs(used: Array) -> Array:
    """The pairs of different vectors of which at least one is used."""
    return (used[..., None, :] | used[..., None]) & ~np.eye(used.shape[-1], dtype=bool)


def _skew(x: Array) -> Array:
    return (x - adjoint(x)) / 2


def _with_phase(g: Array, v: Array, real_at: Array, spin: Array = 0) -> Array:
    """LAPACK turns each complex column of `v` so that its entry `real_at` is real. This is `g`,
    plus what the result owes to that turn. `spin` is the slope by way of what turns with it."""
    if not is_complex(v):
        return g
    spin = spin + np.sum(conj(v) * g, -2, keepdims=True).imag
    # Most results do not depend on the phase, and a tiny entry must not magnify their rounding.
    is_sound = np.abs(values_of(v)) > np.finfo(v.dtype).eps ** (1 / 3)
    turns = np.abs(values_of(spin)) > 4 * _rounding(g.mT).mT
    matters = (np.arange(v.shape[-2])[:, None] == real_at) & (is_sound | turns)
    return g - 1j * np.where(matters, spin / np.where(matters, v.real, 1), 0)


def _eig_rule(g: Array, out: Array, a: Array, used: Array = None) -> Array:
    w, v = out
    largest = np.argmax(np.abs(values_of(v)), -2, keepdims=True)
    inner = adjoint(v) @ _with_phase(g[1], v, largest)
    inner = inner - adjoint(v) @ v * np.linalg.diagonal(inner).real[..., None, :]  # length stays 1
    matters = _used_parts(used, out)[1].any(-2)[..., None, :] & ~np.eye(w.shape[-1], dtype=bool)
    turn = _over(inner, conj(w[..., None, :] - w[..., None]), w, matters)
    return np.linalg.solve(adjoint(v), g[0][..., None] * adjoint(v) + turn @ adjoint(v))


def _eigvals_rule(g: Array, out: Array, a: Array) -> Array:
    w, v = _eig(a)
    # LAPACK need not list them in the same order when it also finds the vectors.
    apart = np.abs(values_of(w)[..., None] - values_of(out)[..., None, :])
    stays = np.linalg.diagonal(apart) <= np.min(apart, -1, initial=np.inf) + _rounding(out)
    g = np.where(stays, g, np.take_along_axis(g, np.argmin(apart, -1), -1))
    return np.linalg.solve(adjoint(v), g[..., None] * adjoint(v))


_eig = operation_with_outputs(conjugating(_eig_rule), takes_used=True)(np.linalg.eig)
_eigvals = operation(conjugating(_eigvals_rule))(np.linalg.eigvals)
_TURN = np.array([[0, -4, 0], [2, 0, 0], [0, 0, 3]], np.float32)  # has a complex pair
_GENERAL = in_parts(*_samples((2, 2, 2)), lambda f, r: f(r(3, 3) + _TURN))
implements(np.linalg.eig, examples=_GENERAL)(lambda a: _eig(a))
implements(np.linalg.eigvals, examples=_GENERAL)(lambda a: _eigvals(a))


def _eigh_rule(g: Array, out: Array, a: Array, UPLO: str, used: Array = None) -> Array:
    w, v = out
    pairs = _pairs(_used_parts(used, out)[1].any(-2))
    gv = _with_phase(g[1], v, (w.shape[-1] - 1) * (UPLO in "Uu"))
    turn = _over(_skew(adjoint(v) @ gv), w[..., None, :] - w[..., None], w, pairs)
    return (v * g[0][..., None, :] + v @ turn) @ adjoint(v)


_eigh = operation_with_outputs(conjugating(_eigh_rule), takes_used=True)(np.linalg.eigh)


_SYMMETRIC = _samples((3, 3)) + _samples((2, 2, 2), UPLO="U")


@implements(np.linalg.eigh, examples=_SYMMETRIC)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return _eigh(from_triangle(a, UPLO), UPLO=UPLO)


def _eigvalsh_rule(g: Array, out: Array, a: Array, UPLO: str) -> Array:
    v = _eigh(_finite_matrices(a), UPLO=UPLO)[1]
    return (v * g[..., None, :]) @ adjoint(v) * _nan_unless_finite(a)


def _finite_matrices(a: Array) -> Array:
    """LAPACK refuses some matrices that hold NaN or infinity."""
    return np.where(np.isfinite(a), a, 0)


def _nan_unless_finite(a: Array) -> Array:
    return np.where(np.isfinite(a).all((-2, -1), keepdims=True), 1, np.nan).astype(a.dtype)


_eigvalsh = operation(conjugating(_eigvalsh_rule))(np.linalg.eigvalsh)


@implements(np.linalg.eigvalsh, examples=_SYMMETRIC)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return _eigvalsh(from_triangle(a, UPLO), UPLO=UPLO)


def _require_span_only(basis: Array, g: Array, fix: str) -> None:
    """Columns that merely complete a basis may turn freely, so only their span has a slope."""
    basis, g = values_of(basis), values_of(g)
    allowed = np.sqrt(np.finfo(g.dtype).eps) * np.max(np.abs(g), initial=0)
    if np.any(np.abs(_skew(adjoint(basis) @ g)) > allowed):
        raise ValueError(
            "The result depends on vectors that only complete a basis. They are arbitrary, so "
            f"they have no derivative.\nPass {fix}, or use only the space that they span."
        )


def _tall_svd_rule(g: Array, out: Array, used: Array, check: bool) -> Array:
    (gu, gs, gvh), (u, s, vh), k = g, out, out[1].shape[-1]
    vectors = used[0][..., :k].any(-2) | used[2].any(-1)
    (u, rest), (gu, g_rest) = ((x[..., :k], x[..., k:]) for x in (u, gu))
    pairs = _pairs(vectors)
    if is_complex(u):  # a pair of vectors turns together, and may also turn against each other
        spin = np.sum(conj(u) * gu, -2, keepdims=True).imag
        gvh = adjoint(_with_phase(adjoint(gvh), adjoint(vh), 0, spin))
        pairs = vectors[..., None, :] | vectors[..., None]
    by_u, by_v = _skew(adjoint(u) @ gu), _skew(vh @ adjoint(gvh))
    row, column = s[..., None, :], s[..., None]
    turn = _over(by_u + by_v, row - column, s, _pairs(vectors))
    turn = turn + _over(by_u - by_v, row + column, s, pairs)
    share = u * gs[..., None, :] + u @ turn
    if u.shape[-2] > k:
        if check:
            _require_span_only(rest, g_rest, "full_matrices=False")
        outside = gu - u @ (adjoint(u) @ gu) - rest @ (adjoint(g_rest) @ u)
        matters = used[0][..., :k].any(-2) | used[0][..., k:].any((-2, -1))[..., None]
        share = share + _over(outside, row, s, matters[..., None, :])
    return share @ vh


def _svd_rule(g: Array, out: Array, a: Array, used: Array = None, **settings: object) -> Array:
    parts = g, out, _used_parts(used, out)
    if a.shape[-2] >= a.shape[-1]:
        return _tall_svd_rule(*parts, used is None)
    g, out, flipped = ((vh.mT, s, u.mT) for u, s, vh in parts)
    return _tall_svd_rule(g, out, flipped, used is None).mT


_svd = operation_with_outputs(conjugating(_svd_rule), takes_used=True)(np.linalg.svd)


def _svdvals_rule(g: Array, out: Array, a: Array) -> Array:
    u, _, vh = _svd(_finite_matrices(a), full_matrices=False, hermitian=False)
    return (u * g[..., None, :]) @ vh * _nan_unless_finite(a)


_svdvals = operation(conjugating(_svdvals_rule))(np.linalg.svdvals)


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
    if hermitian and compute_uv:
        require_real("svd(hermitian=True)", [a])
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
