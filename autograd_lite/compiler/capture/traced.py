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

from ...core.graph import Array, Function, Settings, T
from ...core.mutation.indexing import Index, assigned, is_basic
from ...core.mutation.snapshots import read_only
from ...core.standin import StandIn, is_plain
from ...core.tensor import Tensor, as_constant, values_of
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

Kinds = tuple[type, ...]
NUMBERS = (int, float, bool)
_NUMERIC = (np.ndarray, np.generic, int, float, complex)


class Recorder(Protocol):
    """What a Traced reports to: the Trace of tracer.py."""

    def call(self, f: Function, args: Arguments, kw: Settings, /, varies: bool = ...) -> Array: ...
    def call_function(self, f: Function, args: Arguments, kw: Settings, /) -> Array: ...
    def call_ufunc(self, f: np.ufunc, method: str, args: Arguments, kw: Settings, /) -> Array: ...
    def update(self, f: Function, value: Array, base: Array, index: Index, /) -> Array: ...
    def constant(self, data: Array) -> Array: ...
    def expect(self, traced: Traced, convert: Callable[[Array], T]) -> T: ...
    def refuse(self, reason: str) -> NoReturn: ...


def real(x: Array) -> Array:
    """What NumPy is given for `x`: read-only, so that no write can go unrecorded."""
    return x._example if type(x) is Traced else read_only(x)


def fixed(x: Array) -> Array:
    """A whole number as it is now, which the program then checks. Anything else stays."""
    is_whole = type(x) is Traced and isinstance(x._example, int | np.integer)
    return type(x._example)(x._trace.expect(x, int)) if is_whole else x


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
_ON_NUMBERS: dict[np.ufunc, Function] = {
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
    trace, on_numbers = traced._trace, _ON_NUMBERS[ufunc]
    if traced._recorded.dtype is not None and type(other) in _USUAL and ufunc is not np.power:
        return trace.call(ufunc, operands, NO_SETTINGS)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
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


def _refusal(what: str) -> Function:
    return lambda self, *args, **settings: self._trace.refuse(f"it {what}")


class Traced(StandIn):
    """The compiler's stand-in. Its example is the array or number of this dry run."""

    __slots__ = ("__weakref__", "_given", "_on_write", "_recorded", "_shared", "_source", "_trace")
    __array_priority__ = 100
    _functions = {f: functools.partial(_operate, f) for f in _ON_NUMBERS} | {
        f: f for f in (np.reshape, np.swapaxes, np.transpose)
    }

    def __init__(
        self, trace: Recorder, value: Value, now: Array, shared: bool = False, given: bool = False
    ) -> None:
        if type(now) is np.ndarray:
            now.setflags(False)  # read-only
        self._trace, self._recorded, self._example = trace, value, now
        self._shared = shared  # something else carries the same real array
        self._given = given  # it is the caller's own array
        self._on_write: Callable[[], None] | None = None  # see core/mutation/watched.py
        # For a view: its base, the base's value then, and its index, if indexing made it.
        self._source: tuple[Traced, Value, Index | None] | None = None

    def _in_place(self, ufunc: np.ufunc, b: Array) -> Array:
        return ufunc(self, b, out=(self,)) if is_plain(self) else _operate(ufunc, self, b)

    def _view_of(self, base: Traced, index: Index | None) -> None:
        self._source = (base, base._recorded, index)

    def _bases(self) -> list[Traced]:
        """This array, what it is a view of, and so on."""
        bases = [self]
        while bases[-1]._source is not None:
            bases.append(bases[-1]._source[0])
        return bases

    def _latest(self) -> Value:
        """This array's value, after any write to an array that it is a view of."""
        if self._source is not None:
            base, seen, index = self._source
            if base._latest() is not seen:
                if index is None:
                    self._trace.refuse("it reads a view of an array after writing to that array")
                fresh = base[index]
                self._recorded, self._example = fresh._recorded, fresh._example
                self._source = fresh._source
        return self._recorded

    def _become(self, result: Traced) -> None:
        """Take a write."""
        if self._given:
            self._trace.refuse("it writes to an array that it was given or has captured")
        if self._on_write is not None:
            self._on_write()
        if self._source is not None:
            base, _, index = self._source
            if index is None:
                self._trace.refuse("it writes through a reshaped view of a plain array")
            base[index] = result
            self._view_of(base, index)
        self._recorded, self._example, self._shared = result._recorded, result._example, True

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Array, **settings: Any
    ) -> Array:
        for x in inputs + settings.get("out", ()):
            if isinstance(x, Tensor):
                return NotImplemented
        return self._trace.call_ufunc(ufunc, method, inputs, settings)

    def __array_function__(
        self, f: Function, types: Kinds, args: Arguments, settings: Settings
    ) -> Array:
        for kind in types:
            if issubclass(kind, Tensor):
                return NotImplemented
        return self._trace.call_function(f, args, settings)

    def __getitem__(self, index: Array) -> Array:
        index = index if type(index) is tuple else (index,)
        if is_literal(index):
            result = self._trace.call(operator.getitem, (self, index), NO_SETTINGS)
            if type(result) is Traced and type(result._example) is np.ndarray:
                result._source = (self, self._recorded, index)
            return result
        index = substitute(index, values_of)
        varies = any(_sizes_result(part) for part in index)
        result = self._trace.call(operator.getitem, (self, index), {}, varies)
        if type(result) is Traced and is_plain(result) and is_basic(index):
            result._view_of(self, index)
        return result

    def __setitem__(self, index: Array, value: Array) -> None:
        if not is_plain(self):
            self._trace.refuse("it assigns to an item of a number")
        index = substitute(index if type(index) is tuple else (index,), values_of)
        if isinstance(value, Tensor):
            value = as_constant(value, "part of a plain array")
        self._become(self._trace.update(assigned, value, self, index))

    def _other_member(self, name: str) -> object:
        # A stand-in lies in memory as the real array does, but is never writable or its owner.
        is_layout = name in ("flags", "strides") and not asked_by_user()
        if is_layout or name in ("itemsize", "nbytes") or not hasattr(self._example, name):
            return getattr(self._example, name)
        return self._trace.refuse(f"it uses .{name} of an array")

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
            self._trace.refuse("it hands an array to code that cannot be traced")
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
    __str__ = __repr__ = __format__ = _refusal("turns a value into text")
    __contains__ = _refusal("searches an array with `in`")


def _if_it_has(name: str) -> property:
    """Traced's method of this name, unless it carries a Python number, which has none."""
    member = getattr(Traced, name)
    return property(lambda self: (getattr(self._example, name), member.__get__(self))[1])


for _name in dir(Traced):
    if not _name.startswith("_") and _name not in ("dtype", "ndim", "shape", "size"):
        setattr(Traced, _name, _if_it_has(_name))
# A `__getattr__` would do for the rest, but it slows the reading of every attribute.
for _name in {*dir(np.ndarray), *dir(np.float64), *dir(np.int64), *dir(int)} - {*dir(Traced)}:
    if not _name.startswith("_"):
        setattr(Traced, _name, property(functools.partial(Traced._other_member, name=_name)))
_USUAL = {Traced, np.ndarray, np.float64, np.float32, float, int}


def _sizes_result(part: object) -> bool:
    """Whether the shape that this part of an index selects depends on data."""
    if type(part) is slice:
        return Traced in (type(part.start), type(part.stop), type(part.step))
    if type(part) is list:
        return any(type(x) is Traced or _sizes_result(x) for x in part)
    return type(part) is Traced and np.result_type(part._example).kind == "b"
