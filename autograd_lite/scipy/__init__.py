"""SciPy, for tensors too. Every name that is not differentiated here is SciPy's own.

special.py, stats.py, linalg.py, signal.py, integrate.py, optimize.py, sparse.py   as in SciPy
_dropin.py    chooses between SciPy's function and ours
_solvers.py   differentiates what one of SciPy's solvers has found
"""

import importlib
import sys

from ..core import packages
from ..extras import require
from ..numpy._modules import Submodules

_scipy = require("scipy", "stats")
_OURS = ("integrate", "linalg", "optimize", "signal", "sparse", "special", "stats")
packages.ENGINE.add(__name__)
sys.meta_path.insert(0, Submodules("scipy", _OURS))


def __getattr__(name: str) -> object:
    return importlib.import_module(f"{__name__}.{name}") if name in _OURS else getattr(_scipy, name)
