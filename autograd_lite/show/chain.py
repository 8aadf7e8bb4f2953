"""The chain rule at one entry: the terms that add up to its gradient."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core.graph import Array, Node
from ..transforms.forward import push
from . import expressions as ex
from .entrywise import NoFormula
from .expressions import Expression
from .folding import Box
from .log_loss import as_log_loss
from .naming import op_of
from .reading import Index, Reading, entry_at, largest_entry, one_hot, share_of
from .rules import TracedRule, agree, plain_symbol

MAX_TERMS = 5  # a longer sum is abridged
ABRIDGED_TERMS = 3  # to so many
MAX_USES = 12  # of one tensor, that are looked into
Paths = list[tuple[float, Index]]  # each term's size, and the entry that it passes through


class Link(NamedTuple):
    """One term: the gradient at `node[at]`, times `slope`."""

    node: Node
    at: Index
    slope: Expression


@dataclass
class Sum:
    """The terms of one gradient that are written out."""

    links: list[Link] = field(default_factory=list)
    omitted: str = ""  # says which others there are
    is_log_loss: bool = False


class Chain:
    """Works out `Sum`s, and keeps them."""

    def __init__(self, reading: Reading, closed: Mapping[Node, Box]) -> None:
        self.reading, self.gradients = reading, reading.gradients
        self.closed = closed  # the nodes of modules that are crossed in one step
        self.sum_at = functools.cache(self._work_out)
        self._rule = functools.cache(functools.partial(TracedRule, reading))

    def gradient(self, node: Node, index: Index) -> Array:
        return self.gradients[node][index] if node in self.gradients else np.float64(0)

    @np.errstate(all="ignore")
    def _work_out(self, node: Node, index: Index) -> Sum:
        uses = [use for use in self.reading.uses[node] if use[0] in self.gradients]
        # What a module does first with a parameter of its own is written out, even if it is closed.
        boxes = {x: y for x, _ in uses if (y := self.closed.get(x)) and node not in y.parameters}
        uses = [use for use in uses if use[0] not in boxes]
        shares = [float(share_of(*use, self.gradients[use[0]])[index]) for use in uses]
        ranked = np.argsort(-np.nan_to_num(np.abs(shares)), kind="stable")
        has_others = any(shares[number] for number in ranked[MAX_USES:])
        result, count = Sum(), 0.0
        candidates: list[tuple[float, int, Index]] = []  # each term's size, its use and its entry
        for number in sorted(ranked[:MAX_USES]):
            user, position = uses[number]
            if link := self._log_loss(user, index, shares[number]):
                result.links.append(link)
            else:
                found, how_many = self._paths(self._rule(user, position), index)
                candidates += [(size, number, at) for size, at in found]
                count += how_many
            result.is_log_loss |= bool(link) or op_of(user).is_log_loss

        if count > MAX_TERMS or has_others:
            candidates.sort(key=lambda c: -c[0])
            del candidates[2 if self.closed else ABRIDGED_TERMS :]
        for _, number, at in sorted(candidates, key=lambda c: c[1:]):
            slope = self._slope(self._rule(*uses[number]), at, index)
            result.links.append(Link(uses[number][0], at, slope))
        crossed = dict.fromkeys(boxes.values())
        crossings = [x for box in crossed for x in self._across(box, node, index)]
        result.links += [link for link, _ in crossings]
        left = count - len(candidates) + sum(more for _, more in crossings)
        if has_others or left == math.inf:
            result.omitted = "the other terms" + f", from {len(uses):,} uses in all" * has_others
        elif left:
            result.omitted = f"{left:,.0f} more terms"
        return result

    def _across(self, box: Box, node: Node, index: Index) -> Iterator[tuple[Link, int]]:
        """The largest term through each result of a module, and how many others there are."""
        reading, ends = self.reading, self.reading.ends(box.nodes)
        for end in (x for x in ends if x is not node and x in self.gradients):
            order = [x for x in reversed(box.nodes) if x is end or x not in ends]
            slopes = push(order, {node: one_hot(node.out, index)}, [end]).get(end, 0)
            if count := np.count_nonzero(terms := np.nan_to_num(slopes * self.gradients[end])):
                of = plain_symbol(reading, end, at := largest_entry(terms))
                slope = ex.partial(of, plain_symbol(reading, node, index), slopes[at])
                yield Link(end, at, slope), int(count) - 1

    def _paths(self, rule: TracedRule, index: Index) -> tuple[Paths, float]:
        """The largest terms that pass through one operation, and how many there are."""
        user, g = rule.node, self.gradients[rule.node]
        if not rule.is_readable:
            return _paths_by_halving(rule, np.asarray(g), index)
        reached, slopes = rule.column(index)
        op, keeps_shape = op_of(user), user.out.shape == rule.source.out.shape
        if not reached.any() and keeps_shape and (op.elementwise or op.packs):
            return [(0.0, index)], 1  # a flat spot, as in a dead relu, is shown as a factor of 0
        if (reached & (g == 0)).any():
            used = reached & (self.reading.used.get(user, False) | (g != 0))
            reached = used if used.any() or reached.sum() > 1 else reached
        sizes = np.where(reached, np.nan_to_num(np.abs(g * slopes), nan=0.0), -1).ravel()
        count = int(reached.sum())
        largest = np.argsort(-sizes, kind="stable")[: min(count, MAX_TERMS)]
        return [(float(sizes[flat]), entry_at(user.out.shape, flat)) for flat in largest], count

    def _slope(self, rule: TracedRule, at: Index, index: Index) -> Expression:
        """∂out[at]/∂input[index]: the rule's formula, provided that it gives the rule's number."""
        value = rule.share(one_hot(rule.node.out, at))[index]
        with contextlib.suppress(NoFormula):
            # A NaN may come from another entry, multiplied by one of the probe's zeros.
            if agree((formula := rule.slope(at, index)).value, value) or np.isnan(value):
                return formula
        of = plain_symbol(self.reading, rule.node, at)
        return ex.partial(of, plain_symbol(self.reading, rule.source, index), value)

    def _log_loss(self, user: Node, index: Index, share: Array) -> Link | None:
        """`y − t` as one step, where a loss is spelled out from a softmax and a log."""
        if (found := as_log_loss(self.reading, user, index)) is None:
            return None
        loss, scale, (node, at) = found
        slope = ex.product(ex.number(scale), self._slope(self._rule(loss, 0), (), index))
        noise = 100 * np.finfo(user.out.dtype).eps * abs(self.gradient(node, at))
        is_right = np.isclose(self.gradient(node, at) * slope.value, share, rtol=1e-4, atol=noise)
        return Link(node, at, slope) if is_right else None


def _paths_by_halving(rule: TracedRule, g: Array, index: Index) -> tuple[Paths, float]:
    """For a rule that cannot be traced: give it parts of `g`, and see what arrives."""
    uneven = (2 + np.cos(np.arange(g.size))).astype(g.dtype)  # so that terms do not cancel
    found: Paths = []
    ranges = [(0, g.size)] * bool(g.size)
    while ranges and len(found) <= MAX_TERMS:
        start, stop = ranges.pop()
        probe = np.zeros_like(uneven)
        probe[start:stop] = uneven[start:stop]
        if rule.share(probe.reshape(g.shape))[index] == 0:
            continue
        if stop - start == 1:
            found.append((abs(float(g.flat[start])), entry_at(g.shape, start)))
        else:
            ranges += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
    return found, math.inf if ranges else len(found)
