"""Comparing backward with the user's closed-form gradients. Differences settle any dispute."""

from __future__ import annotations

import dataclasses
from types import EllipsisType

import numpy as np

from ..core.arrays import to_array
from ..core.complexes import is_complex, side_by_side
from ..core.graph import Array
from ..core.tensor import values_of
from ..core.trees import Tree, branches, leaves
from ..wording import entry_name, number
from .blame import recheck
from .channels import uneven
from .differences import Verdict
from .numerical import failure, tally
from .patterns import pattern
from .report import GradientError, Report, Row, apart
from .subject import Variable
from .survey import Finding, Target, each_entry, worst_of
from .trial import Trial, precision

MOST_DISPUTES = 16  # entries of one array that the differences look into


def closed_forms(expected: object, layout: Tree, variables: list[Variable]) -> list[Array]:
    """`expected` in the order of `variables`. It is a flat list, or is shaped like `layout`.

    A gradient that is left out is `...`, and one that is missing is None.
    """
    for tree, given in [(variables, expected), (layout, expected), (layout, [expected])]:
        if (pairs := _paired(tree, given)) is not None:
            return [_form(pairs[variable], variable) for variable in variables]
    names = ", ".join(variable.name for variable in variables)
    raise ValueError(
        f"expected needs a gradient for each of the {len(variables)} checked arrays: {names}.\n"
        "Give them as a list in that order, with ... for one to leave out, or choose with wrt=."
    )


def _form(given: Array, variable: Variable) -> Array | EllipsisType | None:
    if given is None or given is ...:
        return given
    is_objects = isinstance(given, np.ndarray) and given.dtype == object
    if is_objects and any(x is None for x in np.ravel(given)):
        return None  # from np.array(my_gradient(x)), where my_gradient lacks its return
    form = to_array(values_of(given))
    return side_by_side(form + 0j if is_complex(variable) else form)


def _paired(tree: Tree, given: object) -> dict[Variable, object] | None:
    """What `given` holds for each variable in `tree`. None if their structures differ."""
    if isinstance(tree, Variable):
        has_gaps = isinstance(given, list | tuple) and any(x is None or x is ... for x in given)
        return None if has_gaps or isinstance(given, dict) else {tree: given}
    if given is None or given is ... or tree is None:
        return {variable: given for variable in leaves(tree) if variable}
    if not isinstance(given, dict if isinstance(tree, dict) else list | tuple):
        return None
    ours, theirs = dict(branches(tree)), dict(branches(given))
    # A dict may leave out the keys under which nothing varies.
    wanted = {key for key in ours if any(leaves(ours[key])) or not isinstance(tree, dict)}
    if not wanted <= theirs.keys() <= ours.keys():
        return None
    parts = [_paired(ours[key], own) for key, own in theirs.items()]
    return None if None in parts else {v: x for part in parts if part for v, x in part.items()}


def compare(trial: Trial, forms: list[Array], report: Report) -> GradientError | None:
    """Add a row for each variable that is not left out."""
    lines: list[str] = []
    refuted: list[list[Finding]] = [[] for _ in forms]
    for k, (variable, form) in enumerate(zip(trial.variables, forms, strict=True)):
        if form is not ...:
            row = Row(variable.name, variable.shape, 1, "against expected", trial.reaches(k))
            report.rows.append(row)
            if form is None:
                row.notes.append("missing")
                lines.append(
                    f"{variable.name}: the expected gradient is missing (None). Does the function "
                    "that computes it end with a return? To leave it out, write ... in its place."
                )
            elif form.shape != variable.shape:
                lines.append(_misshapen(trial, k, form))
            elif line := _compare_one(trial, k, form, row, refuted[k]):
                lines.append(line)
    if left_out := [v.name for v, form in zip(trial.variables, forms, strict=True) if form is ...]:
        report.notes.append(f"Left out: {', '.join(left_out)}.")
    if not lines:
        return None
    report.passed, culprits = False, []
    if any(refuted):
        error = failure(trial, report, refuted, *recheck(trial, worst_of(refuted)))
        lines, culprits = [*lines, str(error).partition("\n\n")[0]], error.culprits
    return GradientError("\n".join(lines), report, culprits)


