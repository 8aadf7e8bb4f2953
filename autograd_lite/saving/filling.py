"""Putting loaded values into objects that exist. Every check comes before the first change."""

import collections
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import same_bits
from ..core.tensor import Tensor, values_of
from ..nn import Module
from ..nn.helpers import may_be_helper
from ..nn.module import direct_members, helpers_among, put
from ..nn.state import generator_state, set_generator_state
from ..optim import Optimizer
from .classes import is_record
from .container import LoadError
from .helpers import is_within, other_data
from .members import SCALARS, Member, by_path, is_stored

Change = Callable[[], None]


def fill_tensor(tensor: Tensor, array: Any, name: str) -> Change:
    """The change that gives `tensor` these values, in its own precision."""
    array = _fitted(array, tensor, name)

    def change() -> None:
        tensor._forget()
        tensor.data = array

    return change


def fill_module(
    module: Module,
    weights: dict[str, Any],
    generators: dict[str, Any],
    values: dict[str, Any],
    helpers: list[str] | None,
    exact: bool,
) -> list[Change]:
    """The changes that give `module` these tensors and arrays, generators and plain values.

    Its arrays keep their precision, unless they are to be `exact`. `helpers` are the paths of the
    saved module's helpers, or None if the file is from before they were stored.
    """
    own = by_path(module)
    places = {path: own.get(path) or _vacancy(own, path) for path in (*weights, *values)}
    # Arithmetic on an array of shape () leaves a NumPy scalar, which a file has among the values.
    scalars = {path for path, value in values.items() if isinstance(value, np.generic)}
    held = weights.keys() | {path for path in scalars if path in own and _is_0d(own[path].value)}
    lacking = [path for path, (*_, x) in own.items() if _needs_saved(x) and path not in held]
    extra = [path for path, saved in weights.items() if not _has_room(places[path], saved)]
    ours = [helper.path for helper in helpers_among(direct_members(module))]
    if helpers is None:  # such a file has no complex arrays either
        kept = ours + [at for at in lacking if _is_complex(own[at].value)]
        kept = [at for at in kept if not any(is_within(path, at) for path in weights)]
    elif ours or helpers:
        misfits = lacking + extra + [at for at in weights if _is_resized(own.get(at), weights[at])]
        kept = other_data(module, {*ours, *helpers}, weights, misfits)
    else:
        kept = []

    def is_loaded(path: str) -> bool:
        return not any(is_within(path, at) for at in kept)

    lacking, extra = list(filter(is_loaded, lacking)), list(filter(is_loaded, extra))
    if lacking or extra:
        faults = [f"lacks {_listed(lacking)}"] * bool(lacking)
        faults += [f"adds {_listed(extra)}"] * bool(extra)
        raise LoadError(
            f"It does not match this {type(module).__name__}: the file {' and '.join(faults)}.\n"
            "Make the module with the layers that it had when it was saved."
            + "\nIf it makes a helper or grows a list as it runs, run it as far first, or start "
            "with all of its arrays." * any(is_within(at, x) for at in extra for x in helpers or ())
        )

    changes: list[Change] = []
    attributes = []
    loaded: dict[int, Any] = {}  # by the array that it replaces, so that a shared one stays shared
    for path, saved in (weights | values).items():
        owner, key, old = places[path] or (None, None, None)
        if not is_loaded(path):
            continue
        if isinstance(old, collections.deque) and path in weights:
            changes.append(_fill_deque(old, saved, path))
        elif path in held and isinstance(old, Tensor):
            changes.append(fill_tensor(old, values_of(saved), path))
        elif path in held and isinstance(old, np.ndarray):
            fitted = _fitted(values_of(saved), old, path)
            new = values_of(saved) if exact else fitted
            # An array that is right already stays, as the program may share it: its data, say.
            first = loaded.setdefault(id(old), old if _is_same(old, new) else new)
            attributes.append((owner, key, first if _is_same(first, new) else new))
        elif path in weights or (owner is not None and isinstance(old, SCALARS)):
            if isinstance(old, np.floating) and path in scalars and not exact:
                saved = saved.astype(old.dtype)
            attributes.append((owner, key, saved))
    changes.append(partial(put, module, attributes))
    for path, saved in generators.items():
        if path in own and type(own[path].value) is type(saved) and is_loaded(path):
            state = generator_state(saved)
            if state["bit_generator"] == generator_state(own[path].value)["bit_generator"]:
                changes.append(partial(set_generator_state, own[path].value, state))
    return changes


