"""Comparing backward with finite differences, and saying what is wrong if they differ."""

import numpy as np

from ..core.graph import Node
from ..source import place_of
from ..wording import entry_name, listed
from .blame import Culprit, recheck, recheck_second_order
from .differences import Verdict
from .isolation import name_of
from .lines import Target
from .progress import counted
from .quick import confirm
from .report import GradientError, Report, Row, against
from .reruns import leak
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
        target = Target(trial, k)
        found = [] if small else confirm(target, scatter)
        surveys.append(found or survey(target, ENTRIES_SINGLY_UP_TO if small else SMALL_GROUP))
    return surveys


def compare(trial: Trial, report: Report) -> GradientError | None:
    """Add a row for each variable."""
    surveys = surveys_of(trial) if trial.seeds else [[] for _ in trial.variables]
    findings = [finding for findings in surveys for finding in findings]
    # What the differences leave in doubt, the check of each operation can still settle. The user's
    # own always get it, since a rule may be wrong in tiny entries only, or ignore a `g` that is 1.
    doubt = any(f.verdict != Verdict.AGREES for f in findings)
    culprits, kinks = recheck(trial, bool(wrong(findings)), doubt) if findings else ([], [])
    if trial.first and wrong(findings):
        culprits += recheck_second_order(trial.first)
    for f in wrong(findings) if kinks and not culprits else ():
        # At the edge of the domain, the other side of a kink cannot be seen.
        if f.estimate.one_sided[f.channel] and np.isfinite(f.backward) and not leak(f):
            f.verdict = Verdict.KINK
    report.rows += [row_of(trial, k, own) for k, own in enumerate(surveys)]
    worst = {k: wrong(own)[0] for k, own in enumerate(surveys) if wrong(own)}
    if not culprits and not worst:
        return None
    names = dict.fromkeys(name_of(culprit.node) for culprit in culprits)
    return GradientError(_explanation(trial, worst, culprits, kinks), report, list(names))


def _explanation(
    trial: Trial, worst: dict[int, Finding], culprits: list[Culprit], kinks: list[Node]
) -> str:
    """A line for each cause. `worst` has an entry of each variable whose gradient is wrong."""

    def effect(numbers: list[int]) -> str:
        text = f"Affects {listed([trial.variables[k].name for k in numbers])}."
        seen = max((worst[k] for k in numbers if k in worst), key=lambda f: f.miss, default=None)
        if seen is None:
            return text
        values = against(seen.backward, seen.numerical)
        return f"{text} Worst entry {_derivative_name(seen)}: {values}."

    lines, explained = [], set()
    for culprit in culprits:
        pairs = zip(trial.recording.nodes, (trial.first or trial).recording.nodes, strict=True)
        numbers = [k for k, nodes in enumerate(pairs) if culprit.upstream.intersection(nodes)]
        seen = [k for k in numbers if k in worst]
        explained.update(seen)
        local = f" Worst entry, at its {culprit.example}." if culprit.example and not seen else ""
        lines.append(f"{culprit} {effect(seen or numbers)}{local}")
    causes: dict[str, list[int]] = {}
    for k in worst:
        if k not in explained:
            causes.setdefault(_cause(trial, k, worst[k], kinks), []).append(k)
    lines += [f"{cause} {effect(numbers)}" for cause, numbers in causes.items()]
    return "\n".join(dict.fromkeys(lines))


def _cause(trial: Trial, number: int, worst: Finding, kinks: list[Node]) -> str:
    """Why a gradient is wrong although every rule is right."""
    lost = "Look for .data, .item(), .detach() or no_grad on the way."
    if node := leak(worst):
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
    if trial.subject.calls_solver:
        return "The solver's slopes are off. Tighten its tolerance, and check its function alone."
    if kinks:
        places = listed(list(dict.fromkeys(f"`{name_of(n)}` ({place_of(n)})" for n in kinks)), 4)
        return (
            f"Each rule is right, but the slopes chosen at the kinks of {places} combine to one "
            "that is not between the function's one-sided slopes. Check another point."
        )
    return "Backward differs from the numerical derivative, though each rule is right by itself."


def _derivative_name(finding: Finding) -> str:
    """Such as `W[1,0]`, or `∂f[2]/∂W[1,0]` if there are several results."""
    trial, variable = finding.line.trial, finding.line.target.variable
    name = entry_name(variable.name, variable.shape, finding.entries[0])
    members, shapes = trial.channels.members[finding.channel], trial.recording.shapes
    if trial.first is None and trial.recording.flat.size == 1:
        return name
    if members.size > 1 or trial.channels.weights[members[0]] != 1:
        return f"{name} (results combined)"
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    part = int(np.searchsorted(ends, members[0], side="right"))
    flat = members[0] - (ends[part - 1] if part else 0)
    if first := trial.first:
        return f"∂²f/∂{entry_name(first.variables[part].name, shapes[part], flat)}∂{name}"
    return f"∂{entry_name(f'f[{part}]' if len(shapes) > 1 else 'f', shapes[part], flat)}/∂{name}"


def row_of(trial: Trial, number: int, findings: list[Finding]) -> Row:
    """The findings counted, with notes on the entries that do not simply agree."""
    variable, reached = trial.variables[number], (trial.first or trial).reaches(number)
    method = "each entry" if _is_small(trial) else "random directions"
    row = Row(variable.name, variable.shape, 2 if trial.first else 1, method, reached)

    def count(verdict: Verdict, words: str, singly: bool = False) -> int:
        own = [f for f in findings if f.verdict == verdict and (f.entries.size == 1 or not singly)]
        single = sorted(f.entries[0] for f in own if f.entries.size == 1)
        names = [entry_name(variable.name, variable.shape, entry) for entry in single]
        if rest := sum(f.entries.size for f in own if f.entries.size > 1):
            names = [*names[:2], f"some of {rest + len(names[2:]):,} entries"]
        if names and words:
            row.notes.append(f"{words}: {listed(names, 3)}")
        return sum(f.entries.size for f in own)

    instead = "" if isinstance(trial, ByDifferences) else "checked by operation, as "
    row.wrong = count(Verdict.WRONG, "WRONG", singly=True)
    row.agree = count(Verdict.AGREES, "")
    row.kinks = count(Verdict.KINK, "at a kink")
    row.no_slope = count(Verdict.NO_SLOPE, "no finite slope")
    row.blurred = count(Verdict.BLURRED, f"{instead}differences are too coarse")
    if missing := int(np.count_nonzero(~np.isfinite(variable.x))):
        row.notes.append(f"{missing:,} not finite")
    if variable.held.any() and findings:
        row.notes.append("the padding row is left out")
    if not reached:
        row.notes.append("never reached")
    settled = row.agree + row.kinks + row.blurred + row.no_slope + row.wrong
    if row.wrong and (rest := np.count_nonzero(np.isfinite(variable.x) & ~variable.held) - settled):
        row.notes.append(f"{rest:,} more not settled")
    compared = [f for f in findings if f.verdict == Verdict.AGREES] + wrong(findings)
    if largest := max((np.fmax(abs(f.backward), abs(f.numerical)) for f in compared), default=0):
        row.error = max(f.miss for f in compared) / largest
    return row
