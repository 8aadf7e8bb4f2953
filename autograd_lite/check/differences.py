"""Judging a claimed slope by finite differences along one line.

Each quantity is an array with one entry for each channel: one output, or a weighted band of them.
Most slopes are confirmed by four evaluations. The others get a ladder of shrinking steps, from
which each side's slope is read together with its error.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

import numpy as np

from ..core.graph import Array
from .lines import Line
from .trial import EPS

RATIO = np.pi  # between steps; irrational, so that neither rounding nor a period repeats itself
AGREES = 1e-8  # a relative difference below this is agreement
DIFFERS = 1e-6  # and one above this, and above the differences' own error, is a mismatch
SHARP = 1e-5  # agreement counts only if the differences' relative error is below this
SAFETY = 8  # an error bound is so many times the scatter that was seen


class Verdict(enum.IntEnum):
    """In rising order of concern."""

    AGREES = 0
    BLURRED = 1  # the differences neither confirm the slope nor refute it
    KINK = 2
    NO_SLOPE = 3  # a pole or a jump, or a value that is not finite
    WRONG = 4


class Estimate(NamedTuple):
    """What the differences say of the slope along a line."""

    verdict: Array
    slope: Array
    error: Array
    step: Array  # at which the slope was read
    one_sided: Array  # at the edge of the domain

    def where(self, chosen: Array, other: Estimate) -> Estimate:
        return Estimate(*(np.where(chosen, a, b) for a, b in zip(self, other, strict=True)))


def central(line: Line, step: float) -> tuple[Array, Array, Array]:
    """The slope, the right slope less the left one, and their rounding, from two pairs of steps."""
    far, far_ahead, far_behind = line.changes(step)
    near, ahead, behind = line.changes(step / RATIO)
    ratio, slope = far / near, (ahead - behind) / (2 * near)
    slope = slope + (slope - (far_ahead - far_behind) / (2 * far)) / (ratio**2 - 1)
    bend = (ratio * (ahead + behind) / near - (far_ahead + far_behind) / far) / (ratio - 1)
    spread = abs(ahead) + abs(behind) + abs(far_ahead) + abs(far_behind)
    return slope, bend, np.where(spread == 0, 0, 2 * (line.floor + line.eps * spread) / near)


def glance(line: Line) -> Estimate:
    """Confirm the claim cheaply if that can be done. This never refutes it."""
    confirmed = np.zeros(line.claimed.shape, bool)
    closest = np.full(line.claimed.shape, np.nan)
    for step in line.first_steps:
        slope, bend, rounding = central(line, step)
        miss = abs(slope - line.claimed)
        closest = np.where(abs(closest - line.claimed) <= miss, closest, slope)
        confirmed |= (
            (miss <= AGREES * line.norm + line.leeway + rounding)
            & (rounding <= SHARP * line.peak + line.leeway)
            & (abs(bend) <= 4 * (SHARP * line.norm + line.leeway))
            & ((rounding > 0) | (line.peak == 0) & (step == line.first_steps[0]))
            & np.isfinite(miss)
        )
        if confirmed.all():
            break
    verdict = np.where(confirmed, Verdict.AGREES, Verdict.BLURRED)
    error = np.where(confirmed, SHARP * line.peak, np.inf)
    return Estimate(verdict, closest, error, np.full(error.shape, step), np.zeros_like(confirmed))


def is_drowned(line: Line, estimate: Estimate) -> bool:
    """Whether rounding alone keeps `glance` from confirming, so that smaller steps are no use."""
    slope, bend, rounding = central(line, line.first_steps[0])
    hidden = (abs(slope - line.claimed) <= rounding) & (abs(bend) <= 4 * rounding + line.norm / 1e3)
    return line.scale > 1e-6 and bool((hidden | (estimate.verdict == Verdict.AGREES)).all())


def examine(line: Line, estimate: Estimate) -> Estimate:
    """Settle what `glance` left open, on the entries' own scale and then on a wider one."""
    for scale in [line.scale] + [line.unit] * (line.unit > 10 * line.scale):
        open_ = estimate.verdict == Verdict.BLURRED
        if open_.any():
            fresh = _read(line, _Ladder(line, scale / 8))
            better = (fresh.verdict != Verdict.BLURRED) | ~(fresh.error > estimate.error)
            if scale != line.scale:  # a small entry may well be next to a pole at zero
                better &= fresh.verdict != Verdict.NO_SLOPE
            estimate = fresh.where(open_ & better, estimate)
    return estimate


