"""The HTML page: one offline file that steps through forward, and then backward."""

from __future__ import annotations

import base64
import json
import re
import textwrap
import zlib
from collections.abc import Callable, Sequence
from importlib import resources
from itertools import islice
from string import Template

import numpy as np

from .. import source
from ..core.graph import Array, Node
from . import expressions as ex
from .boxes import code_lines, shape_text, shown_node, title
from .folding import Box, Layout
from .formulas import equation, gradient_name, mention, rule_formula
from .notation import digits
from .panels import faults, is_small, norm, summary
from .picture import svg_element
from .reading import Index, Reading, largest_entry, share_of
from .worked import WorkedEntry, with_numbers, with_rest

MAX_USES = 4  # of one tensor, that its step spells out
LETTERS_ACROSS = 400  # times their size in points: the longest line in a box that fits a phone
Fields = dict[str, object]  # which page.js reads


def page(
    svg: str, steps: list[Fields], opens: Fields | None = None, inner: Sequence[Fields] = ()
) -> str:
    """The page around a picture. With no steps it only shows the picture.

    `inner` are the insides of modules, and `opens` says which one, from 1, a box leads to.
    """
    folder = resources.files(__package__)
    html, style, script = (
        folder.joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    packed = base64.b64encode(zlib.compress(json.dumps(inner).encode())).decode() if inner else ""
    first = {"name": "Graph", "id": zlib.crc32(svg.encode()), "steps": steps, "opens": opens or {}}
    # Inside <script>, only "<" can end the element or open a comment.
    data = json.dumps({"first": first, "inner": packed}, ensure_ascii=False).replace("<", "\\u003c")
    return Template(html).substitute(style=style, svg=svg, views=data, script=script)


def _for_a_phone(dot: str) -> str:
    """DOT text with no small print and no long lines, so that a box can be read whole."""

    def rewritten(match: re.Match[str]) -> str:
        size = max(12, float(match[2] or 0))
        lines = textwrap.wrap(
            match[4], int(LETTERS_ACROSS / size), break_long_words=False, break_on_hyphens=False
        )
        text = "".join(f'{line}<br align="left"/>' for line in lines) if lines[1:] else match[4]
        return f'{match[1]} point-size="{size}">{match[3]}{text}'

    return re.sub(r'(<font color="\S+")(?: point-size="(\S+)")?>((?:<b>)?)([^<]*)', rewritten, dot)


@np.errstate(all="ignore")
def step_through_page(
    reading: Reading, layout: Layout, dot_source: Callable[[bool], str], backward: bool
) -> str:
    steps = [_forward(reading, layout, box) for box in layout.boxes]
    if backward and reading.is_scalar:
        # A parameter's turn comes as soon as its gradient is whole: after its oldest user's.
        def turn(box: Box) -> tuple[int, bool]:
            heads = [head.nodes[-1].serial for tail, head in layout.arrows if tail is box]
            is_source = not box.nodes[-1].parents
            return -(min(heads, default=0) if is_source else box.nodes[-1].serial), is_source

        for box in sorted(layout.boxes, key=turn):
            if shown_node(reading, box) in reading.gradients:
                steps.append(_backward(reading, layout, box))
    return page(svg_element(_for_a_phone(dot_source(backward))), steps)


def _forward(reading: Reading, layout: Layout, box: Box) -> Fields:
    node, worked = shown_node(reading, box), WorkedEntry(reading)
    sides, broken = [], next((x for x in box.nodes if faults(x.out)), None)
    if node.out.size:
        index = largest_entry(np.where(np.isfinite(node.out) | bool(broken), node.out, 0))
        sides = [worked.forward(node, index)] if node.parents else []
        sides.insert(0, worked.cite(mention(reading, node), node.out, index))
    while broken and (bad := [x for x in reading.operands.get(broken, ()) if x and faults(x.out)]):
        broken = bad[0]
    return _numbers(worked, sides) | {
        "phase": "Forward" if node.parents or not layout.arrows else "Given",
        "box": box.key,
        "arrows": [f"{tail.key}-{box.key}" for tail, head in layout.arrows if head is box],
        "formula": title(reading, box),
        "note": f"It ends with {equation(reading, node)}" * bool(box.nodes[1:] and node.parents),
        "fault": broken and _located(reading, broken),
        "code": _code([box]),
    }


def _backward(reading: Reading, layout: Layout, box: Box) -> Fields:
    node, gradients, worked = shown_node(reading, box), reading.gradients, WorkedEntry(reading)
    heads = [head for tail, head in layout.arrows if tail is box]
    uses = [use for use in reading.uses.get(node, ()) if use[0] in gradients]
    listed = uses if len(uses) <= MAX_USES else [uses[0], uses[-1]]
    terms = [_passed(reading, *use) for use in listed]
    terms += [f"… ({len(uses) - 2:,} more uses)"] * (listed != uses)
    name, g, sides = gradient_name(reading, node), gradients[node], []
    if node.out.size:
        index = largest_entry(g)
        total = ex.total(*(worked.share(*use, node, index) for use in listed)) if uses else ex.ONE
        total = total if listed == uses else with_rest(total, g[index])
        sides = [worked.cite(name, g, index), total]
    ends = box.states[:1] + box.states[-1:]
    norms = (f"{digits(norm(gradients.get(x, 0)), 3)} at {reading.names[x]}" for x in ends)
    return _numbers(worked, sides) | {
        "phase": "Backward",
        "box": box.key,
        "arrows": [f"{box.key}-{head.key}" for head in heads],
        "formula": f"{name} = " + (" + ".join(terms) or "1"),
        "note": f"The gradient's norm, first and last: {' and '.join(norms)}." * bool(ends),
        "fault": _gradient_fault(reading, box),
        "code": _code(heads or [box]),
    }


def _gradient_fault(reading: Reading, box: Box) -> str:
    """The rule that first turned a finite gradient into the NaN or infinity that `box` has."""
    g, uses = reading.gradients, [(x, 0) for x in box.parameters + box.nodes]
    if not any(faults(g.get(x, 0)) for x, _ in uses):
        return ""
    while broken := [x for x, _ in uses if faults(g.get(x, 0))]:
        uses = [use for use in reading.uses[broken[-1]] if use[0] in g]
    culprit, _ = max(uses, key=lambda use: faults(share_of(*use, g[use[0]])))
    return f"the backward rule of {_located(reading, culprit)}"


def _located(reading: Reading, node: Node) -> str:
    return ", at ".join(filter(None, [equation(reading, node), source.place_of(node, "")]))


def _passed(reading: Reading, user: Node, position: int) -> str:
    formula = rule_formula(reading, user, position, g=gradient_name(reading, user))
    is_broadcast = user.op and user.op.elementwise and user.out.size > user.inputs[position].size
    return f"{formula}, summed over the broadcast axes" if is_broadcast else formula


def _numbers(worked: WorkedEntry, sides: list[ex.Expression]) -> Fields:
    """The worked entry in symbols and then in numbers, and a table for each array that it cites."""
    lines = dict.fromkeys(map(str, sides + [with_numbers(side) for side in reversed(sides)]))
    cited = [x for side in sides for x in side.symbols()]
    places = {name: [x.index for x in cited if x.name == name] for name in worked.arrays}
    tables = [_table(name, np.asarray(x), places[name]) for name, x in worked.arrays.items()]
    return {"worked": list(lines), "arrays": tables}


def _table(name: str, x: Array, cited: list[Index]) -> Fields:
    """The rows and columns that hold the `cited` entries, filled up with the first ones."""

    def window(part: slice, most: int) -> list[Index]:
        wanted = [at[part] for at in cited]
        filled = dict.fromkeys([*wanted, *islice(np.ndindex(x.shape[part]), most)])
        return sorted(list(filled)[: max(len(set(wanted)), most)])

    rows, columns = window(np.s_[:-1], 6 if is_small(x) else 3), window(np.s_[-1:], 6)
    remarks = [shape_text(x), faults(x), *([] if is_small(x) else summary(x, name[0] == "∂"))]
    numbers = [[digits(x[row + column]) for column in columns] for row in rows]
    grid: Fields = {"rows": rows, "columns": columns, "numbers": numbers, "cited": cited}
    return {"name": name, "remark": ", ".join(filter(None, remarks))} | grid


def _code(boxes: list[Box]) -> list[dict[str, str]]:
    nodes = {source.place_of(node, ""): node for box in boxes for node in code_lines(box)}
    lines = [{"place": at, "text": source.source_line(node)} for at, node in nodes.items() if at]
    return lines[:8]
