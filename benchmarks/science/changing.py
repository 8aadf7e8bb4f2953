"""Runs whose branches, shapes or masks keep changing, so that a trace is seldom used again.

Each takes `wrap`, which is `ag.compile` or does nothing, and yields a number after each call.
"""

import sys

import numpy as np
from numpy.random import default_rng

import autograd_lite as ag

from ..steps.timing import tell, timed


def adaptive(wrap):
    """30 steps of descent through an ODE solver that chooses its own steps."""

    def slope(z, rates):
        meetings = z[0] * z[1]
        return np.stack([rates[0] * z[0] - rates[1] * meetings, meetings - rates[2] * z[1]])

    def misfit(rates, z, target):
        t, dt = 0.0, 0.1
        while t < 5:
            dt = min(dt, 5 - t)
            k1 = slope(z, rates)
            k2 = slope(z + dt * k1, rates)
            error = dt / 2 * np.max(np.abs(k2 - k1))  # Euler's method against Heun's
            if error < 1e-3:
                z, t = z + dt / 2 * (k1 + k2), t + dt
            dt = 1.5 * dt if error < 4e-4 else dt / 2 if error > 1e-3 else dt
        return np.sum((z - target) ** 2)

    both, rates = wrap(ag.value_and_grad(misfit)), np.array([1.1, 0.9, 1.2])
    for _ in range(30):
        loss, gradient = both(rates, np.array([1.0, 0.5]), np.array([2.0, 2.0]))
        rates = rates - 0.002 * gradient
        yield loss


def lengths(wrap):
    """60 steps of training an LSTM, on batches of 20 to 60 time steps."""
    rng = default_rng(0)
    memory, head = ag.nn.LSTM(8, 32, rng=rng), ag.nn.Linear(32, 4, rng=rng)
    optimizer = ag.optim.SGD([*memory.parameters(), *head.parameters()], lr=0.1)

    @wrap
    def step(x, t):
        outputs, _ = memory(x)
        loss = ag.nn.cross_entropy(head(outputs[:, -1]), t)
        loss.backward()
        optimizer.step()
        return loss

    for length in rng.integers(20, 61, size=60):
        yield step(rng.normal(size=(16, length, 8)), rng.integers(4, size=16)).item()


def masks(wrap):
    """400 steps of descent on a loss that keeps only the rows whose target is known."""

    def misfit(w, X, y):
        is_known = ~np.isnan(y)
        return np.mean((np.tanh(X[is_known] @ w) - y[is_known]) ** 2)

    rng, both, w = default_rng(0), wrap(ag.value_and_grad(misfit)), np.zeros(20)
    X = rng.normal(size=(1000, 20))
    for _ in range(400):
        loss, gradient = both(w, X, np.where(rng.random(1000) < 0.3, np.nan, X[:, 0]))
        w = w - 0.01 * gradient
        yield loss


RUNS = {"adaptive": adaptive, "lengths": lengths, "masks": masks}


def main(engine, name):
    run = RUNS[name]({"compiled": ag.compile, "eager": lambda f: f}[engine])
    loss, first = timed(lambda: next(run))
    losses, rest = timed(lambda: list(run))
    tell(first=first, rest=rest, result=[float(x) for x in (loss, *losses)])


if __name__ == "__main__":
    main(*sys.argv[1:])
