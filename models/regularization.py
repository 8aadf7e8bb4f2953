"""L2 regularization."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import Tensor
from ..data.aliases import Operand


def l2_penalty(weights: Iterable[Operand] | Tensor, l2: float) -> Any:
    """The term that equation (6) adds to the loss: (λ/2) Σ W², over every entry of `weights`."""
    if not 0 <= l2 < math.inf:
        raise ValueError(f"l2 must be finite and not negative, such as 0.001, not {l2!r}.")
    if isinstance(weights, Tensor):
        weights = [weights]
    return float(l2) / 2 * sum([np.sum(W * W) for W in weights])
