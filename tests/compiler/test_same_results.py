"""Compiling changes no result. Each scenario runs plainly and compiled, and yields what it sees."""

import collections
import copy
import dataclasses
import functools
import math
import pickle
import random
import sys
import threading
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenarios import Scenarios, parameter

import autograd_lite as ag
from autograd_lite.core.trees import leaves

SCENARIOS = Scenarios()
scenario = SCENARIOS.add
X = np.linspace(-1, 1, 6)
SCALE = 2.0


def observed(run, wrap):
    def plain(x):
        return np.array(x.data if isinstance(x, ag.Tensor) else x)

    return [plain(x) for seen in run(wrap) for x in leaves(seen)]


def batches(sizes=(8, 8, 8, 3) * 2):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=(n, 4)), rng.integers(3, size=n)) for n in sizes]


def network(*middle):
    return ag.nn.Sequential(ag.nn.Linear(4, 5, 0), np.tanh, *middle, ag.nn.Linear(5, 3, 1))


def stepper(net, optimizer):
    def step(x, t):
        loss = ag.nn.cross_entropy(net(x), t)
        loss.backward()
        optimizer.step()
        return loss

    return step


def state(net):
    return [(p, p.grad) for p in net.parameters()]


@scenario(True)
def dropout_adam_decay_and_a_short_batch(wrap):
    net = network(ag.nn.Dropout(0.3, rng=2))
    optimizer = ag.optim.Adam(net.parameters(), ag.optim.LinearDecay(0.1, 6))
    step = wrap(stepper(net, optimizer))
    for batch in batches():
        yield step(*batch), state(net), optimizer.steps
    yield net[2].rng.random()


@scenario(True)
def a_rate_set_by_hand_and_modes(wrap):
    net = network(ag.nn.Dropout(0.5, rng=2))
    optimizer = ag.optim.SGD(net.parameters(), 0.1, momentum=0.9)
    step = wrap(stepper(net, optimizer))
    for k, batch in enumerate(batches([8] * 40)):
        optimizer.lr = 0.1 / (1 + k)
        net.train(k % 3 > 0)
        yield step(*batch), state(net)


@scenario(True)
def a_schedule_with_a_branch(wrap):
    net = network()
    rate = lambda k: 0.01 * (k + 1) if k < 3 else 0.1 * math.cos(k / 40)  # noqa: E731
    step = wrap(stepper(net, ag.optim.SGD(net.parameters(), rate)))
    for batch in batches([8] * 30):
        yield step(*batch), state(net)


@scenario(True)
def layers_and_parameters_replaced_or_frozen(wrap):
    net = network()
    step = wrap(stepper(net, ag.optim.SGD(net.parameters(), 0.1)))
    changes = [
        lambda: setattr(net[0].weight, "requires_grad", False),
        lambda: setattr(net[2], "bias", parameter(np.ones(3))),
        lambda: setattr(net, "layers", (net[0], ag.nn.relu, net[2])),
        lambda: net[2].weight.data.fill(0.5),
        lambda: net.astype(np.float32),
    ]
    for change in changes:
        for batch in batches([8, 8]):
            yield step(*batch), [p.data for p in net.named_tensors().values()]
        change()


@scenario(True)
def gradients_add_up_until_a_step(wrap):
    w = parameter(X)
    optimizer = ag.optim.SGD([w], 0.1)
    accumulate, step = wrap(lambda k: np.sum(k * w * w).backward()), wrap(optimizer.step)
    for _ in range(3):
        for k in (X, 2 * X, X):
            accumulate(k)
            yield w.grad
        w.grad *= 0.5
        step()
        step()
        yield w


@scenario(True)
def updates_by_hand_while_data_is_held(wrap):
    w, v = parameter(X), parameter(X)
    held = w.data

    @wrap
    def step(x):
        nonlocal v
        loss = np.sum((w * v - x) ** 2)
        loss.backward()
        w.data -= 0.1 * w.grad
        v -= 0.1 * v.grad
        return loss.item()

    for k in range(4):
        yield step(X + k), held, v, w.grad
        held[0] = k


@scenario(True)
def globals_closures_attributes_and_arrays(wrap):
    @dataclasses.dataclass
    class Settings:
        power: int = 2
        shift = 0.0

        @property
        def twice(self):
            return 2 * self.shift

    settings, table, options, weight = Settings(), X.copy(), {"on": True, "list": [1.0]}, 1.0
    space = types.SimpleNamespace(f=np.sin)

    @wrap
    def f(x):
        y = SCALE * weight * space.f(x) ** settings.power + settings.twice + table
        return y + sum(options["list"]) if options["on"] else -y

    def reweigh():
        nonlocal weight
        weight = -0.0

    for change in [
        lambda: globals().update(SCALE=3.0),
        lambda: table.fill(7),
        lambda: setattr(settings, "power", 3),
        lambda: setattr(Settings, "shift", 1.0),
        lambda: setattr(settings, "shift", 5.0),
        lambda: setattr(space, "f", np.cos),
        lambda: options["list"].append(2.0),
        lambda: options.update(on=False),
        reweigh,
        lambda: globals().update(SCALE=2.0),
    ]:
        yield f(X), f(X)
        change()
    yield f(X)


