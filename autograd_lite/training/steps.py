"""The compiled steps, and passes with them over examples in this process."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from ..compiler import Compiled, Native
from ..core.arrays import all_finite
from ..core.buffers import call_with_buffers
from ..core.graph import Function
from ..core.mutation.ledger import forget
from ..core.tensor import Tensor, values_of
from ..data.aliases import Floats, Integers, Rng
from ..data.arrays import slices
from ..data.examples import Batch, Examples
from ..data.weights import total_of
from ..nn import BatchNorm1d, Module
from ..nn.state import Snapshot, modules_used_by
from ..optim import Optimizer, clip_grad_norm
from ..transforms.no_grad import no_grad
from .weighting import weighted

BLOCKS_AT_ONCE = 2  # a larger batch of a memory-mapped X is read in pieces

Losses: TypeAlias = Iterator[tuple[int, float]]  # every so often: rows done since, and their loss


class Share(NamedTuple):
    """The loss and its gradients, summed over some rows. None stands for no gradient."""

    rows: float  # from `measure`, their total weight
    loss: float
    gradients: list[Floats | None]
    fallback: str | None = None  # why it was worked out eagerly

    @property
    def mean(self) -> float:
        return self.loss / self.rows if self.rows else math.nan

    def plus(self, other: "Share") -> "Share":
        pairs = zip(self.gradients, other.gradients, strict=True)
        sums = [b if a is None else a if b is None else a + b for a, b in pairs]
        fallback = self.fallback or other.fallback
        return Share(self.rows + other.rows, self.loss + other.loss, sums, fallback)


class RunSnapshot(Snapshot):
    """An optimizer with its parameters, and `others`, as they are now."""

    def __init__(self, optimizer: Optimizer, *others: object) -> None:
        super().__init__(*others)
        for tensor in itertools.chain(optimizer.params, *optimizer.state):
            self.add(tensor)
        self.optimizer, self.steps = optimizer, optimizer.steps

    def restore(self) -> None:
        """Put it back, and clear the gradients, which belong to other values."""
        for tensor in self.tensors:
            forget(tensor)
        super().restore()
        self.optimizer.steps = self.steps


class Steps:
    """What is to be minimised, and how. `step(x, target)` trains on one batch.

    Weights are divided by the mean of all that training has `seen`, and not by their batch's own
    mean: that would bias the gradient, and leave batches of one unweighted.
    """

    def __init__(
        self,
        module: Function,
        loss: Function,
        optimizer: Optimizer,
        penalty: Function | None,
        report: Function | None,
        native: Native = None,
    ) -> None:
        self.module, self.loss, self.optimizer = module, loss, optimizer
        self.penalty, self.report, self.native = penalty, report, native
        self.clip: float | None = None
        self.seen = 0, 0.0  # rows, and their total weight
        self.step = Compiled(self._make_step(optimizer, penalty), native)
        self._backward = Compiled(self._make_step(None, None), native)
        self.first_loss: float | None = None  # of the first batch since this was last cleared

    def clip_at(self, clip: float | None) -> None:
        """From now on, limit the norm of each step's gradient."""
        if clip != self.clip:
            self.clip = clip
            self.step = Compiled(self._make_step(self.optimizer, self.penalty), self.native)

    def count(self, rows: int, weights: Floats | None) -> None:
        """Note rows that are about to be trained on."""
        weight = rows if weights is None else total_of(weights)
        self.seen = self.seen[0] + rows, self.seen[1] + weight

    def _in_units(self, batch: Batch) -> Batch:
        rows, total = self.seen
        return (*batch[:2], batch[2] * np.float64(rows / total)) if batch[2:] and total else batch

    def _make_step(self, optimizer: Optimizer | None, penalty: Function | None) -> Function:
        module, loss, clip = self.module, weighted(self.loss), self.clip
        report = self.report and weighted(self.report)

        def step(x: np.ndarray, *target: np.ndarray) -> Tensor:
            prediction = module(x)
            C = call_with_buffers(True, loss, prediction, *target)
            plain = C if report is None else report(prediction, *target)
            (C if penalty is None else C + call_with_buffers(True, penalty)).backward()
            if optimizer is not None:
                if clip is not None:
                    clip_grad_norm(optimizer.params, clip)
                optimizer.step()
            return plain.detach()

        return step

    @property
    def fallback(self) -> str | None:
        """Why the latest step ran eagerly."""
        return self.step.fallback or self._backward.fallback

    def descend(self, examples: Examples, size: int | None, rng: Rng | None) -> Losses:
        """One step per batch, shuffled if there is an `rng`. The losses are sums over rows."""
        step, size = self.step, min(size or examples.rows, examples.rows)
        rng = rng if size < examples.rows else None
        if (
            examples.is_mapped
            and size > BLOCKS_AT_ONCE * examples.block_rows
            and not self.pools_rows()
        ):
            for batch in examples.batches(size, rng):
                yield self.apply(self.share(examples, batch, BLOCKS_AT_ONCE * examples.block_rows))
            return
        for block in map(self._in_units, examples.blocks(size, rng)):
            rows = len(block[0])
            batches = zip(*([x[some] for some in slices(rows, size)] for x in block), strict=True)
            losses = [step(*batch).item() for batch in batches]
            if self.first_loss is None:
                self.first_loss = losses[0]
            yield rows, size * sum(losses[:-1]) + losses[-1] * (rows - size * (len(losses) - 1))

    def share(self, examples: Examples, rows: range | Integers, piece: int) -> Share:
        """What these rows add to the gradient, worked out `piece` rows at a time."""
        pieces = (examples.take(rows[at : at + piece]) for at in range(0, len(rows), piece))
        return functools.reduce(Share.plus, map(self._share, pieces))

    def _share(self, batch: Batch) -> Share:
        self.optimizer.zero_grad()
        loss, rows = self._backward(*self._in_units(batch)).item(), len(batch[0])
        gradients = [None if p.grad is None else p.grad * rows for p in self.optimizer.params]
        return Share(rows, loss * rows, gradients, self.fallback)

    def apply(self, share: Share) -> tuple[int, float]:
        """One step along the mean gradient of `share`, and that of the penalty."""
        for p, g in zip(self.optimizer.params, share.gradients, strict=True):
            p.grad = None if g is None else g / share.rows
        term = self.penalty and self.penalty()
        if isinstance(term, Tensor) and term.requires_grad:
            term.backward()
        if self.clip is not None:
            clip_grad_norm(self.optimizer.params, self.clip)
        self.optimizer.step()
        if self.first_loss is None:
            self.first_loss = share.mean
        return int(share.rows), share.loss

    def measure(self, parts: Iterable[Examples], size: int | None, validating: bool) -> Share:
        """The loss as a step sees it or, if `validating`, what is reported in `eval()` mode."""
        loss = weighted(self.report if validating and self.report else self.loss)
        rows = total = 0.0
        with self.mode(training=not validating), no_grad():
            for examples in parts:
                is_cut = examples.is_mapped and not self.pools_rows()
                most = BLOCKS_AT_ONCE * examples.block_rows if is_cut else examples.rows
                for X, y, *weights in examples.blocks(min(size or most, most)):
                    rows += total_of(*weights) if weights else len(X)
                    total += loss(self.module(X), y, *weights).item() * len(X)
        return Share(rows, total, [])

    def is_finite(self, loss: float) -> bool:
        """Whether this loss and all the parameters are."""
        return math.isfinite(loss) and all(all_finite(values_of(p)) for p in self.optimizer.params)

    def snapshot(self) -> RunSnapshot:
        """Everything that a step may change, as it is now."""
        return RunSnapshot(self.optimizer, *self._modules())

    def _modules(self) -> list[Module]:
        named = modules_used_by(self.module, self.loss, self.penalty, self.report)
        return [part for module in named for part in module.modules()]

    def pools_rows(self) -> bool:
        """Whether a row's result depends on the rest of its batch, which so has to stay whole."""
        norms = (module for module in self._modules() if isinstance(module, BatchNorm1d))
        return any(norm.training or not norm.track_running_stats for norm in norms)

    @contextmanager
    def mode(self, training: bool) -> Iterator[None]:
        """Put the module in `train()` mode for a while, but for frozen parts in `eval()` mode.

        Or put it in `eval()` mode, with every module that a function such as the loss names.
        """
        modes = [(module, module.training) for module in self._modules()]
        own = self.module.modules() if isinstance(self.module, Module) else []
        fixed = [module for module in own if not module.training and is_all_frozen(module)]
        resting = {id(part) for module in fixed for part in module.modules() if not part.training}
        try:
            for module in own if training else self._modules():
                object.__setattr__(module, "training", training and id(module) not in resting)
            yield
        finally:
            for module, mode in modes:
                object.__setattr__(module, "training", mode)  # it may be a frozen dataclass


def is_all_frozen(module: object) -> bool:
    parameters = module.parameters() if isinstance(module, Module) else []
    return bool(parameters) and not any(p.requires_grad for p in parameters)
