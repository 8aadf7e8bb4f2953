"""Item assignment and in-place operators. A write gives the tensor a new value and a new node."""

import operator
import sys
from collections.abc import Iterator

import numpy as np

from .. import advice
from ..arrays import to_array
from ..complexes import is_complex
from ..graph import Array, Function, Node, Operation, history, recording, setting
from ..lists import stacked
from ..record import recorded
from ..table import FUNCTIONS, implements
from ..tensor import Tensor, as_constant, is_parameter, is_tracked, node_of, values_of
from ..trees import mapped
from .indexing import Index, add_at, as_index, is_basic, read, setitem, update_in_place
from .snapshots import snapshot
from .views import View, is_hop_from, on_draft, root_of


def _wants_gradient(node: Node) -> bool:
    """Whether `node` is a parameter that is still held, or an argument of `ag.grad`."""
    return not node.parents and (node.op is not None or node.tensor() is not None)


def _for_parameter(parameter: Tensor, value: Array) -> Array:
    """The plain value to write to a parameter, whose updates are not recorded."""
    for node in history(value._node) if is_tracked(value) else ():
        if node is not parameter._node and _wants_gradient(node):
            raise RuntimeError(
                "An in-place update of a parameter is not recorded, so the other tracked tensor "
                "on its right side would get no gradient.\n"
                "To differentiate it, write w = w + x. To use only the values, write w += x.data, "
                "or put the update under `with ag.no_grad():`."
            )
    return values_of(value)


def write(update: Function, value: Array, target: Tensor, index: Index) -> None:
    """Apply `update` (setitem or add_at) to `target`, and through it to the tensor it views."""
    if not isinstance(target._value, np.ndarray):
        raise TypeError("A single number has no items to assign. Write x = value.")
    if not is_tracked(value := stacked(value)):
        value = snapshot(values_of(value), kept=False)
    elif target.dtype.kind not in "fc":
        raise TypeError(
            f"A tensor of {target.dtype} cannot hold tracked values.\n"
            "Make it with np.zeros_like(x, dtype=float), or store x.data."
        )
    if is_complex(value) and target.dtype.kind != "c":
        raise TypeError(
            f"A tensor of {target.dtype} cannot hold complex values.\n"
            "Make it with dtype=complex, or store z.real."
        )
    root, hops = root_of(target), target._link.hops() if type(target._link) is View else []
    if any(put is None for _, put, _ in hops):
        raise ValueError("This view is read-only, as it is in NumPy. Write to x.copy() instead.")
    if hops and hops[-1][0] is read and len(index) == 1 and index[0] is ...:
        index = hops.pop()[2]["index"]  # all of x[i] is written, so it need not be taken out

    if parameter := is_parameter(root):
        value = _for_parameter(root, value)
    # Even under no_grad, the elements that are not overwritten keep their history.
    with setting(recording, not parameter):
        if hops:
            # For `x.T[0][i] = v`: take x.T and x.T[0] afresh, write to the last, and put each one
            # back into the one before. What comes out is all of x, or one slice of it.
            bases = [root]
            for take, _, settings in hops:
                bases.append(take(bases[-1], **settings))
            value, update, index = update(value, bases.pop(), index=index), setitem, (...,)
            for take, put, settings in reversed(hops):
                if take is read and len(bases) == 1:
                    index = settings["index"]
                elif put is not None:
                    value = put(bases.pop(), value, **settings)
        if parameter:
            root._write(update(value, root, index=index)._value, root._node)
        else:
            update_in_place(update, value, root, index)


def _assign_twice(f: Function, r: Function) -> Array:
    y = r(3, 4) * 1
    f(y, (slice(1, None), 2), r())
    f(y, [0, 2, 0], r(3, 4))
    return y


@implements(operator.setitem, examples=[_assign_twice])
def assign(target: Tensor, index: Array, value: Array) -> None:
    if type(index) is int and type(value) is Tensor and root_of(value) is root_of(target):
        advice.refuse_shuffle(sys._getframe(2))
    target, index = on_draft(target, as_index(index))
    # Python ends `x[1:] += y` by assigning the view x[1:], which has taken the write, to itself.
    if not (is_basic(index) and is_hop_from(target, value, (read, {"index": index}))):
        write(setitem, value, target, index)


def _add_twice(f: Function, r: Function) -> Array:
    y = r(3, 2) * 1
    f(y, [0, 2, 0], r(3, 2))
    return y


@implements((np.add, "at"), examples=[_add_twice])
def add_in_place_at(target: Array, index: Array, value: Array) -> None:
    if isinstance(target, Tensor):
        write(add_at, value, target, as_index(index))
    else:
        plain_target(np.add.at, target, index, value)


def plain_target(function: Function, *args: Array, **settings: Array) -> None:
    """Let NumPy's `function` write into a plain array, provided that no gradient is lost by it."""

    def constant(x: Array) -> Array:
        return as_constant(x, "part of a plain array") if isinstance(x, Tensor) else x

    args, settings = mapped(constant, (args, settings))
    function(*args, **settings)


