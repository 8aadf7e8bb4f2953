"""Writing a program as plain NumPy that a person can read, with its buffers reused."""

from __future__ import annotations

import builtins
import keyword
import math
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from ...core.careful.scatters import add_in_place
from ...core.careful.sums import DType, longest_run
from ...core.graph import Settings, Shape
from ...core.mutation.indexing import added_at, assigned, is_basic
from ...core.standin import meaning_of
from ..program import (
    DRAW,
    EXPECT,
    EXPECT_FINITE,
    Loop,
    Program,
    Value,
    cast,
    item,
    uniform,
    values_in,
)

_SYMBOLS: dict[object, str] = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.matmul: "@",
    np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=", np.equal: "==",
    np.not_equal: "!=", operator.add: "+", operator.sub: "-", operator.mul: "*",
    operator.truediv: "/", operator.floordiv: "//", operator.mod: "%", operator.lt: "<",
    operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "!=",
}  # fmt: skip
_RESERVED = {"np", "math", "operator", "step", "OtherPath", *keyword.kwlist, *vars(builtins)}
BUFFER_FROM_SIZE = 256  # NumPy allocates a smaller array as quickly as it takes `out=`
_MAKE_NEW = {assigned, added_at, cast, np.where, np.clip, np.copy, np.concatenate, np.stack}
_MAKE_NEW |= {np.tensordot}


def is_fresh(value: Value) -> bool:
    """Whether a call's result is sure to lie in memory of its own."""
    function = value.function
    if type(function) is np.ufunc or function in _MAKE_NEW:
        return True
    if "equals" in (meaning := meaning_of(function)):
        return not meaning.get("is_view")
    return isinstance(getattr(function, "__self__", None), np.ufunc)


