"""`explain`: the chain rule for one entry, from that entry up to the result."""

import math
import operator
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.complexes import NEEDS_REAL_LOSS, is_complex
from ..core.graph import Array, Node, by_serial
from ..core.tensor import Tensor
from ..nn.recurrent import Recurrent
from ..source import place_of
from . import expressions as ex
from .calls import parameters_of
from .chain import Chain, Link
from .equations import Equation, Term, term
from .expressions import Expression
from .folding import FEW_OPERATIONS, Box, arrange
from .formulas import definition, gradient_name, mention, rule_formula
from .naming import op_of
from .notation import digits, latex_name, latex_text, printable
from .reading import Index, Reading, checked_depth, downstream, largest_entry, share_of
from .rules import TracedRule, plain_symbol, remainder

MAX_ENTRIES = 5  # of one tensor, that are derived
MAX_FACTORS = 4  # unnamed intermediates are passed through until a term has so many
MAX_EQUATIONS = 60  # past this, the derivation skips ahead to the last operations
IN_A_MODEL = 1, 24  # those two limits, where modules are crossed in one step
IN_A_LOOP = 5  # equations inside the loops of such a model, after which it skips ahead too
LAST_OPERATIONS = 12
GLOSSARY_DEPTH = 3
_NAME = re.compile(r"\w+′*")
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
    if is_complex(reading.root.out):
        raise TypeError(f"explain {NEEDS_REAL_LOSS}")
    whole = np.array(reading.gradients.get(node, np.zeros_like(node.out)))
    name = reading.names[node]
    entry = largest_entry(whole) if index is None else _checked_index(index, whole.shape, name)
    is_whole = index is None and whole.size > 1
    value = whole if is_whole else whole[entry].item()
    if reading.has_complex:
        first = f"{gradient_name(reading, node)}{list(entry) or ''} = {digits(whole[entry])}"
        steps = [first, *_by_whole_arrays(reading, node, entry)]
        return Derivation(value, steps, _names_in(reading, steps[2:]))
    writer = EquationWriter(reading, _plan(reading, node, checked_depth(depth)))
    remark = f"The largest of the gradient's {whole.size:,} entries; pass an index for another."
    parts = [remark] * is_whole + writer.derive(node, entry)
    formulas = [x for part in parts if isinstance(part, Equation) for x in part.formulas()]
    nodes = {x.node for formula in formulas for x in formula.symbols() if x.node}
    return Derivation(value, parts, _glossary(reading, nodes, writer.closed))


def _plan(reading: Reading, node: Node, depth: int | None) -> list[Box]:
    """A model's boxes, with the modules open that the derivation for `node` goes into."""
    calls = reading.calls
    if not calls.all or (depth is None and len(reading.made) <= FEW_OPERATIONS):
        return []
    opened = {x.path for x in calls.all if node in x.nodes or node.tensor() in parameters_of([x])}
    opened |= calls.down_to(int(depth is None))
    opened -= {x.path for x in calls.all if isinstance(x.module, Recurrent)}
    opened |= {x.path for x in calls.all if len(x.lineage) <= (depth or 0)}
    return arrange(reading, opened).boxes


def _can_cross(reading: Reading, box: Box) -> bool:
    """A module's slopes come from forward mode, which a rule for plain arrays only cannot serve."""
    uses = ((x, at) for x in box.nodes for at, y in enumerate(x.parents) if y)
    return all(op_of(x).built_in or TracedRule(reading, x, at).is_readable for x, at in uses)


def _by_whole_arrays(reading: Reading, node: Node, entry: Index) -> list[str]:
    """Complex gradients are no products of slopes, so each is given as the sum of its rules."""
    parts = ["The gradient by z = x + iy is the slope by x, plus i times the slope by y."]
    uses = (use for use in reading.uses[node] if use[0] in reading.gradients)
    felt = [x for x, at in uses if share_of(x, at, reading.gradients[x])[entry]]  # by this entry
    later = sorted({node, *downstream(reading.order, felt)} - {reading.root}, key=by_serial)
    for one in later[:MAX_EQUATIONS]:
        rules = (TracedRule(reading, *use) for use in reading.uses[one])
        shares = (rule_formula(rule, gradient_name(reading, rule.node)) for rule in rules)
        parts.append(f"{gradient_name(reading, one)} = {' + '.join(shares)}")
    return parts + ["… and so on, up to the result …"] * (len(later) > MAX_EQUATIONS)


