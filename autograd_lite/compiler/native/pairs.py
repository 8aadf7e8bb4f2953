"""Complex arithmetic as arithmetic on pairs of reals, so that it fuses like any other.

A call with no formula here, such as an FFT, gets whole complex arrays. They are views of memory
in which the two parts alternate.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ...core.careful.sums import DType
from ...core.complexes import from_sides, is_complex
from ...core.graph import Array, Function
from ...core.methods import ArrayMethods
from ..program import CONSTANT, Program, Value, cast, constant, uniform, values_in
from ..program.passes import simplify
from .lower.views import VIEWS

Pair = tuple[Array, Array]


def as_pairs(z: Array, dtype: DType) -> Array:
    z = np.asarray(z, dtype, order="C")[..., None]
    return z.view(z.real.dtype)


def as_complex(pairs: Array, is_array: bool) -> Array:
    return from_sides(pairs) if is_array else from_sides(pairs)[()]


class _Real(ArrayMethods):
    """A real value of the new program. Its operators add calls to that."""

    def __init__(self, calls: list[Value], value: Value) -> None:
        self.calls, self.value = calls, value

    def call(self, f: Function, *args: Array) -> _Real:
        """`f` is elementwise, so one entry of each argument tells the result's dtype."""
        args = tuple(x.value if type(x) is _Real else x for x in args)
        with np.errstate(all="ignore"):
            value = Value(
                f, args, {}, f(*(np.ones(1, x.dtype) if type(x) is Value else x for x in args))
            )
        value.shape = np.broadcast_shapes(*(x.shape for x in value.operands()))
        value.kind = np.ndarray if value.shape or f is np.where else value.dtype.type
        self.calls.append(value)
        return _Real(self.calls, value)

    def __array_ufunc__(self, f: np.ufunc, method: str, *args: Array) -> _Real:
        return self.call(f, *args)

    _functions: ClassVar = {f: f for f in vars(np).values() if type(f) is np.ufunc}


def _where(condition: _Real, x: Array, y: Array) -> Array:
    return condition.call(np.where, condition, x, y)


def _divide(a: Array, b: Array, c: Array, d: Array) -> Pair:
    """Smith's way, as in NumPy: no square is taken, so none overflows."""
    if uniform(d.value) == 0:
        zero = _where(c < 0, -d, d)  # its sign may choose the side of a branch cut
        return (a + b * zero) * (scale := 1 / c), (b - a * zero) * scale
    is_flat = abs(c) >= abs(d)
    large, small = _where(is_flat, c, d), _where(is_flat, d, c)
    ratio = _where(small == 0, small, small / large)
    scale = 1 / (large + small * ratio)
    real = _where(is_flat, a + b * ratio, a * ratio + b)
    return real * scale, _where(is_flat, b - a * ratio, b * ratio - a) * scale


# For a + bi and c + di.
_FORMULAS: dict[object, Function] = {
    np.add: lambda a, b, c, d: (a + c, b + d),
    np.subtract: lambda a, b, c, d: (a - c, b - d),
    np.multiply: lambda a, b, c, d: (a * c - b * d, a * d + b * c),
    np.divide: _divide,
    np.square: lambda a, b: (a * a - b * b, 2 * (a * b)),
    np.negative: lambda a, b: (-a, -b),
    np.conjugate: lambda a, b: (a, -b),
    np.exp: lambda a, b: (np.exp(a) * np.cos(b), _where(b == 0, b, np.exp(a) * np.sin(b))),
    np.absolute: np.hypot,
    np.isfinite: lambda a, b: np.isfinite(a) & np.isfinite(b),
    np.real: lambda a, b: a,
    np.imag: lambda a, b: b,
    cast: lambda a, b: (a, b),
}
_ON_EACH_PART = {*VIEWS, np.reshape, np.ravel, np.copy, np.roll, np.add.reduce, np.mean}


