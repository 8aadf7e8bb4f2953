"""NumPy, except that lists may hold tensors, and `zeros` and its kin can take tracked values.

import autograd_lite.numpy as np
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ..core import packages as _packages
from . import _modules

_packages.ENGINE.add(__name__)

if _TYPE_CHECKING:
    from numpy import *  # noqa: F403
else:
    _modules.install(globals())
