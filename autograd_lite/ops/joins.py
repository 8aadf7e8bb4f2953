"""Joining arrays, and splitting them into views."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.graph import Array, Function
from ..core.mutation.writes import deliver
from ..core.record import operation
from ..core.table import implements
from ..core.tensor import values_of
from ..core.trees import leaves, rebuild
from .composites import along, cast, composite, operand, rearranged

_SEQUENCES = {list, tuple}  # which may hold tensors


def _parts(arrays: Sequence[ArrayLike], dtype: DTypeLike | None, casting: str) -> list[Array]:
    parts = list(arrays)
    if dtype is None and casting == "same_kind" and _SEQUENCES.isdisjoint(map(type, parts)):
        return parts
    parts = list(map(operand, parts))
    dtype = np.result_type(*parts) if dtype is None else dtype
    return [cast(part, dtype, casting) for part in parts]


def _concatenate_rule(g: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, slice(start, stop))] for start, stop in itertools.pairwise(edges)]


@operation(joint=_concatenate_rule, rearranges=True)
def _concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(parts, axis)


@implements(
    np.concatenate,
    examples=[
        lambda f, r: f([r(2, 1), np.ones((2, 2)), r(2, 3)], -1),
        lambda f, r: f([r(2, 2), r(3)], None),
    ],
)
def concatenate(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: Array = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    parts = _parts(arrays, dtype, casting)
    if axis is None:
        parts, axis = [operand(part).ravel() for part in parts], 0
    result = _concatenate(*parts, axis=axis)
    return result if out is None else deliver(result, out, casting)


def _stack_rule(g: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, position)] for position in range(len(parts))]


@operation(joint=_stack_rule, rearranges=True)
def _stack(*parts: Array, axis: int) -> Array:
    return np.stack(parts, axis)


@implements(np.stack, examples=[lambda f, r: f([r(2, 3), r(2, 3)], -1), lambda f, r: f([r(), 1.0])])
def stack(
    arrays: Sequence[ArrayLike],
    axis: int = 0,
    out: Array = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Array:
    result = _stack(*_parts(arrays, dtype, casting), axis=axis)
    return result if out is None else deliver(result, out, casting)


_PIECES = [lambda f, r: f([r(2), [1.0, 2.0], r(2)]), lambda f, r: f((r(2, 3), r(2, 3)))]


@implements(np.hstack, examples=[*_PIECES, lambda f, r: f([r(), r(2), 1])])
def hstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Array:
    parts = [np.atleast_1d(operand(part)) for part in tup]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack, examples=_PIECES)
def vstack(
    tup: Sequence[ArrayLike], *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Array:
    parts = [np.atleast_2d(operand(part)) for part in tup]
    return concatenate(parts, dtype=dtype, casting=casting)


@implements(np.dstack, examples=_PIECES)
def dstack(tup: Sequence[ArrayLike]) -> Array:
    return concatenate([np.atleast_3d(operand(part)) for part in tup], 2)


@implements(np.column_stack, examples=[*_PIECES, lambda f, r: f([r(2), r(2, 2)])])
def column_stack(tup: Sequence[ArrayLike]) -> Array:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(operand, tup)], 1)


@implements(
    np.append, examples=[lambda f, r: f(r(2, 2), r()), lambda f, r: f([[1.0, 2.0]], r(2, 2), 0)]
)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@composite(np.block, examples=[lambda f, r: f([[r(2, 2), np.ones((2, 1))], [r(2), r()]])])
def block(arrays: Sequence[ArrayLike]) -> Array:
    parts = map(operand, leaves(arrays))
    return rearranged(lambda *numbers: np.block(rebuild(arrays, iter(numbers))), *parts)


@implements(
    np.array_split, examples=[lambda f, r: f(r(5, 2), 3), lambda f, r: f(r(2, 4), [3, 1], -1)]
)
def array_split(ary: Array, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    ary, cuts = operand(ary), values_of(indices_or_sections)
    if np.ndim(cuts):
        edges = [0, *map(int, cuts), ary.shape[axis]]
    else:
        lengths = map(len, np.array_split(np.empty((ary.shape[axis], 0)), cuts))
        edges = list(itertools.accumulate(lengths, initial=0))
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise(edges)]


@implements(np.split, examples=[lambda f, r: f(r(4), 2), lambda f, r: f(r(2, 4), [1, 3], 1)])
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[Array]:
    cuts, length = values_of(indices_or_sections), np.shape(ary)[axis]
    if not np.ndim(cuts) and length % cuts:
        raise ValueError(f"{length} entries make no {cuts} equal parts. Use np.array_split.")
    return array_split(ary, cuts, axis)


def _split_along(function: Function, axis: int, least_ndim: int) -> None:
    @implements(function, examples=[lambda f, r: f(r(2, 2, 2), 2), lambda f, r: f(r(2, 3, 2), [1])])
    def split_along(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Array]:
        if np.ndim(ary) < least_ndim:
            raise ValueError(f"np.{function.__name__} needs {least_ndim} or more dimensions.")
        return split(ary, indices_or_sections, min(axis, np.ndim(ary) - 1))


_split_along(np.vsplit, 0, 2)
_split_along(np.hsplit, 1, 1)
_split_along(np.dsplit, 2, 3)


@composite(
    np.apply_along_axis,
    examples=[lambda f, r: f(np.sum, 0, r(2, 3)), lambda f, r: f(np.outer, 1, r(2, 3, 2), r(2))],
)
def apply_along_axis(
    func1d: Function, axis: int, arr: Array, *args: object, **kwargs: object
) -> Array:
    rows = np.moveaxis(arr, axis, -1)
    others, axis = rows.shape[:-1], axis % arr.ndim
    results = np.stack([func1d(rows[index], *args, **kwargs) for index in np.ndindex(others)])
    results = results.reshape(others + results.shape[1:])
    added = range(len(others), results.ndim)
    return np.moveaxis(results, added, range(axis, axis + len(added)))


if hasattr(np, "unstack"):  # new in NumPy 2.1

    @implements(np.unstack, examples=[lambda f, r: f(r(2, 3), axis=-1)])
    def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
        return tuple(np.moveaxis(x, axis, 0))
