"""What k-Means and PCA find."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ...data.aliases import Table
from ..base import Estimator
from ..kmeans import KMeans
from ..pca import PCA
from ..solvers.nearest import Points
from .canvas import Axes, MaybeAxes, axes_or_new, colours, label_axes, panels

MOST_PANELS = 6


def kmeans_steps(
    model: KMeans,
    X: Table,
    steps: Sequence[int] | None = None,
    columns: tuple[Hashable, Hashable] = (0, 1),
    axes: Any = None,
) -> np.ndarray:
    """A panel per step: the centres, the way they came, and each row in its centre's colour.

    `steps` index `model.steps_`; the default is the first five and the last. `columns` are the
    two to show, by name or position. Returns an array of axes.
    """
    X, shown = np.asarray(model.check_X(X)), _positions(model, columns)
    last = len(model.steps_) - 1
    steps = [*range(min(last, MOST_PANELS - 1)), last] if steps is None else list(steps)
    if not steps or not all(isinstance(at, Integral) and ~last <= int(at) <= last for at in steps):
        raise ValueError(f"steps must list numbers from 0 to {last}, not {steps}.")
    axes, path = panels(len(steps), axes), model.steps_[:, :, shown]
    points, palette = Points(X, model.cluster_centers_.mean(axis=0)), colours(path.shape[1])
    for ax, step in zip(axes, np.mod(steps, last + 1), strict=True):
        centres = model.steps_[step]
        ax.scatter(*X[:, shown].T, s=10, color=palette[points.labels(centres)], alpha=0.6, lw=0)
        ax.plot(*path[: step + 1].transpose(2, 0, 1), ".-", color="black", lw=1, markersize=3)
        ax.scatter(*path[step].T, s=130, marker="X", color=palette, edgecolor="black", zorder=3)
        ax.update_datalim(path.reshape(-1, 2))  # the same view in every panel
        ax.autoscale_view()
        title = f"Step {step}" if step else "Start"
        ax.set_title(f"{title}: inertia {points.inertia(centres):.5g}")
        label_axes(ax, model, shown)
    return axes


def pca_axes(
    model: PCA, X: Table, columns: tuple[Hashable, Hashable] = (0, 1), ax: MaybeAxes = None
) -> Axes:
    """The rows, with u₁ and u₂ as arrows from their mean, two standard deviations long.

    `columns` are the two to show, by name or position.
    """
    X, shown = np.asarray(model.check_X(X)), _positions(model, columns)
    ax, mean = axes_or_new(ax), model.mean_[shown]
    ax.scatter(X[:, shown[0]], X[:, shown[1]], s=12, color="0.6", lw=0)
    reaches = 2 * np.sqrt(model.explained_variance_)[:, None] * model.components_ * model.scale_
    for at, reach in enumerate(reaches[:2, shown]):
        colour, share = colours(2)[at], model.explained_variance_ratio_[at]
        label = f"u{'₁₂'[at]}: {share:.1%} of the variance"
        ax.plot(*np.transpose([mean, mean + reach]), color=colour, lw=0.5, label=label)
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(mean + reach), tuple(mean), arrowprops=arrow)
    # Right angles look right when a unit of each scaled column is equally long.
    ax.set_aspect(model.scale_[shown[0]] / model.scale_[shown[1]], adjustable="datalim")
    label_axes(ax, model, shown)
    for handle in ax.legend().get_lines():
        handle.set_linewidth(2)
    return ax


def explained_variance(model: PCA, ax: MaybeAxes = None) -> Axes:
    """Each component's share of the variance as a bar, and their running total as a line."""
    model.require_fitted()
    ax, shares = axes_or_new(ax), model.explained_variance_ratio_
    numbers = np.arange(1, len(shares) + 1)
    ax.bar(numbers, shares, label="each")
    ax.plot(numbers, np.cumsum(shares), ".-", color="C1", label="together")
    ax.set(xlabel="component", ylabel="share of the variance", ylim=(0, 1.05))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend()
    return ax


def _positions(model: Estimator, columns: Sequence[Any]) -> list[int]:
    count, names = model.n_features_in_, list(getattr(model, "feature_names_in_", []))
    found = [names.index(column) if column in names else column for column in columns]
    if len(found) != 2 or not all(isinstance(at, Integral) and at in range(count) for at in found):
        raise ValueError(
            f"columns must be two of the model's {count} column(s), by name or by position from "
            f"0, not {columns!r}."
        )
    return found
