"""Reading and replacing the elements that an index picks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..careful.scatters import add_in_place
from ..careful.sums import wide
from ..graph import Array, Function
from ..record import operation
from ..standin import all_examples, kernel
from ..sweep import Sparse
from ..table import implements
from ..tensor import Tensor, values_of, wrap
from .drafts import DRAFT_FROM_SIZE, Draft, has_values
from .views import on_draft, tied

Index = tuple[Any, ...]
_FIXED = {int, type(None), type(...)}
_SIMPLE = {slice, *_FIXED}


def as_index(index: Array) -> Index:
    """An index as a tuple, with arrays in place of tensors, lists and the like."""
    if type(index) is not tuple:
        index = (index,)
    return tuple([part if type(part) in _FIXED else _index_part(part) for part in index])


def _index_part(part: Array) -> Array:
    if type(part) is slice:
        if type(part.start) in _FIXED and type(part.stop) in _FIXED and type(part.step) in _FIXED:
            return part
        # A bound that is an array or a tensor could change before backward.
        bounds = map(values_of, (part.start, part.stop, part.step))
        return slice(*(operator.index(x) if isinstance(x, np.ndarray) else x for x in bounds))
    part = values_of(part)
    if isinstance(part, np.ndarray | np.generic | int):
        return part
    array = np.array(part)
    return array.astype(np.intp) if not array.size else array


def is_basic(index: Index) -> bool:
    """Whether NumPy answers this index with a view."""
    for part in index:
        if type(part) not in _SIMPLE and (
            type(part) is bool or not isinstance(part, int | np.integer)
        ):
            return False
    return True


class Scatter(Sparse):
    """A gradient that is zero except at `index`."""

    def __init__(self, g: Array, like: Array, index: Index) -> None:
        self.g, self.like, self.index = g, like, index

    def add_to(self, total: Array | None, own_total: bool, own_g: bool) -> Array:
        if total is None:
            # Assigning touches the new memory once, where adding would touch it twice.
            update = setitem if is_basic(self.index) else add_at
            zeros = np.zeros(self.like.shape, wide(self.like.dtype))
            return updated(update, self.g, zeros, self.index, True)
        return updated(add_at, self.g, total, self.index, own_total)


class Erase(Sparse):
    """A gradient that is `g`, except for zeros at `index`."""

    def __init__(self, g: Array, index: Index) -> None:
        self.g, self.index = g, index

    def add_to(self, total: Array | None, own_total: bool, own_g: bool) -> Array:
        erased = updated(setitem, 0.0, self.g, self.index, own_g)
        return erased if total is None else total + erased


def updated(update: Function, value: Array, base: Array, index: Index, own: bool) -> Array:
    """`base` after `update`, which is setitem or add_at; in place if the caller `own`s it."""
    if not (isinstance(base, Tensor) or isinstance(value, Tensor)):
        return update(value, base, index=index, reuse=own)
    if own and isinstance(base, Tensor):
        update_in_place(update, value, base, index)
        return base
    return update(value, base, index=index)


@operation(
    lambda g, out, x, index: Scatter(g, x, index), rearranges=True, indexes=True, symbol="[]"
)
def _getitem(x: Array, index: Index) -> Array:
    for part in index:
        if type(part) not in _SIMPLE:
            return picked(x, index=index)
    return x[index]


@kernel
def picked(x: Array, index: Index) -> Array:
    """`x[index]`. Unlike the brackets, it lets the arrays in `index` override it too."""
    return x[index]


def read(x: Array, index: Index) -> Array:
    """`x[index]`, not tied to `x` as a view."""
    if not isinstance(x, Tensor) or type(x._link) is not Draft:
        return _getitem(x, index=index)
    piece = x._value[index]
    result = _getitem(wrap(x._link.blank, x._node), index=index)
    result._value = piece.copy("K")
    if result._node is not None:
        result._node.out = result._value
    return result


def _put(base: Array, changed: Array, index: Index) -> Array:
    return setitem(changed, base, index=index)


@implements(
    operator.getitem,
    examples=[
        lambda f, r: f(r(3, 4), (1, slice(None, None, -2))),
        lambda f, r: f(r(3, 4), (..., None, 2)),
        lambda f, r: f(r(3, 4), ([0, 2, 0], slice(1, 3))),
        lambda f, r: f(r(3, 2), np.array([True, False, True])),
    ],
)
def getitem(x: Tensor, index: Array) -> Array:
    if type(index) in _SIMPLE:  # scalar code is made of these
        index = (_index_part(index) if type(index) is slice else index,)
    elif not is_basic(index := as_index(index)):
        return read(x, index)
    if x._link is None:
        result = _getitem(x, index=index)
    else:
        x, index = on_draft(x, index)
        result = read(x, index)
    return tied(result, x, (read, _put, {"index": index}))


@kernel
def assigned(value: Array, base: Array, index: Index, reuse: bool = False) -> Array:
    """`base` after `base[index] = value`; in place if `reuse` allows it."""
    result = base if reuse and base.ndim else np.array(base, order="K")
    result[index] = value
    return result


@kernel
def added_at(value: Array, base: Array, index: Index, reuse: bool = False) -> Array:
    """`base` after `np.add.at(base, index, value)`; in place if `reuse` allows it."""
    result = base if reuse and base.ndim else np.array(base, order="K")
    if is_basic(index):
        result[index] += value
    else:
        add_in_place(result, index, value)
    return result


@kernel
def last_writes(index: Index, shape: tuple[int, ...]) -> Array:
    """Where an index names an element more than once, only the last write to it survives."""
    writer = np.empty(shape, np.intp)
    places = writer[index]
    turns = np.arange(places.size).reshape(places.shape)
    writer[index] = turns
    return writer[index] == turns


def _written_value_rule(g: Array, out: Array, value: Array, base: Array, index: Index) -> Array:
    share = read(g, index).copy()  # `g` is about to be overwritten
    spare = value.ndim - share.ndim  # NumPy lets a value have extra leading axes of length 1
    return share.reshape((1,) * spare + share.shape) if spare > 0 else share


def _assigned_value_rule(g: Array, out: Array, value: Array, base: Array, index: Index) -> Array:
    share = _written_value_rule(g, out, value, base, index)
    if any(isinstance(part, np.ndarray) and part.dtype.kind != "b" for part in index):
        return np.where(last_writes(index=index, shape=base.shape), share, 0)
    return share


@operation(
    _assigned_value_rule,
    lambda g, out, value, base, index: Erase(g, index),
    rearranges=True,
    indexes=True,
)
def setitem(value: Array, base: Array, index: Index, reuse: bool = False) -> Array:
    return assigned(value, base, index=index, reuse=reuse) if has_values(base) else base


class Keep(Sparse):
    """`g` itself, handed on without a copy if it is owned."""

    def __init__(self, g: Array) -> None:
        self.g = g

    def add_to(self, total: Array | None, own_total: bool, own_g: bool) -> Array:
        if total is not None:
            return total + self.g
        return self.g if own_g else np.copy(self.g)


@operation(
    _written_value_rule,
    lambda g, out, value, base, index: Keep(g),
    linear=True,
    selects=True,
    indexes=True,
)
def add_at(value: Array, base: Array, index: Index, reuse: bool = False) -> Array:
    return added_at(value, base, index=index, reuse=reuse) if has_values(base) else base


def update_in_place(update: Function, value: Array, target: Tensor, index: Index) -> None:
    """Make `target` become `update(value, target)`, in time that follows the size of `value`."""
    plain_value = values_of(value)  # first, since `value` may be `target` itself
    draft = target._link
    starts_tracking = target._node is None and getattr(value, "_node", None) is not None
    if type(draft) is Draft and not starts_tracking:
        buffer = update(plain_value, target._value, index=index, reuse=True)
        node = update(value, wrap(draft.blank, target._node), index=index)._node
        # A new array object tells views that it has changed.
        target._write(buffer[...] if buffer is target._value else buffer, node)
        return
    result = update(value, target, index=index)
    target._write(result._value, result._node)
    if target._link is None and all_examples(target._value).size >= DRAFT_FROM_SIZE:
        target._link = Draft(result._value)
        if result._node is not None:
            result._node.out = target._link.blank
