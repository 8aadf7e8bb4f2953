"""Which gradient counts.

A gradient is spent once an optimizer steps with it, or its tensor is written to after `.grad`
was read. The next backward() drops spent gradients and adds to the rest. The remainder of this
file finds the loops in which that rule may not be what was meant, and refuses them.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..arrays import to_array
from ..careful.sums import narrowed, widened
from ..graph import Array, Node
from .watched import watch

# A pass is one backward(), as the set of things that have happened to its gradients since.
Pass = set[str]
USED, CLEARED, OVER = "one was spent", "one was cleared", "a later backward() has run"

# What can be done to a spent gradient, besides an optimizer's step.
READ, REWRITTEN = "read", "rewritten"

# Notes on how a gradient came to be. The user assigned it; or it began where the user cleared it,
# or where an optimizer's zero_grad() claimed it for that optimizer; or else it is in doubt.
ASSIGNED, BEGUN, CLAIMED = USERS_OWN = "assigned", "begun", "claimed"
PILED, THINNED = "piled", "thinned"
DOUBTS = {
    PILED: "This gradient was left over when others from its backward() were used for an update, "
    "and a later backward() added to it, as in a GAN. That sum may not be what you meant.\n"
    "Call optimizer.zero_grad(), or set t.grad = None, where each gradient should begin.",
    THINNED: "Since its gradient was cleared, a parameter was written to after its .grad was "
    "read. That is an update, so the next backward() dropped a gradient that this step may be "
    "meant to use.\n"
    "Call optimizer.zero_grad() where the gradient should begin: no write spends it then.",
}


class _Latest(threading.local):
    def __init__(self) -> None:
        self.backward: Pass = set()


latest = _Latest()


def begin_pass() -> Pass:
    latest.backward.add(OVER)
    this = latest.backward = set()
    return this


@contextmanager
def apart(last: Pass) -> Iterator[None]:
    """Let the passes in this block follow `last`, and so drop none of the user's gradients."""
    real, latest.backward = latest.backward, last
    try:
        yield
    finally:
        latest.backward = real


