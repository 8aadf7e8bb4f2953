"""A stack of dense layers as units and weights, the way a textbook draws it."""

import copy
from dataclasses import dataclass, field

import numpy as np
from graphviz import Digraph

from ..core.graph import Array, Node, history, observer, recording, setting
from ..core.tensor import Tensor, node_of
from ..nn import Module
from . import markup
from .markup import FAINT, LINE, NEGATIVE, POSITIVE, cell, digraph, legend, table, text, tint
from .naming import op_of
from .notation import digits

MAX_UNITS = 8  # a wider layer shows its first and last units
MAX_LAYERS = 12
SPACING = 0.8  # inches between units
UNIT = {"shape": "circle", "fixedsize": "shape", "width": "0.64", "style": "filled"}
Unit = int | str | None  # its number, "bias", or None for the units that are left out


@dataclass
class Layer:
    weight: Array
    weight_name: str
    bias: Array = None
    activations: list[str] = field(default_factory=list)
    name: str | None = None  # of its output


def dense_layers(module: Module) -> list[Layer] | None:
    """The module's layers, if it is a plain stack of them. Only running it can tell."""
    matrices = [x for x in module.named_tensors().values() if x.ndim == 2]
    if not matrices or any(x.ndim > 2 for x in module.parameters()):
        return None
    try:
        with setting(recording, True), setting(observer, None), np.errstate(all="ignore"):
            twin = copy.deepcopy(module).eval()  # forward may keep state, or draw random numbers
            tensors = {path: x for path, x in twin.named_tensors().items() if x.dtype.kind == "f"}
            for x in tensors.values():  # a frozen layer is still a layer
                x.requires_grad = x.requires_grad or x.ndim == 2
            probe = Tensor(np.ones((1, len(matrices[0])), matrices[0].dtype), requires_grad=True)
            order = history(node_of(twin(probe)) or Node())
    except Exception:  # it takes some other kind of input, so it is no such stack
        return None
    paths = {node_of(x): x.name or path for path, x in tensors.items() if x.requires_grad}
    layers = _follow(node_of(probe) or Node(), order, paths)
    wanted = {x.name or path for path, x in tensors.items() if x.ndim == 2}
    is_whole = layers and wanted <= {layer.weight_name for layer in layers}
    return layers if is_whole and len(layers) <= MAX_LAYERS else None


def _follow(node: Node, order: list[Node], paths: dict[Node | None, str]) -> list[Layer]:
    """Walk from the input for as long as each operation is a layer, a bias or an activation."""
    layers: list[Layer] = []
    last_layer = max((x.serial for x in order if "@" in op_of(x).symbol), default=0)
    while users := [x for x in order if node in x.parents]:
        user, op = users[0], op_of(users[0])
        others = [(p, x) for p, x in zip(user.parents, user.inputs, strict=True) if p is not node]
        if len(users) > 1 or any(parent and parent not in paths for parent, _ in others):
            return []  # a branch, such as a skip connection
        is_layer = "@" in op.symbol and user.parents[0] is node
        if is_layer and others and others[0][0] and others[0][1].ndim == 2:
            layers.append(Layer(others[0][1], paths[others[0][0]], *[x for _, x in others[1:]]))
        elif not layers:
            if user.out.size != np.size(user.inputs[0]):  # only scaling may come before the first
                return []
        elif user.out.shape != node.out.shape:
            break
        elif op.symbol == "+" and others and others[0][0] and not layers[-1].activations:
            layers[-1].bias = np.broadcast_to(others[0][1], user.out.shape)[0]
        elif not (layers[-1].name and layers[-1].activations) or user.serial < last_layer:
            layers[-1].activations.append(op.name)
        else:  # what follows a named output is the loss
            break
        if layers:
            layers[-1].name = user.name
        node = user
    return layers


def _shown(count: int) -> list[Unit]:
    if count <= MAX_UNITS:
        return list(range(count))
    return [*range(MAX_UNITS // 2), None, *range(count - MAX_UNITS // 2 + 1, count)]


def network_source(layers: list[Layer]) -> str:
    dot = digraph(layout="neato", splines="false", outputorder="edgesfirst")
    widths = [len(layers[0].weight), *(layer.weight.shape[1] for layer in layers)]
    names = ["x", *(x.name or f"a{k}" for k, x in enumerate(layers, 2))]
    names[-1] = layers[-1].name or ("y" if layers[-1].activations else "out")
    columns = [_shown(width) for width in widths]
    for column, layer in zip(columns, layers, strict=False):
        column[:0] = ["bias"] * (layer.bias is not None)
    reach = (max(map(len, columns)) - 1) / 2 * SPACING
    across = max(2.6, 1.15 * reach)

    def caption(key: str, x: float, y: float, heading: str, remark: str) -> None:
        rows = [[cell(text(heading, size=14, bold=True))], [cell(text(remark, FAINT))]]
        dot.node(key, f"<{table(rows, cellpadding=1)}>", pos=f"{x},{y}!")

    for k, column in enumerate(columns):
        kind = "input" if k == 0 else "output" if k == len(layers) else "hidden"
        look = markup.LOOKS[{"input": "input", "hidden": "step", "output": "result"}[kind]]
        size = f"{widths[k]:,} unit{'s' * (widths[k] > 1)}"
        remark = ", ".join([size, *layers[k - 1].activations[:3]]) if k else size
        caption(f"layer{k}", k * across, reach + 0.75, kind, remark)
        for row, unit in enumerate(column):
            place = f"{k * across},{((len(column) - 1) / 2 - row) * SPACING}!"
            if unit is None:
                dot.node(f"gap{k}", f"<{text('⋮', FAINT, 22)}>", pos=place)
                continue
            fill, border, ink = ("white", LINE, FAINT) if unit == "bias" else look
            label = "1" if unit == "bias" else f"{names[k]}[{unit}]"
            label = f"<{text(label, ink, 12 if len(label) < 7 else 10)}>"
            style = UNIT | {"fillcolor": fill, "color": border, "penwidth": "1.5"}
            dot.node(f"unit{k}_{unit}", label, pos=place, **style)
    for k, layer in enumerate(layers):
        size = "{} × {}".format(*layer.weight.shape)
        caption(f"weight{k}", (k + 0.5) * across, -reach - 0.6, layer.weight_name, size)
        _join(dot, k, layer, columns[k], columns[k + 1])
    signs = (POSITIVE, "positive weight"), (NEGATIVE, "negative")
    dot.attr(label=legend([*signs, ("", "thicker is larger")]))
    return dot.source


def _join(dot: Digraph, k: int, layer: Layer, left: list[Unit], right: list[Unit]) -> None:
    weights = {
        (i, j): float(layer.bias[j] if i == "bias" else layer.weight[i, j])
        for i in left
        for j in right
        if i is not None and j not in (None, "bias")
    }
    scale = max((abs(w) for w in weights.values() if np.isfinite(w)), default=0) or 1
    for (i, j), w in sorted(weights.items(), key=lambda pair: abs(pair[1])):
        strength = abs(w) / scale if np.isfinite(w) else 1
        colour = tint(POSITIVE if w > 0 else NEGATIVE, 0.25 + 0.75 * strength) if w else "#e2e8f0"
        style = {"color": colour, "penwidth": f"{0.6 + 2.8 * strength:.2f}", "dir": "none"}
        style |= {} if np.isfinite(w) else {"color": markup.ALARM, "style": "dashed"}
        dot.edge(f"unit{k}_{i}", f"unit{k + 1}_{j}", tooltip=f"[{i},{j}] = {digits(w, 3)}", **style)
