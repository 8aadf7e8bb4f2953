"""Code that is called as it is sees the real objects, while the step changes only their copies.

The two agree as long as neither changes something that the other goes on to read.
"""

import gc
import inspect
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...core.packages import ROOT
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
from .undo import Variable

_CONTAINING = {"builtins", "collections", "functools", "numpy", "types", ROOT}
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


def _is_a_librarys(thing: object) -> bool:
    """Whether it is an object or a function of another library, whose insides are its own."""
    if isinstance(thing, FunctionType):
        return not (_is_users_function(thing) or str(thing.__module__).startswith(ROOT))
    home = type(thing).__module__.partition(".")[0]
    return home not in _CONTAINING and not _is_users(sys.modules.get(type(thing).__module__))


class Reach:
    """All that some code can get at, from the object that it starts with."""

    def __init__(self, start: object) -> None:
        self.objects: dict[int, Any] = {}
        self.variables: list[Variable] = []
        self.has_users_code = False
        inside_libraries = self._walk([start], stops=True)
        self.users = [x for x in self.objects.values() if not _is_a_librarys(x)]
        self._walk(inside_libraries, stops=False)
        self.generators = [x for x in self.objects.values() if type(x) in GENERATORS]

    def _walk(self, waiting: list[object], stops: bool) -> list[object]:
        beyond: list[object] = []
        while waiting:
            thing = waiting.pop()
            thing = owner_of(thing) if isinstance(thing, np.ndarray) else thing
            if not isinstance(thing, _UNCHANGING) and id(thing) not in self.objects:
                self.objects[id(thing)] = thing
                (beyond if stops and _is_a_librarys(thing) else waiting).extend(_parts(thing))
                if isinstance(thing, FunctionType) and _is_users_function(thing):
                    waiting += self._globals(thing)
                    self.has_users_code = True
        return beyond

    def _globals(self, f: FunctionType) -> Iterator[object]:
        names, scopes = sorted(names_in(f.__code__)), [f.__globals__]
        for scope in scopes:
            for name in names:
                self.variables.append(Variable(scope, name))
                yield (thing := scope.get(name))
                is_new = isinstance(thing, ModuleType) and all(vars(thing) is not x for x in scopes)
                if is_new and _is_users(thing):
                    scopes.append(vars(thing))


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


def refuse_shared_changes(mirror: Mirror, title: str, changed: list[object]) -> None:
    """End the dry run if a primitive has `changed` something that the step reads too."""
    paths = {}
    for x in mirror.real_of.values():
        if type(mirror.copies[id(x)][0]) not in (Foreign, Opaque):
            holder = owner_of(x) if isinstance(x, np.ndarray) else x
            for part in (holder, getattr(x, "__dict__", holder)):
                paths[id(part)] = mirror.paths.get(id(x), "a nonlocal variable")
    for x in changed:
        is_read = type(x) is Variable and x.name in mirror.namespaces.get(id(x.scope), ())
        if is_read or id(x) in paths:
            path = x.name if type(x) is Variable else paths[id(x)]
            reason = f"{title} changes {title_of(path)}, which the rest of the function uses"
            mirror.trace.refuse(reason, "Have the primitive return that instead.", path)
