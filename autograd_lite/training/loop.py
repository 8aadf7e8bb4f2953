"""`train`, and the `Trainer` behind it, which keeps its compiled step from run to run."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any, Literal, TypeAlias

import numpy as np

from ..core.graph import Function
from ..core.mutation.ledger import forget
from ..data.aliases import Seed, Table, Weighted, Weights
from ..data.examples import Examples
from ..data.labels import Labels
from ..data.numbers import require_count, require_number
from ..data.rows import DaskRows, rows_of
from ..data.stream import Stream
from ..data.weights import validation_set, weights_beside
from ..nn import Module
from ..optim import Adam, Optimizer
from .divergence import GROWTH, diagnose, has_exploded
from .history import History
from .progress import Progress
from .remote import RemoteSource
from .sources import Source, StreamSource
from .steps import Losses, RunSnapshot, Steps, is_all_frozen

EPOCHS, BATCH_SIZE = 100, 32

Batches: TypeAlias = Iterable[Weighted] | Callable[[], Iterable[Weighted]]  # a stream


def train(
    module: Function,
    loss: Function,
    X: Table | Batches,
    y: Table | None = None,
    *,
    optimizer: Optimizer | None = None,
    epochs: int | None = None,
    batch_size: int | Literal["auto"] | None = "auto",
    penalty: Function | None = None,
    sample_weight: Weights = None,
    clip: float | None = None,
    validation: Weighted | Batches | None = None,
    patience: int | None = None,
    shuffle: bool = True,
    random_state: Seed = None,
    progress: bool | None = None,
) -> History:
    """Fit `module` by descending `loss(module(X), y) + penalty()`, and return the `History`.

    `loss` is a mean over a batch, and is what the history holds. The defaults are Adam, 100 epochs
    and batches of 32; `batch_size` is None for the full batch. `validation` is a pair `(X, y)`;
    with `patience`, the run stops after so many epochs without a lower validation loss, and the
    module goes back to its best epoch. `progress` forces the bar on or off.

    `sample_weight` makes the loss a weighted mean over the rows. A validation set or a stream's
    batch brings its own, as `(X, y, sample_weight)`. `clip` limits the gradient's norm.

    X and y may be memory-mapped or Dask arrays. With no y, X is a stream: an iterable of batches
    `(X, y)`, or a function that returns one. By default it gets one pass, and a step per batch.

    A run that diverges is undone, and raises `DivergenceError`. Ctrl-C ends the run with a
    warning, and keeps what has been learned.
    """
    return Trainer(module, loss, optimizer, penalty).run(
        X,
        y,
        epochs=(1 if y is None else EPOCHS) if epochs is None else epochs,
        batch_size=batch_size,
        sample_weight=sample_weight,
        clip=clip,
        validation=validation,
        patience=patience,
        shuffle=shuffle,
        random_state=random_state,
        progress=progress,
    )


class Trainer(Steps):
    """`train` for repeated use, as on data that arrives in parts: the step is compiled once.

    `report(prediction, target)`, if given, goes into the history in place of `loss`.
    """

    def __init__(
        self,
        module: Function,
        loss: Function,
        optimizer: Optimizer | None = None,
        penalty: Function | None = None,
        report: Function | None = None,
    ) -> None:
        _require_functions(module=module, loss=loss, penalty=penalty)
        super().__init__(module, loss, _optimizer_for(module, optimizer), penalty, report)
        self._labels = Labels()

    def run(
        self,
        X: Table | Batches,
        y: Table | None = None,
        *,
        epochs: int = 1,
        batch_size: int | Literal["auto"] | None = "auto",
        sample_weight: Weights = None,
        clip: float | None = None,
        validation: Weighted | Batches | None = None,
        patience: int | None = None,
        shuffle: bool = True,
        random_state: Seed = None,
        progress: bool | None = None,
    ) -> History:
        """Train on from the present parameters. The arguments are those of `train`."""
        size = (None if y is None else BATCH_SIZE) if batch_size == "auto" else batch_size
        require_count("epochs", epochs)
        require_count("batch_size", size, optional=True)
        require_count("patience", patience, optional=True)
        if clip is not None:
            require_number("clip", clip, positive=True)
        self.clip_at(clip)
        if y is not None:
            self._labels.check(X, y, sample_weight, "the training data")
            weights = weights_beside(rows_of(X), sample_weight)
            source = self._source(X, y, weights, size, epochs, "X and y")
            self.count(source.rows or 0, weights)
        elif sample_weight is None:
            source = StreamSource(self, size, Stream(X, epochs, self._labels))
        else:
            raise ValueError("A stream brings its own weights. Write: yield X, y, sample_weight")
        held_out = self._held_out(validation, patience, epochs, size)
        rng = np.random.default_rng(random_state)
        history, start, best = History(), self.snapshot(), None
        for parameter in self.optimizer.params:
            forget(parameter)  # or the first step would add to a gradient from before the run
        self.first_loss = None

        # Overflow is reported once, as divergence, in place of NumPy's warnings.
        with self.mode(training=True), np.errstate(over="ignore", invalid="ignore"):
            try:
                with closing(Progress(epochs, source.rows, progress)) as bar:
                    for epoch in range(epochs):
                        losses = source.descend(rng, shuffle)
                        history.train.append(_followed(losses, bar, epoch))
                        history.fallback = history.fallback or source.fallback
                        if not math.isfinite(history.train[-1]):
                            best = None
                            break
                        if held_out is None:
                            continue
                        history.validation.append(held_out.measure(validating=True).mean)
                        record = history.best_epoch
                        if record is None or history.validation[-1] < history.validation[record]:
                            history.best_epoch = epoch
                            best = self.snapshot() if patience else None
                        elif patience and epoch - record >= patience:
                            history.stopped = "early"
                            break
            except KeyboardInterrupt:
                history.stopped = "interrupted"
            if best is not None:
                best.restore()
            if evidence := source.repeatable():
                self._require_no_divergence(evidence, history, start)
        if history.stopped == "interrupted":
            warnings.warn(
                f"Training was interrupted after {len(history.train)} of {epochs} epochs. "
                "The model keeps what it has learned so far.",
                stacklevel=3,
            )
        return history

    def _source(self, X: Any, y: Any, w: Any, size: int | None, epochs: int, names: str) -> Source:
        if isinstance(rows := rows_of(X), DaskRows):
            return RemoteSource(self, size, epochs, rows.paired_with(y, w), names)
        return Source(self, size, Examples(X, y, w, names))

    def _held_out(
        self, validation: object, patience: int | None, epochs: int, size: int | None
    ) -> Source | None:
        if validation is None and patience is None:
            return None
        if callable(validation) or isinstance(validation, Iterator):
            stream = Stream(validation, epochs, self._labels, "the validation stream")
            return StreamSource(self, size, stream)
        X, y, weights = validation_set(validation)
        self._labels.check(X, y, weights, "the validation set")
        weights = weights_beside(rows_of(X), weights)
        return self._source(X, y, weights, size, epochs, "The validation set's X and y")

    def _require_no_divergence(self, source: Source, history: History, start: RunSnapshot) -> None:
        last = history.train[-1] if history.train else 0.0
        finite = self.is_finite(last)
        if finite and not last > GROWTH * abs(self.first_loss or 0):
            return
        # The first batch may just have been an easy one, so judge by all the rows.
        end, after = self.snapshot(), source.measure().mean
        start.restore()
        before = source.measure().mean
        if not finite or has_exploded(before, after):
            start.restore()  # measuring has moved any running statistics
            after, epoch = after if math.isfinite(last) else last, len(history.train)
            raise diagnose(source.bad_entry(), before, after, epoch, self.optimizer.rate())
        end.restore()


def _followed(losses: Losses, bar: Progress, epoch: int) -> float:
    """Run an epoch, and return its mean loss: at once, if that is not finite."""
    done, total = 0, 0.0
    for rows, loss in losses:
        done, total = done + rows, total + loss
        if not math.isfinite(total):
            break
        bar.update(epoch, done, total / done)
    return total / done


def _optimizer_for(module: object, optimizer: object) -> Optimizer:
    own = module.named_parameters(frozen=False).values() if isinstance(module, Module) else ()
    held = optimizer.params if isinstance(optimizer, Optimizer) else ()
    if is_all_frozen(module) and not any(p.requires_grad for p in held):
        raise ValueError("All of the module's parameters are frozen. Call module.unfreeze().")
    if optimizer is None and isinstance(module, Module):
        return Adam(module.parameters())
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be made for the parameters to train, but is {optimizer!r}. Write:\n"
            "    optimizer=ag.optim.Adam(module.parameters(), lr=0.01)"
        )
    if own and set(optimizer.params).isdisjoint(own):
        raise ValueError(
            "The optimizer holds none of this module's parameters that are not frozen, so nothing "
            "would be learned.\n"
            "Make it after the module: ag.optim.Adam(module.parameters(), lr=0.01)"
        )
    return optimizer


def _require_functions(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function) and (name != "penalty" or function is not None):
            raise TypeError(
                f"{name} is called at every step, so it cannot be a {type(function).__name__}. "
                "Write:\n    train(net, ag.nn.mse, X, y, penalty=lambda: l2_penalty(weights, 0.01))"
            )