def kink_size(line: Line) -> float:
    """How far apart the slopes on the two sides are, if they clearly differ, and otherwise 0."""
    slopes, errors, _ = _Ladder(line, line.unit / 8).limits(line.trial.noise + line.floor)
    gaps = abs(slopes[0] - slopes[1])
    return float(gaps.max(initial=0, where=gaps > (errors + DIFFERS * abs(slopes)).sum(axis=0)))


class _Ladder:
    """The function's rises at ever smaller steps, indexed by rung, side and channel."""

    def __init__(self, line: Line, step: float) -> None:
        lowest = max(float(np.spacing(line.size)), step * (1e-18 if line.size else 1e-40), 1e-320)
        steps: list[float] = []
        rises, drowned = [], 0
        while len(steps) < 8 or (step >= lowest and drowned < 2):
            taken, ahead, behind = line.changes(step)
            steps.append(taken)
            rises.append((-behind, ahead))
            signal = np.maximum(abs(ahead), abs(behind))
            signal = np.maximum(signal, np.nan_to_num(abs(line.claimed), posinf=0) * step)
            drowned = drowned + 1 if (signal <= line.floor).all() else 0
            step /= RATIO
        self.steps = h = np.array(steps)[:, None, None]
        self.rises = np.array(rises)
        # Neville's scheme extrapolates each three secants to a step of zero.
        self.secants = slopes = self.rises / h
        for gap in (1, 2):
            slopes = slopes[1:] + (slopes[1:] - slopes[:-1]) * (h[gap:] / (h[:-gap] - h[gap:]))
        self.slopes, self.finest = slopes[1:], h[3:]
        # Scatter at one step shows noise that every larger step has too.
        scatter = abs(np.diff(slopes, axis=0)) * self.finest
        scatter = np.maximum(scatter, line.eps * abs(self.rises[3:]))
        self.scatter = np.maximum.accumulate(scatter[::-1])[::-1]

    def errors(self, noise: Array) -> Array:
        """Of each slope. The last two rungs only serve to measure the scatter."""
        errors = (SAFETY * self.scatter + 3 * noise) / self.finest
        errors[-2:] = np.inf
        return np.where(np.isfinite(errors + self.slopes), errors, np.inf)

    def limits(self, noise: Array) -> tuple[Array, Array, Array]:
        """For each side: the sharpest slope that no smaller step contradicts, its error and step.

        Large steps alone can look settled and be wrong, having jumped a kink or a narrow bump.
        """
        errors, slopes = self.errors(noise)[::-1], np.nan_to_num(self.slopes[::-1])
        low, high = np.maximum.accumulate(slopes - errors), np.minimum.accumulate(slopes + errors)
        errors = np.where(low <= high, errors, np.inf)
        best = errors.argmin(axis=0)
        slope, error = (np.take_along_axis(x, best[None], 0)[0] for x in (slopes, errors))
        return np.where(np.isfinite(error), slope, np.nan), error, self.finest[::-1, 0, 0][best]

    def steep(self, noise: Array) -> tuple[Array, Array]:
        """The sides whose secants grow for as long as they can be seen, as at a jump or a pole,
        and the last of those secants."""
        visible = abs(self.rises) > 100 * noise
        last = (len(visible) - 1 - visible[::-1].argmax(axis=0))[None]
        secant, above = (np.take_along_axis(self.secants, k, 0)[0] for k in (last, last - 4))
        growing = visible.any(axis=0) & (last[0] >= 4) & (abs(secant) > 2 * abs(above))
        return growing | np.isinf(self.rises[-1]), secant

    def stairs(self, line: Line) -> Array:
        """The jump between neighbouring values of a function that loses digits, as
        `(x + 1e9) - 1e9` does: small steps leave it level, though it has a slope."""
        stuck = (self.rises == 0).all(axis=1) & (abs(line.claimed) * self.steps[:, 0] > line.floor)
        first = np.where(abs(self.rises) > 0, abs(self.rises), np.inf).min(axis=(0, 1))
        climbs = np.sign(self.rises[0]).prod(axis=0) > 0
        return np.where(
            stuck.any(axis=0), np.where(climbs, first, 0) + EPS * line.trial.channels.weight, 0
        )


