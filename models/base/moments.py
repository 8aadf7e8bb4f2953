"""Each column's mean, spread and extremes, gathered a block at a time."""

from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from ...data.aliases import Floats
from ...data.arrays import BLOCK_VALUES, row_blocks


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of `count` values in each column. `axes` are those of the data that they pool."""

    axes: tuple[int, ...] = (0,)
    count: int = 0
    mean: Floats = field(default_factory=partial(np.array, 0.0))
    squares: Floats = field(default_factory=partial(np.array, 0.0))  # of distances from the mean
    low: Floats = field(default_factory=partial(np.array, np.inf))
    high: Floats = field(default_factory=partial(np.array, -np.inf))


def moments_of(X: Floats, axes: tuple[int, ...] = (0,)) -> Moments:
    """The moments of X, with no temporary as large as it."""
    if X.size <= BLOCK_VALUES:
        return _of_block(X, axes)
    return reduce(merged_moments, (_of_block(block, axes) for block in row_blocks(X)))


def merged_moments(one: Moments, other: Moments) -> Moments:
    """The moments of both one's rows and the other's (Chan, Golub and LeVeque)."""
    count = one.count + other.count
    with np.errstate(over="ignore", invalid="ignore"):
        shift, share = other.mean - one.mean, other.count / count
        mean = one.mean + shift * share
        squares = one.squares + other.squares + one.count * share * shift * shift
    low, high = np.minimum(one.low, other.low), np.maximum(one.high, other.high)
    return Moments(one.axes, count, mean, squares, low, high)


def _of_block(block: Floats, axes: tuple[int, ...]) -> Moments:
    low, high = block.min(axes, keepdims=True)[0], block.max(axes, keepdims=True)[0]
    block = block.astype(np.float64)
    mean = block.mean(axes, keepdims=True)[0]
    block -= mean
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square(block, out=block).sum(axes, keepdims=True)[0]
    return Moments(
        axes, block.size // mean.size, mean, squares, low.astype(float), high.astype(float)
    )
