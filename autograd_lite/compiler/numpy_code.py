"""Writing a program as plain NumPy that a person can read, with its buffers reused."""

from __future__ import annotations

import builtins
import keyword
import math
import operator
import re
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from ..core.careful.products import (
    blocked_cumsum,
    blocked_einsum,
    blocked_matmul,
    blocked_tensordot,
)
from ..core.careful.scatters import add_in_place
from ..core.careful.sums import blocked_sum, longest_run
from ..core.mutation.indexing import added_at, assigned, is_basic
from ..ops.shapes import broadcast
from .program import DRAW, EXPECT, EXPECT_FINITE, Program, Value, uniform, values_in
from .traced import cast, item

_SYMBOLS: dict[Any, str] = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.matmul: "@",
    np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=", np.equal: "==",
    np.not_equal: "!=", operator.add: "+", operator.sub: "-", operator.mul: "*",
    operator.truediv: "/", operator.floordiv: "//", operator.mod: "%", operator.lt: "<",
    operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "!=",
}  # fmt: skip
_RESERVED = {"np", "math", "operator", "step", "OtherPath", *keyword.kwlist, *vars(builtins)}
BUFFER_FROM_SIZE = 256  # NumPy allocates a smaller array as quickly as it takes `out=`


_MAKE_NEW = (
    assigned,
    added_at,
    cast,
    np.where,
    np.clip,
    np.copy,
    np.concatenate,
    np.stack,
    np.tensordot,
    blocked_cumsum,
    blocked_einsum,
    blocked_matmul,
    blocked_sum,
    blocked_tensordot,
)


def is_fresh(value: Value) -> bool:
    """Whether a step's result is sure to lie in memory of its own."""
    function = getattr(value.function, "__self__", value.function)
    return isinstance(function, np.ufunc) or value.function in _MAKE_NEW


