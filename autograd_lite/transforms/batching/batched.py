"""Batched: a stand-in with the shape of one example, which carries all examples in one array.

Batches nest: the array of an inner batch may itself be a Batched of an outer one. A call goes to
the innermost batch among its arguments, which answers it with calls on its arrays.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...core.complexes import conj
from ...core.dispatch import WITH_LIKE, call_function
from ...core.graph import Array, Function, Settings, mode
from ...core.lists import stacked
from ...core.mutation.indexing import added_at, picked
from ...core.mutation.snapshots import read_only
from ...core.standin import MatchesAsArray, StandIn, is_concrete, is_plain, meaning_of
from ...core.tensor import Tensor, values_of, wrap
from ...core.trees import Tree, leaves, mapped, rebuild

# `form(level, function, *args, **settings)` gives a Batched, or NotImplemented. forms.py has them.
FORMS: dict[object, Function] = {}
is_batching = mode("is_batching", False)
_numbers = itertools.count()
_AN_ARRAY = np.zeros(0)
_BY_NUMBER = operator.attrgetter("number")


class Diverged(BaseException):
    """The examples cannot go on together. The user's `except Exception` does not catch it."""


class Level:
    """One batch of `size` examples. One that begins inside another has a higher `number`."""

    def __init__(self, size: int) -> None:
        self.size, self.number = size, next(_numbers)
        self.has_diverged = False  # NumPy swallows some exceptions, so this is noted as well
        self.may_write = True  # until a result is a view in a loop and a copy here, or the reverse
        self.on_tensors: set[object] = set()  # the calls that `_through_tensors` has under way

    def has(self, x: object) -> bool:
        """Whether `x` differs between this batch's examples."""
        return type(x) is Batched and x._level is self

    def rows(self, x: Array) -> Array:
        """`x` with an axis of examples first, even if it is the same for all of them."""
        return x._rows if self.has(x) else np.broadcast_to(x, (self.size, *np.shape(x)))

    def diverge(self) -> NoReturn:
        self.has_diverged = True
        raise Diverged


class _Themselves(dict[object, Function]):
    def __missing__(self, function: Function) -> Function:
        return function


