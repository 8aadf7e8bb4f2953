"""Formulas for single numbers: building them with light tidying, and writing them out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import SupportsFloat

import numpy as np

from ..core.graph import Node
from .notation import coefficient, latex_name, latex_number, latex_text

_SUPERSCRIPTS = {2.0: "²", 3.0: "³"}
Summands = list[tuple[bool, str]]  # the terms of a sum, each after whether it is subtracted


@dataclass(frozen=True)
class Expression:
    """A formula and its value. The functions below make each `kind`."""

    kind: str
    value: float = field(compare=False)
    parts: tuple[Expression, ...] = ()
    name: str = ""
    index: tuple[int, ...] = ()
    node: Node | None = None  # what a symbol stands for

    def symbols(self) -> Iterator[Expression]:
        if self.kind == "symbol":
            yield self
        for part in self.parts:
            yield from part.symbols()

    def written(self, latex: bool = False, bracketed: bool = False) -> str:
        text = _written(self, latex)
        return (rf"\left({text}\right)" if latex else f"({text})") if bracketed else text

    __str__ = written

    def latex(self) -> str:
        return self.written(latex=True)


def number(value: SupportsFloat | str) -> Expression:
    return Expression("number", float(value), name=repr(float(value)))


ZERO, ONE = number(0), number(1)


def symbol(node: Node, name: str, index: tuple[int, ...], value: SupportsFloat) -> Expression:
    return Expression("symbol", float(value), name=name, index=index, node=node)


def partial(of: Expression, by: Expression, value: SupportsFloat) -> Expression:
    return Expression("partial", float(value), (of, by))


def call(name: str, parts: list[Expression], value: SupportsFloat) -> Expression:
    return Expression("call", float(value), tuple(parts), name)


@np.errstate(all="ignore")
def power(base: Expression, exponent: Expression) -> Expression:
    if exponent in (ZERO, ONE):
        return base if exponent == ONE else ONE
    value = float(np.power(base.value, exponent.value))
    if base.kind == exponent.kind == "number":
        return number(value)
    return Expression("power", value, (base, exponent))


@np.errstate(all="ignore")
def reciprocal(x: Expression) -> Expression:
    if x.kind == "product":
        return product(*map(reciprocal, x.parts))
    if x.kind == "reciprocal":
        return x.parts[0]
    value = float(np.divide(1, x.value))
    return number(value) if x.kind == "number" else Expression("reciprocal", value, (x,))


def _flattened(kind: str, parts: tuple[Expression, ...]) -> list[Expression]:
    return [x for part in parts for x in (part.parts if part.kind == kind else [part])]


@np.errstate(all="ignore")
def product(*factors: Expression) -> Expression:
    """Numbers gather in front, and a repeated factor becomes a power."""
    flat = _flattened("product", factors)
    if ZERO in flat:
        return ZERO
    scale = float(np.prod([x.value for x in flat if x.kind == "number"]))
    scale = round(scale) if abs(abs(scale) - 1) < 1e-14 else scale
    parts = [] if scale == 1 else [number(scale)]
    for x, times in Counter(x for x in flat if x.kind != "number").items():
        if x.kind == "reciprocal":
            parts.append(reciprocal(power(x.parts[0], number(times))))
        else:
            parts.append(power(x, number(times)))
    if len(parts) < 2:
        return parts[0] if parts else ONE
    return Expression("product", float(np.prod([x.value for x in parts])), tuple(parts))


def negative(x: Expression) -> Expression:
    return product(number(-1), x)


def total(*terms: Expression) -> Expression:
    parts = [x for x in _flattened("sum", terms) if x != ZERO]
    if all(x.kind == "number" for x in parts):
        return number(sum(x.value for x in parts))
    if len(parts) == 1:
        return parts[0]
    return Expression("sum", sum(x.value for x in parts), tuple(parts))


def split_sign(x: Expression) -> tuple[bool, Expression]:
    """Whether `x` is written with a leading minus, and `x` without it."""
    first = x.parts[0] if x.kind == "product" else x
    is_negative = first.kind == "number" and first.value < 0
    return is_negative, negative(x) if is_negative else x


def _fraction(x: Expression) -> tuple[list[Expression], list[Expression]]:
    parts = _flattened("product", (x,))
    above = [part for part in parts if part.kind != "reciprocal"]
    below = [part.parts[0] for part in parts if part.kind == "reciprocal"]
    if above and above[0].kind == "number":
        top, _, bottom = coefficient(above[0].value).partition("/")
        if bottom:
            above = [number(top)] * (top != "1") + above[1:]
            below = [number(bottom), *below]
        elif below and above[0].value == 0.5:
            above, below = above[1:], [number(2), *below]
    return above or [ONE], below


def _is_atom(x: Expression) -> bool:
    return x.kind in ("symbol", "call") or (x.kind == "number" and str(x)[0] != "−")


def _written(x: Expression, latex: bool) -> str:
    """`x` in LaTeX, or in plain text."""
    times, minus = (r"\,", "-") if latex else ("·", "−")

    def joined(factors: list[Expression]) -> str:
        return times.join(factor.written(latex, factor.kind == "sum") for factor in factors)

    if x.kind == "number":
        return latex_number(str(x)) if latex else coefficient(x.value)
    if x.kind == "symbol":  # indices count from 0, so LaTeX too gets Python's brackets
        index = f"[{','.join(map(str, x.index))}]" if x.index else ""
        return (latex_name(x.name) if latex else x.name) + index
    if x.kind == "partial":
        of, by = (part.written(latex) for part in x.parts)
        return rf"\frac{{\partial {of}}}{{\partial {by}}}" if latex else f"∂{of}/∂{by}"
    if x.kind == "call":
        inside = ", ".join(part.written(latex) for part in x.parts)
        return rf"{latex_text(x.name)}\left({inside}\right)" if latex else f"{x.name}({inside})"
    if x.kind == "power" and latex:
        return f"{{{x.parts[0].written(latex, not _is_atom(x.parts[0]))}}}^{{{x.parts[1].latex()}}}"
    if x.kind == "power":
        base, exponent = (p.written(latex, not _is_atom(p) or "/" in str(p)) for p in x.parts)
        small = x.parts[1].kind == "number" and _SUPERSCRIPTS.get(x.parts[1].value)
        return base + (small or f"^{exponent}")
    if x.kind == "sum":
        return signed_sum([(sign, joined([p])) for sign, p in map(split_sign, x.parts)], minus)
    is_negative, x = split_sign(x)
    above, below = _fraction(x)
    if below and latex:
        top, bottom = (p[0].latex() if len(p) == 1 else joined(p) for p in (above, below))
        return minus * is_negative + rf"\frac{{{top}}}{{{bottom}}}"
    under = "" if not below else f"/{joined(below)}" if len(below) == 1 else f"/({joined(below)})"
    return minus * is_negative + joined(above) + under


def signed_sum(terms: Summands, minus: str = "−") -> str:
    (first_is_negative, first), *others = terms
    rest = (f" {minus if is_negative else '+'} {text}" for is_negative, text in others)
    return minus * first_is_negative + first + "".join(rest)
