"""Gradient-trained classifiers, regressors and transformers."""

import functools
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ... import Tensor, nn, no_grad
from ...data.aliases import Floats, Indexable, Operand, Table, Weights
from ...data.arrays import require_rows
from ...data.numbers import require_number
from ...data.rows import Rows, rows_of
from ...data.weights import weights_beside
from .estimator import row_by_row
from .kinds import Classifier, Regressor, Transformer, class_indices, distinct_labels
from .network_model import NetworkModel
from .shifted_loss import depends_on_origin
from .standardizer import Standardizer


class NetworkClassifier(NetworkModel, Classifier):
    """The network gives a logit per class, and `loss` gets class indices as its target.

    `class_weight` multiplies the weight of each row by its class's: a dict by label, in which a
    missing one is 1, or "balanced", which gives all classes the same total.
    Fitted: `class_weight_`, in the order of `classes_`.
    """

    _: KW_ONLY
    class_weight: dict[Any, float] | str | None = None

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        """The cross-entropy, equation (2)."""
        return nn.cross_entropy(prediction, target)

    def targets(self, X: Indexable, y: Table | None, learn: bool, update: bool) -> Indexable:
        learn = learn and not hasattr(self, "classes_")
        rows = rows_of(None if y is None else rows_of(X).aligned(y))
        if not rows.is_large:
            return self.check_y(rows.data, len(X), learn)
        require_rows(rows, len(X))
        labels = rows.reduce_in_pieces(distinct_labels, _all_labels)
        self.check_y(labels, len(labels), learn)
        return rows.lazily(functools.partial(class_indices, self.classes_), sample=labels[:1])

    def weigh(self, X: Rows, y: Table | None, sample_weight: Weights, learn: bool) -> Any:
        weights, given = super().weigh(X, y, sample_weight, learn), self.class_weight
        if given is None:
            return weights
        indices, labels = rows_of(self.targets(X.data, y, learn, False)), self.classes_.tolist()
        if isinstance(given, dict) and given.keys() <= set(labels):
            for factor in given.values():
                require_number("Each value of class_weight", factor)
            self.class_weight_ = np.array([given.get(label, 1) for label in labels], float)
        elif not isinstance(given, str) or given != "balanced":
            raise ValueError(f'class_weight is "balanced" or a dict by {labels}, not {given!r}.')
        elif learn:
            count: Any = functools.partial(np.bincount, minlength=len(labels))
            totals = indices.paired_with(weights).reduce_in_pieces(count, np.add)
            self.class_weight_ = totals.sum() / len(labels) / np.where(totals, totals, np.inf)
        factors = indices.map(self.class_weight_.take)
        return factors if weights is None else factors * weights

    def count_outputs(self, targets: Indexable) -> int:
        return len(self.classes_)

    def partial_fit(  # type: ignore[override]
        self,
        X: Table,
        y: Table | None = None,
        classes: ArrayLike | None = None,
        sample_weight: Weights = None,
    ) -> Self:
        """Train on for one pass. `classes` names all labels, if the first batch may lack some."""
        if isinstance(self.class_weight, str) and not hasattr(self, "class_weight_"):
            raise ValueError('One batch cannot tell what is "balanced". Make class_weight a dict.')
        with self.fitting(afresh=False):
            if classes is not None and not self.is_fitted():
                self.learn_classes(classes)
            elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise ValueError(
                    f"classes must stay {self.classes_.tolist()}. To change them, call fit."
                )
            return super().partial_fit(X, y, sample_weight)

    @row_by_row
    def predict_proba(self, X: Table) -> Floats:
        """The probability of each entry of `classes_`, a row per example."""
        return nn.softmax(self.outputs(X))

    @row_by_row
    def predict(self, X: Table) -> np.ndarray:
        """The label with the largest output, for each row."""
        largest = self.outputs(X).argmax(axis=1)
        return self.classes_[largest]


