"""Convolutions in every way that they are computed, against a sum over the window's places."""

import importlib.util

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.core.trees import leaves

nn = ag.nn
NATIVE = importlib.util.find_spec("llvmlite") is not None


def by_places(x, w, stride, padding, dilation, groups):
    x = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in padding)])
    x, w = x.reshape(len(x), groups, -1, *x.shape[2:]), w.reshape(groups, -1, *w.shape[1:])
    rows, columns = (x.shape[3 + k] - (w.shape[3 + k] - 1) * dilation[k] for k in range(2))
    total = 0
    for i, j in np.ndindex(w.shape[3:]):
        under = x[..., i * dilation[0] :, j * dilation[1] :]
        under = under[..., : rows : stride[0], : columns : stride[1]]
        total = total + np.sum(under[:, :, None] * w[..., i, j, None, None], 3)
    return total.reshape(len(x), -1, *total.shape[3:])


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@settings(max_examples=30)
@given(
    st.sampled_from([1, 3, 33]),
    pairs(1, 9),
    pairs(1, 3),
    st.sampled_from([(1, 1), (1, 1), (2, 2), (1, 3)]),
    pairs(0, 3),
    pairs(1, 2),
    st.integers(1, 2),
)
def test_any_settings(examples, channels, size, stride, padding, dilation, groups):
    rng, how = np.random.default_rng(0), (stride, padding, dilation, groups)
    x = rng.normal(size=(examples, channels[0] * groups, 9, 12))
    w = rng.normal(size=(channels[1] * groups, channels[0], *size))

    def both(conv):
        return ag.value_and_grad(lambda x, w: np.sum(np.sin(conv(x, w, *how))), (0, 1))

    expected = leaves(both(by_places)(x, w))
    compiled = ag.compile(both(nn.conv2d), native=NATIVE)
    for found in (both(nn.conv2d)(x, w), compiled(x, w)):
        for ours, theirs in zip(leaves(found), expected, strict=True):
            assert_allclose(ours, theirs, 1e-10, 1e-10)
    assert compiled.fallback is None


def test_the_transpose_is_the_gradient():
    rng = np.random.default_rng(0)
    x, w, y = (rng.normal(size=s) for s in [(20, 4, 16, 15), (6, 2, 3, 3), (20, 6, 8, 8)])
    gradient = ag.grad(lambda x: np.sum(nn.conv2d(x, w, 2, 1, groups=2) * y))(x)
    assert_allclose(nn.conv_transpose2d(y, w, 2, 1, (1, 0), 2), gradient, 0, 1e-12)


def test_no_examples():
    x, w = np.ones((0, 2, 4, 4)), np.ones((3, 2, 3, 3))
    assert nn.conv2d(x, w, padding=1).shape == (0, 3, 4, 4)
    by_x, by_w = ag.grad(lambda x, w: np.sum(nn.conv2d(x, w)), (0, 1))(x, w)
    assert by_x.shape == x.shape and not by_w.any()


IMAGES = np.ones((1, 4, 5, 5))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.conv2d(IMAGES, np.ones((3, 2, 1, 1)), groups=2), "groups must divide"),
        (lambda: nn.conv2d(IMAGES, np.ones((2, 4, 1, 1)), groups=2), r"\(filters, 2, height"),
        (lambda: nn.conv2d(IMAGES, np.ones((2, 4, 3, 3)), dilation=3), r"window of \(7, 7\)"),
        (lambda: nn.conv1d(np.ones((2, 9, 3)), np.ones((1, 3, 2))), r"swapaxes\(1, 2\)"),
        (lambda: nn.conv_transpose2d(IMAGES, np.ones((2, 4, 3, 3))), r"\(4, filters"),
        (lambda: nn.conv_transpose2d(IMAGES, np.ones((4, 1, 3, 3)), 2, 0, 2), "output_padding"),
        (lambda: nn.avg_pool2d(IMAGES, 2, padding=2), "at most half"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "groups must divide"),
        (lambda: nn.Conv1d(3, 4, (3, 3)), "kernel_size"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("layer", [nn.conv2d, lambda x, w: np.einsum("nchw,fcij->nfji", x, w)])
def test_one_trace_serves_whatever_order_a_gradient_has_in_memory(layer):
    w = ag.Tensor(np.full((5, 4, 3, 3), 0.01), requires_grad=True)
    optimizer = ag.optim.SGD([w], 0.001)

    def step(x):
        np.sum(np.sin(layer(x, w))).backward()
        optimizer.step()

    step = ag.compile(step, native=False)
    for _ in range(4):
        step(IMAGES)
        assert w.flags.c_contiguous
    assert len(step._versions) == 1
