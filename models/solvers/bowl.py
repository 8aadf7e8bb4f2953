"""A regression problem in the coordinates where gradient descent is fastest."""

from typing import Any

import numpy as np

from ...data.aliases import Floats, Selection
from ...data.arrays import LazyRows, is_mapped, row_blocks
from .least_squares import RANK_TOLERANCE, LeastSquares, column_lengths


class Bowl:
    """X and Y as `Z` and `T`: centred, and scaled so that every column curves the cost alike.

    It also factorises the cost, but only to pick a safe learning rate and to measure how far the
    optimum still is. The coefficients themselves come from descent alone.
    """

    def __init__(self, problem: LeastSquares, l2: float, X: Floats, Y: Floats, w: Any = None):
        (x_mean, y_mean), root_rows, ridge = problem.means(), problem.weight**0.5, (l2 / 2) ** 0.5
        spread = column_lengths(problem.centred()[0]) / root_rows
        if problem.is_wide:
            self.kept = np.ones(problem.columns, bool)
            self.used = spread > RANK_TOLERANCE * np.abs(x_mean)
        else:
            self.kept = self.used = problem.independent(l2)[problem.first :]
        self.x_scale = np.hypot(spread[self.used], ridge)
        if problem.is_wide and not l2:  # with one scale, descent ends at the smallest solution
            self.x_scale[:] = self.x_scale.max(initial=0)
        # A row times the root of its weight has that weight in the plain mean squared error.
        roots = np.ones(1) if w is None else np.sqrt(w[:, None] / (problem.weight / len(X)))
        T = (Y - y_mean) * roots
        self.y_scale = float(np.abs(T).max()) or 1.0

        def read(rows: Selection) -> Floats:
            Z = (X[rows][:, self.used] - x_mean[self.used]) / self.x_scale
            return Z if w is None else Z * roots[rows]

        self.Z = LazyRows(read, len(X), is_mapped=True) if is_mapped(X) else read(slice(None))
        self.T = T / self.y_scale
        scaled, self.longest_row = LeastSquares(intercept=False), 0.0
        for Z in row_blocks(self.Z):
            scaled = scaled.with_rows(Z, self.T[scaled.rows :][: len(Z)])
            self.longest_row = max(self.longest_row, np.einsum("ij,ij->i", Z, Z).max())

        # The cost is ‖A w − B‖², with the penalty as further rows.
        R = scaled.R / len(X) ** 0.5
        if l2:
            R = np.vstack(
                [R, np.eye(len(self.x_scale), R.shape[1]) * ridge / self.x_scale[:, None]]
            )
        self.A, self.B = np.hsplit(R, [len(self.x_scale)])
        U, s, _ = np.linalg.svd(self.A, full_matrices=False)
        real = s > (RANK_TOLERANCE * s.max(initial=0) if problem.is_wide else 0)
        self.axes, self.lengths = U[:, real], s[real, None]

    def distance(self, w: Floats) -> float:
        """From `w` to the optimum, for the output that is worst off, relative to its size."""
        left = np.linalg.norm(self.axes.T @ (self.A @ w - self.B) / self.lengths, axis=0)
        size = np.maximum(np.linalg.norm(w, axis=0), np.linalg.norm(self.B, axis=0))
        return float(np.max(left / np.where(size > 0, size, 1)))

    def safe_rate(self, batch_size: int) -> float:
        """1 / the sharpest curvature, which for a small batch comes from its longest row."""
        longest = self.longest_row / batch_size if batch_size < len(self.Z) else 0
        return float(0.5 / (self.lengths.max() ** 2 + longest))
