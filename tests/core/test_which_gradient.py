"""The rule for spent gradients, the loops that it refuses, and other ways to lose a gradient."""

import copy
import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite.optim import SGD, Adam


def parameter(data):
    return ag.Tensor(data, requires_grad=True)


def set_all(w):
    w.data[...] = w.data


def set_through_a_view(w):
    w.data.reshape(-1)[1:][0] = w.data[1]


WRITES = [
    set_all,
    set_through_a_view,
    lambda w: setattr(w, "data", w.data),
    lambda w: np.copyto(w.data, w.data),
    lambda w: np.copyto(dst=w.data, src=w.data),
    lambda w: np.clip(w.data, -9, 9, out=w.data),
    lambda w: np.clip(w.data, -9, 9, w.data),
    lambda w: w.data.clip(-9, 9, out=w.data),
    lambda w: np.multiply(w.data, 1, w.data),
    lambda w: w.data.__isub__(0),
    lambda w: w.data.fill(1),
    lambda w: np.put(w.data, 0, 1),
    lambda w: w.__imul__(1),
    lambda w: w.__setitem__(0, 1),
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(("is_read", "total"), [(True, 1), (False, 3)])
def test_a_write_spends_a_gradient_that_was_read_even_if_no_value_changes(write, is_read, total):
    w = parameter([1.0, 1.0])
    for _ in range(3):
        if is_read:
            _ = w.grad
        write(w)
        np.sum(w).backward()
    assert_array_equal(w.grad, total)


def test_looking_spends_nothing():
    w = parameter([1.0, 2.0])
    for _ in range(3):
        w.data[1] = 2  # before the read, so no update
        np.sum(w).backward()
        w.data[0] += 1
        looks = [w.grad, w.data, w.data.copy(), w.data * 2, w.data[[0]], np.sort(w.data)]
        for own in looks[2:]:
            own[0] = 7
        repr(w), copy.deepcopy(w), pickle.dumps(w)
        np.sum(0 * w).backward()
    assert_array_equal(w.grad, 3)


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: a + 1,
        lambda a: a @ a,
        lambda a: a.copy(),
        lambda a: a.astype(int),
        lambda a: a[a > 1],
        lambda a: a.T.reshape(-1),
        lambda a: a.sum(0),
        lambda a: a.std(0),
        lambda a: a.cumsum(),
        lambda a: a.argmax(0),
        lambda a: np.linalg.inv(a),
        lambda a: np.concatenate([a, a]),
        lambda a: np.where(a > 1, a, 0),
        lambda a: np.zeros_like(a),
        copy.deepcopy,
        lambda a: pickle.loads(pickle.dumps(a)),
    ],
)
def test_what_is_made_from_data_is_a_plain_array(derive):
    values = np.array([[1.0, 2.0], [3.0, 5.0]])
    data = parameter(values).data
    assert type(derive(data)) is np.ndarray
    assert_array_equal(derive(data), derive(values), strict=True)
    assert (repr(data), type(data.sum())) == (repr(values), np.float64)


def by_hand(params):
    for p in params:
        if p.grad is not None:
            p -= p.grad


@pytest.mark.parametrize("update", [by_hand, lambda params: SGD(params, 1).step()])
def test_a_head_that_sits_a_turn_out_stays(update):
    heads = [parameter([0.0]), parameter([0.0])]
    for turn in (0, 1, 1, 1, 0):
        np.sum(heads[turn]).backward()
        for p in heads:
            if p.grad is not None:
                p.grad = p.grad / 2
        update(heads)
    assert [p.item() for p in heads] == [-1, -1.5]


@pytest.mark.parametrize("in_place", [False, True])
def test_gradients_that_come_from_elsewhere(in_place):
    w, replica = parameter([0.0]), parameter([0.0])
    optimizer, w.grad = SGD([w], 1), [0.0]
    for _ in range(3):
        replica.grad = None
        np.sum(replica).backward()
        if in_place:
            w.grad[...] = replica.grad
        else:
            w.grad = replica.grad
        optimizer.step()
    assert w.item() == -3


def test_weight_decay_by_hand_between_clipping_and_the_step():
    w = parameter([1.0])
    optimizer = SGD([w], 1)
    for _ in range(2):
        np.sum(9 * w).backward()
        w.grad = np.clip(w.grad, -1, 1)
        w.data *= 0.5
        optimizer.step()
    assert w.item() == -1.25


