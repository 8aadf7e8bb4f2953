"""Reverse-mode automatic differentiation of plain NumPy code."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# From a checkout's root this folder hides the installed package, which is where models/ is.
__path__ = pkgutil.extend_path(__path__, __name__)

from . import ops
from .core import packages as _packages
from .core.tensor import Tensor

if TYPE_CHECKING:
    from . import datasets, models, nn, optim
    from .check import GradientError, find_nan, gradcheck
    from .compiler import compile
    from .saving import load, save
    from .show import draw, explain
    from .training import train
    from .transforms.checkpoints import checkpoint
    from .transforms.derivatives import grad, hvp, value_and_grad, vjp
    from .transforms.forward import jvp
    from .transforms.jacobians import hessian, jacobian
    from .transforms.no_grad import no_grad
    from .transforms.primitives import primitive
    from .transforms.scan import scan
    from .transforms.vmap import vmap

__version__ = "0.1.0"

# These load on first use, which keeps `import autograd_lite` quick.
_MODULES = ("datasets", "models", "nn", "optim")
_NAMES = {
    "check": "GradientError find_nan gradcheck",
    "compiler": "compile",
    "saving": "load save",
    "show": "draw explain",
    "training": "train",
    "transforms.checkpoints": "checkpoint",
    "transforms.derivatives": "grad hvp value_and_grad vjp",
    "transforms.forward": "jvp",
    "transforms.jacobians": "hessian jacobian",
    "transforms.no_grad": "no_grad",
    "transforms.primitives": "primitive",
    "transforms.scan": "scan",
    "transforms.vmap": "vmap",
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

__all__ = [
    "GradientError",
    "Tensor",
    "checkpoint",
    "compile",
    "datasets",
    "draw",
    "explain",
    "find_nan",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "load",
    "models",
    "nn",
    "no_grad",
    "ops",
    "optim",
    "primitive",
    "save",
    "scan",
    "train",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    globals()[name] = home if name in _MODULES else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# A file can hold a layer or a model, and be loaded by a program that has not touched those yet.
_packages.SAVED_ON_DEMAND.append(lambda: [__getattr__(name) for name in ("nn", "optim", "models")])
