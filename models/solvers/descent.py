"""Linear regression by gradient descent through the engine, run until it has converged."""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import Tensor, nn, optim
from ...data.aliases import Floats, Selection
from ...data.arrays import LazyRows, is_mapped, row_blocks
from ...data.rows import Rows
from ...training import History, Trainer
from ..base import sklearn_class
from ..base.settings import OPTIMIZERS, check_descent
from ..regularization import l2_penalty
from .least_squares import RANK_TOLERANCE, LeastSquares, Solution, column_lengths

if TYPE_CHECKING:
    from ..linear_regression import LinearRegression

# Distances from the optimum, in standardised units. Mini-batches and Adam never come to rest.
CONVERGED, CONVERGED_WITH_NOISE, FAR_OFF = 1e-10, 5e-4, 1e-3
FIRST_ROUND_STEPS, MAX_STEPS = 64, 200_000
MAX_EPOCHS_AT_LEAST = 63  # 1 + 2 + ... + 32: six rounds, even if they exceed MAX_STEPS


class ConvergenceError(ValueError):
    """Gradient descent cannot reach the optimum in a reasonable number of steps."""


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
            penalty = np.eye(len(self.x_scale), R.shape[1]) * ridge / self.x_scale[:, None]
            R = np.vstack([R, penalty])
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


def descend(model: "LinearRegression", rows: Rows) -> tuple[Solution, History]:
    """Descend equation (1), with (6), on X and the Y beside it. The history is in Y's units."""
    check_descent(model)
    problem, l2, epochs, optimizer = model.problem_, model.l2, model.epochs, model.optimizer
    X, Y, *weights = problem.equivalent_rows() if rows.is_remote else (rows.data, *rows.beside)
    bowl, history, outputs = Bowl(problem, l2, X, Y, *weights), History(), Y.shape[1]
    coef, rank = np.zeros((problem.columns, outputs)), problem.first + len(bowl.lengths)
    if not len(bowl.lengths):
        return problem.solution(coef, bowl.kept, rank), history
    Z, T = bowl.Z, bowl.T
    w, x_scale = Tensor(coef[bowl.used], requires_grad=True, name="w"), bowl.x_scale[:, None]

    # The penalty is on the user's coefficients, w / x_scale. mse also averages over the outputs.
    penalty = (lambda: l2_penalty([w / x_scale], l2 / outputs)) if l2 else None
    trainer = Trainer(lambda z: z @ w, nn.mse, OPTIMIZERS[optimizer]([w], 0.0), penalty)
    size = min(model.batch_size or len(Z), len(Z))
    batches, noisy = math.ceil(len(Z) / size), size < len(Z) or optimizer == "adam"
    rate = model.learning_rate or (0.1 if optimizer == "adam" else outputs * bowl.safe_rate(size))
    rng = np.random.default_rng(model.random_state)

    def run(epochs: int) -> float:
        """Descend for so many epochs, and return the distance that is left."""
        trainer.optimizer.lr = rate
        if noisy and not callable(rate):  # only a decaying rate settles
            trainer.optimizer.lr = optim.LinearDecay(rate, epochs * batches)
            trainer.optimizer.steps = 0
        history.extend(trainer.run(Z, T, epochs=epochs, batch_size=size, random_state=rng))
        return bowl.distance(w.detach().data)

    distance = run(epochs) if epochs else _until_converged(run, history, batches, noisy)
    if not history.stopped and not distance <= (FAR_OFF if epochs or noisy else CONVERGED):
        message = _not_converged(bowl, distance, len(history.train))
        if epochs is None:
            raise ConvergenceError(message)
        warnings.warn(message, sklearn_class("ConvergenceWarning", UserWarning), stacklevel=4)
    history.train = [loss * bowl.y_scale * bowl.y_scale for loss in history.train]
    coef[bowl.used] = w.data / x_scale * bowl.y_scale
    return problem.solution(coef, bowl.kept, rank), history


def _until_converged(
    run: Callable[[int], float], history: History, batches: int, noisy: bool
) -> float:
    """Run rounds of doubling length until one converges, or it is clear that none will."""
    goal = CONVERGED_WITH_NOISE if noisy else CONVERGED
    epochs, previous = math.ceil(FIRST_ROUND_STEPS / batches), math.inf
    most = max(MAX_STEPS // batches, MAX_EPOCHS_AT_LEAST)
    while True:
        distance = run(epochs)
        left = most - len(history.train)
        if distance <= goal or history.stopped or left <= 0:
            return distance
        # Give up early if, at the pace of this round, the epochs that are left cannot reach the
        # goal. Full-batch descent only slows down as it goes, so it would not catch up.
        steady = not noisy and epochs >= 1024 and distance < previous
        if steady and left * math.log(previous / distance) < epochs * math.log(distance / goal):
            return distance
        epochs, previous = min(2 * epochs, left), distance


def _not_converged(bowl: Bowl, distance: float, epochs: int) -> str:
    condition = (bowl.lengths.max() / bowl.lengths.min()) ** 2
    cause = (
        f"The columns are nearly collinear (the curvature varies {condition:.2g}-fold)."
        if condition > 1000
        else "It needs more epochs, larger batches or another learning_rate."
    )
    return (
        f"Gradient descent did not converge: after {epochs:,} epochs the coefficients are still "
        f"off by {distance:.2g} times their size. {cause}\n"
        'Use the exact solver: LinearRegression(solver="exact")'
    )
