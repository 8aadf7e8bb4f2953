"""What a user does first, with the base install, beside a models.py of their own."""

from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
from autograd_lite.models import FFNNClassifier, LinearRegression, ToyNetwork

import autograd_lite as ag
import models

assert models.OWNER == "the user"

X, y = ag.datasets.iris()
model = FFNNClassifier(random_state=0).fit(X, y)
assert model.score(X, y) > 0.95 and model.history_.compiled
ag.save(model, "iris.safetensors")
assert (ag.load("iris.safetensors").predict(X) == model.predict(X)).all()
assert LinearRegression().fit(X[:, :3], X[:, 3]).score(X[:, :3], X[:, 3]) > 0.9

W = ag.Tensor(np.ones((4, 3)), requires_grad=True)
assert ag.gradcheck(lambda: ag.nn.cross_entropy(np.tanh(X[:5] @ W / 9), y[:5]), wrt=[W])
loss = ag.nn.cross_entropy(X @ W, y)
loss.backward()
assert "digraph" in ag.draw(loss).source and "digraph" in ag.draw(ToyNetwork()).source
assert np.isclose(ag.explain(loss, W, (0, 1)).value, W.grad[0, 1])
print(f"The base install works with NumPy {np.__version__}.")


def swing(x):
    for _ in range(1000):
        x = x - 0.01 * np.sin(x)
    return x.sum()


if find_spec("llvmlite"):
    slope = ag.compile(ag.grad(swing), native=True)
    assert np.allclose(slope(X[0]), ag.grad(swing)(X[0]), 1e-9, 0) and slope.tier == "native"
    print(f"Native code works with llvmlite {version('llvmlite')}.")
