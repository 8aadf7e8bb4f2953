"""Equations (1) to (6) in closed form, to compare the engine's gradients with.

This is plain NumPy, and shares no code with the engine. X has one example a row, and a layer
is `a @ W`. The toy network's `x` is x̃ = [1, x_1, x_2].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.aliases import Floats


def mse(X: Floats, w: Floats, y: Floats) -> float:
    """(1): (1/m) ‖Xw − y‖²."""
    return float(np.sum((X @ w - y) ** 2) / len(X))


def mse_gradient(X: Floats, w: Floats, y: Floats) -> Floats:
    """The gradient of (1): (2/m) Xᵀ(Xw − y)."""
    return 2 / len(X) * X.T @ (X @ w - y)


def sigmoid(z: Floats) -> Floats:
    """g(z) = 1 / (1 + exp(−z))."""
    return np.exp(-np.logaddexp(0, -z))


def softmax(z: Floats) -> Floats:
    """exp(z), scaled so that each row sums to 1."""
    powers = np.exp(z - np.max(z, axis=-1, keepdims=True))
    return powers / np.sum(powers, axis=-1, keepdims=True)


def cross_entropy(y: Floats, t: Floats) -> float:
    """(2): −(1/m) Σ_i Σ_j t[i,j] log y[i,j], for one example or for rows of them."""
    return float(-np.sum(t * np.log(np.where(t == 0, 1, y))) / len(np.atleast_2d(y)))


def toy_forward(x: Floats, W1: Floats, W2: Floats) -> tuple[Floats, Floats]:
    """The toy network's a² = g(x̃ W¹) and y = softmax(a² W²)."""
    a2 = sigmoid(x @ W1)
    return a2, softmax(a2 @ W2)


def dC_dW2(x: Floats, t: Floats, W1: Floats, W2: Floats) -> Floats:
    """(3), for all entries: ∂C/∂W²[i,j] = (y_j − t_j) · a²_i."""
    a2, y = toy_forward(x, W1, W2)
    return np.outer(a2, y - t)


def dC_da2(x: Floats, t: Floats, W1: Floats, W2: Floats) -> Floats:
    """(4), for all entries: ∂C/∂a²_i = Σ_j (y_j − t_j) · W²[i,j]."""
    _, y = toy_forward(x, W1, W2)
    return W2 @ (y - t)


def dC_dW1(x: Floats, t: Floats, W1: Floats, W2: Floats) -> Floats:
    """(5), for all entries: ∂C/∂W¹[i,j] = ∂C/∂a²_j · a²_j (1 − a²_j) · x_(i−1)."""
    a2, _ = toy_forward(x, W1, W2)
    return np.outer(x, dC_da2(x, t, W1, W2) * a2 * (1 - a2))


def regularized_cost(C: float, weights: Sequence[Floats], l2: float) -> float:
    """(6): C + (λ/2) Σ W²."""
    return float(C + l2 / 2 * sum(np.sum(W**2) for W in weights))


def regularized_gradient(dC_dW: Floats, W: Floats, l2: float) -> Floats:
    """The gradient of (6): ∂C/∂W + λW."""
    return dC_dW + l2 * W


class NetworkGradients(NamedTuple):
    """The plain cost, and the gradients of (6) by layer, first layer first."""

    C: float
    weights: list[Floats]
    biases: list[Floats]
    hidden: list[Floats]  # with respect to each hidden layer's activations, one row per example


def network_gradients(
    X: Floats,
    T: Floats,
    weights: Sequence[Floats],
    biases: Sequence[Floats | float] | None = None,
    l2: float = 0.0,
) -> NetworkGradients:
    """(2) to (6) for a batch, through any number of sigmoid layers and then a softmax.

    T has one-hot rows. `l2` applies to `weights`, and not to `biases`.
    """
    biases = [0] * len(weights) if biases is None else biases
    activations = [X]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        activations.append(sigmoid(activations[-1] @ W + b))
    Y = softmax(activations[-1] @ weights[-1] + biases[-1])

    found = NetworkGradients(cross_entropy(Y, T), [], [], [])
    dC_dz = (Y - T) / len(X)
    for layer in reversed(range(len(weights))):
        a, W = activations[layer], weights[layer]
        found.weights.insert(0, regularized_gradient(a.T @ dC_dz, W, l2))  # (3) and (5)
        found.biases.insert(0, dC_dz.sum(axis=0))
        if layer:
            found.hidden.insert(0, dC_dz @ W.T)  # (4)
            dC_dz = found.hidden[0] * a * (1 - a)
    return found
