"""Principal component analysis, equation (7)."""

from functools import partial
from numbers import Integral, Real
from typing import Self

import numpy as np

from ..data.aliases import Floats, Table
from ..data.arrays import in_blocks
from ..data.rows import rows_of
from .base import Transformer
from .solvers.least_squares import column_lengths
from .solvers.scatter import Scatter

PRODUCTS_FROM_ROWS = 5000
MAX_CONDITION = 1e5  # leaves a variance 11 correct digits


class PCA(Transformer):
    """The directions in which X varies most, found by SVD: R's `prcomp`.

    `n_components` is a count, a share of the variance to keep (a float such as 0.95), or None
    for all. With `scale`, each column that varies is first divided by its standard deviation.

    Fitted: `components_` (a row per direction, its largest entry positive), `n_components_`,
    `explained_variance_` (dividing by rows − 1), `explained_variance_ratio_`, `singular_values_`,
    `mean_`, `scale_` (ones without `scale`) and `scatter_` (which stands for all rows seen).
    """

    n_components: int | float | None = None
    scale: bool = False

    def fit(self, X: Table, y: Table | None = None) -> Self:
        """Find the components. y is ignored."""
        with self.fitting():
            rows = self.check_rows(X, learn=True)
            self._require_enough(len(rows))
            if rows.is_remote or not self._fit_by_products(rows.data):
                self._decompose(rows.reduce(Scatter.by_qr, Scatter.merge))
        return self

    def partial_fit(self, X: Table, y: Table | None = None) -> Self:
        """Add rows, and find the exact components of all rows seen. None are stored."""
        with self.fitting(afresh=False):
            first = not self.is_fitted()
            rows = self.check_rows(X, learn=first)
            self._require_enough(len(rows) + (0 if first else self.scatter_.rows))
            added = rows.reduce(Scatter.by_qr, Scatter.merge)
            self._decompose(added if first else self.scatter_.merge(added))
        return self

    def transform(self, X: Table) -> Floats:
        """The coordinates of each row along the components: z = (x − mean) U."""
        rows, mean, U = self.check_rows(X), self.mean_, (self.components_ / self.scale_).T
        return rows.map(partial(in_blocks, lambda block: (block - mean) @ U))

    def inverse_transform(self, Z: Table) -> Floats:
        """The rows, in the units of X, that have these coordinates: x̂ = z Uᵀ + mean."""
        self.require_fitted()
        Z = self.check_Z(Z, (self.n_components_,))
        mean, components = self.mean_, self.components_ * self.scale_
        return rows_of(Z).map(lambda block: block @ components + mean)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The names of `transform`'s columns: PC1, PC2 and so on."""
        self.require_fitted()
        return np.array([f"PC{at + 1}" for at in range(self.n_components_)], object)

    def _require_enough(self, rows: int) -> None:
        wanted, columns = self.n_components, self.n_features_in_
        if rows < 2:
            raise ValueError("X has 1 sample, and a variance needs two rows or more.")
        if isinstance(wanted, Integral):
            usable = 1 <= int(wanted) <= min(rows, columns)
        else:
            usable = wanted is None or (isinstance(wanted, Real) and 0 < float(wanted) <= 1)
        if not usable:
            raise ValueError(
                f"n_components must be a count from 1 to {min(rows, columns)} (X has {rows} rows "
                f"and {columns} columns), a share of the variance such as 0.95, or None, "
                f"not {wanted!r}."
            )

    def _fit_by_products(self, X: Floats) -> bool:
        """Try the fast way for a tall X, and say whether the kept variances came out accurate."""
        if len(X) < max(PRODUCTS_FROM_ROWS, 10 * X.shape[1]):
            return False
        scatter, condition = Scatter.by_products(X)
        if scatter is None:
            return False
        self._decompose(scatter)
        largest, smallest = self.explained_variance_ratio_[[0, -1]]
        return bool(condition < MAX_CONDITION or largest < MAX_CONDITION * smallest)

    def _decompose(self, scatter: Scatter) -> None:
        deviations = column_lengths(scatter.root) / np.sqrt(scatter.rows - 1)
        self.scatter_: Scatter = scatter
        self.mean_ = scatter.mean
        self.scale_ = np.where((deviations > 0) & bool(self.scale), deviations, 1.0)
        _, lengths, directions = np.linalg.svd(scatter.root / self.scale_, full_matrices=False)
        lengths = lengths[: scatter.rows]
        shares = (lengths / (np.hypot.reduce(lengths) or 1)) ** 2
        count = self.n_components_ = self._count(shares)
        self.components_ = _with_fixed_signs(directions[:count])
        self.singular_values_ = lengths[:count]
        self.explained_variance_ = lengths[:count] ** 2 / (scatter.rows - 1)
        self.explained_variance_ratio_ = shares[:count]

    def _count(self, shares: Floats) -> int:
        if self.n_components is None or isinstance(self.n_components, Integral):
            return int(self.n_components or len(shares))
        reached = np.cumsum(shares) >= self.n_components * shares.sum() - 1e-14
        return int(reached.argmax()) + 1


def _with_fixed_signs(directions: Floats) -> Floats:
    """The first of the largest entries is positive: entries that tie differ only by rounding."""
    sizes = np.abs(directions)
    largest = np.argmax(sizes >= sizes.max(axis=1, keepdims=True) - 1e-9, axis=1)
    return directions * np.sign(np.take_along_axis(directions, largest[:, None], axis=1))
