"""Linear regression, equation (1), solved exactly or by gradient descent."""

import warnings
from dataclasses import KW_ONLY
from functools import partial
from typing import Self

import numpy as np

from ..data.aliases import Floats, Seed, Selection, Table, Weights
from ..data.arrays import LazyRows, in_blocks
from ..data.rows import Rows, rows_of
from ..data.weights import weights_beside
from ..optim import Rate
from .base import Regressor, choose, require_number
from .solvers.descent import descend
from .solvers.inference import Inference
from .solvers.least_squares import LeastSquares, Solution
from .solvers.summary import Summary


class LinearRegression(Regressor):
    """Minimises MSE + (l2/2) ‖coef_‖², in the units of X and y. The intercept is not penalised.

    `solver="exact"` factorises X. `solver="gd"` descends through the engine until it has
    converged, or raises `ConvergenceError`. Only it uses the remaining settings: `learning_rate`
    (for standardised columns; None picks a safe one), `batch_size`, `optimizer`, and `epochs`
    (a fixed number, with a warning if that ends far from the optimum).

    A column that the ones before it add up to is named in a warning and gets the coefficient 0.

    Fitted: `coef_`, `intercept_`, `rank_` (counting the intercept), `kept_` (False for each
    collinear column), `problem_` (the `LeastSquares` of all rows seen), `inference_` (what the
    statistics come from) and, by descent, `history_`.
    """

    solver: str = "exact"
    l2: float = 0.0
    fit_intercept: bool = True
    _: KW_ONLY
    learning_rate: Rate | None = None
    batch_size: int | None = None
    epochs: int | None = None
    optimizer: str = "sgd"
    random_state: Seed = None

    def fit(self, X: Table, y: Table, sample_weight: Weights = None) -> Self:
        """Find the coefficients. y has one column or several.

        With `sample_weight` the MSE is a weighted mean. The statistics are those of R's `weights`:
        a row's error has a variance of σ² / weight, and rows of weight 0 do not count.
        """
        with self.fitting():
            exact = choose("solver", self.solver, {"exact": True, "gd": False})
            if not exact and self.batch_size is not None and rows_of(X).is_remote:
                raise ValueError("Descent on a Dask array is full-batch. Set batch_size=None.")
            rows = self._take_in(X, y, sample_weight)
            if exact:
                solution = self.problem_.solve(self.l2, rows)
            else:
                solution, self.history_ = descend(self, rows)
            self._keep(solution)
            if self.problem_.is_wide and not self.l2:
                warnings.warn(
                    f"There are more coefficients than rows ({self.problem_.rows}), so many fit "
                    "equally well; these are the smallest. Set l2 > 0 for a fit that generalises.",
                    stacklevel=3,
                )
        return self

    def partial_fit(self, X: Table, y: Table, sample_weight: Weights = None) -> Self:
        """Add rows, and solve exactly for all rows seen, whatever `solver` is. None are stored."""
        with self.fitting(afresh=False):
            self._take_in(X, y, sample_weight)
            self._keep(self.problem_.solve(self.l2))
        return self

    def predict(self, X: Table) -> Floats:
        """`X @ coef_ + intercept_`."""
        rows, coef, intercept = self.check_rows(X), self.coef_, self.intercept_
        return rows.map(partial(in_blocks, lambda block: block @ coef.T + intercept))

    def summary(self, output: int | None = None, level: float = 0.95) -> Summary:
        """The statistics of R's `summary(lm(...))`, which print as a table.

        If y has several columns, `output` picks one. `level` is that of `Summary.conf_int`.
        """
        self.require_fitted()
        numbered = [f"x{at + 1}" for at in range(self.n_features_in_)]
        names = list(map(str, getattr(self, "feature_names_in_", numbered)))
        return Summary(self.inference_, names, output, level)

    def conf_int(self, level: float = 0.95, output: int | None = None) -> Floats:
        """A row of (low, high) for each coefficient, the intercept first: R's `confint`."""
        summary = self.summary(output, level)
        self.inference_.require_valid()
        return summary.conf_int

    def predict_interval(
        self, X: Table, kind: str = "confidence", level: float = 0.95, sample_weight: Weights = None
    ) -> Floats:
        """A row of (low, high) for each row of X: R's `predict(..., interval=kind)`.

        "confidence" bounds the mean of y there, and "prediction" one new value. Several outputs
        give (rows, outputs, 2). A row that breaks a collinearity of the fitted data gets NaN.
        `sample_weight` has the weights of the new values, which are 1 unless given.
        """
        new_value = choose("kind", kind, {"confidence": False, "prediction": True})
        rows = self.check_rows(X)
        self.inference_.require_valid()
        width = self.inference_.quantile(level)
        intervals = partial(in_blocks, partial(self.inference_.intervals, width, new_value))
        if (w := weights_beside(rows, sample_weight)) is None:
            return rows.map(intervals)

        def with_weights(at: Selection) -> Floats:
            return np.concatenate([rows.data[at], w[at, None]], axis=1)

        both = with_weights(np.s_[:]) if rows.is_remote else LazyRows(with_weights, len(w), True)
        return rows_of(both).map(intervals)

    def _take_in(self, X: Table, y: Table, weights: Weights) -> Rows:
        require_number("l2", self.l2)
        first = not self.is_fitted()
        rows = self.check_rows(X, learn=first)
        weights = weights_beside(rows, weights, may_be_zero=not first)
        rows = rows.paired_with(self.check_y_beside(rows, y, learn=first), weights)
        earlier: LeastSquares = LeastSquares(self.fit_intercept) if first else self.problem_
        added = rows.reduce(LeastSquares(earlier.intercept).with_rows, LeastSquares.merge)
        self.problem_: LeastSquares = earlier.merge(added)
        return rows

    def _keep(self, solution: Solution) -> None:
        self.coef_ = solution.coef.T.reshape(*self.target_shape_, -1).copy()
        self.intercept_ = solution.intercept.reshape(self.target_shape_)[()]
        self.kept_, self.rank_ = solution.kept, solution.rank
        self.inference_ = Inference.of(self.problem_, solution, self.l2)
        if not self.kept_.all():
            dropped = ", ".join(map(self.column_name, np.flatnonzero(~self.kept_).tolist()))
            warnings.warn(
                f"X has collinear columns: {dropped}. Each adds nothing to the columns before it"
                f"{' and the intercept' * bool(self.fit_intercept)}, so its coefficient is 0.\n"
                "Drop them, or set l2 > 0.",
                stacklevel=4,
            )
