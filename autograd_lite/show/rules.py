"""An operation's backward rule as a formula.

The rule is run on tensors that stand for `g`, the output and the inputs. What it does is then a
recorded graph like any other, and can be read. So no derivative is written down a second time.
"""

import contextlib
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.careful.edges import used_elements
from ..core.graph import Array, Node, history, recording, setting
from ..core.mutation.drafts import restore_values
from ..core.sweep import apply_rules, dense, fit, sweep
from ..core.tensor import node_of, values_of, wrap
from . import expressions as ex
from .entrywise import EntryReader, NoFormula, combines_entries
from .expressions import Expression
from .naming import CONSTANT, op_of
from .notation import printable
from .reading import Index, Reading, downstream, entry_at, one_hot, share_of

LONGEST_VALUE = 22  # characters; an unnamed value with a longer formula is called by its operation


class TracedRule:
    """The rule that takes `node`'s gradient `g`, or else ones, to its input at `position`."""

    def __init__(self, reading: Reading, node: Node, position: int, g: Array = None) -> None:
        self.reading, self.node = reading, node
        self.share = partial(share_of, node, position)  # the rule on plain arrays
        self.source = node.parents[position] or Node()
        self.g = Node(CONSTANT, np.ones_like(node.out)[()] if g is None else g)
        # The user's node that each of the rule's arguments stands for. An array of integers or
        # booleans cannot be tracked, so it has no node, and goes by its id.
        self.meaning: dict[Node | int | None, Node] = {}
        pairs = zip(node.inputs, reading.operands[node], strict=True)
        inputs = [self._argument(x, operand) for x, operand in pairs]
        g, out = wrap(self.g.out, self.g), self._argument(node.out, node)
        with setting(recording, True), np.errstate(all="ignore"):
            share = apply_rules(node, g, out, inputs, {self.source})[position]
            share = None if share is None else fit(dense(share), node.inputs[position], node)
        values_of(share)  # a buffer that the rule filled piece by piece gets its values now
        self.result = node_of(share) or Node()  # an empty node, if nothing was recorded
        self.order = history(self.result, self.g.serial)
        restore_values(self.order)
        self.after_g = downstream(self.order, [self.g])
        is_sealed = any(op_of(x).sealed for x in self.order)  # it runs only on plain arrays
        self.is_readable = self.result in self.after_g and not is_sealed

    def _argument(self, x: Array, meaning: Node | None) -> Array:
        if meaning is None:
            return x
        if x.dtype.kind not in "fc":
            self.meaning[id(x)] = meaning
            return wrap(x)
        node = Node(CONSTANT, x)
        self.meaning[node] = meaning
        return wrap(x, node)

    @np.errstate(all="ignore")
    def column(self, index: Index) -> tuple[Array, Array]:
        """Which entries of the output the input's entry takes part in, and with what slopes."""
        order = [node for node in self.order if node in self.after_g]
        seed = one_hot(self.result.out, index)
        nowhere = np.zeros(np.shape(self.g.out))
        slopes = sweep(order, seed[()], {self.g}).get(self.g, nowhere)
        return nowhere + used_elements(order, seed).get(self.g, False) > 0, slopes

    @np.errstate(all="ignore")
    def slope(self, out_index: Index, index: Index) -> Expression:
        """The formula for ∂out[out_index]/∂input[index]. Raises NoFormula."""
        if not self.is_readable:
            raise NoFormula
        return _SlopeReader(self, out_index).entry(self.result, index)


