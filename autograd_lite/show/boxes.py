"""What a box says."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .. import source
from ..core.graph import Array, Node
from .folding import Box
from .formulas import equation, mention
from .markup import ALARM, FAINT, GRADIENT, HIGHLIGHT, INK, LOOKS, card, cell, table, text
from .naming import CONSTANT, site
from .notation import digits
from .panels import bar_chart, faults, is_small, norm, panel
from .reading import Reading

MAX_LINES = 4
LONGEST_LINE = 64


def shape_text(x: Array) -> str:
    return str(np.shape(x) or "scalar")


def shortened(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 1] + "…"


def role(reading: Reading, box: Box) -> str:
    """The key of the box's look."""
    node = box.nodes[-1]
    if not node.parents:
        return "input" if node.op is CONSTANT else "parameter"
    if node is reading.root:
        return "result"
    return "step" if box.kind in ("node", "line") else "block"


def title(reading: Reading, box: Box) -> str:
    node = box.nodes[-1]
    if box.kind == "node":
        return equation(reading, node)
    if box.kind == "line":
        return equation(reading, node, through=box.nodes)
    if box.kind == "loop":
        return f"loop ×{box.times}"
    if box.kind == "stretch":
        return f"{len(box.nodes):,} operations"
    if box.kind == "sources":
        stems = {reading.names.stems[x] for x in box.nodes}
        if len(stems) == 1:
            return f"{stems.pop()} ×{len(box.nodes)}"
        return f"{reading.names[box.nodes[0]]} … {reading.names[node]} ×{len(box.nodes)}"
    inside = set(box.nodes) | set(box.parameters)
    operands = (x for own in box.nodes for x in reading.operands[own] if x and x not in inside)
    arguments = [mention(reading, x) for x in list(dict.fromkeys(operands))[:4]]
    arguments[3:] = ["…"] * len(arguments[3:])
    return f"{reading.names[node]} = {type(box.module).__name__}({', '.join(arguments)})"


def code_lines(box: Box) -> list[Node]:
    """A node from each of the user's lines that a box stands for."""
    sites = {site(node): node for node in box.nodes}
    return list({source.location(node): node for node in sites.values()}.values())


def shown_node(reading: Reading, box: Box) -> Node:
    """The node whose value stands for the box: a loop's last state, unless it ends the graph."""
    return box.states[-1] if box.states and box.nodes[-1] is not reading.root else box.nodes[-1]


@dataclass
class BoxWriter:
    """Writes the labels of one picture."""

    reading: Reading
    gradients: dict[Node, Array]
    upright: bool  # whether a vector is written as a column
    has_faults: bool = False  # in any box so far, which the legend then explains

    def label(self, box: Box, highlighted: bool) -> str:
        """The box as a Graphviz table. The page finds its parts by the box's key."""
        reading, node, key = self.reading, shown_node(self.reading, box), box.key
        remark, rows = shape_text(node.out), []
        if box.kind == "sources":
            shapes = {shape_text(x.out) for x in box.nodes}
            remark = f"each {remark}" if len(shapes) == 1 else ""
            rows += self._joint_gradient(box.nodes, "", key)
        elif box.kind in ("node", "line"):
            if node.op and node.parents and node.op.name not in title(reading, box):
                remark = f"{node.op.name}  {remark}" if node not in reading.names.given else remark
            rows.append(self._arrays(node, key))
        else:
            rows += self._contents(box)
            if box.kind != "module":
                remark = source.place_of(box.nodes[0], "")
                rows.append(text(f"{reading.names[node]}  {shape_text(node.out)}", bold=True))
            rows.append(self._arrays(node, key))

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
            rows += [text(fault, ALARM, 11, bold=True)] * (box.kind != "node")
        return card(title(reading, box), remark, rows, look, **frame)

    def _first_fault(self, box: Box, gradients: list[Array]) -> str:
        for node in box.nodes:
            if not math.isfinite(norm(node.out)) and faults(node.out):
                return f"{faults(node.out)}, first in {self.reading.names[node]}"
        is_broken = any(not math.isfinite(norm(g)) and faults(g) for g in gradients)
        return "a gradient is not finite" * is_broken

    def _arrays(self, node: Node, key: str) -> str:
        """The value, and under or beside it the gradient."""
        arrays = [("value", node.out)]
        if node in self.gradients and node is not self.reading.root:
            arrays.append(("grad", self.gradients[node]))
        parts = [
            (
                text(name, GRADIENT if name == "grad" else FAINT, 10),
                _part(panel(x, name == "grad", self.upright), f"{key}-{name}"),
            )
            for name, x in arrays
        ]
        is_wide = np.ndim(node.out) < (1 if self.upright else 2) and is_small(node.out)
        is_tall = np.ndim(node.out) > 1 and self.upright
        if is_wide or is_tall or (self.upright and not is_small(node.out)):
            rows = [
                [cell(name, align="left", width=32), cell(x, cellpadding=1)] for name, x in parts
            ]
            return table(rows)
        side = "right" if is_small(node.out) and np.ndim(node.out) < 2 else "left"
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
        counts = Counter(node.op.name for node in box.nodes if node.op)
        common = ", ".join(name for name, _ in counts.most_common(5)) + ", …" * (len(counts) > 5)
        rows = [[cell(text(shortened(line), size=13), align="left")] for line in lines]
        size = f"{len(box.nodes):,} operation{'s' * (len(box.nodes) > 1)}"
        rows.append([cell(text(f"{size}: {common}", FAINT, 10), align="left")])
        parts = [table(rows, cellpadding=1)]
        if box.parameters:
            count = sum(node.out.size for node in box.parameters)
            parts += self._joint_gradient(box.parameters, f"{count:,} parameters", box.key)
        if box.states and any(node in self.gradients for node in box.states):
            norms = [norm(self.gradients.get(node, 0)) for node in box.states]
            stem = self.reading.names.stems[box.states[-1]]
            heading = text(f"norm of the gradient of {stem} at each step (log scale)", GRADIENT, 10)
            chart = table([[cell(heading, align="left", cellpadding=2)], [cell(bar_chart(norms))]])
            parts.append(_part(chart, f"{box.key}-chart"))
        return parts

    def _joint_gradient(self, nodes: list[Node], lead: str, key: str) -> list[str]:
        cells = [cell(text(lead, size=11), align="left"), cell(width=8)] * bool(lead)
        if norms := [norm(self.gradients[node]) for node in nodes if node in self.gradients]:
            joint = text(f"grad norm {digits(norm(norms), 3)}", GRADIENT, 11)
            cells.append(cell(_part(joint, f"{key}-norm"), align="left"))
        return [table([cells])] if cells else []


def _part(content: str, key: str) -> str:
    """`content` in an SVG group of its own, which Graphviz makes only for what has a target."""
    return table([[cell(content, align="left")]], id=key, tooltip=" ", target="_self")
