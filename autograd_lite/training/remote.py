"""Training on Dask arrays. The blocks stay where they are, and the parameters go to them."""

from functools import cached_property, partial
from typing import Any

from ..data.aliases import Rng
from ..data.examples import Examples, require_examples
from ..data.rows import DaskRows, merged
from .replica import Holdings, Job, Parcel, Replica, run_on_block
from .sources import Source
from .steps import Losses, Share, Steps

NATIVE_FROM_STEPS = 20_000  # fewer do not repay native code on every worker


class RemoteSource(Source):
    """X and y in matching blocks of rows, for one run of `steps`."""

    fallback: str | None = None  # as the workers report it

    def __init__(
        self, steps: Steps, size: int | None, epochs: int, data: DaskRows, names: str
    ) -> None:
        require_examples(len(data), len(data.beside[0]), names)
        self.steps, self.size, self.data, self.rows = steps, size, data, len(data)
        self._is_long = size and size < len(data) and epochs * len(data) >= NATIVE_FROM_STEPS * size

    def descend(self, rng: Rng, shuffle: bool) -> Losses:
        """One epoch: a step on the blocks' summed gradients, or each block's batches in turn."""
        steps, size, sizes, seed = self.steps, self.size, self.data.sizes, int(rng.integers(2**63))
        if size is None or size >= len(self.data):
            share = merged(self._tasks(Replica.share, seed), Share.plus)
            self.fallback = share.fallback
            yield steps.apply(share)
            return
        _, holdings = self._sent
        job = partial(Replica.descend, size=size, shuffle=shuffle)
        # One block at a time, or the scheduler would read ahead and hold them all.
        for block in rng.permutation(len(sizes)).tolist() if shuffle else range(len(sizes)):
            state, loss, first, self.fallback = self._tasks(job, seed, block)[0].compute()
            holdings.restore(state)
            steps.first_loss = first if steps.first_loss is None else steps.first_loss
            yield sizes[block], loss

    def measure(self, validating: bool = False) -> Share:
        return merged(self._tasks(partial(Replica.measure, validating=validating), 0), Share.plus)

    def bad_entry(self) -> str | None:
        return next(filter(None, self.data.each(_bad_entry, sizes=self.data.sizes)), None)

    @cached_property
    def _sent(self) -> tuple[Parcel, Holdings]:
        return Parcel.of(self.steps, bool(self._is_long))

    def _tasks(self, job: Job, seed: int, only: int | None = None) -> list[Any]:
        parcel, holdings = self._sent
        shared = {"job": job, "parcel": parcel, "state": holdings.state(), "seed": seed}
        return self.data.tasks(run_on_block, only, **shared)


def _bad_entry(*tables: Any, block: int, sizes: tuple[int, ...]) -> str | None:
    return Examples(*tables).bad_entry(first_row=sum(sizes[:block]))
