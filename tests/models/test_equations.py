"""Autodiff, closed form and finite differences agree on equations (1) to (6)."""

import copy
import pickle

import numpy as np
import pytest
from autograd_lite.models import ToyNetwork, equations, feed_forward, l2_penalty
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn


def assert_exact(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-12)


def differences(cost, values, step=1e-5):
    nudges = step * np.eye(values.size).reshape(-1, *values.shape)
    slopes = [(cost(values + nudge) - cost(values - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, values.shape)


def random_toys(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        x, t = np.r_[1, rng.normal(0, 2, 2)], np.eye(3)[rng.integers(3)]
        yield x, t, rng.normal(0, 2, (3, 4)), rng.normal(0, 2, (4, 3))


def closed_forms(x, t, W1, W2, l2):
    return (
        equations.regularized_gradient(equations.dC_dW2(x, t, W1, W2), W2, l2),
        equations.dC_da2(x, t, W1, W2),
        equations.regularized_gradient(equations.dC_dW1(x, t, W1, W2), W1, l2),
    )


def test_the_three_printed_entries():
    for x, t, W1, W2 in random_toys(300):
        toy = ToyNetwork(x, t, W1, W2)
        a2, y = equations.toy_forward(x, W1, W2)
        dC_da2_2 = sum((y[j] - t[j]) * W2[1, j] for j in range(3))
        assert_exact(toy.W2.grad[1, 0], (y[0] - t[0]) * a2[1])
        assert_exact(toy.a2.grad[1], dC_da2_2)
        assert_exact(toy.W1.grad[2, 1], dC_da2_2 * a2[1] * (1 - a2[1]) * x[2])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("l2", [0, 0.3])
def test_whole_matrices_on_random_toy_networks(compiled, l2):
    toy = ToyNetwork(l2=l2)

    def gradients(x, t):
        tensors = toy.tensors(x, t)
        tensors.C_reg.backward()
        return toy.W2.grad, tensors.a2.grad, toy.W1.grad, tensors.C_reg.detach()

    gradients = ag.compile(gradients) if compiled else gradients
    for x, t, W1, W2 in random_toys(300):
        toy.W1.data, toy.W2.data = W1, W2
        C = equations.cross_entropy(equations.toy_forward(x, W1, W2)[1], t)
        expected = *closed_forms(x, t, W1, W2, l2), equations.regularized_cost(C, [W1, W2], l2)
        for found, wanted in zip(gradients(x, t), expected, strict=True):
            assert_exact(found, wanted)
        assert not compiled or gradients.fallback is None


@pytest.mark.parametrize("l2", [0, 0.3])
def test_closed_forms_equal_finite_differences(l2):
    def cost(x, t, W1, W2, a2=None):
        a2 = equations.sigmoid(x @ W1) if a2 is None else a2
        C = equations.cross_entropy(equations.softmax(a2 @ W2), t)
        return equations.regularized_cost(C, [W1, W2], l2)

    def check(x, t, W1, W2):
        by_W2, by_a2, by_W1 = closed_forms(x, t, W1, W2, l2)
        a2 = equations.sigmoid(x @ W1)
        assert_allclose(differences(lambda W: cost(x, t, W1, W), W2), by_W2, atol=1e-8)
        assert_allclose(differences(lambda a: cost(x, t, W1, W2, a), a2), by_a2, atol=1e-8)
        assert_allclose(differences(lambda W: cost(x, t, W, W2), W1), by_W1, atol=1e-8)

    for toy in random_toys(20):
        check(*toy)


@pytest.mark.parametrize("l2", [0, 0.3])
def test_gradcheck_holds_equations_3_to_5_to_twelve_digits(l2):
    def check(x, t, W1, W2):
        def by_a2(a2, W2=W2):
            return nn.cross_entropy(a2 @ W2, t)

        def by_weights(W1, W2):
            return by_a2(nn.sigmoid(x @ W1), W2) + l2_penalty([W1, W2], l2)

        third, fourth, fifth = closed_forms(x, t, W1, W2, l2)
        assert ag.gradcheck(by_weights, W1, W2, expected=[fifth, third], rtol=1e-12)
        assert ag.gradcheck(by_a2, equations.sigmoid(x @ W1), expected=[fourth], rtol=1e-12)

    for toy in random_toys(30):
        check(*toy)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("l2", [0, 0.3])
def test_linear_regression(compiled, l2):
    def cost(w, X, y):
        return nn.mse(X @ w, y) + l2_penalty([w], l2)

    both = ag.compile(ag.value_and_grad(cost)) if compiled else ag.value_and_grad(cost)
    rng = np.random.default_rng(0)
    for _ in range(300):
        w, X, y = rng.normal(size=3), rng.normal(size=(8, 3)), rng.normal(size=8)
        value, gradient = both(w, X, y)
        assert_exact(value, equations.regularized_cost(equations.mse(X, w, y), [w], l2))
        assert_exact(gradient, equations.mse_gradient(X, w, y) + l2 * w)
        assert not compiled or both.fallback is None
    assert_allclose(differences(lambda w: cost(w, X, y), w), gradient, atol=1e-8)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("l2", [0, 0.3])
@pytest.mark.parametrize("hidden", [(), (4,), (5, 4, 3)])
def test_batches_through_several_hidden_layers(compiled, l2, hidden):
    rng = np.random.default_rng(0)
    net = feed_forward(2, hidden, 3, rng=rng)
    weights, biases = net.parameters()[::2], net.parameters()[1::2]

    def backward(X, labels):
        (nn.cross_entropy(net(X), labels) + l2_penalty(weights, l2)).backward()

    backward = ag.compile(backward) if compiled else backward
    for _ in range(5):
        X, labels = rng.normal(size=(7, 2)), rng.integers(3, size=7)
        T = np.eye(3)[labels]
        W, b = ([rng.normal(size=p.shape) for p in group] for group in (weights, biases))
        for parameter, value in zip(weights + biases, W + b, strict=True):
            parameter.data = value
        backward(X, labels)
        closed = equations.network_gradients(X, T, W, b, l2)
        for parameter, wanted in zip(weights + biases, closed.weights + closed.biases, strict=True):
            assert_exact(parameter.grad, wanted)
        assert not compiled or backward.fallback is None

    def cost(first):
        C = equations.network_gradients(X, T, [first, *W[1:]], b).C
        return equations.regularized_cost(C, [first, *W[1:]], l2)

    assert_allclose(differences(cost, W[0]), closed.weights[0], atol=1e-8)
    if hidden:
        a2 = net[:2](X)
        nn.cross_entropy(net[2:](a2), labels).backward()
        assert_exact(a2.grad, closed.hidden[0])


def test_the_toy_network_prints_the_textbooks_entries():
    lines = ToyNetwork(l2=0.5).equations().splitlines()  # of C, whatever λ is
    assert lines[0] == "(3)  ∂C/∂W²[2,1] = (y_1 − t_1) · a²_2"
    toy = ToyNetwork()
    results = [float(line.split("= ")[1].replace("−", "-")) for line in lines[2::3]]
    assert_allclose(results, [toy.W2.grad[1, 0], toy.a2.grad[1], toy.W1.grad[2, 1]], rtol=1e-3)
    assert lines[7].endswith("(−1.2)")


def test_the_toy_network_is_ready_to_draw_explain_and_check():
    toy = ToyNetwork()
    source = ag.draw(toy.C).source
    for name in ("x", "t", "W1", "W2", "z2", "a2", "z3", "y", "C"):
        assert getattr(toy, name).name == name
    assert all(name in source for name in ("W1", "W2", "z2", "a2", "z3"))
    assert_exact(ag.explain(toy.C, toy.W1, (2, 1)).value, toy.W1.grad[2, 1])
    assert ag.gradcheck(toy, wrt=toy)


def test_the_toy_network_runs_again():
    toy = ToyNetwork()
    before, gradient = toy.C.item(), toy.W1.grad.copy()
    toy.run()
    assert_array_equal(toy.W1.grad, gradient)
    toy.W1.data -= 0.1 * toy.W1.grad
    assert toy.run().item() < before
    for twin in (copy.deepcopy(toy), pickle.loads(pickle.dumps(toy))):
        assert list(twin.named_parameters()) == ["W1", "W2"]
        assert_array_equal(twin.a2.grad, toy.a2.grad)


@pytest.mark.parametrize(
    "settings", [{"W1": np.ones((4, 3))}, {"x": [1.0]}, {"t": (1, 1, 0)}, {"l2": -1}]
)
def test_the_toy_network_names_a_bad_argument(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} (has|must)"):
        ToyNetwork(**settings)
