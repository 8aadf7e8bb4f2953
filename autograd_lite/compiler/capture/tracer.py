"""Recording the NumPy calls of a dry run.

The engine runs unchanged on tensors that hold a Traced, so a trace has forward, backward and the
update in it, from the same rules.
"""

import functools
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from ...core.graph import Array, Function, Settings, T
from ...core.mutation.indexing import Index, added_at, assigned, picked
from ...core.mutation.snapshots import same_bits
from ...core.standin import StandIn, is_concrete, is_plain
from ...core.trees import Tree, leaves, mapped
from ...transforms.memory import memory_limit
from ..program import (
    CONSTANT,
    DRAW,
    EXPECT,
    INPUT,
    NO_SETTINGS,
    Arguments,
    Program,
    Value,
    constant,
    is_literal,
    substitute,
    values_in,
)
from . import known
from .refusals import (
    DO_IT_OUTSIDE,
    MEND_THE_ERROR,
    NEW_BRANCH,
    NEW_CONSTANT,
    NEW_NUMBER,
    NEW_SELECTION,
    UNKNOWN,
    WRAP_IT,
    About,
    Cause,
    Notes,
    Untraceable,
    message,
    raised,
    running_line,
)
from .traced import NUMBERS, Traced, fixed, fixed_size, real

MAX_LINES_NOTED = 200  # finding a line takes time
BYTES_PER_CALL = 2048  # it takes under half of that, with its part of the graph
_LITERALS = {int, float, complex, bool, str, type(None), type(...)}
_SCALARS = (np.generic, *NUMBERS)
# Whether these give a view can depend on the layout, so their result is always taken as one.
_MAY_VIEW = {np.reshape, np.ravel, np.transpose}
# The views that these give take writes, unlike np.broadcast_to's or np.diagonal's.
_WRITABLE_VIEWS = {*_MAY_VIEW, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.flip}
_WRITABLE_VIEWS |= {np.split, np.array_split, np.hsplit, np.vsplit, np.atleast_1d, np.atleast_2d}
_TO_PLAIN = {np.array, np.asarray, np.ascontiguousarray}
_REDUCTIONS: dict[Function, np.ufunc] = {np.sum: np.add, np.prod: np.multiply}
_REDUCTIONS |= {np.all: np.logical_and, np.any: np.logical_or}
_REDUCTIONS |= {np.max: np.maximum, np.min: np.minimum}


