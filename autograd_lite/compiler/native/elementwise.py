"""NumPy's elementwise functions on LLVM vectors, with NumPy's NaNs, infinities and signed zeros."""

import math
from typing import Any

import numpy as np

from ...core.careful.sums import DType
from .builder import Builder, Term, constant, type_of
from .ir import BOOL

COMPARISONS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
COMPARISONS |= {"equal": "eq", "not_equal": "ne"}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_ROUNDING = {"floor", "ceil", "trunc", "rint"}
_INTRINSICS = {"sqrt", "fabs", "copysign", *_ROUNDING}
_LONG = {"exp", "expm1", "log", "log1p", "tanh", "logaddexp", "sin", "cos"}
_LONG |= {"arctan", "arctan2", "arcsin", "arccos", "hypot"}

FROM_LIBM = {name: name for name in ("tan", "sinh", "cosh", "cbrt", "exp2", "log2", "log10")}
FROM_LIBM |= {f"arc{name}": f"a{name}" for name in ("sinh", "cosh", "tanh")}
FROM_LIBM["power"] = "pow"
GENERAL_OPS = {"add", "subtract", "multiply", "negative", "positive", "square", "absolute", "sign"}
GENERAL_OPS |= {"maximum", "minimum", "fmod", "remainder", "floor_divide", *COMPARISONS}
FLOAT_OPS = {"divide", "reciprocal", "isnan", "isinf", "isfinite", *_INTRINSICS, *_LONG}
INTEGER_OPS = {"invert", *_BITWISE}


def c_function(op: str, dtype: DType) -> str | None:
    """The function of the C library that the code for `op` may call. Older processors have no
    instruction for rounding."""
    name = FROM_LIBM.get(op, op if op in (*_ROUNDING, "sin", "cos") else None)
    name = "fmod" if op in ("fmod", "remainder", "floor_divide") else name
    return name + "f" * (dtype.itemsize == 4) if name and dtype.kind == "f" else None


def cost_of(op: str) -> int:
    """Roughly, in additions."""
    return 16 if op in _LONG or op in FROM_LIBM else 1


