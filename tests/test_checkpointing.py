import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from peak_memory import peak_bytes

import autograd_lite as ag
from autograd_lite import nn

rng = np.random.default_rng(0)
A, B, V = rng.normal(size=(4, 4)) / 2, rng.normal(size=(3, 4)), rng.normal(size=4)


def plainly(f):
    return f


def tracked(x):
    return ag.Tensor(x, requires_grad=True)


def same_with_and_without(program):
    """`program(wrap)` returns numbers, and `wrap` is `ag.checkpoint` or does nothing."""
    got, wanted = program(ag.checkpoint), program(plainly)
    for a, b in zip(got, wanted, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            assert_allclose(a, b, rtol=1e-6 if a.dtype == np.float32 else 1e-12, strict=True)


@ag.primitive(lambda g, out, x: g * (1 - np.exp(-out)))
def softplus(x):
    return np.logaddexp(0, x)


def fills_a_buffer(h, W):
    rows = np.zeros_like(W, shape=(100, *h.shape))
    rows[0] = h
    for t in range(1, 100):
        rows[t] = np.tanh(rows[t - 1] @ W)
        np.add.at(rows, t, 0.1 * h)
    return rows.sum(axis=0) / 50 + rows[7]


def writes_through_a_view(h, W):
    h = h @ W
    h[1:] *= np.sin(h[:-1])
    return h


STEPS = {
    "plain": lambda h, W: np.tanh(h @ W + V),
    "indexing": lambda h, W: np.stack([h[2] * W[0], h[0] + 1, h[[1, 1]].sum(axis=0) / 2]),
    "primitive": lambda h, W: softplus(h @ W) - 0.5,
    "several outputs": lambda h, W: h * np.linalg.slogdet(W)[1] / 4 + np.linalg.eigh(W @ W.T)[0],
    "nested": lambda h, W: ag.checkpoint(lambda z: np.tanh(z @ W))(np.sin(h)),
    "inner gradient": lambda h, W: ag.grad(lambda z: np.sum(np.sin(z @ W)))(h),
    "buffer": fills_a_buffer,
    "view": writes_through_a_view,
}


def loop_loss(step, wrap):
    def loss(h, W):
        for _ in range(2):
            h = wrap(lambda h: step(step(h, W), W))(h)
        return np.sum(np.sin(h))

    return loss


@pytest.mark.parametrize("name", STEPS)
def test_values_and_derivatives_are_those_of_the_plain_loop(name):
    def program(wrap):
        loss, h, W = loop_loss(STEPS[name], wrap), tracked(B), tracked(A)
        C = loss(h, W)
        C.backward()
        tangent = ag.jvp(lambda W: loss(B, W), A, A.T)[1]
        return C.data, h.grad, W.grad, tangent, ag.hvp(lambda W: loss(B, W), A, A.T)

    for a, b in zip(program(ag.checkpoint), program(plainly), strict=True):
        assert_allclose(a, b, rtol=1e-9, atol=1e-12)


def test_third_derivative():
    f = ag.checkpoint(lambda x: np.sin(2 * x))
    assert_allclose(ag.grad(ag.grad(ag.grad(f)))(0.3), -8 * np.cos(0.6))


@pytest.mark.parametrize("name", ["plain", "indexing", "primitive", "nested"])
def test_gradcheck_passes(name):
    assert ag.gradcheck(loop_loss(STEPS[name], ag.checkpoint), B, A, order=2)


def test_gradcheck_still_catches_a_wrong_rule():
    wrong = ag.primitive(lambda g, out, x: g * x)(lambda x: x * x)
    with pytest.raises(ag.GradientError):
        ag.gradcheck(ag.checkpoint(lambda x: np.sum(wrong(x))), V)


def test_any_arguments_and_results():
    def program(wrap):
        x, y, unused = tracked(B), tracked(V.astype(np.float32)), tracked(V)

        def f(pair, *, scale, label):
            z = pair[0] * scale
            return {"z": z, "again": z, "rest": [pair[1] ** 2, z.sum(), label, z.argmax(), pair[0]]}

        out = wrap(f)((x, y, unused), scale=tracked(2.0), label="text")
        square, total, label, largest, itself = out["rest"]
        assert out["z"] is out["again"] and itself is x and label == "text"
        (np.sum(out["z"] ** 2) + square.sum() * total).backward()
        return x.grad, y.grad, unused.grad, square.data, total.data, largest

    same_with_and_without(program)


def test_a_module_with_dropout_runs_once_and_keeps_its_draws():
    def program(wrap):
        net, calls = (
            nn.Sequential(nn.Linear(4, 100, 0), nn.Dropout(0.4, 1), nn.Linear(100, 4, 2)),
            [],
        )
        noise, h = np.random.default_rng(3), B

        def step(h):
            calls.append(1)
            return np.tanh(net(h)) + noise.normal(size=h.shape)

        for _ in range(3):
            h = wrap(step)(h)
        net.eval()
        np.sum(h**2).backward()
        return *(p.grad for p in net.parameters()), np.array(len(calls)), np.array(noise.random())

    same_with_and_without(program)


def test_what_changes_before_backward_does_not_change_the_gradient():
    def program(wrap):
        W, data, index, h = tracked(A), np.tile(B, (400, 1)), np.array([2, 0, 1]), tracked(B)
        start = h
        for t in range(3):
            h = wrap(lambda h: np.tanh(h[index] @ W + data[t] + data.T[:, :3].T))(h)  # noqa: B023
            W.data *= 1.5
            data += 1
            index[:] = index[::-1].copy()
        np.sum(h).backward()
        return W.grad, start.grad

    same_with_and_without(program)


def test_a_tensor_that_leaves_by_another_way_still_carries_its_gradient():
    def program(wrap):
        W, kept, rows = tracked(A), [], np.zeros_like(tracked(B), shape=(200, 3, 4))

        def step(h, t):
            h *= 2
            kept.append(np.sin(h @ W))
            rows[t + 1] = kept[-1] + rows[t]
            return rows[t + 1] * h

        h = B @ W
        for t in range(3):
            h = wrap(step)(h, t)
        (np.sum(h) + np.sum(kept[1]) + np.sum(rows**2)).backward()
        return [W.grad]

    same_with_and_without(program)


def test_backward_twice_and_no_grad():
    x, f = tracked(V), ag.checkpoint(lambda x: np.sum(np.exp(x)))
    C = f(x)
    C.backward()
    C.backward()
    assert_allclose(x.grad, 2 * np.exp(V))
    with ag.no_grad():
        assert not f(x).requires_grad
    assert f(V) == np.sum(np.exp(V))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("inner", "outer", "x", "slopes"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0), np.sum, [-1.0, 0, 4], [0, 0, 0.25]),
        (np.sqrt, lambda y: y[2], [-1.0, 0, 4], [0, 0, 0.25]),
        (lambda x: (np.sqrt(x), 2 * x), lambda y: np.sum(y[1]), [0.0, 4], [2, 2]),
        (lambda x: 1 / (1 + np.exp(-x)), np.sum, [-1000.0, 0], [0, 0.25]),
        (lambda x: np.sum(x**2), np.sqrt, [0.0, 0], [0, 0]),
    ],
)
def test_zero_against_infinity(inner, outer, x, slopes):
    assert_array_equal(ag.grad(lambda x: outer(ag.checkpoint(inner)(x)))(np.array(x)), slopes)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("inner", "outer"), [(np.sqrt, np.square), (lambda x: x**3, np.cbrt), (np.cbrt, lambda y: y**3)]
)
def test_a_pole_that_cancels_across_the_boundary_gives_no_wrong_number(inner, outer):
    slope = ag.grad(lambda x: outer(ag.checkpoint(inner)(x)))(0.0)
    assert slope == 1 or not np.isfinite(slope)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_find_nan_names_the_operation_inside():
    with pytest.raises(FloatingPointError, match="log"), ag.find_nan():
        ag.checkpoint(lambda x: np.sum(np.log(x) * x))(tracked([-1.0, 2.0])).backward()


