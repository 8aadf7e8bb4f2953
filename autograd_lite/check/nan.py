"""`find_nan`: the operation that first made a NaN or infinity that matters."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import all_finite
from ..core.careful.edges import gradients, used_elements
from ..core.graph import Array, Node, Shape, inspecting, observer, setting
from ..core.mutation.drafts import restore_values
from ..core.tensor import values_of
from ..layouts import is_steps_first, layouts
from ..source import held_arrays, place_of, variable_names
from ..transforms.derivatives import ARGUMENT
from ..wording import entry_name, number
from .isolation import input_name, name_of, share, sources


@contextmanager
def find_nan() -> Iterator[None]:
    """Inside `with ag.find_nan():`, backward raises `FloatingPointError` if a NaN or infinity
    reaches the loss or a gradient, and names the operation and the line that first made it.

    Values that a mask discards are passed over. No `.grad` changes when it raises.
    """
    outer = observer.get()

    def observe(order: Sequence[Node], seed: Array, found: dict[Node, Array]) -> None:
        __tracebackhide__ = True
        with setting(observer, None), np.errstate(all="ignore"):
            message = _diagnosis(order, np.asarray(values_of(seed)), found)
        if message:
            raise FloatingPointError(message)
        if outer is not None:
            outer(order, seed, found)

    with setting(observer, observe), setting(inspecting, True):
        yield


def _bad(x: Array) -> Array:
    return ~np.isfinite(x)


def _diagnosis(order: Sequence[Node], seed: Array, found: dict[Node, Array]) -> str | None:
    root = order[0]
    inputs = (node for node in found if not node.parents or node.op is ARGUMENT)
    ends = {node for node in inputs if not all_finite(values_of(found[node]))}
    if not root.parents:  # backward on a parameter itself
        return None
    restore_values(order[:1] if not ends and all_finite(root.out) else order)
    spoilt = _bad(root.out) & (seed != 0)
    if spoilt.any():
        return f"{_forward_origin(order, {root: spoilt})}\nIt reaches the loss."
    if not ends:
        return None
    if not all_finite(seed):
        return "The gradient passed to backward() is not finite itself."
    return _backward_origin(order, seed, ends)


def _bad_sources(node: Node, elements: Array) -> list[Array]:
    """For each input, its NaNs and infinities that these elements of the output come from."""
    assert node.op is not None
    op, masks = node.op, []
    for position, x in enumerate(node.inputs):
        mask = _bad(x)
        # A user's operation need not have a rule for a constant.
        built_in = op.built_in and (op.joint or position < len(op.rules))
        if mask.any() and np.ndim(x) and (node.parents[position] or built_in):
            mask &= _feeds(node, position, elements)
        masks.append(mask)
    # Next to a NaN, an infinity is often harmless, as the -inf that masks a softmax is.
    nans = [mask & np.isnan(x) for mask, x in zip(masks, node.inputs, strict=True)]
    mixes = not (op.elementwise or op.selects or op.product)
    return nans if mixes and any(mask.any() for mask in nans) else masks


def _feeds(node: Node, position: int, elements: Array) -> Array:
    """`sources`, but a factor of zero counts too, since it does not stop a NaN."""
    if node.op and node.op.product:
        node = replace(node, inputs=[np.ones(np.shape(x)) for x in node.inputs]).run()
    return sources(node, position, elements)


def _forward_origin(order: Sequence[Node], spoilt: dict[Node, Array]) -> str:
    """Follow the spoilt elements back, and describe the earliest place at which one appears."""
    inside, describe = set(order), None
    for node in order:
        if node not in spoilt:
            continue
        masks = _bad_sources(node, spoilt[node])
        inherited = [position for position, mask in enumerate(masks) if mask.any()]
        for position in inherited:
            parent = node.parents[position]
            if parent in inside and parent.parents:
                spoilt[parent] = spoilt.get(parent, False) | masks[position]
            else:
                describe = partial(_given, node, position, masks[position])
        if not inherited:
            describe = partial(_made, node, spoilt[node])
    assert describe is not None
    return describe()


def _first(mask: Array) -> int:
    return int(np.argmax(mask))


def _only(flat: int, shape: Shape) -> Array:
    mask = np.zeros(shape, bool)
    mask.flat[flat] = True
    return mask


def _entry(name: str, x: Array, flat: int) -> str:
    return f"{entry_name(name, np.shape(x), flat)} = {number(np.ravel(x)[flat], 6)}"


def _operands(node: Node, flat: int) -> list[str]:
    """The input entries behind one entry of the output, if there is just one from each input."""
    shape, entries = node.out.shape, []
    for position, x in enumerate(node.inputs):
        if node.op and node.op.elementwise:
            own = np.broadcast_to(np.arange(np.size(x)).reshape(np.shape(x)), shape).flat[flat]
        elif np.size(x) == 1:
            own = 0
        elif (
            node.parents[position]
            and (mask := sources(node, position, _only(flat, shape))).sum() == 1
        ):
            own = _first(mask)
        else:
            return []
        entries.append(_entry(input_name(node, position), x, own))
    return entries


def _gives(operands: Sequence[str], value: float) -> str:
    return f"{' and '.join(operands)} give{'s' * (len(operands) == 1)} {number(value)}"


def _made(node: Node, elements: Array) -> str:
    flat = _first(elements)
    operands = _operands(node, flat)
    what = f"finite inputs give {_entry('output', node.out, flat)}"
    what = _gives(operands, np.ravel(node.out)[flat]) if operands else what
    return f"forward of `{name_of(node)}`, {place_of(node)}: {what}"


def _given(node: Node, position: int, elements: Array) -> str:
    """For a value that no recorded operation made."""
    name, parent = input_name(node, position), node.parents[position]
    x, flat = node.inputs[position], _first(elements)
    entry = _entry(name, x, flat)
    if is_steps_first(node, position):
        entry = f"counting steps before examples, {entry}"
    entry = (not parent and _users_entry(np.asarray(x), flat)) or entry
    origin = _name(parent) if parent else "a constant, such as the data"
    if not parent and node.op and node.op.elementwise and node.op.selects and not node.op.chooses:
        origin += ", or what stands for an argument out of range, such as a negative scale"
    return f"forward of `{name_of(node)}`, {place_of(node)}: {entry} already, in {origin}"


def _users_entry(x: Array, flat: int) -> str | None:
    """The entry by its place in the user's array, if `x` is that array in another layout."""
    arrays = [(name, values_of(held)) for name, held in held_arrays()]
    if any(np.array_equal(x, array, equal_nan=True) for _, array in arrays):
        return None
    for name, array in arrays:
        for layout in layouts(x, array.shape):
            if np.array_equal(layout.undo(x), array, equal_nan=True):
                return _entry(name, array, _first(layout.undo(_only(flat, x.shape))))
    return None


