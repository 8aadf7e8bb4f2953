"""A residual network with batch normalisation (He et al., 2016) on Fashion-MNIST.

    python examples/resnet_fashion_mnist.py [folder]        # two epochs, about a minute: 0.91
    python examples/resnet_fashion_mnist.py --epochs 4      # passes 0.92

The folder holds the four *-ubyte.gz files from https://github.com/zalandoresearch/fashion-mnist
(Xiao, Rasul and Vollgraf, 2017). On Debian or Ubuntu, `apt install dataset-fashion-mnist` puts
them where this looks by default.
"""

import argparse
import math
import sys
import time
from functools import partial

import numpy as np

import autograd_lite as ag
from autograd_lite import nn

WIDTH, BATCH_SIZE = 24, 64


def convolution(n_in, n_out, size, stride, rng):
    """The normalisation has a bias of its own, so the filters need none."""
    filters = nn.Conv2d(n_in, n_out, size, stride, padding=1, bias=False, rng=rng)
    return nn.Sequential(filters, nn.BatchNorm2d(n_out))


class Residual(nn.Module):
    """Learns what to add to its input, so that gradients have a short way back."""

    def __init__(self, channels, rng):
        self.first = convolution(channels, channels, 3, 1, rng)
        self.second = convolution(channels, channels, 3, 1, rng)

    def forward(self, x):
        return nn.relu(x + self.second(nn.relu(self.first(x))))


def resnet(rng):
    return nn.Sequential(
        convolution(1, WIDTH, 4, 2, rng),  # to 14 x 14
        nn.relu,
        Residual(WIDTH, rng),
        convolution(WIDTH, 2 * WIDTH, 3, 2, rng),  # to 7 x 7
        nn.relu,
        Residual(2 * WIDTH, rng),
        nn.Flatten(),
        nn.Linear(2 * WIDTH * 7 * 7, 10, rng),
    ).astype(np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=2)
    options = parser.parse_args()
    try:
        X, y, X_test, y_test = ag.datasets.fashion_mnist(options.folder)
    except FileNotFoundError as error:
        sys.exit(str(error))
    X, X_test = X.reshape(-1, 1, 28, 28), X_test.reshape(-1, 1, 28, 28)

    net = resnet(rng := np.random.default_rng(0))
    steps = options.epochs * math.ceil(len(X) / BATCH_SIZE)
    rate = ag.optim.CosineDecay(0.005, steps, warmup=steps // 5)
    start = time.perf_counter()
    history = ag.train(
        net,
        partial(nn.cross_entropy, label_smoothing=0.1),
        X,
        y,
        optimizer=ag.optim.AdamW(net.parameters(), rate, weight_decay=0.1),
        epochs=options.epochs,
        batch_size=BATCH_SIZE,
        random_state=rng,
    )
    print(f"Trained in {time.perf_counter() - start:.0f} s: {history}")

    net.eval()  # from here on, normalise by the statistics that training has gathered
    with ag.no_grad():
        guesses = [net(X_test[at : at + 100]).argmax(axis=1) for at in range(0, len(X_test), 100)]
    accuracy = np.mean(np.concatenate(guesses) == y_test)
    print(f"Test accuracy {accuracy:.4f}")
