"""What the careful sweep asks about a node: which elements feed which, and where the poles are.

An operation's traits answer where it has them. Otherwise its own forward and rules do, run on
trial values, so that users' primitives are covered as well.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..graph import Array, Node
from ..mutation.drafts import has_values
from ..standin import all_examples, anywhere
from ..sweep import apply_rules, dense, fit

Wanted = Container[Node | None]
_SMALL = 2.0**-10


class Probes:
    """The answers for one graph. Each list has an entry for each input, None if not wanted."""

    def __init__(self, order: Sequence[Node]) -> None:
        # The elements that are zero and stay so when the tracked inputs move a little.
        self.zeros: dict[Node | None, Array] = {}
        for node in reversed(order):
            if node.inputs and anywhere(zero := self._lasting_zeros(node)):
                self.zeros[node] = zero

    def _lasting_zeros(self, node: Any) -> Array:
        if node.op.indexes and len(node.inputs) == 1:
            zero = self.zeros.get(node.parents[0])
            return np.False_ if zero is None else node.op.forward(zero, **node.settings)
        pairs = list(zip(node.inputs, node.parents, strict=True))
        if not has_values(node.out) or not anywhere(zero := node.out == 0):
            return np.False_
        if not node.op.selects:  # with no zero to cause it, it is an underflow or will not last
            causes = (self.zeros.get(parent, False) if parent else x == 0 for x, parent in pairs)
            has_cause: Array = sum(map(np.any, causes)) > 0
            if not anywhere(zero := has_cause & zero):
                return np.False_
        # A tracked infinity may be a pole, which is finite right beside this point.
        finite = [(np.where(np.isinf(x), np.sign(x), x) if p else x, p) for x, p in pairs]
        for step in (_SMALL, -_SMALL):
            moved = [
                np.where(self.zeros.get(parent, False), 0, _nudged(x, step, k)) if parent else x
                for k, (x, parent) in enumerate(finite)
            ]
            zero = zero & (_forward(node, moved) == 0)
        return zero

    def roots_of_zero(self, node: Any) -> Array:
        """Where the node is a square root of a zero that does not last."""
        if node.op.square_root is None:
            return np.False_
        lasting = self.zeros.get(node.parents[0], np.False_)
        return node.op.square_root(*node.inputs) & (node.out == 0) & ~lasting

    def sources(self, node: Node, mask: Array, wanted: Wanted) -> list[Array]:
        """The elements that feed the output's `mask`, with broadcasting not yet undone."""
        marks = self._feeders(node, mask, wanted)
        if node not in self.zeros:
            return marks
        live = self._feeders(node, mask & ~self.zeros[node], wanted)
        return [  # a lasting zero depends only on the zeros that make it so
            mark if mark is None else alive | (mark & self.zeros.get(parent, False))
            for mark, alive, parent in zip(marks, live, node.parents, strict=True)
        ]

    def _feeders(self, node: Any, mask: Array, wanted: Wanted) -> list[Array]:
        op, out, inputs = node.op, node.out, node.inputs
        if op.elementwise and not (op.selects or op.product):
            return [mask if parent in wanted else None for parent in node.parents]
        if not (op.selects or op.product):
            return _feeders_by_trial(node, mask, wanted)
        if op.product:
            inputs = [
                np.ones(x.shape) * ~self.zeros.get(parent, np.False_)
                if parent
                else np.where(x != 0, 1.0, 0.0)
                for x, parent in zip(inputs, node.parents, strict=True)
            ]
        shares = _shares(node, mask.astype(out.dtype), out, inputs, mask, wanted)
        return [None if share is None else share != 0 for share in shares]

    def absorb(
        self, node: Any, g: Array, out: Array, inputs: Array, used: Array, wanted: Wanted
    ) -> Iterator[tuple[int, Array, Array, Array]]:
        """Each wanted input's position, gradient with 0 for 0 × infinity, sources and poles."""
        if node.op.elementwise:
            sources = self.sources(node, used, wanted)
            found = _absorb_elementwise(node, g, out, inputs, used, wanted)
        else:
            overflowed = _overflowed(node)
            used = used & ~(overflowed & (g == 0))
            sources = self.sources(node, used, wanted)
            found = _absorb_general(node, g, out, inputs, used, wanted, sources)
            if anywhere(singular := used & np.isinf(node.out) & ~overflowed):
                behind = self.sources(node, singular, wanted)
                found = [f and (f[0], f[1] | b) for f, b in zip(found, behind, strict=True)]
        for position, pair in enumerate(found):
            if pair is not None:
                yield position, pair[0], sources[position], pair[1]


def _is_float(x: ArrayLike) -> bool:
    return hasattr(x, "dtype") and x.dtype.kind in "fc"


def _uneven(like: Array, salt: int = 0) -> Array:
    """Numbers from 1 to 2 with no pattern: no sum of them cancels, and no matrix is singular."""
    count = np.arange(1.0, like.size + 1).reshape(like.shape)
    return (1.5 + np.cos(count * count + salt) / 2).astype(like.dtype)


def _nudged(x: Array, step: float, salt: int) -> Array:
    """`x` moved by a fraction `step` of itself, and off zero."""
    steps = np.where(x == 0, _SMALL if step > 0 else -_SMALL, step * np.abs(x))
    return np.where(np.isfinite(x), x + steps * _uneven(x, salt), x)


def _forward(node: Any, inputs: Array) -> Array:
    """The node's output on other inputs; NaN if they are outside its domain."""
    try:
        return node.op.forward(*inputs, **node.settings)
    except (ValueError, ArithmeticError):
        if any(all_examples(x) is not x for x in inputs):
            raise  # only some of vmap's examples may be at fault, so they go one by one
        return np.full(node.out.shape, np.nan, node.out.dtype)


