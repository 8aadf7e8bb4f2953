"""vmap gives the loop's result, in one pass where it can, and composes with everything else."""

import copy
import dataclasses
import itertools
import math
import random
import types

import numpy as np
import pytest
from looping import assert_same, loop, loops_taken
from numpy.testing import assert_allclose, assert_array_equal
from peak_memory import peak_bytes

import autograd_lite as ag
from autograd_lite.core.graph import history
from autograd_lite.core.tensor import node_of
from autograd_lite.transforms.batching import batched

_rng = np.random.default_rng(0)
X, W, CUBE = _rng.normal(size=(5, 3)), _rng.normal(size=(3, 4)), _rng.normal(size=(5, 4, 3))
LABELS = np.array([0, 2, 1, 2, 0])
WITH_ZEROS = X * [[1], [0], [1], [1], [0]]


def loss(w, x):
    return np.sum(np.tanh(x @ w) ** 2)


def total(vmap, f=loss):
    return lambda w, X: np.sum(np.sin(vmap(lambda x: f(w, x))(X)))


def filled(w, x):
    out = np.zeros_like(w, shape=(600, 4))
    out[0], out[1] = w[0], w[1]
    for t in range(2, 6):
        out[t] = np.sin(out[t - 1] + x @ w)
    return np.sum(out**2)


def written(x):
    y = x * 1
    y[0], y[1] = y[1], y[0]
    y[y < 0] = 0
    y[1:] += 2
    return y


def roots(w, x):
    with np.errstate(invalid="ignore"):
        return np.sum(np.where(x @ w > 0, np.sqrt(x @ w), 0))


def length(w, x):
    return np.sqrt(np.sum((x @ w) ** 2)) + np.linalg.norm(x @ w) ** 2


@ag.primitive(lambda g, out, x: g * (1 - np.exp(-out)))
def softplus(x):
    return np.logaddexp(0, x)


@dataclasses.dataclass
class Settings:
    scale: float = 2.0


class Net(ag.nn.Module):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.layers = ag.nn.Sequential(ag.nn.Linear(3, 4, rng), ag.nn.relu, ag.nn.Linear(4, 3, rng))
        self.settings = Settings()

    def forward(self, x):
        return self.layers(x) * self.settings.scale

    def describe(self):
        print(self)


TOOLS = types.SimpleNamespace(log=print, **{name: getattr(ag, name) for name in ("grad", "vmap")})
NET, CONV, LSTM = Net(), ag.nn.Conv2d(1, 2, 2, rng=0), ag.nn.LSTM(3, 2, rng=0)


def surprise(net, x, label):
    return ag.nn.cross_entropy(net(x), label)


def backward(vmap):
    def step(X):
        NET.zero_grad()
        np.mean(vmap(lambda x, label: surprise(NET, x, label))(X, LABELS)).backward()
        return [p.grad.copy() for p in NET.parameters()]

    return step, X


def laplacian(w, x):
    return np.trace(ag.hessian(loss, 1)(w, x))


def pairwise(vmap):
    return lambda w, X: np.sum(vmap(lambda a: vmap(lambda b: loss(w, a - b * b))(X))(X))


def per_example(vmap, f):
    return vmap(ag.grad(f), (None, 0))