class Writer:
    """Turns steps into lines. `namespace` holds what the lines refer to.

    The values in `given` are computed elsewhere, and must not be overwritten.
    """

    def __init__(self, program: Program, given: Container[Value] = ()) -> None:
        self.program, self.given = program, given
        self.names: dict[Value, str] = {}
        self.taken = set(_RESERVED)
        self.namespace: dict[str, Any] = {"np": np, "math": math, "operator": operator}
        self.imports: dict[str, None] = {"import numpy as np": None}
        self.constants: dict[str, Value] = {}
        self.buffers: dict[str, Value] = {}
        self._spare: dict[Any, list[str]] = defaultdict(list)
        self._buffer_of: dict[Value, str] = {}
        self._turn = {step: turn for turn, step in enumerate(program.steps)}
        self._last_use = _last_uses(program)
        self._dying: dict[int, list[Value]] = defaultdict(list)
        for value, turn in self._last_use.items():
            self._dying[turn].append(value)
        self._heirs = self._inherited_by_outputs()
        self._shared: set[Value] = set()
        for value in program.inputs:
            self.names[value] = self.new_name(value.label)

    def new_name(self, label: str) -> str:
        """An identifier that resembles `label`. No other text of the user's reaches the code."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"\S*:", "", label)).strip("_")[-40:]
        stem = (
            stem
            if re.fullmatch(r"[A-Za-z]\w*", stem) and not re.fullmatch(r"v\d+", stem)
            else f"x_{stem}"
        )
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
        return number_text(x) if kind is float else "..." if x is ... else repr(x)

    def _index(self, index: Any) -> str:
        def part(x: Any) -> str:
            if type(x) is not slice:
                return self.text(x)
            ends = (x.start, x.stop) if x.step is None else (x.start, x.stop, x.step)
            return ":".join("" if end is None else self.text(end) for end in ends)

        if type(index) is not tuple:
            return self.text(index)
        return (
            ", ".join(map(part, index)) + "," * (len(index) == 1 and type(index[0]) is tuple)
            or "()"
        )

    def _function(self, function: Any) -> str:
        if isinstance(getattr(function, "__self__", None), np.ufunc):
            return f"{self._function(function.__self__)}.{function.__name__}"
        name = function.__name__
        for prefix, module in _HOMES:
            if getattr(module, name, None) is function:
                if prefix in ("math.", "operator."):
                    self.imports[f"import {prefix[:-1]}"] = None
                return prefix + name
        for alias, known in self.namespace.items():
            if known is function:
                return alias
        alias = self.new_name(name)
        is_scipy = getattr(sys.modules.get("scipy.special"), name, None) is function
        home = "scipy.special" if is_scipy else getattr(function, "__module__", "numpy")
        self.imports[f"from {home} import {name}" + f" as {alias}" * (alias != name)] = None
        self.namespace[alias] = function
        return alias

    def _arguments(self, args: Iterable[Any], settings: dict[str, Any]) -> str:
        return ", ".join(
            [*map(self.text, args), *(f"{k}={self.text(x)}" for k, x in settings.items())]
        )

    def _expression(self, step: Value) -> str:
        function, args, text = step.function, step.args, self.text
        first = text(args[0]) if args else ""
        has_methods = bool(args) and type(args[0]) is Value and args[0].dtype is not None
        if function == DRAW:
            return f"{first}.{args[1]}({self._arguments(args[3:], step.settings)})"
        if function is operator.getitem:
            return f"{first}[{self._index(args[1])}]"
        if function is broadcast.__wrapped__:  # type: ignore[attr-defined]
            return f"np.broadcast_to({first}, {text(step.shape)})"
        if has_methods and not step.settings:
            if function is np.transpose and (args[1:] in ((), (None,)) or args[1] == (1, 0)):
                return f"{first}.T"
            if function in _METHODS:
                return f"{first}.{_METHODS[function]}({self._arguments(args[1:], {})})"
        if function in _SYMBOLS and not step.settings and _operator_gives_the_same(step):
            return f"{first} {_SYMBOLS[function]} {text(args[1])}"
        return f"{self._function(function)}({self._arguments(args, step.settings)})"

    def lines(self, step: Value) -> list[str]:
        """The lines for one step. Steps must come in the program's order."""
        if step.function == EXPECT:
            value, answer = self.text(step.args[0]), step.args[1]
            test = (
                value
                if answer is False
                else f"not {value}"
                if answer is True
                else f"{value} != {answer}"
            )
            lines = [f"if {test}: raise OtherPath"]
        elif step.function == EXPECT_FINITE:
            x, self.imports["import math"] = self.text(step.args[0]), None
            quick = f"math.isfinite(np.vdot({x}, {x}))"
            lines = [f"if not ({quick} or np.isfinite({x}).all()): raise OtherPath"]
        else:
            name = self.names.setdefault(step, f"v{self._turn[step]}")
            is_update = step.function is assigned or step.function is added_at
            lines = self._update(step, name) if is_update else [self._assignment(step, name)]
            if step.varies:
                lines.append(f"if {self._differs(step, name)}: raise OtherPath")
        return lines + self.release(step)

    def release(self, step: Value) -> list[str]:
        """Free the memory of the values that `step` was the last to use."""
        dead = []
        for value in self._dying.get(self._turn[step], ()):
            if value in self._buffer_of:
                self._spare[value.shape, value.dtype].append(self._buffer_of.pop(value))
            elif value in self._turn and value.size >= 64 * BUFFER_FROM_SIZE:
                dead.append(self.names[value])
        return [f"del {', '.join(dead)}"] * bool(dead)

    def _differs(self, step: Value, name: str) -> str:
        if step.dtype is not None:
            return f"{name}.shape != {step.shape} or {name}.dtype != {dtype_text(step.dtype)}"
        if issubclass(step.kind, tuple | list):
            return f"len({name}) != {step.shape[0]}"
        return f"type({name}) is not {step.kind.__name__}"

    def _is_own(self, value: Value) -> bool:
        return is_fresh(value) and value not in self.given

    def _dies_here(self, x: Any, step: Value) -> bool:
        """Whether `step` may overwrite its operand `x`."""
        if type(x) is not Value or self._last_use.get(x) != self._turn[step] or not self._is_own(x):
            return False
        fits = (x.kind, x.shape, x.dtype) == (np.ndarray, step.shape, step.dtype)
        return fits and (step not in self._heirs or x not in self._buffer_of)

    def _inherit(self, x: Value, step: Value) -> None:
        self._dying[self._turn[step]].remove(x)
        if x in self._buffer_of:
            self._buffer_of[step] = self._buffer_of.pop(x)

    def _buffer(self, step: Value) -> str:
        spare = self._spare[step.shape, step.dtype]
        if not spare:
            spare.append(self.new_name(f"buffer{len(self.buffers)}"))
            self.buffers[spare[-1]] = step
        self._buffer_of[step] = spare.pop()
        return self._buffer_of[step]

    def _assignment(self, step: Value, name: str) -> str:
        ufunc = step.function
        if (
            not (isinstance(ufunc, np.ufunc) and ufunc.nout == 1)
            or step.size < BUFFER_FROM_SIZE
            or step.settings
        ):
            return f"{name} = {self._expression(step)}"
        dying = [x for x in step.args if not ufunc.signature and self._dies_here(x, step)]
        if dying:
            out = self.names[dying[0]]
            self._inherit(dying[0], step)
        elif step in self._heirs or (len(step.shape) > 2 and not ufunc.signature):
            return f"{name} = {self._expression(step)}"  # NumPy keeps the operands' layout
        else:
            out = self._buffer(step)
        return f"{name} = {self._function(ufunc)}({self._arguments(step.args, {})}, out={out})"

    def _update(self, step: Value, name: str) -> list[str]:
        (value, base), index = step.args, step.settings["index"]
        if self._dies_here(base, step) and base is not value:
            start = self.names[base]
            self._inherit(base, step)
        elif (fill := uniform(base)) is not None and not fill.tobytes().strip(b"\0"):
            start = f"np.zeros({step.shape}, {dtype_text(step.dtype)})"
        else:
            start = f"np.array({self.text(base)})"
        if step.function is assigned or is_basic(index):
            sign = "=" if step.function is assigned else "+="
            write = f"{name}[{self._index(index)}] {sign} {self.text(value)}"
        else:
            is_long = math.prod(x.size for x in values_in(index)) > longest_run(step.dtype)
            add = self._function(add_in_place) if is_long else "np.add.at"
            write = f"{add}({name}, {self.text(index)}, {self.text(value)})"
        return [f"{name} = {start}", write]

    def _inherited_by_outputs(self) -> set[Value]:
        """The values that the caller keeps, which therefore cannot lie in a reused buffer."""
        return {x for x in self.program.outputs if is_fresh(x)}

    def output(self, value: Value) -> str:
        """An output, in memory that nothing else refers to."""
        is_own = value.kind is not np.ndarray or (self._is_own(value) and value not in self._shared)
        self._shared.add(value)
        return self.text(value) if is_own else f"np.array({self.text(value)}, order='C')"


