"""A model's predictions, drawn over its data."""

from functools import partial
from typing import Any

import numpy as np

from ...data.aliases import Floats, Table
from ...data.labels import column_names, require_same_rows
from ..base import as_numbers
from .canvas import Axes, MaybeAxes, axes_or_new, colours, label_axes, plain


def fitted_line(
    model: Any,
    X: Table,
    y: Table,
    band: str | None = "confidence",
    level: float = 0.95,
    ax: MaybeAxes = None,
) -> Axes:
    """The points and a regressor's curve, for an X of one column.

    `band` is "confidence", "prediction" or None. It is drawn if the model has intervals that hold.
    """
    if band not in ("confidence", "prediction", None):
        raise ValueError(f"band must be 'confidence', 'prediction' or None, not {band!r}.")
    require_same_rows(X=X, y=y)
    x, values = _columns(model, X, 1, "fitted_line"), as_numbers(y, "y")
    if values.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(f"y needs one number for each of {len(x)} rows, not shape {values.shape}.")
    grid = np.linspace(x.min(), x.max(), 200)
    rows, bounds = _like_fitted(model, X, grid[:, None]), None
    curve = model.predict(rows)
    if band and hasattr(model, "inference_") and not model.inference_.obstacle:
        bounds = model.predict_interval(rows, band, level)
    ax = axes_or_new(ax)
    ax.scatter(x, values, s=18, color="0.25", label="data", zorder=3)
    (line,) = ax.plot(grid, curve, label="fit")
    if bounds is not None:
        label = f"{100 * level:g}% {band} band"
        ax.fill_between(grid, *bounds.T, color=line.get_color(), alpha=0.2, lw=0, label=label)
    label_axes(ax, model, [0])
    ax.set_ylabel("y" if (name := getattr(y, "name", None)) is None else plain(name))
    ax.legend()
    return ax


def decision_regions(
    model: Any, X: Table, y: Table | None = None, ax: MaybeAxes = None, points: int = 300
) -> Axes:
    """The plane coloured by the label that `model` predicts, under the rows of X.

    X has two columns. Its rows take the colour of y, or of their prediction. `model` is a
    classifier or `KMeans`, and is asked about a grid of `points` x `points`.
    """
    require_same_rows(X=X, y=y)
    data = _columns(model, X, 2, "decision_regions")
    labels = np.asarray(model.predict(X) if y is None else y).ravel()
    if len(labels) != len(data):
        raise ValueError(f"y needs one label for each of {len(data)} rows, but has {len(labels)}.")
    margin = 0.08 * np.where(np.ptp(data, axis=0) > 0, np.ptp(data, axis=0), 1)
    across, up = np.linspace(data.min(axis=0) - margin, data.max(axis=0) + margin, points).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    predicted = np.asarray(model.predict(_like_fitted(model, X, grid)))
    if predicted.dtype.kind == "f" and not hasattr(model, "classes_"):
        raise ValueError(f"decision_regions needs a model that predicts labels, not {model!r}.")
    classes, index = np.unique(np.concatenate([predicted, labels]), return_inverse=True)
    ax, palette = axes_or_new(ax), colours(len(classes))
    regions = palette[index[: len(grid)].reshape(points, points)]
    extent = (*across[[0, -1]], *up[[0, -1]])
    ax.imshow(regions, extent=extent, origin="lower", aspect="auto", alpha=0.25)
    own, scatter = index[len(grid) :], partial(ax.scatter, s=22, ec="white", lw=0.5)
    dots = [scatter(*data[own == at].T, color=colour) for at, colour in enumerate(palette)]
    ax.legend(dots, list(map(plain, classes)))
    label_axes(ax, model)
    return ax


def _columns(model: object, X: Table, count: int, plot: str) -> Floats:
    """X as numbers in the fitted order. The model may be a scikit-learn pipeline."""
    data = model.check_X(X) if hasattr(model, "check_X") else as_numbers(X)
    if data.shape[1:] != (count,):
        raise ValueError(
            f"{plot} needs a model of {count} column(s), but X has shape {data.shape}.\n"
            f"Fit one to so many columns, or to PCA({count}).fit_transform(X)."
        )
    return np.asarray(data)


def _like_fitted(model: object, X: Any, rows: Floats) -> Table:
    """New rows as the model takes them: a pipeline wants the names that X has."""
    if hasattr(model, "check_X") or not hasattr(X, "iloc"):
        return rows
    return type(X)(rows, columns=column_names(X))
