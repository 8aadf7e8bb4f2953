"""What sets some of the library's packages apart. Each enters itself here, in its __init__.py."""

import functools
from collections.abc import Callable

ROOT = __name__.partition(".")[0]

# A node points at the line of source that made it: the first one outside these and the ENGINE.
HIDDEN = {"numpy", "contextlib"}  # whose decorators, such as np.errstate, stand between our calls
# Pure functions of their arguments, which a compiled function can call as they are.
ENGINE: set[str] = set()
# These study whole graphs or functions, so a function that calls them is not compiled.
READERS: set[str] = set()
# A saved file may name the classes of these packages. One that is imported only on first use, as
# `models` is, cannot enter itself in time, so `ag.load` first calls a function that imports it.
SAVED: set[str] = set()
SAVED_ON_DEMAND: list[Callable[[], object]] = []


def is_in(packages: set[str], module: object) -> bool:
    """Whether the module of this name is one of the `packages`, or lies anywhere inside one."""
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@functools.cache
def is_hidden(module: object) -> bool:
    return is_in(HIDDEN | ENGINE, module)
