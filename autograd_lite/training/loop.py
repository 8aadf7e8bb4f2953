"""`train`, and the `Trainer` behind it, which keeps its compiled step from run to run."""

import math
import warnings
from collections.abc import Iterator
from contextlib import closing
from numbers import Integral
from typing import Any, Literal

import numpy as np

from ..core.arrays import all_finite
from ..core.graph import Function
from ..core.mutation.ledger import forget
from ..core.tensor import values_of
from ..datasets.labels import Labels
from ..nn import Module
from ..nn.state import modules_used_by
from ..optim import Adam, Optimizer
from .dask_rows import is_dask
from .divergence import GROWTH, diagnose, has_exploded
from .examples import Examples
from .history import History
from .progress import Progress
from .remote import RemoteExamples
from .snapshot import RunSnapshot
from .steps import Steps
from .stream import Stream

EPOCHS, BATCH_SIZE = 100, 32

Source = Examples | RemoteExamples | Stream


def train(
    module: Function,
    loss: Function,
    X: Any,
    y: Any = None,
    *,
    optimizer: Optimizer | None = None,
    epochs: int | None = None,
    batch_size: int | Literal["auto"] | None = "auto",
    penalty: Function | None = None,
    validation: Any = None,
    patience: int | None = None,
    shuffle: bool = True,
    random_state: Any = None,
    progress: bool | None = None,
) -> History:
    """Fit `module` by descending `loss(module(X), y) + penalty()`, and return the `History`.

    `loss` is a mean over a batch, and is what the history holds. The defaults are Adam, 100 epochs
    and batches of 32; `batch_size` is None for the full batch. `validation` is a pair `(X, y)`;
    with `patience`, the run stops after so many epochs without a lower validation loss, and the
    module goes back to its best epoch. `progress` forces the bar on or off.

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
        X: Any,
        y: Any = None,
        *,
        epochs: int = 1,
        batch_size: int | Literal["auto"] | None = "auto",
        validation: Any = None,
        patience: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> History:
        """Train on from the present parameters. The arguments are those of `train`."""
        size: Any = (None if y is None else BATCH_SIZE) if batch_size == "auto" else batch_size
        _require_counts(epochs=epochs, batch_size=size, patience=patience)
        self._labels.check(X if y is not None else None, y, "the training data")
        source = Stream(X, epochs, self._labels) if y is None else _examples(X, y, "X and y")
        held_out = _held_out(validation, patience, epochs, self._labels)
        rng = np.random.default_rng(random_state)
        history, start, best = History(), self._snapshot(), None
        for parameter in self.optimizer.params:
            forget(parameter)  # what an earlier backward() left would be added to
        self.first_loss = None

        # Overflow is reported once, as divergence, in place of NumPy's warnings.
        with self.mode(training=True), np.errstate(over="ignore", invalid="ignore"):
            try:
                with closing(Progress(epochs, getattr(source, "rows", None), progress)) as bar:
                    for epoch in range(epochs):
                        losses = self._epoch(source, size, rng, shuffle, epochs)
                        history.train.append(_followed(losses, bar, epoch))
                        fallback = getattr(source, "fallback", self.fallback)
                        history.fallback = history.fallback or fallback
                        if not math.isfinite(history.train[-1]):
                            best = None
                            break
                        if held_out is None:
                            continue
                        history.validation.append(self._mean(held_out, size, validating=True))
                        record = history.best_epoch
                        if record is None or history.validation[-1] < history.validation[record]:
                            history.best_epoch = epoch
                            best = self._snapshot() if patience else None
                        elif patience and epoch - record >= patience:
                            history.stopped = "early"
                            break
            except KeyboardInterrupt:
                history.stopped = "interrupted"
            if best is not None:
                best.restore()
            evidence = source.latest if isinstance(source, Stream) else source
            if evidence is not None:
                self._require_no_divergence(evidence, size, history, start)
        if history.stopped == "interrupted":
            warnings.warn(
                f"Training was interrupted after {len(history.train)} of {epochs} epochs. "
                "The model keeps what it has learned so far.",
                stacklevel=3,
            )
        return history

    def _epoch(
        self, source: Source, size: int | None, rng: Any, shuffle: bool, epochs: int
    ) -> Iterator[tuple[int, float]]:
        if isinstance(source, RemoteExamples):
            return source.descend(self, size, rng, shuffle, epochs)
        descend = self._descend_stream if isinstance(source, Stream) else self.descend
        return descend(source, size, rng if shuffle else None)  # type: ignore[arg-type]

    def _descend_stream(
        self, stream: Stream, size: int | None, rng: Any
    ) -> Iterator[tuple[int, float]]:
        for batch in stream:
            entry = batch.bad_entry()
            if entry is None:
                yield from self.descend(batch, size, rng)
                continue
            # The loss may mask it. If not, the run is not undone: a stream cannot be had again.
            before, losses = self._snapshot(), list(self.descend(batch, size, rng))
            if not self._is_finite(sum(loss for _, loss in losses)):
                before.restore()
                raise ValueError(
                    f"In batch {stream.position} of the stream, {entry} is NaN or infinite: drop "
                    "that row, or fill it in.\nThe module keeps what the earlier batches taught it."
                )
            yield from losses

    def _mean(self, source: Source, size: int | None, validating: bool = False) -> float:
        if isinstance(source, RemoteExamples):
            total = source.measure(self, validating)
        else:
            total = self.measure(
                source if isinstance(source, Stream) else [source], size, validating
            )
        return total.loss / total.rows

    def _is_finite(self, loss: float) -> bool:
        return math.isfinite(loss) and all(all_finite(values_of(p)) for p in self.optimizer.params)

    def _require_no_divergence(
        self,
        source: Examples | RemoteExamples,
        size: int | None,
        history: History,
        start: RunSnapshot,
    ) -> None:
        last = history.train[-1] if history.train else 0.0
        finite = self._is_finite(last)
        if finite and not last > GROWTH * abs(self.first_loss or 0):
            return
        # The first batch may just have been an easy one, so judge by all the rows.
        end, after = self._snapshot(), self._mean(source, size)
        start.restore()
        before = self._mean(source, size)
        if not finite or has_exploded(before, after):
            start.restore()  # measuring has moved any running statistics
            after, epoch = after if math.isfinite(last) else last, len(history.train)
            raise diagnose(source.bad_entry(), before, after, epoch, self.optimizer.rate())
        end.restore()

    def _snapshot(self) -> RunSnapshot:
        modules = modules_used_by(self.module, self.loss, self.penalty, self.report)
        return RunSnapshot(self.optimizer, *modules)


def _followed(losses: Iterator[tuple[int, float]], bar: Progress, epoch: int) -> float:
    """Run an epoch, and return its mean loss: at once, if that is not finite."""
    done, total = 0, 0.0
    for rows, loss in losses:
        done, total = done + rows, total + loss
        if not math.isfinite(total):
            break
        bar.update(epoch, done, total / done)
    return total / done


def _examples(X: Any, y: Any, names: str) -> Examples | RemoteExamples:
    return RemoteExamples(X, y, names) if is_dask(X) else Examples(X, y, names)


def _optimizer_for(module: Any, optimizer: Any) -> Optimizer:
    if optimizer is None and isinstance(module, Module):
        return Adam(module.parameters())
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be made for the parameters to train, but is {optimizer!r}. Write:\n"
            "    optimizer=ag.optim.Adam(module.parameters(), lr=0.01)"
        )
    own = set(module.parameters()) if isinstance(module, Module) else set()
    if own and own.isdisjoint(optimizer.params):
        raise ValueError(
            "The optimizer holds none of this module's parameters, so nothing would be learned.\n"
            "Make it after the module: ag.optim.Adam(module.parameters(), lr=0.01)"
        )
    return optimizer


def _held_out(validation: Any, patience: int | None, epochs: int, labels: Labels) -> Source | None:
    if validation is None and patience is None:
        return None
    if callable(validation) or isinstance(validation, Iterator):
        return Stream(validation, epochs, labels, "the validation stream")
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError(
            "validation must be a pair (X, y) of examples kept out of training"
            + (", which patience needs" if patience else "")
            + ". Make one with:\n    (X, y), validation = ag.datasets.split(X, y, 0.1)"
        )
    labels.check(validation[0], validation[1], "the validation set")
    return _examples(validation[0], validation[1], "The validation set's X and y")


def _require_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function) and (name != "penalty" or function is not None):
            raise TypeError(
                f"{name} is called at every step, so it cannot be a {type(function).__name__}. "
                "Write:\n    train(net, ag.nn.mse, X, y, penalty=lambda: l2_penalty(weights, 0.01))"
            )


def _require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        optional = count is None and name != "epochs"
        if not optional and (not isinstance(count, Integral) or int(count) < 1):
            raise ValueError(f"{name} must be a whole number, at least 1, not {count!r}.")