class _Splitter:
    def __init__(self) -> None:
        self.calls: list[Value] = []
        self.replaced: dict[Value, Value] = {}
        self.parts: dict[Value, list[Value]] = {}  # of the complex values that formulas have made

    def made(self, like: Value, f: Function, *args: object, **changes: object) -> Value:
        value = like.like(f, args)
        for name, change in changes.items():
            setattr(value, name, change)
        self.calls.append(value)
        return value

    def pair(self, x: Array, dtype: DType) -> list[_Real]:
        """The parts of an argument, converted to the complex `dtype`."""
        real, parts = np.finfo(dtype.name).dtype, self.parts.get(x)
        if type(x) is not Value or x.function == CONSTANT:
            z = np.asarray(x.data if type(x) is Value else x, dtype)
            parts = [constant(z.real.copy()), constant(z.imag.copy())]
        elif x.dtype is not None and not is_complex(x):
            parts = [self.replaced.get(x, x), constant(np.zeros(x.shape, real))]
        elif parts is None:
            whole, looks = self.replaced.get(x, x), {"dtype": real, "kind": np.ndarray}
            both = self.made(x, as_pairs, whole, dtype, shape=(*x.shape, 2), **looks)
            parts = [self.made(x, operator.getitem, both, (..., k), **looks) for k in (0, 1)]
        reals = [_Real(self.calls, part) for part in parts]
        return [x if x.value.dtype == real else x.call(cast, x, real) for x in reals]

    def by_formula(self, call: Value) -> list[Value] | None:
        """The call's real result, or the parts of its complex one."""
        f, args = call.numpy_function, call.args[: 1 if call.function is cast else None]
        dtypes = [x.dtype for x in (call, *call.operands()) if is_complex(x)]
        if not dtypes or dtypes[0].char == "G" or call.dtype is None or not call.size:
            return None
        if f in _ON_EACH_PART and type(z := args[0]) is Value and z in self.parts:
            if call.varies and any(values_in([*args[1:], *call.settings.values()])):
                return None
            if (
                "initial" in call.settings
                or call.settings.get("dtype")
                or (f in (np.add.reduce, np.mean) and len(args) > 2)
            ):
                return None
            parts = [
                call.on({**{x: self.replaced.get(x, x) for x in call.operands()}, z: part})
                for part in self.parts[z]
            ]
            for part in parts:
                part.dtype, part.varies = part.args[0].dtype, False
                part.kind = np.ndarray if call.kind is np.ndarray else part.dtype.type
            self.calls += parts
            return parts
        if any(type(x) in (list, tuple) for x in args):
            return None
        if f is np.where and len(args) == 3 and is_complex(call) and type(args[0]) is Value:
            condition = _Real(self.calls, self.replaced.get(args[0], args[0]))
            branches = zip(*(self.pair(x, call.dtype) for x in args[1:]), strict=True)
            return [_where(condition, x, y).value for x, y in branches]
        if f not in _FORMULAS or call.settings or (f is cast and not is_complex(call)):
            return None
        found = _FORMULAS[f](*(part for x in args for part in self.pair(x, dtypes[0])))
        return [x.value for x in (found if type(found) is tuple else [found])]

    def add(self, call: Value) -> None:
        parts, is_array = self.by_formula(call), call.kind is np.ndarray
        if parts is None:
            self.calls.append(new := call.on(self.replaced))
        elif len(parts) == 2:  # `simplify` drops the whole, unless something reads it
            self.parts[call], looks = parts, {"kind": np.ndarray, "shape": (*call.shape, 2)}
            both = self.made(parts[0], np.stack, parts, -1, **looks)
            new = self.made(call, as_complex, both, is_array)
        elif (new := parts[0]).kind is not call.kind:
            new = self.made(call, operator.getitem, new, (...,) * is_array)
        self.replaced[call] = new


def in_pairs(program: Program) -> Program:
    """A program that gives the same, with real calls for the complex ones that have a formula."""
    if not any(
        x.dtype is not None and x.dtype.kind == "c" for x in (*program.inputs, *program.calls)
    ):
        return program
    splitter = _Splitter()
    for call in program.calls:
        splitter.add(call)
    outputs = [splitter.replaced.get(x, x) for x in program.outputs]
    simplify(split := replace(program, calls=splitter.calls, outputs=outputs))
    return split
