"""Pictures of what image models learn: filters, reconstructions and generated samples."""

import math
from typing import Any

import numpy as np

from ... import Tensor
from ...data.aliases import Floats, Shape, Table
from ..base import as_numbers, require_count
from .canvas import Axes, MaybeAxes, axes_or_new

GAP_COLOUR = "0.75"


def filters(
    model: Any, shape: Shape | None = None, columns: int | None = None, ax: MaybeAxes = None
) -> Axes:
    """The first layer's weights, a tile for each unit: red is positive and blue negative.

    `model` is a fitted network, a module, or an array of (filters, channels, height, width).
    Filters with several channels get a row for each. A dense layer's weights are folded into
    images of `shape`, which a square number of inputs does not need.
    """
    weights = _first_weights(model)
    if weights.ndim == 4:
        if weights.shape[1] > 1:
            columns = len(weights)
        tiles = np.concatenate(np.swapaxes(weights, 0, 1))
    else:
        tiles = _as_images(weights, shape)
    limit = np.abs(tiles).max() or 1
    ax = _show(tiles, columns, ax, "Filters of the first layer", "RdBu_r", (-limit, limit))
    ax.figure.colorbar(ax.images[-1], cax=ax.inset_axes((1.02, 0, 0.03, 1)), label="weight")
    return ax


def reconstructions(
    model: Any, X: Table, shape: Shape | None = None, n: int = 10, ax: MaybeAxes = None
) -> Axes:
    """The first `n` rows of X as images, each above `inverse_transform(transform(row))`.

    It suits an autoencoder, PCA or a DBN. `shape` is (height, width) or (channels, height,
    width); square grey images need none.
    """
    require_count("n", n)
    rows = model.check_X(X)[:n]
    rebuilt = model.inverse_transform(model.transform(rows))
    tiles = _as_images(np.concatenate([rows, rebuilt]), shape)
    ax = _show(tiles, len(rows), ax, "Reconstructions", "gray_r", (rows.min(), rows.max()))
    height = tiles.shape[1]
    ax.set_yticks([(height + 1) / 2, 3 * (height + 1) / 2], ["original", "rebuilt"])
    return ax


def samples(
    model: Any,
    n: int = 40,
    shape: Shape | None = None,
    columns: int | None = None,
    ax: MaybeAxes = None,
) -> Axes:
    """`n` images from `model.sample(n)`. An array of images or rows may stand for the model."""
    require_count("n", n)
    is_model = hasattr(model, "fit")
    if is_model and not hasattr(model, "sample"):
        raise TypeError(f"{type(model).__name__} has no method sample. Pass an array of images.")
    drawn = model.sample(n) if is_model else model
    tiles = _as_images(as_numbers(drawn)[:n], shape)
    limits = (min(0, tiles.min()), max(1, tiles.max()))
    return _show(tiles, columns, ax, "Generated samples", "gray_r", limits)


def _first_weights(model: Any) -> Floats:
    """An array whose first axis runs over the units."""
    if hasattr(model, "require_fitted"):
        model.require_fitted()
    source = getattr(model, "network_", getattr(model, "components_", model))
    if hasattr(source, "parameters"):
        source = next(p for p in source.parameters() if p.ndim > 1)
    weights = as_numbers(source, "filters")
    # A dense layer keeps a column for each unit.
    return weights.T if isinstance(source, Tensor) and weights.ndim == 2 else weights


def _as_images(rows: Floats, shape: Shape | None) -> Floats:
    """(images, height, width), or (images, height, width, 3) for colour."""
    size = math.prod(rows.shape[1:])
    if shape is None:
        shape = rows.shape[1:] if rows.ndim > 2 else (math.isqrt(size),) * 2
    if rows.ndim < 2 or math.prod(shape) != size or tuple(shape[:-2]) not in ((), (1,), (3,)):
        raise ValueError(
            f"Rows of {size} values do not fold into images of {tuple(shape)}.\n"
            "Pass shape=(height, width), or shape=(3, height, width) for colour."
        )
    images = np.moveaxis(rows.reshape(len(rows), -1, *shape[-2:]), 1, -1)
    return images[..., 0] if images.shape[-1] == 1 else images


def _show(
    tiles: Floats,
    columns: int | None,
    ax: MaybeAxes,
    title: str,
    colours: str,
    limits: tuple[float, float],
) -> Axes:
    """The tiles as one image, a pixel apart."""
    require_count("columns", columns, optional=True)
    columns = min(len(tiles), columns or math.ceil(math.sqrt(2.5 * len(tiles))))
    height, width = tiles.shape[1] + 1, tiles.shape[2] + 1
    size = (math.ceil(len(tiles) / columns) * height + 1, columns * width + 1)
    sheet = np.full((*size, *tiles.shape[3:]), np.nan)
    for at, tile in enumerate(tiles):
        top, left = at // columns * height, at % columns * width
        sheet[top + 1 : top + height, left + 1 : left + width] = tile
    low, high = limits
    if sheet.ndim == 3:  # matplotlib ignores vmin and vmax for colour
        sheet = np.clip((sheet - low) / ((high - low) or 1), 0, 1)
    if ax is None:
        ax = axes_or_new()
        ax.figure.set(size_inches=(7, min(9, 0.6 + 6 * size[0] / size[1])))
    ax.imshow(sheet, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    ax.set(title=title, xticks=[], yticks=[], facecolor=GAP_COLOUR)
    ax.tick_params(length=0)
    return ax
