"""Dropping repeated and dead work from a program."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.trees import key_of
from .program import CONSTANT, DRAW, EXPECT, EXPECT_FINITE, Program, Value, substitute, uniform

_HAVE_EFFECTS = (DRAW, EXPECT, EXPECT_FINITE)


def simplify(program: Program) -> None:
    merge_repeats(program)
    drop_dead(program)


def merge_repeats(program: Program) -> None:
    """Keep the first of each set of equal calls, and skip calls that change nothing."""
    first: dict[Any, Value] = {}
    replaced: dict[Value, Value] = {}

    def merged(x: Any) -> Any:
        if type(x) is not Value:
            return x
        if x.function == CONSTANT and x not in replaced:
            number = uniform(x)
            content = (x.data if number is None else number).tobytes()
            replaced[x] = first.setdefault((x.kind, x.shape, x.dtype, content), x)
        return replaced.get(x, x)

    steps = []
    for step in program.steps:
        step.args, step.settings = substitute(step.args, merged), substitute(step.settings, merged)
        _name_finite_check(step)
        same = _unchanged_operand(step)
        if same is None and step.function != DRAW:
            same = first.setdefault((step.function, key_of(step.args), key_of(step.settings)), step)
        if same is None or same is step:
            steps.append(step)
        else:
            replaced[step] = same
    program.steps, program.outputs = steps, [merged(x) for x in program.outputs]


def _unchanged_operand(step: Value) -> Value | None:
    """`x`, if the step is `x * 1`, `x / 1` or the like."""
    if step.settings or not step.args:
        return None
    candidates = []
    if step.function is np.multiply:
        candidates = [x for x, factor in (step.args, step.args[::-1]) if uniform(factor) == 1]
    elif (step.function is np.divide and uniform(step.args[1]) == 1) or step.function is np.reshape:
        candidates = step.args[:1]
    for x in candidates:
        if type(x) is Value and (x.kind, x.shape, x.dtype) == (step.kind, step.shape, step.dtype):
            return x
    return None


def _name_finite_check(step: Value) -> None:
    """`np.isfinite(x).all()`, expected to hold, has quicker forms than an array of booleans."""
    if step.function != EXPECT or step.args[1] is not True:
        return
    test = step.args[0]
    if test.function != np.logical_and.reduce or test.settings != {"axis": None}:
        return
    finite = test.args[0]
    is_finite_test = type(finite) is Value and finite.function is np.isfinite
    if is_finite_test and getattr(finite.args[0], "dtype", None) in (np.float32, np.float64):
        step.function, step.args = EXPECT_FINITE, finite.args


def drop_dead(program: Program) -> None:
    """Drop what no output or check needs. A step that data could make raise an error stays."""
    needed = set(program.outputs)
    steps = []
    for step in reversed(program.steps):
        if step in needed or step.function in _HAVE_EFFECTS or step.varies or _may_raise(step):
            steps.append(step)
            needed.update(step.operands())
    program.steps = steps[::-1]


def _may_raise(step: Value) -> bool:
    is_python = step.kind in (int, float, bool)
    index = step.settings.get("index") or (
        step.args[1] if getattr(step.function, "__name__", "") == "getitem" else ()
    )
    return is_python or (type(index) is tuple and any(type(part) is Value for part in index))
