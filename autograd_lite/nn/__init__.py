"""Activations, losses and layers. The functions take tensors or plain arrays."""

from ..core import packages
from .activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from .convolution import Conv2d, conv2d, max_pool2d
from .layers import Dropout, Embedding, Flatten, Linear, Sequential, linear
from .losses import binary_cross_entropy, cross_entropy, huber, mse
from .module import Module
from .normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .recurrent import GRU, LSTM, RNN
from .transformer import MultiheadAttention, TransformerEncoderLayer, attention

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "Module",
    "MultiheadAttention",
    "Sequential",
    "TransformerEncoderLayer",
    "attention",
    "binary_cross_entropy",
    "conv2d",
    "cross_entropy",
    "elu",
    "gelu",
    "huber",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "mse",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]

packages.HIDDEN.add(__name__)
packages.SAVED.add(__name__)
