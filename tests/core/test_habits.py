"""What people do with tensors: each habit gives the right answer or an error with the fix."""

import asyncio
import copy
import gc
import math
import pickle
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite.core.graph import history


def parameter(data):
    return ag.Tensor(data, requires_grad=True)


def test_a_tensor_copies_its_data_and_keeps_float32():
    data = np.ones(2, np.float32)
    w = parameter(data)
    data[0] = 5
    loss = np.sum(w * np.array([2.0, 3.0]))
    loss.backward()
    assert_array_equal(w.data, np.ones(2, np.float32), strict=True)
    assert_array_equal(w.grad, np.array([2, 3], np.float32), strict=True)
    assert (w * 2.0).dtype == np.float32
    assert parameter([1, 2]).dtype == np.float64
    assert type(loss.data) is type(loss.grad) is type(w > 0) is np.ndarray


def test_what_is_no_number_is_refused():
    with pytest.raises(TypeError, match="hold numbers"):
        ag.Tensor(["one"])


def test_a_held_intermediate_gets_its_gradient():
    w = parameter([1.0, 2.0])
    h = w * 3
    np.sum(h * h).backward()
    assert_array_equal(h.grad, [6, 12])


def test_gradients_do_not_share_memory():
    a, b = parameter([1.0, 2.0]), parameter([1.0, 2.0])
    np.sum(a + b).backward()
    a.grad *= 5
    assert_array_equal(b.grad, [1, 1])
    np.sum(a + b).backward()
    assert_array_equal(a.grad, [6, 6])


def by_data(w):
    w.data -= 0.1 * w.grad
    return w


def by_data_items(w):
    w.data[:] = w.data - 0.1 * w.grad
    return w


def by_operator(w):
    w -= 0.1 * w.grad
    return w


def by_operator_without_grad(w):
    with ag.no_grad():
        w -= 0.1 * w.grad
    return w


def by_items(w):
    w[:] -= 0.1 * w.grad
    return w


def by_rebinding(w):
    return w - 0.1 * w.grad


@pytest.mark.parametrize("size", [3, 200_000])
@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(
    "update",
    [by_data, by_data_items, by_operator, by_operator_without_grad, by_items, by_rebinding],
)
def test_every_way_to_update_is_a_working_loop(update, computed, size):
    w = parameter(np.ones(size)) * 1 if computed else parameter(np.ones(size))
    losses, lengths = [], []
    for _ in range(12):
        loss = np.sum(w**2)
        loss.backward()
        losses.append(loss)
        w = update(w)
        lengths.append(len(history(w._node)))
    assert_allclose(w.data, 0.8**12)
    assert lengths[-1] == lengths[4]


def test_rebinding_works_while_the_first_tensor_is_held():
    w = first = parameter(np.ones(200_000))
    for _ in range(5):
        np.sum(w**2).backward()
        w = w * 1.0 - 0.1 * w.grad
    assert_allclose(w.data, 0.8**5)
    assert first.grad is not None


def test_an_update_that_depends_on_another_tracked_tensor_is_an_error():
    w, v = parameter([1.0]), parameter([2.0])
    w -= 0.5 * w
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= v
    with pytest.raises(RuntimeError, match="no_grad"):
        w[0] = v[0]
    assert w.item() == 0.5


def test_micro_batches_add_up_and_a_step_starts_afresh():
    w, untouched = parameter([1.0]), parameter([1.0])
    optimizer = ag.optim.SGD([w], lr=1)
    for k in (1, 2):
        np.sum(k * w + untouched).backward()
    optimizer.step()
    optimizer.step()
    assert w.item() == -2
    np.sum(w + untouched).backward()
    assert (w.grad, untouched.grad) == (1, 3)
    optimizer.step()
    w.grad = np.array([10.0])
    optimizer.step()
    assert w.item() == -13


def test_two_optimizers_each_use_a_gradient_once():
    w = parameter([0.0])
    optimizers = [ag.optim.SGD([w], lr=1), ag.optim.SGD([w], lr=10)]
    np.sum(w).backward()
    for optimizer in optimizers * 2:
        optimizer.step()
    assert w.item() == -11


@pytest.mark.parametrize("size", [3, 20_000])
def test_the_gradient_is_at_the_values_that_forward_saw(size):
    x, index, w = np.full(size, 2.0), np.array([0, 1]), parameter(np.full(size, 3.0))
    held = w.data
    first = np.sum((x * w * w)[index])
    x[1] = 7
    second = np.sum((x * w * w)[index])
    x[:], index[:], held[:] = 0, 2, 100
    (first + second).backward()
    assert_array_equal(w.grad[:3], [24, 54, 0])
    assert np.max(w).item() == 100


def test_a_write_to_data_is_never_lost():
    w = parameter([1.0, 2.0])
    held = w.data[:1]
    assert np.sum(w).item() == 3
    w -= 1
    held[0] = 10
    assert np.sum(w).item() == 11
    with pytest.raises(ValueError, match="read-only"):
        w[:1].data[0] = 4


def test_backward_twice_and_on_losses_that_share_a_part():
    w = parameter([1.0, 2.0])
    shared = w * w
    first, second = np.sum(shared), np.sum(3 * shared)
    for loss in (first, second, first):
        loss.backward()
    assert_array_equal(w.grad, [10, 20])


def test_a_large_graph_needs_keep_graph():
    w = parameter(np.ones(200_000))
    loss = np.sum(w * w)
    loss.backward(keep_graph=True)
    loss.backward()
    for again in (loss, loss * 2):
        with pytest.raises(RuntimeError, match="keep_graph=True"):
            again.backward()
    assert_array_equal(w.grad, 4)


