"""The registry's sample calls, as plain functions of arrays that a test can differentiate.

@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_something(sample):
    f, arrays = sample.prepare()  # f(*arrays) is one array; f takes tensors too
"""

import pkgutil
from typing import Any, NamedTuple

import numpy as np
import scipy_samples  # noqa: F401  (adds to the registry)

import autograd_lite.nn  # noqa: F401  (fills the registry)
from autograd_lite.core.table import EXAMPLES
from autograd_lite.core.trees import leaves


def name_of(key):
    """A key of the registry is a function, a ufunc with a method's name, or a dotted name."""
    if isinstance(key, tuple):
        return f"{key[0].__name__}.{key[1]}"
    if isinstance(key, str):
        return key
    return "linalg." * ("linalg" in getattr(key, "__module__", "")) + key.__name__


def function_of(key):
    if isinstance(key, tuple):
        return getattr(*key)
    return pkgutil.resolve_name(key) if isinstance(key, str) else key


class Sample(NamedTuple):
    key: Any
    number: int
    complex_at: Any = None  # the positions of the arrays that are made complex

    def __str__(self):
        return f"{name_of(self.key)}-{self.number}"

    @property
    def example(self):
        """The sample call. A complex one still takes and gives real arrays: the parts."""
        example = EXAMPLES[self.key][self.number]
        if (complex_at := self.complex_at) is None:
            return example

        def on_complex(f, r):
            drawn = []

            def draw(*shape, **bounds):
                x = r(*shape, **bounds)
                drawn.append(shape)
                if len(drawn) - 1 in complex_at:
                    return x + r(*shape, low=-0.5, high=0.6) * 1j
                return x

            results = leaves(example(f, draw))
            return [p for z in results for p in ((z.real, z.imag) if np.iscomplexobj(z) else [z])]

        return on_complex

    def call(self, *arrays):
        """The sample call on `arrays`. Its result may be a tuple or a list."""
        supply = iter(arrays)
        return self.example(function_of(self.key), lambda *shape, **bounds: next(supply))

    def arrays(self, dtype=np.float64, seed=0):
        """Random arguments for `call`, of the shapes and ranges that the sample asks for."""
        rng, made = np.random.default_rng(seed), []

        def draw(*shape, low=0.2, high=0.8):
            made.append(np.array(rng.uniform(low, high, shape), dtype))
            return made[-1].copy()

        self.example(function_of(self.key), draw)
        return made

    def prepare(self, dtype=np.float64, seed=0):
        """`f` and `arrays`, where `f(*arrays)` is one array: all float results, end to end."""

        def f(*arrays):
            parts = leaves(self.call(*arrays))
            if len(parts) == 1:
                return parts[0]
            return np.concatenate([part.ravel() for part in parts if is_float(part)])

        return f, self.arrays(dtype, seed)


def is_float(part):
    return hasattr(part, "dtype") and part.dtype.kind == "f"


def central_differences(f, arrays, position, step=1e-6):
    """The gradient of the number `f(*arrays)` with respect to `arrays[position]`."""
    slopes = np.zeros(np.shape(arrays[position]))
    for index in np.ndindex(slopes.shape):
        for sign in (1, -1):
            moved = [np.array(array) for array in arrays]
            moved[position][index] += sign * step
            slopes[index] += sign * f(*moved) / (2 * step)
    return slopes


SAMPLES = [Sample(key, number) for key in EXAMPLES for number in range(len(EXAMPLES[key]))]