@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize("update", [by_hand, lambda params: SGD(params, 1).step()])
def test_two_players_must_clear_their_gradients(update, detached):
    def play(clear):
        critic, maker = parameter([1.0]), parameter([2.0])
        for _ in range(2):
            clear(critic)
            np.sum(critic * (maker.detach() if detached else maker)).backward()
            update([critic])
            clear(maker)
            np.sum(-critic * maker).backward()
            update([maker])
        return critic.item(), maker.item()

    assert play(lambda p: setattr(p, "grad", None)) == (-2, -1)
    assert play(lambda p: p.grad is None or p.grad.fill(0)) == (-2, -1)
    with pytest.raises(RuntimeError, match="zero_grad"):
        play(lambda p: None)


def test_a_separate_model_may_step_between_micro_batches():
    slow, fast = parameter([0.0]), parameter([0.0])
    for _ in range(3):
        np.sum(slow).backward()
        np.sum(fast).backward()
        SGD([fast], 1).step()
    SGD([slow], 1).step()
    assert slow.item() == fast.item() == -3


def test_a_slow_and_a_fast_optimizer_that_clear_after_their_steps():
    slow, fast = SGD([parameter([0.0])], 1), SGD([parameter([0.0])], 1)
    for turn in range(1, 7):
        np.sum(slow.params[0] + fast.params[0]).backward()
        for optimizer in [fast] + [slow] * (turn % 3 == 0):
            optimizer.step()
            optimizer.zero_grad()
    assert slow.params[0].item() == fast.params[0].item() == -6


def test_after_zero_grad_a_step_uses_the_whole_sum_or_refuses():
    def accumulate(clear):
        w = parameter([1.0])
        optimizer = SGD([w], 1)
        clear(optimizer)
        for _ in range(2):
            np.sum(w).backward()
            w.data += 0.25 * w.grad  # as in adversarial training
        optimizer.step()
        return w.item()

    assert accumulate(SGD.zero_grad) == 1 + 0.25 + 0.5 - 2
    with pytest.raises(RuntimeError, match="zero_grad"):
        accumulate(lambda optimizer: setattr(optimizer.params[0], "grad", None))


CLIPS = [
    lambda p: setattr(p, "grad", np.clip(p.grad, -1, 1)),
    lambda p: np.clip(p.grad, -1, 1, out=p.grad),
    lambda p: p.grad.__setitem__(..., np.clip(p.grad, -1, 1)),
]
WRAPS = [lambda f: f, ag.compile]


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("clip", CLIPS)
def test_clipping_everything_before_each_optimizers_step(clip, wrap):
    a, b = parameter([0.0]), parameter([0.0])
    optimizers = SGD([a], 1), SGD([b], 1)

    @wrap
    def step():
        np.sum(0.25 * (a + b)).backward()
        for optimizer in optimizers:
            clip(a), clip(b), optimizer.step()

    for _ in range(4):
        step()
    assert a.item() == b.item() == -1


@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize("clears_once", [False, True])
@pytest.mark.parametrize("clip", CLIPS)
def test_clipping_moves_no_head_that_sits_a_turn_out(clip, clears_once, wrap):
    heads = [parameter([0.0]), parameter([0.0])]
    optimizer = SGD(heads, 1)
    if clears_once:
        optimizer.zero_grad()

    @wrap
    def step(turn):
        np.sum(3 * heads[turn]).backward()
        [clip(p) for p in heads if p.grad is not None]
        optimizer.step()

    for turn in (0, 1, 0, 1, 1, 0, 1):
        step(turn)
    assert [p.item() for p in heads] == [-3, -4]


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_step_returns_a_gradient_that_a_later_backward_dropped(wrap):
    a, b = parameter([1.0]), parameter([1.0])

    @wrap
    def step():
        np.sum(a).backward()
        gradient = a.grad
        a.data -= gradient
        np.sum(b).backward()
        return gradient

    assert [step().tolist() for _ in range(3)] == [[1]] * 3


def test_an_input_that_climbs_and_is_zeroed_in_place():
    w, nudge = parameter([1.0]), parameter([0.0])
    for _ in range(3):
        np.sum(w + nudge).backward()
        nudge.data += nudge.grad
        nudge.grad[...] = 0
    SGD([w], 1).step()
    assert (w.item(), nudge.item()) == (-2, 3)


