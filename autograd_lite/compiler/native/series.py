"""exp, log, sin and their kin on LLVM vectors: a range reduction, and then a short series."""

import math
from typing import Any

import numpy as np

from .builder import INT32, Term, constant
from .elementwise import Elementwise

LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058e-4  # n * LN2_HIGH is exact
# Three parts of pi / 2. The first two have 33 bits, so that their multiples are exact.
HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
TURNS_UP_TO = 2.0**19  # a larger angle needs more parts, and goes to the C library


class WithSeries(Elementwise):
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
        scaled = self("where", self("less", x, low), 0, scaled)  # an underflow can take 100 cycles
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

    def arctan2(self, y: Term, x: Term) -> Term:
        rise, run = self("fabs", y), self("fabs", x)
        is_steep = self("greater", rise, run)
        low, high = self("where", is_steep, run, rise), self("where", is_steep, rise, run)
        of_equals = self.cast(self("greater", high, 0), x.dtype)  # also of two 0s, or infinities
        slope = self("where", self("equal", low, high), of_equals, self("divide", low, high))
        # Past an eighth of pi the angle is measured from the diagonal, to keep the series short.
        is_far = self("greater", slope, math.tan(math.pi / 8))
        z = self("divide", self("subtract", slope, 1), self("add", slope, 1))
        z = self("where", is_far, z, slope)
        terms = [(-1) ** k / (2 * k + 1) for k in range(1, 9 if x.dtype.itemsize == 4 else 20)]
        tail = self("multiply", self.square(z), self._polynomial(self.square(z), terms))
        angle = self("fmuladd", z, tail, z)
        angle = self("where", is_far, self("add", angle, math.pi / 4), angle)
        angle = self("where", is_steep, self("subtract", math.pi / 2, angle), angle)
        is_left = self("less", self._reinterpret(x), 0)
        return self("copysign", self("where", is_left, self("subtract", math.pi, angle), angle), y)

    def arctan(self, x: Term) -> Term:
        return self("arctan2", x, 1)

    def _other_side(self, x: Term) -> Term:
        return self("sqrt", self("multiply", self("subtract", 1, x), self("add", 1, x)))

    def arcsin(self, x: Term) -> Term:
        return self.arctan2(x, self._other_side(x))

    def arccos(self, x: Term) -> Term:
        return self.arctan2(self._other_side(x), x)

    def hypot(self, x: Term, y: Term) -> Term:
        x, y = self("fabs", x), self("fabs", y)
        large, small = self.maximum(x, y), self.minimum(x, y)
        # Scaling by a power of two is exact, and keeps the squares in range.
        far = 2.0 ** (np.finfo(x.dtype.name).maxexp * 3 // 4)
        scale = self("where", self("less", large, far**-0.5), far, constant(1, x.dtype, x.lanes))
        scale = self("where", self("greater", large, far**0.5), 1 / far, scale)
        large, small = (self("multiply", z, scale) for z in (large, small))
        size = self(
            "divide", self("sqrt", self("fmuladd", large, large, self.square(small))), scale
        )
        return self("where", self("bitwise_or", self.isinf(x), self.isinf(y)), math.inf, size)

    def logaddexp(self, x: Term, y: Term) -> Term:
        gap = self("where", self("equal", x, y), 0, self("fabs", self("subtract", x, y)))
        return self("add", self.maximum(x, y), self.log1p(self.exp(self.negative(gap))))