def _names_in(reading: Reading, steps: list[str]) -> list[tuple[str, str]]:
    """The meaning of each name in `steps`, or in these meanings, that the user cannot look up."""
    names, cited, found = reading.names, set(_NAME.findall(" ".join(steps))), []
    in_steps = set(cited)  # the others get no formula, or the list would take in the whole graph
    # Each node comes before its operands, so those are cited by the time that they are reached.
    for node in (*reading.order, *filter(reading.uses.get, reading.constants.values())):
        if node.op and names[node] in cited and names[node] != names.given.get(node):
            place = place_of(node if node.parents else reading.uses[node][0][0])
            meaning = f"an array of shape {node.out.shape} at {place}"
            if node.parents and names[node] in in_steps:
                cited.update(_NAME.findall(meaning := definition(reading, node)))
            found.append((names[node], printable(meaning)))
    return found[::-1]


def _checked_index(index: Array, shape: Index, name: str) -> Index:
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


def _glossary(reading: Reading, nodes: set[Node], closed: dict[Node, Box]) -> list[tuple[str, str]]:
    """What the symbols for `nodes` stand for, if they are not the user's own names."""
    names = reading.names

    def unknown(node: Node) -> set[Node]:
        """The further such symbols that `node`'s definition brings in."""
        operands = (x for x in node.parents[:3] if x and x not in nodes and x not in names.given)
        return {x for x in operands if mention(reading, x) == names[x]}

    def meaning(node: Node) -> str:
        if node in closed and unknown(node):
            return f"an array of shape {node.out.shape} inside {closed[node].calls[0].path}"
        if node.parents:
            return definition(reading, node)
        if node in names.invented:
            return "1 at the picked class, else 0"
        receiver = op_of(reading.uses[node][0][0]).name
        return f"the array of shape {node.out.shape} that {receiver} works on"

    for _ in range(GLOSSARY_DEPTH):
        nodes |= {x for y in nodes if y not in names.given and y not in closed for x in unknown(y)}
    own = (x for x in nodes if x in names.invented or (x.op and x not in names.given))
    return [(names[node], printable(meaning(node))) for node in sorted(own, key=by_serial)]


class EquationWriter:
    """Turns the chain's sums into equations that read well."""

    def __init__(self, reading: Reading, plan: Sequence[Box]) -> None:
        self.in_loops = {node for box in plan if box.kind == "loop" for node in box.nodes}
        modules = (box for box in plan if box.calls and box.nodes[1:] and box.kind != "loop")
        self.closed = {x: box for box in modules if _can_cross(reading, box) for x in box.nodes}
        self.reading, self.chain = reading, Chain(reading, self.closed)

    def derive(self, node: Node, index: Index) -> list[Equation | str]:
        """The equation for one entry, then those for the gradients that it needs, in turn."""
        parts: list[Equation | str] = []
        wanted, has_skipped, in_loops = {node: [index]}, False, 0
        most, longest = IN_A_MODEL if self.closed or self.in_loops else (MAX_ENTRIES, MAX_EQUATIONS)
        while wanted:
            entries = wanted.pop(node := min(wanted, key=by_serial))
            in_loops += node in self.in_loops
            if (len(parts) >= longest or in_loops > IN_A_LOOP) and not has_skipped:
                has_skipped = True
                if landing := self._near_the_end(node):
                    skipped = self.reading.order.index(node) - self.reading.order.index(landing)
                    parts.append(f"… and so on, through {skipped:,} more operations …")
                    wanted = {x: at for x, at in wanted.items() if x.serial > landing.serial}
                    node, entries = landing, [largest_entry(self.reading.gradients[landing])]
            for index in sorted(entries[:most]):
                equation, needs = self.equation(node, index)
                parts.append(equation)
                for needed, at in needs:
                    if at not in wanted.setdefault(needed, []):
                        wanted[needed].append(at)
            if len(entries) > most > 1:
                parts.append(f"The other entries of {self.reading.names[node]} follow likewise.")
        return parts + [_CROSSED] * bool(self.closed)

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
        onward = [None if self.closed else self._only_link(*path[-1][:2]) for path in paths]
        if all(onward) and all("@" in op_of(path[-1].node).symbol for path in paths):
            paths = [self._pass_through([*p, x]) for p, x in zip(paths, onward, strict=True) if x]

        written = tuple(map(self._term, paths))
        notes = [f"… stands for {terms.omitted}"] * bool(terms.omitted)
        if not terms.links and not terms.omitted:
            notes.append(f"{self.reading.names[root]} does not change with this entry")
        values = [t.value for t in written]
        if math.isfinite(gradient.value) and not math.isfinite(sum(values)):
            notes.append("0 · ∞ and 0 · NaN count as 0 here: the result does not feel that term")
        rest = remainder(self.chain.gradient(node, index), values) if terms.omitted else 0.0
        first_form = () if first is paths else tuple(map(self._term, first))
        needs = [path[-1][:2] for path in (*first, *paths) if path[-1].node is not root]
        return Equation(gradient, written, rest, bool(terms.omitted), first_form, notes), needs
