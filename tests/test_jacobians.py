"""Batched Jacobians, forward mode, has_aux, and modules as arguments."""

import numpy as np
import pytest
from looping import assert_same, loops_taken
from numpy.testing import assert_allclose, assert_array_equal
from peak_memory import peak_bytes

import autograd_lite as ag
from autograd_lite.core.graph import Operation, observer, setting
from autograd_lite.core.record import recorded
from autograd_lite.transforms import jacobians

T = np.linspace(0, 2, 7)
X = np.random.default_rng(0).normal(size=(4, 3))


def row_by_row(f, x):
    value, pullback = ag.vjp(f, x)
    return np.stack([pullback(g) for g in np.eye(value.size).reshape(-1, *value.shape)])


def tall(p):
    return {"curve": p["a"][0] * np.sin(p["b"] * T + p["a"][1]), "rest": (p["a"] ** 2, 1.0)}


def wide(p):
    return [np.sum(p["a"] ** 3) * p["b"], np.cumsum(p["a"])[:1]]


@pytest.mark.parametrize("f", [tall, wide])
@pytest.mark.parametrize("entries", [1, 40, 90])
def test_the_size_of_a_pass_changes_nothing(f, entries, monkeypatch):
    def results():
        def squares(b):
            return np.sum(ag.jacobian(lambda a: tall({"a": a, "b": b})["curve"])(T[1:3]) ** 2)

        point = {"a": T[1:4].astype(np.float32), "b": 0.7}
        return (
            ag.jacobian(f)(point),
            ag.compile(ag.jacobian(f))(point),
            ag.vmap(ag.grad(squares))(T),
        )

    expected = results()
    assert expected[0]["curve" if f is tall else 0]["a"].dtype == np.float32
    monkeypatch.setattr(jacobians, "ENTRIES_PER_PASS", entries)
    assert_same(results(), expected)


def test_a_tall_jacobian_and_jvp_take_no_backward_pass_and_a_wide_one_takes_one():
    sweeps = []
    with setting(observer, lambda *_: sweeps.append(1)), loops_taken() as taken:
        ag.jacobian(lambda x: ag.nn.softmax(np.outer(T, x)))(X[0])
        ag.jvp(ag.checkpoint(lambda x: np.sin(x) * x), T, T)
        assert not sweeps
        ag.jacobian(lambda x: np.sin(X @ x[:3]))(T)
    assert len(sweeps) == 1 and not taken


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sqrt(np.sum(x**2) * T),
        lambda x: np.where(T > 1, np.sqrt(x[0] * (T - 1)), x[1]),
        lambda x: np.tile(np.sqrt(x - 0.5), 2),
        lambda x: np.tile(np.log(x - 0.5), 2),
        lambda x: np.where(x > 1, np.sqrt(x - 1), x),
        lambda x: np.tile(np.linalg.svd(np.outer(T[:3], x) + np.eye(3, 2))[1], 2),
    ],
)
@np.errstate(all="ignore")
def test_zero_against_infinity_is_as_in_the_pullback(f):
    x = np.array([0.5, 2.0])
    expected = row_by_row(f, x)
    assert_allclose(ag.jacobian(f)(x), expected, atol=1e-12)
    if np.isfinite(expected).all():
        assert_allclose(ag.jvp(f, x, x)[1], expected @ x, atol=1e-12)


def test_a_rule_that_runs_only_on_arrays_still_gives_a_tall_jacobian():
    @ag.primitive(lambda g, out, x: np.asarray(g).sum(0) * np.cos(x))
    def twice(x):
        return np.stack([np.sin(x)] * 2)

    assert_allclose(ag.jacobian(twice)(T), [np.diag(np.cos(T))] * 2)


def test_an_operation_may_give_its_own_forward_derivative():
    double = recorded(Operation("double", lambda x: 2 * x, push=lambda ts, out, x: 2 * ts[0]))
    assert_array_equal(ag.jvp(lambda x: double(x), T, T)[1], 2 * T)