def _misshapen(trial: Trial, k: int, form: Array) -> str:
    variable = trial.variables[k]
    text = f"{variable.name} has shape {variable.shape}, but expected has shape {form.shape}"
    claimed = trial.claimed[k].reshape(variable.shape)
    if form.ndim > 1 and form.mT.shape == variable.shape:
        same = abs(form.mT - claimed).max() <= 1e-4 * abs(claimed).max()
        text += f": it {'is' if same else 'looks like'} the transpose"
    return text + "."


def _compare_one(trial: Trial, k: int, form: Array, row: Row, refuted: list[Finding]) -> str:
    """Fill `row`, and `refuted` with the entries at which backward is the one that is wrong."""
    variable, claimed = trial.variables[k], trial.claimed[k][0]
    eps = max(precision(form), precision(variable), trial.eps)
    form = form.astype(float).ravel()
    sizes = np.nan_to_num(abs(claimed), posinf=0)
    tolerance = max(1e-8, 100 * eps) * sizes + 16 * eps * sizes.max(initial=0)
    misses = np.nan_to_num(np.where(form == claimed, 0, abs(form - claimed)), nan=np.inf)
    if (misses > tolerance).any():
        tolerance = tolerance + trial.slack[k][0] * (eps / trial.eps)
    row.error = misses.max(initial=0) / (sizes.max(initial=0) or 1)
    disputed = np.flatnonzero(misses > tolerance)
    row.agree = form.size - disputed.size

    target, findings, line = trial.target(k), [], ""
    heard = _least_like_kinks(target, form, disputed)[:MOST_DISPUTES]
    rival = dataclasses.replace(target, claimed=form[None], claimed_at=lambda x, channel: form)
    for entry in heard:
        (ours,), (theirs,) = (each_entry(t, np.array([entry])) for t in (target, rival))
        findings.append(ours)
        if ours.verdict == theirs.verdict == Verdict.KINK:  # either slope is a fair choice
            continue
        if ours.verdict == Verdict.WRONG:
            refuted.append(ours)
        findings[-1] = dataclasses.replace(ours)
        findings[-1].verdict = Verdict.WRONG
        line = _ruling(variable, claimed, form, tolerance, ours, theirs)
        break
    tally(row, variable, findings)
    if line:
        row.wrong = disputed.size
        row.notes.append(f"{disputed.size:,} differ in all")
    elif disputed.size > row.kinks:
        row.kinks = disputed.size
        row.notes.append(f"{disputed.size:,} at kinks in all")
    return line


def _least_like_kinks(target: Target, form: Array, entries: Array) -> Array:
    """`entries`, by how far `form` lies outside the gradients that backward gives nearby."""
    seen = [target.claimed[0]]
    for seed in range(3 if entries.size > 1 else 0):
        shift = 1e-12 * np.where(target.x, abs(target.x), target.typical) * uneven(form.size, seed)
        seen += [target.claimed_at(target.x + sign * shift, 0) for sign in (1, -1)]
    outside = np.maximum(np.fmin.reduce(seen) - form, form - np.fmax.reduce(seen))
    return entries[np.argsort(-np.nan_to_num(outside[entries], nan=np.inf), kind="stable")]


def _ruling(
    variable: Variable,
    claimed: Array,
    form: Array,
    tolerance: Array,
    ours: Finding,
    theirs: Finding,
) -> str:
    entry = ours.entries[0]
    sides = {
        (False, True): "agree with backward, so expected is wrong",
        (True, False): "agree with expected, so backward is wrong",
        (True, True): "agree with neither",
        (False, False): "cannot tell which is right",
    }
    side = sides[ours.verdict == Verdict.WRONG, theirs.verdict == Verdict.WRONG]

    def fits(gradient: Array) -> bool:
        return bool((abs(gradient - claimed) <= 100 * tolerance).all())

    relation = None
    if ours.verdict != Verdict.WRONG and np.isfinite(claimed[entry]):
        worst = form[entry], claimed[entry]
        relation = pattern(form[None], variable.shape, worst, fits, "backward's gradient")
    backward, expected = apart(claimed[entry], form[entry])
    digits = len(max(backward, expected, key=len).partition("e")[0].lstrip("−0.").replace(".", ""))
    return (
        f"{variable.name}: expected {relation or 'differs from backward'}. "
        f"The finite differences {side}. "
        f"Worst entry {entry_name(variable.name, variable.shape, entry)}: backward {backward}, "
        f"expected {expected}, differences {number(ours.numerical, max(digits, 3))}."
    )
