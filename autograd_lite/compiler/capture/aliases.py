"""Guards on which of a call's objects are one and the same, or share memory."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from ...core.mutation.views import root_of
from ...core.tensor import Tensor, values_of
from .mirror import Mirror
from .traced import Traced, real


def guard_identities(mirror: Mirror, stores: bool) -> None:
    """If `f(a, b)` was traced with two objects, `f(a, a)` needs another trace: `a is b` was false,
    and a write to `a` did not show in `b`. Objects that were one already have a guard."""
    guards = mirror.guards
    groups: dict[object, list[tuple[str, object]]] = collections.defaultdict(list)
    for key, thing in mirror.real_of.items():
        kind = (thing.shape, thing.dtype) if isinstance(thing, np.ndarray) else type(thing)
        groups[kind].append((mirror.originals[key], thing))
    if stores:  # a dict may be what holds the attributes of an object, or a module's globals
        groups[dict] += mirror.attribute_dicts
    for group in groups.values():
        if len({id(thing) for _, thing in group}) < len(group):
            reason = "it reaches one object's attributes both directly and as a dict"
            mirror.trace.refuse(reason, "Use the attributes alone, or a copy of the dict.")
        followed = [code for code, _ in group if code.partition(".")[0] in guards.read]
        pinned = frozenset(id(x) for code, x in group if code.partition(".")[0] not in guards.read)
        ids = ", ".join(f"id({code})" for code in followed)
        if len(followed) == 2:
            guards.require(" is not ".join(followed))
        elif len(followed) > 2:
            guards.require(f"len({{{ids}}}) == {len(followed)}")
        if followed and pinned:
            guards.require(f"{guards.name(pinned.isdisjoint)}(({ids},))")


def any_overlap(results: Sequence[Traced | Tensor]) -> bool:
    """Whether a write to one of these would show in another. A program's outputs never overlap."""
    by_root = collections.defaultdict(list)
    for x in results:
        array = real(values_of(x))
        by_root[id(root_of(x) if isinstance(x, Tensor) else x._bases()[-1])].append(array)
    pairs = (pair for group in by_root.values() for pair in itertools.combinations(group, 2))
    return any(np.shares_memory(a, b) for a, b in pairs)
