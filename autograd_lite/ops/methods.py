"""ndarray's methods and attributes on Tensor. Each is the `np.*` function of the same name."""

import copy
from typing import Any

import numpy as np

from ..core.arrays import read_only
from ..core.graph import Array, Function
from ..core.table import FUNCTIONS
from ..core.tensor import Tensor
from .dispatch import call_function
from .indexing import as_index
from .views import layout_of

_SAME_AS_FUNCTION = [
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "cumprod",
    "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat",
    "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
]  # fmt: skip


def _method(function: Function) -> Function:
    def method(*args: Any, **settings: Any) -> Any:
        return call_function(function, args, settings)

    method.__name__ = function.__name__
    method.__doc__ = f"`np.{function.__name__}` of this tensor."
    return method


def _reshape(self: Tensor, *shape: Any, **settings: Any) -> Array:
    return FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape, **settings)


def _transpose(self: Tensor, *axes: Any) -> Array:
    return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)


def _astype(
    self: Tensor,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
        raise TypeError(f"Cannot cast {self.dtype} to {np.dtype(dtype)} by the rule {casting!r}.")
    result = FUNCTIONS[np.astype](self, dtype, copy=copy)
    return result if order == "K" else np.copy(result, order)


def _in_place(function: Function) -> Function:
    def method(self: Tensor, *args: Any, **settings: Any) -> None:
        self[...] = function(self, *args, **settings)

    return method


def _round(self: Tensor, ndigits: int | None = None) -> Array:
    return round(self.item()) if ndigits is None and not self.ndim else np.round(self, ndigits or 0)


def _view(self: Tensor, dtype: Any = None) -> Array:
    if dtype is not None and np.dtype(dtype) != self.dtype:
        raise TypeError("A tensor's bytes cannot be read as another dtype. Use x.astype(dtype).")
    return self[...]


class Flat:
    """`x.flat`: the elements in one row, to read and to assign to."""

    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return iter(self.base.flatten())

    def __getitem__(self, index: Any) -> Array:
        return np.copy(self.base.ravel()[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        FUNCTIONS[np.put](self.base, np.arange(len(self))[as_index(index)], value)


def _both_ways(name: str, function: Function) -> dict[str, Function]:
    return {f"__{name}__": lambda a, b: function(a, b), f"__r{name}__": lambda a, b: function(b, a)}


def _deepcopy(self: Tensor, memo: Any = None) -> Array:
    if self._node is not None and self._node.op is not None:
        return np.copy(self)  # a computed tensor's copy still has its gradient
    twin = Tensor(self._current(), self.requires_grad, self.name)
    for slot, entry in self._entries().items():
        setattr(twin, slot, copy.deepcopy(entry, memo) if slot == "_spent" else entry)
    return twin


_MEMBERS = {
    **{name: _method(getattr(np, name)) for name in _SAME_AS_FUNCTION},
    "reshape": _reshape,
    "transpose": _transpose,
    "astype": _astype,
    "sort": _in_place(np.sort),
    "partition": _in_place(np.partition),
    "fill": _in_place(lambda self, value: np.reshape(value, ())),
    "view": _view,
    "compress": lambda self, condition, *args, **kw: np.compress(condition, self, *args, **kw),
    "conj": lambda self: self,
    "conjugate": lambda self: self,
    "copy": lambda self, order="C": np.copy(self, order),
    "flatten": lambda self, order="C": np.copy(np.ravel(self, order)),
    "tolist": lambda self: self._as_constant("a list").tolist(),
    "tobytes": lambda self, order="C": self._as_constant("bytes").tobytes(order),
    "real": property(np.real),
    "imag": property(np.imag),
    "flat": property(Flat, lambda self, value: Flat(self).__setitem__(slice(None), value)),
    "strides": property(lambda self: np.asarray(layout_of(self)).strides),
    "flags": property(lambda self: read_only(np.asarray(layout_of(self))).flags),
    "device": "cpu",
    "T": property(_transpose),
    "mT": property(lambda self: np.swapaxes(self, -1, -2)),
    **_both_ways("divmod", np.divmod),
    **_both_ways("xor", np.bitwise_xor),
    **_both_ways("lshift", np.left_shift),
    **_both_ways("rshift", np.right_shift),
    "__contains__": lambda self, value: bool(np.any(self == value)),
    "__round__": _round,
    "__copy__": _deepcopy,
    "__deepcopy__": _deepcopy,
}
for _name, _member in _MEMBERS.items():
    if (callable(_member) or isinstance(_member, property)) and not _member.__doc__:
        _member.__doc__ = f"As `numpy.ndarray.{_name}`."
    setattr(Tensor, _name, _member)
