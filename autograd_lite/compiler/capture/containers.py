"""Copies of lists, tuples, dicts and sets."""

from __future__ import annotations

import enum
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...transforms.effects import are_same, refill
from .guards import Place
from .mirror import Mirror, Store
from .placeholders import Opaque
from .records import History, Table
from .refusals import NEW_SHAPE

LONG = 200  # a list with more items is data or a record, not part of a model
MAX_ITEMS = 2000  # to check one by one at each call
FEW = 8  # up to this many items, each length of a growing list can have a trace of its own
DICTS = (dict, OrderedDict, defaultdict, Counter)
CHANGING = (list, deque, *DICTS)
CONTAINERS = (set, frozenset, *CHANGING)
_CONSTANTS = {str, int, float, bool, type(None)}
_TUPLE_METHODS = {"_make", "_replace", "_asdict", "__new__", "__repr__", "__getnewargs__"}
_TUPLE_METHODS |= {"__replace__", "__annotate_func__"}  # of newer Pythons


def is_plain_tuple(kind: type) -> bool:
    """A tuple, or a named tuple with no code of its own."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return kind is tuple
    return not added_to_tuple(kind)


def added_to_tuple(kind: Any) -> set[str]:
    """The methods and constants of a named tuple's class that its author wrote."""
    code = (FunctionType, property, classmethod, staticmethod)
    names = {k for k, x in vars(kind).items() if isinstance(x, code) or not k.startswith("_")}
    return names - _TUPLE_METHODS - set(kind._fields)


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(type(part) in (str, int) for part in key)
    return type(key) in _CONSTANTS or isinstance(key, np.integer | np.str_ | enum.Enum)


def copy_container(mirror: Mirror, thing: Any, name: str, place: Place) -> object:
    kind, guards, grows = type(thing), mirror.guards, f"{place.path} grows"
    has_grown = grows in mirror.earlier  # in an earlier dry run
    size = place._replace(path=f"{place.path} size")
    is_resized = not place.fresh and mirror.has_changed(size, len(thing))
    may_grow = is_resized or len(thing) > LONG or (kind is list and not thing)
    # Each wrong guess costs a dry run, so guessing stops after a few.
    is_record = has_grown or len(thing) > MAX_ITEMS or (may_grow and len(mirror.unusual) < 4)
    if kind in CHANGING and is_record and id(thing) not in mirror.unusual:
        return (Table if kind in DICTS else History)(mirror, thing, name, place)
    if len(thing) > MAX_ITEMS:
        why, fix = f"which has over {MAX_ITEMS:,} items", "Make it a NumPy array beforehand."
        return Opaque(mirror.trace, thing, place.path, why, fix)
    keys = range(len(thing)) if isinstance(thing, Sequence) else thing
    fixed = isinstance(thing, tuple | frozenset) and not place.fresh  # pinned, and cannot change
    by_identity = [key for key in keys if not _is_plain_key(key)]
    hashes = {type(key).__hash__ for key in by_identity}  # parameters are fine as a dict's keys
    if hashes and (kind not in DICTS or hashes != {object.__hash__}):
        why = f"which has a {type(by_identity[0]).__name__} as a key"
        return Opaque(mirror.trace, thing, place.path, why, "Use strings or numbers as keys.")
    mirror.trace.hold_fixed(NEW_SHAPE, len(thing), place.path)
    if not fixed and keys is not thing:
        guards.require(f"len({name}) == {len(thing)}", passing=True)
    elif not fixed and by_identity:
        guards.require(f"{guards.name(are_same)}({name}, {guards.name(list(thing))})", True)
    elif not fixed:
        guards.require_equal(f"list({name})", list(keys), passing=True)
        if set(kinds := list(map(type, keys))) - {str}:  # since 1 == 1.0 == True
            guards.require_equal(f"list(map(type, {name}))", kinds, passing=True)

    def place_of(key: object) -> Place:
        label = key if _is_plain_key(key) else id(key)
        return place.item(name, repr(key) if type(key) is int else guards.name(key), label)

    def item(key: Any) -> object:
        return mirror(thing[key], place_of(key).fixed_if(fixed))

    if isinstance(thing, tuple):
        maker = kind if is_plain_tuple(kind) else mirror(kind, Place(None, kind.__name__))
        return tuple.__new__(maker, [item(key) for key in keys])
    if kind is frozenset:
        return thing
    if kind is set:
        in_order = _SetInOrder(thing)
        fix = "Append to a list instead, and make the set outside."
        mirror.forbid_changes(lambda: list(set.__iter__(in_order)), place.title, fix)
        return in_order
    copy: Any = deque(maxlen=thing.maxlen) if kind is deque else kind()
    mirror.remember(thing, name, copy)  # before its items, which may lead back to it
    if kind is deque:
        guards.require(f"{name}.maxlen == {thing.maxlen}")
    if kind is defaultdict:
        copy.default_factory = mirror.attribute(thing, name, place, "default_factory")
    real_keys = {
        k if _is_plain_key(k) else mirror(k, Place(None, place_of(k).path)): k for k in keys
    }
    before = {key: item(real) for key, real in real_keys.items()}
    refill(copy, list(before.items() if kind in DICTS else before.values()))

    def watcher() -> list[Store]:
        after = copy if kind in DICTS else dict(enumerate(copy))
        if len(after) > len(before):
            mirror.expect_changes(grows)
            if has_grown and len(before) >= FEW:
                if kind is deque and thing.maxlen:  # it will not grow for ever
                    guards.require(f"len({name}) < {thing.maxlen}")
                fix = "Keep a running total or best, or read only a list's end, as in x[-10:]."
                reason = f"it looks through {place.title}, which grows at each call"
                mirror.trace.refuse(reason, fix, place.path)
        if len(after) != len(before) or (kind in DICTS and not are_same(after, list(before))):
            contents = list(copy.items() if kind in DICTS else copy)
            return [Store(refill, (copy, contents), place.path)]
        changed = [key for key in before if after[key] is not before[key]]
        return [Store(str(place_of(real_keys[k]).code), after[k], place.path) for k in changed]

    mirror.watchers.append(watcher)
    return copy


class _SetInOrder(set[object]):
    """A copy of a set, which might otherwise be walked in another order."""

    __class__ = set  # type: ignore[assignment]

    def __init__(self, real: set[object]) -> None:
        set.__init__(self, real)
        self._order = list(real)

    def __iter__(self) -> Iterator[object]:
        return iter(self._order)

    def __repr__(self) -> str:
        return f"{{{repr(self._order)[1:-1]}}}" if self else "set()"
