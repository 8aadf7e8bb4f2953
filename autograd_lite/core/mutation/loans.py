"""`.data`: a writable copy of a tensor's array, whose changes find their way back."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import to_array
from ..graph import Array, no_tensor
from ..tensor import Tensor, values_of
from . import writes
from .snapshots import read_only, same_bits
from .watched import watch


class Loan:
    """The link to the array that `.data` gave out. While anyone holds that array, each use of the
    tensor compares the two."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.watched: Callable[[], Array] = no_tensor  # a weak reference to what was given out

    def settle(self, tensor: Tensor) -> None:
        tensor._link = None
        if not same_bits(self.array, tensor._value):
            writes.overwrite(tensor, self.array.copy("K"))
        # Let go of the array for a moment. If it lives on, then the user still has it.
        borrowed, self.array = weakref.ref(self.array), None
        self.array = borrowed()
        tensor._link = None if self.array is None else self


def lend(tensor: Tensor) -> Array:
    value, node = tensor._current(), tensor._node
    if tensor._link is None:
        tensor._link = Loan(value.copy("K") if isinstance(value, np.ndarray) else np.copy(value))
    if type(loan := tensor._link) is not Loan:
        return read_only(value)
    if node is None or (node.op is not None and type(tensor._grad) is not list):
        return loan.array  # no write to it can be an update, so none has to be noticed at once
    if (watched := loan.watched()) is None:
        watched = watch(loan.array, lambda: tensor._written() if tensor._link is loan else None)
        loan.watched = weakref.ref(watched)
    return watched


def assign(tensor: Tensor, data: ArrayLike) -> None:
    loan = tensor._link if type(tensor._link) is Loan else None
    # `w.data -= step` ends by assigning the very array that it was lent.
    is_lent = loan is not None and (data is loan.array or data is loan.watched())
    value = loan.array.copy("K") if loan and is_lent else to_array(values_of(data))
    if value.shape != tensor.shape:
        raise ValueError(
            f"This tensor has shape {tensor.shape}, but the new data has shape {value.shape}.\n"
            "To broadcast, write t.data[...] = data; for another shape, make a new Tensor."
        )
    old_dtype = tensor.dtype
    if tensor._node is not None and value.dtype.kind not in "fc":
        value = value.astype(old_dtype)
    if loan is not None:
        tensor._link = None
    writes.overwrite(tensor, value)
    if is_lent:
        tensor._link = loan
    if value.dtype != old_dtype:
        tensor._forget()
