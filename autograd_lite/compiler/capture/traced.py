"""Traced: a stand-in for an array or a number. It carries a real one, and reports each use.

Writes in place are reported as calls that make a new array.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ...core.graph import Array, Function, Settings, Shape, T
from ...core.mutation.indexing import Index, assigned, is_basic, picked
from ...core.mutation.snapshots import read_only
from ...core.standin import MatchesAsArray, StandIn, is_plain
from ...core.tensor import Tensor, as_constant, values_of
from ...transforms.batching.batched import Batched
from ..program import (
    CONSTANT,
    INPUT,
    NO_SETTINGS,
    Arguments,
    Value,
    cast,
    is_literal,
    item,
    substitute,
)
from .memory import flat_index, laid_like
from .refusals import MEND_THE_ERROR, NEW_SELECTION, SAY_IT_OUTSIDE, Cause

# How a view comes from its base:
# - a tuple: by this index;
# - an array: by some function of this, the base's example. It is turned into the next when needed;
# - a list: by its one item, which indexes the flattened base;
# - None: in a way that writes cannot follow, as with np.broadcast_to.
Route = Index | list[Any] | np.ndarray[Any, Any] | None
MAX_PIECES = 64  # writes to parts of the caller's arrays that are remembered; see writes.py
Kinds = tuple[type, ...]
NUMBERS = (int, float, bool, complex)
_ANSWERING = (Tensor, StandIn)  # as operands these go first, and call Traced in their turn
_NUMERIC = (np.ndarray, np.generic, int, float, complex)


class Recorder(Protocol):
    """What a Traced reports to: the Trace of tracer.py."""

    pieces: dict[Value, tuple[object, object]]

    def call(self, f: Function, args: Arguments, kw: Settings, /, varies: bool = ...) -> Array: ...
    def call_function(self, f: Function, args: Arguments, kw: Settings, /) -> Array: ...
    def call_ufunc(self, f: np.ufunc, method: str, args: Arguments, kw: Settings, /) -> Array: ...
    def update(self, f: Function, value: Array, base: Array, index: Index, /) -> Array: ...
    def constant(self, data: Array) -> Array: ...
    def expect(self, traced: Traced, convert: Callable[[Array], T]) -> T: ...
    def pin(self, traced: Traced) -> None: ...
    def hold_fixed(self, kind: Cause, answer: object) -> None: ...
    def refuse(self, reason: str, fix: str = ...) -> NoReturn: ...


def real(x: Array) -> Array:
    """What NumPy is given for `x`: read-only, so that no write can go unrecorded."""
    return x._example if type(x) is Traced else read_only(x)


def fixed(x: Array) -> Array:
    """A whole number as it is now, which the program then checks. Anything else stays."""
    is_whole = type(x) is Traced and isinstance(x._example, int | np.integer)
    return type(x._example)(x._trace.expect(x, int)) if is_whole else x


def as_now(x: Array) -> Array:
    """The real value of `x`, for code that needs one. The program checks that it is still that."""
    if type(x) is not Traced:
        return x
    x._trace.pin(x)
    return np.array(x._example) if is_plain(x) else x._example


def fixed_size(x: object) -> object:
    """An axis or a length, for which the type of integer makes no difference."""
    return int(x) if isinstance(x := fixed(x), np.integer) else x


def asked_by_user() -> bool:
    """Whether the caller's caller is the user's code, rather than a library's."""
    frame = sys._getframe(2)
    if frame.f_code.co_name in ("getattr", "hasattr") and frame.f_back:  # those of questions.py
        frame = frame.f_back.f_back or frame
    return getattr(frame.f_globals, "is_users", False)


# What each operator does to two Python numbers, or to one.
ON_NUMBERS: dict[np.ufunc, Function] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.remainder: operator.mod,
    np.power: operator.pow, np.matmul: operator.matmul, np.divmod: divmod,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
    np.left_shift: operator.lshift, np.right_shift: operator.rshift,
    np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq,
    np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne,
    np.negative: operator.neg, np.positive: operator.pos, np.absolute: abs,
    np.invert: operator.invert,
}  # fmt: skip


