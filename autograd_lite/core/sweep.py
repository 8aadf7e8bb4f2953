"""The chain rule: one walk over the graph, from the result back to the inputs."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from .arrays import laid_out_like
from .careful.sums import LONGEST_SINGLE_RUN, Blocks, add_along, wide, widened
from .complexes import projected
from .graph import Array, Function, Node, Operation
from .mutation.release import require_arrays
from .standin import is_concrete


class Sparse:
    """What a rule returns if its gradient is cheaper to add into a buffer than to spell out.

    This keeps a loop over the rows of an array linear in the number of rows.
    """

    def add_to(self, total: Array | None, own_total: bool, own_g: bool) -> Array:
        """Return `total` plus this gradient, in an array that nothing else refers to.

        `own_total` and `own_g` say that nothing else refers to `total`, or to the `g` that the
        rule was given, so that it may be overwritten.
        """
        raise NotImplementedError


def dense(share: Array) -> Array:
    return share.add_to(None, False, False) if isinstance(share, Sparse) else share


def fit(share: Array, like: Array, node: Node) -> Array:
    """Undo broadcasting and type promotion: give a rule's result its input's shape and dtype.

    The gradient of float16 stays in float32, since it may yet be a term of a long sum.
    """
    shape = like.shape
    if share.shape != shape:
        extra = share.ndim - len(shape)
        if extra > 0 and share.shape[extra:] == shape:
            share = add_along(share, 0 if extra == 1 else tuple(range(extra)))
        elif extra >= 0 and all(
            n in (1, m) for n, m in zip(shape, share.shape[extra:], strict=True)
        ):
            axes = (*range(extra), *(extra + axis for axis, n in enumerate(shape) if n == 1))
            share = add_along(share, axes).reshape(shape)
        else:
            raise ValueError(
                f"The rule of `{node.op and node.op.name}` returned shape {share.shape} for an "
                f"input of shape {shape}.\nReturn the input's shape, or a broadcast of it."
            )
    if share.dtype is like.dtype and like.itemsize > 2:
        return share
    return projected(share, wide(like.dtype))


def apply_rules(
    node: Node, g: Array, out: Array, inputs: Sequence[Array], wanted: Container[Node | None]
) -> Sequence[Array]:
    """What `node`'s rules give on these values, before `dense` and `fit`; None where not wanted."""
    op, settings = node.op, node.settings
    assert op is not None
    if op.with_memo is not None:
        # A softmax kept from forward is wrong for other inputs. Where results lie stays true.
        inputs = [*inputs, node.memo if op.packs or inputs is node.inputs else None]
    if op.joint is not None:
        shares = zip(op.joint(g, out, *inputs, **settings), node.parents, strict=True)
        return [share if parent in wanted else None for share, parent in shares]
    return [
        op.rules[position](g, out, *inputs, **settings) if parent in wanted else None
        for position, parent in enumerate(node.parents)
    ]


def sweep(
    order: Sequence[Node], seed: Array, keep: Container[Node], pull: Function | None = None
) -> dict[Node, Array]:
    """The gradients of the nodes in `keep`, given the gradient `seed` of `order[0]`.

    `order` has the newest node first, so all that used a node have added to its gradient by the
    time that its turn comes. Only those nodes are visited.
    `pull(node, g, wanted)` stands in for `apply_rules`.
    """
    # The sum, so far, of the shares that each node has been sent by those that used it.
    pending: dict[Node | None, Array] = dict.fromkeys(order)
    pending[order[0]] = widened(seed)
    found = {}
    owned: set[Node | None] = set()  # nothing else refers to their totals
    # The shares of a node that is used thousands of times are summed in blocks, or they drift.
    blocks, additions = Blocks(), 0
    for node in order:
        g = pending.pop(node)
        if g is None:
            continue
        if additions > LONGEST_SINGLE_RUN:
            g = blocks.added_to(g, node)
        if node in keep:
            found[node] = g
        inputs = node.inputs
        if not inputs:
            if inputs is None:
                require_arrays(node)
            continue
        op: Operation = node.op  # type: ignore[assignment]
        shares = None
        if type(g) is np.ndarray and g.ndim > 3 and not (op.rearranges or op.indexes):
            g = laid_out_like(node.out, g)
        if pull is not None:
            shares = pull(node, g, pending)
        elif op.joint is not None:
            shares = apply_rules(node, g, node.out, inputs, pending)
        elif op.with_memo is not None:
            inputs = [*inputs, node.memo]
        elif g.size > 10_000 and op.elementwise and is_concrete(g) and not any(g.strides):
            # After np.sum, `g` is one number broadcast. Running the rule on that number alone
            # saves a pass over memory.
            shares = apply_rules(node, g.flat[0], node.out, inputs, pending)
            shares = [x if x is None else np.broadcast_to(x, g.shape) for x in shares]
        for position, parent in enumerate(node.parents):
            if parent not in pending:
                continue
            if shares is not None:
                share = shares[position]
            elif node.settings:
                share = op.rules[position](g, node.out, *inputs, **node.settings)
            else:
                share = op.rules[position](g, node.out, *inputs)
            if share is None:
                continue
            total = pending[parent]
            additions += total is not None
            if additions > LONGEST_SINGLE_RUN and blocks.takes(total, parent, share):
                total = None
                owned.discard(parent)
            if type(share) is not np.ndarray and isinstance(share, Sparse):
                own_g = node in owned and node not in found
                pending[parent] = share.add_to(total, parent in owned, own_g)
                owned.add(parent)
                continue
            like = inputs[position]
            if share.shape != like.shape or share.dtype is not like.dtype:
                share = fit(share, like, node)
            pending[parent] = share if total is None else total + share
    return found
