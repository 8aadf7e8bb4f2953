"""What to call each node: its `.name`, else the user's variable, else its path, else v₁."""

import gc
import inspect
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from .. import source
from ..core.graph import Array, Node, Operation, Shape
from ..core.tensor import Tensor, node_of, outline_of, values_of
from ..layouts import Layout, is_steps_first, layouts
from ..nn.recurrent import Recurrent
from .calls import Calls, site
from .notation import printable, subscript

CONSTANT = Operation("constant", lambda: None)
ONE_HOT = Operation("one_hot", lambda: None)  # the rows that a loss has made of class labels
_NO_OPERATION = Operation("", lambda: None)
MAX_NAMED_CONSTANTS = 64  # looking one up compares it with the caller's arrays
Given = dict[Node, str]
Uses = Mapping[Node, Sequence[tuple[Node, int]]]


def op_of(node: Node | None) -> Operation:
    """`node`'s operation. A parameter, or no node, gives one of which nothing is true."""
    return (node and node.op) or _NO_OPERATION


class Names(dict[Node, str]):
    """`names[node]` is unique in the graph: a name that is used again gets a subscript."""

    def __init__(
        self, order: list[Node], constants: list[Node], uses: Uses, calls: Calls, inputs: Given
    ) -> None:
        self.given = _tensor_names(order, uses, calls)
        self.variables = {x for x, name in self.given.items() if name != calls.outputs.get(x)}
        firsts = _first_states(order, uses, self.given).items()
        # An argument of the model has a name, which is better than a layer's with a subscript.
        self.given |= {
            x: f"{self.given[y]}₀"
            for x, y in firsts
            if y in self.variables or x not in calls.inputs
        }
        self.given |= _constant_names(constants, uses, calls) | inputs
        self.sources = _rearranged([x for x in constants if x not in self.given and uses[x]], uses)
        for node, (variable, layout) in self.sources.items():
            self.given[node] = f"{layout.function}({variable})"
        self.invented: list[Node] = []
        self._root = order[0]
        letter = next((x for x in "vuwz" if x not in self.given.values()), "v′")  # for the nameless
        self.stems = {
            node: printable(str(self.given.get(node) or _default_name(node, uses, calls) or letter))
            for node in (*reversed(order), *constants)
        }
        # A layer's input is called x. If the layer was given `x[5:]`, the user would mistake x[0]
        # for an entry of their own x, so it becomes x′.
        held = {name: values_of(x) for name, x in source.held_arrays()[::-1]}
        for node in (x for x in constants if x not in self.given and self.stems[x] in held):
            is_theirs = node.op is ONE_HOT and np.array_equal(held[self.stems[node]], node.out)
            self.stems[node] += "′" * (not is_theirs)
        arguments = {self.stems[x]: x for x in reversed(calls.inputs | inputs)}
        repeats, turns = Counter(self.stems.values()), Counter[str]()
        for node, stem in self.stems.items():
            turns[stem] += 1
            is_bare = repeats[stem] == 1 or arguments.get(stem) is node
            self[node] = stem if is_bare else stem + subscript(turns[stem])

    def is_named(self, node: Node) -> bool:
        """Whether formulas should mention `node` by name, and not by how it was computed."""
        return node in self.given or not node.parents or node is self._root

    def invent(self, node: Node, stem: str) -> None:
        """Name a node that is not in the user's graph."""
        while stem in self.stems.values():
            stem += "′"
        self[node] = self.given[node] = self.stems[node] = stem
        self.invented.append(node)


def _tensor_names(order: Sequence[Node], uses: Uses, calls: Calls) -> dict[Node, str]:
    """Each node's `.name`, else the variable that holds or held it, else its path in a module."""
    variables = source.variable_names()
    assigned = {at: source.assigned_name(x) for at, x in {site(x): x for x in order}.items()}
    operations_at, pieces = defaultdict(set), defaultdict(list)
    for node in reversed(order):
        operations_at[site(node)].add(None if node.block else node.op)
        if op_of(node).unpacks or op_of(node).symbol == "[]":
            pieces[site(node), node.parents[0]].append(node)
    takers = [call.taker for call in calls.roots if call.taker]  # as in `mu, log_var = net(x)`
    returned = {k: name for x in takers for k, name in source.assigned_names(*x).items()}
    # `q, k, v = np.split(...)` makes its pieces in their order, one straight after the other.
    unpacked: dict[int, str] = {}
    for first, *others in pieces.values():
        if others and others[-1].serial == first.serial + len(others):
            serials = [x.serial for x in (first, *others)]
            unpacked |= source.assigned_names(first.code, first.offset, serials)

    def stored_as(node: Node) -> str | None:
        call, here = calls.owner.get(node), site(node)
        # A layer's result goes by its path, unless a variable outside all modules takes it.
        is_layer = call and (here in calls.sites or node in calls.outputs)
        if call and is_layer and not (call.is_built_in and call.lineage[0].results == [node]):
            return None
        # One call may record several nodes; only its last is what the statement stores.
        if not any(site(user) == here for user, _ in uses.get(node, ())):
            return assigned[here] or unpacked.get(node.serial)
        # `h = np.tanh(h)` in a loop stores each result. `p = np.pad(x, 1)` also repeats one
        # operation, once for each axis, but the half-padded array is not the user's `p`.
        is_composite = len(operations_at[here]) > 1 or None in operations_at[here]
        if is_composite or (op_of(node).selects and op_of(node).name not in _words(node)):
            return None
        return assigned[here]

    # Inside ag.grad, an argument's node does not point back at its tensor.
    held = source.held_arrays()[::-1]
    arguments = {own.serial: name for name, x in held if (own := node_of(x))}
    names = {}
    for node in order:
        key = id(node.tensor())
        variable = variables.get(key, "")
        name = node.name or (variable if variable.isidentifier() else returned.get(node.serial))
        name = name or stored_as(node) or calls.paths.get(key) or variable
        if name := name or calls.outputs.get(node) or arguments.get(node.serial):
            names[node] = node.name or name.removeprefix("self.")
    return names


