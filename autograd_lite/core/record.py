"""Running an operation, and recording it when a tracked tensor takes part."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import snapshot
from .graph import NEW, Function, Node, Operation, recording, serials
from .table import OPERATIONS
from .tensor import Tensor, wrap

# A node points at the first line of source outside these packages.
LIBRARY = {f"autograd_lite.{package}" for package in ("core", "ops", "nn", "check")}
_UNCHANGING = {type(None), bool, int, float, str}


def recorded(op: Operation) -> Function:
    """The function that runs `op`: arrays are positional, settings go by keyword."""
    forward, new, ref, get_frame = op.forward, object.__new__, weakref.ref, sys._getframe

    # The hot path, so it is written out flat.
    def call(*args: Any, **settings: Any) -> Any:
        if not args:
            return forward(**settings)
        x, y = args[0], args[-1]
        is_usual = len(args) < 3 and type(x) is type(y) is Tensor and x._link is y._link is None
        if is_usual and x._node is not None and recording.get():
            inputs = [x._value, y._value] if len(args) == 2 else [x._value]
            parents = [x._node, y._node] if len(args) == 2 else [x._node]
        else:
            inputs, parents, tensors, tracked = [], [], 0, False
            for arg in args:
                if isinstance(arg, Tensor):
                    if arg._link is not None:
                        arg._link.settle(arg)
                    if arg._node is not None:
                        tracked = True
                    tensors += 1
                    inputs.append(arg._value)
                    parents.append(arg._node)
                else:
                    inputs.append(arg)
                    parents.append(None)
            if not tensors:
                return forward(*args, **settings)
            tracked = tracked and recording.get()
            if tensors < len(args):
                for position, arg in enumerate(args):
                    if arg is inputs[position] and type(arg) is not float:
                        inputs[position] = snapshot(arg, tracked)
            if not tracked:
                return wrap(forward(*inputs, **frozen(settings)))
        if settings:
            for key, value in settings.items():  # this call's own dict
                if type(value) not in _UNCHANGING:
                    settings[key] = frozen(value)
            out = forward(*inputs, **settings)
        else:
            out = forward(*inputs)

        tensor, node = new(Tensor), new(Node)
        tensor._value, tensor._node = out, node
        tensor._link = tensor._grad = tensor._spent = tensor._note = tensor._name = None
        node.op, node.inputs, node.settings = op, inputs, settings
        node.out, node.parents, node.tensor = out, parents, ref(tensor)
        node.serial, node.stage = next(serials), NEW
        frame = get_frame(2)  # an operation is always reached through a library function
        while frame.f_globals.get("__package__") in LIBRARY and frame.f_back:
            frame = frame.f_back
        node.code, node.offset = frame.f_code, frame.f_lasti
        return tensor

    call.operation = op  # type: ignore[attr-defined]
    return call


def frozen(setting: Any) -> Any:
    """A setting as it is now, whatever the caller does to its arrays and lists afterwards."""
    if isinstance(setting, np.ndarray):
        return snapshot(setting) if setting.dtype.kind in "fiub" else setting.copy()
    if type(setting) in (tuple, list):
        return type(setting)([frozen(part) for part in setting])
    if type(setting) is dict:
        return {key: frozen(part) for key, part in setting.items()}
    if isinstance(setting, Tensor):
        return setting._as_constant("a setting (pass it as a positional argument instead)")
    return setting


def operation(*rules: Function, name: str = "", **traits: Any) -> Callable[[Function], Function]:
    """Register a built-in operation. Unlike `primitive`, this trusts the functions it is given:
    they return NumPy arrays of the right shape and write to none of their arguments."""

    def register(forward: Function) -> Function:
        op = Operation(name or forward.__name__.lstrip("_"), forward, rules, **traits)
        assert op.name not in OPERATIONS, f"two operations are called {op.name}"
        OPERATIONS[op.name] = op
        return functools.update_wrapper(recorded(op), forward, updated=())

    return register
