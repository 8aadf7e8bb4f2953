"""A compiled function: its cache of traces, and when it traces, goes native or runs eagerly.

Every decision follows a count of calls, never the clock, so one seed gives one result.
"""

from __future__ import annotations

import copy
import functools
import importlib
import os
import sys
import threading
import types
import weakref
from typing import Any

from ..core.graph import Function, Settings, Shape, observer
from ..extras import require
from ..transforms.batching.batched import is_batching
from .budget import OTHER_BRANCH, OTHER_SELECTION, OTHER_SETTINGS, OTHER_SHAPES, Budget
from .capture.dry_run import Capture, dry_run, raises_on_float_errors
from .capture.known import Wrapper
from .locks import without_collections
from .numpy import listing
from .program import Arguments
from .program.costs import costs_of
from .runner import OTHER_CALL, OTHER_PATH, commit_dry_run, forget_dry_run, recogniser
from .version import Native, Version, for_one_run, shapes_of

MAX_VERSIONS = 64  # traces kept for one function
WITH_SCRATCH = 8  # the newest of them keep their working memory between runs
RETRY_EVERY = 1024  # calls; what was refused is traced again now and then, as the cause may be gone
_UNSETTLED = "its shapes, branches or settings change too often for more traces to pay"
_PAD_THEM = "Pad them to a few sizes, and write a loop over their length with ag.scan."
_IN_FIND_NAN = "it was called inside find_nan.\nCall it outside the `with ag.find_nan():` block."
_RAISING = 'NumPy is set to raise on floating-point errors.\nUse np.seterr(all="warn") instead.'


def _free_locks() -> None:
    """A forked child lacks the threads that would have let go of them."""
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]


_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)


