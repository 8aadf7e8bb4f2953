"""What a second call, at slightly moved values, shows about the nodes of the first."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..core.complexes import side_by_side
from ..core.graph import Array, Node
from ..core.trees import leaves
from .channels import uneven
from .isolation import is_solution, name_of
from .survey import Finding
from .trial import Trial


def twins(trial: Trial, moved: dict[int, Array]) -> Iterator[tuple[Node, Node]]:
    """Each node beside that of a call at `moved`, oldest first, for as long as the two calls go
    the same way. There are none if `moved` is outside the function's domain."""
    after = [] if trial.subject.outputs(moved) is None else trial.subject.record(moved).order
    pairs = zip(reversed(trial.recording.order), reversed(after), strict=False)
    return itertools.takewhile(lambda pair: _kind(pair[0]) == _kind(pair[1]), pairs)


def _kind(node: Node) -> tuple[str, bool]:
    # Not the operation itself: a primitive that the function defines is a new one at each call.
    return name_of(node), node.op is not None and node.op.built_in


def tangent_of(trial: Trial, node: Node, position: int, seed: int) -> Array | None:
    """How one input of `node` moves as all variables move in a random direction."""
    ends = []
    for step in (1e-6, -1e-6):
        moved = {
            k: v.x + step * np.where(v.x, abs(v.x), 1) * uneven(v.x.size, seed + 2 * k)
            for k, v in enumerate(trial.variables)
        }
        twin = dict(twins(trial, moved)).get(node)
        if twin is None or np.shape(twin.inputs[position]) != node.inputs[position].shape:
            return None
        ends.append(np.ravel(side_by_side(twin.inputs[position])).astype(float))
    return ends[0] - ends[1]


def leak(worst: Finding) -> Node | None:
    """The first operation with a constant input that moves when this entry of a variable does."""
    for step in (worst.step, -worst.step):
        for node, twin in twins(worst.line.trial, worst.line.at(step)):
            pairs = zip(_constants(node), _constants(twin), strict=False)
            moves = any(not np.array_equal(a, b, equal_nan=True) for a, b in pairs)
            if moves and not is_solution(node):  # which holds the values that it was solved at
                return node
    return None


def _constants(node: Node) -> list[Array]:
    inputs = [x for x, parent in zip(node.inputs, node.parents, strict=True) if parent is None]
    held = leaves([inputs, node.settings])
    numbers = [x for x in held if isinstance(x, np.ndarray | np.inexact | float | complex)]
    return [x for x in numbers if np.result_type(x).kind in "fc"]
