"""Tensors that share memory in NumPy's eyes.

No two tensors really share writable memory. A view keeps its root and the hops that lead from the
root to it: it takes them again when the root has changed, and writes.py undoes them for a write.
"""

from __future__ import annotations

import weakref

import numpy as np

from ..graph import Array, Function, Settings, recording, setting
from ..tensor import Tensor
from .drafts import Draft

# (take, put, settings): `take(base, **settings)` makes the view, and `put(base, view, **settings)`
# gives the base that would have this view. A read-only view has no `put`.
Hop = tuple[Function, Function | None, Settings]
Path = tuple["Path | None", Hop]  # the hops before, and the last one


class View:
    """The link from a view to its root."""

    __slots__ = ("path", "records", "root", "seen")
    root: Tensor
    seen: Array  # the root's array when the view was last taken
    path: Path
    records: bool  # False if it was taken under no_grad

    def hops(self) -> list[Hop]:
        hops = []
        path: Path | None = self.path
        while path is not None:
            path, hop = path
            hops.append(hop)
        return hops[::-1]

    def replay(self, x: Array) -> Array:
        for take, _, settings in self.hops():
            x = take(x, **settings)
        return x

    def settle(self, tensor: Tensor) -> None:
        root = self.root
        if root._link is not None and type(root._link) is not Draft:
            root._link.settle(root)
        if root._value is not self.seen:
            with setting(recording, self.records):
                fresh = self.replay(root)
            self.seen = root._value
            tensor._write(fresh._value, fresh._node)


def tied(result: Array, x: Array, hop: Hop) -> Array:
    """`result`, which `hop` has made from `x`, as a view of `x`."""
    if type(result) is Tensor and isinstance(result._value, np.ndarray):
        above, link = x._link, View()
        if type(above) is View:
            link.root, link.path = above.root, (above.path, hop)
            link.records = above.records and recording.get()
        elif isinstance(x._value, np.ndarray):
            link.root, link.path, link.records = x, (None, hop), recording.get()
        else:
            return result
        link.seen, result._link = link.root._value, link
    return result


def view(x: Array, take: Function, put: Function | None, **settings: object) -> Array:
    """`take(x, **settings)`, as a view of `x`."""
    return tied(take(x, **settings), x, (take, put, settings))


def is_view(take: Function, x: Array, settings: Settings) -> bool:
    """For reshape and ravel, where NumPy makes a view only if the layout in memory allows it."""
    layout = layout_of(x)
    return layout.flags.c_contiguous or np.may_share_memory(take(layout, **settings), layout)


def layout_of(x: Array) -> Array:
    """An array that lies in memory as `x` would in NumPy."""
    if not isinstance(x, Tensor):
        return x
    value, link = x._current(), x._link
    if type(link) is View and not np.may_share_memory(value, link.seen):
        # It was copied out of a draft, and so laid out anew.
        return link.replay(np.empty_like(link.seen))
    return value


def root_of(x: Tensor) -> Tensor:
    """The tensor that `x` is a view of, or else `x`."""
    return x._link.root if type(x._link) is View else x


def on_draft(x: Tensor, index: tuple[object, ...]) -> tuple[Tensor, tuple[object, ...]]:
    """For a line of `A.T` while `A` is being filled: `A`, and the line's index there. Otherwise
    each read or write would take the whole transpose anew."""
    link = x._link
    if type(link) is View and type(link.root._link) is Draft and link.records:
        above, (_, _, settings) = link.path
        whole = (*index, *[slice(None)] * (x.ndim - len(index)))
        kinds = list(map(type, whole))
        is_line = len(whole) == x.ndim <= kinds.count(int) + min(kinds.count(slice), 1)
        if above is None and "axes" in settings and is_line:
            return link.root, tuple(whole[settings["axes"].index(k)] for k in range(x.ndim))
    return x, index


def is_hop_from(x: Tensor, view: object, hop: tuple[Function, Settings]) -> bool:
    """Whether `view` is what this `take` and these settings make of `x`, gradient and all."""
    if type(view) is not Tensor or type(link := view._link) is not View or not link.records:
        return False
    above, (take, _, settings) = link.path
    is_from_x = above is (x._link.path if type(x._link) is View else None)
    return is_from_x and link.root is root_of(x) and (take, settings) == hop


def untie(x: Tensor) -> None:
    """Make a view stand by itself."""
    if type(x._link) is View:
        x._link = None


def owner_of(x: Tensor) -> Tensor:
    """The root of `x`, if anything else still holds that. Otherwise `x`, untied."""
    if type(link := x._link) is not View:
        return x
    x._current()
    root = weakref.ref(link.root)
    del link.root
    if (owner := root()) is None:
        x._link = None
        return x
    link.root = owner
    return owner
