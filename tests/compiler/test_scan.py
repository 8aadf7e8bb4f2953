"""`scan` against the `for` loop that it stands for: eagerly, as NumPy code and as native code."""

import itertools
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.compiler.program import Loop
from autograd_lite.core.trees import leaves, mapped, rebuild

Pair = namedtuple("Pair", "position speed")


def by_hand(step, state, xs=None, length=None):
    def copied(tree):
        return mapped(lambda x: x.copy() if hasattr(x, "copy") else x, tree)

    ys = []
    for turn in range(length or len(leaves(xs)[0])):
        state, y = step(copied(state), mapped(lambda x, k=turn: x if x is None else x[k], xs))
        ys.append(copied(y))
    columns = zip(*map(leaves, ys), strict=True)
    return copied(state), rebuild(ys[0], (None if x[0] is None else np.stack(x) for x in columns))


def recurrence(scan, w, xs):
    return scan(lambda h, x: (h := np.tanh(h @ w + x), h * h), np.zeros(3), xs)


def running_total(scan, w, xs):
    return scan(lambda total, x: (total + np.sum(np.sin(x * w)), total * 1.0), 0.0, xs)


def nested_parts(scan, w, xs):
    def step(state, x):
        position, speed = state["body"]
        speed = speed * 0.9 - np.sin(position) @ w + x["push"] * x["gains"][0]
        new = {"name": state["name"], "body": Pair(position + 0.1 * speed, speed)}
        return new, (speed[0], None, {"seen": position})

    start = {"body": Pair(w[0], np.ones(3)), "name": None}
    return scan(step, start, {"push": xs, "gains": [xs[:, 0], None]})


def states_that_change_places(scan, w, xs):
    return scan(lambda s, x: ((s[1], s[2] * np.cos(x), s[0]), None), (w[0], w[1], xs[0]), xs)


def tracking_that_spreads_slowly(scan, w, xs):
    zeros = np.zeros(3)
    return scan(lambda s, x: ((np.sin(x @ w), s[0] ** 2, s[1] + s[2]), None), (zeros,) * 3, xs)


def states_that_are_replaced(scan, w, xs):
    return scan(lambda s, x: ((s[0], w[1], x, 2.5), s[0] * s[1] * s[2] * s[3]), (*w, 1.0), xs)


def a_counter_and_a_clock(scan, w, xs):
    def step(state, _):
        h, k, t = state
        return (h * np.cos(t * xs[k]) + w[k % 3] * t, k + 1, t + 0.25), k

    return scan(step, (w[0], 0, 0.0), length=len(xs))


def a_force_that_is_switched_on(scan, w, xs):
    def step(state, x):
        h, k, t = state
        push = np.where(t > 0.6, w[0], 0) + (k % 2 == 0) * x + ((k < 2) | (t >= 1)) * w[1]
        return (np.sin(h + push), k + 1, t + 0.25), None

    return scan(step, (xs[0], 0, 0.0), xs)


def a_comparison_by_is(scan, w, xs):
    return scan(lambda s, x: ((s[0] * x + ((s[1] > 2) is True), s[1] + 1), None), (w[0], 0), xs)


def writes_in_place(scan, w, xs):
    def step(u, x):
        u[1:] += 0.3 * np.sin(u[:-1]) * x
        u[0, 0] = x[1]
        return u, u

    return scan(step, w, xs), w * 2


def filling_a_large_state(scan, w, xs):
    def step(state, x):
        table, k = state
        table[k] = np.tanh(table[k - 1] + np.tile(x @ w, 70))
        return (table, k + 1), None

    return scan(step, (np.zeros_like(w, shape=(len(xs), 210)), 0), xs)


def looking_up_rows(scan, w, xs):
    return scan(lambda h, k: (np.tanh(h + w[k]), None), xs[0], np.arange(len(xs)) % 3)


def large_values_that_are_kept(scan, w, xs):
    wide = np.tile(w, (30, 30)) / 30
    return scan(lambda h, x: (np.tanh(h @ wide + x[0]), h[:, 0]), np.ones((5, 90)), xs)


