"""Confirming the gradient of a whole array in a few evaluations. This never refutes one."""

import numpy as np

from ..core.graph import Array
from .channels import uneven
from .differences import Estimate, Verdict, central
from .lines import Line, Target
from .survey import Finding

# The largest is for slopes that rounding would hide. The small ones pass between the kinks that
# lie about a network with a million ReLUs.
STEPS = (4e-3, 4e-5, 1e-6, 3e-8, 1e-8, 3e-9)
CLOSE = 1e-7  # agreement, relative to the norm of the array's gradient
COARSEST = 1e-4  # and the most rounding that agreement may hide in
NOTHING = 1e-10  # a slope that is zero but for rounding, relative to the largest of any array


def confirm(target: Target, scatter: Array) -> list[Finding]:
    """One finding for all the entries, or none if they need a closer look.

    `scatter` is the noise of each channel.
    """
    entries, largest = np.flatnonzero(target.free), target.trial.largest
    sizes = abs(target.claimed[:, entries]).max(axis=0)
    if not entries.size or not np.isfinite(sizes).all():
        return []
    # The steepest entries move less, so that they do not drown the rest.
    real = sizes[sizes > NOTHING * largest.max()]
    damping, rung = 1 / np.maximum(sizes / (10 * np.median(real) if real.size else np.inf), 1), 1
    for seed in range(len(STEPS)):
        # Along a direction in which the slopes cancel, a wrong factor would not show.
        choices = damping * uneven(3 * entries.size, seed + 10).reshape(3, -1)
        direction = choices[abs(target.claimed[:, entries] @ choices.T).min(axis=0).argmax()]
        line = Line(target, entries, direction)
        noise = 8 * (line.floor + scatter) / line.unit  # in a slope, at a step of 1
        if seed == 0 and (noise > CLOSE * STEPS[1] * line.norm).all():
            rung = 0
        step, rounding = STEPS[rung] * line.unit, noise / STEPS[rung]
        if (rounding > COARSEST * line.norm + 100 * NOTHING * largest).any():
            break
        slope, bend, _ = central(line, step)
        allowed = CLOSE * line.norm + rounding + NOTHING * largest
        if ((abs(slope - line.claimed) <= allowed) & (abs(bend) <= 100 * allowed)).all():
            verdict = np.full(slope.shape, Verdict.AGREES)
            estimate = Estimate(verdict, slope, allowed, np.full(slope.shape, step), verdict < 0)
            return [Finding(line, estimate)]
        if (rung and (abs(bend) <= allowed).all()) or (rung := rung + 1) == len(STEPS):
            break  # with no bend to explain the miss, smaller steps would only blur it
    return []
