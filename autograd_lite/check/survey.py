"""Checking the gradient of one array: entry by entry, or by random directions and bisection."""

import numpy as np

from ..core.graph import Array
from .channels import bands, groups, norms, uneven
from .differences import RATIO, Estimate, Verdict, central, examine, glance, is_drowned, kink_size
from .lines import Line, Target
from .trial import ByDifferences

ENOUGH_WRONG = 4  # entries; more would take time and tell nothing new
SMALL_GROUP = 16  # a doubtful group of this size is taken apart without bisection
MOST_BISECTIONS = 4  # in one group
KINKS_REACH = 2  # the miss that kinks excuse, as a multiple of their jump in the slope


class Finding:
    """What the differences say along one line, in the channel of most concern."""

    def __init__(self, line: Line, estimate: Estimate) -> None:
        self.line, self.entries, self.estimate = line, line.entries, estimate
        verdicts = estimate.verdict
        if (verdicts == Verdict.NO_SLOPE).any():  # one pole spreads NaN to the other channels
            verdicts = np.where(np.isfinite(line.claimed), verdicts, Verdict.NO_SLOPE)
        self.verdict = Verdict(verdicts.max())
        misses = np.nan_to_num(abs(line.claimed - estimate.slope), nan=np.inf)
        self.channel = channel = int(np.where(verdicts == self.verdict, misses, -1).argmax())
        self.backward, self.numerical = float(line.claimed[channel]), float(estimate.slope[channel])
        self.miss, self.step = float(misses[channel]), float(estimate.step[channel])

    def allows(self, gradient: Array) -> bool:
        """Whether another gradient, by channel and entry, would fit what was measured here."""
        slope, error = self.estimate.slope, self.estimate.error
        terms = gradient[:, self.entries] * self.line.direction[self.entries]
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


def each_entry(target: Target, entries: Array) -> list[Finding]:
    """Findings for single entries, the most suspect first, until enough are wrong."""
    lines = [Line(target, entry) for entry in entries[:, None]]
    findings, failures = [], 0
    for finding in sorted((Finding(line, glance(line)) for line in lines), key=lambda f: -f.miss):
        if finding.verdict != Verdict.AGREES:
            if failures == ENOUGH_WRONG:
                continue
            finding = Finding(finding.line, examine(finding.line, finding.estimate))
            if finding.verdict == Verdict.WRONG:
                finding.verdict = _second_opinion(target, finding)
            failures += finding.verdict == Verdict.WRONG
        findings.append(finding)
    return findings


def _second_opinion(target: Target, finding: Finding) -> Verdict:
    """For an entry that the differences refute."""
    if not isinstance(target.trial, ByDifferences):
        return Verdict.BLURRED if _stepped_over(finding) else Verdict.WRONG
    # The slopes that a user chose at several kinks may add up to more than either side's slope.
    # Where one kink hides another, the function is flat, and nothing says how much more.
    kink = largest_kink(finding.line)
    is_hidden = finding.numerical == 0 and kink > 0 and not kink_size(finding.line)
    is_excused = finding.miss < (np.inf if is_hidden else KINKS_REACH * kink)
    return Verdict.KINK if is_excused else Verdict.WRONG


def largest_kink(line: Line) -> float:
    """The jump in the slope along one entry or, if that entry is zero, along all that are.

    Among zeros, as in a layer of zero weights, kinks may cancel or hide each other along any one.
    """
    target = line.target
    lines, zeros = [line], np.flatnonzero((target.x == 0) & target.free)
    if line.entries[0] in zeros:
        lines += [Line(target, zeros, way(uneven(zeros.size))) for way in (np.positive, np.abs)]
    return max(map(kink_size, lines))


def _stepped_over(finding: Finding) -> bool:
    """Whether the gradient itself shows a feature that is narrower than the step.

    A feature too low to rise above rounding can still be steep. A gradient that is off at this
    one point, and steady on either side of it, is no such feature.
    """
    line, step, entry = finding.line, finding.step, finding.entries[0]
    number, seeds = line.target.number, [line.trial.seeds[finding.channel]]

    def departure(step: float) -> float:
        sides = [line.trial.backward_at(line.at(s), seeds)[0][number] for s in (step, -step)]
        return float(abs((sides[0][entry] + sides[1][entry]) / 2 - finding.backward))

    if not any(departure(step / RATIO**k) > finding.miss / 4 for k in range(3)):
        return False
    lowest, nearest = max(float(np.spacing(line.size)), step * 1e-30), [0.0]
    while step >= lowest and (away := departure(step)) > 0:
        nearest, step = [*nearest[-2:], away], step / 10
    return len(nearest) > 1 and min(nearest) < max(0.9 * max(nearest), finding.miss / 4)


def _group(target: Target, entries: Array, directions: Array) -> list[Finding]:
    findings: list[Finding] = []
    for attempt in range(MOST_BISECTIONS + 1):
        if entries.size == 1:
            return findings + each_entry(target, entries)
        line = Line(target, entries, directions[entries])
        estimate = glance(line)
        if estimate.verdict.max() > Verdict.AGREES and not is_drowned(line, estimate):
            estimate = examine(line, estimate)
        whole = Finding(line, estimate)
        if whole.verdict <= Verdict.BLURRED:
            return [*findings, whole]
        if entries.size <= SMALL_GROUP:
            return findings + each_entry(target, entries)
        if attempt == MOST_BISECTIONS:
            break
        (suspect,) = each_entry(target, _bisect(target, whole))
        if suspect.verdict == Verdict.WRONG:
            return [*findings, suspect, whole]
        if suspect.verdict <= Verdict.BLURRED:
            break
        findings.append(suspect)
        entries = entries[entries != suspect.entries[0]]
    # There are too many kinks to take out one by one, or there is too much noise.
    at_kinks = any(finding.verdict == Verdict.KINK for finding in findings)
    whole.verdict = Verdict.KINK if at_kinks else Verdict.BLURRED
    if not at_kinks and whole.miss <= norms(target.leeway[:, entries])[whole.channel]:
        whole.verdict = Verdict.AGREES
    return [*findings, whole]


def _bisect(target: Target, whole: Finding) -> Array:
    """The entry that does most to spoil `whole`, at four evaluations for each halving."""
    entries, channel = whole.entries, whole.channel
    broken = entries[~np.isfinite(target.claimed[channel, entries])]
    if broken.size:
        return broken[:1]

    def faults(part: Array) -> Array:
        line = Line(target, part, whole.line.direction[part])
        slope, bend, _ = central(line, RATIO * whole.step)
        return np.array([slope[channel] - line.claimed[channel], bend[channel]])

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
