"""The look of a picture: colours, and the tables that Graphviz draws boxes from."""

import html
from typing import NamedTuple

from graphviz import Digraph

from .notation import printable

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # all of the same widths
INK, FAINT, LINE, ARROW = "#1f2937", "#6b7280", "#94a3b8", "#64748b"
GRADIENT, ALARM, HIGHLIGHT = "#7e22ce", "#dc2626", "#0891b2"
POSITIVE, NEGATIVE = "#2563eb", "#ea580c"


class Look(NamedTuple):
    fill: str
    border: str
    ink: str = INK


LOOKS = {
    "parameter": Look("#fde68a", "#d97706"),
    "input": Look("#d1fae5", "#059669"),
    "step": Look("#e8eef6", "#94a3b8"),
    "block": Look("#c7d2fe", "#4f46e5"),
    "result": Look("#1e293b", "#1e293b", "#ffffff"),
}


def tint(colour: str, strength: float) -> str:
    """`colour` at `strength` between 0 (white) and 1."""
    channels = (int(colour[at : at + 2], 16) for at in (1, 3, 5))
    return "#" + "".join(f"{round(255 + (x - 255) * strength):02x}" for x in channels)


def text(content: str, colour: str = INK, size: float = 0, bold: bool = False) -> str:
    """`content` as it is, whatever it holds.

    Graphviz measures text in whole pixels, so at size 10 it leaves a browser too little room.
    """
    # Graphviz reads \N and its like as commands.
    escaped = html.escape(printable(content).replace("\\", "\\\\")) or " "
    if not escaped.strip("]"):  # Graphviz 2 takes these alone for a syntax error
        escaped = escaped.replace("]", "&#93;")
    escaped = f"<b>{escaped}</b>" if bold else escaped
    return f"<font{_attributes(color=colour, point_size=size or None)}>{escaped}</font>"


def _attributes(**given: object) -> str:
    pairs = ((key.replace("_", "-"), x) for key, x in given.items() if x is not None)
    return "".join(f' {key}="{x}"' for key, x in pairs)


def cell(content: str = "", **attributes: object) -> str:
    return f"<td{_attributes(**attributes)}>{content}</td>"


def table(rows: list[list[str]], **attributes: object) -> str:
    """`rows` are lists of cells."""
    attributes = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0} | attributes
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    return f"<table{_attributes(**attributes)}>{body}</table>"


def swatch(colour: str, width: float, height: float) -> str:
    """A cell that is only a patch of colour."""
    return cell(bgcolor=colour, width=round(width), height=round(height), fixedsize="true")


def card(
    title: str, remark: str, rows: list[str], look: Look, gap: int = 4, **frame: object
) -> str:
    """A box: a coloured heading with a remark at its right, over `rows`."""
    heading = [cell(text(title, look.ink, 14, bold=True), align="left")]
    if remark:
        quiet = FAINT if look.ink == INK else "#cbd5e1"
        heading += [cell(width=8), cell(text(remark, quiet, 11), align="right", cellpadding=2)]
    top = cell(table([heading]), bgcolor=look.fill, cellpadding=gap + 1)
    body = [[cell(row, cellpadding=gap, align="left")] for row in rows]
    frame = {"border": 1, "color": look.border, "bgcolor": "white"} | frame
    return f"<{table([[top], *body], **frame)}>"


def legend(entries: list[tuple[str, str]]) -> str:
    """A line of (colour, meaning) pairs; an entry with no colour is only text."""
    cells = []
    for colour, meaning in entries:
        if colour:
            cells += [cell(table([[swatch(colour, 11, 11)]])), cell(width=4)]
        cells += [cell(text(meaning, FAINT, 11)), cell(width=14)]
    return f"<{table([[cell(height=10)], cells])}>"


def digraph(**graph: str) -> Digraph:
    return Digraph(
        graph_attr={"fontname": FONT, "bgcolor": "white", "pad": "0.2"} | graph,
        node_attr={"fontname": FONT, "fontsize": "12", "shape": "plain"},
        edge_attr={"fontname": FONT, "fontsize": "11", "color": ARROW, "arrowsize": "0.7"},
    )
