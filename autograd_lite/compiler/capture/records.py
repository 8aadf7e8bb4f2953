"""Copies of lists and dicts that grow from call to call, or are long.

Such a copy holds only what the dry run adds. It reads an item of the real one when asked, so a
trace depends on no other item, nor on the length. Any other use starts the dry run again, with
the plain copy of containers.py.
"""

from __future__ import annotations

import operator
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..program import INPUT, Value
from .guards import Place
from .mirror import MISSING, Mirror, Store
from .placeholders import SPECIAL_METHODS
from .traced import Traced, fixed

_KEYS = (str, int, float, type(None), np.number)


class Record:
    def __init__(self, mirror: Mirror, real: Any, name: str, place: Place) -> None:
        self._mirror, self._real, self._name, self._place = mirror, real, name, place
        self._added: list[object] = []  # to the end of a list
        self._assigned: list[tuple[Any, object]] = []  # keys, with their new values
        mirror.watchers.append(self._changes)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def _changes(self) -> list[Store]:
        return [Store(operator.setitem, (self, *pair), self._place.path) for pair in self._assigned]

    def _needs_all(self, *args: object, **settings: object) -> NoReturn:
        self._mirror.learn(self._real)
        self._mirror.trace.refuse(f"it reads all of {self._place.title}")

    def __getattr__(self, name: str) -> NoReturn:
        if name != "__array__":
            getattr(self._real, name)  # raises, if the real one lacks it too
        self._needs_all()

    def _code(self, key: Any) -> str:
        """Code by which a guard finds `key`, which may be computed from numbers that change."""
        name = self._mirror.guards.name
        key = key._recorded if type(key) is Traced else key
        if type(key) is tuple:
            return f"({''.join(f'{self._code(part)}, ' for part in key)})"
        if type(key) is not Value:
            return name(key) if isinstance(key, _KEYS) else self._needs_all()
        if key.function is INPUT and key.kind is not np.ndarray:
            return self._mirror.guards.variables[key]
        if getattr(key.function, "__module__", "") != operator.add.__module__:
            self._needs_all()
        return f"{name(key.function)}({', '.join(map(self._code, key.args))})"

    def _read(self, key: Any) -> object:
        """An item of the real one. Unless `key` is fixed, it is another at each call."""
        mirror, code = self._mirror, self._code(key)
        moves = type(key) in (Traced, tuple) or (type(key) is int and key < 0)
        place = self._place.item(self._name, code, ... if type(key) in (Traced, tuple) else key)
        if moves:
            mirror.expect_changes(place.path)
        item = mirror.guards.value(str(place.code))
        return mirror(item, place._replace(fresh=moves or place.fresh))

    def _real_length(self) -> Any:
        place = Place(f"len({self._name})", f"{self._place.path}.length")
        return self._mirror(len(self._real), place)

    def length(self) -> Any:
        return self._needs_all() if self._assigned else self._real_length()

    def __len__(self) -> int:
        return operator.index(self.length())

    def __bool__(self) -> bool:
        return bool(self._added or self._assigned) or self._mirror.guards.expect(
            f"len({self._name}) > 0"
        )


for _name in {f"__{name}__" for name in SPECIAL_METHODS} - {*vars(Record)}:
    if _name not in ("__array_function__", "__array_ufunc__", "__call__", "__get__", "__setattr__"):
        setattr(Record, _name, Record._needs_all)


@Sequence.register
class History(Record):
    """A list, or a deque."""

    def _changes(self) -> list[Store]:
        extension = Store(type(self._real).extend, (self, self._added), self._place.path)
        return super()._changes() + [extension] * bool(self._added)

    def append(self, item: object) -> None:
        self._added.append(item)

    def extend(self, items: Iterable[object]) -> None:
        self._added += list(items)

    def __iadd__(self, items: Iterable[object]) -> History:
        self.extend(items)
        return self

    def length(self) -> Any:
        if type(self._real) is deque and self._added:
            self._needs_all()  # it may have dropped some
        return self._real_length() + len(self._added)

    def __iter__(self) -> Iterator[object]:
        if self:
            self._needs_all()
        return iter(self._added)

    def __getitem__(self, key: Any) -> object:
        real, added, expect = self._real, self._added, self._mirror.guards.expect
        if (
            type(key) is slice and type(real) is list
        ):  # only the last few are the same ones at each call
            start, stop = fixed(key.start), fixed(key.stop)
            if not ((start or 0) < 0 and (stop is None or stop < 0)):
                self._needs_all()
            count = min(-start, len(real) + len(added))
            expect(f"min({-start}, len({self._name}) + {len(added)}) == {count}")
            return [self[k] for k in range(-count, 0)][key]
        key, is_added = self._locate(key)
        if is_added:
            return added[key]
        for other, value in reversed(self._assigned):
            if expect(f"({self._code(other)} - {self._code(key)}) % len({self._name}) == 0"):
                return value
        return self._read(key)

    def __setitem__(self, key: Any, value: object) -> None:
        key, is_added = self._locate(key)
        self._added.__setitem__(key, value) if is_added else self._assigned.append((key, value))

    def _locate(self, key: Any) -> tuple[Any, bool]:
        """Where an item is, and whether that is among the added ones or in the real list."""
        guards, length, count = self._mirror.guards, f"len({self._name})", len(self._added)
        if not isinstance(key, int | np.integer) or (count and type(self._real) is deque):
            self._needs_all()
        if count and guards.expect(f"{self._code(key)} < 0"):
            key = int(key) + count
            if key >= 0:
                return key, True
        code = self._code(key)
        if guards.expect(f"-{length} <= {code} < {length}"):
            return key, False
        if not 0 <= (beyond := guards.value(f"{code} - {length}")) < count:
            self._needs_all()
        guards.require(f"{code} - {length} == {beyond}")
        return beyond, True


@Mapping.register
class Table(Record):
    """A dict."""

    def __setitem__(self, key: object, value: object) -> None:
        parts = key if type(key) is tuple else (key,)
        if not all(isinstance(part, _KEYS) for part in parts):
            self._needs_all()
        self._assigned.append((key, value))

    def get(self, key: object, default: object = None) -> object:
        expect = self._mirror.guards.expect
        for other, value in reversed(self._assigned):
            if other is key or expect(f"{self._code(other)} == {self._code(key)}"):
                return value
        return self._read(key) if expect(f"{self._code(key)} in {self._name}") else default

    def __contains__(self, key: object) -> bool:
        return self.get(key, MISSING) is not MISSING

    def setdefault(self, key: object, default: object = None) -> object:
        if (found := self.get(key, MISSING)) is MISSING:
            self[key] = found = default
        return found

    def __getitem__(self, key: object) -> object:
        if (found := self.get(key, MISSING)) is not MISSING:
            return found
        if type(self._real) is Counter:
            return 0
        if getattr(self._real, "default_factory", None) is None:
            raise KeyError(key)
        make = self._mirror.attribute(self._real, self._name, self._place, "default_factory")
        return self.setdefault(key, make())


def length(thing: Any) -> object:
    """`len`, which unlike the built-in one may give a stand-in."""
    return thing.length() if type(thing) in (History, Table) else len(thing)
