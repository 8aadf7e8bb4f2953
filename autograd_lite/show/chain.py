"""The chain rule at one entry: the terms that add up to its gradient."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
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
    """The terms of one gradient that are written out, and what the others come to."""

    links: list[Link] = field(default_factory=list)
    rest: float = 0.0
    omitted: str = ""  # what `rest` stands for
    is_log_loss: bool = False


class Chain:
    """Works out `Sum`s, and keeps them."""

    def __init__(self, reading: Reading, closed: Iterable[Box] = ()) -> None:
        self.closed = {node: box for box in closed for node in box.nodes}  # crossed in one step
        self.reading, self.gradients = reading, reading.gradients
        self._sums: dict[tuple[Node, Index], Sum] = {}
        self._rules: dict[tuple[Node, int], TracedRule] = {}

    def gradient(self, node: Node, index: Index) -> float:
        return float(self.gradients[node][index]) if node in self.gradients else 0.0

    def sum_at(self, node: Node, index: Index) -> Sum:
        if (node, index) not in self._sums:
            with np.errstate(all="ignore"):
                self._sums[node, index] = self._work_out(node, index)
        return self._sums[node, index]

    def _rule(self, user: Node, position: int) -> TracedRule:
        if (user, position) not in self._rules:
            self._rules[user, position] = TracedRule(self.reading, user, position)
        return self._rules[user, position]

    def _work_out(self, node: Node, index: Index) -> Sum:
        uses = [use for use in self.reading.uses[node] if use[0] in self.gradients]
        boxes = dict.fromkeys(self.closed[user] for user, _ in uses if user in self.closed)
        uses = [use for use in uses if use[0] not in self.closed]
        shares = {use: float(share_of(*use, self.gradients[use[0]])[index]) for use in uses}
        looked_into = sorted(uses, key=lambda use: -np.nan_to_num(abs(shares[use])))[:MAX_USES]
        result = Sum()
        candidates: list[tuple[float, int, Index]] = []  # each term's size, its use and its entry
        count: float = 0
        for number, use in enumerate(uses):
            if use not in looked_into:
                continue
            if link := self._log_loss(use[0], index, shares[use]):
                result.links.append(link)
                result.is_log_loss = True
                del shares[use]
                continue
            found, how_many = self._paths(*use, index)
            candidates += [(size, number, at) for size, at in found]
            count += how_many
            result.is_log_loss |= op_of(use[0]).is_log_loss

        others = sum(bool(shares[use]) for use in uses if use not in looked_into)
        if count > MAX_TERMS or others:
            candidates = sorted(candidates, key=lambda c: -c[0])[
                : 2 if self.closed else ABRIDGED_TERMS
            ]
        written: dict[tuple[Node, int], list[Index]] = {}
        for _, number, at in sorted(candidates, key=lambda c: c[1:]):
            result.links.append(Link(uses[number][0], at, self._slope(*uses[number], at, index)))
            written.setdefault(uses[number], []).append(at)
        if count > len(candidates) or others:
            for use, places in written.items():
                g = np.array(self.gradients[use[0]])
                for at in places:
                    g[at] = 0
                shares[use] = float(share_of(*use, g)[index])
            result.rest = sum(shares.values())
            left = count - len(candidates)
            known = not others and math.isfinite(left)
            result.omitted = f"{left:,.0f} more terms" if known else "the other terms"
            result.omitted += f", from {len(uses):,} uses in all" * bool(others)
        crossings = [x for box in boxes for x in self._across(box, node, index)]
        result.links += [link for link, _ in crossings]
        if left := sum(others for _, others in crossings):
            written_sum = sum(self.gradient(x, at) * slope.value for x, at, slope in result.links)
            result.rest = self.gradient(node, index) - written_sum
            result.omitted = "the other terms" if result.omitted else f"{left:,} more terms"
        return result

    def _across(self, box: Box, node: Node, index: Index) -> Iterator[tuple[Link, int]]:
        """The largest term through each result of a module, and how many others there are."""
        reading, inside = self.reading, set(box.nodes)
        ends = [
            x
            for x in box.nodes
            if x is reading.root or any(y not in inside for y, _ in reading.uses[x])
        ]
        for end in (x for x in ends if x is not node and x in self.gradients):
            order = [x for x in reversed(box.nodes) if x is end or x not in ends]
            slopes = push(order, {node: one_hot(node.out, index)}, [end]).get(end, 0)
            if count := np.count_nonzero(terms := np.nan_to_num(slopes * self.gradients[end])):
                of = plain_symbol(reading, end, at := largest_entry(terms))
                slope = ex.partial(of, plain_symbol(reading, node, index), slopes[at])
                yield Link(end, at, slope), int(count) - 1

    def _paths(self, user: Node, position: int, index: Index) -> tuple[Paths, float]:
        """The largest terms that pass through `user`, and how many there are."""
        rule, g = self._rule(user, position), self.gradients[user]
        if not rule.is_readable:
            return self._paths_by_halving(user, position, index)
        reached, slopes = rule.column(index)
        op, keeps_shape = op_of(user), user.out.shape == np.shape(user.inputs[position])
        if not reached.any() and keeps_shape and (op.elementwise or op.packs):
            return [(0.0, index)], 1  # a flat spot, as in a dead relu, is shown as a factor of 0
        if (reached & (g == 0)).any():
            used = reached & (self.reading.used.get(user, False) | (g != 0))
            reached = used if used.any() or reached.sum() > 1 else reached
        sizes = np.where(reached, np.nan_to_num(np.abs(g * slopes), nan=0.0), -1).ravel()
        count = int(reached.sum())
        largest = np.argsort(-sizes, kind="stable")[: min(count, MAX_TERMS)]
        return [(float(sizes[flat]), entry_at(user.out.shape, flat)) for flat in largest], count

    def _paths_by_halving(self, user: Node, position: int, index: Index) -> tuple[Paths, float]:
        """The same for a rule that cannot be traced: give it parts of `g`, and see what arrives."""
        g = np.asarray(self.gradients[user])
        uneven = (2 + np.cos(np.arange(g.size))).astype(g.dtype)  # so that terms do not cancel
        found: Paths = []
        ranges = [(0, g.size)] * bool(g.size)
        while ranges and len(found) <= MAX_TERMS:
            start, stop = ranges.pop()
            probe = np.zeros_like(uneven)
            probe[start:stop] = uneven[start:stop]
            if share_of(user, position, probe.reshape(g.shape))[index] == 0:
                continue
            if stop - start == 1:
                found.append((abs(float(g.flat[start])), entry_at(g.shape, start)))
            else:
                ranges += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
        return found, math.inf if ranges else len(found)

    def _slope(self, user: Node, position: int, at: Index, index: Index) -> Expression:
        """∂user[at]/∂input[index]: the rule's formula, provided that it gives the rule's number."""
        value = share_of(user, position, one_hot(user.out, at))[index]
        try:
            formula = self._rule(user, position).slope(at, index)
            # A NaN may come from another entry, multiplied by one of the probe's zeros.
            if agree(formula.value, value) or np.isnan(value):
                return formula
        except NoFormula:
            pass
        of, source = plain_symbol(self.reading, user, at), user.parents[position]
        assert source is not None
        return ex.partial(of, plain_symbol(self.reading, source, index), value)

    def _log_loss(self, user: Node, index: Index, share: Array) -> Link | None:
        """`y − t` as one step, where a loss is spelled out from a softmax and a log."""
        if (found := as_log_loss(self.reading, user, index)) is None:
            return None
        loss, scale, (node, at) = found
        slope = ex.product(ex.number(scale), self._slope(loss, 0, (), index))
        noise = 100 * np.finfo(user.out.dtype).eps * abs(self.gradient(node, at))
        is_right = np.isclose(self.gradient(node, at) * slope.value, share, rtol=1e-4, atol=noise)
        return Link(node, at, slope) if is_right else None