_HOMES = [("np.", np), ("np.linalg.", np.linalg), ("np.lib.stride_tricks.", np.lib.stride_tricks)]
_HOMES += [("", builtins), ("math.", math), ("operator.", operator)]
_METHODS: dict[Any, str] = {cast: "astype", item: "item", np.reshape: "reshape", np.ravel: "ravel"}
_METHODS |= {np.transpose: "transpose", np.swapaxes: "swapaxes", np.clip: "clip"}


def _operator_gives_the_same(step: Value) -> bool:
    if any(type(x) in (list, tuple) for x in step.args):
        return False
    return step.dtype is None or any(type(x) is Value and x.dtype is not None for x in step.args)


def _last_uses(program: Program) -> dict[Value, int]:
    """The turn of the last step that reads each value, or anything that may be a view of it."""
    last = dict.fromkeys(program.outputs, len(program.steps))
    for turn in reversed(range(len(program.steps))):
        step = program.steps[turn]
        until = last.setdefault(step, turn)
        may_view = not is_fresh(step) and not issubclass(step.kind, np.generic | int | float)
        for x in step.operands():
            last[x] = max(last.get(x, 0), until if may_view else turn)
    return last


def dtype_text(dtype: Any) -> str:
    return f"np.{dtype.type.__name__}"


def number_text(x: Any) -> str:
    if isinstance(x, list):
        return f"[{', '.join(map(number_text, x))}]"
    return repr(x) if math.isfinite(abs(x)) else f"{type(x).__name__}({str(x)!r})"


def indented(lines: Sequence[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for line in lines]
