"""Least squares by a blocked QR factorisation, refined until every digit of float64 is right."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...data.aliases import Floats, Mask
from ...data.arrays import slices
from ...data.rows import Rows
from ...data.weights import total_of
from .extended_precision import MAX_TERMS, Residual, normal_residual

EPSILON = np.finfo(np.float64).eps
RANK_TOLERANCE = 1e-13
MAX_REFINEMENTS = 8


class Solution(NamedTuple):
    """`coef` of (columns, outputs), `intercept` of (outputs,), and the columns that were used."""

    coef: Floats
    intercept: Floats
    kept: Mask
    rank: int  # counts the intercept
    residual_length: Floats | None = None  # for each output, where refinement has measured it


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The problem min ‖[1 X] W − Y‖², held as the triangle R of [1 X Y] = QR.

    R has the same sums of squares and products as all the rows seen, at a size that does not
    grow with them. The column of ones is there only with an `intercept`. A row with a weight is
    multiplied by its root, and one of weight 0 is not among the `rows`.
    """

    intercept: bool = True
    R: Any = None
    rows: int = 0
    columns: int = 0  # of X
    tolerance: float = RANK_TOLERANCE  # the relative error to which columns count as collinear
    weight: float = 0.0  # of all the rows

    def __post_init__(self) -> None:
        vars(self)["weight"] = self.weight or self.rows  # the first release saved none

    @property
    def first(self) -> int:
        """The position in R of X's first column."""
        return 1 if self.intercept else 0

    @property
    def unknowns(self) -> int:
        """The number of coefficients, with the intercept."""
        return self.first + self.columns

    @property
    def is_wide(self) -> bool:
        """Whether there are more coefficients than rows."""
        return self.unknowns > self.rows

    def with_rows(self, X: Floats, Y: Floats, w: Floats | None = None) -> "LeastSquares":
        """The problem with these rows added. Y is of (rows, outputs)."""
        R = self.R
        for block in _blocks(X, Y, w, self.first, max(MAX_TERMS // 2, 4 * X.shape[1])):
            R = triangle_of(block if R is None else np.vstack([R, block]))
        rounding = float(np.finfo(X.dtype).eps) if X.dtype == np.float32 else 0.0
        tolerance = max(self.tolerance, rounding)
        rows, weight = (len(X), len(X)) if w is None else (int(np.count_nonzero(w)), total_of(w))
        rows, weight = self.rows + rows, self.weight + weight
        return LeastSquares(self.intercept, R, rows, X.shape[1], tolerance, weight)

    def merge(self, other: "LeastSquares") -> "LeastSquares":
        """The problem of both one's rows and the other's."""
        if self.R is None:
            return other
        R = triangle_of(np.vstack([self.R, other.R]))
        tolerance = max(self.tolerance, other.tolerance)
        rows, weight = self.rows + other.rows, self.weight + other.weight
        return replace(self, R=R, rows=rows, tolerance=tolerance, weight=weight)

    def equivalent_rows(self) -> tuple[Floats, Floats]:
        """A few rows of X and Y on which every W has the same MSE as on the real ones."""
        spread = self.R[self.first :] if self.rows > self.first else np.zeros_like(self.R)
        spread = spread[:, self.first :] * np.sqrt(len(spread) / self.weight)
        rows = np.concatenate(self.means()) + np.vstack([spread, -spread])
        return rows[:, : self.columns], rows[:, self.columns :]

    def centred(self) -> tuple[Floats, Floats]:
        """The parts of R that stand for X and Y, less their means if there is an intercept."""
        below = self.R[self.first :]
        return below[:, self.first : self.unknowns], below[:, self.unknowns :]

    def means(self) -> tuple[Floats, Floats]:
        """What `centred` takes from each column of X and of Y."""
        means = self.R[0] / self.R[0, 0] if self.intercept else np.zeros(self.R.shape[1])
        return means[self.first : self.unknowns], means[self.unknowns :]

    def solution(self, coef: Floats, kept: Mask, rank: int) -> Solution:
        """`coef` with the intercept that is best for it."""
        x_mean, y_mean = self.means()
        return Solution(coef, y_mean - x_mean @ coef, kept, rank)

    def independent(self, l2: float = 0.0) -> Mask:
        """For each unknown, whether its column adds something to those before it."""
        tolerance = RANK_TOLERANCE if l2 else self.tolerance
        return _independent_columns(self._with_ridge(l2)[:, : self.unknowns], tolerance)

    def solve(self, l2: float = 0.0, data: Rows | None = None) -> Solution:
        """The minimum of MSE + (l2/2) ‖coef‖². Given all of X and Y again, it is refined."""
        if self.is_wide:
            return self._smallest_solution(l2)
        kept, outputs = self.independent(l2), self.R.shape[1] - self.unknowns
        rank = int(kept.sum())
        R = triangle_of(self._with_ridge(l2)[:, np.r_[kept, [True] * outputs]])
        triangle, W = R[:rank, :rank], np.zeros((self.unknowns, outputs))
        W[kept] = np.linalg.solve(triangle, R[:rank, rank:])
        length = self._refine(W, kept, triangle, l2, data) if data is not None and rank else None
        intercept = W[0] if self.intercept else np.zeros(outputs)
        return Solution(W[self.first :], intercept, kept[self.first :], rank, length)

    def _refine(
        self, W: Floats, kept: Mask, triangle: Floats, l2: float, data: Rows
    ) -> Floats | None:
        """Correct W in place by solving RᵀR ΔW = Aᵀ(Y − AW), whose right side is nearly exact.

        Each pass leaves about (condition number x EPSILON) of the error, however poor the fit.
        Returns the length of each output's residual, or None if it overflowed.
        """
        lengths = column_lengths(triangle)[:, None]
        unit, previous = triangle / lengths.T, np.inf
        # A bound on the share of the error that a pass leaves. It tells when one more is needless.
        left_over = min(1.0, len(unit) * EPSILON * np.sum(np.linalg.inv(unit) ** 2))
        for _ in range(MAX_REFINEMENTS):
            with np.errstate(over="ignore", invalid="ignore"):
                found = data.reduce(partial(_residual, W.copy(), self.first), Residual.merge)
                length = found.length
                if l2:
                    A, Y = np.hsplit(self._ridge_rows(l2), [self.unknowns])
                    found = found.merge(normal_residual([(A, Y)], W))
                reachable = np.linalg.solve(unit.T, found.rounded()[kept] / lengths)
                change = np.linalg.solve(unit, reachable)
            size = np.abs(change).max()
            if not size < previous:  # only rounding is left, or the products overflowed
                break
            W[kept] += change / lengths
            if not l2:  # the change takes away the part of the residual that the columns reach
                share = column_lengths(reachable) / np.where(length > 0, length, 1)
                length = length * np.sqrt(np.maximum(1 - share**2, 0))
            if size * left_over <= EPSILON * np.abs(W[kept] * lengths).min():
                break
            previous = size
        return length if np.isfinite(length).all() else None

    def _smallest_solution(self, l2: float) -> Solution:
        """The pseudoinverse, or ridge regression, through the SVD."""
        X, Y = self.centred()
        U, s, Vt = np.linalg.svd(X, full_matrices=False)
        # Centring leaves rounding errors in proportion to the columns as they were.
        used = s > RANK_TOLERANCE * np.abs(self.R[:, self.first : self.unknowns]).max()
        U, s, Vt = U[:, used], s[used, None], Vt[used]
        coef = Vt.T @ (U.T @ Y / (s + self.weight * l2 / 2 / s))
        return self.solution(coef, np.ones(self.columns, bool), self.first + len(s))

    def _ridge_rows(self, l2: float) -> Floats:
        """Rows whose squared residuals add up to the penalty, times the weight of the rows."""
        return np.sqrt(self.weight * l2 / 2) * np.eye(self.columns, self.R.shape[1], self.first)

    def _with_ridge(self, l2: float) -> Floats:
        return np.vstack([self.R, self._ridge_rows(l2)]) if l2 else self.R


def _blocks(X: Floats, Y: Floats, w: Floats | None, first: int, rows: int) -> Iterator[Floats]:
    """[1 X Y] in float64, so many rows at a time. `first` counts the columns of ones."""
    for block in slices(len(X), rows):
        x, y = X[block], Y[block]
        A = np.hstack([np.ones((len(x), first)), x, y], dtype=np.float64)
        yield A if w is None else A * np.sqrt(w[block, None], dtype=np.float64)


def _residual(W: Floats, first: int, X: Floats, Y: Floats, w: Floats | None = None) -> Residual:
    blocks = _blocks(X, Y, w, first, MAX_TERMS // 2)
    with np.errstate(over="ignore", invalid="ignore"):
        return normal_residual(((rows[:, : len(W)], rows[:, len(W) :]) for rows in blocks), W)


def triangle_of(A: Floats) -> Floats:
    """The R of A = QR."""
    return np.asarray(np.linalg.qr(A, mode="r"))


def column_lengths(A: Floats) -> Floats:
    """Of the columns, with no overflow or underflow in their squares."""
    return np.hypot.reduce(A, axis=0, initial=0.0)


def _independent_columns(A: Floats, tolerance: float) -> Mask:
    """Go through the columns in order, as R's `lm` does, and mark those that add a direction.

    What is left of a column is compared with the terms that cancelled to leave it, so the
    difference of two large columns is found, and a merely ill-conditioned one is kept.
    """
    lengths = column_lengths(A)
    A = A / np.where(lengths > 0, lengths, 1)
    most = min(A.shape)
    kept, rank = np.zeros(A.shape[1], bool), 0
    basis = np.zeros((most, len(A)))  # orthonormal rows
    recipes = np.zeros((most, most))  # each of those as a combination of the kept columns
    for position, column in enumerate(A.T):
        if rank == most:
            break
        Q = basis[:rank]
        along = Q @ column
        rest = column - along @ Q
        rest -= (Q @ rest) @ Q  # again, for what rounding left of the earlier directions
        combination, length = along @ recipes[:rank, :rank], np.linalg.norm(rest)
        if length > tolerance * (1 + np.abs(combination).sum()):
            basis[rank], recipes[rank, : rank + 1] = rest / length, np.r_[-combination, 1] / length
            kept[position], rank = True, rank + 1
    return kept
