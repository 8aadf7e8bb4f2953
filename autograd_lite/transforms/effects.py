"""Whether a call had effects: wrote to something, drew random numbers, or consumed an iterator.

What a function can reach is looked at before and after the call. If it names something whose use
leaves nothing to see, such as `print`, an iterator or the clock, the answer is always yes.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import enum
import functools
import gc
import operator
import pickle
import re
import sys
import types
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Protocol

import numpy as np

from ..core.graph import Array, Function, mode
from ..core.packages import READERS, ROOT
from ..core.standin import StandIn, parts_of
from ..core.tensor import Tensor, state_of

MOST_OBJECTS = 20_000  # a function that reaches more is not worth looking through
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, slice, type(...), object}
_FIXED = (np.generic, np.dtype, np.ufunc, enum.Enum, types.CodeType)
_CALLABLES = (types.FunctionType, types.MethodType, types.BuiltinFunctionType)
WRITTEN_IN_C = 1 << 8  # a flag of classes
# Their code changes only what it is handed and NumPy's global generator, but for the names below.
_TRUSTED = {ROOT, "numpy", "scipy", "pandas", "builtins", "math", "cmath", "operator", "functools"}
_TRUSTED |= {"itertools", "collections", "typing", "types", "dataclasses", "contextlib", "copy"}
_TRUSTED |= {"abc", "numbers", "enum", "warnings", "reprlib"}
_UNSEEN_BUILTINS = {"print", "input", "open", "exec", "eval", "globals", "breakpoint"}
_UNSEEN = {"default_rng", "RandomState", "SeedSequence", "PCG64", "MT19937", "Philox", "SFC64"}
_UNSEEN |= {"save", "savez", "savez_compressed", "savetxt", "tofile", "to_csv"}
_ANY_NAME = {"getattr", "vars", "__dict__"}
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
# Members of a class that no use of an instance leads to.
_UNUSED = {*_CONSTRUCTORS, "__dict__", "__weakref__", "__annotations__"}
_UNUSED |= {"__annotate_func__", "__annotations_cache__", "__classdictcell__"}  # from Python 3.14


class DryRun(Protocol):
    """While the compiler traces, a function reaches copies, which are made as it asks for them."""

    def is_copy(self, thing: object) -> bool: ...
    def count_calls(self) -> int: ...
    def changes(self) -> list[object]:
        """What has been stored in the copies so far, or drawn from them."""

    def drop_calls(self, start: int, middle: int, stop: int) -> None:
        """Forget the calls from `start` to `middle`, and those up to `stop` that they lead to."""


dry_run_under_way: ContextVar[DryRun | None] = mode("dry run", None)


class Reach:
    """All that these functions and objects lead to, as it is now.

    reach = Reach(f, args)
    f(*args)
    had_effects = reach.has_changed()
    """

    def __init__(self, *roots: object) -> None:
        self._is_blind = False  # something may change unseen
        self._objects: list[tuple[Function, Sequence[object]]] = []  # a reader, and what it gave
        self._contents: list[tuple[Function, object]] = []  # the same, to be compared with ==
        self.found: list[object] = []  # the nearest first
        self.variables: list[tuple[dict[str, object], str]] = []  # globals that the code mentions
        self.words: set[str] = set()  # all the names that the code found so far mentions
        self._waiting: dict[str, list[object]] = collections.defaultdict(list)  # for their word
        self._classes: set[type] = set()
        self._undoings: dict[Function, Function] = {}  # by reader
        self._dry_run = dry_run_under_way.get()
        if self._dry_run is not None:
            self._watch(self._dry_run.changes)
        self._queue = [*roots, *self._watch(_global_generator)]
        seen = set()
        for thing in self._queue:
            if type(thing) not in _ATOMS and id(thing) not in seen and not self._has_seen_enough():
                seen.add(id(thing))
                self.found.append(thing)
                self._visit(thing)
                self._is_blind |= len(seen) > MOST_OBJECTS

    def _has_seen_enough(self) -> bool:
        return self._is_blind

    def trusts(self, module: object) -> bool:
        """Whether the code of this module need not be looked into."""
        return str(module).partition(".")[0].lstrip("_") in _TRUSTED  # _operator is operator in C

    def has_changed(self) -> bool:
        """Whether anything differs from when this was made, or may."""
        changed = (read() != before for read, before in self._contents)
        return self._is_blind or self.holds_other_objects() or any(changed)

    def holds_other_objects(self) -> bool:
        """The quick half of `has_changed`, which does not look inside arrays and generators."""
        return not all(are_same(read(), before) for read, before in self._objects)

    def undo(self) -> None:
        """Put back what lists, dicts, attributes and variables held. Other changes stay."""
        for read, before in self._objects:
            if read in self._undoings and not are_same(read(), before):
                self._undoings[read]()

    def _watch(
        self, read: Function, owner: object = None, holder: Array = None
    ) -> Sequence[object]:
        now = read()
        if self._dry_run is None or owner is None or not self._dry_run.is_copy(owner):
            self._objects.append((read, now))
            if type(holder) in (dict, list):
                self._undoings[read] = functools.partial(refill, holder, holder.copy())
            elif type(holder) is types.CellType and now:
                self._undoings[read] = lambda: setattr(holder, "cell_contents", now[0])
        return now

    def _visit(self, thing: Array) -> None:
        kind = type(thing)  # isinstance would ask a stand-in, which passes for something else
        home = str(kind.__module__)
        if issubclass(kind, StandIn):
            self._queue += self._watch(lambda: parts_of(thing))
        elif kind is Tensor:
            self._watch(lambda: state_of(thing))
        elif issubclass(kind, np.ndarray):
            self._queue += self._watch(lambda: list(thing.flat)) if thing.dtype == object else ()
            if thing.flags.writeable:
                self._contents.append((functools.partial(_checksum, thing), _checksum(thing)))
        elif home.startswith("numpy.random"):
            self._contents.append((functools.partial(_position, thing), _position(thing)))
        elif kind is types.FunctionType:
            self._function(thing)
        elif kind is types.ModuleType:
            if not self.trusts(thing.__name__):
                self.found.append(vars(thing))
                self._watch(lambda: list(vars(thing).values()))
                self._follow(vars(thing))
        elif issubclass(kind, type):
            self._class(thing)
            self._is_blind |= thing.__name__ in _UNSEEN
            own = (vars(base) for base in thing.__mro__ if not self.trusts(base.__module__))
            self._queue += [members.get(name) for members in own for name in _CONSTRUCTORS]
        elif home.startswith(tuple(READERS)) or hasattr(kind, "cache_info"):
            # A wrapper that keeps caches of its own, or one of a dry run's placeholders.
            parts = gc.get_referents(thing)
            parts += [x for part in parts if type(part) is dict for x in part.values()]
            self._queue += [x for x in parts if type(x) in (*_CALLABLES, np.random.Generator)]
        elif kind is types.BuiltinFunctionType and type(thing.__self__) is types.ModuleType:
            self._is_blind |= thing.__name__ in _UNSEEN_BUILTINS
            self._is_blind |= not self.trusts(thing.__module__)
        elif kind is type(np.sum):
            self._is_blind |= thing.__name__ in _UNSEEN
        elif not issubclass(kind, _FIXED):
            self._instance(thing)

    def _function(self, f: types.FunctionType) -> None:
        scope, words = f.__globals__, names_in(f.__code__)
        if hasattr(f, "operation"):  # built in, or a primitive
            self._queue.append(getattr(f, "definition", None))
        elif str(scope.get("__name__")).startswith(tuple(READERS)):
            self._queue.append(getattr(f, "__wrapped__", None))
        elif self.trusts(scope.get("__name__")):
            self._is_blind |= f.__name__ in _UNSEEN
            self._queue += f.__closure__ or ()
            self._hear(words - _ANY_NAME)  # as Module's `__call__` mentions `forward`
        else:
            names, imports = _globals_and_imports(f.__code__)
            self._is_blind |= bool(words & _UNSEEN) or not all(map(self.trusts, imports))
            if type(scope) is dict:  # a dry run watches its own
                self.variables += [(scope, name) for name in names]
                self._watch(read := lambda: [scope.get(name) for name in names])
                held = {name: scope[name] for name in names if name in scope}
                self._undoings[read] = functools.partial(scope.update, held)
                self._is_blind |= "type" in names and "__name__" not in words  # sees a stand-in
            for name in names:
                is_builtin = name in _UNSEEN_BUILTINS and name not in scope
                with contextlib.suppress(KeyError):
                    self._queue.append(print if is_builtin else scope[name])
            self._queue += [f.__closure__, f.__defaults__, f.__kwdefaults__, vars(f)]
            self._hear(words)

    def _hear(self, words: frozenset[str]) -> None:
        self.words |= words
        for word in list(self._waiting) if words & _ANY_NAME else words:
            self._queue += self._waiting.pop(word, ())

    def _follow(self, members: Mapping[str, object], every: bool = False) -> None:
        """Go on to the attributes that some code mentions, now or once that code is found."""
        every = every or bool(self.words & _ANY_NAME)
        for name, member in members.items():
            (self._queue if every or name in self.words else self._waiting[name]).append(member)

    def _class(self, kind: type) -> None:
        for base in set(kind.__mro__) - self._classes:
            self._classes.add(base)
            members = vars(base)
            if not self.trusts(base.__module__):
                self._is_blind |= bool(base.__flags__ & WRITTEN_IN_C)
                self.found.append(base)
                self._watch(lambda members=members: list(members.values()), base)
            elif not base.__module__.startswith(ROOT):
                continue
            unused = _UNUSED
            if getattr(members.get("__dataclass_params__"), "frozen", False):
                unused = unused | {"__setattr__", "__delattr__"}  # they only refuse
            used = {name: x for name, x in members.items() if name not in unused}
            self._follow(used)
            self._queue += [x for name, x in used.items() if name.startswith("__")]  # operators

    def _instance(self, thing: Array) -> None:
        kind, members = type(thing), None
        self._is_blind |= hasattr(kind, "__next__") or kind in (bytearray, memoryview)
        self._class(kind)
        with contextlib.suppress(AttributeError):
            members = object.__getattribute__(thing, "__dict__")
            self.found.append(members)
            self._watch(lambda: list(members.values()), thing, members)
            # A library's code may use any attribute, as `parameters()` does.
            homes = {base.__module__ for base in kind.__mro__} - {"builtins", "types", "abc"}
            self._follow(members, any(map(self.trusts, homes)))

        def parts() -> list[object]:
            """Items, slots, a cell's contents, the two halves of a method."""
            keys = list(dict.keys(thing)) if issubclass(kind, dict) else []
            return keys + [x for x in gc.get_referents(thing) if x is not members and x is not kind]

        self._queue += self._watch(parts, thing, thing)


