"""What functions that are written in terms of other functions have in common."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from ..core.arrays import to_array
from ..core.careful.sums import axes_of
from ..core.complexes import is_complex
from ..core.graph import Array, Axis, Function
from ..core.lists import stacked
from ..core.mutation.views import untie
from ..core.mutation.writes import deliver
from ..core.standin import is_plain
from ..core.table import implements
from ..core.tensor import Tensor
from ..core.trees import leaves


def composite(
    *functions: object, examples: Sequence[Function], out_at: int | None = None
) -> Callable[[Function], Function]:
    """Like `implements`, for a NumPy function whose result is a new array and never a view.

    `out_at` is the position of NumPy's `out`, which the implementation leaves out.
    """

    def register(implementation: Function) -> Function:
        @functools.wraps(implementation)
        def call(*args: object, **settings: object) -> Any:
            if out_at is not None and len(args) > out_at:
                result = implementation(*args[:out_at], *args[out_at + 1 :], **settings)
                if args[out_at] is not None:
                    return deliver(result, args[out_at])
            else:
                result = implementation(*args, **settings)
            if isinstance(result, Tensor):
                if any(result is arg for arg in (*args, *settings.values())):
                    return np.copy(result)
                untie(result)
            return result

        call.out_at = out_at  # type: ignore[attr-defined]
        return implements(*functions, examples=examples)(call)

    return register


def operand(x: Array) -> Array:
    """`np.asarray(x)`, except that tensors stay tensors, inside lists too."""
    if isinstance(x, Tensor) or is_plain(x):
        return x
    return to_array(x) if (whole := stacked(x)) is x else whole


def as_floats(x: ArrayLike) -> Array:
    """An operand, with integers and booleans as float64."""
    if not isinstance(x, Tensor):
        x = operand(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def as_doubles(x: ArrayLike) -> Array:
    """An operand as float64, or as complex128 if it is complex."""
    x = operand(x)
    return cast(x, np.complex128 if is_complex(x) else np.float64)


def in_parts(*examples: Function) -> list[Function]:
    """Sample calls whose complex results come as real and imaginary parts, for a real loss."""

    def parts(example: Function, f: Function, r: Function) -> list[Array]:
        return [part(z) for z in leaves(example(f, r)) for part in (np.real, np.imag)]

    return [functools.partial(parts, example) for example in examples]


def cast(x: Array, dtype: DTypeLike | None, casting: str = "unsafe") -> Array:
    """`x` in `dtype`, or as it is if that is None."""
    if dtype is None or x.dtype == dtype:
        return x
    return x.astype(dtype) if casting == "unsafe" else x.astype(dtype, casting=casting)


def along(x: Array, axis: int, index: Array) -> Array:
    """`x`, indexed along one axis."""
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), index)]


def as_rows(x: Array, axis: Axis) -> Array:
    """`x` with the axes that `axis` names merged into one, which comes last."""
    merged = axes_of(x, axis)
    others = [one for one in range(x.ndim) if one not in merged]
    length = math.prod(x.shape[one] for one in merged)
    return x.transpose([*others, *merged]).reshape([*(x.shape[one] for one in others), length])


def kept_shape(x: Array, axis: Axis) -> tuple[int, ...]:
    """The shape of a reduction of `x` with `keepdims=True`."""
    reduced = axes_of(x, axis)
    return tuple(1 if one in reduced else length for one, length in enumerate(x.shape))


def positions(x: Array, start: int = 0) -> Array:
    """An array shaped like `x` that numbers its elements."""
    return np.arange(start, start + x.size).reshape(x.shape)


def rearranged(move: Function, *arrays: Array) -> Array:
    """`move(*arrays)` for any NumPy function that only copies elements. NumPy moves the elements'
    numbers, and so checks the arguments and decides where everything goes."""
    numbered, start = [], 0
    for array in arrays:
        numbered.append(positions(array, start))
        start += array.size
    flat = arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, axis=None)
    return flat[move(*numbered)]
