"""Lending NumPy's names to this package, and its submodules to `import`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ..core.packages import ROOT
from ._classes import CLASSES, class_for
from ._functions import adapted

# These have functions that take tensors. Any other submodule is NumPy's very own.
_ADAPTED = {"numpy.fft", "numpy.lib", "numpy.lib.stride_tricks", "numpy.linalg"}


def _lend(real: ModuleType, names: dict[str, Any]) -> None:
    """Give a module, by its `names`, each of `real`'s when it is first asked for."""

    def look_up(name: str, asker: FrameType | None = None) -> object:
        thing = getattr(real, name)
        if name in CLASSES:
            return class_for(asker or sys._getframe(1), thing)
        if isinstance(thing, ModuleType) and thing.__name__ in _ADAPTED:
            thing = importlib.import_module(f"{ROOT}.{thing.__name__}")
        return names.setdefault(name, adapted(thing))

    names.update(__getattr__=look_up, __dir__=lambda: dir(real))


class Submodules:
    """Answers `import autograd_lite.numpy.random` and the like, for a `package` of ours."""

    def __init__(self, package: str, files: tuple[str, ...] = ()) -> None:
        self.prefix, self.files = f"{ROOT}.{package}.", files

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        rest = name.removeprefix(self.prefix)
        if rest == name or rest.startswith("_") or rest in self.files:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        parent, _, name = module.__name__.rpartition(".")
        # HIPS autograd's users write `import autograd.scipy.stats.norm as norm`.
        if hasattr(type(member := vars(sys.modules[parent]).get(name)), "differentiates"):
            sys.modules[module.__name__] = member  # type: ignore[assignment]
            return
        real = importlib.import_module(module.__name__.removeprefix(f"{ROOT}."))
        if real.__name__ in _ADAPTED:
            _lend(real, vars(module))
        else:
            sys.modules[module.__name__] = real


def install(names: dict[str, Any]) -> None:
    _lend(sys.modules["numpy"], names)
    sys.meta_path.insert(0, Submodules("numpy"))
