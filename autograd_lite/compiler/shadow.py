"""The dry run's copy of a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.graph import Array, Node, source_node
from ..core.ledger import Pass, latest
from ..core.tensor import Loan, Tensor
from ..ops.views import View
from .guards import Place

if TYPE_CHECKING:
    from .mirror import Mirror


class Shadow(Tensor):
    """Its gradient, and whether that is used up, are read from the real tensor only on demand:
    a step that starts from fresh gradients then serves for the first call and the later ones."""

    __slots__ = ("code", "found", "lent_gradient", "lent_value", "mirror", "place", "real", "told")

    code: str
    found: dict[str, Any]  # the slots as they were read
    lent_gradient: Any  # stands for the array that the real `.grad` had handed out, if any
    lent_value: Any  # its value at the start
    mirror: Mirror
    place: Place
    real: Tensor
    told: set[str]  # what the real tensor's pass is to hear

    @classmethod
    def of(cls, real: Tensor, code: str, place: Place, mirror: Mirror) -> Shadow:
        guards, value = mirror.guards, real._current()
        guards.require(f"{code}._link is None or {guards.name(settle)}({code})")
        if real._node is None:
            guards.require(f"{code}._node is None")
        elif real._node.op is not None:
            guards.require(f"{code}._node.op is not None")
            mirror.trace.refuse(
                f"{place.path.rpartition(':')[2]} was computed outside it, and awaits backward"
            )
        elif place.fresh:
            guards.require(f"{code}._node.op is None")
        else:
            guards.require(f"{code}._node is {guards.name(real._node)}")
        self = object.__new__(cls)
        self.real, self.code, self.mirror = real, code, mirror
        self.place = place._replace(path=real.name) if isinstance(real.name, str) else place
        self._node = self._link = self._name = self.lent_gradient = None
        self._value, self.told = self._input(value, "_value", self.place.path), set()
        self._attach(real._node and source_node())
        del self._name
        self.found = {"_value": self._value, "_node": self._node}
        return self

    def _input(self, array: Array, reader: str, path: str) -> Array:
        variable = self.mirror.guards.follow(array, Place(f"{self.code}.{reader}", path))
        return self.mirror.input(array, variable, Place(None, path))

    def __getattr__(self, slot: str) -> Any:
        if slot not in ("_grad", "_spent", "_note", "_name"):
            raise AttributeError(slot)
        guards, found = self.mirror.guards, getattr(self.real, slot)
        if slot == "_grad" and found is not None:
            found = self._input(self.real._gradient(), "_gradient()", f"{self.place.path}.grad")
            is_lent = type(self.real._grad) is list
            guards.require(f"(type({self.code}._grad) is list) is {is_lent}")
            if is_lent:
                self.lent_gradient, self.lent_value = found.copy(), found.value
                found = [self.lent_gradient]
        elif found is None:
            guards.require(f"{self.code}.{slot} is None")
        else:
            guards.require(f"{self.code}.{slot} == {guards.name(found)}")
        self.found[slot] = found
        setattr(self, slot, found)
        return found

    def holds(self, slot: str) -> bool:
        """Whether the dry run has read or set `slot`."""
        try:
            getattr(Tensor, slot).__get__(self)
        except AttributeError:
            return False
        return True

    def has_changed(self, slot: str) -> bool:
        return self.holds(slot) and getattr(self, slot) is not self.found.get(slot, self)

    def _attach(self, node: Node | None) -> None:
        if not self.holds("_name"):
            self.mirror.trace.refuse(f"it changes whether {self.place.path} is tracked")
        super()._attach(node)

    def _is_fresh_and_read(self) -> bool:
        if self.holds("_grad") or self.real._is_fresh_and_read():
            return super()._is_fresh_and_read()
        self.mirror.guards.require(
            f"{self.code}._grad is None or not {self.code}._is_fresh_and_read()"
        )
        return False

    def _add(self, g: Array, this_pass: Pass) -> None:
        is_void = self.real._grad is None or self.real._spent is not None
        if not (self.holds("_grad") or self.holds("_spent")) and is_void and self._note is None:
            self.mirror.guards.require(
                f"{self.code}._spent is not None or {self.code}._grad is None"
            )
            self._grad = None
        super()._add(g, this_pass)

    def _tell(self, event: str) -> None:
        if self.holds("_pass"):
            super()._tell(event)
        elif not self.holds("_grad") or self._grad is not None:
            self.told.add(event)

    def _heard(self, event: str) -> bool:
        if self.holds("_pass"):
            if self._pass is not self.mirror.last_pass or event in self._pass:
                return event in self._pass
            theirs = f"{self.mirror.guards.name(latest)}.backward"
        else:
            theirs = f"{self.code}._pass"
        # The real passes hear only at the end of the call what has been told to them so far.
        guards = self.mirror.guards
        ways = [f"{guards.name(event)} in {theirs}"]
        ways += [
            f"({s.code}._grad is not None and {s.code}._pass is {theirs})"
            for s in self.mirror.shadows
            if event in s.told
        ]
        if event in self.mirror.last_pass:
            ways.append(f"{guards.name(latest)}.backward is {theirs}")
        return guards.expect(" or ".join(ways))


def settle(tensor: Tensor) -> bool:
    """Bring a linked tensor's value up to date. Always true, so that it can stand in a guard."""
    tensor._current()
    return True


def can_overwrite(tensor: Tensor, *read: Any) -> bool:
    """Whether a linked tensor can take its new value at the end, with nothing seeing it sooner."""
    link = tensor._link
    return type(link) is Loan and not any(np.may_share_memory(link.array, x) for x in read)


def views_none_of(tensor: Tensor, *written: Tensor) -> bool:
    return type(tensor._link) is not View or all(tensor._link.root is not x for x in written)
