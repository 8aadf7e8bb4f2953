"""scipy.special. Its ufuncs take tensors as they are; ops/special.py has their rules."""

import inspect

import numpy as np
import scipy.special as _scipy

from ..core.careful.sums import add_along, narrowed, widened
from ..core.graph import Array, Axis
from ..core.record import operation
from ..core.standin import anywhere
from ..core.table import FUNCTIONS
from ..core.tensor import is_tracked, values_of
from ..nn import activations
from ..ops import special as _rules
from ..ops.composites import operand
from ._dropin import drop_in, names_of, reals

__getattr__ = names_of(_scipy)
# Under SCIPY_ARRAY_API=1 a ufunc is wrapped, and refuses a tensor beside an array.
for _name in _scipy.__all__:
    _function = inspect.unwrap(getattr(_scipy, _name))
    if isinstance(_function, np.ufunc) and f"scipy.special.{_function.__name__}" in FUNCTIONS:
        globals()[_name] = _function


def _top(a: Array, axis: Axis) -> Array:
    top = np.max(values_of(a), axis, keepdims=True) if a.size else np.sum(a, axis, keepdims=True)
    return np.where(np.isfinite(top), values_of(top), 0)


@operation(activations.logsumexp_rule)
@np.errstate(divide="ignore", over="ignore")
def _logsumexp_near_zero(a: Array, axis: Axis, keepdims: bool) -> Array:
    """The largest term stays out of the sum, so that a result such as 1e-20 keeps its digits."""
    top = _top(a, axis)
    rest = add_along(np.where(a == top, 0, np.exp(a - top)), axis, keepdims=keepdims)
    ties = add_along((a == top).astype(a.dtype), axis, keepdims=keepdims)
    return np.log1p(rest + (ties - 1)) + top.reshape(rest.shape)


@drop_in(_scipy.logsumexp)
def logsumexp(
    a: Array, axis: Axis = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Array:
    a = np.atleast_1d(reals(a))
    if b is None and not return_sign:
        return narrowed(_logsumexp_near_zero(widened(a), axis=axis, keepdims=keepdims), a)
    b = 1 if b is None else b
    a, b = np.broadcast_arrays(a, np.astype(reals(b), a.dtype) if np.isscalar(b) else reals(b))
    top = _top(np.where(b == 0, -np.inf, a), axis)
    overflows = (b == 0) & ~(a - top < np.log(np.finfo(a.dtype).max))
    terms = b * np.exp(np.where(overflows, -np.inf, a - top))
    first = np.sum(np.where(a == top, terms, 0), axis, keepdims=keepdims)
    rest = np.sum(np.where(a == top, 0, terms), axis, keepdims=keepdims)
    total = first + rest
    near_one, size = abs(total - 1) < 0.5, abs(total) if return_sign else total
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(near_one, np.log1p(np.where(near_one, first - 1 + rest, 0)), np.log(size))
    logs = logs + top.reshape(logs.shape)
    return (logs, np.sign(total)) if return_sign else logs


@drop_in(_scipy.softmax)
def softmax(x: Array, axis: Axis = None) -> Array:
    return activations.softmax(reals(x), axis)


@drop_in(_scipy.log_softmax)
def log_softmax(x: Array, axis: Axis = None) -> Array:
    return activations.log_softmax(reals(x), axis)


@drop_in(_scipy.polygamma)
def polygamma(n: Array, x: Array) -> Array:
    if is_tracked(n):
        raise TypeError("polygamma has no derivative by its order. Pass n.data.")
    x = reals(x).astype(float)
    if np.isscalar(n):
        return _rules.polygamma(x, order=n)
    n, x = np.broadcast_arrays(values_of(operand(n)), x)
    return sum(np.where(n == k, _rules.polygamma(x, order=k), 0) for k in range(int(n.max()) + 1))


@drop_in(_scipy.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    a = reals(a)
    if d != int(d) or anywhere(a <= (d - 1) / 2):
        raise ValueError(f"multigammaln needs a whole number d, and a > (d - 1) / 2, with d = {d}.")
    terms = (_rules.gammaln(a - k / 2) for k in range(int(d)))
    return sum(terms, d * (d - 1) / 4 * float(np.log(np.pi)))
