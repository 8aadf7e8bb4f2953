"""What a module holds, by path, and the settings of an optimizer."""

import functools
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.tensor import Tensor, values_of
from ..core.trees import branches
from ..nn import Module
from ..nn.module import members
from ..nn.state import Generator
from ..optim import Optimizer
from .classes import is_record

SCALARS = (bool, int, float, str, type(None), np.generic)


class Member(NamedTuple):
    """`value` is the attribute or item `key` of `owner`."""

    owner: object
    key: object
    value: Any


def by_path(module: Module) -> dict[str, Member]:
    """Everything in `module`, by the paths of `named_tensors`. Its own path is empty."""
    found: dict[str, Member] = {}
    for path, owner, key, value in members(module):
        if path in found:
            raise ValueError(f"Two parts of the module have the path {path!r}. Rename one key.")
        found[path] = Member(owner, key, value)
    return found


def outline(module: Module) -> dict[str, object]:
    """What a file does not hold of a network: its classes, and its functions with their data."""
    return {
        path: _traits(value, depth=3)
        for path, (_, _, value) in by_path(module).items()
        if callable(value) or (hasattr(value, "__dict__") and not isinstance(value, Generator))
    }


def _traits(value: object, depth: int) -> object:
    """Equal for two values that would act alike, as two lambdas of one line and closure do."""
    if isinstance(value, np.ndarray | Tensor):
        return np.asarray(values_of(value)).tobytes()
    if isinstance(value, (*SCALARS, np.ufunc)):
        return repr(value)
    kind = value.__code__ if isinstance(value, types.FunctionType) else type(value).__qualname__
    return kind, [_traits(part, depth - 1) for part in _parts(value)] if depth else ()


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, types.FunctionType):
        yield from (cell.cell_contents for cell in value.__closure__ or ())
        yield from value.__defaults__ or ()
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, list | tuple | dict):
        yield from (branch for _, branch in branches(value))
    elif not isinstance(value, Module | type | types.ModuleType) and not hasattr(value, "rebuild"):
        yield from getattr(value, "__dict__", {}).values()


def optimizer_settings(optimizer: Optimizer) -> dict[str, object]:
    """Such as `momentum`. One that a property guards goes by the property's name."""
    settings = {}
    for name, value in vars(optimizer).items():
        guard = getattr(type(optimizer), name.lstrip("_"), None)
        if name not in ("params", "state", "steps", "lr", "_token"):
            settings[name.lstrip("_") if getattr(guard, "fset", None) else name] = value
    groups = (own | {"lr": None} if is_code(own.get("lr")) else own for own in optimizer.groups)
    return settings | {"groups": tuple(groups)}


def is_code(rate: object) -> bool:
    """Whether a learning rate is a function of the user's, which no file can hold."""
    return callable(rate) and not is_record(type(rate))
