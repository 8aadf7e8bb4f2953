"""What the plots share: axes to draw on, colours, and labels that stay plain text."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ...data.aliases import Floats
from ...extras import require

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
MaybeAxes: TypeAlias = "Axes | None"


def axes_or_new(ax: MaybeAxes = None) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    return ax or require("matplotlib.pyplot", "viz").subplots(layout="constrained")[1]


def panels(count: int, axes: Any = None, columns: int = 3, inches: float = 3.2) -> np.ndarray:
    """A flat array of `count` axes: the first of `axes`, or those of a new pyplot figure."""
    if axes is not None:
        if np.size(axes) < count:
            raise ValueError(f"This plot needs {count} axes, but got {np.size(axes)}.")
        return np.ravel(axes)[:count]
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    size = inches * columns, inches * rows
    figure = require("matplotlib.pyplot", "viz").figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(rows, columns, at + 1) for at in range(count)])


def colours(count: int) -> Floats:
    """So many distinct colours, as rows of red, green, blue and alpha."""
    maps = require("matplotlib", "viz").colormaps
    return maps["tab10"](range(count)) if count <= 10 else maps["turbo"](np.linspace(0, 1, count))


def plain(text: object) -> str:
    """A name from the user's data, which matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def label_axes(ax: Axes, model: object, shown: Sequence[int] = (0, 1)) -> None:
    """Name the x axis, and any y axis, after these columns of a fitted model."""
    names = getattr(model, "feature_names_in_", None)
    for axis, column in zip((ax.xaxis, ax.yaxis), shown, strict=False):
        axis.set_label_text(f"x{column + 1}" if names is None else plain(names[column]))
