"""Loops that add up, cut into blocks so that no running total takes enough terms to drift."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .builder import Builder, Counter, Term, Terms, Turn

MERGES = 32  # how many blocks' totals are added one after another


class Blocks(NamedTuple):
    """Each block runs from `starts` for at most `length` terms; `merge(a, b)` joins two totals."""

    b: Builder
    length: int
    starts: Terms
    merge: Callable[[Terms, Terms], Terms]

    def terms(self, turns: Sequence[int]) -> int:
        """How many terms a nest of such loops, outermost first, adds to the totals it is given."""
        terms = 1
        for count in reversed(turns):
            length = self.length
            while count * terms > length:
                count, terms, length = -(-count // (length // terms)), 1, MERGES
            terms *= count
        return terms

    def loop(
        self, start: Counter, stop: Counter, turns: Sequence[int], totals: Terms, body: Turn
    ) -> list[Term]:
        """`Builder.loop`. `turns` is the most turns that it takes, then those of loops within."""
        b, span = self.b, self.length // self.terms(turns[1:])
        if turns[0] <= span:
            return b.loop(start, stop, totals, body)
        count = -(-turns[0] // span)
        span = -(-turns[0] // count)

        def block(number: Counter, totals: list[Term]) -> Terms:
            first = b.index("add", start, b.index("mul", number, span))
            last = b.smaller(b.index("add", first, span), stop)
            return self.merge(totals, b.loop(first, last, self.starts, body))

        return self._replace(length=MERGES).loop(0, count, [count], totals, block)
