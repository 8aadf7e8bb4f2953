"""`explain`: the chain rule for one entry, from that entry up to the result."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.complexes import NEEDS_REAL_LOSS, is_complex
from ..core.graph import Array, Node, by_serial
from ..core.tensor import Tensor
from . import expressions as ex
from .calls import parameters_of
from .chain import Chain, Link
from .equations import Equation, Term, term
from .expressions import Expression
from .folding import FEW_OPERATIONS, Box, arrange
from .formulas import definition, gradient_name, mention, rule_formula
from .naming import CONSTANT, op_of
from .notation import digits, latex_name, latex_text, printable
from .reading import Index, Reading, checked_depth, downstream, largest_entry
from .rules import plain_symbol

MAX_ENTRIES = 5  # of one tensor, that are derived
MAX_FACTORS = 4  # unnamed intermediates are passed through until a term has so many
MAX_EQUATIONS = 60  # past this, the derivation skips ahead to the last operations
IN_A_MODEL = 1, 24  # those two limits, where modules are crossed in one step
LAST_OPERATIONS = 12
GLOSSARY_DEPTH = 3
_CROSSED = "Other entries follow likewise. To go inside the modules, pass depth=2 or more."


class Derivation:
    """What `explain` returns. It prints as plain text, and as LaTeX in a notebook.

    `.value` is the gradient, and `.steps` derive it: the first is the entry that was asked for,
    and each gradient that a step mentions comes after that step.
    """

    def __init__(
        self, value: Array, parts: Sequence[Equation | str], glossary: Sequence[tuple[str, str]]
    ) -> None:
        self.value, self._parts, self._glossary = value, parts, glossary
        self.steps = [part for part in parts if isinstance(part, Equation)]

    def __str__(self) -> str:
        blocks = [str(part) for part in self._parts]
        if self._glossary:
            blocks.append("where " + "\n      ".join(map(" = ".join, self._glossary)))
        return "\n\n".join(blocks)

    __repr__ = __str__

    def latex(self) -> str:
        """The derivation as an `aligned` environment, for use in math mode."""
        rows = [p.latex() if isinstance(p, Equation) else f"& {latex_text(p)}" for p in self._parts]
        for number, (name, meaning) in enumerate(self._glossary):
            where = latex_text("where ") * (number == 0)
            rows.append(f"{where}{latex_name(name)} &= {latex_text(meaning)}")
        return "\\begin{aligned}\n" + " \\\\[1ex]\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$$\n{self.latex()}\n$$"


def explain(
    output: Tensor, tensor: Tensor, index: ArrayLike | None = None, *, depth: int | None = None
) -> Derivation:
    """Derive ∂output/∂tensor[index] by the chain rule, in symbols and then in numbers.

    The formulas come from the rules that backward runs. It works before and after `backward()`,
    and changes no `.grad`. With no `index`, `.value` is the whole gradient and the steps derive
    its largest entry. In a large model, they cross each module that `tensor` is not in at one go;
    `depth` is the number of levels of modules to go into.

        print(ag.explain(loss, W1, (2, 1)))
    """
    reading = Reading(output, "explain")
    if not reading.is_scalar:
        raise ValueError(
            f"explain needs a single number as its output, but got shape {output.shape}.\n"
            f"Pick an entry, as in explain(y[{', '.join('0' * output.ndim)}], ...), or reduce it."
        )
    node = reading.find(tensor, "The second argument of explain")
    if not node.out.size:
        raise ValueError(f"{reading.names[node]} has shape {node.out.shape}, so it has no entries.")
    if reading.has_complex:
        return _by_whole_arrays(reading, node, index)
    writer = EquationWriter(reading, _closed(reading, node, checked_depth(depth)))
    value: Array
    if index is None and node.out.size > 1:
        whole = np.array(reading.gradients.get(node, np.zeros_like(node.out)))
        remark = f"The largest of the gradient's {whole.size:,} entries; pass an index for another."
        value, parts = whole, [remark, *writer.derive(node, largest_entry(whole))]
    else:
        entry = _checked_index(index, node.out.shape, reading.names[node])
        value, parts = writer.chain.gradient(node, entry), [*writer.derive(node, entry)]
    formulas = [x for part in parts if isinstance(part, Equation) for x in part.formulas()]
    return Derivation(value, parts, glossary(reading, formulas))


def _closed(reading: Reading, node: Node, depth: int | None) -> list[Box]:
    """The picture's boxes for the modules that the derivation for `node` does not go into."""
    calls = reading.calls
    if not calls.all or (depth is None and len(reading.made) <= FEW_OPERATIONS):
        return []
    opened = {x.path for x in calls.all if node in x.nodes or node.tensor() in parameters_of([x])}
    opened |= {x.path for x in calls.all if len(x.lineage) <= (depth or 0)}
    opened |= calls.down_to(int(depth is None))
    boxes = arrange(reading, opened).boxes
    return [box for box in boxes if box.calls and box.nodes[1:] and box.kind != "loop"]


