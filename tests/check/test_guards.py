"""The constant in `log(p + 1e-10)` does not fail `p - t`, and no other constant is let off."""

import abc
import dataclasses
import functools
import gc
import math
import types
import weakref

import numpy as np
import pytest
from numpy import log

import autograd_lite as ag
import autograd_lite.numpy as anp

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(6, 4)), rng.integers(3, size=6)
T, W = np.eye(3)[LABELS], 20 * rng.normal(size=(4, 3))  # some labels have a p far below 1e-12
EPS, SETTINGS = 1e-10, types.SimpleNamespace(eps=1e-8)


def softmax(scores):
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


GRADIENT = X.T @ (softmax(X @ W) - T)


def failure(f, W, gradient):
    with pytest.raises(ag.GradientError) as caught:
        ag.gradcheck(f, W, expected=[gradient])
    return str(caught.value)


def in_place(p):
    p += 1e-10
    return -np.sum(T * np.log(p))


def filled(p):
    chosen = np.zeros(6)
    for i in range(6):
        chosen[i] = max(p[i, LABELS[i]], 1e-12)
    return -np.log(chosen).sum()


@np.errstate(all="ignore")
def clipped(p, eps=1e-7):
    return -np.sum(T * log(np.clip(p, eps, 1 - eps)))


class Loss(abc.ABC):
    eps = 1e-9

    @abc.abstractmethod
    def __call__(self, p):
        return -np.sum(T * np.log(p + self.eps))


class CrossEntropy(Loss):
    def __call__(self, p):
        return super().__call__(p)


@dataclasses.dataclass
class Criterion:
    eps: float

    def loss(self, p):
        return self.total(np.log(p + self.eps))

    @staticmethod
    def total(logs):
        return -np.sum(T * logs)


class Layer(ag.nn.Module):
    def forward(self, p):
        return -np.sum(T * np.log(p + 1e-9))


helpers = types.ModuleType("helpers")
helpers.clipped = clipped

LOSSES = {
    "math.log": lambda p: -sum(math.log(p[i][LABELS[i]] + 1e-10) for i in range(6)),
    "asarray": lambda p: -np.sum(T * np.log(np.asarray(p) + EPS)),
    "in place": in_place,
    "filled": filled,
    "clip": lambda p: -np.sum(T * np.log(p.clip(1e-12, 1 - 1e-12))),
    "maximum": lambda p, *, tiny=1e-6: -np.sum(T * np.log2(np.maximum(p, tiny))) * math.log(2),
    "default": clipped,
    "partial": functools.partial(clipped, eps=1e-9),
    "another file": lambda p: helpers.clipped(p, SETTINGS.eps),
    "finfo": lambda p: -np.sum(T * anp.log(p + np.finfo(float).eps)),
    "subclass": CrossEntropy(),
    "made inside": lambda p: CrossEntropy()(p),
    "method": Criterion(1e-8).loss,
    "module": Layer(),
}


@pytest.mark.parametrize("style", LOSSES)
@pytest.mark.parametrize("scores", [X.dot, lambda W: X @ W])
def test_p_minus_t_passes_however_the_guard_is_written(style, scores):
    def f(W):
        return LOSSES[style](softmax(scores(W)))

    assert "taken to be zero" in str(ag.gradcheck(f, W, expected=[GRADIENT]))
    assert "is 1/6 of the true one" in failure(f, W, GRADIENT / 6)


@pytest.mark.parametrize("eps", [0, 1e-9])
def test_both_ends_of_a_binary_loss(eps):
    def f(w):
        p = np.clip(1 / (1 + np.exp(-X.dot(w))), 1e-6, 1 - 1e-6)
        return -np.sum(T[:, 0] * np.log(p + eps) + (1 - T[:, 0]) * np.log(1 - p + eps))

    w = W[:, 0] * 16 / np.max((1 - 2 * T[:, 0]) * (X @ W[:, 0]))
    assert ag.gradcheck(f, w, expected=[X.T @ (ag.nn.sigmoid(X @ w) - T[:, 0])])


def test_a_tiny_penalty_is_no_guard():
    def f(W):
        return in_place(softmax(X.dot(W))) + 1e-6 / 2 * np.sum(W * W)

    assert ag.gradcheck(f, W, expected=[GRADIENT + 1e-6 * W])
    assert "lacks 1e-06·W" in failure(f, W, GRADIENT)


def test_the_epsilon_of_a_layer_norm_is_no_guard():
    def normed(W, eps=1e-6):
        centred = X @ W - (X @ W).mean(axis=1, keepdims=True)
        return 9 * centred / np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + eps)

    def f(W):
        return -np.sum(T * np.log(softmax(normed(W)) + 1e-6))

    exact = ag.grad(lambda W, *eps: 6 * ag.nn.cross_entropy(normed(W, *eps), LABELS))
    assert "taken to be zero" in str(ag.gradcheck(f, W / 1e4, expected=[exact(W / 1e4)]))
    assert failure(f, W / 1e4, exact(W / 1e4, 0))


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, digits=10: -np.sum(T * np.log(p + 10.0**-digits)),
        lambda p: -np.sum(T * np.log(p + 1e-10)) + 1e-10 * np.sum(p),
    ],
)
def test_a_guard_that_cannot_be_taken_out_is_named(loss):
    assert "that is the likely cause" in failure(lambda W: loss(softmax(X @ W)), W, GRADIENT)


def test_no_guard_is_suspected_where_there_is_none():
    assert "guard" not in failure(lambda W: np.sum(np.log(1 + W * W)), W, W)


def test_the_users_objects_never_see_other_constants():
    class Net:
        def __init__(self):
            self.eps, self.parameters = 1e-10, {}

        def loss(self, W):
            self.parameters["W"] = W
            seen.add(original().eps)
            return -np.sum(T * np.log(softmax(X.dot(self.parameters["W"])) + self.eps))

    net, seen = Net(), set()
    original = weakref.ref(net)  # which no copy looks into
    assert ag.gradcheck(net.loss, W, expected=[GRADIENT])
    assert seen == {1e-10} and np.array_equal(net.parameters["W"], W)
    assert Net.__subclasses__() == []


def test_a_tolerance_is_never_made_zero():
    def f(W, tolerance=1e-9):
        error = 1.0
        while error >= tolerance:
            error /= 10
        return in_place(softmax(X @ W))

    assert ag.gradcheck(f, W, expected=[GRADIENT])


def test_no_copy_cleans_up_after_the_original():
    cleaned = []

    class Registered:
        def __init_subclass__(cls):
            pass

    class Scratch(Registered):
        scale = 2.0

        def __del__(self):
            cleaned.append(True)

    scratch = Scratch()
    with pytest.raises(ag.GradientError):
        ag.gradcheck(lambda x: scratch.scale * np.log(x + 1e-10), 1.0, expected=[7.0])
    gc.collect()
    assert not cleaned


def test_a_guard_does_not_keep_a_gradient_from_twelve_digits():
    def loss(W):
        return float(-np.sum(T * np.log(softmax(X.dot(W)) + 1e-10)))

    small = W / 20
    gradient = X.T @ (softmax(X @ small) - T)
    assert "guards" in str(ag.gradcheck(loss, small, expected=[gradient], rtol=1e-12))
    with pytest.raises(ag.GradientError):
        ag.gradcheck(loss, small, expected=[gradient * (1 + 1e-10)], rtol=1e-12)
