"""Standardising columns, from statistics that can be gathered a batch at a time."""

import math
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ... import Tensor
from ...data.aliases import Floats, Integers, Mask
from .moments import Moments, merged_moments, moments_of
from .outliers import ColumnSample, fences, merged_samples, moments_within, sample_of

STRAIGHT_UP_TO = 4.0  # in a column with outliers, standardised values beyond this are drawn in
BEND = 0.25  # from there, each factor of e adds about this much
SQUEEZE = 2.0  # outliers are left out if they would multiply a column's scale by more than this
DEPARTURE = 1.25  # what the rare values of a nearly constant column become, once standardised

# The relative error that some steps of arithmetic leave, in each precision.
ROUNDING_64, ROUNDING_32 = 1e-13, 1e-6

Values = TypeVar("Values", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class Standardizer(Moments):
    """Takes `centre` from each column and divides it by `scale`: its mean and standard deviation.

    Three kinds of column are treated otherwise:

    - One that is constant, to within rounding, has the scale 0 and becomes 0.
    - One that is nearly always at its lowest or highest, such as a pixel at an image's edge, is
      scaled by the size of its rare departures, so that they are not blown up.
    - One with outliers is centred and scaled by its other values. It is also `bent`: beyond 4
      scales from the centre it grows as a logarithm, so that no row swamps the gradient.

    `axes` are those to pool: (0, 2, 3) gives images one centre and scale per channel.

        scaler = Standardizer().with_rows(first).with_rows(second)
    """

    _: KW_ONLY
    robust: bool = True  # whether outliers are left out of the centre and scale
    bends: bool = True  # whether a column may be bent
    reach: float = math.inf  # see `within`
    rounding: float = ROUNDING_64
    sample: ColumnSample | None = None
    centre: Floats = field(default_factory=partial(np.zeros, 0))
    scale: Floats = field(default_factory=partial(np.zeros, 0))
    bent: Mask | None = None  # None if no column is
    goal: tuple[Floats, Floats] | None = None  # the centre and scale, while they are out of reach

    def __post_init__(self) -> None:
        # The first release saved only the moments, and its networks were trained on this scale.
        if not self.scale.size:
            scale = np.maximum(_deviation(self), (self.high - self.low) / 4)
            vars(self).update(centre=self.mean, scale=scale)

    def __setstate__(self, state: dict[str, object]) -> None:
        # A pickle from the first release has no `centre`: it centred on the mean.
        vars(self).update({"centre": state["mean"]} | state)

    def with_rows(self, X: np.ndarray, weights: Floats | None = None) -> "Standardizer":
        """A new standardizer that has also seen the rows of X. A weight counts as so many rows."""
        counted = X if weights is None or weights.all() else X[weights > 0]
        if not len(counted):
            return self
        is_single = np.result_type(X.dtype, np.float32) == np.float32
        seen = merged_moments(self, moments_of(X, weights, self.axes))
        sample = merged_samples(self.sample, sample_of(counted, self.axes))
        return self._fitted(seen, sample, ROUNDING_32 if is_single else ROUNDING_64)

    def merge(self, other: "Standardizer") -> "Standardizer":
        """The standardizer of both one's rows and the other's."""
        sample = merged_samples(self.sample, other.sample)
        return self._fitted(merged_moments(self, other), sample, other.rounding)

    def within(self, reach: float) -> "Standardizer":
        """This one, to be moved by at most a share `reach` of its scale each time it gets rows.

        With 0 it only gathers statistics, which is quick, for another to `merge`.
        """
        return self._with(reach=reach)

    def straight(self) -> "Standardizer":
        """This one as a linear map, now and after more rows.

        Outliers seen so far cannot then be drawn in, so the scale has to make room for them.
        """
        if self.bent is None or self.reach < math.inf:
            return self._with(bends=False, bent=None)
        unbent: Standardizer = self._with(bends=False, robust=False)
        return unbent._fitted(unbent, self.sample, self.rounding)

    def transform(self, X: np.ndarray, dtype: DTypeLike | None = None) -> Floats:
        """X standardised, as a new array of `dtype`, or of X's own precision."""
        # Subtract in the finer precision: rounded to float32 first, 1e9 + 1 would lose its 1.
        exact = np.result_type(X.dtype, dtype or np.float32)
        divisor = np.where(self.scale > 0, self.scale, np.inf).astype(exact)
        result = np.subtract(X, self.centre.astype(exact), order="C")
        if self.bent is None:
            result /= divisor
        else:
            with np.errstate(over="ignore"):  # some files mark a missing value with 1.8e308
                result /= divisor
                far = self.bent & (np.abs(result) > STRAIGHT_UP_TO)
                values = result[far]
                edge = np.copysign(STRAIGHT_UP_TO, values)
                result[far] = edge + BEND * np.arcsinh(np.nan_to_num((values - edge) / BEND))
        return result.astype(dtype or exact, copy=False)

    def inverse_transform(self, Z: Values) -> Values:
        """Standardised values, in an array or a tensor, back in the units of X."""
        if self.bent is None:
            return Z * self.scale + self.centre
        # Unbending is exponential, so a network's small error could give a huge value.
        limit = np.where(self.bent, STRAIGHT_UP_TO, np.inf)
        near = np.clip(Z, -limit, limit)
        straight = near * self.scale + self.centre
        with np.errstate(over="ignore"):
            unbent = straight + BEND * np.sinh((Z - near) / BEND) * self.scale
        return np.clip(unbent, np.minimum(self.low, straight), np.maximum(self.high, straight))

    def _with(self, **changes: object) -> "Standardizer":
        """As `dataclasses.replace`, which is slow enough to show in `partial_fit`."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), **changes)
        return new

    def _fitted(
        self, seen: Moments, sample: ColumnSample | None, rounding: float
    ) -> "Standardizer":
        new: Standardizer = self._with(sample=sample, rounding=max(rounding, self.rounding))
        fields = vars(new)
        fields.update(vars(seen))
        if self.reach == math.inf or (self.reach and self._is_outdated_by(seen)):
            fields.update(new._estimates())
        if self.reach and new.goal is not None:
            fields.update(new._nearer_to(*new.goal))
        return new

    def _is_outdated_by(self, seen: Moments) -> bool:
        """Whether to estimate afresh, which takes longer than training on a small batch."""
        if not self.count or int(4 * math.log2(seen.count)) > int(4 * math.log2(self.count)):
            return True
        before = np.maximum(np.sqrt(self.squares / self.count), self.scale)
        return not (np.sqrt(seen.squares / seen.count) <= 1.05 * before).all()

    def _estimates(self) -> dict[str, object]:
        """The fields `goal` and `bent`, as all the rows seen would have them."""
        centre, scale = self.mean.copy(), _scale(self, self.rounding)
        bent, sample = np.zeros(scale.shape, bool), self.sample
        if sample is not None:
            values = sample.values.T
            at, usual_centre, usual_scale = _squeezed(self, scale, values, self.rounding)
            if self.robust:
                centre.flat[at], scale.flat[at], bent.flat[at] = usual_centre, usual_scale, True
            else:
                scale.flat[at] = _deviation(self).flat[at]
        if self.reach < math.inf:
            scale = np.where(scale > 0, scale, self.scale)  # never shrink towards rounding noise
            # While a scale is still growing towards its goal, new rows would come out huge.
            bent |= (self.scale > 0) & (scale > SQUEEZE * self.scale)
        is_bent = self.bends and bent.any()
        return {"goal": (centre, scale), "bent": bent if is_bent else None}

    def _nearer_to(self, centre: Floats, scale: Floats) -> dict[str, object]:
        """The fields `centre`, `scale` and `goal` after as long a move as `reach` allows."""
        if self.reach == math.inf:
            return {"centre": centre, "scale": scale, "goal": None}
        most = 1 + self.reach
        held = np.minimum(np.maximum(scale, self.scale / most), self.scale * most)
        held = np.where(self.scale > 0, held, scale)  # a column that was constant takes any scale
        move = self.reach * held
        moved = np.minimum(np.maximum(centre, self.centre - move), self.centre + move)
        has_arrived = (held == scale).all() and ((moved == centre) | (held == 0)).all()
        return {"centre": moved, "scale": held, "goal": None if has_arrived else self.goal}


def _deviation(seen: Moments) -> Floats:
    deviation = np.sqrt(seen.squares / (seen.count or 1))
    # No deviation exceeds half the range, which is still finite if the squares have overflowed.
    return np.asarray(np.minimum(deviation, (seen.high - seen.low) / 2))


def _scale(seen: Moments, rounding: float) -> Floats:
    """Each column's scale, if it has no outliers."""
    deviation, spread = _deviation(seen), seen.high - seen.low
    varies = _varies(seen, rounding)
    # If a share p of the rows are h above the rest, the variance is about p h², and the mean is
    # p h above the lowest value. So their ratio is h, however rare those rows are.
    nearest = np.minimum(seen.mean - seen.low, seen.high - seen.mean)
    nearest = np.where(varies, np.maximum(nearest, spread * 1e-15), np.inf)
    departure = np.minimum(deviation * (deviation / nearest), spread)
    return np.where(varies, np.maximum(deviation, departure / DEPARTURE), 0.0)


def _varies(seen: Moments, rounding: float) -> Mask:
    """Whether each column's values differ by more than rounding."""
    spread, size = seen.high - seen.low, np.maximum(-seen.low, seen.high)
    varies = spread > rounding * size
    # A table's float32 column arrives as float64 if another column is, with float32's rounding.
    # Take it for one if its lowest and highest values are exact in float32, unless they are
    # large: 1,000,000.5 is exact in float32, but may well be real float64 data.
    unsure = varies & (spread <= ROUNDING_32 * size) & (size < 1000)
    if unsure.any():
        ends = np.where(unsure, [seen.low, seen.high], 0)
        varies &= ~(unsure & np.all(ends == ends.astype(np.float32), axis=0))
    return np.asarray(varies)


def _squeezed(
    seen: Moments, scale: Floats, values: Floats, rounding: float
) -> tuple[Integers, Floats, Floats]:
    """The columns whose `scale` is set by outliers, and the centre and scale of the rest."""
    low, high = fences(values)
    at = np.flatnonzero((seen.low.ravel() < low) | (seen.high.ravel() > high))
    if not at.size:
        return at, low[at], low[at]
    usual = moments_within(values[at], low[at], high[at])
    usual_scale = _scale(usual, rounding)
    found = (usual_scale > 0) & (scale.flat[at] > SQUEEZE * usual_scale)
    return at[found], usual.mean[found], usual_scale[found]
