"""Plain `for` loops, which run as a tape of passages."""

import numpy as np
import pytest
from compiler.random_programs import random_program
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.compiler import version
from autograd_lite.compiler.capture import tracer
from autograd_lite.compiler.native import link
from autograd_lite.compiler.native.tape import cutter, player


@pytest.fixture
def cuts(monkeypatch):
    """The Cutter of each tape that is made."""
    made = []
    monkeypatch.setattr(player, "Cutter", lambda x: made.append(cutter.Cutter(x)) or made[-1])
    return made


def in_tiny_passages(monkeypatch):
    """Put even a short program on a tape, with every write in place and every passage unrolled."""
    for module in (link, version):
        monkeypatch.setattr(module, "is_long", lambda program: True)
    for name, value in {"SHORTEST": 2, "LONGEST": 4, "COPIED_UP_TO": 0}.items():
        monkeypatch.setattr(cutter, name, value)
    monkeypatch.setattr(player, "UNROLL_FROM", 1)
    monkeypatch.setattr(player, "IN_PLACE_FROM", 16)


def check(f, *shapes):
    plain = ag.value_and_grad(
        lambda *x: np.sum(np.sin(f(*(y.copy() for y in x)))), (0, -1)[: len(shapes)]
    )
    compiled, rng = ag.compile(plain, native=True), np.random.default_rng(0)
    for _ in range(2):
        args = [rng.random(shape) for shape in shapes]
        (value, slopes), (expected, wanted) = compiled(*args), plain(*args)
        for x, y in zip([value, *slopes], [expected, *wanted], strict=True):
            assert_allclose(x, y, 1e-9, 1e-11)
    assert (compiled.tier, compiled.fallback, len(compiled._versions)) == ("native", None, 1)


def filter_over_time(A, observations):
    x, total = np.zeros(3), 0.0
    for t, y in enumerate(observations):
        S = A @ A.T + np.eye(3) * (1 + 0.01 * t)
        x = np.tanh(np.linalg.solve(S, y - x))
        total += np.linalg.slogdet(S)[1] * x[t % 3]
    return total


def lu(A):
    A += len(A) * np.eye(len(A))
    for i in range(len(A)):
        for j in range(len(A)):
            k = min(i, j)
            A[i, j] -= A[i, :k] @ A[:k, j]
            if j < i:
                A[i, j] /= A[j, j]
    return A


def waves(u, v):
    for _ in range(60):
        v[1:-1] += 0.1 * (u[2:] + u[:-2] - 2 * u[1:-1])
        u[:, 1:] -= 0.1 * np.sin(u[:, :-1])
        u += 0.1 * v
        u[0], u[-1] = u[-2], 0
    return u


def through_a_transpose(u):
    columns = u.T
    for _ in range(4):
        for k in range(1, len(columns)):
            columns[k, 1:] = np.cos(columns[k - 1, :-1]) * columns[k, 1:]
            columns[k] += u[k - 1] / 9
    return u


def with_numpy_in_between(x):
    for k in range(200):
        x = np.sort(np.sin(0.7 * x + k)) + np.median(x) / 4
    return x


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (filter_over_time, [(3, 3), (90, 3)]),
        (lu, [(14, 14)]),
        (waves, [(40, 30), (40, 30)]),
        (through_a_transpose, [(35, 35)]),
        (with_numpy_in_between, [5]),
    ],
)
def test_long_loops_agree_with_eager_ones(f, shapes, cuts):
    check(f, *shapes)
    assert len(cuts) == 1


def test_more_turns_make_no_more_passages(cuts):
    for length in (300, 600):
        check(filter_over_time, (3, 3), (length, 3))
    assert len(cuts[1].passages) < len(cuts[0].passages) + 10 < 80
    assert all(passage.routine for passage in cuts[1].passages.values())