class Compiled(Wrapper):
    """What `ag.compile` returns. `.source`, `.fallback` and `.tier` describe the latest call."""

    def __init__(self, f: Function, native: Native = None) -> None:
        if not callable(f):
            raise TypeError(
                f"compile takes a function, but got {f!r}. Write ag.compile(step), uncalled."
            )
        if native is True:
            require("llvmlite", "fast")
        functools.update_wrapper(self, f, updated=())
        self.fallback: str | None = None  # why the latest call ran eagerly
        self._native = native
        self._latest: Version | None = None  # the version that the latest call ran
        self._versions: list[Version] = []  # newest first
        self._refused: list[tuple[Function, str]] = []
        self._lock = threading.RLock()  # held while tracing, and by any run that may change state
        _locks.add(self._lock)
        self._earlier: dict[str, object] = {}
        self._budget, self._refusals, self._why_unsettled = Budget(), 0, _UNSETTLED

    def __call__(self, *args: object, **settings: object) -> Any:
        version, result = self._latest, OTHER_CALL
        if version is not None:
            result = version.run(args, settings)
            if result is not OTHER_CALL and result is not OTHER_PATH:
                version.runs += 1
                return result
        return self._search(args, settings, version, result)

    def _search(
        self, args: Arguments, settings: Settings, tried: Version | None, outcome: object
    ) -> object:
        if self._budget.calls_to_wait and not self._versions:
            return self._eagerly(args, settings, self._why_unsettled)
        if is_batching.get():  # vmap needs the plain function; its own result can be compiled
            return self.__wrapped__(*args, **settings)
        if observer.get() is not None:
            return self._eagerly(args, settings, _IN_FIND_NAN)
        if raises_on_float_errors():
            return self._eagerly(args, settings, _RAISING)
        shapes, causes = shapes_of((*args, *settings.values())), []
        alike = [version for version in self._versions if version.shapes == shapes]
        for version in sorted(alike, key=lambda version: not version.runs):
            result = outcome if version is tried else version.run(args, settings)
            if result is OTHER_PATH:
                version.false_starts += 1
                causes.append(OTHER_SELECTION if version.selects else OTHER_BRANCH)
            elif result is OTHER_CALL:
                causes.append(OTHER_SETTINGS)
            else:
                self._latest, self.fallback = version, None
                version.runs += 1
                return result
        for recognise, reason in self._refused:
            if recognise(args, settings) is not OTHER_CALL:
                self._refusals += 1
                if self._refusals % RETRY_EVERY:
                    return self._eagerly(args, settings, reason)
        with self._lock:
            if not self._may_trace(max(causes, default=OTHER_SHAPES), shapes):
                return self._eagerly(args, settings, self._why_unsettled)
            with without_collections():
                build = functools.partial(for_one_run, native=self._native)
                found = dry_run(self.__wrapped__, args, settings, self._earlier, build)
                self._budget.note_trace(costs_of(found.program))
                if isinstance(found, Capture):
                    self._why_unsettled = ": ".join(filter(None, [_UNSETTLED, found.difference]))
                    return self._adopt(found, shapes, args, settings)
        result = self._eagerly(args, settings, found.reason)
        self._why_unsettled = found.reason
        # An error is the caller's to mend; only a function that works is remembered as eager.
        self._refused = [(recogniser(found.guards), found.reason), *self._refused[:3]]
        return result

    def _may_trace(self, cause: int, shapes: list[Shape]) -> bool:
        brought_in = sum([version.balance for version in self._versions])
        unused = sum([x.shapes == shapes and not x.runs for x in self._versions])
        if self._budget.allows_trace(cause, brought_in, unused):
            return True
        if cause >= OTHER_BRANCH and self._budget.balance + brought_in < 0:  # even tries cost
            self._keep([version for version in self._versions if version.gain >= 0])
        elif cause == OTHER_SHAPES and len(self._versions) == 1:
            self._why_unsettled = f"{_UNSETTLED}: its arguments have new shapes.\n{_PAD_THEM}"
        return False

    def _eagerly(self, args: Arguments, settings: Settings, reason: str) -> object:
        name = getattr(self, "__name__", "the function")
        self._latest, self.fallback = None, f"{name} runs eagerly because {reason}"
        self._budget.note_eager_call()
        with self._lock:
            return self.__wrapped__(*args, **settings)

    def _adopt(
        self, capture: Capture, shapes: list[Shape], args: Arguments, settings: Settings
    ) -> object:
        """Keep a trace, and give the result of the call that it was made for."""
        version = Version(capture, shapes, self._native, self._lock)
        result = version.run(args, settings) if self._native else OTHER_PATH
        if result is OTHER_PATH or result is OTHER_CALL:
            result = commit_dry_run(capture)
        forget_dry_run(capture)
        self._keep([version, *self._versions[: MAX_VERSIONS - 1]])
        for older in self._versions[WITH_SCRATCH:]:
            older.spare_scratch.clear()
        self._latest, self.fallback = version, None
        return result

    def _keep(self, kept: list[Version]) -> None:
        self._budget.balance += sum(
            version.balance for version in self._versions if version not in kept
        )
        self._versions = kept

    @property
    def source(self) -> str | None:
        """The latest trace as plain NumPy: a module with one function, `step`."""
        version = self._latest or next(iter(self._versions), None)
        return None if version is None else listing.source(version.simplified())

    @property
    def tier(self) -> str:
        """How it now runs: "eager", "numpy" or "native"."""
        return "eager" if self._latest is None else "native" if self._latest.is_native else "numpy"

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Function, tuple[object, ...]]:
        # Under @ag.compile the function's name leads to this object, where pickle would look.
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        found: Any = functools.reduce(
            lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module)
        )
        if found is self and module != "__main__":
            return _plain, (module, name)
        return _identity, (self.__wrapped__,)

    def __deepcopy__(self, memo: dict[int, object]) -> Compiled:
        return Compiled(copy.deepcopy(self.__wrapped__, memo), self._native)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"


def _identity(f: Function) -> Function:
    return f


def _plain(module: str, name: str) -> Function:
    return functools.reduce(getattr, name.split("."), importlib.import_module(module)).__wrapped__


def compile(f: Function, *, native: bool | None = None) -> Compiled:
    """A function with `f`'s results and effects, faster. `f` may be pure or a whole training step.

    It starts as generated NumPy. With the [fast] extra it moves to native code once it has run
    long enough for that to pay. `native=False` never moves; `native=True` moves at once, or raises.
    What cannot be proved unchanged runs eagerly, and `.fallback` then says why.
    """
    return Compiled(f, native)
