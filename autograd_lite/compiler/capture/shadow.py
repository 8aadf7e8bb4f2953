"""The dry run's copy of a tensor. It reads the real one's fields; shadow_effects.py writes them."""

from __future__ import annotations

from collections.abc import Iterator

from ...core.graph import FINISHED, Array, Node
from ...core.mutation import loans
from ...core.mutation.ledger import Pass, apart, latest
from ...core.mutation.loans import Loan
from ...core.mutation.release import COMPILED
from ...core.tensor import Tensor, is_result
from ..program import Value
from .guards import Guards, Place, title_of
from .mirror import Mirror
from .placeholders import Opaque
from .refusals import NEW_SHAPE


class Shadows(list["Shadow"]):
    """Those of one dry run. Its backward passes follow `last_pass`, and leave real ones alone."""

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self.real_last_pass = latest.backward  # the latest backward() before the call
        self.last_pass: Pass = set()  # stands for it

    def add(self, real: Tensor, code: str, place: Place) -> Shadow | Opaque:
        guards, value = self.mirror.guards, real._current()
        guards.require(f"{code}._link is None or {code}._current() is not None")  # to settle it
        if real._node is None:
            guards.require(f"{code}._node is None")
        elif real._node.op is not None:
            guards.require(f"{code}._node.op is not None")
            if not guards.expect(f"{code}._node.stage == {FINISHED}"):
                why = "which was computed from tracked tensors outside it"
                fix = "Compile it all, as in ag.compile(ag.grad(f)), or pass its .detach()."
                return Opaque(self.mirror.trace, real, place.path, why, fix)
        elif place.fresh:
            guards.require(f"{code}._node.op is None")
        else:
            guards.require(f"{code}._node is {guards.name(real._node)}")
        path = real.name if isinstance(real.name, str) else place.path
        self.append(Shadow(self, real, value, code, path))
        return self[-1]

    def being_written(self, gradients: bool) -> Iterator[tuple[object, str]]:
        """The real tensors that the dry run may have changed, and the arrays of their `.data`."""
        for shadow in self:
            has_new_gradient = gradients and shadow._has_changed("_grad")
            if shadow._has_changed("_value") or type(shadow._link) is Loan or has_new_gradient:
                yield shadow._real, shadow._path
                yield getattr(shadow._real._link, "array", shadow._real), shadow._path


