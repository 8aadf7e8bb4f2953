"""Remake the pictures in this folder: python docs/images/make.py [folder]"""

import sys
from pathlib import Path

import numpy as np
from autograd_lite.models import ToyNetwork

import autograd_lite as ag
from autograd_lite import nn


def toy_network(folder):
    rng = np.random.default_rng(0)
    W1 = ag.Tensor(rng.normal(size=(3, 4)), requires_grad=True)
    W2 = ag.Tensor(rng.normal(size=(4, 3)), requires_grad=True)
    x, t = np.array([1.0, 0.5, -1.2]), np.array([1.0, 0.0, 0.0])

    a2 = ag.nn.sigmoid(x @ W1)
    y = ag.nn.softmax(a2 @ W2)
    C = -np.sum(t * np.log(y))
    C.backward()

    ag.draw(C, lines=True, direction="right").save(folder / "toy.svg")
    ag.draw(C, derivatives=True, highlight=W2).save(folder / "toy_derivatives.svg")
    ag.draw(ToyNetwork()).save(folder / "toy_units.svg")


def three_layers(folder):
    X, labels = ag.datasets.digits()
    X, labels = X[:32] / 16, labels[:32]
    net = nn.Sequential(
        nn.Linear(64, 32, rng=0), nn.relu,
        nn.Linear(32, 16, rng=1), nn.relu,
        nn.Linear(16, 10, rng=2),
    )  # fmt: skip
    logits = net(X)
    loss = nn.cross_entropy(logits, labels)
    loss.backward()
    ag.draw(loss).save(folder / "three_layers.svg")


def loop(folder):
    rng = np.random.default_rng(0)
    W = ag.Tensor(rng.normal(size=(3, 3)), requires_grad=True)
    h = np.zeros(3)
    for x in rng.normal(size=(200, 3)):
        h = np.tanh(h @ W + x)
    loss = np.sum(h**2)
    loss.backward()
    ag.draw(loss, lines=True, direction="right").save(folder / "loop.svg")


class Block(nn.Module):
    def __init__(self, rng):
        self.norm1, self.attention = nn.LayerNorm(32), nn.MultiheadAttention(32, 4, rng=rng)
        self.norm2 = nn.LayerNorm(32)
        self.mlp = nn.Sequential(nn.Linear(32, 128, rng), nn.gelu, nn.Linear(128, 32, rng))

    def forward(self, x):
        x = x + self.attention(self.norm1(x), is_causal=True)[0]
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, rng):
        self.embedding = nn.Embedding(100, 32, rng=rng)
        self.positions = ag.Tensor(rng.normal(size=(16, 32)), requires_grad=True)
        self.blocks = [Block(rng) for _ in range(24)]
        self.norm, self.head = nn.LayerNorm(32), nn.Linear(32, 100, rng)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def transformer(folder):
    rng = np.random.default_rng(0)
    net, (tokens, targets) = Transformer(rng), rng.integers(100, size=(2, 4, 16))
    ag.draw(net, tokens, values=False, direction="right").save(folder / "transformer_plan.svg")
    logits = net(tokens)
    loss = nn.cross_entropy(logits, targets)
    ag.draw(loss, gradients=True).save(folder / "transformer.svg")


if __name__ == "__main__":
    for make in (toy_network, three_layers, loop, transformer):
        make(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
