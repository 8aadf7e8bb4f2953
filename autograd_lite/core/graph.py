"""The recorded graph: what an operation is, what one use of it leaves behind, and when to record.

Nothing ever writes to an array that a node holds, so a node always shows what forward saw.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from types import CodeType
from typing import Any, TypeAlias

# An ndarray, a NumPy scalar, or whatever stands in for one: rules also run on tensors.
Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]


@dataclass(eq=False, slots=True)
class Operation:
    """A NumPy function with its derivative: `rule(g, out, *inputs, **settings)` for each input."""

    name: str
    forward: Function
    rules: Sequence[Function] = ()
    joint: Function | None = None  # in place of `rules`: returns the gradients of all inputs
    # The rest tells careful.py which zeros are there to stay.
    elementwise: bool = False
    selects: bool = False  # slopes are never negative, and a zero slope drops the element
    product: bool = False  # a sum of products that take one factor from each input
    square_root: Function | None = None  # of the inputs: where this operation is a square root


NEW, SWEPT, FINISHED = range(3)  # FINISHED: the loss of a backward() without keep_graph


class Node:
    """One use of an operation, or a parameter if `op` is None."""

    __slots__ = (
        "__weakref__", "block", "code", "inputs", "name", "offset", "op", "out", "parents",
        "serial", "settings", "stage", "tensor",
    )  # fmt: skip

    op: Operation | None
    inputs: Any  # the arrays; None once released
    settings: dict[str, Any]
    out: Array
    parents: Sequence[Node | None]  # None for a constant input
    serial: int  # parents come first
    stage: int
    tensor: Callable[[], Any]  # a weak reference: only a tensor that is still held gets a .grad
    code: CodeType | None  # with `offset`, the instruction of the user's code that made the node
    offset: int
    name: str | None  # unset unless the tensor was named
    block: tuple[Any, int]  # set on a Module's output: the module, and the serial it began at


serials = itertools.count()
no_tensor: Callable[[], None] = type(None)
by_serial = attrgetter("serial")


def source_node(op: Operation | None = None, out: Array = None) -> Node:
    """A node with no parents."""
    node = Node()
    node.op, node.inputs, node.settings, node.out, node.parents = op, (), {}, out, ()
    node.serial, node.stage, node.tensor = next(serials), NEW, no_tensor
    node.code, node.offset = None, 0
    return node


def history(root: Node, since: int = 0) -> list[Node]:
    """`root` and the nodes it was computed from, newest first, back to the serial `since`."""
    order = [root]
    seen = {root, None}
    for node in order:
        for parent in node.parents:
            if parent not in seen and parent.serial >= since:  # type: ignore[union-attr]
                seen.add(parent)
                order.append(parent)  # type: ignore[arg-type]
    order.sort(key=by_serial, reverse=True)
    return order


# The loss that a compiled step returns stands on a released node of this operation.
COMPILED = Operation("compiled step", lambda: None)


def require_arrays(node: Node) -> None:
    """Raise if `node` has let go of its history."""
    if node.inputs is None and node.op is COMPILED:
        raise RuntimeError(
            "This loss came from a compiled step, so it is a value with no graph behind it.\n"
            "To differentiate or draw it, call the plain function: step.__wrapped__(...)"
        )
    if node.inputs is None:
        raise RuntimeError(
            "An earlier backward() freed this graph's arrays. To use the graph again, call\n"
            "    loss.backward(keep_graph=True)\n"
            "or, to use the old loss as a constant, write loss.item()."
        )


recording: ContextVar[bool] = ContextVar("recording", default=True)

# The variables of each call of `ag.grad`, or one of its kin, that is under way, and
# the tensors that they stand for.
variables_in_use: ContextVar[frozenset[Node]] = ContextVar("variables", default=frozenset())

# The one hook: observer(order, seed, gradients) sees each backward pass before it is delivered.
observer: ContextVar[Function | None] = ContextVar("observer", default=None)


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    """Give `variable` a value inside a block, for this thread or task alone."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
