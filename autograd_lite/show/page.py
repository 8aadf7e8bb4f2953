"""The HTML page: one offline file that steps through forward, and then backward."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib import resources
from string import Template

import numpy as np

from .. import source
from ..core.graph import Array, Node
from .boxes import code_lines, shape_text, shown_node, title
from .derivation import EquationWriter, glossary
from .expressions import Expression
from .folding import Box, Layout
from .formulas import gradient_name, mention, rule_formula
from .notation import digits
from .panels import as_matrix, faults, summary
from .picture import svg_element
from .reading import Reading, largest_entry
from .rules import expanded, plain_symbol

MAX_NUMBERS = 8  # rows, and columns
MAX_ARRAYS = 4  # that one step lists as its inputs
Fields = dict[str, object]  # which page.js reads


def page(svg: str, steps: list[Fields]) -> str:
    """The page around a picture. With no steps it only shows the picture."""
    folder = resources.files(__package__)
    html, style, script = (
        folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    # Inside <script>, only "<" can end the element or open a comment.
    data = json.dumps(steps, ensure_ascii=False).replace("<", "\\u003c")
    return Template(html).substitute(style=style, svg=svg, steps=data, script=script)


def step_through_page(
    reading: Reading, layout: Layout, dot_source: Callable[[bool], str], backward: bool
) -> str:
    computed = [box for box in layout.boxes if box.nodes[-1].parents] or layout.boxes
    steps = [_forward(reading, layout, box) for box in computed]
    if backward and reading.is_scalar:
        writer = EquationWriter(reading)

        # A parameter's turn comes as soon as its gradient is whole: after its oldest user's.
        def turn(box: Box) -> tuple[int, bool]:
            heads = [head.nodes[-1].serial for tail, head in layout.arrows if tail is box]
            is_source = not box.nodes[-1].parents
            return -(min(heads, default=0) if is_source else box.nodes[-1].serial), is_source

        for box in sorted(layout.boxes, key=turn):
            if shown_node(reading, box) in reading.gradients:
                steps.append(_backward(writer, layout, box))
    return page(svg_element(dot_source(backward)), steps)


def _forward(reading: Reading, layout: Layout, box: Box) -> Fields:
    node = shown_node(reading, box)
    tails = [tail for tail, head in layout.arrows if head is box]
    uses = [use for tail in tails for use in layout.arrows[tail, box][:MAX_ARRAYS]]
    operands = list(filter(None, dict.fromkeys(reading.operands[x][at] for x, at in uses)))
    worked = ""
    if node.parents and node.out.size and not reading.has_complex:
        index = (0,) * node.out.ndim
        if formula := expanded(reading, node, index):
            entry = plain_symbol(reading, node, index)
            sides = dict.fromkeys([str(entry), str(formula), digits(entry.value)])
            worked = _with_glossary(reading, " = ".join(sides), [entry, formula])
    return {
        "phase": "Forward",
        "box": box.key,
        "arrows": [f"{tail.key}-{box.key}" for tail in tails],
        "formula": title(reading, box),
        "worked": worked,
        "arrays": [_array(mention(reading, x), x.out) for x in (*operands[:MAX_ARRAYS], node)],
        "code": _code([box]),
    }


def _with_glossary(reading: Reading, worked: str, formulas: list[Expression]) -> str:
    meanings = (f"where {name} = {meaning}" for name, meaning in glossary(reading, formulas))
    return "\n".join([worked, *meanings])


def _backward(writer: EquationWriter, layout: Layout, box: Box) -> Fields:
    reading = writer.reading
    node, gradients = shown_node(reading, box), reading.gradients
    heads = [head for tail, head in layout.arrows if tail is box]
    uses = [use for use in reading.uses.get(node, ()) if use[0] in gradients]
    listed = uses[-MAX_ARRAYS:] if len(uses) <= MAX_ARRAYS else [uses[0], uses[-1]]
    terms = [_passed(reading, *use) for use in listed]
    if len(listed) < len(uses):
        terms.insert(1, f"… ({len(uses) - 2:,} more uses)")
    worked = ""
    if uses and node.out.size and not reading.has_complex:
        equation, _ = writer.equation(node, largest_entry(gradients[node]), joined=False)
        worked = _with_glossary(reading, str(equation), equation.formulas())
    shown = (*dict.fromkeys(user for user, _ in listed if user is not reading.root), node)
    return {
        "phase": "Backward",
        "box": box.key,
        "arrows": [f"{box.key}-{head.key}" for head in heads],
        "formula": f"{gradient_name(reading, node)} = " + ("\n+ ".join(terms) or "1"),
        "worked": worked,
        "arrays": [_array(gradient_name(reading, x), gradients[x], True) for x in shown],
        "code": _code(heads or [box]),
    }


def _passed(reading: Reading, user: Node, position: int) -> str:
    formula = rule_formula(reading, user, position, g=gradient_name(reading, user))
    is_broadcast = user.op and user.op.elementwise and user.out.size > user.inputs[position].size
    return f"{formula}, summed over the broadcast axes" if is_broadcast else formula


def _array(name: str, x: Array, is_gradient: bool = False) -> Fields:
    matrix = as_matrix(x)
    rows = [[digits(v) for v in row[:MAX_NUMBERS]] for row in matrix[:MAX_NUMBERS]]
    remarks = [shape_text(x), faults(x)]
    if max(matrix.shape) > MAX_NUMBERS:
        rows = [row + ["…"] * (matrix.shape[1] > MAX_NUMBERS) for row in rows]
        rows += [["⋮"]] * (matrix.shape[0] > MAX_NUMBERS)
        remarks += summary(np.asarray(x), is_gradient)
    return {"name": name, "remark": ", ".join(filter(None, remarks)), "rows": rows}


def _code(boxes: list[Box]) -> list[dict[str, str]]:
    nodes = {source.place_of(node, ""): node for box in boxes for node in code_lines(box)}
    lines = [{"place": at, "text": source.source_line(node)} for at, node in nodes.items() if at]
    return lines[:8]
