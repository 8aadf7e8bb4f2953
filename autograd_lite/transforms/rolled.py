"""A scan while it is being compiled: its step runs once, on stand-ins for any turn's values.

The nodes that this run records serve for every turn. One operation stands for the whole loop, and
its rule is another such loop, which takes the turns backwards and sweeps through those nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..core.careful.edges import as_recorded
from ..core.careful.sums import longest_run, wide
from ..core.graph import Array, Function, Node, Operation, history, serials
from ..core.record import recorded
from ..core.sweep import Sparse, apply_rules, sweep
from ..core.tensor import Tensor, is_tracked, node_of, values_of, wrap
from .derivatives import ARGUMENT

Arrays = list[Array]
FlatStep = Callable[[Arrays, Arrays], tuple[Arrays, Arrays]]  # (states, rows) -> (states, ys)


class Unroll(BaseException):
    """The turns of a scan differ in more than their numbers. It is traced again, turn by turn."""


class Body(Protocol):
    """One turn of a loop, on arrays. What is computed inside `with body:` belongs to it."""

    states: Arrays
    rows: Arrays
    may_grow: bool  # whether `stacked` may add to the loop as it ran, rather than run it again

    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def run(self, states: Arrays, ys: Arrays) -> Arrays: ...
    def stacked(self, values: Arrays) -> Arrays: ...


B = TypeVar("B", bound=Body)


class Loops(Protocol[B]):
    """The compiler's side of this: see compiler/capture/loops.py."""

    def takes(self, step: Function) -> bool: ...
    def watching(self, step: Function, state: object) -> AbstractContextManager[None]: ...
    def body(
        self, states: Arrays, rows: Arrays, turns: int, backwards: bool, follows: B | None
    ) -> B: ...


tracer: ContextVar[Loops[Any] | None] = ContextVar("tracer", default=None)


class _Kind(NamedTuple):
    """What a state is, apart from its numbers. A step often makes a tensor of a plain start."""

    dtype: np.dtype[np.generic] | type  # or the type of a Python number
    is_tensor: bool
    is_tracked: bool

    @classmethod
    def of(cls, x: Array) -> _Kind:
        is_python = x.__class__ in (int, float)
        return cls(x.__class__ if is_python else x.dtype, isinstance(x, Tensor), is_tracked(x))

    def then(self, new: _Kind) -> _Kind:
        """The kind that serves for this one and for the next turn's."""
        if self.dtype is int or (self.dtype is float and np.dtype(new.dtype).kind == "f"):
            return _Kind(new.dtype, new.is_tensor, new.is_tracked)
        if isinstance(new.dtype, type) or not np.can_cast(self.dtype, new.dtype):
            raise Unroll
        return _Kind(new.dtype, self.is_tensor | new.is_tensor, self.is_tracked | new.is_tracked)

    def bare(self, x: Array) -> Array:
        """The array, or the number if it has no axes, that a loop holds for `x`."""
        x = values_of(x)
        if isinstance(self.dtype, type):
            return x + 0.0 if self.dtype is float and x.__class__ is int else x
        x = x * self.dtype.type(1) if _Kind.of(x).dtype is not self.dtype else x
        return x[()] if isinstance(x, np.ndarray) and not x.ndim else x

    def dressed(self, x: Array) -> Array:
        return wrap(x, Node(ARGUMENT, x) if self.is_tracked else None) if self.is_tensor else x


