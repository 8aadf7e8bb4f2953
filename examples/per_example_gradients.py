"""A gradient for each example: find the mislabelled digits, then train without trusting them.

`vmap(grad(loss))` gives all those gradients in one pass. An example that the network cannot fit
keeps a long one, and clipping each before the mean stops it from pulling harder than the rest.
"""

import numpy as np

import autograd_lite as ag

rng = np.random.default_rng(0)
X, true_labels = ag.datasets.digits()
X = X / X.max()
labels, spoilt = true_labels.copy(), rng.choice(len(X), 50, replace=False)
labels[spoilt] = (labels[spoilt] + rng.integers(1, 10, 50)) % 10

net = ag.nn.Sequential(ag.nn.Linear(64, 32, rng), np.tanh, ag.nn.Linear(32, 10, rng))


def loss(net, image, label):
    return ag.nn.cross_entropy(net(image), label)


def gradient_and_length(image, label):
    slopes = ag.grad(loss)(net, image, label)
    return slopes, np.sqrt(sum(np.sum(g**2) for g in slopes.values()))


@ag.compile
def clipped_step(images, labels):
    slopes, lengths = ag.vmap(gradient_and_length)(images, labels)
    weights = 1 / np.maximum(lengths, 1) / len(images)
    for name, parameter in net.named_parameters().items():
        parameter -= np.tensordot(weights, slopes[name], 1)


for _ in range(600):
    batch = rng.integers(len(X), size=64)
    clipped_step(X[batch], labels[batch])

accuracy = np.mean(np.argmax(net(X), axis=1) == true_labels)
suspects = np.argsort(ag.vmap(gradient_and_length)(X, labels)[1])[-50:]
found = np.isin(suspects, spoilt).sum()
print(f"{accuracy:.1%} of the digits get their true label, though 50 were taught a wrong one.")
print(f"{found} of the 50 longest gradients belong to those.")
