"""One recorded operation as a function to survey, and words for the fault in its rule."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from ..core.graph import Array, Node
from ..wording import entry_name
from .channels import Channels
from .isolation import input_name, share, with_inputs
from .patterns import factor, pattern
from .report import against
from .subject import OUTSIDE_DOMAIN
from .survey import Finding, Target, wrong
from .trial import precision


def target_of(node: Node, position: int, g: Array) -> Target | None:
    """`node` as a function of one of its inputs."""
    assert node.op is not None
    like, forward = node.inputs[position], node.op.forward
    if like.dtype != np.float64:
        inputs = [x.astype(float) if k == position else x for k, x in enumerate(node.inputs)]
        node = with_inputs(node, inputs)
    channels = Channels(np.ravel(node.out).astype(float), np.ravel(g).astype(float))
    if not len(channels) or not like.size:
        return None

    def inputs_at(x: Array) -> list[Array]:
        x = x.reshape(like.shape) if isinstance(like, np.ndarray) else x[0]
        return [*node.inputs[:position], x, *node.inputs[position + 1 :]]

    def outputs(x: Array) -> Array | None:
        try:
            return np.ravel(forward(*inputs_at(x), **node.settings))
        except OUTSIDE_DOMAIN:
            return None

    def claimed_at(x: Array, channel: int) -> Array:
        moved = outputs(x)
        if moved is None or moved.size != node.out.size:
            return np.full(x.size, np.nan)
        return claimed_by(with_inputs(node, inputs_at(x)), position, channels)[channel]

    @cache
    def rounding() -> tuple[Array, Array]:
        # A stable operation gives the exact result for inputs that are off by their last digit.
        noise = np.zeros(len(channels))
        for k in (k for k, parent in enumerate(node.parents) if parent is not None):
            terms = abs(claimed_by(node, k, channels) * np.ravel(node.inputs[k]))
            noise += eps * np.sum(terms, axis=1, where=np.isfinite(terms))
        return noise, np.zeros(claimed.shape)

    claimed, eps = claimed_by(node, position, channels), precision(node.out)
    x = np.ravel(node.inputs[position])
    return Target(x, outputs, channels, claimed, claimed_at, rounding, eps)


def claimed_by(node: Node, position: int, channels: Channels) -> Array:
    seeds = (channels.seed(k).reshape(node.out.shape) for k in range(len(channels)))
    return np.array([share(node, position, seed).ravel() for seed in seeds], float)


def fault_of(node: Node, position: int, target: Target, findings: list[Finding]) -> str:
    def fits(gradient: Array) -> bool:
        return all(finding.allows(gradient) for finding in findings)

    several = sum(parent is not None for parent in node.parents) > 1
    which = f" for its {input_name(node, position)}" * several
    worst, channels = wrong(findings)[0], target.channels
    twice = Channels(channels.base, 2 * channels.weights, channels.members)
    if target.claimed.any() and np.array_equal(claimed_by(node, position, twice), target.claimed):
        return f"backward ignores the incoming gradient g{which}"
    shape, pair = node.inputs[position].shape, (worst.backward, worst.numerical)
    found = pattern(target.claimed, shape, pair, fits)
    if found and ("×" not in found or _is_borne_out(target, findings)):
        return f"backward {found}{which}"
    for k, x in enumerate(node.inputs):
        if np.ndim(x) >= 2 and x.shape[-1] == x.shape[-2]:
            twin = replace(node, inputs=[*node.inputs[:k], x.mT, *node.inputs[k + 1 :]])
            if fits(claimed_by(twin, position, channels)):
                return f"backward{which} is off by a transpose of its {input_name(node, k)}"
    ratio = f" ({factor(*pair)}× at the worst entry)" if all(pair) else ""
    return f"backward differs from the numerical derivative{which}{ratio}"


def _is_borne_out(target: Target, findings: list[Finding]) -> bool:
    """Whether a ratio rests on more than the one entry that it was taken from."""
    return target.x.size == 1 or sum(finding.entries.size for finding in findings) > 1


def example_of(node: Node, position: int, target: Target, worst: Finding) -> str:
    entry = entry_name(input_name(node, position), node.inputs[position].shape, worst.entries[0])
    part = target.channels.members[worst.channel]
    weight = target.channels.weights[part[0]] if part.size == 1 else 1
    return f"{entry}: {against(worst.backward / weight, worst.numerical / weight)}"
