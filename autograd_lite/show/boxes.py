"""What a box says."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from .. import source
from ..core.graph import Array, Node
from ..core.standin import as_written
from ..core.table import OPERATIONS
from ..core.trees import leaves
from ..nn import Module, Sequential
from .calls import parameter_count, parameters_of, site
from .folding import Box, Layout
from .formulas import equation, index_text
from .markup import ALARM, FAINT, GRADIENT, HIGHLIGHT, INK, LOOKS, card, cell, table, text
from .naming import CONSTANT, op_of
from .notation import digits
from .panels import bar_chart, faults, is_small, norm, panel, summary
from .reading import Reading
from .trial import OUTPUT, OUTPUTS

MAX_LINES = 4
MAX_NAMES = 4
LONGEST_LINE = 64
COLUMNS = (200, 105)  # points, so that the boxes of a model line up


def shape_text(x: Array) -> str:
    return str(np.shape(x) or "scalar")


def shortened(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 1] + "…"


def role(reading: Reading, box: Box) -> str:
    """The key of the box's look."""
    node = box.nodes[-1]
    if not node.parents:
        return "input" if node.op is CONSTANT or node in reading.inputs else "parameter"
    if node is reading.root or (reading.root.op is OUTPUTS and node in reading.root.parents):
        return "result"
    return "step" if box.kind in ("node", "function") else "block"


def title(reading: Reading, box: Box) -> str:
    node = box.nodes[-1]
    if box.kind == "node":
        return reading.names[node] if node.op is OUTPUT else equation(reading, node, box.nodes)
    if box.kind == "function":
        return _functions(reading, box)
    if box.times:
        return f"loop ×{box.times}"
    if box.kind == "loop" or (box.kind == "stretch" and not box.calls):
        return f"{len(box.nodes):,} operations"
    if box.kind == "sources":
        stem, *others = {reading.names.stems[x] for x in box.nodes}
        ends = f"{reading.names[box.nodes[0]]} … {reading.names[node]}"
        return f"{ends if others else stem} ×{len(box.nodes)}"
    paths = dict.fromkeys(box.calls[at].path for at in (0, -1))
    return " … ".join(paths) + f" ×{len(box.states)}" * bool(box.states)


def _functions(reading: Reading, box: Box) -> str:
    """What the user's line calls, or else the operations that it comes to."""
    names: list[str] = []
    for place, group in itertools.groupby(box.nodes, site):
        first, *others = nodes = list(group)
        steps = [index_text(x) if op_of(x).symbol == "[]" else as_written(x)[0] for x in nodes]
        called = {source.function_name(first) or ""}
        if place in reading.calls.sites:  # a built-in module has no lines, but may hold a function
            held = leaves(vars(reading.calls.owner[first].module))
            called = {x.__name__ for x in held if isinstance(x, FunctionType)}
            called = set() if called & set(steps) else called - set(OPERATIONS)
        names += called if others and len(called) == 1 and all(called) else steps
    return "+" if len(box.nodes) == 1 and op_of(box.nodes[0]).symbol == "+" else _listed(names)


def _listed(names: Iterable[str]) -> str:
    first = list(dict.fromkeys(names))
    return ", ".join(first[:MAX_NAMES] + ["…"] * bool(first[MAX_NAMES:]))


def _kinds(reading: Reading, box: Box) -> str:
    """The modules' classes. A single layer gives its sizes too, and a Sequential its layers."""
    module, classes = box.calls[0].module, _listed(type(x.module).__name__ for x in box.calls)
    if box.turn:
        return _listed(_kinds(reading, x) if x.calls else title(reading, x) for x in box.turn)
    if isinstance(module, Sequential) and not box.calls[1:]:
        layers = Counter(getattr(x, "__name__", type(x).__name__) for x in module)
        return _listed(name + f" ×{n}" * (n > 1) for name, n in layers.items())
    return classes if box.calls[1:] or type(module).__repr__ is Module.__repr__ else repr(module)


def code_lines(box: Box) -> list[Node]:
    """A node from each of the user's lines that a box stands for."""
    inner = {x for y in box.calls if box.kind == "loop" and not y.is_built_in for x in y.nodes}
    sites = {site(node): node for node in box.nodes if node not in inner}
    return list({source.location(node): node for node in sites.values()}.values())


def shown_node(reading: Reading, box: Box) -> Node:
    """The node whose value stands for the box: a loop's last state, unless it ends the graph."""
    is_loop = box.kind == "loop" and box.states and box.nodes[-1] is not reading.root
    return box.states[-1] if is_loop else box.nodes[-1]