class Writer:
    """Turns calls into lines. `namespace` holds what the lines refer to.

    The values in `given` are computed elsewhere, and must not be overwritten. The inputs in `own`
    may be.
    """

    def __init__(
        self, program: Program, given: Container[Value] = (), own: Container[Value] = ()
    ) -> None:
        self.program, self.given, self.own = program, given, own
        self.loops: dict[str, Loop] = {}  # functions that the lines call, and that body.py defines
        self.names: dict[Value, str] = {}
        self.taken = set(_RESERVED)
        self.namespace: dict[str, object] = {"np": np, "math": math, "operator": operator}
        self.imports = {"import numpy as np"}
        self.constants: dict[str, Value] = {}
        self.buffers: dict[str, Value] = {}
        self._spare: dict[tuple[Shape, DType], list[str]] = defaultdict(list)
        self._buffer_of: dict[Value, str] = {}
        self._turn = {call: turn for turn, call in enumerate(program.calls)}
        self._last_use = _last_uses(program)
        self._dying: dict[int, list[Value]] = defaultdict(list)
        for value, turn in self._last_use.items():
            self._dying[turn].append(value)
        self._kept = set(filter(is_fresh, program.outputs))  # by the caller, so in no reused buffer
        self._shared: set[Value] = set()  # outputs that have been handed out once already
        for value in program.inputs:
            self.names[value] = self.new_name(value.name)

    def new_name(self, label: str) -> str:
        """An identifier that resembles `label`. No other text of the user's reaches the code."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"\S*:", "", label)).strip("_")[-40:]
        if not re.fullmatch(r"[A-Za-z]\w*", stem) or re.fullmatch(r"v\d+", stem):
            stem = f"x_{stem}"
        name, count = stem, 1
        while name in self.taken:
            count = max(count + 1, len(self.taken) if count > 9 else 0)
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name

    def text(self, x: Any) -> str:
        kind = type(x)
        if kind is Value:
            if x not in self.names:
                name = self.names[x] = self.new_name(f"constant{len(self.constants)}")
                self.constants[name] = x
                self.namespace[name] = x.data
            return self.names[x]
        if kind is tuple or kind is list:
            parts = ", ".join(map(self.text, x))
            return f"[{parts}]" if kind is list else f"({parts}{',' * (len(x) == 1)})"
        if kind is slice:
            return f"slice{self.text((x.start, x.stop, x.step))}"
        if isinstance(x, np.dtype):
            return dtype_text(x)
        if kind is complex:
            return f"complex{self.text((x.real, x.imag))}"
        return number_text(x) if kind is float else "..." if x is ... else repr(x)

    def _index(self, index: object) -> str:
        def part(x: object) -> str:
            if type(x) is not slice:
                return self.text(x)
            ends = (x.start, x.stop) if x.step is None else (x.start, x.stop, x.step)
            return ":".join("" if end is None else self.text(end) for end in ends)

        if type(index) is not tuple:
            return self.text(index)
        comma = "," * (len(index) == 1 and type(index[0]) is tuple)
        return ", ".join(map(part, index)) + comma or "()"

    def _function(self, function: Any) -> str:
        if type(function) is Loop:
            self.loops[name := self.new_name(f"loop{len(self.loops)}")] = function
            return name
        if isinstance(getattr(function, "__self__", None), np.ufunc):
            return f"{self._function(function.__self__)}.{function.__name__}"
        name = function.__name__
        for prefix, module in _HOMES:
            if getattr(module, name, None) is function:
                if prefix in ("math.", "operator."):
                    self.imports.add(f"import {prefix[:-1]}")
                return prefix + name
        for alias, known in self.namespace.items():
            if known is function:
                return alias
        alias = self.new_name(name)
        is_scipy = getattr(sys.modules.get("scipy.special"), name, None) is function
        home = "scipy.special" if is_scipy else getattr(function, "__module__", "numpy")
        self.imports.add(f"from {home} import {name}" + f" as {alias}" * (alias != name))
        self.namespace[alias] = function
        return alias

    def _arguments(self, args: Sequence[object], settings: Settings) -> str:
        named = (f"{key}={self.text(x)}" for key, x in settings.items())
        return ", ".join([*map(self.text, args), *named])

    def _expression(self, call: Value) -> str:
        function, args, text = call.function, call.args, self.text
        first = text(args[0]) if args else ""
        has_methods = bool(args) and type(args[0]) is Value and args[0].dtype is not None
        if function == DRAW:
            return f"{first}.{args[1]}({self._arguments(args[3:], call.settings)})"
        if function is operator.getitem:
            return f"{first}[{self._index(args[1])}]"
        if meaning_of(function).get("equals") is np.broadcast_to:  # which is easier to read
            return f"np.broadcast_to({first}, {text(call.shape)})"
        if has_methods and not call.settings:
            if function is np.transpose and (args[1:] in ((), (None,)) or args[1] == (1, 0)):
                return f"{first}.T"
            if function in _METHODS:
                return f"{first}.{_METHODS[function]}({self._arguments(args[1:], {})})"
        if function in _SYMBOLS and not call.settings and _operator_gives_the_same(call):
            return f"{first} {_SYMBOLS[function]} {text(args[1])}"
        return f"{self._function(function)}({self._arguments(args, call.settings)})"

    def lines(self, call: Value) -> list[str]:
        """The lines for one call. Calls must come in the program's order."""
        if call.function == EXPECT:
            value, answer = self.text(call.args[0]), call.args[1]
            differs = f"not {value}" if answer is True else f"{value} != {answer}"
            test = value if answer is False else differs
            lines = [f"if {test}: raise OtherPath"]
        elif call.function == EXPECT_FINITE:
            x = self.text(call.args[0])
            self.imports.add("import math")
            quick = f"math.isfinite(np.vdot({x}, {x}))"
            lines = [f"if not ({quick} or np.isfinite({x}).all()): raise OtherPath"]
        else:
            name = self.names.setdefault(call, f"v{self._turn[call]}")
            lines = self._update(call, name) if call.is_write else [self._assignment(call, name)]
            if call.varies:
                lines.append(f"if {self._differs(call, name)}: raise OtherPath")
        return lines + self.release(call)

    def release(self, call: Value) -> list[str]:
        """Free the memory of the values that `call` was the last to use."""
        dead = []
        for value in self._dying.get(self._turn[call], ()):
            if value in self._buffer_of:
                self._spare[value.shape, value.dtype].append(self._buffer_of.pop(value))
            elif value in self._turn and value.size >= 64 * BUFFER_FROM_SIZE:
                dead.append(self.names[value])
        return [f"del {', '.join(dead)}"] * bool(dead)

    def _differs(self, call: Value, name: str) -> str:
        if call.dtype is not None:
            return f"{name}.shape != {call.shape} or {name}.dtype != {dtype_text(call.dtype)}"
        if issubclass(call.kind, tuple | list):
            return f"len({name}) != {call.shape[0]}"
        return f"type({name}) is not {call.kind.__name__}"

    def _is_own(self, value: Value) -> bool:
        return value in self.own or (is_fresh(value) and value not in self.given)

    def _dies_here(self, x: object, call: Value) -> bool:
        """Whether `call` may overwrite its operand `x`."""
        if type(x) is not Value or self._last_use.get(x) != self._turn[call] or not self._is_own(x):
            return False
        fits = (x.kind, x.shape, x.dtype) == (np.ndarray, call.shape, call.dtype)
        return fits and (call not in self._kept or x not in self._buffer_of)

    def _inherit(self, x: Value, call: Value) -> None:
        self._dying[self._turn[call]].remove(x)
        if x in self._buffer_of:
            self._buffer_of[call] = self._buffer_of.pop(x)

    def _buffer(self, call: Value) -> str:
        spare = self._spare[call.shape, call.dtype]
        if not spare:
            spare.append(self.new_name(f"buffer{len(self.buffers)}"))
            self.buffers[spare[-1]] = call
        self._buffer_of[call] = spare.pop()
        return self._buffer_of[call]

    def _assignment(self, call: Value, name: str) -> str:
        ufunc = call.function
        is_simple = isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not call.settings
        if not is_simple or call.size < BUFFER_FROM_SIZE:
            return f"{name} = {self._expression(call)}"
        dying = [x for x in call.args if not ufunc.signature and self._dies_here(x, call)]
        if dying:
            out = self.names[dying[0]]
            self._inherit(dying[0], call)
        elif call in self._kept or (len(call.shape) > 2 and not ufunc.signature):
            return f"{name} = {self._expression(call)}"  # NumPy keeps the operands' layout
        else:
            out = self._buffer(call)
        return f"{name} = {self._function(ufunc)}({self._arguments(call.args, {})}, out={out})"

    def _update(self, call: Value, name: str) -> list[str]:
        (value, base), index = call.args, call.settings["index"]
        if self._dies_here(base, call) and base is not value:
            start = self.names[base]
            self._inherit(base, call)
        elif (fill := uniform(base)) is not None and not fill.tobytes().strip(b"\0"):
            start = f"np.zeros({call.shape}, {dtype_text(call.dtype)})"
        else:
            start = f"np.array({self.text(base)})"
        if call.function is assigned or is_basic(index):
            sign = "=" if call.function is assigned else "+="
            write = f"{name}[{self._index(index)}] {sign} {self.text(value)}"
        else:
            is_long = math.prod(x.size for x in values_in(index)) > longest_run(call.dtype)
            add = self._function(add_in_place) if is_long else "np.add.at"
            write = f"{add}({name}, {self.text(index)}, {self.text(value)})"
        return [f"{name} = {start}", write]

    def output(self, value: Value) -> str:
        """An output, in memory that nothing else refers to. It is in C order, as native code's
        are, or a parameter would need another trace whenever the tier changed."""
        is_own = value.kind is not np.ndarray or (self._is_own(value) and value not in self._shared)
        self._shared.add(value)
        if is_own and sum(n > 1 for n in value.shape) < 2:
            return self.text(value)
        return f"np.{'asarray' if is_own else 'array'}({self.text(value)}, order='C')"


