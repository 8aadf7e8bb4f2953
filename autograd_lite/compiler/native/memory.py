"""Planning the workspace once: a buffer is used again as soon as its last reader has run."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from . import ir
from .fuse import Group
from .ir import IRNode

ALIGNMENT = 64


class Memory:
    """`owner(node)` names the buffer that a node lies in, and `offsets` places the buffers that
    are neither sources nor outputs. `groups` are the nests that are left to run.

    `states` are sources that may be overwritten, each with the output that may take its place.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        outputs: Collection[IRNode],
        exports: Collection[IRNode],
        states: Mapping[IRNode, IRNode] | None = None,
    ) -> None:
        self._owners: dict[IRNode, IRNode] = {}
        kept = {self.owner(node) for node in (*outputs, *exports)}
        heirs = {source: self.owner(output) for source, output in (states or {}).items()}
        self.groups = self._without_needless_copies(groups, kept, heirs)
        outputs = set(map(self.owner, outputs))
        self.offsets: dict[IRNode, int] = {}
        self.size = 0

        last_use = self._last_uses(self.groups)
        last_use |= {self.owner(node): len(groups) for node in exports}
        spare: dict[int, list[int]] = defaultdict(list)
        for group in self.groups:
            owners = {self.owner(x) for x in (*group.reads, *group.stores)}
            touched = [x for x in owners if x.kind != ir.SOURCE and x not in outputs]
            touched.sort(key=lambda x: x.serial)
            for node in touched:
                if node not in self.offsets and spare[_bytes(node)]:
                    self.offsets[node] = spare[_bytes(node)].pop()
                elif node not in self.offsets:
                    self.offsets[node], self.size = self.size, self.size + _bytes(node)
            for node in touched:
                if last_use[node] == group.turn:
                    spare[_bytes(node)].append(self.offsets[node])

    def owner(self, node: IRNode) -> IRNode:
        path = []
        while node in self._owners or node.kind in (ir.ALIAS, ir.UPDATE, ir.RESULT):
            path.append(node)
            node = self._owners.get(node) or node.operands[0].node
        self._owners |= dict.fromkeys(path, node)
        return node

    def _last_uses(self, groups: Sequence[Group]) -> dict[IRNode, int]:
        return {
            self.owner(x): group.turn for group in groups for x in (*group.reads, *group.stores)
        }

    def _without_needless_copies(
        self, groups: Sequence[Group], kept: set[IRNode], heirs: Mapping[IRNode, IRNode]
    ) -> list[Group]:
        """An update starts from a copy of its base. If nothing reads the base afterwards, the
        update can have the base itself, which keeps a loop over rows linear."""
        last_use, left = self._last_uses(groups), []
        for group in groups:
            copy = group.members[0]
            if copy.kind == ir.MAP and copy.op == "copy":
                x = copy.operands[0]
                base = self.owner(x.node)
                is_same = x.is_whole and x.node in group.reads and x.node.strides == copy.strides
                is_free = (base.kind != ir.SOURCE or base in heirs) and base not in kept
                may_move = copy not in kept or heirs.get(base) is copy
                if is_same and is_free and may_move and last_use[base] == group.turn:
                    kept = kept | {base} if copy in kept else kept
                    self._owners[copy], last_use[base] = base, last_use[copy]
                    continue
            left.append(group)
        return left


def _bytes(node: IRNode) -> int:
    return rounded(node.size * node.dtype.itemsize)


def rounded(size: int) -> int:
    """Rounding up lets buffers of nearly the same size take turns."""
    unit = max(ALIGNMENT, 1 << max(size.bit_length() - 4, 0))
    return -(-size // unit) * unit
