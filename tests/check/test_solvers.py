"""Functions that call a solver, whose error is far above rounding."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.scipy import integrate, optimize

TIMES, P = np.linspace(0, 5, 10), np.array([1.1, 0.4])


def prey(p, **tolerances):
    def velocity(y, t):
        return np.stack([p[0] * y[0] - p[1] * y[0] * y[1], 0.1 * y[0] * y[1] - 0.4 * y[1]])

    return integrate.odeint(velocity, [10.0, 5.0], TIMES, **tolerances)


SOLVED = {
    "path": prey,
    "loss": lambda p: np.mean((prey(p) - 3) ** 2),
    "loose": lambda p: np.mean(prey(p, rtol=1e-4, atol=1e-4) ** 2),
    "fsolve": lambda p: optimize.fsolve(lambda x: x**3 + p * x - np.cos(x), np.ones(2), xtol=1e-4),
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.cos(p * x), np.ones(2)),
}


@pytest.mark.parametrize("name", SOLVED)
def test_a_right_gradient_is_confirmed_in_a_few_calls(name):
    calls = []
    report = ag.gradcheck(lambda p: calls.append(p) or SOLVED[name](p), P)
    assert report.rows[0].agree == 2 and "solver" in report.notes[0]
    assert len(calls) < 60


def test_gradients_of_ones_own():
    def f(k):
        return np.sum(integrate.odeint(lambda y, t: -k * y, 1.0, TIMES))

    exact = -np.sum(TIMES * np.exp(-0.7 * TIMES))
    assert ag.gradcheck(f, 0.7, expected=[exact])
    with pytest.raises(ag.GradientError, match="your gradient"):
        ag.gradcheck(f, 0.7, expected=[1.01 * exact])


def test_faults_beside_a_solver_are_still_found():
    @ag.primitive(lambda g, out, x: 1.0001 * g * (1 - out * out))
    def squash(x):
        return np.tanh(x)

    with pytest.raises(ag.GradientError, match=r"^`squash`"):
        ag.gradcheck(lambda p: np.sum(squash(prey(p) / 9)), P)
    with pytest.raises(ag.GradientError, match="lost before"):
        ag.gradcheck(lambda p: np.mean(prey(p)) + np.sum(p.detach() ** 2), P)


def test_a_function_that_also_runs_backward():
    def f(p):
        loss = np.sum(SOLVED["fsolve"](p * scale))
        loss.backward(keep_graph=True)
        return loss

    scale = ag.Tensor(1.0, requires_grad=True)
    assert ag.gradcheck(f, P) and scale.grad is None
