"""scipy.integrate. The slopes of an ODE's solution obey an ODE too, which is solved forwards."""

import collections
import functools

import numpy as np
import scipy.integrate as _scipy

from ..compiler import compile as _compile
from ..core.graph import Array, Function
from ..transforms.jacobians import jacobian as _jacobian
from ._dropin import names_of, reals
from ._solvers import solver

__getattr__ = names_of(_scipy)
_STEPPING = ("rtol", "atol", "tcrit", "h0", "hmax", "hmin", "mxstep", "mxordn", "mxords")


def _refuse_moving_jump(side: Function, start: Array, end: Array) -> None:
    """Halve a step until it holds only a jump of the right `side`, if there is one. If a nudge to
    the tracked values moves the jump out of it, the slopes of `side` miss that move."""
    first, middle, last = map(side, (start, (start + end) / 2, end))
    for halvings in range(40):
        half = (start + end) / 2
        left, right = side((start + half) / 2), side((half + end) / 2)
        bends = [np.max(abs(x - 2 * y + middle)) for x, y in ((first, left), (last, right))]
        if bends[0] > bends[1]:
            end, middle, last = half, left, middle
        else:
            start, first, middle = half, middle, right
        if halvings < 3:  # by then a smooth bend has mostly gone, and a jump's stays for good
            least = max(max(bends) / 3, 1e-6)
        if not max(bends) > least:
            return
    if np.max(abs(side(end, 1e-6) - side(start, 1e-6))) < least / 2:
        raise ValueError(
            f"odeint's right side jumps at t = {end[-1]:.6g}, and a tracked value moves the jump.\n"
            "Make it smooth, with special.expit((p - t) / width) in place of t < p. Or call odeint "
            "for each stretch, with no jump in its function, and with p among the times."
        )


def _sensitivities(problem_at: Function, point: Array, solution: Array) -> Array:
    problem, n, count = problem_at(point), solution.shape[1], point.size + 1
    times, (i, j) = np.asarray(problem["t"], float), np.indices((n, n))
    tried = collections.deque[Array](maxlen=9)
    direction = np.where(point == 0, 1, point) * (2 + np.sin(np.arange(point.size)))

    def velocity(y: Array, point: Array, t: float) -> Array:
        at = problem_at(point)
        state = (t, y) if at.get("tfirst") else (y, t)
        return reals(at["func"](*state, *at.get("args", ()))).ravel()

    slopes_at = _compile(_jacobian(velocity, (0, 1)))

    def side(size: Array, state_and_time: Array, nudge: float = 0) -> Array:
        """The velocity, in units of this `size` of y and of the whole time."""
        step, t = nudge * direction, np.clip(state_and_time[-1], times.min(), times.max())
        y = np.append([1], step) @ state_and_time[:-1].reshape(-1, n)
        return velocity(y, point + step, t) * np.ptp(times) / size

    def with_slopes(state: Array, t: float) -> Array:
        """The state is y, and then its slope by each entry of `point`."""
        while tried and (tried[-1][-1] - t) * (times[-1] - times[0]) >= 0:
            dropped = tried.pop()
            if tried and dropped[-1] != t:  # the solver has backed off, as it does at any jump
                size = abs(state[:n]) + 1e-9 * np.max(abs(solution), 0) + 1e-30
                _refuse_moving_jump(functools.partial(side, size), tried[-1], dropped)
        tried.append(np.append(state, [t]))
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
