"""Activations, losses and layers. The functions take tensors or plain arrays."""

from ..core import packages
from .activations import log_softmax, logsumexp, relu, sigmoid, softmax
from .convolution import Conv2d, conv2d, max_pool2d
from .layers import Dropout, Embedding, Linear, Sequential, linear
from .losses import binary_cross_entropy, cross_entropy, mse
from .module import Module
from .recurrent import LSTM, RNN

__all__ = [
    "LSTM",
    "RNN",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Linear",
    "Module",
    "Sequential",
    "binary_cross_entropy",
    "conv2d",
    "cross_entropy",
    "linear",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "mse",
    "relu",
    "sigmoid",
    "softmax",
]

packages.HIDDEN.add(__name__)
packages.SAVED.add(__name__)
