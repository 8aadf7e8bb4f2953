"""Functions that have no gradient: they return what NumPy returns for the tensors' values."""

import functools

import numpy as np

from ..core.dispatch import on_values
from ..core.graph import Function
from ..core.table import FUNCTIONS, QUERIES
from ..core.tensor import outline_of, values_of

QUERIES |= {
    np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift,
    np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit,
    np.isreal, np.iscomplex, np.isrealobj, np.iscomplexobj,
    np.isclose, np.allclose, np.array_equal, np.array_equiv, np.isin,
    np.floor, np.ceil, np.trunc, np.fix, np.rint, np.round, np.around,
    np.floor_divide, np.spacing,
    np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort,
    np.any, np.all, np.count_nonzero, np.nonzero, np.flatnonzero, np.argwhere,
    np.searchsorted, np.digitize, np.linalg.matrix_rank,
    np.diag_indices_from, np.tril_indices_from, np.triu_indices_from,
    np.result_type, np.can_cast, np.common_type, np.min_scalar_type,
    np.array2string, np.array_str, np.array_repr,
}  # fmt: skip


def _query(function: Function) -> Function:
    if isinstance(function, np.ufunc):  # its keywords and `out` never arrive here
        return lambda *inputs: function(*map(values_of, inputs))
    return functools.partial(on_values, function)


FUNCTIONS.update({function: _query(function) for function in QUERIES})
# These need no values, so asking does not interrupt the filling of a tensor.
FUNCTIONS[np.shape], FUNCTIONS[np.ndim] = (lambda a: a.shape), (lambda a: a.ndim)
FUNCTIONS[np.size] = lambda a, axis=None: np.size(outline_of(a), axis)
