"""The `np.*` calls that the table does not answer at once: keywords, ufunc methods, no rule."""

import sys

import numpy as np

from . import advice
from .arrays import to_array
from .graph import Array, Function, Settings
from .methods import has_own_arithmetic
from .mutation.snapshots import read_only
from .mutation.writes import deliver
from .table import CONSTRUCTORS, FUNCTIONS, QUERIES
from .tensor import Tensor, is_tracked, values_of, wrap
from .trees import leaves, mapped

# Only `like=` brings these to a tensor.
WITH_LIKE = {np.zeros, np.empty, np.ones, np.full, np.eye, np.identity, np.tri, np.arange}
WITH_LIKE |= {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray}


def on_values(function: Function, /, *args: Array, **settings: Array) -> Array:
    """Call `function` with each tensor's values, which it may read but not change."""

    def values(x: Array) -> Array:
        return read_only(x._current()) if isinstance(x, Tensor) else x

    return function(*mapped(values, args), **mapped(values, settings))


def _without_rule(name: str, function: Function, args: Array, settings: Settings) -> Array:
    """Run NumPy's own function, provided that no gradient is lost by it."""
    if any(map(is_tracked, leaves((args, settings)))):
        raise NotImplementedError(
            advice.for_scipy()
            or f"{name} has no derivative rule. Give it one with ag.primitive:\n"
            "    @ag.primitive(lambda g, out, x: g * ...)\n"
            f"    def f(x):\n        return {name}(x)\n"
            "or pass x.data if no gradient should flow through it."
        )
    return on_values(function, *args, **settings)


def is_scipys(function: Function) -> bool:
    """Whether it is a ufunc of scipy.special, where SCIPY_ARRAY_API=1 puts it in a wrapper."""
    found = getattr(sys.modules.get("scipy.special"), getattr(function, "__name__", ""), None)
    return function is found or function is getattr(found, "__wrapped__", None)


def _left_to(others: list[Array], hook: str, /, *call: object, **settings: object) -> Array:
    """The answer of an operand with its own arithmetic. It is asked here, since NumPy would
    show no fix if all declined."""
    for other in others:
        answer = getattr(other, hook, None)
        if answer and (result := answer(*call, **settings)) is not NotImplemented:
            return result
    raise TypeError(advice.for_operand(others[0]))


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Array, settings: Settings) -> Array:
    if others := list(filter(has_own_arithmetic, (*inputs, *settings.get("out", ())))):
        return _left_to(others, "__array_ufunc__", ufunc, method, *inputs, **settings)
    # SciPy's ufuncs are in the table by name, so that SciPy is never imported on their account.
    name = f"{'scipy.special' if is_scipys(ufunc) else 'np'}.{ufunc.__name__}"
    key = ufunc if name.startswith("np.") else name
    outs = settings.pop("out", (None,) * ufunc.nout)
    mask = values_of(settings.pop("where", True)) if method in ("__call__", "outer") else True
    with np.errstate(all=None if mask is True else "ignore"):
        if ufunc in QUERIES and method != "at":
            result = on_values(getattr(ufunc, method), *inputs, **settings)
        elif key not in FUNCTIONS or ufunc in QUERIES:
            name += f".{method}" * (method != "__call__")
            result = _without_rule(name, getattr(ufunc, method), inputs, settings)
        elif method == "__call__":
            result = FUNCTIONS[np.ufunc.__call__](ufunc, FUNCTIONS[key], inputs, settings)
        elif (ufunc, method) in FUNCTIONS:
            result = FUNCTIONS[ufunc, method](*inputs, **settings)
        else:
            result = FUNCTIONS[getattr(np.ufunc, method)](ufunc, *inputs, **settings)
    results = []
    for part, out in zip(result if ufunc.nout > 1 else [result], outs, strict=True):
        if mask is not True:  # without `out`, NumPy leaves the other elements unset
            part = np.where(mask, part, np.zeros((), part.dtype) if out is None else out)
        if out is not None:
            part = deliver(part, out, settings.get("casting", "same_kind"), broadcast=True)
        results.append(part)
    return tuple(results) if ufunc.nout > 1 else results[0]


def call_function(function: Function, args: Array, settings: Settings, types: Array = ()) -> Array:
    if others := list(filter(has_own_arithmetic, leaves((args, settings)))):
        return _left_to(others, "__array_function__", function, types, args, settings)
    out = settings.pop("out", None)
    if function in FUNCTIONS:
        result = FUNCTIONS[function](*args, **settings)
    elif function in WITH_LIKE:
        result = CONSTRUCTORS.get(function, function)(*args, **settings)
        result = result if isinstance(result, Tensor) else wrap(to_array(result))
    else:
        name = f"{function.__module__.replace('numpy', 'np', 1)}.{function.__name__}"
        result = _without_rule(name, function, args, settings)
    return result if out is None else deliver(result, out)
