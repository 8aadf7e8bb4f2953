"""What a dry run calls in place of the functions of Python and NumPy."""

import functools
from collections import deque

import numpy as np

from ...core.graph import Array, Function
from ...core.tensor import Tensor, as_constant
from ...core.trees import leaves
from ...transforms.batching.batched import Batched
from . import known
from .foreign import Foreign
from .generators import default_rng
from .mirror import Mirror
from .placeholders import Redirect
from .questions import BUILTINS, Questions
from .records import length
from .traced import Traced, real
from .tracer import Trace

_OF_DTYPES = (np.issubdtype, np.promote_types, np.finfo, np.iinfo)  # they need real arguments
_NUMERIC = (int, float, np.ndarray, np.generic)


class _BuiltinType(type):
    """`float`, `int` or `type`, with a call that knows about stand-ins."""

    __class__ = type  # type: ignore[assignment]
    _instead: Function
    _mirror: Mirror

    def __call__(cls, *args: object, **settings: object) -> object:
        return cls._instead(*args, **settings)

    def __instancecheck__(cls, thing: object) -> bool:
        return Questions(cls._mirror).isinstance(thing, cls)

    def __getattr__(cls, name: str) -> object:
        real = cls._mirror.real_of[id(cls)]
        if name == "dtype" and real is not type:  # how NumPy takes it for `float` or `int`
            return np.dtype(cls.__name__)
        getattr(real, name)  # raises, if the real class lacks it too
        cls._mirror.trace.refuse(f"it uses {cls.__name__}.{name}")

    def __repr__(cls) -> str:
        return repr(cls._mirror.real_of[id(cls)])


def for_callable(mirror: Mirror, function: Function) -> Function | None:
    """What the dry run calls in place of a library's function or class; None if it is unknown."""
    if function in _OF_DTYPES:
        return Redirect(mirror.trace, function, lambda *a, **kw: function(*map(real, a), **kw))
    if function in known.PLAIN_PYTHON or function in known.LAYOUT_QUERIES:
        return function
    if (instead := _instead_of(mirror, function)) is None:
        return None
    if function in (float, int, complex, type):
        members = {"_instead": staticmethod(instead), "_mirror": mirror, "__module__": "builtins"}
        return _BuiltinType(function.__name__, (), members)
    return Redirect(mirror.trace, function, instead)


def _instead_of(mirror: Mirror, function: Function) -> Function | None:
    trace = mirror.trace
    if function in BUILTINS:
        return getattr(Questions(mirror), function.__name__)
    if function in (float, int, complex) or function in known.NUMBER_FUNCTIONS:
        return functools.partial(_on_numbers, trace, function)
    if function in known.SUMS_OF_NUMBERS:
        return lambda *lists: trace.call(function, [list(x) for x in lists], {})
    if function is len:
        return length
    if function is np.errstate:
        return functools.partial(_errstate, trace)
    if function is np.random.default_rng:
        return functools.partial(default_rng, trace)
    if known.is_pure_array_function(function):
        return functools.partial(_on_arrays, trace, np.zeros if function is np.empty else function)
    return None


def _errstate(trace: Trace, **modes: str) -> np.errstate:
    if set(modes.values()) - {"ignore", "warn"}:
        fix = 'Use "ignore", and test the result with np.isfinite.'
        trace.refuse("it asks NumPy to act on floating-point errors", fix)
    return np.errstate(**modes)  # type: ignore[arg-type]


def _on_numbers(trace: Trace, function: Function, *args: Array, **settings: object) -> object:
    def number(x: Tensor) -> object:
        return x.item() if function is int else as_constant(x, "a Python number").item()

    chooses = function is min or function is max  # which give one of their arguments as it is
    if not chooses:
        args = tuple(number(x) if isinstance(x, Tensor) else x for x in args)
    are_numbers = (isinstance(x, _NUMERIC) and not np.ndim(x) for x in args)
    if not settings and Traced in map(type, args) and all(are_numbers):
        return trace.call(function, args, {}, varies=chooses)
    return function(*args, **settings)


def _on_arrays(trace: Trace, function: Function, *args: Array, **settings: object) -> Array:
    args = tuple([list(x) if type(x) is deque else x for x in args])
    if Batched in map(type, leaves((args, settings))):
        return function(*args, **settings)
    others = [x for x in leaves((args, settings)) if type(x) is Foreign or isinstance(x, Tensor)]
    if not others:
        return trace.call_function(function, args, settings)
    if all(type(x) is Foreign for x in others):
        return others[0].__array_function__(function, (), args, settings)
    if function in (np.array, np.asarray) and isinstance(args[0], Tensor):
        array = as_constant(args[0], "a plain array")
        return np.copy(_on_arrays(trace, function, array, *args[1:], **settings))
    return function(*args, **settings)
