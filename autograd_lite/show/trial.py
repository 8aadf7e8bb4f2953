"""Running a module once to see its graph, and leaving no trace of that."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.graph import Array, Node, Operation, inspecting, observer, recording, setting
from ..core.tensor import Tensor, is_frozen, node_of, values_of, wrap
from ..core.trees import rebuild
from ..nn import Module
from ..nn.module import fields_of
from ..nn.state import Generator, Snapshot
from ..signatures import signature_of
from ..source import named_leaves
from ..transforms.effects import Reach
from ..transforms.regions import region_of
from .reading import Reading

OUTPUT = Operation("output", lambda x: x, [lambda g, out, x: g], elementwise=True, linear=True)
OUTPUTS = Operation("outputs", lambda: None)  # gathers several of those, and has no box
Keywords = Mapping[str, object]


class _WholeReach(Reach):
    def _has_seen_enough(self) -> bool:
        return False  # a `print` in forward is no reason to stop looking for generators


def trial(module: Module, inputs: Sequence[object], settings: Keywords) -> Reading:
    """The graph of `module(*inputs, **settings)`."""
    reading = _undone(module, inputs, settings, False)
    # Inspecting opens checkpoints. It is kept for those, since it also makes a loop of a vmap.
    has_checkpoint = any(map(region_of, reading.copies))
    return _undone(module, inputs, settings, True) if has_checkpoint else reading


def _undone(module: Module, inputs: Sequence[object], settings: Keywords, opens: bool) -> Reading:
    reached = [x for x in _WholeReach(module).found if issubclass(type(x), Module | Generator)]
    before = Snapshot(module, inputs, dict(settings), reached)
    # Only what is tracked is recorded. So for this run, frozen layers and the inputs are.
    frozen = list(filter(is_frozen, module.named_tensors().values()))
    try:
        module.unfreeze()
        with setting(recording, True), setting(observer, None), setting(inspecting, opens):
            with contextlib.suppress(TypeError, ValueError):  # it may need plain arrays
                return _run(module, inputs, settings, True)
            before.restore()
            return _run(module, inputs, settings, False)
    finally:
        before.restore()
        for tensor in frozen:
            tensor.requires_grad = False


def _run(module: Module, inputs: Sequence[object], settings: Keywords, tracks: bool) -> Reading:
    call = signature_of(module.forward).bind(*inputs, **settings)
    named: dict[str, Array] = {}

    def own_copy(name: str, x: Array) -> object:
        is_number = isinstance(x, float | complex | np.number) or type(x) is int
        array = np.asarray(x) if is_number and name in call.arguments.keys() - settings else x
        if not isinstance(array, Tensor | np.ndarray) or array.dtype.kind not in "fiubc":
            return x
        is_tracked, name = tracks and array.dtype.kind in "fc", getattr(x, "name", None) or name
        if is_tracked or isinstance(x, Tensor):
            x = array = Tensor(values_of(x), is_tracked, name)
        named[name + "′" * (name in named)] = array
        return x

    for name, tree in call.arguments.items():
        call.arguments[name] = rebuild(tree, (own_copy(*x) for x in named_leaves(name, tree)))
    results = named_leaves("output", fields_of(module(*call.args, **call.kwargs)))
    found = ((name, values_of(x), node_of(x)) for name, x in results)
    outputs = [Node(OUTPUT, x, [x], [node], name=name) for name, x, node in found if node]
    if not outputs:
        raise ValueError(
            f"{type(module).__name__} returned no tensor that depends on its inputs or parameters, "
            "so there is no flow to draw.\nReturn the result of forward, and give it float arrays."
        )
    joint = Node(OUTPUTS, np.zeros(0), [x.out for x in outputs], outputs)
    root = joint if outputs[1:] else outputs[0]
    return Reading(wrap(root.out, root), "draw", named)
