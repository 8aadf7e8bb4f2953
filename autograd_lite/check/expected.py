"""Judging the user's own gradients: by backward if differences confirm it, else by them alone."""

from contextlib import suppress
from types import EllipsisType

import numpy as np

from ..core.arrays import to_array
from ..core.complexes import is_complex, side_by_side
from ..core.graph import Array
from ..core.tensor import Tensor, values_of
from ..core.trees import Tree, branches, leaves
from ..wording import entry_name, listed
from . import numerical
from .channels import uneven
from .differences import AGREES, DIFFERS, RATIO, Verdict, central
from .lines import SOLVER_RTOL, Line, Target
from .mistakes import Truth, shape_mistake, value_mistake
from .report import GradientError, Report, Row, apart
from .subject import Variable
from .survey import Finding, each_entry, largest_kink, wrong
from .trial import ByDifferences, Trial, precision

MOST_DISPUTES = 16  # entries of one array that the differences look into
SAMPLE = 12  # entries from which differences tell what the mistake is
_UNSEEN = "cannot be confirmed: it is lost in the result's rounding. Check at other values."
_AT_KINKS = "Where your gradient is at a kink, it cannot be judged. Check at other values too."
_BESIDE_KINKS = (
    " There is a kink here. To rule out your choice of slope at it, check at other values."
)
_TOO_FINE = (
    "No mistake was found, but differences confirm your gradient only to {miss:.1e}, and not to "
    "rtol={rtol:g}.\nRaise rtol, or let the engine follow the function, which gives all digits: "
    "X @ W for X.dot(W), and no float() or np.zeros."
)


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


def compare(
    trial: Trial, forms: list[Array], rtol: float | None, report: Report
) -> GradientError | None:
    """Add a row for each variable that is not left out."""
    variables, given = trial.variables, [x for x in forms if x is not None and x is not ...]
    eps = max(map(precision, [*given, *variables]))  # in which the user's gradients were computed
    for variable, form in zip(variables, forms, strict=True):
        variable.held |= form is ...
    is_tracked = trial.subject.kind is Tensor
    broken = numerical.compare(trial, Report()) if is_tracked else None
    lines = [broken.message] if broken and broken.culprits else []
    rtol = trial.rtol = rtol or max(DIFFERS, 100 * eps, SOLVER_RTOL * trial.subject.calls_solver)
    rival, surveys = ByDifferences(trial.subject, forms, max(rtol, AGREES), 16 * eps), None
    if broken or not is_tracked:
        report.notes.append(
            "The engine cannot follow the function here, so differences alone judge."
        )
        trial, surveys = rival, numerical.surveys_of(rival)
    findings: list[Finding] = []
    for k, (variable, form) in enumerate(zip(variables, forms, strict=True)):
        if form is ...:
            continue
        target = Target(trial, k)
        how = (
            "against backward" if form is not None and form.shape == variable.shape else "no entry"
        )
        row = Row(variable.name, variable.shape, 1, how, trial.reaches(k))
        if form is None:
            row.notes.append("missing")
            fault = "is missing (None). Does its function end with a return? `...` leaves one out."
        elif form.shape != variable.shape:
            row.notes.append("wrong shape")
            fault = shape_mistake(form, _truth(target, max(DIFFERS, 8 * eps))) + "."
        else:
            own = surveys[k] if surveys else _disputes(target, Target(rival, k), eps, row)
            row = numerical.row_of(trial, k, own) if surveys else row
            fault = _fault(target, form, eps, wrong(own)[0].entries[0], row) if wrong(own) else ""
            fault = fault or _UNSEEN * bool(surveys and _is_unseen(target, own))
            findings += own
        report.rows.append(row)
        lines += [f"{variable.name}: your gradient {fault}"] * bool(fault)
    if left_out := [v.name for v, form in zip(variables, forms, strict=True) if form is ...]:
        report.notes.append(f"Left out: {', '.join(left_out)}.")
    if lines and len(shapes := trial.recording.shapes) > 1:
        lines.append(
            f"The function returns results of shapes {listed(list(map(str, shapes)))}, and the "
            "check is of their sum. If one of them is the loss, return that alone."
        )
    if any(f.verdict == Verdict.KINK and Verdict.WRONG in f.estimate.verdict for f in findings):
        report.notes.append(_AT_KINKS)
        if not lines and not any(row.agree for row in report.rows):
            lines.append(f"gradcheck compared nothing. {report.notes.pop()}")
    if not lines and surveys and rtol < AGREES and (miss := _least_miss(rival, eps)) > rtol:
        lines.append(_TOO_FINE.format(miss=min(miss, AGREES), rtol=rtol))
    culprits = broken.culprits if broken else ()
    return GradientError("\n".join(lines), report, culprits) if lines else None


