"""scipy.signal's convolutions. The slope of one is another, made by the same method."""

from collections.abc import Sequence

import numpy as np
import scipy.signal as _scipy
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.graph import Array
from ..core.record import operation
from ..core.standin import kernel
from ._dropin import drop_in, names_of, reals

__getattr__ = names_of(_scipy)
_PADDING = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _by_first(g: Array, out: Array, a: Array, b: Array, mode: str, **how: Array) -> Array:
    mode = "valid" if mode == "full" else "full"
    return _convolution(g, np.flip(b, how["axes"]), mode=mode, **how)


def _by_second(g: Array, out: Array, a: Array, b: Array, mode: str, **how: Array) -> Array:
    flipped = np.flip(a, how["axes"])
    return _convolution(*((g, flipped) if mode == "full" else (flipped, g)), mode="valid", **how)


@operation(_by_first, _by_second)
@kernel
def _convolution(a: Array, b: Array, mode: str, method: str, axes: tuple[int, ...]) -> Array:
    """The mode is "full", or "valid" with `a` as the larger."""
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
    kind = "valid" if mode == "valid" else "full"
    result = _convolution(a, b, mode=kind, method=method, axes=axes) if axes else a * b
    if mode != "same":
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
    if mode not in ("full", "same"):
        return _convolved(a, b, mode, "direct")
    margins = [(n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in b.shape]
    padded = np.pad(a, margins, _PADDING[boundary])  # type: ignore[call-overload]
    if _PADDING[boundary] == "constant":
        padded = np.where(np.pad(np.ones(a.shape, bool), margins), padded, fillvalue)
    return _convolved(padded, b, "valid", "direct")
