"""Judging a model: choosing λ on a validation set, and telling overfitting from underfitting."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.aliases import Floats, Pair, Table
from ..data.labels import require_same_rows
from .base import Regressor, as_numbers, choose, require_number

L2_VALUES = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
MEASURES = {"mse": "mean squared error", "rate": "error rate", "cross_entropy": "cross-entropy"}
MUCH_HIGHER = 2  # times the training error
GAP_THAT_MATTERS, HIGH = 0.1, 0.5  # shares of the baseline


@dataclass(frozen=True, repr=False, eq=False)
class L2Choice:
    """The `train` and `validation` error for each of `values`; the best `l2`, and its `model`."""

    values: Floats
    train: Floats
    validation: Floats
    l2: float
    model: Any
    measure: str

    def __repr__(self) -> str:
        lines = [f"{'l2':>10}{'training':>12}{'validation':>12}  ({self.measure})"]
        for l2, train, validation in zip(self.values, self.train, self.validation, strict=True):
            mark = "  best" if l2 == self.l2 else ""
            lines.append(f"{l2:10.3g}{train:12.4g}{validation:12.4g}{mark}")
        if len(self.values) > 1 and self.l2 == self.values[-1]:
            lines.append("The largest value did best, so try larger ones.")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Verdict:
    """`label` is "overfitting", "underfitting" or "good fit". Print it for the reason and a cure.

    `baseline` is the training error of the best prediction that ignores X.
    """

    label: str
    train: float
    test: float
    baseline: float
    measure: str

    def __repr__(self) -> str:
        reason = {
            "overfitting": "The model does much worse on new rows than on those it has seen. "
            "Raise l2, use a smaller model, or get more rows.",
            "underfitting": "The model does poorly even on the rows it has seen. "
            "Lower l2, use a larger model or better columns, or train for longer.",
            "good fit": "The training error is low, and the test error is not clearly far off.",
        }[self.label]
        return (
            f"{self.label.capitalize()}: the {self.measure} is {self.train:.3g} in training and "
            f"{self.test:.3g} in the test; ignoring X gives {self.baseline:.3g}.\n{reason}"
        )


def choose_l2(
    model: Any,
    training: Pair,
    validation: Pair,
    values: Iterable[float] = L2_VALUES,
    error: str | None = None,
) -> L2Choice:
    """Fit a copy of `model` to `training` for each λ, and pick the best on `validation`.

    Both sets are pairs `(X, y)`. In a tie the larger λ wins. `error` is as for `judge`.
    """
    _require_pairs(training=training, validation=validation)
    error, values = _measure(model, error), list(values)
    for l2 in values:
        require_number("Each of values", l2)
    if not values:
        raise ValueError("values is empty. List some, such as [0, 0.001, 0.1].")
    settings = model.get_params()
    names = [name for name in settings if name.rpartition("__")[2] == "l2"]
    if len(names) != 1:
        raise ValueError(f"choose_l2 needs one setting l2, but {model!r} has {names or 'none'}.")
    # With one seed for all, the errors differ by λ and not by luck.
    seed = int(np.random.default_rng().integers(2**32))
    unseeded = [name for name, value in settings.items() if value is None]
    seeds = {name: seed for name in unseeded if name.rpartition("__")[2] == "random_state"}

    values, errors, best = sorted(set(map(float, values))), [], (math.inf, math.nan, None)
    for l2 in values:
        fitted = copy.deepcopy(model).set_params(**seeds, **{names[0]: l2}).fit(*training)
        errors.append([_row_errors(fitted, pair, error).mean() for pair in (training, validation)])
        if errors[-1][1] <= best[0]:
            best = errors[-1][1], l2, fitted
    train, held_out = np.array(errors).T
    return L2Choice(np.array(values), train, held_out, best[1], best[2], MEASURES[error])


def judge(
    model: Any,
    training: Pair,
    test: Pair,
    error: str | None = None,
    acceptable: float | None = None,
) -> Verdict:
    """Say whether a fitted model overfits or underfits, from its errors on two pairs `(X, y)`.

    It underfits if both errors are above `acceptable`, by default half the baseline. Otherwise
    it overfits if the test error is over twice the training error, and the gap is over 10% of
    the baseline and over two standard errors.

    `error` is "mse" for a regressor, and "rate" (the share of wrong labels, the default) or
    "cross_entropy" for a classifier. It never includes the penalty.
    """
    _require_pairs(training=training, test=test)
    error = _measure(model, error)
    if acceptable is not None:
        require_number("acceptable", acceptable)
    errors, new_errors = _row_errors(model, training, error), _row_errors(model, test, error)
    seen, unseen = float(np.mean(errors)), float(np.mean(new_errors))
    baseline, rows, new_rows = _baseline(training[1], error), len(errors), len(new_errors)
    if error == "rate":
        pooled = (seen * rows + unseen * new_rows) / (rows + new_rows)
        spread = math.sqrt(pooled * (1 - pooled))
    else:
        spread = float(np.std(errors))
    chance = 2 * spread * math.sqrt(1 / rows + 1 / new_rows)
    label = "good fit"
    if baseline and min(seen, unseen) > (HIGH * baseline if acceptable is None else acceptable):
        label = "underfitting"
    elif unseen > MUCH_HIGHER * seen and unseen - seen > max(GAP_THAT_MATTERS * baseline, chance):
        label = "overfitting"
    return Verdict(label, seen, unseen, baseline, MEASURES[error])


def _require_pairs(**pairs: object) -> None:
    for name, pair in pairs.items():
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"{name} must be a pair (X, y), as ag.datasets.split(X, y) returns.")
        require_same_rows(X=pair[0], y=pair[1])


def _measure(model: Any, error: str | None) -> str:
    """The name of the error to use, which must suit the kind of model."""
    kind = model.kind if hasattr(model, "kind") else model.__sklearn_tags__().estimator_type
    suitable = {
        "regressor": ["mse"],
        "classifier": ["rate"] + ["cross_entropy"] * hasattr(model, "predict_proba"),
    }.get(kind)
    if suitable is None:
        raise ValueError(f"{model!r} is no classifier or regressor, so it has no error against y.")
    if error is not None:
        choose(f"error, for {type(model).__name__},", error, dict.fromkeys(suitable))
    return error or suitable[0]


def _row_errors(model: Any, pair: Pair, error: str) -> Floats:
    X, y = pair
    predicted = np.asarray(model.predict_proba(X) if error == "cross_entropy" else model.predict(X))
    last = model.steps[-1][1] if hasattr(model, "named_steps") else model  # of a pipeline
    order = last.target_order(y, learn=False) if isinstance(last, Regressor) else None
    y = as_numbers(y, "y") if error == "mse" else np.asarray(y)
    y = y if order is None else y[:, order]
    wanted = (len(predicted), predicted[0].size if error == "mse" else 1)
    if y.shape[:1] != wanted[:1] or y.size != math.prod(wanted):
        raise ValueError(f"y has shape {y.shape}, but needs {wanted[0]} rows of {wanted[1]}.")
    y = y.reshape(wanted)
    if error == "mse":
        return np.mean((predicted.reshape(wanted) - y.astype(np.float64)) ** 2, axis=1)
    is_class = y.astype(object) == model.classes_.astype(object)
    if not is_class.any():
        raise ValueError(f"y holds none of the model's classes, {model.classes_.tolist()}.")
    if error == "rate":
        return (predicted != y[:, 0]).astype(np.float64)
    chances = np.sum(predicted * is_class, axis=1, dtype=np.float64)
    return -np.log(np.maximum(chances, np.finfo(predicted.dtype).tiny))


def _baseline(y: Table, error: str) -> float:
    if error == "mse":
        y = as_numbers(y, "y").astype(np.float64)
        return float(np.var(y - y[0], axis=0).mean())
    y = np.asarray(y)
    shares = np.unique(y, return_counts=True)[1] / len(y)
    return float(1 - shares.max() if error == "rate" else -shares @ np.log(shares))
