"""Plots of models. Each returns its matplotlib axes, and needs the [viz] extra."""

from .errors import error_against_l2, learning_curves
from .images import filters, reconstructions, samples
from .predictions import decision_regions, fitted_line
from .structure import explained_variance, kmeans_steps, pca_axes

__all__ = [
    "decision_regions",
    "error_against_l2",
    "explained_variance",
    "filters",
    "fitted_line",
    "kmeans_steps",
    "learning_curves",
    "pca_axes",
    "reconstructions",
    "samples",
]
