"""The linear support vector machine."""

import copy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Floats, Indexable, Rng, Shape, Table
from .base import NetworkClassifier, row_by_row


class LinearSVC(NetworkClassifier):
    """The hinge loss with equation (6), on standardised columns: the widest soft margin.

    Two classes share one score. With more, each has its own, and the true class should lead all
    others by 1 (Crammer and Singer). `l2` is 1 / (m C) for scikit-learn's C. `NetworkModel` lists
    the settings for training.

    Fitted: `coef_` of (scores, columns) and `intercept_`, in the units of X.
    """

    l2: float = 0.01

    default_rates: ClassVar[dict[str, float]] = {"adam": 0.03, "sgd": 0.2}

    def count_outputs(self, targets: Indexable) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        return nn.Linear(shape[0], n_outputs, rng)

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        """The mean of max(0, 1 - margin), where the margin is the true class's lead."""
        if prediction.shape[1] == 1:
            return nn.relu(1 - np.where(target[:, None] == 1, prediction, -prediction)).mean()
        own = target[:, None] == np.arange(prediction.shape[1])
        return np.mean((prediction + ~own).max(axis=1) - (prediction * own).sum(axis=1))

    @row_by_row
    def decision_function(self, X: Table) -> Floats:
        """A score for each row and class. With two classes just one: above 0 for the second."""
        self.require_fitted()
        linear = self
        if self.scaler_ is not None and self.scaler_.bent is not None:
            linear = copy.copy(self)  # outliers are drawn in only for training
            linear.scaler_ = replace(self.scaler_, bent=None)
        scores = linear.outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @row_by_row
    def predict(self, X: Table) -> np.ndarray:
        """The label with the highest score, for each row."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @property
    def predict_proba(self) -> Any:
        """Absent, so that `hasattr` tells scikit-learn to use the scores."""
        raise AttributeError("LinearSVC gives margins, not probabilities. Use decision_function.")

    @property
    def coef_(self) -> Floats:
        """The weights: `decision_function(X)` is `X @ coef_.T + intercept_`."""
        scale, weight = self.scaler_.scale, self.network_.named_tensors()["weight"]
        return weight.data.T / np.where(scale > 0, scale, np.inf)

    @property
    def intercept_(self) -> Floats:
        """Each score at X = 0."""
        return self.network_.named_tensors()["bias"].data - self.coef_ @ self.scaler_.centre