@pytest.mark.parametrize("native", [False, True])
def test_a_checkpointed_step_compiles(native):
    def program(wrap):
        net = nn.Sequential(nn.Linear(4, 4, 0), nn.Dropout(0.3, 1), np.tanh)
        optimizer, block = ag.optim.Adam(net.parameters(), 0.1), wrap(net)

        def step(x):
            np.sum(block(block(x)) ** 2).backward()
            optimizer.step()

        step = step if wrap is plainly else ag.compile(step, native=native)
        for _ in range(4):
            step(B)
        assert getattr(step, "fallback", None) is None
        return [p.data for p in net.parameters()]

    same_with_and_without(program)


@pytest.mark.parametrize("native", [False, True])
def test_a_compiled_step_still_lets_go_of_the_intermediates(native):
    def peak(wrap):
        W = tracked(np.eye(64))

        @wrap
        def ten_steps(h):
            for _ in range(10):
                h = np.tanh(h @ W)
            return h

        def step(h):
            for _ in range(10):
                h = ten_steps(h)
            np.sum(h).backward()

        step, x = ag.compile(step, native=native), np.ones((2000, 64))
        return peak_bytes(lambda: (step(x), step(x), step(x)))

    assert peak(ag.checkpoint) < peak(plainly) / 2


def test_a_primitive_that_is_not_repeatable_is_an_error():
    noisy = ag.primitive(lambda g, out, x: g * out / x)(lambda x: x * rng.random())
    with pytest.raises(RuntimeError, match="another result"):
        ag.checkpoint(lambda x: np.sum(noisy(x)))(tracked(V)).backward()


