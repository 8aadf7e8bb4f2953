"""Checking the gradient of one array: entry by entry, or by random directions and bisection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ..core.graph import Array
from . import differences
from .channels import Channels, bands, groups, norms, uneven
from .differences import EPS, RATIO, Estimate, Line, Verdict, central, examine, glance

ENOUGH_WRONG = 4  # entries; more would take time and tell nothing new
SMALL_GROUP = 16  # a doubtful group of this size is taken apart without bisection
MOST_BISECTIONS = 4  # in one group
TINY = 16 * float(np.finfo(np.float64).smallest_subnormal)


@dataclass
class Target:
    """A function of one array, with the gradient that is claimed for each of its channels."""

    x: Array  # flat
    outputs: Callable[[Array], Array | None]  # at another `x`, flat; None outside the domain
    channels: Channels
    claimed: Array  # by channel and entry
    claimed_at: Callable[[Array, int], Array]  # at another `x`, for one channel
    rounding: Callable[[], tuple[Array, Array]]  # bounds for each channel, and for `claimed`
    eps: float
    rtol: float | None = None
    held: Array = False  # marks the entries to leave out

    @cached_property
    def free(self) -> Array:
        return np.isfinite(self.x) & np.logical_not(self.held)

    @cached_property
    def leeway(self) -> Array:
        """The miss that `rtol` allows, by channel and entry.

        It is a share of the largest entry, since a small one may be the difference of large terms.
        But a far smaller entry may be in other units, and still has to have its leading digits.
        """
        sizes = np.nan_to_num(abs(self.claimed), posinf=0)
        if not self.rtol or not sizes.any():
            return np.broadcast_to(0.0, sizes.shape)
        small = np.quantile(sizes[sizes > 0], 0.25, method="lower")
        return self.rtol * np.clip(1e3 * sizes, small, sizes.max(axis=1, keepdims=True))

    @cached_property
    def typical(self) -> float:
        sizes = abs(self.x[np.isfinite(self.x) & (self.x != 0)])
        return float(np.median(sizes)) if sizes.size else 1.0

    def moved(self, entries: Array, shift: Array) -> Array:
        x = self.x.copy()
        x[entries] += shift
        return x

    def line(self, entries: Array, direction: Array) -> Line:
        size = float(abs(self.x[entries]).max())

        spread = None
        if entries.size > max(self.x.size / 8, 1000):  # then indexing costs more than it saves
            spread = np.zeros(self.x.size)
            spread[entries] = direction

        def change(step: float) -> Array:
            x = self.moved(entries, step * direction) if spread is None else self.x + step * spread
            return self.channels.change(self.outputs(x))

        @cache
        def changes(step: float) -> tuple[float, Array, Array]:
            step = (size + np.float64(step)) - size  # a step that one entry can take exactly
            return step, change(step), change(-step)

        def rounding() -> tuple[Array, Array]:
            noise, slack = self.rounding()
            return noise, slack[:, entries[0]]

        terms = self.claimed[:, entries] * direction
        sizes = np.where(np.isfinite(terms), abs(terms), 0)
        peak, norm = sizes.max(axis=1), norms(sizes)
        floor = self.eps * self.channels.size + TINY * np.maximum(self.channels.weight, 1)
        floor = floor + (entries.size > 1) * EPS * size * norm
        scale, weight = size or self.typical, self.channels.weight
        claimed, bounds = terms.sum(axis=1), rounding if entries.size == 1 else None
        eps, leeway = self.eps, self.leeway[:, entries[0]] * (entries.size == 1)
        return Line(changes, claimed, peak, norm, size, scale, floor, weight, eps, leeway, bounds)


@dataclass
class Finding:
    """What the differences say along one direction, in the channel of most concern."""

    entries: Array
    direction: Array
    claimed: Array
    estimate: Estimate
    verdict: Verdict = field(init=False)
    channel: int = field(init=False)

    def __post_init__(self) -> None:
        verdicts = self.estimate.verdict
        if (verdicts == Verdict.NO_SLOPE).any():  # one pole spreads NaN to the other channels
            verdicts = np.where(np.isfinite(self.claimed), verdicts, Verdict.NO_SLOPE)
        self.verdict = Verdict(verdicts.max())
        misses = np.nan_to_num(abs(self.claimed - self.estimate.slope), nan=np.inf)
        self.channel = int(np.where(verdicts == self.verdict, misses, -1).argmax())

    @property
    def backward(self) -> float:
        return float(self.claimed[self.channel])

    @property
    def numerical(self) -> float:
        return float(self.estimate.slope[self.channel])

    @property
    def miss(self) -> float:
        return float(np.nan_to_num(abs(self.backward - self.numerical), nan=np.inf))

    def allows(self, gradient: Array) -> bool:
        """Whether another gradient, by channel and entry, would fit what was measured here."""
        slope, error = self.estimate.slope, self.estimate.error
        terms = gradient[:, self.entries] * self.direction
        slack = 1e-5 * np.maximum(abs(terms).max(axis=1), abs(slope))
        fits = abs(terms.sum(axis=1) - slope) <= error + slack
        settled = np.isin(self.estimate.verdict, (Verdict.AGREES, Verdict.WRONG))
        return bool((fits | ~settled).all())


def wrong(findings: list[Finding]) -> list[Finding]:
    """The entries that are wrong, worst first."""
    entries = [f for f in findings if f.verdict == Verdict.WRONG and f.entries.size == 1]
    return sorted(entries, key=lambda finding: -finding.miss)


def survey(target: Target, singly_up_to: int) -> list[Finding]:
    """Findings that cover every free entry. They stop short once there is enough that is wrong.

    Only a single entry is ever shown to be wrong: along a direction, two kinks may cancel.
    """
    if target.x.size <= singly_up_to:
        return each_entry(target, np.flatnonzero(target.free))
    # Entries move together only with others of their size and with gradients of their size.
    labels = 16 * bands(abs(target.x), 2) + bands(abs(target.claimed).max(axis=0), 3)
    labels, directions = (labels + 1) * target.free, uneven(target.x.size, seed=1)
    findings: list[Finding] = []
    for entries in sorted(groups(labels), key=len, reverse=True):
        if target.free[entries[0]] and not wrong(findings):
            findings += _group(target, entries, directions)
    return findings


def each_entry(target: Target, entries: Array, enough: int = ENOUGH_WRONG) -> list[Finding]:
    """Findings for single entries, the most suspect first, until `enough` are wrong."""
    lines = [target.line(entry, np.ones(1)) for entry in entries[:, None]]
    glances = [
        Finding(entry, np.ones(1), line.claimed, glance(line))
        for entry, line in zip(entries[:, None], lines, strict=True)
    ]
    findings, failures = [], 0
    for finding, line in sorted(zip(glances, lines, strict=True), key=lambda p: -p[0].miss):
        if finding.verdict != Verdict.AGREES:
            if failures == enough:
                continue
            estimate = examine(line, finding.estimate)
            finding = Finding(finding.entries, finding.direction, line.claimed, estimate)
            if finding.verdict == Verdict.WRONG and _stepped_over(target, finding):
                finding.verdict = Verdict.BLURRED
            failures += finding.verdict == Verdict.WRONG
        findings.append(finding)
    return findings


def _stepped_over(target: Target, finding: Finding) -> bool:
    """Whether the gradient itself shows a feature that is narrower than the step.

    A feature too low to rise above rounding can still be steep. A gradient that is off at this
    one point, and steady on either side of it, is no such feature.
    """
    entry, channel = finding.entries, finding.channel

    def departure(step: float) -> float:
        sides = [target.claimed_at(target.moved(entry, s), channel) for s in (step, -step)]
        return float(abs((sides[0][entry[0]] + sides[1][entry[0]]) / 2 - finding.backward))

    step = float(finding.estimate.step[channel])
    if not any(departure(step / RATIO**k) > finding.miss / 4 for k in range(3)):
        return False
    lowest, nearest = max(float(np.spacing(abs(target.x[entry[0]]))), step * 1e-30), [0.0]
    while step >= lowest and (away := departure(step)) > 0:
        nearest, step = [*nearest[-2:], away], step / 10
    return len(nearest) > 1 and min(nearest) < max(0.9 * max(nearest), finding.miss / 4)


def _group(target: Target, entries: Array, directions: Array) -> list[Finding]:
    findings: list[Finding] = []
    hasty = True  # trust two quick differences, until they have pointed at a right entry
    for attempt in range(MOST_BISECTIONS + 1):
        if entries.size == 1:
            return findings + each_entry(target, entries)
        line = target.line(entries, directions[entries])
        estimate, sign = glance(line), None
        if estimate.verdict.max() > Verdict.AGREES and not differences.is_drowned(line, estimate):
            sign = differences.steady_miss(line, estimate) if hasty else None
            estimate = sign or examine(line, estimate)
        whole = Finding(entries, directions[entries], line.claimed, estimate)
        if whole.verdict <= Verdict.BLURRED:
            return [*findings, whole]
        if entries.size <= SMALL_GROUP:
            return findings + each_entry(target, entries)
        if attempt == MOST_BISECTIONS:
            break
        (suspect,) = each_entry(target, _bisect(target, whole, directions, kinked=not sign))
        if suspect.verdict == Verdict.WRONG:
            return [*findings, suspect, whole]
        if suspect.verdict > Verdict.BLURRED:
            findings.append(suspect)
            entries = entries[entries != suspect.entries[0]]
        elif sign is None:
            break
        else:
            hasty = False
    # There are too many kinks to take out one by one, or there is too much noise.
    at_kinks = any(finding.verdict == Verdict.KINK for finding in findings)
    whole.verdict = Verdict.KINK if at_kinks else Verdict.BLURRED
    if not at_kinks and whole.miss <= norms(target.leeway[:, entries])[whole.channel]:
        whole.verdict = Verdict.AGREES
    return [*findings, whole]


def _bisect(target: Target, whole: Finding, directions: Array, kinked: bool) -> Array:
    """The entry that does most to spoil `whole`, at four evaluations for each halving."""
    entries, channel = whole.entries, whole.channel
    broken = entries[~np.isfinite(target.claimed[channel, entries])]
    if broken.size:
        return broken[:1]
    step = RATIO * float(whole.estimate.step[channel])

    def faults(part: Array) -> Array:
        line = target.line(part, directions[part])
        slope, bend, _ = central(line, step)
        return np.array([slope[channel] - line.claimed[channel], bend[channel] if kinked else 0])

    def badness(fault: Array) -> float:
        # A kink explains a miss of up to half its bend, so what is left over weighs most.
        miss, bend = abs(fault)
        return float(np.nan_to_num(max(miss - bend / 2, 0) + bend / 100, nan=np.inf))

    total = faults(entries)
    while entries.size > 1:
        first, second = np.array_split(entries, 2)
        fault = faults(first)
        other = total - fault if np.isfinite(total).all() else faults(second)
        entries, total = (first, fault) if badness(fault) >= badness(other) else (second, other)
    return entries
