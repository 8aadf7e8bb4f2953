"""Models of a real size and shape, each with its inputs and a loss."""

import itertools

import numpy as np

import autograd_lite as ag
from autograd_lite import nn


class Attention(nn.Module):
    def __init__(self, width, heads):
        self.qkv, self.out, self.heads = (
            nn.Linear(width, 3 * width, 0),
            nn.Linear(width, width, 1),
            heads,
        )

    def forward(self, x):
        q, k, v = self.qkv(x).reshape(*x.shape[:2], 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = q @ k.mT / q.shape[-1] ** 0.5
        weights = nn.softmax(np.where(np.tri(x.shape[1], dtype=bool), scores, -np.inf))
        return self.out((weights @ v).swapaxes(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self, width):
        self.norm1, self.attention = nn.LayerNorm(width), Attention(width, 4)
        self.norm2 = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 64, 2), nn.gelu, nn.Linear(64, width, 3))

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


def built_in_block(width):
    return nn.TransformerEncoderLayer(width, 4, 64, activation="gelu", rng=0)


class Transformer(nn.Module):
    def __init__(self, count, block):
        self.embedding = nn.Embedding(50, 32, rng=0)
        self.positions = ag.Tensor(np.random.default_rng(0).normal(size=(16, 32)), True)
        self.blocks = [block(32) for _ in range(count)]
        self.norm, self.head = nn.LayerNorm(32), nn.Linear(32, 50, 4)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


class Residual(nn.Module):
    def __init__(self, n_in, n):
        self.conv1, self.norm1 = nn.Conv2d(n_in, n, 3, n // n_in, 1, rng=0), nn.BatchNorm2d(n)
        self.conv2, self.norm2 = nn.Conv2d(n, n, 3, 1, 1, rng=1), nn.BatchNorm2d(n)
        self.shortcut = nn.Conv2d(n_in, n, 1, 2, rng=2) if n != n_in else None

    def forward(self, x):
        y = self.norm2(self.conv2(nn.relu(self.norm1(self.conv1(x)))))
        return nn.relu(y + (self.shortcut(x) if self.shortcut else x))


class ResNet(nn.Module):
    def __init__(self):
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1, rng=0), nn.BatchNorm2d(8), nn.relu)
        widths = [8] * 4 + [16] * 3 + [32] * 3
        self.blocks = [Residual(*pair) for pair in itertools.pairwise(widths)]
        self.head = nn.Linear(32, 10, 0)

    def forward(self, images):
        x = self.stem(images)
        for block in self.blocks:
            x = block(x)
        return self.head(x.mean(axis=(2, 3)))


def double_conv(n_in, n):
    first, second = nn.Conv2d(n_in, n, 3, 1, 1, rng=0), nn.Conv2d(n, n, 3, 1, 1, rng=1)
    return nn.Sequential(first, nn.BatchNorm2d(n), nn.relu, second, nn.BatchNorm2d(n), nn.relu)


class UNet(nn.Module):
    def __init__(self, widths=(4, 8, 16)):
        self.down = [double_conv(*pair) for pair in zip((1, *widths), widths, strict=False)]
        self.pool, self.bottom = nn.MaxPool2d(2), double_conv(widths[-1], 2 * widths[-1])
        self.grow = [nn.ConvTranspose2d(2 * n, n, 2, 2, rng=0) for n in widths[::-1]]
        self.up = [double_conv(2 * n, n) for n in widths[::-1]]
        self.head = nn.Conv2d(widths[0], 1, 1, rng=0)

    def forward(self, images):
        x, skips = images, []
        for down in self.down:
            skips.append(down(x))
            x = self.pool(skips[-1])
        x = self.bottom(x)
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(np.concatenate([skips.pop(), grow(x)], axis=1))
        return self.head(x)


class Tagger(nn.Module):
    def __init__(self):
        self.embedding, self.drop = nn.Embedding(50, 16, 0, rng=0), nn.Dropout(0.1, 0)
        self.lstm = nn.LSTM(16, 24, 2, bidirectional=True, rng=0)
        self.head = nn.Linear(48, 50, 0)

    def forward(self, tokens):
        states, _ = self.lstm(self.drop(self.embedding(tokens)))
        return self.head(states)


class Siamese(nn.Module):
    """One encoder for two inputs, a weight that is tied, and a dict of results."""

    def __init__(self):
        self.encoder = nn.Sequential(nn.Linear(12, 16, 0), nn.gelu, nn.Linear(16, 8, 1))
        self.decoder, self.judge = nn.Linear(8, 16, 2), nn.Linear(8, 1, 3)

    def forward(self, left, right):
        a, b = self.encoder(left), self.encoder(right)
        copy = np.tanh(self.decoder(a)) @ self.encoder[0].weight.T
        return {"same": nn.sigmoid(self.judge(np.abs(a - b))), "copy": copy}


class Mixture(nn.Module):
    """A cell in a loop, experts side by side, and a mask."""

    def __init__(self):
        self.cell, self.gate = nn.Linear(12, 8, 0), nn.Linear(8, 6, 1)
        self.experts = [
            nn.Sequential(nn.Linear(8, 8, k), nn.relu, nn.Linear(8, 3, k)) for k in range(6)
        ]

    def forward(self, steps, allowed):
        h = np.zeros((len(steps), 8))
        for t in range(steps.shape[1]):
            h = np.tanh(self.cell(np.concatenate([steps[:, t], h], axis=1)))
        shares = nn.softmax(np.where(allowed, self.gate(h), -np.inf))
        answers = np.stack([expert(h) for expert in self.experts], axis=1)
        return np.sum(shares[..., None] * answers, axis=1), shares


def case(name):
    """The model of this name, its inputs, and a function from its result to a loss."""
    rng = np.random.default_rng(0)
    tokens, targets = rng.integers(50, size=(2, 2, 16))
    kind, _, count = name.partition(" ")
    if kind in ("transformer", "encoder", "lstm"):
        block = Block if kind == "transformer" else built_in_block
        net = Transformer(int(count), block) if count else Tagger()
        return net, [tokens], lambda y: nn.cross_entropy(y, targets)
    if kind == "resnet":
        labels = np.array([1, 7])
        return ResNet(), [rng.normal(size=(2, 3, 16, 16))], lambda y: nn.cross_entropy(y, labels)
    if kind == "unet":
        return UNet(), [rng.normal(size=(2, 1, 16, 16))], lambda y: np.mean(y**2)
    if kind == "siamese":
        inputs = list(rng.normal(size=(2, 5, 12)))
        return Siamese(), inputs, lambda y: np.mean(y["same"]) + np.mean(y["copy"] ** 2)
    inputs = [rng.normal(size=(5, 20, 4)), np.arange(6) < 5]
    return Mixture(), inputs, lambda y: np.mean(y[0] ** 2)
