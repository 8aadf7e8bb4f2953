"""A whole loop as one operation. The nodes that one run of its step records serve for every turn.

Its rule is another such loop, which takes the turns backwards and sweeps through those nodes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from ...core.careful.edges import as_recorded
from ...core.careful.sums import longest_run, wide
from ...core.graph import Array, Function, Node, Operation, history, serials
from ...core.record import recorded
from ...core.standin import is_plain
from ...core.sweep import Sparse, apply_rules, sweep
from ...core.tensor import Tensor, is_tracked, node_of, values_of, wrap
from ..batching.batched import put_together, taken_apart
from ..forward import push
from .turns import Arrays, Body, Kind, Unroll, tracer

Step = Callable[[Arrays, Arrays], tuple[Arrays, Arrays]]  # (states, rows) -> (states, ys)
Use = tuple[Array, Node | None]  # a value, and the node behind it
ByPosition = dict[int, Array]


def roll(
    step: Step,
    states: Arrays,
    xs: Arrays,
    turns: int,
    follows: Scan | None = None,
    back: bool = False,
) -> tuple[Arrays, Arrays]:
    """The last states and the stacked `y`s. The step may read the values of the scan that it
    `follows`, as they were at the same turn. With `back`, it takes that scan's turns in reverse."""
    loops, count = tracer.get(), len(states)
    assert loops is not None
    earlier, back = (follows.body, follows.is_backwards != back) if follows else (None, False)
    kinds, x_kinds, before = list(map(Kind.of, states)), list(map(Kind.of, xs)), None
    columns = list(map(Kind.turns_first, x_kinds, xs))
    while kinds != before:  # each try but the last widens some state
        start, firsts = next(serials), list(map(Kind.bare, kinds, states))
        with loops.body(firsts, columns, turns, back, earlier) as body:
            given = list(map(Kind.dressed, kinds + x_kinds, body.states + body.rows))
            variables = list(map(_use, given))
            new, ys = step(given[:count], given[count:])
            rows = (taken_apart(values_of(x))[0] for x in given[count:])
            if not all(map(operator.is_, rows, body.rows)):
                raise Unroll  # it writes to its rows
            results, y_kinds = [*new, *ys], list(map(Kind.of, ys))
            before, kinds = kinds, list(map(Kind.then, kinds, map(Kind.of, new)))
            bare = list(map(Kind.bare, kinds + y_kinds, results))
    found = body.run(bare[:count], bare[count:])
    values = [put_together(x, kind.levels) for x, kind in zip(found, kinds, strict=False)]
    values = [
        x[...] if is_plain(values_of(y)) and not y.ndim else x
        for x, y in zip(values, new, strict=True)
    ]
    values += map(Kind.batches_first, y_kinds, found[count:])
    parts = [wrap(x) if isinstance(y, Tensor) else x for x, y in zip(values, results, strict=True)]
    if tracked := [k for k, x in enumerate(results) if is_tracked(x)]:
        scan = Scan(body, turns, back, variables, list(map(_use, results)), values, start)
        starts = (put_together(x, kind.levels) for x, kind in zip(firsts, kinds, strict=True))
        pairs = zip(states, starts, strict=True)
        token = scan.recorded([*(x if is_tracked(x) else start for x, start in pairs), *xs])
        for k in tracked:
            parts[k] = scan.part(token, position=k)
    return parts[:count], parts[count:]


class Parts(Sparse):
    """The gradients or tangents of a scan's results, by their positions. It passes for a token."""

    shape, dtype = (0,), np.dtype(float)

    def __init__(self, arrays: ByPosition) -> None:
        self.arrays = arrays

    def add_to(self, total: Parts | None, own_total: bool, own_g: bool) -> Parts:
        sums = dict(total.arrays) if total else {}
        for position, g in self.arrays.items():
            sums[position] = sums[position] + g if position in sums else g
        return Parts(sums)