def store(target: Tensor, result: Array) -> None:
    """Overwrite all of `target` with a result that was just computed."""
    if result.shape != target.shape:
        raise ValueError(
            f"A result of shape {result.shape} does not fit in place into shape {target.shape}.\n"
            "Write y = y + x in place of y += x."
        )
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"A result of {result.dtype} does not fit in place into {target.dtype}.\n"
            "Write y = y + x in place of y += x."
        )
    if type(target._link) is View or not isinstance(result, Tensor):
        write(setitem, result, target, (...,))
        return
    target._current()
    if result.dtype != target.dtype or not result.ndim:
        result = read(result.astype(target.dtype), (...,))  # a 0-d array stays an array
    if is_parameter(target):
        target._write(_for_parameter(target, result), target._node)
    else:  # under no_grad a computed tensor starts afresh, as a parameter
        target._write(values_of(result), node_of(result) or (target._node and Node()))


def deliver(
    result: Array, out: Array, casting: str = "same_kind", broadcast: bool = False
) -> Array:
    """Honour `out=`. A ufunc broadcasts its result to the shape of `out`."""
    if is_tracked(result) and not isinstance(out, Tensor):
        raise TypeError(
            advice.for_scipy()
            or "A plain array cannot hold a tracked result, as `out=` or `array += tensor` asks.\n"
            f"Inside a derivative, np.zeros(n) can after\n    {advice.IMPORT_LINE}\n"
            "Or write total = total + x, or make the array with np.zeros_like(x); "
            "use x.data to drop the gradient."
        )
    result = result if hasattr(result, "shape") else to_array(result)
    if result.shape != out.shape and broadcast:
        result = np.copy(np.broadcast_to(result, out.shape))
    if result.shape != out.shape:
        raise ValueError(f"The result has shape {result.shape}, but `out` has shape {out.shape}.")
    if result.dtype != out.dtype:
        result = result.astype(out.dtype, casting=casting)
    if isinstance(out, Tensor):
        store(out, result)
    else:
        out[...] = values_of(result)
    return out


def in_place(target: Tensor, ufunc: np.ufunc, other: Array) -> Array:
    """What `target += other` and its kin give."""
    if not isinstance(target._value, np.ndarray):  # NumPy's scalars are immutable too
        return FUNCTIONS[ufunc](target, other)
    is_slice = type(target._link) is View and target._link.path[1][0] is read
    is_alike = is_slice and type(other) is Tensor and other.dtype == target.dtype
    if (
        is_alike
        and ufunc in (np.add, np.subtract)
        and other.shape == target.shape
        and is_tracked(other)
    ):
        # The gradient of the old values stays where it is, so backward has half the work.
        write(add_at, other if ufunc is np.add else -other, target, (...,))
    else:
        store(target, FUNCTIONS[ufunc](target, other))
    return target


def _lost_gradient(g: Array, out: Array, old: Array, new: Array) -> Array:
    raise RuntimeError(
        "The .data of a computed tensor was written to, so its gradient could pass through the "
        "new values or stop at them.\n"
        "To pass it through, write y = y + (np.round(y) - y).detach(). To stop it, write to the "
        "tensor itself, as in y[mask] = 0."
    )


_overwritten = recorded(Operation("overwritten", lambda old, new: new, [_lost_gradient]))


def overwrite(target: Tensor, value: Array) -> None:
    """Give `target` the value that was written to its `.data`."""
    target._current()
    root = root_of(target)
    node = root._node
    if node is not None and node.op is not None:
        # An update makes it a parameter. So does any write, if nothing before it wants a gradient.
        if target._is_fresh_and_read() or not any(map(_wants_gradient, history(node))):
            node = Node()
        else:
            with setting(recording, True):
                value = _overwritten(target, value)
            node = value._node
    if root is target:
        target._write(values_of(value), node)
    else:
        with setting(recording, True):
            write(setitem, value, target, (...,))


def replace_value(target: Tensor, value: Array, node: Node | None = None) -> None:
    """Give `target` an array that nobody will write to, and another node if there is one."""
    if node is None and target._node is None and target._link is None:  # as an optimizer's state is
        target._value = value
    else:
        target._write(value, node or target._node)


def take_step(parameter: Tensor, optimizer: object, value: Array) -> None:
    """Give `parameter` the value that this optimizer has made from its gradient."""
    parameter._spend(optimizer)
    parameter._value = value
    if parameter._link is not None:
        parameter._write(value, parameter._node)


class Flat:
    """`x.flat`: the elements in one row, to read and to assign to."""

    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.base.flatten())

    def __getitem__(self, index: Array) -> Tensor:
        return self.base.ravel()[index].copy()

    def __setitem__(self, index: Array, value: Array) -> None:
        self.base.put(np.arange(len(self))[as_index(index)], value)

    def fill(self, value: Array) -> None:
        self[:] = value
