"""The rates of a predator-prey model, fitted by differentiating through its solver's loop.

Needs SciPy. The counts are simulated, so the true rates are known.
"""

from scipy.optimize import minimize

import autograd_lite as ag
import autograd_lite.numpy as np

STEPS, DT, START = 40, 0.2, np.array([2.0, 1.0])


def change(state, rates):
    """The Lotka-Volterra equations."""
    prey, predators = state
    birth, predation, growth, death = rates
    return np.array([(birth - predation * predators) * prey, (growth * prey - death) * predators])


def solve(rates):
    """The classical Runge-Kutta method."""
    path = np.zeros((STEPS + 1, 2))
    path[0] = START
    for t in range(STEPS):
        k1 = change(path[t], rates)
        k2 = change(path[t] + DT / 2 * k1, rates)
        k3 = change(path[t] + DT / 2 * k2, rates)
        k4 = change(path[t] + DT * k3, rates)
        path[t + 1] = path[t] + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return path


true_rates = np.array([1.1, 0.6, 0.4, 0.9])
counts = solve(true_rates) * np.random.default_rng(0).lognormal(0, 0.02, (STEPS + 1, 2))


def misfit(rates):
    return np.mean(np.log(solve(rates) / counts) ** 2)


fit = minimize(ag.value_and_grad(misfit), np.full(4, 0.8), jac=True, bounds=[(0.1, 2)] * 4)
print("fitted", fit.x.round(3))
print("true  ", true_rates)
