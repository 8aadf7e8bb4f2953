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
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...core import packages
from .guards import Place
from .known import is_compiled, is_stable
from .standins import Call, Opaque
from .traced import asked_by_user

if TYPE_CHECKING:
    from .mirror import Mirror

_EMPTY_BASES = (object, abc.ABC, typing.Generic, types.SimpleNamespace)
_LEFT_OUT = {"__dict__", "__weakref__", "__slots__", "__del__", "__init_subclass__"}
_LEFT_OUT |= {"__abstractmethods__", "_abc_impl", "__class_getitem__", "__classcell__"}
_AS_THEY_ARE = {"__module__", "__doc__", "__qualname__", "__firstlineno__", "__static_attributes__"}
_TUPLE_METHODS = {"_replace", "__replace__", "_asdict", "__repr__", "__getnewargs__"}
# Their classes need no copy.
_SHARED_MODULES = (*packages.ENGINE, numbers.__name__, collections.abc.__name__)
_FOR_TEXT = {"__format__", "__repr__", "__str__"}
_IMMUTABLE_TYPE = 1 << 8  # set in the flags of classes written in C
_MISSING = object()


class Classes:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.real: dict[type, type] = {}

    def is_plain_tuple(self, kind: type) -> bool:
        """A tuple, or a named tuple with no code of its own."""
        if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
            return kind is tuple
        code = (types.FunctionType, property)
        return {k for k, member in vars(kind).items() if isinstance(member, code)} <= _TUPLE_METHODS

    def can_copy(self, kind: type) -> bool:
        return type(kind) in (type, abc.ABCMeta) and all(
            base in _EMPTY_BASES
            or not (
                base.__flags__ & _IMMUTABLE_TYPE
                or base.__module__.startswith(_SHARED_MODULES)
                or "__getattribute__" in vars(base)
                or "__array__" in vars(base)
                or (
                    base.__bases__ == (object,)
                    and isinstance(vars(base).get("__new__"), types.BuiltinMethodType)
                )
            )
            for base in kind.__mro__
        )

    def copy(self, thing: Any, name: str, place: Place) -> Any:
        """The copy of a class or an instance, or an Opaque."""
        if isinstance(thing, type):
            harmless = (np.generic, BaseException)
            if issubclass(thing, harmless) or thing.__module__.startswith(_SHARED_MODULES):
                return thing
            if self.is_plain_tuple(thing) or _is_plain_enum(thing):
                return thing
            if self.can_copy(thing):
                return self._class(thing)
        elif _is_plain_enum(type(thing)):
            return thing
        elif self.can_copy(type(thing)):
            return self._instance(thing, name, place)
        return Opaque(self.mirror.trace, thing, place.path)

    def _class(self, kind: type) -> type:
        bases = [
            self.mirror(b, Place(None, b.__name__)) for b in kind.__bases__ if b not in _EMPTY_BASES
        ]
        members = {}
        for name, member in vars(kind).items() if kind not in _EMPTY_BASES else ():
            if name in _AS_THEY_ARE or (name == "__hash__" and member is None):
                members[name] = member
            elif name not in _LEFT_OUT and not isinstance(member, types.MemberDescriptorType):
                lazy = _Setter if hasattr(type(member), "__set__") else _Member
                members[name] = lazy(self, kind, name)
        if kind is types.SimpleNamespace or types.SimpleNamespace in kind.__bases__:
            refuse = Opaque(self.mirror.trace, kind, "the == or text of a SimpleNamespace")
            members = {"__eq__": refuse, "__repr__": refuse} | members
        members |= {"_copy_classes": self, "__qualname__": kind.__qualname__}
        copy = _CopiedClass(kind.__name__, tuple(bases) or (_Copy,), members)
        self.real[copy] = kind
        if not is_stable(kind.__module__):  # Python looks for `__len__` and its kin unheard
            guards = self.mirror.guards
            guards.require(f"len({guards.name(vars(kind))}) == {len(vars(kind))}")
        self.mirror.forbid_changes(lambda: list(vars(copy).values()), f"the class {kind.__name__}")
        return copy

    def _instance(self, thing: Any, name: str, place: Place) -> Any:
        mirror = self.mirror
        copy = object.__new__(mirror(type(thing), Place(None, type(thing).__name__)))
        origin = _Origin(mirror, thing, name, place, object.__getattribute__(copy, "__dict__"))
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
    _copy_classes: Classes

    def __getattr__(cls, name: str) -> NoReturn:
        mirror, real = cls._copy_classes.mirror, cls._copy_classes.real.get(cls)
        is_there = real and mirror.guards.expect(f"hasattr({mirror.guards.name(real)}, {name!r})")
        if is_there and (not name.startswith("__") or asked_by_user()):  # such as a slot
            mirror.trace.refuse(f"it uses {cls.__name__}.{name}")
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")

    @property  # type: ignore[misc]
    def __dict__(cls) -> Mapping[str, object]:  # type: ignore[override]
        if asked_by_user():
            cls._copy_classes.mirror.trace.refuse(f"it looks through the class {cls.__name__}")
        return vars(type)["__dict__"].__get__(cls)

    def __call__(cls, /, *args: object, **settings: object) -> object:
        real = cls._copy_classes.real[cls]
        if hasattr(real, "__del__") or inspect.isabstract(real):
            cls._copy_classes.mirror.trace.refuse(f"it makes a {cls.__name__}")
        return type.__call__(cls, *args, **settings)

    def __instancecheck__(cls, thing: object) -> bool:
        return cls._copy_classes.mirror.questions.isinstance(thing, cls)


