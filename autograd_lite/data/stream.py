"""Batches that arrive one at a time, and are never stored."""

from collections.abc import Iterable, Iterator
from typing import Any

from .examples import Examples
from .labels import Labels


class Stream:
    """An iterable of pairs `(X, y)`, or a function that returns a new one for each pass.

    Only the `latest` batch is held. If the loss explodes, that is the data to look for a cause in.
    """

    def __init__(self, source: Any, passes: int, labels: Labels, name: str = "the stream") -> None:
        is_table = hasattr(source, "shape") or isinstance(source, dict | str)
        if is_table or not (isinstance(source, Iterable) or callable(source)):
            raise TypeError(
                f"y is missing, and X is a {type(source).__name__}, not a stream of pairs (X, y).\n"
                "Pass y with one row per example, or X again for a module that reproduces X."
            )
        if passes > 1 and isinstance(source, Iterator):
            raise ValueError(
                f"{passes} epochs need as many passes over {name}, but an iterator gives only "
                "one.\nPass the function that makes it, uncalled: batches, not batches()."
            )
        self.source, self.labels, self.name = source, labels, name
        self.latest: Examples | None = None
        self.position = 0  # of the latest batch

    def __iter__(self) -> Iterator[Examples]:
        source, found = self.source, False
        for self.position, batch in enumerate(source if isinstance(source, Iterable) else source()):
            where = f"batch {self.position} of {self.name}"
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise TypeError(
                    f"A batch is a pair (X, y), but {where} is a {type(batch).__name__}.\n"
                    "Write: yield X, y"
                )
            if all(hasattr(part, "shape") and part.shape[:1] == (0,) for part in batch):
                continue  # an empty batch, as when a filter has dropped all its rows
            self.labels.check(batch[0], batch[1], where)
            self.latest, found = Examples(batch[0], batch[1], f"In {where}, X and y"), True
            yield self.latest
        if not found:
            raise ValueError(
                f"No batch came from {self.name}. If it is a generator, it may be used up: "
                "make a new one."
            )
