"""Products of a tensor and a constant sparse matrix of SciPy's, which stays sparse."""

import math

import numpy as np

from ..core.graph import Array, Shape
from ..core.record import operation
from ..core.standin import kernel
from ..extras import require


@operation(lambda g, out, x, flip, **matrix: _sparse_product(g, flip=not flip, **matrix))
@kernel(batches_as="stacks")
def _sparse_product(x: Array, index: tuple[Array, ...], shape: Shape, flip: bool) -> Array:
    """`x @ A`, or with `flip` `x @ A.T`. `index` has the three arrays of A's compressed rows."""
    matrix = require("scipy.sparse", "stats").csr_array(index, shape)
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    result = ((matrix if flip else matrix.T) @ rows.T).T
    return np.ascontiguousarray(result).reshape(*x.shape[:-1], result.shape[1])


def sparse_matmul(a: Array, b: Array) -> Array:
    """`a @ b`, where one of the two is sparse."""
    flip = hasattr(a, "tocsr")
    matrix, x = (a.tocsr(), b) if flip else (b.tocsr(), a)
    if matrix.ndim != 2 or "c" in (matrix.dtype.kind, x.dtype.kind):
        raise TypeError("A sparse product with a tensor needs real numbers, and a 2-D matrix.")
    rows = x[None] if x.ndim == 1 else x.mT if flip else x
    index = matrix.data, matrix.indices, matrix.indptr
    result = _sparse_product(rows, index=index, shape=matrix.shape, flip=flip)
    return result[0] if x.ndim == 1 else result.mT if flip else result
