"""Module: the base of layers and networks, and the walk over what one holds."""

import inspect
import operator
from collections.abc import Iterator, Mapping, Sequence
from types import MethodType
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.buffers import call_with_buffers
from ..core.graph import Array, P, serials
from ..core.mutation.ledger import forget
from ..core.tensor import Tensor, is_frozen, is_result, node_of
from ..core.trees import branches, leaves
from ..core.unpacking import taker_of

Result = TypeVar("Result", covariant=True)
# A tensor gives a tensor, and an array an array.
Values = TypeVar("Values", bound=ArrayLike)
Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, as np.random is slow to import
_ARRAYS = Tensor, np.ndarray, np.generic
NEEDS_DICT = (
    "its class has slots, or a built-in base such as list, tuple or dict.\n"
    "Remove __slots__, slots=True or that base, and keep the values in ordinary attributes."
)


class Forward(Protocol[P, Result]):
    """Tells a type checker that calling a module takes and gives what its `forward` does."""

    def forward(self, *args: P.args, **settings: P.kwargs) -> Result: ...


class Module:
    """Subclass it, set tensors and other modules as attributes, and write `forward`.

    Its state is the tensors, arrays and generators in its attributes, also within lists, tuples
    and dicts. The tensors among them that are tracked, or were until frozen, are its parameters.
    """

    training: bool = True

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if has_state_outside_dict(cls):
            raise TypeError(f"The parameters of {cls.__name__} would not be found: {NEEDS_DICT}")

    def forward(self, *args: Any, **settings: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"Give {type(self).__name__} a method forward(self, x).")

    def __call__(self: Forward[P, Result], *args: P.args, **settings: P.kwargs) -> Result:
        start = next(serials)
        result = call_with_buffers(True, self.forward, *args, **settings)
        # What a picture needs to make one box of this call. The graph alone would not tell that
        # an untracked array went in, if NumPy has worked on it before any parameter did.
        given: dict[Any, Array] = {}
        end, taker = next(serials), None
        for key, x in (*enumerate(args), *settings.items()) if settings else enumerate(args):
            if isinstance(x, _ARRAYS):  # to hold a tracked one would keep its history alive
                given[key] = node.serial if (node := node_of(x)) else x
        for x in (result,) if isinstance(result, Tensor) else leaves(fields_of(result)):
            if (node := node_of(x)) is not None and node.serial > start:
                if x is not result and taker is None:
                    taker = taker_of(result)
                node.block = (self, [(start, end)], given, taker, node.block)
        return result

    def named_tensors(self) -> dict[str, Tensor]:
        """The module's own tensors by path, such as "layers.0.weight", frozen ones included."""
        return {path: x for path, x, _ in _own_tensors(self)}

    def named_parameters(self, *, frozen: bool = True) -> dict[str, Tensor]:
        """The parameters by path. `frozen=False` leaves out those that are frozen."""
        return {
            path: x
            for path, x, given in _own_tensors(self)
            if given or x.requires_grad or (frozen and is_frozen(x))
        }

    def with_parameters(self, values: Mapping[str, ArrayLike]) -> Self:
        """A copy that computes with these arrays or tensors, so that gradients reach them.

        The keys are those of `named_parameters()`. All else is shared with this module, and that
        includes the parameters that are left out.
        """
        own, copies = self.named_tensors(), dict[int, object]()
        for path, value in values.items():
            if path not in own:
                raise KeyError(f"{type(self).__name__} has no {path!r}. It has {list(own)}.")
            tensor = value if isinstance(value, Tensor) else Tensor(value)
            if tensor.shape != own[path].shape:
                raise ValueError(f"{path!r} needs shape {own[path].shape}, not {tensor.shape}.")
            copies[id(own[path])] = tensor
        given = {*map(id, copies.values()), *(id(x) for _, x, given in _own_tensors(self) if given)}
        twin = _copied(self, copies)
        for module in twin.modules():
            held = ((path, x) for path, *_, x in members(module) if isinstance(x, Tensor))
            vars(module)[_GIVEN] = tuple(path for path, x in held if id(x) in given)
        return twin

    def parameters(self) -> list[Tensor]:
        """The tensors to train, frozen or not: an optimizer steps each while it gets gradients.

        One that is shared comes once.
        """
        return list(self.named_parameters().values())

    def modules(self) -> list["Module"]:
        """This module and all modules below it."""
        return [x for _, _, _, x in members(self) if isinstance(x, Module)]

    def zero_grad(self) -> None:
        """Clear the gradient of every parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def freeze(self) -> Self:
        """Hold the parameters as they are: they get no gradient until `unfreeze()`."""
        for parameter in filter(is_own_tensor, self.parameters()):
            forget(parameter)
            parameter.requires_grad = False
        return self

    def unfreeze(self) -> Self:
        """Track the frozen parameters again. Other constants stay constant."""
        for tensor in filter(is_frozen, self.named_tensors().values()):
            tensor.requires_grad = True
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch on what acts only in training, such as dropout."""
        for module in self.modules():
            object.__setattr__(module, "training", mode)  # it may be a frozen dataclass
        return self

    def eval(self) -> Self:
        """Switch off what acts only in training."""
        return self.train(False)

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the module's floating-point tensors and arrays: `net.astype(np.float32)`."""
        for tensor in self.named_tensors().values():
            if tensor.dtype.kind in "fc":
                tensor.data = _in_precision(tensor.data, dtype)
        arrays = [(holder, key, x) for _, holder, key, x in members(self) if _is_float_array(x)]
        converted = {id(x): _in_precision(x, dtype) for _, _, x in arrays}
        put(self, [(holder, key, converted[id(x)]) for holder, key, x in arrays])
        return self

    def __repr__(self) -> str:
        count = sum(p.size for p in self.parameters())
        return f"{type(self).__name__}({count:,} parameter{'s' * (count != 1)})"


