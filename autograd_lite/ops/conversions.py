"""Copies, changes of dtype, and the parts of complex numbers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.careful.sums import wide
from ..core.complexes import from_sides, is_complex, projected
from ..core.graph import Array
from ..core.mutation.views import view
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..core.tensor import outline_of, values_of
from .composites import in_parts
from .elementwise import UNARY, over_length


@operation(lambda g, out, x, dtype: projected(g, wide(x.dtype)), elementwise=True, rearranges=True)
def _astype(x: Array, dtype: DTypeLike | None) -> Array:
    return x.astype(dtype)


@implements(np.astype, examples=[lambda f, r: f(r(3), np.float64)])
def astype(
    x: Array, dtype: DTypeLike | None, /, *, copy: bool = True, device: str | None = None
) -> Array:
    if device not in (None, "cpu"):
        raise ValueError(f"Tensors live on the device 'cpu', not on {device!r}.")
    if x.dtype.kind == "c" and np.dtype(dtype).kind in "fiu":
        raise TypeError(
            f"A complex tensor would lose its imaginary part as {np.dtype(dtype)}.\n"
            "Take z.real or np.abs(z) first."
        )
    if np.dtype(dtype).kind in "iub":
        return values_of(x).astype(dtype)
    if np.dtype(dtype).kind not in "fc":
        raise TypeError(f"Tensors hold numbers, not {np.dtype(dtype)}. Convert x.data instead.")
    return x if not copy and x.dtype == dtype else _astype(x, dtype=np.dtype(dtype))


@operation(lambda g, out, x, order: g, elementwise=True, rearranges=True)
def _copy(x: Array, order: Any) -> Array:
    return np.copy(x, order=order) if isinstance(x, np.ndarray) else x


@implements(np.copy, examples=UNARY)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return _copy(a, order=order)


_COMPLEX = [*UNARY, *in_parts(lambda f, r: f(r(3, low=-0.8) + 1j * r(3)))]
_real = operation(lambda g, out, z: g, elementwise=True, linear=True)(np.real)
_imag = operation(lambda g, out, z: g * -1j, elementwise=True, linear=True)(np.imag)


@operation(lambda g, out, x, y: g, lambda g, out, x, y: g * 1j, elementwise=True, linear=True)
@kernel(batches_as="elementwise")
def from_parts(x: Array, y: Array) -> Array:
    """`x + 1j * y`, in which an infinite `y` would spoil `x`, and a zero would lose its sign."""
    return from_sides(np.stack(np.broadcast_arrays(x, y), -1))


_with_real, _with_imag = lambda z, x: from_parts(x, _imag(z)), lambda z, y: from_parts(_real(z), y)
_WRITE = in_parts(lambda f, r: f(z := r(3) + 1j * r(3)).__setitem__(..., r(3)) or z)


@implements(np.real, examples=_COMPLEX + _WRITE)
def real(val: Array) -> Array:
    return view(val, _real, _with_real) if is_complex(val) else val


@implements(np.imag, examples=_COMPLEX + _WRITE)
def imag(val: Array) -> Array:
    return view(val, _imag, _with_imag) if is_complex(val) else np.imag(outline_of(val))


@implements(np.real_if_close, examples=_COMPLEX)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a):
        return a
    tol = tol * np.finfo(a.dtype).eps if tol > 1 else tol
    return real(a) if np.all(np.abs(values_of(a).imag) < tol) else a


@implements(np.angle, examples=[*_COMPLEX, lambda f, r: f(r(2) - 0.5j, True)])
def angle(z: Array, deg: bool = False) -> Array:
    radians = np.arctan2(z.imag, z.real) if is_complex(z) else np.arctan2(0, values_of(z))
    return radians * (180 / np.pi) if deg else radians


@implements(np.sign, examples=_COMPLEX)
def sign(x: Array) -> Array:
    return over_length(x, np.abs(x)) if is_complex(x) else np.sign(values_of(x))
