"""Module: the base of layers and networks, and the walk over what one holds."""

import collections
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.graph import serials
from ..core.tensor import Tensor
from ..optim import Optimizer
from .helpers import Attributes, code_of, is_dataset, may_be_helper, packages_of

Member = tuple[str, Any, Any, Any]  # its path, its holder, its key in the holder, and its value


class Module:
    """Subclass it, set tensors and other modules as attributes, and write `forward`.

    Its state is the tensors, arrays and generators in its attributes, also within lists, tuples,
    dicts and plain helper objects. The tracked tensors among them are its parameters.
    """

    training: bool = True

    def forward(self, *args: Any, **settings: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"Give {type(self).__name__} a method forward(self, x).")

    def __call__(self, *args: Any, **settings: Any) -> Any:
        start = next(serials)
        result = self.forward(*args, **settings)
        node = result._node if isinstance(result, Tensor) else None
        if node is not None and node.serial > start:
            node.block = (self, start)
        return result

    def named_tensors(self) -> dict[str, Tensor]:
        """The module's own tensors by path, such as "layers.0.weight", frozen ones included."""
        found = direct_members(self)
        tensors = {at: x for at, _, _, x in found if isinstance(x, Tensor) and is_own_tensor(x)}
        for path, x in parts_in_helpers(self, found).items():
            if is_own_tensor(x):
                tensors[path] = x
        return tensors

    def named_parameters(self) -> dict[str, Tensor]:
        """The parameters by path."""
        return {
            path: tensor for path, tensor in self.named_tensors().items() if tensor.requires_grad
        }

    def parameters(self) -> list[Tensor]:
        """The tensors that training changes. One that is shared comes once."""
        return list(self.named_parameters().values())

    def modules(self) -> list["Module"]:
        """This module and all modules below it."""
        found = direct_members(self)
        parts = [x for _, _, _, x in found] + list(parts_in_helpers(self, found).values())
        return [x for x in parts if isinstance(x, Module)]

    def zero_grad(self) -> None:
        """Clear the gradient of every parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch on what acts only in training, such as dropout."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch off what acts only in training."""
        return self.train(False)

    def astype(self, dtype: Any) -> Self:
        """Convert the module's floating-point tensors and arrays: `net.astype(np.float32)`."""
        for tensor in self.named_tensors().values():
            if tensor.dtype.kind == "f":
                tensor.data = tensor.data.astype(dtype)
        spared = {path for helper in merely_held(self) for path, *_ in helper.members}
        arrays = [m[1:] for m in members(self) if _is_float_array(m[3]) and m[0] not in spared]
        converted = {id(x): x.astype(dtype, copy=False) for _, _, x in arrays}
        put(self, [(holder, key, converted[id(x)]) for holder, key, x in arrays])
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sum(p.size for p in self.parameters()):,} parameters)"


_HOLDERS = (Module, dict, list, tuple)
_SHAREABLE = (Tensor, *_HOLDERS)


def contents(holder: Any) -> Any:
    """What `holder` holds, to be read and set by key: a mapping or a sequence."""
    if isinstance(holder, Module):
        return vars(holder)
    if isinstance(holder, (dict, list, tuple, collections.deque)):
        return holder
    return holder.flat if isinstance(holder, np.ndarray) else Attributes(holder)


def _items(holder: object) -> Iterator[tuple[object, Any]]:
    if isinstance(holder, Module):
        return iter(vars(holder).items())
    if isinstance(holder, (list, tuple)):
        return enumerate(holder)
    inside = contents(holder)
    return iter(inside.items()) if hasattr(inside, "items") else enumerate(inside)


def joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _below(path: str, root: object, seen: set[int]) -> list[Member]:
    """What `root` holds, depth first. It enters no helper, and nothing that has been `seen`."""
    found, stack = [], [(path, root, _items(root))]
    while stack:
        above, holder, items = stack[-1]
        for key, value in items:
            is_holder = False
            if isinstance(value, _SHAREABLE):
                if id(value) in seen:
                    continue
                seen.add(id(value))
                is_holder = not isinstance(value, Tensor)
            path = f"{above}.{key}" if above else str(key)
            found.append((path, holder, key, value))
            if is_holder:
                stack.append((path, value, _items(value)))
                break
        else:
            stack.pop()
    return found


def direct_members(root: object) -> list[Member]:
    """`root`, and what it holds in modules, lists, tuples and dicts."""
    return [("", None, None, root), *_below("", root, {id(root)})]


class Helper(NamedTuple):
    """A plain object in a module, with all that is found only through it."""

    path: str
    holders: list[object]  # itself, and the helpers, modules and containers in it
    members: list[Member]


