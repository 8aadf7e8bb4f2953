"""The dry run's copy of a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...core.graph import Array, Node
from ...core.mutation.ledger import Pass, apart, latest
from ...core.tensor import Tensor
from .guards import Place

if TYPE_CHECKING:
    from .mirror import Mirror


class Shadow(Tensor):
    """Its gradient, and whether that is used up, are read from the real tensor only on demand:
    a step that starts from fresh gradients then serves for the first call and the later ones."""

    __slots__ = (
        "_code",
        "_found",
        "_lent_data",
        "_lent_gradient",
        "_lent_value",
        "_mirror",
        "_place",
        "_real",
        "_told",
    )

    _code: str
    _found: dict[str, Any]  # the slots as they were read
    _lent_data: bool
    _lent_gradient: Any  # stands for the array that the real `.grad` had handed out, if any
    _lent_value: Any  # its value at the start
    _mirror: Mirror
    _place: Place
    _real: Tensor
    _told: set[str]  # what the real tensor's pass is to hear

    @classmethod
    def _of(cls, real: Tensor, code: str, place: Place, mirror: Mirror) -> Shadow:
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
        self._real, self._code, self._mirror = real, code, mirror
        self._place = place._replace(path=real.name) if isinstance(real.name, str) else place
        self._node = self._link = self._name = self._lent_gradient = None
        self._lent_data = False
        self._value, self._told = self._input(value, "_value", self._place.path), set()
        self._attach(real._node and Node())
        del self._name
        self._found = {"_value": self._value, "_node": self._node}
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Tensor

    def _lend_data(self) -> Array:
        self._lent_data = True
        return super().data

    data = property(_lend_data, vars(Tensor)["data"].fset)

    def _input(self, array: Array, reader: str, path: str) -> Array:
        variable = self._mirror.guards.follow(array, Place(f"{self._code}.{reader}", path))
        return self._mirror.input(array, variable, Place(None, path))

    def __getattr__(self, slot: str) -> Any:
        if slot not in ("_grad", "_spent", "_note", "_name"):
            if slot.startswith("_"):
                raise AttributeError(slot)
            guards = self._mirror.guards
            guards.require(f"not hasattr({guards.name(Tensor)}, {slot!r})")
            raise AttributeError(slot)
        guards, found = self._mirror.guards, getattr(self._real, slot)
        if slot == "_grad" and found is not None:
            found = self._input(self._real._gradient(), "_gradient()", f"{self._place.path}.grad")
            is_lent = type(self._real._grad) is list
            guards.require(f"(type({self._code}._grad) is list) is {is_lent}")
            if is_lent:
                self._lent_gradient, self._lent_value = found.copy(), found._recorded
                found = [self._lent_gradient]
        elif found is None:
            guards.require(f"{self._code}.{slot} is None")
        else:
            guards.require(f"{self._code}.{slot} == {guards.name(found)}")
        self._found[slot] = found
        setattr(self, slot, found)
        return found

    def _holds(self, slot: str) -> bool:
        """Whether the dry run has read or set `slot`."""
        try:
            getattr(Tensor, slot).__get__(self)
        except AttributeError:
            return False
        return True

    def _has_changed(self, slot: str) -> bool:
        return self._holds(slot) and getattr(self, slot) is not self._found.get(slot, self)

    def _attach(self, node: Node | None) -> None:
        if not self._holds("_name"):
            self._mirror.trace.refuse(f"it changes whether {self._place.path} is tracked")
        super()._attach(node)

    def _is_fresh_and_read(self) -> bool:
        if self._holds("_grad") or self._real._is_fresh_and_read():
            return super()._is_fresh_and_read()
        self._mirror.guards.require(
            f"{self._code}._grad is None or not {self._code}._is_fresh_and_read()"
        )
        return False

    def _add(self, g: Array, this_pass: Pass) -> None:
        is_void = self._real._grad is None or self._real._spent is not None
        if not (self._holds("_grad") or self._holds("_spent")) and is_void and self._note is None:
            self._mirror.guards.require(
                f"{self._code}._spent is not None or {self._code}._grad is None"
            )
            self._grad = None
        super()._add(g, this_pass)

    def _tell(self, event: str) -> None:
        if self._holds("_pass"):
            super()._tell(event)
        elif not self._holds("_grad") or self._grad is not None:
            self._told.add(event)

    def _heard(self, event: str) -> bool:
        if self._holds("_pass"):
            if self._pass is not self._mirror.last_pass or event in self._pass:
                return event in self._pass
            theirs = f"{self._mirror.guards.name(latest)}.backward"
        else:
            theirs = f"{self._code}._pass"
        # The real passes hear only at the end of the call what has been told to them so far.
        guards = self._mirror.guards
        ways = [f"{guards.name(event)} in {theirs}"]
        ways += [
            f"({s._code}._grad is not None and {s._code}._pass is {theirs})"
            for s in self._mirror.shadows
            if event in s._told
        ]
        if event in self._mirror.last_pass:
            ways.append(f"{guards.name(latest)}.backward is {theirs}")
        with apart(self._mirror.real_last_pass):
            return guards.expect(" or ".join(ways))


def settle(tensor: Tensor) -> bool:
    """Bring a linked tensor's value up to date. Always true, so that it can stand in a guard."""
    tensor._current()
    return True