PROGRAMS = {
    "another axis": lambda vmap: (vmap(lambda x: x @ x.T, 1), CUBE),
    "trees": lambda vmap: (vmap(lambda p: {"y": [p["a"] * p["b"][0], W]}), {"a": X, "b": (X,)}),
    "named tools": lambda vmap: (vmap(lambda x: TOOLS.grad(loss)(W, x)), X),
    "in itself": lambda vmap: (vmap(vmap(lambda x: np.linalg.norm(x) * x)), CUBE),
    "pairs": lambda vmap: (ag.grad(pairwise(vmap), (0, 1)), W, X),
    "of grad": lambda vmap: (per_example(vmap, loss), W, X),
    "in grad": lambda vmap: (ag.grad(total(vmap), (0, 1)), W, X),
    "of hessian": lambda vmap: (vmap(ag.hessian(loss, 1), (None, 0)), W, X),
    "in hessian": lambda vmap: (ag.hessian(total(vmap)), W, X),
    "of jacobian": lambda vmap: (vmap(ag.jacobian(lambda x: ag.nn.softmax(x @ W))), X),
    "in jacobian": lambda vmap: (ag.jacobian(vmap(lambda x: ag.nn.softmax(x @ W))), X),
    "of jvp": lambda vmap: (vmap(lambda x: ag.jvp(lambda x: np.max(x @ W) * x, x, x * x)), X),
    "in jvp": lambda vmap: (lambda X: ag.jvp(vmap(ag.nn.logsumexp), X, X * X), X),
    "between derivatives": lambda vmap: (ag.grad(total(vmap, laplacian)), W, X),
    "in checkpoint": lambda vmap: (ag.grad(ag.checkpoint(total(vmap))), W, X),
    "of checkpoint": lambda vmap: (ag.hessian(total(vmap, ag.checkpoint(loss))), W, X),
    "of grad of checkpoint": lambda vmap: (per_example(vmap, ag.checkpoint(loss)), W, X),
    "of compile": lambda vmap: (vmap(ag.compile(ag.grad(loss)), (None, 0)), W, X),
    "lookups": lambda vmap: (ag.grad(total(vmap, lambda w, k: w[k] ** 2)), W, LABELS),
    "each lookup": lambda vmap: (per_example(vmap, lambda w, k: np.sum(w[k] ** 2)), W, LABELS),
    "one branch for all": lambda vmap: (vmap(lambda x: 2 * x if x[0] > -9 else -x), X),
    "writes": lambda vmap: (vmap(written), X),
    "tracked writes": lambda vmap: (ag.jacobian(vmap(written)), X),
    "filling": lambda vmap: (ag.grad(total(vmap, filled), (0, 1)), W, X),
    "each filling": lambda vmap: (per_example(vmap, filled), W, X),
    "dropped NaN": lambda vmap: (ag.grad(total(vmap, roots)), W, X),
    "each dropped NaN": lambda vmap: (per_example(vmap, roots), W, X),
    "kinks": lambda vmap: (ag.grad(total(vmap, length), (0, 1)), W, WITH_ZEROS),
    "each kink": lambda vmap: (per_example(vmap, length), W, WITH_ZEROS),
    "primitive": lambda vmap: (ag.hessian(total(vmap, lambda w, x: softplus(x @ w))), W, X),
    "module": lambda vmap: (lambda X: vmap(ag.grad(surprise), (None, 0, 0))(NET, X, LABELS), X),
    "backward": backward,
    "convolution": lambda vmap: (
        per_example(vmap, lambda net, x: np.sum(ag.nn.max_pool2d(net(x[None]), 2) ** 2)),
        CONV,
        CUBE,
    ),
    "recurrence": lambda vmap: (per_example(vmap, lambda f, x: f(x[None])[0].sum()), LSTM, CUBE),
    "ensemble": lambda vmap: (
        vmap(lambda values: NET.with_parameters(values)(X)),
        {name: np.stack([p.data, -p.data]) for name, p in NET.named_parameters().items()},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_pass_gives_the_loops_result_and_compiles(name):
    f, *args = PROGRAMS[name](loop)
    expected = f(*args)
    f, *args = PROGRAMS[name](ag.vmap)
    compiled = ag.compile(f)
    with loops_taken() as taken:
        for found in f(*args), compiled(*args), compiled(*args):
            assert_same(found, expected)
    assert taken == [] and compiled.fallback is None


def test_a_compiled_program_does_not_grow_with_the_batch_or_repeat_its_first_example():
    def products(size):
        compiled = ag.compile(per_example(ag.vmap, loss))
        compiled(W, np.ones((size, 3)))
        return compiled.source.count("matmul(") + compiled.source.count(" @ ")

    assert products(2) == products(200) == 1


@pytest.mark.parametrize(
    "f",
    [
        np.matmul,
        np.linalg.solve,
        lambda w, x: ag.nn.linear(x, w, w[0]),
        lambda w, x: w[x.argmax(0)],
    ],
)
def test_a_shared_weight_gets_no_gradient_for_each_example(f):
    w, rows = np.eye(200), np.ones((200, 200))
    by_hand = peak_bytes(lambda: ag.grad(lambda w: np.sum(np.sin(f(w, rows))))(w))
    assert peak_bytes(lambda: ag.grad(total(ag.vmap, f))(w, rows)) < 2 * by_hand


def test_random_indices_read_and_write_as_in_a_loop():
    rng = np.random.default_rng(0)
    base = rng.normal(size=(4, 3, 3, 3))
    shared = [slice(None), slice(1, None), None, 1, np.array([2, 0]), np.array([True, False, True])]
    for _ in range(300):
        kinds = list(rng.integers(len(shared) + 2, size=rng.integers(1, 4)))
        kinds.insert(rng.integers(len(kinds) + 1), ...) if rng.random() < 0.4 else None
        axis = [0, None][rng.integers(2)]

        def f(x, one, two, kinds=kinds):
            index = tuple(k if k is ... else [*shared, one, two][k] for k in kinds)
            y = x * 1
            y[index] = np.sin(x[index])
            return np.sum(np.cos(y) * base[0]), x[index]

        args = base[0] if axis is None else base, LABELS[:4], rng.integers(3, size=(4, 2))
        with loops_taken() as taken:
            found = ag.vmap(ag.grad(f, has_aux=True), (axis, 0, 0))(*args)
        assert_same(found, loop(ag.grad(f, has_aux=True), (axis, 0, 0))(*args))
        assert not taken


@ag.primitive(lambda g, out, x: g * np.array([math.cos(v) for v in x]))
def sine(x):
    return np.array([math.sin(v) for v in x])


def halved(x):
    while np.sum(x * x) > 0.1:
        x = x / 2
    return x


def by_type(x):
    return x * 2 if type(x) is np.ndarray else x


def caught(x):
    try:
        return x * float(x.sum() > 0)
    except BaseException:
        return -x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * x if x[0] > 0 else -x,
        halved,
        by_type,
        caught,
        sine,
        lambda x: np.sum(x[x > 0]),
    ],
)
def test_examples_that_part_ways_give_the_loops_result(f):
    for wrap in ag.jacobian, ag.compile:
        assert_same(wrap(ag.vmap(f))(X), wrap(loop(f))(X))
    assert_same(ag.vmap(ag.vmap(f))(CUBE), loop(loop(f))(CUBE))


