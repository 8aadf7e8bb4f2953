"""Copying the user's code, with all that it reaches, so that the copy can have other constants."""

import functools
import inspect
import os
import sys
from abc import ABCMeta
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..core.packages import ROOT
from ..nn import Module

LONGEST = 100  # a longer container holds data, and is shared with the copy
_LIBRARIES = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(np.__file__)))


def _is_users(x: FunctionType | type) -> bool:
    root = str(getattr(x, "__module__", ROOT)).partition(".")[0]
    file = getattr(sys.modules.get(root), "__file__", None) or ""
    is_library = root in (ROOT, *sys.stdlib_module_names) or file.startswith(_LIBRARIES)
    return root == "__main__" or not is_library


class _Globals(dict[str, object]):
    """They are copied when they are first read, since a module holds much else."""

    read: Callable[[str], object]

    def __missing__(self, name: str) -> object:
        return self.setdefault(name, self.read(name))


class Copier:
    """`change(x, place)` gives what stands for each number, array or library function `x`.

    `place` tells apart equal numbers that are held in different places.
    """

    def __init__(self, change: Callable[[Any, Hashable], object]) -> None:
        self.change, self.made = change, dict[int, Any]()

    def __call__(self, x: Any, place: Hashable = None) -> Any:
        kind = type(x)
        if id(x) in self.made:
            return self.made[id(x)]
        if kind is tuple and len(x) <= LONGEST:
            return tuple(self(part, (place, k)) for k, part in enumerate(x))
        if kind in (list, dict) and len(x) <= LONGEST:
            self.made[id(x)] = twin = x.copy()
            for key, part in list(x.items() if kind is dict else enumerate(x)):
                twin[key] = self(part, (id(x), key))
        elif kind is FunctionType and _is_users(inspect.unwrap(x)):
            twin = self.function(x)
        elif kind is CodeType:
            constants = [self(part, (id(x), k)) for k, part in enumerate(x.co_consts)]
            twin = x.replace(co_consts=tuple(constants))
        elif kind is MethodType:
            twin = MethodType(self(x.__func__), self(x.__self__))
        elif kind in (staticmethod, classmethod):
            twin = kind(self(x.__func__))
        elif kind is functools.partial:
            twin = kind(self(x.func), *self(x.args, id(x)), **self(x.keywords))
        # Classes may be listed by a hook for new subclasses, or looked up by name, as in `ag.load`.
        elif kind in (type, ABCMeta) and _is_plain(x) and not _has_hook(x):
            self.made[id(x)] = twin = kind(f"copy of {x.__name__}", self(x.__bases__), {})
            for name in vars(x).keys() - {"__dict__", "__weakref__", "__del__", "_abc_impl"}:
                setattr(twin, name, self(vars(x)[name], (id(x), name)))
        # A copy's `__del__` would close or delete what the original still uses.
        elif _is_plain(kind) and not hasattr(self(kind), "__del__"):
            self.made[id(x)] = twin = object.__new__(self(kind))
            object.__setattr__(twin, "__dict__", self(vars(x)))
        elif kind in (ModuleType, SimpleNamespace, np.finfo):
            self.made[id(x)] = twin = ModuleType("copy")
            vars(twin)["__getattr__"] = lambda name: self(getattr(x, name), (id(x), name))
        else:
            twin = (lambda dtype: self(x(dtype))) if x is np.finfo else self.change(x, place)
        return twin

    def function(self, f: Any) -> FunctionType:
        scope = f.__globals__
        names = self.made.setdefault(id(scope), _Globals(__name__=scope.get("__name__")))
        names.read = lambda name: self(scope[name], (id(scope), name))
        pairs = [(self.made.setdefault(id(c), CellType()), c) for c in f.__closure__ or ()]
        cells = tuple(new for new, _ in pairs)
        self.made[id(f)] = twin = FunctionType(self(f.__code__), names, None, None, cells)
        twin.__defaults__ = self(f.__defaults__, id(f))
        twin.__kwdefaults__ = self(f.__kwdefaults__)
        for new, old in pairs:
            with suppress(ValueError):  # the cell is empty
                new.cell_contents = self(old.cell_contents, id(old))
        return twin


def _has_hook(kind: type) -> bool:
    """Module's own hook only checks a new class, and keeps no note of it."""
    return any("__init_subclass__" in vars(x) for x in kind.__mro__[:-1] if x is not Module)


def _is_plain(kind: Any) -> bool:
    """Whether it is a class of the user's whose instances are no more than their `__dict__`."""
    return _is_users(kind) and kind.__new__ is object.__new__ and not getattr(kind, "__slots__", ())
