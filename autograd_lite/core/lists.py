"""Nested lists with tensors in them, such as `[[a, 0], [0, b]]`, which NumPy cannot convert."""

from itertools import chain

import numpy as np

from .graph import Array
from .methods import ArrayMethods

LISTS = frozenset({list, tuple})
_PLAIN = frozenset({float, int, bool, complex, str, np.float64, np.int64, np.ndarray})


def holds_tensors(items: Array) -> bool:
    """Whether a list has a tensor or a stand-in at any depth. A level takes one pass, in C."""
    while not _PLAIN.issuperset(map(type, items)):
        kinds = set(map(type, items))
        if not kinds <= LISTS:
            if any(issubclass(kind, ArrayMethods) for kind in kinds):
                return True
            items = [x for x in items if isinstance(x, list | tuple)]
        items = list(chain.from_iterable(items))
    return False


def stacked(x: Array) -> Array:
    """A list with tensors in it as one tensor. Anything else comes back as it is."""
    if isinstance(x, list | tuple) and holds_tensors(x):
        return np.stack([stacked(part) for part in x])
    return x
