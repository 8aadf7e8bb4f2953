"""One trace of a function, and its way from NumPy code to native code."""

from __future__ import annotations

import importlib.util
import warnings
from threading import RLock

from ..core.graph import Function, Settings
from .capture.dry_run import Capture
from .locks import building
from .numpy.body import numpy_body
from .payoff import runs_before_native
from .program import Arguments, Program
from .program.passes import simplify
from .runner import OTHER_CALL, OTHER_PATH, runner


class Version:
    """`run(args, settings)` is its current code, which is written only when it is first needed."""

    def __init__(self, capture: Capture, native: bool | None, lock: RLock) -> None:
        self.capture, self.program, self.lock = capture, capture.program, lock
        self.native, self.is_native, self.is_simplified = native, False, False
        self.false_starts = 0
        self.run: Function = self._first_run

    def simplified(self) -> Program:
        with self.lock, building:
            if not self.is_simplified:
                simplify(self.program)
                self.is_simplified = True
        return self.program

    def _first_run(self, args: Arguments, settings: Settings) -> object:
        with self.lock:
            if self.run == self._first_run and self.native:
                self._go_native()
            elif self.run == self._first_run:
                self._code = runner(self.capture, numpy_body(self.simplified()), self.lock)
                self._runs_left = runs_before_native(self.program)
                self.run = self._code if self.native is False else self._counting_run
        return self.run(args, settings)

    def _counting_run(self, args: Arguments, settings: Settings) -> object:
        if self._runs_left > 0:
            result = self._code(args, settings)
            self._runs_left -= result is not OTHER_CALL and result is not OTHER_PATH
            return result
        with self.lock:
            if self.run == self._counting_run and importlib.util.find_spec("llvmlite") is not None:
                try:
                    self._go_native()
                except Exception as error:  # a long run must not die for want of a speed-up
                    warnings.warn(f"Staying with NumPy code: {error!r}", RuntimeWarning, 3)
            self.run = self._code
        return self.run(args, settings)

    def _go_native(self) -> None:
        with building:
            from .native import native_body

            self.run = self._code = runner(self.capture, native_body(self.simplified()), self.lock)
            self.is_native = True
