"""What runs on a Dask worker: tasks on a private copy of the module, its loss and its optimizer.

Each task first sets the copy to the values and the seed that it is given. So it is a pure
function, which Dask may run on any worker, and again after losing one.
"""

import importlib
import io
import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..compiler import Native
from ..core.arrays import NUMBERS
from ..core.graph import history
from ..core.tensor import Tensor, node_of, values_of
from ..data.examples import Examples
from ..nn import Module
from ..nn.module import is_own_tensor, members
from ..nn.state import is_weight
from ..optim import Optimizer
from .steps import RunSnapshot, Share, Steps

PIECE_BLOCKS = 4  # a Dask block's gradient is summed in pieces that stay in cache
_thread = threading.local()
State = bytes  # a pickled snapshot
Job = Callable[["Replica", Examples], object]


class Holdings:
    """The tensors, modules and other objects that `steps` can reach, listed in `shared`.

    Each copy of `steps` lists its own in the same order. A pickled snapshot names each object by
    its position in that list, so one that was taken on a worker can be restored on any other.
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
                    # A computed tensor goes as a constant. Unpickled, it would be a new parameter.
                    return Tensor, (values_of(thing),)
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
    """`steps`, pickled once for a whole run. `token` tells a worker whether it has a copy yet."""

    def __init__(self, data: bytes, native: bool) -> None:
        self.data, self.native, self.token = data, native, uuid.uuid4().hex

    @classmethod
    def of(cls, steps: Steps, native: bool) -> tuple["Parcel", Holdings]:
        reached: dict[int, object] = {}

        class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
            def persistent_id(self, thing: object) -> None:
                reached[id(thing)] = thing

        file = io.BytesIO()
        pickler = Pickler(file)
        parts = steps.module, steps.loss, steps.optimizer, steps.penalty, steps.report
        pickler.dump((*parts, steps.clip, steps.seen))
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
        # The pickler has seen these objects, so it writes references to them and not new copies.
        pickler.dump(held)
        return cls(file.getvalue(), native), Holdings(steps, *held)


class Replica:
    """One thread's copy, which keeps its compiled steps from task to task."""

    def __init__(self, parcel: Parcel) -> None:
        unpickler = pickle.Unpickler(io.BytesIO(parcel.data))
        module, loss, optimizer, penalty, report, clip, seen = unpickler.load()
        # By default a step turns to native code after some calls. Each worker would then switch
        # at another moment, and the rounding would depend on which of them ran a block.
        native: Native = "if possible" if parcel.native else False
        self.steps = Steps(module, loss, optimizer, penalty, report, native)
        self.steps.seen = seen
        self.steps.clip_at(clip)
        self.holdings, self.token = Holdings(self.steps, *unpickler.load()), parcel.token
        self.is_checked = False

    def reset(self, state: State, seed: tuple[int, int], examples: Examples) -> None:
        """Take on the values and the seed of a task."""
        if not self.is_checked:
            self._require_own_parameters(*examples.take(range(2))[:2])
        self.holdings.restore(state)
        self.seed = seed
        for number, generator in enumerate(self.holdings.generators):
            generator.state = type(generator)([*seed, number]).state

    def share(self, examples: Examples) -> Share:
        """A block's part of the gradient."""
        before = self.holdings.fingerprint()
        found = self.steps.share(examples, range(examples.rows), PIECE_BLOCKS * examples.block_rows)
        if self.holdings.fingerprint() != before or self.steps.pools_rows():
            raise ValueError(
                "The module changes its own attributes as it runs, or normalises over its batch, "
                "and blocks that run side by side would each do that alone.\n"
                "Set a batch_size: the blocks then take turns."
            )
        return found

    def descend(
        self, examples: Examples, size: int, shuffle: bool
    ) -> tuple[State, float, float | None, str | None]:
        """Train on a block. Gives the new state, the summed and first loss, and any fallback."""
        self.steps.first_loss, rng = None, np.random.default_rng(self.seed) if shuffle else None
        total = sum(loss for _, loss in self.steps.descend(examples, size, rng))
        return self.holdings.state(), total, self.steps.first_loss, self.steps.fallback

    def measure(self, examples: Examples, validating: bool) -> Share:
        """A block's summed loss."""
        return self.steps.measure([examples], examples.block_rows, validating)

    def _require_own_parameters(self, X: np.ndarray, y: np.ndarray) -> None:
        steps, own = self.steps, set(self.holdings.tensors)
        C = steps.loss(steps.module(X), y) + (steps.penalty() if steps.penalty else 0)
        for node in history(root) if (root := node_of(C)) else ():
            if node.op is None and node.tensor() is not None and node.tensor() not in own:
                raise ValueError(
                    "The loss reads a parameter through a global of an imported module, which "
                    "cannot be sent to Dask's workers.\nMake it an attribute of the Module."
                )
        self.is_checked = True


def run_on_block(
    *tables: Any, block: int, job: Job, parcel: Parcel, state: State, seed: int
) -> object:
    """One task: `job`, a method of `Replica`, on this thread's copy."""
    replica, examples = getattr(_thread, "replica", None), Examples(*tables)
    if replica is None or replica.token != parcel.token:
        replica = _thread.replica = Replica(parcel)
    with np.errstate(over="ignore", invalid="ignore"):
        replica.reset(state, (seed, block), examples)
        return job(replica, examples)