def roll(
    step: FlatStep,
    states: Arrays,
    xs: Arrays,
    turns: int,
    follows: Scan | None = None,
    back: bool = False,
) -> tuple[Arrays, Arrays]:
    """The last states and the stacked `y`s. The step may read the values of the scan that it
    `follows`, as they were at the same turn. With `back`, it takes that scan's turns in reverse."""
    loops = tracer.get()
    assert loops is not None
    kinds, x_kinds = list(map(_Kind.of, states)), list(map(_Kind.of, xs))
    earlier, backwards = (follows.body, follows.backwards != back) if follows else (None, False)
    for _ in range(4 * len(states) + 1):  # each try but the last widens some state
        start, firsts = next(serials), list(map(_Kind.bare, kinds, states))
        columns = list(map(values_of, xs))
        with loops.body(firsts, columns, turns, backwards, earlier) as body:
            given = list(map(_Kind.dressed, kinds + x_kinds, body.states + body.rows))
            variables = [(values_of(x), node_of(x)) for x in given]
            new, ys = step(given[: len(states)], given[len(states) :])
            results = [*new, *ys]
            new_kinds = list(map(_Kind.of, results))
            bare = list(map(_Kind.bare, new_kinds, results))
        if kinds == (kinds := list(map(_Kind.then, kinds, new_kinds))):
            break
    else:
        raise Unroll
    values = body.run(bare[: len(states)], bare[len(states) :])
    for k, x in enumerate(new):
        if isinstance(values_of(x), np.ndarray) and not x.ndim:
            values[k] = values[k][...]
    if any(kind.is_tracked for kind in new_kinds):
        ends = [(values_of(x), node_of(x) if is_tracked(x) else None) for x in results]
        scan = Scan(body, turns, backwards, variables, ends, values, start)
        out = scan.recorded([*states, *xs])
    for k, kind in enumerate(new_kinds):
        if kind.is_tensor:
            values[k] = scan.part(out, position=k) if kind.is_tracked else wrap(values[k])
    return values[: len(states)], values[len(states) :]


Use = tuple[Array, Node | None]  # a value, and the node behind it


class Parts(Sparse):
    """The gradient of a scan's results, by their positions."""

    def __init__(self, gradients: dict[int, Array]) -> None:
        self.gradients = gradients

    def add_to(self, total: Parts | None, own_total: bool, own_g: bool) -> Parts:
        sums = dict(total.gradients) if total else {}
        for position, g in self.gradients.items():
            sums[position] = sums[position] + g if position in sums else g
        return Parts(sums)