_HOLDERS = (Module, dict, list, tuple)
# An attribute with the paths of what `with_parameters` has put in. Those count as parameters even
# if they are computed or constant, so that a penalty on `parameters()` leaves none of them out.
_GIVEN = "_given_paths"


def contents(holder: Any) -> Any:
    """A module's attributes, as the dict that holds them. A dict, list or tuple as it is."""
    return vars(holder) if isinstance(holder, Module) else holder


def has_state_outside_dict(kind: type) -> bool:
    """Whether instances have slots, or the items of a built-in base such as list or tuple."""
    bases = map(vars, kind.__mro__[:-1])
    return any(own.get("__slots__") or inspect.isbuiltin(own.get("__new__")) for own in bases)


def fields_of(result: Array) -> Array:
    """A dataclass as a dict, which makes it a tree. Anything else as it is."""
    keys = getattr(type(result), "__dataclass_fields__", ())
    return {key: getattr(result, key, None) for key in keys} or result


def joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def members(root: object) -> Iterator[tuple[str, Any, Any, Any]]:
    """`root` and all that it holds, depth first, as (path, holder, key in the holder, value).

    A module, tensor or container that is held in several places comes once.
    """
    yield "", None, None, root
    stack, seen = [("", root, branches(contents(root)))], {id(root)}
    while stack:
        above, holder, items = stack[-1]
        for key, value in items:
            is_holder = isinstance(value, _HOLDERS)
            if is_holder or isinstance(value, Tensor):
                if id(value) in seen:
                    continue
                seen.add(id(value))
            path = joined(above, key)
            yield path, holder, key, value
            if is_holder:
                stack.append((path, value, branches(contents(value))))
                break
        else:
            stack.pop()


def _own_tensors(root: Module) -> Iterator[tuple[str, Tensor, bool]]:
    """Each with its path, and whether `with_parameters` put it there."""
    given: set[str] = set()
    for path, _, _, x in members(root):
        if isinstance(x, Module):
            given.update(joined(path, one) for one in vars(x).get(_GIVEN, ()))
        elif is_own_tensor(x) or (path in given and isinstance(x, Tensor)):
            yield path, x, path in given


def _copied(thing: Array, copies: dict[int, object]) -> Array:
    """`thing` in new holders. `copies` has those made so far, and any replacements, by id."""
    if type(thing) is MethodType:
        return MethodType(thing.__func__, copies.get(id(thing.__self__), thing.__self__))
    if not isinstance(thing, (Tensor, *_HOLDERS)):
        return thing
    if id(thing) in copies or isinstance(thing, Tensor):
        return copies.get(id(thing), thing)
    if isinstance(thing, tuple):
        return getattr(thing, "_make", type(thing))([_copied(x, copies) for x in thing])
    new = object.__new__(type(thing)) if isinstance(thing, Module) else thing.copy()
    copies[id(thing)] = new  # before its contents, which may lead back to it
    for key, x in branches(contents(thing)):
        contents(new)[key] = _copied(x, copies)
    return new


def is_own_tensor(value: object) -> bool:
    """Whether `value` is a parameter or a constant tensor, and not a result computed from them."""
    return isinstance(value, Tensor) and not is_result(value)


def _is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def _in_precision(x: Array, dtype: DTypeLike) -> Array:
    """A complex array stays complex."""
    return x.astype(np.result_type(dtype, 1j) if x.dtype.kind == "c" else dtype, copy=False)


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
        new = list(map(remade, edited.get(id(old), old)))
        is_same = all(map(operator.is_, new, old))
        return old if is_same else getattr(old, "_make", type(old))(new)

    holders = [x for *_, x in members(module) if isinstance(x, Module | dict | list)]
    for holder in holders if edited else ():
        for key, old in list(branches(contents(holder))):
            if (new := remade(old)) is not old:
                contents(holder)[key] = new
