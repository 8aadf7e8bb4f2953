"""A convolutional network for images."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Floats, Operand, Rng, Shape
from .base import NetworkClassifier, Standardizer, require_count
from .ffnn import feed_forward


class ConvolutionalNetwork(nn.Module):
    """For each of `convolutions`: filter, pool 2 x 2, and relu. Then dropout, and `head`."""

    def __init__(
        self, convolutions: Sequence[nn.Conv2d], dropout: nn.Dropout, head: nn.Module
    ) -> None:
        self.convolutions, self.dropout, self.head = tuple(convolutions), dropout, head

    def forward(self, x: Operand) -> Tensor:
        x = x.reshape(len(x), -1, *x.shape[-2:])  # grey images get their one channel
        for convolution in self.convolutions:
            window = (min(2, x.shape[2]), min(2, x.shape[3]))
            # relu gives the same result after pooling as before, on a quarter of the values.
            x = nn.relu(nn.max_pool2d(convolution(x), window))
        return self.head(self.dropout(x.reshape(len(x), -1)))


class CNNClassifier(NetworkClassifier):
    """Classifies images: X is (m, height, width) or (m, channels, height, width).

    Settings, beside those of `NetworkModel`:
        filters: how many in each convolutional layer. Each layer halves the height and width.
        kernel_size: the height and width of a filter.
        hidden: the units in each dense layer that follows.
        dropout: the share of the dense layers' inputs that each training step drops.

    Fitted: `filters_`, the first layer's, of (filters, channels, height, width).
    """

    filters: Sequence[int] = (16, 32)
    kernel_size: int = 3
    hidden: int | Sequence[int] = (64,)
    dropout: float = 0.2

    input_axes = (3, 4)
    default_rates: ClassVar[dict[str, float]] = {"adam": 0.003, "sgd": 0.05}

    def make_scaler(self) -> Standardizer:
        # One scale for each channel, so that a pattern looks the same wherever it lies.
        return Standardizer(axes=(0, -2, -1))

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        require_count("kernel_size", self.kernel_size)
        if not np.size(self.filters):
            raise ValueError("filters needs at least one layer, such as (16, 32).")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, not {self.dropout!r}.")
        channels, height, width = (1, *shape)[-3:]
        layers = []
        for count in np.atleast_1d(self.filters).tolist():
            require_count("Each entry of filters", count)
            layers.append(nn.Conv2d(channels, count, self.kernel_size, padding="same", rng=rng))
            channels, height, width = count, max(1, height // 2), max(1, width // 2)
        head = feed_forward(channels * height * width, self.hidden, n_outputs, "relu", rng)
        return ConvolutionalNetwork(layers, nn.Dropout(self.dropout, rng), head)

    @property
    def filters_(self) -> Floats:
        """The first layer's filters, as an array."""
        return self.weights_[0].data.copy()
