"""Python's questions about an object, answered for the real one that a copy stands for."""

from __future__ import annotations

import abc
import enum
import types
import typing
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from .foreign import Foreign
from .guards import Place
from .mirror import Mirror
from .traced import Traced

BUILTINS = {callable, getattr, hasattr, id, isinstance, issubclass, type, vars}
_AS_PLAIN = "Ask that outside, or pass np.asarray(x)."
_PLAIN_METACLASSES = (type, abc.ABCMeta, enum.EnumType)  # they run none of the user's code


class Questions:
    """Each of the BUILTINS, as the method of that name."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror

    def _real(self, thing: Any) -> Any:
        example = thing._example if type(thing) in (Traced, Foreign) else thing
        return self.mirror.real_of.get(id(thing), example)

    def _class_of(self, thing: object) -> type:
        real = self._real(thing)
        return self._real(thing.__class__) if real is thing else type(real)

    def _classes(self, kinds: object) -> type | tuple[type, ...]:
        if type(kinds) is tuple or typing.get_origin(kinds) in (types.UnionType, typing.Union):
            parts = kinds if type(kinds) is tuple else typing.get_args(kinds)
            return typing.cast(tuple[type, ...], tuple(map(self._classes, parts)))
        kind = self._real(kinds)
        kind = typing.get_origin(kind) or kind  # typing.Sequence
        is_plain = type(kind) in _PLAIN_METACLASSES and isinstance(kind, type)
        if not is_plain and "numpy" not in kind.__module__.split(".")[:2]:
            self.mirror.trace.refuse(f"it asks whether something is a {kind!r}", "Use hasattr.")
        if type(kind) is abc.ABCMeta and not kind.__module__.startswith(("numbers", "collections")):
            token = self.mirror.guards.name(abc.get_cache_token)  # it changes at each `register`
            self.mirror.guards.require(f"{token}() == {abc.get_cache_token()}")
        if kind is np.memmap and self.mirror.has_array_subclass:
            self.mirror.trace.refuse("it asks whether an array is a memory map", _AS_PLAIN)
        return kind

    def isinstance(self, thing: object, kinds: object) -> bool:
        if isinstance(thing, Tensor):  # which may count as an array, by what it holds
            return isinstance(thing, self._classes(kinds))
        return issubclass(self._class_of(thing), self._classes(kinds))

    def issubclass(self, kind: object, kinds: object) -> bool:
        return issubclass(self._real(kind), self._classes(kinds))

    def type(self, thing: object) -> object:
        kind = self._class_of(thing)
        if kind is np.ndarray and type(thing) is Traced:
            is_lent = any(x._on_write is not None for x in thing._bases())
            if is_lent or self.mirror.has_array_subclass:
                self.mirror.trace.refuse("it asks for an array's exact type", "Use isinstance.")
        own = type(thing)  # for an instance made in the dry run, this is already the copy
        return own if self._real(own) is not own else self.mirror(kind, Place(None, kind.__name__))

    def callable(self, thing: object) -> bool:
        return callable(self._real(thing))

    def getattr(self, thing: object, name: str, *default: object) -> object:
        is_absent = type(thing) is Traced and not self.hasattr(thing, name)
        return getattr(self._real(thing) if is_absent else thing, name, *default)

    def hasattr(self, thing: object, name: str) -> bool:
        """A number has no `__len__`, unlike the Traced that carries it."""
        if name == "__dict__" or (type(thing) is Foreign and name.startswith("_")):
            return hasattr(self._real(thing), name)
        if type(thing) is Traced and not hasattr(thing._example, name):
            if self.mirror.has_array_subclass and name in ("filename", "flush", "mode", "offset"):
                self.mirror.trace.refuse(f"it looks for .{name} of a memory map", _AS_PLAIN)
            return False
        return type(thing) is Traced or hasattr(thing, name)

    def vars(self, thing: object) -> dict[str, object]:
        if self._real(type(thing)) is type(thing):  # its class is no copy
            self.mirror.trace.refuse(f"it looks through a {self._class_of(thing).__name__}")
        return vars(thing)

    def id(self, thing: object) -> int:
        mirror = self.mirror
        if id(thing) in mirror.real_of:
            number, name = id(mirror.real_of[id(thing)]), mirror.originals[id(thing)]
            if name in mirror.guards.read:
                mirror.guards.require(f"id({name}) == {number}", passing=True)
            return number
        if isinstance(thing, np.ndarray | int | float | str) or type(thing) is Traced:
            mirror.trace.refuse("it takes the id of a value", "Use its tensor's, or a name.")
        return id(thing)  # made in this call, so no older object has its id
