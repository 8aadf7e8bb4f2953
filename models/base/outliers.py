"""Telling a column's outliers from its other values, by a sample that merges as moments do."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...data.aliases import Floats, Integers
from .moments import Moments

SAMPLE_SIZE = 256
LEAST_VALUES = 8  # fewer say too little about what is usual
FAR = 4.0  # an outlier lies so many times the width of the usual values beyond them


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """Each column of `values` holds some of one column's `count` values, drawn evenly.

    Once merged, each is sorted by itself, so a saved model holds no row of its training data.
    """

    count: int
    values: Floats


def sample_of(X: Floats, axes: tuple[int, ...]) -> ColumnSample:
    """A sample of each column of X, where the values along `axes` belong to one column."""
    pooled = np.moveaxis(X, axes, range(len(axes))) if axes != (0,) else X
    shape = pooled.shape[: len(axes)]
    count = math.prod(shape)
    if count <= SAMPLE_SIZE:
        return ColumnSample(count, np.array(pooled).reshape(count, -1))
    chosen = np.random.default_rng(count).choice(count, SAMPLE_SIZE, replace=False)
    return ColumnSample(count, pooled[np.unravel_index(chosen, shape)].reshape(SAMPLE_SIZE, -1))


def merged_samples(one: ColumnSample | None, other: ColumnSample | None) -> ColumnSample | None:
    """A sample of both one's values and the other's."""
    if one is None or other is None:
        only = one or other
        return only and _sorted(only.count, only.values)
    count = one.count + other.count
    if count <= SAMPLE_SIZE:
        return _sorted(count, np.concatenate([one.values, other.values]))
    # The choice should look random, but to make a generator for each batch of a stream is slow.
    # A scrambled count serves as the random number, from 0 to 65536.
    luck = pow(count, 5, 65537)
    added = int(SAMPLE_SIZE * other.count / count + luck / 65537)
    if not added:
        return ColumnSample(count, one.values)
    new = other.values[_some_of(len(other.values), added, luck)]
    if len(one.values) < SAMPLE_SIZE:
        kept = one.values[_some_of(len(one.values), SAMPLE_SIZE - added, luck)]
        return _sorted(count, np.concatenate([kept, new]))
    values = one.values.astype(np.result_type(one.values, new))
    values[_some_of(SAMPLE_SIZE, added, luck)] = new
    return _sorted(count, values)


def _sorted(count: int, values: Floats) -> ColumnSample:
    columns = np.array(values.T, order="C")
    columns.sort()
    return ColumnSample(count, columns.T)


def _some_of(places: int, wanted: int, luck: int) -> Integers:
    start = luck % places
    return _shuffled_twice_over(places)[start : start + wanted]


@cache
def _shuffled_twice_over(places: int) -> Integers:
    return np.tile(np.random.default_rng(0).permutation(places), 2)


def fences(values: Floats) -> tuple[Floats, Floats]:
    """For each sorted row, the limits beyond which a value is an outlier.

    The usual values are all but the lowest and highest tenth. Repeats of the median are not
    counted, or in a column that is mostly 0 every other value would be an outlier.
    """
    size, rows = values.shape[1], np.arange(len(values))
    median = values[:, size // 2, None]
    below, above = (values < median).sum(axis=1), (values > median).sum(axis=1)
    tenth = (below + above + 9) // 10
    low = values[rows, np.minimum(tenth, below)].astype(np.float64)
    high = values[rows, size - 1 - np.minimum(tenth, above)].astype(np.float64)
    room = np.where((below + above >= LEAST_VALUES) & (high > low), FAR * (high - low), np.inf)
    return low - room, high + room


@np.errstate(over="ignore")
def moments_within(values: Floats, low: Floats, high: Floats) -> Moments:
    """The moments of each row's values between its limits, as if the row held no others."""
    values = values.astype(np.float64)
    inside = (low[:, None] <= values) & (values <= high[:, None])
    mean, variance = values.mean(axis=1, where=inside), values.var(axis=1, where=inside)
    lowest = values.min(axis=1, where=inside, initial=np.inf)
    highest = values.max(axis=1, where=inside, initial=-np.inf)
    return Moments((0,), values.shape[1], mean, variance * values.shape[1], lowest, highest)
