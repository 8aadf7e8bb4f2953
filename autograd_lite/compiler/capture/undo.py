"""Taking back what a primitive did to the user's objects, when the call that it ran in is dropped.

That call is then made again, and a primitive that counts its calls must not count twice.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable
from types import CellType, MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from ...core.mutation.snapshots import same_bits

_TAIL = 64  # of a record that grows, each run saves only the end


class Variable(NamedTuple):
    scope: dict[str, object]  # a module's globals
    name: str


def _contents(thing: Any, tail: int | None = None) -> Any:
    """An array's copy; otherwise a dict of the objects that `thing` holds."""
    if isinstance(thing, np.ndarray):
        return thing.copy() if thing.flags.writeable and type(thing) is np.ndarray else {}
    if type(thing) is Variable:
        return {thing.name: thing.scope[thing.name]} if thing.name in thing.scope else {}
    if type(thing) is CellType:
        return {} if thing == CellType() else {"cell_contents": thing.cell_contents}
    if isinstance(thing, list):
        start = 0 if tail is None else max(len(thing) - tail, 0)
        return {None: start} | dict(enumerate(thing[start:]))
    if isinstance(thing, dict | set | deque):
        return dict(thing.items() if isinstance(thing, dict) else enumerate(thing))
    if isinstance(thing, type):
        return dict(vars(thing))
    slots = (k for k, x in vars(type(thing)).items() if type(x) is MemberDescriptorType)
    return {
        k: getattr(thing, k)
        for k in slots
        if "__slots__" in vars(type(thing)) and hasattr(thing, k)
    }


def _is_same(thing: Any, then: Any) -> bool:
    now = _contents(thing)
    if isinstance(then, np.ndarray):
        return bool(same_bits(now, then))
    return list(now) == list(then) and all(map(operator.is_, now.values(), then.values()))


def _put_back(thing: Any, then: Any) -> None:
    if isinstance(thing, np.ndarray):
        thing[...] = then
    elif type(thing) is Variable:
        thing.scope.update(then) if then else thing.scope.pop(thing.name, None)
    elif isinstance(thing, list):
        start, *items = then.values()
        thing[start:] = items
    elif isinstance(thing, dict | set | deque):
        thing.clear()
        fill = thing.extend if isinstance(thing, deque) else thing.update
        fill(then if isinstance(thing, dict) else then.values())
    else:
        now = _contents(thing)
        for name in now.keys() - then.keys():
            delattr(thing, name)
        for name in (k for k, x in then.items() if now.get(k, now) is not x):
            setattr(thing, name, then[name])


class Undo:
    """Some objects and variables, whose state can be saved and restored as a generator's can."""

    def __init__(self, things: Iterable[Any]) -> None:
        self.things = list(things)

    def state(self, tail: int | None = _TAIL) -> list[Any]:
        return [_contents(x, tail) for x in self.things]

    def restore(self, state: list[Any]) -> None:
        for thing, then in zip(self.things, state, strict=True):
            _put_back(thing, then)

    def changed_since(self, state: list[Any]) -> tuple[Undo, list[Any]]:
        """The part that has changed, and its part of `state`."""
        pairs = [pair for pair in zip(self.things, state, strict=True) if not _is_same(*pair)]
        return Undo(x for x, _ in pairs), [then for _, then in pairs]
