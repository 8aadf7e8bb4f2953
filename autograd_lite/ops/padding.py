"""np.pad in all its modes. As in NumPy, each axis is padded in turn."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.graph import Array, Function
from ..core.tensor import values_of
from .composites import along, as_floats, cast, composite, operand

_STATISTICS: dict[str, Function] = {
    "maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median,
}  # fmt: skip
# The keyword that each mode takes, if it takes one, and its default.
_KEYWORDS: dict[Any, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
}


def _pairs(given: Any, ndim: int) -> Array:
    """One value for each side of each axis."""
    given = operand(given)
    if given.size == 2 and given.shape != (2, 1):
        given = given.ravel()
    return np.broadcast_to(given, (ndim, 2))


def _odd_reflection(x: Array, places: Array, mode: str) -> Array:
    """The values at `places`, outside the last axis. Each two reflections add a fixed rise."""
    n = x.shape[-1]
    period = 2 * n if mode == "symmetric" else 2 * (n - 1)
    laps, place = np.divmod(places, period)
    mirrored = place >= n
    total = x[..., np.where(mirrored, period - (mode == "symmetric") - place, place)]
    total = np.where(mirrored, -total, total)
    for end, times in ((x[..., :1], -2 * laps), (x[..., -1:], 2 * (laps + mirrored))):
        total = total + np.where(times != 0, end, 0) * times
    return total


def _margin(x: Array, width: int, side: int, mode: str, value: Array) -> Array:
    """What goes before (`side` 0) or after (1) the last axis of `x`."""
    n = x.shape[-1]
    if mode == "linear_ramp":
        ramp = np.linspace(value, x[..., -side], width, endpoint=False, axis=-1)
        ramp = ramp if x.dtype.kind in "fc" else np.floor(ramp)
        return ramp[..., ::-1] if side else ramp
    if mode in _STATISTICS:
        length = n if value is None else min(round(value.item()), n)
        if length < 0:
            raise ValueError("stat_length must not be negative.")
        sample = as_floats(x[..., n - length :] if side else x[..., :length])
        value = _STATISTICS[mode](sample, -1, keepdims=True)
        value = value if x.dtype.kind in "fc" else np.rint(value)
    elif mode in ("reflect", "symmetric"):
        return _odd_reflection(x, np.arange(width) + (n if side else -width), mode)
    return np.broadcast_to(operand(0 if value is None else value), (*x.shape[:-1], width))


@composite(
    np.pad,
    examples=[
        *(
            lambda f, r, mode=m: f(r(2, 3), ((1, 0), (2, 4)), mode)
            for m in _KEYWORDS
            if m != "empty"
        ),
        lambda f, r: f(r(2, 2), 1, constant_values=((1, 2), (3, 4))),
        lambda f, r: f(r(2, 2), (1, 2), "linear_ramp", end_values=(1, -1)),
        lambda f, r: f(r(4), 2, "mean", stat_length=(2, 3)),
        lambda f, r: f(r(3), (7, 6), "reflect", reflect_type="odd"),
        lambda f, r: f(r(1, 3), (2, 8), "symmetric", reflect_type="odd"),
    ],
)
def pad(array: Array, pad_width: ArrayLike, mode: Any = "constant", **kwargs: object) -> Array:
    if mode not in _KEYWORDS:
        raise ValueError(f"With tensors, mode is one of {', '.join(_KEYWORDS)}; not {mode!r}.")
    if unknown := kwargs.keys() - _KEYWORDS[mode].keys():
        raise ValueError(f"np.pad's mode {mode!r} takes no {', '.join(unknown)}.")
    if isinstance(pad_width, dict):
        by_axis = np.zeros((array.ndim, 2), int)
        for axis, width in pad_width.items():
            by_axis[axis] = width
        pad_width = by_axis
    widths = _pairs(values_of(pad_width), array.ndim)
    if widths.dtype.kind not in "iu":
        raise TypeError(f"pad_width must hold integers, not {widths.dtype}.")
    if np.any(widths < 0):
        raise ValueError("pad_width must not be negative.")
    option = next(iter({**_KEYWORDS[mode], **kwargs}.values()), None)
    values = None if option is None or isinstance(option, str) else _pairs(option, array.ndim)

    for axis, sides in enumerate(widths.tolist()):
        n = array.shape[axis]
        if not any(sides):
            continue
        if not n and mode not in ("constant", "empty"):
            raise ValueError(f"Mode {mode!r} cannot extend axis {axis}, which is empty.")
        reflects = mode in ("reflect", "symmetric")
        if mode in ("edge", "wrap") or (reflects and (option != "odd" or n == 1)):
            array = along(array, axis, np.pad(np.arange(n), sides, mode))
            continue
        x = array.swapaxes(axis, -1)
        before, after = (
            _margin(x, sides[side], side, mode, None if values is None else values[axis, side])
            for side in (0, 1)
        )
        parts = [cast(part, x.dtype).swapaxes(axis, -1) for part in (before, after)]
        array = np.concatenate([parts[0], array, parts[1]], axis)
    return array if values_of(array).flags.c_contiguous else array.copy()