class Scan:
    """The operation that stands for a loop.

    Its inputs are those of the step's `variables`, which are the states and then the rows, and
    the tracked values in `outer`, which the step closes over. Its output is a token, from which
    `part` takes the results, one for each of the `ends`: the last states, the stacked `y`s and
    then, for higher derivatives, the stacked states before each turn.
    """

    def __init__(
        self,
        body: Body,
        turns: int,
        is_backwards: bool,
        variables: list[Use],
        ends: list[Use],
        values: Arrays,
        start: int,
    ) -> None:
        self.body, self.turns, self.is_backwards = body, turns, is_backwards
        self.variables, self.count = variables, len(body.states)
        self.ends, self.values = ends + variables[: self.count], values
        self.tracked = {k: node for k, (_, node) in enumerate(variables) if node}
        root, own = _user_of(ends), set(self.tracked.values())
        self.inner = [node for node in history(root, start)[1:] if node.inputs]  # newest first
        uses = (use for x in (root, *self.inner) for use in zip(x.inputs, x.parents, strict=True))
        # A parameter may be younger than the loop, as the dry run copies it at its first use.
        self.outer = {
            node: x
            for x, node in uses
            if node and node not in own and (node.serial < start or node.op is None)
        }
        op = Operation("part", self._value, [_part_rule], built_in=True, takes_used=True)
        op.push = lambda tangents, out, token, position: tangents[0].arrays[position]
        self.part = recorded(op)

    def recorded(self, given: Arrays) -> Tensor:
        op = Operation("scan", self._new_token, joint=self._rule, push=self._push)
        op.built_in = op.takes_used = True
        op.hidden_size = self.turns * sum(
            node.out.size + node.op.hidden_size for node in self.inner if node.op
        )
        token = recorded(op)(*given, *(wrap(x, node) for node, x in self.outer.items()))
        self._token = values_of(token)
        return token

    def _new_token(self, *inputs: Array) -> Array:
        return np.zeros(0)

    def _value(self, token: Array, position: int) -> Array:
        if position < len(self.values):
            return self.values[position]
        kind = Kind.of(x := self.ends[position][0])
        return kind.batches_first(self.body.stacked(kind.bare(x)))

    def _rule(self, g: Parts, out: Array, *inputs: Array, used: Array = None) -> Arrays:
        if used is not None:
            raise Unroll
        # The totals for `outer` start the sweep, so that a gradient of one row is added to that
        # row alone. A long sum in float32 would drift, so it is kept apart, in float64.
        outer = dict(enumerate(self.outer.items(), len(self.variables)))
        starts = self._states(g.arrays)
        for k, (_, x) in outer.items():
            starts[k] = _zeros(x) if self.turns <= longest_run(x.dtype) else np.zeros(x.shape)
        apart = {k for k, (_, x) in outer.items() if starts[k].dtype != x.dtype}

        def turn(
            states: ByPosition, rows: ByPosition, lift: Function
        ) -> tuple[ByPosition, ByPosition]:
            carried = {k: x for k, x in states.items() if k < self.count}
            seeds = [(self.ends[k], x) for k, x in (carried | rows).items()]
            seeds += [((x, node), states[k]) for k, (node, x) in outer.items() if k not in apart]
            found = self._swept(seeds, lift)
            shares = {
                k: found[node] if node in found else _zeros(node.out)
                for k, node in self.tracked.items()
            }
            for k, (node, _) in outer.items():
                shares[k] = states[k] + found.get(node, 0) if k in apart else found[node]
            return shares, {k: shares[k] for k in self.tracked if k >= self.count}

        rows = {k: x for k, x in g.arrays.items() if k >= self.count}
        shares = self._again(turn, starts, rows, out, inputs, back=True)
        return list(map(shares.get, range(len(inputs))))

    def _push(self, tangents: Arrays, out: Array, *inputs: Array) -> Parts:
        given = {k: x for k, x in enumerate(tangents) if x is not None}
        outer = {
            node: given[k] for k, node in enumerate(self.outer, len(self.variables)) if k in given
        }
        ends = self._tracked_ends()

        def turn(
            states: ByPosition, rows: ByPosition, lift: Function
        ) -> tuple[ByPosition, ByPosition]:
            known = {self.tracked[k]: x for k, x in (states | rows).items()} | outer
            found = push(self.inner, known, [node for _, node in ends.values()], lift)
            new = {k: found[node] if node in found else _zeros(x) for k, (x, node) in ends.items()}
            return new, {k: x for k, x in new.items() if k >= self.count}

        rows = {k: given[k] for k in self.tracked if k >= self.count and k in given}
        return Parts(self._again(turn, self._states(given), rows, out, inputs))

    def for_whole_batch(
        self, node: Node, enter: Function, leave: Function, rows_of: Function
    ) -> ByPosition:
        """Its tracked results for all examples at once, from a scan of the graph that `leave`
        makes of the step's. Only their nodes count: the values are at hand already."""

        def turn(
            states: ByPosition, rows: ByPosition, _: Function
        ) -> tuple[ByPosition, ByPosition]:
            twins = dict(zip(self.outer, node.parents[len(self.variables) :], strict=True))
            for k, x in (states | rows).items():
                example = enter(wrap(rows_of(self.variables[k][0]), node_of(x)))
                twins[self.tracked[k]] = node_of(example)
            self._lift(twins)
            ends = {
                k: wrap(x, own and twins.get(own)) for k, (x, own) in self._tracked_ends().items()
            }
            new = leave(ends)
            return new, {k: x for k, x in new.items() if k >= self.count}

        given = leave({k: wrap(node.inputs[k], node.parents[k]) for k in self.tracked})
        rows = {k: np.swapaxes(x, 0, 1) for k, x in given.items() if k >= self.count}
        found = self._again(turn, self._states(given), rows, node.out, node.inputs)
        return {k: x if k < self.count else np.swapaxes(x, 0, 1) for k, x in found.items()}

    def _tracked_ends(self) -> dict[int, Use]:
        """With those of states that start tracked, whatever the step makes of them."""
        ends = enumerate(self.ends)
        return {k: use for k, use in ends if use[1] or (k < self.count and k in self.tracked)}

    def _states(self, given: ByPosition) -> ByPosition:
        """For each tracked state, what is `given` or else zeros."""
        states = {k: node for k, node in self.tracked.items() if k < self.count}
        return {k: given[k] if k in given else _zeros(node.out) for k, node in states.items()}

    def _again(
        self,
        turn: Function,
        states: ByPosition,
        xs: ByPosition,
        out: Array,
        inputs: Sequence[Array],
        back: bool = False,
    ) -> ByPosition:
        """Another loop over the same turns, and what it ends with or stacks at each position.

        `turn(states, rows, lift)` gives the next states and the `y`s. If `out` and `inputs` are
        tensors, then `lift(node)` gives the values of the step's nodes as tensors too.
        """
        # A checkpoint makes a new token. It does not want values kept since the first run.
        self.body.may_grow = values_of(out) is self._token
        kept, positions = len(self.ends) - self.count, list[int]()
        lifted = {
            node: self.part(out, position=kept + k) if k < self.count else inputs[k]
            for k, node in (self.tracked.items() if node_of(out) else ())
        }

        def step(now: Arrays, rows: Arrays) -> tuple[Arrays, Arrays]:
            twins = dict(zip(lifted, map(node_of, rows[len(xs) :]), strict=True))
            twins |= zip(self.outer, map(node_of, inputs[len(self.variables) :]), strict=True)
            lift = self._lift(twins) if isinstance(out, Tensor) else as_recorded
            new, ys = turn(
                dict(zip(states, now, strict=True)), dict(zip(xs, rows, strict=False)), lift
            )
            positions[:] = *states, *ys
            return [new[k] for k in states], list(ys.values())

        columns = [*xs.values(), *lifted.values()]
        last, stacks = roll(step, list(states.values()), columns, self.turns, self, back)
        return dict(zip(positions, last + stacks, strict=True))

    def _lift(self, twins: dict[Node, Node | None]) -> Function:
        """Make the step's nodes part of the loop that is being recorded, with `twins` in place of
        its variables. The function that comes back gives a node's values as tensors there."""
        for node in reversed(self.inner):
            parents = [parent and twins.get(parent) for parent in node.parents]
            twin = replace(node, parents=parents, serial=next(serials))
            twins[node] = twin if any(parents) else None

        def lift(node: Node) -> tuple[Tensor, Arrays]:
            pairs = zip(node.inputs, node.parents, strict=True)
            inputs = [wrap(x, twins.get(parent)) if parent else x for x, parent in pairs]
            return wrap(node.out, twins[node]), inputs

        return lift

    def _swept(self, seeds: list[tuple[Use, Array]], lift: Function) -> dict[Node, Array]:
        """The gradients of the variables and the outer nodes, at one turn."""
        root = _user_of([use for use, _ in seeds])
        sources = dict.fromkeys([*self.outer, *self.tracked.values()])

        def pull(node: Node, g: Array, wanted: Container[Node | None]) -> Sequence[Array]:
            if node is root:
                return [seed for _, seed in seeds]
            if node in sources:
                return [None] * len(node.parents)
            out, inputs = lift(node)
            return apply_rules(node, g, out, inputs, wanted)

        return sweep([root, *self.inner, *sources], np.float64(1), sources, pull)


def scan_of(node: Node) -> Scan | None:
    """The scan that `node` stands for, or takes a part of."""
    owner = getattr(node.op and node.op.forward, "__self__", None)
    return owner if type(owner) is Scan else None


def _part_rule(g: Array, out: Array, token: Array, position: int, used: Array = None) -> Parts:
    if used is not None:  # the careful sweep has to see every turn
        raise Unroll
    return Parts({position: g})


def _use(x: Array) -> Use:
    return values_of(x), node_of(x) if is_tracked(x) else None


def _user_of(uses: Sequence[Use]) -> Node:
    return Node(None, None, [x for x, _ in uses], [node for _, node in uses])


def _zeros(like: Array) -> Array:
    return np.zeros(like.shape, wide(like.dtype))[()]