class Ledger:
    """The part of a tensor that keeps its gradient."""

    __slots__ = ("_grad", "_note", "_pass", "_spent")

    _value: Array
    _node: Node | None
    _grad: Array  # may be shared until it is first read, and is then held in a one-item list
    _spent: tuple[object, ...] | None  # once spent: the optimizers that used it, READ, REWRITTEN
    _note: str | None
    _pass: Pass  # the last pass that added to it or, once spent, that came before. Unset at first

    def _gradient(self) -> Array:
        """The array itself, even if it has been dropped. This does not count as reading it."""
        return self._grad[0] if type(self._grad) is list else self._grad

    def _read(self) -> Array:
        if self._grad is None or self._is_dropped():
            return None
        if self._spent is not None and READ not in self._spent:
            self._spent += (READ,)
        return self._lend(watched=self._spent is not None)

    def _lend(self, watched: bool) -> Array:
        if type(self._grad) is not list:
            self._grad = [np.copy(narrowed(self._grad, self._value), order="C")]
        held = self._grad
        if not watched:
            return held[0]
        return watch(held[0], lambda: self._rewritten() if self._grad is held else None)

    def _rewritten(self) -> None:
        """A spent gradient was clipped, zeroed or filled in. A step may use it again, but the
        next backward() still drops it, or clipping would add each gradient to the next."""
        if self._spent is not None and self._note == ASSIGNED:  # no backward() makes this one
            self._spent, self._pass = None, set()
        elif self._spent is not None:
            self._tell(CLEARED)
            self._spent = (READ, REWRITTEN)

    def _entries(self) -> dict[str, object]:
        """The slots, for a copy."""
        if self._grad is None:
            return {"_note": self._note}
        grad = [np.copy(self._grad[0])] if type(self._grad) is list else self._grad
        return {"_grad": grad, "_spent": self._spent, "_note": self._note, "_pass": self._pass}

    def _heard(self, event: str) -> bool:
        return event in self._pass

    def _tell(self, event: str) -> None:
        if self._grad is not None:
            self._pass.add(event)

    def _is_dropped(self) -> bool:
        """Whoever calls zero_grad() drops gradients by that, and can look at them until then."""
        return self._spent is not None and self._note not in USERS_OWN and self._heard(OVER)

    def _is_fresh_and_read(self) -> bool:
        return type(self._grad) is list and self._spent is None

    def _add(self, g: Array, this_pass: Pass) -> None:
        if self._grad is not None:
            note = BEGUN if self._note == ASSIGNED else self._note
            if self._spent is None:
                g = widened(self._gradient()) + g
                if note is None and self._heard(USED) and not self._heard(CLEARED):
                    note = PILED
            elif note is not None:
                note = THINNED if note != PILED and self._spent in ((), (READ,)) else None
            if note in DOUBTS:
                is_zeroed = type(self._grad) is list and not self._grad[0].any()
                note = BEGUN if is_zeroed else note  # `w.grad[...] = 0` is a zero_grad() too
            self._note = note
        self._grad, self._spent, self._pass = g, None, this_pass

    def _assign(self, array: Array) -> None:
        """Take a gradient that the user made."""
        if not (type(self._grad) is list and array is self._grad[0]):
            array = to_array(array).astype(self._value.dtype)
            if array.shape != self._value.shape:
                raise ValueError(
                    f".grad needs shape {self._value.shape}, but got {array.shape}.\n"
                    "To clear a gradient, write t.grad = None"
                )
        if self._grad is not None and READ in (self._spent or ()) and not self._is_dropped():
            self._rewritten()  # as in `w.grad = np.clip(w.grad, -1, 1)`
        elif self._grad is None or self._spent is not None:
            self._spent, self._note, self._pass = None, ASSIGNED, set()
        self._grad = [array]

    def _clear(self, note: str = BEGUN) -> None:
        self._tell(CLEARED)
        self._grad, self._spent, self._note = None, None, note

    def _forget(self) -> None:
        """Have no gradient, without taking that for a zero_grad() of the user's."""
        self._grad = self._spent = self._note = None

    def _counts_for(self, optimizer: object) -> bool:
        if self._spent is not None:
            if REWRITTEN in self._spent and not self._gradient().any():
                return True  # a zero_grad(), after which momentum goes on
            # For those who clear gradients, it waits for each optimizer, as it does in PyTorch.
            waits = self._note in USERS_OWN and REWRITTEN not in self._spent
            if optimizer in self._spent or (not (waits and self._node) and self._heard(OVER)):
                return False
        if self._note in DOUBTS:
            raise RuntimeError(DOUBTS[self._note])
        return True

    def _spend(self, *optimizer: object) -> None:
        self._tell(USED)
        self._spent, self._pass = (self._spent or ()) + optimizer, latest.backward

    def _written(self, node: Node | None = None) -> None:
        """The tensor is being written to. It may become the result of another `node`."""
        if self._is_fresh_and_read() and self._note != CLAIMED:
            self._spend()
            if self._note == PILED:
                raise RuntimeError(DOUBTS[PILED])
        is_other_result = node is not None and node.op is not None and node is not self._node
        if is_other_result and self._grad is not None and self._spent is None:
            self._spent, self._pass = (), latest.backward


def held_gradient(tensor: Ledger) -> Array:
    """The gradient, even if it has been dropped, for reading only. This is no read of `.grad`."""
    return tensor._gradient()


def gradient_for(tensor: Ledger, optimizer: object) -> Array:
    """The gradient that this optimizer is to step with, or None."""
    g = tensor._grad
    is_usual = g is None or (tensor._spent is None and tensor._note not in DOUBTS)
    if not (is_usual or tensor._counts_for(optimizer)):
        return None
    return g[0] if type(g) is list else g


def claim(tensor: Ledger) -> None:
    """Clear the gradient for an optimizer, so that no write spends the next one."""
    tensor._clear(CLAIMED)


forget = Ledger._forget
