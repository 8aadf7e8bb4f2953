"""What a trace produces: a list of NumPy calls, each of which makes one value.

passes.py drops repeated and dead work from it, and writes.py needless copies and writes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.graph import Array, Settings, Shape
from ...core.mutation.indexing import added_at, assigned
from ...core.standin import is_concrete, meaning_of
from ...core.trees import Tree

Arguments = Sequence[Any]  # arrays or Values, settings such as an axis, or lists of those

# What a Value's `function` may be, other than a callable.
INPUT = "input"
CONSTANT = "constant"
DRAW = "draw"  # args: the generator, the method's name, the previous draw, then the method's own
EXPECT = "expect"  # args: a value, and the bool or int that it was while tracing
EXPECT_FINITE = "expect finite"

NO_SETTINGS: Settings = {}  # shared, since a long trace would hold a great many empty dicts
_PLACES = {int, type(None), type(...)}


class Value:
    """`function(*args, **settings)`, where other values stand among the arguments."""

    __slots__ = ("args", "data", "dtype", "function", "kind", "name", "settings", "shape", "varies")

    def __init__(self, function: Any, args: Arguments, settings: Settings, example: object) -> None:
        self.function, self.args, self.settings = function, args, settings
        self.kind = type(example)  # ndarray, a NumPy scalar type, a Python number type, or other
        self.shape: Shape = getattr(example, "shape", ())
        self.dtype: Any = getattr(example, "dtype", None)  # None for a Python number
        self.data: Any = None  # a constant's array; an input's strides
        self.name = ""  # of an input, for people
        self.varies = False  # whether its type or shape depends on data, and so must be checked

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def numpy_function(self) -> Any:
        """`function`, or for a kernel the function of NumPy's that it says it equals."""
        return meaning_of(self.function).get("equals", self.function)

    @property
    def is_write(self) -> bool:
        """Whether it is `args[1]` with `args[0]` put or added at `settings["index"]`."""
        return self.function is assigned or self.function is added_at

    def operands(self) -> list[Value]:
        found = []
        for x in (*self.args, *self.settings.values()) if self.settings else self.args:
            if type(x) is Value:
                found.append(x)
            elif type(x) is list or type(x) is slice or (type(x) is tuple and not is_literal(x)):
                found += values_in((x,))
        return found

    def like(
        self, function: object, args: Arguments = (), settings: Settings | None = None
    ) -> Value:
        """Another value of this kind and shape."""
        twin = Value(function, args, settings or NO_SETTINGS, self)
        twin.kind, twin.name = self.kind, self.name
        return twin

    def on(self, others: Mapping[Value, Value]) -> Value:
        """This call again, with some operands replaced."""

        def other(x: object) -> object:
            return others.get(x, x) if type(x) is Value else x

        twin = self.like(self.function, *substitute((self.args, self.settings), other))
        twin.varies = self.varies
        return twin


@dataclass
class Program:
    inputs: list[Value] = field(default_factory=list)
    calls: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)  # each is handed out in memory of its own
    output_labels: list[str] = field(default_factory=list)
    in_users_hands: set[int] = field(default_factory=set)  # outputs that no tensor wraps


@dataclass(eq=False)
class Loop:
    """The function of a call that runs `body` so many times, and gives a tuple.

    The arguments, like the body's inputs, are the state, then the arrays that each turn takes one
    row of, then whatever else it reads. The results, like the body's outputs, are the state, then
    what is stacked. Row k belongs to turn k, also in a loop that takes its turns backwards.
    """

    body: Program
    states: int
    rows: int
    turns: int
    backwards: bool


def is_part(call: Value) -> bool:
    """Whether the call takes one result out of a tuple."""
    return call.function is operator.getitem and type(call.args[1]) is int


def values_in(tree: Tree) -> Iterator[Value]:
    for part in (tree.start, tree.stop, tree.step) if type(tree) is slice else tree:
        if type(part) is Value:
            yield part
        elif type(part) in (tuple, list, slice):
            yield from values_in(part)


def is_literal(index: Iterable[object]) -> bool:
    """Whether a tuple holds only whole numbers, None, `...` and slices of those."""
    for x in index:
        if type(x) not in _PLACES and not (
            type(x) is slice
            and type(x.stop) in _PLACES
            and type(x.start) in _PLACES
            and type(x.step) in _PLACES
        ):
            return False
    return True


def substitute(tree: Tree, change: Callable[[Array], object]) -> Tree:
    """`tree` with `change` applied to everything that is not a tuple, list, slice or dict."""
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([substitute(part, change) for part in tree])
    if kind is slice:
        return slice(*substitute((tree.start, tree.stop, tree.step), change))
    if kind is dict:
        return {key: substitute(part, change) for key, part in tree.items()}
    return change(tree)


def constant(data: Array) -> Value:
    """A constant. An array of one repeated number is kept as a broadcast of that number."""
    value = Value(CONSTANT, (), {}, data)
    if is_concrete(data) and data.size > 1 and data.itemsize <= 8:
        bits = data.view(f"u{data.itemsize}")
        if not any(data.strides) or (bits.item(0) == bits.item(-1) and bits.min() == bits.max()):
            data = np.broadcast_to(data.flat[0], data.shape)
    value.data = data
    return value


def uniform(value: object) -> Array:
    """The number that fills `value`, if it is such a constant; otherwise None."""
    if type(value) is not Value:
        return value if isinstance(value, int | float) else None
    data = value.data
    if value.function != CONSTANT or not data.size or (data.size > 1 and any(data.strides)):
        return None
    return data.flat[0]


def cast(x: Array, dtype: object) -> Array:
    return x.astype(dtype)


def item(x: Array, *index: object) -> object:
    return x.item(*index)
