"""Copies of the user's classes and their instances, whose attributes are copied when first read."""

from __future__ import annotations

import abc
import collections.abc
import enum
import inspect
import numbers
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from ...core import packages
from ...transforms.effects import WRITTEN_IN_C
from .containers import added_to_tuple, copy_container, is_plain_tuple
from .guards import Place
from .known import is_compiled, is_stable
from .mirror import MISSING, Mirror, Store
from .placeholders import Opaque, Redirect
from .questions import Questions
from .traced import asked_by_user

_EMPTY_BASES = (object, abc.ABC, typing.Generic, types.SimpleNamespace)
_LEFT_OUT = {"__dict__", "__weakref__", "__slots__", "__del__", "__init_subclass__"}
_LEFT_OUT |= {"__abstractmethods__", "_abc_impl", "__class_getitem__", "__classcell__"}
_AS_THEY_ARE = {"__module__", "__doc__", "__qualname__", "__firstlineno__", "__static_attributes__"}
# Their classes need no copy. A distribution does: it may hold tensors.
_SHARED_MODULES = (
    *packages.ENGINE - {f"{packages.ROOT}.scipy"},
    numbers.__name__,
    collections.abc.__name__,
)
_FOR_TEXT = {"__format__", "__repr__", "__str__"}
_FOR_ITEMS = {"__getitem__", "__iter__", "__len__", "__getattr__"}
_SET_TO_NONE = "Set it to None instead."
_PLAIN_SETTERS: tuple[object, ...] = (object.__setattr__, types.SimpleNamespace.__setattr__)


def can_copy(kind: type) -> bool:
    bases = (base for base in kind.__mro__ if base not in _EMPTY_BASES)
    return type(kind) in (type, abc.ABCMeta) and all(map(_is_plain_base, bases))


def _is_plain_base(base: type) -> bool:
    if base.__flags__ & WRITTEN_IN_C or base.__module__.startswith(_SHARED_MODULES):
        return False
    new = vars(base).get("__new__")
    is_extension = base.__bases__ == (object,) and isinstance(new, types.BuiltinMethodType)
    return not (is_extension or "__getattribute__" in vars(base) or "__array__" in vars(base))


def copy_object(mirror: Mirror, thing: object, name: str, place: Place) -> object:
    """The copy of a class or an instance, or an Opaque."""
    if isinstance(thing, type):
        harmless = (np.generic, BaseException)
        if issubclass(thing, harmless) or thing.__module__.startswith(_SHARED_MODULES):
            return thing
        if is_plain_tuple(thing) or _is_plain_enum(thing):
            return thing
        if can_copy(thing) or _is_named_tuple(thing):
            return _class(mirror, thing)
    elif _is_plain_enum(type(thing)):
        return thing
    elif can_copy(type(thing)):
        return _instance(mirror, thing, name, place)
    elif _is_named_tuple(type(thing)) and not getattr(thing, "__dict__", None):
        mirror.guards.require(f"not getattr({name}, '__dict__', None)")
        return copy_container(mirror, thing, name, place)
    return Opaque(mirror.trace, thing, place.path)


def _is_named_tuple(kind: type) -> bool:
    """With any methods but those through which its items are copied."""
    own = (base for base in kind.__mro__ if base not in (tuple, *_EMPTY_BASES))
    is_plain = all(_is_plain_base(base) and not _FOR_ITEMS & vars(base).keys() for base in own)
    return type(kind) is type and issubclass(kind, tuple) and hasattr(kind, "_fields") and is_plain


def _class(mirror: Mirror, kind: type) -> type:
    members: dict[str, object] = {"__slots__": ()} if issubclass(kind, tuple) else {}
    bases, left_out = [b for b in kind.__bases__ if b not in _EMPTY_BASES], _LEFT_OUT
    if bases == [tuple]:  # the copy of a named tuple inherits the fields, and what makes them
        bases, left_out = [kind], vars(kind).keys() - added_to_tuple(kind)
    else:
        bases = [mirror(base, Place(None, base.__name__)) for base in bases]
    for name, member in vars(kind).items() if kind not in _EMPTY_BASES else ():
        if name in _AS_THEY_ARE or (name == "__hash__" and member is None):
            members[name] = member
        elif name not in left_out and not isinstance(member, types.MemberDescriptorType):
            lazy = _Setter if hasattr(type(member), "__set__") else _Member
            members[name] = lazy(mirror, kind, name)
    if kind is types.SimpleNamespace or types.SimpleNamespace in kind.__bases__:
        refuse = Opaque(mirror.trace, kind, "the == or text of a SimpleNamespace")
        members = {"__eq__": refuse, "__repr__": refuse, "__init__": _set_attributes} | members
    members |= {"_copy_mirror": mirror, "__qualname__": kind.__qualname__}
    copy = _CopiedClass(kind.__name__, tuple(bases) or (_Copy,), members)
    if not is_stable(kind.__module__):  # a `__len__` added later would be used with no read
        mirror.guards.require(f"len({mirror.guards.name(vars(kind))}) == {len(vars(kind))}")
    fix = "Keep what changes in an instance or a dict."
    mirror.forbid_changes(lambda: list(vars(copy).values()), f"the class {kind.__name__}", fix)
    return copy


