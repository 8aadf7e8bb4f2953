"""Choosing between arrays, element by element."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.graph import Array
from ..core.mutation.writes import deliver
from ..core.record import operation
from ..core.table import implements
from ..core.tensor import Tensor, is_tracked, values_of
from .composites import cast, composite, operand, rearranged
from .elementwise import ufunc


def _extreme(function: np.ufunc, skips_nan: bool) -> None:
    def rule(g: Array, out: Array, x: Array, other: Array) -> Array:
        """`g` where `x` won, and half of it in a tie. A NaN wins if the output keeps it."""
        winner = out if skips_nan else x
        return np.where(x == other, 0.5 * g, g) * ((x == out) | (winner != winner))

    ufunc(function, rule, lambda g, out, x, y: rule(g, out, y, x), chooses=True)


_extreme(np.maximum, skips_nan=False)
_extreme(np.minimum, skips_nan=False)
_extreme(np.fmax, skips_nan=True)
_extreme(np.fmin, skips_nan=True)


@operation(
    lambda g, out, x, y, condition: np.where(condition, g, 0),
    lambda g, out, x, y, condition: np.where(condition, 0, g),
    elementwise=True,
    rearranges=True,
    selects=True,
)
def _where(x: Array, y: Array, condition: Array) -> Array:
    return np.where(condition, x, y)


@implements(np.where, examples=[lambda f, r: f(np.array([[True], [False]]), r(2, 3), r(3))])
def where(condition: ArrayLike, *branches: Array) -> Any:
    condition = values_of(condition)
    if not any(isinstance(branch, Tensor) for branch in branches):
        return np.where(condition, *branches)
    if not isinstance(condition, np.ndarray | np.generic):
        condition = np.copy(condition)  # which, unlike np.array, a stand-in can answer
    return _where(*branches, condition=condition)


@implements(
    np.clip,
    examples=[
        lambda f, r: f(r(2, 3), 0.4, 0.6),
        lambda f, r: f(r(4), r(high=0.4), r(2, 1, low=0.5)),
        lambda f, r: f(r(4), None, 0.5),
        lambda f, r: f(r(4), a_min=0.5, a_max=None),
    ],
)
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: Array = None,
    *,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    **kwargs: Any,
) -> Array:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("Give np.clip either a_min and a_max, or min and max; not both.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if "where" in kwargs:
        raise TypeError("With tensors, write np.where(mask, np.clip(x, low, high), x).")
    result = operand(a)
    if low is not None:
        result = np.maximum(result, low, **kwargs)
    if high is not None:
        result = np.minimum(result, high, **kwargs)
    if low is None and high is None:
        result = np.positive(result, **kwargs)
    return result if out is None else deliver(result, out)


def _in_one_dtype(choices: Array) -> list[Array]:
    """As in NumPy, a Python number takes the dtype of the arrays beside it."""
    choices = [x if type(x) in (int, float) else operand(x) for x in choices]
    dtype = np.result_type(*choices)
    return [cast(operand(x), dtype) for x in choices]


@composite(
    np.select,
    examples=[lambda f, r: f([np.eye(2, 3) > 0, [True, True, False]], [r(2, 3), r(3)], r())],
)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Array = 0) -> Array:
    conditions = [operand(values_of(condition)) for condition in condlist]
    if not conditions or len(conditions) != len(choicelist):
        raise ValueError("np.select needs one choice for each condition, and at least one.")
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("The conditions of np.select must be boolean arrays.")
    *choices, result = _in_one_dtype([*choicelist, default])
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = np.where(condition, choice, result)
    return result


@composite(
    np.piecewise,
    examples=[lambda f, r: f(r(3), [np.arange(3) < 2, np.arange(3) == 1], [np.sin, 2, np.exp])],
)
def piecewise(x: Array, condlist: Array, funclist: Array, *args: Array, **kw: Array) -> Array:
    x = operand(x)
    if np.isscalar(condlist) or (x.ndim and not np.ndim(condlist[0])):  # a single condition
        condlist = [condlist]
    masks = [operand(values_of(condition)).astype(bool) for condition in condlist]
    if len(funclist) == len(masks) + 1:  # the last one is for everywhere else
        masks.append(~np.any(np.stack(masks), 0))
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece) or np.any(mask):
            result[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return result


@composite(np.choose, examples=[lambda f, r: f([1, 0, 1], [r(2, 3), r()])], out_at=2)
def choose(a: Array, choices: Array, mode: Any = "raise") -> Array:
    choices = _in_one_dtype(choices)
    return rearranged(lambda *numbers: np.choose(values_of(a), numbers, mode=mode), *choices)


@implements(np.nan_to_num, examples=[lambda f, r: f(r(3) + np.array([0, np.nan, 0], "f"), nan=2)])
def nan_to_num(
    x: Array,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    if any(map(is_tracked, (nan, posinf, neginf))):
        raise TypeError("To put a tracked value in place of NaN, use np.where(np.isnan(x), v, x).")
    if x.dtype.kind == "c":  # each part by itself
        real, imag = (nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag))
        return real + 1j * imag if copy or not x.ndim else deliver(real + 1j * imag, x)
    fills = map(values_of, (nan, posinf, neginf))
    result = np.where(np.isfinite(x), x, np.nan_to_num(values_of(x), True, *fills))
    return result if copy or not x.ndim else deliver(result, x)
