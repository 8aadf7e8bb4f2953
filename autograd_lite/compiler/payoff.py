"""When native code has been earned, by estimates that depend on the program alone."""

import math

import numpy as np

from .program import Program, Value

SECONDS_PER_CALL = 1e-6  # of one NumPy function, whatever the size
SECONDS_PER_ELEMENT = 5e-10
SECONDS_PER_PRODUCT = 3e-11
SECONDS_TO_START_LLVM = 0.2
SECONDS_TO_COMPILE_KIND = 5e-3  # for each function and shape that it has
SECONDS_TO_COMPILE_CALL = 3e-4
_PRODUCTS = (np.matmul, np.dot, np.tensordot, np.einsum)


def _seconds_of_work(call: Value) -> float:
    sizes = [x.size for x in call.operands()]
    if call.numpy_function in _PRODUCTS and len(sizes) == 2:
        products = math.sqrt(sizes[0] * sizes[1] * call.size)  # exact for two matrices
        return products * SECONDS_PER_PRODUCT + (sum(sizes) + call.size) * SECONDS_PER_ELEMENT
    is_reduction = isinstance(getattr(call.numpy_function, "__self__", None), np.ufunc)
    return max(call.size, *sizes[:is_reduction], 0) * SECONDS_PER_ELEMENT


def runs_before_native(program: Program) -> int:
    """So many runs that compiling costs less than NumPy code has saved over eager ones so far,
    plus a quarter of the time that they took."""
    calls = program.calls
    overhead = (5 + len(calls)) * SECONDS_PER_CALL
    work = sum(map(_seconds_of_work, calls))
    kinds = len({(call.function, call.shape) for call in calls})
    cost = SECONDS_TO_START_LLVM + kinds * SECONDS_TO_COMPILE_KIND
    cost += len(calls) * SECONDS_TO_COMPILE_CALL
    return 1 + int(cost / (overhead + (overhead + work) / 4))
