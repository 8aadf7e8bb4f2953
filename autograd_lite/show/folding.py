"""Which nodes share a box: loops, modules and, in a graph that is still too large, long stretches.

A group is a run of consecutive operations, or leads only to its last, so boxes form no cycle.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ..core.graph import Node, by_serial
from ..nn import Module, Sequential
from .formulas import definition
from .naming import CONSTANT, op_of, site
from .reading import Reading

MAX_BOXES = 100
MAX_ARROWS = 250
MAX_ARROW_ROWS = 1500  # rows crossed by all arrows together, which is what makes layout slow
LOOP_FROM = 5  # repeats
INNER_LOOP_FROM = 12  # inside one call, where a few repeats are just how np.cov or a network works
STRETCHES = 10
LONGEST_LINE = 48  # characters of a formula that spells out several operations
Modules = bool | Module | type[Module] | Collection[Module | type[Module]]  # those to fold


@dataclass(eq=False)
class Box:
    """`nodes` are oldest first. `kind` is node, sources, line, loop, module or stretch."""

    kind: str
    nodes: list[Node]
    module: Module | None = None
    times: int = 0  # how often a loop ran
    states: list[Node] = field(default_factory=list)  # what each turn handed to the next
    parameters: list[Node] = field(default_factory=list)  # those that a module's box holds
    key: str = ""  # its id in the picture, once it is in a Layout


@dataclass
class Layout:
    """The boxes, oldest first, and for each arrow the (node, position) inputs that it feeds."""

    boxes: list[Box]
    arrows: dict[tuple[Box, Box], list[tuple[Node, int]]]

    def depths(self) -> dict[Box, int]:
        """How many boxes lie between each box and the result, by the longest way."""
        targets = defaultdict(list)
        for tail, head in self.arrows:
            targets[tail].append(head)
        depths: dict[Box, int] = {}
        for box in reversed(self.boxes):
            depths[box] = max((depths[head] + 1 for head in targets[box]), default=0)
        return depths

    def fits(self) -> bool:
        if len(self.boxes) > MAX_BOXES or len(self.arrows) > MAX_ARROWS:
            return False
        depths = self.depths()
        return sum(depths[tail] - depths[head] for tail, head in self.arrows) <= MAX_ARROW_ROWS


def arrange(
    reading: Reading, lines: bool, loops: bool, modules: Modules, keep: Sequence[Node]
) -> Layout:
    """Fold as asked, and further while the picture is too large. `keep` get boxes of their own."""
    made = [node for node in reversed(reading.order) if node.parents]  # by an operation
    asked = _module_boxes(made, _chooser(modules))
    if modules and modules is not True and not asked:
        raise ValueError(
            f"No call of {modules!r} is in this graph.\n"
            "Pass a Module that computed part of it, its class, or modules=True."
        )

    def attempts() -> Iterator[list[Box]]:
        groups = _with_loops(made, asked, LOOP_FROM) if loops else asked
        yield _with_lines(reading, made, groups) if lines else groups
        if loops:
            yield _with_lines(reading, made, groups)
            whole = _module_boxes(made, _chooser(True))
            for repeats in (LOOP_FROM, 2):
                yield _with_lines(reading, made, _with_loops(made, whole, repeats))
            size = max(1, -(-len(made) // STRETCHES))
            yield [Box("stretch", made[at : at + size]) for at in range(0, len(made), size)]

    for groups in attempts():
        if len(made) - sum(len(group.nodes) - 1 for group in groups) > MAX_BOXES:
            continue
        for crowd in (LOOP_FROM, 2) if loops else (len(reading.uses) + 1,):
            layout = _layout(reading, made, groups, crowd, keep)
            if layout.fits():
                return layout
    raise ValueError(
        f"Unfolded, this graph of {len(made):,} operations is too large to lay out: a picture "
        f"takes up to {MAX_BOXES} boxes and {MAX_ARROWS} arrows.\n"
        "Leave out loops=False, or draw a tensor from earlier in the computation."
    )


def _chooser(modules: Modules) -> Callable[[Module], bool]:
    if isinstance(modules, bool):
        return lambda module: modules
    wanted = list(modules) if isinstance(modules, list | tuple | set) else [modules]
    for one in wanted:
        if not isinstance(one, Module) and not (isinstance(one, type) and issubclass(one, Module)):
            raise TypeError(f"modules= takes True, or Modules and their classes, but got {one!r}.")
    return lambda module: any(
        isinstance(module, one) if isinstance(one, type) else module is one for one in wanted
    )


def _module_boxes(made: list[Node], chosen: Callable[[Module], bool]) -> list[Box]:
    """A box for each outermost call of a chosen module."""
    serials = [node.serial for node in made]
    boxes, end = [], len(made)
    while end:
        start = end - 1
        if block := made[start].block:
            module, began = block
            inside = made[bisect.bisect(serials, began) : end] if _may_match(module, chosen) else []
            # A Sequential's output is also its last layer's, and names only the Sequential. That
            # layer began with the first use of its parameters.
            while inside and not chosen(module):
                module = module.layers[-1]
                own = set(map(id, module.parameters()))
                uses_own = (any(p and id(p.tensor()) in own for p in x.parents) for x in inside)
                inside = inside[next((at for at, hit in enumerate(uses_own) if hit), -1) :]
            if inside:
                boxes.append(Box("module", inside, module))
                start = end - len(inside)
        end = start
    return boxes[::-1]


def _may_match(module: object, chosen: Callable[[Module], bool]) -> bool:
    while isinstance(module, Module) and not chosen(module):
        module = module.layers[-1] if isinstance(module, Sequential) and len(module) else None
    return isinstance(module, Module)


def _with_lines(reading: Reading, made: list[Node], groups: list[Box]) -> list[Box]:
    """`groups`, and a box for each named node with the unnamed ones that only lead to it."""
    taken = {node for group in groups for node in group.nodes}
    if len(made) - len(taken) > LONGEST_LINE * MAX_BOXES:  # no picture would come of it
        return groups
    boxes = []
    for last in reversed(made):
        nodes = [last] * (last not in taken)
        for node in nodes:
            for parent in filter(None, node.parents):
                is_free = parent not in taken and not reading.names.is_named(parent)
                if is_free and len(reading.uses[parent]) == 1 and len(nodes) < LONGEST_LINE:
                    formula = definition(reading, last, through={*nodes, parent})
                    nodes += [parent] * (len(formula) <= LONGEST_LINE)
        taken.update(nodes)
        if len(nodes) > 1:
            boxes.append(Box("line", sorted(nodes, key=by_serial)))
    return groups + boxes


def _origin(node: Node) -> tuple[object, ...]:
    """Equal for the nodes that one piece of code makes at each turn of a loop."""
    return *site(node), node.op


def _with_loops(made: list[Node], modules: list[Box], repeats: int) -> list[Box]:
    """`modules`, and a box for each run in which lines of code repeat; it takes in their calls."""
    inner = {node for box in modules for node in box.nodes[:-1]}
    starts = {box.nodes[-1]: len(box.nodes) - 1 for box in modules}
    places = defaultdict(list)
    for place, node in enumerate(made):
        if node not in inner and not op_of(node).unpacks:
            places[_origin(node)].append(place)
    kinds_at = Counter(kind[:2] for kind in places)
    within_call = INNER_LOOP_FROM if repeats == LOOP_FROM else repeats
    repeated = [
        at
        for kind, at in places.items()
        if len(at) >= (repeats if kinds_at[kind[:2]] == 1 else within_call)
    ]
    runs: list[tuple[int, int, list[list[int]]]] = []  # first place, last place, and the repeats
    for at in sorted(repeated):
        first, last, own = at[0] - starts.get(made[at[0]], 0), at[-1], [at]
        if runs and first <= runs[-1][1]:  # they overlap, so they are parts of one loop
            first, end, earlier = runs.pop()
            last, own = max(end, last), earlier + own
        runs.append((first, last, own))
    loops = [_loop(made, *run) for run in runs]
    taken = {node for loop in loops for node in loop.nodes}
    return loops + [box for box in modules if box.nodes[-1] not in taken]


def _loop(made: list[Node], first: int, last: int, repeated: list[list[int]]) -> Box:
    nodes = made[first : last + 1]
    counts = Counter(map(len, repeated))
    # An operation may come several times a turn, or miss a turn: the commonest count is the loop's.
    times = max(counts, key=lambda n: (counts[n], n - 1 in counts, -n))
    while divisors := [n for n in counts if n < times and times % n == 0 and n >= LOOP_FROM]:
        times = max(divisors)
    turns = [[made[place] for place in at] for at in repeated if len(at) == times]
    users = defaultdict(list)
    for node in nodes:
        for parent in node.parents:
            users[parent].append(node)
    last_turn = max(turn[-2].serial for turn in turns)

    def merit(turn: list[Node]) -> tuple[int, ...]:
        """Show a value that the next turn uses, such as an RNN's h, before a running total."""
        is_carried = any(user.serial > last_turn for user in users[turn[-2]])
        only_adds = all(_origin(user) == _origin(turn[0]) for user in users[turn[-2]])
        return is_carried, not only_adds, turn[-1].out.size, turn[-1].serial

    return Box("loop", nodes, times=times, states=max(turns, key=merit))


