"""`Tensor.backward`: deliver the gradients, then let go of what is no longer needed."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from .careful import gradients
from .graph import FINISHED, NEW, SWEPT, Array, Node, history, require_arrays, variables_in_use
from .ledger import begin_pass

if TYPE_CHECKING:
    from .tensor import Tensor

SMALL_GRAPH_BYTES = 2**20
KEPT_GRAPHS = 3  # so many small graphs stay whole, in each thread, while their losses are held
_recent = threading.local()


def backward(loss: Tensor, seed: Array | None, keep_graph: bool) -> None:
    root, value = loss._node, loss._value
    if root is None:
        raise RuntimeError(
            "This tensor does not depend on any tracked tensor, so it has no gradients to give.\n"
            "Make the inputs with ag.Tensor(data, requires_grad=True), outside ag.no_grad()."
        )
    if value.size != 1 if seed is None else seed.shape != value.shape:
        raise ValueError(
            f"backward() needs a single number, but this tensor has shape {value.shape}.\n"
            f"Reduce it first, as in np.mean(errors).backward(), or pass a grad of that shape."
        )
    require_arrays(root)
    if seed is None:
        seed = np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)
    else:
        seed = seed.astype(value.dtype)

    order = history(root)
    held = {node: tensor for node in order if (tensor := node.tensor()) is not None}
    found, this_pass = gradients(order, seed, held), begin_pass()
    for node, g in found.items():
        tensor = held[node]
        if tensor._link is not None:
            tensor._link.settle(tensor)
        tensor._add(g, this_pass)
    variables = variables_in_use.get()
    if not variables or variables.isdisjoint(order):  # or else ag.grad still needs the graph
        _retire(order, held, keep_graph)


def _retire(order: list[Node], held: dict[Node, Any], keep_graph: bool) -> None:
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


def _is_dead_end(node: Node, held: dict[Node, Any]) -> bool:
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
