"""Each kernel's inputs, and its workload: a gradient by every input that holds floats.

The loss is the sum of the result's squares. With a plain sum, a linear kernel's gradient would be a
constant, which a compiler may work out once.
"""

import functools

import numpy as np

from . import vectorised

rng = np.random.default_rng(0)


def uniform(*shapes):
    return [rng.random(shape) for shape in shapes]


def dominant(n):
    """A matrix whose diagonal outweighs the rest, so that it factors without pivoting."""
    A = rng.random((n, n))
    np.fill_diagonal(A, n)
    return A


def sparse_rows(n, count):
    starts = np.searchsorted(np.sort(rng.integers(n, size=count)), np.arange(n + 1))
    return rng.integers(n, size=count), starts


INPUTS = {
    "lu": lambda: [dominant(100)],
    "cholesky": lambda: [dominant(100)],
    "triangular_solve": lambda: [dominant(2000), *uniform(2000)],
    "syrk": lambda: uniform((70, 70), (70, 50)),
    "syr2k": lambda: uniform((50, 50), (50, 35), (50, 35)),
    "symm": lambda: uniform((40, 50), (40, 40), (40, 50)),
    "trmm": lambda: uniform((65, 65), (65, 80)),
    "gram_schmidt": lambda: uniform((70, 60)),
    "durbin": lambda: [1 / np.arange(2.0, 1002)],
    "covariance": lambda: uniform((600, 500)),
    "seidel_2d": lambda: uniform((50, 50)),
    "jacobi_1d": lambda: uniform(3200, 3200),
    "jacobi_2d": lambda: uniform((150, 150), (150, 150)),
    "heat_3d": lambda: uniform((25, 25, 25), (25, 25, 25)),
    "fdtd": lambda: uniform((200, 220), (200, 220), (200, 220), 20),
    "adi": lambda: uniform((100, 100)),
    "deriche": lambda: uniform((400, 200)),
    "convolution": lambda: uniform((8, 32, 32, 3), (2, 2, 3, 16)),
    "vertical_advection": lambda: uniform((60, 60, 40), (60, 60, 40)),
    "cavity_flow": lambda: [x / 10 for x in uniform((61, 61), (61, 61), (61, 61))],
    "sparse_product": lambda: [*uniform(8192, 4096), *sparse_rows(4096, 8192)],
    "matrix_chain": lambda: uniform((400, 450), (450, 500), (500, 550), (400, 550)),
    "rank_two_update": lambda: uniform((1000, 1000), *[1000] * 5),
    "normal_equations": lambda: uniform((1200, 1500), 1500),
    "softmax": lambda: uniform((8, 8, 128, 128)),
    "arc_distance": lambda: uniform(*[100_000] * 4),
    "limited_diffusion": lambda: uniform((68, 68, 60), (64, 64, 60)),
    "gravity": lambda: uniform((500, 3), 500),
    "gaussian_process": lambda: uniform(500, 500),
}


def gradient_of(name, lib):
    kernel = getattr(lib.kernels, name, None) or functools.partial(vars(vectorised)[name], lib.np)
    inputs = INPUTS[name]()

    def total(floats, *indices):
        return (kernel(*(x.copy() for x in floats), *indices) ** 2).sum()

    floats = [x for x in inputs if x.dtype == float]
    return lib.grad(total), (floats, *inputs[len(floats) :])


KERNELS = {name: functools.partial(gradient_of, name) for name in INPUTS}
