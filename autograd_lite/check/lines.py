"""A trial as a function of one array, and as a function of the step along one direction."""

from functools import cached_property

import numpy as np

from ..core.graph import Array
from .channels import norms
from .trial import EPS, Trial

SOLVER_RTOL = 1e-3  # a solver's error has a slope too, which no scatter shows
TINY = 16 * float(np.finfo(np.float64).smallest_subnormal)


class Target:
    """A trial as a function of the variable with this `number`."""

    def __init__(self, trial: Trial, number: int) -> None:
        self.trial, self.number, self.variable = trial, number, trial.variables[number]
        self.x, self.claimed = self.variable.x, trial.claimed[number]  # by channel and entry
        self.free = np.isfinite(self.x) & ~self.variable.held

    @cached_property
    def leeway(self) -> Array:
        """The miss that `rtol` allows, by channel and entry.

        It is a share of the largest entry, since a small one may be the difference of large terms.
        But a far smaller entry may be in other units, and still has to have its leading digits.
        """
        sizes = np.nan_to_num(abs(self.claimed), posinf=0)
        rtol = self.trial.rtol or SOLVER_RTOL * self.trial.subject.calls_solver
        if not rtol or not sizes.any():
            return np.broadcast_to(0.0, sizes.shape)
        small = np.quantile(sizes[sizes > 0], 0.25, method="lower")
        large = sizes.max(axis=1, keepdims=True)
        rough = np.minimum(1e4 * np.reshape(self.trial.roughness, (-1, 1)), large / 10)
        return np.maximum(rtol * np.clip(1e3 * sizes, small, large), rough)

    @cached_property
    def typical(self) -> float:
        sizes = abs(self.x[np.isfinite(self.x) & (self.x != 0)])
        return float(np.median(sizes)) if sizes.size else 1.0


class Line:
    """A target whose `entries` move in a `direction`, and the slope that is claimed for that.

    A slope or an error is an array with one number for each channel.
    """

    def __init__(self, target: Target, entries: Array, direction: Array = 1.0) -> None:
        self.target, self.entries, self.trial = target, entries, target.trial
        self.direction = np.zeros(target.x.size)
        self.direction[entries] = direction
        self.size = float(abs(target.x[entries]).max())
        self.scale = self.size or target.typical  # a guess at the units of entries that are zero
        self.unit = max(self.scale, 1.0)  # the scale for an entry that is small only by chance
        own = min(max(4e-3 * self.scale, 1e-300), 4e-3) + 1e3 * EPS * self.size
        self.first_steps = [4e-3 * self.unit, 4e-5 * self.unit]
        self.first_steps += [own] * (not 0.1 < self.scale < 100)

        terms = target.claimed[:, entries] * direction
        sizes = np.where(np.isfinite(terms), abs(terms), 0)
        # The slope's terms are one for each moving entry: their sum, their largest and their norm.
        self.claimed, self.peak, self.norm = terms.sum(axis=1), sizes.max(axis=1), norms(sizes)
        self.leeway = target.leeway[:, entries[0]] * (entries.size == 1)

        self.eps, channels = self.trial.eps, self.trial.channels
        # The least error that a change can have.
        self.floor = self.eps * channels.size + TINY * np.maximum(channels.weight, 1)
        self.floor += self.trial.roughness + (entries.size > 1) * EPS * self.size * self.norm
        self._changes: dict[float, tuple[float, Array, Array]] = {}

    def at(self, step: float) -> dict[int, Array]:
        return {self.target.number: self.target.x + step * self.direction}

    def changes(self, step: float) -> tuple[float, Array, Array]:
        """The step that an entry can take exactly, and the changes ahead and behind."""
        if step not in self._changes:
            h = (self.size + np.float64(step)) - self.size
            self._changes[step] = h, self.trial.change(self.at(h)), self.trial.change(self.at(-h))
        return self._changes[step]
