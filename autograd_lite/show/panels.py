"""An array inside a box: its numbers if they are few, else a heat map with a summary."""

import math
from collections.abc import Sequence

import numpy as np

from ..core.complexes import is_complex, side_by_side
from ..core.graph import Array
from .markup import ALARM, FAINT, GRADIENT, INK, LINE, POSITIVE, cell, swatch, table, text, tint
from .notation import digits

MAX_NUMBERS = 6  # rows and columns that are written out
MAX_PATCHES = (10, 20)
MAX_BARS = 40
BAR_HEIGHT = 44


def as_matrix(x: Array, upright: bool = False) -> Array:
    """`x` in two dimensions and double precision; a vector is a column if `upright`."""
    x = np.asarray(x, complex if is_complex(x) else float)
    if x.ndim < 2:
        return x.reshape((x.size, 1) if upright else (1, x.size))
    return x.reshape(x.shape[0], x.size // max(x.shape[0], 1))


def is_small(x: Array) -> bool:
    return np.ndim(x) <= 2 and all(n <= MAX_NUMBERS for n in np.shape(x))


@np.errstate(all="ignore")
def norm(x: Array) -> float:
    """The Euclidean norm, safe from overflow and underflow."""
    x = np.asarray(side_by_side(x), float).ravel()
    if 1e-150 < (plain := math.sqrt(x @ x)) < math.inf:
        return plain
    scale = float(np.max(np.abs(x), initial=0))
    return scale * float(np.linalg.norm(x / scale)) if 0 < scale < np.inf else scale


@np.errstate(all="ignore")
def summary(x: Array, is_gradient: bool) -> list[str]:
    """A few short lines about an array that is too large to write out."""
    if is_complex(x):
        return ["size " * (not is_gradient) + line for line in summary(np.abs(x), is_gradient)]
    finite = np.asarray(x, float)[np.isfinite(x) if faults(x) else ...]
    if not finite.size:
        return []
    if not is_gradient:
        low, high, mean = (digits(v, 3) for v in (finite.min(), finite.max(), finite.mean()))
        return [f"{low} to {high}, mean {mean}" if finite.min() < finite.max() else f"all {low}"]
    zeros = int(np.count_nonzero(finite == 0)) / x.size
    return [f"norm {digits(norm(finite), 3)}" + f", {int(100 * zeros)}% zero" * (zeros >= 0.01)]


def faults(x: Array) -> str:
    """How many entries are not finite, or "" if all are."""
    if np.isfinite(x).all():
        return ""
    counts = (np.count_nonzero(np.isnan(x)), "NaN"), (np.count_nonzero(np.isinf(x)), "infinite")
    return ", ".join(f"{count:,} {what}" for count, what in counts if count)


def _shade(x: float, scale: float, colour: str, most: float) -> str:
    return tint(colour, most * abs(x) / scale if scale else 0) if np.isfinite(x) else ALARM


def panel(x: Array, is_gradient: bool, upright: bool) -> str:
    """`x` as a table. Colour deepens with magnitude; NaN and infinity are red."""
    if not np.size(x):
        return text("empty", FAINT)
    colour, ink = (GRADIENT, GRADIENT) if is_gradient else (POSITIVE, INK)
    if is_small(x):
        matrix = as_matrix(x, upright)
        scale = np.max(np.abs(matrix), initial=0, where=np.isfinite(matrix))

        def number(v: float) -> str:
            colour_of_text = "white" if not np.isfinite(v) else LINE if v == 0 else ink
            content = text(digits(v, 3), colour_of_text, bold=not np.isfinite(v))
            shade = _shade(v, scale * (matrix.size > 1), colour, 0.16)
            return cell(content, align="right", bgcolor=shade, cellpadding=3, width=50)

        return table([[number(v) for v in row] for row in matrix], cellspacing=1)

    patches = _pooled(as_matrix(x))
    scale = np.max(patches, initial=0, where=np.isfinite(patches))
    width, height = 120 / patches.shape[1], min(12, 50 / patches.shape[0])
    size = {"width": round(width), "height": round(height)}
    rows = [[cell(bgcolor=_shade(v, scale, colour, 0.9), **size) for v in row] for row in patches]
    frame = cell(table(rows, border=1, color="#e2e8f0"))
    lines = [text(line, ink, 11) for line in summary(x, is_gradient)]
    lines += [text(faults(x), ALARM, 11, bold=True)] * bool(faults(x))
    return table([[frame], *([cell(line, align="left", cellpadding=1)] for line in lines)])


@np.errstate(all="ignore")
def _pooled(matrix: Array) -> Array:
    """The mean magnitude of each block, so that one NaN anywhere shows."""
    pooled = np.abs(matrix)
    for axis, most in enumerate(MAX_PATCHES):
        edges = np.linspace(0, pooled.shape[axis], min(most, pooled.shape[axis]) + 1).astype(int)
        sizes = np.expand_dims(np.diff(edges), 1 - axis)
        pooled = np.add.reduceat(pooled, edges[:-1], axis) / sizes
    return pooled


@np.errstate(all="ignore")
def bar_chart(norms: Sequence[float], first: str, last: str) -> str:
    """A gradient's norm at each step, on a logarithmic scale, over the names of the two ends."""
    groups = np.array_split(np.array(norms), min(len(norms), MAX_BARS))
    logs = np.log10([group.max() for group in groups])
    finite = logs[np.isfinite(logs)]
    top = finite.max() if finite.size else 0
    span = max(top - finite.min(), 1) if finite.size else 1
    width = min(24, 240 // len(groups))
    bars = []
    for log in logs:
        if np.isfinite(log):
            height, colour = BAR_HEIGHT * (1 - 0.93 * (top - log) / span), tint(GRADIENT, 0.75)
        else:
            height, colour = (1, LINE) if log < 0 else (BAR_HEIGHT, ALARM)
        gap = swatch("white", width - 1, BAR_HEIGHT + 1 - round(height))
        bars += [cell(table([[gap], [swatch(colour, width - 1, height)]])), cell(width=1)]
    left = cell(text(f"{first}: {digits(norms[0], 3)}", GRADIENT, 11), align="left")
    right = cell(text(f"{last}: {digits(norms[-1], 3)}", GRADIENT, 11), align="right")
    return table([[cell(table([bars]))], [cell(table([[left, cell(width=12), right]]))]])
