"""Pooling of images laid out as (examples, channels, height, width)."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.graph import Array, Shape
from ..core.table import with_examples
from .windows import Pair, Slide, as_images, pair, windows, with_margins

_POOLINGS = (
    lambda f, r: f(r(2, 2, 4, 5), 2),
    lambda f, r: f(r(1, 4, 4), (3, 2), stride=1),
    lambda f, r: f(r(1, 1, 3, 4), 3, 2, padding=1),
)


def _pools(
    x: Array, size: int | Pair, stride: int | Pair | None, padding: int | Pair, fill: float
) -> tuple[Array, Shape]:
    """The values in each window, and the axes that they lie along."""
    size, (above, beside) = pair(size, "A window's size", 1), pair(padding, "padding", 0)
    if 2 * above > size[0] or 2 * beside > size[1]:
        raise ValueError(f"padding may be at most half of the window's {size}, not {padding}.")
    stride = size if stride is None else pair(stride, "stride", 1)
    slide = Slide(size, stride, margins=((above, above), (beside, beside)))
    (rows, columns), x = slide.positions(x.shape), with_margins(x, slide, fill)
    if stride != size:
        return windows(x, **vars(slide)), (4, 5)
    if x.shape[2:] != (rows * size[0], columns * size[1]):
        x = x[:, :, : rows * size[0], : columns * size[1]]
    return x.reshape(*x.shape[:2], rows, size[0], columns, size[1]), (3, 5)


@with_examples(*_POOLINGS)
def max_pool2d(
    x: ArrayLike, size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
) -> Array:
    """The largest value in each window of `size`. Rows and columns left over are dropped.

    The windows touch unless `stride` is given. Ties share the gradient, as in `np.max`.
    """
    if (x := as_images(x, "max_pool2d")).ndim == 3:
        return max_pool2d(x[None], size, stride, padding)[0]
    return np.max(*_pools(x, size, stride, padding, -np.inf))


@with_examples(*_POOLINGS)
def avg_pool2d(
    x: ArrayLike, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
) -> Array:
    """The mean of each window, as `max_pool2d` takes them. Padding counts as zeros."""
    if (x := as_images(x, "avg_pool2d")).ndim == 3:
        return avg_pool2d(x[None], kernel_size, stride, padding)[0]
    return np.mean(*_pools(x, kernel_size, stride, padding, 0))