@MatchesAsArray.register
class Batched(StandIn):
    """`rows[k]` for every `k` at once. With no axes, it is a NumPy scalar unless `is_array`."""

    __slots__ = ("__weakref__", "_basis", "_level", "_rows", "dtype", "ndim", "shape")
    _functions = _Themselves()

    def __init__(self, level: Level, rows: Array, is_array: bool = False) -> None:
        self._level, self._rows, self.shape, self.dtype = level, rows, rows.shape[1:], rows.dtype
        self.ndim = len(self.shape)
        self._basis: slice | None = None  # see `mark_as_basis`
        self._example = _AN_ARRAY if is_array or self.shape else self.dtype.type()

    size = property(lambda self: functools.reduce(operator.mul, self.shape, 1))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    flags = property(lambda self: first_example(self).flags)
    strides = property(lambda self: first_example(self).strides)
    real = property(lambda self: np.real(self) if self.dtype.kind == "c" else self)
    imag = property(np.imag)

    def _all_examples(self) -> Array:
        return taken_apart(self)[0]

    def _parts(self) -> list[object]:
        return [self._rows]

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Array, **settings: Array
    ) -> Array:
        out = settings.pop("out", ())
        inputs = inputs if method == "at" else tuple(map(stacked, inputs))
        for x in inputs + out:
            if issubclass(type(x), Tensor):
                return NotImplemented
        if method == "at" and ufunc is np.add:
            target, index, value = inputs
            out, index = (target,), index if type(index) is tuple else (index,)
            result = added_at(value, target, index=index)
        elif method == "at" or len(out) > 1 or (out and "where" in settings):
            self._level.diverge()
        else:
            function = ufunc if method == "__call__" else getattr(ufunc, method)
            result = call(function, inputs, settings)
        if not out:
            return result
        if type(out[0]) is not Batched or not np.can_cast(result.dtype, out[0].dtype, "same_kind"):
            self._level.diverge()
        out[0][...] = result
        return None if method == "at" else out[0]

    def __array_function__(
        self, function: Function, types: Iterable[type], args: Sequence[Array], settings: Settings
    ) -> Array:
        if any(issubclass(kind, Tensor) for kind in types):
            return NotImplemented
        if function in WITH_LIKE:  # vmap turns such a tensor into an array again
            return call_function(function, args, settings)
        return call(function, args, settings)

    def _in_place(self, ufunc: np.ufunc, other: Array) -> Array:
        return ufunc(self, other, out=(self,)) if is_plain(self) else ufunc(self, other)

    def __getitem__(self, index: Array) -> Array:
        return call(picked, (self,), {"index": index if type(index) is tuple else (index,)})

    def __setitem__(self, index: Array, value: Array) -> None:
        index = index if type(index) is tuple else (index,)
        innermost = _innermost(leaves((self, index, value)))
        if innermost is not self._level or not (is_plain(self) and self._level.may_write):
            innermost.diverge()
        FORMS[operator.setitem](innermost, self, index, value)

    def copy(self: Array, order: Literal["K", "A", "C", "F"] = "C") -> Array:
        return np.copy(self, order) if is_plain(self) else self

    def conj(self) -> Array:
        return conj(self)

    conjugate = conj

    def __deepcopy__(self, memo: object = None) -> Array:
        return self.copy("K")

    def astype(self, dtype: DTypeLike, *args: object, **settings: object) -> Array:
        return Batched(self._level, self._rows.astype(dtype, *args, **settings), is_plain(self))

    def __bool__(self) -> bool:
        if self.size == 1 and (every := self._all_examples()).all():
            return True
        return self._level.diverge() if self.size != 1 or every.any() else False

    def __index__(self) -> int:
        every = self._all_examples()
        if self.shape or self.dtype.kind not in "iu" or every.min() != every.max():
            self._level.diverge()
        return operator.index(every.min())

    def _as_one_value(self, *args: object, **settings: object) -> NoReturn:
        self._level.diverge()

    __array__ = __float__ = __int__ = __hash__ = __contains__ = item = tolist = _as_one_value
    __copy__, __reduce_ex__ = __deepcopy__, _as_one_value

    def __getattr__(self, name: str) -> object:
        if not name.startswith("_") and hasattr(self._example, name):
            self._level.diverge()  # and not an AttributeError, which would fool `hasattr`
        raise AttributeError(name)

    def __repr__(self) -> str:
        self._level.has_diverged = True  # each example has a text of its own
        return f"Batched({self._level.size} of shape {self.shape})"

    def __len__(self) -> int:
        return len(outline(self))

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))


class Shared(Batched):
    """A tensor that is the same for all examples. Bare, it would take a Batched for a constant."""

    __slots__ = ()

    def __init__(self, level: Level, tensor: Tensor) -> None:
        self._level, self._rows, self.shape, self.dtype = level, tensor, tensor.shape, tensor.dtype
        self._example, self.ndim = _AN_ARRAY, tensor.ndim


def taken_apart(x: Array) -> tuple[Array, tuple[Level, ...]]:
    """The array inside `x`, which starts with an axis for each batch; and those batches.

    The outermost batch comes first. What is not batched comes back as it is, with none.
    """
    levels: tuple[Level, ...] = ()
    while type(x) is Batched:
        x, levels = x._rows, (x._level, *levels)
    return x, levels


def put_together(array: Array, levels: Sequence[Level]) -> Array:
    """The reverse of `taken_apart`."""
    for level in levels:
        array = Batched(level, array)
    return array


def broadcast_to_levels(x: Array, levels: Iterable[Level]) -> Array:
    """`x`, batched over these levels as well as its own. Like `np.broadcast_to`, it is a view."""
    array, own = taken_apart(x)
    every = sorted({*own, *levels}, key=_BY_NUMBER)
    if len(every) == len(own):
        return x
    array = np.reshape(array, (*(level.size if level in own else 1 for level in every), *x.shape))
    return put_together(np.broadcast_to(array, (*(one.size for one in every), *x.shape)), every)


def mark_as_basis(x: Array, rows: range | slice) -> Array:
    """`x`. If its examples are these `rows` of an identity matrix, `x @ m` is a slice of `m`."""
    if type(x) is Batched and x._level.size == rows.stop - rows.start:
        x._basis = slice(rows.start, rows.stop)
    return x


