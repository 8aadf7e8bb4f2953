"""Reading a formula for one entry off a recorded graph.

Nothing here knows a derivative, or what an operation such as reshape or einsum does with its
entries: it asks the operation's own rules which entries of the inputs one entry of the output uses.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..core.graph import Array, Node
from ..core.sweep import apply_rules, dense, fit
from . import expressions as ex
from .expressions import Expression
from .naming import op_of
from .reading import Index, one_hot

MAX_SUMMANDS = 4
MAX_ENTRIES = 200  # that are looked at for one formula
Factors = list[tuple[int, Index]]  # each as the position of an input, and an entry of it

# By an operation's symbol and its number of inputs.
_ARITHMETIC: dict[tuple[str, int], Callable[..., Expression]] = {
    ("+", 2): ex.total,
    ("−", 2): lambda a, b: ex.total(a, ex.negative(b)),
    ("*", 2): ex.product,
    ("/", 2): lambda a, b: ex.product(a, ex.reciprocal(b)),
    ("**", 2): ex.power,
    ("−", 1): ex.negative,
    ("1/", 1): ex.reciprocal,
    ("**2", 1): lambda a: ex.power(a, ex.number(2)),
}


class NoFormula(Exception):
    """This entry has no short formula."""


def combines_entries(node: Node) -> bool:
    """Whether `node` picks, moves, adds up or multiplies out entries, as where, sum and @ do."""
    op = op_of(node)
    return op.selects and op.linear if op.elementwise else op.selects or op.product


def broadcast_source(x: Array, index: Index) -> Index:
    """The entry of `x` that broadcasting brings to `index`."""
    shape = np.shape(x)
    return tuple(i % n for i, n in zip(index[len(index) - len(shape) :], shape, strict=True))


class EntryReader:
    """Expands entries into formulas. A subclass says where to stop."""

    entries_left = MAX_ENTRIES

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

    def few(self, node: Node, sizes: Array) -> list[Index]:
        """The entries to write terms for, of those whose terms have these sizes."""
        if np.count_nonzero(sizes) > MAX_SUMMANDS:
            raise NoFormula
        return [tuple(index) for index in np.argwhere(sizes).tolist()]

    def entry(self, node: Node, index: Index) -> Expression:
        self.entries_left -= 1
        if self.entries_left < 0:
            raise NoFormula
        return self.known(node, index) or self.expand(node, index)

    def expand(self, node: Node, index: Index) -> Expression:
        op = op_of(node)
        if combines_entries(node):
            summands = self.products(node, index) if op.product else self._selected(node, index)
            return self.added_up(node, summands)
        if op.rearranges:  # and is elementwise, so it is a copy
            return self.operand(node, 0, index)
        arithmetic = _ARITHMETIC.get((op.symbol, len(node.inputs)))
        if not op.elementwise or node.settings:
            return self.opaque(node, index)
        sources = enumerate(broadcast_source(x, index) for x in node.inputs)
        parts = [self.operand(node, position, at) for position, at in sources]
        return arithmetic(*parts) if arithmetic else ex.call(op.name, parts, node.out[index])

    def added_up(self, node: Node, summands: Iterator[tuple[float, Factors]]) -> Expression:
        terms: list[Expression] = []
        for weight, sources in summands:
            if len(terms) == MAX_SUMMANDS:
                raise NoFormula
            factors = (self.operand(node, position, at) for position, at in sources)
            terms.append(ex.product(ex.number(weight), *factors))
        return ex.total(*terms)

    def operand(self, node: Node, position: int, index: Index) -> Expression:
        parent = node.parents[position]
        return self.entry(parent, index) if parent else self.constant(node, position, index)

    def _selected(self, node: Node, index: Index) -> Iterator[tuple[float, Factors]]:
        inputs = [np.asarray(x) for x in node.inputs]
        for position, weights in enumerate(_weights(node, index, inputs, set(node.parents))):
            for at in self.few(node, weights * self.support(node, position)):
                yield weights[at], [(position, at)]

    def products(self, node: Node, index: Index) -> Iterator[tuple[float, Factors]]:
        """Pick an entry of each input in turn, among those that meet the entries picked so far."""

        def pick(inputs: list[Array], picked: Factors) -> Iterator[tuple[float, Factors]]:
            position = len(picked)
            weights = _weights(node, index, inputs, {node.parents[position]})[position]
            for at in self.few(node, weights * inputs[position]):
                if position == len(inputs) - 1 - op_of(node).affine:
                    yield weights[at], [*picked, (position, at)]
                else:
                    narrowed = [*inputs[:position], one_hot(weights, at), *inputs[position + 1 :]]
                    yield from pick(narrowed, [*picked, (position, at)])

        a, *others = inputs = [self.support(node, position) for position in range(len(node.inputs))]
        if "@" not in op_of(node).symbol or min(a.ndim, (b := others[0]).ndim) < 2 or not a.size:
            return pick(inputs, [])
        # To ask a matrix product's rules would take a whole product for each term.
        row, (*batch, _, j) = broadcast_source(a, index)[:-1], broadcast_source(b, index)
        terms = self.few(node, a[row] * b[*batch, :, j])
        return ((1, [(0, (*row, k)), (1, (*batch, k, j))]) for (k,) in terms)


def _weights(node: Node, index: Index, inputs: list[Array], of: set[Node | None]) -> list[Array]:
    """How much each entry counts in the output's `index`, for the inputs with the parents `of`."""
    op = op_of(node)
    if op.joint is None and (len(op.rules) < len(inputs) or None in op.rules):
        raise NoFormula
    shares = apply_rules(node, one_hot(node.out, index), node.out, inputs, of)
    likes = [np.broadcast_to(0.0, np.shape(x)) for x in inputs]
    pairs = zip(shares, likes, strict=True)
    return [like if x is None else fit(np.asarray(dense(x)), like, node) for x, like in pairs]
