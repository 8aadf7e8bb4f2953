"""The conformance suite: each public function here checks a habit that a model must keep.

A check passes by returning, and fails by raising. One that does not apply raises `Inapplicable`.
"""

import copy
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import load, save
from ..data.aliases import Table
from ..data.arrays import array_or_list, take
from ..data.labels import require_same_rows
from .base import NetworkModel, Transformer

METHODS = ("predict", "predict_proba", "decision_function", "transform")
Results = dict[str, np.ndarray]  # by the name of a method


class Inapplicable(Exception):
    """A check does not apply to this model or data, for the reason given."""


class Case:
    """A model with its data. Each check gets copies, so that none can disturb another."""

    def __init__(self, model: Any, X: Table, y: Table | None = None) -> None:
        require_same_rows(X=X, y=y)
        self.model, self._X, self._y = model, _plain(X), _plain(y)
        self.is_numeric = isinstance(self._X, np.ndarray) and self._X.dtype.kind in "fiub"
        self.methods = [name for name in METHODS if hasattr(model, name)]

    @property
    def X(self) -> Any:
        """A copy of the inputs."""
        return copy.deepcopy(self._X)

    @property
    def y(self) -> Any:
        """A copy of the targets."""
        return copy.deepcopy(self._y)

    def new(self) -> Any:
        """An unfitted model that gives arrays: the same settings, and a seed if it takes one."""
        settings = copy.deepcopy(self.model.get_params(deep=False))
        if settings.get("random_state", 0) is None:
            settings["random_state"] = 0
        model = type(self.model)(**settings)
        return model.set_output(transform="default") if isinstance(model, Transformer) else model

    @cached_property
    def fitted(self) -> Any:
        """A fitted model that the checks share, and only read."""
        model = self.new()
        model.fit(self.X, self.y)
        return model

    @cached_property
    def expected(self) -> Results:
        """What `fitted` gives for X."""
        return self.results(self.fitted)

    def results(self, model: object, X: Table | None = None) -> Results:
        """What each of the model's methods gives for X."""
        X = self.X if X is None else X
        return {name: np.array(getattr(model, name)(X)) for name in self.methods}

    def compare(
        self, model: object, when: str, X: Table | None = None, expected: Results | None = None
    ) -> None:
        """Fail unless `model` gives the `expected` results, or by default those of `fitted`."""
        for name, result in self.results(model, X).items():
            same = _agree(result, (expected or self.expected)[name])
            _require(same, f"{name} gives other results {when}.")


def _plain(data: object) -> Any:
    """A table as an array. Lists of sequences and of trees stay lists."""
    if isinstance(data, dict):
        return np.column_stack(list(data.values()))
    if isinstance(data, list | tuple):
        return array_or_list(data)
    return None if data is None else np.array(data)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return np.array_equal(a, b) if isinstance(b, np.ndarray) else a == b


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f" or b.dtype.kind != "f":
        return np.array_equal(a, b)
    tolerance = max(np.finfo(x.dtype).eps for x in (a, b)) ** 0.5
    return np.allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max())


def _require(condition: object, fault: str, kind: type[Exception] = AssertionError) -> None:
    if not condition:
        raise kind(fault)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except ValueError:
        return
    raise AssertionError(f"{what} must raise a ValueError, but was accepted.")


def settings_are_kept_as_given(case: Case) -> None:
    """The constructor and `set_params` only store settings, as scikit-learn's `clone` needs."""
    settings = case.model.get_params(deep=False)
    model, changed = type(case.model)(**settings), case.new()
    _require(changed.set_params(**settings) is changed, "set_params must return the model.")
    for name, value in settings.items():
        kept = model.get_params()[name] is value and changed.get_params()[name] is value
        _require(kept, f"The setting {name} was changed. Store it as it is; check it in fit.")
    _require(not model.is_fitted(), "Attributes that end in _ must be set in fit, not __init__.")