class _Origin:
    """The real instance behind a copy."""

    def __init__(self, mirror: Mirror, real: Any, name: str, place: Place, own: Any) -> None:
        self.mirror, self.real, self.name, self.place, self.own = mirror, real, name, place, own
        self.found: dict[str, Any] = {}

    def load(self, attribute: str) -> None:
        real, guards = self.real, self.mirror.guards
        slot = getattr(type(real), attribute, None)
        place = self.place.attribute(self.name, attribute)
        if isinstance(slot, types.MemberDescriptorType):
            if not hasattr(real, attribute):
                self.mirror.trace.refuse(f"it reads {place.path}, which is not set")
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
        self.mirror.guards.require(
            f"list({self.name}.__dict__) == {self.mirror.guards.name(names)}"
        )
        for attribute in names:
            if attribute not in self.own:
                self.load(attribute)
        ordered = {key: self.own[key] for key in (*names, *self.own)}
        self.own.clear()
        self.own.update(ordered)

    def changes(self) -> list[tuple[str, Any]]:
        changed = [key for key, x in self.own.items() if self.found.get(key, _MISSING) is not x]
        kind = type(self.real)
        if not self.found.keys() <= self.own.keys() or any(
            not key.isidentifier()
            or kind.__setattr__ not in _PLAIN_SETTERS
            or isinstance(getattr(kind, key, None), property)
            for key in changed
        ):
            self.mirror.trace.refuse(f"it changes {self.place.path}")
        return [(str(self.place.attribute(self.name, key).code), self.own[key]) for key in changed]


_PLAIN_SETTERS: Any = (object.__setattr__, types.SimpleNamespace.__setattr__)


class _Copy:
    """The base of every copied class. An instance made during the dry run has no origin."""

    __slots__ = ("__dict__", "__weakref__", "_copy_origin")

    def __getattribute__(self, name: str) -> Any:
        origin = _origin_of(self)
        if origin is not None and name not in origin.own and name != "__class__":
            origin.load_all() if name == "__dict__" else origin.load(name)
        return object.__getattribute__(self, name)

    def __delattr__(self, name: str) -> None:
        if (origin := _origin_of(self)) is not None:
            origin.mirror.trace.refuse(f"it deletes {origin.place.path}.{name}")
        object.__delattr__(self, name)


def _origin_of(copy: _Copy) -> Any:
    try:
        return object.__getattribute__(copy, "_copy_origin")
    except AttributeError:
        return None


class _Member:
    """A method or other attribute of a class."""

    def __init__(self, classes: Classes, kind: type, name: str) -> None:
        self.classes, self.kind, self.name = classes, kind, name
        self.copies: dict[type, Any] = {}

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        copy = self._copy(self.classes.real[owner or type(instance)])
        if type(copy) is Call and instance is not None and hasattr(type(copy._real), "__get__"):
            return types.MethodType(copy, instance)
        is_descriptor = type(copy) in (types.FunctionType, property, staticmethod, classmethod)
        return copy.__get__(instance, owner) if is_descriptor else copy

    def _copy(self, owner: type) -> Any:
        if owner not in self.copies:
            self.copies[owner] = self._read(owner)
        return self.copies[owner]

    def _read(self, owner: type) -> Any:
        mirror, name, member = self.classes.mirror, self.name, vars(self.kind)[self.name]
        place = Place(None, owner.__name__).attribute(mirror.guards.name(owner), name)
        if getattr(owner, name) is not member:  # bound on the way, or reached through super()
            place = place._replace(code=f"{mirror.guards.name(self.kind)}.__dict__[{name!r}]")
            for subclass in owner.__mro__[: owner.__mro__.index(self.kind)]:
                if name not in vars(subclass):
                    mirror.guards.require(
                        f"{name!r} not in {mirror.guards.name(subclass)}.__dict__"
                    )
        inside = Place(None, place.path)
        if type(member) is property:
            mirror.guards.pin(member, place)
            return property(mirror(member.fget, inside), mirror(member.fset, inside))
        if type(member) in (staticmethod, classmethod):
            mirror.guards.pin(member, place)
            return type(member)(mirror(member.__func__, inside))
        is_method = type(member) is types.FunctionType or is_compiled(member)
        if hasattr(type(member), "__get__") and not is_method:
            mirror.trace.refuse(f"it uses {place.path}, a {type(member).__name__}")
        return mirror(member, place)


class _Setter(_Member):
    def __set__(self, instance: Any, value: Any) -> None:
        self._copy(self.classes.real[type(instance)]).__set__(instance, value)