def small_matrices(scan, w, xs):
    def step(P, x):
        S = P @ P.T + np.eye(3)
        gain = np.linalg.solve(S, w)
        return gain + np.outer(x, x) / 9, np.linalg.slogdet(S)[1] + np.linalg.cholesky(S)[2, 1]

    return scan(step, np.eye(3), xs)


def calls_with_no_native_form(scan, w, xs):
    return scan(lambda h, x: (np.sort(h @ w + x) / 2, np.linalg.eigvalsh(w + w.T + h[0])), w[0], xs)


def a_scan_in_a_scan(scan, w, xs):
    def step(h, x):
        h, path = scan(lambda z, a: (np.sin(z @ w + a * x), z[0]), h, xs[:4, 0])
        return h, path

    return scan(step, xs[0], xs)


def one_scan_after_another(scan, w, xs):
    _, ys = recurrence(scan, w, xs)
    return recurrence(scan, w.T, ys[::-1])


def a_gradient_in_the_step(scan, w, xs):
    force = ag.grad(lambda q: np.sum(np.cos(q @ w)))
    return scan(lambda q, x: (q - 0.1 * force(q) + x, None), np.ones(3), xs)


def a_checkpoint_in_the_step(scan, w, xs):
    return scan(ag.checkpoint(lambda h, x: (np.tanh(h @ w + x), np.sum(h * h))), xs[0], xs)


def in_a_checkpoint(scan, w, xs):
    return ag.checkpoint(lambda w: large_values_that_are_kept(scan, w, xs))(w)


def a_state_that_is_cut_off(scan, w, xs):
    def step(h, x):
        y = np.sin(h @ w + x)
        return (y.detach() if isinstance(y, ag.Tensor) else y), y

    return scan(step, w[0], xs)


def a_branch_that_never_turns(scan, w, xs):
    return scan(lambda h, x: (h * x if np.sum(x) < 99 else h, None), w[0], xs)


def numbers_with_no_axes(scan, w, xs):
    return scan(lambda s, x: (np.where(x > 0, s * x, s + w[0, 0]), 1), np.array(1.0), xs[:, 0])


def writes_to_states_that_were_one_array(scan, w, xs):
    outer, rows = w[0] * 2, xs * w[0]

    def step(state, x):
        for k, part in enumerate(state):
            part[k % 3] += x[0]
        new = np.sin(sum(state))
        return (new, new, new[::-1], outer, x), None

    last, _ = scan(step, (w[1],) * 5, rows)
    last[0][:] = 0
    return last, outer, rows


def writes_that_need_a_layout(scan, w, xs):
    def step(u, x):
        u.ravel()[1] = x[0]
        return np.sin(u).T, None

    return scan(step, w.T, xs)


def a_view_whose_base_is_then_written(scan, w, xs):
    def step(u, k):
        row = u[k]
        u[:, k] *= np.cos(xs[k])
        return u, row

    return scan(step, w, np.arange(len(xs)) % 3)


def starts_of_other_dtypes(scan, w, xs):
    def step(state, x):
        count, h, is_done, small = state
        h[0] = 2.5
        new = (count + count) * 1 + (x > 0), h * w[0], is_done | (x[0] > 1), small + np.float32(1)
        return new, (count, h, is_done, small)

    return scan(step, (xs[0] > 0, np.arange(3), False, 0.0), xs)


def writes_to_a_state_with_no_axes(scan, w, xs):
    def step(total, x):
        same = total
        total += x @ w[0]
        total[...] = np.sin(total)
        return total, same

    return scan(step, np.zeros_like(w, shape=()), xs)


def a_first_turn_that_is_told_by_its_type(scan, w, xs):
    return scan(lambda s, x: (x @ w[0] if isinstance(s, int) else np.cos(s), s), 0, xs)


