"""What runs on a Dask worker: tasks on a private copy of the module, its loss and its optimizer.

Each task first sets the copy to the values and the seed that it is given. So it is a pure
function, which Dask may run on any worker, and again after losing one.
"""

import importlib
import io
import pickle
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core.arrays import NUMBERS
from ..core.graph import history
from ..core.tensor import Tensor, node_of, values_of
from ..nn import Module
from ..nn.module import is_own_tensor, members
from ..nn.state import is_weight
from ..optim import Optimizer
from .examples import Examples
from .snapshot import RunSnapshot
from .steps import Share, Steps

PIECE_BLOCKS = 4  # a Dask block's gradient is summed in pieces that stay in cache
_thread = threading.local()
State = bytes  # a pickled snapshot


class Holdings:
    """The objects that `steps` can reach, in the same order in each copy of it.

    A snapshot travels with numbers in place of those objects, so it fits any copy.
    `unsent` lists the attributes that a module's `__getstate__` leaves out, such as a lock.
    """

    def __init__(
        self, steps: Steps, shared: list[object], unsent: list[tuple[Module, str]]
    ) -> None:
        self.optimizer, self.shared, self.unsent = steps.optimizer, shared, unsent
        self.tensors = [x for x in shared if isinstance(x, Tensor)]
        self.modules = [x for x in shared if isinstance(x, Module)]
        self.generators = [x for x in shared if isinstance(x, np.random.BitGenerator)]

    @contextmanager
    def _without_unsent(self) -> Iterator[None]:
        aside = [(m, name, vars(m).pop(name)) for m, name in self.unsent if name in vars(m)]
        try:
            yield
        finally:
            for module, name, value in aside:
                vars(module)[name] = value

    def state(self) -> State:
        with self._without_unsent():
            snapshot = RunSnapshot(self.optimizer, *self.modules, *self.tensors)
        snapshot.generators = []  # each task seeds its own
        numbers = {id(x): number for number, x in enumerate(self.shared)}

        class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
            def persistent_id(self, thing: object) -> int | None:
                return numbers.get(id(thing))

            def reducer_override(self, thing: object) -> object:
                if isinstance(thing, Tensor) and not is_own_tensor(thing):
                    return Tensor, (values_of(thing),)  # or it would arrive as a parameter
                return super().reducer_override(thing)

        file = io.BytesIO()
        Pickler(file).dump(snapshot)
        return file.getvalue()

    def restore(self, state: State) -> None:
        shared = self.shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, number: int) -> object:
                return shared[number]

        with self._without_unsent():
            Unpickler(io.BytesIO(state)).load().restore()

    def fingerprint(self) -> tuple[list[bytes], dict[str, bytes]]:
        """Changes with the modules' numbers and arrays, and the tensors' values."""
        constants = {
            path: np.asarray(values_of(x)).tobytes()
            for path, _, _, x in members(self.modules)
            if isinstance(x, NUMBERS) or (is_weight(x) and not getattr(x, "requires_grad", False))
        }
        return [values_of(tensor).tobytes() for tensor in self.tensors], constants


class Parcel:
    """`steps`, pickled once for a whole run."""

    def __init__(self, data: bytes, native: bool) -> None:
        self.data, self.native, self.token = data, native, uuid.uuid4().hex

    @classmethod
    def of(cls, steps: Steps, native: bool) -> tuple["Parcel", Holdings]:
        reached: dict[int, Any] = {}

        class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
            def persistent_id(self, thing: object) -> None:
                reached[id(thing)] = thing

        file = io.BytesIO()
        pickler = Pickler(file)
        pickler.dump((steps.module, steps.loss, steps.optimizer, steps.penalty, steps.report))
        kinds = Tensor | Module | Optimizer | np.random.BitGenerator
        shared = {key: x for key, x in reached.items() if isinstance(x, kinds)}
        modules = [x for x in shared.values() if isinstance(x, Module)]
        unsent = []
        for _, holder, key, x in members(modules):
            if id(x) in reached and not isinstance(x, (*NUMBERS, str)):
                shared[id(x)] = x
            elif isinstance(holder, Module) and not isinstance(x, (*NUMBERS, str, np.ndarray)):
                unsent.append((holder, key))
        held: tuple[list[object], list[tuple[Module, str]]] = list(shared.values()), unsent
        pickler.dump(held)  # the same objects again, by the pickler's memo
        return cls(file.getvalue(), native), Holdings(steps, *held)


