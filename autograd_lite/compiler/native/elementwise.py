"""NumPy's elementwise functions on LLVM vectors, with NumPy's NaNs, infinities and signed zeros."""

import math
from typing import Any

import numpy as np

from ...core.careful.sums import DType
from .builder import INT32, Builder, Term, constant, type_of
from .ir import BOOL

_COMPARISONS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
_COMPARISONS |= {"equal": "eq", "not_equal": "ne"}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_ROUNDING = {"floor", "ceil", "trunc", "rint"}
_INTRINSICS = {"sqrt", "fabs", "copysign", *_ROUNDING}
_LONG = {"exp", "expm1", "log", "log1p", "tanh", "logaddexp", "sin", "cos"}

_TRIGONOMETRY = ("sin", "cos", "tan", "sinh", "cosh")
FROM_LIBM = {name: name for name in ("tan", "sinh", "cosh", "cbrt", "exp2", "log2", "log10")}
FROM_LIBM |= {f"arc{name}": f"a{name}" for name in (*_TRIGONOMETRY, "tan2", "tanh")}
FROM_LIBM |= {"power": "pow", "hypot": "hypot"}
GENERAL_OPS = {"add", "subtract", "multiply", "negative", "positive", "square", "absolute", "sign"}
GENERAL_OPS |= {"maximum", "minimum", "fmod", "remainder", "floor_divide", *_COMPARISONS}
FLOAT_OPS = {"divide", "reciprocal", "isnan", "isinf", "isfinite", *_INTRINSICS, *_LONG}
INTEGER_OPS = {"invert", *_BITWISE}

LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4  # n * LN2_HIGH is exact
# Three parts of pi / 2. The first two have 33 bits, so that their multiples are exact.
HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
TURNS_UP_TO = 2.0**19  # a larger angle needs more parts, and goes to the C library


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
        if op in _COMPARISONS:
            test = _COMPARISONS[op]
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

    def _clamp(self, x: Term, low: float, high: float) -> Term:
        x = self("where", self("less", x, low), low, x)
        return self("where", self("greater", x, high), high, x)

    def _polynomial(self, x: Term, coefficients: list[Any]) -> Term:
        """By Estrin's scheme, whose products do not wait for one another."""
        while len(coefficients) > 1:
            pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
            odd_one = coefficients[-1:] * (len(coefficients) % 2)
            coefficients = [self("fmuladd", high, x, low) for low, high in pairs] + odd_one
            x = self.square(x)
        return coefficients[0]

    def _split_exponent(self, x: Term) -> tuple[Term, Term]:
        """The integer n and the float p for which exp(x) = 2**n * (1 + p)."""
        magic = 1.5 * 2.0 ** np.finfo(x.dtype.name).nmant  # adding it rounds to a whole number
        shifted = self("fmuladd", x, 1 / math.log(2), magic)
        n = self("subtract", shifted, magic)
        r = self("fmuladd", n, -LN2_LOW, self("fmuladd", n, -LN2_HIGH, x))
        terms = [1 / math.factorial(k) for k in range(2, 8 if x.dtype.itemsize == 4 else 14)]
        p = self("fmuladd", self.square(r), self._polynomial(r, terms), r)
        magic_bits = x.dtype.type(magic).view(f"i{x.dtype.itemsize}")
        return self("subtract", self._reinterpret(shifted), magic_bits), p

    def _two_to(self, n: Term) -> Term:
        info = np.finfo(f"f{n.dtype.itemsize}")
        return self._reinterpret(self._shift("shl", self("add", n, info.maxexp - 1), info.nmant))

    def exp(self, x: Term) -> Term:
        low, high = (-105, 89) if x.dtype.itemsize == 4 else (-746, 710)
        n, p = self._split_exponent(self._clamp(x, low, high))
        half = self._shift("ashr", n, 1)  # in two halves, to reach subnormals and infinity
        scaled = self("multiply", self("add", p, 1), self._two_to(half))
        return self("multiply", scaled, self._two_to(self("subtract", n, half)))

    def _moderate_expm1(self, x: Term) -> Term:
        n, p = self._split_exponent(x)
        scale = self._two_to(n)
        return self("fmuladd", scale, p, self("subtract", scale, 1))

    def expm1(self, x: Term) -> Term:
        moderate = self("copysign", self._moderate_expm1(self._clamp(x, -40, 40)), x)
        return self("where", self("greater", x, 40), self.exp(x), moderate)

    def tanh(self, x: Term) -> Term:
        size = self("fabs", x)
        size = self("where", self("greater", size, 20), 20, size)
        grown = self._moderate_expm1(self("add", size, size))
        return self("copysign", self("divide", grown, self("add", grown, 2)), x)

    def log(self, x: Term) -> Term:
        info = np.finfo(x.dtype.name)
        tiny = self("less", x, info.smallest_normal)
        bits = self._reinterpret(self("where", tiny, self("multiply", x, 2.0**60), x))
        # x = 2**k * m, with m within a factor of sqrt(2) from 1.
        root_half = x.dtype.type(math.sqrt(0.5)).view(bits.dtype)
        k = self._shift("ashr", self("subtract", bits, root_half), info.nmant)
        m = self._reinterpret(self("subtract", bits, self._shift("shl", k, info.nmant)))
        k = self.cast(self.cast(k, INT32), x.dtype)
        k = self("where", tiny, self("subtract", k, 60), k)
        # log(m) = 2 * atanh(s) = f - s * (f - tail), where f = m - 1 and s = f / (m + 1).
        f = self("subtract", m, 1)
        s = self("divide", f, self("add", m, 1))
        terms = [2 / (2 * j + 3) for j in range(4 if x.dtype.itemsize == 4 else 10)]
        tail = self("multiply", self.square(s), self._polynomial(self.square(s), terms))
        log_m = self("fmuladd", s, self("subtract", tail, f), f)
        result = self("fmuladd", k, LN2_HIGH, self("fmuladd", k, LN2_LOW, log_m))
        result = self("where", self("less", x, math.inf), result, x)
        return self(
            "where",
            self("equal", x, 0),
            -math.inf,
            self("where", self("less", x, 0), math.nan, result),
        )

    def log1p(self, x: Term) -> Term:
        u = self("add", x, 1)  # the ratio undoes this sum's rounding
        result = self("multiply", self.log(u), self("divide", x, self("subtract", u, 1)))
        return self(
            "where", self("bitwise_or", self("equal", u, 1), self("equal", x, math.inf)), x, result
        )

    def _wave(self, op: str, angle: Term) -> Term:
        """sin or cos, in float64."""
        b, x, magic = self.b, self.cast(angle, np.dtype(np.float64)), 1.5 * 2.0**52
        shifted = self("fmuladd", x, 2 / math.pi, magic)
        n = self("subtract", magic, shifted)  # x + n * pi / 2 = r + tail, within pi / 4 of 0
        high, step = self("fmuladd", n, HALF_PI[0], x), self("multiply", n, HALF_PI[1])
        r = self("add", high, step)
        low = self("fmuladd", n, HALF_PI[2], self("add", self("subtract", high, r), step))
        r, rough = self("add", r, low), r
        tail, z = self("add", self("subtract", rough, r), low), self.square(r)
        degree = 17 if angle.dtype.itemsize == 8 else 10
        series = [(-1) ** (k // 2) / math.factorial(k) for k in range(degree + 1)]
        odd, even = self._polynomial(z, series[3::2]), self._polynomial(z, series[4::2])
        sine = self("add", r, self("fmuladd", self("multiply", r, z), odd, tail))
        rest = self("fmuladd", self.square(z), even, self.negative(self("multiply", r, tail)))
        cosine = self("add", 1, self("fmuladd", z, -0.5, rest))
        quarter = self("add", self._reinterpret(shifted), int(op == "cos"))
        is_odd, is_late = (self("not_equal", self("bitwise_and", quarter, k), 0) for k in (1, 2))
        result = self("where", is_odd, cosine, sine)
        result = self.cast(self("where", is_late, self.negative(result), result), angle.dtype)
        if op == "sin":
            result = self("where", self("equal", angle, 0), angle, result)
        is_huge = self("greater", self("fabs", angle), TURNS_UP_TO)
        bits = f"i{x.lanes} " + b.emit(f"bitcast {is_huge} to i{x.lanes}")
        turns = b.emit(f"zext i1 {b.emit(f'icmp ne {bits}, 0')} to i64")

        def mend(_: object, results: list[Term]) -> list[Term]:
            return [self("where", is_huge, self._lane_by_lane(op, angle), results[0])]

        return b.loop(0, turns, [result], mend)[0]  # one turn if any lane is huge, else none

    def sin(self, x: Term) -> Term:
        return self._wave("sin", x)

    def cos(self, x: Term) -> Term:
        return self._wave("cos", x)

    def logaddexp(self, x: Term, y: Term) -> Term:
        gap = self("where", self("equal", x, y), 0, self("fabs", self("subtract", x, y)))
        return self("add", self.maximum(x, y), self.log1p(self.exp(self.negative(gap))))
