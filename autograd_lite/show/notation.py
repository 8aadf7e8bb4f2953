"""Numbers and names, written for people: in plain text and in LaTeX."""

import math
import re
from fractions import Fraction
from typing import SupportsFloat
from unicodedata import normalize

from ..wording import number

LONGEST_NAME = 200
_LATEX = {
    **{symbol: "\\" + symbol for symbol in "{}$%&#_ "},
    "\\": r"\backslash ",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    "`": r"{\grave{}}",
    "'": r"{}^{\prime}",
    "′": r"{}^{\prime}",
    "−": "-",
    "·": r"{\cdot}",
    "∞": r"\infty ",
    "…": r"\ldots ",
}


def digits(x: SupportsFloat, count: int = 4) -> str:
    return number(x, count, typeset=True)


def coefficient(x: float) -> str:
    """A number inside a formula, where 1/3 says more than 0.3333."""
    if math.isfinite(x) and not math.isclose(float(f"{x:.4g}"), x, rel_tol=1e-7):
        ratio = Fraction(x).limit_denominator(10**6 if abs(x) < 1e-3 else 1000)
        if 0 < abs(ratio.numerator) < 10 and math.isclose(ratio, x, rel_tol=1e-7):
            return str(ratio).replace("-", "−")
    return digits(x)


def subscript(count: int) -> str:
    return "".join("₀₁₂₃₄₅₆₇₈₉"[int(digit)] for digit in str(count))


def printable(text: str) -> str:
    """`text` on one line of bounded length, with control characters spelled out."""
    if len(text) > LONGEST_NAME:
        text = text[: LONGEST_NAME - 1] + "…"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def latex_text(text: str) -> str:
    """`text` as upright letters in math mode, which LaTeX, MathJax and KaTeX escape alike."""
    escaped = "".join(_LATEX.get(letter, letter) for letter in text)
    escaped = re.sub("[₀-₉]+", lambda run: f"{{}}_{{{normalize('NFKC', run[0])}}}", escaped)
    return rf"\mathrm{{{escaped}}}"


def latex_name(name: str) -> str:
    """A letter with optional digits is a mathematical symbol; any other name is a word."""
    return name if re.fullmatch("[A-Za-z][0-9]*", name) else latex_text(name)


def latex_number(text: str) -> str:
    """What `digits` or `coefficient` wrote, in LaTeX."""
    text = text.replace("−", "-").replace("∞", r"\infty").replace("NaN", r"\mathrm{NaN}")
    text = re.sub(r"(\d+)/(\d+)", r"\\tfrac{\1}{\2}", text)
    return re.sub(r"(?<=\d)e(-?\d+)", r"{\\times}10^{\1}", text)
