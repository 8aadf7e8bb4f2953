"""The layers of a convolutional network. Their arithmetic is in filtering.py and pooling.py."""

import math

import numpy as np
from numpy.typing import DTypeLike

from ..core.graph import Array
from ..core.tensor import Tensor
from .filtering import Padding, check_groups, conv1d, conv2d, conv_transpose2d
from .layers import uniform_parameter
from .module import Module, Seed
from .pooling import avg_pool2d, max_pool2d
from .windows import Pair, pair


class Convolution(Module):
    """What the layers share: learned filters, `weight`, and a `bias` for each output channel."""

    _axes, _is_transposed = 2, False
    dilation: int | Pair = 1
    groups = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: Padding = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        check_groups(groups, in_channels, out_channels)
        first, second = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        size = np.ravel(kernel_size).tolist() * 2 if self._axes == 1 else kernel_size
        shape = (first, second // groups, *pair(size, "kernel_size", 1)[: self._axes])
        bound, rng = math.prod(shape[1:]) ** -0.5, np.random.default_rng(rng)
        self.weight = uniform_parameter(rng, bound, shape, dtype)
        self.bias = uniform_parameter(rng, bound, out_channels, dtype) if bias else None
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def _biased(self, y: Array) -> Tensor:
        return y if self.bias is None else y + self.bias[:, *[None] * self._axes]

    def __repr__(self) -> str:
        first, second, *size = self.weight.shape
        channels = (second * self.groups, first)[:: -1 if self._is_transposed else 1]
        return f"{type(self).__name__}({channels[0]}, {channels[1]}, {tuple(size)})"


class Conv2d(Convolution):
    """`conv2d` with learned filters."""

    def forward(self, x: Array) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups
        return self._biased(conv2d(x, self.weight, *settings))


class Conv1d(Convolution):
    """`conv1d` with learned filters."""

    _axes = 1

    def forward(self, x: Array) -> Tensor:
        settings: Array = self.stride, self.padding, self.dilation, self.groups
        return self._biased(conv1d(x, self.weight, *settings))


class ConvTranspose2d(Convolution):
    """`conv_transpose2d` with learned filters."""

    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        output_padding: int | Pair = 0,
        groups: int = 1,
        *,
        dilation: int | Pair = 1,
        bias: bool = True,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        sizes = in_channels, out_channels, kernel_size
        super().__init__(*sizes, stride, padding, dilation, groups, bias=bias, rng=rng, dtype=dtype)
        self.output_padding = output_padding

    def forward(self, x: Array) -> Tensor:
        settings: Array = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return self._biased(conv_transpose2d(x, self.weight, *settings))


class Pooling(Module):
    def __init__(
        self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
    ) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kernel_size})"


class MaxPool2d(Pooling):
    """`max_pool2d` as a layer."""

    def forward(self, x: Array) -> Tensor:
        return max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(Pooling):
    """`avg_pool2d` as a layer."""

    def forward(self, x: Array) -> Tensor:
        return avg_pool2d(x, self.kernel_size, self.stride, self.padding)