def _set_attributes(self: object, /, **attributes: object) -> None:
    vars(self).update(attributes)


def _instance(mirror: Mirror, thing: object, name: str, place: Place) -> object:
    copy = object.__new__(mirror(type(thing), Place(None, type(thing).__name__)))
    origin = _Origin(mirror, thing, name, place, copy)
    object.__setattr__(copy, "_copy_origin", origin)
    mirror.watchers.append(origin.changes)
    if not is_stable(type(thing).__module__):  # `__class__` can be assigned to
        mirror.guards.require(f"type({name}) is {mirror.guards.name(type(thing))}")
    if hasattr(thing, "__dict__"):
        mirror.attribute_dicts.append((f"{name}.__dict__", vars(thing)))
    for counter in getattr(type(thing), "_changes_at_each_call", ()):
        mirror.expect_changes(f"{place.path}.{counter}")
    return copy


def _is_plain_enum(kind: type) -> bool:
    """An enum with no code of its own, and nothing in its members that can change."""
    if not issubclass(kind, enum.Enum):
        return False
    own = [base for base in kind.__mro__ if base.__module__ not in ("enum", "builtins")]
    pairs = (pair for base in own for pair in vars(base).items())
    members = (getattr(x, "__func__", x) for name, x in pairs if name not in _FOR_TEXT)
    has_code = any(
        type(x) is property or (type(x) is types.FunctionType and x.__module__ != "enum")
        for x in members
    )
    values = [x for member in kind for key, x in vars(member).items() if key != "__objclass__"]
    return not has_code and all(isinstance(x, int | float | str | None) for x in _flattened(values))


def _flattened(values: Iterable[object]) -> list[object]:
    return [y for x in values for y in (_flattened(x) if type(x) is tuple else [x])]


class _CopiedClass(type):
    """The class of every copied class."""

    __class__ = type  # type: ignore[assignment]
    _copy_mirror: Mirror

    def __getattr__(cls, name: str) -> NoReturn:
        mirror, real = cls._copy_mirror, cls._copy_mirror.real_of.get(id(cls))
        is_there = real and mirror.guards.expect(f"hasattr({mirror.guards.name(real)}, {name!r})")
        if is_there and (not name.startswith("__") or asked_by_user()):  # such as a slot
            mirror.trace.refuse(f"it uses {cls.__name__}.{name}")
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")

    @property  # type: ignore[misc]
    def __dict__(cls) -> Mapping[str, object]:  # type: ignore[override]
        if asked_by_user():
            cls._copy_mirror.trace.refuse(f"it looks through the class {cls.__name__}")
        return vars(type)["__dict__"].__get__(cls)

    def __call__(cls, /, *args: object, **settings: object) -> object:
        real = cls._copy_mirror.real_of[id(cls)]
        if hasattr(real, "__del__") or inspect.isabstract(real):
            cls._copy_mirror.trace.refuse(f"it makes a {cls.__name__}, abstract or with a __del__")
        return type.__call__(cls, *args, **settings)

    def __instancecheck__(cls, thing: object) -> bool:
        return Questions(cls._copy_mirror).isinstance(thing, cls)


