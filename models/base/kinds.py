"""What classifiers, regressors and transformers each add: checks of y, and a score."""

import functools
import importlib
import inspect
import operator
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ... import Tensor
from ...data.aliases import Floats, Integers, Shape, Table, Weights
from ...data.arrays import require_rows
from ...data.labels import column_names, is_reordered
from ...data.numbers import as_numbers, is_missing
from ...data.rows import Rows, rows_of
from ...data.weights import total_of, weights_beside
from .estimator import Estimator
from .moments import Moments, merged_moments, moments_of
from .settings import choose
from .sklearn_adapter import output_container, sklearn_class

Errors = tuple[Floats, Moments]  # the sum of squared errors, and the spread of y


class Classifier(Estimator):
    """A model that predicts labels, which may be numbers or strings. Fitted: `classes_`."""

    kind = "classifier"

    def predict(self, X: Table) -> np.ndarray:
        """The label of each row."""
        raise NotImplementedError

    def learn_classes(self, labels: Table) -> None:
        """Set `classes_` to the distinct `labels`, sorted."""
        self.classes_ = distinct_labels(labels)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y holds {len(self.classes_)} class, {self.classes_.tolist()}, and a classifier "
                "needs two or more.\nOn a first batch, name them: partial_fit(X, y, classes=[...])"
            )

    def check_y(self, y: Table | None, rows: int, learn: bool = False) -> Integers:
        """y as indices into `classes_`, which `learn=True` sets first."""
        labels = _as_labels(y)
        require_rows(labels, rows)
        if learn:
            self.learn_classes(labels)
        return class_indices(self.classes_, labels)

    def score(self, X: Table, y: Table, sample_weight: Weights = None) -> float:
        """The accuracy: the share of rows whose label is predicted."""
        predicted = rows_of(self.predict(X))
        if not predicted.is_remote:  # Dask's labels are checked a block at a time
            predicted, y = rows_of(np.asarray(predicted.data)), _as_labels(y)
            require_rows(y, len(predicted))
        pairs = predicted.paired_with(y, weights := weights_beside(predicted, sample_weight))
        right: float = pairs.reduce_in_pieces(_count_right, operator.add)
        return right / (len(predicted) if weights is None else total_of(weights))


class Regressor(Estimator):
    """A model that predicts numbers.

    Fitted: `target_shape_`, the shape of one row of y, and `target_names_` if y has named columns.
    """

    kind = "regressor"

    def predict(self, X: Table) -> Floats:
        """The prediction for each row, shaped as y was."""
        raise NotImplementedError

    def check_y(self, y: Table | None, rows: int, learn: bool = False) -> Floats:
        """y as finite numbers, always of (rows, outputs). `learn=True` sets `target_shape_`."""
        order, y = self.target_order(y, learn), as_numbers(y, "y")
        if y.ndim not in (1, 2) or 0 in y.shape[1:]:
            raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {y.shape}.")
        require_rows(y, rows)
        if learn:
            self.target_shape_: tuple[int, ...] = y.shape[1:]
        if (y.shape[1:] or (1,)) != (self.target_shape_ or (1,)):
            raise ValueError(
                f"y has shape {y.shape}, but the model predicts {(rows, *self.target_shape_)}."
            )
        return y.reshape(rows, -1) if order is None else y[:, order]

    def check_y_beside(self, X: Rows, y: Table | None, learn: bool = False) -> Floats:
        """`check_y` for an X that may be on Dask. y is then lazy, and in the blocks of X."""
        if not X.is_remote:
            return self.check_y(y, len(X), learn)
        order, y = self.target_order(y, learn), X.as_numbers(y, "y")
        y = y if order is None else X.aligned(y[:, order])
        self.check_y(np.zeros((1, *y.shape[1:])), 1, learn)  # a made-up row, to check the shape
        return y[:, None] if y.ndim == 1 else y

    def score(self, X: Table, y: Table, sample_weight: Weights = None) -> float:
        """R², averaged over the outputs: 1 is a perfect fit, and 0 is as good as y's mean."""
        predicted = rows_of(self.predict(X))
        weights = weights_beside(predicted, sample_weight)
        pairs = predicted.paired_with(self.check_y_beside(predicted, y), weights)
        unexplained, spread = pairs.reduce_in_pieces(_squared_errors, _add_errors)
        # A constant y has no spread to divide by. Its R² is 1 if it is met exactly, and else 0.
        total, constant = spread.squares, spread.high == spread.low
        r2 = np.where(constant, unexplained == 0, 1 - unexplained / np.where(constant, 1, total))
        return float(r2.mean())


