"""Reverse-mode automatic differentiation of plain NumPy code."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# From a checkout's root this folder hides the installed package, which is where models/ is.
__path__ = pkgutil.extend_path(__path__, __name__)

from . import nn, ops, optim
from .core import packages as _packages
from .core.tensor import Tensor
from .transforms.checkpoints import checkpoint
from .transforms.derivatives import grad, hvp, value_and_grad, vjp
from .transforms.forward import jvp
from .transforms.jacobians import hessian, jacobian
from .transforms.no_grad import no_grad
from .transforms.primitives import primitive
from .transforms.scan import scan
from .transforms.vmap import vmap

if TYPE_CHECKING:
    from . import datasets, models
    from .check import GradientError, find_nan, gradcheck
    from .compiler import compile
    from .saving import load, save
    from .show import draw, explain
    from .training import train

__version__ = "0.1.0"

# These load on first use, which keeps `import autograd_lite` quick.
_HOMES = {
    "GradientError": "check",
    "compile": "compiler",
    "datasets": "datasets",
    "draw": "show",
    "explain": "show",
    "find_nan": "check",
    "gradcheck": "check",
    "load": "saving",
    "models": "models",
    "save": "saving",
    "train": "training",
}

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
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f".{_HOMES[name]}", __name__)
    globals()[name] = home if name == _HOMES[name] else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# A file can hold a model, and be loaded by a program that has not touched `models` yet.
_packages.SAVED_ON_DEMAND.append(lambda: __getattr__("models"))
