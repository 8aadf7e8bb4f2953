"""Any Module as an outline: a box for each layer, inside the modules that hold it."""

from __future__ import annotations

import itertools
from typing import Any

from ..core.tensor import Tensor, values_of
from ..nn import Module, Sequential
from ..nn.module import is_own_tensor
from ..source import named_leaves
from .boxes import shape_text, shortened
from .folding import MAX_BOXES
from .markup import FAINT, LINE, LOOKS, card, cell, digraph, legend, table, text
from .panels import panel

MAX_TENSORS = 6  # that one box lists


def _members(module: Module) -> list[tuple[str, object]]:
    """The module's own layers and parameters, by name."""
    if isinstance(module, Sequential):
        return [(f"[{number}]", layer) for number, layer in enumerate(module)]
    seen: set[int] = set()
    held = [pair for name, x in vars(module).items() for pair in named_leaves(name, x, seen)]
    return [(name, x) for name, x in held if isinstance(x, Module) or is_own_tensor(x)]


def _description(layer: object) -> str:
    return shortened(getattr(layer, "__name__", None) or repr(layer))


def _card(title: str, name: str, tensors: list[tuple[str, Tensor]], values: bool) -> str:
    rows = [
        [
            cell(text(f"{path}  {shape_text(x)}", FAINT, 11), align="left", cellpadding=3),
            cell(panel(values_of(x), False, upright=False) if values else "", cellpadding=3),
        ]
        for path, x in tensors[:MAX_TENSORS]
    ]
    body = [table(rows)] if rows else []
    body += [text(f"and {len(tensors) - MAX_TENSORS} more", FAINT)] * (len(tensors) > MAX_TENSORS)
    return card(title, name, body, LOOKS["parameter" if tensors else "step"])


def outline_source(module: Module, values: bool) -> str:
    """Arrows join the layers of a Sequential. In other modules only `forward` knows the order."""
    dot = digraph(ranksep="0.4")
    numbers, seen = itertools.count(), set()

    def box(graph: Any, label: str) -> str:
        if (number := next(numbers)) >= MAX_BOXES:
            raise ValueError(
                f"This model has more than {MAX_BOXES} layers, which is the most a picture takes.\n"
                "Give it an input, as in ag.draw(net, x), and it folds to fit."
            )
        graph.node(f"box{number}", label, group="trunk")
        return f"box{number}"

    def add(graph: Any, name: str, layer: object) -> tuple[str, str]:
        """Draw `layer`, and return its first and last boxes."""
        is_new = id(layer) not in seen
        seen.add(id(layer))
        members = _members(layer) if is_new and isinstance(layer, Module) else []
        tensors = [(path, x) for path, x in members if isinstance(x, Tensor)]
        if len(tensors) == len(members):
            again = ", shared" * (isinstance(layer, Module) and not is_new)
            return (box(graph, _card(_description(layer), name + again, tensors, values)),) * 2
        with graph.subgraph(name=f"cluster{len(seen)}") as frame:
            heading = f"{name}: " * bool(name) + type(layer).__name__
            frame.attr(label=f"<{text(heading, FAINT, 13, bold=True)}>", labelloc="t")
            frame.attr(labeljust="l", style="rounded", color=LINE, margin="12")
            ends = (
                [(box(frame, _card("its own tensors", "", tensors, values)),) * 2]
                if tensors
                else []
            )
            ends += [add(frame, path, x) for path, x in members if not isinstance(x, Tensor)]
        for (_, tail), (head, _) in itertools.pairwise(ends):
            dot.edge(tail, head, style="solid" if isinstance(layer, Sequential) else "invis")
        return ends[0][0], ends[-1][1]

    add(dot, "", module)
    dot.attr(label=legend([(None, f"{sum(x.size for x in module.parameters()):,} parameters")]))
    return dot.source
