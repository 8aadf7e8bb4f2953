"""Convolution and pooling of images laid out as (examples, channels, height, width)."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.careful.products import AxisPairs, blocked_tensordot
from ..core.careful.sums import longest_run
from ..core.graph import Array
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import with_examples
from ..core.tensor import Tensor
from ..ops.composites import as_floats
from .layers import uniform_parameter
from .module import Module, Seed

Pair = tuple[int, int]


def _pair(value: ArrayLike, name: str, least: int) -> Pair:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise ValueError(f"{name} must be a whole number from {least} up, or two, not {value!r}.")
    return pair[0].__index__(), pair[1].__index__()


def _images(x: ArrayLike, function: str) -> Array:
    x = as_floats(x)
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{function} needs images of (examples, channels, height, width), but got shape "
            f"{x.shape}.\nFor grey images of (examples, height, width), pass x[:, None]."
        )
    return x


@operation(
    lambda g, out, x, size, stride: overlap_add(g, shape=x.shape, stride=stride), rearranges=True
)
@kernel(is_view=True, batches_as="examples first")
def windows(x: Array, size: Pair, stride: Pair) -> Array:
    """A view of (examples, channels, rows, columns, *size): the patch under each position."""
    every = np.lib.stride_tricks.sliding_window_view(x, size, axis=(2, 3))
    return every[:, :, :: stride[0], :: stride[1]]


@operation(
    lambda g, out, patches, shape, stride: windows(g, size=patches.shape[4:], stride=stride),
    linear=True,
    selects=True,
)
@kernel(
    adds_through=lambda out, x, shape, stride: windows(out, size=x.shape[4:], stride=stride),
    batches_as="examples first",
)
def overlap_add(patches: Array, shape: tuple[int, ...], stride: Pair) -> Array:
    """Add each patch back where `windows` took it from."""
    is_long = patches.shape[4] * patches.shape[5] > longest_run(patches.dtype)
    dtype = np.promote_types(patches.dtype, np.float64) if is_long else patches.dtype
    # With examples last, every addition runs along long stretches of memory.
    total = np.zeros((*shape[1:], shape[0]), dtype).transpose(3, 0, 1, 2)
    rows, columns = patches.shape[2:4]
    for i, j in np.ndindex(patches.shape[4:]):
        total[:, :, i :: stride[0], j :: stride[1]][:, :, :rows, :columns] += patches[..., i, j]
    return total.astype(patches.dtype, copy=False)


def _examples_last(x: Array) -> Array:
    return x.transpose((*range(1, x.ndim), 0))


def _tensordot(a: Array, b: Array, axes: AxisPairs) -> Array:
    """`np.tensordot`. A sum over all the pixels of a batch is long enough to drift."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return blocked_tensordot(a, b, axes=axes)
    return np.tensordot(a, b, axes)


def _patches(x: Array, w: Array, stride: Pair) -> Array:
    """(channels, *size, rows, columns, examples). NumPy copies that order fastest."""
    x = _examples_last(x).copy().transpose(3, 0, 1, 2)
    return windows(x, size=w.shape[2:], stride=stride).transpose(1, 4, 5, 2, 3, 0).copy()


def _by_images(g: Array, out: Array, x: Array, w: Array, memo: Array, stride: Pair) -> Array:
    patches = _tensordot(w, _examples_last(g), ((0,), (0,))).transpose(5, 0, 3, 4, 1, 2)
    return overlap_add(patches, shape=x.shape, stride=stride)


def _by_filters(g: Array, out: Array, x: Array, w: Array, memo: Array, stride: Pair) -> Array:
    patches = _patches(x, w, stride) if memo is None else memo
    return _tensordot(_examples_last(g), patches, ((1, 2, 3), (3, 4, 5)))


def _with_patches(x: Array, w: Array, stride: Pair) -> tuple[Array, Array]:
    patches = _patches(x, w, stride)
    return _tensordot(w, patches, ((1, 2, 3), (0, 1, 2))).transpose(3, 0, 1, 2), patches


