"""Copies of lists and dicts that grow from call to call, such as a history of losses.

An ordinary copy would need a new trace for each length. These hold only what the dry run adds,
and read the last few items of the real list when asked. Any other use starts the dry run again,
with the ordinary copy of containers.py.
"""

import operator
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from .guards import Place
from .mirror import Mirror, Store
from .placeholders import SPECIAL_METHODS
from .traced import fixed


class Record:
    def __init__(self, mirror: Mirror, real: Any, name: str, place: Place) -> None:
        self._mirror, self._real, self._name, self._place = mirror, real, name, place
        self._added: list[Any] = []
        mirror.watchers.append(self._changes)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def _needs_all(self, *args: object, **settings: object) -> NoReturn:
        self._mirror.start_again(self._real)
        self._mirror.trace.refuse(f"it reads all of {self._place.title}")

    def __getattr__(self, name: str) -> NoReturn:
        if name != "__array__":
            getattr(self._real, name)  # raises, if the real one lacks it too
        self._needs_all()


for _name in {*SPECIAL_METHODS} - {"array_function", "array_ufunc", "call", "get", "setattr"}:
    setattr(Record, f"__{_name}__", Record._needs_all)


@Sequence.register
class History(Record):
    """A list, or a deque."""

    def _changes(self) -> list[Store]:
        extension = Store(type(self._real).extend, (self, self._added), self._place.path)
        return [extension] if self._added else []

    def append(self, item: object) -> None:
        self._added.append(item)

    def __iadd__(self, items: Iterable[object]) -> Self:
        self._added += list(items)
        return self

    def extend(self, items: Iterable[object]) -> None:
        self += items

    def __bool__(self) -> bool:
        return bool(self._added) or self._mirror.guards.expect(f"len({self._name}) > 0")

    def _length(self) -> Any:
        if type(self._real) is deque:  # appending may drop items from it
            self._needs_all()
        place = Place(f"len({self._name})", f"{self._place.path}.length")
        return self._mirror(len(self._real), place) + len(self._added)

    def __len__(self) -> int:
        return operator.index(self._length())

    def __getitem__(self, key: Any) -> object:
        mirror, added, size = self._mirror, self._added, f"len({self._name})"
        if type(self._real) is deque:
            self._needs_all()
        if type(key) is slice:
            start, stop = fixed(key.start) or 0, fixed(key.stop)
            if start >= 0 or (stop is not None and stop >= 0):
                self._needs_all()
            count = min(-start, len(self._real) + len(added))
            mirror.guards.require(f"min({-start}, {size} + {len(added)}) == {count}")
            return [self[k] for k in range(-count, 0)][key]
        if -len(added) <= (key := operator.index(key)) < 0:
            return added[key]
        key += len(added) if key < 0 else 0
        if not mirror.guards.expect(f"-{size} <= {key} < {size}"):
            self._needs_all()
        place = self._place.item(self._name, str(key), key)
        if key < 0:  # which is another item at each call
            mirror.expect_changes(place.path)
        return mirror(self._real[key], place._replace(fresh=key < 0 or place.fresh))


@Mapping.register
class Table(Record):
    """A dict that the function only adds to, as in `log[step] = loss`."""

    def _changes(self) -> list[Store]:
        return [Store(operator.setitem, (self, *pair), self._place.path) for pair in self._added]

    def __setitem__(self, key: object, value: object) -> None:
        parts = key if type(key) is tuple else (key,)
        if not all(isinstance(part, str | int | float | np.number) for part in parts):
            self._needs_all()
        self._added.append((key, value))


def length(thing: Any) -> object:
    """`len`, which unlike the built-in one may give a stand-in."""
    return thing._length() if type(thing) is History else len(thing)
