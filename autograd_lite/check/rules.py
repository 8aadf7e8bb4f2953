"""One recorded operation as a subject of its own, and words for the fault in its rule."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core.graph import Array, Node
from ..core.record import recorded
from ..nn.state import Snapshot
from ..wording import entry_name
from .isolation import input_name
from .lines import Target
from .report import against, factor
from .subject import OUTSIDE_DOMAIN, Subject, variable_for
from .survey import Finding, wrong


def tracked_inputs(node: Node) -> list[int]:
    return [position for position, parent in enumerate(node.parents) if parent]


def subject_for(node: Node) -> Subject:
    """`node` as a function of its tracked inputs."""
    assert node.op is not None
    run, inputs, variables = recorded(node.op), list(node.inputs), []
    for position in tracked_inputs(node):
        variables.append(variable_for(inputs[position], input_name(node, position)))
        inputs[position] = variables[-1].tensor
    return Subject(lambda kind: run(*inputs, **node.settings), variables, Snapshot())


def fault_of(node: Node, target: Target, findings: list[Finding]) -> str:
    """How the rule of `node` for one input relates to the truth."""

    def fits(gradient: Array) -> bool:
        return all(finding.allows(gradient) for finding in findings)

    def claimed_by(other: Node, scale: float = 1) -> Array:
        recording = subject_for(other).record({})
        return np.array([recording.backward(scale * g)[target.number] for g in target.trial.seeds])

    claimed, shape, worst = target.claimed, target.variable.shape, wrong(findings)[0]
    given, true, truth = worst.backward, worst.numerical, "the numerical derivative"
    which = f" for its {target.variable.name}" * (len(target.trial.variables) > 1)
    if claimed.any() and np.array_equal(claimed_by(node, 2), claimed):
        return f"backward ignores the incoming gradient g{which}"
    if not np.isfinite(given):
        return f"backward is not finite, though {truth} is{which}"
    if not claimed.any():
        return f"backward is zero, though {truth} is not{which}"
    # A ratio has to rest on more than the one entry that it was taken from.
    is_borne_out = target.x.size == 1 or sum(finding.entries.size for finding in findings) > 1
    if is_borne_out and fits(-claimed):
        return f"backward has the wrong sign: it is −1.00× {truth}{which}"
    swapped = claimed.reshape(len(claimed), *shape[:-2], *shape[-2:][::-1])
    if len(shape) > 1 and fits(swapped.mT.reshape(claimed.shape)):
        return f"backward is the transpose of {truth}{which}"
    if is_borne_out and given and true and fits(claimed * (true / given)):
        sign = "has the wrong sign: it " * bool((given < 0) != (true < 0))
        return f"backward {sign}is {factor(given, true)}× {truth}{which}"
    for k, x in enumerate(node.inputs):
        if np.ndim(x) >= 2 and x.shape[-1] == x.shape[-2]:
            twin = replace(node, inputs=[*node.inputs[:k], x.mT, *node.inputs[k + 1 :]])
            with suppress(*OUTSIDE_DOMAIN):
                if fits(claimed_by(twin)):
                    return f"backward{which} is off by a transpose of its {input_name(node, k)}"
    ratio = f" ({factor(given, true)}× at the worst entry)" if given and true else ""
    return f"backward differs from {truth}{which}{ratio}"


def example_of(target: Target, worst: Finding) -> str:
    entry = entry_name(target.variable.name, target.variable.shape, worst.entries[0])
    part = target.trial.channels.members[worst.channel]
    weight = target.trial.channels.weights[part[0]] if part.size == 1 else 1
    return f"{entry}: {against(worst.backward / weight, worst.numerical / weight)}"