def _layout(
    reading: Reading, made: list[Node], groups: list[Box], crowd: int, keep: Sequence[Node]
) -> Layout:
    box_of = {node: group for group in groups for node in group.nodes}
    for node in made:
        if node not in box_of:
            box_of[node] = Box("node", [node])
    boxes = [box_of[node] for node in made if box_of[node].nodes[-1] is node]

    owned = {}
    for box in boxes:
        if box.module is not None:
            box.parameters = []
            owned[box] = set(map(id, box.module.parameters()))
    alike: dict[object, list[Node]] = defaultdict(list)  # leaves that may share a box
    for node in (*reversed(reading.order), *reading.constants.values()):
        if node.parents:
            continue
        uses = reading.uses.get(node, ())
        takers = {box_of[user] for user, _ in uses}
        if node in keep or not uses:
            alike[node].append(node)
        elif all(id(node.tensor()) in owned.get(box, ()) for box in takers):
            for box in takers:
                box.parameters.append(node)
        else:
            user, position = uses[0]
            role = (_origin(user), position * (len(user.inputs) < LOOP_FROM))
            alike[box_of[user], node.op is CONSTANT, role * (crowd > 2)].append(node)
    sources = []
    for nodes in alike.values():
        crowded = len(nodes) >= crowd
        sources += [Box("sources", nodes)] if crowded else [Box("node", [node]) for node in nodes]
    box_of |= {node: box for box in sources for node in box.nodes}

    arrows = defaultdict(list)
    for node in made:
        for position, operand in enumerate(reading.operands[node]):
            if operand in box_of and box_of[operand] is not box_of[node]:
                arrows[box_of[operand], box_of[node]].append((node, position))
    for number, box in enumerate(sources + boxes):
        box.key = f"box{number}"
    return Layout(sources + boxes, arrows)
