"""The native form of each NumPy call that has one. Anything else raises NoNativeForm."""

import functools
import inspect
import operator

import numpy as np

from ....core.mutation.indexing import added_at, assigned
from ....core.standin import meaning_of
from ...program import EXPECT, EXPECT_FINITE, Value, cast, values_in
from ..ir import BOOL, CHECK, INDEX
from . import arithmetic, indexing, linalg, moves, numbers, products
from .formulas import spelled_out
from .operands import Form, Lowering, NoNativeForm, Result, dtype_of, is_supported, require
from .views import is_view, sliced, view

__all__ = ["Lowering", "NoNativeForm", "dtype_of", "is_supported", "is_view", "lower", "require"]

_REDUCTIONS = {"add", "multiply", "maximum", "minimum", "logical_and", "logical_or"}
_FORMS: dict[object, Form] = {
    **numbers.FORMS,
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
    operator.getitem: indexing.gather,
    assigned: indexing.update,
    added_at: indexing.update,
    np.concatenate: moves.join,
    np.stack: moves.join,
    np.pad: moves.pad,
}
_signature = functools.cache(inspect.signature)


def lower(lowering: Lowering, call: Value, within: tuple[object, ...] = ()) -> Result:
    """Add the call's nodes to the graph. `within` has the functions whose formulas led to it."""
    nodes, shared, function = lowering.graph.nodes, lowering.shared, call.numpy_function
    node_count, shared_count = len(nodes), len(shared)
    for x in call.operands():
        require(is_supported(x.dtype) or x.kind in (int, float, bool))
    for by_formula in (False, True):
        try:
            if not by_formula:
                return _directly(lowering, call)
            require(function not in within)
            return spelled_out(lowering, call, lambda x: lower(lowering, x, (*within, function)))
        except NoNativeForm:  # nothing may be left that could fail a run, or be taken as checked
            nodes[node_count:] = [x for x in nodes[node_count:] if x.kind != CHECK]
            while len(shared) > shared_count:
                shared.popitem()
    raise NoNativeForm


def _with_nothing(lowering: Lowering, call: Value) -> Result:
    """A call with an empty operand or result, as at the ends of a loop over a triangle."""
    function, graph = call.numpy_function, lowering.graph
    if call.is_write:
        if any(x.size for x in values_in(call.settings["index"])):  # its next values may pick more
            require(call.size)
            return indexing.update(lowering, call, *call.args, **call.settings)
        return lowering.array(call.args[1])
    if function is operator.getitem and all(x.size for x in call.operands()) and not is_view(call):
        return indexing.gather(lowering, call, *call.args)
    is_sum = function in (np.matmul, np.dot, np.add.reduce) and "initial" not in call.settings
    is_empty = not call.size and (is_view(call) or not all(x.size for x in call.operands()))
    require(is_empty or (is_sum and len(call.args) < 4))
    return graph.literal(0, call.dtype).broadcast(call.shape)


def _directly(lowering: Lowering, call: Value) -> Result:
    function, args, settings, graph = call.numpy_function, call.args, call.settings, lowering.graph
    require(function not in (EXPECT, EXPECT_FINITE) or args[0].size)
    if function == EXPECT:
        seen = lowering.array(args[0], BOOL if type(args[1]) is bool else INDEX)
        graph.check(graph.map("equal", seen, args[1]))
        return None
    if function == EXPECT_FINITE:
        graph.check(graph.map("isfinite", lowering.array(args[0]), dtype=BOOL))
        return None
    require(is_supported(dtype_of(call)) or (function is np.linalg.slogdet and args[0].size))
    if not call.size or not (function is np.concatenate or all(x.size for x in call.operands())):
        return _with_nothing(lowering, call)
    if is_view(call) and function is operator.getitem:
        return sliced(lowering.array(args[0]), args[1])
    if is_view(call):
        return view(lowering.array(args[0]), lambda x: call.function(x, *args[1:], **settings))
    if through := meaning_of(function).get("adds_through"):
        return moves.add_through(lowering, call, lambda zeros: through(zeros, *args, **settings))

    form = _FORMS.get(meaning_of(function).get("computes", function))
    if function is np.dot and all(len(getattr(x, "shape", ())) in (1, 2) for x in args):
        form = products.matmul
    elif isinstance(function, np.ufunc) and form is None:
        require(not settings and function.nout == 1 and not function.signature)
        return arithmetic.ufunc(lowering, call)
    elif isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        require(function.__name__ == "reduce" and ufunc.__name__ in _REDUCTIONS)
        form, args = arithmetic.reduce, (ufunc.__name__, *args)
        settings = {"axis": 0, **settings} if len(args) < 3 else settings
    if form is None:
        raise NoNativeForm
    try:  # a form takes only the arguments that it honours
        _signature(form).bind(lowering, call, *args, **settings)
    except TypeError:
        raise NoNativeForm from None
    return form(lowering, call, *args, **settings)
