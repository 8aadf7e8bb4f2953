"""`draw`: a tensor's graph, or a model."""

from collections.abc import Sequence

from ..core.tensor import Tensor
from ..nn import Module
from .boxes import BoxWriter
from .folding import FEW_BOXES, MAX_ARROWS, MAX_BOXES, Layout, Modules, arrange, layouts
from .graph_picture import graph_source
from .network import dense_layers, network_source
from .outline import outline_source
from .page import page, step_through_page
from .picture import Picture, render, svg_element
from .reading import Reading, checked_depth, downstream
from .trial import trial

SLIDE = (1125, 2000)  # points, either way up


def draw(
    subject: object,
    *inputs: object,
    depth: int | None = None,
    values: bool = True,
    highlight: Tensor | Sequence[Tensor] | None = None,
    derivatives: bool = False,
    gradients: bool | None = None,
    lines: bool = False,
    loops: bool = True,
    modules: Modules = False,
    direction: str = "down",
    **settings: object,
) -> Picture:
    """A picture of the graph that computed a tensor, or of a model. Nothing drawn is changed.

    A model is run once on `inputs` and `settings`, and drawn as the flow of data between its
    modules. With no inputs it is drawn as units and weights, or as an outline.

    - `depth`: how many levels of modules get boxes. By default 1 for a model; for a tensor, what
      suits a slide, which for a small graph is a box for each step with its value and gradient.
    - `values`: False leaves out the numbers.
    - `highlight`: a tensor, or a list of them, whose paths to the result are marked.
    - `derivatives`: label backward arrows with the rule that each one applies.
    - `gradients`: whether to show them; by default, once `backward()` has run.
    - `lines`: give unnamed intermediates no box of their own, which suits a slide.
    - `loops`: fold repeated code and equal blocks, and then more until the picture fits a slide.
      With False, a graph that needs more than 100 boxes is refused.
    - `modules`: True for one box per outermost `Module`, or the modules and classes to fold.
    - `direction`: "down", or "right" for a wide picture.

        ag.draw(loss, highlight=W1).save("graph.svg")
        ag.draw(net, x, depth=2).save("net.svg")
    """
    if direction not in ("down", "right"):
        raise ValueError(f'direction is "down" or "right", not {direction!r}.')
    depth = checked_depth(depth)
    if isinstance(subject, Tensor) and (inputs or settings):
        raise TypeError(f"draw(tensor) takes only its options by name, not {[*inputs, *settings]}.")
    if isinstance(subject, Tensor):
        reading = Reading(subject, "draw")
        is_shown = reading.backward_has_run
    elif inputs or settings:
        reading = trial(_module_of(subject), inputs, settings)
        is_shown, depth = bool(reading.gradients), 1 if depth is None and not modules else depth
    elif highlight is not None or any([derivatives, gradients, lines, modules, depth, not loops]):
        raise TypeError(
            "These options apply to a graph, not to a model that has not run.\n"
            "Give it its inputs, as in ag.draw(net, x, depth=2), or draw its loss."
        )
    else:
        layers = dense_layers(module := _module_of(subject))
        dot = network_source(layers) if layers else outline_source(module, values)
        return Picture(dot, lambda: page(svg_element(dot)))

    chosen = highlight if isinstance(highlight, list | tuple) else [highlight]
    starts = [reading.find(tensor, "highlight") for tensor in chosen if tensor is not None]
    marked = downstream(reading.order, starts)
    is_shown = is_shown if gradients is None else gradients
    is_asked = derivatives or not loops or (depth or 0) > 1 or modules  # so it need fit no slide
    layout = None

    def source(layout: Layout, with_gradients: bool, is_on_page: bool = False) -> str:
        shown = reading.gradients if with_gradients and values else {}
        writer = BoxWriter(reading, shown, direction == "right", layout, values, is_on_page)
        return graph_source(writer, marked, derivatives)

    for layout in filter(Layout.fits, layouts(reading, lines, loops, modules, depth, starts)):
        if is_asked or _fits_a_slide(source(layout, is_shown), layout):
            break
    if layout is None:
        raise ValueError(
            f"Unfolded, this graph of {len(reading.made):,} operations is too large to lay out: a "
            f"picture takes up to {MAX_BOXES} boxes and {MAX_ARROWS} arrows.\n"
            "Leave out loops=False, or draw a tensor from earlier in the computation."
        )

    def steps(first: Layout = layout, back: bool = gradients is not False) -> str:
        if not is_asked and any(box.frame and box.frame.lineage[1:] for box in first.boxes):
            first = arrange(reading, reading.calls.down_to(1), starts)  # the reader opens blocks
        return step_through_page(reading, first, lambda part: source(part, back, True), back)

    dot = source(layout, is_shown)
    return Picture(dot, steps if values else lambda: page(svg_element(dot)))


def _fits_a_slide(source: str, layout: Layout) -> bool:
    try:
        short, long = sorted(72 * (float(x) + 0.4) for x in render(source, "plain").split()[2:4])
    except ImportError:  # there is no Graphviz to ask
        return len(layout.boxes) <= FEW_BOXES
    return short <= SLIDE[0] and long <= SLIDE[1]


def _module_of(model: object) -> Module:
    module = model if isinstance(model, Module) else getattr(model, "network_", None)
    if isinstance(module, Module):
        return module
    if hasattr(model, "fit"):
        raise ValueError(
            f"This {type(model).__name__} has no network to draw.\n"
            "If it is a network model, call .fit(X, y) first."
        )
    raise TypeError(
        f"draw needs a Tensor, a Module or a fitted network model, but got {type(model).__name__}."
        "\nFor a graph, compute the result from ag.Tensor(data, requires_grad=True)."
    )
