"""A function on all examples: in one pass if they can go together, and otherwise in a loop.

During the pass, tensors hold a Batched, so the graph that is recorded is that of one example, and
`grad` inside it gives a gradient for each. Afterwards, `_Unfolding` makes that into an ordinary
graph on whole batches, such as batching by hand would have left. No Batched outlives its pass.
"""

from __future__ import annotations

import bisect
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from ...core.careful.sums import add_along
from ...core.graph import Array, Function, Node, Operation, by_serial, history, serials, setting
from ...core.mutation.drafts import has_values, restore_values
from ...core.mutation.snapshots import read_only
from ...core.standin import as_written, meaning_of
from ...core.sweep import apply_rules, dense, fit
from ...core.tensor import Tensor, is_tracked, node_of, values_of, wrap
from ...core.trees import Tree, leaves, mapped, rebuild
from ..checkpoints import checkpoint
from ..derivatives import ARGUMENT, leaves_like
from ..regions import region_of
from ..scanning.rolled import Scan, scan_of
from .batched import Batched, Diverged, Level, Shared, is_batching
from .forms import aligned


def over_examples(f: Function, arrays: Sequence[Array]) -> Tree:
    """The results of a pure `f` on each row of the `arrays`, stacked. They may be views."""
    result = in_one_pass(f, arrays) if len(arrays[0]) != 1 else ...
    return stacked([f(*row) for row in zip(*arrays, strict=True)]) if result is ... else result


def stacked(results: Sequence[Tree]) -> Tree:
    parts = zip(*(leaves_like(results[0], result) for result in results), strict=True)
    return rebuild(results[0], (None if part[0] is None else np.stack(part) for part in parts))


def in_one_pass(f: Function, arrays: Sequence[Array]) -> Tree:
    """What `over_examples` gives, or `...` if the examples have to go one by one."""
    unfolding = _Unfolding(Level(len(arrays[0])))
    try:
        with setting(is_batching, True):
            result = f(*map(unfolding.enter, arrays))
        result = ... if unfolding.level.has_diverged else unfolding.leave(result)
    except Diverged:
        if not unfolding.level.has_diverged:
            raise  # an outer batch cannot go on
    except Exception:  # if `f` itself is at fault, the loop will say so in its own words
        return ...
    return ... if unfolding.level.has_diverged else result


class _Unfolding:
    """For each node that differs between examples, a tensor of all examples in `outer`."""

    def __init__(self, level: Level) -> None:
        self.level, self.start = level, next(serials)
        self.outer: dict[Node | None, Array] = {}
        self._scans: dict[Node | None, dict[int, Array]] = {}

    def enter(self, x: Array) -> Array:
        """One example of `x`. It is read-only, so that a pass that is given up leaves no trace."""
        example = Batched(self.level, read_only(values_of(x)))
        if not is_tracked(x):
            return wrap(example) if isinstance(x, Tensor) else example
        node = Node(ARGUMENT, example)
        self.outer[node] = wrap(values_of(x), node_of(x))
        return wrap(example, node)

    def leave(self, result: Tree) -> Tree:
        """All examples of `result`."""
        for x in leaves(result):
            values_of(x)  # brings views up to date, and ends drafts
        roots = [node for x in leaves(result) if is_tracked(x) and (node := node_of(x))]
        nodes = {node for root in roots for node in history(root, self.start)}
        began = {}  # by each node's serial, the serial at which its unfolding began
        for node in sorted(nodes, key=by_serial):
            began[node.serial] = next(serials)
            self.unfold([node])
        if any(node.block for node in nodes):
            self._mark_modules(began)
        return mapped(self._all_of, result)

    def _mark_modules(self, began: dict[int, int]) -> None:
        """Give the unfolded nodes what a picture needs to fold a module; see `Node.block`."""
        pairs = [(x, y) for x, whole in self.outer.items() if x and (y := node_of(whole))]
        renumbered = {x.serial: y.serial for x, y in pairs}
        old, new = list(began), [*began.values(), next(serials)]

        def argument(x: Array) -> Array:
            x = renumbered.get(x, x) if type(x) is int else values_of(x)
            return x._rows if self.level.has(x) else x

        def marks(block: Tree) -> Tree:
            module, spans, given, _, inner = block
            unfolded = mapped(lambda serial: new[bisect.bisect(old, serial)], spans)
            return module, spans + unfolded, mapped(argument, given), None, inner and marks(inner)

        for node, whole in pairs:
            if whole.serial > began.get(node.serial, new[-1]):  # and so it was made for `node`
                for made in history(whole, began[node.serial]):
                    made.code, made.offset = node.code, node.offset
                whole.block = node.block and marks(node.block)

    def _all_of(self, x: Array) -> Array:
        if is_tracked(x):
            return self.outer[node] if (node := node_of(x)) in self.outer else self.level.rows(x)
        if isinstance(x, Tensor):
            return wrap(self.level.rows(values_of(x)))
        return None if x is None else self.level.rows(x)

    def unfold(self, nodes: Iterable[Node]) -> None:
        level, outer = self.level, self.outer
        for node in nodes:
            if (scan := scan_of(node)) is not None:
                self._scan(scan, node)
                continue
            seen = leaves((node.out, node.inputs, node.settings))
            is_batched = any(map(level.has, seen)) or any(p in outer for p in node.parents)
            if node in outer or not is_batched:
                continue
            if not node.inputs:  # the variable of an inner `grad` is a constant out here
                outer[node] = wrap(node.out._rows)
            elif region_of(node) is not None:
                outer[node] = checkpoint(self._region)(node)
            else:
                outer[node] = self._operation(node)

    def _scan(self, scan: Scan, node: Node) -> None:
        """A compiled loop is unfolded whole, and then each result is looked up."""
        level, hub = self.level, node.parents[0] if node.settings else node
        if hub not in self._scans:
            self._scans[hub] = {}
            values = [x for x, _ in scan.ends + scan.variables]
            if any(map(level.has, values)) or any(p in self.outer for p in node.parents):
                self._scans[hub] = scan.for_whole_batch(node, self.enter, self.leave, level.rows)
        elif node.settings and self._scans[hub] and node not in self.outer:
            whole = self._scans[hub][node.settings["position"]]
            self.outer[node] = wrap(level.rows(node.out), node_of(whole))

    def _region(self, node: Node) -> Tensor:
        """Its nodes hold constants of this pass, so they are unfolded and made a region anew."""
        nodes = region_of(node).play(node.inputs, node.parents)  # type: ignore[union-attr]
        self.unfold(nodes)
        return [self.outer.pop(one, None) for one in nodes][-1]

    def _input(self, x: Array, parent: Node | None) -> Array:
        if parent is None:
            return x
        if parent in self.outer:
            return Batched(self.level, self.outer[parent])
        if not has_values(x):
            restore_values(history(parent))
            x = parent.out
        return Shared(self.level, wrap(x, parent))

    def _operation(self, node: Node) -> Tensor:
        op, level = node.op, self.level
        assert op is not None
        inputs = list(map(self._input, node.inputs, node.parents))
        is_solved = meaning_of(op.forward).get("equals", op.forward) is np.linalg.solve
        is_simple = op.linear or op.product or op.affine or is_solved
        if is_simple and not (op.elementwise or op.with_memo):
            # Run on tensors, this records the very products and slices that one would write by
            # hand. So a shared weight gets one gradient, and not one for each example.
            is_draft = len(inputs) > 1 and not has_values(node.inputs[-1])
            try:
                result = op.forward(*inputs, **node.settings, **{"reuse": True} if is_draft else {})
                return result._rows
            except NotImplementedError:  # a kernel, which takes no tensors
                pass
        ndim = node.out.ndim if op.elementwise else 0
        arrays = [x._rows if type(x) is Shared else aligned(level, x, ndim) for x in inputs]
        values, parents = list(map(values_of, arrays)), list(map(node_of, arrays))
        out = level.rows(node.out)
        if not any(parents):
            return wrap(out)
        if op.elementwise:
            settings = mapped(lambda x: aligned(level, x, ndim), node.settings)
        else:
            op, settings = _for_each_example(level, node, list(map(level.has, inputs)), values), {}
        return wrap(
            out, Node(op, out, values, parents, settings, code=node.code, offset=node.offset)
        )


