"""`draw`: a tensor's graph, or a model."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.tensor import Tensor
from ..nn import Module
from .folding import Modules, arrange
from .graph_picture import graph_source
from .network import dense_layers, network_source
from .outline import outline_source
from .page import page, step_through_page
from .picture import Picture, svg_element
from .reading import Reading, downstream

DIRECTIONS = {"down": "TB", "right": "LR"}


def draw(
    subject: object,
    *,
    highlight: Tensor | Sequence[Tensor] | None = None,
    derivatives: bool = False,
    gradients: bool | None = None,
    lines: bool = False,
    loops: bool = True,
    modules: Modules = False,
    direction: str = "down",
) -> Picture:
    """A picture of the graph that computed a tensor, or of a model's units and weights.

    Each step is a box with its shape, value and gradient. Nothing that is drawn is changed.

    - `highlight`: a tensor, or a list of them, whose paths to the result are marked.
    - `derivatives`: label backward arrows with the rule that each one applies.
    - `gradients`: whether to show them; by default, once `backward()` has run.
    - `lines`: give unnamed intermediates no box of their own, which suits a slide.
    - `loops`: fold code that ran five times or more into one box. A graph that still needs more
      than 100 boxes folds further; with `loops=False` it is refused.
    - `modules`: True for one box per outermost `Module`, or the modules and classes to fold.
    - `direction`: "down", or "right" for a wide picture.

        ag.draw(loss, highlight=W1).save("graph.svg")
    """
    if direction not in DIRECTIONS:
        raise ValueError(f'direction is "down" or "right", not {direction!r}.')
    if not isinstance(subject, Tensor):
        if highlight is not None or derivatives or gradients or lines or modules or not loops:
            raise TypeError(
                "These options apply to the graph of a tensor, not to a model.\n"
                "Run the model first, as in ag.draw(loss(net(x), t), highlight=...)."
            )
        return _draw_model(subject)

    reading = Reading(subject, "draw")
    chosen = highlight if isinstance(highlight, list | tuple) else [highlight]
    starts = [reading.find(tensor, "highlight") for tensor in chosen if tensor is not None]
    layout = arrange(reading, lines, loops, modules, keep=starts)
    marked = downstream(reading.order, starts)

    def source(with_gradients: bool) -> str:
        shown = reading.gradients if with_gradients else {}
        return graph_source(reading, layout, shown, marked, derivatives, DIRECTIONS[direction])

    return Picture(
        source(reading.backward_has_run if gradients is None else gradients),
        lambda: step_through_page(reading, layout, source, backward=gradients is not False),
    )


def _draw_model(model: object) -> Picture:
    module = model if isinstance(model, Module) else getattr(model, "network_", None)
    if not isinstance(module, Module):
        kind = type(model).__name__
        if hasattr(model, "fit"):
            raise ValueError(
                f"This {kind} has no network to draw.\n"
                "If it is a network model, call .fit(X, y) first."
            )
        raise TypeError(
            f"draw needs a Tensor, a Module or a fitted network model, but got {kind}.\n"
            "For a graph, compute the result from ag.Tensor(data, requires_grad=True)."
        )
    layers = dense_layers(module)
    source = network_source(layers) if layers else outline_source(module)
    return Picture(source, lambda: page(svg_element(source), []))
