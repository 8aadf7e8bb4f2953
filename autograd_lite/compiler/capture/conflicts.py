"""Code that is called as it is sees the real objects, while the step changes only their copies.

The two agree as long as neither changes something that the other goes on to read.
"""

import random
import re
import sys
from collections import deque
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ...core.graph import setting
from ...transforms.effects import Reach, dry_run_under_way
from . import writes
from .foreign import Foreign
from .guards import title_of
from .memory import overlaps_none, owner_of
from .placeholders import Opaque
from .refusals import is_installed
from .shadow import Shadows
from .undo import RANDOM, Group, Variable

_CHANGING = (list, dict, set, deque, CellType, *RANDOM)


class Surroundings(Reach):
    """What a real function or object can get at. The code of libraries is not looked into."""

    def __init__(self, thing: object) -> None:
        with setting(dry_run_under_way, None):
            super().__init__(thing, random.random)
        self.arrays = [x for x in self.found if issubclass(type(x), np.ndarray)]
        functions = (x for x in self.found if type(x) is FunctionType)
        self.has_users_code = not all(self.trusts(f.__globals__.get("__name__")) for f in functions)
        self.changeable = Group(Variable(*pair) for pair in self.variables)
        self.changeable += filter(self._is_changeable, self.found)

    def _is_changeable(self, x: Any) -> bool:
        if isinstance(x, np.ndarray):
            return type(x) is np.ndarray and x.flags.writeable and x.dtype.kind in "fiubc"
        kind = x if isinstance(x, type) else type(x)
        has_members = kind is x or hasattr(kind, "__slots__")  # a `__dict__` is found by itself
        return isinstance(x, _CHANGING) or (has_members and not self.trusts(kind.__module__))

    def trusts(self, module: object) -> bool:
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return module in (None, *sys.builtin_module_names) or is_installed(file)

    def _has_seen_enough(self) -> bool:
        return False


def refuse_stale(shadows: Shadows, title: str, reach: Surroundings) -> None:
    """End the dry run if a call could read what the step has changed, as yet only in a copy."""
    mirror, guards = shadows.mirror, shadows.mirror.guards
    changed = {id(x): path for x, path in shadows.being_written("grad" in reach.words)}
    stores = mirror.stores()
    for target, value, path in stores:
        # A place's code starts with the variable that holds its object, as in `_r3.count`.
        code = target if isinstance(target, str) else mirror.originals[id(value[0])]
        changed[id(guards.value(re.split(r"\W", code)[0]))] = path
    found = {id(x) for x in (*reach.found, *map(owner_of, reach.arrays))}
    stale = [path for key, path in changed.items() if key in found]
    paths = {store.path for store in stores}
    stale += [name for scope, name in reach.variables if id(scope) in changed and name in paths]
    for start in writes.written(mirror) if reach.arrays else ():
        arrays = f"{guards.variables[start]}, *{guards.name(reach.arrays)}"
        stale += [] if guards.expect(f"{guards.name(overlaps_none)}({arrays})") else [start.name]
    for path in stale:
        reason = f"it changes {title_of(path)} before {title} may read it"
        mirror.trace.refuse(reason, "Pass that to it as an argument, or change it afterwards.")


def used_by_step(shadows: Shadows, things: Group) -> dict[int, str]:
    """Those of `things` that the traced code has read too: their ids, with their paths."""
    mirror, paths = shadows.mirror, {}
    for x in mirror.real_of.values():
        if type(mirror.copies[id(x)][0]) not in (Foreign, Opaque):
            holder = owner_of(x) if isinstance(x, np.ndarray) else getattr(x, "__dict__", x)
            paths[id(x)] = paths[id(holder)] = mirror.paths.get(id(x), "a nonlocal variable")
    for x in things:
        if type(x) is Variable and x.name in mirror.namespaces.get(id(x.scope), ()):
            paths[id(x)] = x.name
        elif isinstance(x, np.ndarray) and id(owner_of(x)) in paths:
            paths[id(x)] = paths[id(owner_of(x))]
    return {id(x): paths[id(x)] for x in things if id(x) in paths}
