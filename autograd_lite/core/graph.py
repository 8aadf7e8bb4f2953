"""The recorded graph: what an operation is, what one use of it leaves behind, and when to record.

Nothing ever writes to an array that a node holds, so a node always shows what forward saw.
"""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from operator import attrgetter
from types import CodeType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar, cast

if TYPE_CHECKING:
    from .tensor import Tensor

# An ndarray, a NumPy scalar, a Tensor or a stand-in: one rule runs on all of them. NumPy's own
# annotations cannot say that np.tanh(tensor) is a tensor, so no narrower type would check.
Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]
Settings: TypeAlias = dict[str, Any]  # a call's keywords, such as {"axis": 0}
Shape: TypeAlias = tuple[int, ...]
Axis: TypeAlias = int | tuple[int, ...] | None
T = TypeVar("T")
P = ParamSpec("P")


@dataclass(eq=False, slots=True)
class Operation:
    """A NumPy function with its derivative: `rule(g, out, *inputs, **settings)` for each input.

    `g` is the gradient of the output `out`, and the rule returns the gradient of its input.
    """

    name: str
    forward: Function
    rules: Sequence[Function] = ()
    joint: Function | None = None  # in place of `rules`: returns the gradients of all inputs
    # In place of `forward` when recording. It returns `out` and a memo, such as the softmax that
    # a loss has worked out anyway. Each rule then gets the memo, or None, after the inputs.
    with_memo: Function | None = None
    # `push(tangents, out, *inputs, **settings)` gives the tangent of `out` from one for each input,
    # None where there is none. Few need it: see transforms/forward.py.
    push: Function | None = None
    packs: bool = False  # `out` may be several results end to end, which the memo tells apart
    unpacks: bool = False  # cuts one of those results out, from its setting `start`
    hidden_size: int = 0  # of the largest array that it works with, if that is no input or output
    real_only: bool = False  # refuses complex inputs; see complexes.py
    sealed: bool = False  # stands for a user's rule that ran on plain arrays, out of our sight

    # What the operation means. Code that reads a graph asks these, and never the name.
    built_in: bool = False  # so it is pure: a user's primitive may read or change anything
    symbol: str = ""  # how mathematics writes it, such as "+", "Σ", or "@+" for x @ w + b
    elementwise: bool = False  # each entry of `out` comes from the same entry of each input
    linear: bool = False  # in all of its inputs at once, as add and sum are
    product: bool = False  # a sum of products that take one factor from each input
    affine: bool = False  # a product of its first inputs, plus the last
    rearranges: bool = False  # each entry of `out` is a copy of one entry of an input
    indexes: bool = False  # reads or writes at an index, so its rules only move entries of `g`
    chooses: bool = False  # picks among entries by comparing them, as max and relu do
    selects: bool = False  # only picks entries or adds them up, as `where` and `sum` do
    approximate: bool = False  # comes from a solver such as odeint, and has only its accuracy
    broadcasts: bool = False  # is np.broadcast_to, which a formula need not mention

    # What a textbook would say, so that a derivation can say it too; see show/log_loss.py.
    letter: str = ""  # the usual name of `out`
    logarithm: Operation | None = None  # gives log(out) from the same inputs
    log_loss: Operation | None = None  # gives the mean of -sum(t * out) from the input and t
    is_log_loss: bool = False

    # For the edges of its domain; see careful/edges.py.
    square_root: Function | None = None  # from the inputs, where it is one: x**y at y = 0.5
    smooth_square: Function | None = None  # from the inputs, out**2 with no kink: x*x for abs(x)
    takes_used: bool = False  # its rules take `used=`, a mask of the entries of `out` that matter

    def __post_init__(self) -> None:
        self.linear |= self.rearranges
        self.selects |= self.chooses or (self.rearranges and not self.elementwise)


# A node is SWEPT once a backward() has passed it. The loss is FINISHED, unless its graph was kept.
NEW, SWEPT, FINISHED = range(3)
serials = itertools.count()
by_serial = attrgetter("serial")
no_tensor: Callable[[], None] = type(None)


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)
class Node:
    """One use of an operation, or a parameter if `op` is None. Vary one with `replace(node)`."""

    op: Operation | None = None
    out: Array = None
    inputs: Any = ()  # the arrays that `op` was given; None once they have been released
    parents: Sequence[Node | None] = ()  # the node behind each input; None for a constant
    settings: Settings = field(default_factory=dict)
    memo: object = None
    serial: int = field(default_factory=serials.__next__)  # a parent's is always lower
    stage: int = NEW
    tensor: Callable[[], Tensor | None] = no_tensor  # weak: only a tensor still held gets a .grad
    name: str | None = None
    code: CodeType | None = None  # with `offset`, the instruction of the user's code that made it
    offset: int = 0
    # If a Module returned it: that module, the spans of serials that the call made, its arrays by
    # position or keyword (of a tracked one, the serial), who took its tuple of results (see
    # unpacking.py), and the like for a module inside that returned it too.
    block: tuple[Any, list[tuple[int, int]], dict[int | str, Array], Any, Any] | None = None

    def run(self) -> Node:
        """Compute `out` from `inputs`, in a node that is being made or varied."""
        assert self.op is not None
        if self.op.with_memo is None:
            self.out = self.op.forward(*self.inputs, **self.settings)
        else:
            self.out, self.memo = self.op.with_memo(*self.inputs, **self.settings)
        return self


def history(root: Node, since: int = 0) -> list[Node]:
    """`root` and the nodes it was computed from, newest first, back to the serial `since`."""
    order, seen = [root], {root}
    for node in order:
        for parent in node.parents:
            if parent is not None and parent not in seen and parent.serial >= since:
                seen.add(parent)
                order.append(parent)
    order.sort(key=by_serial, reverse=True)
    return order


class _NotInherited(Generic[T]):
    """A context variable whose value holds only in the thread that set it."""

    def __init__(self, name: str, default: T) -> None:
        self._default = default
        self._pair: ContextVar[tuple[threading.Thread, T]] = ContextVar(name)
        self.reset = self._pair.reset

    def get(self) -> T:
        pair = self._pair.get(None)
        return pair[1] if pair and pair[0] is threading.current_thread() else self._default

    def set(self, value: T) -> Token[tuple[threading.Thread, T]]:
        return self._pair.set((threading.current_thread(), value))


def mode(name: str, default: T) -> ContextVar[T]:
    """A variable that each thread and asyncio task sets for itself. A new thread finds `default`,
    even where it starts with a copy of its parent's context, as on free-threaded Python."""
    if getattr(sys.flags, "thread_inherit_context", False):
        return cast(ContextVar[T], _NotInherited(name, default))
    return ContextVar(name, default=default)


recording = mode("recording", True)

# The variables of each call of `ag.grad` that is under way, and the tensors that they stand for.
variables_in_use = mode("variables", frozenset[Node]())

# The one hook: observer(order, seed, gradients) sees each backward pass before it is delivered.
observer: ContextVar[Function | None] = mode("observer", None)

# Set while a checker has to see every operation, and not one checkpoint that stands for many.
inspecting = mode("inspecting", False)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give `variable` a value inside a block, for this thread or task alone."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