def _for_each_example(
    level: Level, node: Node, have_rows: Sequence[bool], recorded: Sequence[Array]
) -> Operation:
    """The operation that does `node`'s for each example, with the same rules."""
    op, marker = node.op, Node()
    assert op is not None
    parents = [parent and marker for parent in node.parents]
    vary = list(map(level.has, leaves((node.memo, node.settings))))
    extras = mapped(lambda x: aligned(level, x, 0), (node.memo, node.settings))

    def each(f: Function, inputs: Sequence[Array], *outputs: Array) -> Tree:
        given = [*inputs, *leaves(extras), *outputs]
        flags = [*have_rows, *vary, *(x is not None for x in outputs)]

        def on_one(*rows: Array) -> Tree:
            supply = iter(rows)
            own = (next(supply) if flag else x for x, flag in zip(given, flags, strict=True))
            one_inputs, (memo, settings) = [next(own) for _ in inputs], rebuild(extras, own)
            # A softmax that was kept from forward is wrong for other inputs.
            is_valid = op.packs or all(map(operator.is_, inputs, recorded))
            return f(
                Node(op, None, one_inputs, parents, settings, memo if is_valid else None), *own
            )

        return over_examples(on_one, [x for x, flag in zip(given, flags, strict=True) if flag])

    def shares_of_one(one: Node, g: Array, out: Array, used: Array) -> list[Array]:
        one.settings |= {} if used is None else {"used": used}
        shares = zip(apply_rules(one, g, out, one.inputs, {marker}), one.inputs, strict=True)
        return [share if share is None else fit(dense(share), x, one) for share, x in shares]

    def rule(g: Array, out: Array, *inputs: Array, used: Array = None) -> list[Array]:
        shares = zip(each(shares_of_one, inputs, g, out, used), have_rows, strict=True)
        return [share if own or share is None else add_along(share, 0) for share, own in shares]

    def forward(*inputs: Array) -> Array:
        return each(lambda one: one.run().out, inputs)

    names = "built_in", "linear", "product", "chooses", "selects", "takes_used", "sealed"
    traits = {name: getattr(op, name) for name in names}
    hidden_size = level.size * (op.hidden_size + getattr(node.memo, "size", 0))
    return Operation(as_written(node)[0], forward, joint=rule, hidden_size=hidden_size, **traits)
