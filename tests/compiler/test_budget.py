"""When a compiled function traces again, and when it would rather run eagerly."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.compiler import compiled


@pytest.fixture
def traces(monkeypatch):
    """An entry for each dry run."""
    made, dry_run = [], compiled.dry_run
    monkeypatch.setattr(compiled, "dry_run", lambda *args: made.append(0) or dry_run(*args))
    return made


def test_a_mask_that_keeps_changing_is_soon_left_alone(traces):
    f, rng = ag.compile(ag.grad(lambda w, y: np.sum((w * y[y > 0]) ** 2))), np.random.default_rng(0)
    for y in rng.normal(size=(300, 4000)):
        assert f(2.0, y) == pytest.approx(4 * np.sum(y[y > 0] ** 2))
    assert len(traces) <= 3
    assert "too often" in f.fallback
    assert "test_budget.py" in f.fallback


def test_a_long_loop_that_keeps_changing_its_length_is_traced_once(traces):
    def halvings(x):
        while x[0] > 1:
            x = x * 0.999
        return x

    f = ag.compile(halvings)
    for start in range(30, 50):
        assert 0.999 < f(np.full(2, float(start)))[0] <= 1
    assert len(traces) == 1
    assert "too often" in f.fallback
    assert "while x[0] > 1" in f.fallback


def test_what_a_steady_run_has_saved_pays_for_many_shapes():
    f = ag.compile(lambda x: [x := np.sin(x) for _ in range(100)][-1], native=False)
    for _ in range(2000):
        f(np.ones(1))
    for n in range(2, 30):
        assert f(np.ones(n)).shape == (n,)
        assert f.fallback is None


def test_a_few_branches_and_shapes_are_traced_at_once():
    f = ag.compile(lambda x: x * 2 if x[0] > 0 else -x)
    for x in [np.ones(2), -np.ones(2), np.ones(3), -np.ones(3)] * 3:
        assert (f(x) == f.__wrapped__(x)).all()
        assert f.fallback is None


def test_scatters_go_native_within_a_few_dozen_calls():
    def spread(x, edges):
        total = np.zeros_like(x)
        np.add.at(total, edges[0], x[edges[1]])
        return np.sum(total**2)

    f, rng = ag.compile(ag.grad(spread)), np.random.default_rng(0)
    x, edges = rng.normal(size=(3000, 32)), rng.integers(3000, size=(2, 15_000))
    assert any(f(x, edges).any() and f.tier == "native" for _ in range(80))
