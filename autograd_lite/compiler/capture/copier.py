"""Choosing the kind of copy that each object gets, and the guard that goes with it."""

import enum
import functools
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...core.graph import Array, serials
from ...core.mutation.watched import Watched, watch
from ...core.standin import is_concrete
from ...core.tensor import Tensor
from ...transforms.no_grad import no_grad
from . import known
from .classes import can_copy, copy_object
from .containers import CONTAINERS, DICTS, copy_container, is_plain_tuple
from .functions import copy_function
from .generators import GENERATORS, Generator
from .guards import Place
from .library import for_callable
from .mirror import USES_IS, Mirror
from .namespaces import ModuleCopy
from .placeholders import Opaque, Redirect
from .shadow import Shadows
from .traced import Traced

_EQUAL_IS_SAME = (str, bytes, range, complex)
_INERT = (bool, type(None), type(...), type(NotImplemented), object, no_grad)
_METHODS = (MethodType, BuiltinMethodType)


class Copier(Mirror):
    def __init__(self, earlier: dict[str, object]) -> None:
        super().__init__(earlier)
        self.arrays: list[Traced] = []
        self.shadows = Shadows(self)
        self.generators: list[Generator] = []

    def __call__(self, thing: Any, place: Place) -> Any:
        kind, guards = type(thing), self.guards
        if kind is int or (kind is float and USES_IS not in self.earlier):
            return self._number(thing, place)
        if kind in _EQUAL_IS_SAME or isinstance(thing, np.dtype):
            if place.code is not None:
                guards.require_equal(guards.follow(thing, place), thing)
            return thing
        if kind in _INERT or thing is serials:
            guards.pin(thing, place)
            return thing
        if id(thing) in self.copies:
            copy, name = self.copies[id(thing)]
            if place.code is not None:
                guards.require(f"{place.code} is {name}")
            return copy

        if kind is float:
            return self._number(thing, place)
        if kind is np.memmap or kind is Watched:
            self.has_array_subclass, name = True, guards.follow(thing, place)
            plain = np.asarray(thing)
            variable = guards.follow(plain, place._replace(code=f"np.asarray({name})"))
            copy = self._array(plain, variable, place)
            copy = watch(copy, lambda: None) if type(copy) is Traced else copy
            return self.remember(thing, name, copy)
        # An object is either followed, so that another like it will do at the next run, or pinned.
        is_data = is_concrete(thing) or isinstance(thing, np.generic)
        by_content = is_data or kind in (list, *DICTS, *_METHODS)
        if kind is BuiltinMethodType and isinstance(thing.__self__, ModuleType | None):
            by_content = False  # a function such as `len`, which is not made anew at each look
        likely_new = place.fresh and (isinstance(thing, tuple) or hasattr(kind, "__array__"))
        if by_content or likely_new or self._is_replaced(thing, place):
            name = guards.follow(thing, place)
            place = place._replace(fresh=place.fresh or not by_content)
        else:
            name, place = guards.pin(thing, place), place._replace(fresh=False)
        copy = self._array(thing, name, place) if is_data else self._copy(thing, name, place)
        return self.remember(thing, name, copy)

    def _is_replaced(self, thing: object, place: Place) -> bool:
        """Whether another object was here before, and `thing` can be followed: all that matters
        about it is read through it, and so guarded."""
        if isinstance(thing, type | ModuleType | np.ufunc | enum.Enum):
            return False
        if not self.has_changed(place, id(thing)):
            return False
        if isinstance(thing, FunctionType):
            module = thing.__globals__.get("__name__")
            return not (hasattr(thing, "operation") or known.is_stable(module))
        return isinstance(thing, (tuple, slice, Tensor, *GENERATORS)) or can_copy(type(thing))

    def _number(self, number: float, place: Place) -> float | Traced:
        guards, is_finite = self.guards, number - number == 0
        copy: float | Traced = number
        if self.has_changed(place, repr(number) if is_finite else id(number)):
            name = guards.follow(number, place)
            copy = self.input(number, name, place.path)
        else:
            name = guards.name(number)
            if place.code is not None:
                equal = f" or repr({place.code}) == {repr(number)!r}"
                guards.require(f"{place.code} is {name}{equal * is_finite}")
        # People write `fill is np.nan` and `rate is DEFAULT`, so which float it is may count too.
        is_object = type(number) is float and USES_IS in self.earlier
        return self.remember(number, name, copy) if is_object else copy

    def _array(self, array: Array, name: str, place: Place) -> Traced | Opaque:
        if array.dtype.kind not in "fiub" or not array.dtype.isnative:
            return Opaque(self.trace, array, f"{place.path}, an array of {array.dtype}")
        self.arrays.append(self.input(array, name, place.path))
        return self.arrays[-1]

    def _copy(self, thing: Any, name: str, place: Place) -> object:
        kind, part = type(thing), functools.partial(self.attribute, thing, name, place)
        if kind is Tensor:
            return self.shadows.add(thing, name, place)
        if kind in CONTAINERS or is_plain_tuple(kind):
            return copy_container(self, thing, name, place)
        if kind is slice:
            return slice(part("start"), part("stop"), part("step"))
        if kind is FunctionType:
            return copy_function(self, thing, name, place)
        if kind in _METHODS and type(thing.__self__) in GENERATORS:
            self.guards.require(f"{name}.__name__ == {thing.__name__!r}")
            return getattr(part("__self__"), thing.__name__)
        if kind is MethodType:
            return MethodType(part("__func__"), part("__self__"))
        if kind is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        if kind is ModuleType:
            return ModuleCopy(self, thing)
        if kind in GENERATORS:
            self.generators.append(Generator(self, thing, name, place.path, self.generators))
            return self.generators[-1]
        if known.is_compiled(thing):
            return Redirect(self.trace, thing, part("__wrapped__"))
        if (instead := self._library_callable(thing)) is not None:
            if kind is BuiltinMethodType and name in self.guards.read:
                self.guards.require_equal(name, thing)
            return instead
        return copy_object(self, thing, name, place)

    def _library_callable(self, thing: object) -> object:
        if not callable(thing) or type(thing).__hash__ is None or can_copy(type(thing)):
            return None
        if isinstance(ufunc := getattr(thing, "__self__", thing), np.ufunc):
            return thing if known.is_pure_array_function(ufunc) else None
        return for_callable(self, thing)
