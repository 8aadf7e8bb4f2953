"""NetworkModel: write the network and the loss, and get fit, partial_fit and predict."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np

from ... import Tensor, nn, no_grad, optim
from ...data.aliases import Floats, Indexable, Rng, Seed, Shape, Table, Weighted, Weights
from ...data.arrays import LazyRows, is_mapped, row_blocks
from ...data.labels import column_names
from ...data.numbers import require_count, require_number, require_share
from ...data.rows import Rows, rows_of
from ...data.splitting import set_aside
from ...data.weights import validation_set, weights_beside
from ...training import History, Trainer
from ..regularization import l2_penalty
from .estimator import Estimator, row_by_row
from .settings import OPTIMIZERS, check_descent
from .standardizer import Standardizer

LEAST_EPOCHS = 10
COPY_UP_TO_BYTES = 2**28  # a larger X is standardised a block at a time
# `partial_fit` updates the scaler, and a sudden change would spoil what the network has learned.
SETTLING_STEPS = 10  # until then there is little to spoil, and the scaler moves freely
DRIFT = 0.005  # after that, the share by which it may move for each step, at the default rate


class NetworkModel(Estimator):
    """The base of models trained by gradient descent. Write `build` and `loss`.

    Settings:
        l2: the λ of equation (6), on the weights and not the biases.
        learning_rate: a number, or a function of the step count. None suits the optimizer.
        decay: whether a number falls in a line to zero over `fit`. `partial_fit` holds it.
        batch_size: None for the full batch, 1 for single examples.
        epochs: None for at least 10, and enough for 2,000 steps.
        optimizer: "adam" or "sgd".
        clip: the largest norm of a step's gradient, or None for any.
        early_stopping: stop after `patience` epochs with no lower validation loss, and go back
            to the best. Unless `fit` gets a validation set, `validation_fraction` is held out.
        random_state: a seed for the first weights and the shuffling.

    Fitted: `network_`, which takes `inputs(X)`; `weights_`; `scaler_`; `optimizer_`; `history_`;
    `built_with_`, from which `ag.load` builds the network again; `seen_`, the rows trained on and
    their total weight.
    """

    _: KW_ONLY
    l2: float = 0.0
    learning_rate: optim.Rate | None = None
    decay: bool = True
    batch_size: int | None = 32
    epochs: int | None = None
    optimizer: str = "adam"
    clip: float | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    patience: int = 10
    random_state: Seed = None

    # What a subclass writes, or may change.

    default_rates: ClassVar[dict[str, float]] = {"adam": 0.01, "sgd": 0.2}
    least_steps: ClassVar[int] = 2000  # when `epochs` is None
    row_weights = None  # for `prepare` and `targets`: those of the rows that they `update` with

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        """A new network for examples of `shape`, with its first weights drawn from `rng`."""
        raise NotImplementedError(
            f"Give {type(self).__name__} a method build(self, shape, n_outputs, rng) that returns "
            "its network, such as ag.nn.Linear(shape[0], n_outputs, rng)."
        )

    def loss(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        """The mean loss of a batch, from the network's output."""
        raise NotImplementedError(
            f"Give {type(self).__name__} a method loss(self, prediction, target)."
        )

    def penalty(self) -> Tensor | float:
        """What training adds to the loss: equation (6)'s term."""
        return l2_penalty(self.weights_, self.l2) if self.l2 else 0.0

    def make_scaler(self) -> Standardizer | None:
        """How X is standardised: column by column. Return None to leave it as it is."""
        return Standardizer()

    def prepare(self, X: Any, update: bool) -> Indexable:
        """The rows that the network is fed, from what `check_X` returned.

        They are an array, or have a `shape` and give an array for a slice or an array of rows.
        `update` is set on data that is trained on. Large data comes a block at a time.
        """
        if self.scaler_ is None:
            return self.as_precision(X) if isinstance(X, np.ndarray) and X.dtype.kind == "f" else X
        if update:
            self.scaler_: Any = self.scaler_.with_rows(X, self.row_weights)
        standardize = functools.partial(self.scaler_.transform, dtype=self.dtype_)
        if X.nbytes <= COPY_UP_TO_BYTES:
            return standardize(X)
        return LazyRows(lambda rows: standardize(X[rows]), len(X), is_mapped(X))

    def targets(self, X: Indexable, y: Table | None, learn: bool, update: bool) -> Indexable:
        """What `loss` gets as its target: y as numbers or, with no y, the network's inputs X.

        `learn` is set on the first data, and `update` on any that is trained on.
        """
        if y is None:
            return X
        order, y = self.target_order(y, learn), rows_of(X).as_numbers(y, "y")
        rows = rows_of(y if order is None else y[:, order])
        return rows.lazily(functools.partial(np.asarray, dtype=self.dtype_))

    def weigh(self, X: Rows, y: Table | None, sample_weight: Weights, learn: bool) -> Any:
        """The weight of each row in the loss and in the standardisation, or None."""
        return weights_beside(X, sample_weight)

    def count_outputs(self, targets: Indexable) -> int:
        """The `n_outputs` that `build` gets."""
        return math.prod(targets.shape[1:])

    def make_trainer(self) -> Trainer:
        """The training loop for `network_` and `optimizer_`."""
        report = getattr(self, "_report", None)  # for the history, where the loss says little
        return Trainer(self.network_, self.loss, self.optimizer_, self.penalty, report)

    # What a subclass inherits.

    def fit(
        self,
        X: Table,
        y: Table | None = None,
        validation: Weighted | None = None,
        *,
        sample_weight: Weights = None,
    ) -> Self:
        """Train a new network. The history follows the loss on `validation`, which is `(X, y)` or
        `(X, y, sample_weight)`."""
        with self.fitting():
            tables = self._take_in(X, y, sample_weight, first=True)
            held_out = None if validation is None else self._held_out(validation)
            if self.early_stopping and held_out is None:
                tables, held_out = set_aside(tables, self.validation_fraction, self.rng_)
            batches = _count_batches(rows_of(tables[0]), self.batch_size or len(tables[0]))
            epochs = self.epochs or max(LEAST_EPOCHS, math.ceil(self.least_steps / batches))
            rate = self._rate()
            if self.decay and not callable(rate):
                rate = optim.LinearDecay(rate, epochs * batches)
            patience = self.patience if self.early_stopping else None
            self._train(tables, rate, epochs=epochs, validation=held_out, patience=patience)
        return self

    def partial_fit(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> Self:
        """Train on for one pass over these rows, which also update the standardisation."""
        with self.fitting(afresh=False):
            tables = self._take_in(X, y, sample_weight, first=not hasattr(self, "network_"))
            self._train(tables, self._rate(), epochs=1)
        return self

    @row_by_row
    def inputs(self, X: Table) -> np.ndarray:
        """X as `network_` takes it: checked, and standardised."""
        return self.prepare(self.check_X(X), update=False)[:]

    @row_by_row
    def outputs(self, X: Table, through: Callable[[np.ndarray], Tensor] | None = None) -> Floats:
        """The network's output for X, as an array; or that of a part of it, `through`."""
        blocks = row_blocks(self.prepare(self.check_X(X), update=False))
        with no_grad():
            parts = list(map(self.network_ if through is None else through, blocks))
        return np.concatenate([part.data if isinstance(part, Tensor) else part for part in parts])

    def predict(self, X: Table) -> np.ndarray:
        """The prediction for each row."""
        return self.outputs(X)

    def as_precision(self, values: np.ndarray) -> Floats:
        """An array in the network's precision: float32 if the first X was, else float64."""
        return values.astype(self.dtype_, copy=False)

    def rebuild(self) -> nn.Module:
        """A network as `build` first made this model's, whatever `set_params` has changed since."""
        settings, bits = self.built_with_["settings"], self.rng_.bit_generator
        now, state = {name: getattr(self, name) for name in settings}, bits.state
        try:
            vars(self).update(settings)
            bits.state = self.built_with_["random_state"]
            return self._build(self.built_with_["n_outputs"])
        finally:
            vars(self).update(now)
            bits.state = state

    def _build(self, n_outputs: int) -> nn.Module:
        network = self.build(getattr(self, "input_shape_", ()), n_outputs, self.rng_)
        if not isinstance(network, nn.Module):
            raise TypeError(f"build must return an ag.nn.Module, but returned {network!r}.")
        return network.astype(self.dtype_).eval()

    def _take_in(self, X: Table, y: Table | None, weights: Any, first: bool) -> list[Indexable]:
        """The inputs, the targets and any weights. On the `first` data, make the network too."""
        self._check_settings()
        checked = self.check_rows(X, learn=first)
        if first:
            self.rng_ = np.random.default_rng(self.random_state)
            given = getattr(checked.data, "dtype", np.float64)
            self.dtype_ = np.result_type(given, np.float32).name
            self.scaler_ = self.make_scaler()
        elif self.scaler_ is not None:
            self.scaler_ = self.scaler_.within(self._reach(len(checked)))
        y = _beside(checked, y)
        self.row_weights = weights = self.weigh(checked, y, weights, first)
        inputs = self._fed(X, checked, update=True)
        targets = self.targets(inputs, y, learn=first, update=True)
        del self.row_weights
        if first:
            settings = self.get_params(deep=False)
            settings.pop("learning_rate", None)  # may be a function, which no file can hold
            self.built_with_: dict[str, Any] = {
                "settings": settings,
                "n_outputs": self.count_outputs(targets),
                "random_state": self.rng_.bit_generator.state,
            }
            network = self.network_ = self._build(self.built_with_["n_outputs"])
            self.weights_ = [p for p in network.parameters() if p.ndim > 1]
            self.history_ = History()
        kind = OPTIMIZERS[self.optimizer]
        if not isinstance(getattr(self, "optimizer_", None), kind):  # set_params may change it
            self.optimizer_ = kind(self.network_.parameters(), self._rate())
            self._trainer: Trainer | None = None
        return [x for x in (inputs, targets, weights) if x is not None]

    def _reach(self, rows: int) -> float:
        """How far new rows may move a scaler: only as far as training on `rows` can follow."""
        steps, rate = self.optimizer_.steps, self._rate()
        age = max(steps, len(self.history_.train))  # a change of optimizer restarts its count
        if age < SETTLING_STEPS:
            return math.inf
        now = float(rate(steps) if callable(rate) else rate)
        pace = now / NetworkModel.default_rates[self.optimizer]
        drift = min(pace, 1) * max(DRIFT, 2 / age)  # a young network adapts faster
        return drift * math.ceil(rows / (self.batch_size or rows))

    def _held_out(self, validation: Weighted) -> list[Indexable]:
        X, y, weights = validation_set(validation)
        checked = self.check_rows(X)
        inputs, y = self._fed(X, checked, update=False), _beside(checked, y)
        targets = self.targets(inputs, y, learn=False, update=False)
        return [inputs, targets, self.weigh(checked, y, weights, learn=False)]

    def _fed(self, X: Table, checked: Rows, update: bool) -> Indexable:
        """`prepare`, which for large data runs on each block as it is read."""
        if not checked.is_large:
            return self.prepare(checked.data, update)
        # Each block goes through `check_X` again. A subclass's may reshape X, so a map's blocks
        # are cut from X as it was given.
        rows = rows_of(X) if is_mapped(X) else checked
        if update and self.scaler_ is not None:
            pairs, gather = rows.paired_with(self.row_weights), rows.for_blocks(self._scaler_of)
            found = pairs.reduce_in_pieces(gather, Standardizer.merge)
            self.scaler_ = self.scaler_.merge(found)
        return rows.lazily(rows.for_blocks(self.inputs))

    def _scaler_of(self, block: np.ndarray, weights: Any = None) -> Standardizer:
        """What `prepare` learns from one block. It runs on a copy, so the model is unchanged."""
        twin = copy.copy(self)
        twin.row_weights = weights
        twin.scaler_ = (twin.make_scaler() or Standardizer()).within(0)
        twin.prepare(twin.check_X(block), update=True)
        return twin.scaler_

    def _check_settings(self) -> None:
        check_descent(self)
        require_number("l2", self.l2)
        require_count("patience", self.patience)
        if self.early_stopping:
            require_share("validation_fraction", self.validation_fraction, 0.1)

    def _rate(self) -> optim.Rate:
        return self.learning_rate or self.default_rates[self.optimizer]

    def _train(self, tables: list[Indexable], rate: optim.Rate, **options: Any) -> None:
        self.optimizer_.lr = rate
        trainer = self._trainer = getattr(self, "_trainer", None) or self.make_trainer()
        trainer.seen = getattr(self, "seen_", trainer.seen)
        options |= {"batch_size": self.batch_size, "clip": self.clip, "random_state": self.rng_}
        options["sample_weight"] = tables[2] if tables[2:] else None
        self.history_.extend(trainer.run(*tables[:2], **options))
        self.seen_ = trainer.seen

    def __getstate__(self) -> dict[str, object]:
        # The trainer's step is tied to this very model, so a copy makes its own.
        passing = ("_trainer", "row_weights")
        return {name: value for name, value in vars(self).items() if name not in passing}


def _count_batches(X: Rows, size: int) -> int:
    """The steps in an epoch. A mini-batch never spans two blocks of a Dask array."""
    return sum(math.ceil(rows / size) for rows in X.sizes) if size < len(X) else 1


def _beside(X: Rows, y: Table | None) -> Table | None:
    """y where X is. A table is not made a Dask array yet, since `targets` has to see its labels."""
    has_labels = column_names(y) is not None or hasattr(getattr(y, "dtype", 0), "categories")
    return y if y is None or (X.is_remote and has_labels) else X.aligned(y)