@operation(_by_images, _by_filters, with_memo=_with_patches, product=True, padded=True)
def _conv2d(x: Array, w: Array, stride: Pair) -> Array:
    return _with_patches(x, w, stride)[0]


@with_examples(
    lambda f, r: f(r(2, 2, 4, 3), r(3, 2, 2, 2)),
    lambda f, r: f(r(1, 4, 5), r(2, 1, 3, 2), stride=(2, 3), padding=1),
)
def conv2d(
    x: ArrayLike, w: ArrayLike, stride: int | Pair = 1, padding: int | Pair | str = 0
) -> Array:
    """Slide the filters `w`, of (filters, channels, height, width), over the images `x`.

    As in PyTorch the filters are not flipped. `stride` and `padding` are a number or a pair;
    `padding` may also be "valid" or "same".
    """
    x, w, stride = _images(x, "conv2d"), as_floats(w), _pair(stride, "stride", 1)
    if w.ndim != 4 or w.shape[1] != x.shape[-3]:
        raise ValueError(
            f"conv2d got images of shape {x.shape}, with {x.shape[-3]} channels, so it needs "
            f"filters of (filters, {x.shape[-3]}, height, width), not {w.shape}.\n"
            "For grey images of (examples, height, width), pass x[:, None]."
        )
    if x.ndim == 3:
        return conv2d(x[None], w, stride, padding)[0]
    if padding == "same":
        if stride != (1, 1):
            raise ValueError('padding="same" needs stride=1. Give the padding as a number.')
        margins = [((n - 1) // 2, n // 2) for n in w.shape[2:]]
    else:
        margins = [(n, n) for n in _pair(0 if padding == "valid" else padding, "padding", 0)]
    if any(map(any, margins)):
        x = np.pad(x, [(0, 0), (0, 0), *margins])
    if x.shape[2] < w.shape[2] or x.shape[3] < w.shape[3]:
        raise ValueError(
            f"Filters of {w.shape[2:]} do not fit in images of {x.shape[2:]}.\n"
            "Use smaller filters, or padding."
        )
    return _conv2d(x, w, stride=stride)


@with_examples(lambda f, r: f(r(2, 2, 4, 5), 2), lambda f, r: f(r(1, 4, 4), (3, 2), stride=1))
def max_pool2d(x: ArrayLike, size: int | Pair, stride: int | Pair | None = None) -> Array:
    """The largest value in each window of `size`. Rows and columns left over are dropped.

    The windows touch unless `stride` is given. Ties share the gradient, as in `np.max`.
    """
    x, size = _images(x, "max_pool2d"), _pair(size, "size", 1)
    stride = size if stride is None else _pair(stride, "stride", 1)
    if x.ndim == 3:
        return max_pool2d(x[None], size, stride)[0]
    rows, columns = x.shape[2] // size[0], x.shape[3] // size[1]
    if not (rows and columns):
        raise ValueError(
            f"A window of {size} does not fit in images of {x.shape[2:]}. Use a smaller one."
        )
    if stride != size:
        return windows(x, size=size, stride=stride).max((4, 5))
    if x.shape[2:] != (rows * size[0], columns * size[1]):
        x = x[:, :, : rows * size[0], : columns * size[1]]
    return x.reshape(*x.shape[:2], rows, size[0], columns, size[1]).max((3, 5))


class Conv2d(Module):
    """`conv2d` with learned filters, `weight`, and a `bias` for each filter."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        *,
        bias: bool = True,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        size, rng = _pair(kernel_size, "kernel_size", 1), np.random.default_rng(rng)
        bound = (in_channels * size[0] * size[1]) ** -0.5
        self.weight = uniform_parameter(rng, bound, (out_channels, in_channels, *size), dtype)
        self.bias = uniform_parameter(rng, bound, out_channels, dtype) if bias else None
        self.stride, self.padding = stride, padding

    def forward(self, x: Array) -> Tensor:
        y = conv2d(x, self.weight, self.stride, self.padding)
        return y if self.bias is None else y + self.bias[:, None, None]

    def __repr__(self) -> str:
        filters, channels, *size = self.weight.shape
        return f"Conv2d({channels}, {filters}, {tuple(size)})"