class Elementwise:
    """`self(op, x, y)` emits one operation. A Python number takes the type of the last vector."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder

    def __call__(self, op: str, *args: Any) -> Term:
        b, like = self.b, [x for x in args if isinstance(x, Term)][-1]
        terms = [x if isinstance(x, Term) else constant(x, like.dtype, like.lanes) for x in args]
        x, y, kind = terms[0], terms[-1], like.dtype.kind
        if op == "divide" and kind != "f":
            return b.term(f"{'s' if kind == 'i' else 'u'}div {x}, {y.name}", x)
        if op in _ARITHMETIC:
            return b.term(f"{'f' * (kind == 'f')}{_ARITHMETIC[op]} {x}, {y.name}", x)
        if op in _BITWISE:
            return b.term(f"{_BITWISE[op]} {x}, {y.name}", x)
        if op in COMPARISONS:
            test = COMPARISONS[op]
            if kind == "f":
                test = "une" if test == "ne" else f"o{test}"
                return b.term(f"fcmp {test} {x}, {y.name}", x, BOOL)
            sign = "" if test in ("eq", "ne") else "s" if kind == "i" else "u"
            return b.term(f"icmp {sign}{test} {x}, {y.name}", x, BOOL)
        if op == "where":
            return b.term(f"select {x}, {terms[1]}, {y}", y)
        if op in _INTRINSICS or op == "fmuladd":
            return x._replace(name=b.call(x.type, f"llvm.{op}.{x.suffix}", *terms))
        return self._lane_by_lane(op, *terms) if op in FROM_LIBM else getattr(self, op)(*terms)

    def _lane_by_lane(self, op: str, *terms: Term) -> Term:
        b, result, element = self.b, terms[0], type_of(terms[0].dtype)
        function = str(c_function(op, result.dtype))
        for k in range(result.lanes):
            one = b.call(element, function, *(b.lane(x, k) for x in terms))
            result = b.term(f"insertelement {result}, {element} {one}, i32 {k}", result)
        return result

    def cast(self, x: Term, dtype: DType) -> Term:
        old = x.dtype
        if dtype == BOOL:
            return x if old == BOOL else self("not_equal", x, 0)
        if type_of(old) == type_of(dtype):
            return x._replace(dtype=dtype)
        if dtype.kind == "f" and old == BOOL:
            return self("where", x, 1, constant(0, dtype, x.lanes))
        grows = old == BOOL or dtype.itemsize > old.itemsize
        if dtype.kind == "f":
            how = {"f": "fpext" if grows else "fptrunc", "i": "sitofp", "u": "uitofp"}[old.kind]
        elif old.kind == "f":  # what does not fit has failed a check, but must still be a number
            how = f"fpto{'s' if dtype.kind == 'i' else 'u'}i {x} to {type_of(dtype, x.lanes)}"
            return self.b.term(f"freeze {self.b.term(how, x, dtype)}", x, dtype)
        else:
            how = "trunc" if not grows else "sext" if old.kind == "i" else "zext"
        return self.b.term(f"{how} {x} to {type_of(dtype, x.lanes)}", x, dtype)

    def _reinterpret(self, x: Term) -> Term:
        """Floats as integers of the same bits, and back."""
        dtype = np.dtype(f"{'i' if x.dtype.kind == 'f' else 'f'}{x.dtype.itemsize}")
        return self.b.term(f"bitcast {x} to {type_of(dtype, x.lanes)}", x, dtype)

    def _shift(self, how: str, x: Term, bits: int) -> Term:
        return self.b.term(f"{how} {x}, {constant(bits, x.dtype, x.lanes).name}", x)

    def positive(self, x: Term) -> Term:
        return x

    def negative(self, x: Term) -> Term:
        return self.b.term(f"fneg {x}", x) if x.dtype.kind == "f" else self("subtract", 0, x)

    def square(self, x: Term) -> Term:
        return self("multiply", x, x)

    def reciprocal(self, x: Term) -> Term:
        return self("divide", 1, x)

    def invert(self, x: Term) -> Term:
        return self("bitwise_xor", x, -1)

    def absolute(self, x: Term) -> Term:
        if x.dtype.kind == "f":
            return self("fabs", x)
        return self("where", self("less", x, 0), self.negative(x), x)

    def sign(self, x: Term) -> Term:
        rest = self("where", self("less", x, 0), -1, self("add", x, 0))
        return self("where", self("greater", x, 0), 1, rest)

    def isnan(self, x: Term) -> Term:
        return self("not_equal", x, x)

    def isinf(self, x: Term) -> Term:
        return self("equal", self("fabs", x), math.inf)

    def isfinite(self, x: Term) -> Term:
        return self("less", self("fabs", x), math.inf)

    def maximum(self, x: Term, y: Term) -> Term:
        return self("where", self("bitwise_or", self("greater", x, y), self.isnan(x)), x, y)

    def minimum(self, x: Term, y: Term) -> Term:
        return self("where", self("bitwise_or", self("less", x, y), self.isnan(x)), x, y)

    def _quotient(self, x: Term, y: Term) -> Term:
        """Of integers, towards zero. Dividing by 0, or the least one by -1, would trap."""
        flips = self("bitwise_and", self("less", y, 0), self("equal", y, -1))
        is_zero = self("equal", y, 0)
        quotient = self("divide", x, self("where", self("bitwise_or", flips, is_zero), 1, y))
        return self("where", is_zero, 0, self("where", flips, self.negative(x), quotient))

    def fmod(self, x: Term, y: Term) -> Term:
        if x.dtype.kind == "f":
            return self._lane_by_lane("fmod", x, y)
        rest = self("subtract", x, self("multiply", self._quotient(x, y), y))
        return self("where", self("equal", y, 0), 0, rest)

    def _overshoots(self, rest: Term, y: Term) -> Term:
        """Whether rounding a quotient towards zero has rounded it up."""
        differ = self("bitwise_xor", self("less", rest, 0), self("less", y, 0))
        return self("bitwise_and", differ, self("not_equal", rest, 0))

    def remainder(self, x: Term, y: Term) -> Term:
        rest = self.fmod(x, y)
        rest = self("where", self._overshoots(rest, y), self("add", rest, y), rest)
        return self("copysign", rest, y) if x.dtype.kind == "f" else rest

    def floor_divide(self, x: Term, y: Term) -> Term:
        rest = self.fmod(x, y)
        excess = self.cast(self._overshoots(rest, y), x.dtype)
        if x.dtype.kind != "f":
            return self("subtract", self._quotient(x, y), excess)
        nearly = self("subtract", self("divide", self("subtract", x, rest), y), excess)
        below, ratio = self("floor", nearly), self("divide", x, y)
        is_low = self("greater", self("subtract", nearly, below), 0.5)
        whole = self("copysign", self("add", below, self.cast(is_low, x.dtype)), ratio)
        return self("where", self("equal", y, 0), ratio, whole)