def outline(x: Array) -> Array:
    """A real array with the shape and dtype of one example, for NumPy to work out a shape on."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Batched) else x


def memory_of(x: Array) -> Array:
    """The real array behind a stand-in or a tensor, to ask how it is laid out."""
    x = values_of(taken_apart(x)[0])
    return memory_of(x._example) if isinstance(x, StandIn) else taken_apart(x)[0]


def first_example(x: Array) -> Array:
    """A real array that is laid out as one example would be in a loop."""
    every = memory_of(x)
    count = every.ndim - x.ndim
    one = every[(*[0] * count, ...)] if every.size else np.empty(x.shape, x.dtype)
    is_interleaved = any(0 < step < max(one.strides, default=0) for step in every.strides[:count])
    return np.empty_like(one) if is_interleaved else one


def _innermost(things: Iterable[Array]) -> Level:
    return max([x._level for x in things if type(x) in (Batched, Shared)], key=_BY_NUMBER)


def call(function: Function, args: Sequence[Array], settings: Settings) -> Array:
    """`function` for each example: by its form, else by what tensors make of it, else in a loop."""
    given = args if type(function) is np.ufunc and not settings else leaves((args, settings))
    level, marked = _innermost(given), (args, settings)
    if Shared in map(type, given):
        args, settings = mapped(lambda x: x._rows if type(x) is Shared else x, marked)
        if not any(map(level.has, given)):
            return Shared(level, function(*args, **settings))
    if settings.get("out") is not None:
        level.diverge()
    equal = function if function in FORMS else meaning_of(function).get("equals", function)
    if (form := FORMS.get(equal) or FORMS.get(_family(equal))) is not None:
        result = form(level, equal, *args, **settings)
        if result is not NotImplemented:
            return result
    result = _through_tensors(level, equal, *marked)
    if result is NotImplemented:
        result = _in_a_loop(level, function, args, settings)
    return result


def _family(function: Function) -> object:
    """The key in FORMS that serves all ufuncs, all their `reduce`s, or a kind of kernel."""
    if isinstance(function, np.ufunc):
        return None if function.signature else np.ufunc.__call__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return getattr(np.ufunc, function.__name__)
    return meaning_of(function).get("batches_as")


def _through_tensors(level: Level, function: Function, *arguments: Tree) -> Tree:
    """On tensors, most of NumPy is written in terms of a few operations, and those have forms."""
    given = leaves(arguments)
    is_real = all(x.dtype.kind in "fiubc" for x in given if isinstance(x, np.ndarray | np.generic))
    if function in level.on_tensors or hasattr(function, "is_kernel") or not is_real:
        return NotImplemented
    tensors = [wrap(x) if isinstance(x, Batched) else read_only(x) for x in given]
    args, settings = rebuild(arguments, iter(tensors))
    had_diverged = level.has_diverged
    level.on_tensors.add(function)
    try:
        result = mapped(values_of, function(*args, **settings))
    except (Exception, Diverged):
        level.has_diverged = had_diverged
        return NotImplemented
    finally:
        level.on_tensors.discard(function)
    pairs = [(t, x) for t, x in zip(tensors, given, strict=True) if isinstance(x, Batched)]
    if result is None or any(values_of(t) is not x for t, x in pairs):
        level.diverge()  # it writes to an argument
    _mind_views(level, leaves(result), [x for _, x in pairs])
    return result


def _in_a_loop(level: Level, function: Function, *arguments: Tree) -> Tree:
    results = []
    for k in range(level.size):
        row = mapped(lambda x, k=k: read_only(x._rows[k] if level.has(x) else x), arguments)  # type: ignore[misc]
        results.append(function(*row[0], **row[1]))
        if results[0] is None or isinstance(results[0], str):
            level.diverge()
    _mind_views(level, leaves(results[0]), leaves(arguments))
    parts = zip(*map(leaves, results), strict=True)
    return rebuild(results[0], (Batched(level, np.stack(part)) for part in parts))


def _mind_views(level: Level, results: Sequence[Array], given: Sequence[Array]) -> None:
    made, old = ([x for x in map(memory_of, xs) if is_concrete(x)] for xs in (results, given))
    if any(np.may_share_memory(a, b) for a in made for b in old):
        level.may_write = False
