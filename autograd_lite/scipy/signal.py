"""scipy.signal's convolutions. The slope of one is another, made by the same method."""

from collections.abc import Sequence

import numpy as np
import scipy.signal as _scipy
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Array, Settings
from ..core.record import operation
from ..core.standin import kernel
from ._dropin import drop_in, names_of, reals

__getattr__ = names_of(_scipy)
_PADDING = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _uncut(g: Array, b: Array, mode: str) -> Array:
    """The gradient of the full result, of which the mode "same" keeps the middle."""
    return np.pad(g, [((n - 1) // 2, n // 2) for n in b.shape]) if mode == "same" else g


def _by_first(g: Array, out: Array, a: Array, b: Array, mode: str, **how: Array) -> Array:
    g, mode = _uncut(g, b, mode), "full" if mode == "valid" else "valid"
    return _convolution(g, np.flip(b, how["axes"]), mode=mode, **how)


def _by_second(g: Array, out: Array, a: Array, b: Array, mode: str, **how: Array) -> Array:
    g, flipped = _uncut(g, b, mode), np.flip(a, how["axes"])
    return _convolution(*((flipped, g) if mode == "valid" else (g, flipped)), mode="valid", **how)


def _written(a: Array, b: Array, mode: str, method: str, axes: Array) -> tuple[str, Settings]:
    if method == "fft":
        return "fftconvolve", {"mode": mode, "axes": axes if len(axes) < a.ndim else None}
    return "convolve2d" if method == "direct" and a.ndim == 2 else "convolve", {"mode": mode}


@operation(_by_first, _by_second)
@kernel(written=_written)
def _convolution(a: Array, b: Array, mode: str, method: str, axes: tuple[int, ...]) -> Array:
    """In the mode "valid", `a` is the larger. The mode "same" takes all axes."""
    if method == "fft":
        return _scipy.fftconvolve(a, b, mode, axes)
    if method == "direct" and a.ndim == 2:
        return _scipy.convolve2d(a, b, mode)
    return _scipy.convolve(a, b, mode, method)


def _convolved(a: Array, b: Array, mode: str, method: str, axes: Array = None) -> Array:
    a, b = reals(a), reals(b)
    if a.ndim != b.ndim or mode not in ("full", "same", "valid"):
        raise ValueError("Give arrays with equally many axes, and mode 'full', 'same' or 'valid'.")
    axes = normalize_axis_tuple(range(a.ndim) if axes is None else axes, a.ndim)
    if method == "fft":  # which broadcasts along an axis of length 1
        axes = tuple(k for k in axes if 1 not in (a.shape[k], b.shape[k]))
    if mode == "valid" and any(a.shape[k] < b.shape[k] for k in axes):
        a, b = b, a
    kind = "full" if mode == "same" and len(axes) < a.ndim else mode
    result = _convolution(a, b, mode=kind, method=method, axes=axes) if axes else a * b
    if mode == kind:
        return result
    sizes = zip(result.shape, a.shape, strict=True)
    return result[tuple(slice((full - n) // 2, (full - n) // 2 + n) for full, n in sizes)]


@drop_in(_scipy.convolve)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return _convolved(in1, in2, mode, method)


@drop_in(_scipy.fftconvolve)
def fftconvolve(
    in1: Array, in2: Array, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Array:
    return _convolved(in1, in2, mode, "fft", axes)


@drop_in(_scipy.convolve2d)
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Array = 0
) -> Array:
    a, b = reals(in1), reals(in2)
    if a.ndim != 2 or b.ndim != 2 or boundary not in _PADDING:
        raise ValueError("convolve2d needs two matrices, and boundary 'fill', 'wrap' or 'symm'.")
    is_zero = boundary == "fill" and type(fillvalue) in (int, float) and not fillvalue
    if is_zero or mode not in ("full", "same"):
        return _convolved(a, b, mode, "direct")
    margins = [(n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in b.shape]
    padded = np.pad(a, margins, _PADDING[boundary])  # type: ignore[call-overload]
    if _PADDING[boundary] == "constant":
        padded = np.where(np.pad(np.ones(a.shape, bool), margins), padded, fillvalue)
    return _convolved(padded, b, "valid", "direct")