def use_before_fit_is_refused(case: Case) -> None:
    """Every method raises a ValueError before `fit`."""
    for name in case.methods:
        with _refusing(f"{name} before fit"):
            getattr(case.new(), name)(case.X)


def fit_changes_only_fitted_attributes(case: Case) -> None:
    """`fit` returns the model, and leaves its settings and the caller's data alone."""
    model, X, y = case.new(), case.X, case.y
    settings, names = repr(model.get_params()), set(vars(model))
    _require(model.fit(X, y) is model, "fit must return the model.")
    _require(repr(model.get_params()) == settings, "fit changed a setting.")
    added = {name for name in vars(model).keys() - names if "_" not in (name[0], name[-1])}
    _require(not added, f"What fit learns must end in an underscore, but it set {sorted(added)}.")
    case.results(model, X)
    _require(_is_same(X, case.X) and _is_same(y, case.y), "The caller's X or y was written to.")


def one_seed_gives_one_result(case: Case) -> None:
    """Fits repeat, and a second `fit` forgets the first."""
    rows = np.arange(len(case.X))[:0:-1]
    model = case.new().fit(take(case.X, rows), None if case.y is None else take(case.y, rows))
    case.compare(model.fit(case.X, case.y), "after a second fit with the same random_state")


def results_are_finite_and_repeat(case: Case) -> None:
    """There is a finite result for each row, which the caller may keep and write to."""
    model = copy.deepcopy(case.fitted)
    for name in case.methods:
        result = getattr(model, name)(case.X)
        _require(isinstance(result, np.ndarray), f"{name} must return an array.")
        _require(len(result) == len(case.X), f"{name} must give one result for each row.")
        _require(result.dtype.kind != "f" or np.isfinite(result).all(), f"{name} is not finite.")
        result[...] = result[::-1]
    case.compare(model, "when it is called again")
    if hasattr(model, "score"):
        _require(np.isfinite(model.score(case.X, case.y)), "score is not finite.")


def rows_are_independent(case: Case) -> None:
    """A row's result does not depend on the rows that come with it."""
    order = np.random.default_rng(0).permutation(len(case.X))
    for rows in (order, order[:5], order[:1]):
        expected = {name: result[rows] for name, result in case.expected.items()}
        case.compare(case.fitted, "for a row among other rows", take(case.X, rows), expected)


def bad_input_is_refused_and_changes_nothing(case: Case) -> None:
    """No rows, NaN, infinity, too few columns and a short y raise, and the last fit stays."""
    model, bad = copy.deepcopy(case.fitted), {"no rows": case.X[:0]}
    if case.is_numeric:
        for value in (np.nan, np.inf):
            bad[str(value)] = case.X.astype(float)
            bad[str(value)].flat[-1] = value
    for what, X in bad.items():
        with _refusing(f"fit on an X with {what}"):
            model.fit(X, None if case.y is None else case.y[: len(X)])
    if model.kind in ("classifier", "regressor"):
        with _refusing("fit on a y with a row too few"):
            model.fit(case.X, case.y[:-1])
    if case.is_numeric:
        bad["a column too few"] = case.X[..., :-1]
    for what, X in bad.items():
        for name in case.methods:
            with _refusing(f"{name} on an X with {what}"):
                getattr(model, name)(X)
    case.compare(model, "after a fit that failed")


def columns_are_matched_by_name(case: Case) -> None:
    """Named columns in another order give the same results, and a missing name raises."""
    _require(case.is_numeric and case.X.ndim == 2, "X is not a table", Inapplicable)
    table = {f"column {at}": column for at, column in enumerate(case.X.T)}
    model = case.new().fit(table, case.y)
    case.compare(model, "when the columns come in another order", dict(reversed(table.items())))
    table["other"] = table.pop("column 0")
    for name in case.methods:
        with _refusing(f"{name} on a column of another name"):
            getattr(model, name)(table)