def test_a_branch_that_turns_late_in_a_loop_is_noticed():
    def f(x):
        for _ in range(700):
            x = x * 1.01 if x[0] < 100 else x - 1
        return x

    compiled = ag.compile(f, native=True)
    for start in (0.01, 0.02, 1.0):
        assert_allclose(compiled(np.full(2, start)), f(np.full(2, start)))


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_programs_in_tiny_passages(seed, monkeypatch):
    in_tiny_passages(monkeypatch)
    f, arguments = random_program(seed)
    plain = ag.value_and_grad(f, (0, 1))
    compiled = ag.compile(plain, native=True)
    for args in (arguments(), arguments()):
        (value, slopes), (expected, wanted) = compiled(*args), plain(*args)
        for x, y in zip([value, *slopes], [expected, *wanted], strict=True):
            tolerance = 2e-3 if y.dtype == np.float32 else 1e-10
            assert_allclose(x, y, tolerance, tolerance * max(np.abs(y).max(), 1e-3))


LINES = st.tuples(st.integers(0, 2), st.integers(0, 2), st.sampled_from([1, -1]))
WRITES = st.tuples(st.sampled_from("=+-*"), LINES, LINES, st.booleans())


@settings(max_examples=25)
@given(st.lists(WRITES, min_size=2, max_size=7))
def test_writes_that_overlap_what_they_read(writes):
    def f(A):
        seen, frames = [], [A, A.T, A[::-1]]
        for sign, *lines, is_kept in writes:
            (to, at), (source, where) = (
                (
                    frames[k],
                    (start, slice(start, start + 30))
                    if step > 0
                    else (start, slice(start + 30, start, -1)),
                )
                for k, start, step in lines
            )
            value = source[where] * 0.5 if is_kept else source[where]
            seen.append(value)
            if sign == "=":
                to[at] = value
            elif sign == "+":
                to[at] += value
            elif sign == "-":
                to[at] -= value
            else:
                to[at] *= value
        return A + sum(x.sum() for x in seen)

    start = np.random.default_rng(0).random((33, 33))
    assert_allclose(f(ag.Tensor(start, requires_grad=True) * 1).data, f(start.copy()))
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_tiny_passages(monkeypatch)
        check(f, (33, 33))
    direction = np.cos(start * 99)
    slope = np.sum(ag.grad(lambda A: np.sum(np.sin(f(A * 1))))(start) * direction)
    ends = [np.sum(np.sin(f(start + h * direction))) for h in (1e-6, -1e-6)]
    assert_allclose(slope, (ends[0] - ends[1]) / 2e-6, 1e-5, 1e-4)


ENTRIES = st.sampled_from([(0, 0), (0, 1), (-40, 1), np.s_[0, :3], np.s_[1:, 1], np.s_[:-1, 1]])


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("=+/"), ENTRIES, ENTRIES), min_size=2, max_size=6))
def test_updates_whose_gradient_is_erased_and_put_back(writes):
    def f(A):
        for sign, to, source in writes:
            value = A[source] if np.shape(A[source]) == np.shape(A[to]) else np.mean(A[source])
            A[to] = value if sign == "=" else A[to] + value if sign == "+" else A[to] / (1 + value)
        return A

    check(f, (40, 40))
    with pytest.MonkeyPatch.context() as monkeypatch:
        in_tiny_passages(monkeypatch)
        check(f, (40, 40))


def test_a_stencil_copies_no_slices_and_an_update_erases_nothing():
    def f(A):
        A = A * 1
        for _ in range(2):
            A[1:] -= (A[1:] - A[:-1]) / 2
            A[0, 1] += A[0, 0]
        return np.sum(A**2)

    compiled = ag.compile(ag.grad(f), native=False)
    compiled(np.ones((40, 40)))
    assert "order='K'" not in compiled.source and "] = 0.0" not in compiled.source


def test_a_loop_that_memory_cannot_trace_runs_eagerly(monkeypatch):
    monkeypatch.setattr(tracer, "memory_limit", lambda: 2**20)
    f = ag.compile(lambda x: sum(x * k for k in range(1000)))
    assert f(np.float64(2)) == 999_000
    assert "more than 512 NumPy calls" in f.fallback
    assert "ag.scan" in f.fallback