_HOMES = [("np.", np), ("np.linalg.", np.linalg), ("np.lib.stride_tricks.", np.lib.stride_tricks)]
_HOMES += [("", builtins), ("math.", math), ("operator.", operator)]
_METHODS: dict[object, str] = {cast: "astype", item: "item", np.reshape: "reshape"}
_METHODS |= {np.ravel: "ravel", np.transpose: "transpose", np.swapaxes: "swapaxes", np.clip: "clip"}


def _operator_gives_the_same(call: Value) -> bool:
    if any(type(x) in (list, tuple) for x in call.args):
        return False
    return call.dtype is None or any(type(x) is Value and x.dtype is not None for x in call.args)


def _last_uses(program: Program) -> dict[Value, int]:
    """The turn of the last call that reads each value, or anything that may be a view of it."""
    last = dict.fromkeys(program.outputs, len(program.calls))
    for turn in reversed(range(len(program.calls))):
        call = program.calls[turn]
        until = last.setdefault(call, turn)
        may_view = not is_fresh(call) and not issubclass(
            call.kind, np.generic | int | float | complex
        )
        for x in call.operands():
            last[x] = max(last.get(x, 0), until if may_view else turn)
    return last


def dtype_text(dtype: DType) -> str:
    return f"np.{dtype.type.__name__}"


def number_text(x: Any) -> str:
    if isinstance(x, list):
        return f"[{', '.join(map(number_text, x))}]"
    return repr(x) if math.isfinite(abs(x)) else f"{type(x).__name__}({str(x)!r})"


def indented(lines: Sequence[str]) -> list[str]:
    return ["    " + line for line in lines]
