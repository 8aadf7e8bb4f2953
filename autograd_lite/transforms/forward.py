"""Forward mode: tangents go from the inputs to the result, and no derivative is written twice.

An elementwise rule multiplies by a slope, so it serves in both directions. A linear operation is
its own derivative, and a product is linear in each factor. Any other rule is linear in `g`, and
sweeping back through the rule itself turns it round.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Sequence

import numpy as np

from ..core.arrays import all_finite
from ..core.careful.edges import as_recorded
from ..core.careful.sums import wide
from ..core.complexes import projected
from ..core.graph import Array, Function, Node, T
from ..core.mutation.drafts import has_values
from ..core.mutation.indexing import read, updated
from ..core.record import recorded
from ..core.sweep import apply_rules, dense, fit
from ..core.tensor import Tensor, values_of
from ..core.trees import Tree, rebuild
from ..ops.composites import cast
from .derivatives import Run, as_constants, joined, matching


def push(
    order: Sequence[Node],
    tangents: dict[Node, Array],
    keep: Collection[Node | None],
    lift: Function = as_recorded,
) -> dict[Node, Array]:
    """The tangents of the nodes in `keep`, given the `tangents` of some that they come from.

    As for `sweep`, `order` has the newest node first. A node that no tangent reaches gets none.
    `lift(node)` gives its output and inputs: `as_tensors`, if the result is to be differentiated.
    Zero times infinity is NaN here; only the reverse sweep knows the conventions.
    """
    last_user: dict[Node | None, Node | None] = dict.fromkeys(keep)
    for node in order:
        for parent in node.parents if node in last_user else ():
            last_user.setdefault(parent, node)
    found: dict[Node | None, Array] = {**tangents}  # type: ignore[dict-item]
    with np.errstate(all="ignore"):
        for node in reversed(order):
            given = [found.get(parent) for parent in node.parents]
            if node in last_user and node not in found and any(t is not None for t in given):
                found[node] = _tangent(node, given, lift)
                for parent in node.parents:
                    if last_user[parent] is node:
                        found.pop(parent, None)
    return {node: found[node] for node in keep if node and found.get(node) is not None}


def _tangent(node: Node, tangents: Sequence[Array], lift: Function) -> Array:
    op, settings, (out, inputs) = node.op, node.settings, lift(node)
    assert op is not None
    given = [(k, t) for k, t in enumerate(tangents) if t is not None]
    if op.push is not None:
        terms = [op.push(tangents, out, *inputs, **settings)]
    elif op.elementwise:
        terms = [op.rules[k](t, out, *inputs, **settings) for k, t in given]
    elif op.linear:
        terms = [_linear(node, tangents)]
    elif op.product or op.affine:
        run, count = recorded(op), len(inputs) - op.affine
        inputs = [*inputs[:count], *[0.0] * op.affine]
        terms = [
            run(*inputs[:k], t, *inputs[k + 1 :], **settings) if k < count else t for k, t in given
        ]
    else:
        terms = [_transposed(node, given, as_constants if lift is as_recorded else lift)]
    if not (terms := [term for term in terms if term is not None]):
        return None
    total = projected(functools.reduce(operator.add, terms), wide(out.dtype))
    return total if total.shape == out.shape else np.broadcast_to(total, out.shape)


def _linear(node: Node, tangents: Sequence[Array]) -> Array:
    assert node.op is not None
    run, dtype = recorded(node.op), wide(node.out.dtype)
    pairs = zip(tangents, node.inputs, strict=True)
    tangents = [np.zeros(np.shape(x), dtype) if t is None else t for t, x in pairs]
    if has_values(node.inputs[-1]):
        return run(*tangents, **node.settings)
    # An array that was filled in place has its tangent filled in place too.
    if len(tangents) == 1:
        return read(*tangents, **node.settings).copy()
    return updated(run, tangents[0], tangents[1], node.settings["index"], own=True)


def _transposed(node: Node, given: Sequence[tuple[int, Array]], lift: Function) -> Array:
    wanted = {node.parents[k] for k, _ in given}
    tangents: list[Array] = []

    def shares(g: Tensor) -> list[Array]:
        out, inputs = lift(node)
        found = apply_rules(node, g, out, inputs, wanted)
        tangents.extend(t for k, t in given if found[k] is not None)
        pairs = ((found[k], node.inputs[k]) for k, _ in given)
        return [fit(dense(share), x, node) for share, x in pairs if share is not None] or [0.0]

    rule = Run(shares, _any_point(node.out.shape, wide(node.out.dtype)))
    return rule.pull(joined(tangents), careful=False)[0] if tangents else None


def _any_point(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    """A linear function has one slope everywhere. At zero, a rule would skip its checks."""
    return 2 + np.cos(np.arange(np.prod(shape, dtype=int)).astype(dtype)).reshape(shape)


def pushed(run: Run, direction: Sequence[Array]) -> list[Array]:
    """The tangent of each of `run`'s results, given one or None for each of its variables."""
    pairs = zip(run.variables, direction, strict=True)
    tangents = {node: cast(t, wide(node.out.dtype)) for node, t in pairs if t is not None}
    lift = run.lift_for(*direction) or as_recorded
    if lift is as_recorded:
        tangents = {node: values_of(t) for node, t in tangents.items()}
    found = push(run.order, tangents, run.results, lift)
    return [
        found[node] if node in found else np.zeros(part.shape, run.flat.dtype)
        for node, part in zip(run.results, run.parts, strict=True)
    ]


def jvp(f: Function, x: T, v: T) -> tuple[Tree, Tree]:
    """`f(x)`, and its derivative in the direction `v`."""
    run = Run(f, x)
    direction = matching(run.x, [node.out for node in run.variables], v, "input")
    try:
        tangents = pushed(run, direction)
    except ValueError:  # as for vectors that only complete a basis, which may yet go unused
        tangents = None
    if tangents is None or not all(all_finite(values_of(t)) for t in tangents):
        # The pullback knows the conventions. It is linear, so its own pullback is the Jacobian.
        point = [_any_point(part.shape, run.flat.dtype) for part in run.parts]
        transpose = Run(lambda g: run.pull(joined(g).astype(run.flat.dtype)), point)
        transpose.nested = run.nested
        tangents = transpose.pull(joined(direction).astype(transpose.flat.dtype))
    dtypes = (
        x.dtype if x.dtype.kind in "fc" else t.dtype
        for x, t in zip(run.parts, tangents, strict=True)
    )
    return run.value(), rebuild(run.output, map(run.result, map(projected, tangents, dtypes)))
