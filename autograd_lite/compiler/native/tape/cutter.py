"""Cutting a long program into steps, at the same points in every turn of a loop."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ....core.mutation.indexing import Index, added_at
from ...program import CONSTANT, INPUT, NO_SETTINGS, Program, Value, constant, is_literal, is_part
from ..lower import is_supported, is_view
from ..lower.indexing import MASKED_SLICES_FROM
from ..routine import NeedsNumPy
from .passages import Entry, Gathering, Passage
from .workspace import FOREVER, Place, Workspace, sliced

SHORTEST, LONGEST = 32, 256  # calls in a passage that no write ends
CONTEXT = 12  # so many calls in a row tell one point in a loop from another
COPIED_UP_TO = 32  # elements; a write to so small an array makes a new one, inside its passage


class Step(NamedTuple):
    passage: Passage
    inputs: list[Place]
    outputs: list[Place]


def _survey(calls: list[Value]) -> tuple[list[bool], list[bool]]:
    """For each call: whether a passage may begin there, and whether its index moves from turn to
    turn. Both follow from a hash of the functions around it, so they are the same at each turn."""
    numbers: dict[object, int] = {}
    names = np.array([numbers.setdefault(x.function, len(numbers) + 1) for x in calls], np.uint64)
    context = np.zeros_like(names)
    for k in range(-CONTEXT // 2, CONTEXT // 2):
        context = ((context ^ context >> 29) + np.roll(names, k)) * np.uint64(0x9E3779B97F4A7C15)
    least = context
    for k in (1, 2, 4, 8, 16):
        least = np.minimum(least, np.minimum(np.roll(least, k), np.roll(least, -k)))
    first: dict[int, Index] = {}
    moving = set()
    for call, around in zip(calls, context.tolist(), strict=True):
        index = call.args[1] if call.function is operator.getitem else call.settings.get("index")
        if index is not None and first.setdefault(around, index) != index:
            moving.add(around)
    return (context == least).tolist(), [x in moving for x in context.tolist()]


def _kind(call: Value) -> object:
    """Calls of one function and kind all have a native form, or all lack it."""
    return call.shape, call.dtype, *((x.shape, x.dtype) for x in call.operands())


def _only_rearranges(call: Value) -> bool:
    function, args = call.function, call.args
    if function is operator.getitem:
        return is_literal(args[1])
    if function is np.reshape or function is np.ravel:
        return len(args) == 1 + (function is np.reshape) and not call.settings
    return is_view(call)


def _fuses(write: Value) -> bool:
    """Whether it changes most of its array, so that a new one costs no more."""
    index = write.settings["index"]
    if write.size < MASKED_SLICES_FROM or not is_literal(index):
        return False
    return 2 * np.broadcast_to(0, write.shape)[index].size > write.size


def _is_elementwise(entry: Entry) -> bool:
    function = entry.function
    return function is np.copy or (type(function) is np.ufunc and function.signature is None)


class Cutter:
    """`steps` do what the program does, from the places `inputs` to the places `outputs`."""

    def __init__(self, program: Program) -> None:
        self.workspace, self.steps = Workspace(), list[Step]()
        self.passages: dict[object, Passage] = {}
        calls = program.calls
        self._last_use: dict[Value, float] = {
            x: turn for turn, call in enumerate(calls) for x in call.operands()
        }
        self._last_use |= dict.fromkeys(program.outputs, FOREVER)
        used = [x for x in program.inputs if x in self._last_use]
        self.inputs = {x: self.workspace.take(x, self._last_use[x]) for x in used}
        self._places = dict(self.inputs)
        self._copies: dict[Value, Value] = {}  # of the base, for a write that must not change it
        self._numbers: dict[str, Value] = {}
        self._without_form: dict[object, set[object]] = defaultdict(set)
        self._may_begin, self._moves = _survey(calls)
        turn = 0
        while turn < len(calls):
            self._now = Gathering()
            try:
                turn = self._gather(calls, turn)
            except NeedsNumPy as error:  # the same calls are then cut again, around these
                for call in error.calls:
                    self._without_form[call.function].add(_kind(call))
        self.outputs = list(map(self._place, program.outputs))

    def _gather(self, calls: list[Value], start: int) -> int:
        """Make one step of the calls from `start` on, and say which call is next."""
        now, without_form = self._now, self._without_form
        for turn in range(start, len(calls)):
            call = calls[turn]
            function, args, length = call.function, call.args, len(now.entries)
            if function is operator.getitem and is_part(call):
                now.add(call, function, args, NO_SETTINGS)
                continue
            if length >= SHORTEST and (self._may_begin[turn] or length >= LONGEST):
                return self._end(turn)
            is_ufunc = type(function) is np.ufunc
            if not is_ufunc and _only_rearranges(call):
                if not now.makes(args[0]) and self._viewed(call):
                    continue
                if now.makes(args[0]) and self._moves[turn]:
                    return self._end(turn)
            in_numpy = function in without_form and _kind(call) in without_form[function]
            if length and in_numpy != now.in_numpy:
                return self._end(turn)
            now.in_numpy = in_numpy
            if call.is_write:
                args = self._as_input(args[0], call), args[1]
                if not in_numpy and self._writes_in_place(call, turn):
                    return self._write(call, args[0], turn)
            elif is_ufunc and function is not np.power:
                args = [x if type(x) is Value else self._as_input(x, call) for x in args]
            now.add(call, function, args, call.settings)
        return self._end(len(calls))

    def _place(self, x: Value) -> Place:
        if x not in self._places:
            self._places[x] = self.workspace.constant(x)
        return self._places[x]

    def _as_input(self, x: object, call: Value) -> object:
        """A Python number may be another at each turn, so it is no part of the code."""
        is_wide = type(x) is int and abs(x) < 2**53 and call.operands()[-1].dtype in _WIDE
        if type(x) is not float and not is_wide:
            return x
        if (text := repr(x)) not in self._numbers:
            self._numbers[text] = constant(x)
        return self._numbers[text]

    def _viewed(self, call: Value) -> bool:
        """Try to make do with another place in the memory of an earlier step's array."""
        base = self._place(call.args[0])
        place = self.workspace.view(call, base) if call.size and is_supported(call.dtype) else None
        if place is None:
            return False
        self._now.viewed.append(base.block)
        if call.kind is np.ndarray:
            self._places[call] = place
            base.block.until = max(base.block.until, self._last_use.get(call, 0))
        elif self._now.in_numpy:
            return False
        else:  # a number is read now, so that its array is free to be overwritten
            self._places[entry := call.like(INPUT)] = place
            self._now.add(call, np.copy, (entry,), NO_SETTINGS)
        return True

    def _is_free(self, x: Value, turn: int) -> bool:
        if x.function is CONSTANT or self._now.makes(x):
            return False
        return self._places[x].is_own and self._places[x].block.until <= turn

    def _writes_in_place(self, call: Value, turn: int) -> bool:
        if not (call.size and is_supported(call.dtype)):
            return False
        if self._moves[turn] and is_literal(call.settings["index"]):
            return True
        if _fuses(call) and (call.function is added_at or not getattr(call.args[0], "shape", ())):
            return False  # the gradient of a stencil is several of these, and they make one pass
        return call.size > COPIED_UP_TO and self._is_free(call.args[1], turn)

    def _write(self, call: Value, value: object, turn: int) -> int:
        base, index, now = self._copies.get(call) or call.args[1], call.settings["index"], self._now
        if now.makes(base):
            return self._end(turn)
        if not self._is_free(base, turn):
            now.add(twin := base.like(INPUT), np.copy, (base,), NO_SETTINGS)
            self._last_use[twin] = turn
            self._end(turn)
            self._copies[call] = twin
            return turn
        target = call.like(INPUT)
        place = self._places[target] = self._places[base]
        if is_literal(index):
            (self._places[target], target.shape), index = sliced(base, place, index), (...,)
        if target.size:
            now.add(call, call.function, (value, target), {"index": index, "reuse": True})
            now.overlaps = target.size > 1 and self._reads_ahead(target, index)
        place.block.until, place.block.is_overwritten = FOREVER, True
        self._end(turn + 1, call)
        self._places[call], place.block.until = place, self._last_use.get(call, turn)
        return turn + 1

    def _reads_ahead(self, target: Value, index: Index) -> bool:
        """Whether writing one element of `target` could change what another is computed from."""
        now, place = self._now, self._places[target]
        read = [x for x in now.inputs if x is not target and self._place(x).block is place.block]
        is_aligned = all((x.shape, self._places[x]) == (target.shape, place) for x in read)
        is_aligned &= index == (...,) and all(map(_is_elementwise, now.entries[:-1]))
        return bool(read) and not is_aligned

    def _end(self, turn: int, write: Value | None = None) -> int:
        """Make a step of what has been gathered before the call `turn`."""
        now, last_use, workspace = self._now, self._last_use, self.workspace
        if not now.entries:
            return turn
        inputs = list(map(self._place, now.inputs))
        strides = [x.strides for x in inputs]
        outputs = [x for x, *_ in now.entries if last_use.get(x, 0) >= turn and x is not write]
        kinds = [(x.shape, x.dtype, x.kind) for x in now.inputs]
        key = (
            now.in_numpy,
            now.overlaps,
            *now.key,
            *kinds,
            *strides,
            *map(now.numbers.get, outputs),
        )
        if (passage := self.passages.get(key)) is None:
            passage = self.passages[key] = now.passage(strides, outputs)
        passage.uses += 1
        places = [workspace.take(x, last_use[x]) for x in outputs]
        self._places.update(zip(outputs, places, strict=True))
        self.steps.append(Step(passage, inputs, places))
        for block in [x.block for x in inputs] + now.viewed:
            if block.until < turn:
                workspace.free(block)
        return turn


_WIDE = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64))
