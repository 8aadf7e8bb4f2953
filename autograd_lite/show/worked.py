"""One entry of one step, in symbols and in numbers, by the formula that heads the step."""

import contextlib
import re
from dataclasses import replace

import numpy as np

from ..core.complexes import is_complex
from ..core.graph import Array, Node, recording, setting
from ..core.standin import as_written
from ..core.tensor import node_of, wrap
from . import expressions as ex
from .chain import Chain
from .entrywise import MAX_SUMMANDS, EntryReader, NoFormula, broadcast_source
from .formulas import as_swept, gradient_name, mention, rule_formula
from .naming import op_of
from .notation import digits
from .reading import Index, Reading, entry_at, one_hot, share_of
from .rules import TracedRule, agree, remainder

REST = ex.Expression("symbol", np.nan, name="…")  # the terms that are not written out


class WorkedEntry(EntryReader):
    """Writes entries in terms of the arrays that a step shows, which it collects in `arrays`."""

    entries_left = 80

    def __init__(self, reading: Reading) -> None:
        self.reading, self.arrays, self.abridged = reading, dict[str, Array](), set[Node]()
        self.names: dict[Node | int | None, str] = {}  # of what is not to be expanded

    def cite(self, name: str, x: Array, index: Index) -> ex.Expression:
        if re.fullmatch(r"−?[\d.∞]+(e−?\d+|/\d+)?", name):  # all one number, as padding is
            return ex.number(np.asarray(x)[index])
        name = f"({name})" if re.search("[ *−]", re.sub(r"\(.*?\)+|\[.*?\]", "", name)) else name
        while not np.array_equal(np.asarray(self.arrays.setdefault(name, x)), x, equal_nan=True):
            name += "′"  # the mask of another rule, say
        return ex.Expression("symbol", np.asarray(x)[index].item(), name=name, index=index)

    def forward(self, node: Node, index: Index) -> ex.Expression:
        for x, at in zip(node.inputs, self.reading.operands[node], strict=True):
            self.names[at] = self.names[id(x)] = mention(self.reading, at) if at else ""
        with contextlib.suppress(NoFormula):
            if agree((formula := self.expand(self._textbook(node), index)).value, node.out[index]):
                return formula
        return self.opaque(node, index)

    def _textbook(self, node: Node) -> Node:
        """A softmax or a log-loss as a book writes it. Any other node as it is."""
        if not (op_of(node).logarithm or op_of(node).is_log_loss):
            return node
        with setting(recording, True):
            z, *t = (wrap(x.out * 1.0, x) for x in self.reading.operands[node] if x)
            y = np.exp(z) / np.sum(np.exp(z), node.settings.get("axis", -1), keepdims=True)
            self.names[node_of(y)] = f"softmax({self.names[node_of(z)]})"
            return node_of(-np.sum(t[0] * np.log(y)) / y[..., 0].size if t else y) or node

    def share(self, rule: TracedRule, index: Index) -> ex.Expression:
        """What a rule passes back, at one entry."""
        reading, g, name = self.reading, rule.g.out, gradient_name(self.reading, rule.node)
        if is_complex(g) or is_complex(rule.source.out):  # such a gradient is no product of slopes
            return self.cite(rule_formula(rule, name), rule.share(g), index)
        self.names = {key: mention(reading, x) for key, x in rule.meaning.items()} | {rule.g: name}
        for x in (x for x in rule.order if op_of(x).letter and x.parents[0] in self.names):
            self.names[x] = f"{op_of(x).name}({self.names[x.parents[0]]})"  # softmax(z)
        with contextlib.suppress(NoFormula):
            if as_swept(rule):
                return self.entry(rule.result, index)
        # The heading gives only the chain rule.
        terms = Chain(reading, {}).sum_at(rule.source, index)
        links = [link for link in terms.links if link.node is rule.node]
        total = ex.total(*(ex.product(self.cite(name, g, at), slope) for _, at, slope in links))
        return with_rest(total, rule.share(g)[index]) if terms.omitted else total

    def known(self, node: Node, index: Index) -> ex.Expression | None:
        return self.cite(self.names[node], node.out, index) if node in self.names else None

    def constant(self, node: Node, position: int, index: Index) -> ex.Expression:
        x = np.asarray(node.inputs[position])
        name = self.names.get(id(x)) or {"b": "mask", "c": str(x[index])}.get(x.dtype.kind)
        return self.cite(name, x, index) if name else ex.number(x[index])

    def support(self, node: Node, position: int) -> Array:
        """The entries' sizes, so that `few` picks the largest terms."""
        return np.fmin(np.abs(node.inputs[position]).astype(float), 1e50) + 1e-50

    def few(self, node: Node, sizes: Array) -> list[Index]:
        if len(flat := np.flatnonzero(sizes)) > MAX_SUMMANDS:
            self.abridged.add(node)
            flat = np.sort(flat[np.argsort(-np.abs(sizes).flat[flat], kind="stable")[:3]])
        return [entry_at(np.shape(sizes), at) for at in flat]

    def expand(self, node: Node, index: Index) -> ex.Expression:
        if any(map(is_complex, (node.out, *node.inputs))):
            raise NoFormula
        if op_of(node).symbol != "@+":
            bias, terms = ex.ZERO, super().expand(node, index)
        else:
            bias = self.operand(node, 2, broadcast_source(node.inputs[2], index))
            terms = self.added_up(node, self.products(node, index))
        if node in self.abridged and terms.kind != "call":
            terms = with_rest(terms, node.out[index] - bias.value)
        return ex.total(terms, bias)

    def opaque(self, node: Node, index: Index) -> ex.Expression:
        """The operation, applied to the entries that this one depends on."""
        parts = []
        for position, x in enumerate(node.inputs[:MAX_SUMMANDS]):
            places = [broadcast_source(x, index)] if op_of(node).elementwise else []
            if not places and node.parents[position]:
                places = self.few(node, share_of(node, position, one_hot(node.out, index)))
            parts += [self.operand(node, position, at) for at in places]
            parts += [REST] * (not op_of(node).elementwise and len(places) < np.size(x))
        return ex.Expression("call", node.out[index].item(), tuple(parts), as_written(node)[0])


def with_rest(terms: ex.Expression, total: Array) -> ex.Expression:
    """`terms`, and one more for all those that were left out."""
    rest = replace(REST, value=remainder(total, [terms.value]))
    return replace(ex.total(terms, rest), value=total.item())


def with_numbers(x: ex.Expression, is_bare: bool = True) -> ex.Expression:
    """`x` with each symbol replaced by its number."""
    if x.kind not in ("symbol", "partial") or (x == REST and np.isnan(x.value)):
        return replace(x, parts=tuple(with_numbers(part, x.kind == "call") for part in x.parts))
    number = digits(x.value)
    is_plain = is_bare or not re.search("^−|e|j", number)
    return ex.Expression("symbol", x.value, name=number if is_plain else f"({number})")
