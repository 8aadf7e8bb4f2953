"""Comparing backward with finite differences, and saying what is wrong if they differ."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.graph import Node
from ..source import place_of
from ..wording import entry_name, listed
from .blame import Culprit, recheck, recheck_second_order
from .differences import Verdict
from .isolation import name_of
from .progress import counted
from .quick import confirm
from .report import GradientError, Report, Row, against
from .reruns import leak
from .subject import Variable
from .survey import SMALL_GROUP, Finding, survey, wrong
from .trial import ByDifferences, Trial

ENTRIES_SINGLY_UP_TO = 256  # in all the arrays together


def _is_small(trial: Trial) -> bool:
    return sum(int(np.sum(~v.held)) for v in trial.variables) <= ENTRIES_SINGLY_UP_TO


def surveys_of(trial: Trial) -> list[list[Finding]]:
    """The findings for each variable. Those of a large check look closely only where in doubt."""
    small, surveys = _is_small(trial), []
    scatter = None if small else trial.scatter(1e4 * trial.eps)
    for k in counted(range(len(trial.variables)), "array"):
        target = trial.target(k)
        found = [] if small else confirm(target, scatter, trial.largest)
        surveys.append(found or survey(target, ENTRIES_SINGLY_UP_TO if small else SMALL_GROUP))
    return surveys


def compare(trial: Trial, report: Report, first: Trial | None = None) -> GradientError | None:
    """Add a row for each variable. If `trial` is of the gradients of `first`, this is order 2."""
    surveys = surveys_of(trial) if trial.seeds else [[] for _ in trial.variables]
    findings = [finding for findings in surveys for finding in findings]
    culprits: list[Culprit] = []
    kinks: list[Node] = []
    # What the differences leave in doubt, the check of each operation can still settle. That goes
    # for the tiny entries of a large array too, if a rule is the user's own.
    if findings:
        doubt = any(f.verdict != Verdict.AGREES for f in findings) or not trial.is_linear()
        if doubt or not _is_small(trial):
            culprits, kinks = recheck(trial, bool(wrong(findings)), built_in=doubt)
    if first is not None and wrong(findings):
        culprits += recheck_second_order(first)
    if kinks and not culprits:
        _excuse_kinks_at_edges(trial, surveys)
    report.rows += [row_of(trial, k, own, first) for k, own in enumerate(surveys)]
    if not culprits and not wrong(findings):
        return None
    return _failure(trial, report, surveys, culprits, kinks, first)


def _excuse_kinks_at_edges(trial: Trial, surveys: list[list[Finding]]) -> None:
    """At the edge of the domain, the other side of a kink cannot be seen."""
    for number, findings in enumerate(surveys):
        for f in wrong(findings):
            if f.estimate.one_sided[f.channel] and np.isfinite(f.backward):
                f.verdict = Verdict.WRONG if leak(trial, number, f) else Verdict.KINK


def _failure(
    trial: Trial,
    report: Report,
    surveys: list[list[Finding]],
    culprits: list[Culprit],
    kinks: Sequence[Node],
    first: Trial | None = None,
) -> GradientError:
    worst = {k: wrong(findings)[0] for k, findings in enumerate(surveys) if wrong(findings)}

    def effect(numbers: list[int]) -> str:
        text = f"Affects {listed([trial.variables[k].name for k in numbers])}."
        number = max((k for k in numbers if k in worst), key=lambda k: worst[k].miss, default=None)
        if number is None:
            return text
        finding = worst[number]
        name = _derivative_name(trial, trial.variables[number], finding, first)
        return f"{text} Worst entry {name}: {against(finding.backward, finding.numerical)}."

    lines, explained = [], set()
    for culprit in culprits:
        numbers = [
            k
            for k in range(len(trial.variables))
            if any(t.recording.nodes[k] in culprit.upstream for t in (trial, first or trial))
        ]
        seen = [k for k in numbers if k in worst]
        explained.update(seen)
        local = f" Worst entry, at its {culprit.example}." if culprit.example and not seen else ""
        lines.append(f"{culprit} {effect(seen or numbers)}{local}")
    causes: dict[str, list[int]] = {}
    for k in worst:
        if k not in explained:
            causes.setdefault(_cause(trial, k, worst[k], kinks), []).append(k)
    lines += [f"{cause} {effect(numbers)}" for cause, numbers in causes.items()]
    report.passed = False
    names = dict.fromkeys(name_of(culprit.node) for culprit in culprits)
    return GradientError("\n".join(dict.fromkeys(lines)), report, list(names))


def _cause(trial: Trial, number: int, worst: Finding, kinks: Sequence[Node]) -> str:
    """Why a gradient is wrong although every rule is right."""
    lost = "Look for .data, .item(), .detach() or no_grad on the way."
    if node := leak(trial, number, worst):
        return (
            f"A gradient is lost before {place_of(node)}: a value used there as a constant "
            f"moves with the inputs. {lost}"
        )
    if not trial.reaches(number):
        return f"A gradient is lost: the result moves with an input that backward misses. {lost}"
    if not np.isfinite(worst.backward):
        return (
            "Backward is not finite, though the numerical derivative is. ag.find_nan() shows why."
        )
    if kinks:
        places = listed(list(dict.fromkeys(f"`{name_of(n)}` ({place_of(n)})" for n in kinks)), 4)
        return (
            f"Each rule is right, but the slopes chosen at the kinks of {places} combine to one "
            "that is not between the function's one-sided slopes. Check another point."
        )
    return "Backward differs from the numerical derivative, though each rule is right by itself."


def _derivative_name(
    trial: Trial, variable: Variable, finding: Finding, first: Trial | None
) -> str:
    """Such as `W[1,0]`, or `∂f[2]/∂W[1,0]` if there are several results."""
    name = entry_name(variable.name, variable.shape, finding.entries[0])
    members, shapes = trial.channels.members[finding.channel], trial.recording.shapes
    if first is None and trial.recording.flat.size == 1:
        return name
    if members.size > 1 or trial.channels.weights[members[0]] != 1:
        return f"{name} (results combined)"
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    part = int(np.searchsorted(ends, members[0], side="right"))
    flat = members[0] - (ends[part - 1] if part else 0)
    if first is not None:
        return f"∂²f/∂{entry_name(first.variables[part].name, shapes[part], flat)}∂{name}"
    return f"∂{entry_name(f'f[{part}]' if len(shapes) > 1 else 'f', shapes[part], flat)}/∂{name}"


def row_of(trial: Trial, number: int, findings: list[Finding], first: Trial | None = None) -> Row:
    variable = trial.variables[number]
    method = "each entry" if _is_small(trial) else "random directions"
    row = Row(variable.name, variable.shape, 2 if first else 1, method)
    row.reached = (first or trial).reaches(number)
    coarse = "" if isinstance(trial, ByDifferences) else "checked by operation, as "
    _tally(row, variable, findings, f"{coarse}differences are too coarse")
    settled = row.agree + row.kinks + row.blurred + row.no_slope + row.wrong
    if row.wrong and (rest := np.count_nonzero(np.isfinite(variable.x) & ~variable.held) - settled):
        row.notes.append(f"{rest:,} more not settled")
    agreeing = [f for f in findings if f.verdict == Verdict.AGREES]
    compared = agreeing + wrong(findings)
    largest = max((np.fmax(abs(f.backward), abs(f.numerical)) for f in compared), default=0)
    if largest:
        row.error = max(f.miss for f in compared) / largest
    return row


def _tally(row: Row, variable: Variable, findings: list[Finding], blurred: str) -> None:
    """Count the findings into `row`, and note the entries that do not simply agree."""

    def entries(verdict: Verdict, words: str, singly: bool = False) -> int:
        own = [f for f in findings if f.verdict == verdict and (f.entries.size == 1 or not singly)]
        single = sorted(f.entries[0] for f in own if f.entries.size == 1)
        names = [entry_name(variable.name, variable.shape, entry) for entry in single]
        if rest := sum(f.entries.size for f in own if f.entries.size > 1):
            names = [*names[:2], f"some of {rest + len(names[2:]):,} entries"]
        if names and words:
            row.notes.append(f"{words}: {listed(names, 3)}")
        return sum(f.entries.size for f in own)

    row.wrong = entries(Verdict.WRONG, "WRONG", singly=True)
    row.agree += entries(Verdict.AGREES, "")
    row.kinks = entries(Verdict.KINK, "at a kink")
    row.no_slope = entries(Verdict.NO_SLOPE, "no finite slope")
    row.blurred = entries(Verdict.BLURRED, blurred)
    if missing := int(np.count_nonzero(~np.isfinite(variable.x))):
        row.notes.append(f"{missing:,} not finite")
    if variable.held.any() and findings:
        row.notes.append("the padding row is left out")
    if not row.reached:
        row.notes.append("never reached")
