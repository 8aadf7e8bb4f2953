"""Helpers: the plain objects in which a module may keep state, and how to get at what they hold."""

import abc
import collections
import contextlib
import dataclasses
import functools
import inspect
import os
import sys
import types
import typing
from collections.abc import Iterable, Iterator, MutableMapping

import numpy as np

_PLAIN_BASES = (object, abc.ABC, typing.Generic, typing.Protocol, types.SimpleNamespace)
_WRITTEN_IN_C = 1 << 8  # among a class's flags
_PYTHONS_OWN = os.path.dirname(os.path.dirname(collections.__file__)) + os.sep


@functools.lru_cache(1024)
def packages_of(kind: type) -> frozenset[str] | None:
    """The installed packages that this class comes from, which is none for the program's own.

    None if it is never a helper, being Python's, NumPy's or ours: a lock, an optimizer, a model.
    """
    packages = set()
    for base in kind.__mro__:
        home = str(base.__module__)
        if base in (*_PLAIN_BASES, collections.deque) or home == "collections.abc":
            continue
        package = home.partition(".")[0]
        if package == "autograd_lite" and base.__name__ == "Savable":
            continue
        if package == "autograd_lite" or base.__flags__ & _WRITTEN_IN_C:
            return None
        if home == "__main__" or dataclasses.is_dataclass(base):
            continue
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        if "site-packages" in file or "dist-packages" in file:
            packages.add(package)
        elif file.startswith(_PYTHONS_OWN) or package in sys.builtin_module_names:
            return None
    return None if kind is object else frozenset(packages)


def may_be_helper(thing: object) -> bool:
    kind: type = type(thing)
    if kind is np.ndarray:
        return typing.cast(np.ndarray, thing).dtype.kind == "O"
    return packages_of(kind) is not None


@functools.lru_cache(1024)
def is_dataset(kind: type) -> bool:
    """Whether it has a length and items, and no other use, as PyTorch's datasets do."""
    names = {name for name in dir(kind) if callable(getattr(kind, name, None))}
    has_more = names & {"__call__", "__setitem__"} or any(name[0] != "_" for name in names)
    return names >= {"__len__", "__getitem__"} and not has_more


def code_of(things: Iterable[object]) -> list[types.CodeType]:
    """The user's methods of these objects, but for those that only make one."""
    methods = [
        inspect.unwrap(getattr(method, "fget", method))
        for base in {base for thing in things for base in type(thing).__mro__}
        if not base.__module__.startswith("autograd_lite.")
        for name, method in vars(base).items()
        if name not in ("__init__", "__post_init__", "__setstate__")
    ]
    codes = [f.__code__ for f in methods if isinstance(f, types.FunctionType)]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    # A dataclass's own __eq__ and __repr__ name every field.
    return [code for code in codes if code.co_name not in ("__eq__", "__hash__", "__repr__")]


@functools.lru_cache(1024)
def _slots(kind: type) -> dict[str, types.MemberDescriptorType]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType) and name != "__dict__"
    }


class Attributes(MutableMapping[str, object]):
    """Like `vars(helper)`, with its slots. It writes to a frozen dataclass too."""

    def __init__(self, helper: object) -> None:
        kind: type = type(helper)
        self.helper, self.slots = helper, _slots(kind)
        self.others: dict[str, object] = vars(helper) if kind.__dictoffset__ else {}

    def __getitem__(self, name: str) -> object:
        if name in self.slots:
            with contextlib.suppress(AttributeError):  # a slot may be empty
                return self.slots[name].__get__(self.helper)
        return self.others[name]

    def __setitem__(self, name: str, value: object) -> None:
        if name in self.slots:
            self.slots[name].__set__(self.helper, value)
        else:
            self.others[name] = value

    def __delitem__(self, name: str) -> None:
        if name in self.slots:
            self.slots[name].__delete__(self.helper)
        else:
            del self.others[name]

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in self.slots if name in self] + list(self.others))

    def __len__(self) -> int:
        return sum(1 for _ in self)