class Scan:
    """The operation that stands for a loop.

    Its inputs are the first states, the arrays of rows, and the tracked values from `outer` that
    the step closes over. Its output is a token, from which `part` takes the results: the last
    states, the stacked `y`s and then, for higher derivatives, the stacked states before each turn.
    """

    def __init__(
        self,
        body: Body,
        turns: int,
        backwards: bool,
        variables: list[Use],
        ends: list[Use],
        values: Arrays,
        start: int,
    ) -> None:
        self.body, self.turns, self.backwards = body, turns, backwards
        self.variables, self.count = variables, len(body.states)
        self.ends, self.values = ends + variables[: self.count], list(values)
        root = _user_of(ends)
        own = {node for _, node in variables}
        self.inner = [node for node in history(root, start)[1:] if node.inputs]  # newest first
        uses = (use for x in (root, *self.inner) for use in zip(x.inputs, x.parents, strict=True))
        # A parameter may be younger than the loop, as the dry run copies it at its first use.
        self.outer = {
            node: x
            for x, node in uses
            if node and node not in own and (node.serial < start or node.op is None)
        }
        self.part = recorded(
            Operation(
                "part of a scan", self._value, [self._part_rule], built_in=True, takes_used=True
            )
        )

    def recorded(self, given: Arrays) -> Tensor:
        inputs = [x if is_tracked(x) else 0.0 for x in given]
        inputs += [wrap(x, node) for node, x in self.outer.items()]
        op = Operation(
            "scan", lambda *_: np.zeros(0), joint=self.rule, built_in=True, takes_used=True
        )
        out = recorded(op)(*inputs)
        self.token = values_of(out)
        return out

    def _value(self, token: Array, position: int) -> Array:
        if position < len(self.values):
            return self.values[position]
        return self.body.stacked([self.ends[position][0]])[0]

    def _part_rule(
        self, g: Array, out: Array, token: Array, position: int, used: Array = None
    ) -> Parts:
        if used is not None:  # the careful sweep has to see every turn
            raise Unroll
        return Parts({position: g})

    def rule(self, g: Parts, out: Array, *inputs: Array, used: Array = None) -> Arrays:
        if used is not None:
            raise Unroll
        # A checkpoint makes a new token. It does not want values kept since the first run.
        self.body.may_grow = values_of(out) is self.token
        count, variables, outer = self.count, self.variables, list(self.outer.items())
        carried = [k for k in range(count) if variables[k][1]]
        stacked = [k for k in g.gradients if k >= count]
        rows = [k for k in range(count, len(variables)) if variables[k][1]]
        # The totals start the sweep, so that a gradient of one row is added to that row alone.
        # A long sum in float32 would drift, so it is kept apart, in float64.
        dtypes = [x.dtype if self.turns <= longest_run(x.dtype) else np.float64 for _, x in outer]
        starts = [g.gradients.get(k) for k in carried]
        starts = [
            _zeros(variables[k][0]) if x is None else x
            for k, x in zip(carried, starts, strict=True)
        ]
        starts += [
            np.zeros(x.shape, wide(np.dtype(dtype)))
            for (_, x), dtype in zip(outer, dtypes, strict=True)
        ]
        xs = [g.gradients[k] for k in stacked]
        lifted = self._rows_of_variables(out, inputs) if node_of(out) else {}

        def turn(states: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
            totals = list(zip(outer, states[len(carried) :], strict=True))
            seeds = [*zip((self.ends[k] for k in carried), states, strict=False)]
            seeds += zip((self.ends[k] for k in stacked), given, strict=False)
            seeds += [((x, node), total) for (node, x), total in totals if total.dtype == x.dtype]
            twins = dict(zip(lifted, map(node_of, given[len(xs) :]), strict=True))
            twins |= zip(self.outer, map(node_of, inputs[len(variables) :]), strict=True)
            found = self._swept(
                seeds, self._lift(twins) if isinstance(out, Tensor) else as_recorded
            )
            shares = [found[node] if node in found else node and _zeros(x) for x, node in variables]
            sums = [
                found[node] if t.dtype == x.dtype else t + found.get(node, 0)
                for (node, x), t in totals
            ]
            return [shares[k] for k in carried] + sums, [shares[k] for k in rows]

        states, ys = roll(turn, starts, xs + list(lifted.values()), self.turns, self, back=True)
        shares = dict(zip(carried + rows, states[: len(carried)] + ys, strict=True))
        return [*map(shares.get, range(len(variables))), *states[len(carried) :]]

    def _rows_of_variables(self, out: Tensor, inputs: Sequence[Array]) -> dict[Node, Tensor]:
        """For each tracked variable of the step, its values at every turn, as a tracked tensor."""
        first = len(self.ends) - self.count
        return {
            node: self.part(out, position=first + k) if k < self.count else inputs[k]
            for k, (_, node) in enumerate(self.variables)
            if node
        }

    def _lift(self, twins: dict[Node, Node | None]) -> Function:
        """Make the step's nodes part of the loop that is being recorded, with `twins` in place of
        its variables. The function that comes back gives a node's values as tensors there."""
        for node in reversed(self.inner):
            parents = [parent and twins.get(parent) for parent in node.parents]
            twins[node] = (
                replace(node, parents=parents, serial=next(serials)) if any(parents) else None
            )

        def lift(node: Node) -> tuple[Tensor, Arrays]:
            pairs = zip(node.inputs, node.parents, strict=True)
            return wrap(node.out, twins[node]), [
                wrap(x, twins.get(p)) if p else x for x, p in pairs
            ]

        return lift

    def _swept(self, seeds: list[tuple[Use, Array]], lift: Function) -> dict[Node, Array]:
        """The gradients of the variables and the outer nodes, at one turn."""
        root = _user_of([use for use, _ in seeds])
        sources = [*self.outer, *(node for _, node in self.variables if node)]
        stops = set(sources)

        def pull(node: Node, g: Array, wanted: Container[Node | None]) -> Sequence[Array]:
            if node is root:
                return [seed for _, seed in seeds]
            if node in stops:
                return [None] * len(node.parents)
            out, inputs = lift(node)
            return apply_rules(node, g, out, inputs, wanted)

        return sweep([root, *self.inner, *sources], np.float64(1), stops, pull)


def _user_of(uses: Sequence[Use]) -> Node:
    return Node(None, None, [x for x, _ in uses], [node for _, node in uses])


def _zeros(like: Array) -> Array:
    return np.zeros(like.shape, wide(like.dtype))[()]
