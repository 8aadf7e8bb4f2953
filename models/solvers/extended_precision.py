"""Aᵀ(Y − AW) to about 28 digits, from ordinary float64 products.

Numbers cut to 21 bits multiply, and add up by the thousand, with no rounding at all (Ozaki,
Ogita, Oishi and Rump, 2012). So each factor is cut in three, BLAS multiplies the pieces, and the
results are added with their rounding errors kept. Unlike longdouble, this is the same everywhere.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...data.aliases import Floats

BITS = 21
MAX_TERMS = 2 ** (53 - 2 * BITS)  # the longest sum of such products that is exact


class Residual(NamedTuple):
    """Aᵀ(Y − AW) as `total + error`, and the `length` of each column of Y − AW."""

    total: Floats
    error: Floats
    length: Floats

    def merge(self, other: "Residual") -> "Residual":
        """The residual of both one's rows and the other's."""
        total, error = _accumulate(self.total, self.error + other.error, [other.total])
        return Residual(total, error, np.hypot(self.length, other.length))

    def rounded(self) -> Floats:
        """Aᵀ(Y − AW), rounded once."""
        return self.total + self.error


def normal_residual(blocks: Iterable[tuple[Floats, Floats]], W: Floats) -> Residual:
    """The residual over blocks `(A, Y)` of up to `MAX_TERMS` rows."""
    total, error, length = np.zeros_like(W), np.zeros_like(W), np.zeros(W.shape[1])
    for A, Y in blocks:
        scale = _power_of_two_above(A)
        pieces = _cut(A / scale)
        r, r_error = _accumulate(Y, np.zeros(()), _products(pieces, W * -scale[:, None]))
        terms = [term * scale[:, None] for term in _products([piece.T for piece in pieces], r)]
        total, error = _accumulate(total, error, [*terms, A.T @ r_error])
        length = np.hypot(length, np.hypot.reduce(r + r_error, axis=0, initial=0.0))
    return Residual(total, error, length)


def _power_of_two_above(A: Floats) -> Floats:
    """For each column, so that dividing by it is exact and leaves entries of at most 1."""
    return np.ldexp(1.0, np.frexp(np.maximum(A.max(axis=0), -A.min(axis=0)))[1])


def _cut(A: Floats) -> list[Floats]:
    """Entries of at most 1 as two pieces of `BITS` bits and a remainder. `A` is overwritten."""
    pieces = []
    for bits in (BITS, 2 * BITS):
        shift = 1.5 * 2.0 ** (52 - bits)  # adding it rounds away everything below 2**-bits
        piece = A + shift
        piece -= shift
        A -= piece
        pieces.append(piece)
    return [*pieces, A]


def _products(pieces: list[Floats], B: Floats) -> list[Floats]:
    """Terms that add up to `sum(pieces) @ B`. All but the last, which is tiny, are exact."""
    scale, k = _power_of_two_above(B), B.shape[1]
    B = B / scale
    B1, B2, B3 = _cut(B.copy())
    first = pieces[0] @ np.hstack([B1, B2, B3])
    second = pieces[1] @ np.hstack([B1, B2 + B3])
    rest = first[:, 2 * k :] + second[:, k:] + pieces[2] @ B
    return [term * scale for term in (first[:, :k], first[:, k : 2 * k], second[:, :k], rest)]


def _accumulate(total: Floats, error: Floats, terms: list[Floats]) -> tuple[Floats, Floats]:
    """Add `terms` to `total`, and what each addition rounds off to `error` (Knuth's two-sum)."""
    for term in terms:
        new = total + term
        taken = new - total
        error = error + ((total - (new - taken)) + (term - taken))
        total = new
    return total, error
