"""One suite of the habits that every model keeps. It runs on ours, and can run on yours.

    from autograd_lite.models import check_model
    print(check_model(MyModel(epochs=5), X, y))

The checks are the public functions of habits.py.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from inspect import isfunction

from ..data.aliases import Table
from . import habits
from .base import Estimator

_OWN = {k: x for k, x in vars(habits).items() if isfunction(x) and x.__module__ == habits.__name__}
CHECKS = {name: check for name, check in _OWN.items() if not name.startswith("_")}


class ConformanceError(AssertionError):
    """A model broke a habit. `report` holds the outcome of every check."""

    report: "Report"


@dataclass(repr=False)
class Report:
    """The checks that passed, and by name the reasons for those skipped and failed."""

    model: str
    passed: list[str]
    skipped: dict[str, str]
    failed: dict[str, str]

    def __repr__(self) -> str:
        lines = [f"  ok       {name}" for name in self.passed]
        lines += [f"  skipped  {name}: {why}" for name, why in self.skipped.items()]
        lines += [f"  FAILED   {name}: {why}" for name, why in self.failed.items()]
        count = f"{len(self.passed)} passed, {len(self.skipped)} skipped, {len(self.failed)} failed"
        return "\n".join([f"{self.model}: {count}", *lines])


def check_model(
    model: Estimator, X: Table, y: Table | None = None, skip: str | Iterable[str] = ()
) -> Report:
    """Run every check on copies of `model`, and return a report, or raise `ConformanceError`.

    X and y are a small set that the model can fit; it is fitted about ten times, so give it few
    epochs. `skip` names checks to leave out.
    """
    skip = {skip} if isinstance(skip, str) else set(skip)
    if unknown := skip - CHECKS.keys():
        raise ValueError(f"There is no check {min(unknown)!r}. There are {', '.join(CHECKS)}.")
    if isinstance(model, type):
        raise TypeError(f"check_model takes a model, not its class. Pass {model.__name__}().")
    case, report = habits.Case(model, X, y), Report(type(model).__name__, [], {}, {})
    case.expected  # noqa: B018 - a model that cannot fit fails once, with its own traceback
    cause = None
    for name, check in CHECKS.items():
        try:
            if name in skip:
                raise habits.Inapplicable("as asked")
            check(case)
            report.passed.append(name)
        except habits.Inapplicable as reason:
            report.skipped[name] = str(reason)
        except Exception as error:
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            report.failed[name], cause = f"{kind}{error}", cause or error
    if report.failed:
        failure = ConformanceError(repr(report))
        failure.report = report
        raise failure from cause
    return report