def _name(node: Node) -> str:
    unnamed = "an argument" if node.op else "a parameter"
    return node.name or variable_names().get(id(node.tensor()), unnamed)


def _backward_origin(order: Sequence[Node], seed: Array, ends: set[Node]) -> str:
    found = gradients(order, seed[()], set(order))
    used = used_elements(order, seed)
    spoilt = {node: _bad(g) for node, g in found.items() if not all_finite(g)}
    for node in order:
        for position, parent in enumerate(node.parents):
            if parent not in spoilt or node not in found or node not in used:
                continue
            g = np.where(np.isfinite(found[node]), found[node], 0)
            # A gradient of 0 that no mask caused still gives NaN at a pole, so try 1 in its place.
            made = share(node, position, np.where(used[node] & (found[node] == 0), 1, g))
            elements = _bad(made) & spoilt[parent]
            if elements.any() and (end := _end_reached(order, parent, elements, spoilt, ends)):
                message = _made_in_backward(order, node, position, made, elements, used[node])
                return f"{message}\nIt reaches the gradient of {_name(end)}."
    # Each rule's result was finite, so their total overflowed.
    first = next(
        n for n in order if n in spoilt and _end_reached(order, n, spoilt[n], spoilt, ends)
    )
    user = next(node for node in reversed(order) if first in node.parents)
    return (
        f"backward of `{name_of(user)}`, {place_of(user)}: the gradients of its input overflow "
        "when they are added up"
    )


def _end_reached(
    order: Sequence[Node], start: Node, elements: Array, spoilt: dict[Node, Array], ends: set[Node]
) -> Node | None:
    """A parameter or argument that these elements of `start`'s gradient spoil in turn."""
    masks = {start: elements}
    for node in order:
        if node in masks and masks[node].any():
            if node in ends:
                return node
            for position, parent in enumerate(node.parents):
                if parent in spoilt:
                    onward = _feeds(node, position, masks[node]) & spoilt[parent]
                    masks[parent] = masks.get(parent, False) | onward
    return None


def _made_in_backward(
    order: Sequence[Node], node: Node, position: int, made: Array, elements: Array, used: Array
) -> str:
    # A value that was already infinite going forward is the deeper cause.
    for parent, mask in zip(node.parents, _bad_sources(node, used), strict=True):
        if mask.any() and parent and parent.parents and parent in order:
            return _forward_origin(order, {parent: mask})
    flat = _first(elements)
    operands = [_entry(input_name(node, position), node.inputs[position], flat)]
    if node.op and node.op.elementwise and elements.shape == node.out.shape:
        operands = _operands(node, flat)
    return f"backward of `{name_of(node)}`, {place_of(node)}: {_gives(operands, made.flat[flat])}"
