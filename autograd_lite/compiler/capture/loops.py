"""Recording the step of a scan once, as the body of a Loop. transforms/scanning/ asks for that."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import numpy as np

from ...core.graph import Array, Function
from ...transforms.effects import Reach
from ...transforms.scanning.turns import Unroll
from ..program import CONSTANT, INPUT, Loop, Program, Value, is_part, item
from .refusals import Untraceable
from .traced import Traced, real
from .tracer import Trace

RECOMPUTED_UP_TO = 64  # elements; computing so few again is cheaper than keeping them
_VIEWS = {operator.getitem, np.transpose, np.swapaxes, np.reshape, np.expand_dims, np.broadcast_to}
Builder = Callable[[Program], Function]  # makes a function from a program's inputs to its outputs


class Loops:
    """Those of one dry run. `failed` has each step and first turn that could not be rolled."""

    def __init__(self, trace: Trace, build: Builder, failed: Collection[object]) -> None:
        self.trace, self.build, self.failed = trace, build, failed
        self.rolled: set[object] = set()
        self.blamed: set[object] = set()  # the step that was being traced when something failed
        self.home: dict[Value, Body] = {}  # of each value that differs from turn to turn
        self.examples: dict[Value, Array] = {}  # of the values that loops read
        self.body = functools.partial(Body, self)

    def first_rolled(self, step: Function) -> int | None:
        """The turns before it are traced one by one. Often only the first few are unlike the rest:
        the state is still zero, or has another dtype."""
        return next((turn for turn in (0, 2) if (_key(step), turn) not in self.failed), None)

    @contextmanager
    def watching(self, step: Function, state: object) -> Iterator[None]:
        """Make sure that `step` has no effects, as they would happen once instead of each turn."""
        self.rolled.add(attempt := (_key(step), self.first_rolled(step)))
        try:
            reach = Reach(step, state)
            yield
            if reach.has_changed():
                raise Unroll
        except (Exception, Untraceable, Unroll):
            self.blamed = self.blamed or {attempt}
            raise Unroll from None

    def noted(self, x: Array) -> Array:
        """What the program holds for `x`."""
        self.keep_example(x)
        return self.trace.operand(x)

    def keep_example(self, x: object) -> None:
        """A loop will have to run on it."""
        if type(x) is Traced:
            value = x._latest()
            x._shared, self.examples[value] = True, x._example

    def example(self, x: Value) -> Array:
        return x.data if x.function is CONSTANT else self.examples[x]

    def has_leak(self) -> bool:
        """Whether the value of some turn is used outside its loop."""
        program = self.trace.program
        used = (x for call in program.calls for x in call.operands())
        return bool(self.home) and not self.home.keys().isdisjoint([*used, *program.outputs])


def _key(step: Function) -> object:
    return getattr(step, "__code__", type(step))


class Body:
    """One turn. Its `calls` may read values from outside, and from the bodies that it follows."""

    def __init__(
        self,
        loops: Loops,
        states: list[Array],
        rows: list[Array],
        turns: int,
        backwards: bool,
        follows: Body | None,
    ) -> None:
        self.loops, self.trace, self.turns, self.backwards = loops, loops.trace, turns, backwards
        self.family: list[Body] = [*(follows.family if follows else ()), self]
        self.may_grow, self.calls = True, list[Value]()
        self.states = [self._variable(real(x), "state") for x in states]
        self.rows = [self._variable(real(x)[0], "row") for x in rows]
        self._states = {
            x._recorded: loops.noted(y) for x, y in zip(self.states, states, strict=True)
        }
        self._rows = {x._recorded: loops.noted(y) for x, y in zip(self.rows, rows, strict=True)}

    def _variable(self, example: Array, name: str) -> Traced:
        value = Value(INPUT, (), {}, example)
        value.name, self.loops.home[value] = name, self
        return Traced(self.trace, value, example, shared=True)

    def __enter__(self) -> Self:
        self._outside = len(self.trace.program.calls), self.trace.sees
        self.trace.sees = self.loops.keep_example
        return self

    def __exit__(self, *error: object) -> None:
        trace, home = self.trace, self.loops.home
        start, trace.sees = self._outside
        made, trace.program.calls[start:] = trace.program.calls[start:], []
        for call in made:
            if any(home.get(x) in self.family for x in call.operands()):
                home[call] = self
                self.calls.append(call)
            else:  # the same at every turn, so it is done once, before the loop
                trace.program.calls.append(call)
        if error[0] is None and any(x._recorded not in self._rows for x in self.rows):
            raise Unroll  # it writes to its rows

    def run(self, states: list[Array], ys: list[Array]) -> list[Array]:
        """Record the loop. Returns the last states, and each of the `ys` at every turn."""
        with self:  # a view whose base was written to is taken again now, as part of the turn
            outputs = list(map(self._output, [*states, *ys]))
        borrowed, kept = self._borrowed(outputs)
        self._twins = twins = {x: x for x in self._states | self._rows}
        rows, whole, calls = dict(self._rows), {}, []
        for owner in self.family[:-1]:
            own = [x for x in kept if self.loops.home[x] is owner]
            for x, column in zip(own, owner._columns(own), strict=True):
                twins[x] = row = Value(INPUT, (), {}, self.loops.example(column)[0])
                row.name, rows[row] = "kept", column
                if x.dtype is None:
                    calls.append(x.like(item, (row,)))
                    twins[x] = calls[-1]

        def close_over(values: list[Value]) -> None:
            for x in values:
                if x not in twins and x.function is not CONSTANT:
                    twins[x] = x.like(INPUT)
                    twins[x].name, whole[twins[x]] = x.name or "outer", x

        for call in borrowed + self.calls:
            close_over(call.operands())
            twins[call] = call.on(twins)
            calls.append(twins[call])
        close_over(outputs)
        given = self._states | rows | whole
        body = Program(list(given), calls, [twins.get(x, x) for x in outputs])
        self._loop = Loop(body, len(states), len(rows), self.turns, self.backwards)
        self._call = Value(self._loop, list(given.values()), {}, ())
        self.trace.program.calls.append(self._call)
        return self._results(range(len(outputs)))

    def stacked(self, value: Array) -> Array:
        """One more of the turns' values, after the loop has run."""
        return self._stacked([value._latest()])[0]

    def _output(self, x: Array) -> Value:
        if type(value := self.loops.noted(x)) is Value:
            return value
        self.calls.append(number := Value(operator.pos, (x,), {}, x))
        self.loops.home[number] = self
        return number

    def _borrowed(self, outputs: list[Value]) -> tuple[list[Value], list[Value]]:
        """Of the values that it reads from other bodies: those to compute again, in order, and
        those that their own loops are to keep."""
        home, others = self.loops.home, self.family[:-1]
        waiting, seen = [*outputs, *(x for call in self.calls for x in call.operands())], {}
        while waiting:
            if (x := waiting.pop()) not in seen and home.get(x) in others:
                seen[x] = _is_cheap(x)
                waiting += x.operands() if seen[x] else ()
        again = [call for body in others for call in body.calls if seen.get(call)]
        return again, [x for x, is_cheap in seen.items() if not is_cheap]

    def _columns(self, values: list[Value]) -> list[Value]:
        """For each of its values, an array that has it for every turn."""
        missing = [x for x in values if x not in self._rows]
        stacks = map(self.loops.noted, self._stacked(missing) if missing else ())
        columns = self._rows | dict(zip(missing, stacks, strict=True))
        return [columns[x] for x in values]

    def _stacked(self, values: list[Value]) -> list[Array]:
        if not self.may_grow or self._call in self.loops.home:  # it is in a body that has ended
            body = self._loop.body
            body = replace(body, outputs=body.outputs[: self._loop.states])
            self._loop = replace(self._loop, body=body)
            self._call = Value(self._loop, self._call.args, {}, ())
            self.trace.program.calls.append(self._call)
        outputs = self._loop.body.outputs
        outputs += [self._twins[x] for x in values]
        return self._results(range(len(outputs) - len(values), len(outputs)))

    def _results(self, positions: range) -> list[Array]:
        """Record these parts of the loop's results, and run it to have real values for them."""
        call, loop, parts = self._call, self._loop, []
        for k in positions:
            parts.append(part := loop.body.outputs[k].like(operator.getitem, (call, k)))
            if k >= loop.states:
                part.dtype = np.dtype(part.kind) if part.dtype is None else part.dtype
                part.kind, part.shape = np.ndarray, (self.turns, *part.shape)
        self.trace.program.calls += parts
        inputs = {x: x.like(INPUT) for x in call.operands() if x.function is not CONSTANT}
        twin = call.on(inputs)
        outputs = [part.on({call: twin}) for part in parts]
        run = self.loops.build(Program(list(inputs.values()), [twin, *outputs], outputs))
        try:
            examples = run(*map(self.loops.example, inputs))
        except Exception:  # such as a branch that goes the other way at some turn
            raise Unroll from None
        return [
            Traced(self.trace, *pair, shared=True) for pair in zip(parts, examples, strict=True)
        ]


def _is_cheap(x: Value) -> bool:
    if x.function is INPUT or type(x.function) is Loop:
        return False
    if is_part(x):
        return _is_cheap(x.args[0])
    is_view = x.function in _VIEWS and len(x.operands()) == 1
    return is_view or all(y.size <= RECOMPUTED_UP_TO for y in [x, *x.operands()])
