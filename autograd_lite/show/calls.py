"""The calls of modules that made a graph, as a tree, each with its path."""

from __future__ import annotations

import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType

from .. import nn, source
from ..core.graph import Array, Node
from ..core.tensor import Tensor
from ..nn.module import joined, members
from ..nn.recurrent import Cell


def site(node: Node) -> tuple[int, int]:
    """The instruction of the user's code that made `node`."""
    return id(node.code), node.offset


@dataclass(eq=False)
class Call:
    """One call of a module. A module that is called twice has two, with one path."""

    module: nn.Module
    nodes: list[Node]  # oldest first, with those of the calls inside
    arguments: dict[int | str, Array]  # by position or keyword; of a tracked one, only the serial
    taker: tuple[CodeType, int, object] | None  # the code that took its tuple of results
    given: dict[Node, Array] = field(default_factory=dict)  # a Reading's nodes for untracked ones
    results: list[Node] = field(default_factory=list)
    lineage: list[Call] = field(default_factory=list)  # the calls that it is in, and then itself
    children: list[Call] = field(default_factory=list)
    path: str = ""

    @property
    def is_built_in(self) -> bool:
        return type(self.module).forward.__module__.startswith(f"{nn.__name__}.")


class Calls:
    """Read from the marks that `Module.__call__` leaves on its results."""

    def __init__(self, made: list[Node]) -> None:
        serials = [node.serial for node in made]
        found: dict[int, Call] = {}
        for node in made:
            block = node.block
            while block:
                module, spans, arguments, taker, block = block
                places = ([bisect.bisect(serials, x) for x in span] for span in spans)
                call = Call(module, [x for a, b in places for x in made[a:b]], arguments, taker)
                found.setdefault(spans[0][0], call).results.append(node)
        # A Cell only keeps a recurrent layer's weights. Its call is not a step of the sequence.
        self.all = [x for _, x in sorted(found.items()) if not isinstance(x.module, Cell)]
        self.roots: list[Call] = []
        self.inputs: dict[Node, str] = {}  # what `forward` calls the roots' untracked arguments
        self.owner: dict[Node, Call] = {}  # the innermost call that made each node
        for call in self.all:
            parent = self.owner.get(call.nodes[0])
            call.lineage = [*parent.lineage, call] if parent else [call]
            (parent.children if parent else self.roots).append(call)
            self.owner |= dict.fromkeys(call.nodes, call)
        # Built-in layers have no lines of their own: their nodes point at the user's call.
        self.sites = {site(node) for node, call in self.owner.items() if call.is_built_in}

        # Paths are those of `named_parameters()`, after the model's variable if it has company.
        self.paths: dict[int, str] = {}  # of modules and their tensors, by id
        variables = source.variable_names() if self.all else {}
        namesakes = defaultdict[str, dict[int, int]](dict)  # layers that no variable tells apart
        is_alone = len({id(x.module) for x in self.roots}) == 1 and self.roots[0].children
        for call in self.all:
            name = variables.get(id(call.module), type(call.module).__name__).removeprefix("self.")
            namesakes[name].setdefault(id(call.module), len(namesakes[name]) + 1)
            name += f"#{namesakes[name][id(call.module)]}".removesuffix("#1")
            prefix = "" if is_alone and not call.lineage[1:] else name
            for path, _, _, x in () if id(call.module) in self.paths else members(call.module):
                if isinstance(x, nn.Module | Tensor):
                    self.paths.setdefault(id(x), joined(prefix, path) if path else name)
            call.path = self.paths[id(call.module)]
        # What modules' results are called: after the outermost that is not the whole model.
        ranked = (*self.roots, *(x for x in reversed(self.all) if x.lineage[1:]))
        self.outputs = {node: call.path for call in ranked for node in call.results}

    def down_to(self, depth: int) -> set[str]:
        """The paths to open for a box for each module `depth` levels inside the outermost."""
        # With no model around them, as after `net.forward(x)`, the blocks are the first level.
        depth -= sum(bool(x.children) for x in self.roots) > 2
        worth = (x for x in self.all if x.children or not (x.lineage[1:] or x.is_built_in))
        return {x.path for x in worth if len(x.lineage) <= depth}


def parameter_count(tensors: list[Tensor] | set[Tensor]) -> str:
    count = sum(x.size for x in tensors)
    return f"{count:,} parameter{'s' * (count != 1)}"


def parameters_of(calls: list[Call]) -> set[Tensor]:
    modules = {id(call.module): call.module for call in calls}
    return {x for module in modules.values() for x in module.parameters()}
