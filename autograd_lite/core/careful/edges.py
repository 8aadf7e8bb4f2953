"""Where zero meets infinity or NaN: a slow sweep, run only if the quick one was not finite.

docs/conventions.md gives the table that this implements. One pass finds the elements that the
result uses. A second runs the rules with unused elements dropped and zeros absorbing. A third
follows every pole down to the inputs, since there zero and infinity may truly cancel.
What has to be known about each operation comes from probes.py.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from ..arrays import all_finite
from ..complexes import conj
from ..graph import Array, Function, Node, observer
from ..standin import anywhere
from ..sweep import apply_rules, sweep
from .probes import Probes
from .sums import narrowed

Marks = dict[tuple[Node, int], Array]  # for a node's input at a position, a mask of its elements


def as_recorded(node: Node) -> tuple[Array, Sequence[Array]]:
    return node.out, node.inputs


@np.errstate(all="ignore")
def gradients(
    order: Sequence[Node],
    seed: Array,
    keep: Container[Node],
    pull: Function | None = None,
    lift: Function = as_recorded,
    wide: bool = False,
) -> dict[Node, Array]:
    """`sweep`, right at the edges. `lift(node)` gives the output and inputs that `pull` uses.

    The sweep keeps the gradients of float16 in float32. With `wide` they may stay so.
    It also carries complex gradients as their conjugates, which end here; see complexes.py.
    """
    given, seed = seed, conj(seed)
    found = sweep(order, seed, keep, pull)
    for g in found.values():
        if g is not seed and not all_finite(g):
            if np.isfinite(seed).all() and np.isfinite(np.where(seed != 0, order[0].out, 0)).all():
                found = _mended(order, seed, found, lift)
            break
    for node, g in found.items():
        if g.dtype.kind == "c":
            found[node] = np.conj(g)
    observe = observer.get()
    if observe is not None or not wide:
        for node, g in found.items():
            x = node.tensor() if node.out is None else node.out
            found[node] = g if x is None else narrowed(g, x)
    if observe is not None:
        observe(order, given, found)
    return found


def used_elements(order: Sequence[Node], seed: Array) -> dict[Node, Array]:
    """For each node, the elements that no selection or constant zero drops on the way up."""
    order = [node for node in order if node.inputs is not None or node is order[0]]
    return _spread(order, Probes(order), seed != 0, set(order), {})


def _only_moves(node: Node) -> bool:
    """Whether the rules just copy and add entries of `g`, so that they need no care."""
    return node.op is not None and node.op.indexes


def _spread(
    order: Sequence[Node], probes: Probes, start: Array, keep: Container[Node], marked: Marks
) -> dict[Node, Array]:
    """The elements that feed `start`, a mask of the result, or feed a `marked` input of a node."""

    def pull(node: Node, g: Array, wanted: Container[Node | None]) -> Sequence[Array]:
        if _only_moves(node):
            return apply_rules(node, g, node.out, node.inputs, wanted)
        return [
            mask if mask is None else (mask | marked.get((node, position), False)).astype(g.dtype)
            for position, mask in enumerate(probes.sources(node, g != 0, wanted))
        ]

    seed = (np.zeros_like(order[0].out) + start).astype(order[0].out.dtype)
    return {node: count != 0 for node, count in sweep(order, seed, keep, pull).items()}


def _mended(
    order: Sequence[Node], seed: Array, plain: dict[Node, Array], lift: Function
) -> dict[Node, Array]:
    probes = Probes(order)
    start = (seed != 0) | getattr(seed, "requires_grad", False)  # a tracked zero is no constant
    used = _spread(order, probes, start, {n for n in order if not _only_moves(n)}, {})
    poles: Marks = {}
    kinks: Marks = {}  # square roots of zero that a zero gradient arrived at

    def pull(node: Node, g: Array, wanted: Container[Node | None]) -> Sequence[Array]:
        out, inputs = lift(node)
        if _only_moves(node):
            return apply_rules(node, g, out, inputs, wanted)
        root = probes.roots_of_zero(node)
        shares: list[Array] = [None] * len(inputs)
        for position, share, source, pole in probes.absorb(
            node, g, out, inputs, used[node], wanted
        ):
            shares[position] = np.where(source, share, 0)
            if anywhere(pole := source & pole & ~root):
                poles[node, position] = pole
            if lift is not as_recorded and root is not np.False_:
                kinks[node, position] = source & root & (g == 0)
        return shares

    mended = sweep(order, seed, plain, pull)
    at_pole = _spread(order, probes, False, plain, poles) if poles else {}
    at_kink = _spread(order, probes, False, plain, kinks) if kinks else {}
    for node, g in mended.items():
        # At a kink, such as sqrt(sum(d**2)) with d = 0, the slope is 0 but has no slope itself.
        # cbrt(x - x) adds nothing, and is infinitely steep, so a Hessian is NaN here, not 0.
        if node in at_kink:
            x = lift(node)[0]
            g = g + np.cbrt(np.where(at_kink[node], x - x.detach(), 0).real)
        undecided = at_pole.get(node, False) & ~np.isfinite(plain[node])
        mended[node] = np.where(undecided, plain[node], g)
    return mended
