"""Seconds for one epoch of examples/resnet_fashion_mnist.py, and of its twin in eager PyTorch.

    OMP_NUM_THREADS=1 python benchmarks/resnet_epoch.py [folder]

Both start from the same weights and take the same batches, so their losses should nearly agree.
Our time includes compiling.
"""

import argparse
import math
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

import autograd_lite as ag

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/resnet_fashion_mnist.py"))
BATCH_SIZE = EXAMPLE["BATCH_SIZE"]


class Residual(torch.nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x):
        return torch.relu(x + self.second(torch.relu(self.first(x))))


def twin(layer):
    """The same layer in PyTorch, with the same weights."""
    match layer:
        case ag.nn.Sequential():
            return torch.nn.Sequential(*map(twin, layer))
        case ag.nn.Conv2d():
            filters, channels, *size = layer.weight.shape
            made = torch.nn.Conv2d(channels, filters, size, layer.stride, layer.padding, bias=False)
            made.weight.data = torch.tensor(layer.weight.data)
            return made
        case ag.nn.Linear():
            made = torch.nn.Linear(*layer.weight.shape)
            made.weight.data = torch.tensor(layer.weight.data.T.copy())
            made.bias.data = torch.tensor(layer.bias.data)
            return made
        case ag.nn.BatchNorm2d():
            return torch.nn.BatchNorm2d(*layer.shape)
        case ag.nn.Flatten():
            return torch.nn.Flatten()
    if layer is ag.nn.relu:
        return torch.nn.ReLU()
    return Residual(twin(layer.first), twin(layer.second))


def ours(net, X, y, rate):
    optimizer = ag.optim.AdamW(net.parameters(), rate, weight_decay=0.1)
    loss = partial(ag.nn.cross_entropy, label_smoothing=0.1)
    settings = {"epochs": 1, "batch_size": BATCH_SIZE, "shuffle": False, "progress": False}
    return ag.train(net, loss, X, y, optimizer=optimizer, **settings).train[0]


def pytorch(net, X, y, rate):
    optimizer, total = torch.optim.AdamW(net.parameters(), weight_decay=0.1), 0.0
    batches = zip(*(torch.from_numpy(x).split(BATCH_SIZE) for x in (X, y)), strict=True)
    for step, (images, labels) in enumerate(batches):
        optimizer.param_groups[0]["lr"] = rate(step)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(net(images), labels, label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        total += loss.item() * len(images)
    return total / len(X)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", nargs="?", default="/usr/share/datasets/fashion-mnist")
parser.add_argument("--rows", type=int, help="train on only so many pictures")
options = parser.parse_args()

X, y = (x[: options.rows] for x in ag.datasets.fashion_mnist(options.folder)[:2])
X, steps = X.reshape(-1, 1, 28, 28), math.ceil(len(X) / BATCH_SIZE)
rate = ag.optim.CosineDecay(0.005, steps, warmup=steps // 5)
net = EXAMPLE["resnet"](np.random.default_rng(0))
torch.optim.AdamW(twin(net).parameters())  # its first optimizer spends seconds on imports
for name, epoch, network in [
    ("autograd_lite", ours, net),
    ("PyTorch", pytorch, twin(net)),
    ("PyTorch, channels last", pytorch, twin(net).to(memory_format=torch.channels_last)),
]:
    start, start_of_work = time.perf_counter(), time.process_time()
    loss = epoch(network, X, y, rate)
    seconds, work = time.perf_counter() - start, time.process_time() - start_of_work
    print(f"{name:23} {seconds:6.1f} s, {work:6.1f} s of processor time, mean loss {loss:.4f}")