@scenario(True)
def methods_replaced_and_inherited(wrap):
    class Base:
        __slots__ = ("k",)

        def f(self, x):
            return self.k * x

    class Child(Base):
        def f(self, x):
            return super().f(x) + self.g(x)

        @staticmethod
        def g(x, extra=1.0):
            return x + extra

    thing = Child()
    thing.k = 2.0
    f = wrap(lambda x: thing.f(x))
    for change in [
        lambda: setattr(thing, "k", 3.0),
        lambda: setattr(Base, "f", lambda self, x: -x),
        lambda: setattr(Child.g, "__defaults__", (5.0,)),
        lambda: setattr(thing, "g", np.exp),
        lambda: None,
    ]:
        yield f(X), f(X)
        change()


@scenario(True)
def branches_on_values(wrap):
    f = wrap(ag.value_and_grad(lambda x: np.sum(x**2) if x[0] > 0 else np.sum(x[x < 0] ** 3)))
    for x in (X, -X, X, X - 0.5, -X, X):
        yield f(x)


@scenario(True)
def an_edge_that_the_trace_did_not_meet(wrap):
    f = wrap(ag.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0))))
    for x in (X + 2, X + 3, X, X + 2, X):
        yield f(x)


@scenario(True)
def other_dtypes_layouts_and_structures(wrap):
    Pair = collections.namedtuple("Pair", "a b")
    f = wrap(ag.grad(lambda p, k=1: np.sum((p["w"][0] @ p["w"][1]) ** 2) * k * p["s"]))
    m = np.arange(12.0).reshape(3, 4)
    for w in ([m, m.T], (m[::-1], m.T.copy()), Pair(m.astype("f4"), m.T), [m.astype(int), m.T]):
        for s in (1.0, 2.0):
            yield f({"w": w, "s": s}), f({"w": w, "s": s}, k=3)


@scenario(True)
def modules_tensors_and_functions_as_arguments(wrap):
    @wrap
    def f(net, a, b, g):
        np.sum(g(net(a * b))).backward()

    for k in range(30):
        net, a = network(), parameter(np.ones(4) * k)
        b = a if k % 4 == 3 else parameter(np.ones(4))
        f(net, a, b, lambda y, k=k: y * (k + 0.5))
        yield a.grad, b.grad, state(net)


@scenario(True)
def random_draws(wrap):
    rng = np.random.default_rng(0)
    np.random.seed(1)

    @wrap
    def f(x):
        noise = rng.normal(size=6) + np.random.rand(6) + np.random.default_rng(3).random()
        return (x + noise)[rng.integers(6, size=4)] if x[0] < 0 else noise * rng.uniform()

    for x in (X, X, -X, X, -X):
        yield f(x)
    yield rng.random(), np.random.rand()


@scenario(True)
def counters_and_running_means(wrap):
    class Meter:
        count, mean = 0, 0.0

    meter, calls = Meter(), 0

    @wrap
    def f(x):
        nonlocal calls
        calls += 1
        meter.count += 1
        meter.mean = 0.9 * meter.mean + 0.1 * x.mean()
        return x * meter.count

    for k in range(30):
        yield f(X + k), calls, meter.count, meter.mean


@scenario(True)
def numpy_on_data(wrap):
    @wrap
    def f(x, t):
        hot = np.zeros((len(t), 3))
        hot[np.arange(len(t)), t] = 1
        hot[0] += np.eye(3)[t][1]
        y = np.asarray(x, dtype=float).copy()
        y[:, 1:] *= y.std()
        assert isinstance(x, np.ndarray) and type(x.shape[0]) is int
        return hot, np.array([y.max(), float(np.median(y))]), np.linalg.svd(y).S, np.argmax(y, 1)

    for batch in batches([8] * 3):
        yield f(*batch)


@scenario(True)
def slices_at_moving_places(wrap):
    data = np.arange(100.0)
    f = wrap(lambda start, k: data[start : start + 8].sum() * data[k])
    for start in [*range(0, 100, 2), 0]:
        yield f(start, -start)


@scenario(True)
def a_users_primitive_and_partials(wrap):
    slope = 1.0

    @ag.primitive(lambda g, out, x, k: g * k * slope * np.asarray(np.sinc(x)))
    def odd(x, k):
        return k * np.cumsum(x)

    f = wrap(ag.grad(lambda x: np.sum(np.tanh(functools.partial(odd, k=2)(np.tanh(x))))))
    for slope in (1.0, 1.0, 2.0, 3.0):  # noqa: B007
        yield f(X)