def _by_whole_arrays(reading: Reading, node: Node, index: Array) -> Derivation:
    """Complex gradients are no products of slopes, so each is given as the sum of its rules."""
    if is_complex(reading.root.out):
        raise TypeError(f"explain {NEEDS_REAL_LOSS}")
    whole = np.array(reading.gradients.get(node, np.zeros_like(node.out)))
    name = reading.names[node]
    entry = largest_entry(whole) if index is None else _checked_index(index, whole.shape, name)
    parts = [f"{gradient_name(reading, node)}{list(entry) or ''} = {digits(whole[entry])}"]
    parts.append("The gradient by z = x + iy is the slope by x, plus i times the slope by y.")
    later = sorted(downstream(reading.order, [node]) - {reading.root}, key=by_serial)
    for one in later[:MAX_EQUATIONS]:
        uses = reading.uses[one]
        shares = (rule_formula(reading, x, at, gradient_name(reading, x)) for x, at in uses)
        parts.append(f"{gradient_name(reading, one)} = {' + '.join(shares)}")
    return Derivation(whole if index is None and whole.size > 1 else whole[entry].item(), parts, [])


def _checked_index(index: Array, shape: Index, name: str) -> Index:
    if index is None:
        return (0,) * len(shape)
    parts = index if isinstance(index, tuple | list) or np.ndim(index) else (index,)
    try:
        entry = tuple(map(operator.index, parts))
    except TypeError:
        entry = None
    if entry is None or len(entry) != len(shape):
        raise IndexError(
            f"{name} has shape {shape}, so one entry takes {len(shape)} whole numbers, but the "
            f"index is {index!r}.\nWrite, for example, index={(0,) * len(shape)}"
        )
    if not all(-n <= i < n for i, n in zip(entry, shape, strict=True)):
        raise IndexError(f"{name} has shape {shape}, so it has no entry {entry}. Count from 0.")
    return tuple(i % n for i, n in zip(entry, shape, strict=True))


def glossary(reading: Reading, formulas: Sequence[Expression]) -> list[tuple[str, str]]:
    """What the symbols stand for that are not the user's own names."""
    nodes = {x.node for formula in formulas for x in formula.symbols() if x.node}
    names = reading.names
    newest = list(nodes)
    for _ in range(GLOSSARY_DEPTH):  # a definition may bring in more such symbols
        operands = (x for node in newest if node not in names.given for x in node.parents[:3] if x)
        newest = [x for x in operands if x not in nodes and mention(reading, x) == names[x]]
        nodes.update(newest)
    return [
        (names[node], definition(reading, node) if node.parents else _meaning(reading, node))
        for node in sorted(nodes, key=by_serial)
        if node in names.invented
        or (node not in names.given and (node.parents or node.op is CONSTANT))
    ]


def _meaning(reading: Reading, constant: Node) -> str:
    """What a constant is that none of the user's variables holds."""
    if constant not in reading.names.invented:
        user, position = reading.uses[constant][0]
        if not (op_of(user).is_log_loss and position == 1 and constant.out.dtype == bool):
            receiver = printable(op_of(user).name)
            return f"the array of shape {constant.out.shape} that {receiver} works on"
    return "1 at the picked class, else 0"


