"""A module's state, which is its own tensors, arrays and generators, and going back to it."""

import functools
import types
from collections import deque
from typing import Any

import numpy as np

from ..core.graph import Array
from ..core.mutation.snapshots import same_bits, snapshot
from ..core.packages import ROOT
from ..core.tensor import Tensor, is_parameter, values_of
from ..transforms.effects import are_same, names_in, refill
from .module import Module, contents, is_own_tensor, members

Generator = np.random.Generator | np.random.RandomState
_MUTABLE = (Module, dict, list)
MAX_HOPS = 6  # from a function to a module that it names, through helpers and attributes
LONGEST_CONTAINER = 100  # a longer one that a function names holds data, not modules


def is_weight(value: object) -> bool:
    """Whether `value` is a tensor that was not computed from others, or an array of numbers."""
    return is_own_tensor(value) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiubc")


def generator_state(generator: Generator) -> dict[str, Any]:
    if isinstance(generator, np.random.RandomState):
        return dict(generator.get_state(legacy=False))
    return dict(generator.bit_generator.state)


def set_generator_state(generator: Generator, state: dict[str, Any]) -> None:
    # NumPy takes these positions in its buffers on trust.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position is out of range")
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


class Snapshot:
    """These modules and tensors as they are now, to be put back any number of times.

    A module may update `self.mean` in place, or replace it, or set it only once it has run. So a
    snapshot keeps both the values and which object each attribute and item holds.
    """

    def __init__(self, *roots: object) -> None:
        self.holders: list[tuple[object, dict[object, object] | list[object]]] = []
        self.arrays: list[tuple[Array, Array]] = []
        self.generators: list[tuple[Generator, dict[str, Any]]] = []
        self.tensors: dict[Tensor, tuple[Array, bool]] = {}  # its value, and if it is a parameter
        for _, _, _, x in members(roots):
            if isinstance(x, Tensor):
                self.add(x)
            elif isinstance(x, _MUTABLE):
                self.holders.append((x, contents(x).copy()))
            elif isinstance(x, set | deque):
                self.holders.append((x, list(x)))
            elif isinstance(x, np.ndarray) and is_weight(x) and x.flags.writeable:
                self.arrays.append((x, snapshot(np.asarray(x))))
            elif isinstance(x, Generator):
                self.generators.append((x, generator_state(x)))

    def add(self, tensor: Tensor) -> None:
        self.tensors[tensor] = values_of(tensor), is_parameter(tensor)

    def restore(self) -> None:
        """Put everything back, into the objects that held it."""
        self.restore_attributes()
        for generator, state in self.generators:
            set_generator_state(generator, state)
        # Parameters go first, since a view of one comes back with it, and is then left alone.
        for tensor in sorted(self.tensors, key=is_own_tensor, reverse=True):
            value, is_trained = self.tensors[tensor]
            if values_of(tensor) is not value and not same_bits(values_of(tensor), value):
                if not is_own_tensor(tensor):  # as after `self.mean += x.mean()` with a tracked x
                    tensor.requires_grad = False
                tensor.data, tensor.requires_grad = value, is_trained

    def restore_attributes(self) -> None:
        """Put back all but the values of tensors and the positions of generators."""
        for holder, before in self.holders:
            now = contents(holder)
            is_changed = isinstance(before, dict) and not are_same(now.values(), before.values())
            if is_changed or not are_same(now, before):
                refill(now, before)
        for array, before in self.arrays:
            if not same_bits(np.asarray(array), before):
                np.asarray(array)[...] = before


def modules_used_by(*things: object) -> list[Module]:
    """The modules among `things`, and those that they name: `net` for `lambda x: net(x)`."""
    found: dict[int, Module] = {}
    seen = set()
    queue: list[tuple[object, frozenset[str], int]] = [
        (x, frozenset(), 0) for x in things if x is not None
    ]
    for thing, words, hops in queue:
        if issubclass(type(thing), Module):  # isinstance would wake lazy proxies
            found[id(thing)] = thing  # type: ignore[assignment]
        elif hops < MAX_HOPS and (id(thing), words) not in seen:
            seen.add((id(thing), words))
            function = thing.__func__ if type(thing) is types.MethodType else thing
            if type(function) is types.FunctionType:
                words = frozenset() if _is_library(function) else names_in(function.__code__)
            queue += [(part, words, hops + 1) for part in _named_by(thing, words)]
    return list(found.values())


def _is_library(function: types.FunctionType) -> bool:
    """Such a function may wrap the user's, but its globals hold none of the user's modules."""
    return str(function.__globals__.get("__name__")).partition(".")[0] in (ROOT, np.__name__)


def _named_by(thing: object, words: frozenset[str]) -> list[object]:
    """What code that mentions these `words` can get from `thing`."""
    if type(thing) is types.MethodType:
        return [thing.__self__, thing.__func__]
    if type(thing) is functools.partial:
        return [thing.func, *thing.args, *thing.keywords.values()]
    if type(thing) is types.FunctionType:
        named = [thing.__globals__.get(word) for word in sorted(words)]
        named += [*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
        return named + [cell.cell_contents for cell in thing.__closure__ or () if _is_set(cell)]
    if type(thing) in (list, tuple, dict):
        items = contents(thing)
        if len(items) > LONGEST_CONTAINER:
            return []
        return list(items.values() if isinstance(items, dict) else items)
    try:
        attributes = object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return []
    return [attributes[word] for word in (*sorted(words), "__wrapped__") if word in attributes]


def _is_set(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
