"""A Gaussian process, its three settings fitted by the marginal likelihood. Needs SciPy."""

import numpy as np

import autograd_lite as ag
from autograd_lite.scipy.linalg import cho_factor, cho_solve
from autograd_lite.scipy.optimize import minimize
from autograd_lite.scipy.stats import multivariate_normal

rng = np.random.default_rng(0)
x = rng.uniform(-4, 4, 60)
y = np.sin(x) + 0.1 * rng.normal(size=x.size)


def kernel(a, b, height, width):
    return height**2 * np.exp(-0.5 * ((a[:, None] - b) / width) ** 2)


def covariance(height, width, noise):
    return kernel(x, x, height, width) + noise**2 * np.eye(x.size)


def negative_log_likelihood(logs):  # fitting the logarithms keeps the settings positive
    return -multivariate_normal.logpdf(y, cov=covariance(*np.exp(logs)))


fit = minimize(ag.value_and_grad(negative_log_likelihood), np.zeros(3), jac=True)
height, width, noise = np.exp(fit.x)
print(f"height {height:.2f}, width {width:.2f}, noise {noise:.3f} (the data's is 0.1)")

grid = np.linspace(-3, 3, 7)
cross = kernel(x, grid, height, width)
weights = cho_solve(cho_factor(covariance(height, width, noise)), cross)
means, spreads = y @ weights, np.sqrt(height**2 - np.sum(weights * cross, axis=0))
for point, mean, spread in zip(grid, means, spreads, strict=True):
    print(f"f({point:2.0f}) = {mean:6.3f} ± {2 * spread:.3f}   true {np.sin(point):6.3f}")