def _disputes(target: Target, rival: Target, eps: float, row: Row) -> list[Finding]:
    """Fill `row`. Give findings for entries at which `rival`, the user's, differs from backward."""
    trial, claimed, form = target.trial, target.claimed[0], rival.claimed[0]
    eps, sizes = max(eps, trial.eps), np.nan_to_num(abs(claimed), posinf=0)
    tolerance = target.leeway[0] + 100 * eps * sizes + 16 * eps * sizes.max(initial=0)
    misses = np.nan_to_num(np.where(form == claimed, 0, abs(form - claimed)), nan=np.inf)
    if (misses > tolerance).any():
        tolerance = tolerance + trial.slack[target.number][0] * (eps / trial.eps)
    row.error = misses.max(initial=0) / (sizes.max(initial=0) or 1)
    disputed, findings = np.flatnonzero(misses > tolerance), []
    row.agree = form.size - disputed.size
    for entry in _least_like_kinks(target, form, disputed)[:MOST_DISPUTES, None]:
        findings += each_entry(rival, entry)
        if findings[-1].verdict != Verdict.KINK:  # backward has more digits than differences
            findings[-1].verdict, row.wrong = Verdict.WRONG, disputed.size
            row.notes.append(f"{disputed.size:,} WRONG")
            return findings
    row.kinks = disputed.size
    row.notes += [f"{row.kinks:,} at kinks"] * bool(row.kinks)
    return findings


def _least_like_kinks(target: Target, form: Array, entries: Array) -> Array:
    """`entries`, by how far `form` lies outside the gradients that backward gives nearby."""
    trial, k, seen = target.trial, target.number, [target.claimed[0]]
    for seed in range(3 if entries.size > 1 else 0):
        shift = 1e-12 * np.where(target.x, abs(target.x), target.typical) * uneven(form.size, seed)
        for x in (target.x + shift, target.x - shift):
            seen.append(trial.backward_at({k: x}, trial.seeds)[0][k])
    outside = np.maximum(np.fmin.reduce(seen) - form, form - np.fmax.reduce(seen))
    return entries[np.argsort(-np.nan_to_num(outside[entries], nan=np.inf), kind="stable")]


def _truth(target: Target, rtol: float, first: int = 0) -> Truth:
    """The true gradient: all of backward's, or a sample by differences that has `first` in it."""
    entries = np.flatnonzero(target.free)
    values, errors = target.claimed[0, entries], np.zeros(entries.size)
    if isinstance(target.trial, ByDifferences):
        mixed = np.random.default_rng(0).permutation(entries)
        mixed = mixed[np.argsort(target.claimed[0, mixed] == 0, kind="stable")]  # zeros last
        entries = np.intersect1d(entries, [first, *mixed[:SAMPLE], *mixed[-SAMPLE:]])
        values, errors = np.reshape([_slope(target, int(x)) for x in entries], (-1, 2)).T
    entries, values, errors = (x[np.isfinite(values)] for x in (entries, values, errors))
    errors = errors + rtol * (abs(values) + abs(values).max(initial=0)) + 1e-300
    return Truth(target.variable, entries, values, errors)


