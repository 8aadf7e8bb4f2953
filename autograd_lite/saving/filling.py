"""Putting loaded values into objects that exist. Every check comes before the first change."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..core.graph import Array
from ..core.mutation.ledger import forget
from ..core.mutation.snapshots import same_bits
from ..core.tensor import Tensor, values_of
from ..nn import Module
from ..nn.module import put
from ..nn.state import generator_state, is_weight, set_generator_state
from ..optim import Optimizer
from ..wording import listed
from .container import Description, LoadError
from .members import SCALARS, Member, by_path, is_code

Change = Callable[[], None]
ByPath = dict[str, Array]


def fill_tensor(tensor: Tensor, array: Array, name: str) -> Change:
    """The change that gives `tensor` these values, in its own precision."""
    array = _fitted(array, tensor, name)

    def change() -> None:
        forget(tensor)
        tensor.data = array

    return change


def fill_module(
    module: Module, weights: ByPath, generators: ByPath, values: ByPath, exact: bool
) -> list[Change]:
    """The changes that give `module` these tensors and arrays, generators and plain values.

    Its arrays keep their precision, unless they are to be `exact`.
    """
    own = by_path(module)
    places = {path: own.get(path) or _vacancy(own, path) for path in (*weights, *values)}
    # Arithmetic on an array of shape () leaves a NumPy scalar, which a file has among the values.
    scalars = {path for path, value in values.items() if isinstance(value, np.generic)}
    lone = {path for path, (*_, x) in own.items() if isinstance(x, np.ndarray) and not x.shape}
    held = weights.keys() | (scalars & lone)
    lacking = [path for path, (*_, x) in own.items() if is_weight(x) and path not in held]
    extra = [path for path, saved in weights.items() if not _has_room(places[path], saved)]
    if lacking or extra:
        faults = [f"lacks {listed(lacking, 5)}"] * bool(lacking)
        faults += [f"adds {listed(extra, 5)}"] * bool(extra)
        raise LoadError(
            f"It does not match this {type(module).__name__}: the file {' and '.join(faults)}.\n"
            "Make the module with the layers that it had when it was saved."
        )

    changes: list[Change] = []
    attributes = []
    loaded: dict[int, Array] = {}  # by the array that it replaces, so a shared one stays shared
    for path, saved in (weights | values).items():
        owner, key, old = places[path] or (None, None, None)
        if path in held and isinstance(old, Tensor):
            changes.append(fill_tensor(old, values_of(saved), path))
        elif path in held and isinstance(old, np.ndarray):
            fitted = _fitted(values_of(saved), old, path)
            new = values_of(saved) if exact else fitted
            first = loaded.setdefault(id(old), new)
            attributes.append((owner, key, first if same_bits(first, new) else new))
        elif path in weights or (owner is not None and isinstance(old, SCALARS)):
            if isinstance(old, np.floating) and path in scalars and not exact:
                saved = saved.astype(old.dtype)
            attributes.append((owner, key, saved))
    changes.append(partial(put, module, attributes))
    for path, saved in generators.items():
        if path in own and type(own[path].value) is type(saved):
            state = generator_state(saved)
            if state["bit_generator"] == generator_state(own[path].value)["bit_generator"]:
                changes.append(partial(set_generator_state, own[path].value, state))
    return changes


def fill_optimizer(optimizer: Optimizer, saved: Description, paths: dict[int, str]) -> Change:
    """The change that takes `optimizer` to where the saved one was. `paths` names tensors by id."""
    shapes = [p.shape for p in optimizer.params]
    if shapes != [tuple(shape) for shape in saved["shapes"]]:
        raise LoadError(
            f"Its optimizer has parameters of shapes {list(map(tuple, saved['shapes']))}, but this "
            f"one's are {shapes}. Make it for the same parameters, in the same order."
        )
    for p, path in zip(optimizer.params, saved["paths"], strict=True):
        if path is not None and paths.get(id(p), path) != path:
            raise LoadError(
                f"Its optimizer has {path} where this one has {paths[id(p)]}. "
                "Make it for the same parameters, in the same order."
            )
    own_rates = {group["params"]: group.get("lr") for group in optimizer.groups}
    coded = [group for group in saved["settings"].get("groups", ()) if group.get("lr", 0) is None]
    for group in coded:
        group["lr"] = own_rates.get(group["params"])
    if not all(map(is_code, [optimizer.lr] * saved["own_lr"] + [group["lr"] for group in coded])):
        raise LoadError(
            "Its optimizer's lr was a function, and a file holds no code. "
            "Give the same function to the optimizer that you load into."
        )

    state = []
    for p, arrays, present in zip(optimizer.params, saved["state"], optimizer.state, strict=True):
        dtypes = [tensor.dtype for tensor in present] or [p.dtype] * len(arrays)
        if len(dtypes) == len(arrays) and (present or "params" not in saved):
            arrays = list(map(_narrowed, arrays, dtypes))
        state.append(tuple(map(Tensor, arrays)))

    def change() -> None:
        for name, value in saved["settings"].items():
            setattr(optimizer, name, value)
        optimizer.state, optimizer.steps = tuple(state), saved["steps"]
        optimizer.lr = optimizer.lr if saved["own_lr"] else saved["lr"]

    return change


def _vacancy(own: dict[str, Member], path: str) -> Member | None:
    """The place for an attribute that a module sets only once it has run."""
    above, _, key = path.rpartition(".")
    owner = own[above].value if above in own else None
    return Member(owner, key, None) if isinstance(owner, Module) else None


def _has_room(place: Member | None, saved: object) -> bool:
    """Whether a saved array can go here: over a weight, or over a placeholder such as None."""
    if place is None:
        return False
    if is_weight(place.value):
        return True
    is_parameter = isinstance(saved, Tensor) and saved.requires_grad
    is_replaceable = isinstance(place.value, (*SCALARS, Tensor))
    return is_replaceable and not is_parameter and not isinstance(place.owner, tuple)


def _fitted(array: Array, like: Array, name: str) -> Array:
    if array.shape != like.shape or not np.can_cast(array.dtype, like.dtype, "same_kind"):
        raise LoadError(
            f"It does not match: {name} is {array.dtype} of shape {array.shape} in the file, but "
            f"{like.dtype} of shape {like.shape} here.\nMake it with the sizes that were saved."
        )
    return array.astype(like.dtype, copy=False)


def _narrowed(state: Array, dtype: np.dtype[np.generic]) -> Array:
    """An optimizer's array in `dtype`, unless it has grown too large for that."""
    with np.errstate(over="ignore"):
        narrow = np.asarray(state, dtype)
    return narrow if np.isfinite(narrow).all() else state