def labels_may_be_strings(case: Case) -> None:
    """Renaming the classes renames the predictions, which are the most probable classes."""
    _require(case.model.kind == "classifier", "it is not a classifier", Inapplicable)
    classes, indices = np.unique(case.y, return_inverse=True)
    names = np.array([f"class {at:06}" for at in range(len(classes))])
    model = case.new().fit(case.X, names[indices])
    _require(np.array_equal(model.classes_, names), "classes_ must be the labels, sorted.")
    predicted = np.searchsorted(classes, case.expected["predict"])
    _require(np.array_equal(model.predict(case.X), names[predicted]), "Other labels came back.")
    if (p := case.expected.get("predict_proba")) is not None:
        _require(p.shape == (len(indices), len(classes)), "predict_proba needs a column a class.")
        _require(p.min() >= 0 and p.max() <= 1, "predict_proba must lie between 0 and 1.")
        chosen = p[np.arange(len(p)), predicted]
        _require(_agree(chosen, p.max(axis=1)), "predict must pick the most probable class.")


def fit_transform_is_fit_then_transform(case: Case) -> None:
    """The two agree, and `inverse_transform` leads back to the shape of X."""
    _require(hasattr(case.model, "fit_transform"), "it is not a transformer", Inapplicable)
    Z = case.new().fit_transform(case.X, case.y)
    _require(_agree(Z, case.expected["transform"]), "fit_transform differs from transform.")
    if hasattr(case.model, "inverse_transform"):
        back = case.fitted.inverse_transform(Z)
        _require(back.shape == case.X.shape, "inverse_transform must give the shape of X.")


def partial_fit_starts_and_goes_on(case: Case) -> None:
    """`partial_fit` works on a new model, and on a fitted one without disturbing its copies."""
    _require(hasattr(case.model, "partial_fit"), "it has no partial_fit", Inapplicable)
    for model in (case.new(), copy.deepcopy(case.fitted)):
        for _ in range(2):
            _require(model.partial_fit(case.X, case.y) is model, "It must return the model.")
        for name, result in case.results(model).items():
            _require(result.shape == case.expected[name].shape, f"{name} changed its shape.")
    case.compare(case.fitted, "after a copy of the model trained on")


def every_parameter_gets_its_gradient(case: Case) -> None:
    """No parameter is cut off from the loss, as one is by `.data` or `.detach()` in forward."""
    _require(isinstance(case.fitted, NetworkModel), "it is not a network", Inapplicable)
    model = copy.deepcopy(case.fitted).set_params(l2=0.0).partial_fit(case.X, case.y)
    trained = model.network_.named_parameters(frozen=False)
    cut_off = [name for name, p in trained.items() if p.grad is None]
    _require(not cut_off, f"No gradient reaches {', '.join(cut_off)}.")


def _require_faithful(case: Case, duplicate: Callable[[Any], Any], when: str) -> None:
    """A duplicate has the model's settings and results, and trains on as the model would."""
    original = copy.deepcopy(case.fitted)
    twin = duplicate(case.fitted)
    _require(repr(twin) == repr(original), f"The model is {twin!r} {when}.")
    case.compare(twin, when)
    if hasattr(twin, "partial_fit"):
        expected = case.results(original.partial_fit(case.X, case.y))
        case.compare(twin.partial_fit(case.X, case.y), f"if trained on {when}", None, expected)


def deepcopy_is_faithful(case: Case) -> None:
    """`copy.deepcopy` keeps the model."""
    _require_faithful(case, copy.deepcopy, "after deepcopy")


def pickle_is_faithful(case: Case) -> None:
    """Pickling keeps the model, fitted or not, as parallel searches need."""
    _require(repr(pickle.loads(pickle.dumps(case.new()))) == repr(case.new()), "Settings changed.")
    _require_faithful(case, lambda model: pickle.loads(pickle.dumps(model)), "after pickling")


def saving_is_faithful(case: Case) -> None:
    """`ag.save` and `ag.load` keep the model."""

    def through_a_file(model: Any) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            save(model, Path(folder, "model.safetensors"))
            return load(Path(folder, "model.safetensors"), into=case.new())

    _require_faithful(case, through_a_file, "after ag.save and ag.load")
