"""Differences, integrals, interpolation, convolution and polynomials of sampled values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.careful.products import convolved
from ..core.careful.sums import axes_of
from ..core.complexes import conj
from ..core.graph import Array, Axis
from ..core.mutation.indexing import read
from ..core.record import operation
from ..core.table import implements
from .composites import along, as_floats, cast, composite, operand

_HEADS, _TAILS = slice(None, -1), slice(1, None)


@implements(
    np.diff,
    examples=[
        lambda f, r: f(r(2, 4)),
        lambda f, r: f(r(3, 2), 2, 0, r(), r(1, 2)),
        lambda f, r: f(r(2), 3),
    ],
)
def diff(
    a: Array,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    if n < 0:
        raise ValueError(f"np.diff needs an order of 0 or more, not {n}.")
    a = operand(a)
    if n and (prepend is not None or append is not None):
        edge = list(a.shape)
        edge[axis] = 1
        parts = [operand(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        later, earlier = along(a, axis, _TAILS), along(a, axis, _HEADS)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@composite(np.ediff1d, examples=[lambda f, r: f(r(2, 2), r(), [1, 2])])
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    steps = diff(operand(ary).ravel())
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate([operand(x).ravel() for x in parts], dtype=steps.dtype)


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """np.gradient along the last axis. `spacing` is one step, or the coordinates."""
    if f.shape[-1] <= edge_order:
        raise ValueError(f"np.gradient needs at least {edge_order + 1} values along each axis.")
    if spacing.shape not in ((), f.shape[-1:]):
        raise ValueError(f"Coordinates of shape {spacing.shape} do not fit {f.shape[-1]} values.")
    steps = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, f.shape[-1] - 1)
    chords, before, after = diff(f) / steps, steps[:-1], steps[1:]
    bends = diff(chords) / (before + after)
    if spacing.ndim:
        inside = chords[..., :-1] + before * bends
    else:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * spacing)
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - steps[0] * bends[..., :1], last + steps[-1] * bends[..., -1:]
    return cast(np.concatenate([first, inside, last], -1), f.dtype)


@implements(
    np.gradient,
    examples=[
        lambda f, r: f(r(3, 2)),
        lambda f, r: f(r(4, 2), r(), axis=0, edge_order=2),
        lambda f, r: f(r(3, 4), 2.0, np.cumsum(r(4)), edge_order=2),
    ],
)
def gradient(f: Array, *varargs: Array, axis: Axis = None, edge_order: int = 1) -> Any:
    f = as_floats(f)
    axes, spacings = axes_of(f, axis), [as_floats(x) for x in varargs or [1.0]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"np.gradient got {len(spacings)} spacings for {len(axes)} axes.")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}.")
    results = tuple(
        _slopes(f.swapaxes(one, -1), spacing, edge_order).swapaxes(one, -1).copy()
        for one, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@composite(
    np.trapezoid,
    examples=[
        lambda f, r: f(r(2, 3), dx=r()),
        lambda f, r: f(r(3, 2), r(3), axis=0),
        lambda f, r: f([1.0, 2.0, 4.0], r(2, 3)),
    ],
)
def trapezoid(y: Array, x: ArrayLike | None = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = operand(y)
    if x is not None:
        x = operand(x)
        dx = diff(x, axis=axis if x.ndim > 1 else 0)
        if x.ndim == 1:
            dx = dx.reshape([-1 if one == axis % y.ndim else 1 for one in range(y.ndim)])
    return np.sum(dx * (along(y, axis, _TAILS) + along(y, axis, _HEADS)) / 2.0, axis)


@composite(
    np.interp,
    examples=[
        lambda f, r: f(r(2, 3, low=0, high=3), np.cumsum(r(4)), r(4)),
        lambda f, r: f([-1, 0.5, 9], [0, 1, 2], r(3), r(), 2.0),
        lambda f, r: f(r(4, low=-3, high=3), [1.5, -0.2, 0.5], r(3), period=2),
        lambda f, r: f(r(), [0.1], r(1)),
    ],
)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> Any:
    x, xp, fp = (cast(operand(part), np.float64) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}.")
    if period is not None:
        if period == 0:
            raise ValueError("The period of np.interp must not be zero.")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    below, above = x < xp[0], x > xp[-1]
    end = np.minimum(np.searchsorted(xp, x, "right"), len(xp) - 1)
    start = np.maximum(end - 1, 0)
    x0, x1, f0, f1 = (read(knots, (k,)) for knots in (xp, fp) for k in (start, end))
    width = x1 - x0
    flat = below | above | (width == 0)
    slope = (f1 - f0) / np.where(flat, 1, width)
    inside = np.where(flat, f1, f0 + slope * (np.where(flat, 0, x) - x0))
    inside = np.where(above, fp[-1] if right is None else right, inside)
    return np.where(below, fp[0] if left is None else left, inside)


def _convolve_rule(g: Array, x: Array, other: Array, mode: str) -> Array:
    is_longer = mode == "valid" and len(x) >= len(other)
    return _convolve(g, other[::-1], mode="full" if is_longer else "valid")


@operation(
    lambda g, out, a, v, mode: _convolve_rule(g, a, v, mode),
    lambda g, out, a, v, mode: _convolve_rule(g, v, a, mode),
    product=True,
)
def _convolve(a: Array, v: Array, mode: str) -> Array:
    return convolved(a, v, mode)


def _in_mode(a: Array, v: Array, mode: Any, late: bool = False) -> Array:
    if mode not in ("same", 1):
        return _convolve(a, v, mode={0: "valid", 2: "full"}.get(mode, mode))
    start = (min(len(a), len(v)) - 1 + late) // 2
    return _convolve(a, v, mode="full")[start : start + max(len(a), len(v))]


_SIGNALS = [
    lambda f, r, mode=mode, sizes=sizes: f(r(sizes[0]), r(sizes[1]), mode)
    for mode in ("full", "same", "valid")
    for sizes in ((5, 2), (2, 4))
]


@composite(np.convolve, examples=_SIGNALS)
def convolve(a: ArrayLike, v: ArrayLike, mode: str | int = "full") -> Array:
    return _in_mode(np.atleast_1d(operand(a)), np.atleast_1d(operand(v)), mode)


@composite(np.correlate, examples=_SIGNALS)
def correlate(a: Array, v: Array, mode: str | int = "valid") -> Array:
    return _in_mode(operand(a), conj(operand(v))[::-1], mode, late=len(v) > len(a))


@composite(np.polyval, examples=[lambda f, r: f(r(3), r(2, 2)), lambda f, r: f([2, -1, 3], r())])
def polyval(p: Any, x: ArrayLike) -> Array:
    x = operand(x)
    total = np.zeros(x.shape, x.dtype)
    for coefficient in operand(p):
        total = total * x + coefficient
    return total