def test_a_cleared_gradient_waits_for_a_second_optimizer():
    w = parameter([0.0])
    first, second = SGD([w], 1), SGD([w], 2)
    first.zero_grad()
    np.sum(w).backward()
    first.step()
    parameter(1.0).backward()
    second.step()
    assert w.item() == -3


def test_whoever_clears_gradients_can_read_them_until_then():
    a, b = parameter([1.0]), parameter([1.0])
    for p in (a, b):
        p.grad = None
        np.sum(2 * p).backward()
        SGD([p], 1).step()
    assert a.grad == b.grad == 2


def test_another_thread_drops_no_gradient():
    w = parameter([1.0])
    np.sum(w).backward()
    w -= w.grad
    thread = threading.Thread(target=lambda: parameter(1.0).backward())
    thread.start(), thread.join()
    assert w.grad == 1


class Loop:
    """Two parameters with an optimizer each, and the things that loops do to them."""

    EVENTS = ("reach", "reach_both", "step", "clear", "log", "mask", "clip", "by_hand", "refill")

    def __init__(self):
        self.params = parameter([1.0, 2.0]), parameter([3.0, 4.0])
        self.optimizers = tuple(SGD([p], 0.125) for p in self.params)

    def do(self, event, k):
        p = self.params[k]
        if event in ("reach", "reach_both"):
            np.sum(p * (p if event == "reach" else self.params[1 - k])).backward()
        elif event == "step":
            self.optimizers[k].step()
        elif event == "clear":
            self.optimizers[k].zero_grad()
        elif event == "mask":
            p.data[0] = 1
        elif p.grad is None or event == "log":
            pass
        elif event == "clip":
            p.grad = np.clip(p.grad, -3, 3)
        elif event == "refill":
            p.grad[...] = 2
        else:
            p -= 0.125 * p.grad

    def seen(self):
        twins = [copy.deepcopy(p) for p in self.params]  # since a look at .grad is an event
        return [(p.data.tolist(), p.grad is None or p.grad.tolist()) for p in twins]


def events(*names):
    return st.lists(st.tuples(st.sampled_from(names), st.integers(0, 1)), min_size=1, max_size=5)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(events(*Loop.EVENTS), min_size=1, max_size=4))
def test_any_parts_of_a_loop_may_be_compiled(parts):
    def run(wrap):
        loop, seen = Loop(), []

        def function(part):
            return wrap(lambda: [loop.do(*event) for event in part] and None)

        for f in [function(tuple(part)) for part in parts] * 4:
            try:
                f()
            except RuntimeError as error:
                return [*seen, str(error)]
            assert getattr(f, "fallback", None) is None
            seen.append(loop.seen())
        return seen

    assert run(lambda f: ag.compile(f, native=False)) == run(lambda f: f)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(events("reach", "reach_both", "log", "mask", "clip"), st.booleans())
def test_with_zero_grad_a_step_uses_the_plain_sum(body, clears_first):
    loop, values, sums = Loop(), [np.array([1.0, 2.0]), np.array([3.0, 4.0])], [0, 0]
    for turn in range(3):
        if clears_first or turn:
            loop.do("clear", 0), loop.do("clear", 1)
        for event, k in body:
            loop.do(event, k)
            if event == "reach":
                sums[k] = sums[k] + 2 * values[k]
            elif event == "reach_both":
                sums = [sums[0] + values[1], sums[1] + values[0]]
            elif event == "mask":
                values[k][0] = 1
            elif event == "clip":
                sums[k] = np.clip(sums[k], -3, 3)
        names = {event for event, _ in body}
        if "mask" in names and names & {"log", "clip"} and not (clears_first or turn):
            return  # until its first zero_grad(), this is a loop that updates by hand
        loop.do("step", 0), loop.do("step", 1)
        values, sums = [v - 0.125 * g for v, g in zip(values, sums, strict=True)], [0, 0]
        assert_array_equal([p.data for p in loop.params], values)


def round_all(y):
    y.data = np.round(y.data)


def zero_one(y):
    y.data[0] = 0


def round_a_view(y):
    round_all(y[:1])


def round_without_grad(y):
    with ag.no_grad():
        round_all(y)


