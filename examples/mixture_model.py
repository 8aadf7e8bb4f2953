"""A mixture of Gaussians, fitted by the gradient of its log density. Needs SciPy."""

import autograd_lite as ag
import autograd_lite.numpy as np
from autograd_lite.scipy.optimize import minimize
from autograd_lite.scipy.special import log_softmax, logsumexp
from autograd_lite.scipy.stats import multivariate_normal

rng = np.random.default_rng(0)
true_weights, true_means = np.array([0.2, 0.5, 0.3]), np.array([[-3.0, 0], [0, 3], [3, -1]])
points = true_means[rng.choice(3, 1000, p=true_weights)] + rng.normal(size=(1000, 2)) * [1, 0.5]


def unpack(flat):
    """Each row holds a logit, a mean and a triangular factor, so any numbers make a mixture."""
    rows = flat.reshape(3, 6)
    factors = [np.array([[np.exp(a), 0], [b, np.exp(c)]]) for a, b, c in rows[:, 3:]]
    return log_softmax(rows[:, 0]), rows[:, 1:3], [factor @ factor.T for factor in factors]


def negative_log_likelihood(flat):
    joint = [
        log_weight + multivariate_normal.logpdf(points, mean, cov)
        for log_weight, mean, cov in zip(*unpack(flat), strict=True)
    ]
    return -np.mean(logsumexp(joint, axis=0))


start = np.zeros((3, 6))
start[:, 1] = [-1, 0, 1]
fit = minimize(ag.compile(ag.value_and_grad(negative_log_likelihood)), start.ravel(), jac=True)
log_weights, means, covariances = unpack(fit.x)
weights = np.exp(log_weights)
for weight, mean, cov in zip(weights, means, covariances, strict=True):
    print(f"weight {weight:.2f}, mean {mean.round(2)}, spreads {np.sqrt(np.diag(cov)).round(2)}")