def _slope(target: Target, entry: int) -> tuple[float, float]:
    """With its error, at the better of a few steps."""
    line, best = Line(target, np.array([entry])), (np.nan, np.inf)
    for step in line.first_steps:
        (slope, bend, rounding), finer = central(line, step), central(line, step / RATIO)[0]
        error = abs(bend) + rounding + 2 * abs(slope - finer) + 8 * target.trial.noise / step
        best = min(best, (slope[0], error[0]), key=lambda pair: pair[1])
    return best


def _fault(target: Target, form: Array, eps: float, entry: int, row: Row) -> str:
    """What is off in `form`, which is wrong at `entry`."""
    name = target.variable.name
    truth = _truth(target, max(min(DIFFERS, row.error / 1000), 8 * eps), entry)
    at, misses = truth.entries == entry, abs(form.ravel()[truth.entries] - truth.values)
    true, advice = truth.values[at][0] if at.any() else np.nan, ""
    if not target.trial.change({target.number: target.x + uneven(form.size) / 100}).any():
        mistake = f"is not zero, but the result does not change with {name}"
        advice = " Does the function use the value that it is given?"
    elif (misses[at] <= 4 * truth.errors[at]).all():  # then any mistake would seem to fit
        mistake, advice = "is wrong", " There may be a kink or a pole: check at other values too."
    elif not (mistake := value_mistake(form.astype(float), truth)):
        off, known = np.count_nonzero(misses > truth.errors), misses.size
        mistake = "is wrong" + f" in {off:,} of {known:,} entries" * (1 < known == form.size)
        if misses.max() < 1e-3 * abs(truth.values).max() and off > known / 4:
            advice = " That is close. If yours ignores a clip on purpose, set rtol."
    if largest_kink(Line(target, np.array([entry]))):
        advice += _BESIDE_KINKS
    place, pair = entry_name(name, form.shape, entry), apart(float(form.flat[entry]), true)
    other = pair[1] if at.any() else "is not finite"
    return f"{mistake}. At {place} yours is {pair[0]}, and the true one {other}.{advice}"


def _is_unseen(target: Target, findings: list[Finding]) -> bool:
    """With no graph to fall back on, differences that confirm too little must not pass."""
    trial = target.trial
    least = np.linalg.norm(target.claimed) / 100 + max(1e-5, 1e4 * trial.eps) * trial.largest[0]
    miss = max((f.miss for f in findings if f.verdict == Verdict.BLURRED), default=0)
    if not miss > least:
        return False
    # At a minimum the gradient is all rounding, so the slope nearby has to give the scale.
    shift = np.where(target.x, target.x, target.typical) * uneven(target.x.size) / 100
    rise = np.nan_to_num(abs(trial.change({target.number: target.x + shift})), posinf=0)
    return bool(miss * np.linalg.norm(shift) >= AGREES * rise[0])


def _least_miss(trial: Trial, eps: float) -> float:
    """How closely the finest differences agree with the claims, as a share of an array's largest.

    Long double gives them three more digits, where the machine and the function let it.
    """
    worst, steps = 0.0, 0.5 ** np.arange(2, 22)[:, None]
    for k, (variable, (claimed,)) in enumerate(zip(trial.variables, trial.claimed, strict=True)):
        ways, best = uneven(3 * claimed.size).reshape(3, -1) * ~variable.held, np.inf
        for x in (variable.x, variable.x.astype(np.longdouble)):
            with suppress(TypeError):  # np.linalg takes no long double
                ends = [trial.change({k: x + h * way}) for h in [*steps, *-steps] for way in ways]
                ahead, behind = np.reshape(ends, (2, len(steps), -1))
                misses = (ahead - behind) / (2 * steps) - ways @ claimed
                for power in range(1, 6):  # each pass takes a power of the step out of the error
                    misses = misses[1:] + np.diff(misses, axis=0) / (4**power - 1)
                    best = np.fmin.reduce(abs(misses).max(axis=1), initial=best)
        if best > 100 * eps * trial.largest[0]:
            worst = max(worst, best / abs(claimed).max())
    return worst
