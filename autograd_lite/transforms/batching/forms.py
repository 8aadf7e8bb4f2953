"""What NumPy's functions become when their arrays have a first axis of examples.

Only the functions that operations are made of need a form. The arrays that a form works on may be
NumPy's, the compiler's, an outer batch's or tensors, so it is written as a rule would be.
"""

from __future__ import annotations

import math
import operator
import string
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...core.careful.products import contract, multiply_matrices, running_sum
from ...core.careful.sums import add_along, axes_of
from ...core.graph import Array, Axis, Function, Shape
from ...core.mutation import indexing
from ...core.mutation.indexing import Index, added_at, assigned, last_writes, picked
from ...core.standin import is_plain
from ...core.table import F
from ...core.tensor import Tensor, values_of
from ...core.trees import Tree, leaves, mapped
from ...ops.composites import cast, operand
from .batched import FORMS, Batched, Level, first_example, memory_of, outline


def form(*functions: object) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        FORMS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _varies(level: Level, *things: Tree) -> bool:
    return any(map(level.has, leaves(things)))


def _ndim(x: Array) -> int:
    """`np.ndim`, but quicker. Of a list that holds a Batched, it ends the pass."""
    return 0 if type(x) in (int, float) else x.ndim if hasattr(x, "ndim") else np.ndim(x)


def aligned(level: Level, x: Array, ndim: int) -> Array:
    """`x`'s rows, ready to broadcast against examples with `ndim` axes."""
    if not level.has(x):
        return x
    return x._rows if x.ndim >= ndim else x._rows[:, *[None] * (ndim - x.ndim)]


def moved(x: Array, sources: Sequence[int], places: Sequence[int]) -> Array:
    """`np.moveaxis`, with no call at all if nothing moves."""
    if list(sources) == list(places):
        return x
    return x.transpose(np.moveaxis(np.empty(range(x.ndim)), sources, places).shape)


def _reshaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else x.reshape(shape)


@form(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj)
def _about_the_outline(level: Level, function: Function, *args: Array, **settings: Array) -> object:
    return function(*map(outline, args), **settings)


@form(np.may_share_memory)
def _overlap(level: Level, function: Function, a: Array, b: Array) -> bool:
    return function(memory_of(a), memory_of(b))


# One entry at a time


@form(np.ufunc.__call__, np.clip, np.isclose, np.round, np.around, np.fix, np.sinc, np.nan_to_num)
@form(np.real, np.imag, np.isposinf, np.isneginf, "elementwise")
def _elementwise(level: Level, function: Function, *args: Array, **settings: Array) -> Array:
    ndim = max(map(_ndim, (*args, *settings.values())))
    settings = settings and {name: aligned(level, x, ndim) for name, x in settings.items()}
    if function is np.power and not settings and level.has(args[0]) and args[0].dtype.kind == "f":
        function = operator.pow  # which knows that x**2 is a square
    rows = function(*[aligned(level, x, ndim) for x in args], **settings)
    if type(rows) is tuple:
        return tuple(Batched(level, part) for part in rows)
    return Batched(level, rows, function is np.where)


@form(np.where)
def _where(level: Level, function: Function, *args: Array) -> Array:
    return _elementwise(level, function, *args) if len(args) == 3 else NotImplemented


@form(np.copy)
def _copy(
    level: Level, function: Function, a: Array, order: str = "K", subok: bool = False
) -> Array:
    if order in "FfAa":
        return np.copy(a.T, "C").T if order in "Ff" or first_example(a).flags.fnc else a.copy()
    return Batched(level, a._rows.copy(order), True)


@form(np.zeros_like, np.ones_like, np.empty_like)
def _like(
    level: Level,
    function: Function,
    a: Array,
    dtype: object = None,
    order: str = "K",
    subok: bool = True,
    shape: int | Shape | None = None,
    device: str | None = None,
) -> Array:
    if shape is not None or order != "K":
        own = a.shape if shape is None else np.broadcast_shapes(shape)
        rows = function(a._rows, dtype, "C", shape=(level.size, *own))
        return np.copy(Batched(level, rows), "F" if order == "F" else "K")
    return Batched(level, function(a._rows, dtype), True)


# Along axes


def _reduction(default: Axis) -> Function:
    def reduce(
        level: Level,
        function: Function,
        a: Array,
        axis: Axis = default,
        *rest: Array,
        **more: Array,
    ) -> Array:
        is_sum = function in (np.sum, np.add.reduce)
        if _varies(level, axis, rest, more) or (function is np.mean and a.dtype.kind in "fc"):
            return NotImplemented
        axes = tuple(one + 1 for one in axes_of(a, axis)) if a.ndim else ()
        own: Axis = axes[0] if len(axes) == 1 else axes
        more = dict(zip(("dtype", "out", "keepdims"), rest, strict=False)) | more
        more = {name: x for name, x in more.items() if x is not None}
        if len(rest) > 3 or (len(rest) > 1 and function in (np.max, np.min, np.any, np.all)):
            return NotImplemented
        if is_sum and set(more) <= {"keepdims"}:  # these rows may be long, and not contiguous
            return Batched(level, add_along(a._rows, own, **more))
        return Batched(level, function(a._rows, own, **more))

    return reduce