class Trace:
    """The program being recorded."""

    def __init__(self) -> None:
        self.program, self.max_calls = Program(), memory_limit() // BYTES_PER_CALL
        self.refusal: str | None = None
        self.last_draw: Value | None = None
        self.has_traced_bool = False
        self.users_code: list[CodeType] = []  # of the functions reached so far
        self.notes: Notes = {}
        self.lines_noted = 0
        self.pieces: dict[Value, tuple[object, object]] = {}  # see writes.py
        self.sources: dict[Value, Array] = {}  # examples of what comes from outside the program
        self._pinned: set[Value] = set()
        self.sees: Function | None = None  # each argument, while the body of a loop is traced

    def refuse(self, reason: str, fix: str = DO_IT_OUTSIDE, about: About = "") -> NoReturn:
        self.refusal = self.refusal or message(reason, fix, about, self.users_code)
        raise Untraceable

    def hold_fixed(self, kind: Cause, answer: object, path: str = "") -> None:
        """Note what this trace holds fixed, of the object at `path` or else at this line."""
        if path:
            self.notes[kind, path, None] = [answer]
        elif (count := self.lines_noted) < MAX_LINES_NOTED:
            self.notes.setdefault((kind, "", running_line()), []).append(answer)
            self.lines_noted = count + 1

    def input(self, example: object, label: str) -> Traced:
        value = Value(INPUT, (), {}, example)
        value.name = label
        if type(example) is np.ndarray:
            value.data, example = example.strides, example.view()
        self.program.inputs.append(value)
        self.sources[value] = example
        return Traced(self, value, example, shared=True, given=True)

    def constant(self, data: Array) -> Array:
        """A result that depends on no input. An array still gets a stand-in, to take writes."""
        if is_concrete(data) and data.dtype.kind in "fiubc":
            return Traced(self, constant(data), data, shared=True)
        return data

    def expect(self, traced: Traced, convert: Callable[[Array], T]) -> T:
        """The bool or int that `traced` is now. The program checks that it is so again."""
        answer = convert(traced._example)
        if traced._recorded.function != CONSTANT:
            self.hold_fixed(NEW_BRANCH if convert is bool else NEW_NUMBER, answer)
            self.program.calls.append(Value(EXPECT, (traced._recorded, answer), {}, None))
        return answer

    def pin(self, traced: Traced) -> None:
        """Have the program check that `traced` is the same again. Native code may round it another
        way, so the check is on what it is computed from."""
        waiting = [traced._latest()]
        for value in waiting:
            if value in self._pinned or value.function is CONSTANT:
                continue
            self._pinned.add(value)
            if value in self.sources:
                now = np.array(self.sources[value])
                self.hold_fixed(NEW_CONSTANT, hash(now.tobytes()))
                source = Traced(self, value, self.sources[value])
                self.call(same_bits, (self.call(np.asarray, (source,), {}), now), {})
            elif value.function in (INPUT, DRAW):  # a random number, or the state of a scan
                self.refuse("it needs a constant, where the value keeps changing", WRAP_IT)
            else:
                waiting += value.operands()

    def operand(self, x: Array) -> Any:
        """What the program holds for the argument `x`."""
        kind = type(x)
        if kind is Traced:
            return x._latest()
        if kind in _LITERALS:
            return x
        if (is_concrete(x) or isinstance(x, np.generic)) and x.dtype.kind in "fiubc":
            value = constant(x)
            if value.data is x and is_concrete(x):
                value.data = x.copy("K")
            return value
        if isinstance(x, np.dtype | type):
            return np.dtype(x)
        if kind is range:
            return list(x)
        if issubclass(kind, StandIn):  # such as a column of a frame, as an index
            return self.operand(np.asarray(x))
        getattr(x, "__array__", None)  # an object that has no copy gives its own reason
        fix = "Pass an array of numbers, or make that call outside the compiled function."
        return self.refuse(f"it passes a {x.__class__.__name__} to NumPy", fix)

    def call(self, f: Function, args: Arguments, settings: Settings, varies: bool = False) -> Array:
        """Run `f` on the real values, and record it. `varies` is as in Value."""
        if self.sees:
            substitute((args, settings), self.sees)
        # A long loop spends its trace here, so the usual arguments are dealt with in line.
        recorded: list[object] = []
        examples, is_constant = [], True
        for x in args:
            if type(x) is Traced:
                value = x._recorded if x._source is None else x._latest()
                is_constant = is_constant and value.function is CONSTANT
                recorded.append(value)
                examples.append(x._example)
            elif type(x) in _LITERALS or (type(x) is tuple and is_literal(x)):
                recorded.append(x)
                examples.append(x)
            else:
                recorded.append(substitute(x, self.operand))
                examples.append(substitute(x, real))
                is_constant = is_constant and _are_constant(recorded[-1:])
        named = substitute(settings, self.operand) if settings else NO_SETTINGS
        try:
            result = f(*examples, **substitute(settings, real)) if settings else f(*examples)
        except Exception as error:
            self.refuse(*raised(getattr(f, "__name__", f), error))
        if is_constant and _are_constant(named.values()):
            return mapped(self.constant, result)
        return self.record(f, tuple(recorded), named, result, varies)

    def record(
        self, f: Function | str, args: Arguments, settings: Settings, result: object, varies: bool
    ) -> Array:
        value, calls = Value(f, args, settings, result), self.program.calls
        value.varies = varies
        calls.append(value)
        if len(calls) > self.max_calls:
            fix = "Write the long loop with ag.scan, or compile only its body."
            self.refuse(f"it makes more than {self.max_calls:,} NumPy calls", fix)
        if value.kind is np.ndarray or isinstance(result, _SCALARS):
            if value.dtype is not None and value.dtype.kind not in "fiubc":
                self.refuse(f"it computes with {value.dtype} data")
            traced = Traced(self, value, result)
            if value.kind is not bool:
                return traced
            # `is True` cannot be traced, so a bool is held fixed. But in a loop, `t > t0` turns.
            self.has_traced_bool |= self.sees is not None
            return traced if self.sees else bool(traced)
        if not isinstance(result, tuple | list):
            calls.pop()  # a refusal's program is still measured, and this call has no size
            self.refuse(f"NumPy gave it a {type(result).__name__}")
        value.shape = (len(result),)
        parts = (
            self.record(operator.getitem, (value, k), {}, x, True) for k, x in enumerate(result)
        )
        return getattr(result, "_make", type(result))(parts)

    def call_function(self, function: Function, args: Arguments, settings: Settings) -> Array:
        """Record a call of one of NumPy's functions, or of a kernel."""
        if function is assigned or function is added_at:
            return self.update(function, *args, **settings)
        is_usual_view = function in _MAY_VIEW and not settings and type(args[0]) is Traced
        if is_usual_view and is_literal(args[1:]):
            return _tied(self.call(function, args, NO_SETTINGS), function, args[:1])
        if function in known.LAYOUT_QUERIES or function is np.may_share_memory:
            if function is np.size:
                args, settings = (args[0], *map(fixed, args[1:])), substitute(settings, fixed)
            return function(*substitute(args, real), **substitute(settings, real))
        if function in WRITERS:
            return WRITERS[function](*args, **settings)
        if not known.is_pure_array_function(function):
            self.refuse(f"it calls {function.__name__}, {UNKNOWN}", WRAP_IT)
        if settings.get("out") is not None:
            out = settings.pop("out")
            return self._store(self.call_function(function, args, settings), out)
        if function is picked:
            x = args[0] if type(args[0]) is Traced else self.constant(np.array(args[0]))
            return x[settings["index"]]
        first = args[0] if args else None
        if function in _TO_PLAIN and type(first) is Traced and first._on_write is not None:
            args = (first[...], *args[1:])  # np.asarray(w.data) is a view, as `.data` is a subclass
        if function in _SHORTCUTS and type(first) is Traced:
            result = _SHORTCUTS[function](*args, **settings)
            if result is not NotImplemented:
                return result
        is_reduction = function in _REDUCTIONS and len(args) in (1, 2)
        if is_reduction and set(settings) <= {"axis", "keepdims"}:
            settings = {"axis": args[1] if len(args) == 2 else None, **settings}
            return self.call_ufunc(_REDUCTIONS[function], "reduce", args[:1], settings)
        # A whole number past the first argument is a size or an axis, which shapes depend on.
        if function is not np.where and function is not np.clip:
            fix = fixed_size if function in _REARRANGING else fixed
            args, settings = (*args[:1], *substitute(args[1:], fix)), substitute(settings, fix)
        given = (*args, *settings.values())
        if function in _MAY_VIEW and {x.upper() for x in given if type(x) is str} & {"A", "K"}:
            self.refuse("it depends on the layout of an array in memory", 'Give order="C" or "F".')
        result = self.call(function, args, settings, varies=not _has_static_shape(function, args))
        if function in _SIZED_BY_VALUES and Traced in map(type, args):
            self.hold_fixed(NEW_SELECTION, [np.shape(real(x)) for x in leaves(result)])
        if type(result) is Traced:
            return _tied(result, function, given)
        return mapped(lambda part: _tied(part, function, given), result)

    def call_ufunc(
        self, ufunc: np.ufunc, method: str, inputs: Arguments, settings: Settings
    ) -> Array:
        if ufunc not in _PURE_UFUNCS:
            if not known.is_pure_array_function(ufunc):
                self.refuse(f"it calls {ufunc.__name__}, {UNKNOWN}", WRAP_IT)
            _PURE_UFUNCS.add(ufunc)
        if ufunc is np.power and method == "__call__" and not settings:
            return self.power(*inputs)
        if method == "__call__" and not settings:
            return self.call(ufunc, inputs, NO_SETTINGS)
        (out, *more) = settings.pop("out", (None,))
        if method == "at" and ufunc is np.add:
            out, index, value = inputs
            result = self.update(added_at, value, out, index if type(index) is tuple else (index,))
        elif method == "__call__" and not more and out is not None and "where" in settings:
            where = settings.pop("where")
            result = self._store(self.call(ufunc, inputs, settings), out.copy())
            result = self.call(np.where, (where, result, out), {})
        elif method == "at" or more or (out is not None and "where" in settings):
            fix = "Assign the result instead, as in a[index] = np.maximum(a[index], b)."
            self.refuse(f"it writes in place with {ufunc.__name__}{'.at' * (method == 'at')}", fix)
        elif method == "__call__":
            result = self.call(ufunc, inputs, settings)
        else:
            result = self.call(getattr(ufunc, method), inputs, substitute(settings, fixed_size))
        stored = result if out is None else self._store(result, out)
        return None if method == "at" else stored

    def power(self, x: Array, exponent: Array) -> Array:
        """NumPy takes fifty times as long over a cube as over two products."""
        if type(exponent) is int and exponent in (3, 4) and is_plain(x) and x.dtype.char in "fd":
            square = np.square(x)
            return square * (x if exponent == 3 else square)
        return self.call(np.power, (x, exponent), NO_SETTINGS)

    def _store(self, result: Array, out: object) -> Traced:
        """Honour `out=`."""
        if type(out) is not Traced:
            self.refuse(f"it gives a {out.__class__.__name__} as out=", "Assign the result.")
        if not np.can_cast(result.dtype, out.dtype, "same_kind"):
            self.refuse(f"it stores {result.dtype} in an array of {out.dtype}", MEND_THE_ERROR)
        fits = type(result) is Traced and is_plain(result)
        if not (fits and (result.shape, result.dtype) == (out.shape, out.dtype)):
            result = self.update(assigned, result, out, (...,))
        out._become(result)
        return out

    def update(
        self, function: Function, value: Array, base: Array, index: Index, reuse: bool = False
    ) -> Array:
        """Record `assigned` or `added_at`. The program decides for itself what it can reuse."""
        if self.sees:
            substitute((value, base, index), self.sees)
        args, is_fixed = (substitute(value, self.operand), self.operand(base)), is_literal(index)
        settings = {"index": index if is_fixed else substitute(index, self.operand)}
        if args[1].function is CONSTANT and _are_constant((args, settings["index"])):
            return self.call(function, (value, base), {"index": index})
        if type(base) is Traced:
            reuse = reuse and not base._shared and base._example.flags.owndata
        buffer = base._example if type(base) is Traced else base
        if reuse and type(buffer) is np.ndarray:
            buffer.flags.writeable = True
        new, where = substitute(value, real), index if is_fixed else substitute(index, real)
        try:
            result = function(new, buffer, index=where, reuse=reuse)
        except Exception as error:
            self.refuse(f"an assignment raised {error!r}", MEND_THE_ERROR)
        return self.record(function, args, settings, result, False)


