"""How uncertain a least-squares fit is, if the errors are independent, normal and equally wide."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.aliases import Floats, Mask
from ...data.numbers import require_share
from ...extras import require
from .least_squares import EPSILON, LeastSquares, Solution, column_lengths, triangle_of

NEAR_OPTIMUM = 0.03  # in standard errors
STILL_COLLINEAR = 1e-6  # relative to the terms of the relation


@dataclass(frozen=True, eq=False)
class Inference:
    """What the statistics of a fit come from. Lengths have an entry for each output."""

    intercept: bool
    rows: int
    rank: int
    W: Floats  # (unknowns, outputs), the intercept first
    kept: Mask  # for each unknown
    residual_length: Floats
    explained_length: Floats
    total_length: Floats  # of y, less its mean if there is an intercept
    rounding_length: Floats  # the residual that rounding alone could leave
    obstacle: str | None  # why standard errors do not hold
    inverse: Any = None  # R⁻¹ of the kept columns, so that (AᵀA)⁻¹ = inverse @ inverse.T
    relations: Any = None  # each dropped column as a combination of the kept ones
    sizes: Any = None  # the root mean square of each kept column

    @classmethod
    def of(cls, problem: LeastSquares, solution: Solution, l2: float) -> "Inference":
        """The inference for a solution of `problem` that was found with the penalty `l2`."""
        first, rank, df = problem.first, solution.rank, problem.rows - solution.rank
        A, Y = np.hsplit(problem.R, [problem.unknowns])
        W = np.vstack([solution.intercept] * first + [solution.coef])
        kept = np.r_[np.ones(first, bool), solution.kept]
        residual = solution.residual_length
        if residual is None:
            residual = column_lengths(Y - A @ W)
        rounding = 4 * EPSILON * (column_lengths(Y) + column_lengths(A) @ np.abs(W))
        lengths = residual, column_lengths(A[first:] @ W), column_lengths(Y[first:]), rounding
        known = bool(first), problem.rows, rank, W, kept, *lengths
        if l2:
            return cls(*known, "l2 > 0 biases the coefficients. Fit with l2=0 to get them")
        if problem.is_wide or not df:
            return cls(*known, "they need more rows than coefficients")
        R = triangle_of(np.hstack([A[:, kept], A[:, ~kept], Y]))[:rank]
        triangle, dropped, target = np.hsplit(R, [rank, problem.unknowns])
        off = column_lengths(triangle @ W[kept] - target)
        if (off > NEAR_OPTIMUM * residual / df**0.5 + rounding * problem.rows**0.5).any():
            return cls(*known, 'descent stopped short of the optimum. Use solver="exact"')
        inverse, sizes = np.linalg.inv(triangle), column_lengths(triangle) / problem.weight**0.5
        return cls(*known, None, inverse, np.linalg.solve(triangle, dropped), sizes)

    @property
    def df_resid(self) -> int:
        """The residuals' degrees of freedom."""
        return self.rows - self.rank

    @property
    def sigma(self) -> Floats:
        """The estimated standard deviation of the errors, for each output."""
        return self.residual_length / self.df_resid**0.5

    def require_valid(self) -> None:
        """Raise a ValueError that says why, if intervals do not hold for this fit."""
        if self.obstacle:
            raise ValueError(f"Intervals do not hold for this fit: {self.obstacle}.")

    def quantile(self, level: float) -> float:
        """How many standard errors an interval of this level reaches to each side."""
        require_share("level", level, 0.95)
        return -float(require("scipy.special", "stats").stdtrit(self.df_resid, (1 - level) / 2))

    def intervals(self, width: float, new_value: bool, X: Floats) -> Floats:
        """The prediction for each row, ± `width` standard errors of the mean or of a new value.

        X may have one more column, with the weights of the new values.
        """
        A = np.hstack([np.ones((len(X), int(self.intercept))), X])
        A, weights = np.hsplit(A, [len(self.W)])
        with np.errstate(divide="ignore"):  # a value with no weight could be anything
            noise = weights.prod(axis=1) ** -0.5 if new_value else 0
        used = A[:, self.kept]
        spread = np.hypot(column_lengths(self.inverse.T @ used.T), noise)
        # If x2 = 2 x1 in all the fitted rows, the fit says nothing of a new row where it is not.
        terms = (np.abs(used) + self.sizes) @ np.abs(self.relations)
        off = np.abs(A[:, ~self.kept] - used @ self.relations) > STILL_COLLINEAR * terms
        spread[off.any(axis=1)] = np.nan
        centre, reach = A @ self.W, width * np.outer(spread, self.sigma)
        bounds = np.stack([centre - reach, centre + reach], axis=-1)
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds
