"""What vmap and scan ask of a dry run: whether one call inside it had effects."""

from collections import deque

from ...core.trees import leaves
from . import writes
from .copier import Copier


class Onlooker:
    """The DryRun of transforms/effects.py."""

    def __init__(self, copier: Copier) -> None:
        self._copier, self._trace = copier, copier.trace

    def is_copy(self, thing: object) -> bool:
        return id(thing) in self._copier.real_of

    def changes(self) -> list[object]:
        copier = self._copier
        stores = copier.stores()
        # A function's first argument is the list or dict that it changes, which need not be read.
        stored = [x.value if isinstance(x.target, str) else x.value[1:] for x in stores]
        stored += [len(x.value[1]) for x in stores if x.target in (list.extend, deque.extend)]
        written = [x._recorded for x in writes.written(copier).values()]
        updated = [x for shadow in copier.shadows for x in shadow.changes()]
        return leaves([self._trace.last_draw, stored, written, updated])

    def count_calls(self) -> int:
        return len(self._trace.program.calls)

    def drop_calls(self, start: int, middle: int, stop: int) -> None:
        calls = self._trace.program.calls
        dropped = set(calls[start:middle])
        for call in calls[middle:stop]:
            if not dropped.isdisjoint(call.operands()):
                dropped.add(call)
        calls[start:stop] = [call for call in calls[start:stop] if call not in dropped]
