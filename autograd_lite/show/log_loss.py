"""Recognising a cross-entropy that was spelled out from `softmax` and `log`.

Step by step, its gradient is a sum in which nearly everything cancels. `cross_entropy`'s own rule
gives what is left, `y − t`, so the derivation borrows that rule for the whole stretch.
"""

import numpy as np

from ..core.graph import Node, Operation
from .naming import CONSTANT, op_of
from .reading import Index, Reading, largest_entry

_NEGATED = Operation("negative", np.negative, symbol="−")
Entry = tuple[Node, Index]


def as_log_loss(reading: Reading, softmax: Node, index: Index) -> tuple[Node, float, Entry] | None:
    """If the user spelled out a loss from `softmax`: a cross-entropy of the same logits, a scale,
    and the entry of the user's graph whose gradient, times the scale, is that cross-entropy's."""
    op = (op_of(softmax).logarithm or op_of(softmax)).log_loss
    if op is None or softmax.settings["axis"] not in (-1, softmax.out.ndim - 1):
        return None
    if (found := _target(reading, softmax, index[:-1])) is None:
        return None
    (target, entry), logits = found, softmax.inputs[0]
    scale = -(logits.size // logits.shape[-1])
    if np.sum(target.out) < 0:  # `-t * np.log(y)` records the product with `-t`
        target, scale = reading.derived(_NEGATED, [target], -target.out, "t"), -scale
    t = target.out.astype(logits.dtype) if target.out.dtype.kind in "iu" else target.out
    loss = Node(op, op.forward(logits, t), [logits, t], [softmax.parents[0], None])
    reading.operands[loss] = [softmax.parents[0], target]
    reading.names.invent(loss, op.name)
    return loss, scale, entry


def _target(reading: Reading, softmax: Node, row: Index) -> tuple[Node, Entry] | None:
    """The `t` that weighs the logs, and the entry at which that is done for `row`."""
    logs, weighted = softmax, _only_user(reading, softmax)
    if op_of(softmax).logarithm:  # so the log is still to be taken
        logs, weighted = weighted, _only_user(reading, weighted)
        if (op_of(logs).symbol, op_of(weighted).symbol) == ("[]", "log"):
            return _picked(reading, softmax, row, weighted, logs.settings["index"])
        if op_of(logs).symbol != "log":
            return None
    symbol = op_of(weighted).symbol
    if symbol == "[]":
        return _picked(reading, softmax, row, weighted, weighted.settings["index"])
    if symbol != "*" and (symbol, softmax.out.ndim) != ("@", 1):
        return None
    t = next((x for x in reading.operands[weighted] if x is not logs), None)
    if t is None or t.out.shape != softmax.out.shape or (np.any(t.out < 0) and np.any(t.out > 0)):
        return None
    if symbol == "@":
        return t, (weighted, ())
    g = reading.gradients[weighted][row]
    return None if np.any(g != g[0]) else (t, (weighted, (*row, *largest_entry(t.out[row]))))


def _only_user(reading: Reading, node: Node) -> Node:
    """The one node that uses `node`, or else an empty node, which matches nothing."""
    uses = reading.uses.get(node, ())
    return uses[0][0] if len(uses) == 1 and uses[0][0] in reading.gradients else Node()


def _picked(
    reading: Reading, softmax: Node, row: Index, logs: Node, picks: Index
) -> tuple[Node, Entry] | None:
    """`log(y[label])`: the target is 1 at the entry that is picked."""
    places = np.arange(softmax.out.size).reshape(softmax.out.shape)
    in_row = np.isin(places[picks], places[row])
    if np.count_nonzero(in_row) != 1:
        return None
    target = reading.derived(CONSTANT, [], np.isin(places, places[picks]), "t")
    return target, (logs, largest_entry(in_row))
