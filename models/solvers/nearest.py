"""What k-Means asks of a block of rows: distances to centres, and sums by nearest centre."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from ...data.aliases import Floats, Integers, Selection
from ...data.arrays import slices
from .least_squares import EPSILON

CHUNK_VALUES = 2**17
MOST_MOVES = 64
NO_CENTRES = np.empty(0)
TIE = 1e-11  # numbers closer than this share differ by rounding, which must not decide anything

Move: TypeAlias = tuple[float, int, Floats, float]  # gain, cluster to leave, row, row's weight


class Points:
    """The rows X, with distances worked out from `origin`, a point in their midst.

    Each answer depends on its arguments alone. The object remembers the last centres with their
    labels and sums, but only for speed: when centres move a little, most rows keep their label.

    In every sum and count, a row with a weight stands for so many copies of itself.
    """

    def __init__(self, X: Floats, origin: Floats, weights: Floats | None = None) -> None:
        self.weights = None if weights is None else np.asarray(weights, np.float64)
        self.X, self.origin, self.norms = X, origin, np.empty(len(X))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in self._chunks(1):
                self.norms[rows] = _squared_lengths(X[rows] - origin)
            spread = self._weighed(self.norms).sum()
        if not spread < 1e300:
            raise ValueError("X is so large that its squared distances overflow. Rescale it.")
        self._labels, self._slack = np.zeros(len(X), np.intp), np.zeros(len(X))
        self.forget()

    def forget(self) -> None:
        """Drop what is remembered, when the next question will be far from the last."""
        self._centres: Floats = NO_CENTRES
        self._sums = np.empty(0)
        self._tried: tuple[Floats, Floats, Floats] | None = None

    def distances(self, centres: Floats) -> Floats:
        """The squared distances, (centres, rows), to 9 digits or more."""
        found = np.empty((len(centres), len(self.X)))
        for rows in self._chunks(len(centres)):
            squares, error = self._rough_distances(centres, rows)
            close = np.flatnonzero(squares.min(axis=0) < 1e9 * error)
            if len(close):
                squares[:, close] = _exact_distances(centres, self.X[rows][close])
            found[:, rows] = squares
        return found

    def labels(self, centres: Floats) -> Integers:
        """The nearest centre of each row; the first, in a tie."""
        for rows in self._chunks(len(centres)):
            self._assign(centres, rows)
        self._centres = NO_CENTRES
        return self._labels

    def potentials(self, chosen: Floats, candidates: Floats) -> Floats:
        """For each candidate, the sum of squared distances if it joined the chosen centres."""
        closest = self.distances(candidates)
        if len(chosen):
            np.minimum(closest, self._closest(chosen), out=closest)
        self._centres, self._tried = NO_CENTRES, (chosen, candidates, closest)
        return self._weighed(closest).sum(axis=1)

    def rows_at(self, chosen: Floats, shares: Floats) -> Floats:
        """The rows at these shares of the running sum of squared distances to chosen centres."""
        if not len(shares):
            return self.X[:0]
        if not len(chosen) and self.weights is None:
            return self.X[(shares * len(self.X)).astype(np.intp).clip(max=len(self.X) - 1)]
        running = np.cumsum(self._weighed(self._closest(chosen) if len(chosen) else np.ones(1)))
        return self.X[np.searchsorted(running, shares * running[-1]).clip(max=len(self.X) - 1)]

    def sums(self, centres: Floats) -> Floats:
        """For each centre, the sum of the rows nearest to it, followed by their count."""
        count = len(centres)
        if self._centres.shape != centres.shape or self.X.size <= CHUNK_VALUES:
            self._sums = np.zeros((count, self.X.shape[1] + 1))
            for rows in self._chunks(count):
                members = _members(self._assign(centres, rows), count)
                self._sums += _sums(self.X[rows], self._weighed(members, rows))
        else:
            self._update_sums(centres)
        self._centres = centres
        return self._sums.copy()

    def errors(self, centres: Floats) -> Floats:
        """The squared distance from each row to its nearest centre."""
        if not np.array_equal(centres, self._centres):
            self.sums(centres)
        chunks = self._chunks(1)
        gaps = (self.X[rows] - centres[self._labels[rows]] for rows in chunks)
        return np.concatenate(list(map(_squared_lengths, gaps)))

    def inertia(self, centres: Floats) -> float:
        """The sum of `errors`."""
        return float(self._weighed(self.errors(centres)).sum())

    def farthest(self, centres: Floats) -> tuple[float, Floats]:
        """The largest of `errors`, and its row."""
        errors = self.errors(centres) * (True if self.weights is None else self.weights > 0)
        return float(errors.max()), self.X[first_best(-errors)]

    def moves(self, centres: Floats, counts: Floats) -> list[Move]:
        """The rows that gain most by changing cluster."""
        found: list[Move] = []
        for rows in self._chunks(len(centres)):
            labels, X = self._assign(centres, rows), self.X[rows]
            w = self._weighed(np.ones(len(X)), rows)
            squares = self._rough_distances(centres, rows)[0]
            gains = move_gains(squares, labels, counts, w).max(axis=0)
            found += [(gains[at], labels[at], X[at], w[at]) for at in np.flatnonzero(gains > 0)]
        self._centres = NO_CENTRES
        return best_moves(found)

    def _update_sums(self, centres: Floats) -> None:
        """Look only at rows whose centre may have changed (Hamerly, 2010)."""
        moved = np.sqrt(_squared_lengths(centres - self._centres))
        others = np.where(np.eye(len(moved), dtype=bool), 0, moved).max(axis=1)
        self._slack -= (moved + others)[self._labels]
        unsure = np.flatnonzero(self._slack <= 0)
        gather = len(unsure) < 0.7 * len(self.X)  # to pick out more costs more than it saves
        for part in self._chunks(len(centres), len(unsure) if gather else None):
            rows = unsure[part] if gather else part
            before = self._labels[rows].copy()
            after = self._assign(centres, rows)
            changed = np.flatnonzero(before != after)
            at = unsure[part][changed] if gather else part.start + changed
            joined, left = (_members(labels[changed], len(centres)) for labels in (after, before))
            self._sums += _sums(self.X[at], self._weighed(joined - left, at))
        if self.weights is not None:  # or rounding could leave some weight in an empty cluster
            self._sums[:, -1] = np.bincount(self._labels, self.weights, len(centres))

    def _weighed(self, values: Floats, rows: Selection = slice(None)) -> Floats:
        return values if self.weights is None else values * self.weights[rows]

    def _assign(self, centres: Floats, rows: Selection) -> Integers:
        """Label these rows, and note how far the centres can move before a label may change."""
        squares, error = self._rough_distances(centres, rows)
        best = squares.min(axis=0)
        rivals = squares <= best + 2 * error
        numbers = np.array([range(len(centres)), [1] * len(centres)], np.float32)
        # Faster than argmin: one product adds up each row's rivals and counts them. If there is
        # just one, that sum is the nearest centre.
        labels, count = (numbers @ rivals.astype(np.float32)).astype(np.intp)
        tied = np.flatnonzero(count != 1)
        if len(tied):
            labels[tied] = _exact_distances(centres, self.X[rows][tied]).argmin(axis=0)
        squares[labels, np.arange(len(labels))] = np.inf
        second = np.maximum(squares.min(axis=0) - error, 0)
        self._labels[rows] = labels
        self._slack[rows] = np.sqrt(second) - np.sqrt(np.abs(best) + error)
        return labels

    def _rough_distances(self, centres: Floats, rows: Selection) -> tuple[Floats, Floats]:
        """Squared distances from one matrix product, and a bound on each row's rounding error."""
        C, norms = centres - self.origin, self.norms[rows]
        X = self.X[rows] if isinstance(rows, slice) else self.X.take(rows, axis=0)
        lengths = _squared_lengths(C)
        squares = np.add((X @ (-2 * C.T).copy()).T, norms, order="C")  # C @ X.T is slower
        squares += (lengths + 2 * C @ self.origin)[:, None]
        terms = lengths.max() + 2 * (np.abs(C) @ np.abs(self.origin)).max()
        return squares, 4 * EPSILON * np.sqrt(C.shape[1] + 4) * (terms + norms)

    def _closest(self, chosen: Floats) -> Floats:
        if self._tried is not None and np.array_equal(self._tried[0], chosen[:-1]):
            for candidate, closest in zip(*self._tried[1:], strict=True):
                if np.array_equal(candidate, chosen[-1]):
                    return closest
        return self.distances(chosen).min(axis=0)

    def _chunks(self, centres: int, rows: int | None = None) -> Iterator[slice]:
        size = max(256, CHUNK_VALUES // max(self.X.shape[1], 2 * centres))
        return slices(len(self.X) if rows is None else rows, size)


def first_best(values: Floats | list[float]) -> int:
    """The position of the first value that is the lowest, rounding apart."""
    lowest = np.min(values)
    return int(np.argmax(np.asarray(values) <= lowest + TIE * abs(lowest)))


def move_gains(squares: Floats, labels: Integers, counts: Floats, w: Floats | float) -> Floats:
    """The fall in inertia if a row moved to a cluster and both means followed: (centres, rows)."""
    own, size = (labels, np.arange(len(labels))), counts[labels]
    saved = squares[own] * size / np.where(size - w > TIE * size, size - w, np.inf)
    gains = w * (saved - squares * (counts[:, None] / (counts[:, None] + w)))
    gains[own] = 0
    return gains


def best_moves(moves: list[Move]) -> list[Move]:
    """The largest gains first. Those equal to six digits keep their order, despite rounding."""
    return sorted(moves, key=lambda move: -float(f"{move[0]:.5e}"))[:MOST_MOVES]


def _squared_lengths(A: Floats) -> Floats:
    return np.vecdot(A, A)


def _exact_distances(centres: Floats, X: Floats) -> Floats:
    if len(X) * centres.size <= CHUNK_VALUES:
        return _squared_lengths(X - centres[:, None])
    return np.stack([_squared_lengths(X - centre) for centre in centres])


def _members(labels: Integers, count: int) -> Floats:
    return (labels == np.arange(count)[:, None]).astype(np.float64)


def _sums(X: Floats, members: Floats) -> Floats:
    return np.column_stack([members @ X, members.sum(axis=1)])
