"""Native forms that are written in NumPy. They run on a stand-in, which lowers each call."""

import functools
import math
import operator
from typing import NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ....core.dispatch import is_scipys
from ....core.graph import Array, Axis, Function, Settings, Shape
from ....core.mutation.indexing import Index, added_at, assigned, last_writes, picked
from ....core.standin import StandIn, meaning_of
from ....core.table import FUNCTIONS
from ....core.tensor import Tensor, values_of, wrap
from ....core.trees import leaves, mapped
from ...program import CONSTANT, Arguments, Value, cast, substitute
from ..ir import Access
from .operands import Lowering, NoNativeForm, require

SHORT = 32  # entries, up to which a running total is worth a sum of its own for each


class _Itself(dict[object, Function]):
    def __missing__(self, function: Function) -> Function:
        return function


class _Lowered(StandIn):
    """An array of the graph. Its example gives each result its shape and dtype, and no more."""

    __array_priority__ = 100
    _functions = _Itself()

    def __init__(self, lower: Function, lowering: Lowering, value: Value, example: Array) -> None:
        self._lower, self._lowering, self.value, self._example = lower, lowering, value, example

    def _call(self, f: Function, *args: Array, **settings: Array) -> Array:
        if any(isinstance(x, Tensor) for x in leaves(args)):
            return NotImplemented
        settings.pop("reuse", None)
        examples, named = substitute((args, settings), lambda x: getattr(x, "_example", x))
        example = np.asarray(f(*examples, **named))
        args, settings = substitute((args, settings), lambda x: _value_of(self._lowering, x))
        value = Value(f, args, settings, example)
        self._lowering.shared[value] = self._lower(value)
        return _Lowered(self._lower, self._lowering, value, example)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *args: Array, **settings: Array) -> Array:
        require("out" not in settings and how != "at")
        return self._call(ufunc if how == "__call__" else getattr(ufunc, how), *args, **settings)

    def __array_function__(self, f: Function, _: object, args: Arguments, kw: Settings) -> Array:
        if f in (np.ndim, np.shape, np.size, np.result_type):
            return f(*(getattr(x, "_example", x) for x in args), **kw)
        if f is picked:
            return self._call(operator.getitem, args[0], kw["index"])
        return self._call(f, *args, **kw)

    def __getitem__(self, index: Array) -> Array:
        return self._call(operator.getitem, self, index if type(index) is tuple else (index,))

    def astype(self, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Array:
        return self._call(cast, self, np.dtype(dtype))

    def copy(self, order: str = "C") -> Array:
        return self

    def check(self) -> None:
        """Abandon the run unless all of these booleans are true."""
        self._lowering.graph.check(self._lowering.array(self.value))

    def __len__(self) -> int:
        return len(self._example)

    def __array__(self, *args: object, **settings: object) -> NoReturn:
        raise NoNativeForm  # its values are not known yet

    __bool__ = __array__
    shape, dtype, ndim, size, itemsize, flags, strides = (
        property(operator.attrgetter(f"_example.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "itemsize", "flags", "strides")
    )


def _value_of(lowering: Lowering, x: Array) -> object:
    if type(x) is _Lowered:
        return x.value
    return lowering.constant(np.array(x)) if isinstance(x, np.ndarray | np.generic) else x


def _as_for_tensors(function: Function, *args: Array, **settings: Array) -> Array:
    args, settings = mapped(lambda x: wrap(x) if type(x) is _Lowered else x, (args, settings))
    return values_of(FUNCTIONS[function](*args, **settings))


def _array(parts: Array, dtype: DTypeLike | None = None) -> Array:
    require(type(parts) in (list, tuple))
    whole = np.stack([_array(part) if type(part) in (list, tuple) else part for part in parts])
    require(dtype is None or np.dtype(dtype).kind == "f")  # an integer might not fit
    return whole if dtype is None else whole.astype(dtype)


def _roll(a: Array, shift: Array, axis: Axis = None) -> Array:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    for places, one in np.broadcast(shift, axis):
        before, cut = [slice(None)] * (one % a.ndim), -int(places) % a.shape[one]
        a = np.concatenate([a[*before, cut:], a[*before, :cut]], int(one))
    return a


def _first(best: np.ufunc, a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """np.argmax or np.argmin."""
    is_best = (a == best.reduce(a, axis, keepdims=True)) | (a != a)
    shape = [n if axis in (None, k, k - a.ndim) else 1 for k, n in enumerate(a.shape)]
    places = np.where(is_best, np.arange(math.prod(shape)).reshape(shape), a.size)
    return np.min(places, axis, keepdims=keepdims)


def _running(ufunc: np.ufunc, a: Array, axis: int | None = None) -> Array:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    require((n := a.shape[axis]) <= SHORT and a.size * n <= 2**14)
    terms = np.where(np.tri(n, dtype=bool), a.swapaxes(axis, -1)[..., None, :], ufunc.identity)
    return ufunc.reduce(terms, -1).swapaxes(axis, -1)


def _norm(x: Array, ord: object = None, axis: Axis = None, keepdims: bool = False) -> Array:
    require(x.dtype.kind == "f" and (ord is None or (ord == 2 and x.ndim == 1)))
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _variance(a: Array, *args: Array, **settings: Array) -> Array:
    require(a.dtype.kind == "f" or "mean" not in settings)  # NumPy would subtract integers
    return _as_for_tensors(np.var, a, *args, **settings)


def _bincount(length: int, x: Array, weights: Array = None, minlength: int = 0) -> Array:
    if type(x) is _Lowered:  # NumPy refuses a negative entry, and the largest sets the length
        ((x >= 0) & ((np.maximum.reduce(x) == length - 1) | (length == minlength))).check()
    weights = np.array(1) if weights is None else weights.astype(float)
    return added_at(weights, np.zeros(length, weights.dtype), index=(x,))


def _last_writes(index: Index, shape: Shape) -> Array:
    writer = np.zeros(shape, np.intp)
    places = picked(writer, index=index)
    turns = np.arange(places.size).reshape(places.shape)
    return assigned(turns, writer, index=index)[index] == turns


def _log_sum_exp(x: Array, axis: Axis = 0, keepdims: bool = False) -> Array:
    require(x.dtype.kind == "f")
    top = np.maximum.reduce(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    # The largest terms are 1 each. Leaving one out keeps the digits of small ones.
    ones = np.add.reduce(x == top, axis, x.dtype, keepdims=True)
    rest = np.add.reduce(np.where(x == top, 0, np.exp(x - top)), axis, keepdims=True)
    total = np.log1p(rest + (ones - 1)) + top
    return total if keepdims else np.squeeze(total, axis)


_FORMULAS: dict[object, Function] = {
    np.array: _array,
    np.asarray: _array,
    np.roll: _roll,
    np.argmax: functools.partial(_first, np.maximum),
    np.argmin: functools.partial(_first, np.minimum),
    np.cumsum: functools.partial(_running, np.add),
    np.cumprod: functools.partial(_running, np.multiply),
    np.linalg.norm: _norm,
    np.logaddexp.reduce: _log_sum_exp,
    last_writes: _last_writes,
    np.var: _variance,
    np.std: lambda *args, **settings: np.sqrt(np.var(*args, **settings)),
    np.full: lambda shape, fill_value: np.broadcast_to(fill_value, shape),
    np.round: lambda a: np.rint(a),
    "expit": lambda x: 1 / (1 + np.exp(-1.0 * x)),
}
# For tensors these are already written with other functions.
_COMPOSITES = """amax amin append average clip column_stack cross diag diagflat diff dot dstack
    einsum fliplr flipud gradient hstack kron matrix_power matrix_transpose matvec max min multi_dot
    outer pad polyval prod repeat rot90 select sum take take_along_axis tile trace trapezoid tril
    triu vdot vecdot vecmat vstack"""
for _name in _COMPOSITES.split():
    if _function := getattr(np, _name, None) or getattr(np.linalg, _name, None):  # some are new
        _FORMULAS[_function] = functools.partial(_as_for_tensors, _function)


def _formula_for(call: Value) -> Function | None:
    function = call.numpy_function
    formula = _FORMULAS.get(function) or meaning_of(function).get("formula")
    if isinstance(function, np.ufunc) and not formula:  # SciPy's, which may not be installed
        formula = _FORMULAS.get(function.__name__) if is_scipys(function) else None
    elif function is np.bincount:
        formula = functools.partial(_bincount, call.size)
    elif getattr(function, "__name__", "") == "outer" and not formula:  # a ufunc's
        formula = functools.partial(FUNCTIONS[np.ufunc.outer], function.__self__)
    return formula


def spelled_out(lowering: Lowering, call: Value, lower: Function) -> Access:
    """Run the call's formula, with `lower(call)` for each call that it makes."""
    if (formula := _formula_for(call)) is None:
        raise NoNativeForm
    require(call.size and all(x.size for x in call.operands()))

    def stand_in(x: Array) -> Array:
        if type(x) is not Value or x.function == CONSTANT:
            return x.data if type(x) is Value else x
        example = x.kind() if x.dtype is None else np.zeros(x.shape, x.dtype)
        return _Lowered(lower, lowering, x, example)

    args, settings = substitute((call.args, call.settings), stand_in)
    try:
        with np.errstate(all="ignore"):
            result = _value_of(lowering, formula(*args, **settings))
    except Exception:  # such as an argument that the formula does not take
        raise NoNativeForm from None
    require(type(result) is Value and (result.shape, result.dtype) == (call.shape, call.dtype))
    return lowering.array(result)
