"""The function under test, as a map from float64 arrays to one flat array with a graph."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ..core import graph
from ..core.arrays import to_array
from ..core.buffers import call_with_buffers
from ..core.careful.edges import gradients
from ..core.complexes import from_sides, is_complex, side_by_side
from ..core.graph import Array, Function, Node, Shape, history, observer, serials, setting
from ..core.mutation.borrowing import Fields, fields_of, give_back, start_afresh
from ..core.mutation.drafts import restore_values
from ..core.mutation.ledger import apart
from ..core.sweep import apply_rules
from ..core.tensor import Tensor, as_tensors, is_parameter, is_tracked, node_of, values_of, wrap
from ..core.trees import leaves
from ..nn.state import Snapshot, set_generator_state
from ..transforms.derivatives import ARGUMENT, joined
from .channels import uneven
from .isolation import is_solution

# What a function raises if a small step takes its input where it is not defined.
OUTSIDE_DOMAIN = (ValueError, ArithmeticError, AssertionError)


class Variable:
    """A tensor that the function reads. The check lends it other values.

    A complex one counts as real, with one more axis for its two parts.
    """

    def __init__(self, tensor: Tensor, name: str) -> None:
        self.tensor, self.name = tensor, name
        sides = side_by_side(values_of(tensor))
        self.shape, self.dtype = sides.shape, tensor.dtype
        self.is_parameter = is_parameter(tensor)
        self.is_scalar = not isinstance(values_of(tensor), np.ndarray)
        self.x = np.array(sides, np.float64).ravel()
        self.held = np.zeros(self.x.size, bool)  # entries that are not to be checked

    def take(self, x: Array, tracked: bool) -> Node:
        """Start the tensor afresh with the flat values `x`."""
        value = from_sides(x.reshape(self.shape)) if is_complex(self) else x.reshape(self.shape)
        value = value[()] if self.is_scalar else value
        node = Node() if self.is_parameter else Node(ARGUMENT, value)
        node.tensor = weakref.ref(self.tensor)
        start_afresh(self.tensor, value, node if tracked else None)
        return node


@dataclass
class Recording:
    """One call: its results end to end, their graph, and the node of each variable."""

    flat: Array
    shapes: list[Shape]
    order: list[Node]
    nodes: list[Node]
    sizes: list[int]

    def seed(self, flat: Array) -> Array:
        out = self.order[0].out
        flat = from_sides(flat.reshape(-1, 2)) if is_complex(out) else flat
        return flat.astype(out.dtype).reshape(out.shape)[()]

    def backward(self, seed: Array, pull: Function | None = None) -> list[Array]:
        """The flat gradient of each variable."""
        found = gradients(self.order, self.seed(seed), set(self.nodes), pull) if self.order else {}
        return [
            np.ravel(side_by_side(found[node])) if node in found else np.zeros(size)
            for node, size in zip(self.nodes, self.sizes, strict=True)
        ]

    def everywhere(self, seed: Array) -> dict[Node, Array]:
        """The gradient of every node."""
        return gradients(self.order, self.seed(seed), set(self.order)) if self.order else {}


class Subject:
    """`call(kind)` as a function of its variables. Each call begins at `start`."""

    kind: type = Tensor  # or np.ndarray, and then nothing is recorded
    runs_backward = False  # whether the function has been seen to call backward() itself
    calls_solver = False  # and to call `odeint` or the like
    # The user's own gradients are judged. They are of the sum of the results, and came from other
    # dropout masks than any that we could hold, so the modules' generators run on.
    is_homework = False

    def __init__(self, call: Function, variables: list[Variable], start: Snapshot) -> None:
        self.call, self.variables, self.start = call, variables, start
        self._saved: dict[Tensor, Fields] = {}
        varied = {variable.tensor for variable in variables}
        self._bystanders = [(t, values_of(t), node_of(t)) for t in start.tensors if t not in varied]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Give every tensor and module back as it was, whatever the function does in this block."""
        tensors = (*self.start.tensors, *(variable.tensor for variable in self.variables))
        self._saved = {tensor: fields_of(tensor) for tensor in tensors}
        try:
            with (
                setting(graph.recording, True),
                setting(observer, None),
                np.errstate(all="ignore"),
                apart(set()),
            ):
                yield
        finally:
            for tensor, slots in self._saved.items():
                give_back(tensor, slots)
            self.start.restore()

    def _before_delivery(self, order: list[Node], seed: Array, found: dict[Node, Array]) -> None:
        """The function itself ran backward: note the gradients that it is about to change."""
        for node in found:
            if node.op is None and (tensor := node.tensor()) is not None:
                self.runs_backward = True
                self._saved.setdefault(tensor, fields_of(tensor))

    def _run(self, moved: dict[int, Array]) -> tuple[list[Array], list[Node]]:
        tracked = self.kind is Tensor
        self.start.restore_attributes()
        for generator, state in () if self.is_homework else self.start.generators:
            set_generator_state(generator, state)
        for tensor, value, node in self._bystanders:
            start_afresh(tensor, value, node if tracked else None)
        nodes = [v.take(moved.get(k, v.x), tracked) for k, v in enumerate(self.variables)]
        with setting(observer, self._before_delivery), setting(graph.inspecting, True):
            result = call_with_buffers(tracked, self.call, self.kind)
        if result is None:
            raise TypeError("The function returned None. End it with, for example: return loss")
        parts = [p if isinstance(p, Tensor) else to_array(p) for p in leaves(result)]
        return [p for p in parts if p.dtype.kind in "fc"], nodes

    def outputs(self, moved: dict[int, Array]) -> Array | None:
        """The flat results, with other values for the variables numbered in `moved`."""
        try:
            # A solver whose use is recorded also works out its slopes, which takes far longer.
            with setting(graph.recording, self.runs_backward or not self.calls_solver):
                return _flat(self._run(moved)[0])
        except OUTSIDE_DOMAIN:
            return None

    def record(self, moved: dict[int, Array]) -> Recording:
        start = next(serials)
        parts, nodes = self._run(moved)
        sides = list(map(side_by_side, parts))
        # One result is its own root, so that no other rule has a part in the check of an operation.
        node = node_of(joined(sides) if len(parts) > 1 else parts[0]) if parts else None
        order = history(node, start) if node and node.serial > start else []
        if node in nodes:  # a parameter's node keeps no value of its own
            order = history(node_of(parts[0].copy()) or node, start)
        restore_values(order)
        self.calls_solver |= any(map(is_solution, order))
        sizes = [variable.x.size for variable in self.variables]
        return Recording(_flat(parts), [part.shape for part in sides], order, nodes, sizes)

    def gradient(self) -> Subject:
        """The subject whose results are this one's gradients."""

        def call(kind: type) -> list[Array]:
            nodes = [node_of(variable.tensor) or Node() for variable in self.variables]
            parts = list(filter(is_tracked, leaves(self.call(kind))))
            found = {}
            if parts:
                root = np.copy(joined(list(map(side_by_side, parts))))
                weights = uneven(root.size).reshape(root.shape) if root.size > 1 else 1
                seed = np.where(np.isfinite(root), weights, 0).astype(root.dtype)[()]
                order = history(node_of(root), nodes[0].serial)  # type: ignore[arg-type]
                found = gradients(order, seed, set(nodes), _pull_on_tensors, as_tensors)
            pairs = zip(nodes, self.variables, strict=True)
            return [found.get(node, np.zeros(variable.shape)) for node, variable in pairs]

        derived = copy.copy(self)  # within the same borrowing
        derived.call, derived.is_homework = call, False
        return derived


def _pull_on_tensors(node: Node, g: Array, wanted: Container[Node | None]) -> Sequence[Array]:
    return apply_rules(node, g, *as_tensors(node), wanted)


def _flat(parts: Sequence[Array]) -> Array:
    values = [np.ravel(side_by_side(values_of(part))) for part in parts]
    return np.concatenate([np.zeros(0), *values])  # at least float64


def variable_for(x: Array, name: str) -> Variable:
    """A variable for a plain array or number."""
    value = to_array(x)
    return Variable(wrap(value if isinstance(x, np.ndarray) else value[()]), name)