def is_uniform(x: Array) -> bool:
    return not x.size or bool(np.all(x == x.flat[0]))


def is_spread(node: Node, uses: Uses) -> bool:
    """Whether a constant is one number many times over, where a formula can write that number."""
    users = (op_of(x) for x, _ in uses[node])
    return all(op.rearranges or op.elementwise for op in users) and is_uniform(node.out)


def _first_states(order: Sequence[Node], uses: Uses, given: Given) -> dict[Node, Node]:
    """Each plain array in a place where a later turn of a loop has some `h`. It is to be `h₀`."""
    later = {(site(x), x.op, at): y for x in order for at, y in enumerate(x.parents) if y in given}
    firsts = ((x, *uses[x][0]) for x in uses if x.op is CONSTANT and uses[x])
    found = ((x, _words(user), later.get((site(user), user.op, at))) for x, user, at in firsts)
    return {x: y for x, words, y in found if y and y.parents and given[y] in words}


def _constant_names(constants: Sequence[Node], uses: Uses, calls: Calls) -> dict[Node, str]:
    """The graph holds copies of constants, so they are recognised by their values."""
    held = {id(values_of(x)): name for name, x in source.held_arrays()[::-1]}
    pairs = (pair for call in calls.all for pair in call.given.items())
    names = {node: held[id(x)] for node, x in pairs if id(x) in held}
    constants = [x for x in constants if uses[x]]
    newest = constants[: -MAX_NAMED_CONSTANTS - 1 : -1]
    # A constant tensor hands the graph its array but not its name, so ask who holds the array.
    arrays = {id(user.inputs[at]): user.inputs[at] for x in newest for user, at in uses[x][:3]}
    holders = gc.get_referrers(*arrays.values()) if arrays else []
    named = {id(outline_of(x)): x.name for x in holders if type(x) is Tensor and x.name}
    candidates = _plain_variables()
    by_role: dict[object, str] = {}
    for number, node in enumerate(reversed(constants)):
        user, position = uses[node][0]
        role = site(user), user.op, position, node.out.shape
        keys = (id(x.inputs[at]) for x, at in uses[node][:3])
        name = next((named[key] for key in keys if key in named), names.get(node))
        if name is None and number < MAX_NAMED_CONSTANTS:
            name = _equal_variable(node.out, candidates[node.out.shape], user)
            if name and len(user.inputs) <= 2:
                by_role.setdefault(role, name)
        # A loop's variable still holds the last turn's array, which names the earlier ones.
        if name := name or by_role.get(role):
            names[node] = name
    return names


def _rearranged(constants: Sequence[Node], uses: Uses) -> dict[Node, tuple[str, Layout]]:
    """The constants that hold a variable's values in another layout, with that variable."""
    found: dict[Node, tuple[str, Layout]] = {}
    for shape, candidates in _plain_variables().items() if constants else ():
        for node in constants[-MAX_NAMED_CONSTANTS:]:
            for layout in layouts(node.out, shape) if node not in found else ():
                if name := _equal_variable(layout.undo(node.out), candidates, uses[node][0][0]):
                    found.setdefault(node, (name, layout))
    return found


def _plain_variables() -> dict[Shape, list[tuple[str, Array]]]:
    """The callers' arrays and untracked tensors, by shape."""
    candidates = defaultdict(list)
    for variable, x in source.held_arrays():
        if node_of(x) is None:
            candidates[x.shape].append((variable, values_of(x)))
    return candidates


def _equal_variable(x: Array, candidates: list[tuple[str, Array]], user: Node) -> str | None:
    equal = [name for name, array in candidates if np.array_equal(array, x, equal_nan=True)]
    if mentioned := [name for name in equal if name in _words(user)]:
        return mentioned[0]
    # Two arrays of zeros, or of ones, are equal by chance.
    return equal[0] if equal and not is_uniform(x) else None


def _words(node: Node) -> list[str]:
    return re.findall(r"\w+", source.source_line(node))


def _default_name(node: Node, uses: Uses, calls: Calls) -> str | None:
    if node.op is None:
        return "parameter" if node.code is None else "earlier"
    if node.op is not CONSTANT:
        return "t" if node.op is ONE_HOT else None
    if node in calls.inputs or not uses[node]:
        return calls.inputs.get(node, "input")
    user, position = uses[node][0]
    if is_steps_first(user, position):
        return "steps_first"
    if op_of(user).is_log_loss and node.out.dtype.kind == "i":
        return "labels"
    call = calls.owner.get(user)
    if call and isinstance(call.module, Recurrent) and is_uniform(node.out) and not user.block:
        return "h₀" if "@" in op_of(user).symbol else "constant"
    forward = op_of(user).forward
    if inspect.isfunction(forward) and position < forward.__code__.co_argcount:
        name = forward.__code__.co_varnames[position]
        if name in ("x", "t"):  # a layer's input, a loss's target
            return name
    return "constant" if call or is_spread(node, uses) else "input"
