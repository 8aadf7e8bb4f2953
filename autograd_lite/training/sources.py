"""What the loop asks of its data, and the answers for examples and streams in this process."""

from ..data.aliases import Rng
from ..data.examples import Examples
from ..data.stream import Stream
from .steps import Losses, Share, Steps


class Source:
    """Examples that `steps` go through in batches of `size`, or in full.

    The subclasses do the same for a stream and, in remote.py, for Dask arrays.
    """

    rows: int | None = None  # not known for a stream

    def __init__(self, steps: Steps, size: int | None, examples: Examples) -> None:
        self.steps, self.size, self.examples, self.rows = steps, size, examples, examples.rows

    @property
    def fallback(self) -> str | None:
        """Why the latest step ran eagerly."""
        return self.steps.fallback

    def descend(self, rng: Rng, shuffle: bool) -> Losses:
        """Train for one epoch."""
        return self.steps.descend(self.examples, self.size, rng if shuffle else None)

    def measure(self, validating: bool = False) -> Share:
        """The loss over all rows, as `Steps.measure` gives it."""
        return self.steps.measure([self.examples], self.size, validating)

    def repeatable(self) -> "Source | None":
        """The part of the data that can be read again, to look into a run that went wrong."""
        return self

    def bad_entry(self) -> str | None:
        """The first NaN or infinity, as in "X[3, 1]"."""
        return self.examples.bad_entry()


class StreamSource(Source):
    def __init__(self, steps: Steps, size: int | None, stream: Stream) -> None:
        self.steps, self.size, self.stream = steps, size, stream

    def descend(self, rng: Rng, shuffle: bool) -> Losses:
        for batch in self.stream:
            entry = batch.bad_entry()
            self.steps.count(batch.rows, batch.weights)
            training = self.steps.descend(batch, self.size, rng if shuffle else None)
            if entry is None:
                yield from training
                continue
            # The batch holds a NaN, which the loss may mask, so try it. If it does harm, undo only
            # this batch and not the run, since a stream's earlier batches cannot be had again.
            before, losses = self.steps.snapshot(), list(training)
            if not self.steps.is_finite(sum(loss for _, loss in losses)):
                before.restore()
                raise ValueError(
                    f"In batch {self.stream.position} of the stream, {entry} is NaN or infinite: "
                    "drop that row, or fill it in.\n"
                    "The module keeps what the earlier batches taught it."
                )
            yield from losses

    def measure(self, validating: bool = False) -> Share:
        return self.steps.measure(self.stream, self.size, validating)

    def repeatable(self) -> Source | None:
        latest = self.stream.latest
        return None if latest is None else Source(self.steps, self.size, latest)
