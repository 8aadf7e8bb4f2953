"""A variational autoencoder (Kingma and Welling, 2014) learns a map of digits, and draws new ones.

    python examples/variational_autoencoder.py      # writes to ./output/; needs the [viz] extra

The encoder gives each image a cloud of likely codes, and the decoder turns a code back into an
image. The loss keeps the clouds near a standard normal, so any code drawn from that is a digit.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import autograd_lite as ag
from autograd_lite import nn

CODE_SIZE, BATCH_SIZE = 2, 64

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--epochs", type=int, default=300)
options = parser.parse_args()

pixels, labels = ag.datasets.digits()
images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
(X, y), (X_test, _) = ag.datasets.split(images, labels, test=0.1, random_state=0)


class VariationalAutoencoder(nn.Module):
    def __init__(self, rng):
        self.rng = rng
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 32, 4, stride=2, padding=1, rng=rng),  # 8 x 8 to 4 x 4
            nn.silu,
            nn.Conv2d(32, 64, 4, stride=2, padding=1, rng=rng),  # to 2 x 2
            nn.silu,
            nn.Flatten(),
            nn.Linear(64 * 2 * 2, 2 * CODE_SIZE, rng),
        )
        self.decoder = nn.Sequential(
            nn.Linear(CODE_SIZE, 64 * 2 * 2, rng),
            nn.silu,
            lambda h: h.reshape(-1, 64, 2, 2),
            nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, rng=rng),  # to 4 x 4
            nn.silu,
            nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1, rng=rng),  # to 8 x 8
        )

    def encode(self, images):
        """The mean of each image's cloud, and the logarithm of its variance."""
        return np.split(self.encoder(images), 2, axis=1)

    def forward(self, images):
        mean, log_variance = self.encode(images)
        # The noise is drawn apart from the mean and the variance, so both get gradients.
        noise = self.rng.standard_normal(mean.shape, dtype=np.float32)
        return self.decoder(mean + np.exp(log_variance / 2) * noise), mean, log_variance


def negative_elbo(outputs, images):
    """Nats for each image: to restore its pixels, and for its cloud's distance from the normal."""
    logits, mean, log_variance = outputs
    restoring = nn.binary_cross_entropy(logits, images, reduction="sum")
    divergence = np.sum(mean**2 + np.exp(log_variance) - log_variance - 1) / 2
    return (restoring + divergence) / len(images)


net = VariationalAutoencoder(rng := np.random.default_rng(0)).astype(np.float32)
steps = options.epochs * math.ceil(len(X) / BATCH_SIZE)
history = ag.train(
    net,
    negative_elbo,
    X,
    X,
    optimizer=ag.optim.Adam(net.parameters(), ag.optim.CosineDecay(0.005, steps)),
    epochs=options.epochs,
    batch_size=BATCH_SIZE,
    validation=(X_test, X_test),
    random_state=rng,
)
print(history)

ticks = np.linspace(-2, 2, 13, dtype=np.float32)
grid = np.stack(np.meshgrid(ticks, ticks[::-1]), axis=-1).reshape(-1, 2)
with ag.no_grad():
    codes, drawn = net.encode(X)[0].data, nn.sigmoid(net.decoder(grid)).data
tiles = np.pad(drawn.reshape(13, 13, 8, 8), [(0, 0), (0, 0), (1, 1), (1, 1)])

figure = Figure(figsize=(11, 5), layout="constrained")
left, right = figure.subplots(1, 2)
dots = left.scatter(*codes.T, c=y, s=8, cmap="tab10", vmin=-0.5, vmax=9.5)
figure.colorbar(dots, ax=left, ticks=range(10), label="digit")
left.set(title="The code of each image, learned without its label", aspect="equal")
edge = ticks[-1] + (ticks[1] - ticks[0]) / 2
right.imshow(np.hstack(np.hstack(tiles)), cmap="gray_r", extent=(-edge, edge, -edge, edge))
right.set(title="What the decoder draws for each code")
Path("output").mkdir(exist_ok=True)
figure.savefig("output/digit_map.png")
print("Wrote output/digit_map.png")
