"""Stand-ins: objects that rules and users' functions take for arrays, and that note what is asked.

The compiler's stand-in writes each call down. To make another kind, subclass StandIn, keep a real
array or number as its `_example`, and answer the hooks of ArrayMethods. Code that is to run on
stand-ins has three things to mind:

- Work through NumPy's functions and operators. Code that fills a buffer becomes a `kernel`.
- `isinstance(x, np.ndarray)` holds for a stand-in. Ask `is_concrete` before a shortcut that looks
  at memory, and `is_plain` to leave out subclasses.
- Each branch on its values has to be checked at every run, so branch on shapes if you can.
"""

import functools
from typing import Any

import numpy as np

from .graph import Array
from .methods import ArrayMethods
from .table import F

_NUMPYS_OWN = np.ndarray.__array_function__


class StandIn(ArrayMethods):
    """It passes for its example, even to isinstance, since users' code asks that too."""

    __slots__ = ("_example",)
    _example: Array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._example)


def is_concrete(x: object) -> bool:
    """Whether `x` is a real ndarray, with memory of its own: no stand-in, and no subclass."""
    return type(x) is np.ndarray


def is_plain(x: object) -> bool:
    """Whether `x` is an ndarray or stands in for one: no tensor, scalar or subclass."""
    return x.__class__ is np.ndarray


def kernel(function: F) -> F:
    """Let a stand-in answer for a pure function of arrays, as it does for NumPy's own.

    Arrays are positional or in the tuple `index`. The function itself sees only real ones.
    """

    @functools.wraps(function)
    def dispatch(*args: Array, **settings: Any) -> Array:
        for arg in args + settings.get("index", ()):
            if getattr(type(arg), "__array_function__", _NUMPYS_OWN) is not _NUMPYS_OWN:
                return arg.__array_function__(dispatch, (type(arg),), args, settings)
        return function(*args, **settings)

    dispatch.is_kernel = True  # type: ignore[attr-defined]
    return dispatch  # type: ignore[return-value]
