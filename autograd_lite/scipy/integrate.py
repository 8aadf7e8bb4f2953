"""scipy.integrate. The slopes of an ODE's solution obey an ODE too, which is solved forwards."""

import numpy as np
import scipy.integrate as _scipy

from ..compiler import compile as _compile
from ..core.graph import Array, Function
from ..transforms.jacobians import jacobian as _jacobian
from ._dropin import names_of, reals
from ._solvers import solver

__getattr__ = names_of(_scipy)
_STEPPING = ("rtol", "atol", "tcrit", "h0", "hmax", "hmin", "mxstep", "mxordn", "mxords")


def _sensitivities(problem_at: Function, point: Array, solution: Array) -> Array:
    problem, n, count = problem_at(point), solution.shape[1], point.size + 1
    times, (i, j) = np.asarray(problem["t"], float), np.indices((n, n))

    def velocity(y: Array, point: Array, t: float) -> Array:
        at = problem_at(point)
        state = (t, y) if at.get("tfirst") else (y, t)
        return reals(at["func"](*state, *at.get("args", ()))).ravel()

    slopes_at = _compile(_jacobian(velocity, (0, 1)))

    def with_slopes(state: Array, t: float) -> Array:
        """The state is y, and then its slope by each entry of `point`."""
        by_y, by_point = slopes_at(state[:n], point, np.float64(t))
        slopes = state[n:].reshape(-1, n) @ by_y.T + by_point.T
        return np.concatenate([velocity(state[:n], point, t), slopes.ravel()])

    def bands(state: Array, t: float) -> Array:
        """For stiff problems. It only steers the steps, so the blocks on the diagonal will do."""
        block = np.zeros((2 * n - 1, n))
        block[i - j + n - 1, j] = slopes_at(state[:n], point, np.float64(t))[0]
        return np.tile(block, count)

    by_y0, by_t = _jacobian(lambda p: [reals(problem_at(p)[k]).ravel() for k in ("y0", "t")])(point)
    velocities = [velocity(y.copy(), point, t) for y, t in zip(solution, times, strict=True)]
    drift = np.array(velocities)[:, :, None] * by_t[:, None]  # as the times themselves move
    options = {key: problem[key] for key in _STEPPING if key in problem}
    options |= {k: np.tile(x, count) for k, x in options.items() if "tol" in k and np.ndim(x)}
    start = np.concatenate([solution[0], (by_y0 - drift[0]).T.ravel()])
    states, report = _scipy.odeint(
        with_slopes, start, times, Dfun=bands, ml=n - 1, mu=n - 1, full_output=True, **options
    )
    if "success" not in report["message"] and np.ptp(times):
        states[:] = np.nan  # SciPy has warned, and left the later rows unset
    return states[:, n:].reshape(len(times), -1, n).mT + drift


odeint = solver(_scipy.odeint, _sensitivities)
