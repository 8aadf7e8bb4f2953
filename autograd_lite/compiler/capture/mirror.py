"""Copies of whatever a function can reach, made as it reaches for them.

A dry run sees only these copies, so it changes nothing and can be dropped at any point. Each read
leaves a guard. Whatever is not understood becomes an Opaque, whose use ends the dry run.

The functions that make a copy take `(mirror, thing, name, place)`: the original, the variable that
holds it in the generated code, and where it was read from.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core.graph import Function, T
from ...transforms.effects import are_same
from ..program import Value
from .guards import Guards, Place
from .traced import Traced
from .tracer import Trace

MISSING = object()
# Two keys of `earlier` that are no paths.
USES_IS = "is"  # present if the function compares objects with `is`
NOTES = "notes"  # what the latest trace held fixed


class Store(NamedTuple):
    """A change that the dry run has made to a copy, and that a real call makes at its end."""

    target: str | Function  # the code of a place, or a function that changes its first argument
    value: Any  # what was put there, or the function's arguments
    path: str


class Mirror:
    """One dry run's copies. `earlier` remembers what past dry runs found at each path: a number
    or an object that has changed since is read at each run, where a first trace would pin it.

    Some objects need another kind of copy than the usual one, which shows only once they are in
    use: a primitive that cannot be traced, a long list that is read whole, or memory that is
    written under two names. The dry run then starts again, with that object in `unusual`.
    """

    def __init__(self, earlier: dict[str, object], unusual: dict[int, Any]) -> None:
        self.unusual, self.must_start_again = unusual, False
        self.arrays: dict[Value, Traced] = {}  # the caller's own, by their value at the start
        self.trace, self.guards, self.earlier = Trace(), Guards(), earlier
        self.outer_error = sys.exception()  # the caller may be in an `except` block
        self.has_array_subclass = False
        self.copies: dict[int, tuple[object, str]] = {}  # id of an original -> its copy and name
        self.originals: dict[int, str] = {}  # id of a copy -> the code that names its original
        self.real_of: dict[int, Any] = {}  # id of a copy -> its original
        self.paths: dict[int, str] = {}  # id of an original -> where it was first found
        self.namespaces: dict[int, dict[str, object]] = {}  # id of a module's globals -> their copy
        self.attribute_dicts: list[tuple[str, object]] = []  # of instances and modules, with code
        self.watchers: list[Callable[[], list[Store]]] = []  # each reports on one copy, at the end
        self._alive: list[object] = []  # ids stay unique only while their objects live

    def __call__(self, thing: object, place: Place) -> Any:
        """The copy of `thing`, which was read from `place`. copier.py makes it."""
        raise NotImplementedError

    def attribute(self, thing: object, name: str, place: Place, attribute: str) -> Any:
        """The copy of an attribute of `thing`."""
        return self(getattr(thing, attribute), place.attribute(name, attribute))

    def remember(self, thing: object, name: str, copy: T) -> T:
        self.copies[id(thing)] = copy, name
        self.originals[id(copy)], self.real_of[id(copy)] = name, thing
        self._alive += [thing, copy]
        return copy

    def start_again(self, thing: object, owner: object = None) -> None:
        """Ask for another dry run, with `thing` as unusual. An array's `owner` is its tensor."""
        if id(thing) not in self.unusual:
            self.unusual[id(thing)] = thing if owner is None else owner
            self.must_start_again = True

    def stores(self) -> list[Store]:
        """What the dry run has changed in the copies so far."""
        return [store for watcher in self.watchers for store in watcher()]

    def expect_changes(self, path: str) -> None:
        self.earlier[path] = MISSING

    def has_changed(self, place: Place, mark: object) -> bool:
        """Whether any earlier dry run found another `mark` at this place."""
        if place.code is None:
            return False
        if self.earlier.setdefault(place.path, mark) != mark:
            self.expect_changes(place.path)
        return self.earlier[place.path] is MISSING

    def input(self, example: object, variable: str, path: str) -> Traced:
        """A stand-in for what the program will find in `variable` at each run."""
        traced = self.trace.input(example, path)
        self.guards.variables[traced._recorded] = variable
        return traced

    def forbid_changes(self, contents: Callable[[], list[object]], what: str, fix: str) -> None:
        before = contents()

        def watcher() -> list[Store]:
            if not are_same(contents(), before):
                self.trace.refuse(f"it changes {what}", fix, what)
            return []

        self.watchers.append(watcher)
