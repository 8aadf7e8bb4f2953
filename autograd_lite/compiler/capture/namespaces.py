"""A module's globals in a dry run: one copy, whether reached as `name` or as `module.name`."""

import builtins
import sys
import types
from collections.abc import Sequence

from ...core.packages import ROOT
from .guards import Place
from .known import is_stable
from .mirror import MISSING, Mirror, Store
from .traced import asked_by_user

# Whether these are raised depends on shapes and contents, which stand-ins reproduce and guard.
_FAITHFUL_ERRORS = (AttributeError, LookupError, ValueError, StopIteration, GeneratorExit)


class Namespace(dict[str, object]):
    """A module's globals, copied one by one as the dry run asks for them."""

    is_users = False  # a library's own code is taken to see the same globals at every call

    def __init__(self, mirror: Mirror, real: dict[str, object]) -> None:
        super().__init__(__name__=real.get("__name__"))
        self["__builtins__"] = {"__import__": self._import}
        self.mirror, self.real, self.found = mirror, real, dict(self)
        self.title = str(real.get("__name__"))
        mirror.watchers.append(self._changes)

    def __missing__(self, key: str) -> object:
        guards, scope = self.mirror.guards, self.real if key in self.real else vars(builtins)
        if self.is_users and scope is not self.real:
            guards.require(f"{key!r} not in {guards.name(self.real)}")
        if type(scope[key]) is getattr(types, "LazyImportType", None):  # `lazy import`, from 3.15
            scope[key] = scope[key].resolve()  # type: ignore[union-attr]
        code = f"{guards.name(scope)}[{key!r}]" if self.is_users else None
        self[key] = self.found[key] = self.mirror(scope[key], Place(code, f"{self.title}:{key}"))
        return self[key]

    def _import(
        self, name: str, _: object, __: object, names: Sequence[str] = (), level: int = 0
    ) -> object:
        guards = self.mirror.guards
        if level == 0 and self.is_users and name in sys.modules:
            guards.pin(sys.modules[name], Place(f"{guards.name(sys.modules)}[{name!r}]", name))
        elif level == 0 and not is_stable(name) and name not in sys.modules:
            self.mirror.trace.refuse(f"it imports {name}", "Import it at the top of the file.")
        module = builtins.__import__(name, self.real, None, names, level)
        return self.mirror(module, Place(None, name))

    def _changes(self) -> list[Store]:
        for key in self.found.keys() - self.keys():
            self.mirror.trace.refuse(f"it deletes {key}", "Set it to None instead.", key)
        changed = [key for key, x in self.items() if self.found.get(key, MISSING) is not x]
        if changed and not self.is_users:
            self.mirror.trace.refuse(f"it sets {self.title}.{changed[0]}", about=changed[0])
        name = self.mirror.guards.name(self.real)
        return [Store(f"{name}[{key!r}]", self[key], key) for key in changed]


class UsersNamespace(Namespace):
    is_users = True

    def __getitem__(self, key: str) -> object:
        # `except TypeError:` looks TypeError up here. It may be catching an error that only a
        # stand-in gives, and would then take a path that the plain function does not.
        error = sys.exception()
        if error not in (None, self.mirror.outer_error) and not isinstance(error, _FAITHFUL_ERRORS):
            self.mirror.trace.refuse(f"it catches {error!r}", "Test with `if` beforehand instead.")
        return super().__getitem__(key)


def copy_globals(mirror: Mirror, real: dict[str, object]) -> dict[str, object]:
    if id(real) not in mirror.namespaces:
        kind = Namespace if is_stable(str(real.get("__name__"))) else UsersNamespace
        mirror.namespaces[id(real)] = kind(mirror, real)
        mirror.attribute_dicts.append((mirror.guards.name(real), real))
    return mirror.namespaces[id(real)]


class ModuleCopy:
    """A Python module, whose attributes are the entries of its Namespace."""

    def __init__(self, mirror: Mirror, module: types.ModuleType) -> None:
        object.__setattr__(self, "about", (mirror, module, copy_globals(mirror, vars(module))))

    def __getattribute__(self, name: str) -> object:
        mirror, module, namespace = object.__getattribute__(self, "about")
        if name == "__class__":
            return type(module)
        if name in vars(module) or (not namespace.is_users and hasattr(module, name)):
            if name not in vars(module):  # made on demand, by a library's `__getattr__`
                if module.__name__ == f"{ROOT}.numpy":  # whose classes depend on who asks
                    return mirror(module.__getattr__(name, sys._getframe(1)), Place(None, name))
                place = Place(None, namespace.title)
                return mirror.attribute(module, mirror.guards.name(module), place, name)
            if not namespace.is_users and asked_by_user():  # who may later replace np.exp
                code = f"{mirror.guards.name(vars(module))}[{name!r}]"
                mirror.guards.pin(vars(module)[name], Place(code, name))
        elif name not in namespace:
            reason = f"it looks for {namespace.title}.{name}, which is absent"
            mirror.trace.refuse(reason, "Give it a first value in that module.")
        return namespace[name]

    def __setattr__(self, name: str, value: object) -> None:
        object.__getattribute__(self, "about")[2][name] = value

    def __repr__(self) -> str:
        return repr(object.__getattribute__(self, "about")[1])