def _overflowed(node: Node) -> Array:
    """The infinite outputs that are still infinite close by. The others are poles."""
    infinite = np.isinf(node.out)
    for sign in (1, -1) if anywhere(infinite) else ():
        moved = [
            _nudged(x, sign * 16 * float(np.finfo(x.dtype).eps), k) if _is_float(x) else x
            for k, x in enumerate(node.inputs)
        ]
        infinite = infinite & ~np.isfinite(_forward(node, moved))
    return infinite


def _shares(
    node: Any, g: Array, out: Array, inputs: Array, used: Array, wanted: Wanted
) -> list[Array]:
    """The rules on trial values."""
    if node.op.takes_used:
        node = replace(node, settings={**node.settings, "used": used})
    return [dense(share) for share in apply_rules(node, g, out, inputs, wanted)]


def _replaced(inputs: Array, places: Array, size: float) -> list[Array]:
    """`inputs` with harmless numbers of about `size` at `places`."""
    return [
        x if where is None or not anywhere(where) else np.where(where, size * _uneven(x), x)
        for x, where in zip(inputs, places, strict=True)
    ]


def _finite(node: Any, out: Array, inputs: Array, size: float = 0.4) -> tuple[Array, list[Array]]:
    """The output and inputs, with harmless numbers for each NaN and infinity."""
    if node.op.selects:  # a selection only compares values
        return out, inputs
    arrays = [out, *inputs]
    out, *inputs = _replaced(
        arrays, [~np.isfinite(x) if _is_float(x) else None for x in arrays], size
    )
    return out, inputs


def _in_shape(node: Node, marks: Sequence[Array]) -> list[Array]:
    """Masks with broadcasting undone."""
    return [
        mark if mark is None else fit(mark.astype(x.dtype), x, node) != 0
        for mark, x in zip(marks, node.inputs, strict=True)
    ]


def _feeders_by_trial(node: Node, mask: Array, wanted: Wanted) -> list[Array]:
    """A NaN in `g` reaches every element that feeds it, even through a slope of zero."""

    def reached(probe: float, out: Array, inputs: Array) -> list[Array]:
        g = np.where(mask, probe, 0).astype(out.dtype)
        shares = _shares(node, g, *_finite(node, out, inputs), mask, wanted)
        return _in_shape(node, [s if s is None else ~np.isfinite(s) for s in shares])

    marks = reached(np.nan, node.out, node.inputs)
    # At a pole the rule gives NaN whatever `g` is. Step off the poles to see which are used.
    poles = reached(0, node.out, node.inputs)
    for size in (0.4, 2.0) if any(anywhere(pole) for pole in poles if pole is not None) else ():
        moved = _replaced(node.inputs, poles, size)
        there = reached(np.nan, _forward(node, moved), moved)
        idle: list[Array] = [p if p is None else p & ~t for p, t in zip(poles, there, strict=True)]
        same = np.all(~mask | (_forward(node, _replaced(node.inputs, idle, size)) == node.out))
        marks = [m if m is None else m & ~(i & same) for m, i in zip(marks, idle, strict=True)]
    return marks


def _absorb_elementwise(
    node: Node, g: Array, out: Array, inputs: Array, used: Array, wanted: Wanted
) -> list[Any]:
    finite, infinite, singular = np.True_, np.False_, ~_overflowed(node)
    for x in node.inputs:
        finite, infinite = finite & np.isfinite(x), infinite | np.isinf(x)
        singular = singular | (x == 0)
    saturated = infinite & np.isfinite(node.out)
    slopes = _shares(node, np.ones_like(node.out), node.out, node.inputs, used, wanted)
    found: list[Any] = []
    for share, slope in zip(_shares(node, g, out, inputs, used, wanted), slopes, strict=True):
        if share is None:
            found.append(None)
            continue
        pole = finite & singular & ~np.isfinite(slope)
        flat = (slope == 0) | (saturated & np.isnan(slope))
        found.append((np.where(np.isnan(share) & (flat | (g == 0) & ~pole), 0, share), pole))
    return found


def _absorb_general(
    node: Node, g: Array, out: Array, inputs: Array, used: Array, wanted: Wanted, sources: Array
) -> list[Any]:
    """A gradient stands if no NaN or infinity weighs in on it: if stand-ins do not change it."""
    finite_g = np.where(np.isfinite(g), g, 0)

    def with_stand_ins(g: Array, inputs: Array, size: float = 0.4) -> list[Array]:
        return _shares(node, g, *_finite(node, out, inputs, size), used, wanted)

    shares, cleans = _shares(node, g, out, inputs, used, wanted), with_stand_ins(finite_g, inputs)
    idle = [  # unused poles would spoil the gradient of an input that all elements share
        bad if bad is None else bad & ~source
        for bad, source in zip(
            _in_shape(node, [c if c is None else ~np.isfinite(c) for c in cleans]),
            _in_shape(node, sources),
            strict=True,
        )
    ]
    if any(anywhere(places) for places in idle if places is not None):
        inputs = _replaced(inputs, idle, np.nan)
        cleans = with_stand_ins(finite_g, inputs)
    others = with_stand_ins(finite_g, inputs, 0.3)
    from_infinite_g = with_stand_ins(np.where(np.isfinite(g), 0, _uneven(g)), inputs)
    return [
        None
        if share is None
        else (np.where((clean != other) | (reached != 0), share, clean), ~np.isfinite(clean))
        for share, clean, other, reached in zip(
            shares, cleans, others, from_infinite_g, strict=True
        )
    ]
