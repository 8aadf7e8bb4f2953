"""The compiler's loops know only arrays. Tensors and batches are taken off, and put on again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ...core.graph import Array, Function, Node, mode
from ...core.tensor import Tensor, is_tracked, values_of, wrap
from ..batching.batched import Level, broadcast_to_levels, put_together, taken_apart
from ..derivatives import ARGUMENT

Arrays = list[Array]


class Unroll(BaseException):
    """The turns of a scan differ in more than their numbers. It is traced again, turn by turn."""


class Body(Protocol):
    """One turn of a loop. What is computed inside `with body:` belongs to it."""

    states: Arrays
    rows: Arrays
    may_grow: bool  # whether `stacked` may add to the loop as it ran, rather than run it again

    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def run(self, states: Arrays, ys: Arrays) -> Arrays: ...
    def stacked(self, value: Array) -> Array: ...


B = TypeVar("B", bound=Body)


class Loops(Protocol[B]):
    """See compiler/capture/loops.py."""

    def first_rolled(self, step: Function) -> int | None: ...
    def watching(self, step: Function, state: object) -> AbstractContextManager[None]: ...
    def body(
        self, states: Arrays, rows: Arrays, turns: int, back: bool, follows: B | None
    ) -> B: ...


tracer: ContextVar[Loops[Any] | None] = mode("tracer", None)


class Kind(NamedTuple):
    """What a value is, apart from its numbers. A step often makes a tensor of a plain start."""

    dtype: np.dtype[np.generic] | type  # or the type of a Python number
    is_tensor: bool
    is_tracked: bool
    levels: Sequence[Level]  # the batches that it differs in

    @classmethod
    def of(cls, x: Array) -> Kind:
        dtype = x.__class__ if x.__class__ in (int, float, complex) else x.dtype
        return cls(dtype, isinstance(x, Tensor), is_tracked(x), taken_apart(values_of(x))[1])

    def then(self, new: Kind) -> Kind:
        """The kind that serves for this state and for the next turn's."""
        if self.dtype is int or (self.dtype is float and np.dtype(new.dtype).kind == "f"):
            return new
        if isinstance(new.dtype, type) or not np.can_cast(self.dtype, new.dtype):
            raise Unroll
        levels = tuple(sorted({*self.levels, *new.levels}, key=lambda level: level.number))
        is_tensor, is_tracked = self.is_tensor | new.is_tensor, self.is_tracked | new.is_tracked
        return Kind(new.dtype, is_tensor, is_tracked, levels)

    def bare(self, x: Array) -> Array:
        """The array, or the number if it has no axes, that a loop holds for `x`."""
        x = values_of(x)
        if isinstance(self.dtype, type):
            return x + 0.0 if self.dtype is float and x.__class__ is int else x
        x = x * self.dtype.type(1) if Kind.of(x).dtype is not self.dtype else x
        x = taken_apart(broadcast_to_levels(x, self.levels))[0]
        return x[()] if isinstance(x, np.ndarray) and not x.ndim else x

    def dressed(self, x: Array) -> Array:
        """The reverse. A tracked one starts a graph of its own."""
        x = put_together(x, self.levels)
        return wrap(x, Node(ARGUMENT, x) if self.is_tracked else None) if self.is_tensor else x

    def turns_first(self, x: Array) -> Array:
        """`bare`, for an array with a row for each turn."""
        return np.moveaxis(self.bare(x), len(self.levels), 0) if self.levels else values_of(x)

    def batches_first(self, x: Array) -> Array:
        """The reverse of that."""
        return put_together(np.moveaxis(x, 0, len(self.levels)), self.levels) if self.levels else x
