"""Finding out why a gradient is wrong, by checking each recorded operation alone."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..core.complexes import side_by_side
from ..core.graph import Array, Node, history
from ..core.sweep import apply_rules, dense, fit
from ..nn.state import Snapshot
from ..source import place_of
from .channels import uneven
from .differences import Verdict, examine, glance
from .isolation import input_name, name_of
from .lines import Line, Target
from .progress import counted
from .quick import confirm
from .report import GradientError
from .reruns import tangent_of
from .rules import example_of, fault_of, subject_for, tracked_inputs
from .subject import Subject, variable_for
from .survey import Finding, survey, wrong
from .trial import Trial

LARGE = 10_000  # elements


@dataclass
class Culprit:
    node: Node
    fault: str
    example: str = ""  # the worst entry, at the operation's own input
    upstream: set[Node] = field(default_factory=set)

    def __str__(self) -> str:
        return f"`{name_of(self.node)}` ({place_of(self.node)}): {self.fault}."


def _uses(trial: Trial, built_in: bool = True) -> Iterator[tuple[Node, Array, list[int]]]:
    """The operations between the variables and the result, oldest first, with their gradients
    and the positions of the inputs that vary."""
    recording, weights = trial.recording, trial.channels.weights
    # A gradient of 1 would hide a rule that ignores it.
    found = recording.everywhere(weights * -abs(uneven(weights.size, 2)))
    varying = set(recording.nodes)
    for node in reversed(recording.order):
        positions = [k for k, parent in enumerate(node.parents) if parent in varying]
        if positions:
            varying.add(node)
            if node in found and (built_in or not (node.op and node.op.built_in)):
                yield node, np.where(np.isfinite(found[node]), found[node], 1.0), positions


def recheck(trial: Trial, mismatch: bool, built_in: bool) -> tuple[list[Culprit], list[Node]]:
    """The operations whose rules are wrong, one for each place, and those that sit at a kink.

    `mismatch` says that some gradient is known to be wrong. Without `built_in`, only the user's
    own primitives are checked.
    """
    culprits: dict[object, Culprit] = {}
    kinks = []
    for node, g, positions in counted(list(_uses(trial, built_in)), "operation"):
        alone = Trial(subject_for(node), trial.rtol, weights=side_by_side(g).ravel().astype(float))
        for position in positions if alone.seeds else ():
            if (key := (node.op, place_of(node), position)) in culprits:
                continue
            target, findings = Target(alone, tracked_inputs(node).index(position)), []
            if target.x.size > LARGE and node.op and node.op.built_in:
                findings = confirm(target, 0)
            findings = findings or survey(target, 1)
            if any(finding.verdict == Verdict.KINK for finding in findings):
                kinks.append(node)
            # Among several ties, a selection's fair share may lie outside both one-sided slopes.
            if not wrong(findings) or (not mismatch and _selects_among_ties(node, target)):
                continue
            if not _is_right_where_it_can_move(trial, node, position, worst := wrong(findings)[0]):
                example = example_of(target, worst)
                culprits[key] = Culprit(node, fault_of(node, target, findings), example)
    for node in trial.recording.order if culprits else ():
        for position, parent in enumerate(node.parents):
            culprit = culprits.get((node.op, place_of(node), position))
            if culprit and parent and parent not in culprit.upstream:
                culprit.upstream.update(history(parent))
    return list(culprits.values()), kinks


def _is_right_where_it_can_move(trial: Trial, node: Node, position: int, worst: Finding) -> bool:
    """Whether the rule is right for the inputs that this function can give it.

    A rule for symmetric matrices looks wrong if one entry moves alone, which never happens to
    `x @ x.T`. So move the function's variables, and check along the way that the input then goes.
    """
    if (node.op and node.op.elementwise) or not 1 < worst.line.direction.size <= LARGE:
        return False
    for tangent in (tangent_of(trial, node, position, seed) for seed in (3, 4)):
        if tangent is None or not np.isfinite(tangent).all() or not tangent.any():
            return False
        tangent = tangent / abs(tangent).max()
        line = Line(worst.line.target, np.flatnonzero(tangent), tangent[tangent != 0])
        estimate = examine(line, glance(line))
        would_show = worst.miss * abs(tangent[worst.entries[0]]) or np.inf
        miss = abs(estimate.slope - line.claimed)[worst.channel]
        if (estimate.verdict > Verdict.BLURRED).any() or not miss < would_show / 100:
            return False
    return True


def _selects_among_ties(node: Node, target: Target) -> bool:
    return bool(node.op and node.op.selects) and np.unique(target.x).size < target.x.size


def recheck_second_order(first: Trial) -> list[Culprit]:
    """The operations whose rules are right, but have wrong derivatives themselves."""
    fault = (
        "the second derivative is wrong. Its rule must itself be differentiable, "
        "so it may not take .data or .detach() of g, out or an input"
    )
    culprits: dict[object, Culprit] = {}
    for node, g, _ in _uses(first):
        if (key := (node.op, place_of(node))) not in culprits and _second_order_is_wrong(node, g):
            culprits[key] = Culprit(node, fault, "", set(history(node)))
    return list(culprits.values())


def _second_order_is_wrong(node: Node, g: Array) -> bool:
    alone, weights = subject_for(node), variable_for(g, "")

    def call(kind: type) -> Array:
        return np.sum(np.where(g != 0, alone.call(kind), 0) * weights.tensor)

    def is_wrong(trial: Trial) -> bool:
        numbers = range(len(trial.variables)) if trial.seeds else ()
        return any(wrong(survey(Target(trial, k), singly_up_to=1)) for k in numbers)

    # A rule that holds only for some inputs, such as symmetric ones, cannot be judged alone.
    subject = Subject(call, [*alone.variables, weights], Snapshot())
    return is_wrong(Trial(subject.gradient())) and not is_wrong(Trial(subject))


def insisting_on_shapes(node: Node, g: Array, wanted: Container[Node | None]) -> list[Array]:
    """`apply_rules`, which blames a rule whose result has the wrong shape."""
    shares = [dense(share) for share in apply_rules(node, g, node.out, node.inputs, wanted)]
    for position, (given, x) in enumerate(zip(shares, node.inputs, strict=True)):
        try:
            shares[position] = None if given is None else fit(given, x, node)
        except ValueError:
            swapped = x.ndim > 1 and given.shape == x.mT.shape
            fault = (
                f"backward has shape {given.shape}, but its {input_name(node, position)} has "
                f"shape {x.shape}" + ": it looks like the transpose" * swapped
            )
            raise GradientError(str(Culprit(node, fault)), culprits=[name_of(node)]) from None
    return shares