def _operate(ufunc: np.ufunc, *operands: Array) -> Array:
    a, b = operands[0], operands[-1]
    traced, other = (a, b) if type(a) is Traced else (b, a)
    trace, on_numbers = traced._trace, ON_NUMBERS[ufunc]
    if traced._recorded.dtype is not None and type(other) in _USUAL and ufunc is not np.power:
        return trace.call(ufunc, operands, NO_SETTINGS)
    if type(other) is not Traced and issubclass(type(other), _ANSWERING):
        return NotImplemented
    if a.__class__ in NUMBERS and b.__class__ in NUMBERS:
        return trace.call(on_numbers, operands, {}, varies=ufunc is np.power)
    for number, other in ((a, b), (b, a)):
        if type(number) is Traced and not isinstance(other, _NUMERIC):
            if type(number._example) in NUMBERS:
                return NotImplemented  # Python then answers `rate == None` or `[0] * n` itself
            if not is_plain(number):
                return trace.call(on_numbers, (fixed(a), fixed(b)), {}, varies=True)
    if ufunc is np.power and type(b) in (int, float) and b in (2, 0.5) and a.dtype.kind == "f":
        return trace.call(np.square if b == 2 else np.sqrt, (a,), {})
    return trace.call(ufunc, operands, {})


@MatchesAsArray.register
class Traced(StandIn):
    """The compiler's stand-in. Its example is the array or number of this dry run."""

    __slots__ = ("__weakref__", "_given", "_on_write", "_recorded", "_shared", "_source", "_trace")
    __array_priority__ = 100
    _functions = {f: functools.partial(_operate, f) for f in ON_NUMBERS} | {
        f: f for f in (np.reshape, np.swapaxes, np.transpose)
    }

    def __init__(
        self, trace: Recorder, value: Value, now: Array, shared: bool = False, given: bool = False
    ) -> None:
        if type(now) is np.ndarray:
            now.setflags(False)  # type: ignore[call-arg]  # read-only; a keyword is slower
        self._trace, self._recorded, self._example = trace, value, now
        self._shared = shared  # something else carries the same real array
        self._given = given  # it is the caller's own array
        self._on_write: Callable[[], None] | None = None  # see core/mutation/watched.py
        self._source: tuple[Traced, Value, Route] | None = None  # a view's base, and its value then

    def _in_place(self, ufunc: np.ufunc, b: Array) -> Array:
        return ufunc(self, b, out=(self,)) if is_plain(self) else _operate(ufunc, self, b)

    def _view_of(self, base: Traced, route: Route) -> None:
        self._source = (base, base._recorded, route)

    def _bases(self) -> list[Traced]:
        """This array, what it is a view of, and so on."""
        bases = [self]
        while bases[-1]._source is not None:
            bases.append(bases[-1]._source[0])
        return bases

    def _latest(self) -> Value:
        """This array's value, after any write to an array that it is a view of."""
        if self._source is not None:
            base, seen, route = self._source
            if base._latest() is not seen and (route := self._route()) is not None:
                self._take(
                    base[route] if type(route) is tuple else base._flat(route[0], self.shape)
                )
                self._view_of(base, route)
        return self._recorded

    def _route(self) -> Index | list[Any] | None:
        """How this view comes from its base. None if it is a copy, as `reshape` sometimes gives."""
        assert self._source is not None
        route = self._source[2]
        if type(route) is tuple or type(route) is list:
            return route
        if route is None:
            fix = "Take a .copy() of the view, or take the view again after the write."
            self._trace.refuse("it mixes writes with a view that the compiler cannot follow", fix)
        if np.may_share_memory(self._example, route):
            return [flat_index(self._example, route)]
        self._source = None
        return None

    def _reshaped(self, shape: Shape) -> Traced:
        return self._trace.call(np.reshape, (self, shape), NO_SETTINGS)

    def _flat(self, index: Array, shape: Shape) -> Traced:
        return self._reshaped((-1,))[index]._reshaped(shape)

    def _take(self, other: Traced) -> None:
        """Take another's value. The layout stays, as it decides which calls give a view."""
        now = other._example
        if now.strides != self._example.strides and now.size:
            now = laid_like(self._example, now)
        self._recorded, self._example, self._shared = other._recorded, now, True

    def _become(self, result: Traced) -> None:
        """Take `result` as this array's new value, and pass the write on to its base."""
        if self._on_write is not None:
            self._on_write()
        if self._source is not None and (route := self._route()) is not None:
            base = self._source[0]
            if type(route) is tuple:
                base[route] = result
            else:
                parts = result._reshaped((-1,)), base._reshaped((-1,))
                whole = self._trace.update(assigned, *parts, tuple(route))
                base._become(whole._reshaped(base.shape))
            self._view_of(base, route)
        self._take(result)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Array, **settings: Any
    ) -> Array:
        for x in inputs + settings.get("out", ()):
            if type(x) is not Traced and issubclass(type(x), _ANSWERING):
                return NotImplemented
        return self._trace.call_ufunc(ufunc, method, inputs, settings)

    def __array_function__(
        self, f: Function, types: Kinds, args: Arguments, settings: Settings
    ) -> Array:
        for kind in types:
            if kind is not Traced and issubclass(kind, _ANSWERING):
                return NotImplemented
        if not types and isinstance(args[-1], Tensor):  # a method, such as X.dot(t), converts it
            args = (*args[:-1], as_constant(args[-1], "a plain array"))
        return self._trace.call_function(f, args, settings)

    def __getitem__(self, index: Array) -> Array:
        index = index if type(index) is tuple else (index,)
        if is_literal(index):
            result = self._trace.call(operator.getitem, (self, index), NO_SETTINGS)
            if type(result) is Traced and type(result._example) is np.ndarray:
                result._source = (self, self._recorded, index)
            return result
        index = substitute(index, values_of)
        if any(type(part) is Batched for part in index):
            return picked(self, index=index)
        varies = any(_sizes_result(part) for part in index)
        result = self._trace.call(operator.getitem, (self, index), {}, varies)
        self._trace.hold_fixed(NEW_SELECTION, np.shape(real(result)))
        if type(result) is Traced and is_plain(result) and is_basic(index):
            result._view_of(self, index)
        return result

    def __setitem__(self, index: Array, value: Array) -> None:
        if not is_plain(self):
            self._trace.refuse("it assigns to an item of a number", MEND_THE_ERROR)
        index = substitute(index if type(index) is tuple else (index,), values_of)
        if isinstance(value, Tensor):
            value = as_constant(value, "part of a plain array")
        result, pieces = self._trace.update(assigned, value, self, index), self._trace.pieces
        if self._given and len(pieces) < MAX_PIECES and is_basic(index):
            can_fail = self.dtype.kind != "f" and self.dtype != getattr(value, "dtype", None)
            if not can_fail:
                pieces[result._recorded] = substitute((index, value), _as_it_is_now)
        self._become(result)

    def _other_member(self, name: str) -> object:
        # A stand-in lies in memory as the real array does, but is never writable or its owner.
        is_layout = name in ("flags", "strides") and not asked_by_user()
        if is_layout or name in ("itemsize", "nbytes") or not hasattr(self._example, name):
            return getattr(self._example, name)
        fix = "Use indexing and NumPy's functions, such as x.reshape(-1) or np.real(x), instead."
        return self._trace.refuse(f"it uses .{name} of an array", fix)

    def copy(self, order: str = "C") -> Traced:
        value, now = self._latest(), self._example
        if type(now) is np.ndarray:
            # A piece of an array that is being filled must not keep the whole of it in use.
            if value.function is operator.getitem and value.args[0].function != INPUT:
                return self._trace.call(np.copy, (self,), {"order": order})
            same_layout = order == "K" or (order == "C" and now.flags.c_contiguous)
            if not (same_layout and now.flags.owndata):
                return Traced(self._trace, value, now.copy(order))  # type: ignore[arg-type]
        elif order != "C":
            now.copy(order)  # only to check `order`
        self._shared = True
        return Traced(self._trace, value, now, shared=True)  # no write ever changes `now`

    def conj(self) -> Array:
        return np.conj(self) if np.iscomplexobj(self._example) else self

    conjugate = conj
    real = property(lambda self: np.real(self) if np.iscomplexobj(self._example) else self)
    imag = property(lambda self: self._trace.call_function(np.imag, (self,), {}))

    def astype(self, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Array:
        if order != "K" and is_plain(self):
            function = np.array if copy else np.asarray
            return self._trace.call_function(function, (self, dtype), {"order": order})
        if (dtype := np.dtype(real(dtype))) == self.dtype:
            return self.copy(order) if copy else self
        return self._trace.call(cast, (self, dtype), {})

    def item(self, *index: object) -> Array:
        return self._trace.call(item, (self, *index), {})

    def tolist(self) -> object:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self._latest().function != CONSTANT:
            fix = "Write np.stack([a, b]) for a list of values, and np.asarray(x) to convert."
            self._trace.refuse("it hands a value to code that needs the real numbers", fix)
        return np.array(self._example, dtype, copy=copy)

    def __float__(self) -> float:
        return float(self.__array__())

    def __bool__(self) -> bool:
        self._latest()
        return self._trace.expect(self, bool)

    def __index__(self) -> int:
        self._latest()
        return self._trace.expect(self, operator.index)

    def __int__(self) -> int:
        return operator.index(self._trace.call(int, (self,), {}))

    def __round__(self, digits: int | None = None) -> Array:
        return self._trace.call(round, (self, digits), {})

    def __hash__(self) -> int:
        return hash(fixed(self) if isinstance(self._example, int | np.integer) else float(self))

    def __len__(self) -> int:
        return len(self._example)

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self._example)))

    shape, dtype, ndim, size = (
        property(operator.attrgetter(f"_example.{name}"))
        for name in ("shape", "dtype", "ndim", "size")
    )

    def __contains__(self, x: object) -> bool:
        return len(self) >= 0 and bool(np.any(self == x))  # a number has no length, and no `in`

    def _for_text(self) -> object:
        if self._latest().function is CONSTANT or isinstance(self._example, int | np.integer):
            return real(fixed(self))
        return self._trace.refuse("it turns a value into text", SAY_IT_OUTSIDE)

    def __format__(self, spec: str) -> str:
        return format(self._for_text(), spec)

    def __str__(self) -> str:
        return str(self._for_text())

    def __repr__(self) -> str:
        return repr(self._for_text())


