"""What to tell someone whose code would lose a gradient, according to who asked for the values."""

import importlib
import inspect
import sys
from types import FrameType

from .packages import ROOT

IMPORT_LINE = f"import {ROOT}.numpy as np"
_LIBRARIES = (ROOT, "numpy", "scipy")


def _scipy_call() -> tuple[str, str] | None:
    """The module and the name of what was called in SciPy, if that is where we are."""
    frame: FrameType | None = sys._getframe()
    found = None
    while frame and (home := frame.f_globals.get("__name__", "").split("."))[0] in _LIBRARIES:
        if home[0] == "scipy":  # the outermost counts. A decorator has its function as a variable
            own, names = frame.f_locals, [(home, frame.f_code.co_name)]
            inner = filter(inspect.isfunction, own.values())
            names += [(str(f.__module__).split("."), f.__name__) for f in inner]
            if "self" in own:  # a distribution, frozen or not, or a sparse matrix
                kind = type(own["self"]).__name__.removesuffix("_gen").removesuffix("_frozen")
                kind = getattr(getattr(own["self"], "dist", None), "name", None) or kind
                names = [(home, f"{kind}.{frame.f_code.co_name}".partition("._")[0])]
            for path, name in names:
                module, first = ".".join(path[:2]), name.partition(".")[0]
                if "._" not in f".{module}.{first}" and hasattr(sys.modules.get(module), first):
                    found = module, name
        frame = frame.f_back
    return found


def for_scipy() -> str | None:
    """If one of SciPy's functions was given a tracked tensor, the message that says so."""
    if (call := _scipy_call()) is None:
        return None
    module, name = call
    first, problem = name.partition(".")[0], f"{module}.{name} cannot pass a gradient on."
    theirs = getattr(sys.modules[module], first)
    try:
        ours = getattr(importlib.import_module(f"{ROOT}.{module}"), first, theirs)
    except ImportError:
        ours = theirs
    has_method = getattr(ours, "differentiates", bool)  # a distribution says which of its own
    if ours is theirs or not has_method(name.rpartition(".")[2]):
        return f"{problem} {ROOT}.scipy has no drop-in for it: give it a rule with ag.primitive."
    line = f"from {ROOT}.{module} import {first}"
    return f"{problem} Use its drop-in, {ROOT}.{module}.{name}:\n    {line}"


def for_conversion(use: str) -> str:
    return for_scipy() or (
        f"Turning a tracked tensor into {use} would lose its gradient. To keep it, write\n"
        f"    {IMPORT_LINE}\n"
        "whose np.array([a, b]) takes tensors, as its np.zeros(n) does inside a derivative. "
        "Before backward(), write np.zeros(n, like=x) or np.zeros_like(x).\n"
        "Other habits: X @ w for X.dot(w), frame.to_numpy() @ w for a DataFrame, np.exp for "
        "math.exp, ag.Tensor(array) for an array to write to.\n"
        "To drop it on purpose: t.data, or t.item() for one number."
    )
