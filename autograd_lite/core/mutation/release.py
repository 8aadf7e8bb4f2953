"""Letting go of a graph whose backward() has run, so that a kept loss does not keep its arrays."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Container

from ..graph import FINISHED, NEW, SWEPT, Node, Operation

SMALL_GRAPH_BYTES = 2**20
KEPT_GRAPHS = 3  # so many small graphs stay whole, in each thread, while their losses are held
_recent = threading.local()

# The loss that a compiled step returns stands on a released node of this operation.
COMPILED = Operation("compiled step", lambda: None)


def require_arrays(node: Node, to_show: bool = False) -> None:
    """Raise if `node` has let go of its history."""
    if node.inputs is None and node.op is COMPILED:
        raise RuntimeError(
            "This loss came from a compiled step, so it is a value with no graph behind it.\n"
            "To differentiate or draw it, call the plain function: step.__wrapped__(...)"
        )
    if node.inputs is None and to_show:
        raise RuntimeError(
            "An earlier backward() freed this graph's arrays. Draw or explain it first:\n"
            "ag.draw(loss, gradients=True) and ag.explain work out the gradients themselves.\n"
            "Or call loss.backward(keep_graph=True)."
        )
    if node.inputs is None:
        raise RuntimeError(
            "An earlier backward() freed this graph's arrays. To use it again, call\n"
            "    loss.backward(keep_graph=True)\n"
            "or, to use the old loss as a constant, write loss.item()."
        )


def retire(order: list[Node], held: Container[Node], keep_graph: bool) -> None:
    root = order[0]
    first_run = root.stage == NEW
    size = 0
    for node in reversed(order):
        if node.stage == NEW:
            node.stage = SWEPT
        elif first_run and node.parents and _is_dead_end(node, held):
            node.op, node.inputs, node.parents = None, (), ()
        if node.parents:
            size += node.out.nbytes
    if root.op is None or keep_graph:
        root.stage = SWEPT
        return
    root.stage = FINISHED
    kept = [ref for ref in getattr(_recent, "roots", ()) if ref() not in (None, root)]
    if size > SMALL_GRAPH_BYTES and _owned_bytes(order) > SMALL_GRAPH_BYTES:
        _release(root)
    else:
        kept.append(weakref.ref(root))
    if len(kept) > KEPT_GRAPHS and (oldest := kept.pop(0)()) and oldest.stage == FINISHED:
        _release(oldest)
    _recent.roots = kept


def _is_dead_end(node: Node, held: Container[Node]) -> bool:
    """Whether finished history leads to no live tensor. `w = w - step` would pile that up."""
    return node not in held and not any(p and (p.parents or p in held) for p in node.parents)


def _owned_bytes(order: list[Node]) -> int:
    return sum(node.out.nbytes for node in order if node.parents and node.out.flags.owndata)


def _release(root: Node) -> None:
    """Cut the loss, and the terms that it sums up, loose from the arrays behind them.

    Reference counting does the rest, so a tensor that the user holds keeps its own history.
    """
    terms, seen = [root], {root}
    for node in terms:
        for parent in node.parents:
            if parent and parent not in seen and parent.inputs and parent.out.size == 1:
                seen.add(parent)
                terms.append(parent)
        if node is root or any(getattr(x, "size", 1) > 1 for x in node.inputs):
            node.inputs, node.parents, node.settings = None, (), {}
            node.memo = node.block = None
