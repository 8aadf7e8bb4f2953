"""Gathering the calls of a passage, with a key that is equal wherever the same code will do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....core.graph import Settings
from ...program import CONSTANT, INPUT, Arguments, Program, Value, is_literal, substitute, uniform
from ...program.passes import simplify
from ..ir import Ints
from ..lower import dtype_of, is_supported
from ..routine import NeedsNumPy, Routine
from .workspace import Block


@dataclass(eq=False)
class Passage:
    program: Program
    routine: Routine | None  # None if NumPy runs it
    uses: int = 0


class Entry(NamedTuple):
    """What gives the value `call` in a passage, which may be another call than in the program."""

    call: Value
    function: object
    args: Arguments
    settings: Settings


class Gathering:
    """A passage in the making. `numbers` counts its calls from 1 up, its inputs from -1 down."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.inputs: list[Value] = []
        self.numbers: dict[Value, int] = {}
        self.key: list[object] = []
        self.in_numpy = False
        self.overlaps = False  # the last call writes to memory that the others read
        self.viewed: list[Block] = []  # since the last passage, which may have been their last use

    def makes(self, x: Value) -> bool:
        return self.numbers.get(x, 0) > 0

    def add(self, call: Value, function: object, args: Arguments, settings: Settings) -> None:
        key, numbers = self.key, self.numbers
        key += function, call.shape
        for x in args:
            key.append(numbers.get(x) or self._number(x) if type(x) is Value else self._text(x))
        if settings:
            key.append(self._text(settings))
        self.entries.append(Entry(call, function, args, settings))
        numbers[call] = len(self.entries)

    def _number(self, x: Value) -> object:
        if x.function is CONSTANT and x.shape and ((fill := uniform(x)) in (0, 1) or not x.size):
            return x.shape, x.dtype, repr(fill)
        self.inputs.append(x)
        self.numbers[x] = -len(self.inputs)
        return self.numbers[x]

    def _text(self, tree: object) -> str:
        def named(x: object) -> object:
            return {self.numbers.get(x) or self._number(x)} if type(x) is Value else x

        return repr(tree if type(tree) is tuple and is_literal(tree) else substitute(tree, named))

    def passage(self, strides: Sequence[Ints], outputs: Sequence[Value]) -> Passage:
        inputs = [x.like(INPUT) for x in self.inputs]
        twins, calls = dict(zip(self.inputs, inputs, strict=True)), {}
        for call, function, args, settings in self.entries:
            twin = call.like(function, args, settings).on(twins)
            twin.varies = call.varies
            if function is np.copy and not self.in_numpy and twin.kind is twin.args[0].kind:
                twins[call] = twin.args[0]  # nothing is overwritten before the passage ends
            else:
                twins[call], calls[twin] = twin, call
        program = Program(inputs, list(calls), [twins[x] for x in outputs])
        if self.in_numpy:
            return Passage(program, None)
        write = program.calls[-1] if self.entries[-1].settings.get("reuse") else None
        if write is not None:
            value, target = write.args
            write.shape = target.shape
            if self.overlaps and getattr(value, "dtype", None):
                program.calls.insert(-1, copy := value.like(np.copy, (value,)))
                write.args, calls[copy] = (copy, target), calls[write]
            program.outputs.append(write)
        simplify(program)
        # A call that has simplified away, such as a copy, leaves native code to copy its operand.
        for call, x in zip(outputs, program.outputs, strict=False):
            if x.function in (INPUT, CONSTANT) and not is_supported(dtype_of(x)):
                raise NeedsNumPy([call])
        if write is not None:
            del program.calls[-1], program.outputs[-1]
        squeezed = {
            x: tuple(stride for stride, n in zip(own, x.shape, strict=False) if n != 1)
            for x, own in zip(inputs, strides, strict=True)
        }
        try:
            return Passage(program, Routine(program, squeezed, write=write))
        except NeedsNumPy as error:
            raise NeedsNumPy([calls[x] for x in error.calls]) from None
