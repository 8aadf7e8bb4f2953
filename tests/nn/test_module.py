import copy
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn

X = np.random.default_rng(0).normal(size=(5, 3))


class Nested(nn.Module):
    def __init__(self):
        self.first = nn.Linear(3, 3, 0)
        self.rest = [{"again": self.first, "last": nn.Linear(3, 2, 1, bias=False)}]
        self.frozen = ag.Tensor(np.ones(3))
        self.itself = self

    def forward(self, x):
        self.hidden = self.first(x) * self.frozen
        return self.rest[0]["last"](self.hidden)


def test_parameters_are_found_once_each_and_results_are_not_among_them():
    net = Nested()
    net(X)
    assert list(net.named_parameters()) == ["first.weight", "first.bias", "rest.0.last.weight"]
    assert "frozen" in net.named_tensors()
    assert len(net.parameters()) == len(net.modules()) == 3


def test_modes_gradients_and_precision_reach_every_part():
    net = Nested()
    assert not any(module.training for module in net.eval().modules())
    assert all(module.training for module in net.train().modules())
    np.sum(net.astype(np.float32)(X.astype(np.float32))).backward()
    assert all(p.grad.dtype == np.float32 for p in net.parameters())
    net.zero_grad()
    assert all(p.grad is None for p in net.parameters())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_and_independent(clone):
    net = Nested()
    twin = clone(net)
    assert_array_equal(twin(X).data, net(X).data)
    twin.first.weight.data[:] = 0
    assert net.first.weight.data.all()
    assert twin.rest[0]["again"] is twin.first


@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 5, 3)])
def test_linear_and_its_gradients(shape):
    rng = np.random.default_rng(1)
    layer, x = nn.Linear(3, 4, rng), ag.Tensor(rng.normal(size=shape), requires_grad=True)
    layer.bias.data = rng.normal(size=4)
    g = rng.normal(size=(*shape[:-1], 4))
    out = layer(x)
    out.backward(g)
    assert_allclose(out.data, x.data @ layer.weight.data + layer.bias.data)
    assert_allclose(layer.weight.grad, x.data.reshape(-1, 3).T @ g.reshape(-1, 4))
    assert_allclose(layer.bias.grad, g.reshape(-1, 4).sum(0))
    assert_allclose(x.grad, g @ layer.weight.data.T)


def test_linear_draws_glorot_weights_from_its_seed():
    weight = nn.Linear(200, 100, 0).weight.data
    assert weight.var() == pytest.approx(2 / 300, rel=0.05)
    assert_array_equal(nn.Linear(200, 100, np.random.default_rng(0)).weight.data, weight)


def test_sequential_takes_modules_and_functions():
    first, last = nn.Linear(3, 4, 0), nn.Linear(4, 2, 1)
    net = nn.Sequential(first, np.tanh, last)
    assert_array_equal(net(X).data, last(np.tanh(first(X))).data)
    assert_array_equal(net[:2](X).data, np.tanh(first(X)).data)
    assert (len(net), net[-1], len(net.parameters())) == (3, last, 4)
    assert repr(net) == "Sequential(Linear(3, 4), tanh, Linear(4, 2))"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(4, 2)(X), ValueError, "needs 4 values"),
        (lambda: nn.Linear(0, 2), ValueError, "at least one"),
        (lambda: nn.Linear(3, 2, False), TypeError, "bias=False"),
        (lambda: nn.Sequential([nn.relu]), TypeError, r"\*layers"),
        (lambda: nn.Module()(X), NotImplementedError, "forward"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_a_module_whose_annotations_are_not_defined_yet_is_trained_checked_and_drawn():
    class Net(ag.nn.Module):
        def __init__(self):
            self.layer = ag.nn.Linear(2, 1, 0)

        def forward(self, features: Later) -> Later:  # noqa: F821
            return self.layer(features)

    def loss(prediction: Later, target: Later) -> Later:  # noqa: F821
        return np.mean((prediction - target) ** 2)

    net, X = Net(), np.eye(2)
    assert ag.train(net, loss, X, X[:, :1], sample_weight=[1, 2], epochs=1).compiled
    assert ag.gradcheck(net, X).rows[0].name == "features"
    assert "features" in ag.draw(net, X).source
    assert "features" in ag.draw(net(X + 1).sum(), depth=1).source
