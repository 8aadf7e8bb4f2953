"""What a dry run holds in place of objects that have no copy."""

import functools
import logging
from collections.abc import Mapping, Sequence

from ...core.graph import Function
from .guards import Guards, title_of
from .refusals import SAY_IT_OUTSIDE, UNKNOWN, Line, fix_for
from .traced import asked_by_user
from .tracer import Trace

_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
SPECIAL_METHODS = [f"{side}{name}" for name in _OPERATORS for side in ("", "r", "i")]
SPECIAL_METHODS += """abs array array_function array_ufunc bool call contains delattr delitem enter
    eq float format ge get getitem gt hash index instancecheck int invert iter le len lt ne neg next
    pos repr reversed setattr setitem str subclasscheck""".split()  # noqa: SIM905


class Opaque:
    """An object that can be passed along, and that ends the dry run if it is used."""

    def __init__(
        self,
        trace: Trace,
        thing: object,
        path: str,
        why: str = UNKNOWN,
        fix: str = "",
        line: Line | None = None,
    ) -> None:
        of_kind = f" a {type(thing).__name__}," * (why is UNKNOWN and not callable(thing))
        refusal = (
            f"it uses {title_of(path)},{of_kind} {why}",
            fix or fix_for(thing, title_of(path)),
            line or path,
        )
        object.__setattr__(self, "about", (trace, type(thing), refusal))
        for kind, like in _LIKE.items():
            if isinstance(thing, kind):
                object.__setattr__(self, "__class__", like)

    def __getattribute__(self, name: str) -> object:
        return object.__getattribute__(self, "about")[1] if name == "__class__" else _refuse(self)


def _refuse(self: Opaque, *args: object, **settings: object) -> object:
    trace, _, refusal = object.__getattribute__(self, "about")
    return trace.refuse(*refusal)


for _name in SPECIAL_METHODS:
    setattr(Opaque, f"__{_name}__", _refuse)
# `match` looks inside only what is registered as one of these.
_LIKE: dict[type, type] = {
    kind: kind.register(type("Opaque", (Opaque,), {})) for kind in (Mapping, Sequence)
}


class QuietLogger:
    """A logger, for as long as its level lets nothing through that the function says."""

    def __init__(self, trace: Trace, guards: Guards, real: logging.Logger, name: str) -> None:
        self._trace, self._guards, self._real, self._name = trace, guards, real, name

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def isEnabledFor(self, level: int) -> bool:
        return self._guards.expect(f"{self._name}.isEnabledFor({int(level)})")

    def log(self, level: int, *args: object, **settings: object) -> None:
        if self.isEnabledFor(level):
            self._trace.refuse("it logs a message", SAY_IT_OUTSIDE)

    def __getattr__(self, name: str) -> object:
        if name == "handlers":  # `logging.debug` counts them
            self._guards.require(f"len({self._name}.handlers) == {len(self._real.handlers)}")
            return [Opaque(self._trace, x, "a logger's handler") for x in self._real.handlers]
        if name not in ("debug", "info", "warning", "error"):
            self._trace.refuse(f"it uses a logger's {name}")
        return functools.partial(self.log, getattr(logging, name.upper()))


class Redirect:
    """A function that passes for `real`, and that calls `instead`."""

    __slots__ = ("_instead", "_real", "_trace")

    def __init__(self, trace: Trace, real: object, instead: Function) -> None:
        self._trace, self._real, self._instead = trace, real, instead

    def __call__(self, /, *args: object, **settings: object) -> object:
        return self._instead(*args, **settings)

    def __getattribute__(self, name: str) -> object:
        if name in Redirect.__slots__ or name == "__call__":
            return object.__getattribute__(self, name)
        if name in ("__class__", "__doc__", "__module__", "__name__", "__qualname__"):
            return getattr(self._real, name)
        if name == "__dict__" and not asked_by_user():  # functools.wraps
            return {}
        if name.startswith("__") and not asked_by_user():
            raise AttributeError(name)
        self._trace.refuse(f"it looks for .{name} of {getattr(self._real, '__name__', self._real)}")

    def __repr__(self) -> str:
        return repr(self._real)
