"""The DOT text for a recorded graph."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from ..core.graph import Array, Node
from .boxes import BoxWriter, role
from .calls import parameters_of
from .folding import Layout
from .formulas import rule_formula
from .markup import ALARM, ARROW, GRADIENT, HIGHLIGHT, LOOKS, cell, digraph, legend, table, text
from .notation import digits
from .reading import Reading, share_of

FRAME = {"style": "rounded", "bgcolor": "#f5f6ff", "color": "#a5b4fc", "labeljust": "l"}


def graph_source(
    reading: Reading,
    layout: Layout,
    gradients: dict[Node, Array],
    marked: set[Node],
    derivatives: bool,
    direction: str,
    values: bool = True,
    narrow: bool = False,
) -> str:
    gap = "0.3" if direction == "TB" else "0.35"
    dot = digraph(rankdir=direction, ranksep=gap, nodesep="0.35", nslimit="20", mclimit="0.5")
    writer = BoxWriter(reading, gradients, direction == "LR", layout, values, narrow)
    depths = layout.depths()
    for box in layout.boxes:
        label = writer.label(box, highlighted=not marked.isdisjoint(box.nodes))
        with ExitStack() as frames:
            graph = dot
            for call in box.frame.lineage[len(reading.calls.roots) == 1 :] if box.frame else ():
                name = f"cluster{reading.calls.all.index(call)}"
                graph = frames.enter_context(graph.subgraph(name=name, graph_attr=FRAME))
                lines = [text(call.path, bold=True), text(type(call.module).__name__, size=10)]
                graph.attr(label=f"<{table([[cell(x, align='left')] for x in lines])}>")
            graph.node(box.key, label, id=box.key, group="trunk" if box.nodes[-1].parents else None)

    for (tail, head), uses in layout.arrows.items():
        style = {"id": f"{tail.key}-{head.key}", "penwidth": "1.3"}
        if layout.opened is not None and tail.nodes[-1].parents and depths[tail] > depths[head] + 1:
            style["weight"] = "0"  # a skip connection bends, so that the boxes stay in line
        if any(user.parents[position] in marked for user, position in uses):
            style |= {"color": HIGHLIGHT, "penwidth": "3"}
        tracked = [(user, position) for user, position in uses if user.parents[position]]
        if derivatives and tracked and head.kind == "node" and not head.nodes[1:]:
            lines = [_derivative(reading, *use) for use in tracked[:3]]
            rows = [[cell(text(line, GRADIENT, 12), align="left")] for line in lines]
            # One line serves both ways: the half that points back has the gradient's colour.
            both = f"{GRADIENT};0.5:{style.get('color', ARROW)}"
            style |= {"label": f"<{table(rows, cellpadding=4)}>", "dir": "both", "color": both}
        dot.edge(tail.key, head.key, **style)

    roles = {role(reading, box) for box in layout.boxes}
    entries: list[tuple[str | None, str]] = [
        (LOOKS[name].fill, name) for name in ("input", "parameter", "result") if name in roles
    ]
    entries += [(ALARM, "not finite")] * writer.has_faults
    if layout.opened is not None and reading.calls.all:
        count = sum(x.size for x in parameters_of(reading.calls.roots))
        entries.append((None, f"{count:,} parameters"))
    result = reading.names[reading.root]
    if gradients:
        meaning = f"grad is the derivative of {result}" if reading.is_scalar else "grad is .grad"
        entries.append((None, meaning))
    entries += [(GRADIENT, "what backward passes on when the gradient g arrives")] * derivatives
    dot.attr(label=legend(entries))
    return dot.source


def _derivative(reading: Reading, user: Node, position: int) -> str:
    """The rule's formula, and its number too where the local derivative is a single one."""
    formula = rule_formula(reading, user, position)
    if reading.has_complex:  # no one number tells what it does to g
        return formula
    if user.out.size == 1 == np.size(user.inputs[position]) and formula not in ("g", "−g"):
        slope = digits(share_of(user, position, np.ones_like(user.out)).item(), 3)
        return f"{formula} = {slope} g"
    return formula
