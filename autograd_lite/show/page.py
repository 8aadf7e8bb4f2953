"""The HTML page: one offline file that steps through forward, and then backward."""

import base64
import json
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import resources
from string import Template

import numpy as np

from .. import source
from ..core.graph import Array, Node, by_serial
from . import expressions as ex
from .boxes import code_lines, shape_text, shown_node, title
from .calls import Call
from .folding import LOOP_FROM, Box, Layout, arrange
from .formulas import chain_rule, equation, gradient_name, mention, rule_formula
from .naming import op_of
from .notation import digits
from .panels import faults, is_small, norm, summary
from .picture import svg_element
from .reading import Index, Reading, largest_entry, share_of
from .rules import TracedRule
from .worked import WorkedEntry, with_numbers, with_rest

MAX_BOXES = 300  # in all views together, past which no more modules can be opened
MAX_USES = 4  # of one tensor, that its step spells out
LETTERS_ACROSS = 400  # times their size in points: the longest line in a box that fits a phone
_SUMMED = ", summed over the broadcast axes"
Fields = dict[str, object]  # which page.js reads


def page(svg: str, views: Sequence[Fields] = ({"name": "Graph", "steps": [], "opens": {}},)) -> str:
    """The page around a picture. The first of `views` has its steps; the others are modules."""
    files = resources.files(__name__.rpartition(".")[0])
    html, style, script = ((files / f"page.{x}").read_text("utf-8") for x in ("html", "css", "js"))
    inner = base64.b64encode(zlib.compress(json.dumps(views[1:]).encode())).decode()
    # Inside <script>, only "<" can end the element or open a comment.
    data = json.dumps([views[0], inner], ensure_ascii=False).replace("<", "\\u003c")
    return Template(html).substitute(style=style, svg=svg, views=data, script=script)


def _for_a_phone(dot: str) -> str:
    """DOT text with no small print and no long lines, so that a box can be read whole.

    Text at a box's right side shares its row, and so gets less room. A shape is not split.
    """

    def rewritten(match: re.Match[str]) -> str:
        size = max(12, float(match[2] or 0))
        most = LETTERS_ACROSS // size * (0.6 if dot.endswith('"right">', 0, match.start()) else 1)
        lines = re.findall(rf"\S(?:.{{0,{most:.0f}}}|.*?)(?<! )(?= (?!\d+[,)])|$)", match[4])
        text = "".join(f'{line}<br align="left"/>' for line in lines) if lines[1:] else match[4]
        return f'{match[1]} point-size="{size}">{match[3]}{text}'

    return re.sub(r'(<font color="\S+")(?: point-size="(\S+)")?>((?:<b>)?)([^<]*)', rewritten, dot)


@np.errstate(all="ignore")
def step_through_page(
    reading: Reading, layout: Layout, dot_source: Callable[[Layout], str], backward: bool
) -> str:
    """A view of `layout`, then one of the inside of each of its modules, then of theirs."""
    views, pending = list[Fields](), [("Graph", layout, set(reading.made))]
    for name, part, own in pending:
        opens = {}
        for box in (x for x in part.boxes if x.calls and x.kind != "loop" and x.nodes[-1] in own):
            has_room = sum(len(x.boxes) for _, x, _ in pending) < MAX_BOXES
            if has_room and (inner := _inside(reading, box)).boxes and inner.fits():
                opens[box.key] = len(pending)
                pending.append((title(reading, box), inner, set(box.nodes)))
        svg, steps = svg_element(_for_a_phone(dot_source(part))), _steps(reading, part, backward)
        outside = [x.key for x in part.boxes if x.nodes[-1].parents and x.nodes[-1] not in own]
        views.append({"name": name, "svg": svg, "steps": steps, "opens": opens, "outside": outside})
    return page(str(views[0].pop("svg")), views)


def _inside(reading: Reading, box: Box) -> Layout:
    """What a module is made of, or a row of modules, with the boxes that feed it."""
    is_one, own = box.kind == "module", set(box.nodes)
    paths = {x.path for call in box.calls for x in call.lineage if is_one or x is not call}
    whole = arrange(reading, paths, repeats=LOOP_FROM * is_one)
    arrows = {ends: uses for ends, uses in whole.arrows.items() if ends[1].nodes[-1] in own}
    boxes = [x for x in whole.boxes if x.nodes[-1] in own or any(x in ends for ends in arrows)]
    return replace(whole, boxes=boxes, arrows=arrows)


def _steps(reading: Reading, layout: Layout, backward: bool) -> list[Fields]:
    # A parameter's turn comes as soon as its gradient is whole: after its oldest user's.
    def turn(box: Box) -> tuple[int, bool]:
        heads = [head.nodes[-1].serial for tail, head in layout.arrows if tail is box]
        is_source = not box.nodes[-1].parents
        return -(min(heads, default=0) if is_source else box.nodes[-1].serial), is_source

    gradients = reading.gradients if backward and reading.is_scalar else {}
    back = sorted((x for x in layout.boxes if shown_node(reading, x) in gradients), key=turn)
    steps = [_forward(reading, box, layout.closed) for box in layout.boxes]
    return steps + [_backward(reading, box, layout.closed) for box in back]