class Transformer(Estimator):
    """A model with `fit` and `transform`, to which this adds `fit_transform` and `set_output`."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if inspect.isfunction(transform := vars(cls).get("transform")):
            cls.transform = _in_container(transform)  # type: ignore[attr-defined]

    def fit_transform(self: Any, X: Table, y: Table | None = None, **options: Any) -> Floats:
        """Fit to X, with any `options` of `fit`, and return X transformed."""
        return self.fit(X, y, **options).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` give a "pandas" or "polars" DataFrame, or the "default" array."""
        if transform is not None:
            choose("transform", transform, dict.fromkeys(["default", "pandas", "polars"]))
            self._sklearn_output_config = {"transform": transform}  # which `clone` copies
        return self

    def get_feature_names_out(self: Any, input_features: object = None) -> np.ndarray:
        """The names of `transform`'s columns, such as kmeans0, kmeans1 and so on."""
        self.require_fitted()
        if not hasattr(self, "input_shape_"):
            raise AttributeError(
                f"{type(self).__name__} cannot tell how many columns it gives. Call "
                "self.check_X(X, learn=True) in its fit, or give it a get_feature_names_out."
            )
        with np.errstate(all="ignore"):  # only the shape of this made-up row's result is read
            Z = inspect.unwrap(type(self).transform)(self, np.zeros((1, *self.input_shape_)))
        return _numbered(self, Z)

    def check_Z(self, Z: Table, shape: Shape) -> Any:
        """What `inverse_transform` was given, as rows of `shape`, with named columns in order."""
        given, rows = column_names(Z) or [], rows_of(Z)
        Z = rows.as_numbers(rows.data, "Z")
        if Z.shape[1:] != shape:
            wanted = f"(rows, {', '.join(map(str, shape))}): rows of shape {shape}"
            raise ValueError(f"Z has shape {Z.shape}, but needs {wanted}, as transform gives.")
        # DataFrame(array) labels its columns 0, 1, 2, ...
        for labels in (self.get_feature_names_out(), range(len(given))) if given else ():
            if is_reordered(given, list(labels)):
                return Z[:, [given.index(label) for label in labels]]
        return Z


def _numbered(model: Transformer, Z: Any) -> np.ndarray:
    return np.array([f"{type(model).__name__.lower()}{at}" for at in range(Z.shape[1])], object)


def _in_container(transform: Callable[..., Any]) -> Callable[..., Any]:
    """`transform`, whose array becomes the DataFrame that `set_output` or scikit-learn asks for."""

    @functools.wraps(transform)
    def wrapped(model: Any, /, *args: Any, **settings: Any) -> object:
        Z, library = transform(model, *args, **settings), output_container(model)
        is_outermost = type(model).transform is wrapped  # `super().transform` gives the array
        if library == "default" or not (is_outermost and isinstance(Z, np.ndarray) and Z.ndim == 2):
            return Z
        has_own = type(model).get_feature_names_out is not Transformer.get_feature_names_out
        names = list(model.get_feature_names_out() if has_own else _numbered(model, Z))
        frame = importlib.import_module(library).DataFrame
        if library == "polars":
            return frame(Z, names, orient="row")
        X = args[0] if args else next(iter(settings.values()))
        return frame(Z, X.index if hasattr(X, "iloc") else None, names)

    return wrapped


def distinct_labels(y: Table) -> np.ndarray:
    """The labels in y, once each and sorted."""
    try:
        return np.unique(_as_labels(y))
    except TypeError:
        raise ValueError("y mixes strings and numbers. Pass y.astype(str).") from None


def class_indices(classes: np.ndarray, labels: np.ndarray) -> Integers:
    """The position of each label among `classes`."""
    index = {label: at for at, label in enumerate(classes.tolist())}
    try:
        return np.fromiter(map(index.__getitem__, labels.ravel().tolist()), np.intp, len(labels))
    except KeyError as error:
        raise ValueError(
            f"y holds the label {error}, but the model's classes are {list(index)}.\n"
            "Name every class in the first call: partial_fit(X, y, classes=[...])"
        ) from None


def _count_right(predicted: np.ndarray, y: Table, weights: Floats | int = 1) -> float:
    labels = _as_labels(y)
    if isinstance(labels[0], str) != isinstance(predicted[0], str):
        raise ValueError(
            f"y holds labels like {labels[:1].tolist()[0]!r}, but the model's classes are like "
            f"{predicted[:1].tolist()[0]!r}. Pass labels of the kind that fit was given."
        )
    return total_of((predicted == labels) * weights)


def _squared_errors(predicted: np.ndarray, y: Floats, w: Any = None) -> Errors:
    errors = y.astype(np.float64) - predicted.reshape(y.shape)
    return np.sum(errors**2, axis=0) if w is None else w @ errors**2, moments_of(y, w)


def _add_errors(earlier: Errors, later: Errors) -> Errors:
    return earlier[0] + later[0], merged_moments(earlier[1], later[1])


def _as_labels(y: Table | None) -> np.ndarray:
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = np.asarray(y.data if isinstance(y, Tensor) else y)
    if labels.shape[1:] == (1,):
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass np.ravel(y).",
            sklearn_class("DataConversionWarning", UserWarning),
            stacklevel=5,
        )
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y needs one label per example, but has shape {labels.shape}.\n"
            "For one-hot rows, pass y.argmax(axis=1)."
        )
    if labels.dtype.kind in "OT" or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        values = np.asarray(y, object).ravel().tolist()
        missing = next((row for row, label in enumerate(values) if is_missing(label)), None)
        if missing is not None:
            raise ValueError(f"There is a missing label (NaN) in y[{missing}]. Drop such rows.")
        if not any(isinstance(label, str) for label in values):
            labels = np.array(values)
    if labels.dtype.kind in "fc" and (as_numbers(labels, "y") % 1).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, and a classifier needs classes.\n"
            "To predict a number, use a regressor."
        )
    return labels
