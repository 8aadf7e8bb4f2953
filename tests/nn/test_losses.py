import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import autograd_lite as ag
from autograd_lite import nn

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
Z, SOFT, LABELS = rng.normal(0, 2, (5, 3)), rng.uniform(size=(5, 3)), np.array([2, 0, 1, 1, 2])
ONE_HOT = np.eye(3)[LABELS]


def check(loss, z, target, value, gradient):
    found = ag.value_and_grad(loss)(z, target)
    assert_allclose(found[0], value, rtol=1e-13)
    assert_allclose(found[1], gradient, rtol=1e-12, atol=1e-15)


def test_mse():
    check(nn.mse, Z, SOFT, np.mean((Z - SOFT) ** 2), 2 * (Z - SOFT) / 15)


@pytest.mark.parametrize("target", [LABELS, LABELS.tolist(), LABELS * 1.0, ONE_HOT, ONE_HOT > 0])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_cross_entropy(target, scale):
    z = scale * Z
    value = -np.sum(ONE_HOT * special.log_softmax(z, 1)) / 5
    check(nn.cross_entropy, z, target, value, (special.softmax(z, 1) - ONE_HOT) / 5)


def test_cross_entropy_with_weights_that_do_not_sum_to_one():
    gradient = (special.softmax(Z, 1) * SOFT.sum(1, keepdims=True) - SOFT) / 5
    check(nn.cross_entropy, Z, SOFT, -np.sum(SOFT * special.log_softmax(Z, 1)) / 5, gradient)


def test_cross_entropy_of_one_example_and_of_sequences():
    assert_allclose(nn.cross_entropy(Z[0], 2), -special.log_softmax(Z[0])[2])
    stacked = nn.cross_entropy(Z[:4].reshape(2, 2, 3), LABELS[:4].reshape(2, 2))
    assert_allclose(stacked, nn.cross_entropy(Z[:4], LABELS[:4]))


@pytest.mark.parametrize("target", [[0], [[1.0, 0, 0]]])
def test_cross_entropy_ignores_a_masked_class(target):
    check(nn.cross_entropy, np.array([[0, -np.inf, 0]]), target, np.log(2), [[-0.5, 0, 0.5]])


@pytest.mark.parametrize("target", [SOFT, ONE_HOT, ONE_HOT > 0])
@pytest.mark.parametrize("scale", [0, 1, 1e4])
def test_binary_cross_entropy(target, scale):
    z, t = scale * Z, target * 1.0
    value = np.mean(t * np.logaddexp(0, -z) + (1 - t) * np.logaddexp(0, z))
    check(nn.binary_cross_entropy, z, target, value, (special.expit(z) - t) / 15)


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.mse, SOFT.astype(np.float32)),
        (nn.cross_entropy, LABELS),
        (nn.binary_cross_entropy, ONE_HOT.astype(int)),
    ],
)
def test_float32_stays_float32(loss, target):
    value, gradient = ag.value_and_grad(loss)(Z.astype(np.float32), target)
    assert value.dtype == gradient.dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: nn.mse(z[:, :1], SOFT[:, 0]), r"\(5, 1\) and \(5,\)"),
        (lambda z: nn.binary_cross_entropy(z[:, :1], SOFT[:, 0]), "one shape"),
        (lambda z: nn.binary_cross_entropy(z, 2 * ONE_HOT - 1), "between 0 and 1"),
        (lambda z: nn.binary_cross_entropy(nn.sigmoid(z), ONE_HOT), "Pass the logits"),
        (lambda z: nn.cross_entropy(nn.softmax(z), LABELS), "Pass the logits"),
        (lambda z: nn.cross_entropy(nn.softmax(z)[:2], LABELS[:2]), "Pass the logits"),
        (lambda z: nn.cross_entropy(z, LABELS + 1), "from 0 to 2"),
        (lambda z: nn.cross_entropy(z, LABELS - 1), "holds -1"),
        (lambda z: nn.cross_entropy(z, LABELS / 2), "holds 0.5"),
        (lambda z: nn.cross_entropy(z, LABELS[:, None]), "shape"),
        (lambda z: nn.cross_entropy(z[:, :1], ONE_HOT[:, :1]), "binary_cross_entropy"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(ag.Tensor(Z, requires_grad=True))


@pytest.mark.parametrize("name", ["copy", "reshape", "getitem", "softmax"])
def test_a_primitive_with_a_built_in_name_may_make_logits(name):
    def log(p):
        return np.log(p)

    log.__name__ = name
    z = ag.Tensor(np.arange(15.0).reshape(5, 3) / 7, requires_grad=True)
    logits = ag.primitive(lambda g, out, p: g / p)(log)(nn.softmax(z))
    assert nn.cross_entropy(logits, LABELS).item() == pytest.approx(
        nn.cross_entropy(z, LABELS).item()
    )
