"""Running an operation, and recording it when a tracked tensor takes part."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .complexes import TAKES_COMPLEX, require_real
from .graph import NEW, Array, Function, Node, Operation, recording, serials
from .lists import LISTS, holds_tensors, stacked
from .mutation.snapshots import snapshot
from .packages import is_hidden
from .table import OPERATIONS
from .tensor import Tensor, as_constant, wrap

_UNCHANGING = {type(None), type(...), bool, int, float, str, slice}
_MATRIX_TIMES = "To np.matrix, * is a matrix product. Pass np.asarray(m), and write @ or *."


def recorded(op: Operation) -> Function:
    """The function that runs `op`: arrays are positional, settings go by keyword."""
    forward, with_memo, is_recording = op.forward, op.with_memo, recording.get
    real_only = op.real_only
    new, ref, get_frame = object.__new__, weakref.ref, sys._getframe

    # Every operation passes through here, so this is written out flat, with no calls to spare.
    def call(*args: Array, **settings: object) -> Array:
        if not args:
            return forward(**settings)
        x, y, count = args[0], args[-1], len(args)
        # The usual call has one or two tensors. Any other takes the longer way to the same end.
        is_usual = count < 3 and type(x) is type(y) is Tensor and x._link is y._link is None
        if is_usual and x._node is not None and is_recording():
            inputs = [x._value, y._value] if count == 2 else [x._value]
            parents = [x._node, y._node] if count == 2 else [x._node]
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
                elif type(arg) in LISTS and holds_tensors(arg):
                    return call(*map(stacked, args), **settings)
                else:
                    inputs.append(arg)
                    parents.append(None)
            if not tensors:
                return forward(*args, **settings)
            tracked = tracked and is_recording()
            if tensors < count:
                for position, arg in enumerate(args):
                    if arg is inputs[position] and type(arg) is not float:
                        if type(arg) is np.matrix and op.name == "multiply":
                            raise TypeError(_MATRIX_TIMES)
                        inputs[position] = snapshot(arg, tracked)
            if not tracked:
                if real_only:
                    require_real(op.name, inputs)
                return wrap(forward(*inputs, **_frozen(settings)))
        if real_only:
            for x in inputs:
                if x.dtype.kind == "c" if type(x) is np.ndarray else type(x) not in _UNCHANGING:
                    require_real(op.name, (x,))
        if settings:
            for key, value in settings.items():  # this call's own dict
                for part in value if type(value) is tuple else (value,):
                    if type(part) not in _UNCHANGING:
                        settings[key] = _frozen(value)
                        break
        if with_memo is not None:
            out, memo = with_memo(*inputs, **settings)
        else:
            out, memo = forward(*inputs, **settings) if settings else forward(*inputs), None

        tensor, node = new(Tensor), new(Node)
        tensor._value, tensor._node = out, node
        tensor._link = tensor._grad = tensor._spent = tensor._note = tensor._name = None
        node.op, node.inputs, node.settings = op, inputs, settings
        node.out, node.parents, node.tensor = out, parents, ref(tensor)
        node.serial, node.stage, node.memo = next(serials), NEW, memo
        node.name = node.block = None
        frame = get_frame(2)  # an operation is always reached through a library function
        while is_hidden(frame.f_globals.get("__name__")) and frame.f_back:
            frame = frame.f_back
        node.code, node.offset = frame.f_code, frame.f_lasti
        return tensor

    call.operation = op  # type: ignore[attr-defined]
    return call


def _frozen(setting: Any) -> Any:
    """A setting as it is now, whatever the caller does to its arrays afterwards."""
    if isinstance(setting, np.ndarray):
        return snapshot(setting) if setting.dtype.kind in "fiubc" else setting.copy()
    if type(setting) in (tuple, list):  # not trees.mapped, which would make a Counter a dict
        return type(setting)([_frozen(part) for part in setting])
    if type(setting) is dict:
        return {key: _frozen(part) for key, part in setting.items()}
    if isinstance(setting, Tensor):
        return as_constant(setting, "a setting (pass it as a positional argument instead)")
    return setting


def operation(*rules: Function, name: str = "", **traits: Any) -> Callable[[Function], Function]:
    """Register a built-in operation. Unlike `primitive`, this trusts the functions it is given:
    they return NumPy arrays of the right shape and write to none of their arguments."""

    def register(forward: Function) -> Function:
        op = Operation(
            name or forward.__name__.lstrip("_"), forward, rules, built_in=True, **traits
        )
        op.real_only = op.name not in TAKES_COMPLEX
        assert op.name not in OPERATIONS, f"two operations are called {op.name}"
        OPERATIONS[op.name] = op
        return functools.update_wrapper(recorded(op), forward, updated=())

    return register
