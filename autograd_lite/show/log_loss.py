"""Recognising a cross-entropy that was spelled out from `softmax` and `log`.

Step by step, its gradient is a sum in which nearly everything cancels. `cross_entropy`'s own rule
gives what is left, `y − t`, so the derivation borrows that rule for the whole stretch.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.graph import Node
from ..core.table import OPERATIONS, built_in_name
from .naming import CONSTANT
from .reading import Index, Reading, largest_entry


def as_cross_entropy(
    reading: Reading, node: Node, index: Index
) -> tuple[Node, float, tuple[Node, Index]] | None:
    """If `node` is such a softmax: a cross-entropy of the same logits, a scale, and the entry of
    the user's graph whose gradient, times the scale, is that cross-entropy's."""
    last_axis = (-1, node.out.ndim - 1)
    if _name(node) not in ("softmax", "log_softmax") or node.settings["axis"] not in last_axis:
        return None
    row, logs = index[:-1], node
    if _name(node) == "softmax":
        logs = _only_user(reading, node)
        if _name(logs) == "getitem" and _name(_only_user(reading, logs)) == "log":
            return _picked(reading, node, row, _only_user(reading, logs), logs.settings["index"])
        if _name(logs) != "log":
            return None
    weighted = _only_user(reading, logs)
    if _name(weighted) == "getitem":
        return _picked(reading, node, row, weighted, weighted.settings["index"])
    if _name(weighted) != "multiply" and (_name(weighted), node.out.ndim) != ("matmul", 1):
        return None
    targets = [x for x in reading.operands[weighted] if x is not logs]
    if not targets or targets[0] is None or targets[0].out.shape != node.out.shape:
        return None
    if np.any(targets[0].out < 0) and np.any(targets[0].out > 0):
        return None
    if _name(weighted) == "matmul":
        return _loss(reading, node, targets[0], (weighted, ()))
    g = reading.gradients[weighted][row]
    if np.any(g != g[0]):
        return None
    return _loss(reading, node, targets[0], (weighted, (*row, *largest_entry(targets[0].out[row]))))


def _name(node: Node | None) -> str:
    return built_in_name(node.op) if node else ""


def _only_user(reading: Reading, node: Node) -> Any:
    uses = reading.uses.get(node, ())
    return uses[0][0] if len(uses) == 1 and uses[0][0] in reading.gradients else None


def _picked(reading: Reading, softmax: Node, row: Index, logs: Node, picks: Any) -> Any:
    """`log(y[label])`: the target is 1 at the entry that is picked."""
    places = np.arange(softmax.out.size).reshape(softmax.out.shape)
    in_row = np.isin(places[picks], places[row])
    if np.count_nonzero(in_row) != 1:
        return None
    target = reading.derived(CONSTANT, [], np.isin(places, places[picks]), "t")
    return _loss(reading, softmax, target, (logs, largest_entry(in_row)))


def _loss(reading: Reading, softmax: Node, target: Node, upstream: tuple[Node, Index]) -> Any:
    op, logits = OPERATIONS["cross_entropy"], softmax.inputs[0]
    scale = -(logits.size // logits.shape[-1])
    if np.sum(target.out) < 0:  # `-t * np.log(y)` records the product with `-t`
        target, scale = reading.derived(OPERATIONS["negative"], [target], -target.out, "t"), -scale
    t = target.out.astype(logits.dtype) if target.out.dtype.kind in "iu" else target.out
    loss = Node(op, op.forward(logits, t))
    loss.inputs, loss.parents = [logits, t], [softmax.parents[0], None]
    reading.operands[loss] = [softmax.parents[0], target]
    reading.names.invent(loss, op.name)
    return loss, scale, upstream
