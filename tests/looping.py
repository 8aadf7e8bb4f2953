"""The loop that vmap has to equal, and a way to see whether vmap fell back on one."""

import contextlib
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

from autograd_lite.core.tensor import values_of
from autograd_lite.core.trees import leaves, mapped, rebuild
from autograd_lite.transforms import vmap
from autograd_lite.transforms.batching import batched, passes


def loop(f, in_axes=0):
    """`ag.vmap`, as it is defined."""

    def looped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        pairs = list(zip(args, axes, strict=True))
        size = next(leaves(x)[0].shape[axis] for x, axis in pairs if axis is not None)

        def example(x, axis, k):
            return x if axis is None else mapped(lambda a: a[(slice(None),) * axis + (k,)], x)

        results = [f(*(example(x, axis, k) for x, axis in pairs)) for k in range(size)]
        return rebuild(results[0], map(np.stack, zip(*map(leaves, results), strict=True)))

    return looped


@contextlib.contextmanager
def loops_taken():
    """A list that gets an entry whenever examples go one by one."""
    taken = []

    def noting(module, name, counts):
        real = getattr(module, name)

        def spy(*args):
            taken.extend([name] * counts(*args))
            return real(*args)

        return mock.patch.object(module, name, spy)

    with (
        noting(vmap, "stacked", lambda results: len(results) > 1),
        noting(passes, "stacked", lambda results: len(results) > 1),
        noting(batched, "_in_a_loop", lambda *_: True),
    ):
        yield taken


def assert_same(found, expected):
    assert type(found) is type(expected)
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        assert_allclose(values_of(ours), values_of(theirs), 1e-8, 1e-10, strict=True)
