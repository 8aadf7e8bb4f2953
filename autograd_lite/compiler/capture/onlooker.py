"""What vmap and scan ask of a dry run: whether one call inside it had effects."""

from ...core.trees import leaves
from ..program import INPUT
from .copier import Copier


class Onlooker:
    """The DryRun of transforms/effects.py."""

    def __init__(self, copier: Copier) -> None:
        self._copier, self._trace = copier, copier.trace

    def is_copy(self, thing: object) -> bool:
        return id(thing) in self._copier.real_of

    def changes(self) -> list[object]:
        copier = self._copier
        stored = [store[1] for watcher in copier.watchers for store in watcher()]
        written = [x._recorded for x in copier.arrays if x._recorded.function != INPUT]
        updated = [x for shadow in copier.shadows for x in shadow.changes()]
        return leaves([self._trace.last_draw, stored, written, updated])

    def count_calls(self) -> int:
        return len(self._trace.program.calls)

    def drop_calls(self, start: int, stop: int) -> None:
        calls = self._trace.program.calls
        needed, kept = {x for call in calls[stop:] for x in call.operands()}, []
        for call in reversed(calls[start:stop]):
            if call in needed:
                kept.append(call)
                needed.update(call.operands())
        calls[start:stop] = kept[::-1]
