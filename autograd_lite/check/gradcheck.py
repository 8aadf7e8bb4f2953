"""`gradcheck`: the order of the checks, and the cases in which there is nothing to check."""

from __future__ import annotations

from contextlib import nullcontext, suppress

import numpy as np

from ..core.graph import Array, Function
from ..core.trees import Tree
from ..wording import listed
from . import expected as closed
from . import numerical
from .arguments import subject_of
from .blame import misshapen
from .differences import AGREES, EPS
from .guards import Unguarded
from .isolation import name_of
from .report import CannotCheck, GradientError, Report
from .subject import Subject
from .trial import Trial


def gradcheck(
    f: Function,
    *args: object,
    wrt: object = None,
    expected: object = ...,
    order: int = 1,
    rtol: float | None = None,
) -> Report:
    """Check the gradient of `f(*args)`. Return a report, or raise `GradientError` with the cause.

    The float arrays, numbers and tensors in `args` vary, also inside lists, tuples and dicts;
    or, if `wrt` is given, those tensors or that Module's parameters. Backward is compared with
    finite differences. `expected` is a list of your own gradients to judge, in which `...` leaves
    one out; then `f` may be any NumPy code. A gradient passes within one part in a million, or
    within `rtol`. `order=2` checks second derivatives too. All of it runs in float64, and leaves
    tensors and modules as they were.

        ag.gradcheck(lambda W: np.sum(np.tanh(X @ W)), W0)
        ag.gradcheck(lambda: ag.nn.mse(net(X), y), wrt=net)
    """
    __tracebackhide__ = True
    if order not in (1, 2):
        raise ValueError(
            f"order must be 1 or 2, not {order!r}. For a third derivative, check ag.grad(f)."
        )
    least = AGREES if expected is ... else EPS  # differences have fewer digits than formulas
    if rtol is not None and not least <= rtol < 1:
        raise ValueError(f"rtol must be from {AGREES:g} to 1, or less with expected=, not {rtol}.")
    subject, layout = subject_of(f, args, wrt)
    report = Report()
    if names := [v.name for v in subject.variables if v.dtype.kind == "c"]:
        report.notes.append(f"The last axis of {listed(names)} has the real and imaginary parts.")
    with subject.borrowed():
        error = _check(subject, layout, expected, order, rtol, report)
    if error is not None:  # raised here, so that its traceback ends in the caller's code
        raise error
    return report


def _check(
    subject: Subject, layout: Tree, expected: object, order: int, rtol: float | None, report: Report
) -> GradientError | None:
    if not any(variable.x.size for variable in subject.variables):
        return CannotCheck(
            "gradcheck compared nothing: there are no float values to vary.\nPass float arguments "
            "(np.array([1.0, 2.0]), not [1, 2]), or wrt= with the tensors or Module that f uses."
        )
    forms = None if expected is ... else closed.closed_forms(expected, layout, subject.variables)
    if forms is not None and all(form is ... for form in forms):
        return CannotCheck(
            "gradcheck compared nothing: expected leaves out every gradient.\n"
            "Give at least one, or omit expected to check backward against finite differences."
        )
    # The user's own gradients were computed with other dropout masks than any that we could hold.
    subject.replays_draws = forms is None
    trial = Trial(subject, rtol=rtol) if forms is None else _as_homework(subject, order)
    if error := _unfit(trial):
        return error
    if forms is None:
        error = numerical.compare(trial, report)
    else:
        error = closed.compare(trial, forms, rtol, report)
    # A few calls of a random function may agree by chance, so any doubt calls for more.
    clean = not error and all(row.agree == np.prod(row.shape) for row in report.rows)
    if not trial.is_repeatable(1 if clean else 20):
        return CannotCheck(_RANDOM)
    error = error or _vacuous(trial, report)
    if order == 2 and not error:
        error = numerical.compare(Trial(subject.gradient(), rtol=trial.rtol), report, first=trial)
    if forms is not None and order == 1:
        with suppress(Exception):  # the function may be one for tensors only
            if error and not error.culprits and not rtol:
                error = _without_guards(trial, forms, error, report)
            subject.kind = np.ndarray
            subject.outputs({})  # so that `net.W = W` in the function leaves an array there
    return error


def _as_homework(subject: Subject, order: int) -> Trial:
    """On tensors if the function takes them, and otherwise on plain arrays."""
    with suppress(Exception) if order == 1 else nullcontext():  # order 2 needs a graph
        return Trial(subject, summed=True)
    subject.kind = np.ndarray
    return Trial(subject, summed=True)


def _without_guards(
    trial: Trial, forms: list[Array], error: GradientError, report: Report
) -> GradientError | None:
    """The verdict on `log(p)` in place of `log(p + 1e-10)`, unless that finds more faults."""
    trial.subject.kind = Unguarded
    bare, other = Trial(trial.subject, summed=True), Report(notes=[_UNGUARDED])
    if np.array_equal(bare.recording.flat, trial.recording.flat) or _unfit(bare):
        return error
    second = closed.compare(bare, forms, None, other)
    if sum(row.wrong > 0 for row in other.rows) > sum(row.wrong > 0 for row in report.rows):
        return error
    vars(report).update(vars(other))
    return second


_UNGUARDED = "The tiny constant in log(p + constant) was taken to be zero."
_RANDOM = (
    "The function is random, or keeps state: two calls with the same values gave different "
    "results.\nSwitch dropout off with net.eval(), or seed the generator inside the function."
)


def _unfit(trial: Trial) -> GradientError | None:
    """Why the comparison cannot start."""
    flat = trial.recording.flat
    if not flat.size:
        return CannotCheck("gradcheck compared nothing: the function returned no float values.")
    if not trial.is_repeatable(2):
        return CannotCheck(_RANDOM)
    if np.isnan(flat).any() or not trial.seeds:
        return CannotCheck(
            "gradcheck compared nothing: the function's result is not finite at these values.\n"
            "To see why, run it and its backward() inside `with ag.find_nan():`."
        )
    try:
        trial.claimed  # noqa: B018
    except ValueError:
        if (culprit := misshapen(trial)) is None:
            raise
        return GradientError(str(culprit), culprits=[name_of(culprit.node)])
    return None


def _vacuous(trial: Trial, report: Report) -> GradientError | None:
    """Note what was left out, and object if that was everything."""
    if infinite := np.count_nonzero(np.isinf(trial.recording.flat)):
        report.notes.append(f"Left out: {infinite:,} infinite results.")
    if report.unreached:
        report.notes.append(f"The result never reaches {listed(report.unreached, 50)}.")
    if any(row.reached and row.agree + row.kinks + row.blurred for row in report.rows):
        return None
    report.passed = False
    why = "no entry has a finite slope here. Check at another point"
    if not any(row.reached for row in report.rows):
        why = "the result depends on none of the checked values. Compute it inside the function"
    return CannotCheck(f"gradcheck compared nothing: {why}.", report)
