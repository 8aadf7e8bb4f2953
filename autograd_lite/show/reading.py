"""A private copy of the graph behind a tensor, which pictures and derivations are made from."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.careful import edges
from ..core.complexes import conj, is_complex
from ..core.graph import NEW, Array, Node, Operation, history, observer, setting
from ..core.mutation.drafts import restore_values
from ..core.mutation.ledger import held_gradient
from ..core.mutation.release import require_arrays
from ..core.sweep import apply_rules, dense, fit
from ..core.tensor import Tensor, node_of, values_of
from ..signatures import signature_of
from .calls import Call, Calls
from .naming import CONSTANT, ONE_HOT, Names, is_spread, is_uniform, op_of

MAX_OPERATIONS = 500_000
_TRACK = "Make it with ag.Tensor(data, requires_grad=True), before the forward pass."
Index = tuple[int, ...]


class Reading:
    """The graph as it is now. A later backward or update changes nothing here, nor the reverse.

    Unlike in the engine's graph, every node has its `out`, and a constant array is a node too.
    `inputs` are a module's arguments by name, which are no parameters.
    """

    def __init__(self, tensor: object, verb: str, inputs: Mapping[str, Array] = {}) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"{verb} needs a Tensor, but got {type(tensor).__name__}.\n"
                "Compute it from inputs made with ag.Tensor(data, requires_grad=True)."
            )
        value, root = values_of(tensor), node_of(tensor)
        if root is None:
            raise ValueError(
                f"This tensor does not depend on a tracked tensor, so there is no graph to {verb}."
                "\nMake the inputs with ag.Tensor(data, requires_grad=True), outside ag.no_grad()."
            )
        originals = history(root)
        if len(originals) > MAX_OPERATIONS:
            raise ValueError(
                f"This graph has {len(originals):,} operations, and {verb} takes up to "
                f"{MAX_OPERATIONS:,}.\nRun fewer steps, or .detach() the early ones' result."
            )
        self.copies: dict[Node, Node] = {}
        for node in reversed(originals):
            require_arrays(node, to_show=True)
            parents = [parent and self.copies[parent] for parent in node.parents]
            self.copies[node] = replace(node, inputs=list(node.inputs), parents=parents)
        self.order: list[Node] = [self.copies[node] for node in originals]  # newest first
        self.root = self.order[0]
        self.root.out = value
        self.is_scalar = value.size == 1
        self.backward_has_run = root.stage != NEW
        restore_values(self.order)

        self.has_complex = any(is_complex(x) for n in self.order for x in (n.out, *n.inputs))
        tracked = {node_of(x): name for name, x in inputs.items()}
        self.inputs = {self.copies[x]: name for x, name in tracked.items() if x in self.copies}
        self.constants: dict[object, Node] = {}
        self._known: dict[int, Node] = {}
        self.operands: dict[Node, list[Node | None]] = {}  # None for a plain number
        self.uses: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        for node in reversed(self.order):
            self._connect(node)
        self.made = [node for node in reversed(self.order) if node.parents]  # by an operation
        self.calls = Calls(self.made)
        for call in self.calls.all:
            self._take_arguments(call, inputs)
        known = self.inputs | (self.calls.inputs if inputs else {})
        self.names = Names(self.order, list(self.constants.values()), self.uses, self.calls, known)
        if not self.is_scalar or is_complex(value):  # copied now, before a backward adds to them
            self.gradients = {x: np.copy(g) for x in self.order if (g := _delivered(x)) is not None}

    def _connect(self, node: Node) -> None:
        operands = self.operands[node] = list(node.parents)
        for position, (parent, x) in enumerate(zip(node.parents, node.inputs, strict=True)):
            if parent is None and op_of(node).is_log_loss and x.dtype == bool:
                # The user gave labels, so those get the arrow. The loss's rules work on the rows.
                parent = self._constant(labels := np.asarray(x.argmax(-1)))
                rows = operands[position] = Node(ONE_HOT, x, [labels], [parent])
                self.constants[node], self.operands[rows] = rows, [parent]
            elif parent is None and isinstance(x, np.ndarray):
                parent = operands[position] = self._constant(x)
            elif parent is not None and not parent.parents:
                parent.out = x
            if parent is not None:
                self.uses[parent].append((node, position))

    def _take_arguments(self, call: Call, inputs: Mapping[str, Array]) -> None:
        """Give a node to each of a call's arguments that the graph does not have as a tensor."""
        names = list(signature_of(call.module.forward).parameters)
        plain = {key: x for key, x in call.arguments.items() if type(x) is not int}
        if (is_root := not call.lineage[1:]) and inputs:
            plain = {name: x for name, x in inputs.items() if node_of(x) not in self.copies}
        if is_root and not plain and self.starts_plain(call):  # as from a list
            first = call.nodes[0].inputs[0]
            plain = {0: first} if id(first) in self._known and not is_uniform(first) else {}
        for key, x in ((key, values_of(x)) for key, x in plain.items() if x.dtype.kind in "fiubc"):
            call.given[node := self._constant(x, call.given)] = x
            if is_root and names:
                self.calls.inputs[node] = key if isinstance(key, str) else names[: key + 1][-1]

    def _constant(self, x: Array, others: Container[Node] = ()) -> Node:
        """The engine copies a constant at each use, so equal values make one node. But an argument
        is none of a call's `others`, even if it is equal to one."""
        if id(x) not in self._known:
            key = x.shape, x.dtype, hashlib.sha256(x.tobytes()).digest()
            key = (*key[:2], b"%d" % id(x)) if self.constants.get(key) in others else key
            if key not in self.constants:  # a module's argument is the user's own, and may change
                self.constants[key] = Node(CONSTANT, np.array(x))
            self._known[id(x)] = self.constants[key]
        return self._known[id(x)]

    def starts_plain(self, call: Call) -> bool:
        """Whether a module's first operation takes only constants and parameters."""
        return not any(x and (x.parents or x in self.inputs) for x in call.nodes[0].parents)

    def ends(self, nodes: Sequence[Node]) -> list[Node]:
        """Those of a module's `nodes` whose values are used outside it."""
        inside = set(nodes)
        return [x for x in nodes if x is self.root or {y for y, _ in self.uses[x]} - inside]

    def is_filler(self, node: Node) -> bool:
        """Whether `node` is one number many times over, such as padding, and has no name."""
        return node.op is CONSTANT and node not in self.names.given and is_spread(node, self.uses)

    def derived(self, op: Operation, operands: list[Node], out: Array, name: str) -> Node:
        """A value that a formula needs and forward did not keep, under a name of its own.

        If the user has computed and named the same value, it is that node.
        """
        users = [user for user, _ in self.uses.get(operands[0], ())] if operands else []
        for node in (*filter(self.names.is_named, users), *self.names.invented):
            is_alike = node.op is op or op_of(node).symbol == op.symbol != ""
            if is_alike and self.operands[node] == operands and np.array_equal(node.out, out):
                return node
        node = Node(op, out, [x.out for x in operands], operands)
        self.operands[node] = list(operands)
        self.names.invent(node, name)
        return node

    def find(self, tensor: object, role: str) -> Node:
        """The node of a tensor that the result was computed from."""
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{role} must be a Tensor, but got {type(tensor).__name__}.\n{_TRACK}")
        if (node := node_of(tensor)) is None:
            raise ValueError(f"{role} is not tracked, so it has no gradient.\n{_TRACK}")
        if node not in self.copies:
            raise ValueError(
                f"{role} is not among the tensors that {self.names[self.root]} was computed from.\n"
                "Pass the result first; if the tensor was replaced since, run forward again."
            )
        return self.copies[node]

    @functools.cached_property
    def gradients(self) -> dict[Node, Array]:
        """The result's derivative by each node; if it is not one number, the `.grad` delivered."""
        with setting(observer, None):
            return edges.gradients(self.order, np.ones_like(self.root.out)[()], set(self.order))

    @functools.cached_property
    def broken(self) -> set[Node]:
        """The nodes with a NaN or infinity that reaches the result, as a mask's −∞ does not."""
        found, waiting = set[Node](), [self.root]
        for node in waiting:
            if node not in found and not (node.out.size and np.isfinite(node.out).all()):
                found.add(node)
                waiting += filter(None, self.operands.get(node, ()))
        return {node for node in found if node.out.size}

    @functools.cached_property
    def used(self) -> dict[Node, Array]:
        """The entries of each node that the result uses."""
        with np.errstate(all="ignore"):
            return edges.used_elements(self.order, np.ones_like(self.root.out))


