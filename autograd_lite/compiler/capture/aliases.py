"""Guards on which of a call's objects are one and the same, or share memory."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from ...core.graph import Array
from ...core.mutation.loans import Loan
from ...core.mutation.views import View
from ...core.tensor import Tensor
from .mirror import Mirror
from .traced import Traced


def guard_identities(mirror: Mirror, stores: bool) -> None:
    """Objects that were two in the dry run must be two again: `is` asks no stand-in, and a
    write to one was not seen through the other. Those that were one already have a guard."""
    guards = mirror.guards
    groups: dict[object, list[tuple[str, object]]] = collections.defaultdict(list)
    for key, thing in mirror.real_of.items():
        kind = (thing.shape, thing.dtype) if isinstance(thing, np.ndarray) else type(thing)
        groups[kind].append((mirror.originals[key], thing))
    if stores:  # a dict may be what holds the attributes of an object, or a module's globals
        groups[dict] += mirror.attribute_dicts
    for group in groups.values():
        if len({id(thing) for _, thing in group}) < len(group):
            mirror.trace.refuse("it reaches one object's attributes by two routes")
        followed = [code for code, _ in group if code.partition(".")[0] in guards.read]
        pinned = frozenset(id(x) for code, x in group if code.partition(".")[0] not in guards.read)
        ids = ", ".join(f"id({code})" for code in followed)
        if len(followed) == 2:
            guards.require(" is not ".join(followed))
        elif len(followed) > 2:
            guards.require(f"len({{{ids}}}) == {len(followed)}")
        if followed and pinned:
            guards.require(f"{guards.name(pinned.isdisjoint)}(({ids},))")


def guard_memory(mirror: Mirror) -> None:
    """In the dry run, `.data` and `.grad` share memory with no input, so they must not later."""
    guards, shadows = mirror.guards, mirror.shadows
    written = "".join(f", {s._code}" for s in shadows if s._has_changed("_value"))
    arrays = "".join(
        f", {guards.variables[x._recorded]}"
        for x in mirror.arrays
        if x._recorded.kind is np.ndarray
    )
    for shadow in shadows:
        code, checks = shadow._code, []
        if shadow._has_changed("_value") or shadow._lent_data:
            checks.append(f"{code}._link is None or {guards.name(_is_apart)}({code}{arrays})")
        elif written:
            checks.append(f"{code}._link is None or {guards.name(_views_none)}({code}{written})")
        if shadow._lent_gradient is not None and arrays:
            checks.append(f"{guards.name(_overlaps_none)}({code}._grad[0]{arrays})")
        if not all(map(guards.expect, checks)):
            mirror.trace.refuse(f"it reaches the memory of {shadow._place.path} by two names")


def _overlaps_none(array: Array, *others: Array) -> bool:
    return not any(np.may_share_memory(array, other) for other in others)


def _is_apart(tensor: Tensor, *arrays: Array) -> bool:
    return type(tensor._link) is Loan and _overlaps_none(tensor._link.array, *arrays)


def _views_none(tensor: Tensor, *written: Tensor) -> bool:
    return type(tensor._link) is not View or all(tensor._link.root is not x for x in written)


def any_overlap(results: Sequence[Traced | Tensor]) -> bool:
    """Whether a write to one of these would show in another. A program's outputs never overlap."""
    by_root = collections.defaultdict(list)
    for x in results:
        array: Array = x._current() if isinstance(x, Tensor) else x
        if isinstance(x, Tensor):
            root: object = x._link.root if type(x._link) is View else x
        else:
            root = x._bases()[-1]
        by_root[id(root)].append(array._example if type(array) is Traced else array)
    pairs = (pair for group in by_root.values() for pair in itertools.combinations(group, 2))
    return any(np.shares_memory(a, b) for a, b in pairs)
