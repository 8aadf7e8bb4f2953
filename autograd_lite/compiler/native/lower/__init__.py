"""The native form of each NumPy call that has one. Anything else raises NoNativeForm."""

import functools
import inspect
import operator
from collections.abc import Callable

import numpy as np

from ....core.mutation.indexing import added_at, assigned
from ....core.standin import meaning_of
from ...program import EXPECT, EXPECT_FINITE, Value, cast
from ..ir import BOOL, INDEX, Access
from . import arithmetic, linalg, moves, products
from .operands import Lowering, NoNativeForm, dtype_of, is_supported, require
from .views import is_view, sliced, view

__all__ = ["Lowering", "NoNativeForm", "dtype_of", "is_supported", "is_view", "lower", "require"]

_REDUCTIONS = {"add", "multiply", "maximum", "minimum", "logical_and", "logical_or"}
_FORMS: dict[object, Callable[..., Access | tuple[Access, ...]]] = {
    np.where: arithmetic.where,
    np.clip: arithmetic.clip,
    cast: arithmetic.astype,
    np.mean: arithmetic.mean,
    np.count_nonzero: arithmetic.count_nonzero,
    np.matmul: products.matmul,
    np.tensordot: products.tensordot,
    np.einsum: products.einsum,
    np.linalg.solve: linalg.solve,
    np.linalg.inv: linalg.inv,
    np.linalg.det: linalg.det,
    np.linalg.slogdet: linalg.slogdet,
    np.linalg.cholesky: linalg.cholesky,
    "cofactors": linalg.cofactors,
    np.copy: moves.copy,
    np.reshape: moves.reshape,
    np.ravel: moves.reshape,
    operator.getitem: moves.gather,
    assigned: moves.update,
    added_at: moves.update,
    np.concatenate: moves.join,
    np.stack: moves.join,
    np.tril: moves.triangle,
    np.triu: moves.triangle,
    np.pad: moves.pad,
}
_signature = functools.cache(inspect.signature)


def lower(lowering: Lowering, call: Value) -> Access | tuple[Access, ...] | None:
    """Add the call's nodes to the graph. A check has no result, and some calls have several."""
    function, args, settings, graph = call.numpy_function, call.args, call.settings, lowering.graph
    for x in call.operands():
        require(x.size and (is_supported(x.dtype) or x.kind in (int, float, bool)))
    if function == EXPECT:
        seen = lowering.array(args[0], BOOL if type(args[1]) is bool else INDEX)
        graph.check(graph.map("equal", seen, args[1]))
        return None
    if function == EXPECT_FINITE:
        graph.check(graph.map("isfinite", lowering.array(args[0]), dtype=BOOL))
        return None
    require(call.size and (is_supported(call.dtype) or function is np.linalg.slogdet))
    if is_view(call) and function is operator.getitem:
        return sliced(lowering.array(args[0]), args[1])
    if is_view(call):
        return view(lowering.array(args[0]), lambda x: call.function(x, *args[1:], **settings))
    if through := meaning_of(function).get("adds_through"):
        return moves.add_through(lowering, call, lambda zeros: through(zeros, *args, **settings))
    if isinstance(function, np.ufunc) and function is not np.matmul:
        require(not settings and function.nout == 1)
        return arithmetic.ufunc(lowering, call)

    form = _FORMS.get(meaning_of(function).get("computes", function))
    if function is np.dot and all(len(getattr(x, "shape", ())) <= 2 for x in args):
        form = products.matmul
    elif isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        require(function.__name__ == "reduce" and ufunc.__name__ in _REDUCTIONS)
        form, args = arithmetic.reduce, (ufunc.__name__, *args)
        settings = {"axis": 0, **settings}
    if form is None:
        raise NoNativeForm
    try:  # a form takes only the arguments that it honours
        _signature(form).bind(lowering, call, *args, **settings)
    except TypeError:
        raise NoNativeForm from None
    return form(lowering, call, *args, **settings)
