"""Each column's mean, spread and extremes, gathered a block at a time."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...data.aliases import Floats
from ...data.rows import Rows


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of `count` values in each column. `axes` are those of the data that they pool."""

    axes: tuple[int, ...] = (0,)
    count: float = 0  # with weights, their total
    mean: Floats = field(default_factory=partial(np.array, 0.0))
    squares: Floats = field(default_factory=partial(np.array, 0.0))  # of distances from the mean
    low: Floats = field(default_factory=partial(np.array, np.inf))
    high: Floats = field(default_factory=partial(np.array, -np.inf))


def moments_of(X: Floats, weights: Floats | None = None, axes: tuple[int, ...] = (0,)) -> Moments:
    """The moments of X, with no temporary as large as it."""
    return Rows(X).paired_with(weights).reduce_in_pieces(partial(_of_block, axes), merged_moments)


def merged_moments(one: Moments, other: Moments) -> Moments:
    """The moments of both one's rows and the other's (Chan, Golub and LeVeque)."""
    count = one.count + other.count
    with np.errstate(over="ignore", invalid="ignore"):
        shift, share = other.mean - one.mean, other.count / (count or 1)
        mean = one.mean + shift * share
        squares = one.squares + other.squares + one.count * share * shift * shift
    low, high = np.minimum(one.low, other.low), np.maximum(one.high, other.high)
    return Moments(one.axes, count, mean, squares, low, high)


def _of_block(axes: tuple[int, ...], block: Floats, weights: Floats | None = None) -> Moments:
    if weights is not None:
        block, weights = block[weights > 0], weights[weights > 0].astype(np.float64)
        if not len(block):
            return Moments(axes)
        weights = np.broadcast_to(weights, block.shape[::-1]).T
    low, high = block.min(axes, keepdims=True)[0], block.max(axes, keepdims=True)[0]
    block = block.astype(np.float64)
    mean, counts = np.average(block, axes, weights, returned=True, keepdims=True)
    mean, count = mean[0], counts.flat[0].item()
    block -= mean
    with np.errstate(over="ignore", invalid="ignore"):
        np.square(block, out=block)
        squares = (block if weights is None else block * weights).sum(axes, keepdims=True)[0]
    return Moments(axes, count, mean, squares, low.astype(float), high.astype(float))
