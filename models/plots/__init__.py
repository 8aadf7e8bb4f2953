"""Plots of models. Each returns its matplotlib axes, and needs the [viz] extra."""

from .errors import error_against_l2 as error_against_l2
from .errors import learning_curves as learning_curves
from .images import filters as filters
from .images import reconstructions as reconstructions
from .images import samples as samples
from .predictions import decision_regions as decision_regions
from .predictions import fitted_line as fitted_line
from .structure import explained_variance as explained_variance
from .structure import kmeans_steps as kmeans_steps
from .structure import pca_axes as pca_axes
