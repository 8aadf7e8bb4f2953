"""A Kalman filter whose noise levels and damping are fitted by maximum likelihood.

A boat drifts at a speed that wanders, and we see its position with noise, or not at all. The
filter gives the likelihood of what was seen, and its gradient comes from the same loop.
Needs SciPy. The track is simulated, so the true values are known.
"""

import numpy as np
from scipy.optimize import minimize

import autograd_lite as ag

STEPS = 2000
SEEN = np.eye(2, 4)  # the state is (x, y, speed in x, speed in y)


def model(log_values):
    """The matrices that move the state, and the covariances of the gusts and of the sightings."""
    drag, gust, noise = np.exp(log_values)
    speeds = np.diag([0.0, 0.0, 1.0, 1.0])
    return np.eye(4) + np.eye(4, k=2) - drag * speeds, gust**2 * speeds, noise**2 * np.eye(2)


def surprise(log_values, sightings, is_seen):
    """Minus the log-likelihood, but for a constant."""
    A, Q, R = model(log_values)

    def step(belief, row):
        (mean, cov), (sighting, weight) = belief, row
        mean, cov = A @ mean, A @ cov @ A.T + Q
        error, S = sighting - SEEN @ mean, SEEN @ cov @ SEEN.T + R
        gain = weight * np.linalg.solve(S, SEEN @ cov).T
        misfit = error @ np.linalg.solve(S, error) + np.linalg.slogdet(S)[1]
        return (mean + gain @ error, cov - gain @ SEEN @ cov), weight * misfit / 2

    _, terms = ag.scan(step, (np.zeros(4), np.eye(4)), (sightings, is_seen))
    return np.sum(terms)


rng, truth = np.random.default_rng(0), np.array([0.05, 0.1, 0.7])
A, Q, R = model(np.log(truth))
gusts = rng.multivariate_normal(np.zeros(4), Q, STEPS)
_, track = ag.scan(lambda state, gust: (A @ state + gust,) * 2, np.zeros(4), gusts)
data = track[:, :2] + rng.multivariate_normal(np.zeros(2), R, STEPS), rng.random(STEPS) < 0.8

fit = minimize(ag.compile(ag.value_and_grad(surprise)), np.log([0.3, 1, 1]), data, jac=True)
curvature = ag.compile(ag.hessian(surprise))(fit.x, *data)
errors = np.exp(fit.x) * np.sqrt(np.diag(np.linalg.inv(curvature)))
for name, value, error, true in zip(
    ["drag", "gust", "noise"], np.exp(fit.x), errors, truth, strict=True
):
    print(f"{name:5} {value:.3f} ± {error:.3f}, truly {true}")
