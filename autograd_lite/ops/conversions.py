"""Copies and changes of dtype."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.careful.sums import wide
from ..core.graph import Array
from ..core.record import operation
from ..core.table import FUNCTIONS, implements
from ..core.tensor import outline_of, values_of
from .elementwise import UNARY


@operation(lambda g, out, x, dtype: g.astype(wide(x.dtype)), elementwise=True, rearranges=True)
def _astype(x: Array, dtype: DTypeLike | None) -> Array:
    return x.astype(dtype)


@implements(np.astype, examples=[lambda f, r: f(r(3), np.float64)])
def astype(
    x: Array, dtype: DTypeLike | None, /, *, copy: bool = True, device: str | None = None
) -> Array:
    if device not in (None, "cpu"):
        raise ValueError(f"Tensors live on the device 'cpu', not on {device!r}.")
    if np.dtype(dtype).kind in "iub":
        return values_of(x).astype(dtype)
    if np.dtype(dtype).kind != "f":
        raise TypeError(
            f"Tensors hold real numbers, not {np.dtype(dtype)}. Convert x.data instead."
        )
    return x if not copy and x.dtype == dtype else _astype(x, dtype=np.dtype(dtype))


@operation(lambda g, out, x, order: g, elementwise=True, rearranges=True)
def _copy(x: Array, order: Any) -> Array:
    return np.copy(x, order=order) if isinstance(x, np.ndarray) else x


@implements(np.copy, examples=UNARY)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return _copy(a, order=order)


@implements(np.real, examples=UNARY)
def real(val: Array) -> Array:
    return val


@implements(np.real_if_close, examples=UNARY)
def real_if_close(a: Array, tol: float = 100) -> Array:
    return a


FUNCTIONS[np.imag] = lambda val: np.imag(outline_of(val))
