"""Dropping repeated and dead work from a program."""

import operator
from collections import defaultdict
from typing import Any

import numpy as np

from ...core.trees import key_of
from . import (
    CONSTANT,
    DRAW,
    EXPECT,
    EXPECT_FINITE,
    Arguments,
    Loop,
    Program,
    Value,
    is_part,
    substitute,
    uniform,
)
from .writes import tidy_writes

_HAVE_EFFECTS = (DRAW, EXPECT, EXPECT_FINITE)


def simplify(program: Program) -> None:
    merge_repeats(program)
    drop_dead(program)


def merge_repeats(program: Program) -> None:
    """Keep the first of each set of equal calls, and skip calls that change nothing."""
    first: dict[object, Value] = {}
    replaced: dict[Value, Value] = {}

    def merged(x: Any) -> Value:
        if type(x) is not Value:
            return x
        if x.function == CONSTANT and x not in replaced:
            number = uniform(x)
            content = (x.data if number is None else number).tobytes()
            replaced[x] = first.setdefault((x.kind, x.shape, x.dtype, content), x)
        return replaced.get(x, x)

    calls = []
    for call in program.calls:
        call.args, call.settings = substitute(call.args, merged), substitute(call.settings, merged)
        _name_finite_check(call)
        same = _unchanged_operand(call)
        if same is None and call.function != DRAW:
            same = first.setdefault((call.function, key_of(call.args), key_of(call.settings)), call)
        if same is None or same is call:
            calls.append(call)
        else:
            replaced[call] = same
    program.calls, program.outputs = calls, [merged(x) for x in program.outputs]


def _unchanged_operand(call: Value) -> Value | None:
    """`x`, if the call is `x * 1`, `x / 1` or the like."""
    if call.settings or not call.args:
        return None
    candidates: Arguments = []
    if call.function is np.multiply:
        candidates = [x for x, factor in (call.args, call.args[::-1]) if uniform(factor) == 1]
    elif (call.function is np.divide and uniform(call.args[1]) == 1) or call.function is np.reshape:
        candidates = call.args[:1]
    for x in candidates:
        if type(x) is Value and (x.kind, x.shape, x.dtype) == (call.kind, call.shape, call.dtype):
            return x
    return None


def _name_finite_check(call: Value) -> None:
    """`np.isfinite(x).all()`, expected to hold, has quicker forms than an array of booleans."""
    if call.function != EXPECT or call.args[1] is not True:
        return
    test = call.args[0]
    if test.function != np.logical_and.reduce or test.settings != {"axis": None}:
        return
    finite = test.args[0]
    is_finite_test = type(finite) is Value and finite.function is np.isfinite
    if is_finite_test and getattr(finite.args[0], "dtype", None) in (np.float32, np.float64):
        call.function, call.args = EXPECT_FINITE, finite.args


def drop_dead(program: Program) -> None:
    """Drop what no output or check needs. A call that data could make raise an error stays."""
    needed = set(program.outputs)
    calls: list[Value] = []
    parts: dict[Value, list[Value]] = defaultdict(list)
    for call in reversed(program.calls):
        if call in needed or must_run(call):
            if is_part(call):
                needed.add(call.args[0])
                parts[call.args[0]].append(call)
                continue
            if type(call.function) is Loop:
                _trim_loop(call, parts[call])
            calls += *parts.get(call, ()), call  # so that a tuple is taken apart at once
            needed.update(call.operands())
    program.calls = calls[::-1]


def _trim_loop(call: Value, parts: list[Value]) -> None:
    """Give the call a loop of its own, which computes only these `parts` of its results."""
    loop, body = call.function, call.function.body
    wanted = {part.args[1] for part in parts}
    following = dict(zip(body.inputs[: loop.states], body.outputs, strict=False))
    waiting = [*(body.outputs[k] for k in wanted), *filter(must_run, body.calls)]
    waiting += [body.inputs[k] for k in wanted if k < loop.states]
    needed = set()
    while waiting:
        if (x := waiting.pop()) not in needed:
            needed.add(x)
            waiting += [following[x]] if x in following else x.operands()
    given = [k for k, x in enumerate(body.inputs) if x in needed]
    states = [k for k in given if k < loop.states]
    results = states + sorted(k for k in wanted if k >= loop.states)
    twins: dict[Value, Value] = {}
    for x in filter(needed.__contains__, body.calls):
        twins[x] = x.on(twins)
    outputs = [twins.get(body.outputs[k], body.outputs[k]) for k in results]
    trimmed = Program([body.inputs[k] for k in given], list(twins.values()), outputs)
    tidy_writes(trimmed)
    simplify(trimmed)
    rows = sum(loop.states <= k < loop.states + loop.rows for k in given)
    call.function = Loop(trimmed, len(states), rows, loop.turns, loop.backwards)
    call.args, call.settings = [call.args[k] for k in given], {}
    for part in parts:
        part.args = (call, results.index(part.args[1]))


def must_run(call: Value) -> bool:
    if type(call.function) is Loop:
        return any(map(must_run, call.function.body.calls))
    return call.function in _HAVE_EFFECTS or call.varies or _may_raise(call)


def _may_raise(call: Value) -> bool:
    """Python's arithmetic can divide by zero, and a computed index can be out of range."""
    is_python = call.kind in (int, float, bool, complex)
    index = call.args[1] if call.function is operator.getitem else call.settings.get("index")
    return is_python or (type(index) is tuple and any(type(part) is Value for part in index))
