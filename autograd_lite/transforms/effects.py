"""Whether a call had effects: wrote to something, drew random numbers, or consumed an iterator.

The answer errs on the side of yes. What a function can reach is looked at before and after the
call. If it names something whose use leaves nothing to see, such as `print`, a file or the clock,
the answer is always yes.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import enum
import functools
import gc
import operator
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Protocol

import numpy as np

from ..core.graph import Array, Function, T
from ..core.packages import READERS, ROOT
from ..core.standin import StandIn, parts_of
from ..core.tensor import Tensor, state_of

MOST_OBJECTS = 20_000  # a function that reaches more is not worth looking through
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...), object}
_FIXED = (np.generic, np.dtype, np.ufunc, enum.Enum, types.CodeType)
# Their code changes only what it is handed, NumPy's global generator and _UNSEEN aside.
_TRUSTED = {ROOT, "numpy", "scipy", "pandas", "builtins", "math", "cmath", "operator", "functools"}
_TRUSTED |= {"itertools", "collections", "typing", "types", "dataclasses", "contextlib", "copy"}
_TRUSTED |= {"abc", "numbers", "enum", "fractions", "warnings", "_operator", "_functools", "_abc"}
_TRUSTED |= {"_collections"}
_UNSEEN = {"print", "input", "open", "exec", "eval", "globals", "__import__", "breakpoint"}
_UNSEEN |= {"default_rng", "RandomState", "SeedSequence", "PCG64", "MT19937", "Philox", "SFC64"}
_UNSEEN |= {"save", "savez", "savez_compressed", "savetxt"}
_ANY_NAME = {"getattr", "vars", "__dict__"}


class DryRun(Protocol):
    """While the compiler traces, a function reaches copies, which are made as it asks for them."""

    def is_copy(self, thing: object) -> bool: ...
    def changes(self) -> list[object]:
        """What has been stored in the copies so far, or drawn from them."""

    def count_calls(self) -> int: ...
    def drop_calls(self, start: int, middle: int, stop: int) -> None:
        """Forget the calls from `start` to `middle`, and those up to `stop` that they lead to."""


dry_run_under_way: ContextVar[DryRun | None] = ContextVar("dry run", default=None)


def call_and_watch(f: Callable[..., T], *args: object, **settings: object) -> tuple[T, bool]:
    """`f(*args, **settings)`, and whether that one call had effects."""
    reach = Reach(f, args, settings)
    return f(*args, **settings), reach.has_changed()


class Reach:
    """All that these functions and objects lead to, as it is now."""

    def __init__(self, *roots: object) -> None:
        self.is_blind = False  # something may change unseen
        self._objects: list[tuple[Function, Sequence[object]]] = []  # a reader, and what it gave
        self._contents: list[tuple[Function, object]] = []  # the same, to be compared with ==
        self._words: set[str] = set()  # the names that the code found so far mentions
        self._waiting: dict[str, list[object]] = collections.defaultdict(list)  # for their word
        self._dry_run = dry_run_under_way.get()
        if self._dry_run is not None:
            self._watch(self._dry_run.changes)
        self._queue = [*roots, getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)]
        seen = set()
        for thing in self._queue:
            if type(thing) not in _ATOMS and id(thing) not in seen and not self.is_blind:
                seen.add(id(thing))
                self._visit(thing)
                self.is_blind |= len(seen) > MOST_OBJECTS

    def has_changed(self) -> bool:
        """Whether anything differs from when this was made, or may."""
        return (
            self.is_blind
            or any(read() != before for read, before in self._contents)
            or not all(_identical(read(), before) for read, before in self._objects)
        )

    def _watch(
        self, read: Callable[[], Sequence[object]], owner: object = None
    ) -> Sequence[object]:
        now = read()
        if self._dry_run is None or owner is None or not self._dry_run.is_copy(owner):
            self._objects.append((read, now))
        return now

    def _compare(self, read: Function) -> None:
        self._contents.append((read, read()))

    def _visit(self, thing: Array) -> None:
        kind = type(thing)  # isinstance would ask a stand-in, which passes for something else
        if issubclass(kind, _FIXED):
            return
        if issubclass(kind, StandIn):
            self._queue += self._watch(lambda: parts_of(thing))
        elif issubclass(kind, Tensor):
            if kind is Tensor:  # a subclass is a dry run's copy
                self._watch(lambda: state_of(thing))
        elif issubclass(kind, np.ndarray):
            if kind is not np.ndarray or thing.flags.writeable or thing.base is not None:
                self._compare(lambda: _checksum(np.asarray(thing)))
            self._queue += list(thing.flat) if thing.dtype == object else ()
        elif kind.__module__.startswith("numpy.random"):
            self._compare(lambda: _generator_state(thing))
        elif kind is types.FunctionType:
            self._function(thing)
        elif kind is types.ModuleType or issubclass(kind, type):
            self._namespace(thing)
        elif kind.__module__.startswith(tuple(READERS)) or hasattr(kind, "cache_info"):
            # A wrapper that keeps caches of its own, or a dry run's placeholder.
            parts = gc.get_referents(thing)
            parts = [*parts, *(x for part in parts if type(part) is dict for x in part.values())]
            self._queue += [x for x in parts if _is_wrapped(x)]
        elif kind is types.BuiltinFunctionType and type(thing.__self__) is types.ModuleType:
            self.is_blind |= thing.__name__ in _UNSEEN or not _is_trusted(thing.__module__)
        else:
            self._instance(thing)

    def _function(self, f: types.FunctionType) -> None:
        self._queue += f.__closure__ or ()
        if _is_trusted(f.__globals__.get("__name__")):
            self.is_blind |= f.__name__ in _UNSEEN
            return
        names, words = _mentioned(f.__code__)
        self.is_blind |= "tofile" in words or not all(map(_is_trusted, _imported(f.__code__)))
        scope, builtins = f.__globals__, f.__builtins__
        if type(scope) is dict:
            self._watch(lambda: [scope.get(name) for name in names])
        for name in names:
            with contextlib.suppress(KeyError):
                self._queue.append(
                    builtins[name] if name in builtins and name not in scope else scope[name]
                )
        self._queue += [f.__defaults__, f.__kwdefaults__, vars(f)]
        self._words |= words
        for word in list(self._waiting) if words & _ANY_NAME else words:
            self._queue += self._waiting.pop(word, ())

    def _follow(self, members: dict[str, object], every: bool = False) -> None:
        """Go on to the attributes that some code mentions, now or once that code is found."""
        every = every or bool(self._words & _ANY_NAME)
        for name, member in list(members.items()):
            is_named = every or name in self._words or name.startswith("__")
            (self._queue if is_named else self._waiting[name]).append(member)

    def _namespace(self, thing: Array) -> None:
        """A module or a class."""
        is_module = type(thing) is types.ModuleType
        home = thing.__name__ if is_module else thing.__module__
        if _is_trusted(home):
            self.is_blind |= thing.__name__ in _UNSEEN
            for name in _UNSEEN & vars(thing).keys() if is_module else ():
                self._follow({name: print})
            if thing is np and "numpy.random" in sys.modules:
                self._follow({"random": np.random})
            return
        members = vars(thing)
        self._watch(lambda: list(members.values()), thing)
        if is_module:
            self._follow({name: x for name, x in members.items() if not name.startswith("__")})
        else:
            self.is_blind |= bool(thing.__flags__ & _WRITTEN_IN_C)
            self._follow(
                {k: x for k, x in members.items() if k != "__annotations__"},
                _extends_a_library(thing),
            )
            self._queue += thing.__bases__

    def _instance(self, thing: object) -> None:
        kind = type(thing)
        self.is_blind |= hasattr(kind, "__next__") or kind in (bytearray, memoryview)
        try:
            members = object.__getattribute__(thing, "__dict__")
        except AttributeError:
            members = None
        if type(members) is dict:
            self._watch(lambda: list(members.values()), thing)
            self._follow(members, _extends_a_library(kind))
        if issubclass(kind, dict):
            self._queue += self._watch(lambda: [*dict.keys(thing), *dict.values(thing)], thing)  # type: ignore[arg-type]
        else:  # items, slots, a cell's contents, the parts of a method
            self._queue += self._watch(
                lambda: [x for x in gc.get_referents(thing) if x is not members], thing
            )
        self._queue.append(kind)


_WRITTEN_IN_C = 1 << 8  # a flag of classes


def _is_trusted(module: object) -> bool:
    return str(module).partition(".")[0] in _TRUSTED


def _extends_a_library(kind: type) -> bool:
    """Then the library's code, whose words are not read, may use any attribute."""
    return any(_is_trusted(base.__module__) for base in kind.__mro__[:-1])


