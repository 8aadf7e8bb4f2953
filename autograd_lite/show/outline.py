"""Any Module as an outline: a box for each layer, by its path."""

import itertools

from ..core.tensor import Tensor, values_of
from ..nn import Module, Sequential
from ..nn.module import is_own_tensor, joined
from ..source import named_leaves
from .boxes import shape_text, shortened
from .calls import parameter_count
from .folding import MAX_BOXES
from .markup import FAINT, LOOKS, card, cell, digraph, legend, table, text
from .panels import panel

MAX_TENSORS = 6  # that one box lists
Layer = tuple[str, object, list[tuple[str, Tensor]]]  # its path, itself, and its own tensors


def _layers(path: str, layer: object, seen: set[int]) -> list[Layer]:
    if not isinstance(layer, Module) or id(layer) in seen:
        return [(path + ", shared" * isinstance(layer, Module), layer, [])]
    seen.add(id(layer))
    held = [pair for name, x in vars(layer).items() for pair in named_leaves(name, x, set())]
    is_chain = isinstance(layer, Sequential)
    inner = [(name, x) for name, x in held if isinstance(x, Module) or (is_chain and callable(x))]
    tensors = [(name, x) for name, x in held if is_own_tensor(x)]
    below = [one for name, x in inner for one in _layers(joined(path, name), x, seen)]
    return [(path, layer, tensors)] * bool(tensors or not inner) + below


def outline_source(module: Module, values: bool) -> str:
    """Arrows join the layers of Sequentials. In other modules only `forward` knows the order."""
    dot, layers = digraph(ranksep="0.4"), _layers("", module, set())
    if len(layers) > MAX_BOXES:
        raise ValueError(
            f"This model has more than {MAX_BOXES} layers, which is the most an outline takes.\n"
            "Give it an input, as in ag.draw(net, x), and it folds to fit."
        )
    for number, (path, layer, tensors) in enumerate(layers):
        rows = [
            [
                cell(text(f"{name}  {shape_text(x)}", FAINT, 11), align="left", cellpadding=3),
                cell(panel(values_of(x), False, upright=False) if values else "", cellpadding=3),
            ]
            for name, x in tensors[:MAX_TENSORS]
        ]
        body = [table(rows)] if rows else []
        body += [text(f"and {len(tensors) - len(rows)} more", FAINT)] * (len(tensors) > len(rows))
        heading = shortened(getattr(layer, "__name__", None) or repr(layer))
        dot.node(f"box{number}", card(heading, path, body, LOOKS["parameter" if rows else "step"]))
    is_chain = all(isinstance(x, Sequential) or not x.modules()[1:] for x in module.modules())
    for tail, head in itertools.pairwise(range(len(layers))):
        dot.edge(f"box{tail}", f"box{head}", style="solid" if is_chain else "invis")
    dot.attr(label=legend([("", parameter_count(module.parameters()))]))
    return dot.source