class _SlopeReader(EntryReader):
    """Reads a traced rule with 1 at one entry of `g`, and 0 at the others."""

    def __init__(self, rule: TracedRule, out_index: Index) -> None:
        self.rule, self.reading = rule, rule.reading
        self.reached: dict[Node | None, Array] = {rule.g: one_hot(rule.g.out, out_index)}
        for node in reversed(rule.order):
            if node in rule.after_g and node is not rule.g:
                self.reached[node] = self._reach(node)

    def _reach(self, node: Node) -> Array:
        """1 at the entries of `node` that the chosen entry of `g` can affect."""
        op = op_of(node)
        if combines_entries(node):
            filler = np.ones if op.product else np.zeros
            pairs = zip(node.parents, node.inputs, strict=True)
            inputs = [self.reached.get(parent, filler(np.shape(x))) for parent, x in pairs]
            marks = op.forward(*inputs, **node.settings)
        elif op.elementwise:
            marks = sum(self.reached.get(parent, 0) for parent in node.parents)
        else:
            raise NoFormula
        return np.broadcast_to(marks != 0, np.shape(node.out)).astype(float)

    def support(self, node: Node, position: int) -> Array:
        return self.reached.get(node.parents[position], super().support(node, position))

    def known(self, node: Node, index: Index) -> Expression | None:
        if node in self.reached and (node is self.rule.g or not self.reached[node][index]):
            return ex.number(self.reached[node][index])
        if node in self.rule.meaning:
            return value_formula(self.reading, self.rule.meaning[node], index)
        if not node.parents or node.serial < self.rule.g.serial:  # a tensor in the rule's closure
            raise NoFormula
        source = self.rule.meaning.get(node.parents[0])
        if op_of(node).symbol == "Σ" and source and _is_constant(source):
            return ex.number(node.out[index])  # so that a one-hot row's total is a plain 1
        return None

    def constant(self, node: Node, position: int, index: Index) -> Expression:
        x = node.inputs[position]
        if id(x) in self.rule.meaning:
            return value_formula(self.reading, self.rule.meaning[id(x)], index)
        # A mask, or an array worked out from the values, has lost the formula that made it.
        # It can be written only where it is added or moved, like the zeros around a gradient.
        op, is_mask = op_of(node), np.asarray(x).dtype.kind == "b"
        is_filler = not op.product if combines_entries(node) else is_mask and op.linear
        if (is_mask or np.ndim(x)) and not is_filler:
            raise NoFormula
        return ex.number(np.asarray(x)[index])

    def opaque(self, node: Node, index: Index) -> Expression:
        op = op_of(node)
        operands = [self.rule.meaning[x] for x in node.parents if x in self.rule.meaning]
        if len(operands) < len(node.parents) or (op.packs and node.memo):
            raise NoFormula
        value = self.reading.derived(op, operands, node.out, op.letter or op.name)
        value.settings = node.settings
        return plain_symbol(self.reading, value, index)


def _is_constant(node: Node) -> bool:
    return all(op_of(x) is CONSTANT for x in node.parents or [node])


class _ValueReader(EntryReader):
    """Reads the user's own graph, back to the tensors that have names."""

    def __init__(self, reading: Reading) -> None:
        self.reading, self.entries_left = reading, 24

    def known(self, node: Node, index: Index) -> Expression:
        if not self.reading.names.is_named(node):
            with contextlib.suppress(NoFormula):
                if len(str(formula := self.expand(node, index))) <= LONGEST_VALUE:
                    return formula
        return plain_symbol(self.reading, node, index)

    def constant(self, node: Node, position: int, index: Index) -> Expression:
        operand = self.reading.operands[node][position]
        if operand is None:
            return ex.number(node.inputs[position])
        return plain_symbol(self.reading, operand, index)


def plain_symbol(reading: Reading, node: Node, index: Index) -> Expression:
    """`name[index]`, as the user knows that entry.

    The graph may hold the user's array padded or turned, or the two results of `eigh` end to end.
    """
    if node in reading.names.sources:
        variable, layout = reading.names.sources[node]
        if (entry := layout.source_entry(node.out.shape, index)) is not None:
            return ex.symbol(node, printable(variable), entry, node.out[index])
    for user, _ in reading.uses.get(node, ()) if op_of(node).packs else ():
        if op_of(user).unpacks:
            offset = index[0] - user.settings["start"]
            if 0 <= offset < user.out.size:
                node, index = user, entry_at(user.out.shape, offset)
                break
    return ex.symbol(node, reading.names[node], index, node.out[index])


@np.errstate(all="ignore")
def value_formula(reading: Reading, node: Node, index: Index) -> Expression:
    """One entry of `node`: by name, or by a short formula if it has no name."""
    formula = _ValueReader(reading).known(node, index)
    is_right = formula.node is node or agree(formula.value, node.out[index])
    return formula if is_right else plain_symbol(reading, node, index)


def remainder(total: Array, terms: Sequence[float]) -> float:
    """What the terms of a sum that are left out come to. Rounding alone counts as nothing."""
    terms = [x for x in terms if np.isfinite(x) or not np.isfinite(total)]  # 0 · ∞ counts as 0
    rest, size = float(total) - sum(terms), sum(map(abs, terms))
    return 0.0 if abs(rest) < 8 * np.finfo(total.dtype).eps * size else rest


def agree(formula: float, computed: Array) -> bool:
    """Whether a formula's value is what the arrays gave, within their own rounding."""
    eps = np.finfo(computed.dtype).eps
    return bool(np.isclose(formula, computed, rtol=eps**0.5, atol=4 * eps, equal_nan=True))