def effects():
    """Functions with an effect, and what shows it."""
    rng, log, counts, ticks = np.random.default_rng(0), [], np.zeros(1), itertools.count()
    state, dropout, calls = types.SimpleNamespace(last=0.0), ag.nn.Dropout(0.5, 0), 0
    w, rows = ag.Tensor(W, requires_grad=True), X.copy()
    np.random.seed(0)
    random.seed(0)
    rng.integers(9)  # the next such draw only empties a buffer

    def counting(x):
        nonlocal calls
        calls += 1
        return x * calls

    def adding(x):
        counts[0] += 1
        return x * counts

    def keeping(x):
        state.last = state.last + x
        return state.last

    def clipping(x):
        x[x < -1] = 0
        return x

    functions = {
        "draw": lambda x: x + rng.normal(size=3),
        "buffered draw": lambda x: x + rng.integers(9),
        "global draw": lambda x: x + np.random.rand(),
        "Python's draw": lambda x: x + random.random(),
        "dropout": lambda x: dropout(x),
        "append": lambda x: log.append(x[0] * 1) or x,
        "later append": lambda x: (x[0] < -1 and log.append(1.0)) or x,
        "iterator": lambda x: x + next(ticks),
        "nonlocal": counting,
        "array": adding,
        "attribute": keeping,
        "argument": clipping,
        "backward": lambda x: loss(w, x).backward() or x,
    }
    return functions, rows, lambda: [rng.random(), log, counts, calls, state.last, rows, w.grad]


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", effects()[0])
def test_effects_happen_once_for_each_example(name, wrap):
    def outcome(make):
        functions, rows, state = effects()
        f = make(functions[name])
        return [f(rows), f(rows), *(0.0 if x is None else x for x in state())]

    assert_same(outcome(lambda f: wrap(ag.vmap(f))), outcome(loop))


def test_what_a_compiled_function_makes_for_itself_is_watched_too():
    def f(X):
        rng, log = np.random.default_rng(0), []
        return ag.vmap(lambda x: x + rng.normal())(X), ag.vmap(lambda x: log.append(x) or x)(X), log

    assert_same(ag.compile(f)(X), f(X))
    assert len(f(X)[2]) == len(X)


def test_text_and_fresh_randomness_come_for_each_example(capsys):
    ag.vmap(lambda x: print("here") or x)(X)
    assert capsys.readouterr().out == "here\n" * len(X)
    assert len(set(ag.vmap(lambda x: np.random.default_rng().random())(X))) == len(X)


