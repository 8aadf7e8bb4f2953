"""Random generators in a dry run, which must use up none of the user's random numbers."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.graph import Array, Function
from ...core.standin import is_plain
from ..program import DRAW, substitute
from . import known
from .guards import title_of
from .mirror import Mirror
from .placeholders import Redirect
from .refusals import raised
from .traced import Traced, fixed, real
from .tracer import Trace

Source = np.random.Generator | np.random.RandomState


class _Drawing:
    """What the copies of random generators share. Only draws are understood."""

    _trace: Trace
    _twin: Source  # what the dry run draws from
    _draw: Function

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._twin)

    def __getattr__(self, name: str) -> Redirect:
        method = getattr(self._twin, name)
        if name == "shuffle":
            return Redirect(self._trace, method, self._shuffle)
        if name not in known.DRAWS:
            fix = "Make and seed the generator outside, and only draw from it inside."
            self._trace.refuse(f"it uses a random generator's {name}", fix)
        return Redirect(self._trace, method, functools.partial(self._draw, method))

    def _shuffle(self, x: Array, axis: int = 0) -> None:
        if not is_plain(x):
            self._trace.refuse("it shuffles a list", "Use rng.permutation(len(items)).")
        x[...] = np.take(x, self._draw(self._twin.permutation, x.shape[axis]), axis)

    def __repr__(self) -> str:
        self._trace.refuse("it turns a random generator into text")


class Generator(_Drawing):
    """The dry run draws from a twin; the program draws from the real generator."""

    def __init__(
        self, mirror: Mirror, source: Source, name: str, path: str, others: Sequence["Generator"]
    ) -> None:
        self._trace, self._original, self._twin = mirror.trace, source, copy.deepcopy(source)
        self._input = mirror.input(source, name, path)._recorded
        if any(_bits_of(source) is _bits_of(other._original) for other in others):
            reason = f"{title_of(path)} shares its bit generator with another generator"
            self._trace.refuse(reason, "Use one of them, or rng.spawn(2).", path)

    def _draw(self, method: Function, *args: object, **settings: object) -> Array:
        trace = self._trace
        args, settings = substitute((args, settings), fixed)
        operands, recorded_settings = substitute((args, settings), trace.operand)
        try:
            result = method(*substitute(args, real), **substitute(settings, real))
        except Exception as error:
            trace.refuse(*raised(method.__name__, error))
        operands = (self._input, method.__name__, trace.last_draw, *operands)
        drawn = trace.record(DRAW, operands, recorded_settings, result, True)
        trace.last_draw = drawn._recorded
        return drawn


class _SeededGenerator(_Drawing):
    """A generator that the function makes from a fixed seed, whose draws are constants."""

    def __init__(self, trace: Trace, seed: object) -> None:
        self._trace, self._twin = trace, np.random.default_rng(substitute(seed, fixed))

    def _draw(self, method: Function, *args: object, **settings: object) -> Array:
        args, settings = substitute((args, settings), _as_constant)
        return self._trace.constant(method(*args, **settings))


def default_rng(trace: Trace, seed: object = None) -> object:
    if seed is None:
        trace.refuse("it makes a random generator with no seed", "Make it once, outside.")
    return seed if isinstance(seed, np.random.Generator) else _SeededGenerator(trace, seed)


def _as_constant(x: object) -> object:
    x = fixed(x)
    return np.asarray(x) if type(x) is Traced else x


def _bits_of(source: Any) -> np.random.BitGenerator:
    return source._bit_generator  # RandomState has no public name for it