def _if_it_has(name: str) -> property:
    """Traced's method of this name, unless it carries a Python number, which has none."""
    member = getattr(Traced, name)
    return property(lambda self: (getattr(self._example, name), member.__get__(self))[1])


for _name in {*dir(Traced)} - {"dtype", "imag", "ndim", "real", "shape", "size"}:
    if not _name.startswith("_"):
        setattr(Traced, _name, _if_it_has(_name))
# A `__getattr__` would do for the rest, but it slows the reading of every attribute.
for _name in {*dir(np.ndarray), *dir(np.float64), *dir(np.int64), *dir(int)} - {*dir(Traced)}:
    if not _name.startswith("_"):
        setattr(Traced, _name, property(functools.partial(Traced._other_member, name=_name)))
_USUAL = {Traced, np.ndarray, np.float64, np.float32, float, int}


def _as_it_is_now(x: Array) -> Array:
    return x.copy() if is_plain(x) else x


def _sizes_result(part: object) -> bool:
    """Whether the shape that this part of an index selects depends on data."""
    if type(part) is slice:
        return Traced in (type(part.start), type(part.stop), type(part.step))
    if type(part) is list:
        return any(type(x) is Traced or _sizes_result(x) for x in part)
    return type(part) is Traced and np.result_type(part._example).kind == "b"