class _Origin:
    """The real instance behind a copy."""

    def __init__(self, mirror: Mirror, real: object, name: str, place: Place, copy: object) -> None:
        self.mirror, self.real, self.name, self.place = mirror, real, name, place
        self.own: dict[str, object] = object.__getattribute__(copy, "__dict__")
        self.found: dict[str, object] = {}  # `own`, as it was read

    def load(self, attribute: str) -> None:
        real, guards = self.real, self.mirror.guards
        slot = getattr(type(real), attribute, None)
        place = self.place.attribute(self.name, attribute)
        if isinstance(slot, types.MemberDescriptorType):
            if not hasattr(real, attribute):
                self.mirror.trace.refuse(f"it reads the unset {place.title}", "Set it first.")
            thing = getattr(real, attribute)
        elif attribute in getattr(real, "__dict__", ()):
            thing = vars(real)[attribute]
            if hasattr(type(slot), "__set__"):  # a property of the same name hides it
                place = place._replace(code=f"{self.name}.__dict__[{attribute!r}]")
        else:
            if hasattr(real, "__dict__"):
                guards.require(f"{attribute!r} not in {self.name}.__dict__")
            if not hasattr(type(real), attribute):
                guards.require(f"not hasattr({guards.name(type(real))}, {attribute!r})")
            return
        self.own[attribute] = self.found[attribute] = self.mirror(thing, place)

    def load_all(self) -> None:
        names = list(vars(self.real))
        self.mirror.guards.require_equal(f"list({self.name}.__dict__)", names)
        for attribute in names:
            if attribute not in self.own:
                self.load(attribute)
        ordered = {key: self.own[key] for key in (*names, *self.own)}
        self.own.clear()
        self.own.update(ordered)

    def changes(self) -> list[Store]:
        changed = [key for key, x in self.own.items() if self.found.get(key, MISSING) is not x]
        kind = type(self.real)
        if not self.found.keys() <= self.own.keys() or any(
            not key.isidentifier()
            or kind.__setattr__ not in _PLAIN_SETTERS
            or isinstance(getattr(kind, key, None), property)
            for key in changed
        ):
            reason = f"it changes {self.place.title} behind a __setattr__ or a property"
            self.mirror.trace.refuse(reason, "Use a plain object or a dict.", self.place.path)
        places = {key: self.place.attribute(self.name, key) for key in changed}
        return [Store(str(at.code), self.own[key], at.path) for key, at in places.items()]


class _Copy:
    """The base of every copied class. An instance made during the dry run has no origin."""

    __slots__ = ("__dict__", "__weakref__", "_copy_origin")

    def __getattribute__(self, name: str) -> object:
        origin = _origin_of(self)
        if origin is not None and name not in origin.own and name != "__class__":
            origin.load_all() if name == "__dict__" else origin.load(name)
        return object.__getattribute__(self, name)

    def __delattr__(self, name: str) -> None:
        if (origin := _origin_of(self)) is not None:
            origin.mirror.trace.refuse(f"it deletes {origin.place.title}.{name}", _SET_TO_NONE)
        object.__delattr__(self, name)


def _origin_of(copy: _Copy) -> _Origin | None:
    try:
        return object.__getattribute__(copy, "_copy_origin")
    except AttributeError:
        return None


class _Member:
    """A method or other attribute of a class, which is copied when it is first used."""

    def __init__(self, mirror: Mirror, kind: type, name: str) -> None:
        self.mirror, self.kind, self.name = mirror, kind, name
        self.copies: dict[type, object] = {}

    def __get__(self, instance: object, owner: type | None = None) -> object:
        copy = self._copy(owner or type(instance))
        if type(copy) is Redirect and instance is not None and hasattr(type(copy._real), "__get__"):
            return types.MethodType(copy, instance)
        is_descriptor = type(copy) in (types.FunctionType, property, staticmethod, classmethod)
        return copy.__get__(instance, owner) if is_descriptor else copy

    def _copy(self, owner: type) -> Any:
        if owner not in self.copies:
            self.copies[owner] = self._fetch(self.mirror.real_of[id(owner)])
        return self.copies[owner]

    def _fetch(self, owner: type) -> object:
        mirror, name, member = self.mirror, self.name, vars(self.kind)[self.name]
        guards = mirror.guards
        place = Place(None, owner.__name__).attribute(guards.name(owner), name)
        if getattr(owner, name) is not member:  # bound on the way, or reached through super()
            place = place._replace(code=f"{guards.name(self.kind)}.__dict__[{name!r}]")
            for subclass in owner.__mro__[: owner.__mro__.index(self.kind)]:
                if name not in vars(subclass):
                    guards.require(f"{name!r} not in {guards.name(subclass)}.__dict__")
        inside = Place(None, place.path)
        if type(member) is property:
            guards.pin(member, place)
            return property(mirror(member.fget, inside), mirror(member.fset, inside))
        if type(member) in (staticmethod, classmethod):
            guards.pin(member, place)
            return type(member)(mirror(member.__func__, inside))
        is_method = type(member) is types.FunctionType or is_compiled(member)
        if hasattr(type(member), "__get__") and not is_method:
            fix = "Read it once before the first call, or make it a plain property."
            mirror.trace.refuse(f"it uses {place.path}, a {type(member).__name__}", fix)
        return mirror(member, place)


class _Setter(_Member):
    def __set__(self, instance: object, value: object) -> None:
        self._copy(type(instance)).__set__(instance, value)
