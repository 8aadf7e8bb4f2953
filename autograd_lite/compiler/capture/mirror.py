"""Copies of whatever a function can reach, made as it reaches for them.

A dry run sees only these copies, so it changes nothing and can be dropped at any point. Each read
leaves a guard. Whatever is not understood here becomes an Opaque, whose use ends the dry run.
"""

from __future__ import annotations

import collections
import enum
import functools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core import packages
from ...core.graph import serials
from ...core.mutation.ledger import Pass, latest
from ...core.mutation.watched import Watched, watch
from ...core.tensor import Tensor
from ...transforms.no_grad import no_grad
from . import bytecode, known, standins
from .classes import Classes
from .guards import Guards, Place
from .known import is_stable
from .namespaces import ModuleCopy, Namespace, UsersNamespace
from .questions import Questions
from .shadow import Shadow
from .traced import Traced
from .tracer import Trace

MAX_ITEMS = 2000  # a longer list or dict is a record being kept, not part of a model
_EQUAL_IS_SAME = (str, bytes, range, complex)
_INERT = (bool, type(None), type(...), type(NotImplemented), object, no_grad)
_DICTS = (dict, collections.OrderedDict)
_METHODS = (types.MethodType, types.BuiltinMethodType)
MISSING = object()
_USES_IS = "is"  # a key of `earlier` that is no path


