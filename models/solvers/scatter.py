"""The spread of rows about their mean, as a small matrix with the same SVD."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...data.aliases import Floats
from ..base import row_blocks
from .least_squares import triangle_of

SAMPLED_ROWS = 512


@dataclass(frozen=True, eq=False)
class Scatter:
    """`root` has the singular values and right singular vectors of X − `mean`, in few rows."""

    rows: int
    mean: Floats
    root: Floats

    @classmethod
    def by_qr(cls, X: Floats) -> "Scatter":
        """From a blocked QR factorisation, which keeps the digits of the smallest variances."""
        columns = X.shape[1]
        origin = X[0].astype(np.float64)  # from here, a constant column is exactly zero
        blocks = row_blocks(X, columns * max(1024, 4 * columns))
        found = reduce(cls.merge, (cls._of_block(block - origin) for block in blocks))
        return cls(found.rows, found.mean + origin, found.root)

    @classmethod
    def by_products(cls, X: Floats) -> tuple["Scatter | None", float]:
        """From XᵀX, several times faster, with the condition number of the correlation matrix.

        A variance's relative error is about 1e-16 times that number, or times the largest
        variance over its own if that is less. None if the products leave the range of float64.
        """
        sample = X[:: max(1, len(X) // SAMPLED_ROWS)].astype(np.float64)
        products, sums = np.zeros((X.shape[1], X.shape[1])), np.zeros(X.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            origin = sample[0] + np.mean(sample - sample[0], axis=0)  # near the mean
            for block in row_blocks(X, X.shape[1] * 1024):
                block = block - origin
                products += block.T @ block
                sums += np.ones(len(block)) @ block
            products -= np.outer(sums, sums / len(X))
        squares = np.diag(products)
        varies = squares > 1e-280
        if not np.isfinite(products).all() or not varies.any() or np.ptp(X[:, ~varies], 0).any():
            return None, np.inf
        lengths = np.sqrt(squares[varies])
        values, vectors = np.linalg.eigh(products[varies][:, varies] / np.outer(lengths, lengths))
        root = np.zeros_like(products)
        root[: len(lengths), varies] = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths
        condition = values[-1] / values[0] if values[0] > 0 else np.inf
        return cls(len(X), origin + sums / len(X), root), float(condition)

    def merge(self, other: "Scatter") -> "Scatter":
        """The scatter of both one's rows and the other's."""
        rows, shift = self.rows + other.rows, other.mean - self.mean
        between = np.sqrt(self.rows * other.rows / rows) * shift
        root = _shortened(np.vstack([self.root, other.root, between]))
        return Scatter(rows, self.mean + shift * (other.rows / rows), root)

    @classmethod
    def _of_block(cls, block: Floats) -> "Scatter":
        mean = block.mean(axis=0)
        return cls(len(block), mean, _shortened(block - mean))


def _shortened(A: Floats) -> Floats:
    return triangle_of(A) if len(A) > A.shape[1] else A
