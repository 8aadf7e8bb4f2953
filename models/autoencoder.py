"""The autoencoder."""

from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Operand, Rng, Shape
from .base import NetworkTransformer, require_count
from .ffnn import Activation, feed_forward


class Autoencoder(NetworkTransformer):
    """Learns to reproduce X through a layer of `n_components` units, whose values are its code.

    The encoder has `hidden` layers and the decoder mirrors them; with `hidden=()` both are
    linear. It minimises the squared error of the standardised columns, and reports `history_` in
    the units of X. `network_[0]` is the encoder and `network_[1]` the decoder. `NetworkModel`
    lists the settings for training.
    """

    n_components: int = 2
    hidden: int | Sequence[int] = (64,)
    activation: Activation = "relu"

    default_rates: ClassVar[dict[str, float]] = {"adam": 0.015, "sgd": 0.2}

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        require_count("n_components", self.n_components)
        encoder = feed_forward(shape[0], self.hidden, self.n_components, self.activation, rng)
        mirrored = np.atleast_1d(self.hidden).tolist()[::-1]
        decoder = feed_forward(self.n_components, mirrored, shape[0], self.activation, rng)
        return nn.Sequential(encoder, decoder)

    def encode(self, x: Operand) -> Tensor:
        return cast(nn.Sequential, self.network_)[0](x)

    def decode(self, z: Operand) -> Tensor:
        return cast(nn.Sequential, self.network_)[1](z)

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        """The mean squared error of the reconstruction."""
        return nn.mse(prediction, target)

    def _report(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        return self.loss(prediction.detach() * self.scaler_.scale, target * self.scaler_.scale)
