"""scipy.linalg. Where NumPy can do the work it does, since SciPy's BLAS has threads of its own,
and the two sets slow each other down.
"""

import numpy as np
import scipy.linalg as _scipy

from ..core.graph import Array, Function
from ..core.record import operation
from ..core.standin import kernel
from ..core.tensor import values_of
from ..ops.composites import as_floats
from ..ops.factorizations import from_triangle, solve_lower, solve_upper
from ._dropin import drop_in, names_of, reals

__getattr__ = names_of(_scipy)


def _system(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """A square matrix, the right side as columns, and the index that gives a solution its shape."""
    a, b = np.atleast_2d(reals(a)), np.atleast_1d(reals(b))
    columns, index = (b[:, None], (..., 0)) if b.ndim == 1 else (b, ...)
    if a.shape[-2:] != (columns.shape[-2],) * 2:
        raise ValueError(f"Shapes {a.shape} and {b.shape} do not make a square system.")
    return a, columns, index


@drop_in(_scipy.solve_triangular)
def solve_triangular(
    a: Array, b: Array, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Array:  # fmt: skip
    a, b, index = _system(a, b)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return (solve_lower(np.tril(a), b) if lower else solve_upper(np.triu(a), b))[index]


@drop_in(_scipy.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(np.atleast_2d(reals(a)), upper=not lower)


_KEEPS_OTHER_TRIANGLE = _scipy.cho_factor(np.eye(2) + 1)[0][1, 0] != 0  # SciPy 1.18 zeroes it


@drop_in(_scipy.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    a = np.atleast_2d(reals(a))
    other = (np.triu(a, 1) if lower else np.tril(a, -1)) if _KEEPS_OTHER_TRIANGLE else 0
    return cholesky(a, lower) + other, lower


@drop_in(_scipy.cho_solve)
def cho_solve(
    c_and_lower: tuple[Array, bool], b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    (c, b, index), lower = _system(c_and_lower[0], b), bool(c_and_lower[1])
    halfway = solve_triangular(c, b, int(not lower), lower)
    return solve_triangular(c, halfway, int(lower), lower)[index]


# The entries that `solve` reads, for each structure.
_READ: dict[str | None, Function] = {
    **dict.fromkeys([None, "gen", "general", "banded"], lambda a: a),
    "diagonal": lambda a: np.tril(np.triu(a)),
    "tridiagonal": lambda a: np.tril(np.triu(a, -1), 1),
    "upper triangular": np.triu,
    "lower triangular": np.tril,
}
_SYMMETRIC = ("sym", "symmetric", "her", "hermitian", "pos", "positive definite")


@drop_in(_scipy.solve)
def solve(
    a: Array, b: Array, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: str | None = None, transposed: bool = False,
) -> Array:  # fmt: skip
    a, b, index = _system(a, b)
    if assume_a not in (*_READ, *_SYMMETRIC):
        raise ValueError(f"assume_a must be one of {[*_READ, *_SYMMETRIC]}, not {assume_a!r}.")
    if assume_a in _SYMMETRIC[-2:]:
        return cho_solve((cholesky(a, lower), lower), b)[index]
    a = from_triangle(a, "L" if lower else "U") if assume_a in _SYMMETRIC else _READ[assume_a](a)
    return np.linalg.solve(a.mT if transposed else a, b)[index]


def _banded_rule(g: Array, out: Array, ab: Array, b: Array, below: int, above: int) -> list[Array]:
    rows = np.arange(len(out)) + np.arange(-above, below + 1)[:, None]  # of each entry of `ab`
    exists, rows = (rows >= 0) & (rows < len(out)), rows % len(out)
    transposed = ab[np.arange(len(ab))[:, None], (2 * np.arange(len(out)) - rows) % len(out)]
    by_b = _solve_banded(transposed[::-1], g, below=above, above=below)
    return [np.where(exists, -np.sum(by_b[rows] * out, -1), 0), by_b]


@operation(joint=_banded_rule)
@kernel
def _solve_banded(ab: Array, b: Array, below: int, above: int) -> Array:
    return _scipy.solve_banded((below, above), ab, b, check_finite=False)


@drop_in(_scipy.solve_banded)
def solve_banded(
    l_and_u: tuple[int, int], ab: Array, b: Array, overwrite_ab: bool = False,
    overwrite_b: bool = False, check_finite: bool = True,
) -> Array:  # fmt: skip
    (below, above), ab, b = map(int, l_and_u), reals(ab), reals(b)
    if ab.ndim != 2 or b.ndim > 2:
        raise ValueError("With tensors, solve_banded takes one system. Use ag.vmap for several.")
    return _solve_banded(ab, b.reshape(len(b), -1), below=below, above=above).reshape(b.shape)


def _sylvester_rule(g: Array, out: Array, a: Array, b: Array, q: Array) -> list[Array]:
    by_q = _solve_sylvester(a.mT, b.mT, g)
    return [-by_q @ out.mT, -out.mT @ by_q, by_q]


@operation(joint=_sylvester_rule)
@kernel
def _solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    if not all(np.isfinite(x).all() for x in (a, b, q)):  # which SciPy refuses, even in a gradient
        return np.full(q.shape, np.nan, np.result_type(a, b, q))
    return _scipy.solve_sylvester(a, b, q)


@drop_in(_scipy.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    return _solve_sylvester(reals(a), reals(b), reals(q))


def _expm_rule(g: Array, out: Array, a: Array) -> Array:
    """The derivative is a corner of a larger exponential, whose digits a large `g` would cost."""
    size, n = np.max(abs(values_of(g)), (-2, -1), keepdims=True), a.shape[-1]
    size = np.where(size > 0, size, 1)
    top, bottom = np.concatenate([a.mT, g / size], -1), np.concatenate([0 * a, a.mT], -1)
    return _expm(np.concatenate([top, bottom], -2))[..., :n, n:] * size


@operation(_expm_rule)
@kernel(batches_as="stacks")
def _expm(a: Array) -> Array:
    return _scipy.expm(a)


@drop_in(_scipy.expm)
def expm(A: Array) -> Array:
    return _expm(np.atleast_2d(as_floats(A)))


@operation(lambda g, out, a: _solve_sylvester(out.mT, out.mT, g))
@kernel
def _sqrtm(a: Array) -> Array:
    if np.iscomplexobj(root := _scipy.sqrtm(a)):
        raise ValueError("With tensors, sqrtm needs a real root: no eigenvalue may be negative.")
    return root


@drop_in(_scipy.sqrtm)
def sqrtm(A: Array) -> Array:
    return _sqrtm(np.atleast_2d(reals(A)))


@drop_in(_scipy.block_diag)
def block_diag(*arrs: Array) -> Array:
    blocks = [np.atleast_2d(reals(x)) for x in arrs]
    stack, rows = np.broadcast_shapes(*(x.shape[:-2] for x in blocks)), []
    before, after = 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        after -= x.shape[-1]
        row = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)])
        rows.append(np.broadcast_to(row, stack + row.shape[-2:]))
        before += x.shape[-1]
    return np.concatenate(rows, -2)
