"""Feed-forward networks."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Floats, Rng, Seed, Shape, Table
from .base import NetworkClassifier, NetworkRegressor, choose, row_by_row

Activation: TypeAlias = str | Callable[..., Any]  # a name, or a function such as np.tanh

ACTIVATIONS = {"sigmoid": nn.sigmoid, "tanh": np.tanh, "relu": nn.relu}
OUTPUTS = {"softmax": nn.softmax, "sigmoid": nn.sigmoid}


def feed_forward(
    n_in: int,
    hidden: int | Sequence[int],
    n_out: int,
    activation: Activation = "sigmoid",
    rng: Seed = None,
) -> nn.Sequential:
    """Linear layers with `activation` (a name or a function) between them, and none at the end."""
    widths = np.atleast_1d(np.asarray(hidden, object))
    if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
        raise ValueError(f"hidden lists the units in each layer, such as (32, 16), not {hidden!r}.")
    g = activation if callable(activation) else choose("activation", activation, ACTIVATIONS)
    rng = np.random.default_rng(rng)
    layers: list[Any] = []
    for width in widths:
        layers += [nn.Linear(n_in, width, rng), g]
        n_in = width
    return nn.Sequential(*layers, nn.Linear(n_in, n_out, rng))


class FFNNClassifier(NetworkClassifier):
    """Hidden layers of `hidden` units and a softmax, trained on equation (2).

    `activation` is "sigmoid", "tanh", "relu" or a function. With `output="sigmoid"` each class
    has a probability of its own, and they need not sum to 1. `NetworkModel` lists the settings
    for training.
    """

    hidden: int | Sequence[int] = (16,)
    activation: Activation = "sigmoid"
    output: str = "softmax"

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        choose("output", self.output, OUTPUTS)
        return feed_forward(math.prod(shape), self.hidden, n_outputs, self.activation, rng)

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        if self.output == "softmax":
            return nn.cross_entropy(prediction, target)
        one_hot = target[:, None] == np.arange(prediction.shape[1])
        return nn.binary_cross_entropy(prediction, one_hot)

    @row_by_row
    def predict_proba(self, X: Table) -> Floats:
        """The output layer's values: a row per example, a column per entry of `classes_`."""
        return OUTPUTS[self.output](self.outputs(X))


class FFNNRegressor(NetworkRegressor):
    """Hidden layers of `hidden` units and a linear output, trained on the mean squared error.

    y has one column or several. `NetworkModel` lists the settings for training.
    """

    hidden: int | Sequence[int] = (16,)
    activation: Activation = "sigmoid"

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        return feed_forward(math.prod(shape), self.hidden, n_outputs, self.activation, rng)