def are_same(these: Collection[object], those: Collection[object]) -> bool:
    """Whether they hold the very same objects, in the same order."""
    return len(these) == len(those) and all(map(operator.is_, these, those))


def refill(holder: Array, contents: Array) -> None:
    """Replace what a list, a deque, a set or a dict holds. A dict's `contents` may be pairs."""
    holder.clear()
    add = holder.update if isinstance(holder, dict | set) else holder.extend
    add(dict(contents) if isinstance(holder, dict) else contents)


def _global_generator() -> list[object]:
    """The one behind `np.random.rand`. NumPy makes it on first use."""
    return [getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)]


def _position(source: object) -> bytes:
    """How far a random generator has come."""
    is_old = isinstance(source, np.random.RandomState)  # which is slow to pickle whole
    return pickle.dumps(source.get_state(legacy=False) if is_old else source)  # type: ignore[attr-defined]


def _checksum(x: Array) -> object:
    """A sum is the quickest pass over a large array. A sample shows if entries changed places."""
    x = np.asarray(x)
    if x.size < 2**16 or x.dtype.kind not in "fiub" or x.itemsize > 8:
        return zlib.crc32(x.tobytes())
    total = np.add.reduce(x.view(f"u{x.itemsize}"), None, np.uint64)
    return total, x.flat[:: x.size // 1021].tobytes()


def with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    """`code`, and that of the functions and generators inside it."""
    yield code
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            yield from with_inner(inner)


@functools.lru_cache(1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that `code` mentions, and its strings, for `getattr`."""
    mentioned = (x for part in with_inner(code) for x in part.co_names + part.co_consts)
    return frozenset(x for x in mentioned if type(x) is str and x.isidentifier())


@functools.lru_cache(1024)
def _globals_and_imports(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Any name counts as a global unless it is known to be none, since opcodes come and go."""
    ops = [op for part in with_inner(code) for op in dis.get_instructions(part)]
    named = [op for op in ops if op.opcode in dis.hasname]
    names = (op.argval for op in named if not re.search("ATTR|METHOD|IMPORT", op.opname))
    return frozenset(names), frozenset(op.argval for op in named if op.opname == "IMPORT_NAME")