def helpers_among(found: list[Member]) -> list[Helper]:
    """The helpers among a module's direct members."""
    # Most modules have none, which their few classes tell quickly.
    kinds: set[type] = {type(member[3]) for member in found}
    if np.ndarray not in kinds and not any(packages_of(kind) is not None for kind in kinds):
        return []
    candidates = [(path, x) for path, _, _, x in found if may_be_helper(x)]
    if not candidates:
        return []
    modules = {path: x for path, _, _, x in found if isinstance(x, Module)}
    # An installed package may have helpers for its own modules.
    homes = {k.__module__.partition(".")[0] for x in modules.values() for k in type(x).__mro__}
    seen = {id(x) for *_, x in found if isinstance(x, _SHAREABLE)}
    helpers = []
    for start, first in candidates:
        helper, queue = Helper(start, [], []), [(start, first)]
        for path, x in queue:
            if id(x) not in seen and _is_helper(x, homes):
                seen.add(id(x))
                inside = [m for m in _below(path, x, seen) if not isinstance(m[3], np.memmap)]
                helper.members.extend(inside)
                helper.holders.extend([x, *(y for *_, y in inside if isinstance(y, _HOLDERS))])
                queue += [(at, y) for at, _, _, y in inside if may_be_helper(y)]
        if _is_owner(helper, modules):
            seen -= {id(x) for *_, x in helper.members}
        elif helper.holders:
            helpers.append(helper)
    return helpers


def _is_helper(thing: object, homes: set[str]) -> bool:
    kind: type = type(thing)
    if not homes.issuperset(packages_of(kind) or ()):
        return False
    if not is_dataset(kind):
        return True
    # A hand-written list of layers looks like a dataset, until one sees its first item.
    for x in contents(thing).values():
        first = next(_items(x), (0, None))[1] if isinstance(x, dict | list | tuple) else x
        if isinstance(first, Module) or (isinstance(first, Tensor) and first.requires_grad):
            return True
    return False


def _is_owner(helper: Helper, modules: dict[str, Module]) -> bool:
    """Whether it holds a module that it is in, beside another or an optimizer, as a trainer does.

    To enter it would make a GAN's generator train the discriminator too.
    """
    if not any(isinstance(x, Module | Optimizer) for *_, x in helper.members):
        return False
    above = {id(x) for at, x in modules.items() if not at or helper.path.startswith(f"{at}.")}
    return any(id(x) in above for holder in helper.holders for _, x in _items(holder))


def parts_in_helpers(module: object, found: list[Member]) -> dict[str, Any]:
    """The tensors and modules in the helpers of `module`, whose direct members are `found`."""
    return {
        path: x
        for helper in helpers_among(found)
        for path, _, _, x in helper.members
        if isinstance(x, Module) or is_own_tensor(x)
    }


def members(root: object) -> list[Member]:
    """`root` and all that it holds. A tensor or a holder that is in several places comes once.

    What is in helpers comes last, so a tensor that the module also holds itself has that path.
    """
    found = direct_members(root)
    return found + [member for helper in helpers_among(found) for member in helper.members]


def all_holders(root: object) -> list[object]:
    """The modules, containers and helpers that the members of `root` are in, empty ones too."""
    found = direct_members(root)
    holders = [x for _, _, _, x in found if isinstance(x, _HOLDERS)]
    return holders + [x for helper in helpers_among(found) for x in helper.holders]


def merely_held(module: object) -> list[Helper]:
    """The helpers whose arrays no method uses, going by names. They hold the program's data."""
    helpers = helpers_among(direct_members(module))
    codes = code_of(all_holders(module)) if helpers else []
    words = {word for code in codes for word in (*code.co_names, *code.co_consts)}

    def is_used(path: str) -> bool:
        return all(key in words or key.isdecimal() for key in path.split("."))

    def uses(helper: Helper) -> Iterator[bool]:
        start = helper.path.rfind(".") + 1
        for path, holder, _, x in helper.members:
            if holder is helper.holders[0] and not isinstance(x, int | float | str | None):
                yield is_used(path[start:])

    return [helper for helper in helpers if not any(uses(helper))]


def is_own_tensor(value: object) -> bool:
    """Whether `value` is a parameter or a constant tensor, and not a result computed from them."""
    return isinstance(value, Tensor) and (value._node is None or value._node.op is None)


def _is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def put(module: Module, changes: Sequence[tuple[Any, Any, object]]) -> None:
    """Do `holder[key] = value` for each of these places in `module`. A tuple is made anew."""
    edited: dict[int, list[object]] = {}
    for holder, key, value in changes:
        if isinstance(holder, tuple):
            edited.setdefault(id(holder), list(holder))[key] = value
        else:
            contents(holder)[key] = value

    def remade(old: object) -> object:
        if not isinstance(old, tuple):
            return old
        parts = list(map(remade, edited.get(id(old), old)))
        is_same = all(map(operator.is_, parts, old))
        return old if is_same else getattr(old, "_make", type(old))(parts)

    for holder in all_holders(module) if edited else ():
        for key, old in () if isinstance(holder, tuple) else list(_items(holder)):
            if (new := remade(old)) is not old:
                contents(holder)[key] = new