class Shadow(Tensor):
    """Its gradient, and whether that is used up, are read from the real tensor only on demand:
    a step that starts from fresh gradients then serves for the first call and the later ones."""

    _real: Tensor
    _code: str  # names the real tensor in the generated code
    _path: str  # names it for people
    _peers: Shadows
    _guards: Guards
    _found: dict[str, object]  # the slots as they were read
    _lent_data: bool
    _left_with: Array  # its value when `.data = ...` cut it off from any array that it had lent
    _lent_gradient: Array  # stands for the array that the real `.grad` had handed out, if any
    _lent_value: Value  # its value at the start
    _told: set[str]  # events for the pass that gave the real tensor its gradient
    __slots__ = tuple(__annotations__)

    def __init__(self, peers: Shadows, real: Tensor, value: Array, code: str, path: str) -> None:
        self._real, self._code, self._path = real, code, path
        self._peers, self._guards = peers, peers.mirror.guards
        self._node = self._link = self._name = self._lent_gradient = self._left_with = None
        self._value, self._told, self._lent_data = self._input(value, "_value", path), set(), False
        # An earlier loss can be read. Going back through it is an error here, and so runs eagerly.
        finished = Node(COMPILED, inputs=None, stage=FINISHED)
        self._attach(finished if is_result(real) else real._node and Node())
        del self._name  # so that `__getattr__` reads it, if it is wanted
        self._found = {"_value": self._value, "_node": self._node}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Tensor

    def _lend_data(self) -> Array:
        self._lent_data = True
        return super().data

    def _assign_data(self, data: Array) -> None:
        is_lent = type(self._link) is Loan and data is self._link.array  # as in `w.data -= step`
        if not is_lent and self._left_with is None:
            self._left_with = self._current()
        loans.assign(self, data)

    data = property(_lend_data, _assign_data)

    def _lent_as(self, owner: str, array: str) -> tuple[Array, bool]:
        """For a user who keeps `array`, which is the real `.data` or a view of it: this copy's
        `.data`, and whether `array` is the real `.data` itself. The arguments are code."""
        loan = f"{self._code}._link"
        self._guards.require(f"{loan}.array is {owner}")
        if self._left_with is not None:
            reason = f"it replaces {self._path}.data, and also uses the old array"
            self._peers.mirror.trace.refuse(reason, "Assign to .data[...] instead.")
        given = f"{loan}.watched()" if self._node else f"{loan}.array"
        return self.data, self._guards.expect(f"{array} is {given}")

    def _input(self, array: Array, reader: str, path: str) -> Array:
        variable = self._guards.follow(array, Place(f"{self._code}.{reader}", path))
        self._peers.mirror.trace.hold_fixed(NEW_SHAPE, (array.shape, array.dtype), path)
        return self._peers.mirror.input(array, variable, path)

    def __getattr__(self, slot: str) -> object:
        if slot == "_frozen":
            return self._guards.expect(f"getattr({self._code}, '_frozen', False)")
        if slot not in ("_grad", "_spent", "_note", "_name"):
            if not slot.startswith("_"):  # the user may yet add it to Tensor
                self._guards.require(f"not hasattr({self._guards.name(Tensor)}, {slot!r})")
            raise AttributeError(slot)
        guards, found = self._guards, getattr(self._real, slot)
        if slot == "_grad" and found is not None:
            found = self._input(self._real._gradient(), "_gradient()", f"{self._path}.grad")
            is_lent = type(self._real._grad) is list
            guards.require(f"(type({self._code}._grad) is list) is {is_lent}")
            if is_lent:
                self._lent_gradient, self._lent_value = found.copy(), found._recorded
                found = [self._lent_gradient]
        elif found is None:
            guards.require(f"{self._code}.{slot} is None")
        else:
            guards.require_equal(f"{self._code}.{slot}", found)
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

    def changes(self) -> list[object]:
        """The value and the gradient, if the dry run has replaced them."""
        self._current()
        return [getattr(self, slot) for slot in ("_value", "_grad") if self._has_changed(slot)]

    def _attach(self, node: Node | None) -> None:
        if not self._holds("_name"):
            self._refuse_tracking()
        super()._attach(node)

    def _refuse_tracking(self) -> None:
        fix = "Set requires_grad outside, and write tracked values only to tensors made inside."
        reason = f"it changes whether {title_of(self._path)} is tracked"
        self._peers.mirror.trace.refuse(reason, fix, self._path)

    def _is_fresh_and_read(self) -> bool:
        if self._holds("_grad") or self._real._is_fresh_and_read():
            return super()._is_fresh_and_read()
        self._guards.require(f"{self._code}._grad is None or not {self._code}._is_fresh_and_read()")
        return False

    def _add(self, g: Array, this_pass: Pass) -> None:
        # No gradient and a spent one are both replaced, so one guard can let either through.
        is_void = self._real._grad is None or self._real._spent is not None
        if not (self._holds("_grad") or self._holds("_spent")) and is_void and self._note is None:
            self._guards.require(f"{self._code}._spent is not None or {self._code}._grad is None")
            self._grad = None
        super()._add(g, this_pass)

    def _tell(self, event: str) -> None:
        if self._holds("_pass"):
            super()._tell(event)
        elif not self._holds("_grad") or self._grad is not None:
            self._told.add(event)

    def _heard(self, event: str) -> bool:
        if self._holds("_pass"):
            if self._pass is not self._peers.last_pass or event in self._pass:
                return event in self._pass
            theirs = f"{self._guards.name(latest)}.backward"
        else:
            theirs = f"{self._code}._pass"
        # A real pass gets the dry run's events only when the call commits. So the event may be in
        # it already, or be on its way there through any tensor that shares the pass.
        guards = self._guards
        ways = [f"{guards.name(event)} in {theirs}"]
        ways += [
            f"({s._code}._grad is not None and {s._code}._pass is {theirs})"
            for s in self._peers
            if event in s._told
        ]
        if event in self._peers.last_pass:
            ways.append(f"{guards.name(latest)}.backward is {theirs}")
        with apart(self._peers.real_last_pass):
            return guards.expect(" or ".join(ways))
