"""The classes and functions that a file may name. A name is looked up here, never imported."""

import dataclasses
import sys
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import nn
from ..core.graph import T
from ..core.packages import SAVED, SAVED_ON_DEMAND
from .container import LoadError

_UFUNCS = {f"np.{name}": f for name, f in vars(np).items() if isinstance(f, np.ufunc)}
FUNCTIONS = _UFUNCS | {f"nn.{name}": getattr(nn, name) for name in nn.__all__ if name.islower()}


class Savable:
    """The base of models, and of other objects of your own that `ag.save` may store.

    An object with `get_params` is made again from its settings. Its other attributes, as
    `__getstate__` gives them, are stored as data.
    """

    def rebuild(self) -> nn.Module | None:
        """A network like `network_`, made by the class's own code; None if there is no such code.

        The file then holds only the network's values, so it may contain any function. `load`
        calls this once the attributes that do not refer to the network are back.
        """
        return None


def add_package(name: str) -> None:
    """Let files name the classes of a package of ours that may not import the core."""
    SAVED.add(name)


def attributes_of(thing: object) -> dict[str, object]:
    """What pickling would keep of `thing`, without what it can work out again."""
    state = thing.__getstate__() or {}
    if not isinstance(state, dict):
        raise TypeError(f"A {type(thing).__name__} must keep its attributes in __dict__.")
    kind = type(thing)
    return {k: x for k, x in state.items() if not isinstance(getattr(kind, k, 0), cached_property)}


def is_record(kind: type) -> bool:
    """Whether `kind` is one of the library's dataclasses or named tuples."""
    has_fields = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return has_fields and _is_ours(kind) and not issubclass(kind, Savable)


def name_of(kind: type) -> str:
    """Our classes go by their bare names, so they can move. A user's has its module in front."""
    return kind.__name__ if _is_ours(kind) else f"{kind.__module__}:{kind.__qualname__}"


def find_record(name: str) -> type:
    """The library's dataclass or named tuple called `name`."""
    _load_library()
    for home, module in list(sys.modules.items()):
        kind = vars(module).get(name) if home.startswith(tuple(SAVED)) else None
        if isinstance(kind, type) and is_record(kind):
            return kind
    raise _unknown(name)


def find_class(name: str, base: type[T]) -> type[T]:
    """The subclass of `base` called `name`, among those that the program has defined."""
    _load_library()
    kinds = list(dict.fromkeys(_subclasses(base)))
    found = [kind for kind in kinds if name_of(kind) == name]
    home, _, own_name = name.rpartition(":")
    if home and not found:  # a script's classes are in __main__ only while it is the one running
        alike = [kind for kind in kinds if kind.__qualname__ == own_name and not _is_ours(kind)]
        found = [kind for kind in alike if "__main__" in (home, kind.__module__)]
    if len({kind.__module__ for kind in found}) != 1:
        raise _unknown(name)
    # A notebook's cell may have defined the class several times.
    current = getattr(sys.modules.get(found[0].__module__), "__dict__", {}).get(own_name)
    return current if current in found else found[-1]


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith(tuple(SAVED))


def _load_library() -> None:
    for load in SAVED_ON_DEMAND:
        load()


def _subclasses(base: type[T]) -> Iterator[type[T]]:
    yield base
    yield from (kind for child in base.__subclasses__() for kind in _subclasses(child))


def _unknown(name: str) -> LoadError:
    home, _, own_name = name.rpartition(":")
    if not home:
        return LoadError(f"It holds a {name}, which this release lacks. Upgrade autograd_lite.")
    return LoadError(
        f"It holds a {own_name} from the module {home}, and loading imports nothing.\n"
        f"Define or import that class first, or write ag.load(path, into={own_name}())."
    )