def a_start_from_rest(scan, w, xs):
    return scan(lambda v, x: (v + x @ w - v * np.linalg.norm(v) / 9, v), np.zeros(3), xs)


def a_branch(scan, w, xs):
    return scan(lambda h, x: (h @ w if x[0] > 0 else np.sin(h + x), h), xs[0], xs)


def a_local_list(scan, w, xs):
    seen = []
    scan(lambda h, x: (h @ w + x, seen.append(h)), xs[0], xs)
    return np.stack(seen)


def a_local_counter(scan, w, xs):
    count = 0

    def step(h, x):
        nonlocal count
        count += 1
        return h @ w / 2 + x * (count == 4), None

    return scan(step, xs[0], xs), count


def an_iterator(scan, w, xs):
    rates = iter(range(len(xs)))
    return scan(lambda h, x: (np.sin(h @ w * next(rates) + x), None), xs[0], xs)


def an_outer_array_that_is_written(scan, w, xs):
    decay, total = np.ones(3), w * 1

    def step(h, x):
        decay[:] *= 0.5
        return h * decay + x, None

    def other(h, x):
        total[0] += 1
        return h + total[0], None

    return scan(step, w[0], xs), scan(other, w[0], xs), decay, total


def draws(scan, w, xs):
    rng = np.random.default_rng(0)
    return scan(lambda h, x: (np.sin(h @ w) + x * rng.normal(size=3), h), xs[0], xs)


def a_flag_that_turns(scan, w, xs):
    return scan(lambda s, x: ((s[0] * x if s[1] else s[0] + x, not s[1]), None), (w[0], True), xs)


ROLLED = [
    a_force_that_is_switched_on,
    recurrence, running_total, nested_parts, states_that_change_places,
    tracking_that_spreads_slowly, states_that_are_replaced, a_counter_and_a_clock, writes_in_place,
    filling_a_large_state, looking_up_rows, large_values_that_are_kept, small_matrices,
    calls_with_no_native_form, a_scan_in_a_scan, one_scan_after_another, a_gradient_in_the_step,
    a_checkpoint_in_the_step, in_a_checkpoint, a_state_that_is_cut_off, a_branch_that_never_turns,
    numbers_with_no_axes, writes_to_states_that_were_one_array, writes_that_need_a_layout,
    a_view_whose_base_is_then_written, starts_of_other_dtypes, a_start_from_rest,
    writes_to_a_state_with_no_axes, a_first_turn_that_is_told_by_its_type,
]  # fmt: skip
UNROLLED = [
    a_comparison_by_is,
    a_branch, a_local_list, a_local_counter, an_iterator, an_outer_array_that_is_written, draws,
    a_flag_that_turns,
]  # fmt: skip


def arguments(seed, length=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(3, 3)) / 2, rng.normal(size=(length, 3))


def total_of(results):
    return sum(np.sum(np.sin(1.0 * x)) for x in leaves(results) if x is not None)


def squares_of(f):
    return lambda w, xs: sum(np.sum(g * g) for g in ag.grad(f, (0, 1))(w, xs))


DERIVATIVES = {
    "value": lambda f: f,
    "gradient": lambda f: ag.value_and_grad(lambda *args: total_of(f(*args)), (0, 1)),
    "second": lambda f: ag.grad(squares_of(lambda *args: total_of(f(*args))), (0, 1)),
}


def assert_same(got, expected):
    assert mapped(lambda _: 0, got) == mapped(lambda _: 0, expected)
    for x, y in zip(leaves(got), leaves(expected), strict=True):
        assert type(x) is type(y)
        if y is not None:
            assert_allclose(x, y, 1e-9, 1e-11, strict=True)


def loops_in(compiled):
    return sum(type(call.function) is Loop for call in compiled._latest.program.calls)