def fill_optimizer(
    optimizer: Optimizer,
    saved: dict[str, Any],
    paths: dict[int, str],
    unlisted: Container[int] = (),
) -> list[Change]:
    """The change that takes `optimizer` to where the saved one was. `paths` names tensors by id.

    An older file may lack the `unlisted` parameters, which are in helpers. They keep their state.
    """
    states = dict(zip(optimizer.params, optimizer.state, strict=True))
    is_whole = len(states) == len(saved["shapes"])
    params = [p for p in states if is_whole or id(p) not in unlisted]
    shapes = [p.shape for p in params]
    if shapes != [tuple(shape) for shape in saved["shapes"]]:
        raise LoadError(
            f"Its optimizer has parameters of shapes {list(map(tuple, saved['shapes']))}, but this "
            f"one's are {shapes}. Make it for the same parameters, in the same order."
        )
    for p, path in zip(params, saved["paths"], strict=True):
        if path is not None and paths.get(id(p), path) != path:
            raise LoadError(
                f"Its optimizer has {path} where this one has {paths[id(p)]}. "
                "Make it for the same parameters, in the same order."
            )
    if saved["own_lr"] and (not callable(optimizer.lr) or is_record(type(optimizer.lr))):
        raise LoadError(
            "Its optimizer's lr was a function, and a file holds no code. "
            "Give the same function to the optimizer that you load into."
        )

    for p, arrays in zip(params, saved["state"], strict=True):
        present = states[p]
        dtypes = [tensor.dtype for tensor in present] or [p.dtype] * len(arrays)
        if len(dtypes) == len(arrays) and (present or "params" not in saved):
            arrays = list(map(_narrowed, arrays, dtypes))
        states[p] = tuple(map(Tensor, arrays))

    def change() -> None:
        for name, value in saved["settings"].items():
            setattr(optimizer, name, value)
        optimizer.state, optimizer.steps = tuple(states.values()), saved["steps"]
        optimizer.lr = optimizer.lr if saved["own_lr"] else saved["lr"]

    return [change]


def _fill_deque(old: collections.deque[object], saved: Any, path: str) -> Change:
    if not isinstance(saved, collections.deque) or saved.maxlen != old.maxlen:
        raise LoadError(
            f"It does not match: {path} is a deque with maxlen={old.maxlen} here, but not in the "
            "file.\nMake it with the sizes that were saved."
        )

    def change() -> None:
        old.clear()
        old.extend(saved)

    return change


def _needs_saved(value: object) -> bool:
    """An empty deque does not: the saved one may have held results, which a file leaves out."""
    return is_stored(value) and not (isinstance(value, collections.deque) and not value)


def _is_complex(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "c"


def _is_same(old: Any, new: Any) -> bool:
    if old.dtype.hasobject or np.isfortran(old) != np.isfortran(new):
        return old is new
    return bool(same_bits(np.asarray(old), new))


def _is_resized(place: Member | None, saved: object) -> bool:
    if place is None or not is_stored(place.value):
        return False
    return getattr(place.value, "shape", None) != getattr(saved, "shape", None)


def _is_0d(value: object) -> bool:
    return isinstance(value, np.ndarray) and not value.shape


def _vacancy(own: dict[str, Member], path: str) -> Member | None:
    """The place for an attribute that a module sets only once it has run."""
    above, _, key = path.rpartition(".")
    owner = own[above].value if above in own else None
    has_attributes = isinstance(owner, Module) or (
        may_be_helper(owner) and hasattr(owner, "__dict__")
    )
    return Member(owner, key, None) if has_attributes else None


def _has_room(place: Member | None, saved: Any) -> bool:
    if place is None:
        return False
    if is_stored(place.value) or isinstance(place.value, collections.deque):
        return True
    is_parameter = isinstance(saved, Tensor) and saved.requires_grad
    return not (is_parameter or isinstance(place.owner, tuple)) and isinstance(
        place.value, (*SCALARS, Tensor)
    )


def _fitted(array: Any, like: Any, name: str) -> Any:
    if array.shape != like.shape or not np.can_cast(array.dtype, like.dtype, "same_kind"):
        raise LoadError(
            f"It does not match: {name} is {array.dtype} of shape {array.shape} in the file, but "
            f"{like.dtype} of shape {like.shape} here.\nMake it with the sizes that were saved."
        )
    return array.astype(like.dtype, copy=False)


def _narrowed(state: Any, dtype: np.dtype[np.generic]) -> Any:
    """An optimizer's array in `dtype`, unless it has grown too large for that."""
    with np.errstate(over="ignore"):
        narrow = np.asarray(state, dtype)
    return narrow if np.isfinite(narrow).all() else state


def _listed(paths: list[str]) -> str:
    return ", ".join(paths[:5]) + f" and {len(paths) - 5} more" * (len(paths) > 5)
