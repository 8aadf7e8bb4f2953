"""What lowering a call starts from: its arguments as accesses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.careful.sums import DType
from ....core.graph import Array
from ...program import Value, constant
from ..graph import Graph
from ..ir import BOOL, INDEX, Access

FLOAT = np.dtype(np.float64)


class NoNativeForm(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise NoNativeForm


def is_supported(dtype: DType | None) -> bool:
    return dtype is not None and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


def dtype_of(x: Value) -> DType:
    """The dtype in which native code holds a value, which may be a Python number."""
    return np.dtype(x.kind) if x.dtype is None else x.dtype


class Lowering:
    """`operand(value)` gives the access for a value that an earlier call made."""

    def __init__(self, graph: Graph, operand: Callable[[Value], Access]) -> None:
        self.graph, self.operand = graph, operand
        self.shared: dict[object, Any] = {}  # what one call has made, and later ones use too

    def constant(self, data: Array) -> Value:
        """A table that a form needs. The turns of a long loop get the same one."""
        return self.shared.setdefault((data.shape, data.dtype, data.tobytes()), constant(data))

    def array(self, x: object, dtype: DType | None = None) -> Access:
        """An argument, converted as NumPy would convert it."""
        if type(x) is Value:
            is_number = x.dtype is None  # NumPy would check that a Python int fits a narrow dtype
            require(not is_number or dtype is None or dtype.kind == "f" or dtype in (INDEX, BOOL))
            array = self.operand(x)
            require(dtype is None or dtype.kind in "fb" or array.dtype.kind != "f")
            return array if dtype is None else self.graph.cast(array, dtype)
        if type(x) not in (int, float, bool) or dtype is None:
            raise NoNativeForm
        try:
            return self.graph.literal(x, dtype)
        except (OverflowError, ValueError):
            raise NoNativeForm from None