@scenario(True)
def results_do_not_share_memory(wrap):
    big = np.linspace(0, 1, 5000)
    f = wrap(lambda x: (x * 2, x * 2, (x + 1).reshape(50, 100).T, np.ones(3), x.copy()))
    kept = []
    for k in range(6):
        results = f(big + k)
        results[0][:] += 1
        results[3][:] += 1
        kept.append(results if k % 3 else results[2][1:])
    yield kept


@scenario(True)
def results_that_are_reshaped_or_frozen_and_dropped(wrap):
    f = wrap(np.exp)
    for k in range(6):
        result = f(X + k)
        yield result.shape, result.flags.writeable
        result.shape, result.flags.writeable = (2, 3), False


@scenario(True)
def an_older_graph_keeps_its_values(wrap):
    w = parameter(np.linspace(0, 1, 600))
    optimizer = ag.optim.SGD([w], 0.1)
    step = wrap(lambda: (np.sum(w * w).backward(), optimizer.step()))
    for _ in range(2):
        step(), step(), step()
        waiting, frozen, row = np.sum(w[:9] ** 3), w.detach(), w[:4]
        step(), step(), step()
        waiting.backward()
        yield w.grad, frozen, row
        optimizer.zero_grad()


@scenario(True)
def grad_and_data_are_the_tensors_own_arrays(wrap):
    w = parameter(X)
    optimizer = ag.optim.SGD([w], 0.1)
    both = wrap(lambda x: np.sum(w * x).backward() or (w.grad, w.data))

    @wrap
    def clip():
        np.clip(w.grad, -0.3, 0.3, out=w.grad)

    for k in range(4):
        gradient, values = both(X + k)
        gradient *= 0.5
        clip()
        yield gradient
        optimizer.step()
        values[0] = k
        yield w


@scenario(True)
def masked_writes_dicts_and_memory_maps(wrap):
    w, kept = parameter(X), collections.OrderedDict(velocity=np.zeros(6))

    @wrap
    def step(x, floor):
        y = np.where(x > 0, x, floor) * w
        y[y < 0] *= 0.1
        y.sum().backward()
        kept["velocity"] = 0.9 * kept["velocity"] + w.grad
        w.data -= 1e-3 * kept["velocity"]
        return hasattr(floor, "__len__"), (floor > 0) is True

    for k in range(1, 25):
        yield step(X.view(np.memmap), k), w, kept


@scenario(True)
def shuffling_in_place(wrap):
    @wrap
    def f(x):
        y = x.reshape(3, 2).copy()
        np.random.default_rng(0).shuffle(y)
        return y

    yield f(X), f(-X)


@scenario(True)
def appending_to_a_list(wrap):
    seen = []
    f = wrap(lambda x: seen.append(x.sum()) or len(seen))
    yield [f(X + k) for k in range(40)], seen


@scenario(True)
def writing_to_an_argument(wrap):
    @wrap
    def f(x):
        x[0] += 1

    x = X.copy()
    yield [f(x) or x.copy() for _ in range(3)]


@scenario(False)
def effects_that_no_trace_can_see(wrap):
    random.seed(0)
    ticks = iter(range(100))
    for f in (lambda x: x * random.random(), lambda x: x + next(ticks)):
        f = wrap(f)
        yield f(X), f(X), f(X)


@scenario(True)
def pandas_on_data(wrap):
    f = wrap(lambda x: pd.Series(x).rolling(2).mean().to_numpy())
    g = wrap(lambda frame: frame["a"].to_numpy() * 2)
    for k in range(3):
        yield f(X + k), g(pd.DataFrame({"a": X * k}))


@scenario(False)
def a_refusal_that_the_function_swallows(wrap):
    @wrap
    def f(x):
        try:
            return len(f"{x[0]:.0f}")
        except BaseException:
            return -1

    yield f(X), f(X * 100), f(X * 1e4)


@scenario(False)
def a_result_that_awaits_backward(wrap):
    w = parameter(X)
    f = wrap(lambda x: np.sum(w * x))
    for k in range(3):
        f(X + k).backward()
        yield w.grad


@scenario(False)
def a_tracked_argument(wrap):
    f = wrap(lambda x: np.sum(np.sin(x)))
    yield f(X), ag.grad(f)(X), ag.hessian(f)(X)


