"""What a dry run gets in place of modules, library functions, generators and unknown objects."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.graph import Function
from ...core.tensor import Tensor, as_constant
from ...core.trees import leaves
from ..program import DRAW, substitute
from . import known, questions
from .guards import Place
from .traced import Traced, asked_by_user, fixed, real
from .tracer import Trace

if TYPE_CHECKING:
    from .mirror import Mirror

GENERATORS = (np.random.Generator, np.random.RandomState)
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_SPECIAL = [f"{side}{name}" for name in _OPERATORS for side in ("", "r", "i")]
_SPECIAL += """abs array array_function array_ufunc bool call contains delattr delitem enter eq
    float format ge get getitem gt hash index instancecheck int invert iter le len lt ne neg next
    pos repr reversed setattr setitem str subclasscheck""".split()  # noqa: SIM905


class Opaque:
    """An object that can be passed along, and that ends the dry run if it is used."""

    def __init__(
        self, trace: Trace, thing: Any, what: str, why: str = "may change or have effects"
    ) -> None:
        reason = f"it uses {what.rpartition(':')[2]}, which {why}"
        object.__setattr__(self, "about", (trace, type(thing), reason))
        for kind, like in _LIKE.items():
            if isinstance(thing, kind):
                object.__setattr__(self, "__class__", like)

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "about")[1] if name == "__class__" else _refuse(self)


def _refuse(self: Opaque, *args: Any, **settings: Any) -> None:
    trace, _, reason = object.__getattribute__(self, "about")
    trace.refuse(reason)


for _name in _SPECIAL:
    setattr(Opaque, f"__{_name}__", _refuse)
# `match` looks inside only what is registered as one of these.
_LIKE: dict[type, type] = {
    kind: kind.register(type("Opaque", (Opaque,), {})) for kind in (Mapping, Sequence)
}


class Call:
    """A function that passes for `real`, and that calls `instead`."""

    __slots__ = ("_instead", "_real", "_trace")

    def __init__(self, trace: Trace, real: object, instead: Function) -> None:
        self._trace, self._real, self._instead = trace, real, instead

    def __call__(self, /, *args: object, **settings: object) -> object:
        return self._instead(*args, **settings)

    def __getattribute__(self, name: str) -> object:
        if name in Call.__slots__ or name == "__call__":
            return object.__getattribute__(self, name)
        if name in ("__class__", "__doc__", "__module__", "__name__", "__qualname__"):
            return getattr(self._real, name)
        if name == "__dict__" and not asked_by_user():  # functools.wraps
            return {}
        if name.startswith("__") and not asked_by_user():
            raise AttributeError(name)
        self._trace.refuse(f"it looks for .{name} of {self._real!r}")

    def __repr__(self) -> str:
        return repr(self._real)


class _Drawing:
    """What the stand-ins for random generators share. Only draws are understood."""

    _trace: Trace
    _twin: Any  # what the dry run draws from
    _draw: Function

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._twin)

    def __getattr__(self, name: str) -> Call:
        method = getattr(self._twin, name)
        if name not in known.DRAWS:
            self._trace.refuse(f"it uses a random generator's {name}")
        return Call(self._trace, method, functools.partial(self._draw, method))

    def __repr__(self) -> str:
        self._trace.refuse("it turns a random generator into text")


class Generator(_Drawing):
    """The dry run draws from a twin; the program draws from the real generator."""

    def __init__(self, mirror: Mirror, generator: Any, name: str, place: Place) -> None:
        self._trace, self._original = mirror.trace, generator
        self._twin = copy.deepcopy(generator)
        self._input = mirror.input(generator, name, place)._recorded
        if any(_bits_of(generator) is _bits_of(other._original) for other in mirror.generators):
            self._trace.refuse("two of its random generators draw on one bit generator")

    def _commit(self) -> None:
        restore(self._original, state_of(self._twin))

    def _draw(self, method: Any, *args: Any, **settings: Any) -> Any:
        trace = self._trace
        args, settings = substitute((args, settings), fixed)
        operands, recorded_settings = substitute((args, settings), trace.operand)
        try:
            result = method(*substitute(args, real), **substitute(settings, real))
        except Exception as error:
            trace.refuse(f"a random draw raised {error!r}")
        operands = (self._input, method.__name__, trace.last_draw, *operands)
        drawn = trace.record(DRAW, operands, recorded_settings, result, True)
        trace.last_draw = drawn._recorded
        return drawn


class _SeededGenerator(_Drawing):
    """A generator that the function makes from a fixed seed, whose draws are constants."""

    def __init__(self, trace: Trace, seed: Any) -> None:
        self._trace, self._twin = trace, np.random.default_rng(substitute(seed, fixed))

    def _draw(self, method: Any, *args: Any, **settings: Any) -> Any:
        args, settings = substitute((args, settings), _as_constant)
        return self._trace.constant(method(*args, **settings))


def _bits_of(generator: Any) -> np.random.BitGenerator:
    return generator._bit_generator  # RandomState has no public name for it


def state_of(generator: Any) -> Any:
    if type(generator) is np.random.RandomState:
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def restore(generator: Any, state: Any) -> None:
    if type(generator) is np.random.RandomState:
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


class _BuiltinType(type):
    """`float`, `int` or `type`, with a call that knows about stand-ins."""

    __class__ = type  # type: ignore[assignment]
    _instead: Function
    _mirror: Mirror

    def __call__(cls, *args: Any, **settings: Any) -> Any:
        return cls._instead(*args, **settings)

    def __instancecheck__(cls, thing: object) -> bool:
        return cls._mirror.questions.isinstance(thing, cls)

    def __getattr__(cls, name: str) -> object:
        real = cls._mirror.real_of[id(cls)]
        if name == "dtype" and real is not type:  # how NumPy takes it for `float` or `int`
            return np.dtype(cls.__name__)
        getattr(real, name)
        cls._mirror.trace.refuse(f"it uses {cls.__name__}.{name}")

    def __repr__(cls) -> str:
        return repr(cls._mirror.real_of[id(cls)])


def for_callable(mirror: Mirror, function: Any) -> Any:
    """What the dry run calls in place of a library's function or class; None if it is unknown."""
    if function in (np.issubdtype, np.promote_types):  # would take a Traced for its dtype
        return Call(mirror.trace, function, lambda *args: function(*map(real, args)))
    if function in known.PLAIN_PYTHON or function in known.LAYOUT_QUERIES:
        return function
    if (instead := _instead_of(mirror, function)) is None:
        return None
    if function in (float, int, type):
        members = {"_instead": staticmethod(instead), "_mirror": mirror, "__module__": "builtins"}
        return _BuiltinType(function.__name__, (), members)
    return Call(mirror.trace, function, instead)


