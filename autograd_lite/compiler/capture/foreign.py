"""The dry run's copy of a function or an object of SciPy's or pandas'."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterator
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NoReturn, Protocol

import numpy as np

from ...core.graph import Function, Settings
from ...core.standin import StandIn
from ...core.tensor import Tensor
from ..program import INPUT, Arguments, Value
from . import known
from .placeholders import Opaque
from .refusals import UNKNOWN, fix_for
from .traced import ON_NUMBERS, as_now
from .tracer import Trace

CALLBACKS = (FunctionType, MethodType, partial)
_ITERATORS = {"items", "iterrows", "itertuples"}
_NAMES = {"__doc__", "__module__", "__name__", "__qualname__"}


class Caller(Protocol):
    """What makes and records the calls: the Outside of outside.py."""

    trace: Trace

    def call(self, title: str, f: Function, args: Arguments, kw: Settings, /) -> Any: ...
    def call_once(self, title: str, f: Function, args: Arguments, kw: Settings, /) -> Any: ...


def _operate(function: Function, *operands: Any) -> object:
    foreign = next(x for x in operands if type(x) is Foreign)
    # SciPy converts a constant on its right, where pandas leaves the operation to the tensor.
    is_scipys = foreign is operands[0] and known.home_of(foreign._example).startswith("scipy")
    if any(isinstance(x, Tensor) and (x.requires_grad or not is_scipys) for x in operands):
        return NotImplemented
    return foreign._call(function, *operands)


def _asking(function: Function) -> Function:
    return lambda self, *args: self._call(function, self, *args)


def _call_method(thing: object, name: str, /, *args: object, **settings: object) -> object:
    result = getattr(thing, name)(*args, **settings)
    return list(result) if name in _ITERATORS else result


_OPERATORS: dict[object, Function] = {k: partial(_operate, f) for k, f in ON_NUMBERS.items()}


class Foreign(StandIn):
    """Each use of it is a call on the real object, which every run makes again."""

    __slots__ = ("_outside", "_recorded", "_title")
    __array_priority__ = 200
    _functions = _OPERATORS
    _outside: Caller
    _recorded: Value
    _title: str

    def __init__(self, outside: Caller, value: Value, example: object, title: str) -> None:
        slots = {"_outside": outside, "_recorded": value, "_example": example, "_title": title}
        for slot, x in slots.items():
            object.__setattr__(self, slot, x)

    def _call(self, function: Function, /, *args: object, **settings: object) -> Any:
        return self._outside.call(self._title, function, args, settings)

    def _refuse(self, *args: object, **settings: object) -> NoReturn:
        fix = "Use .to_numpy() or .toarray(), and go on with that array; or do it outside."
        self._outside.trace.refuse(f"it changes {self._title}, or needs the real object", fix)

    def __getattribute__(self, name: str) -> Any:
        if name in _NAMES:
            return getattr(self._example, name)
        if name.startswith("_"):
            return object.__getattribute__(self, name)
        title = f"{self._title}.{name}"
        if not hasattr(self._example, name):
            self._call(hasattr, self, name)  # later runs then check that it is still absent
            raise AttributeError(name)
        if not inspect.isroutine(getattr(self._example, name)):
            return self._outside.call(title, getattr, (self, name), {})
        if name not in known.PURE_METHODS:
            return Opaque(self._outside.trace, _call_method, title)

        def method(*args: object, **settings: object) -> object:
            result = self._outside.call(title, _call_method, (self, name, *args), settings)
            return iter(result) if name in _ITERATORS else result

        return method

    def __call__(self, /, *args: object, **settings: object) -> object:
        if not known.is_pure_to_call(self._example):
            fix = fix_for(self._example, self._title)
            self._outside.trace.refuse(f"it calls {self._title}, {UNKNOWN}", fix)
        is_fixed = self._recorded.function is INPUT and known.is_stateless(self._example)
        if is_fixed and any(type(x) in CALLBACKS for x in (*args, *settings.values())):
            return self._outside.call_once(self._title, self._example, args, settings)
        return self._outside.call(self._title, self, args, settings)

    def __iter__(self) -> Iterator[object]:
        if isinstance(self._example, Iterator):  # which this would use up
            self._refuse()
        return iter(self._call(list, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if type(array := self._call(np.array, self)) is Foreign:  # it holds no numbers
            self._refuse()
        return np.array(as_now(array), dtype)

    def __array_ufunc__(self, f: np.ufunc, method: str, *args: object, **kw: object) -> Any:
        if method == "at" or not known.is_pure_array_function(f):
            self._refuse()
        if any(isinstance(x, Tensor) for x in args):
            return NotImplemented
        return self._call(f if method == "__call__" else getattr(f, method), *args, **kw)

    def __array_function__(self, f: Function, kinds: object, args: Arguments, kw: Settings) -> Any:
        if any(isinstance(x, Tensor) for x in args):
            return NotImplemented
        if not known.only_reads(f):
            self._refuse()
        return self._call(f, *args, **kw)

    __len__, __bool__, __getitem__ = _asking(len), _asking(bool), _asking(operator.getitem)
    __contains__ = _asking(operator.contains)
    __setattr__ = __setitem__ = __delattr__ = __delitem__ = _in_place = _refuse
    __repr__ = __str__ = __format__ = __float__ = __int__ = _refuse
    __hash__ = __index__ = _refuse
