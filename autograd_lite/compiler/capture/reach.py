"""Code that is called as it is sees the real objects, while the step changes only their copies.

The two agree as long as neither changes something that the other goes on to read.
"""

import gc
import inspect
import operator
import re
import sys
import zlib
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from . import writes
from .bytecode import names_in
from .foreign import Foreign
from .generators import GENERATORS
from .guards import title_of
from .memory import owner_of
from .mirror import Mirror
from .placeholders import Opaque
from .refusals import is_installed
from .shadow import Shadows

_UNCHANGING = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, ModuleType)


def _is_users(module: object) -> bool:
    name = getattr(module, "__name__", "")
    return name not in sys.builtin_module_names and not is_installed(
        getattr(module, "__file__", None) or ""
    )


def _is_users_function(f: FunctionType) -> bool:
    has_module = "__name__" in f.__globals__  # unlike the functions that libraries make from text
    return has_module and not is_installed(f.__code__.co_filename)


def _parts(thing: Any) -> list[object]:
    if isinstance(thing, FunctionType):
        return [*(thing.__closure__ or ()), thing.__defaults__, thing.__kwdefaults__, vars(thing)]
    if isinstance(thing, type):
        is_users = _is_users(sys.modules.get(thing.__module__))
        return [*vars(thing).values(), *thing.__bases__] if is_users else []
    if isinstance(thing, (Tensor, np.ndarray, *GENERATORS)) or inspect.isframe(thing):
        return []
    if type(own := getattr(thing, "__dict__", None)) is dict:  # which also makes `gc` list it
        return [*gc.get_referents(thing), *own.values()]
    return gc.get_referents(thing)


class Reach:
    """All that some code can get at, from the object that it starts with."""

    def __init__(self, start: object) -> None:
        self.objects: dict[int, Any] = {}
        self.variables: list[tuple[dict[str, object], str]] = []  # globals: a module's, and a name
        self.has_users_code, waiting = False, [start]
        while waiting:
            thing = waiting.pop()
            thing = owner_of(thing) if isinstance(thing, np.ndarray) else thing
            if not isinstance(thing, _UNCHANGING) and id(thing) not in self.objects:
                self.objects[id(thing)] = thing
                waiting += _parts(thing)
                if isinstance(thing, FunctionType) and _is_users_function(thing):
                    waiting += self._globals(thing)
                    self.has_users_code = True
        self.generators = [x for x in self.objects.values() if type(x) in GENERATORS]
        self._contents = {key: _contents(x) for key, x in self.objects.items()}
        self._values = [scope.get(name) for scope, name in self.variables]

    def _globals(self, f: FunctionType) -> Iterator[object]:
        names, scopes = sorted(names_in(f.__code__)), [f.__globals__]
        for scope in scopes:
            for name in names:
                self.variables.append((scope, name))
                yield (thing := scope.get(name))
                is_new = isinstance(thing, ModuleType) and all(vars(thing) is not x for x in scopes)
                if is_new and _is_users(thing):
                    scopes.append(vars(thing))

    def changed_objects(self) -> Iterator[object]:
        for key, thing in self.objects.items():
            now, then = _contents(thing), self._contents[key]
            is_same = operator.eq if isinstance(thing, np.ndarray) else operator.is_
            if len(now) != len(then) or not all(map(is_same, now, then)):
                yield thing

    def changed_variables(self) -> Iterator[tuple[dict[str, object], str]]:
        pairs = zip(self.variables, self._values, strict=True)
        return ((scope, name) for (scope, name), then in pairs if scope.get(name) is not then)


def _contents(thing: Any) -> list[object]:
    if isinstance(thing, np.ndarray) and thing.flags.writeable and thing.dtype.kind in "fiub":
        return [zlib.crc32(thing.ravel("K").data)]
    return _parts(thing)


def refuse_stale(mirror: Mirror, shadows: Shadows, title: str, reaches: list[Reach]) -> None:
    """End the dry run if a call could read what the step has changed, as yet only in a copy."""
    guards = mirror.guards
    changed = {id(x): path for x, path in shadows.being_written()}
    for start in writes.written(mirror):
        changed[id(owner_of(guards.value(guards.variables[start])))] = start.name
    stores = [store for watcher in mirror.watchers for store in watcher()]
    for target, value, path in stores:
        # The code of a place starts with the variable that holds its object, as in `_r3.count`.
        code = (
            re.split(r"\W", target)[0]
            if isinstance(target, str)
            else mirror.originals[id(value[0])]
        )
        changed[id(guards.value(code))] = path
    paths = {store.path for store in stores}
    for reach in reaches:
        stale = [path for key, path in changed.items() if key in reach.objects]
        stale += [name for scope, name in reach.variables if id(scope) in changed and name in paths]
        for path in stale:
            reason = f"it changes {title_of(path)} before {title} may read it"
            mirror.trace.refuse(reason, "Pass that to it as an argument, or change it afterwards.")


def refuse_shared_changes(mirror: Mirror, primitives: dict[Reach, str]) -> None:
    """End the dry run if a primitive has changed something that the step reads too."""
    for reach, title in primitives.items():
        paths = {
            id(owner_of(x) if isinstance(x, np.ndarray) else x): mirror.paths.get(
                id(x), "a variable"
            )
            for x in mirror.real_of.values()
            if type(mirror.copies[id(x)][0]) not in (Foreign, Opaque)
        }
        shared = [paths[id(x)] for x in reach.changed_objects() if id(x) in paths]
        shared += [
            k for scope, k in reach.changed_variables() if k in mirror.namespaces.get(id(scope), ())
        ]
        for path in shared:
            reason = f"{title} changes {title_of(path)}, which the rest of the function uses"
            mirror.trace.refuse(reason, "Have the primitive return that instead.", path)
