"""Training on Dask arrays. The blocks stay where they are, and the parameters go to them."""

import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.graph import Function
from . import replica
from .dask_rows import in_row_blocks, merged
from .examples import Examples, require_rows
from .steps import Share, Steps

NATIVE_FROM_STEPS = 20_000  # fewer do not repay native code on every worker


class RemoteExamples:
    """X and y in matching blocks of rows, for one run of `steps`."""

    def __init__(self, X: Any, y: Any, names: str = "X and y") -> None:
        X = in_row_blocks(X)
        y = in_row_blocks(y, like=X)
        require_rows(len(X), len(y), names)
        self.rows, self.sizes = len(X), X.chunks[0]
        self.parts = list(zip(X.to_delayed().ravel(), y.to_delayed().ravel(), strict=True))
        self.fallback: str | None = None
        self._sent: Any = None

    def descend(
        self, steps: Steps, size: int | None, rng: Any, shuffle: bool, epochs: int
    ) -> Iterator[tuple[int, float]]:
        """One epoch: a step on the blocks' summed gradients, or each block's batches in turn."""
        seed = int(rng.integers(2**63))
        if size is None or size >= self.rows:
            share, self.fallback = merged(self._tasks(replica.share, steps, seed), _add).compute()
            yield steps.apply(share)
            return
        repays = epochs * self.rows >= NATIVE_FROM_STEPS * size
        self._send(steps, native=repays and importlib.util.find_spec("llvmlite") is not None)
        task = functools.partial(replica.descend, size=size, shuffle=shuffle)
        # One block at a time, or the scheduler would read ahead and hold them all.
        for block in rng.permutation(len(self.parts)) if shuffle else range(len(self.parts)):
            (run,) = self._tasks(task, steps, seed, [block])
            state, loss, first, self.fallback = run.compute()
            self._sent[1].restore(state)
            steps.first_loss = first if steps.first_loss is None else steps.first_loss
            yield self.sizes[block], loss

    def measure(self, steps: Steps, validating: bool) -> Share:
        task = functools.partial(replica.measure, validating=validating)
        return merged(self._tasks(task, steps, 0), Share.plus).compute()

    def bad_entry(self) -> str | None:
        """The first NaN or infinity, as in "X[3, 1]"."""
        find, starts = sys.modules["dask"].delayed(_bad_entry), np.cumsum([0, *self.sizes[:-1]])
        found = [find(*part, int(start)) for part, start in zip(self.parts, starts, strict=True)]
        return merged(found, lambda earlier, later: earlier or later).compute()

    def _send(self, steps: Steps, native: bool = False) -> None:
        self._sent = self._sent or replica.Parcel.of(steps, native)

    def _tasks(self, task: Function, steps: Steps, seed: int, blocks: Any = None) -> list[Any]:
        self._send(steps)
        (parcel, holdings), delayed = self._sent, sys.modules["dask"].delayed
        # One task holds what is shared, so that it is sent once and Dask does not look inside.
        shared = delayed(functools.partial(dict, parcel=parcel, state=holdings.state()))()
        return [
            delayed(functools.partial(_call, task, (seed, int(block))))(shared, *self.parts[block])
            for block in blocks or range(len(self.parts))
        ]


def _call(task: Function, seed: Any, shared: dict[str, Any], X: Any, y: Any) -> Any:
    return task(X, y, seed=seed, **shared)


def _add(earlier: tuple[Share, Any], later: tuple[Share, Any]) -> tuple[Share, Any]:
    return earlier[0].plus(later[0]), earlier[1] or later[1]


def _bad_entry(X: Any, y: Any, first_row: int) -> str | None:
    return Examples(X, y).bad_entry(first_row)
