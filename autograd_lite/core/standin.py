"""Stand-ins: objects that rules and users' functions take for arrays, and that note what is asked.

The compiler's stand-in writes each call down. To make another kind, subclass StandIn, keep a real
array or number as its `_example`, and answer the hooks of ArrayMethods. Code that is to run on
stand-ins has three things to mind:

- Work through NumPy's functions and operators. Code that fills a buffer becomes a `kernel`.
- `isinstance(x, np.ndarray)` holds for a stand-in. Ask `is_concrete` before a shortcut that looks
  at memory, and `is_plain` to leave out subclasses.
- Each branch on its values has to be checked at every run, so branch on shapes if you can.
"""

import abc
import functools
import operator
from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from .graph import Array, Function, Node, Settings
from .methods import ArrayMethods
from .table import F

_NUMPYS_OWN = np.ndarray.__array_function__


class MatchesAsArray(abc.ABC):  # noqa: B024
    """From NumPy 2.5 on, `case [x, y]:` takes an array. So it does a class registered here, which
    like an array is still no Sequence to isinstance."""

    __abc_tpflags__ = np.ndarray.__flags__ & 1 << 5  # the flag that `match` looks at


class StandIn(ArrayMethods):
    """It passes for its example, even to isinstance, since users' code asks that too."""

    __slots__ = ("_example",)
    _example: Array

    __class__ = property(operator.attrgetter("_example.__class__"))

    def _all_examples(self) -> Array:
        return self

    def _parts(self) -> list[object]:
        return [self._example]


def parts_of(x: StandIn) -> list[object]:
    """The objects that a write to `x` would change or replace."""
    return x._parts()


def all_examples(x: Array) -> Array:
    """Under vmap, the one array that has `x` for every example. Otherwise `x`."""
    return x._all_examples() if issubclass(type(x), StandIn) else x


def anywhere(mask: Array) -> bool:
    """`np.any`, over all of vmap's examples: they take a shortcut together, or not at all."""
    return bool(np.any(all_examples(mask)))


def is_concrete(x: object) -> bool:
    """Whether `x` is a real ndarray, with memory of its own: no stand-in, and no subclass."""
    return type(x) is np.ndarray


def is_plain(x: object) -> bool:
    """Whether `x` is an ndarray or stands in for one: no tensor, scalar or subclass."""
    return x.__class__ is np.ndarray


class Meaning(TypedDict, total=False):
    """What a kernel may say of itself. A stand-in asks this, and never which kernel it is."""

    equals: Function  # NumPy's function that gives the same for these arguments, but for rounding
    formula: Function  # the same in simpler calls, which native code takes in its place
    computes: str  # its name in a textbook, where NumPy has no such function
    written: Function  # from its arguments, the name and keywords of the call that users write
    is_view: bool  # of its first argument. Otherwise a kernel with `equals` gives new memory
    # For a kernel that adds pieces into an array of zeros, as a convolution's rule adds patches:
    # `adds_through(zeros, *args, **settings)` is the view of the zeros that the first argument is
    # added to. It has their axes, then any that overlap, and depends only on the shapes of `args`.
    adds_through: Function
    # How it takes vmap's examples, if not as its `equals` does: entry by entry, as a stack of
    # matrices, or merged with the examples that its first axis has. Otherwise they go in a loop.
    batches_as: Literal["elementwise", "stacks", "examples first"]


_NO_MEANING = Meaning()


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**meaning: Unpack[Meaning]) -> Callable[[F], F]: ...
def kernel(function: Function | None = None, /, **meaning: Unpack[Meaning]) -> Function:
    """Let a stand-in answer for a pure function of arrays, as it does for NumPy's own.

    Arrays are positional or in the tuple `index`. The function itself sees only real ones.
    """
    if function is None:
        return functools.partial(kernel, **meaning)

    @functools.wraps(function)
    def dispatch(*args: Array, **settings: Any) -> Array:
        for arg in (given := args + settings.get("index", ())):
            if getattr(type(arg), "__array_function__", _NUMPYS_OWN) is not _NUMPYS_OWN:
                result = arg.__array_function__(dispatch, tuple(map(type, given)), args, settings)
                if result is not NotImplemented:
                    return result
        return function(*args, **settings)

    vars(dispatch).update(is_kernel=True, meaning=meaning)
    return dispatch


def meaning_of(function: object) -> Meaning:
    return getattr(function, "meaning", _NO_MEANING)


def as_written(node: Node) -> tuple[str, Settings]:
    """The name and the settings to show for `node`. One operation may serve several functions."""
    assert node.op is not None
    written = meaning_of(node.op.forward).get("written")
    return written(*node.inputs, **node.settings) if written else (node.op.name, node.settings)
