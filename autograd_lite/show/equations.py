"""One equation of a derivation, in symbols and in numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from . import expressions as ex
from .expressions import Expression, Summands
from .notation import digits, latex_number, latex_text

LINE_WIDTH = 96
LONGEST_MARGIN = 24


@dataclass(frozen=True)
class Term:
    """A product: `sign`, times each of `factors`. A factor has `.value`, and prints its formula."""

    sign: int
    factors: tuple[Expression, ...]

    @property
    def value(self) -> float:
        """The product of the numbers."""
        return self.sign * math.prod(factor.value for factor in self.factors)


def term(factors: Sequence[Expression]) -> Term:
    """A term with its signs gathered in front, and its plain numbers in one place."""
    sign, kept = 1, list[Expression]()
    for factor in factors:
        is_negative, factor = ex.split_sign(factor)
        sign *= -1 if is_negative else 1
        numbers = [place for place, x in enumerate(kept) if x.kind == "number"]
        if factor.kind == "number" and numbers:
            kept[numbers[0]] = ex.product(kept[numbers[0]], factor)
        else:
            kept.append(factor)
    return Term(sign, tuple(x for x in kept if x != ex.ONE) or (ex.ONE,))


@dataclass(frozen=True)
class Equation:
    """One gradient, `.gradient`, as the sum of its `.terms` and of `.rest`, which is what the
    terms left out of a long sum come to. `.value` is its number."""

    gradient: Expression
    terms: tuple[Term, ...]
    rest: float = 0.0
    is_abridged: bool = False
    first_form: tuple[Term, ...] = ()  # the terms before the next equation was put into them
    notes: Sequence[str] = ()

    @property
    def value(self) -> float:
        """The gradient at this entry."""
        return self.gradient.value

    def formulas(self) -> list[Expression]:
        """The gradient, and every factor that the equation shows."""
        return [self.gradient, *(x for t in self.first_form + self.terms for x in t.factors)]

    def _sums(self, latex: bool) -> tuple[list[Summands], Summands]:
        """The right sides in symbols, and the one in numbers, which is empty if it adds nothing."""
        times, dots = (r" \cdot ", r"\cdots") if latex else (" · ", "…")
        terms = self.terms
        is_alone = len(terms) == 1 == len(terms[0].factors) == terms[0].sign

        def symbols(t: Term) -> tuple[bool, str]:
            is_bare = is_alone and t in terms and not self.is_abridged
            factors = (x.written(latex, x.kind == "sum" and not is_bare) for x in t.factors)
            return t.sign < 0, times.join(factors)

        def numbers(t: Term) -> tuple[bool, str]:
            factors = (_bracketed(digits(x.value)) for x in t.factors)
            return t.sign < 0, times.join(map(latex_number, factors) if latex else factors)

        more = [(False, dots)] * self.is_abridged
        forms = [[*map(symbols, form), *more] for form in (self.first_form, terms) if form]
        rest = [numbers(Term(1, (ex.number(self.rest),))) for _ in more]
        worked = [*map(numbers, terms), *(more if math.isnan(self.rest) else rest)]  # as of ∞ − ∞
        is_trivial = len(worked) < 2 and all(len(t.factors) == 1 for t in terms)
        return forms, [] if is_trivial else worked

    def __str__(self) -> str:
        left = str(self.gradient)
        is_long = len(left) > LONGEST_MARGIN
        margin = " " * (3 if is_long else len(left))
        forms, worked = self._sums(latex=False)
        sums = [_wrapped(form, margin) for form in forms]
        value = digits(self.value)
        if worked:
            sums.append(f"{_wrapped(worked, margin)} = {value}")
        elif sums[-1:] != [value]:
            sums[-1:] = [" = ".join([*sums[-1:], value])]
        lines = [left + f"\n{margin}" * is_long + " = " + f"\n{margin} = ".join(sums)]
        return "\n".join(lines + [f"{margin}   ({note})" for note in self.notes])

    def latex(self) -> str:
        """The equation as rows of an `aligned` environment."""
        forms, worked = self._sums(latex=True)
        sums = [ex.signed_sum(form, "-") for form in (*forms, worked) if form]
        sums[-1:] = [" = ".join([*sums[-1:], latex_number(digits(self.value))])]
        rows = [f"{self.gradient.latex()} &= " + " \\\\\n&= ".join(sums)]
        return " \\\\\n".join(rows + [rf"&\quad {latex_text(f'({note})')}" for note in self.notes])


def _bracketed(number: str) -> str:
    return f"({number})" if number.startswith("−") else number


def _wrapped(terms: Summands, margin: str) -> str:
    """A sum on one line, or with a line for each term if it is too wide."""
    line = ex.signed_sum(terms)
    if len(margin) + len(line) <= LINE_WIDTH:
        return line
    others = (f"\n{margin}   {'−' if minus else '+'} {text}" for minus, text in terms[1:])
    return ex.signed_sum(terms[:1]) + "".join(others)
