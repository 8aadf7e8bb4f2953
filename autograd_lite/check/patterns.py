"""Recognising the usual ways in which a gradient is wrong."""

from collections.abc import Callable

import numpy as np

from ..core.graph import Array
from .report import apart


def pattern(
    gradient: Array,
    shape: tuple[int, ...],
    worst: tuple[float, float],
    fits: Callable[[Array], bool],
) -> str | None:
    """How `gradient` relates to the truth, as the end of a sentence.

    `worst` is its worst entry with the true value. `fits` tells whether a correction is right.
    """
    (given, true), truth = worst, "the numerical derivative"
    if not np.isfinite(given):
        return f"is not finite, though {truth} is"
    if not gradient.any():
        return f"is zero, though {truth} is not"
    if fits(-gradient):
        return f"has the wrong sign: it is −1.00× {truth}"
    swapped = gradient.reshape(len(gradient), *shape[:-2], *shape[-2:][::-1])
    if len(shape) > 1 and fits(swapped.mT.reshape(gradient.shape)):
        return f"is the transpose of {truth}"
    if given and true and fits(gradient * (true / given)):
        sign = "has the wrong sign: it " * bool((given < 0) != (true < 0))
        return f"{sign}is {factor(given, true)}× {truth}"
    return None


def factor(given: float, true: float) -> str:
    """Their ratio, such as 2.00 or 1.001."""
    ratio = float(given / true)
    if 0.1 <= abs(ratio) < 1000 and abs(abs(ratio) - 1) > 0.02:
        return f"{ratio:.2f}".replace("-", "−")
    return apart(ratio, np.sign(ratio))[0]