@pytest.mark.parametrize("size", [20_000, 300_000])
def test_a_history_of_losses_does_not_hold_activations(size):
    w = parameter(np.ones(size))
    losses, marks = [], []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(20):
            fit = np.sum(np.tanh(w * 2))
            loss = fit + 0.1 * np.sum(w)
            loss.backward()
            losses.append((loss, fit))
        marks.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert marks[1] - marks[0] < w.nbytes


def store_in_array(t):
    np.zeros(2)[0] = t[0]


def store_row_in_array(t):
    np.zeros((2, 2))[0] = t


def add_into_array(t):
    total = np.zeros(2)
    total += t


@pytest.mark.parametrize(
    "escape",
    [
        np.asarray,
        lambda t: np.array([t[0], t[1]]),
        lambda t: np.ones(2).dot(t),
        lambda t: math.exp(t[0]),
        lambda t: float(t[0]),
        lambda t: np.exp(t, out=np.zeros(2)),
        ag.Tensor,
        store_in_array,
        store_row_in_array,
        add_into_array,
    ],
)
def test_losing_a_gradient_is_an_error_that_shows_the_fix(escape):
    with pytest.raises((TypeError, ValueError)) as caught:
        escape(parameter([1.0, 2.0]))
    assert "np.zeros_like" in f"{caught.value} {caught.value.__cause__}"


def test_a_finished_loss_converts_and_formatting_always_works():
    w = parameter([1.0, 2.0])
    loss = np.sum(w)
    assert (f"{loss:.3f}", f"{w:.1f}") == ("3.000", "[1.0 2.0]")
    loss.backward(keep_graph=True)
    with pytest.raises(TypeError):
        float(loss)
    loss.backward()
    assert_array_equal(np.array([loss, loss]), [3, 3])


def test_pandas_on_the_left():
    w = parameter([1.0, 2.0])
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    np.sum(frame["b"] * w).backward()
    assert_array_equal(w.grad, [3, 4])
    assert isinstance(frame + w, ag.Tensor)
    with pytest.raises(TypeError, match=r"frame\.to_numpy\(\) @ w"):
        frame @ w


def test_a_function_with_no_rule_is_named():
    with pytest.raises(NotImplementedError, match=r"(?s)np\.unwrap.*ag\.primitive"):
        np.unwrap(parameter([1.0, 2.0]))


def test_mse_never_broadcasts():
    with pytest.raises(ValueError, match="reshape"):
        ag.nn.mse(parameter(np.ones((3, 1))), np.ones(3))


@pytest.mark.parametrize("step", [lambda y: y + 1, lambda y: y[:]])
def test_a_very_deep_graph(step):
    w = y = parameter([1.0])
    for _ in range(100_000):
        y = step(y)
    y.backward(keep_graph=True)
    del y
    gc.collect()
    assert w.grad == 1


def test_no_grad_is_private_to_its_thread_and_task():
    w = parameter(1.0)
    seen = []

    @ag.no_grad()
    async def quiet():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return (w * 2).requires_grad

    async def loud():
        await asyncio.sleep(0)
        return (w * 2).requires_grad

    async def both():
        return await asyncio.gather(quiet(), loud())

    with ag.no_grad():
        thread = threading.Thread(target=lambda: seen.append((w * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((w * 2).requires_grad)
    assert seen + asyncio.run(both()) == [True, False, False, True]


INHERITING = """
import asyncio, concurrent.futures, numpy as np, autograd_lite as ag, autograd_lite.numpy as anp
w = ag.Tensor(1.0, requires_grad=True)

def look():
    with ag.no_grad():
        pass
    square = ag.compile(lambda x: x * x)
    square(np.ones(2))
    return (w * 2).requires_grad, type(anp.zeros(2)), square.fallback

def in_a_new_thread(x):
    with concurrent.futures.ThreadPoolExecutor() as pool, ag.no_grad():
        assert pool.submit(look).result() == (True, np.ndarray, None)
    return np.sum(x)

async def in_a_task():
    return (w * 2).requires_grad

ag.grad(in_a_new_thread)(np.ones(2))
with ag.find_nan():
    in_a_new_thread(w)
with ag.no_grad():
    assert not asyncio.run(in_a_task())
"""


def test_a_new_thread_starts_afresh_where_python_hands_it_the_context():
    command = [sys.executable, "-X", "thread_inherit_context=1", "-c", INHERITING]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_tensors_pickle_and_copy(clone):
    w = parameter([1.0, 2.0]).named("w")
    np.sum(w * w).backward()
    twin = clone(w)
    np.sum(twin).backward()
    assert twin.name == "w"
    assert_array_equal(twin.grad, [3, 5])
    assert_array_equal(w.grad, [2, 4])


def test_a_loop_shares_one_copy_of_a_constant_matrix():
    matrix, h = np.eye(200), parameter(np.ones(200))
    for _ in range(50):
        h = matrix @ h
    assert len({id(node.inputs[0]) for node in history(h._node)[:-1]}) == 1


def test_the_gradient_of_a_large_sum_passes_through_elementwise_rules():
    x = np.linspace(0.1, 2, 30_000).reshape(3, -1)

    def f(x, y):
        return np.mean(-3 * np.where(x > 1, x * y, 0.5 - x) + y)

    by_x, by_y = ag.grad(f, (0, 1))(x, np.full((3, 1), 2.0))
    assert_allclose(by_x * x.size, np.where(x > 1, -6, 3))
    assert_allclose(by_y[:, 0] * x.size, np.sum(1 - 3 * x * (x > 1), axis=1))
