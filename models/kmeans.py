"""k-Means clustering."""

import operator
import warnings
from dataclasses import KW_ONLY
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data.aliases import Floats, Integers, Rng, Seed, Table, Weights
from ..data.rows import Rows
from ..data.weights import weights_beside
from .base import Transformer, choose, require_count, require_number, sklearn_class
from .base.moments import Moments, merged_moments, moments_of
from .solvers.lloyd import Asking, Run, answer, lloyd, plus_plus
from .solvers.nearest import Points, first_best

STARTS, STARTS_FOR_FEW_ROWS, FEW_ROWS = 25, 100, 1000
EXACT_UP_TO_ROWS, LARGE_DATA_TOL = 10_000, 1e-4


class KMeans(Transformer):
    """Groups the rows around `n_clusters` centres, keeping the best of `n_init` starts.

    Settings:
        n_init: None is 100 starts up to 1,000 rows, where they cost little, and 25 beyond.
        init: "k-means++"; "random" for points drawn evenly from the box around the data; or an
            array of centres, which makes one start.
        max_iter: the most iterations of a start.
        tol: stop when the centres' squared moves add up to less than this share of a column's
            mean variance. None is 0 (until nothing changes) up to 10,000 rows, and 1e-4 beyond.
        algorithm: "lloyd" only assigns and averages. With a `tol` of 0, "hartigan" then moves
            single rows while that lowers the inertia, as R's `kmeans` does.

    Fitted: `cluster_centers_`, `labels_`, `inertia_` (the sum of squared distances to the
    centres), `counts_` (rows per cluster, or their weight), `n_iter_`, and `steps_`, the best
    start's centres at first and after each iteration.
    """

    kind = "clusterer"

    n_clusters: int = 8
    n_init: int | None = None
    _: KW_ONLY
    init: ArrayLike = "k-means++"
    max_iter: int = 300
    tol: float | None = None
    algorithm: str = "hartigan"
    random_state: Seed = None

    def fit(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> Self:
        """Find the clusters. y is ignored. A row with a weight counts as so many copies."""
        with self.fitting():
            rows = self._weighted_rows(X, sample_weight, learn=True)
            self._check_settings(len(rows))
            runs = self._run_starts(rows)
            best = runs[first_best([run.inertia for run in runs])]
            self._keep(rows, best.steps, best.counts, best.inertia)
            self._warn_of_shortfalls(best)
        return self

    def partial_fit(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> Self:
        """Fit the first batch. A later one moves each centre to the mean of all it was given.

        `labels_` and `inertia_` describe the last batch, and `steps_` its one step.
        """
        if not self.is_fitted():
            return self.fit(X, y, sample_weight)
        with self.fitting(afresh=False):
            rows, before = self._weighted_rows(X, sample_weight), self.cluster_centers_
            totals = rows.reduce(partial(_ask, "sums", before), operator.add)
            sums, added = totals[:, :-1], totals[:, -1:]
            counts = self.counts_[:, None] + added
            after = before + (sums - added * before) / np.where(counts, counts, 1)
            self._keep(rows, np.array([before, after]), counts[:, 0], _inertia(after, rows))
        return self

    def predict(self, X: Table) -> Integers:
        """The index of the nearest centre, for each row."""
        return self.check_rows(X).map(partial(_ask, "labels", self.cluster_centers_))

    def fit_predict(self, X: Table, y: Table | None = None, **options: Any) -> Integers:
        """Fit to X, with any `sample_weight`, and return `labels_`."""
        return self.fit(X, y, **options).labels_

    def transform(self, X: Table) -> Floats:
        """The distance from each row to each centre."""
        return self.check_rows(X).map(partial(_distances, self.cluster_centers_))

    def score(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        rows = self._weighted_rows(X, sample_weight)
        return -_inertia(self.cluster_centers_, rows)

    def _weighted_rows(self, X: Table, weights: Weights, learn: bool = False) -> Rows:
        rows = self.check_rows(X, learn)
        return rows.paired_with(weights_beside(rows, weights))

    def _check_settings(self, rows: int) -> None:
        require_count("n_clusters", self.n_clusters)
        require_count("n_init", self.n_init, optional=True)
        require_count("max_iter", self.max_iter)
        if self.tol is not None:
            require_number("tol", self.tol)
        choose("algorithm", self.algorithm, dict.fromkeys(["hartigan", "lloyd"]))
        if isinstance(self.init, str):
            choose("init", self.init, dict.fromkeys(["k-means++", "random"]))
        elif np.shape(self.init) != (self.n_clusters, self.n_features_in_):
            raise ValueError(
                f"init needs a row for each cluster, {self.n_clusters, self.n_features_in_} in "
                f"all, but has shape {np.shape(self.init)}."
            )
        if rows < self.n_clusters:
            raise ValueError(
                f"X has {rows} sample(s), too few for n_clusters={self.n_clusters}. Ask for fewer."
            )

    def _run_starts(self, data: Rows) -> list[Run]:
        blocks = data.each(_moments)
        seen, sizes = reduce(merged_moments, blocks), [block.count for block in blocks]
        if (variance := seen.squares.mean() / seen.count) < 1e-280 and any(seen.high > seen.low):
            raise ValueError("X is so small that its squared distances underflow. Rescale it.")
        tol = LARGE_DATA_TOL * (len(data) > EXACT_UP_TO_ROWS) if self.tol is None else self.tol
        given = None if isinstance(self.init, str) else self.check_X(self.init)
        shape = self.n_clusters, self.n_features_in_

        def start(rng: Rng) -> Asking[Run]:
            if given is not None:
                centres = given.astype(np.float64)
            elif self.init == "random":
                centres = rng.uniform(seen.low, seen.high, shape)
            else:
                centres = yield from plus_plus(shape[0], sizes, shape[1], rng)
            hartigan = self.algorithm == "hartigan" and not tol
            return (yield from lloyd(centres, self.max_iter, tol * variance, hartigan))

        rng = np.random.default_rng(self.random_state)
        starts = self.n_init or (STARTS_FOR_FEW_ROWS if len(data) <= FEW_ROWS else STARTS)
        seeds = rng.integers(2**63, size=starts if given is None else 1)
        return answer([start(np.random.default_rng(seed)) for seed in seeds], data, seen.mean)

    def _keep(self, rows: Rows, steps: Floats, counts: np.ndarray, inertia: float) -> None:
        self.steps_, self.n_iter_ = steps, max(1, len(steps) - 1)
        self.cluster_centers_: Floats = steps[-1].copy()
        self.counts_ = counts.astype(np.int64) if all(counts == np.rint(counts % 2**53)) else counts
        self.inertia_ = inertia
        self.labels_: Integers = rows.map(partial(_ask, "labels", steps[-1]))

    def _warn_of_shortfalls(self, run: Run) -> None:
        if not run.converged:
            message = f"k-Means was still moving after max_iter={self.max_iter}. Raise it, or tol."
        elif not run.counts.all():
            message = (
                f"X has only {np.count_nonzero(run.counts)} distinct row(s), so some of the "
                f"{self.n_clusters} clusters are empty. Ask for fewer."
            )
        else:
            return
        warnings.warn(message, sklearn_class("ConvergenceWarning", UserWarning), stacklevel=4)


def _moments(X: Floats, *weights: Any, block: int) -> Moments:
    return moments_of(X, *weights)


def _ask(question: str, centres: Floats, X: Floats, *weights: Floats) -> Any:
    return getattr(Points(X, centres.mean(axis=0), *weights), question)(centres)


def _distances(centres: Floats, X: Floats) -> Floats:
    return np.sqrt(_ask("distances", centres, X)).T


def _inertia(centres: Floats, rows: Rows) -> float:
    return float(rows.reduce(partial(_ask, "inertia", centres), operator.add))
