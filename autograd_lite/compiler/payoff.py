"""When native code has been earned, by estimates that depend on the program alone."""

import math

import numpy as np

from ..core.careful.products import blocked_einsum, blocked_matmul, blocked_tensordot
from ..core.careful.sums import blocked_sum
from .program import Program, Value

SECONDS_PER_CALL = 1e-6  # of one NumPy function, whatever the size
SECONDS_PER_ELEMENT = 5e-10
SECONDS_PER_PRODUCT = 3e-11
SECONDS_TO_START_LLVM = 0.2
SECONDS_PER_KIND_OF_STEP = 5e-3
SECONDS_PER_STEP = 3e-4
_PRODUCTS = (
    np.matmul,
    np.dot,
    np.tensordot,
    np.einsum,
    blocked_matmul,
    blocked_tensordot,
    blocked_einsum,
)


def _seconds_of_work(step: Value) -> float:
    sizes = [x.size for x in step.operands()]
    if step.function in _PRODUCTS and len(sizes) == 2:
        products = math.sqrt(sizes[0] * sizes[1] * step.size)  # exact for two matrices
        return products * SECONDS_PER_PRODUCT + (sum(sizes) + step.size) * SECONDS_PER_ELEMENT
    is_reduction = isinstance(getattr(step.function, "__self__", None), np.ufunc)
    is_reduction |= step.function is blocked_sum
    return max(step.size, *sizes[:is_reduction], 0) * SECONDS_PER_ELEMENT


def calls_before_native(program: Program) -> int:
    """So many calls that compiling costs less than NumPy code has saved over eager calls so far,
    plus a quarter of the time that they took."""
    steps = program.steps
    overhead = (5 + len(steps)) * SECONDS_PER_CALL
    work = sum(map(_seconds_of_work, steps))
    kinds = len({(step.function, step.shape) for step in steps})
    cost = SECONDS_TO_START_LLVM + kinds * SECONDS_PER_KIND_OF_STEP + len(steps) * SECONDS_PER_STEP
    return 1 + int(cost / (overhead + (overhead + work) / 4))
