"""Ready models, written on the public API alone, and the base classes for your own."""

from ..saving.classes import add_package as _add_package
from . import equations, plots
from .autoencoder import Autoencoder
from .base import (
    Classifier,
    Estimator,
    NetworkClassifier,
    NetworkModel,
    NetworkRegressor,
    NetworkTransformer,
    Regressor,
    Standardizer,
    Transformer,
)
from .cnn import CNNClassifier
from .conformance import ConformanceError, check_model
from .dbn import DBN
from .ffnn import FFNNClassifier, FFNNRegressor, feed_forward
from .kmeans import KMeans
from .linear_regression import LinearRegression
from .pca import PCA
from .recursive import RecursiveClassifier
from .regularization import l2_penalty
from .rnn import RNNClassifier
from .selection import choose_l2, judge
from .solvers.descent import ConvergenceError
from .svc import LinearSVC
from .toy_network import ToyNetwork

__all__ = [
    "DBN",
    "PCA",
    "Autoencoder",
    "CNNClassifier",
    "Classifier",
    "ConformanceError",
    "ConvergenceError",
    "Estimator",
    "FFNNClassifier",
    "FFNNRegressor",
    "KMeans",
    "LinearRegression",
    "LinearSVC",
    "NetworkClassifier",
    "NetworkModel",
    "NetworkRegressor",
    "NetworkTransformer",
    "RNNClassifier",
    "RecursiveClassifier",
    "Regressor",
    "Standardizer",
    "ToyNetwork",
    "Transformer",
    "check_model",
    "choose_l2",
    "equations",
    "feed_forward",
    "judge",
    "l2_penalty",
    "plots",
]

_add_package(__name__)
