"""Calls of the layers and losses, written so that make_references.py can run them in PyTorch."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autograd_lite.core.tensor import values_of


class Case(NamedTuple):
    """`name` in `nn` gets `settings`. A class is then called on arrays of `shapes` and `extra`."""

    name: str
    shapes: list
    settings: Any = ()
    extra: Any = ()
    args: tuple = ()

    def arrays(self):
        return [noise(shape, seed) * 2 for seed, shape in enumerate(self.shapes)]


def noise(shape, seed):
    """Numbers between -1 and 1 that no release of NumPy's generators can change."""
    return np.sin((np.arange(np.prod(shape, dtype=int)) + 1.5 * seed + 1) ** 2).reshape(shape)


def digest(arrays):
    """One number for each array, which depends on all of its entries."""
    return [float(np.sum(values_of(x) * (2 + noise(x.shape, 99)))) for x in arrays]


def reference(name):
    return json.loads((Path(__file__).parent / "reference/pytorch.json").read_text("utf-8"))[name]


def layer(name, *args, shapes, call=(), **settings):
    return Case(name, shapes, settings, call, args)


def function(name, *shapes, **settings):
    return Case(name, list(shapes), settings)


LABELS, TERMS = np.array([2, 0, 1, 2, 0]), np.array([0.5, 2.0, 1.25])
SOFT = noise((5, 3), 7) ** 2
BLIND = np.tri(3, 4, -1, dtype=bool)  # the first query sees nothing
PADDING = np.array([[False] * 3, [False, False, True]])
SEQUENCES, LENGTHS = [(3, 5, 2)], {"lengths": np.array([2, 5, 1])}
QKV = (2, 3, 2), (2, 4, 2), (2, 4, 3)

CASES = {
    "gelu": function("gelu", (3, 4)),
    "gelu-tanh": function("gelu", (3, 4), approximate="tanh"),
    "silu": function("silu", (3, 4)),
    "leaky_relu": function("leaky_relu", (3, 4), negative_slope=np.float64(0.2)),
    "elu": function("elu", (3, 4), alpha=np.float64(0.7)),
    "softplus": function("softplus", (3, 4)),
    "softplus-beta": function("softplus", (3, 4), beta=3, threshold=4),
    "attention": function("attention", *QKV),
    "attention-causal": function("attention", *QKV, causal=True),
    "attention-blind": function("attention", *QKV, mask=BLIND),
    "attention-added": function("attention", *QKV, mask=np.where(BLIND, noise((3, 4), 5), -np.inf)),
    "huber": function("huber", (3, 4), (3, 4)),
    "huber-none": function("huber", (3, 4), (3, 4), delta=0.6, reduction="none"),
    "mse-sum": function("mse", (3, 4), (3, 4), reduction="sum"),
    "mse-none": function("mse", (3, 4), (3, 4), reduction="none"),
    "binary-sum": function("binary_cross_entropy", (5, 3), target=SOFT > 0.5, reduction="sum"),
    "binary-none": function("binary_cross_entropy", (5, 3), target=SOFT > 0.5, reduction="none"),
    "entropy-weight": function("cross_entropy", (5, 3), target=LABELS, weight=TERMS),
    "entropy-ignored": function("cross_entropy", (5, 3), target=np.where(LABELS, LABELS, -100)),
    "entropy-smooth": function("cross_entropy", (5, 3), target=LABELS, label_smoothing=0.2),
    "entropy-soft": function(
        "cross_entropy", (5, 3), target=SOFT, weight=TERMS, label_smoothing=0.1
    ),
    "conv2d-groups": function("conv2d", (2, 4, 4, 5), (6, 2, 2, 2), dilation=(1, 2), groups=2),
    "conv2d-each": function("conv2d", (1, 2, 5, 4), (2, 1, 3, 3), stride=2, padding=3, groups=2),
    "conv1d": function("conv1d", (2, 2, 7), (3, 2, 3), stride=2, padding=1, dilation=2),
    "conv_transpose2d": function("conv_transpose2d", (2, 2, 3, 3), (2, 1, 2, 3), padding=(0, 1)),
    "avg_pool2d": function("avg_pool2d", (2, 2, 5, 4), kernel_size=2),
    "Conv1d": layer("Conv1d", 2, 4, 2, padding="same", groups=2, shapes=[(2, 2, 5)]),
    "Conv2d": layer("Conv2d", 2, 2, (3, 2), padding="same", dilation=2, shapes=[(2, 2, 3, 4)]),
    "ConvTranspose2d": layer(
        "ConvTranspose2d", 2, 4, (3, 2), 2, 1, (1, 0), 2, dilation=(1, 2), shapes=[(2, 2, 2, 3)]
    ),
    "MaxPool2d": layer("MaxPool2d", 3, 2, 1, shapes=[(2, 1, 5, 4)]),
    "AvgPool2d": layer("AvgPool2d", (3, 2), 2, 1, shapes=[(2, 1, 5, 4)]),
    "Flatten": layer("Flatten", shapes=[(2, 3, 2)]),
    "Flatten-middle": layer("Flatten", 1, 2, shapes=[(2, 3, 2, 2)]),
    "LayerNorm": layer("LayerNorm", 4, shapes=[(2, 3, 4)]),
    "LayerNorm-two": layer("LayerNorm", (3, 4), 0.01, bias=False, shapes=[(2, 3, 4)]),
    "GroupNorm": layer("GroupNorm", 2, 4, shapes=[(2, 4, 3, 2)]),
    "BatchNorm1d": layer("BatchNorm1d", 3, shapes=[(5, 3)]),
    "BatchNorm1d-all": layer("BatchNorm1d", 3, momentum=None, affine=False, shapes=[(2, 3, 4)]),
    "BatchNorm2d": layer("BatchNorm2d", 2, momentum=0.3, shapes=[(3, 2, 2, 3)]),
    "BatchNorm2d-own": layer("BatchNorm2d", 2, track_running_stats=False, shapes=[(3, 2, 2, 3)]),
    "heads": layer("MultiheadAttention", 4, 2, shapes=[(2, 2, 4), (2, 3, 4), (2, 3, 4)]),
    "heads-masks": layer(
        "MultiheadAttention",
        4,
        2,
        bias=False,
        shapes=[(2, 3, 4)] * 3,
        call={
            "key_padding_mask": PADDING,
            "attn_mask": (noise((4, 3, 3), 1) > 0.3) & (np.arange(3) > 0),
            "average_attn_weights": False,
        },
    ),
    "encoder": layer(
        "TransformerEncoderLayer",
        *(4, 2, 6, 0.0),
        shapes=[(2, 3, 4)],
        call={"src_key_padding_mask": PADDING},
    ),
    "encoder-first": layer(
        "TransformerEncoderLayer",
        *(4, 2, 6, 0.0, "gelu"),
        norm_first=True,
        shapes=[(2, 3, 4)],
        call={"src_mask": ~np.tri(3, dtype=bool), "is_causal": True},
    ),
    "GRU": layer("GRU", 2, 3, shapes=[*SEQUENCES, (1, 3, 3)]),
    "GRU-lengths": layer("GRU", 2, 2, bias=False, shapes=SEQUENCES, call=LENGTHS),
    "GRU-both": layer(
        "GRU", 2, 2, bidirectional=True, shapes=[*SEQUENCES, (2, 3, 2)], call=LENGTHS
    ),
    "RNN-deep": layer("RNN", 2, 1, 2, bidirectional=True, shapes=SEQUENCES),
    "RNN-both": layer("RNN", 2, 2, 2, bidirectional=True, shapes=SEQUENCES, call=LENGTHS),
    "LSTM-both": layer("LSTM", 2, 2, bidirectional=True, shapes=SEQUENCES, call=LENGTHS),
} | {
    f"entropy-all-{reduction}": function(
        "cross_entropy",
        (5, 3),
        target=LABELS,
        weight=TERMS,
        ignore_index=1,
        label_smoothing=0.1,
        reduction=reduction,
    )
    for reduction in ("mean", "sum", "none")
}


