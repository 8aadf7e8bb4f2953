"""Saving and putting back the state of real objects, for a call that is dropped half way.

That call is then made again. It must draw the same random numbers, and a primitive that counts its
calls must not count twice.
"""

import pickle
import random
from collections import deque
from types import CellType, MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from ...core.mutation.snapshots import same_bits
from ...transforms.effects import are_same, refill

GENERATORS = (np.random.Generator, np.random.RandomState)
RANDOM = (*GENERATORS, random.Random)
_TAIL = 256  # a run saves only the end of a list, or each call would be slower than the last


class Variable(NamedTuple):
    scope: dict[str, object]  # a module's globals
    name: str


class Group(list[Any]):
    """Objects and variables that are saved together."""

    def changed_since(self, state: list[Any]) -> "Group":
        return Group(x for x, then in zip(self, state, strict=True) if _differs(x, then))


RESTORED = (*GENERATORS, Group)  # inputs that a program changes, and that a failed run puts back


def state_of(thing: Any, whole: bool = False) -> Any:
    """What `restore` needs. For a container or an object, that is a shallow copy."""
    if isinstance(thing, np.random.Generator):
        return thing.bit_generator.state
    if isinstance(thing, random.Random | np.random.RandomState):
        return thing.getstate() if isinstance(thing, random.Random) else thing.get_state(False)
    if type(thing) is Group:
        return [state_of(x, whole) for x in thing]
    if isinstance(thing, np.ndarray):
        return thing.copy()
    if isinstance(thing, list):
        return slice(start := 0 if whole else max(len(thing) - _TAIL, 0), None), thing[start:]
    if isinstance(thing, set | deque):
        return list(thing)
    if type(thing) is Variable:
        return {thing.name: thing.scope[thing.name]} if thing.name in thing.scope else {}
    if isinstance(thing, dict | type):
        return dict(vars(thing) if isinstance(thing, type) else thing)
    if type(thing) is CellType:
        return {} if thing == CellType() else {"cell_contents": thing.cell_contents}
    slots = (k for k, x in vars(type(thing)).items() if type(x) is MemberDescriptorType)
    return {name: getattr(thing, name) for name in slots if hasattr(thing, name)}


def _differs(thing: Any, then: Any) -> bool:
    if isinstance(thing, np.ndarray):
        return not same_bits(thing, then)
    now, then = (thing[then[0]], then[1]) if isinstance(thing, list) else (state_of(thing), then)
    if isinstance(thing, RANDOM):
        return pickle.dumps(now) != pickle.dumps(then)
    if type(now) is dict:
        now, then = [*now, *now.values()], [*then, *then.values()]
    return not are_same(now, then)


def restore(thing: Any, state: Any) -> None:
    if type(thing) is Group:
        for x, then in zip(thing, state, strict=True):
            if _differs(x, then):
                restore(x, then)
    elif isinstance(thing, np.random.Generator):
        thing.bit_generator.state = state
    elif isinstance(thing, random.Random | np.random.RandomState):
        thing.setstate(state) if isinstance(thing, random.Random) else thing.set_state(state)
    elif isinstance(thing, np.ndarray):
        thing[...] = state
    elif isinstance(thing, list):
        thing[state[0]] = state[1]
    elif type(thing) is Variable:
        thing.scope.update(state) if state else thing.scope.pop(thing.name)
    elif isinstance(thing, dict | set | deque):
        refill(thing, state)
    else:
        now = state_of(thing)
        for name in now.keys() | state.keys():
            if now.get(name, now) is not state.get(name, state):
                setattr(thing, name, state[name]) if name in state else delattr(thing, name)