def test_a_change_that_the_function_takes_back_does_not_outlast_a_pass_that_stops():
    net, stack, shift = ag.nn.Dropout(0.5, 0), [], np.zeros(3)

    def f(x):
        stack.append(net.eval())
        y = net(x) * len(stack) if x[0] > 0 else x
        stack.pop().train()
        return y

    def shifting(x):
        shift[0] = 1
        y = x + shift if x[0] > 0 else x
        shift[0] = 0
        return y

    for wrap in ag.vmap, lambda f: ag.compile(ag.vmap(f)):
        assert_array_equal(wrap(f)(X), X)
        assert net.training and not stack
    with pytest.raises(RuntimeError, match="later restores it"):
        ag.vmap(shifting)(X)


def test_branches_may_give_their_keys_in_any_order():
    found = ag.vmap(lambda x: {"a": 1, "b": 2} if x[0] > 0 else {"b": 2, "a": 1})(X)
    assert found["a"].tolist() == [1] * 5


def test_a_batched_value_comes_apart_and_goes_together():
    outer, inner = batched.Level(2), batched.Level(5)
    x = batched.broadcast_to_levels(batched.put_together(X, [inner]), [outer])
    array, levels = batched.taken_apart(x)
    assert x.shape == (3,) and levels == (outer, inner)
    assert_array_equal(array, [X, X])


def test_axes_keywords_and_edge_sizes():
    def f(p, scale=1):
        return p["a"] * p["b"] * scale, None, 7

    product, nothing, sevens = ag.vmap(f, ({"a": -1, "b": None},), (1, 0, 0))(
        {"a": X, "b": 2.0}, scale=3
    )
    assert_allclose(product, 6 * X)
    assert nothing is None and sevens.tolist() == [7, 7, 7]
    assert ag.vmap(np.outer)(X[:0], X[:0]).shape == (0, 3, 3)
    assert_array_equal(ag.vmap(np.sum)(X[:1]), [X[0].sum()])
    assert not np.shares_memory(ag.vmap(lambda x: x)(X), X)
    assert ag.vmap(lambda x: x * 2.0)(X.astype(np.float32)).dtype == np.float32


def test_a_copy_takes_writes_by_itself():
    assert_array_equal(ag.vmap(lambda x: copy.copy(y := x * 1).fill(0) or y)(X), X)


def test_long_sums_keep_their_digits():
    tenths = np.full((200_000, 2), 0.1, np.float32)
    assert_allclose(ag.vmap(np.sum, 1)(tenths), 20_000, 1e-6)


def test_the_checker_and_the_picture_see_through_it():
    ag.gradcheck(total(ag.vmap), W, X)
    w = ag.Tensor(W, requires_grad=True)
    assert "tanh" in ag.draw(total(ag.vmap)(w, X)).source


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ag.vmap(np.add)(X, X[:2]), "5 examples in argument 0, but 2 in argument 1"),
        (lambda: ag.vmap(len)({"a": X, "b": W}), r"but 3 in argument 0\['b'\]"),
        (lambda: ag.vmap(np.add, (0, 2))(X, X), r"axis 2 of argument 1, which has shape \(5, 3\)"),
        (lambda: ag.vmap(np.add)(X, 2.0), "argument 1, which is a float"),
        (lambda: ag.vmap(surprise)(NET, X, LABELS), "argument 0, which is a Net"),
        (lambda: ag.vmap(np.add, (0,))(X, X), "in_axes has 1 entries, for 2"),
        (lambda: ag.vmap(len, ({"a": 0},))({"b": X}), "for argument 0, which has the entries"),
        (lambda: ag.vmap(np.sin, "0")(X), "in_axes must hold whole numbers"),
        (lambda: ag.vmap(np.sin, None)(X), "nothing to map"),
        (lambda: ag.vmap(np.sum, 0, 1)(X), "out_axes asks for axis 1 of the result"),
        (lambda: ag.vmap(lambda x: x[x > 0])(X), "cannot stack"),
        (lambda: ag.vmap(lambda x: "text")(X), "returned a str"),
        (lambda: ag.vmap(X), "takes a function"),
    ],
)
def test_misuse_names_the_argument(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_frozen_dataclass_within_reach_does_not_force_a_loop():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        gain: float = 2.0

    settings, x = Settings(), ag.Tensor(np.ones((50, 3)), requires_grad=True)
    y = ag.vmap(lambda row: np.tanh(settings.gain * row))(x)
    assert np.allclose(y.data, np.tanh(2)) and len(history(node_of(y))) < 10
