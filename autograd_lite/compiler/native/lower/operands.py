"""What lowering a call starts from: its arguments as accesses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....core.careful.sums import DType
from ....core.graph import Array
from ...program import Value, constant
from ..graph import Graph
from ..ir import Access

FLOAT = np.dtype(np.float64)
Result = Access | tuple[Access, ...] | None  # a check has none, and some calls have several
Form = Callable[..., Result]  # form(lowering, call, *args, **settings)


class NoNativeForm(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise NoNativeForm


def is_supported(dtype: DType | None) -> bool:
    return dtype is not None and dtype.char in "?bBhHiIlLqQfd" and dtype.isnative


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
            array = self.shared.get(x) or self.operand(x)
            return array if dtype is None else self.converted(array, dtype, x.dtype is None)
        if type(x) not in (int, float, bool) or dtype is None:
            raise NoNativeForm
        try:
            return self.graph.literal(x, dtype)
        except (OverflowError, ValueError):
            raise NoNativeForm from None

    def converted(self, x: Access, dtype: DType, exactly: bool = False) -> Access:
        """`x` in `dtype`. A float must fit an integer dtype, and with `exactly` so must an int."""
        graph = self.graph
        result = graph.cast(x, dtype)
        if dtype.kind in "iu" and x.dtype.kind == "f":
            limits, wide = np.iinfo(dtype.name), graph.cast(x, FLOAT)
            graph.check(graph.map("greater", wide, limits.min - 1.0))
            graph.check(graph.map("less", wide, limits.max + 1.0))
        elif dtype.kind in "iu" and exactly and not np.can_cast(x.dtype, dtype):
            graph.check(graph.map("equal", graph.cast(result, x.dtype), x))
            graph.check(graph.map("equal", graph.map("less", result, 0), graph.map("less", x, 0)))
        return result
