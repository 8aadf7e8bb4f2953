"""Tidying the copies and writes that the engine makes because it cannot see ahead."""

import operator
from collections import defaultdict

import numpy as np

from ...core.mutation.indexing import added_at, assigned
from . import Program, Value, is_literal, substitute

NEARBY = 8  # calls


def tidy_writes(program: Program) -> None:
    if any(call.is_write for call in program.calls):
        _Tidying(program)


class _Tidying:
    def __init__(self, program: Program) -> None:
        end = Value(None, program.outputs, {}, None)  # which reads the outputs
        self.calls = calls = [*program.calls, end]
        self.uses: dict[Value, list[int]] = defaultdict(list)  # the places of a value's readers
        for place, call in enumerate(calls):
            for x in call.operands():
                self.uses[x].append(place)
        self.dropped = {end}
        put_off: dict[Value, Value] = {}
        for place, call in enumerate(calls):
            if call.function is np.copy and self._is_needless(call):
                self._replace(call, call.args[0])
            elif call.function is operator.getitem and not call.shape:
                self._recall(call)
            elif call.is_write:
                value = call.args[0]
                if type(value) is float and value == 0 and call.function is assigned:
                    self._refill(call)
                elif type(value) is Value and value.shape and self._can_wait(value, place):
                    put_off[call] = value
        self.dropped.update(put_off.values())
        ordered = (
            (put_off[x], x) if x in put_off else (x,) for x in calls if x not in self.dropped
        )
        program.calls, program.outputs = [x for some in ordered for x in some], list(end.args)

    def _replace(self, old: Value, new: Value) -> None:
        def renamed(x: object) -> object:
            return new if x is old else x

        self.dropped.add(old)
        self.uses[new] += self.uses[old]
        for user in map(self.calls.__getitem__, self.uses[old]):
            if old.dtype.kind == "f" and _is_simple(user):
                user.args = tuple(map(renamed, user.args))  # the usual case, and much quicker
            else:
                user.args, user.settings = substitute((user.args, user.settings), renamed)

    def _recall(self, read: Value) -> None:
        """A number that has just been written need not be read back, nor kept if it is replaced."""
        write = read.args[0]
        if getattr(write, "function", None) is not assigned or not _is_read(read):
            return
        value, index = write.args[0], write.settings["index"]
        if getattr(value, "kind", None) is not read.kind or read.kind is np.ndarray:
            return
        if not (is_literal(index) and index == read.args[1]):
            return
        self._replace(read, value)
        last = self.calls[self.uses[write][-1]]
        if len(self.uses[write]) == 2 and last.function is assigned and last.args[1] is write:
            where = last.settings["index"]
            if is_literal(where) and where == index:
                self._replace(write, write.args[1])

    def _is_needless(self, copy: Value) -> bool:
        """A copy keeps a part safe from later writes. Arithmetic may be done before those."""
        part = copy.args[0]
        if type(part) is not Value or not _is_read(part) or part.kind is not copy.kind:
            return False
        written = self.uses[part.args[0]][-1]
        return all(k < written and _only_computes(self.calls[k]) for k in self.uses[copy])

    def _can_wait(self, value: Value, place: int) -> bool:
        """Computed just before the write at `place`, a value need not be stored on the way."""
        recent = self.calls[max(place - NEARBY, 0) : place - 1]
        if value not in recent or not _only_computes(value) or len(self.uses[value]) > 1:
            return False
        written = [x.args[1] for x in recent if x.is_write]
        return not any((x.args[0] if _is_read(x) else x) in written for x in value.operands())

    def _refill(self, erase: Value) -> None:
        """Backward through `x[i] = f(x[i])` erases a gradient's part, and then adds to it. One
        write does for both, or none if the same numbers come back."""
        base, index, last = erase.args[1], erase.settings["index"], erase
        if not is_literal(index):
            return
        while last is erase or last.settings["index"] != index:
            if len(self.uses[last]) != 1:
                return
            before, last = last, self.calls[self.uses[last][0]]
            if last.function is not added_at or last.args[1] is not before:
                return
            if not is_literal(last.settings["index"]):
                return
        value = last.args[0]
        if type(value) is not Value or value.dtype is None or value.dtype != base.dtype:
            return
        read = value.operands()[0] if value.function is np.copy else value
        if _is_read(read) and read.args[0] is base and read.args[1] == index:
            self._replace(erase, base)
            self._replace(last, last.args[1])
        elif last.args[1] is erase:
            last.function, last.args = assigned, (value, base)
            self.dropped.add(erase)


def _is_read(x: Value) -> bool:
    if x.function is not operator.getitem or type(x.args[1]) is not tuple:
        return False
    return getattr(x.args[0], "kind", None) is np.ndarray and is_literal(x.args[1])


def _is_simple(call: Value) -> bool:
    """Whether any float that it uses stands by itself among its arguments."""
    if call.function is operator.getitem or call.is_write:
        return type(call.args[0]) is not list and type(call.args[0]) is not tuple
    return not call.settings and {*map(type, call.args)} <= {Value, int, float}


def _only_computes(call: Value) -> bool:
    """Whether it makes a new array, whatever the layout of its operands."""
    function = call.numpy_function
    return type(function) is np.ufunc or function is np.dot
