"""NumPy's functions that write into their first argument. Each is an item assignment."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.dispatch import on_values
from ..core.graph import Array, Function
from ..core.mutation.writes import plain_target
from ..core.table import implements
from ..core.tensor import Tensor, values_of
from .composites import operand, positions
from .gathers import index_along
from .reductions import as_mask


def _fills(function: Function, *arguments: Function) -> Callable[[Function], Function]:
    """Register a writer. Each of `arguments` makes what follows the target in a sample call."""

    def sample(make: Function, f: Function, r: Function) -> Array:
        target = r(3, 3) * 1
        f(target, *make(r))
        return target

    def register(implementation: Function) -> Function:
        @functools.wraps(implementation)
        def call(*args: object, **settings: object) -> None:
            target = args[0] if args else settings[implementation.__code__.co_varnames[0]]
            if isinstance(target, Tensor):
                implementation(*args, **settings)
            else:
                plain_target(function, *args, **settings)

        examples = [functools.partial(sample, make) for make in arguments]
        return implements(function, examples=examples)(call)

    return register


def _put_flat(target: Array, places: Array, values: ArrayLike) -> None:
    """Write `values`, over and over, to the elements with these numbers."""
    values = operand(values).ravel()
    if values.size and places.size:
        index = np.unravel_index(places.ravel(), target.shape or (1,))
        (target if target.ndim else target[None])[index] = np.resize(values, places.size)


@_fills(np.copyto, lambda r: [r(3)], lambda r: [r(3, 3), "same_kind", np.eye(3, dtype=bool)])
def copyto(dst: Array, src: Array, casting: Any = "same_kind", where: ArrayLike = True) -> None:
    src = src if type(src) in (int, float, complex) else operand(src)
    dtype = np.result_type(src, dst) if type(src) in (int, float, complex) else src.dtype
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"Cannot cast {dtype} to {dst.dtype} by the rule {casting!r}.")
    dst[...] = src if where is True else np.where(as_mask(where, dst), src, dst)


@_fills(np.put, lambda r: [[0, -1, 4], r(2)])
def put(a: Array, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    _put_flat(a, on_values(np.take, positions(a), ind, mode=mode), v)


@_fills(np.put_along_axis, lambda r: [np.array([[0], [2], [2]]), r(3, 1), 1])
def put_along_axis(arr: Array, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        put(arr, indices, np.broadcast_to(operand(values), indices.shape))
    else:
        arr[index_along(arr.shape, indices, range(arr.ndim)[axis])] = values


def _places(target: Array, mask: ArrayLike) -> Array:
    if np.size(mask) != target.size:
        raise ValueError(f"The mask has {np.size(mask)} elements, the array {target.size}.")
    return np.flatnonzero(values_of(mask))


@_fills(np.putmask, lambda r: [np.eye(3), r(5)])
def putmask(a: Array, /, mask: ArrayLike, values: ArrayLike) -> None:
    places, values = _places(a, mask), operand(values).ravel()
    _put_flat(a, places, values[places % values.size] if values.size else values)


@_fills(np.place, lambda r: [np.eye(3), r(2)])
def place(arr: Array, mask: ArrayLike, vals: ArrayLike) -> None:
    places = _places(arr, mask)
    if places.size and not operand(vals).size:
        raise ValueError("np.place needs at least one value.")
    _put_flat(arr, places, vals)


@_fills(np.fill_diagonal, lambda r: [r()], lambda r: [r(3)])
def fill_diagonal(a: Array, val: ArrayLike, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    _put_flat(a, np.flatnonzero(marks), val)
