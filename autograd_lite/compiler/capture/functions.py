"""Copies of Python functions: the same code, with copies of its globals, closure and defaults."""

from types import CellType, FunctionType

from ...core.packages import ENGINE, READERS, is_in
from . import bytecode
from .guards import Place
from .known import is_stable
from .library import for_callable
from .mirror import USES_IS, Mirror, Store
from .namespaces import copy_globals
from .placeholders import Opaque
from .refusals import is_installed


def copy_function(mirror: Mirror, f: FunctionType, name: str, place: Place) -> object:
    guards, module = mirror.guards, f.__globals__.get("__name__") or ""
    stable, is_engine = is_stable(module), is_in(ENGINE, module)
    is_ufunc = hasattr(f, "nin")  # autograd_lite.numpy's: like NumPy's, it defers to a stand-in
    if is_engine and (hasattr(f, "operation") or is_ufunc or not f.__closure__):
        return f
    if is_in({*READERS, "numpy", "copy"}, module):
        title = f.__code__.co_qualname.partition(".<locals>")[0]  # for a wrapper, what made it
        return for_callable(mirror, f) or Opaque(mirror.trace, f, title)
    if not is_installed(f.__code__.co_filename):
        mirror.trace.users_code.append(f.__code__)
    if not stable:
        guards.pin(f.__code__, place.attribute(name, "__code__"))
    if not stable and module not in bytecode.UNDERSTOOD:
        if (objection := bytecode.objection(f.__code__, guards)) is not None:
            return Opaque(mirror.trace, f, f.__name__, *objection)
        if bytecode.uses_is(f.__code__):
            mirror.expect_changes(USES_IS)
    if place.fresh:
        guards.pin(f.__globals__, place.attribute(name, "__globals__"))

    cells, unfilled = [], []
    for k, cell in enumerate(f.__closure__ or ()):
        at = Place(f"{name}.__closure__[{k}]" if place.fresh else None, "")
        if is_new := id(cell) not in mirror.copies:
            code = guards.follow(cell, at)
            path = f"{f.__qualname__}:{id(cell) * (not place.fresh)}:{f.__code__.co_freevars[k]}"
            empty = mirror.remember(cell, code, CellType())
            unfilled.append((cell, empty, Place(f"{code}.cell_contents", path, place.fresh)))
        cells.append(mirror(cell, at.fixed_if(is_new)))
    namespace = f.__globals__ if is_engine else copy_globals(mirror, f.__globals__)
    copy = FunctionType(f.__code__, namespace, f.__name__, None, tuple(cells))
    copy.__qualname__, copy.__module__, copy.__doc__ = f.__qualname__, f.__module__, f.__doc__
    mirror.remember(f, name, copy)  # before its variables, which may lead back to it
    for cell, empty, at in unfilled:
        _fill(mirror, cell, empty, at, is_engine)
    for attribute in ("__defaults__", "__kwdefaults__"):
        if found := getattr(f, attribute):
            at = place.attribute(name, attribute)
            setattr(copy, attribute, mirror(found, at.fixed_if(stable)))
    if not stable and set(vars(f)) - {"__wrapped__"}:
        mirror.unusual[id(vars(f))] = vars(f)  # it has to be a real dict
        copy.__dict__ = mirror.attribute(f, name, place, "__dict__")
    else:
        fix = "Give the attribute a first value before the first call."
        mirror.forbid_changes(lambda: list(vars(copy)), f"an attribute of {f.__name__}", fix)
        if not stable:
            guards.require(f"len({name}.__dict__) == {len(vars(f))}")
    return copy


def _fill(mirror: Mirror, cell: CellType, copy: CellType, place: Place, fixed: bool) -> None:
    """Copy a closure's variable, and watch for a `nonlocal` assignment to it."""
    try:
        contents = cell.cell_contents
    except ValueError:
        reason = f"it refers to {place.title}, which has no value yet"
        mirror.trace.refuse(reason, "Give it one, such as None, before the first call.", place.path)
    copy.cell_contents = before = mirror(contents, place.fixed_if(fixed))

    def watcher() -> list[Store]:
        after = copy.cell_contents
        return [] if after is before else [Store(str(place.code), after, place.path)]

    mirror.watchers.append(watcher)
