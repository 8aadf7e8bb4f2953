"""Running plain NumPy code as if `log(p + 1e-10)` were `log(p)`.

The constant only guards against log(0), and nobody puts it into the gradient `p - t`. But where
`p` is tiny, it changes the true gradient by far more than rounding does.
"""

import numpy as np

from ..core.graph import Array

LARGEST_GUARD = 1e-6


class Unguarded(np.ndarray):
    """An array whose descendants are of this class too, down to single numbers."""

    bare: Array = None  # what it was before a guard was added
    __array_priority__ = 1.0  # or `X.dot(W)` would take the class of X

    def __getitem__(self, index: Array) -> Array:
        out = np.asarray(super().__getitem__(index)).view(Unguarded)
        out.bare = None if self.bare is None else self.bare[index]
        return out

    def __array_function__(self, *call: Array) -> Array:
        out = super().__array_function__(*call)  # `np.where` and its like drop the class
        return out.view(Unguarded) if type(out) is np.ndarray else out

    def __array_wrap__(self, out: Array, context: Array = None, scalar: bool = False, /) -> Array:
        ufunc, inputs, _ = context or (None, (), 0)
        is_guarded = ufunc is np.log and self.bare is not None
        out = np.asarray(np.log(self.bare) if is_guarded else out).view(Unguarded)
        numbers = (x for x in inputs if isinstance(x, float | np.floating))
        if ufunc is np.add and any(0 < x <= LARGEST_GUARD for x in numbers):
            out.bare = np.asarray(self)
        return out