class EquationWriter:
    """Turns the chain's sums into equations that read well."""

    def __init__(self, reading: Reading, closed: Sequence[Box] = ()) -> None:
        self.reading, self.chain = reading, Chain(reading, closed)

    def derive(self, node: Node, index: Index) -> list[Equation | str]:
        """The equation for one entry, then those for the gradients that it needs, in turn."""
        parts: list[Equation | str] = []
        wanted = {node: [index]}
        queue = [(node.serial, node)]
        has_skipped = False
        most, longest = IN_A_MODEL if self.chain.closed else (MAX_ENTRIES, MAX_EQUATIONS)
        while queue:
            _, node = heapq.heappop(queue)
            if len(parts) >= longest and not has_skipped:
                has_skipped = True
                if landing := self._near_the_end(node):
                    skipped = sum(
                        node.serial <= x.serial < landing.serial for x in self.reading.order
                    )
                    parts.append(f"… and so on, through {skipped:,} more operations …")
                    queue = [waiting for waiting in queue if waiting[0] > landing.serial]
                    node = landing
                    wanted[node] = [largest_entry(self.reading.gradients[node])]
            for index in sorted(wanted[node][:most]):
                equation, needs = self.equation(node, index)
                parts.append(equation)
                for needed, at in needs:
                    if needed not in wanted:
                        heapq.heappush(queue, (needed.serial, needed))
                    if at not in wanted.setdefault(needed, []):
                        wanted[needed].append(at)
            if len(wanted[node]) > most > 1:
                parts.append(f"The other entries of {self.reading.names[node]} follow likewise.")
        return parts + [_CROSSED] * bool(self.chain.closed)

    def _near_the_end(self, after: Node) -> Node | None:
        """A node among the last few that `after` leads to, if those are still far off."""
        order = [x for x in self.reading.order if x in self.reading.gradients]
        reached = downstream(order, [after])
        if len(reached) <= 2 * LAST_OPERATIONS:
            return None
        last = [node for node in sorted(reached, key=by_serial) if node.out.size][-LAST_OPERATIONS:]
        return next((node for node in last[:-1] if self.reading.names.is_named(node)), last[0])

    def _gradient(self, node: Node, index: Index) -> Expression:
        root = self.reading.root
        of = ex.symbol(root, self.reading.names[root], (), root.out.item())
        by = plain_symbol(self.reading, node, index)
        return ex.partial(of, by, self.chain.gradient(node, index))

    def _only_link(self, node: Node, index: Index) -> Link | None:
        if node is self.reading.root:
            return None
        terms = self.chain.sum_at(node, index)
        return terms.links[0] if len(terms.links) == 1 and not terms.omitted else None

    def _pass_through(self, path: list[Link]) -> list[Link]:
        """Extend `path` over intermediates that have no name and no branches."""
        for _ in range(8 * MAX_FACTORS):
            node, index, _ = path[-1]
            if self.reading.names.is_named(node) or not (link := self._only_link(node, index)):
                break
            longer = [*path, link]
            too_long = sum(x.slope.kind != "number" for x in longer) >= MAX_FACTORS
            if too_long or self.chain.sum_at(node, index).is_log_loss:
                break
            path = longer
        return path

    def _term(self, path: list[Link]) -> Term:
        node, index, _ = path[-1]
        upstream = [] if node is self.reading.root else [self._gradient(node, index)]
        return term([*upstream, *(link.slope for link in reversed(path))])

    def equation(self, node: Node, index: Index) -> tuple[Equation, list[tuple[Node, Index]]]:
        """The equation for one entry, and the gradients that it mentions.

        It runs on through the operations that need no equation of their own.
        """
        gradient, root = self._gradient(node, index), self.reading.root
        if node is root:
            return Equation(gradient, (term([ex.ONE]),)), []
        terms = self.chain.sum_at(node, index)
        first = paths = [self._pass_through([x]) for x in terms.links]
        # After `x @ W`, go on through the activation: textbooks put its slope in W's equation.
        onward = [None if self.chain.closed else self._only_link(*path[-1][:2]) for path in paths]
        if all(onward) and all("@" in op_of(path[-1].node).symbol for path in paths):
            paths = [self._pass_through([*p, x]) for p, x in zip(paths, onward, strict=True) if x]

        written = tuple(map(self._term, paths))
        notes = [f"… stands for {terms.omitted}"] * bool(terms.omitted)
        rest = terms.rest
        if not terms.links and not terms.omitted:
            notes.append(f"{self.reading.names[root]} does not change with this entry")
        total = rest + sum(t.value for t in written)
        if math.isfinite(gradient.value) and not math.isfinite(total):
            notes.append("0 · ∞ and 0 · NaN count as 0 here: the result does not feel that term")
            if not math.isfinite(rest):
                rest = gradient.value - sum(t.value for t in written if math.isfinite(t.value))
        first_form = () if first is paths else tuple(map(self._term, first))
        needs = [path[-1][:2] for path in (*first, *paths) if path[-1].node is not root]
        is_abridged = bool(terms.omitted)
        return Equation(gradient, written, rest, is_abridged, first_form, tuple(notes)), needs
