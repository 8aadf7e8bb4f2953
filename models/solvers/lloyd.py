"""One start of k-Means, written once for data in memory and data on a cluster.

A start is a generator. It yields a question, the name of a method of `Points` with its
arguments, and is sent each block's answer. So one pass over a cluster can serve every start.
"""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...data.aliases import Floats, Rng
from ...data.rows import Rows
from .least_squares import EPSILON
from .nearest import TIE, Move, Points, best_moves, first_best, move_gains

T = TypeVar("T")
Question: TypeAlias = tuple[Any, ...]  # such as ("sums", centres)
Questions: TypeAlias = dict[int, Question]  # by the number of the start that asks
Asking: TypeAlias = Generator[Question, Any, T]  # asks questions, and in the end returns a T


class Run(NamedTuple):
    """The centres at the start and after each iteration, and how the last ones do."""

    steps: Floats
    counts: Floats
    inertia: float
    converged: bool


class PerBlock(tuple[Floats, ...]):
    """An argument that differs from block to block."""


def answer(starts: list[Asking[Run]], data: Rows, origin: Floats) -> list[Run]:
    """Run the starts to their results: in turn in memory, and side by side on a cluster."""
    points = None if data.is_remote else Points(data.data, origin, *data.beside)
    results: dict[int, Run] = {}
    for group in [range(len(starts))] if data.is_remote else [[at] for at in range(len(starts))]:
        replies: dict[int, object] = dict.fromkeys(group)
        while True:
            questions = {}
            for at, reply in replies.items():
                try:
                    questions[at] = starts[at].send(reply)
                except StopIteration as end:
                    results[at] = end.value
            if not questions:
                break
            found = data.each(_reply, questions=questions, origin=origin, points=points)
            replies = {at: [block[at] for block in found] for at in questions}
    return [results[at] for at in range(len(starts))]


def _reply(
    X: Floats, *w: Floats, block: int, questions: Questions, origin: Floats, points: Points | None
) -> dict[int, object]:
    replies, shared = {}, points or Points(X, origin, *w)
    for at, (name, *arguments) in questions.items():
        if points is None:
            shared.forget()
        own = [value[block] if isinstance(value, PerBlock) else value for value in arguments]
        replies[at] = getattr(shared, name)(*own)
    return replies


def plus_plus(count: int, sizes: Sequence[float], columns: int, rng: Rng) -> Asking[Floats]:
    """Greedy k-means++: draw rows by their squared distance from the centres, and keep the best.

    `sizes` has the total weight of each block.
    """
    chosen, weights = np.empty((0, columns)), np.array(sizes, float)
    for _ in range(count):
        draws = np.sort(1 - rng.random(2 + int(np.log(count)) if len(chosen) else 1))
        weights = weights if weights.any() else np.array(sizes, float)  # every row is a centre
        ends = np.cumsum(weights)
        owners = np.searchsorted(ends, draws * ends[-1])
        shares = 1 - (ends[owners] - draws * ends[-1]) / weights[owners]
        shares = PerBlock(shares[owners == block] for block in range(len(sizes)))
        candidates = np.concatenate((yield "rows_at", chosen, shares), dtype=np.float64)
        potentials = np.array((yield "potentials", chosen, candidates))
        best = first_best(potentials.sum(axis=0))
        chosen, weights = np.vstack([chosen, candidates[best]]), potentials[:, best]
    return chosen


def lloyd(centres: Floats, max_iter: int, shift: float, hartigan: bool) -> Asking[Run]:
    """Iterate until the centres' squared moves add up to less than `shift`, or to nothing.

    With `hartigan`, go on from there while moving single rows lowers the inertia.
    """
    steps, settled = [centres], None
    while True:
        totals = np.sum((yield "sums", centres), axis=0)
        counts = totals[:, -1]
        means = yield from _means(centres, totals)
        at_rest = np.all(np.sum((means - centres) ** 2, axis=1) <= _rounding(centres))
        slow = len(steps) > 1 and counts.all() and np.sum((centres - steps[-2]) ** 2) < shift
        converged = at_rest or slow
        if not converged and len(steps) <= max_iter:
            steps.append(centres := means)
            continue
        run = Run(np.array(steps), counts, sum((yield "inertia", centres)), bool(converged))
        if settled is not None and not (converged and run.inertia < settled.inertia):
            return settled
        if not (hartigan and converged and counts.all()) or len(steps) > max_iter:
            return run
        offers = best_moves([move for block in (yield "moves", centres, counts) for move in block])
        better = _after_moves(centres, counts, offers, TIE * run.inertia)
        if better is None:
            return run
        settled = run
        steps.append(centres := better)


def _rounding(centres: Floats) -> Floats:
    """For each centre, a squared distance that rounding its mean could account for."""
    return np.sum((16 * EPSILON * centres) ** 2, axis=1)


def _means(centres: Floats, totals: Floats) -> Asking[Floats]:
    """The next centres. One with no rows goes to the row that is farthest from any other."""
    counts = totals[:, -1:]
    means = np.where(counts > 0, totals[:, :-1] / np.where(counts, counts, 1), centres)
    placed = counts[:, 0] > 0
    for empty in np.flatnonzero(~placed):
        found = yield "farthest", means[placed]
        error, row = found[first_best([-error for error, _ in found])]
        if error <= max(counts.max(), 1) * _rounding(row[None].astype(np.float64))[0]:
            break  # every row is at a centre already
        means[empty], placed[empty] = row, True
    return means


def _after_moves(
    centres: Floats, counts: Floats, offers: list[Move], least_gain: float
) -> Floats | None:
    """The means after each offered row that still gains has moved (Hartigan). None if none did."""
    means, counts, moved = centres.copy(), counts.copy(), False
    for _, source, row, weight in offers:
        squares = np.sum((means - row) ** 2, axis=1, keepdims=True)
        gains = move_gains(squares, np.array([source]), counts, weight)[:, 0]
        target = gains.argmax()
        if gains[target] > least_gain:
            for cluster, change in ((source, -weight), (target, weight)):
                counts[cluster] += change
                means[cluster] += change * (row - means[cluster]) / counts[cluster]
            moved = True
    return means if moved else None