def check(case, derivative, length=6):
    expected = derivative(lambda *args: case(by_hand, *args))
    plain = derivative(lambda *args: case(ag.scan, *args))
    compiled = [ag.compile(plain, native=native) for native in (False, True)]
    for seed in (0, 0) if case is a_branch else (0, 1):
        args = arguments(seed, length)
        wanted = expected(*arguments(seed, length))
        for f in [plain, *compiled]:
            assert_same(f(*args), wanted)
        assert_same(args, arguments(seed, length))
    for f in compiled:
        assert (f.fallback, len(f._versions)) == (None, 1)
        assert bool(loops_in(f)) == (case not in UNROLLED)


@pytest.mark.parametrize("order", DERIVATIVES)
@pytest.mark.parametrize("case", ROLLED + UNROLLED)
def test_it_gives_what_the_loop_gives(case, order):
    check(case, DERIVATIVES[order], length=6 + (order == "gradient"))


def test_a_third_derivative():
    check(recurrence, lambda f: ag.grad(squares_of(squares_of(lambda *args: total_of(f(*args))))))


def test_its_program_does_not_grow_with_its_length():
    def size(length):
        f = ag.compile(ag.grad(lambda w, xs: total_of(recurrence(ag.scan, w, xs))), native=True)
        f(*arguments(0, length))
        return len(f.source.splitlines())

    assert size(20_000) == size(10_000) < 100


def test_its_source_runs_by_itself():
    f = ag.compile(ag.grad(lambda w, xs: total_of(a_scan_in_a_scan(ag.scan, w, xs))))
    expected, namespace = f(*arguments(0)), {}
    exec(f.source, namespace)
    assert_allclose(*namespace["step"](*arguments(0)).values(), expected)


def test_a_branch_that_turns_at_a_later_call():
    f = ag.compile(lambda w, xs: a_branch_that_never_turns(ag.scan, w, xs), native=True)
    w, xs = arguments(0)
    f(w, xs)
    xs[3] = 50
    assert_same(f(w, xs), f.__wrapped__(w, xs))


@pytest.mark.parametrize("native", [False, True])
def test_rows_that_are_masked_out_may_hold_nan(native):
    def loss(w, xs):
        def step(h, x):
            return np.where(np.isnan(x), h, np.tanh(h @ w * x)), None

        return np.sum(ag.scan(step, np.ones(3), xs)[0])

    f, (w, xs) = ag.compile(ag.grad(loss), native=native), arguments(0)
    f(w, xs)
    xs[2] = np.nan
    for _ in range(2):
        assert_allclose(f(w, xs), ag.grad(loss)(w, np.delete(xs, 2, 0)))


def test_effects_on_outer_objects_happen_at_every_turn():
    class Model:
        calls, last = 0, None

    model, w = Model(), ag.Tensor(np.ones(3), requires_grad=True)
    optimizer = ag.optim.SGD([w], lr=0.1)

    def count(h, x):
        model.calls += 1
        return h + x, None

    def keep(h, x):
        model.last = x * 1
        return h, None

    def learn(_, x):
        np.sum((w - x) ** 2).backward()
        optimizer.step()
        return None, None

    f, xs = (
        ag.compile(
            lambda xs: [ag.scan(g, None if g is learn else xs[0], xs) for g in (count, keep, learn)]
        ),
        arguments(0)[1],
    )
    expected = np.ones(3)
    for _, x in itertools.product(range(3), xs):
        expected -= 0.2 * (expected - x)
    for _ in range(3):
        f(xs)
    assert (model.calls, f.fallback) == (18, None)
    assert_allclose(model.last, xs[-1])
    assert_allclose(w.data, expected)


@pytest.mark.parametrize("native", [False, True])
def test_a_long_sum_in_float32_does_not_drift(native):
    def total(w, xs):
        return ag.scan(lambda _, x: (None, np.sum(w * x)), None, xs)[1].sum()

    xs = np.full((20_000, 2), 0.1, np.float32)
    f = ag.compile(ag.grad(total), native=native)
    assert_allclose(f(np.ones(2, np.float32), xs), np.full(2, 2000, np.float32), 1e-6, strict=True)