def _forward(reading: Reading, box: Box, closed: dict[Node, Call]) -> Fields:
    node, worked = shown_node(reading, box), WorkedEntry(reading)
    sides, broken = [], next((x for x in box.nodes if x in reading.broken), None)
    # The last operation of a closed module is left out if it works on what is hidden in there.
    pathless = (x for x in node.parents if x and x not in reading.calls.outputs)
    is_told = node.parents and not (node in closed and closed[node] in map(closed.get, pathless))
    if node.out.size:
        index = largest_entry(np.where(np.isfinite(node.out) | bool(broken), node.out, 0))
        sides = [worked.forward(node, index)] if is_told else []
        sides.insert(0, worked.cite(mention(reading, node), node.out, index))
    while broken and (bad := reading.broken.intersection(reading.operands.get(broken, ()))):
        broken = min(bad, key=by_serial)
    last = equation(reading, node)
    heading = last if box.kind == "function" and not box.nodes[1:] else title(reading, box)
    return _numbers(worked, sides) | {
        "phase": "Forward" if node.parents or node is reading.root else "Given",
        "box": box.key,
        "formula": heading,
        "note": f"It ends with {last}" * bool(is_told and last != heading),
        "where": _definitions(reading, [] if box.calls else box.nodes[-7:-1]),
        "fault": broken and _located(reading, broken),
        "code": _code(code_lines(box)),
    }


def _backward(reading: Reading, box: Box, closed: dict[Node, Call]) -> Fields:
    node, gradients, worked = shown_node(reading, box), reading.gradients, WorkedEntry(reading)
    name, g = gradient_name(reading, node), gradients[node]
    index = largest_entry(g) if g.size else None

    def passed(user: Node, position: int) -> tuple[str, ex.Expression]:
        """What an operation or a closed module passes back: a formula, and its entry."""
        if call := closed.get(user):
            ends = (x for x in reading.ends(call.nodes) if x is not node)
            text = " + ".join(chain_rule(reading, x, node, gradient_name(reading, x)) for x in ends)
            share = sum(share_of(x, at, gradients[x]) for x, at in uses if closed.get(x) is call)
            return text, ex.ZERO if index is None else worked.cite(text, share, index)
        rule = TracedRule(reading, user, position, gradients[user])
        is_summed = op_of(user).elementwise and user.out.size > g.size
        text = rule_formula(rule, gradient_name(reading, user)) + _SUMMED * is_summed
        return text, ex.ZERO if index is None else worked.share(rule, index)

    uses = [use for use in reading.uses[node] if use[0] in gradients]
    takers = list({closed.get(use[0], use): use for use in uses}.values())  # a module counts once
    listed = takers if len(takers) <= MAX_USES else [takers[0], takers[-1]]
    shares, sides = [passed(*use) for use in listed], []
    more = [f"… ({len(takers) - 2:,} more uses)"] * (listed != takers)
    if index is not None:
        total = ex.total(*(share for _, share in shares)) if uses else ex.ONE
        total = total if listed == takers else with_rest(total, g[index])
        sides = [worked.cite(name, g, index), total]
    ends = box.states[:1] + box.states[-1:]
    norms = (f"{digits(norm(gradients.get(x, 0)), 3)} at {reading.names[x]}" for x in ends)
    return _numbers(worked, sides) | {
        "phase": "Backward",
        "box": box.key,
        "formula": f"{name} = " + (" + ".join([text for text, _ in shares] + more) or "1"),
        "note": f"The gradient's norm, first and last: {' and '.join(norms)}." * bool(ends),
        "where": _definitions(reading, [x for x, _ in listed if x not in closed]),
        "fault": _gradient_fault(reading, box),
        "code": _code([user for user, _ in listed] or [node]),
    }


def _gradient_fault(reading: Reading, box: Box) -> str:
    """The rule that first turned a finite gradient into the NaN or infinity that `box` has."""
    g, uses = reading.gradients, [(x, 0) for x in box.parameters + box.nodes]
    if not any(faults(g.get(x, 0)) for x, _ in uses):
        return ""
    while broken := [x for x, _ in uses if faults(g.get(x, 0))]:
        uses = [use for use in reading.uses[broken[-1]] if use[0] in g]
    culprit, _ = max(uses, key=lambda use: faults(share_of(use[0], use[1], g[use[0]])))
    return f"the backward rule of {_located(reading, culprit)}"


def _located(reading: Reading, node: Node) -> str:
    return ", at ".join(filter(None, [equation(reading, node), source.place_of(node, "")]))


def _definitions(reading: Reading, nodes: list[Node]) -> list[str]:
    return [equation(reading, x) for x in nodes if not reading.names.is_named(x)]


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
        filled = dict.fromkeys([*wanted, *np.ndindex(*(min(n, most) for n in x.shape[part]))])
        return sorted(list(filled)[: max(len(set(wanted)), most)])

    rows, columns = window(np.s_[:-1], 6 if is_small(x) else 3), window(np.s_[-1:], 6)
    remarks = [shape_text(x), faults(x), *([] if is_small(x) else summary(x, "∂" in name[:2]))]
    numbers = [[digits(x[row + column]) for column in columns] for row in rows]
    grid: Fields = {"rows": rows, "columns": columns, "numbers": numbers, "cited": cited}
    return {"name": name, "remark": ", ".join(filter(None, remarks))} | grid


def _code(nodes: list[Node]) -> list[tuple[str, str]]:
    places = {source.place_of(node, ""): node for node in nodes}
    return [(at, source.source_line(node)) for at, node in places.items() if at][:8]