_SIZED_BY_VALUES = {np.arange, np.flatnonzero, np.nonzero, np.ones, np.unique, np.zeros}
_PURE_UFUNCS: set[np.ufunc] = set()
_REARRANGING = {np.reshape, np.ravel, np.transpose, np.swapaxes, np.concatenate, np.stack, np.mean}


def _are_constant(tree: Tree) -> bool:
    return all(x.function is CONSTANT for x in values_in(tree))


def _has_static_shape(function: Function, args: Arguments) -> bool:
    """Whether the result's shape follows from the shapes of the arguments."""
    if function in _REARRANGING:
        return not any(type(x) is Traced for x in args[1:])
    return function in (np.dot, np.clip) or (function is np.where and len(args) == 3)


def _tied(result: object, function: object, given: Arguments) -> object:
    """`result`, as the very argument that NumPy gave back, or as a view of the one it shows."""
    if type(result) is Traced and type(now := result._example) is np.ndarray:
        for x in given:
            if type(x) is Traced:
                if now is x._example:
                    return x
                is_view = now.base is not None
                if function in _MAY_VIEW or (is_view and np.may_share_memory(now, x._example)):
                    result._view_of(x, x._example if function in _WRITABLE_VIEWS else None)
    return result


def _copy(x: Traced, order: str = "K", subok: bool = False) -> Array:
    return x.copy(order) if is_plain(x) else NotImplemented


