"""The accuracies in docs/speed.md: default settings, and run n uses n as its seed and split.

python benchmarks/accuracy.py [word]      # only the rows whose name holds the word
"""

import sys
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine

import autograd_lite as ag
from autograd_lite import models

DIGITS, LABELS = ag.datasets.digits()


def accuracy(kind, X, y, seed):
    training, test = ag.datasets.split(X, y, random_state=seed)
    return kind(random_state=seed).fit(*training).score(*test)


def share_of_pcas_error(seed):
    (X, _), (unseen, _) = ag.datasets.split(DIGITS, LABELS, random_state=seed)
    pca = models.PCA(4).fit(X)
    error = np.mean((pca.inverse_transform(pca.transform(unseen)) - unseen) ** 2)
    return -models.Autoencoder(4, random_state=seed).fit(X).score(unseen) / error


def correlation_of_covariances(seed):
    (X, _), (unseen, _) = ag.datasets.split(DIGITS / 16, LABELS, random_state=seed)
    drawn = models.DBN(random_state=seed).fit(X).sample(500)
    return np.corrcoef(np.cov(drawn.T).ravel(), np.cov(unseen.T).ravel())[0, 1]


def formula(depth, rng):
    """A random and/or formula as a tree, and its truth value."""
    if depth == 0:
        value = bool(rng.integers(2))
        return str(value), value
    (left, p), (right, q) = formula(depth - 1, rng), formula(depth - 1, rng)
    return ((left, "and", right), p and q) if rng.integers(2) else ((left, "or", right), p or q)


def accuracy_on_deeper_formulas(seed):
    rng = np.random.default_rng(seed)
    training, test = ([formula(depth, rng) for _ in range(500)] for depth in (3, 4))
    model = models.RecursiveClassifier(random_state=seed).fit(*zip(*training, strict=True))
    return model.score(*zip(*test, strict=True))


FFNN, IMAGES = partial(accuracy, models.FFNNClassifier), DIGITS.reshape(-1, 8, 8)
ROWS = {
    "FFNNClassifier, digits": (5, partial(FFNN, DIGITS, LABELS)),
    "FFNNClassifier, wine": (5, partial(FFNN, *load_wine(return_X_y=True))),
    "FFNNClassifier, breast cancer": (5, partial(FFNN, *load_breast_cancer(return_X_y=True))),
    "CNNClassifier": (4, partial(accuracy, models.CNNClassifier, IMAGES, LABELS)),
    "RNNClassifier": (4, partial(accuracy, models.RNNClassifier, IMAGES, LABELS)),
    "LinearSVC": (12, partial(accuracy, models.LinearSVC, DIGITS, LABELS)),
    "Autoencoder(4)": (6, share_of_pcas_error),
    "DBN": (3, correlation_of_covariances),
    "RecursiveClassifier": (7, accuracy_on_deeper_formulas),
}

if __name__ == "__main__":
    for name, (runs, measure) in ROWS.items():
        if "".join(sys.argv[1:2]) in name:
            found = [measure(seed) for seed in range(runs)]
            print(f"{name:30}{min(found):.3f} to {max(found):.3f}, mean {np.mean(found):.4f}")
