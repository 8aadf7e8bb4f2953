"""Errors over the epochs, and against λ."""

from typing import Any

import numpy as np

from ...data.aliases import Floats
from ..selection import L2Choice
from .canvas import Axes, MaybeAxes, axes_or_new, plain


def learning_curves(history: Any, ax: MaybeAxes = None, label: str | None = None) -> Axes:
    """The loss by epoch, from a `History` or a model with `history_`. Validation is dashed.

    To compare runs, draw each on the same `ax` with its own `label`.
    """
    history = getattr(history, "history_", history)
    if not getattr(history, "train", None):
        raise ValueError(
            "learning_curves needs a History, or a model that was fitted by gradient descent."
        )
    ax, prefix = axes_or_new(ax), "" if label is None else f"{plain(label)}: "
    epochs = np.arange(1, len(history.train) + 1)
    marker = "o" if len(epochs) == 1 else None
    (line,) = ax.plot(epochs, history.train, marker=marker, label=f"{prefix}training")
    if history.validation:
        colour = None if label is None else line.get_color()
        held_out = epochs[: len(history.validation)], history.validation
        ax.plot(*held_out, "--", color=colour, marker=marker, label=f"{prefix}validation")
    losses = np.concatenate([line.get_ydata() for line in ax.lines])
    ax.set(xlabel="epoch", ylabel="loss", yscale=_scale_for(losses))
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def error_against_l2(choice: L2Choice, ax: MaybeAxes = None) -> Axes:
    """The training and validation errors that `choose_l2` found, with the best λ marked."""
    ax, positive = axes_or_new(ax), choice.values[choice.values > 0]
    if len(positive) == len(choice.values):
        ax.set_xscale("log")
    elif len(positive):  # a logarithmic axis with a place for 0
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive[0])))
    ax.plot(choice.values, choice.train, "o-", label="training")
    ax.plot(choice.values, choice.validation, "s--", label="validation")
    ax.axvline(choice.l2, color="gray", linestyle=":", label=f"best: λ = {choice.l2:.3g}")
    scale = _scale_for(np.r_[choice.train, choice.validation])
    ax.set(xlabel="λ", ylabel=choice.measure, yscale=scale)
    ax.legend()
    return ax


def _scale_for(errors: Floats) -> str:
    errors = errors[np.isfinite(errors)]
    return "log" if len(errors) and 0 < 20 * errors.min() < errors.max() else "linear"
