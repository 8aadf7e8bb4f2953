"""What gradcheck returns and raises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.graph import Shape
from ..wording import number


@dataclass
class Row:
    """One checked array. The counts are of entries."""

    name: str
    shape: Shape
    order: int
    method: str
    reached: bool = True
    agree: int = 0
    kinks: int = 0
    blurred: int = 0  # too small for the differences to resolve
    no_slope: int = 0
    wrong: int = 0
    error: float = 0.0  # the largest difference, relative to the largest entry
    notes: list[str] = field(default_factory=list)


@dataclass(repr=False)
class Report:
    """The outcome of a check. It prints as a table, and is true unless the check failed."""

    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    passed: bool = True

    def __bool__(self) -> bool:
        return self.passed

    @property
    def unreached(self) -> list[str]:
        """The arrays that the result does not depend on."""
        return [row.name for row in self.rows if row.order == 1 and not row.reached]

    @property
    def kinks(self) -> int:
        """How many entries lie at a kink."""
        return sum(row.kinks for row in self.rows if row.order == 1)

    def __repr__(self) -> str:
        table = [("", "shape", "checked", "agree", "rel. error", "")]
        for row in self.rows:
            name = row.name + " (2nd order)" * (row.order == 2)
            agree = f"{row.agree:,} of {int(np.prod(row.shape)):,}"
            cells = (agree, f"{row.error:.1e}") if row.reached or row.wrong else ("-", "-")
            table.append((name, str(row.shape), row.method, *cells, "; ".join(row.notes)))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        return "\n".join(lines + self.notes)


class GradientError(AssertionError):
    """`gradcheck` did not confirm the gradient.

    `culprits` names the operations whose rules are wrong, and `report` holds the table.
    """

    def __init__(
        self, message: str = "", report: Report | None = None, culprits: Sequence[str] = ()
    ) -> None:
        super().__init__(f"{message}\n\n{report}" if report is not None else message)
        self.message, self.report, self.culprits = message, report, list(culprits)
        if report is not None:
            report.passed = False


class CannotCheck(GradientError, ValueError):
    """The function or its arguments leave nothing to compare."""


def apart(a: float, b: float) -> tuple[str, str]:
    """Two numbers with three digits, or with enough to show how they differ."""
    digits = 3
    while digits < 17 and abs(a - b) < max(abs(a), abs(b)) * 10.0 ** (1 - digits):
        digits += 1
    return number(a, digits), number(b, digits)


def against(a: float, b: float) -> str:
    return " against ".join(apart(a, b))


def factor(given: float, true: float) -> str:
    """Their ratio, such as 2.00 or 1.001."""
    ratio = float(given / true)
    if 0.1 <= abs(ratio) < 1000 and abs(abs(ratio) - 1) > 0.02:
        return f"{ratio:.2f}".replace("-", "−")
    return apart(ratio, np.sign(ratio))[0]
