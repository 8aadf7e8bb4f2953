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
from .convolution import AvgPool2d, Conv1d, Conv2d, ConvTranspose2d, MaxPool2d
from .filtering import conv1d, conv2d, conv_transpose2d
from .layers import Dropout, Embedding, Flatten, Linear, Sequential, linear
from .losses import binary_cross_entropy, cross_entropy, huber, mse
from .module import Module
from .normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from .pooling import avg_pool2d, max_pool2d
from .recurrent import GRU, LSTM, RNN
from .transformer import MultiheadAttention, TransformerEncoderLayer, attention

__all__ = ["Dropout", "Embedding", "Flatten", "Linear", "Module", "Sequential", "linear"]
__all__ += ["Conv1d", "Conv2d", "ConvTranspose2d", "conv1d", "conv2d", "conv_transpose2d"]
__all__ += ["AvgPool2d", "MaxPool2d", "avg_pool2d", "max_pool2d"]
__all__ += ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm"]
__all__ += ["GRU", "LSTM", "RNN", "MultiheadAttention", "TransformerEncoderLayer", "attention"]
__all__ += ["elu", "gelu", "leaky_relu", "relu", "sigmoid", "silu", "softplus"]
__all__ += ["log_softmax", "logsumexp", "softmax"]
__all__ += ["binary_cross_entropy", "cross_entropy", "huber", "mse"]

packages.HIDDEN.add(__name__)
packages.SAVED.add(__name__)
