"""Calls that only change an access."""

import operator

import numpy as np

from ....core.graph import Function
from ....core.mutation.indexing import Index
from ....core.standin import meaning_of
from ...program import Value, values_in
from ..ir import Access

VIEWS = {np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze, np.broadcast_to}
VIEWS |= {np.flip, np.diagonal, np.lib.stride_tricks.sliding_window_view, operator.getitem}


def is_view(call: Value) -> bool:
    """Whether the call shows part of its first argument, the same part at every run."""
    if not call.args or type(call.args[0]) is not Value or call.args[0].dtype is None:
        return False
    rest = (call.args[1:], *call.settings.values())
    if call.function is operator.getitem and not all(
        type(x) in (int, slice, type(None), type(...)) for x in call.args[1]
    ):
        return False
    shows = call.function in VIEWS or meaning_of(call.function).get("is_view", False)
    return shows and not any(values_in(rest))


def view(x: Access, function: Function) -> Access:
    """Apply one of NumPy's view functions, by watching what it does to each axis in turn."""
    columns, offsets, shape = [], [], np.shape(function(np.broadcast_to(0, x.shape)))
    for axis, n in enumerate(x.shape):
        line = np.empty(n, np.uint8)
        strides = [int(k == axis) for k in range(len(x.shape))]
        result = function(np.ndarray(x.shape, np.uint8, line, 0, strides))
        columns.append(result.strides)
        offsets.append(result.__array_interface__["data"][0] - line.__array_interface__["data"][0])
    return x.through(shape, list(zip(*columns, strict=True)) or [()] * len(shape), tuple(offsets))


def sliced(x: Access, index: Index) -> Access:
    index = index if any(part is ... for part in index) else (*index, ...)  # never a scalar
    return view(x, lambda array: array[index])
