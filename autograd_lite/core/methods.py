"""ndarray's operators and methods, for tensors and stand-ins. Each becomes one NumPy function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from operator import eq, ge, gt, le, lt, ne
from typing import ClassVar, Protocol, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .graph import Array, Function, T

_COLUMNS = ("polars.", "dask.")


class Method(Protocol):
    """To a type checker, a method that gives an array of its own kind."""

    def __get__(self, x: T, owner: type | None = None, /) -> Callable[..., T]: ...


def has_own_arithmetic(x: object) -> bool:
    """Whether `x` answers NumPy's calls itself, as arrays with units or named axes do.

    The columns of pandas, polars and Dask do too, but beside a tensor they are plain numbers.
    """
    kind, numpys = type(x), np.ndarray.__array_ufunc__
    is_column = hasattr(kind, "__pandas_priority__") or kind.__module__.startswith(_COLUMNS)
    if is_column or issubclass(kind, ArrayMethods):
        return False
    is_duck = hasattr(kind, "__array_function__") and not issubclass(kind, np.ndarray)
    return is_duck or getattr(kind, "__array_ufunc__", numpys) is not numpys


def _answer_of(other: Array, ufunc: np.ufunc, operands: Array, error: Exception) -> Array:
    """After an operator has failed, give `other` the turn that it would get beside an ndarray."""
    is_array = hasattr(other, "__array__") or hasattr(other, "toarray")  # dense, or sparse
    if (is_array or isinstance(other, Number | Sequence)) and not has_own_arithmetic(other):
        raise error
    return ufunc(*operands) if getattr(type(other), "__array_ufunc__", None) else NotImplemented


def _operators(ufunc: np.ufunc) -> list[Method]:
    """`a + b`, `b + a` and `a += b`. They skip NumPy's dispatch, which costs a microsecond.

    An operand of another kind makes the operation fail, and only then is it looked at, so that
    the usual ones pay nothing.
    """

    def forward(a: Array, b: Array) -> Array:
        try:
            return a._functions[ufunc](a, b)
        except Exception as error:
            return _answer_of(b, ufunc, (a, b), error)

    def reflected(a: Array, b: Array) -> Array:
        try:
            return a._functions[ufunc](b, a)
        except Exception as error:
            return _answer_of(b, ufunc, (b, a), error)

    return cast(list[Method], [forward, reflected, lambda a, b: a._in_place(ufunc, b)])


def _comparison(ufunc: np.ufunc, compare: Function) -> Function:
    def method(a: Array, b: Array) -> Array:
        try:
            return a._functions[ufunc](a, b)
        except TypeError:  # an ndarray compares with more than its ufunc does, such as text
            return compare(np.array(a.detach() if hasattr(a, "detach") else a)[()], b)

    return method


def _operator(ufunc: np.ufunc) -> Function:
    return lambda a: a._functions[ufunc](a)


def _method(function: Function) -> Function:
    def method(self: Array, /, *args: object, **settings: object) -> Array:
        return self.__array_function__(function, (), (self, *args), settings)

    method.__name__, method.__doc__ = function.__name__, f"`np.{function.__name__}` of this array."
    return method


def _methods(make: Function, *functions: Function) -> list[Method]:
    return [make(function) for function in functions]


def _queries(*functions: Function) -> list[Function]:
    return list(map(_method, functions))


class ArrayMethods:
    """A subclass says what the functions do, by `__array_function__` and these two hooks."""

    __slots__ = ()
    _functions: ClassVar[Mapping[object, Function]]  # what to run for each NumPy function
    _in_place: Callable[[np.ufunc, Array], Array]  # `self._in_place(np.add, b)` is `self += b`

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__, _ = _operators(np.divmod)
    __neg__, __pos__, __abs__ = _methods(_operator, np.negative, np.positive, np.absolute)
    __eq__, __ne__ = _comparison(np.equal, eq), _comparison(np.not_equal, ne)
    __lt__, __le__ = _comparison(np.less, lt), _comparison(np.less_equal, le)
    __gt__, __ge__ = _comparison(np.greater, gt), _comparison(np.greater_equal, ge)
    __invert__ = _operator(np.invert)

    sum, prod, mean, std, var = _methods(_method, np.sum, np.prod, np.mean, np.std, np.var)
    max, min, cumsum, cumprod = _methods(_method, np.max, np.min, np.cumsum, np.cumprod)
    clip, dot, trace, diagonal = _methods(_method, np.clip, np.dot, np.trace, np.diagonal)
    ravel, squeeze, swapaxes = _methods(_method, np.ravel, np.squeeze, np.swapaxes)
    take, repeat, choose = _methods(_method, np.take, np.repeat, np.choose)
    # These have no gradient, so even a tensor gives a plain array.
    all, any, round, nonzero, put = _queries(np.all, np.any, np.round, np.nonzero, np.put)
    argmax, argmin, argsort = _queries(np.argmax, np.argmin, np.argsort)
    argpartition, searchsorted = _queries(np.argpartition, np.searchsorted)

    def reshape(self, shape: ArrayLike, /, *more: int, **settings: object) -> Self:
        """`np.reshape` of this array. The lengths may come one by one."""
        return self._functions[np.reshape](self, (shape, *more) if more else shape, **settings)

    def transpose(self, *axes: ArrayLike | None) -> Self:
        """`np.transpose` of this array. The axes may come one by one."""
        return self._functions[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Self:
        """This array with its axes reversed."""
        return self._functions[np.transpose](self)

    @property
    def mT(self) -> Self:
        """This array with its last two axes swapped."""
        return self._functions[np.swapaxes](self, -1, -2)

    def flatten(self: Array, order: str = "C") -> Array:
        """A copy with one axis."""
        return self.ravel(order).copy()

    def fill(self: Array, value: ArrayLike) -> None:
        """Set every entry to `value`."""
        self[...] = np.reshape(value, ())

    def sort(self: Array, /, *args: object, **settings: object) -> None:
        """Sort in place."""
        self[...] = np.sort(self, *args, **settings)  # type: ignore[call-overload]

    def partition(self: Array, /, *args: object, **settings: object) -> None:
        """Partition in place."""
        self[...] = np.partition(self, *args, **settings)  # type: ignore[call-overload]
