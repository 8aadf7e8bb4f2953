"""The code that checks, before each run, that what a trace read is still the same."""

from __future__ import annotations

import keyword
from collections import ChainMap
from typing import Any, NamedTuple

from ...core.standin import is_concrete
from ..program import Value


class Place(NamedTuple):
    """Where a value was read from."""

    code: str | None  # reads it again; None if it can never be replaced
    path: str  # names it across traces, and for people
    fresh: bool = False  # likely to be another object at each call, as an argument is

    def attribute(self, owner: str, name: str) -> Place:
        is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        code = f"{owner}.{name}" if is_plain else f"getattr({owner}, {name!r})"
        return Place(code, f"{self.path}.{name}", self.fresh)

    def item(self, owner: str, key_code: str, key: object) -> Place:
        return Place(f"{owner}[{key_code}]", f"{self.path}[{key!r}]", self.fresh)

    def fixed_if(self, is_fixed: bool) -> Place:
        return self._replace(code=None) if is_fixed else self

    @property
    def title(self) -> str:
        return title_of(self.path)


def title_of(path: str) -> str:
    """A path, less the module or function that a variable belongs to."""
    return path.rpartition(":")[2]


class Guards:
    """Lines of Python: `name = ...` reads something, and any other line is a condition.

    Only names made here appear in them, with `objects` as their values: never the user's text.
    """

    def __init__(self) -> None:
        self.lines: dict[str, bool] = {}  # True for a condition
        self.objects: dict[str, object] = {}
        self.read: dict[str, object] = {}  # what each variable held while tracing
        self.variables: dict[Value, str] = {}  # where the program's inputs are found
        self.passing: set[str] = set()  # conditions on things that tend to change at every call
        self._names: dict[int, str] = {}

    def name(self, thing: object) -> str:
        """A name for an object that the code holds on to."""
        if id(thing) not in self._names:
            self._names[id(thing)] = f"_o{len(self.objects)}"
            self.objects[self._names[id(thing)]] = thing
        return self._names[id(thing)]

    def require(self, condition: str, passing: bool = False) -> None:
        self.lines[condition] = True
        if passing:
            self.passing.add(condition)

    def require_equal(self, code: str, thing: object, passing: bool = False) -> None:
        self.require(f"{code} == {self.name(thing)}", passing)

    def value(self, code: str) -> Any:
        """What `code` gives now."""
        return eval(code, {}, ChainMap(self.read, self.objects))

    def expect(self, question: str) -> bool:
        """The answer to `question` now, which is then required."""
        answer = bool(self.value(question))
        self.require(question if answer else f"not ({question})")
        return answer

    def pin(self, thing: object, place: Place) -> str:
        """Require `place` to hold this very object."""
        name = self.name(thing)
        if place.code is not None:
            self.require(f"{place.code} is {name}")
        return name

    def follow(self, thing: Any, place: Place) -> str:
        """Read `place` anew at each run, and require an object of the same type."""
        if place.code is None:
            return self.name(thing)
        variable = f"_r{len(self.read)}"
        self.read[variable] = thing
        self.lines[f"{variable} = {place.code}"] = False
        # An array's type is checked along with its layout, once it is known to be an input.
        is_input = is_concrete(thing) and thing.dtype.kind in "fiubc" and thing.dtype.isnative
        if not is_input:
            self.require(f"type({variable}) is {self.name(type(thing))}")
        return variable

    def code(self, miss: str, lenient: bool = False) -> list[str]:
        """The lines, with `miss` as the statement for a condition that fails.

        `lenient` leaves out the passing conditions, such as the length of a list that grows.
        """
        return [
            f"if not ({line}): {miss}" if is_condition else line
            for line, is_condition in self.lines.items()
            if not (lenient and line in self.passing)
        ]
