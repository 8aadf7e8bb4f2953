"""What a dry run holds in place of objects that have no copy."""

from collections.abc import Mapping, Sequence

from ...core.graph import Function
from .guards import title_of
from .refusals import UNKNOWN, About, fix_for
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
        self, trace: Trace, thing: object, path: str, why: str = "", fix: str = "", at: About = ""
    ) -> None:
        title = title_of(path)
        why = why or (UNKNOWN if callable(thing) else f"a {type(thing).__name__}, {UNKNOWN}")
        refusal = f"it uses {title}, {why}", fix or fix_for(thing, title), at or path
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
