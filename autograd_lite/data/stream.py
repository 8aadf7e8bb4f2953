"""Batches that arrive one at a time, and are never stored."""

from collections.abc import Iterable, Iterator
from typing import Any

from .examples import Examples
from .labels import Labels
from .rows import rows_of
from .weights import weights_beside


class Stream:
    """An iterable of `(X, y)` or `(X, y, weights)`, or a function that makes one for each pass.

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
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise TypeError(
                    f"A batch is a pair (X, y), but {where} is a {type(batch).__name__}.\n"
                    "Write: yield X, y or, with weights, yield X, y, sample_weight"
                )
            if all(hasattr(part, "shape") and part.shape[:1] == (0,) for part in batch):
                continue  # an empty batch, as when a filter has dropped all its rows
            X, y, weights = (*batch, None)[:3]
            self.labels.check(X, y, weights, where)
            weights = weights_beside(rows_of(X), weights, may_be_zero=True)
            self.latest, found = Examples(X, y, weights, f"In {where}, X and y"), True
            yield self.latest
        if not found:
            raise ValueError(
                f"No batch came from {self.name}. If it is a generator, it may be used up: "
                "make a new one."
            )
