"""Copies of whatever a function can reach, made as it reaches for them.

A dry run sees only these copies, so it changes nothing and can be dropped at any point. Each read
leaves a guard. Whatever is not understood becomes an Opaque, whose use ends the dry run.

The functions that make a copy take `(mirror, thing, name, place)`: the original, the variable that
holds it in the generated code, and where it was read from.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

from ...core.graph import T
from .guards import Guards, Place
from .traced import Traced
from .tracer import Trace

MISSING = object()
USES_IS = "is"  # a key of `earlier` that is no path: the function compares objects with `is`
Store = tuple[str, object]  # the code of a place, and what the dry run has put there


class Mirror:
    """One dry run's copies. `earlier` remembers what past dry runs found at each path: a number
    or an object that has changed since is read at each run, where a first trace would pin it."""

    def __init__(self, earlier: dict[str, object]) -> None:
        self.trace, self.guards, self.earlier = Trace(), Guards(), earlier
        self.outer_error = sys.exception()  # the caller may be in an `except` block
        self.has_array_subclass = False
        self.copies: dict[int, tuple[object, str]] = {}  # id of an original -> its copy and name
        self.originals: dict[int, str] = {}  # id of a copy -> the code that names its original
        self.real_of: dict[int, Any] = {}  # id of a copy -> its original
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

    def forbid_changes(self, contents: Callable[[], list[object]], what: str) -> None:
        before = contents()

        def watcher() -> list[Store]:
            after = contents()
            if len(after) != len(before) or any(map(operator.is_not, after, before)):
                self.trace.refuse(f"it changes {what}")
            return []

        self.watchers.append(watcher)
