"""scipy.optimize. A root moves so that its equation stays true, however it was found."""

import functools

import numpy as np
import scipy.optimize as _scipy

from ..core.graph import Array, Function
from ..transforms.jacobians import jacobian as _jacobian
from ._dropin import names_of, reals
from ._solvers import solver

__getattr__ = names_of(_scipy)


def _implicit(is_fixed_point: bool, problem_at: Function, point: Array, solution: Array) -> Array:
    def residuals(x: Array, point: Array) -> Array:
        problem = problem_at(point)
        args = problem.get("args", ())
        args = args if is_fixed_point or isinstance(args, tuple) else (args,)
        return reals(problem["func"](x.reshape(solution.shape), *args)).ravel() - is_fixed_point * x

    by_x, by_point = _jacobian(residuals, (0, 1))(solution.ravel(), point)
    return -np.linalg.solve(by_x, by_point)


fsolve = solver(_scipy.fsolve, functools.partial(_implicit, False))
fixed_point = solver(_scipy.fixed_point, functools.partial(_implicit, True))
