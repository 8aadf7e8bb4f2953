"""Gamma lifetimes under a treatment, where some outlast the study. Needs SciPy."""

import numpy as np

import autograd_lite as ag
from autograd_lite.scipy import optimize, stats

rng = np.random.default_rng(0)
names, truth = ["log shape", "log scale", "treatment"], np.array([0.9, 0.7, 0.5])
treated = rng.integers(2, size=800)


def lifetime(params):
    log_shape, log_scale, effect = params
    return stats.gamma(np.exp(log_shape), scale=np.exp(log_scale + effect * treated))


deaths, last_seen = lifetime(truth).rvs(random_state=rng), rng.uniform(2, 12, treated.size)
times, censored = np.minimum(deaths, last_seen), deaths > last_seen


def negative_log_likelihood(params):
    """Of those who were still alive, we know only that they lasted at least so long."""
    model = lifetime(params)
    return -np.sum(np.where(censored, model.logsf(times), model.logpdf(times)))


fit = optimize.minimize(ag.value_and_grad(negative_log_likelihood), np.zeros(3), jac=True)
standard_errors = np.sqrt(np.diag(np.linalg.inv(ag.hessian(negative_log_likelihood)(fit.x))))
print(f"{censored.mean():.0%} of the times are censored")
for name, estimate, error, true in zip(names, fit.x, standard_errors, truth, strict=True):
    print(f"{name}: {estimate:.2f} ± {error:.2f}   true {true}")
