"""A compiled function: its cache of traces, and when it traces, goes native or runs eagerly.

Every decision follows a count of calls, never the clock, so one seed gives one result.
"""

from __future__ import annotations

import contextvars
import copy
import functools
import importlib.util
import inspect
import os
import sys
import threading
import types
import weakref
from typing import Any

import numpy as np

from ..core.graph import Function, Node, observer, recording, setting
from ..core.mutation.ledger import apart
from ..extras import require
from .capture.effects import Effects
from .capture.guards import Place
from .capture.known import Wrapper
from .capture.mirror import Mirror
from .capture.tracer import Trace, Untraceable
from .numpy import listing
from .runner import OTHER_CALL, OTHER_PATH, commit_dry_run, recogniser
from .version import Version

MAX_VERSIONS = 16  # traces kept for one function; so many may also be made in a row
CALLS_PER_TRACE = 256  # after those, one more trace is earned by so many calls that found none
MAX_FALSE_STARTS = 8  # a trace is dropped once it is abandoned this much more often than finished


def _float_error_variable() -> contextvars.ContextVar[Any]:
    """Where NumPy keeps `np.seterr`'s settings. Reading it is far quicker than `np.geterr()`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return next(iter(context))


def _raises_on_float_errors() -> bool:
    return not set(np.geterr().values()) <= {"ignore", "warn", "print"}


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

    def __init__(self, f: Function, native: bool | None = None) -> None:
        if not callable(f):
            raise TypeError(
                f"compile takes a function, but got {f!r}. Write ag.compile(step), uncalled."
            )
        if native:
            require("llvmlite", "fast")
        functools.update_wrapper(self, f, updated=())
        self.fallback: str | None = None  # why the latest call ran eagerly
        self._native = native
        self._latest: Any = None  # the version that the latest call ran
        self._versions: list[Version] = []
        self._refused: list[tuple[Function, str]] = []
        self._lock = threading.RLock()  # held while tracing, and by any run that may change state
        _locks.add(self._lock)
        self._earlier: dict[str, Any] = {}
        self._credit = MAX_VERSIONS * CALLS_PER_TRACE

    def __call__(self, *args: Any, **settings: Any) -> Any:
        version, result = self._latest, OTHER_CALL
        if version is not None:
            result = version.run(args, settings)
            if result is not OTHER_CALL and result is not OTHER_PATH:
                return result
        return self._search(args, settings, version, result)

    def _search(self, args: Any, settings: Any, tried: Version | None, outcome: Any) -> Any:
        if observer.get() is not None:
            return self._eagerly(args, settings, "it was called inside find_nan")
        if _raises_on_float_errors():
            return self._eagerly(args, settings, "NumPy is set to raise on floating-point errors")
        for version in self._versions:
            result = outcome if version is tried else version.run(args, settings)
            if result is OTHER_PATH:  # it has finished since the last search if it is the latest
                version.false_starts = 1 if version is tried else version.false_starts + 1
            elif result is not OTHER_CALL:
                self._latest, self.fallback, version.false_starts = version, None, 0
                return result
        if self._credit < CALLS_PER_TRACE:
            self._versions = [v for v in self._versions if v.false_starts < MAX_FALSE_STARTS]
        for recognise, reason in self._refused:
            if (
                recognise(args, settings) is not OTHER_CALL
                and self._credit < (MAX_VERSIONS + 4) * CALLS_PER_TRACE
            ):
                return self._eagerly(args, settings, reason)
        if self._credit < CALLS_PER_TRACE:
            reason = self._refused[0][1] if self._refused and not self._versions else ""
            return self._eagerly(
                args, settings, reason or "its shapes, branches or settings change too often"
            )
        self._credit = min(self._credit, MAX_VERSIONS * CALLS_PER_TRACE) - CALLS_PER_TRACE
        trace = Trace()
        mirror = Mirror(trace, self._earlier)
        with self._lock:
            effects = self._dry_run(mirror, args, settings)
            if trace.refusal is None:
                return self._adopt(mirror, effects, args, settings)
        result = self._eagerly(args, settings, trace.refusal)
        # An error is the caller's to mend; only a function that works is remembered as eager.
        self._refused = [(recogniser(mirror.guards), trace.refusal), *self._refused[:3]]
        return result

    def _eagerly(self, args: Any, settings: Any, reason: str) -> Any:
        name = getattr(self, "__name__", "the function")
        self._latest, self.fallback = None, f"{name} runs eagerly because {reason}"
        self._credit += 1
        with self._lock:
            return self.__wrapped__(*args, **settings)

    def _dry_run(self, mirror: Mirror, args: Any, settings: Any) -> Any:
        """The function's effects on `mirror`'s copies, unless the trace ends with a refusal."""
        guards, name, errors = mirror.guards, mirror.guards.name, _float_error_variable()
        guards.require(f"{name(recording.get)}() is {recording.get()}")
        guards.require(f"{name(observer.get)}() is None")
        guards.require(
            f"{name(errors.get)}() is {name(errors.get())} or not {name(_raises_on_float_errors)}()"
        )
        passes: list[list[Node]] = []
        try:
            with (
                setting(observer, lambda order, *_: passes.append(order)),
                np.errstate(all="ignore"),
                apart(mirror.last_pass),
            ):
                f = mirror(self.__wrapped__, Place(None, "function"))
                guards.require("_settings" if settings else "not _settings")
                named = settings and mirror(settings, Place("_settings", "", True))
                return Effects(mirror, f(*self._arguments(mirror, args), **named), passes)
        except Untraceable:
            pass
        except Exception as error:
            mirror.trace.refusal = mirror.trace.refusal or f"tracing it raised {error!r}"

    def _adopt(self, mirror: Mirror, effects: Effects, args: Any, settings: Any) -> Any:
        """Keep a trace, and give the result of the call that it was made for."""
        guards, program = mirror.guards, mirror.trace.program
        version = Version(guards, effects, program, self._native, self._lock)
        result = version.run(args, settings) if self._native else OTHER_PATH
        if result is OTHER_PATH or result is OTHER_CALL:
            for generator in mirror.generators:
                generator._commit()
            result = commit_dry_run(guards, effects, program)
        guards.read.clear()
        effects.forget_dry_run()
        self._versions = [version, *self._versions[: MAX_VERSIONS - 1]]
        self._latest, self.fallback = version, None
        return result

    def _arguments(self, mirror: Mirror, args: Any) -> list[Any]:
        mirror.guards.require(f"len(_args) == {len(args)}")
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        names = code.co_varnames[: code.co_argcount] if code else ()
        labels = [*names, *(f"argument{k}" for k in range(len(names), len(args)))]
        return [mirror(x, Place(f"_args[{k}]", labels[k], True)) for k, x in enumerate(args)]

    @property
    def source(self) -> str | None:
        """The latest trace as plain NumPy: a module with one function, `step`."""
        version = self._latest or next(iter(self._versions), None)
        return None if version is None else listing.source(version.simplified())

    @property
    def tier(self) -> str:
        """How it now runs: "eager", "numpy" or "native"."""
        return "eager" if self._latest is None else "native" if self._latest.is_native else "numpy"

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        # Under @ag.compile the function's name leads to this object, where pickle would look.
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        found: Any = functools.reduce(
            lambda x, part: getattr(x, part, None), name.split("."), sys.modules.get(module)
        )
        if found is self and module != "__main__":
            return _plain, (module, name)
        return _identity, (self.__wrapped__,)

    def __deepcopy__(self, memo: Any) -> Compiled:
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
    long enough for that to pay; `native=True` moves at once, and `native=False` never does.
    What cannot be proved unchanged runs eagerly, and `.fallback` then says why.
    """
    return Compiled(f, native)