class NetworkRegressor(NetworkModel, Regressor):
    """The network gives (rows, outputs), and `loss` gets y in that shape.

    It learns y standardised by `target_scaler_`; predictions and `history_` are in y's own units.
    For a loss that needs y as it is, such as one on counts, set `standardize_y = False`. `fit`
    refuses a loss that changes when prediction and target shift together, until the class sets it.

    A network with another number of outputs than y, such as a mixture's parameters, needs its own
    `predict`. Its `history_` is the loss as trained, since those outputs have no units to go to.
    """

    standardize_y: ClassVar[bool] = True

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        """The mean squared error, equation (1)."""
        return nn.mse(prediction, target)

    def targets(self, X: Indexable, y: Table | None, learn: bool, update: bool) -> Indexable:
        rows = rows_of(self.check_y_beside(rows_of(X), y, learn))
        if not self.standardize_y:
            return rows.lazily(functools.partial(np.asarray, dtype=self.dtype_))
        if update:
            scaler = Standardizer() if learn else self.target_scaler_.within(self._reach(len(rows)))
            if rows.is_large:
                gather = Standardizer().within(0).with_rows
                pairs = rows.paired_with(self.row_weights)
                scaler = scaler.merge(pairs.reduce_in_pieces(gather, Standardizer.merge))
            else:
                scaler = scaler.with_rows(rows.data, self.row_weights)
            self.target_scaler_: Standardizer = scaler.straight() if scaler.bends else scaler
        return rows.lazily(functools.partial(self.target_scaler_.transform, dtype=self.dtype_))

    @row_by_row
    def predict(self, X: Table) -> Floats:
        """The prediction for each row, shaped as y was."""
        outputs = self.outputs(X)
        given, needed = math.prod(outputs.shape[1:]), math.prod(self.target_shape_)
        if given != needed:
            raise ValueError(
                f"The network gives {given} outputs for each row, and y has {needed}. Give "
                f"{type(self).__name__} a method predict(self, X) that works y out from "
                "self.outputs(X), or end the network with the n_outputs that build gets."
            )
        if self.standardize_y:
            outputs = self.target_scaler_.inverse_transform(outputs)
        return outputs.reshape(len(outputs), *self.target_shape_)

    def _take_in(self, X: Table, y: Table | None, weights: Any, first: bool) -> list[Indexable]:
        inputs, *others = super()._take_in(X, y, weights, first)
        if first and self.scaler_ is not None and self._needs_straight_inputs():
            was_bent, self.scaler_ = self.scaler_.bent is not None, self.scaler_.straight()
            if was_bent:
                inputs = self._fed(X, self.check_rows(X), update=False)
        if first and self._is_standardized_unasked() and depends_on_origin(self, inputs):
            raise ValueError(
                f"{type(self).__name__}.loss changes when prediction and target shift together, "
                "as a relative error or a loss on counts does. It would get y standardised, with "
                "its mean taken away, and so learn something else. Say in the class which you mean:"
                "\n    standardize_y = False  # loss gets y as it is"
                "\n    standardize_y = True  # loss is written for a standardised y"
            )
        return [inputs, *others]

    def _needs_straight_inputs(self) -> bool:
        """Whether drawing X's outliers in would spoil the fit.

        A network with no hidden layer cannot undo the bend. And if y has outliers too, they are
        likely to follow from X's, which are then real.
        """
        has_outliers = hasattr(self, "target_scaler_") and not self.target_scaler_.robust
        return has_outliers or len(self.weights_) == 1

    def _is_standardized_unasked(self) -> bool:
        """Whether the loss is the user's own, and `standardize_y` was left at its default."""
        owners = [self, *(kind for kind in type(self).__mro__ if kind is not NetworkRegressor)]
        is_asked = any("standardize_y" in vars(owner) for owner in owners)
        is_own = getattr(self.loss, "__func__", None) is not NetworkRegressor.loss
        return hasattr(self, "target_scaler_") and is_own and not is_asked

    _report = property(lambda self: self._loss_in_units if self.standardize_y else None)

    def _loss_in_units(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        if prediction.size != target.size:  # not estimates of y, so y's scale does not apply
            return self.loss(prediction.detach(), target)
        in_units = self.target_scaler_.inverse_transform
        return self.loss(in_units(prediction.detach()), in_units(target))


class NetworkTransformer(NetworkModel, Transformer):
    """`loss` gets the network's inputs as its target. Write `build`, `loss`, `encode`, `decode`."""

    def encode(self, x: Operand) -> Tensor:
        """The codes of a batch of the network's inputs, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method encode(self, x).")

    def decode(self, z: Operand) -> Tensor:
        """The network's inputs that a batch of codes stands for, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method decode(self, z).")

    def targets(self, X: Indexable, y: Table | None, learn: bool, update: bool) -> Indexable:
        return X  # whatever y is, since a Pipeline passes its y to every step

    def transform(self, X: Table) -> Floats:
        """The code of each row."""
        return self.outputs(X, through=self.encode)

    def inverse_transform(self, Z: Table) -> Floats:
        """The rows that the codes Z stand for, in the units of X."""
        self.require_fitted()
        with no_grad():
            shape = self.encode(np.zeros((1, *self.input_shape_), self.dtype_)).shape[1:]
            rows = self.decode(self.as_precision(np.asarray(self.check_Z(Z, shape)))).data
        rows = rows if self.scaler_ is None else self.scaler_.inverse_transform(rows)
        return np.array(rows, self.dtype_)

    @row_by_row
    def predict(self, X: Table) -> Floats:
        """X reconstructed: `inverse_transform(transform(X))`."""
        return self.inverse_transform(self.transform(X))

    @row_by_row
    def reconstruction_error(self, X: Table) -> Floats:
        """The mean squared error of each row's reconstruction. It is high for unusual rows."""
        errors = self.predict(X) - self.check_X(X)
        return np.square(errors, dtype=np.float64).reshape(len(errors), -1).mean(axis=1)

    def score(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> float:
        """Minus the mean squared error of the reconstruction, so that higher is better."""
        errors = self.reconstruction_error(X)
        return -float(np.average(errors, weights=weights_beside(rows_of(errors), sample_weight)))


def _all_labels(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return distinct_labels(np.concatenate([earlier, later]))
