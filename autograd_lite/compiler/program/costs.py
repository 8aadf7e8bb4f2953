"""Rough times, from a program alone. No decision reads the clock, so one seed gives one result."""

import math
import operator
from typing import NamedTuple

import numpy as np

from . import Loop, Program, Value, is_literal, is_part

SAMPLED = 500  # so many calls speak for a longer program
_PRODUCTS = (np.matmul, np.dot, np.tensordot, np.einsum)
_SLOW = {np.exp, np.log, np.log1p, np.expm1, np.tanh, np.sin, np.cos, np.power, np.logaddexp}


class Costs(NamedTuple):
    """In seconds, on a usual processor."""

    eager: float  # one call of the plain function
    numpy: float  # one run of NumPy code
    tracing: float  # over and above an eager call
    writing: float  # the NumPy code
    compiling: float  # the native code


class _Size(NamedTuple):
    written: float  # calls in the program
    made: float  # calls in one run, which makes those of a loop at each turn
    work: float  # seconds of arithmetic and memory traffic


def costs_of(program: Program) -> Costs:
    written, made, work = _size_of(program)
    kinds = len({(call.function, call.shape) for call in _sample(program, nested=True)})
    in_loops = max(written - len(program.calls), 0)  # traced and written a few times over
    lowering = written * 3e-4
    if is_long(program):  # each kind of call is lowered only once, and most share their code
        shapes = len({call.shape for call in program.calls})
        lowering, kinds = written * 8e-6 + shapes * 2e-3, min(kinds, 30)
    return Costs(
        eager=2e-5 + made * 4e-6 + work,
        numpy=5e-6 + made * 8e-7 + work,
        tracing=2e-3 + len(program.inputs) * 1e-4 + written * 8e-6 + in_loops * 1e-4,
        writing=2e-3 + written * 2e-5,
        compiling=0.2 + kinds * 4e-3 + lowering,
    )


def is_long(program: Program) -> bool:
    """Whether lowering it call by call would take longer than a few eager runs do."""
    seconds = len(program.calls) * 3e-4
    return seconds > 0.4 and seconds > 4 * _size_of(program).work


def _sample(program: Program, nested: bool = False) -> list[Value]:
    calls = program.calls
    if len(calls) > SAMPLED:  # steps of the golden ratio never keep time with a loop
        picks = np.arange(SAMPLED) * (math.sqrt(5) - 1) / 2 % 1 * len(calls)
        calls = [calls[k] for k in picks.astype(int).tolist()]
    bodies = [x.function.body for x in calls if nested and type(x.function) is Loop]
    return calls + [call for body in bodies for call in _sample(body, nested)]


def _size_of(program: Program) -> _Size:
    sample = _sample(program)
    totals = map(sum, zip((0, 0, 0), *map(_size_of_call, sample), strict=True))
    return _Size(*(x * len(program.calls) / max(len(sample), 1) for x in totals))


def _size_of_call(call: Value) -> _Size:
    if type(loop := call.function) is Loop:
        written, made, work = _size_of(loop.body)
        return _Size(written, made * loop.turns, work * loop.turns)
    function, sizes = call.numpy_function, [x.size for x in call.operands()]
    if function in _PRODUCTS and len(sizes) == 2:
        products = math.sqrt(sizes[0] * sizes[1] * call.size)  # exact for two matrices
        return _Size(1, 1, products * 3e-11 + (sum(sizes) + call.size) * 5e-10)
    if function in (np.linalg.cholesky, np.linalg.solve) and call.size:
        return _Size(1, 1, call.size * (max(call.shape[-2:]) * 5e-11 + 5e-10))
    if function is operator.getitem:
        return _Size(1, 1, 0 if is_part(call) or is_literal(call.args[1]) else call.size * 2e-9)
    if call.is_write:  # which touches only what it writes
        count = getattr(call.args[0], "size", 1)
        return _Size(1, 1, count * (5e-10 if is_literal(call.settings["index"]) else 1.4e-8))
    is_reduction = isinstance(getattr(function, "__self__", None), np.ufunc)
    count = max(call.size, *sizes[:is_reduction], 0)
    return _Size(1, 1, count * (2e-9 if function in _SLOW else 5e-10))
