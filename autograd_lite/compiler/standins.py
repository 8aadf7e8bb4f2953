"""What a dry run gets in place of modules, library functions, generators and unknown objects."""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.tensor import Tensor
from ..core.trees import leaves
from . import known
from .guards import Place
from .program import DRAW, substitute
from .traced import Traced, fixed, real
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

    def __init__(self, trace: Trace, thing: Any, what: str) -> None:
        object.__setattr__(self, "about", (trace, type(thing), what.rpartition(":")[2]))

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "about")[1] if name == "__class__" else _refuse(self)


def _refuse(self: Opaque, *args: Any, **settings: Any) -> None:
    trace, _, what = object.__getattribute__(self, "about")
    trace.refuse(f"it uses {what}, which may change or have effects")


for _name in _SPECIAL:
    setattr(Opaque, f"__{_name}__", _refuse)


class Module:
    """A Python module, whose attributes are copied as they are read."""

    def __init__(self, mirror: Mirror, module: Any, name: str) -> None:
        object.__setattr__(self, "about", (mirror, module, name))

    def __getattribute__(self, attribute: str) -> Any:
        mirror, module, name = object.__getattribute__(self, "about")
        if attribute == "__class__":
            return type(module)
        if not hasattr(module, attribute):
            mirror.trace.refuse(f"{module.__name__} has no {attribute}")
        place = Place(None, f"{module.__name__}").attribute(name, attribute)
        place = place._replace(code=None) if known.is_stable(module.__name__) else place
        return mirror(getattr(module, attribute), place)

    def __setattr__(self, attribute: str, value: Any) -> None:
        mirror, module, _ = object.__getattribute__(self, "about")
        mirror.trace.refuse(f"it sets {module.__name__}.{attribute}")


class Generator:
    """A random generator. The dry run draws from a twin; the program draws from the real one."""

    def __init__(self, mirror: Mirror, generator: Any, name: str, place: Place) -> None:
        self._trace, self._original, self._twin = mirror.trace, generator, copy.deepcopy(generator)
        self._input = mirror.input(generator, name, place)._recorded

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, method: str) -> Any:
        if method not in known.DRAWS:
            self._trace.refuse(f"it uses a random generator's {method}")
        return functools.partial(self._draw, getattr(self._twin, method))

    def commit(self) -> None:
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

    real: Any
    convert: Any

    def __call__(cls, *args: Any, **settings: Any) -> Any:
        return cls.convert(*args, **settings)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, cls.real)

    def __subclasscheck__(cls, other: Any) -> bool:
        return issubclass(
            getattr(other, "real", other) if type(other) is _BuiltinType else other, cls.real
        )


def _builtin_type(kind: Any, convert: Any) -> type:
    members = {"real": kind, "convert": staticmethod(convert)}
    return _BuiltinType(
        kind.__name__, (), members | ({} if kind is type else {"dtype": np.dtype(kind)})
    )


def for_callable(mirror: Mirror, function: Any) -> Any:
    """What the dry run calls in place of a library's function or class; None if it is unknown."""
    trace = mirror.trace
    if function is hasattr or function is isinstance:  # a number has no __len__, unlike a Traced
        return lambda thing, what: function(thing._now if type(thing) is Traced else thing, what)
    if function in known.PLAIN_PYTHON or function in known.LAYOUT_QUERIES:
        return function
    if function is float or function is int or function in known.NUMBER_FUNCTIONS:
        call = functools.partial(_on_numbers, trace, function)
        return _builtin_type(function, call) if isinstance(function, type) else call
    if function is type:
        return _builtin_type(type, lambda thing: mirror.classes.type_of(thing))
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
            (x.item() if function is int else x._as_constant("a Python number").item())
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
                    trace, function, args[0]._as_constant("a plain array"), *args[1:], **settings
                )
            )
        return function(*args, **settings)
    return trace.call_function(function, args, settings)


class _SeededGenerator:
    """A generator that the function makes from a fixed seed, whose draws are constants."""

    def __init__(self, trace: Trace, seed: Any) -> None:
        self._trace, self._generator = trace, np.random.default_rng(substitute(seed, fixed))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.random.Generator

    def __getattr__(self, method: str) -> Any:
        if method not in known.DRAWS:
            self._trace.refuse(f"it uses a random generator's {method}")

        def draw(*args: Any, **settings: Any) -> Any:
            args, settings = substitute((args, settings), _as_constant)
            return self._trace.constant(getattr(self._generator, method)(*args, **settings))

        return draw


def _as_constant(x: Any) -> Any:
    x = fixed(x)
    return np.asarray(x) if type(x) is Traced else x


def _seeded_generator(trace: Trace, seed: Any = None) -> Any:
    if seed is None:
        trace.refuse("it makes a random generator with no seed")
    return seed if isinstance(seed, np.random.Generator) else _SeededGenerator(trace, seed)