@pytest.mark.parametrize("native", [False, True], ids=["numpy", "native"])
@pytest.mark.parametrize(("run", "stays_compiled"), SCENARIOS)
def test_compiled_equals_plain(run, stays_compiled, native):
    made = []

    def compiled(f):
        made.append(ag.compile(f, native=native))
        return made[-1]

    with np.errstate(all="ignore"):
        for got, expected in zip(observed(run, compiled), observed(run, lambda f: f), strict=True):
            assert_allclose(got, expected, 1e-5 if got.itemsize == 4 else 1e-9, 1e-7, strict=True)
    assert [f.fallback for f in made if (f.fallback is None) != stays_compiled] == []


@pytest.mark.parametrize("native", [False, True])
def test_a_bad_index_is_an_error_and_changes_nothing(native):
    net = network(ag.nn.Dropout(0.5, rng=0))
    step = ag.compile(stepper(net, ag.optim.SGD(net.parameters(), 0.1)), native=native)
    pick = ag.compile(lambda x, k: x[k] * 2, native=native)
    (x, t), *_ = batches()
    for _ in range(3):
        step(x, t), pick(X, t)
    before = copy.deepcopy(state(net))
    with pytest.raises(ValueError, match="class indices"):
        step(x, t + 1)
    for far in (6, -9, 2**40):
        with pytest.raises(IndexError):
            pick(X, t + far)
    for now, then in zip(leaves(state(net)), leaves(before), strict=True):
        assert_array_equal(getattr(now, "_value", now), getattr(then, "_value", then))
    step(x, t)
    assert step.fallback is None


def test_errors_are_the_plain_functions():
    w, invert = parameter(X), ag.compile(np.reciprocal)
    with pytest.raises(TypeError, match="X @ w"):
        ag.compile(lambda x: x.dot(w).backward())(X)
    invert(X), invert(X)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        invert(X * 0)


def test_steps_from_several_threads_take_turns():
    w = parameter(0.0)
    optimizer = ag.optim.SGD([w], 1)
    step = ag.compile(lambda x: (np.mean(w * x).backward(), optimizer.step()))
    work = lambda n: [step(np.ones(n)) for _ in range(200)]  # noqa: E731
    threads = [threading.Thread(target=work, args=(2**k,)) for k in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert w.item() == -800


def test_a_returned_loss_is_a_value_only():
    net = network()
    step = ag.compile(stepper(net, ag.optim.SGD(net.parameters(), 0.1)))
    for batch in batches([8, 8]):
        loss = step(*batch)
        assert float(loss) == loss.item()
        for use in (loss.backward, (loss * 2).backward, functools.partial(ag.draw, loss)):
            with pytest.raises(RuntimeError, match="plain function"):
                use()
    with ag.find_nan():
        step(*batch)
    assert "find_nan" in step.fallback


def test_print_runs_once_a_call_and_is_named(capsys):
    f = ag.compile(lambda x: print("hello") or x)
    f(X), f(X)
    assert capsys.readouterr().out == "hello\n" * 2
    assert "print" in f.fallback


def test_the_source_runs_by_itself_and_names_stay_text():
    w = parameter(X).named("'); raise SystemExit #\n\"ｆ")
    f = ag.compile(lambda x: np.sum(np.tanh(w * x) * np.arange(6.0) + np.inf**-1).backward())
    f(X)
    namespace = {}
    exec(f.source, namespace)
    (gradient,) = namespace["step"](X, X).values()
    assert_allclose(gradient, w.grad)
    assert "autograd_lite" not in f.source


def test_the_cache_is_bounded():
    f = ag.compile(np.sum)
    assert [f(np.ones(n)) for n in range(100)] == list(range(100))
    assert len(f._versions) <= 16
    assert "too often" in f.fallback
    assert any(f(np.ones(1000)) and f.fallback is None for _ in range(20_000))


def test_native_code_comes_after_a_fixed_number_of_calls():
    def tiers():
        f = ag.compile(lambda a: np.tanh(a @ a).sum())
        a = np.ones((300, 300), np.float32)
        return [f(a) and f.tier for _ in range(1200)]

    first = tiers()
    assert (first[0], first[-1]) == ("numpy", "native")
    assert tiers() == first


@pytest.mark.parametrize("native", [False, True])
def test_threads_share_a_function(native):
    def loss(x):
        return np.sum(np.tanh(x @ x.T))

    f, wrong = ag.compile(ag.grad(loss), native=native), []

    def work(seed):
        x = np.random.default_rng(seed).normal(size=(90, 90)) / 9
        expected = ag.grad(loss)(x)
        wrong.extend(seed for _ in range(30) if not np.allclose(f(x), expected))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert (wrong, f.fallback) == ([], None)


def triple(x):
    return 3 * x


@ag.compile
def double(x):
    return 2 * x


def test_it_pickles_as_its_plain_function(monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, types.SimpleNamespace(**globals()))
    assert pickle.loads(pickle.dumps(ag.compile(triple))) is triple
    assert pickle.loads(pickle.dumps(double)) is double.__wrapped__
