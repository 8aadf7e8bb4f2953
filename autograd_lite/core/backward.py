"""`Tensor.backward`: find the gradients, and give them to the tensors that are still held."""

import numpy as np

from .careful.edges import gradients
from .complexes import NEEDS_REAL_LOSS, projected
from .graph import Array, Node, history, variables_in_use
from .mutation.ledger import begin_pass
from .mutation.release import require_arrays, retire


def backward(root: Node | None, value: Array, seed: Array, keep_graph: bool) -> None:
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
    if seed is None and value.dtype.kind == "c":
        raise TypeError(f"backward() {NEEDS_REAL_LOSS}")
    require_arrays(root)
    if seed is None:
        seed = np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)
    else:
        seed = projected(seed, value.dtype)

    order = history(root)
    held = {node: tensor for node in order if (tensor := node.tensor()) is not None}
    # `gradients` is the sweep, with a second and slower try if its result is not finite.
    found, this_pass = gradients(order, seed, held, wide=True), begin_pass()
    for node, g in found.items():
        tensor = held[node]
        if tensor._link is not None:
            tensor._link.settle(tensor)
        tensor._add(g, this_pass)
    variables = variables_in_use.get()
    if not variables or variables.isdisjoint(order):  # or else ag.grad still needs the graph
        retire(order, held, keep_graph)
