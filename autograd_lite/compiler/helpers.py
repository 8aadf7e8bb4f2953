"""A dry run's answer to which tensors and modules a module keeps in its helpers.

To walk through copies of the helpers would guard all that they hold, so a config's growing log, or
a deque, would stop `parameters()` from compiling. The real module is asked instead, at each run.
"""

import re

import numpy as np

from ..core.tensor import Tensor
from ..nn import module as walk
from ..nn.helpers import packages_of
from .guards import Place
from .mirror import Mirror


def _parts_in_helpers(copy: walk.Module, found: list[walk.Member]) -> dict[str, object]:
    mirror: Mirror = type(copy)._copy_classes.mirror  # type: ignore[attr-defined]
    held = {
        path: mirror.real_of.get(id(x))
        for path, _, _, x in found
        if _may_be_helper(mirror.real_of.get(id(x), x), mirror)
    }
    if not held:
        return {}
    real = mirror.real_of.get(id(copy))
    members = walk.direct_members(real) if real is not None else []
    now = {path: x for path, _, _, x in members}
    if any(x is None or x is not now.get(path) for path, x in held.items()):
        mirror.trace.refuse("it gives a module a helper, and then looks for its parameters")
    _require_same_parts(mirror, walk.helpers_among(members))
    name = mirror.originals[id(copy)]
    place = Place(f"{mirror.guards.name(_ask)}({name})", f"{type(real).__name__}'s helpers")
    return mirror(_ask(real), place)


def _may_be_helper(thing: object, mirror: Mirror) -> bool:
    kind = mirror.classes.real.get(type(thing), type(thing))
    if isinstance(thing, np.ndarray) and kind is np.ndarray:
        return thing.dtype.kind == "O"
    return packages_of(kind) is not None


def _ask(module: object) -> dict[str, object]:
    return walk.parts_in_helpers(module, walk.direct_members(module))


def _require_same_parts(mirror: Mirror, helpers: list[walk.Helper]) -> None:
    """The real helpers lack what the dry run has stored so far, so that must be no part."""
    inside = {id(x) for helper in helpers for x in helper.holders}
    names = {mirror.originals[key] for key, real in mirror.real_of.items() if id(real) in inside}
    for code, x in (store for watcher in mirror.watchers for store in watcher()):
        is_value = isinstance(x, int | float | np.ndarray | np.generic | Tensor)
        if names.intersection(re.findall(r"\w+", code)) and (not is_value or walk.is_own_tensor(x)):
            mirror.trace.refuse("it changes a module's helper, and then looks for its parameters")


# The mirror makes its copy of a function that has a `definition` by calling that.
walk.parts_in_helpers.definition = (lambda: _parts_in_helpers,)  # type: ignore[attr-defined]
