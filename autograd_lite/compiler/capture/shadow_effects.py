"""The other half of shadow.py: code that does to real tensors what was done to their shadows."""

import functools

import numpy as np

from ...core.graph import FINISHED, Array, Node
from ...core.mutation.ledger import latest
from ...core.mutation.loans import Loan
from ...core.mutation.release import COMPILED
from ...core.mutation.views import View, root_of
from ...core.tensor import Tensor, is_result, wrap
from . import writes
from .effects import Effects
from .guards import title_of
from .memory import overlaps_none
from .shadow import Shadow, Shadows

_LEDGER = ("_grad", "_spent", "_note", "_pass")


class TensorEffects(Effects):
    """`passes` has the nodes of each backward() in the dry run, with the loss first."""

    def __init__(self, shadows: Shadows, passes: list[list[Node]]) -> None:
        super().__init__(shadows.mirror)
        self.shadows = shadows
        self.finished = {node for order in passes if order[0].stage == FINISHED for node in order}

    def commit_shadows(self) -> bool:
        """Add the lines that update the real tensors, and say whether any of them changes."""
        self._pass_on_news()
        commits = [line for shadow in self.shadows for line in self._commit(shadow)]
        self.lines += commits
        return bool(commits)

    def _pass_on_news(self) -> None:
        """Tell the passes that came before the call what has happened to their gradients."""
        name, before = self.guards.name, self.shadows.last_pass
        self.lines += [
            f"if {s._code}._grad is not None: {s._code}._pass.add({name(event)})"
            for s in self.shadows
            for event in sorted(s._told)
        ]
        if before or any(s._holds("_pass") for s in self.shadows):
            self.lines.append(f"_before = {name(latest)}.backward")
        self.lines += [f"_before.add({name(event)})" for event in sorted(before)]
        self._built[id(before)] = "_before"
        if latest.backward is not before:
            new = self._build(latest.backward, "pass")
            self.lines.append(f"{name(latest)}.backward = {new}")

    def _commit(self, shadow: Shadow) -> list[str]:
        code, label, lines = shadow._code, shadow._path, []
        shadow._current()
        if shadow._has_changed("_node"):
            shadow._refuse_tracking()
        if (old := shadow._left_with) is not None:
            if old is not shadow._found["_value"]:
                value = self._output(old, f"old {label}")
                lines.append(f"if {code}._link is not None: {code}._link.array[...] = {value}")
            lines.append(f"{code}._link = None")
        if shadow._has_changed("_value"):
            value = self._output(shadow._value, f"new {label}")
            lines.append(f"{code}._value = {value}")
            lines.append(f"if {code}._link is not None: {code}._link.array[...] = {value}")
        if type(shadow._link) is Loan:
            self._lent[id(shadow._link.array)] = f"{code}.data"
        grad = shadow._gradient() if shadow._holds("_grad") else None
        if grad is not None and type(shadow._grad) is list:
            self._lent[id(grad)] = f"{code}._lend({grad._on_write is not None})"
        slots = [slot for slot in _LEDGER if shadow._has_changed(slot)]
        if grad is not None and grad is shadow._lent_gradient:  # the user may hold this very array
            if grad._latest() is not shadow._lent_value:
                lines.append(f"{code}._grad[0][...] = {self._output(grad, f'{label} grad')}")
            slots = [slot for slot in slots if slot != "_grad"]
        lines += self._ledger(shadow, code, label, slots)
        if shadow._has_changed("_name"):
            lines.append(f"{code}.name = {self._build(shadow._name, 'name')}")
        return lines

    def _ledger(self, tensor: Tensor, code: str, label: str, slots: list[str]) -> list[str]:
        """Lines that give the real tensor these `slots` of the dry run's."""
        lines = []
        for slot in slots:
            entry = getattr(tensor, slot)
            if slot == "_grad" and entry is not None:
                new = self._output(tensor._gradient(), f"{label} grad")
            else:
                new = self._build(entry, label) if slot == "_pass" else self.guards.name(entry)
            lines.append(f"{code}.{slot} = {new}")
        if "_grad" in slots and tensor._is_fresh_and_read():
            lines.append(f"{code}._lend(False)")
        return lines

    def _tensor(self, tensor: Tensor, label: str) -> str:
        name, array, node = self.guards.name, tensor._current(), tensor._node
        if type(root_of(tensor)) is Shadow:
            self._refuse("a view of a tensor that it was given", label, "Add .copy() to it.")
        if is_result(tensor) and node not in self.finished:
            fix = "Call backward() inside too, or compile ag.grad(f), or hand on its .detach()."
            self._refuse("a tracked result that still awaits backward", label, fix)
        value, title = self._output(array, label), name(tensor.name)
        if node is not None and node.op is None:
            code = self._variable(f"{name(Tensor)}({value}, True, {title})")
        else:
            released = name(node and _released_node(node.stage))
            code = self._variable(f"{name(wrap)}({value}, {released})")
            self.lines += [f"{code}._name = {title}"] * (tensor.name is not None)
        if tensor._grad is not None:
            slots = [s for s in _LEDGER if getattr(tensor, s) is not None]
            self.lines += self._ledger(tensor, code, label, slots)
        return code

    def guard_memory(self) -> None:
        """In the dry run, `.data` and `.grad` overlap no input, so they must not later."""
        name, variables = self.guards.name, self.guards.variables
        written = "".join(f", {s._code}" for s in self.shadows if s._has_changed("_value"))
        names = [variables[x] for x in self.mirror.arrays if x.kind is np.ndarray]
        arrays = "".join(f", {x}" for x in names)
        targets = "".join(f", {variables[x]}" for x in writes.written(self.mirror))
        for shadow in self.shadows:
            code, checks = shadow._code, []
            if shadow._has_changed("_value") or shadow._lent_data:
                checks.append(f"{code}._link is None or {name(_is_apart)}({code}{arrays})")
            elif written:
                checks.append(f"{code}._link is None or {name(_views_none)}({code}{written})")
            if targets:
                checks.append(f"{code}._link is None or {name(_lends_none)}({code}{targets})")
            if shadow._lent_gradient is not None and arrays:
                checks.append(f"{name(overlaps_none)}({code}._grad[0]{arrays})")
            if not all(map(self.guards.expect, checks)):
                if type(loan := shadow._real._link) is Loan:
                    self.mirror.start_again(loan.array, shadow._real)
                reason = f"it reaches the memory of {title_of(shadow._path)} by two names"
                fix = "Take its .data, .grad or view inside the function, or pass a .copy()."
                self.trace.refuse(reason, fix, shadow._path)


@functools.cache
def _released_node(stage: int) -> Node:
    """What a returned tensor whose backward has run stands on, in place of its graph."""
    return Node(COMPILED, inputs=None, stage=stage)


# The generated code calls the functions below, at each run.
def _lends_none(tensor: Tensor, *arrays: Array) -> bool:
    root = root_of(tensor)
    return type(root._link) is not Loan or _is_apart(root, *arrays)


def _is_apart(tensor: Tensor, *arrays: Array) -> bool:
    return type(tensor._link) is Loan and overlaps_none(tensor._link.array, *arrays)


def _views_none(tensor: Tensor, *written: Tensor) -> bool:
    return type(tensor._link) is not View or all(tensor._link.root is not x for x in written)