class Mirror:
    """One dry run's copies. `earlier` remembers what past dry runs found at each path: a number
    or an object that has changed since is read at each run, where a first trace would pin it."""

    def __init__(self, trace: Trace, earlier: dict[str, Any]) -> None:
        self.trace, self.earlier, self.guards = trace, earlier, Guards()
        self.classes, self.questions = Classes(self), Questions(self)
        self.outer_error = sys.exception()  # the caller may be in an `except` block
        self.arrays: list[Traced] = []
        self.has_array_subclass = False
        self.shadows: list[Shadow] = []
        self.real_last_pass = latest.backward  # the latest backward() before the call
        self.last_pass: Pass = set()  # stands for it
        self.generators: list[standins.Generator] = []
        self.originals: dict[int, str] = {}  # id of a copy -> the code that names its original
        self.real_of: dict[int, object] = {}  # id of a copy -> its original
        self.attribute_dicts: list[tuple[str, object]] = []  # of instances and modules, with code
        # Each reports what the dry run stored in one copy, as (code of the place, new value).
        self.watchers: list[Callable[[], list[tuple[str, Any]]]] = []
        self._copies: dict[int, tuple[Any, str]] = {}
        self._namespaces: dict[int, Namespace] = {}
        self._alive: list[Any] = []  # ids stay unique only while their objects live

    def __call__(self, thing: Any, place: Place) -> Any:
        """The copy of `thing`, which was read from `place`."""
        kind = type(thing)
        if kind is int or (kind is float and _USES_IS not in self.earlier):
            return self._number(thing, place)
        if kind in _EQUAL_IS_SAME or isinstance(thing, np.dtype):
            if place.code is not None:
                name = self.guards.name(thing)
                self.guards.require(f"{self.guards.follow(thing, place)} == {name}")
            return thing
        if kind in _INERT or thing is serials:
            self.guards.pin(thing, place)
            return thing
        if id(thing) in self._copies:
            copy, name = self._copies[id(thing)]
            if place.code is not None:
                self.guards.require(f"{place.code} is {name}")
            return copy

        if kind is float:
            return self._number(thing, place)
        if kind is np.memmap or kind is Watched:
            self.has_array_subclass, name = True, self.guards.follow(thing, place)
            plain = np.asarray(thing)
            variable = self.guards.follow(plain, place._replace(code=f"np.asarray({name})"))
            copy = self._array(plain, variable, place)
            return self.remember(
                thing, name, watch(copy, lambda: None) if type(copy) is Traced else copy
            )
        is_data = kind is np.ndarray or isinstance(thing, np.generic)
        by_content = is_data or kind in (list, *_DICTS, *_METHODS)
        if kind is types.BuiltinMethodType and isinstance(thing.__self__, types.ModuleType | None):
            by_content = False
        likely_new = place.fresh and (isinstance(thing, tuple) or hasattr(kind, "__array__"))
        has_parts = not isinstance(thing, type | types.ModuleType | np.ufunc | enum.Enum)
        if (
            by_content
            or likely_new
            or (has_parts and self._has_changed(place, id(thing)) and self._can_follow(thing))
        ):
            name = self.guards.follow(thing, place)
            place = place._replace(fresh=place.fresh or not by_content)
        else:
            name, place = self.guards.pin(thing, place), place._replace(fresh=False)
        copy = self._array(thing, name, place) if is_data else self._copy(thing, name, place)
        return self.remember(thing, name, copy)

    def remember(self, thing: Any, name: str, copy: Any) -> Any:
        self._copies[id(thing)] = copy, name
        self.originals[id(copy)], self.real_of[id(copy)] = name, thing
        self._alive += [thing, copy]
        return copy

    def expect_changes(self, path: str) -> None:
        self.earlier[path] = MISSING

    def _has_changed(self, place: Place, mark: Any) -> bool:
        if place.code is None:
            return False
        if self.earlier.setdefault(place.path, mark) != mark:
            self.earlier[place.path] = MISSING
        return self.earlier[place.path] is MISSING

    def _can_follow(self, thing: Any) -> bool:
        """Whether all that matters about `thing` is read through it, and so guarded."""
        if isinstance(thing, types.FunctionType):
            return not hasattr(thing, "operation") and not is_stable(
                thing.__globals__.get("__name__")
            )
        return isinstance(
            thing, (tuple, slice, Tensor, *standins.GENERATORS)
        ) or self.classes.can_copy(type(thing))

    def _number(self, number: float, place: Place) -> float | Traced:
        guards, is_finite = self.guards, number - number == 0
        copy: float | Traced = number
        if self._has_changed(place, repr(number) if is_finite else id(number)):
            name = guards.follow(number, place)
            copy = self.input(number, name, place)
        else:
            name = guards.name(number)
            if place.code is not None:
                equal = f" or repr({place.code}) == {repr(number)!r}"
                guards.require(f"{place.code} is {name}{equal * is_finite}")
        # People write `fill is np.nan` and `rate is DEFAULT`, so which float it is may count too.
        is_object = type(number) is float and _USES_IS in self.earlier
        return self.remember(number, name, copy) if is_object else copy

    def input(self, example: Any, variable: str, place: Place) -> Traced:
        traced = self.trace.input(example, place.path)
        self.guards.variables[traced._recorded] = variable
        return traced

    def _array(self, array: Any, name: str, place: Place) -> Any:
        if array.dtype.kind not in "fiub" or not array.dtype.isnative:
            return standins.Opaque(self.trace, array, f"{place.path}, an array of {array.dtype}")
        self.arrays.append(self.input(array, name, place))
        return self.arrays[-1]

    def _copy(self, thing: Any, name: str, place: Place) -> Any:
        kind = type(thing)
        if kind is Tensor:
            self.shadows.append(Shadow._of(thing, name, place, self))
            return self.shadows[-1]
        if kind in (list, *_DICTS, set, frozenset) or (
            isinstance(thing, tuple) and self.classes.is_plain_tuple(kind)
        ):
            return self._container(thing, name, place)
        if kind is slice:
            return slice(
                *(
                    self(getattr(thing, a), place.attribute(name, a))
                    for a in ("start", "stop", "step")
                )
            )
        if kind is types.FunctionType:
            return self._function(thing, name, place)
        if kind is types.MethodType and type(thing.__self__) not in standins.GENERATORS:
            parts = (
                self(getattr(thing, a), place.attribute(name, a)) for a in ("__func__", "__self__")
            )
            return types.MethodType(*parts)
        if kind is functools.partial:
            f, args, settings = (
                self(getattr(thing, a), place.attribute(name, a))
                for a in ("func", "args", "keywords")
            )
            return functools.partial(f, *args, **settings)
        if kind is types.ModuleType:
            return ModuleCopy(self, thing)
        if kind in standins.GENERATORS:
            self.generators.append(standins.Generator(self, thing, name, place))
            return self.generators[-1]
        if known.is_compiled(thing):
            plain = self(thing.__wrapped__, place.attribute(name, "__wrapped__"))
            return standins.Call(self.trace, thing, plain)
        if kind in _METHODS and type(thing.__self__) in standins.GENERATORS:
            self.guards.require(f"{name}.__name__ == {thing.__name__!r}")
            return getattr(self(thing.__self__, place.attribute(name, "__self__")), thing.__name__)
        if (standin := self._library_callable(thing)) is not None:
            if kind is types.BuiltinMethodType and name in self.guards.read:
                self.guards.require(f"{name} == {self.guards.name(thing)}")
            return standin
        return self.classes.copy(thing, name, place)

    def _library_callable(self, thing: Any) -> Any:
        if (
            not callable(thing)
            or type(thing).__hash__ is None
            or self.classes.can_copy(type(thing))
        ):
            return None
        if isinstance(thing, np.ufunc) or isinstance(getattr(thing, "__self__", None), np.ufunc):
            ufunc = getattr(thing, "__self__", thing)
            return thing if known.is_pure_array_function(ufunc) else None
        return standins.for_callable(self, thing)

    def _container(self, thing: Any, name: str, place: Place) -> Any:
        kind, guards = type(thing), self.guards
        if len(thing) > MAX_ITEMS:
            return standins.Opaque(
                self.trace, thing, f"{place.path}, which has over {MAX_ITEMS} items"
            )
        keys = thing if kind in (*_DICTS, set, frozenset) else range(len(thing))
        if not all(
            type(key) in (str, int, float, bool, type(None)) or _is_flat(key) for key in keys
        ):
            return standins.Opaque(self.trace, thing, f"{place.path}, whose keys are objects")
        fixed = isinstance(thing, tuple | frozenset) and not place.fresh
        if not fixed:
            same = (
                f"list({name}) == {guards.name(list(keys))}"
                if keys is thing
                else f"len({name}) == {len(thing)}"
            )
            guards.require(same, passing=True)
            if keys is thing and set(kinds := list(map(type, keys))) - {str}:  # 1 == 1.0 == True
                guards.require(f"list(map(type, {name})) == {guards.name(kinds)}", passing=True)

        def place_of(key: Any) -> Place:
            return place.item(name, repr(key) if type(key) is int else guards.name(key), key)

        def item(key: Any) -> Any:
            return self(thing[key], place_of(key)._replace(code=None) if fixed else place_of(key))

        if isinstance(thing, tuple):
            return getattr(thing, "_make", tuple)([item(key) for key in keys])
        if kind is frozenset:
            return thing
        if kind is set:
            copy = _SetInOrder(thing)
            self.forbid_changes(lambda: list(set.__iter__(copy)), place.path)
            return copy
        copy = self.remember(thing, name, kind())  # before its items, which may lead back to it
        before = {key: item(key) for key in keys}
        copy.extend(before.values()) if kind is list else copy.update(before)

        def watcher() -> list[tuple[str, Any]]:
            after = dict(enumerate(copy)) if kind is list else copy
            if list(after) != list(before):
                self.trace.refuse(f"it adds to or takes from {place.path.rpartition(':')[2]}")
            changed = [key for key in before if after[key] is not before[key]]
            return [(str(place_of(key).code), after[key]) for key in changed]

        self.watchers.append(watcher)
        return copy

    def forbid_changes(self, contents: Callable[[], list[Any]], what: str) -> None:
        before = contents()

        def watcher() -> list[tuple[str, Any]]:
            after = contents()
            if len(after) != len(before) or any(
                a is not b for a, b in zip(after, before, strict=True)
            ):
                self.trace.refuse(f"it changes {what}")
            return []

        self.watchers.append(watcher)

    def _function(self, f: Any, name: str, place: Place) -> Any:
        module = f.__globals__.get("__name__") or ""
        stable, package = is_stable(module), f.__globals__.get("__package__") or ""
        is_engine = package in packages.ENGINE
        if hasattr(f, "definition"):  # a user's primitive
            define, *parts = f.definition
            parts = [self(part, Place(None, f"{place.path}.{k}")) for k, part in enumerate(parts)]
            return standins.Call(self.trace, f, define(*parts))
        if is_engine and (hasattr(f, "operation") or not f.__closure__):
            return f
        if package.startswith(tuple(packages.READERS)) or module.partition(".")[0] == "numpy":
            return standins.for_callable(self, f) or standins.Opaque(self.trace, f, _title(f))
        if not stable:
            self.guards.pin(f.__code__, place.attribute(name, "__code__"))
        if not stable and module not in bytecode.UNDERSTOOD:
            if (objection := bytecode.objection(f.__code__, self.guards)) is not None:
                return standins.Opaque(self.trace, f, f.__name__, objection)
            if bytecode.uses_is(f.__code__):
                self.expect_changes(_USES_IS)
        if place.fresh:
            self.guards.pin(f.__globals__, place.attribute(name, "__globals__"))

        cells, unfilled = [], []
        for k, cell in enumerate(f.__closure__ or ()):
            at = Place(f"{name}.__closure__[{k}]" if place.fresh else None, "")
            if id(cell) not in self._copies:
                code = self.guards.follow(cell, at)
                path = (
                    f"{f.__qualname__}:{id(cell) * (not place.fresh)}:{f.__code__.co_freevars[k]}"
                )
                unfilled.append((cell, Place(f"{code}.cell_contents", path, place.fresh)))
                self.remember(cell, code, types.CellType())
                at = at._replace(code=None)
            cells.append(self(cell, at))
        namespace = f.__globals__ if is_engine else self.namespace(f.__globals__)
        copy = types.FunctionType(f.__code__, namespace, f.__name__, None, tuple(cells))
        copy.__qualname__, copy.__module__, copy.__doc__ = f.__qualname__, f.__module__, f.__doc__
        self.remember(f, name, copy)  # before its variables, which may lead back to it
        for cell, at in unfilled:
            self._fill(cell, at, is_engine)
        for attribute in ("__defaults__", "__kwdefaults__"):
            if found := getattr(f, attribute):
                at = place.attribute(name, attribute)
                setattr(copy, attribute, self(found, at._replace(code=None) if stable else at))
        if not stable and set(vars(f)) - {"__wrapped__"}:
            copy.__dict__ = self(vars(f), place.attribute(name, "__dict__"))
        else:
            self.forbid_changes(lambda: list(vars(copy)), f"an attribute of {f.__name__}")
            if not stable:
                self.guards.require(f"len({name}.__dict__) == {len(vars(f))}")
        return copy

    def _fill(self, cell: Any, place: Place, fixed: bool) -> None:
        """Copy a closure's variable."""
        copy = self._copies[id(cell)][0]
        try:
            contents = cell.cell_contents
        except ValueError:
            self.trace.refuse("it refers to a variable that has no value yet")
        copy.cell_contents = before = self(contents, place._replace(code=None) if fixed else place)
        code = str(place.code)
        self.watchers.append(
            lambda: [] if copy.cell_contents is before else [(code, copy.cell_contents)]
        )

    def namespace(self, real: dict[str, Any]) -> Namespace:
        if id(real) not in self._namespaces:
            kind = Namespace if is_stable(real.get("__name__")) else UsersNamespace
            self._namespaces[id(real)] = kind(self, real)
            self.attribute_dicts.append((self.guards.name(real), real))
        return self._namespaces[id(real)]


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


def _title(f: Any) -> str:
    """The name of a library function, which for a wrapper is the function that made it."""
    return f.__code__.co_qualname.partition(".<locals>")[0]


def _is_flat(key: Any) -> bool:
    return type(key) is tuple and all(type(part) in (str, int) for part in key)
