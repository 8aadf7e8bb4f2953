"""A module's helpers in a file: which are stored whole, and which a load leaves as they are."""

import collections
import dis
from collections.abc import Mapping

import numpy as np

from ..core.tensor import Tensor
from ..nn import Module
from ..nn.helpers import code_of
from ..nn.module import all_holders, members, merely_held
from ..nn.state import is_weight

_GROWING = {"append", "extend", "insert", "pop", "setattr", "setdefault", "update"}


def is_series(value: object) -> bool:
    """Whether it is a deque or an object array of plain values, which a file holds as one thing."""
    is_object_array = type(value) is np.ndarray and value.dtype.kind == "O"
    return (is_object_array or type(value) is collections.deque) and all(
        type(x) in (bool, int, float, str, type(None), list, tuple, dict, collections.deque)
        or isinstance(x, np.ndarray | np.generic)
        or (isinstance(x, Tensor) and not x.requires_grad)
        for *_, x in members([value])
    )


def is_within(path: str, above: str) -> bool:
    return path == above or path.startswith(f"{above}.")


def other_data(
    module: Module, helpers: set[str], saved: Mapping[str, object], misfits: list[str]
) -> list[str]:
    """Those `helpers` that differ from the file because the program gave the module other data.

    `misfits` are the paths whose values could not be loaded.
    """
    own = {path: x for path, *_, x in members(module) if is_weight(x) or is_series(x)}
    unused = {helper.path for helper in merely_held(module)}
    found = []
    for helper in helpers:
        inside = [(at, x) for at, x in (*own.items(), *saved.items()) if is_within(at, helper)]
        differs = any(is_within(at, helper) for at in misfits) or (
            helper in unused and any(_is_filled_otherwise(x, saved.get(at)) for at, x in inside)
        )
        if differs and not any(isinstance(x, Tensor) and x.requires_grad for _, x in inside):
            keys = {key for at, _ in inside for key in at.split(".")[helper.count(".") :]}
            found += [] if _may_change(module, keys) else [helper]
    return found


def _is_filled_otherwise(array: object, saved: object) -> bool:
    """A statistic starts as one number throughout, such as 0, and data does not."""
    if not (isinstance(array, np.ndarray) and isinstance(saved, np.ndarray)):
        return False
    if array.dtype.hasobject or saved.dtype.hasobject:
        return False
    is_blank = not array.size or (array == array.flat[0]).all()
    return not (is_blank or np.array_equal(array, saved, equal_nan=True))


def _may_change(module: Module, keys: set[str]) -> bool:
    """Whether a method of the module or its parts may assign to one of these names, or grow it."""
    for code in code_of(all_holders(module)):
        steps = list(dis.get_instructions(code))
        if any(step.opname == "STORE_ATTR" and step.argval in keys for step in steps):
            return True
        grows = _GROWING & set(code.co_names) or any(s.opname == "STORE_SUBSCR" for s in steps)
        if grows and keys & set(code.co_names):
            return True
    return False
