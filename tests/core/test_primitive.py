from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag

X = np.array([-1.0, 0.5, 2.0])


@ag.primitive(lambda g, out, x: g * (1 - np.exp(-out)))
def softplus(x):
    return np.logaddexp(0, x)


def test_a_rule_gives_derivatives_of_any_order():
    y = 1 / (1 + np.exp(-X))
    assert_allclose(ag.grad(lambda x: np.sum(softplus(x)))(X), y)
    assert_allclose(ag.hessian(lambda x: np.sum(softplus(x)))(X), np.diag(y * (1 - y)))
    assert type(softplus(X)) is np.ndarray


def test_the_engine_undoes_broadcasting_and_passes_settings():
    @ag.primitive(lambda g, out, x, y, k: g * k * y, lambda g, out, x, y, k: g * k * x)
    def scaled(x, y, k):
        return k * x * y

    gx, gy = ag.grad(lambda x, y: np.sum(scaled(x, y, k=2)), (0, 1))(np.ones((2, 1)), X)
    assert_array_equal(gx, [[3], [3]])
    assert_array_equal(gy, [4, 4, 4])


def test_a_setting_keeps_its_class():
    scaled = ag.primitive(lambda g, out, x, k: g * k.total())(lambda x, k: x * k.total())
    assert ag.grad(lambda x: scaled(x, k=Counter("aab")))(1.0) == 3


def test_a_joint_rule_takes_any_number_of_inputs():
    @ag.primitive(joint=lambda g, out, *xs: [g * out / x for x in xs])
    def product(*xs):
        return np.prod(xs)

    assert_allclose(ag.grad(lambda xs: product(*xs))([2.0, 3.0, 4.0]), [12, 8, 6])


def test_several_outputs():
    @ag.primitive(lambda g, out, x: g[0] * out[2] - g[2] * out[0])
    def circle(x):
        return np.sin(x), np.argmax(x), np.cos(x)

    def loss(x):
        sine, place, cosine = circle(x)
        assert place == 2
        return np.sum(sine * cosine)

    assert_allclose(ag.grad(loss)(X), np.cos(2 * X))
    assert_allclose(ag.hessian(loss)(X), np.diag(-2 * np.sin(2 * X)))
    assert_allclose(ag.grad(lambda x: np.sum(circle(x)[0]))(X), np.cos(X))


def test_a_rule_for_arrays_alone_works_at_first_order_and_is_named_beyond_it():
    @ag.primitive(lambda g, out, x: g * 3 * np.asarray(x) ** 2)
    def cube(x):
        return x**3

    w = ag.Tensor(2.0, requires_grad=True)
    assert_allclose(ag.grad(lambda x: np.sum(cube(x) * w))(X).data, 6 * X**2)
    with pytest.raises(TypeError, match="`cube`"):
        ag.hessian(lambda x: np.sum(cube(x)))(X)


def test_a_rule_that_writes_to_g_harms_no_other():
    def rule(g, out, x):
        g[x < 0] = 0
        return g

    ramp = ag.primitive(rule)(lambda x: np.maximum(x, 0))
    assert_array_equal(ag.grad(lambda x: np.sum((x + ramp(x)) * X))(X), [-1, 1, 4])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, out, x: g[:2], "returned shape"),
        (lambda g, out, x: None, "must return a gradient"),
        (None, "no rule for argument 0"),
    ],
)
def test_a_faulty_rule_is_named(rule, message):
    @ag.primitive(rule)
    def faulty(x):
        return x

    with pytest.raises((TypeError, ValueError), match=message) as caught:
        ag.grad(lambda x: np.sum(faulty(x)))(X)
    assert "`faulty`" in str(caught.value)


def test_a_primitive_cannot_hide_a_tracked_tensor():
    w = ag.Tensor(X, requires_grad=True)
    with pytest.raises(TypeError, match="positional"):
        ag.primitive(lambda g, out, x: g)(lambda x: x * w)(w)
