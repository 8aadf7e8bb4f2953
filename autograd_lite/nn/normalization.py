"""Layers that bring values to mean 0 and variance 1. They differ in which values they pool."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..core.careful.sums import narrowed, widened
from ..core.graph import Array, Shape
from ..core.tensor import Tensor, values_of
from ..ops.composites import as_floats
from .module import Module


class Normalization(Module):
    """What they share: a learned `weight` and `bias` of `shape`, which start as 1 and 0."""

    def __init__(self, shape: Shape, eps: float, affine: bool, bias: bool, dtype: DTypeLike):
        if min(shape, default=0) < 1 or not eps >= 0:
            raise ValueError(f"Sizes must be at least 1 and eps at least 0, not {shape} and {eps}.")
        self.shape, self.eps = shape, float(eps)
        self.weight = Tensor(np.ones(shape, dtype), requires_grad=True) if affine else None
        self.bias = Tensor(np.zeros(shape, dtype), requires_grad=True) if affine and bias else None

    def _standardized(self, x: Array, axes: Shape) -> tuple[Array, Array, Array]:
        """`x` standardised along `axes`, with the mean and the variance that it had."""
        mean = widened(x).mean(axes, keepdims=True)
        centred = x - mean
        variance = np.square(centred).mean(axes, keepdims=True)
        return narrowed(centred * (variance + self.eps) ** -0.5, x), mean, variance

    def _rescaled(self, x: Array, shape: Shape) -> Tensor:
        x = x if self.weight is None else x * self.weight.reshape(shape)
        return x if self.bias is None else x + self.bias.reshape(shape)

    def _channel_shape(self, x: Array, ranks: Sequence[int]) -> Shape:
        """The shape in which one value for each channel broadcasts against `x`."""
        if x.ndim not in ranks or x.shape[1:2] != self.shape:
            raise ValueError(
                f"{self} needs (examples, {self.shape[0]}{', ...' * (ranks[-1] > 2)}) in {ranks[0]}"
                f"{f' to {ranks[-1]}' * (len(ranks) > 1)} axes, but got shape {x.shape}.\n"
                "If the channels come last, pass np.moveaxis(x, -1, 1)."
            )
        return self.shape + (1,) * (x.ndim - 2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.shape))})"


class LayerNorm(Normalization):
    """Normalises each example over its last axes, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        shape = tuple(np.atleast_1d(normalized_shape).tolist())
        super().__init__(shape, eps, elementwise_affine, bias, dtype)

    def forward(self, x: Array) -> Tensor:
        x, axes = as_floats(x), tuple(range(-len(self.shape), 0))
        if x.shape[axes[0] :] != self.shape:
            raise ValueError(
                f"{self} needs a shape that ends in {self.shape}, but got {x.shape}.\n"
                "Move those axes to the end, or change normalized_shape."
            )
        return self._rescaled(self._standardized(x, axes)[0], self.shape)


class GroupNorm(Normalization):
    """Normalises each example over each of `num_groups` groups of neighbouring channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups must divide {num_channels} channels, not {num_groups}.")
        super().__init__((num_channels,), eps, affine, True, dtype)
        self.num_groups = num_groups

    def forward(self, x: Array) -> Tensor:
        x = as_floats(x)
        shape = self._channel_shape(x, range(2, 6))
        groups = x.reshape(len(x), self.num_groups, math.prod(x.shape[1:]) // self.num_groups)
        return self._rescaled(self._standardized(groups, (2,))[0].reshape(x.shape), shape)


class BatchNorm1d(Normalization):
    """Normalises each channel of (examples, channels) or (examples, channels, steps) over a batch.

    In training, `running_mean` and `running_var` move a share `momentum` of the way to the batch's,
    or with None are the mean of all batches'. After `eval()` they stand in for the batch's.
    """

    _ranks: Shape = (2, 3)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if not 0 <= (momentum or 0) <= 1:
            raise ValueError(f"momentum is the new batch's share, from 0 to 1, not {momentum}.")
        super().__init__((num_features,), eps, affine, True, dtype)
        self.momentum, self.track_running_stats = momentum, track_running_stats
        self.running_mean, self.running_var = (
            np.zeros(self.shape, dtype),
            np.ones(self.shape, dtype),
        )
        self.num_batches_tracked = np.zeros((), np.int64)

    def forward(self, x: Array) -> Tensor:
        x = as_floats(x)
        shape = self._channel_shape(x, self._ranks)
        if self.track_running_stats and not self.training:
            mean, variance = self.running_mean.reshape(shape), self.running_var.reshape(shape)
            return self._rescaled((x - mean) * (variance + self.eps) ** -0.5, shape)
        if (count := x.size // self.shape[0]) < 2:
            raise ValueError(
                f"{self} needs two or more values in each channel, but got shape {x.shape}.\nTo "
                "predict, call net.eval(). To train, pick a batch_size that leaves no batch of one."
            )
        x, mean, variance = self._standardized(x, (0, *range(2, x.ndim)))
        if self.track_running_stats:
            # In place, so that a copy from `with_parameters`, as `ag.grad` makes, updates them too.
            self.num_batches_tracked += 1
            share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
            unbiased = values_of(variance).ravel() * (count / (count - 1))
            self.running_mean += share * (values_of(mean).ravel() - self.running_mean)
            self.running_var += share * (unbiased - self.running_var)
        return self._rescaled(x, shape)


class BatchNorm2d(BatchNorm1d):
    """`BatchNorm1d` for images of (examples, channels, height, width)."""

    _ranks = (4,)
