"""Each engine in its best form.

An engine imports its library and returns `build(name)`, which gives a `call()` that computes that
workload's derivative and waits for the result.
"""

from types import SimpleNamespace

import numpy as np

from .kernels import in_numpy
from .kernels.workloads import KERNELS
from .workloads import WORKLOADS


def ours(compiled, plain_loops=False, native=None):
    import autograd_lite as ag
    from autograd_lite.scipy import linalg

    def replaced(array, index, values):
        array = array.copy()
        array[index] = values
        return array

    lib = SimpleNamespace(
        np=np,
        linalg=linalg,
        plain_loops=plain_loops,
        replaced=replaced,
        kernels=in_numpy,
        **{name: getattr(ag, name) for name in ("grad", "jacobian", "hessian", "scan", "vmap")},
    )

    def build(name):
        function, arguments = (WORKLOADS | KERNELS)[name](lib)
        function = ag.compile(function, native=native) if compiled else function

        def call():
            return function(*arguments)

        call.function = function
        return call

    return build


def jax_jit():
    import jax

    from .kernels import in_jax

    jax.config.update("jax_enable_x64", True)
    lib = SimpleNamespace(
        np=jax.numpy,
        linalg=jax.scipy.linalg,
        plain_loops=False,
        replaced=lambda array, index, values: array.at[index].set(values),
        kernels=in_jax,
        grad=jax.grad,
        jacobian=jax.jacfwd,  # the one Jacobian here is tall
        hessian=jax.hessian,
        scan=jax.lax.scan,
        vmap=jax.vmap,
    )

    def build(name):
        function, arguments = (WORKLOADS | KERNELS)[name](lib)
        function, arguments = jax.jit(function), jax.block_until_ready(jax.device_put(arguments))
        return lambda: jax.block_until_ready(function(*arguments))

    return build


ENGINES = {
    "compiled": lambda: ours(compiled=True),
    "eager": lambda: ours(compiled=False),
    "compiled for": lambda: ours(compiled=True, plain_loops=True),
    "eager for": lambda: ours(compiled=False, plain_loops=True),
    "native": lambda: ours(compiled=True, native=True),
    "jax.jit": jax_jit,
}
