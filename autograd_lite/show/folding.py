"""Which nodes share a box: modules, equal blocks, loops, lines and, at a pinch, long stretches.

A group is a run of consecutive operations, or leads only to its last, so boxes form no cycle.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from .. import source
from ..core.graph import Array, Node, by_serial, history
from ..core.trees import leaves
from ..nn import Module, Sequential
from ..nn.recurrent import Recurrent
from .calls import Call, parameters_of, site
from .formulas import definition
from .naming import CONSTANT, op_of
from .reading import Reading
from .trial import OUTPUTS

MAX_BOXES = 100
MAX_ARROWS = 250
MAX_ARROW_ROWS = 1500  # rows crossed by all arrows together, which is what makes layout slow
FEW_OPERATIONS = 20  # a model of no more is shown operation by operation
FEW_BOXES = 20  # which are taken to fit a slide, if there is no Graphviz to measure them
LOOP_FROM = 5  # repeats
INNER_LOOP_FROM = 12  # inside one call, where a few repeats are just how np.cov or a network works
STRETCHES = (16, 10, 5, 2)
LONGEST_PERIOD = 8  # boxes in a pattern that repeats
LONGEST_LINE = 48  # characters of a formula that spells out several operations
Modules = bool | Module | type[Module] | Collection[Module | type[Module]]  # those to fold
Opened = frozenset[str] | None  # the paths that a model's plan shows the inside of; None if no plan
Keep = Collection[Node]  # parameters that get boxes of their own


@dataclass(eq=False)
class Box:
    """`nodes` are oldest first. `kind` is node (a formula), sources, function (what lies between
    modules), module, repeat (equal blocks), loop or stretch."""

    kind: str
    nodes: list[Node]
    calls: list[Call] = field(default_factory=list)  # the closed modules that it stands for
    states: list[Node] = field(default_factory=list)  # what each turn or equal block hands on
    times: int = 0  # a loop's turns; 0 if its operations repeat without turns, as in `ag.hessian`
    parameters: list[Node] = field(default_factory=list)  # those that its modules hold
    turn: list[Box] = field(default_factory=list)  # the first of the repeats that it stands for
    frame: Call | None = None  # the opened module that it lies in
    guesses: set[Node] = field(default_factory=set)  # inputs that seem to reach it, unrecorded
    key: str = ""  # its id in the picture, once it is in a Layout


@dataclass
class Layout:
    """The boxes, oldest first, and for each arrow the (node, position) inputs that it feeds."""

    boxes: list[Box]
    arrows: dict[tuple[Box, Box], list[tuple[Node, int]]]
    opened: Opened
    closed: dict[Node, Call]  # the nodes of the modules that hide several operations

    def depths(self) -> dict[Box, int]:
        """How many boxes lie between each box and the result, by the longest way."""
        depths = dict.fromkeys(self.boxes, 0)
        for tail, head in reversed(self.arrows):  # which are in the order of their tails
            depths[tail] = max(depths[tail], depths[head] + 1)
        return depths

    def fits(self) -> bool:
        """Whether Graphviz can lay it out in good time."""
        if len(self.boxes) > MAX_BOXES or len(self.arrows) > MAX_ARROWS:
            return False
        depths = self.depths()
        return sum(depths[tail] - depths[head] for tail, head in self.arrows) <= MAX_ARROW_ROWS


def layouts(
    reading: Reading, lines: bool, loops: bool, modules: Modules, depth: int | None, keep: Keep
) -> Iterator[Layout]:
    """The layout that was asked for, and then ever smaller ones."""
    calls, repeats = reading.calls, LOOP_FROM * loops
    is_loop = [len(getattr(x.module, "cells", ())) for x in calls.all] == [1]  # as a bare RNN is
    if depth is not None:
        layout, opened = arrange(reading, (), keep, repeats), set[str]()
        # Of equal blocks, the first opens.
        for level in sorted({len(x.lineage) for x in calls.all})[:depth]:
            firsts = {x.path for box in layout.boxes for y in box.turn or [box] for x in y.calls}
            opened |= firsts & calls.down_to(level) - calls.down_to(level - 1)
            layout = arrange(reading, opened, keep, repeats)
        yield layout
    elif modules or not (loops and calls.all) or is_loop or len(reading.made) <= FEW_OPERATIONS:
        groups = _with_loops(reading, _chosen(reading, modules), repeats)
        for joined in (lines, True)[: 1 + (loops and not (lines or calls.all))]:
            yield _layout(reading, _filled(reading, groups, joined), keep, repeats or math.inf)
    if not loops:
        return
    opened = calls.down_to(int(depth != 0))
    # If there is room, show the inside of the first block of the class that does most work.
    blocks = [x for x in calls.all if x.path not in opened and x.children[1:] and depth is None]
    sizes = Counter(type(x.module) for x in blocks for _ in x.nodes)
    if blocks := [x for x in blocks if not isinstance(x.module, Sequential | Recurrent)]:
        block = max(blocks, key=lambda x: sizes[type(x.module)])
        yield arrange(reading, opened | {x.path for x in block.lineage}, keep)
    # A Sequential that is only a row of blocks opens, so that each block's gradient shows.
    rows = {x.path for x in calls.all if depth is None and _is_row(x)}
    yield from [arrange(reading, opened | rows, keep)] if rows else ()
    yield arrange(reading, opened, keep)
    yield (layout := arrange(reading, opened, keep, 2))
    boxes = [box for box in layout.boxes if box.nodes[-1].parents]
    for size in (-(-len(boxes) // count) for count in STRETCHES if count < len(boxes)):
        merged = [_merged("stretch", boxes[at : at + size]) for at in range(0, len(boxes), size)]
        yield _layout(reading, merged, keep, 2, layout.opened)


def _is_row(call: Call) -> bool:
    kinds = {type(x.module) if x.children else None for x in call.children}
    return isinstance(call.module, Sequential) and len(kinds) == 1 and None not in kinds


def arrange(
    reading: Reading, opened: Collection[str], keep: Keep = (), repeats: int = LOOP_FROM
) -> Layout:
    """A model's plan, in which the modules with these paths show what is inside them.

    The paths are those of `reading.calls.all`. A module opens only if those around it do. Code that
    ran `repeats` times is a loop; with 0, neither loops nor equal blocks fold.
    """
    calls = reading.calls
    closed = [x for x in calls.all if [y for y in x.lineage if y.path not in opened] == [x]]
    boxes = _filled(reading, _with_loops(reading, closed, repeats), True, is_plan=True)
    for box in boxes:
        first, last = (getattr(calls.owner.get(box.nodes[at]), "lineage", []) for at in (0, -1))
        for call in itertools.takewhile(lambda x: x.path in opened, first):
            box.frame = call if call in last else box.frame
    boxes = _with_repeats(reading, boxes) if repeats and calls.all else boxes
    return _layout(reading, boxes, keep, repeats or LOOP_FROM, frozenset(opened))


def _chosen(reading: Reading, modules: Modules) -> list[Call]:
    """The outermost calls of the modules that the user has named."""
    if isinstance(modules, bool):
        return reading.calls.roots * modules
    wanted = list(modules) if isinstance(modules, list | tuple | set) else [modules]
    for one in wanted:
        if not isinstance(one, Module) and not (isinstance(one, type) and issubclass(one, Module)):
            raise TypeError(f"modules= takes True, or Modules and their classes, but got {one!r}.")
    classes, ids = tuple(x for x in wanted if isinstance(x, type)), set(map(id, wanted))
    found = {x for x in reading.calls.all if isinstance(x.module, classes) or id(x.module) in ids}
    if wanted and not found:
        raise ValueError(
            f"No call of {modules!r} is in this graph.\n"
            "Pass a Module that computed part of it, its class, or modules=True."
        )
    return [x for x in reading.calls.all if found & {*x.lineage} == {x}]


def _merged(kind: str, boxes: list[Box]) -> Box:
    nodes = sorted((node for box in boxes for node in box.nodes), key=by_serial)
    calls, frames = [call for box in boxes for call in box.calls], {box.frame for box in boxes}
    merged = Box(kind, nodes, calls, frame=None if len(frames) > 1 else frames.pop())
    return merged if boxes[1:] else boxes[0]


def _filled(reading: Reading, groups: list[Box], joined: bool, is_plan: bool = False) -> list[Box]:
    """`groups` and boxes for the other nodes, oldest first. If `joined`, a formula takes in the
    unnamed nodes that only lead to it. In a plan, so does a line that works between modules."""
    box_of, calls = {node: box for box in groups for node in box.nodes}, reading.calls
    joined = joined and len(reading.made) - len(box_of) <= LONGEST_LINE * MAX_BOXES  # else hopeless
    for node in (x for x in reversed(reading.made) if x not in box_of and x.op is not OUTPUTS):
        owner, users = calls.owner.get(node), [user for user, _ in reading.uses[node]]
        kind = "function" if is_plan and owner and owner.children else "node"
        box, *others = {box_of.get(user) for user in users} or {None}
        is_near = box and not others and box.kind == kind and calls.owner.get(users[0]) is owner
        if not (joined and box and is_near):
            joins = False
        elif kind == "function":  # a built-in layer is all one line, so there a product ends a box
            is_end = "@" in op_of(node).symbol and site(node) in calls.sites
            joins = source.location(node) == source.location(users[0]) and not is_end
        else:
            is_free = not (users[1:] or reading.names.is_named(node) or box.nodes[LONGEST_LINE:])
            through = {node, *box.nodes}
            joins = is_free and len(definition(reading, box.nodes[-1], through)) <= LONGEST_LINE
        box_of[node] = box if box and joins else Box(kind, [])
        box_of[node].nodes.insert(0, node)
    return sorted(set(box_of.values()), key=lambda box: box.nodes[-1].serial)


def _with_repeats(reading: Reading, boxes: list[Box]) -> list[Box]:
    """`boxes`, with one in place of equal blocks that follow each other or lie side by side."""
    forms, folded, at = list(map(_form, boxes)), [], 0
    while at < len(boxes):
        found, end = boxes[at], at + 1
        for period in range(1, LONGEST_PERIOD + 1) if found.kind == "module" else ():
            stop = at + period
            while forms[stop : stop + period] == forms[at : at + period] != []:
                stop += period
            turns = [_merged("", boxes[k : k + period]) for k in range(at, stop, period)]
            if turns[1:] and _are_in_line(reading, turns):
                found, end = _merged("repeat", turns), stop
                found.states, found.turn = [x.nodes[-1] for x in turns], boxes[at : at + period]
                break
        folded.append(found)
        at = end
    return folded


def _form(box: Box) -> object:
    """Equal for boxes that do the same to arrays of the same shapes."""
    with np.printoptions(threshold=0, edgeitems=0):  # so that a mask's entries do not count
        steps = [(x.op, x.out.shape, repr(x.settings)) for x in box.nodes]
    return box.frame, [type(call.module) for call in box.calls], steps


def _are_in_line(reading: Reading, turns: list[Box]) -> bool:
    """Whether one box for `turns` hides no connection, and is worth having."""
    turn_of = {node: number for number, turn in enumerate(turns) for node in turn.nodes}
    links = {(k, turn_of.get(user)) for x, k in turn_of.items() for user, _ in reading.uses[x]}
    links -= {(k, k) for k in range(len(turns))} | {(len(turns) - 1, None)}
    if links == {(k, k + 1) for k in range(len(turns) - 1)}:
        return len(turns) > 2 or any(call.children for call in turns[0].calls)
    return len(turns) > 3 and all(head is None for _, head in links)


def _origin(node: Node) -> tuple[object, ...]:
    """Equal for the nodes that one piece of code makes at each turn of a loop."""
    return *site(node), node.op


def _with_loops(reading: Reading, closed: list[Call], repeats: int) -> list[Box]:
    """A box for each run in which lines of code repeat, and for each other `closed` call."""
    made, calls = reading.made, reading.calls
    inner = {node for call in closed for node in call.nodes[:-1]}
    starts = {call.nodes[-1]: len(call.nodes) - 1 for call in closed}
    places = defaultdict(list)
    for place, node in enumerate(made if repeats else ()):
        if node not in inner and not op_of(node).unpacks:
            places[*_origin(node), getattr(calls.owner.get(node), "path", "")].append(place)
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
    boxes, counts = [], Counter(call.path for call in calls.all)
    # `scan` copies the state and picks a row before the first turn, as it does between turns.
    moves = {x for x in made if op_of(x).rearranges and x not in inner and x not in starts}
    for first, last, own in runs:
        sites = {site(x) for x in made[first : last + 2]} - calls.sites
        while first and made[first - 1] in moves and site(made[first - 1]) in sites:
            first -= 1
        loop = _loop(made, first, last, own, any(kinds_at[site(made[at[0]])] == 1 for at in own))
        if not loop.times and moves.issuperset(loop.nodes):
            continue  # as vmap's transposes of weights, which the next run takes in
        moves -= (nodes := set(loop.nodes))
        # `for layer in self.layers` is a way to write a network down, and no loop in it.
        if not any(counts[x.path] == 1 and set(x.nodes) < nodes for x in calls.all):
            loop.calls = [call for call in closed if call.nodes[-1] in nodes]
            closed = [call for call in closed if call.nodes[-1] not in nodes]
            # Under vmap, a module's work on its parameters alone comes ahead of all the turns.
            loop.nodes = sorted(nodes.union(*(x.nodes for x in loop.calls)), key=by_serial)
            boxes.append(loop)
    return boxes + [Box("module", call.nodes, [call]) for call in closed]


def _loop(made: list[Node], first: int, last: int, repeated: list[list[int]], is_own: bool) -> Box:
    """The box for a run of repeats. `is_own` if it is surely the user's code that ran again."""
    nodes = made[first : last + 1]
    # Code that joins in late, as after a warm-up, does not tell how many turns there were.
    counts = Counter(len(at) for at in repeated if 4 * (at[0] - repeated[0][0]) <= at[-1] - at[0])
    # An operation may come several times a turn, or miss a turn: the commonest count is the loop's.
    times = max(counts, key=lambda n: (counts[n], n - 1 in counts, -n))
    while divisors := [n for n in counts if n < times and times % n == 0 and n >= LOOP_FROM]:
        times = max(divisors)
    period = _period(beats := next(at for at in repeated if len(at) == times))
    times //= period or 1
    lasts = (at[len(at) // times - 1 :: len(at) // times] for at in repeated if not len(at) % times)
    turns = [[made[place] for place in at] for at in lasts]
    users = defaultdict(list)
    for node in nodes:
        for parent in node.parents:
            users[parent].append(node)
    last_turn = max(turn[-2].serial for turn in turns)

    def merit(turn: list[Node]) -> tuple[int, ...]:
        """Show a value that the next turn uses, such as an RNN's h, before a running total."""
        is_handed_on = any(user.serial > last_turn for user in users[turn[-2]])
        only_adds = all(_origin(user) == _origin(turn[0]) for user in users[turn[-2]])
        return is_handed_on, not only_adds, turn[-1].out.size, turn[-1].serial

    states = next(filter(_is_carried, sorted(turns, key=merit, reverse=True)), [])
    # The rules that `ag.hessian` runs repeat too, but not evenly, or only in a part of the run.
    is_even = (period or states) and 2 * (beats[-1] - beats[0]) >= last - first
    is_loop = is_even and times >= LOOP_FROM and (is_own or repeated[1:])
    return Box("loop", nodes, states=states, times=times) if is_loop else Box("loop", nodes)


def _period(places: list[int]) -> int:
    """How often an operation comes in a turn of the outermost loop, by the gaps between its
    places; 0 if they follow no pattern. The first turns and the last are often unlike the rest."""
    gaps = np.diff(places).tolist()[len(places) // 3 : -1]
    sizes = range(1, max(len(places) // LOOP_FROM, 1) + 1)
    return next((n for n in sizes if not len(places) % n and gaps[n:] == gaps[:-n]), 0)


def _is_carried(values: list[Node]) -> bool:
    """Whether each is computed from the one before it."""
    return all(old in history(new, old.serial) for old, new in itertools.pairwise(values))


def _feeds(reading: Reading, box_of: dict[Node, Box]) -> dict[Node, list[Box]]:
    """The boxes that each parameter and constant goes into, for those that are to be seen.

    NumPy's work on a plain array is not recorded, so the graph may hold only what a module made of
    its argument: the padded image, say. The arrow then comes from the argument itself.
    """
    calls, feeds = reading.calls, {x: list[Box]() for x in reading.order if not x.parents}
    arguments = {x: y for call in calls.roots for x, y in call.given.items()}
    for x in (*feeds, *reading.constants.values()):
        for user, _ in () if x not in arguments and reading.is_filler(x) else reading.uses[x]:
            is_outside = x.op is not CONSTANT or x in arguments or user not in calls.owner
            if is_outside or box_of[user].kind == "node":
                feeds.setdefault(x, []).append(box_of[user])
    for call in reversed(calls.all):
        inside, first = {box_of[node] for node in call.nodes}, call.nodes[0]
        for own, array in call.given.items():
            views = (x for x in call.lineage[0].given if np.may_share_memory(array, arguments[x]))
            given = own if own in arguments else next(views, None)
            if given is None or not inside.isdisjoint(feeds.setdefault(given, [])):
                continue
            free = (y for y in call.nodes if calls.owner[y] is call or not calls.owner[y].given)
            users = [y for y in free if any(_holds(z, own.out) for z in leaves(y.settings))]
            starts = len(call.arguments) <= 1 and reading.starts_plain(call)
            sure = users or [first] * (starts or len(inside) == 1)
            for head in (box_of[y] for y in sure or _suspects(reading, call, array, arguments)):
                feeds[given].append(head)
                head.guesses |= set() if sure else {given}
            made = reading.operands[first][0]
            if starts and not users and made and made.op is CONSTANT and made not in arguments:
                feeds.pop(made, None)
    return feeds


def _suspects(reading: Reading, call: Call, given: Array, known: Collection[Node]) -> list[Node]:
    """Where `call` uses a plain array that it has made, perhaps of `given`. Else its end."""
    made = (x for x in reading.constants.values() if not (x in known or reading.is_filler(x)))
    own = [(x, y) for x in made for y, _ in reading.uses[x] if reading.calls.owner.get(y) is call]
    handed = [(x, y.nodes[0]) for y in call.children for x in y.given if x not in known]
    # An array with the shape of another argument is more likely made of that one.
    theirs = {x.shape for x in call.given.values()} - {given.shape}
    rows = {given.shape[:k] + given.shape[k + 1 :] for k in range(given.ndim)}  # as a loop takes
    heads = [y for x, y in handed if x.out.shape not in theirs]
    return heads + [y for x, y in own if x.out.shape in rows or not heads] or call.nodes[-1:]


def _holds(setting: object, x: Array) -> bool:
    """Whether a setting, such as an index or a mask, is `x`."""
    return isinstance(setting, np.ndarray) and np.array_equal(setting.ravel(), x.ravel())


def _layout(
    reading: Reading, boxes: list[Box], keep: Keep, crowd: float, opened: Opened = None
) -> Layout:
    box_of = {node: box for box in boxes for node in box.nodes}
    owned = {box: set(map(id, parameters_of(box.calls))) for box in boxes}
    for box in boxes:
        box.parameters = []
    feeds = _feeds(reading, box_of)
    alike: dict[object, list[Node]] = defaultdict(list)  # leaves that may share a box
    for node in sorted(feeds, key=lambda x: (x.op is CONSTANT, x.serial)):
        takers = dict.fromkeys(feeds[node])
        owners = [box for box in takers if id(node.tensor()) in owned[box]]
        for box in owners:
            box.parameters.append(node)
        if node in keep or node is reading.root:
            alike[node].append(node)
        elif len(owners) < max(len(takers), 1):
            uses = reading.uses[node][: crowd > 2]
            role = [(_origin(user), at * (len(user.inputs) < LOOP_FROM)) for user, at in uses]
            is_input = node.op is CONSTANT or node in reading.inputs
            alike[*feeds[node][:1], is_input, *role].append(node)
    sources = []
    for nodes in alike.values():
        crowded = len(nodes) >= crowd
        sources += [Box("sources", nodes)] if crowded else [Box("node", [node]) for node in nodes]

    arrows: dict[tuple[Box, Box], list[tuple[Node, int]]] = {}
    for tail in sources + boxes:
        uses = [use for node in tail.nodes for use in reading.uses[node] if use[0] in box_of]
        fed = [head for node in tail.nodes for head in feeds.get(node, ())]
        arrows |= {(tail, x): [] for x in fed or (box_of[y] for y, _ in uses) if x is not tail}
        for use in uses:
            arrows.get((tail, box_of[use[0]]), []).append(use)
        if tail.nodes[0].op is None and tail.nodes[0] not in reading.inputs:
            frames = {head.frame for head in fed}
            tail.frame = frames.pop() if len(frames) == 1 else None  # in the module that uses it
    for number, box in enumerate(sources + boxes):
        box.key = f"box{number}"
    closed = {x: call for box in boxes for call in box.calls if call.nodes[1:] for x in call.nodes}
    return Layout(sources + boxes, arrows, opened, closed)
