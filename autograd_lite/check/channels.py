"""Turning many outputs into a few numbers, each of which costs one backward pass to check."""

import numpy as np

from ..core.graph import Array

MOST_BANDS = 6


def bands(magnitudes: Array, digits: float) -> Array:
    """Small labels, equal for magnitudes within so many decimal `digits` of one another.

    Bands widen if there would be too many. Zeros get label 0, and values that are not finite 1.
    """
    ordinary = np.isfinite(magnitudes) & (magnitudes > 0)
    labels = (magnitudes != 0).astype(np.intp)
    if ordinary.any():
        logs = np.log10(magnitudes[ordinary])
        levels = ((logs.max() - logs) / digits).astype(np.intp)
        ranks = np.cumsum(np.bincount(levels) > 0) - 1
        labels[ordinary] = 2 + (ranks * min(MOST_BANDS, ranks[-1] + 1) // (ranks[-1] + 1))[levels]
    return labels


def groups(labels: Array) -> list[Array]:
    """The positions that carry each label."""
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels))]


def norms(sizes: Array) -> Array:
    """The Euclidean norm of each row, safe from overflow and underflow."""
    peak = sizes.max(axis=1)
    return peak * np.linalg.norm(sizes / np.where(peak, peak, 1)[:, None], axis=1)


def uneven(size: int, seed: int = 0) -> Array:
    """Random numbers of either sign and of size 0.5 to 1. They are the same on every run."""
    draws = np.random.default_rng(seed).uniform(-0.5, 0.5, size)
    return draws + np.copysign(0.5, draws)


class Channels:
    """Weighted sums of the flat outputs `base`. Those that are not finite take no part.

    Outputs of very different sizes go into different sums, so that none drowns in another's noise.
    """

    def __init__(self, base: Array, weights: Array, members: list[Array] | None = None) -> None:
        self.base, self.weights = base, np.where(np.isfinite(base), weights, 0)
        terms = abs(np.where(self.weights != 0, base, 0) * self.weights)
        members = groups(bands(terms, 6)) if members is None else members
        self.members = [kept for part in members if (kept := part[self.weights[part] != 0]).size]
        self.size = np.array([norms(terms[None, part])[0] for part in self.members])
        self.weight = np.array([abs(self.weights[part]).max() for part in self.members])
        self._order = np.concatenate([np.zeros(0, int), *self.members])
        self._starts = np.cumsum([0, *map(len, self.members)])[:-1]

    def seed(self, channel: int) -> Array:
        """The gradient of one channel with respect to the outputs."""
        seed, part = np.zeros(self.base.size), self.members[channel]
        seed[part] = self.weights[part]
        return seed

    def change(self, outputs: Array | None) -> Array:
        """How far each channel has moved. `outputs` is None outside the function's domain."""
        if outputs is None or outputs.shape != self.base.shape:
            return np.full(len(self.members), np.nan)
        # Subtracting first keeps the outputs that did not move out of the rounding error.
        moves = (outputs - self.base) * self.weights
        return np.add.reduceat(moves.take(self._order), self._starts)
