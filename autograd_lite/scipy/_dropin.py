"""What the drop-ins share: SciPy's function serves plain arrays, and ours serves the rest."""

import functools
from collections.abc import Callable
from types import ModuleType

from ..core.graph import Array, Function
from ..core.standin import StandIn
from ..core.tensor import Tensor
from ..core.trees import Tree, leaves
from ..ops.composites import operand


def is_ours(x: object) -> bool:
    """Whether `x` is a tensor or a stand-in, which SciPy could not take."""
    return issubclass(type(x), Tensor | StandIn)


def has_ours(tree: Tree) -> bool:
    return any(map(is_ours, leaves(tree)))


def drop_in(theirs: Function) -> Callable[[Function], Function]:
    def choose(ours: Function) -> Function:
        @functools.wraps(ours)
        def call(*args: object, **settings: object) -> Array:
            return (ours if has_ours((args, settings)) else theirs)(*args, **settings)

        call.__doc__ = theirs.__doc__
        return call

    return choose


def names_of(module: ModuleType) -> Callable[[str], object]:
    """A module's `__getattr__` that finds the other names in SciPy's `module`."""
    # With SciPy's `__path__`, Python would load its files a second time, as ours.
    return lambda name: [] if name == "__path__" else getattr(module, name)


def reals(x: Array) -> Array:
    """An operand, as floats."""
    if (x := operand(x)).dtype.kind == "c":
        raise TypeError("This SciPy function takes only real tensors. Pass x.real and x.imag.")
    return x if x.dtype.kind == "f" else x.astype(float)