@dataclass
class BoxWriter:
    """Writes the labels of one picture."""

    reading: Reading
    gradients: dict[Node, Array]
    upright: bool  # whether a vector is written as a column
    layout: Layout
    values: bool
    is_on_page: bool  # where a matrix has its gradient under it, to fit a phone
    has_faults: bool = False  # in any box so far, which the legend then explains

    def label(self, box: Box, highlighted: bool) -> str:
        """The box as a Graphviz table. The page finds its parts by the box's key."""
        reading, node, key = self.reading, shown_node(self.reading, box), box.key
        heading, remark, rows = title(reading, box), shape_text(node.out), []
        is_plan = self.layout.opened is not None
        if box.kind == "sources":
            shapes = {shape_text(x.out) for x in box.nodes}
            remark = f"each {remark}" if len(shapes) == 1 else ""
        elif box.kind == "loop" or (box.kind == "stretch" and not box.calls):
            remark = source.place_of((code_lines(box) or box.nodes)[0], "")
            rows = self._contents(box)
            rows.append(text(f"{reading.names[node]}  {shape_text(node.out)}", bold=True))
        elif box.calls:
            rows = self._module(box) * bool(parameters_of(box.calls))
            remark = shortened(_kinds(reading, box)) + f"  {remark}" * (not rows)
        elif box.kind == "function" and (node in reading.names.variables or self._is_cited(box)):
            remark = f"{reading.names[node]}  {remark}"
        elif node.parents and not (is_plan or node in reading.names.given):
            remark = f"{(name := as_written(node)[0])}  " * (name not in heading) + remark
        if node is reading.root and reading.is_scalar if is_plan else box.kind != "sources":
            rows += [self._arrays(node, key)] * self.values
        elif not node.parents and node in self.gradients:
            rows.append(self._row("", self._norm(box.nodes, key)))

        look, frame = LOOKS[role(reading, box)], dict[str, object]()
        gradients = [self.gradients[x] for x in box.nodes + box.parameters if x in self.gradients]
        if gradients and not any(np.any(g) for g in gradients):
            frame = {"style": "dashed", "color": FAINT}
            look = look._replace(fill="#f3f4f6", ink=INK)
            note = text("dead: the gradient is all zero", FAINT, 11, bold=True)
            rows.append(_part(note, f"{key}-dead"))
        if highlighted:
            frame = {"border": 3, "color": HIGHLIGHT}
        if fault := self._first_fault(box, gradients):
            self.has_faults, frame = True, {"border": 3, "color": ALARM}
            is_seen = self.values and not (is_plan or box.nodes[1:])  # in red, in its array
            rows += [text(fault, ALARM, 11, bold=True)] * (not is_seen)
        return card(heading, remark, rows, look, 2 if is_plan else 4, **frame)

    def _is_cited(self, box: Box) -> bool:
        """Whether another box's formula calls this one's result by its name, or a page's may."""
        heads = (y for x, y in self.layout.arrows if x is box and y.kind == "node")
        words = (word for x in heads for word in re.findall(r"[\w.]+", title(self.reading, x)))
        return self.is_on_page or self.reading.names[box.nodes[-1]] in words

    def _first_fault(self, box: Box, gradients: list[Array]) -> str:
        reading = self.reading
        if nodes := [x for x in box.parameters + box.nodes if x in reading.broken]:
            if reading.broken.isdisjoint(reading.operands.get(nodes[0], ())):
                return f"{faults(nodes[0].out)}, first in {reading.names[nodes[0]]}"
            return faults(nodes[-1].out)
        is_broken = any(not math.isfinite(norm(g)) and faults(g) for g in gradients)
        return "a gradient is not finite" * is_broken

    def _arrays(self, node: Node, key: str) -> str:
        """The value, and under or beside it the gradient."""
        arrays = [("value", node.out)]
        if node in self.gradients and node is not self.reading.root:
            arrays.append(("grad", self.gradients[node]))
        parts = []
        for name, x in arrays:
            drawn = panel(x, name == "grad", self.upright)
            if name == "value" and node not in self.reading.broken:  # as with a mask's −∞
                drawn = drawn.replace(ALARM, FAINT)
            colour = GRADIENT if name == "grad" else FAINT
            parts.append((text(name, colour, 11), _part(drawn, f"{key}-{name}")))
        axes, is_written = np.ndim(node.out), is_small(node.out)
        is_column, is_wide = is_written and axes == 1, is_written and (axes < 2 or self.is_on_page)
        if not is_column if self.upright else is_wide:
            rows = [[cell(a, align="left", width=32), cell(b, cellpadding=1)] for a, b in parts]
            return table(rows)
        side = "right" if self.upright else "left"
        names = [cell(name, align=side, cellpadding=2) for name, _ in parts]
        panels = [cell(x, cellpadding=1, valign="top") for _, x in parts]
        for row in (names, panels) if len(parts) > 1 and side == "left" else ():
            row.insert(1, cell(width=8))
        return table([names, panels])

    def _contents(self, box: Box) -> list[str]:
        lines = []
        if box.kind == "loop":
            lines = list(filter(None, map(source.source_line, code_lines(box))))
            lines[MAX_LINES:] = ["…"] * bool(lines[MAX_LINES:])
        common = _listed(x for x, _ in Counter(as_written(x)[0] for x in box.nodes).most_common())
        rows = [[cell(text(shortened(line), size=13), align="left")] for line in lines]
        size = f"{len(box.nodes):,} operation{'s' * (len(box.nodes) > 1)}"
        rows.append([cell(text(f"{size}: {common}", FAINT, 11), align="left")])
        return [table(rows, cellpadding=1), *self._parameters(box)]

    def _module(self, box: Box) -> list[str]:
        reading, names, call = self.reading, self.reading.names, box.calls[-1]
        uses = (x for (_, head), uses in self.layout.arrows.items() if head is box for x in uses)
        given = (*box.calls[0].given, *(reading.operands[x][at] for x, at in uses))
        arrays = {x.serial: x.out for x in given if x and x not in box.parameters}
        passed = [arrays.get(x) if type(x) is int else x for x in box.calls[0].arguments.values()]
        before = _listed(shape_text(x) for x in (*passed, *arrays.values()) if x is not None)
        results = call.results if box.nodes[-1] in call.results else box.nodes[-1:]
        named = (f"{names[x]} " * (x in names.variables) + shape_text(x.out) for x in results)
        spread = "".join(summary(results[0].out, False)).partition(", ")[0] * self.values
        spread = _part(text(spread, FAINT, 11), f"{box.key}-value", "right")
        return [self._row(f"{before} → {_listed(named)}", spread), *self._parameters(box)]

    def _parameters(self, box: Box) -> list[str]:
        """Their number and gradient, and the gradient that passes each turn or block."""
        inside, names, rows = set(box.nodes), self.reading.names, []
        if parameters := parameters_of(box.calls):
            users = {user for node in box.parameters for user, _ in self.reading.uses[node]}
            is_shared = len({x.path for x in box.calls}) < len(box.calls) or not users <= inside
            owners = f"{_listed(x.path for x in box.calls)}: " * (box.kind == "loop")
            lead = owners + parameter_count(parameters) + ", shared" * is_shared
            rows.append(self._row(lead, self._norm(box.parameters, box.key)))
        if box.states[2:] and any(node in self.gradients for node in box.states):
            norms = [norm(self.gradients.get(node, 0)) for node in box.states]
            state = names.stems[box.states[-1]] if box.states[-1] in names.given else "the state"
            when, ends = "after each block", ("first", "last")
            if box.kind == "loop":
                when, ends = f"of {state} at each step", ("step 1", f"step {len(norms):,}")
            heading = text(f"norm of the gradient {when} (log scale)", GRADIENT, 11)
            chart = table(
                [[cell(heading, align="left", cellpadding=2)], [cell(bar_chart(norms, *ends))]]
            )
            rows.append(_part(chart, f"{box.key}-chart"))
        return rows

    def _norm(self, nodes: list[Node], key: str) -> str:
        norms = [norm(self.gradients[node]) for node in nodes if node in self.gradients]
        joint = text(f"grad norm {digits(norm(norms), 3)}", GRADIENT, 11)
        return _part(joint, f"{key}-norm", "right") * bool(norms)

    def _row(self, words: str, number: str) -> str:
        """Side by side, and as wide as in other boxes, unless the picture runs to the right."""
        left, right = (0, 0) if self.upright or not words else COLUMNS
        cells = [cell(text(words, size=11), align="left", width=left), cell(number, width=right)]
        return table([[x] for x in cells] if self.upright else [[*cells, cell(width=2)]])


def _part(content: str, key: str, side: str = "left") -> str:
    """`content` in an SVG group of its own, which Graphviz makes only for what has a target."""
    return table([[cell(content, align=side)]], id=key, tooltip=" ", target="_self")
