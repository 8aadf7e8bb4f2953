"""Copies of lists, tuples, dicts and sets."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .guards import Place
from .mirror import Mirror, Store
from .placeholders import Opaque

MAX_ITEMS = 2000  # a longer list or dict is a record being kept, not part of a model
DICTS = (dict, OrderedDict)
CONTAINERS = (list, set, frozenset, *DICTS)
_TUPLE_METHODS = {"_replace", "__replace__", "_asdict", "__repr__", "__getnewargs__"}


def is_plain_tuple(kind: type) -> bool:
    """A tuple, or a named tuple with no code of its own."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return kind is tuple
    code = (FunctionType, property)
    return {k for k, member in vars(kind).items() if isinstance(member, code)} <= _TUPLE_METHODS


def _is_plain_key(key: object) -> bool:
    if type(key) is tuple:
        return all(type(part) in (str, int) for part in key)
    return type(key) in (str, int, float, bool, type(None))


def copy_container(mirror: Mirror, thing: Any, name: str, place: Place) -> object:
    kind, guards = type(thing), mirror.guards
    if len(thing) > MAX_ITEMS:
        return Opaque(mirror.trace, thing, f"{place.path}, which has over {MAX_ITEMS} items")
    keys = range(len(thing)) if isinstance(thing, list | tuple) else thing
    if not all(map(_is_plain_key, keys)):
        return Opaque(mirror.trace, thing, f"{place.path}, whose keys are objects")
    fixed = isinstance(thing, tuple | frozenset) and not place.fresh  # pinned, and cannot change
    if not fixed and keys is not thing:
        guards.require(f"len({name}) == {len(thing)}", passing=True)
    elif not fixed:
        guards.require_equal(f"list({name})", list(keys), passing=True)
        if set(kinds := list(map(type, keys))) - {str}:  # since 1 == 1.0 == True
            guards.require_equal(f"list(map(type, {name}))", kinds, passing=True)

    def place_of(key: object) -> Place:
        return place.item(name, repr(key) if type(key) is int else guards.name(key), key)

    def item(key: object) -> object:
        return mirror(thing[key], place_of(key).fixed_if(fixed))

    if isinstance(thing, tuple):
        return getattr(thing, "_make", tuple)([item(key) for key in keys])
    if kind is frozenset:
        return thing
    if kind is set:
        in_order = _SetInOrder(thing)
        mirror.forbid_changes(lambda: list(set.__iter__(in_order)), place.path)
        return in_order
    copy = mirror.remember(thing, name, kind())  # before its items, which may lead back to it
    before = {key: item(key) for key in keys}
    copy.extend(before.values()) if kind is list else copy.update(before)

    def watcher() -> list[Store]:
        after = dict(enumerate(copy)) if kind is list else copy
        if list(after) != list(before):
            mirror.trace.refuse(f"it adds to or takes from {place.title}")
        changed = [key for key in before if after[key] is not before[key]]
        return [(str(place_of(key).code), after[key]) for key in changed]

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