def _array(copies: bool, x: Traced, dtype: DTypeLike | None = None, **settings: object) -> Array:
    if not is_plain(x) or settings:
        return NotImplemented
    return x.astype(x.dtype if dtype is None else dtype, copy=copies)


def _like(function: Function) -> Function:
    def make(x: Traced, dtype: object = None, *args: object, **settings: object) -> Array:
        args, settings = substitute((args, settings), fixed)
        return x._trace.constant(function(x._example, real(dtype), *args, **settings))

    return make


def _copy_to(dst: Traced, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    np.copyto(real(dst).copy(), substitute(src, real), casting, real(where))  # for its errors
    dst[...] = src if where is True else np.where(where, src, dst)


def _fill_diagonal(a: Traced, val: Array, wrap: bool = False) -> None:
    places = np.full(a.shape, -1)
    np.fill_diagonal(places, np.arange(a.size) % np.size(val), wrap)
    a[np.nonzero(places >= 0)] = np.ravel(val)[places[places >= 0]] if np.ndim(val) else val


# NumPy's functions that write to their first argument.
WRITERS: dict[Function, Function] = {np.copyto: _copy_to, np.fill_diagonal: _fill_diagonal}
# Calls on a Traced that need not be recorded as they are. Each may give NotImplemented.
_SHORTCUTS: dict[Function, Function] = {
    np.copy: _copy,
    np.array: functools.partial(_array, True),
    np.asarray: functools.partial(_array, False),
    np.astype: lambda x, dtype, **settings: x.astype(dtype, **settings),
    np.zeros_like: _like(np.zeros_like),
    np.empty_like: _like(np.zeros_like),
    np.ones_like: _like(np.ones_like),
    same_bits: lambda a, b: (
        True if type(b) is Traced and a._latest() is b._latest() else NotImplemented
    ),
}
