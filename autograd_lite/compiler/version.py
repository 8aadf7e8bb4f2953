"""One trace of a function, and its way from NumPy code to native code."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from threading import RLock
from typing import Literal

import numpy as np

from ..core.graph import Function, Settings, Shape
from ..core.tensor import Tensor
from ..extras import require
from .budget import SPARE
from .capture.dry_run import Capture
from .locks import building, without_collections
from .numpy.body import Body, numpy_body
from .program import EXPECT, Arguments, Program
from .program.costs import costs_of, is_long
from .program.passes import drop_dead, simplify
from .program.writes import tidy_writes
from .runner import OTHER_CALL, runner

# When to go native: at once, never, once that pays, or at once but with no error if that fails.
Native = Literal[True, False, None, "if possible"]


class Version:
    """`run(args, settings)` is its current code, which is written only when it is first needed."""

    def __init__(self, capture: Capture, shapes: list[Shape], native: Native, lock: RLock) -> None:
        self.capture, self.program, self.lock = capture, capture.program, lock
        self.native, self.is_native, self.is_simplified = native, False, False
        self.costs, self.runs, self.false_starts = costs_of(self.program), 0, 0
        self.spare_scratch: list[object] = []  # memory to work in, kept from run to run
        self.run: Function = self._first_run
        self.shapes, self._spent = shapes, 0.0

    @functools.cached_property
    def selects(self) -> bool:
        """Whether it picks by a large mask, whose count is likely to be another at each call."""
        picks = (x for x in self.program.calls if x.function is operator.getitem and x.varies)
        return any(y.dtype == bool and y.size > 32 for x in picks for y in x.operands()[1:])

    @property
    def gain(self) -> float:
        """The seconds that its runs have saved or had to spare, less what abandoned ones took."""
        eager, numpy = self.costs.eager, self.costs.numpy
        return self.runs * (eager * (1 + SPARE) - numpy) - self.false_starts * numpy

    @property
    def balance(self) -> float:
        return self.gain - self._spent

    def simplified(self) -> Program:
        with self.lock, building, without_collections():
            if not self.is_simplified:
                tidy_writes(self.program)
                # A long program has few repeats but those inside a turn, which its tape merges.
                (drop_dead if is_long(self.program) else simplify)(self.program)
                self.is_simplified = True
        return self.program

    def _first_run(self, args: Arguments, settings: Settings) -> object:
        if shapes_of((*args, *settings.values())) != self.shapes:
            return OTHER_CALL
        with self.lock:
            is_first = self.run == self._first_run
            if is_first and not (
                (self.native or self._native_pays_at_once()) and self._try_native()
            ):
                self._use(lambda: numpy_body(self.simplified()))
                self.run, self._spent = self._counting_run, self.costs.writing
        return self.run(args, settings)

    def _native_pays_at_once(self) -> bool:
        """NumPy code is skipped if it would cost half as much, unless branches may well turn."""
        costs, branches = self.costs, sum(call.function is EXPECT for call in self.program.calls)
        return costs.compiling < (2 if branches < 8 else 1) * costs.writing + 2 * costs.numpy

    def _counting_run(self, args: Arguments, settings: Settings) -> object:
        if self.gain + self.runs * self.costs.eager * SPARE < self.costs.compiling:
            return self._code(args, settings)
        with self.lock:
            if self.run == self._counting_run and not self._try_native():
                self.run = self._code
        return self.run(args, settings)

    def _try_native(self) -> bool:
        try:
            if self.native is not False:
                self._use(lambda: _native_body(self.simplified()))
                self.is_native = True
                self._spent += 0 if self.native else self.costs.compiling
        except Exception as error:  # a run must not die for want of a speed-up
            if self.native is True:
                raise RuntimeError(
                    f"Native code cannot be made here: {error}\n"
                    "Leave out native=True, and the function runs as NumPy code."
                ) from error
            self.native = False
        return self.is_native

    def _use(self, write: Callable[[], Body]) -> None:
        with building, without_collections():
            body, self.spare_scratch = write(), []
            self.run = self._code = runner(self.capture, body, self.lock, self.spare_scratch)


def _native_body(program: Program) -> Body:
    require("llvmlite.binding", "fast")
    from .native import native_body

    return native_body(program)


def shapes_of(things: Iterable[object], depth: int = 2) -> list[Shape]:
    """Of the first few arrays among the arguments. These rule most traces out at a glance."""
    shapes = []
    for x in islice(things, 16):
        if type(x) is np.ndarray or type(x) is Tensor:
            shapes.append(x.shape)
        elif depth and (type(x) is tuple or type(x) is list):
            shapes += shapes_of(x, depth - 1)
        elif depth and type(x) is dict:
            shapes += shapes_of(x.values(), depth - 1)
    return shapes


def for_one_run(program: Program, native: Native) -> Function:
    """The program as a function, in whichever tier gets it done soonest."""
    simplify(program)
    costs = costs_of(program)
    if native is not False and costs.numpy >= costs.compiling:
        with building, suppress(Exception):
            return _native_body(program).function()
    return numpy_body(program).function()
