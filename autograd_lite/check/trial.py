"""A subject at its given point: its gradients, and how much rounding can have moved them."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from functools import cached_property

import numpy as np

from ..core.graph import Array, Node
from ..core.sweep import apply_rules, dense
from .channels import Channels, uneven
from .differences import EPS
from .subject import OUTSIDE_DOMAIN, Subject
from .survey import Target

OUTPUTS_SINGLY_UP_TO = 64
LARGEST_JACOBIAN = 100_000
JITTER = 1e-10  # stands in for rounding: far above it, and yet small enough to act linearly


def precision(x: Array) -> float:
    return max(float(np.finfo(x.dtype).eps), EPS) if x.dtype.kind in "fc" else EPS


class Trial:
    """`summed` checks the gradient of the sum of the results, and not each result's own."""

    def __init__(self, subject: Subject, summed: bool = False) -> None:
        self.subject, self.variables = subject, subject.variables
        self.recording = recording = subject.record({})
        flat = recording.flat
        everything, ones = np.arange(flat.size), np.ones(flat.size)
        small = flat.size * sum(recording.sizes) <= LARGEST_JACOBIAN
        if summed or flat.size == 1:
            self.channels = Channels(flat, ones, [everything])
        elif flat.size <= OUTPUTS_SINGLY_UP_TO and small:
            self.channels = Channels(flat, ones, list(everything[:, None]))
        else:
            self.channels = Channels(flat, uneven(flat.size))
        self.seeds = [self.channels.seed(k) for k in range(len(self.channels))]
        self.eps = max((precision(node.out) for node in recording.order if node.op), default=EPS)

    @cached_property
    def claimed(self) -> list[Array]:
        """For each variable, its gradient by channel and entry."""
        rows = [self.recording.backward(seed) for seed in self.seeds]
        return [np.array([row[k] for row in rows]) for k in range(len(self.variables))]

    def reaches(self, number: int) -> bool:
        return self.recording.nodes[number] in self.recording.order

    def is_repeatable(self, calls: int) -> bool:
        """Whether more calls give the same results, but for the order of a threaded sum."""
        base = self.recording.flat
        for _ in range(calls):
            again = self.subject.outputs({})
            if again is None or again.shape != base.shape:
                return False
            if not np.allclose(again, base, rtol=8 * self.eps, atol=0, equal_nan=True):
                return False
        return True

    def is_linear(self) -> bool:
        """Whether the gradient scales with the seed, as it does if every rule heeds `g`."""
        scaled = self.recording.backward(-2 * self.seeds[0])
        return all(
            np.allclose(twice, -2 * claimed[0], rtol=1e-9, atol=1e-300, equal_nan=True)
            for twice, claimed in zip(scaled, self.claimed, strict=True)
        )

    def target(self, number: int) -> Target:
        def claimed_at(x: Array, channel: int) -> Array:
            return self._backward_at({number: x}, self.seeds[channel])[number]

        return Target(
            self.variables[number].x,
            lambda x: self.subject.outputs({number: x}),
            self.channels,
            self.claimed[number],
            claimed_at,
            lambda: (self.noise, self.slack[number]),
            self.eps,
        )

    def _backward_at(self, moved: dict[int, Array], seed: Array) -> list[Array]:
        with suppress(*OUTSIDE_DOMAIN):
            recording = self.subject.record(moved)
            if recording.flat.shape == seed.shape:
                return recording.backward(seed)
        return [np.full(size, np.nan) for size in self.recording.sizes]

    @cached_property
    def noise(self) -> Array:
        """A bound on each channel's rounding: every node's, weighted by the node's gradient."""
        bounds = np.zeros(len(self.seeds))
        for channel, seed in enumerate(self.seeds):
            for node, g in self.recording.everywhere(seed).items():
                if node.parents:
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
        for channel, seed in enumerate(self.seeds):
            nearby = {k: jittered(variable.x) for k, variable in enumerate(self.variables)}
            runs = [self.recording.backward(seed, pull) for _ in range(2)]
            for run in (*runs, self._backward_at(nearby, seed)):
                for bound, claimed, gradient in zip(bounds, self.claimed, run, strict=True):
                    moved = np.nan_to_num(abs(gradient - claimed[channel]), posinf=0)
                    bound[channel] += moved * (16 * self.eps / size)
        return bounds
