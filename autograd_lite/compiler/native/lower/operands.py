"""What lowering a call starts from: its arguments as accesses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...program import Value
from ..graph import Graph
from ..ir import BOOL, INDEX, Access


class NoNativeForm(Exception):
    pass


def require(condition: Any) -> None:
    if not condition:
        raise NoNativeForm


def is_supported(dtype: Any) -> bool:
    return dtype is not None and (dtype.kind in "biu" or dtype in (np.float32, np.float64))


class Lowering:
    """`operand(value)` gives the access for a value that an earlier call made."""

    def __init__(self, graph: Graph, operand: Callable[[Value], Access]) -> None:
        self.graph, self.operand = graph, operand

    def array(self, x: Any, dtype: Any = None) -> Access:
        """An argument, converted as NumPy would convert it."""
        if type(x) is Value:
            require(
                x.dtype is not None or dtype is None or dtype.kind == "f" or dtype in (INDEX, BOOL)
            )
            array = self.operand(x)
            require(dtype is None or dtype.kind in "fb" or array.dtype.kind != "f")
            return array if dtype is None else self.graph.cast(array, dtype)
        require(type(x) in (int, float, bool) and dtype is not None)
        try:
            return self.graph.literal(x, dtype)
        except (OverflowError, ValueError):
            raise NoNativeForm from None
