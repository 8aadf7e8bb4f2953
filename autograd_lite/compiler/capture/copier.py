"""Choosing the kind of copy that each object gets, and the guard that goes with it."""

import enum
import functools
import logging
import sys
import types
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, cast

import numpy as np

from ...core.graph import Array, serials
from ...core.mutation.watched import Watched, watch
from ...core.standin import is_concrete
from ...core.tensor import Tensor
from ...transforms.no_grad import no_grad
from . import known
from .classes import can_copy, copy_object
from .containers import CHANGING, CONTAINERS, copy_container, is_plain_tuple
from .functions import copy_function
from .generators import Generator
from .guards import Place
from .library import for_callable
from .memory import flat_index, layout_in, owner_of
from .mirror import USES_IS, Mirror
from .namespaces import ModuleCopy
from .outside import Outside
from .placeholders import Opaque, Redirect
from .primitives import copy_primitive
from .refusals import NEW_SETTING, NEW_SHAPE
from .shadow import Shadows
from .traced import Traced
from .undo import GENERATORS

_EQUAL_IS_SAME = (str, bytes, range)
_INERT = (bool, type(None), type(...), type(NotImplemented), object, no_grad)
_AS_THEY_ARE = set(map(id, (serials, np.s_, np.index_exp, cast, sys.float_info)))
_ARRAYS = (np.ndarray, np.memmap, Watched)
_METHODS = (MethodType, BuiltinMethodType)


class Copier(Mirror):
    def __init__(self, earlier: dict[str, object], unusual: dict[int, Any]) -> None:
        super().__init__(earlier, unusual)
        self.shadows = Shadows(self)
        self.outside = Outside(self.shadows)
        self.generators: list[Generator] = []

    def __call__(self, thing: Any, place: Place) -> Any:
        kind, guards = type(thing), self.guards
        if kind is int or kind is complex or (kind is float and USES_IS not in self.earlier):
            return self._number(thing, place)
        if kind in _EQUAL_IS_SAME or isinstance(thing, np.dtype):
            if place.code is not None:
                guards.require_equal(guards.follow(thing, place), thing)
                self.trace.hold_fixed(NEW_SETTING, thing, place.path)
            return thing
        is_annotation = kind.__module__ == "typing" and not isinstance(thing, type)
        is_annotation |= kind in (types.GenericAlias, types.UnionType)
        if kind in _INERT or is_annotation or id(thing) in _AS_THEY_ARE:
            guards.pin(thing, place)
            return thing
        if id(thing) in self.copies:
            copy, name = self.copies[id(thing)]
            if place.code is not None:
                guards.require(f"{place.code} is {name}")
            return copy

        self.paths[id(thing)] = place.path
        if kind is float:
            return self._number(thing, place)
        if kind in _ARRAYS and (view := self._as_view(thing, place)) is not None:
            return view
        if kind is np.memmap or kind is Watched:
            self.has_array_subclass, name = True, guards.follow(thing, place)
            plain = np.asarray(thing)
            variable = guards.follow(plain, place._replace(code=f"np.asarray({name})"))
            copy = self._array(plain, variable, place)
            copy = watch(copy, lambda: None) if type(copy) is Traced else copy
            return self.remember(thing, name, copy)
        # An object is either followed, so that another like it will do at the next run, or pinned.
        is_data = is_concrete(thing) or isinstance(thing, np.generic)
        by_content = is_data or kind in (*CHANGING, *_METHODS)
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
            return not (
                hasattr(thing, "operation") or known.is_stable(module) or known.is_foreign(thing)
            )
        is_read_whole = isinstance(thing, (tuple, slice, Tensor, *GENERATORS))
        if known.is_foreign(thing):
            return not known.is_stateless(thing)
        return is_read_whole or can_copy(type(thing))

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

    def _array(self, array: Array, name: str, place: Place) -> object:
        if array.dtype.kind in "USMm":  # labels and dates
            return self.outside.foreign(array, place.title, name)
        if array.dtype.kind not in "fiubc" or not array.dtype.isnative:
            why, fix = f"an array of {array.dtype}", "Turn it into real numbers beforehand."
            return Opaque(self.trace, array, place.path, why, fix)
        traced = self.input(array, name, place.path)
        self.arrays[traced._recorded] = traced
        self.trace.hold_fixed(NEW_SHAPE, (array.shape, array.dtype), place.path)
        return traced

    def _as_view(self, array: Array, place: Place) -> Traced | None:
        """With `W = flat[:6]`, a write to `flat` must show in `W`. So once an attempt has found
        such a pair, `W` is copied as a view of the copy of `flat`, or of a tensor's `.data`."""
        guards, owner = self.guards, owner_of(array)
        lender = self.unusual.get(id(owner))
        if lender is None or array is lender or array.dtype != owner.dtype or not array.size:
            return None
        self.has_array_subclass |= type(array) is not np.ndarray
        name = guards.follow(array, place)
        guards.require(f"type({name}) is {guards.name(type(array))}")
        code = f"{guards.name(owner_of)}({name})"
        if lender is owner:
            whole = self(owner, Place(code, f"{place.path}.base", place.fresh))
        else:
            whole, is_whole = self(lender, Place(None, place.path))._lent_as(code, name)
            if is_whole:
                return self.remember(array, name, whole)
        guards.require_equal(f"{guards.name(layout_in)}({name}, {code})", layout_in(array, owner))
        route = [flat_index(array, owner)]
        view = Traced(self.trace, whole._recorded, array.view(np.ndarray))
        view._take(whole._flat(*route, array.shape))
        view._view_of(whole, route)
        if not array.flags.writeable:
            reason = f"it writes to {place.title}, which is read-only"
            view._on_write = lambda: self.trace.refuse(reason, "Write to a .copy() of it.")
        return self.remember(array, name, view)

    def _copy(self, thing: Any, name: str, place: Place) -> object:
        kind, part = type(thing), functools.partial(self.attribute, thing, name, place)
        if kind is Tensor:
            return self.shadows.add(thing, name, place)
        if kind in CONTAINERS or is_plain_tuple(kind):
            return copy_container(self, thing, name, place)
        if kind is slice:
            return slice(part("start"), part("stop"), part("step"))
        if known.is_foreign(thing):
            if kind is FunctionType and type(inner := vars(thing).get("__wrapped__")) is np.ufunc:
                return inner  # which SCIPY_ARRAY_API=1 has wrapped
            return self.outside.foreign(thing, place.title, name)
        if kind is FunctionType and hasattr(thing, "definition"):
            return copy_primitive(self.outside, thing, place)
        if kind is FunctionType:
            return copy_function(self, thing, name, place)
        owner = thing.__self__ if kind in _METHODS else None
        if type(owner) in GENERATORS or known.is_foreign(owner):
            self.guards.require(f"{name}.__name__ == {thing.__name__!r}")
            return getattr(part("__self__"), thing.__name__)
        if kind is MethodType:
            return MethodType(part("__func__"), part("__self__"))
        if hasattr(kind, "adapts_numpy"):  # autograd_lite.numpy's r_ and c_
            return kind(part("original"))
        if kind is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        if isinstance(thing, logging.Logger):  # it takes a lock the first time that it sees a level
            list(map(thing.isEnabledFor, (logging.DEBUG, logging.INFO, logging.WARNING)))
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
