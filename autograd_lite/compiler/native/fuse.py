"""Deciding what is computed where: inside its consumers, or in which shared loop nest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from . import ir
from .elementwise import cost_of
from .ir import Access, IRNode, memory_order

MAX_INLINED_COST = 48  # these two keep nests small, so that a long loop repeats the same few
MAX_GROUP_COST = 320
RECOMPUTE_FROM = 2**15  # elements; past this, redoing cheap work beats a trip to memory
MAX_RECOMPUTED_COST = 8
Reads = set[tuple[IRNode, bool]]  # see _Fusion.leaves


@dataclass(eq=False)
class Group:
    """Nodes that one nest computes. The first decides its loops."""

    members: list[IRNode]
    turn: int
    order: list[int]  # of the loops, outermost first
    cost: int = 0
    reduced: tuple[int, ...] = ()
    pieces: int = 1
    reads: set[IRNode] = field(default_factory=set)  # from memory
    stores: list[IRNode] = field(default_factory=list)


def fuse(nodes: Sequence[IRNode], results: Iterable[IRNode]) -> tuple[list[Group], set[IRNode]]:
    """The groups in running order, and the nodes that are computed inside their consumers."""
    results = set(results)
    nodes = _needed(nodes, results)
    fusion = _Fusion(nodes)
    for node in sorted(nodes, key=lambda node: node.stage):
        if node.kind in (ir.MAP, ir.REDUCE, ir.CONTRACT, ir.UPDATE, ir.CHECK, ir.LOOP):
            fusion.place(node)
        elif node.kind == ir.RESULT:
            fusion.group_of[node] = fusion.group_of[node.operands[1].node]
    in_memory = results.union(*(group.reads for group in fusion.groups))
    in_memory |= {node.storage for node in in_memory}
    for group in fusion.groups:
        group.stores = [node for node in group.members if node in in_memory]
    return fusion.groups, set(fusion.inlined)


def _needed(nodes: Sequence[IRNode], results: set[IRNode]) -> list[IRNode]:
    needed = results | {node for node in nodes if node.kind in (ir.CHECK, ir.LOOP)}
    for node in reversed(nodes):
        if node in needed:
            needed.update(x.node for x in node.operands)
    return [node for node in nodes if node in needed]


class _Fusion:
    def __init__(self, nodes: Sequence[IRNode]) -> None:
        self.uses: dict[IRNode, set[tuple[IRNode, Access]]] = defaultdict(set)
        for node in nodes:
            for x in node.operands:
                self.uses[x.node].add((node, x))
        self.inlined: dict[IRNode, int] = {}  # with the cost of one element
        self.groups: list[Group] = []
        self.group_of: dict[IRNode, Group] = {}
        self.latest: dict[tuple[object, ...], Group] = {}

    def leaves(self, node: IRNode) -> Iterator[tuple[IRNode, bool]]:
        """What `node` reads once its inlined operands are spelled out, and whether each element
        reads only the element in the same place."""
        for position, x in enumerate(node.operands):
            from_memory = node.kind == ir.CONTRACT or (node.kind == ir.UPDATE and position == 0)
            from_memory |= position == 1 and (node.op == "gather" or node.op.endswith("inside"))
            aligned = x.is_whole and not from_memory
            if x.node in self.inlined:
                yield from ((leaf, aligned and same) for leaf, same in self.leaves(x.node))
            elif x.node.kind != ir.LITERAL:
                yield x.node, aligned

    def place(self, node: IRNode) -> None:
        cost = cost_of(node.op) + sum(self.inlined.get(x.node, 0) for x in node.operands)
        leaves = set(self.leaves(node))
        if self._is_better_inlined(node, cost, leaves):
            self.inlined[node] = cost
            return
        order = self._loop_order(node)
        key = (node.stage, node.loops, *order)
        producers = {self.group_of[x.storage] for x, _ in leaves if x.storage in self.group_of}
        last = max(producers, key=lambda group: group.turn, default=None)
        for group in (last, self.latest.get(key)):
            is_late_enough = group and (not last or group.turn >= last.turn)
            if group and is_late_enough and self._fits(node, group, order, cost, leaves):
                group.members.append(node)
                break
        else:
            group = Group([node], len(self.groups), order)
            self.groups.append(group)
            if node.kind in (ir.MAP, ir.CHECK) and node.op != "copy":
                self.latest[key] = group
        group.cost += cost
        if node.kind == ir.REDUCE:
            group.reduced, group.pieces = node.axes, node.pieces
        group.reads |= {x for x, _ in leaves if self.group_of.get(x) is not group}
        self.group_of[node] = group

    def _is_better_inlined(self, node: IRNode, cost: int, leaves: Reads) -> bool:
        if node.kind != ir.MAP or node.stored or cost > MAX_INLINED_COST:
            return False
        for x in node.operands:  # finishing a product in its own tiles saves storing it
            first = self.group_of[x.node].members[0] if x.node in self.group_of else node
            is_last_use = x.node is first or len(self.uses[x.node]) == 1
            if first.kind == ir.CONTRACT and x.is_whole and is_last_use:
                return False
        uses = self.uses[node]
        larger = [x for _, x in uses if x.size > node.size + node.size // 2]
        if leaves and any(not all(map(any, x.moves)) for x in larger):
            return False  # a broadcast would repeat the work
        if len(uses) == 1:
            return all(x.size <= 2 * node.size for _, x in uses) or not leaves
        is_cheap = cost <= MAX_RECOMPUTED_COST and len({x for x, _ in leaves}) <= 1
        return is_cheap and (node.size >= RECOMPUTE_FROM or not leaves)

    def _loop_order(self, node: IRNode) -> list[int]:
        if node.kind in (ir.REDUCE, ir.CHECK):
            return memory_order(node.operands[0].strides)
        if node.kind == ir.UPDATE and len(node.operands) > 2:  # later indices must win
            return list(range(len(node.loops)))
        return memory_order(node.target.strides if node.target else node.strides)

    def _fits(self, node: IRNode, group: Group, order: list[int], cost: int, leaves: Reads) -> bool:
        first = group.members[0]
        if node.kind == ir.CONTRACT or {ir.UPDATE, ir.LOOP} & {node.kind, first.kind}:
            return False
        if "copy" in (node.op, first.op):
            return False
        if (node.stage, node.loops, order[-1:]) != (first.stage, first.loops, group.order[-1:]):
            return False
        sums = group.reduced, group.pieces
        if node.kind == ir.REDUCE and group.reduced and sums != (node.axes, node.pieces):
            return False
        if first.kind == ir.CONTRACT and (node.kind == ir.REDUCE or node.op == "gather"):
            return False
        inside = [(x, aligned) for x, aligned in leaves if self.group_of.get(x.storage) is group]
        usable = all(aligned and x.kind in (ir.MAP, ir.CONTRACT) for x, aligned in inside)
        return usable and group.cost + cost <= MAX_GROUP_COST
