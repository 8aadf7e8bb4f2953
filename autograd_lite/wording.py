"""How pictures, derivations, reports and errors write a number, an entry and a list."""

import math
import re
from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np

from .core.graph import Shape


def number(value: SupportsFloat, digits: int = 3, typeset: bool = False) -> str:
    """`value` to so many significant digits, with a true minus sign.

    A report is read beside code, and has Python's 3.1e-07 and inf. A picture or a derivation is
    `typeset`: it has 3.1e−7 and ∞, and 0.640 for 0.6404, to show that the number was rounded.
    """
    if isinstance(z := np.asarray(value).item(), complex):
        real, imag = (number(part, digits, typeset) for part in (z.real, abs(z.imag)))
        return f"{real}{'−' if z.imag < 0 else '+'}{imag}j"
    x = float(value) + 0.0  # which turns -0.0 into 0.0
    text = f"{x:.{digits}g}"
    if typeset:
        if not math.isclose(float(text), x, rel_tol=1e-7):
            text = f"{x:#.{digits}g}".rstrip(".")
        text = re.sub(r"e\+?(-?)0*", r"e\1", text).replace("inf", "∞").replace("nan", "NaN")
    return text.replace("-", "−", -1 if typeset else int(x < 0))


def entry_name(name: str, shape: Shape, flat: int) -> str:
    """Such as `W1[1,0]`, for the entry number `flat` of an array of `shape`."""
    return f"{name}[{','.join(map(str, np.unravel_index(flat, shape)))}]" if shape else name


def listed(names: Sequence[str], most: int = 8) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