class Replica:
    """One thread's copy, which keeps its compiled steps from task to task."""

    def __init__(self, parcel: Parcel) -> None:
        unpickler = pickle.Unpickler(io.BytesIO(parcel.data))
        module, loss, optimizer, penalty, report = unpickler.load()
        # Left to choose, a step would go native after a count that differs between workers.
        self.steps = Steps(module, loss, optimizer, penalty, report, parcel.native)
        self.holdings, self.token = Holdings(self.steps, *unpickler.load()), parcel.token
        self.is_checked = False

    @classmethod
    def at(cls, parcel: Parcel, state: State, seed: Any, examples: Examples) -> "Replica":
        """This thread's copy, set to `state`."""
        self = getattr(_thread, "replica", None)
        if self is None or self.token != parcel.token:
            self = _thread.replica = cls(parcel)
        if not self.is_checked:
            self._require_own_parameters(*examples.take(range(2)))
        self.holdings.restore(state)
        for number, generator in enumerate(self.holdings.generators):
            generator.state = type(generator)([*seed, number]).state
        return self

    def _require_own_parameters(self, X: Any, y: Any) -> None:
        steps, own = self.steps, set(self.holdings.tensors)
        C = steps.loss(steps.module(X), y) + (steps.penalty() if steps.penalty else 0)
        for node in history(root) if (root := node_of(C)) else ():
            if node.op is None and node.tensor() is not None and node.tensor() not in own:
                raise ValueError(
                    "The loss reads a parameter through a global of an imported module, which "
                    "cannot be sent to Dask's workers.\nMake it an attribute of the Module."
                )
        self.is_checked = True


def share(X: Any, y: Any, parcel: Parcel, state: State, seed: Any) -> tuple[Share, str | None]:
    """A block's part of the gradient, and why it ran eagerly if it did."""
    examples = Examples(X, y)
    with np.errstate(over="ignore", invalid="ignore"):
        replica = Replica.at(parcel, state, seed, examples)
        before = replica.holdings.fingerprint()
        found = replica.steps.share(examples, range(len(X)), PIECE_BLOCKS * examples.block_rows)
    if replica.holdings.fingerprint() != before:
        raise ValueError(
            "The module changes its own attributes as it runs, as running statistics do, and "
            "blocks that run side by side would lose those changes.\n"
            "Set a batch_size: the blocks then take turns."
        )
    return found, replica.steps.fallback


def descend(
    X: Any, y: Any, parcel: Parcel, state: State, seed: Any, size: int, shuffle: bool
) -> tuple[State, float, float | None, str | None]:
    """Train on a block. Returns the new state, the summed and the first loss, and any fallback."""
    examples, rng = Examples(X, y), np.random.default_rng(seed) if shuffle else None
    with np.errstate(over="ignore", invalid="ignore"):
        replica = Replica.at(parcel, state, seed, examples)
        replica.steps.first_loss = None
        total = sum(loss for _, loss in replica.steps.descend(examples, size, rng))
    return replica.holdings.state(), total, replica.steps.first_loss, replica.steps.fallback


def measure(X: Any, y: Any, parcel: Parcel, state: State, seed: Any, validating: bool) -> Share:
    """A block's summed loss."""
    examples = Examples(X, y)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = Replica.at(parcel, state, seed, examples).steps
        return steps.measure([examples], examples.block_rows, validating)