def test_a_start_that_the_step_writes_to_still_gets_its_gradient():
    def step(h, _):
        h *= 2
        return h, None

    start = ag.Tensor(np.ones(2), requires_grad=True) * 1
    np.sum(ag.scan(step, start, length=3)[0]).backward()
    assert start.grad.tolist() == [8, 8]


def test_a_length_of_zero_leaves_the_state():
    state, ys = ag.scan(lambda s, _: (s + 1, s), 5.0, length=0)
    assert (state, len(ys)) == (5.0, 0)


def keep(state, x):
    return state, x


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ag.scan(keep, 0.0), "`xs` or `length`"),
        (lambda x: ag.scan(keep, 0.0, x, length=4), "`xs` has 5 rows and `length` is 4"),
        (lambda x: ag.scan(keep, 0.0, {"a": x, "b": x[1:]}), r"`xs\['b'\]` has 4 rows"),
        (lambda x: ag.scan(keep, 0.0, [1.0, 2.0]), r"`xs\[0\]` has no rows"),
        (lambda x: ag.scan(keep, 0.0, length=2.5), "`length` must be a whole number"),
        (lambda x: ag.scan(x, 0.0, x), "`step` must be a function"),
        (lambda x: ag.scan(lambda s, y: s + y, 0.0, x), "return state, None"),
        (lambda x: ag.scan(lambda s, y: (s + x, y), 0.0, x), r"`state` .* from \(\) to \(5,\)"),
        (lambda x: ag.scan(lambda s, y: ((y, s[1][1:]), y), (0.0, x), x), r"`state\[1\]` must"),
        (lambda x: ag.scan(lambda s, y: ((s, s), y), 0.0, x), "`state` must keep its structure"),
        (lambda x: ag.scan(lambda k, y: (k + 1, x[:k]), 1, x), r"`y` .* from \(1,\) to \(2,\)"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_argument(wrap, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wrap(call)(np.ones(5))


def scalar(f):
    return lambda *args: total_of(f(*args))


def three_of(x):
    return np.stack([x, x / 2, x[::-1]])


def mapped_by_rows(f):
    return lambda w, xs: ag.vmap(f, (None, 0))(w, three_of(xs))


def mapped_by_weights(f):
    return lambda w, xs: ag.vmap(f, (0, None))(three_of(w), xs)


def both(f):
    return ag.grad(scalar(f), (0, 1))


def numbers_of(f):
    return lambda *args: [1.0 * x for x in leaves(f(*args)) if x is not None]


COMPOSED = {
    "vmap": mapped_by_rows,
    "vmap of grad": lambda f: mapped_by_rows(both(f)),
    "grad of vmap": lambda f: both(mapped_by_rows(f)),
    "grad of two vmaps": lambda f: both(mapped_by_weights(mapped_by_rows(f))),
    "grad of vmap of grad": lambda f: both(mapped_by_weights(both(f))),
    "jvp": lambda f: lambda w, xs: ag.jvp(lambda pair: f(*pair), (w, xs), (w.T, np.cos(xs))),
    "grad of jvp": lambda f: both(lambda w, xs: ag.jvp(lambda w: f(w, xs), w, w.T)),
    "jacobian": ag.jacobian,
    "hessian": lambda f: ag.hessian(scalar(f)),
}


@pytest.mark.parametrize("transform", COMPOSED)
@pytest.mark.parametrize(
    "case",
    [
        recurrence, running_total, nested_parts, states_that_are_replaced, a_counter_and_a_clock,
        looking_up_rows, small_matrices, a_scan_in_a_scan, in_a_checkpoint, numbers_with_no_axes,
    ],
)  # fmt: skip
def test_it_stays_one_loop_inside_other_transforms(case, transform):
    check(case, lambda f: COMPOSED[transform](numbers_of(f)), length=5)


def test_vmap_in_the_step():
    def case(scan, w, xs):
        return scan(lambda h, x: (ag.vmap(lambda row: np.sin(row @ w + x))(h), h[0]), w, xs)

    check(case, both)
