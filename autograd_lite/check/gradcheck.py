"""`gradcheck`: the order of the checks, and the cases in which there is nothing to check."""

from contextlib import nullcontext, suppress

import numpy as np

from ..core.graph import Array, Function
from ..wording import listed
from . import expected as closed
from . import numerical
from .arguments import subject_of
from .blame import insisting_on_shapes
from .differences import AGREES
from .guards import unguarded
from .report import CannotCheck, GradientError, Report
from .subject import Subject
from .trial import EPS, Trial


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
    subject, layout = subject_of(f, args, wrt, has_expected=expected is not ...)
    if not any(variable.x.size for variable in subject.variables):
        raise CannotCheck(
            "gradcheck compared nothing: there are no float values to vary.\nPass float arguments "
            "(np.array([1.0, 2.0]), not [1, 2]), or wrt= with the tensors or Module that f uses."
        )
    forms = None if expected is ... else closed.closed_forms(expected, layout, subject.variables)
    if forms is not None and all(form is ... for form in forms):
        raise CannotCheck(
            "gradcheck compared nothing: expected leaves out every gradient.\n"
            "Give at least one, or omit expected to check backward against finite differences."
        )
    try:
        with subject.borrowed():
            return _check(subject, forms, order, rtol)
    except GradientError as error:  # raised anew, so that its traceback ends in the caller's code
        raise error.with_traceback(None) from None


def _check(subject: Subject, forms: list[Array] | None, order: int, rtol: float | None) -> Report:
    subject.is_homework = forms is not None
    trial = Trial(subject, rtol) if forms is None else _as_homework(subject, order)
    _require_fit(trial)
    report = Report()
    if names := [v.name for v in subject.variables if v.dtype.kind == "c"]:
        report.notes.append(f"The last axis of {listed(names)} has the real and imaginary parts.")
    if forms is None:
        error = numerical.compare(trial, report)
    else:
        error = closed.compare(trial, forms, rtol, report)
    # A few calls of a random function may agree by chance, so any doubt calls for more.
    clean = not error and all(row.agree == np.prod(row.shape) for row in report.rows)
    if not trial.is_repeatable(1 if clean else 20):
        raise CannotCheck(_RANDOM)
    # A guard may also be all that keeps a gradient from agreeing to twelve digits.
    may_be_guard = (rtol or 1) < AGREES or any(row.wrong for row in report.rows)
    if forms and error and not error.culprits and may_be_guard:
        with suppress(Exception):  # a copy of the function may fail in any way
            error, report = _without_guards(trial, forms, error, report)
    if forms and order == 1:
        with suppress(Exception):  # the function may be one for tensors only
            subject.kind = np.ndarray
            subject.outputs({})  # so that `net.W = W` in the function leaves an array there
    if error:
        raise error
    _note_gaps(trial, report)
    if order == 2 and (error := numerical.compare(trial.second_order(rtol), report)):
        raise error
    return report


def _as_homework(subject: Subject, order: int = 1) -> Trial:
    """On tensors if the function takes them, and otherwise on plain arrays."""
    with suppress(Exception) if order == 1 else nullcontext():  # order 2 needs a graph
        return Trial(subject)
    subject.kind = np.ndarray
    return Trial(subject)


def _without_guards(
    trial: Trial, forms: list[Array], error: GradientError, report: Report
) -> tuple[GradientError | None, Report]:
    """The verdict on `log(p)` in place of `log(p + 1e-10)`, unless that finds more faults."""
    subject, doubt = unguarded(trial.subject)
    if subject is not None:
        bare, other = _as_homework(subject), Report(notes=[_UNGUARDED])
        second = closed.compare(bare, forms, trial.rtol, other)
        if second is None or "is wrong" not in second.message:  # so each mistake has been named
            return second, other
        if sum(row.wrong > 0 for row in other.rows) < sum(row.wrong > 0 for row in report.rows):
            error, report = second, other
    return GradientError(error.message + _DOUBT * doubt, report), report


_UNGUARDED = "The tiny constant that guards the logarithm was taken to be zero."
_DOUBT = (
    "\nA tiny constant may matter at these values, like the guard in log(p + 1e-10). If your "
    "gradient leaves one out, that is the likely cause: check at smaller weights, or without it."
)
_RANDOM = (
    "The function is random, or keeps state: two calls with the same values gave different "
    "results.\nSwitch dropout off with net.eval(), or seed the generator inside the function."
)


def _require_fit(trial: Trial) -> None:
    """Say why the comparison cannot start."""
    flat = trial.recording.flat
    if not flat.size:
        raise CannotCheck("gradcheck compared nothing: the function returned no float values.")
    if not trial.is_repeatable(2):
        raise CannotCheck(_RANDOM)
    if np.isnan(flat).any() or not trial.seeds:
        raise CannotCheck(
            "gradcheck compared nothing: the function's result is not finite at these values.\n"
            "To see why, run it and its backward() inside `with ag.find_nan():`."
        )
    try:
        trial.claimed  # noqa: B018
    except ValueError:
        trial.recording.backward(trial.channels.weights, insisting_on_shapes)
        raise


def _note_gaps(trial: Trial, report: Report) -> None:
    """Note what was left out, and object if that was everything."""
    if trial.subject.calls_solver:
        report.notes.append("The check allows for the error of the solver.")
    if infinite := np.count_nonzero(np.isinf(trial.recording.flat)):
        report.notes.append(f"Left out: {infinite:,} infinite results.")
    if report.unreached:
        report.notes.append(f"The result never reaches {listed(report.unreached, 50)}.")
    if any(row.reached and row.agree + row.kinks + row.blurred for row in report.rows):
        return
    why = "no entry has a finite slope here. Check at another point"
    if not any(row.reached for row in report.rows):
        why = "the result depends on none of the checked values. Compute it inside the function"
    raise CannotCheck(f"gradcheck compared nothing: {why}.", report)
