"""Derivatives of scientific code, written once for all engines, in float64.

Each workload takes an engine's functions as `lib`, and returns a derivative and its arguments.
`lib.np` is the engine's NumPy. The first four have a loop over time, both as a scan and as a `for`.
"""

import numpy as np
from numpy.random import default_rng


def hmm(lib):
    """The scaled forward algorithm of a hidden Markov model with 4 states and Gaussian outputs."""
    xp, rng = lib.np, default_rng(0)
    start = np.full(4, 0.25)

    def softmax(logits):
        odds = xp.exp(logits)
        return odds / odds.sum(axis=1, keepdims=True)

    def with_scan(params, observations):
        transition = softmax(params["logits"])

        def step(belief, y):
            joint = (belief @ transition) * xp.exp(-0.5 * (y - params["means"]) ** 2)
            evidence = joint.sum()
            return joint / evidence, xp.log(evidence)

        return lib.scan(step, start, observations)[1].sum()

    def with_for(params, observations):
        transition, belief, total = softmax(params["logits"]), start, 0.0
        for y in observations:
            joint = (belief @ transition) * xp.exp(-0.5 * (y - params["means"]) ** 2)
            evidence = joint.sum()
            belief = joint / evidence
            total += xp.log(evidence)
        return total

    params = {"logits": rng.normal(size=(4, 4)), "means": np.linspace(-1.5, 1.5, 4)}
    return lib.grad(with_for if lib.plain_loops else with_scan), (params, rng.normal(size=5000))


def rk4(lib):
    """The squared misfit of the Lotka–Volterra equations, over 2,000 Runge–Kutta steps."""
    xp, dt, start = lib.np, 0.01, np.array([1.0, 0.5])

    def slope(z, rates):
        prey, predators = z[0], z[1]
        return xp.stack(
            [
                rates[0] * prey - rates[1] * prey * predators,
                rates[2] * prey * predators - rates[3] * predators,
            ]
        )

    def advance(z, rates):
        k1 = slope(z, rates)
        k2 = slope(z + dt / 2 * k1, rates)
        k3 = slope(z + dt / 2 * k2, rates)
        k4 = slope(z + dt * k3, rates)
        return z + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def with_scan(rates, observed):
        def step(z, _):
            z = advance(z, rates)
            return z, z

        _, path = lib.scan(step, start, length=len(observed))
        return xp.sum((path - observed) ** 2)

    def with_for(rates, observed):
        z, path = start, []
        for _ in range(len(observed)):
            z = advance(z, rates)
            path.append(z)
        return xp.sum((xp.stack(path) - observed) ** 2)

    arguments = np.array([1.1, 0.9, 0.8, 1.2]), default_rng(0).uniform(0.5, 2, (2000, 2))
    return lib.grad(with_for if lib.plain_loops else with_scan), arguments


def kalman(lib):
    """The log-likelihood of a Kalman filter with 4 states, 2 of them observed, over 2,000 steps."""
    xp, H, start = lib.np, np.eye(2, 4), (np.zeros(4), np.eye(4))

    def model(params):
        return params["A"], xp.diag(xp.exp(params["log_q"])), xp.diag(xp.exp(params["log_r"]))

    def update(x, P, y, A, Q, R):
        x, P = A @ x, A @ P @ A.T + Q
        surprise, S = y - H @ x, H @ P @ H.T + R
        gain = xp.linalg.solve(S, H @ P).T
        misfit = surprise @ xp.linalg.solve(S, surprise) + xp.linalg.slogdet(S)[1]
        return x + gain @ surprise, P - gain @ S @ gain.T, -0.5 * misfit

    def with_scan(params, observations):
        A, Q, R = model(params)

        def step(state, y):
            x, P, log_likelihood = update(*state, y, A, Q, R)
            return (x, P), log_likelihood

        return lib.scan(step, start, observations)[1].sum()

    def with_for(params, observations):
        (A, Q, R), (x, P), total = model(params), start, 0.0
        for y in observations:
            x, P, log_likelihood = update(x, P, y, A, Q, R)
            total += log_likelihood
        return total

    A = 0.95 * np.eye(4) + 0.1 * np.eye(4, k=2)
    params = {"A": A, "log_q": np.full(4, -2.0), "log_r": np.zeros(2)}
    observations = default_rng(0).normal(size=(2000, 2))
    return lib.grad(with_for if lib.plain_loops else with_scan), (params, observations)


def heat(lib):
    """200 steps of diffusion with a cubic term on 64 × 64, by the starting field."""
    xp, inner = lib.np, np.s_[1:-1, 1:-1]

    def next_interior(u):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[inner]
        return u[inner] + 0.2 * laplacian - 0.01 * u[inner] ** 3

    def with_scan(start, target):
        def step(u, _):
            return lib.replaced(u, inner, next_interior(u)), None

        u, _ = lib.scan(step, start, length=200)
        return xp.sum((u - target) ** 2)

    def with_for(start, target):
        u = start.copy()
        for _ in range(200):
            u[inner] = next_interior(u)
        return xp.sum((u - target) ** 2)

    fields = tuple(default_rng(0).normal(size=(2, 64, 64)))
    return lib.grad(with_for if lib.plain_loops else with_scan), fields