def made(nn, case):
    """The case's module with fixed parameters, or a module that calls its function."""
    thing, settings = getattr(nn, case.name), dict(case.settings)
    if not isinstance(thing, type):
        return type("Call", (nn.Module,), {"forward": lambda _, *x: thing(*x, **settings)})()
    module = thing(*case.args, **settings)
    for seed, parameter in enumerate(module.parameters()):
        parameter.data = noise(parameter.shape, seed + 10)
    return module


# An optimizer's name, its settings, those of its second group, and a limit on the gradient's norm.
OPTIMIZERS = {
    "SGD-decay": ("SGD", {"lr": 0.05, "momentum": 0.8, "weight_decay": 0.1}, None, None),
    "SGD-groups": ("SGD", {"lr": 0.05}, {"lr": 0.02, "momentum": 0.9, "weight_decay": 0.3}, None),
    "SGD-clipped": ("SGD", {"lr": 0.1}, None, 1.0),
    "Adam-decay": ("Adam", {"lr": 0.05, "weight_decay": 0.1}, {"betas": (0.5, 0.9)}, None),
    "AdamW": ("AdamW", {}, None, None),
    "AdamW-groups": ("AdamW", {"lr": 0.05, "weight_decay": 0.2}, {"weight_decay": 0}, 0.5),
    "RMSprop": ("RMSprop", {}, None, None),
    "RMSprop-all": ("RMSprop", {"alpha": 0.9, "weight_decay": 0.1}, {"momentum": 0.5}, None),
}


def optimizer_for(optim, name, a, b):
    kind, settings, own, _ = OPTIMIZERS[name]
    return getattr(optim, kind)(
        [{"params": [a]}, {"params": b} | own] if own else [a, b], **settings
    )


def starts(is_complex):
    return [noise(s, 1) + noise(s, 2) * 1j if is_complex else noise(s, 1) for s in [(2, 3), (3,)]]


def bowl(a, b):
    return (abs(a * b - 1) ** 2).sum() + (abs(a) ** 4).sum()