def _instead_of(mirror: Mirror, function: Any) -> Function | None:
    trace = mirror.trace
    if function in questions.BUILTINS:
        return getattr(mirror.questions, function.__name__)
    if function is float or function is int or function in known.NUMBER_FUNCTIONS:
        return functools.partial(_on_numbers, trace, function)
    if function is np.errstate:
        return lambda **modes: (
            trace.refuse("it raises on floating-point errors")
            if set(modes.values()) - {"ignore", "warn"}
            else np.errstate(**modes)
        )
    if function is np.random.default_rng:
        return functools.partial(_seeded_generator, trace)
    if known.is_pure_array_function(function):
        return functools.partial(_on_arrays, trace, {np.empty: np.zeros}.get(function, function))
    return None


def _on_numbers(trace: Trace, function: Any, *args: Any, **settings: Any) -> Any:
    if function is not min and function is not max:
        args = tuple(
            (x.item() if function is int else as_constant(x, "a Python number").item())
            if isinstance(x, Tensor)
            else x
            for x in args
        )
    if (
        not settings
        and Traced in map(type, args)
        and all(
            isinstance(x, int | float | np.ndarray | np.generic) and not np.ndim(x) for x in args
        )
    ):
        return trace.call(function, args, {}, varies=function is min or function is max)
    return function(*args, **settings)


def _on_arrays(trace: Trace, function: Any, *args: Any, **settings: Any) -> Any:
    if any(isinstance(x, Tensor) for x in leaves((args, settings))):
        if function in (np.array, np.asarray) and isinstance(args[0], Tensor):
            return np.copy(
                _on_arrays(
                    trace, function, as_constant(args[0], "a plain array"), *args[1:], **settings
                )
            )
        return function(*args, **settings)
    return trace.call_function(function, args, settings)


def _as_constant(x: Any) -> Any:
    x = fixed(x)
    return np.asarray(x) if type(x) is Traced else x


def _seeded_generator(trace: Trace, seed: Any = None) -> Any:
    if seed is None:
        trace.refuse("it makes a random generator with no seed")
    return seed if isinstance(seed, np.random.Generator) else _SeededGenerator(trace, seed)
