"""Reading a formula for one entry off a recorded graph.

Nothing here knows a derivative, or what an operation such as reshape or matmul does with its
entries: it asks the operation's own rules which entries of the inputs one entry of the output uses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..core.graph import Array, Node
from ..core.sweep import apply_rules, dense, fit
from ..core.table import built_in_name
from ..transforms.derivatives import ARGUMENT
from . import expressions as ex
from .expressions import Expression
from .reading import Index, entries, one_hot

MAX_SUMMANDS = 4
MAX_STEPS = 200

_ARITHMETIC: dict[str, Callable[..., Expression]] = {
    "add": ex.total,
    "subtract": lambda a, b: ex.total(a, ex.negative(b)),
    "multiply": ex.product,
    "divide": lambda a, b: ex.product(a, ex.reciprocal(b)),
    "negative": ex.negative,
    "reciprocal": ex.reciprocal,
    "power": ex.power,
    "square": lambda a: ex.power(a, ex.number(2)),
    **dict.fromkeys(("positive", "astype", "copy"), lambda a: a),
}


class NoFormula(Exception):
    """This entry has no short formula."""


def is_linear(node: Node) -> bool:
    """Whether `node` only moves, adds up or multiplies out its inputs' entries."""
    op: Any = node.op
    if op.elementwise:
        return built_in_name(op) == "where"
    return op.selects or op.product


def broadcast_source(x: Array, index: Index) -> Index:
    """The entry of `x` that broadcasting brings to `index`."""
    shape = np.shape(x)
    return tuple(i % n for i, n in zip(index[len(index) - len(shape) :], shape, strict=True))


class EntryReader:
    """Expands entries into formulas. A subclass says where to stop."""

    def __init__(self) -> None:
        self.steps_left = MAX_STEPS

    def known(self, node: Node, index: Index) -> Expression | None:
        """The formula for an entry that is not to be expanded."""
        raise NotImplementedError

    def constant(self, node: Node, position: int, index: Index) -> Expression:
        """The formula for an entry of an input that has no parent."""
        raise NotImplementedError

    def opaque(self, node: Node, index: Index) -> Expression:
        """The formula for an entry of an operation that cannot be expanded."""
        raise NoFormula

    def support(self, node: Node, position: int) -> Array:
        """1 where an input may be other than zero."""
        return np.ones(np.shape(node.inputs[position]))

    def entry(self, node: Node, index: Index) -> Expression:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise NoFormula
        return self.known(node, index) or self.expand(node, index)

    def expand(self, node: Node, index: Index) -> Expression:
        op: Any = node.op
        if is_linear(node):
            summands = self._products(node, index) if op.product else self._selected(node, index)
            terms: list[Expression] = []
            for weight, sources in summands:
                if len(terms) == MAX_SUMMANDS:
                    raise NoFormula
                factors = (self._operand(node, position, at) for position, at in sources)
                terms.append(ex.product(ex.number(weight), *factors))
            return ex.total(*terms)
        if op is ARGUMENT:
            return self._operand(node, 0, index)
        arithmetic = _ARITHMETIC.get(built_in_name(op))
        if not op.elementwise or (node.settings and not arithmetic):
            return self.opaque(node, index)
        parts = [
            self._operand(node, position, broadcast_source(x, index))
            for position, x in enumerate(node.inputs)
        ]
        return arithmetic(*parts) if arithmetic else ex.call(op.name, parts, node.out[index])

    def _operand(self, node: Node, position: int, index: Index) -> Expression:
        parent = node.parents[position]
        return self.entry(parent, index) if parent else self.constant(node, position, index)

    def _selected(self, node: Node, index: Index) -> Iterator[tuple[float, list[Any]]]:
        inputs = [np.asarray(x) for x in node.inputs]
        for position, weights in enumerate(_weights(node, index, inputs)):
            for at in _few(weights * self.support(node, position)):
                yield weights[at], [(position, at)]

    def _products(self, node: Node, index: Index) -> Iterator[tuple[float, list[Any]]]:
        """Pick an entry of each input in turn, among those that meet the entries picked so far."""

        def pick(inputs: list[Array], picked: list[Any]) -> Iterator[tuple[float, list[Any]]]:
            position = len(picked)
            weights = _weights(node, index, inputs)[position]
            for at in _few(weights * inputs[position]):
                if position == len(inputs) - 1:
                    yield weights[at], [*picked, (position, at)]
                else:
                    narrowed = [*inputs[:position], one_hot(weights, at), *inputs[position + 1 :]]
                    yield from pick(narrowed, [*picked, (position, at)])

        return pick([self.support(node, position) for position in range(len(node.inputs))], [])


def _few(weights: Array) -> list[Index]:
    if np.count_nonzero(weights) > MAX_SUMMANDS:
        raise NoFormula
    return entries(weights)


def _weights(node: Node, index: Index, inputs: Sequence[Array]) -> list[Array]:
    """How much each entry of each input, constants included, counts in the output's `index`."""
    op: Any = node.op
    if op.joint is None and (len(op.rules) < len(inputs) or None in op.rules):
        raise NoFormula
    g = one_hot(node.out, index)
    shares = apply_rules(node, g, node.out, inputs, {None, *node.parents})
    likes = [np.broadcast_to(0.0, np.shape(x)) for x in inputs]
    return [
        like if share is None else fit(np.asarray(dense(share)), like, node)
        for share, like in zip(shares, likes, strict=True)
    ]
