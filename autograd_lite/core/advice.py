"""What to tell someone whose code would lose a gradient, according to who asked for the values."""

import importlib
import re
import sys
from collections.abc import Iterator
from opcode import opname
from types import FrameType, FunctionType

from .packages import ROOT

IMPORT_LINE = f"import {ROOT}.numpy as np"
_COMPARISON = re.compile("[Aa]pprox|assert_(allclose|almost|approx|array|equal)")


def _callers(*libraries: str) -> Iterator[tuple[str, FrameType]]:
    """The frames since the user's own code, innermost first, each after its module's name."""
    frame: FrameType | None = sys._getframe()
    while frame and (home := frame.f_globals.get("__name__", "")).split(".")[0] in libraries:
        yield home, frame
        frame = frame.f_back


def _scipy_call() -> tuple[str, str] | None:
    """The module and the name of what was called in SciPy, if that is where we are."""
    found = None
    for home, frame in _callers(ROOT, "numpy", "scipy"):
        own, called = frame.f_locals, frame.f_code.co_name
        # The outermost call counts. A decorator has the real function among its variables.
        names = [(f.__module__ or "", f.__name__) for f in own.values() if type(f) is FunctionType]
        if "self" in own and home.startswith("scipy"):  # a distribution, or a sparse matrix
            kind = type(own["self"]).__name__.removesuffix("_gen").removesuffix("_frozen")
            kind = getattr(getattr(own["self"], "dist", None), "name", None) or kind
            called = f"{kind}.{called}".partition("._")[0]
        for path, name in [*names, (home, called)] if home.startswith("scipy") else ():
            module, first = path.partition("._")[0], name.partition(".")[0]
            is_public = module.startswith("scipy.") and not first.startswith("_")
            found = (module, name) if is_public and hasattr(sys.modules[module], first) else found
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
    if ours is theirs or ("." in name and not has_method(name.partition(".")[2])):
        return f"{problem} {ROOT}.scipy has no drop-in for it: give it a rule with ag.primitive."
    line = f"from {ROOT}.{module} import {first}"
    return f"{problem} Use its drop-in, {ROOT}.{module}.{name}:\n    {line}"


def refuse_shuffle(caller: FrameType) -> None:
    """Raise if it is NumPy's `shuffle`, which has no frame, that assigns one row to another.

    It takes a tensor for a list, and swaps as in `x[i], x[j] = x[j], x[i]`. Rows are views, so
    both would end up the same."""
    if "CALL" not in opname[caller.f_code.co_code[caller.f_lasti]]:
        return  # the caller's own x[i] = x[j]
    if "shuffle" in (names := str(caller.f_code.co_names)) or "setitem" not in names:
        raise TypeError(
            "NumPy cannot shuffle a tensor's rows in place. For the same order, write\n"
            "    x[:] = x[rng.permutation(len(x))]"
        )


def refuse_new_shape(x: object, shape: object) -> None:
    raise AttributeError(f"A tensor keeps its shape. Write x = x.reshape({shape}).")


def for_operand(x: object) -> str:
    return (
        f"A tensor cannot take in a {type(x).__name__}, which may have units or labels to lose.\n"
        "Pass its plain numbers: x.m_as(unit) for pint, x.to_value(unit) for astropy, x.data for "
        "xarray, or np.asarray(x). Or let it hold the tensor, by t = t * x in place of t *= x."
    )


def is_for_comparison() -> bool:
    """Whether the values go to `pytest.approx` or `np.testing`, which only say yes or no."""
    names = (frame.f_code.co_qualname for _, frame in _callers(ROOT, "numpy", "_pytest"))
    return any(map(_COMPARISON.match, names))


def for_conversion(use: str) -> str:
    return for_scipy() or (
        f"Turning a tracked tensor into {use} would lose its gradient. To keep it, write\n"
        f"    {IMPORT_LINE}\n"
        "whose np.array([a, b]) takes tensors, as its np.zeros(n) does inside a derivative. "
        "Before backward(), write np.zeros(n, like=x) or np.zeros_like(x).\n"
        "Other habits: X @ w for X.dot(w), frame.to_numpy() @ w for a DataFrame, np.exp for "
        "math.exp, t.astype(np.float32) for np.float32(t), ag.Tensor(array) for an array to write "
        "to.\n"
        "To drop it on purpose: t.data, or t.item() for one number."
    )
