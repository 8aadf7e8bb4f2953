"""Running a function as if `log(p + 1e-10)` were `log(p)`.

The constant only guards against log(0), and nobody puts it into the gradient `p - t`. But where
`p` is tiny, it changes the true gradient by far more than rounding does.

A tiny constant counts as a guard by what it does. If it is made large, each argument of a logarithm
stays, rises by it or is clipped to it, and nothing but those logarithms changes the result.
"""

import copy
import inspect
import math
import operator
from collections.abc import Hashable
from contextlib import suppress

import numpy as np

from ..core.graph import Array, Function
from ..core.tensor import values_of
from .copies import Copier
from .subject import Subject

LARGEST_GUARD = 1.01e-6
PROBE = 0.25  # what a constant is made, to see what it does
_LOGS = [getattr(library, name) for library in (np, math) for name in ("log", "log2", "log10")]
Constants = dict[Hashable, float]  # by the places that hold them


def unguarded(subject: Subject) -> tuple[Subject | None, bool]:
    """The subject without its guards, if it has any, and whether a tiny constant may matter."""
    tiny: Constants = {}

    def variant(values: Constants, log: Function = operator.call) -> Subject:
        """A copy with these `values`, which calls `log(own, x)` for each logarithm `own(x)`."""

        def change(x: Array, place: Hashable) -> object:
            if issubclass(type(x), float | np.floating) and 0 < min(x, 1 - x) < LARGEST_GUARD:
                tiny[place] = min(x, 1 - x)  # a clip has 1 - 1e-12 at its other end
                return type(x)(abs(round(x) - values[place])) if place in values else x
            if callable(x) and any(inspect.unwrap(x) is own for own in _LOGS):
                return lambda p, *args, **named: log(lambda p: x(p, *args, **named), p)
            return x

        twin = copy.copy(subject)
        twin.call = Copier(change).function(subject.call)
        return twin

    def traced(values: Constants) -> tuple[Array, Array]:
        """The result, and all arguments of logarithms. These give what they gave the first time."""

        def log(own: Function, x: Array) -> Array:
            seen.append(np.array(values_of(x)))
            return copy.copy(logs.setdefault(len(seen), own(x)))

        seen = [np.ones(1)]
        return variant(values, log).outputs(moved), np.concatenate(seen, None)

    def is_guard(place: Hashable) -> bool:
        with suppress(Exception):  # a constant of another kind may break the function
            same, new = traced({place: PROBE})
            misses = [abs(new - way) for way in (old, old + PROBE, PROBE, 1 - PROBE)]
            fits = np.min(misses, axis=0).max() < 2 * LARGEST_GUARD < misses[0].max()
            return fits and np.array_equal(same, result)
        return False

    # At other values than the function last saw, a copy that has lost touch with them shows.
    moved = {k: v.x * (1 + 1e-9) + 1e-30 for k, v in enumerate(subject.variables)}
    logs: dict[int, Array] = {}
    result, old = traced({})
    is_faithful = (result == subject.outputs(moved)).all()
    guards = {place: 0.0 for place in list(tiny) if is_faithful and is_guard(place)}
    halved: Array = variant({place: x / 2 for place, x in tiny.items()}).outputs(moved)
    doubt = float(old.min()) < LARGEST_GUARD or not np.allclose(halved, result, rtol=1e-8, atol=0)
    # A `p` that has underflowed must still not give 0 * log(0).
    return variant(guards, lambda own, p: own(np.maximum(p, 1e-300))) if guards else None, doubt