def _is_wrapped(x: object) -> bool:
    kinds = types.FunctionType, types.MethodType, types.BuiltinFunctionType, np.random.Generator
    return type(x) in kinds


def _identical(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _checksum(x: Array) -> object:
    """The bytes of a small array. Of a large one, their sum, which takes no memory."""
    if x.size < 2**12 or x.dtype.kind not in "fiub" or x.itemsize > 8:
        return x.tobytes()
    return int(np.add.reduce(x.view(f"u{x.itemsize}"), None, np.uint64))


def _generator_state(source: Array) -> object:
    source = getattr(source, "_bit_generator", source)
    state = getattr(source, "state", {}).get("state", {})
    return [
        np.asarray(part).tobytes() if hasattr(part, "shape") else part for part in state.values()
    ]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            yield from _instructions(inner)


@functools.lru_cache(1024)
def _mentioned(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that `code` mentions; and those along with its attributes and strings."""
    named = [op for op in _instructions(code) if type(op.argval) is str]
    names = frozenset(op.argval for op in named if op.opname.endswith(("_GLOBAL", "LOAD_NAME")))
    return names, frozenset(op.argval for op in named if "FAST" not in op.opname)


@functools.lru_cache(1024)
def _imported(code: types.CodeType) -> list[str]:
    return [op.argval for op in _instructions(code) if op.opname == "IMPORT_NAME"]
