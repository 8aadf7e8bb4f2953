"""The workloads' starting parameters and data, the same for every engine."""

import itertools

import numpy as np
from numpy.random import default_rng

RATE = 0.01
DENSE = {  # layer sizes, batch, activation, dtype
    "toy": ((2, 4, 3), 1, "sigmoid", np.float64),
    "iris": ((4, 16, 3), 32, "sigmoid", np.float64),
    "digits": ((64, 128, 10), 64, "relu", np.float32),
    "fashion": ((784, 256, 128, 10), 128, "relu", np.float32),
}
NAMES = ["chain", *DENSE, "rnn", "cnn", "rosenbrock", "transformer", "resnet", "graph"]
HEADS = 4


def make(name):
    """The parameters and the data, as two lists of arrays."""
    rng = default_rng(0)

    def weights(*shape, fan_in=None, dtype=np.float32):
        return (rng.normal(size=shape) / np.sqrt(fan_in or shape[0])).astype(dtype)

    def batch(*shape, classes=10, dtype=np.float32):
        return [rng.normal(size=shape).astype(dtype), rng.integers(classes, size=shape[0])]

    def norms(*sizes):
        return [np.full(n, start, np.float32) for n in sizes for start in (1, 0)]

    if name in DENSE:
        sizes, rows, _, dtype = DENSE[name]
        layers = [
            (weights(*s, dtype=dtype), np.zeros(s[1], dtype)) for s in itertools.pairwise(sizes)
        ]
        return list(itertools.chain(*layers)), batch(rows, sizes[0], classes=sizes[-1], dtype=dtype)
    if name == "chain":
        return [rng.uniform(0.9, 1.1, 8), rng.uniform(-0.1, 0.1, 8)], [rng.normal(size=8)]
    if name == "rnn":
        zeros = np.zeros(64, np.float32), np.zeros(10, np.float32)
        x, t = batch(32, 50, 16)
        steps_first = np.ascontiguousarray(x.swapaxes(0, 1))
        return [weights(16, 64), weights(64, 64), zeros[0], weights(64, 10), zeros[1]], [
            steps_first,
            t,
        ]
    if name == "cnn":
        filters = [weights(6, 1, 5, 5, fan_in=25), weights(16, 6, 5, 5, fan_in=150)]
        return [*filters, weights(256, 120), weights(120, 10)], batch(64, 1, 28, 28)
    if name == "transformer":
        block = [(64, 192), (64, 64), (64, 256), (256, 64)]
        layers = [x for s in block * 2 for x in (weights(*s), np.zeros(s[1], np.float32))]
        tables = [weights(65, 64), weights(64, 64), weights(64, 65)]
        return [*tables, *layers, *norms(*[64] * 5)], list(rng.integers(65, size=(2, 16, 64)))
    if name == "resnet":
        sizes = [3, 16, 16, 16, 32, 32, 32]
        filters = [weights(f, c, 3, 3, fan_in=9 * c) for c, f in itertools.pairwise(sizes)]
        return [weights(32, 10), *filters, *norms(*sizes[1:])], batch(32, 3, 32, 32)
    if name == "graph":
        edges = rng.integers(3000, size=(2, 15_000))
        return [weights(64, 32), weights(32, 7)], [*batch(3000, 64, classes=7), *edges]
    return [rng.uniform(-1, 1, 1_000_000)], []


def loss_function(name, library):
    """`loss(parameters, *data)`, written once for all engines. `library` has their functions."""
    linear, cross_entropy = library.linear, library.cross_entropy

    def dense(parameters, x, t):
        for k in range(0, len(parameters) - 2, 2):
            x = activation(linear(x, parameters[k], parameters[k + 1]))
        return cross_entropy(linear(x, parameters[-2], parameters[-1]), t)

    def chain(parameters, x):
        a, b = parameters
        for _ in range(100):
            x = library.tanh(x * a + b)
        return x.sum()

    def rnn(parameters, x, t):
        by_input, by_state, bias, by_last, last_bias = parameters
        h = library.tanh(linear(x[0], by_input, bias))
        for step in range(1, len(x)):
            h = library.tanh(linear(x[step], by_input, bias) + h @ by_state)
        return cross_entropy(linear(h, by_last, last_bias), t)

    def cnn(parameters, x, t):
        for filters in parameters[:2]:
            x = library.max_pool(library.relu(library.conv(x, filters)))
        return cross_entropy(library.relu(x.reshape(64, 256) @ parameters[2]) @ parameters[3], t)

    def rosenbrock(parameters):
        (x,) = parameters
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).mean()

    def transformer(parameters, tokens, following):
        table, places, head = parameters[:3]
        layers, norms = in_twos(parameters[3:19]), in_twos(parameters[19:])
        x = table[tokens] + places
        for _ in range(2):
            mixed = linear(library.layer_norm(x, *next(norms)), *next(layers))
            mixed = mixed.reshape(16, 64, 3, HEADS, -1)
            heads = library.attention(*(mixed[:, :, k].swapaxes(1, 2) for k in range(3)))
            x = x + linear(heads.swapaxes(1, 2).reshape(x.shape), *next(layers))
            hidden = library.gelu(linear(library.layer_norm(x, *next(norms)), *next(layers)))
            x = x + linear(hidden, *next(layers))
        scores = library.layer_norm(x, *next(norms)) @ head
        return cross_entropy(scores.reshape(-1, 65), following.reshape(-1))

    def resnet(parameters, x, t):
        filters, norms = iter(parameters[1:7]), in_twos(parameters[7:])

        def layer(x, stride=1):
            return library.batch_norm(library.conv(x, next(filters), stride, 1), *next(norms))

        for stride in (1, 2):
            x = library.relu(layer(x, stride))
            x = library.relu(x + layer(library.relu(layer(x))))
        return cross_entropy(x.mean((2, 3)) @ parameters[0], t)

    def graph(parameters, x, t, sources, targets):
        def passed(h):
            return library.add_at(h, targets, h[sources] / 5)

        return cross_entropy(passed(library.relu(passed(x @ parameters[0])) @ parameters[1]), t)

    if name in DENSE:
        activation = getattr(library, DENSE[name][2])
        return dense
    return {f.__name__: f for f in (chain, rnn, cnn, rosenbrock, transformer, resnet, graph)}[name]


def in_twos(things):
    return zip(things[::2], things[1::2], strict=True)
