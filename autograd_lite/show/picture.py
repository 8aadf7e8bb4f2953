"""A picture: DOT text, and its ways to a file or a notebook."""

import html
import importlib.util
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import graphviz

from ..extras import require

FORMATS = ("svg", "png", "pdf", "dot", "html")
PNG_DOTS_PER_INCH = 144


def render(source: str, kind: str) -> bytes:
    """Lay out DOT text with pygraphviz, or else with the system's Graphviz."""
    if kind == "png":
        source = source.replace("{", f"{{ dpi={PNG_DOTS_PER_INCH};", 1)
    if importlib.util.find_spec("pygraphviz") is None and shutil.which("dot"):
        return graphviz.pipe("dot", kind, source.encode())
    return require("pygraphviz", "viz").AGraph(string=source).draw(format=kind, prog="dot")


def svg_element(source: str) -> str:
    document = render(source, "svg").decode()
    return document[document.index("<svg") :]


@dataclass
class Page:
    """The step-through page. `.html` is the whole document; a notebook shows it inline."""

    html: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        # In a frame of its own, a page shares no style, id or key with the notebook's other cells.
        style = f"width: 100%; height: {int(self.height)}px; border: 1px solid #e2e8f0"
        return f'<iframe title="Steps" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


class Picture:
    """What `draw` returns. `.source` is its DOT text; a notebook shows it inline."""

    def __init__(self, source: str, page: Callable[[], str]) -> None:
        self.source, self._page = source, page

    def svg(self) -> str:
        """The picture as an `<svg>` element."""
        return svg_element(self.source)

    def page(self, height: int = 600) -> Page:
        """The page that steps through forward and backward, `height` pixels tall in a notebook."""
        return Page(self._page(), height)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf, .dot or .html file, and return its path."""
        path = Path(path)
        kind = path.suffix.lower().lstrip(".")
        if kind not in FORMATS:
            raise ValueError(
                f"A picture is saved as .{', .'.join(FORMATS)}, but the path is {str(path)!r}.\n"
                'End it with one of these, as in picture.save("graph.svg")'
            )
        if kind in ("dot", "html"):
            path.write_bytes((self.source if kind == "dot" else self._page()).encode())
        else:
            path.write_bytes(render(self.source, kind))
        return path

    _repr_svg_ = svg

    def __repr__(self) -> str:
        return '<Picture: see .source, or call .save("graph.svg")>'
