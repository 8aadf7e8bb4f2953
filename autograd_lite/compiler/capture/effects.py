"""What a dry run returned and changed, as code that does the same with the program's outputs."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...core.graph import FINISHED, Node
from ...core.mutation.ledger import latest
from ...core.mutation.loans import Loan
from ...core.mutation.release import COMPILED
from ...core.tensor import Tensor, wrap
from ..program import CONSTANT, Value
from . import aliases
from .mirror import Mirror
from .shadow import Shadow
from .traced import Traced

_LEDGER = ("_grad", "_spent", "_note", "_pass")
_LITERALS = (int, float, bool, str, bytes, complex, type(None), np.generic, np.dtype)


@functools.cache
def _released_node(stage: int) -> Node:
    """What a returned tensor whose backward has run stands on, in place of its graph."""
    node = Node(COMPILED)
    node.inputs, node.stage = None, stage
    return node


def finished_result(value: Any, node: Node, name: str | None) -> Tensor:
    tensor = object.__new__(Tensor)
    tensor._value, tensor._node, tensor._name = value, node, name
    tensor._link = tensor._grad = tensor._spent = tensor._note = None
    return tensor


class Effects:
    """`lines` commit the changes and return the result. In them, `_out0`, `_out1`, ... are the
    program's outputs; `examples` are the dry run's own values for those."""

    def __init__(self, mirror: Mirror, result: Any, passes: list[list[Node]]) -> None:
        self.mirror, self.guards, self.trace = mirror, mirror.guards, mirror.trace
        self.finished = {node for order in passes if order[0].stage == FINISHED for node in order}
        self.examples: list[Any] = []
        self.lines: list[str] = []
        self._built: dict[int, str] = {}
        self._lent: dict[int, str] = {}  # the arrays that `.data` and `.grad` have handed out
        self._alive: list[Any] = []
        self._handed_out: list[Traced | Tensor] = []

        self._pass_on_news()
        # Tensors come first, since a result may be the array that `.grad` or `.data` then lends.
        commits = [line for shadow in mirror.shadows for line in self._commit(shadow)]
        self.lines += commits
        stores = [change for watcher in mirror.watchers for change in watcher()]
        self.changes_state = bool(commits or stores or mirror.generators)
        ending = [f"{code} = {self._build(value, 'stored')}" for code, value in stores]
        ending.append(f"return {self._build(result, 'result')}")
        self.lines += ending
        aliases.guard_identities(mirror, bool(stores))
        aliases.guard_memory(mirror)
        if aliases.any_overlap(self._handed_out):
            self.trace.refuse("two of its results share memory, as y and y[0] do without .copy()")

    def forget_dry_run(self) -> None:
        """Let go of everything but the code."""
        del self.mirror, self.trace, self.finished, self.examples, self._alive, self._handed_out

    def _pass_on_news(self) -> None:
        """Tell the passes that came before the call what has happened to their gradients."""
        name, before = self.guards.name, self.mirror.last_pass
        self.lines += [
            f"if {s._code}._grad is not None: {s._code}._pass.add({name(event)})"
            for s in self.mirror.shadows
            for event in sorted(s._told)
        ]
        if before or any(s._holds("_pass") for s in self.mirror.shadows):
            self.lines.append(f"_before = {name(latest)}.backward")
        self.lines += [f"_before.add({name(event)})" for event in sorted(before)]
        self._built[id(before)] = "_before"
        if latest.backward is not before:
            new = self._build(latest.backward, "pass")
            self.lines.append(f"{name(latest)}.backward = {new}")

    def _output(self, array: Any, label: str) -> str:
        value: Value = self.trace.operand(array)
        if value.function == CONSTANT and value.kind is not np.ndarray:
            return self.guards.name(value.data)
        self.trace.program.outputs.append(value)
        self.trace.program.output_labels.append(label)
        self.examples.append(array._example if type(array) is Traced else value.data)
        return f"_out{len(self.examples) - 1}"

    def _build(self, thing: Any, label: str) -> str:
        """Code for the real counterpart of something that the dry run holds."""
        if id(thing) in self.mirror.originals:
            return self.mirror.originals[id(thing)]
        if id(thing) in self._lent:
            return self._lent[id(thing)]
        if type(thing) is not Traced and isinstance(thing, _LITERALS):
            return self.guards.name(thing)
        if id(thing) not in self._built:
            self._alive.append(thing)
            code = self._construct(thing, label)
            self._built[id(thing)] = code if code.isidentifier() else self._variable(code)
        return self._built[id(thing)]

    def _variable(self, code: str) -> str:
        variable = f"_b{len(self.lines)}"
        self.lines.append(f"{variable} = {code}")
        return variable

    def _construct(self, thing: Any, label: str) -> str:
        kind, name = type(thing), self.guards.name
        if kind is Traced or kind is np.ndarray:
            if kind is Traced and thing._source is not None:
                root = thing._bases()[-1]
                if root._external or id(root) in self._lent:
                    self.trace.refuse("it returns a view of an array that it was given")
            self._handed_out += [thing] * (kind is Traced and type(thing._example) is np.ndarray)
            self.trace.program.in_users_hands.add(len(self.examples))
            return self._output(thing, label)
        if kind is Tensor:
            self._handed_out.append(thing)
            return self._tensor(thing, label)
        if kind is set:
            return (
                f"{{{', '.join(self._build(x, label) for x in thing)}}}"
                if thing
                else f"{name(set)}()"
            )
        if kind is dict:
            pairs = (
                f"{self._build(k, label)}: {self._build(x, f'{label} {k}')}"
                for k, x in thing.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if kind is list or (isinstance(thing, tuple) and self.mirror.classes.is_plain_tuple(kind)):
            parts = "".join(f"{self._build(x, f'{label} {k}')}, " for k, x in enumerate(thing))
            return (
                f"[{parts}]"
                if kind is list
                else f"({parts})"
                if kind is tuple
                else f"{name(kind)}({parts})"
            )
        return self.trace.refuse(f"it returns or stores a {thing.__class__.__name__}")

    def _tensor(self, tensor: Tensor, label: str) -> str:
        name, array, node = self.guards.name, tensor._current(), tensor._node
        if type(getattr(tensor._link, "root", None)) is Shadow:
            self.trace.refuse("it returns a view of a tensor that it was given")
        if node is not None and node.op is not None and node not in self.finished:
            self.trace.refuse("it returns a tracked result that still awaits backward")
        value = self._output(array, label)
        if node is None:
            return f"{name(wrap)}({value})" + f".named({name(tensor.name)})" * (
                tensor.name is not None
            )
        if node.op is None:
            code = self._variable(f"{name(Tensor)}({value}, True, {name(tensor.name)})")
        else:
            released = name(_released_node(node.stage))
            code = self._variable(
                f"{name(finished_result)}({value}, {released}, {name(tensor.name)})"
            )
        if tensor._grad is not None:
            slots = [s for s in _LEDGER if getattr(tensor, s) is not None]
            self.lines += self._ledger(tensor, code, label, slots)
        return code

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

    def _commit(self, shadow: Shadow) -> list[str]:
        code, label, lines = shadow._code, shadow._place.path, []
        shadow._current()
        if shadow._has_changed("_node"):
            self.trace.refuse(f"it changes whether {label} is tracked")
        if shadow._has_changed("_value"):
            value = self._output(shadow._value, f"new {label}")
            lines += [
                f"{code}._value = {value}",
                f"if {code}._link is not None: {code}._link.array[...] = {value}",
            ]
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