@pytest.mark.parametrize("extra", [0, 1], ids=["reverse", "forward"])
def test_a_large_jacobian_needs_little_more_memory_than_its_result(extra):
    x = np.linspace(0, 1, 3000)
    jacobian = ag.jacobian(lambda x: np.append(np.tanh(np.cumsum(x)) * x, x[:extra]))
    assert peak_bytes(lambda: jacobian(x)) < 1.4 * x.size**2 * 8


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"ag\.hvp.*ag\.vjp"):
        ag.hessian(lambda x: np.sum(x**4))(np.ones(3_000_000))


def test_a_compiled_hessian_multiplies_by_no_identity_matrix():
    compiled = ag.compile(ag.hessian(lambda w, X: np.sum(np.tanh(X @ w))))
    compiled(X[0], X)
    assert compiled.source.count("matmul(") + compiled.source.count(" @ ") == 3


def test_aux_comes_back_beside_the_gradient():
    def f(x):
        return np.sum(x**2), {"twice": 2 * x, "note": "text"}

    slope, aux = ag.grad(f, has_aux=True)(T)
    assert_same([slope, aux["twice"]], [2 * T, 2 * T])
    (value, aux), slope = ag.value_and_grad(f, has_aux=True)(T)
    assert value == np.sum(T**2) and aux["note"] == "text"
    assert_allclose(ag.grad(lambda x: ag.grad(f, has_aux=True)(x)[1]["twice"].sum())(T), 2)
    with pytest.raises(TypeError, match="return loss, aux"):
        ag.grad(np.sum, has_aux=True)(T)


def network():
    first = ag.nn.Linear(3, 3, rng=0)
    return ag.nn.Sequential(first, np.tanh, first, ag.nn.Linear(3, 1, rng=1))


def penalised(net):
    return np.mean(net(X) ** 2) + sum(np.sum(p**2) for p in net.parameters())


def test_a_module_has_a_derivative_for_each_parameter():
    net = network()
    net[3].bias.requires_grad = False
    compiled = ag.compile(ag.grad(penalised))
    slopes = ag.grad(penalised)(net)
    assert all(p.grad is None for p in net.parameters())
    penalised(net).backward()
    assert_same(slopes, {name: p.grad for name, p in net.named_parameters(frozen=False).items()})
    assert_same(compiled(net), slopes)
    assert compiled.fallback is None
    assert ag.jacobian(lambda net: net(X))(net)["layers.0.weight"].shape == (4, 1, 3, 3)
    assert_allclose(ag.jvp(penalised, net, slopes)[1], sum(np.sum(g**2) for g in slopes.values()))
    assert ag.hvp(penalised, net, slopes).keys() == slopes.keys()
    with pytest.raises(ValueError, match="another route"):
        ag.grad(lambda _: penalised(net))(net)


def test_with_parameters_computes_with_the_values_and_leaves_the_module_alone():
    net = network()
    before = penalised(net).item()
    values = {name: 2 * p.data for name, p in net.named_parameters().items()}
    twin = net.with_parameters(values)
    assert penalised(net).item() == before
    assert twin[0] is twin[2] and twin[0] is not net[0]
    for name, p in net.named_parameters().items():
        p.data = values[name]
    assert float(penalised(twin)) == penalised(net).item()
    with pytest.raises(KeyError, match=r"layers\.0\.weight"):
        net.with_parameters({"weight": X})
    with pytest.raises(ValueError, match=r"'layers.0.bias' needs shape \(3,\)"):
        net.with_parameters({"layers.0.bias": X})


def test_a_step_of_training_can_be_differentiated():
    net = network()

    def after_a_step(net):
        slopes = ag.grad(penalised)(net)
        stepped = {name: p - 0.1 * slopes[name] for name, p in net.named_parameters().items()}
        return penalised(net.with_parameters(stepped))

    values = {name: p.data.copy() for name, p in net.named_parameters().items()}
    ag.gradcheck(lambda values: after_a_step(net.with_parameters(values)), values)
    assert_same(
        ag.grad(after_a_step)(net), ag.grad(lambda v: after_a_step(net.with_parameters(v)))(values)
    )
