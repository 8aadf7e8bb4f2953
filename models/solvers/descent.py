"""Linear regression by gradient descent through the engine, run until it has converged."""

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ... import Tensor, nn, optim
from ...data.rows import Rows
from ...training import History, Trainer
from ..base import sklearn_class
from ..base.settings import OPTIMIZERS, check_descent
from ..regularization import l2_penalty
from .bowl import Bowl
from .least_squares import Solution

if TYPE_CHECKING:
    from ..linear_regression import LinearRegression

# Distances from the optimum, in standardised units. Mini-batches and Adam never come to rest.
CONVERGED, CONVERGED_WITH_NOISE, FAR_OFF = 1e-10, 5e-4, 1e-3
FIRST_ROUND_STEPS, MAX_STEPS = 64, 200_000
MAX_EPOCHS_AT_LEAST = 63  # 1 + 2 + ... + 32: six rounds, even if they exceed MAX_STEPS


class ConvergenceError(ValueError):
    """Gradient descent cannot reach the optimum in a reasonable number of steps."""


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