@pytest.mark.parametrize("write", [round_all, zero_one, round_a_view, round_without_grad])
def test_a_write_to_the_data_of_an_intermediate_is_refused_by_backward(write):
    def f(w):
        y = w * 1
        write(y)
        return np.sum(y * y)

    w = parameter([0.3, 1.7])
    assert f(w).item() in (4, 1.7**2)
    for differentiate in (lambda: f(w).backward(), lambda: ag.grad(f)(np.array([0.3, 1.7]))):
        with pytest.raises(RuntimeError, match="detach"):
            differentiate()


def test_the_fixes_for_such_a_write_work():
    w = parameter([0.3, 1.7, 2.2])
    y = w * 1
    y = y + (np.round(y) - y).detach()
    y[np.array([False, False, True])] = 0
    np.sum(y * y + y).backward()
    assert_allclose(w.grad, [1, 5, 0])


def test_a_scaled_parameter_may_be_given_values():
    w = 0.01 * parameter([1.0, 2.0])
    w.data[0] = 3
    np.sum(w * w).backward()
    assert_allclose(w.grad, [6, 0.04])


@pytest.mark.parametrize("derivative", [ag.grad, ag.jacobian, ag.hessian])
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_parameter_that_also_comes_by_closure_is_refused(derivative, penalty):
    w = parameter([1.0, 2.0])
    f = derivative(lambda given: np.sum(w * w) + (np.sum(given) if penalty else 0))
    with pytest.raises(ValueError, match="Module"):
        f(w)
    with ag.no_grad(), pytest.raises(ValueError, match="Module"):
        f(w)
    assert_array_equal(f(np.copy(w)), 0 if derivative is ag.hessian else penalty)


def test_backward_inside_grad_leaves_the_graph_whole():
    def f(x, finish):
        square = x * x
        for _ in range(5):
            loss = np.sum(square * 1)
            loss.backward()
        return finish(loss)

    x = np.ones(200_000)
    assert_array_equal(ag.grad(f)(x, lambda loss: loss), 2)
    with pytest.raises(TypeError, match="item"):
        ag.grad(f)(x, float)


@pytest.mark.parametrize(
    "f",
    [
        lambda h: (h[:1], h),
        lambda h: (h.__imul__(2), h),
        lambda h: (lambda y: (y[:1], y))(h * h),
        lambda h: (lambda y: (y[:2], y[1:]))(h * h),
        lambda h: (lambda y: (y.reshape(3, 1).T, y * 1))(h * h),
    ],
)
def test_the_results_of_a_checkpoint_share_memory_as_they_would_without_it(f):
    def run(wrap):
        w = parameter([1.0, 2.0, 3.0])
        h = w * 1
        written, other = wrap(f)(h)
        written *= 5
        (np.sum(other**2) + np.sum(h**2) + np.sum(written)).backward()
        return w.grad

    assert_allclose(run(ag.checkpoint), run(lambda f: f))


@pytest.mark.parametrize("make", [lambda p: Adam(p, 0.01), lambda p: SGD(p, 1e-5, 0.99)])
def test_optimizer_state_for_float16(make):
    def run(dtype):
        w = parameter(np.zeros(3, dtype))
        optimizer = make([w])
        for _ in range(100):
            w.grad = [1e-4, 1, 2000]
            optimizer.step()
        assert w.dtype == dtype
        return w.data

    assert_allclose(run(np.float16), run(np.float64), rtol=0.03, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
@pytest.mark.parametrize("huge", [[1, 1, 1, 1e25], [3e38, -1e38, 2e38]])
def test_adam_with_gradients_whose_squares_overflow(huge, wrap):
    def run(dtype):
        w = parameter(np.ones(2, dtype))
        optimizer = Adam([w], 0.01)
        step = wrap(optimizer.step)
        for g in huge + [1] * 50:
            w.grad = [g, 1]
            step()
        assert w.dtype == dtype
        return w.data

    assert_allclose(run(np.float32), run(np.float64), rtol=1e-5)


def test_adam_goes_on_from_a_file_after_a_huge_gradient(tmp_path):
    def descend(optimizer, g):
        optimizer.params[0].grad = [g]
        optimizer.step()
        return optimizer.params[0].item()

    saved, loaded = (Adam([parameter(np.ones(1, np.float32))], 0.01) for _ in range(2))
    loaded.params[0].data = np.float32([descend(saved, 1e30)])
    ag.save(saved, tmp_path / "adam.safetensors")
    ag.load(tmp_path / "adam.safetensors", into=loaded)
    assert descend(loaded, 1) == descend(saved, 1) < 0.985
