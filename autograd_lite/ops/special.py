"""scipy.special's ufuncs. They are listed by name, and SciPy is imported only when one is used."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.graph import Array, Function
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from ..extras import require
from .elementwise import BINARY, SIGNED, UNARY

_PEAK = 2 / math.sqrt(math.pi)  # erf's slope at zero
_LOG_ROOT_TAU = math.log(math.tau) / 2


def _scipy() -> Any:
    return require("scipy.special", "stats")


def _special(name: str, *rules: Function, examples: Sequence[Function] = ()) -> Function:
    call = operation(*rules, name=name, elementwise=True)(lambda *x: getattr(_scipy(), name)(*x))
    examples = examples or (UNARY if len(rules) == 1 else BINARY)
    return implements(f"scipy.special.{name}", examples=examples)(call)


@operation(lambda g, out, x, order: g * _polygamma(x, order=order + 1), elementwise=True)
@kernel(batches_as="elementwise")
def _polygamma(x: Array, order: int) -> Array:
    return _scipy().polygamma(order, x).astype(x.dtype)


def _ratio(x: Array, y: Array) -> Array:
    """`x / y`, the slope of x log y, which is flat in `y` wherever `x` is zero."""
    return x / np.where((x == 0) & (y == 0), np.inf, y)


expit: Function = _special("expit", lambda g, out, x: g * out * expit(-x), examples=SIGNED)
_special("log_expit", lambda g, out, x: g * expit(-x), examples=SIGNED)
_special("logit", lambda g, out, x: g / (x * (1 - x)))
_special("erf", lambda g, out, x: g * _PEAK * np.exp(-x * x), examples=SIGNED)
_special("erfc", lambda g, out, x: g * -_PEAK * np.exp(-x * x), examples=SIGNED)
_special("erfinv", lambda g, out, x: g / _PEAK * np.exp(out * out), examples=SIGNED)
_special("erfcinv", lambda g, out, x: g / -_PEAK * np.exp(out * out))
_special("ndtr", lambda g, out, x: g * np.exp(-x * x / 2 - _LOG_ROOT_TAU), examples=SIGNED)
_special("ndtri", lambda g, out, x: g * np.exp(out * out / 2 + _LOG_ROOT_TAU))
psi = _special("psi", lambda g, out, x: g * _polygamma(x, order=1))  # also called digamma
_special("gammaln", lambda g, out, x: g * psi(x))
_special("gamma", lambda g, out, x: g * out * psi(x))
_special(
    "betaln",
    lambda g, out, a, b: g * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * (psi(b) - psi(a + b)),
)
_special(
    "beta",
    lambda g, out, a, b: g * out * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * out * (psi(b) - psi(a + b)),
)
_special("entr", lambda g, out, x: -g * (1 + np.log(x)))
_special("xlogy", lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
_special("xlog1py", lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y))