def _read(line: Line, ladder: _Ladder) -> Estimate:
    """Confirm a claim assuming the least rounding, but refute it only allowing for the most."""
    hopeful = _compare(line, ladder, line.floor, AGREES * line.norm + line.leeway)
    # Only a single entry is ever declared wrong, so only that is worth the costly bounds.
    if line.entries.size > 1 or (hopeful.verdict == Verdict.AGREES).all():
        return hopeful
    noise, slack = line.trial.noise, line.trial.slack[line.target.number][:, line.entries[0]]
    noise = noise + line.floor + ladder.stairs(line) + line.eps * line.size * line.norm
    allowed = np.where(line.leeway, line.leeway, DIFFERS * line.norm)
    wary = _compare(line, ladder, noise, slack + np.maximum(allowed, 100 * line.eps * line.norm))
    verdict = np.where(wary.verdict == Verdict.AGREES, Verdict.BLURRED, wary.verdict)
    return hopeful.where(hopeful.verdict == Verdict.AGREES, wary._replace(verdict=verdict))


def _compare(line: Line, ladder: _Ladder, noise: Array, slack: Array) -> Estimate:
    claimed, finite = line.claimed, np.isfinite(line.claimed)
    slopes, errors, steps = ladder.limits(noise)
    # Secants that keep growing may be a pole, or only rounding. They are taken for a pole if
    # backward's slope is about as steep, or if no step gives a sharp slope.
    steep, secant = ladder.steep(noise)
    explained = (abs(claimed) > abs(secant) / 100) & (abs(secant) > 100 * abs(slopes))
    steep &= np.isinf(claimed) | explained | ~(errors < 1e-2 * abs(slopes))
    wild = (ladder.scatter[-1] > 1e3 * line.floor) & (abs(claimed) > 100 * (abs(slopes) + errors))
    wild &= ladder.scatter[-1] > 1e-6 * abs(ladder.rises).max(axis=0)  # as sin is, at 1e15
    known = (
        np.isfinite(errors)
        & ~steep
        & ~(wild & (abs(claimed) * ladder.steps[-1] > ladder.scatter[-1] / 1e3))
    )
    slopes, errors = np.where(known, slopes, np.nan), np.where(known, errors, np.nan)
    sharper = (~(errors[0] <= errors[1]) & known[1]).astype(int)[None]
    slope, error, step = (np.take_along_axis(x, sharper, 0)[0] for x in (slopes, errors, steps))

    low, high = np.fmin(*(slopes - errors)), np.fmax(*(slopes + errors))
    between = (low - slack <= claimed) & (claimed <= high + slack)
    apart = abs(slopes[0] - slopes[1]) > errors.sum(axis=0) + slack
    close = abs(slope - claimed) <= error + slack
    sharp = error <= SHARP * line.peak + line.leeway
    # A zero is confirmed by a function that is level, however little it can show.
    sharp |= (line.peak == 0) & (ladder.steps[0, 0, 0] > line.unit / 100)
    rules = {
        Verdict.NO_SLOPE: ~known.any(axis=0) | ~finite & steep.any(axis=0),
        Verdict.KINK: finite & (apart & between | steep.any(axis=0)),
        Verdict.AGREES: finite & close & sharp,
        Verdict.BLURRED: finite & (between | _plateau(line, ladder, noise, slope, error)),
    }
    verdict = np.select(list(rules.values()), list(rules), Verdict.WRONG)
    error = error + np.nan_to_num(abs(slopes[0] - slopes[1])) * apart
    return Estimate(verdict, slope, error, step, ~known.all(axis=0))


def _plateau(line: Line, ladder: _Ladder, noise: Array, slope: Array, error: Array) -> Array:
    """Whether larger steps settle on the claim, as they do if small ones vanish in one term."""
    errors = ladder.errors(noise)
    fits = (abs(ladder.slopes - line.claimed) <= errors) & (errors < 1e-2 * abs(line.claimed))
    fits = (fits & (abs(ladder.slopes - slope) > errors + error)).all(axis=1)
    return (fits[1:] & fits[:-1]).any(axis=0)
