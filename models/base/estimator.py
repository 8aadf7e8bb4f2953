"""Estimator: settings, the fitted state, and checks of X."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from ...data import labels
from ...data.aliases import Table
from ...data.numbers import as_numbers, column_name
from ...data.rows import Rows, rows_of
from ...saving import Savable
from ...signatures import annotations_of, signature_of
from . import sklearn_adapter

Method = TypeVar("Method", bound=Callable[..., object])


@dataclass_transform(eq_default=False)
class Estimator(Savable):
    """The base of every model, with scikit-learn's habits.

    A subclass lists its settings as annotated class attributes, as a dataclass does, and
    inherits those of its bases. It may write `__init__` instead. What `fit` learns goes in
    attributes that end in an underscore.
    """

    kind: ClassVar[str | None] = None  # "classifier", "regressor" or "clusterer"
    input_axes: ClassVar[tuple[int, ...]] = (2,)  # how many axes X may have

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        for name in ("fit", "partial_fit", "score"):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _with_same_rows(method))
        declared = annotations_of(cls)
        settings = {name: kind for name, kind in declared.items() if not _is_fitted_name(name)}
        for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
            # A new default for a base's setting needs no annotation, and keeps its place.
            if name in vars(cls) and not isinstance(vars(cls)[name], dataclasses.Field):
                settings.setdefault(name, inherited.type)
                default = vars(cls)[name]
                setattr(cls, name, dataclasses.field(default=default, kw_only=inherited.kw_only))
        if any("ClassVar" not in str(kind) for kind in settings.values()):
            cls.__annotations__ = settings
            dataclasses.dataclass(cls, eq=False, repr=False)

    @classmethod
    def defaults(cls) -> dict[str, object]:
        """Each setting with its default, from `__init__` and any that it passes `**settings` to."""
        found: dict[str, object] = {}
        for base in cls.__mro__[:-1]:
            if "__init__" in vars(base):
                _, *parameters = signature_of(vars(base)["__init__"]).parameters.values()
                named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
                found |= {p.name: p.default for p in named if p.name not in found}
                if len(named) == len(parameters):
                    break
        return found

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name. With `deep`, a setting that is a model adds `name__its_own`."""
        settings = {name: getattr(self, name) for name in self.defaults()}
        for name, value in list(settings.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                settings |= {f"{name}__{key}": x for key, x in value.get_params().items()}
        return settings

    def set_params(self, **settings: object) -> Self:
        """Change settings, which the next fit will use, and return the model."""
        known = self.defaults()
        for key in settings:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"{type(self).__name__} has no setting {key!r}. It has {', '.join(known)}."
                )
        for key in sorted(settings):  # a model comes before its own settings
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: settings[key]})
            else:
                setattr(self, name, settings[key])
        return self

    def is_fitted(self) -> bool:
        """Whether the model has learned anything."""
        return any(map(_is_fitted_name, vars(self)))

    def require_fitted(self) -> None:
        """Raise a ValueError, which is scikit-learn's NotFittedError if that is in use."""
        if not self.is_fitted():
            raise sklearn_adapter.sklearn_class("NotFittedError", ValueError)(
                f"This {type(self).__name__} is not fitted yet. Call model.fit(X, y) first."
            )

    @contextmanager
    def fitting(self, afresh: bool = True) -> Iterator[None]:
        """Wrap the body of `fit`: forget the last fit, and bring it back if this one fails.

        `partial_fit` passes `afresh=False`, and must replace attributes, not write into them.
        """
        before = dict(vars(self))
        for name in filter(_is_fitted_name, before if afresh else ()):
            delattr(self, name)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def check_X(self, X: Table, learn: bool = False) -> Any:
        """X as an array of finite numbers, with named columns put in the fitted order.

        `fit` passes `learn=True`, which records `input_shape_`, `n_features_in_` and, for a
        DataFrame, `feature_names_in_`. Other calls need a fitted model and X to match.
        """
        self._require_ready(X, learn)
        names, fitted = labels.column_names(X), getattr(self, "feature_names_in_", None)
        if names is not None and fitted is None and set(names) == set(range(len(names))):
            # DataFrame(array) labels its columns 0, 1, 2, ..., so these are the array's positions.
            fitted = None if learn else range(len(names))
        order = None if names is None or fitted is None else labels.column_order(names, [*fitted])
        X = as_numbers(X, "X", labels.category_faults(X) if learn else ())
        self._require_examples(X)
        if learn:
            self.input_shape_, self.n_features_in_ = X.shape[1:], X.shape[1]
            if names is not None and names != list(range(len(names))):
                self.feature_names_in_ = np.fromiter(names, object)
            return X
        if X.shape[1:] != self.input_shape_:
            got, wanted = (" x ".join(map(str, s)) for s in (X.shape[1:], self.input_shape_))
            raise ValueError(
                f"X has {got} features, but {type(self).__name__} is expecting {wanted} features "
                "as input. Pass the same columns as to fit."
            )
        return X if order is None else X[:, order]

    def check_rows(self, X: Table, learn: bool = False) -> Rows:
        """`check_X` for an X that may be on Dask. Its values are then checked as they are read."""
        rows = rows_of(X)
        if not rows.is_remote:
            return rows_of(self.check_X(X, learn))
        self._require_ready(X, learn)
        if learn:
            labels.require_quantities(X)
        names, numbers = labels.column_names(X), rows.as_numbers(rows.data, "X")
        self._require_examples(numbers)
        # `check_X` would fetch all the rows, so it gets one made-up row with the same columns.
        if names is None:
            self.check_X(np.zeros((1, *numbers.shape[1:]), numbers.dtype), learn)
            return rows_of(numbers)
        # That row numbers the columns, in fractions that any model accepts, and so comes back
        # with the positions of the fitted ones.
        row = sys.modules["pandas"].DataFrame([np.arange(len(names)) / len(names)], columns=names)
        return rows_of(numbers[:, np.rint(self.check_X(row, learn)[0] * len(names)).astype(int)])

    def column_name(self, position: int) -> str:
        """How a message refers to a column of X: "column 'hp'", or "column 3"."""
        return column_name(getattr(self, "feature_names_in_", None), position)

    def target_order(self, y: object, learn: bool) -> list[int] | None:
        """Where each fitted column of y is in this y. None if they go by position.

        `learn` records `target_names_`, if y has several columns with names.
        """
        names: list[Hashable] = [  # a label such as a Timestamp could not be saved
            name if isinstance(name, str | int | float | tuple) else str(name)
            for name in labels.column_names(y) or []
        ]
        if learn:
            labels.require_quantities(y, "y")
            if len(names) > 1:
                self.target_names_ = np.fromiter(names, object)
            return None
        known = list(getattr(self, "target_names_", ()))
        fitted = known or list(range(len(names)))
        if labels.is_reordered(names, fitted) or set(names) & set(known):
            return labels.column_order(names, fitted, "y")
        return None

    def _require_ready(self, X: Table, learn: bool) -> None:
        if not learn:
            self.require_fitted()
        is_column = hasattr(X, "to_frame") and len(getattr(X, "shape", ())) == 1
        if is_column and 1 not in self.input_axes:
            raise ValueError(
                "X is a Series, which could be a row or a column. Reshape your data: "
                "X.to_frame() is one column, and in pandas X.to_frame().T is one example."
            )

    def _require_examples(self, X: np.ndarray) -> None:
        if X.ndim and not len(X):
            raise ValueError(f"X has no rows (shape={X.shape}). It needs one row per example.")
        if X.ndim not in self.input_axes:
            fix = "np.asarray(X).reshape(len(X), -1) puts each example in one row"
            if X.ndim < 2:
                fix = "np.asarray(X).reshape(-1, 1) is one column, and .reshape(1, -1) one example"
            raise ValueError(
                f"{type(self).__name__} needs X with {' or '.join(map(str, self.input_axes))} "
                f"axes, the first for the examples, but got shape {X.shape}.\n"
                f"Reshape your data{f': {fix}' * (2 in self.input_axes)}."
            )
        if not X.size:
            raise ValueError(
                f"X has no columns: 0 feature(s) (shape={X.shape}) "
                "while a minimum of 1 is required."
            )

    def __repr__(self) -> str:
        defaults, settings = self.defaults(), self.get_params(deep=False)
        changed = (f"{k}={x!r}" for k, x in settings.items() if repr(x) != repr(defaults[k]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> object:
        return sklearn_adapter.tags(self)


def row_by_row(method: Method) -> Method:
    """Mark a model's `method(X)` as giving a row for each row of X, whatever the others are.

    For a Dask X the result is then lazy, and a memory-mapped X is read a block at a time.
    """

    @functools.wraps(method)
    def in_blocks(model: Estimator, X: Table, *args: object, **settings: object) -> object:
        def of_block(block: Table) -> Any:
            return method(model, block, *args, **settings)

        given = rows_of(X)
        if not given.is_large:
            return of_block(X)
        checked = model.check_rows(X)  # all of it first, so that an error counts rows from the top
        rows = checked if given.is_remote else given
        return rows.map(rows.for_blocks(of_block))

    return in_blocks  # type: ignore[return-value]


def _with_same_rows(method: Callable[..., object]) -> Callable[..., object]:
    """`method`, which first compares the indexes of its arguments.

    `check_X` and `check_y` each see one table, so this is where a user's own `fit` gets the check.
    """

    names = ["X", "y", *list(signature_of(method).parameters)[3:]]

    @functools.wraps(method)
    def checked(model: Estimator, /, *args: object, **named: object) -> object:
        labels.require_same_rows(**dict(zip(names, args, strict=False)) | named)
        return method(model, *args, **named)

    return checked


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