form(np.sum, np.prod, np.mean, np.max, np.min, np.any, np.all, np.count_nonzero)(_reduction(None))
form(np.ufunc.reduce)(_reduction(0))


def _along_one_axis(default: int | None) -> Function:
    def along(
        level: Level,
        function: Function,
        a: Array,
        axis: int | None = default,
        *rest: Array,
        **more: Array,
    ) -> Array:
        if _varies(level, axis, rest, more):
            return NotImplemented
        flat = a.ravel() if axis is None or not a.ndim else a
        if function is np.cumsum and not rest and not more:
            function = running_sum
        own = 1 + normalize_axis_index(axis or 0, flat.ndim)
        result = Batched(level, function(flat._rows, own, *rest, **more))
        return result.reshape((1,) * a.ndim) if flat is not a and more.get("keepdims") else result

    return along


form(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.cumsum, np.cumprod)(_along_one_axis(None))
form(np.sort, np.argsort)(_along_one_axis(-1))
form(np.ufunc.accumulate)(_along_one_axis(0))


@form(np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
def _quantile(
    level: Level, function: Function, a: Array, q: Array, axis: Axis = None, **more: Array
) -> Array:
    if _varies(level, q, axis) or more.get("weights") is not None or not a.ndim:
        return NotImplemented
    rows = function(a._rows, q, _after_the_examples(a, axes_of(a, axis)), **more)
    return Batched(level, moved(rows, [np.ndim(q)], [0]))


@form(np.linspace)
def _linspace(level: Level, function: Function, *args: Array, **settings: Array) -> Array:
    if len(args) != 3 or set(settings) - {"device"}:
        return NotImplemented
    ndim = max(map(np.ndim, args[:2]))
    return Batched(level, function(*(aligned(level, x, ndim) for x in args[:2]), args[2], axis=1))


@form(np.roll)
def _roll(level: Level, function: Function, a: Array, shift: Array, axis: Axis = None) -> Array:
    if _varies(level, shift, axis):
        return NotImplemented
    if axis is None:
        return np.roll(a.ravel(), shift, 0).reshape(a.shape)
    return Batched(level, np.roll(a._rows, shift, _after_the_examples(a, axis)))


@form(np.searchsorted)
def _search(
    level: Level, function: Function, a: Array, v: Array, *rest: Array, **more: Array
) -> Array:
    if _varies(level, a, rest, more):
        return NotImplemented
    return Batched(level, function(a, v._rows, *rest, **more))


# Shapes


def _after_the_examples(a: Array, axis: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(one + 1 for one in normalize_axis_tuple(axis, a.ndim, None, True))


@form(np.reshape, np.ravel, np.squeeze, np.expand_dims)
def _reshape(level: Level, function: Function, a: Array, *args: Array, **settings: Array) -> Array:
    if any(type(x) is str and x != "C" for x in (*args, *settings.values())) or "copy" in settings:
        return NotImplemented
    if not level.has(a):
        level.diverge()
    rows = _reshaped(a._rows, (level.size, *function(outline(a), *args, **settings).shape))
    if not memory_of(a).flags.c_contiguous:
        level.may_write = False
    return Batched(level, rows, True)


@form(np.transpose)
def _transpose(level: Level, function: Function, a: Array, axes: Shape | None = None) -> Array:
    order = range(a.ndim, 0, -1) if axes is None else _after_the_examples(a, axes)
    return Batched(level, a._rows.transpose((0, *order))) if a.ndim > 1 else a


@form(np.swapaxes)
def _swap(level: Level, function: Function, a: Array, axis1: int, axis2: int) -> Array:
    return Batched(level, a._rows.swapaxes(*_after_the_examples(a, (axis1, axis2))))


@form(np.diagonal)
def _diagonal(
    level: Level, function: Function, a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> Array:
    return Batched(level, np.diagonal(a._rows, offset, *_after_the_examples(a, (axis1, axis2))))


@form(sliding_window_view)
def _windows(
    level: Level, function: Function, x: Array, window_shape: Shape, axis: Axis = None, **more: bool
) -> Array:
    axes = _after_the_examples(x, range(x.ndim) if axis is None else axis)
    return Batched(level, function(x._rows, window_shape, axes, **more))


@form(np.broadcast_to)
def _broadcast(level: Level, function: Function, array: Array, shape: int | Shape) -> Array:
    shape = np.broadcast_to(outline(array), shape).shape
    rows = np.broadcast_to(aligned(level, array, len(shape)), (level.size, *shape))
    return Batched(level, rows, True)


@form(np.concatenate, np.stack)
def _join(
    level: Level, function: Function, arrays: Array, axis: int | None = 0, **more: object
) -> Array:
    if axis is None or any(type(x) in (list, tuple) for x in arrays):
        return NotImplemented
    return Batched(level, function(list(map(level.rows, arrays)), axis + (axis >= 0), **more))


@form("examples first")
def _merged(level: Level, function: Function, x: Array, **settings: Array) -> Array:
    """For a kernel whose first axis is one of examples already, as is that of its `shape`."""
    if "shape" in settings:
        settings["shape"] = (level.size * len(x), *settings["shape"][1:])
    rows = function(x._rows.reshape(level.size * len(x), *x.shape[1:]), **settings)
    return Batched(level, rows.reshape(level.size, len(x), *rows.shape[1:]))


# Products and linear algebra


@form(np.matmul)
def _matmul(level: Level, function: Function, a: Array, b: Array, **settings: object) -> Array:
    a, b = operand(a), operand(b)
    if settings or not (a.ndim and b.ndim):
        return NotImplemented
    if level.has(a) and a._basis is not None and not level.has(b) and b.ndim <= 2:
        return Batched(level, cast(b[a._basis], np.result_type(a.dtype, b.dtype)))
    if not level.has(b) and b.ndim <= 2:  # one large product is quicker than many small ones
        rows = _reshaped(a._rows, (math.prod(a._rows.shape[:-1]), a.shape[-1]))
        shape = (*a._rows.shape[:-1], *b.shape[1:])
        return Batched(level, _reshaped(multiply_matrices(rows, b), shape))
    if not level.has(a) and a.ndim <= 2 and (b.ndim == 1 or len(a) > b.shape[-1]):
        product = _matmul(level, function, b.mT if b.ndim > 1 else b, a.T if a.ndim > 1 else a)
        return product.mT if min(a.ndim, b.ndim) > 1 else product
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    ndim = max(left.ndim, right.ndim)
    rows = multiply_matrices(aligned(level, left, ndim), aligned(level, right, ndim))
    shape = rows.shape[:-2] + rows.shape[-2:-1] * (a.ndim > 1) + rows.shape[-1:] * (b.ndim > 1)
    return Batched(level, _reshaped(rows, shape))


@form(np.einsum)
def _einsum(
    level: Level, function: Function, *args: Array, optimize: bool = False, **more: object
) -> Array:
    text, *operands = args
    if more or type(text) is not str or "->" not in text or set(text) & {".", " "}:
        return NotImplemented
    label = next(c for c in string.ascii_letters if c not in text)
    inputs, output = text.split("->")
    pairs = zip(operands, inputs.split(","), strict=True)
    inputs = ",".join(label * level.has(x) + own for x, own in pairs)
    arrays = [operand(aligned(level, x, 0)) for x in operands]
    if any(isinstance(x, Tensor) for x in arrays):
        return Batched(level, np.einsum(f"{inputs}->{label}{output}", *arrays, optimize=optimize))
    return Batched(level, contract(f"{inputs}->{label}{output}", arrays, bool(optimize)))


@form(np.linalg.inv, np.linalg.det, np.linalg.slogdet, np.linalg.cholesky, np.linalg.pinv, "stacks")
@form(np.linalg.eigh, np.linalg.eigvalsh, np.linalg.svd, np.linalg.svdvals, np.linalg.qr)
@form(np.linalg.eig, np.linalg.eigvals)
def _on_stacks(level: Level, function: Function, a: Array, *rest: Array, **more: Array) -> Array:
    if _varies(level, rest, more) or a.ndim < 2:
        return NotImplemented
    return mapped(lambda rows: Batched(level, rows), function(a._rows, *rest, **more))


@form(np.linalg.solve)
def _solve(level: Level, function: Function, a: Array, b: Array) -> Array:
    a, b = operand(a), operand(b)
    if b.ndim == 1:
        return _solve(level, function, a, b[:, None])[..., 0]
    if level.has(a) or a.ndim > 2 or b.ndim > 2:
        ndim = max(a.ndim, b.ndim)
        return Batched(level, function(aligned(level, a, ndim), aligned(level, b, ndim)))
    sides = moved(b._rows, [0], [1])  # side by side, they need only one factorization
    solved = function(a, sides.reshape(len(b), level.size * b.shape[1]))
    return Batched(level, moved(solved.reshape(sides.shape), [1], [0]))


# Indexing


class _Place:
    """An example's index as an index into all rows.

    What that picks has `ndim` axes besides the examples'. NumPy may put some in another place
    than it does for one example: the axes `found` belong at `wanted`.
    """

    def __init__(self, level: Level, index: Index, ndim: int, has_rows: bool = True) -> None:
        index = indexing.as_index(tuple(map(_with_plain_bounds, index)))
        at = [k for k, x in enumerate(index) if not (x is None or x is ... or type(x) is slice)]
        arrays = [index[k] for k in at]
        masks = [x for x in arrays if np.result_type(x).kind == "b"]
        if _varies(level, masks):
            level.diverge()  # each example picks another number of entries
        rank = max((1 if np.result_type(x).kind == "b" else np.ndim(x) for x in arrays), default=0)
        taken = len(arrays) + sum(np.ndim(mask) - 1 for mask in masks)
        self.ndim = ndim - taken + rank + sum(x is None for x in index)
        skipped = ndim - taken - sum(type(x) is slice for x in index)
        are_together = not at or at[-1] - at[0] < len(at)
        before = index[: at[0]] if at and are_together else ()
        start = sum(skipped if x is ... else 1 for x in before)
        own = tuple(aligned(level, x, rank) for x in index)
        self.found: Sequence[int]
        self.wanted: Sequence[int]
        if not _varies(level, arrays):
            self.index, self.found, self.wanted = (
                (slice(None), *own),
                [rank * (not are_together)],
                [0],
            )
        elif has_rows:
            self.index = (np.arange(level.size).reshape(-1, *[1] * rank), *own)
            self.found, self.wanted = range(1, rank + 1), range(start + 1, start + rank + 1)
        else:
            self.index, self.found, self.wanted = own, [start], [0]

    def to_write(self, level: Level, value: Array) -> Array:
        """`value`, laid out as what the index picks."""
        if not level.has(value) and (not np.ndim(value) or list(self.found) == list(self.wanted)):
            return value
        shape = ((1,) * self.ndim + np.shape(value))[np.ndim(value) :]
        rows = value._rows if level.has(value) else operand(value)
        rows = _reshaped(rows, (level.size if level.has(value) else 1, *shape))
        return moved(rows, self.wanted, self.found)


def _with_plain_bounds(part: Array) -> Array:
    if type(part) is not slice:
        return part
    bounds = (part.start, part.stop, part.step)
    return slice(*(operator.index(x) if type(x) is Batched else x for x in bounds))


@form(picked)
def _picked(level: Level, function: Function, x: Array, index: Index) -> Array:
    if not index and not is_plain(x):
        return x
    if all(type(part) is int for part in index):  # scalar code is made of these
        rows = indexing.read(x._rows, (slice(None), *index))
    else:
        place = _Place(level, index, x.ndim, level.has(x))
        rows = moved(indexing.read(aligned(level, x, 0), place.index), place.found, place.wanted)
    is_array = any(part is ... for part in index)
    if not (rows.ndim > 1 or is_array or isinstance(rows, Tensor)):
        rows = rows.copy()  # a number that was read does not change with its array
    return Batched(level, rows, is_array)


def _is_masked_fill(level: Level, index: Index, value: Array) -> bool:
    mask: Array = values_of(index[0]) if len(index) == 1 else None
    return level.has(mask) and mask.dtype == bool and not np.ndim(value)


@form(assigned, added_at)
def _with_update(
    level: Level, function: Function, value: Array, base: Array, index: Index, reuse: bool = False
) -> Array:
    if function is assigned and _is_masked_fill(level, index, value):
        mask = values_of(index[0])[(..., *[None] * (base.ndim - index[0].ndim))]
        value = value if isinstance(value, Tensor) else operand(value).astype(base.dtype)
        return _elementwise(level, np.where, mask, value, base)
    place = _Place(level, index, base.ndim)
    rows = base._rows if level.has(base) else level.rows(base).copy()
    update = indexing.setitem if function is assigned else indexing.add_at
    own = reuse or not level.has(base)
    rows = indexing.updated(update, place.to_write(level, value), rows, place.index, own)
    return Batched(level, rows, True)


@form(operator.setitem)
def _write(level: Level, x: Array, index: Index, value: Array) -> None:
    if isinstance(value, Tensor):
        level.diverge()
    if _is_masked_fill(level, index, value):
        index, value = (...,), assigned(value, x, index=index)
    place = _Place(level, index, x.ndim)
    x._rows[place.index] = place.to_write(level, value)


@form(last_writes)
def _last_writes(level: Level, function: Function, index: Index, shape: Shape) -> Array:
    place = _Place(level, index, len(shape))
    rows = last_writes(index=place.index, shape=(level.size, *shape))
    return Batched(level, moved(rows, place.found, place.wanted))