def test_the_result_of_a_call_is_refused():
    with pytest.raises(TypeError, match="takes a function"):
        ag.checkpoint(tracked(V))


def test_the_graph_can_be_drawn_and_explained():
    x = tracked(V)
    C = np.sum(ag.checkpoint(lambda x: np.sin(x) * 2)(x))
    C.backward()
    assert "checkpoint" in ag.draw(C).source
    assert_allclose(ag.explain(C, x, 1).value, 2 * np.cos(V[1]))


@pytest.mark.parametrize(("shape", "dropout"), [((4,), 0), ((16, 32), 0), ((16, 32), 0.1)])
def test_a_long_loop_needs_under_a_tenth_of_the_memory(shape, dropout):
    W, bias = tracked(np.eye(shape[-1]) * 0.9), rng.normal(size=shape)
    drop = nn.Dropout(dropout, 0)

    def steps(h):
        for _ in range(50):
            h = drop(np.tanh(h @ W + bias))
        return h

    def run(block):
        h = np.ones(shape)
        for _ in range(50):
            h = block(h)
        np.sum(h).backward()

    saving = ag.checkpoint(steps)
    assert peak_bytes(lambda: run(saving)) < peak_bytes(lambda: run(steps)) / 10


def test_a_convolution_does_not_keep_its_patches():
    w = ag.Tensor(np.full((1, 1, 5, 5), 0.04), requires_grad=True)
    x = np.ones((8, 1, 40, 40))

    def two_layers(h):
        return ag.nn.conv2d(np.tanh(ag.nn.conv2d(h, w, padding=2)), w, padding=2)

    expected = ag.grad(lambda x: np.sum(two_layers(x) ** 2))(x)
    x = ag.Tensor(x, requires_grad=True)
    tracemalloc.start()
    y = ag.checkpoint(two_layers)(x)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    np.sum(y**2).backward()
    assert held < 5 * x.nbytes  # the patches of one layer are 25 times its input
    assert_allclose(x.grad, expected.data)