def groups(lib):
    """The log density of a regression with an intercept for each of 85 groups, on 1,000 rows."""
    xp, rng = lib.np, default_rng(0)

    def log_normal(x, mean, log_scale):
        return xp.sum(-0.5 * ((x - mean) * xp.exp(-log_scale)) ** 2 - log_scale)

    def log_density(theta, group, x, y):
        mean, log_spread, slope, log_noise = theta[:4]
        intercepts = theta[4:]
        return (
            log_normal(theta[:4], 0.0, 1.0)
            + log_normal(intercepts, mean, log_spread)
            + log_normal(y, intercepts[group] + slope * x, log_noise)
        )

    data = rng.integers(85, size=1000), *rng.normal(size=(2, 1000))
    return lib.grad(log_density), (rng.normal(size=89) / 2, *data)


def gp(lib):
    """The marginal likelihood of a Gaussian process on 500 points, by its three settings."""
    xp, rng = lib.np, default_rng(0)

    def negative_log_likelihood(logs, x, y):
        height, width, noise = xp.exp(logs)
        covariance = height**2 * xp.exp(-0.5 * ((x[:, None] - x) / width) ** 2)
        factor = lib.linalg.cholesky(covariance + noise**2 * xp.eye(len(x)), lower=True)
        whitened = lib.linalg.solve_triangular(factor, y, lower=True)
        return whitened @ whitened / 2 + xp.sum(xp.log(xp.diag(factor)))

    x = rng.uniform(-4, 4, 500)
    data = x, np.sin(x) + 0.1 * rng.normal(size=500)
    return lib.grad(negative_log_likelihood), (np.array([0.0, 0.0, -1.0]), *data)


def phase(lib):
    """The misfit of the far-field intensity of a 256 × 256 phase mask."""
    xp = lib.np

    def misfit(p, measured):
        return xp.mean((xp.abs(xp.fft.fft2(xp.exp(1j * p))) ** 2 - measured) ** 2)

    start, truth = default_rng(0).normal(size=(2, 256, 256))
    return lib.grad(misfit), (start, np.abs(np.fft.fft2(np.exp(1j * truth))) ** 2)


def fit(lib):
    """The Jacobian of a damped sine's 5,000 residuals by its 5 parameters."""
    xp = lib.np

    def residuals(theta, t, y):
        amplitude, decay, frequency, phase, offset = theta
        return amplitude * xp.exp(-decay * t) * xp.sin(frequency * t + phase) + offset - y

    data = np.linspace(0, 10, 5000), default_rng(0).normal(size=5000)
    return lib.jacobian(residuals), (np.array([2.0, 0.3, 4.0, 0.5, 0.1]), *data)


def hessian(lib):
    """The Hessian of logistic regression on 1,000 rows of 200 columns."""
    xp, rng = lib.np, default_rng(0)

    def loss(w, X, y):
        z = X @ w
        return xp.mean(xp.logaddexp(0, z) - y * z)

    data = rng.normal(size=(1000, 200)), rng.integers(2, size=1000).astype(float)
    return lib.hessian(loss), (rng.normal(size=200) / 20, *data)


def per_example(lib):
    """The mean of 64 examples' gradients, each clipped to norm 1, in a 64-32-10 network."""
    xp, rng = lib.np, default_rng(0)

    def loss(params, x, one_hot):
        w1, b1, w2, b2 = params
        z = xp.tanh(x @ w1 + b1) @ w2 + b2
        return xp.log(xp.sum(xp.exp(z))) - z @ one_hot

    def clipped(params, x, one_hot):
        slopes = lib.grad(loss)(params, x, one_hot)
        norm = xp.sqrt(sum(xp.sum(g**2) for g in slopes))
        return [g / xp.maximum(norm, 1.0) for g in slopes]

    def mean_clipped(params, X, Y):
        return [g.mean(axis=0) for g in lib.vmap(clipped, in_axes=(None, 0, 0))(params, X, Y)]

    params = [rng.normal(size=shape) / 8 for shape in [(64, 32), 32, (32, 10), 10]]
    return mean_clipped, (params, rng.normal(size=(64, 64)), np.eye(10)[rng.integers(10, size=64)])


LOOPS = {"hmm": hmm, "rk4": rk4, "kalman": kalman, "heat": heat}
WORKLOADS = LOOPS | {"groups": groups, "gp": gp, "phase": phase}
WORKLOADS |= {"fit": fit, "hessian": hessian, "per-example": per_example}