def _delivered(node: Node) -> Array:
    """The `.grad` of the tensor that holds `node`, if there is one."""
    g: Array = None if (tensor := node.tensor()) is None else held_gradient(tensor)
    return g if np.shape(g) == node.out.shape else None


def checked_depth(depth: object) -> int | None:
    if depth is None or (isinstance(depth, int | np.integer) and depth >= 0):
        return None if depth is None else int(depth)
    raise ValueError(f"depth counts levels of modules, from 0, but is {depth!r}. Try depth=2.")


def downstream(order: Sequence[Node], starts: Iterable[Node]) -> set[Node]:
    """`starts`, and all that is computed from them in `order`, which has the newest first."""
    reached = set(starts)
    for node in reversed(order):
        if not reached.isdisjoint(node.parents):
            reached.add(node)
    return reached


@np.errstate(all="ignore")
def share_of(node: Node, position: int, g: Array) -> Array:
    """What backward passes from `node` to its input at `position`, given the gradient `g`."""
    shares = apply_rules(node, conj(g[()]), node.out, node.inputs, {node.parents[position]})
    like = node.inputs[position]
    if shares[position] is None:
        return np.zeros_like(like)
    return conj(fit(dense(shares[position]), like, node))


def one_hot(like: Array, index: Index) -> Array:
    array = np.zeros(np.shape(like), like.dtype if like.dtype.kind == "f" else float)
    array[index] = 1
    return array


def entry_at(shape: Index, flat: int | np.integer) -> Index:
    return tuple(map(int, np.unravel_index(flat, shape)))


def largest_entry(x: Array) -> Index:
    return entry_at(np.shape(x), np.argmax(np.abs(x)))
