"""The DOT text for a recorded graph."""

import itertools
from contextlib import ExitStack

from ..core.graph import Node
from ..nn import Sequential
from . import markup
from .boxes import BoxWriter, role, shortened
from .calls import parameter_count, parameters_of
from .folding import Box
from .formulas import rule_formula
from .markup import ARROW, GRADIENT, HIGHLIGHT, LOOKS, cell, digraph, legend, table, text
from .notation import digits
from .reading import Reading
from .rules import TracedRule

FRAME = {"style": "rounded", "bgcolor": "#f5f6ff", "color": "#a5b4fc", "labeljust": "l"}


def graph_source(writer: BoxWriter, marked: set[Node], derivatives: bool) -> str:
    reading, layout, gradients = writer.reading, writer.layout, writer.gradients
    direction, gap = ("LR", "0.35") if writer.upright else ("TB", "0.3")
    dot = digraph(rankdir=direction, ranksep=gap, nodesep="0.35", nslimit="20", mclimit="0.5")
    depths = layout.depths()
    for box in layout.boxes:
        label = writer.label(box, highlighted=not marked.isdisjoint(box.nodes))
        with ExitStack() as frames:
            graph = dot
            for call in box.frame.lineage[len(reading.calls.roots) == 1 :] if box.frame else ():
                name = f"cluster{reading.calls.all.index(call)}"
                graph = frames.enter_context(graph.subgraph(name=name, graph_attr=FRAME))
                lines = [text(call.path, bold=True), text(type(call.module).__name__, size=11)]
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
            lines = [_derivative(TracedRule(reading, *use)) for use in tracked[:3]]
            rows = [[cell(text(line, GRADIENT, 12), align="left")] for line in lines]
            # One line serves both ways: the half that points back has the gradient's colour.
            both = f"{GRADIENT};0.5:{style.get('color', ARROW)}"
            style |= {"label": f"<{table(rows, cellpadding=4)}>", "dir": "both", "color": both}
        elif layers := _unrecorded(reading, tail, head):
            style["label"] = f"<{text('  ' + shortened(', '.join(layers)), markup.FAINT)}>"
        elif tail.nodes[0] in head.guesses:
            style |= {"style": "dashed", "label": f"<{text('  not recorded', markup.FAINT)}>"}
        dot.edge(tail.key, head.key, **style)

    roles = {role(reading, box) for box in layout.boxes}
    kinds = [x for x in ("input", "parameter", "result") if x in roles]
    entries: list[tuple[str, str]] = [(LOOKS[kind].fill, kind) for kind in kinds]
    entries += [(markup.ALARM, "not finite")] * writer.has_faults
    if layout.opened is not None and reading.calls.all:
        entries.append(("", parameter_count(parameters_of(reading.calls.roots))))
    result = reading.names[reading.root]
    if gradients:
        meaning = f"grad is the derivative of {result}" if reading.is_scalar else "grad is .grad"
        entries.append(("", meaning))
    entries += [(GRADIENT, "what backward passes on when the gradient g arrives")] * derivatives
    dot.attr(label=legend(entries))
    return dot.source


def _unrecorded(reading: Reading, tail: Box, head: Box) -> list[str]:
    """The first layers of a Sequential, if they had only a plain input and so left no node."""
    first = head.nodes[0]
    calls = getattr(reading.calls.owner.get(first), "lineage", [])
    return [
        getattr(layer, "__name__", type(layer).__name__)
        for outer, inner in itertools.pairwise(calls)
        if isinstance(outer.module, Sequential) and outer.nodes[0] is first
        if tail.nodes[0] in calls[0].given and not any(x in outer.lineage for x in head.calls)
        if inner.module in outer.module
        for layer in outer.module[: outer.module.layers.index(inner.module)]
    ]


def _derivative(rule: TracedRule) -> str:
    """The rule's formula, and its number too where the local derivative is a single one."""
    formula = rule_formula(rule)
    if rule.reading.has_complex:  # no one number tells what it does to g
        return formula
    if rule.node.out.size == 1 == rule.source.out.size and formula not in ("g", "−g"):
        return f"{formula} = {digits(rule.share(rule.g.out).item(), 3)} g"
    return formula
