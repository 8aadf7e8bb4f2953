"""A subject at its given point: its gradients, and how much rounding can have moved them."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from functools import cached_property

import numpy as np

from ..core.graph import Array, Node
from ..core.sweep import apply_rules, dense
from .channels import Channels, uneven
from .subject import OUTSIDE_DOMAIN, Subject

EPS = float(np.finfo(np.float64).eps)
OUTPUTS_SINGLY_UP_TO = 64
LARGEST_JACOBIAN = 100_000
JITTER = 1e-10  # stands in for rounding: far above it, and yet small enough to act linearly


def precision(x: Array) -> float:
    return max(float(np.finfo(x.dtype).eps), EPS) if x.dtype.kind in "fc" else EPS


class Trial:
    """With `weights`, the gradients are those of weighted sums of the results."""

    first: Trial | None = None  # at order 2, the trial whose gradients are this one's results

    def __init__(self, subject: Subject, rtol: float | None = None, weights: Array = None) -> None:
        self.subject, self.variables, self.rtol = subject, subject.variables, rtol
        self.recording = recording = subject.record({})
        flat = recording.flat
        everything, ones = np.arange(flat.size), np.ones(flat.size)
        small = flat.size * sum(recording.sizes) <= LARGEST_JACOBIAN
        if weights is not None:
            self.channels = Channels(flat, weights)
        elif subject.is_homework or flat.size == 1:
            self.channels = Channels(flat, ones, [everything])
        elif flat.size <= OUTPUTS_SINGLY_UP_TO and small:
            self.channels = Channels(flat, ones, list(everything[:, None]))
        else:
            self.channels = Channels(flat, uneven(flat.size))
        self.seeds = [self.channels.seed(k) for k in range(len(self.channels.members))]
        self.eps = max((precision(node.out) for node in recording.order if node.op), default=EPS)
        # A solver's error is smooth until it chooses other steps, so only long steps show it.
        self.roughness = self.scatter(2e-3, order=6) / 4 if subject.calls_solver else 0

    @cached_property
    def claimed(self) -> list[Array]:
        """For each variable, its gradient by channel and entry."""
        rows = [self.recording.backward(seed) for seed in self.seeds]
        return [np.array([row[k] for row in rows]) for k in range(len(self.variables))]

    def second_order(self, rtol: float | None) -> Trial:
        second = Trial(self.subject.gradient(), rtol)
        second.first = self
        return second

    def reaches(self, number: int) -> bool:
        return self.recording.nodes[number] in self.recording.order

    def is_repeatable(self, calls: int) -> bool:
        """Whether more calls give the same results, but for the order of a threaded sum."""
        base = self.recording.flat
        return all(
            again is not None
            and again.shape == base.shape
            and np.allclose(again, base, rtol=8 * self.eps, atol=0, equal_nan=True)
            for again in map(self.subject.outputs, [{}] * calls)
        )

    def change(self, moved: dict[int, Array]) -> Array:
        """How far each channel moves, with other values for the variables numbered in `moved`."""
        return self.channels.change(self.subject.outputs(moved))

    @cached_property
    def largest(self) -> Array:
        """Each channel's largest slope."""
        return np.nan_to_num(abs(np.hstack(self.claimed)), posinf=0).max(axis=1)

    def scatter(self, step: float, order: int = 3) -> Array:
        """Each channel's noise, from high differences of calls that are `step` apart."""
        shifts = [step * v.x * uneven(v.x.size, k) for k, v in enumerate(self.variables)]
        points = ({k: v.x + n * shifts[k] for k, v in enumerate(self.variables)} for n in range(10))
        changes = [self.change(point) for point in points]
        return np.nan_to_num(np.median(abs(np.diff(changes, order, axis=0)), axis=0), posinf=0)

    def backward_at(self, moved: dict[int, Array], seeds: list[Array]) -> list[list[Array]]:
        """By seed and variable. They are NaN outside the function's domain."""
        with suppress(*OUTSIDE_DOMAIN):
            recording = self.subject.record(moved)
            if recording.flat.shape == self.recording.flat.shape:
                return [recording.backward(seed) for seed in seeds]
        return [[np.full(size, np.nan) for size in self.recording.sizes]] * len(seeds)

    @cached_property
    def noise(self) -> Array:
        """A bound on each channel's rounding: every node's, weighted by the node's gradient."""
        bounds = np.zeros(len(self.seeds))
        for channel, seed in enumerate(self.seeds):
            for node, g in self.recording.everywhere(seed).items():
                if node.op:
                    terms = abs(g * (precision(node.out) * abs(node.out).astype(float) + 5e-324))
                    bounds[channel] += np.sum(terms, where=np.isfinite(terms))
        return bounds

    @cached_property
    def slack(self) -> list[Array]:
        """A bound on the rounding in `claimed`, from backward passes with exaggerated rounding."""
        rng, size = np.random.default_rng(0), max(JITTER, 100 * self.eps)

        def jittered(x: Array) -> Array:
            return (x * (1 + size * rng.standard_normal(x.shape))).astype(x.dtype)

        def pull(node: Node, g: Array, wanted: Container[Node | None]) -> list[Array]:
            assert node.op is not None
            out = jittered(node.out) if node.op.elementwise and not node.op.selects else node.out
            shares = map(dense, apply_rules(node, g, out, node.inputs, wanted))
            return [share if share is None else jittered(share) for share in shares]

        bounds = [np.zeros(claimed.shape) for claimed in self.claimed]
        nearby = {k: jittered(variable.x) for k, variable in enumerate(self.variables)}
        for channel, beside in enumerate(self.backward_at(nearby, self.seeds)):
            runs = [self.recording.backward(self.seeds[channel], pull) for _ in range(2)]
            for run in (*runs, beside):
                for bound, claimed, gradient in zip(bounds, self.claimed, run, strict=True):
                    moved = np.nan_to_num(abs(gradient - claimed[channel]), posinf=0)
                    bound[channel] += moved * (16 * self.eps / size)
        return bounds


class ByDifferences(Trial):
    """A trial of the user's gradients, which takes nothing from the graph."""

    def __init__(self, subject: Subject, forms: list[Array], rtol: float, zero: float) -> None:
        """`zero` is what rounding may leave of a zero, as a share of the largest slope."""
        super().__init__(subject, rtol)
        self.claimed = [np.zeros((1, variable.x.size)) for variable in self.variables]
        for variable, form, claimed in zip(self.variables, forms, self.claimed, strict=True):
            if getattr(form, "shape", None) == variable.shape:
                claimed[0] = form.ravel()
        self.noise = 4 * self.scatter(1e-6)  # a step that float32 inside the function can feel
        self.eps = float(np.clip(np.nan_to_num(self.noise / self.channels.size)[0] / 8, EPS, 1e-7))
        self.slack = [np.full(form.shape, zero * self.largest) for form in self.claimed]

    def reaches(self, number: int) -> bool:
        return True
