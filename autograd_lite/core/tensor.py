"""Tensor: an array that remembers how it was computed.

Its fields are the core's own. Other packages ask the functions at the end of this file.
"""

from __future__ import annotations

import copy
import operator
import weakref
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import advice
from .arrays import to_array
from .backward import backward
from .graph import FINISHED, Array, Function, Node, Settings, no_tensor, recording
from .lists import stacked
from .methods import ArrayMethods, has_own_arithmetic
from .mutation.ledger import Ledger
from .mutation.snapshots import read_only
from .standin import MatchesAsArray
from .table import FUNCTIONS

_FLOATS = (np.float64, np.float32)  # their own .item() is slow


class Link(Protocol):
    """A tie to memory that can change. mutation/ has the three kinds."""

    def settle(self, tensor: Tensor) -> None: ...


def _of_value(attribute: str) -> Any:
    return property(operator.attrgetter(f"_value.{attribute}"), doc=f"The array's {attribute}.")


def _of_constant(method: str) -> Function:
    def call(x: Tensor, *args: object, **settings: object) -> object:
        """As in NumPy, for a tensor whose gradient is not wanted."""
        return getattr(read_only(as_constant(x, "bytes")), method)(*args, **settings)

    return call


def _part(part: Function) -> Any:
    def assign(z: Tensor, new: ArrayLike) -> None:
        part(z)[...] = new

    return property(part, assign, doc=f"`np.{part.__name__}` of this tensor.")


@MatchesAsArray.register
class Tensor(Ledger, ArrayMethods):
    """A copy of `data` that works in `np.*` calls and records them if `requires_grad` is set.

    ndarray's operators, methods and attributes apply. `.data` is the array, `.grad` the gradient.
    """

    # ArrayMethods brings the operators. Ledger keeps the gradient (`_grad`, `_spent`, `_note`):
    # `_add` takes one from backward(), `_read` gives it out, and `_written` hears of an update.
    __slots__ = ("__weakref__", "_frozen", "_link", "_name", "_node", "_value")
    __pandas_priority__ = 5000  # so that `series * tensor` comes here
    _functions = FUNCTIONS

    _value: Array  # shared with nodes, so a write replaces it
    _node: Node | None  # None if not tracked
    _link: Link | None  # usually None
    _name: str | None
    _frozen: bool  # see `is_frozen`. Unset until `requires_grad` changes

    shape: tuple[int, ...] = _of_value("shape").setter(advice.refuse_new_shape)
    dtype: np.dtype[Any] = _of_value("dtype")
    ndim, size, nbytes, itemsize = map(_of_value, ("ndim", "size", "nbytes", "itemsize"))

    def __init__(
        self, data: ArrayLike, requires_grad: bool = False, name: str | None = None
    ) -> None:
        self._node = self._link = self._grad = self._spent = self._note = self._name = None
        if (whole := stacked(data)) is not data and is_tracked(whole):
            self._value, requires_grad = whole._value, True
            self._attach(whole._node)
        else:
            self._value = to_array(np.asarray(whole) if has_own_arithmetic(whole) else whole)
        self.requires_grad, self.name = requires_grad, name

    def _current(self) -> Array:
        """The array, after any writes that have come by way of the link."""
        if self._link is not None:
            self._link.settle(self)
        return self._value

    def _attach(self, node: Node | None) -> None:
        """Become the tensor that gets `node`'s gradient."""
        if self._node is not None and self._node.tensor() is self:
            self._node.tensor = no_tensor
        if node is not None:
            node.tensor, node.name = weakref.ref(self), self._name
        self._node = node

    def _write(self, value: Array, node: Node | None) -> None:
        """Take a new value, and the node that computed it."""
        self._written(node)
        if node is not self._node:
            self._attach(node)
        self._value = value
        if type(self._link) is loans.Loan:  # the user holds `.data`, which has to show the write
            self._link.array[...] = value

    @property
    def data(self) -> NDArray[Any]:
        """The values as an ndarray. Writing to it changes the tensor, but not graphs it is in."""
        return loans.lend(self)

    @data.setter
    def data(self, data: ArrayLike) -> None:
        loans.assign(self, data)

    @property
    def grad(self) -> Array:
        """The gradient that `backward()` left here, as an ndarray, or None."""
        if self._link is not None and type(self._grad) is not list:
            self._current()  # earlier writes come before this read
        return self._read()

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        self._current()
        self._clear() if grad is None else self._assign(values_of(grad))

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this tensor are recorded."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) != self.requires_grad:
            value, self._frozen = self._current(), is_parameter(self)
            if type(self._link) is not loans.Loan or value.dtype.kind not in "fc":
                self._link = None  # a view now stands by itself, but `.data` stays tied
            self._value = value if value.dtype.kind in "fc" else value.astype(np.float64)
            self._attach(Node() if wanted else None)

    @property
    def name(self) -> str | None:
        """What pictures, derivations and reports call this tensor."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    def named(self, name: str) -> Tensor:
        """Set `.name` and return the tensor."""
        self.name = name
        return self

    def item(self, *index: int | tuple[int, ...]) -> float:
        """One value as a Python number, which carries no gradient."""
        value = self._current()
        return float(value) if type(value) in _FLOATS and not index else value.item(*index)

    def detach(self) -> Tensor:
        """A copy that is a constant."""
        return wrap(self._current())

    def backward(self, grad: ArrayLike | None = None, keep_graph: bool = False) -> None:
        """Add this tensor's gradient to `.grad` of every tracked tensor that it came from.

        `grad` weighs the entries of a tensor that is not a single number. `keep_graph` keeps
        a large graph's arrays, so that it can be run again or drawn.
        """
        value, seed = self._current(), grad if grad is None else to_array(values_of(grad))
        backward(self._node, value, seed, keep_graph)

    # NumPy calls these two for `np.tanh(x)` and `np.sum(x)`.
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Array, **settings: object
    ) -> Array:
        if method == "__call__" and not settings and ufunc in FUNCTIONS:
            try:
                return FUNCTIONS[ufunc](*args)
            except Exception:  # as for the operators, the usual operands pay for no check
                if not any(map(has_own_arithmetic, args)):
                    raise
        return dispatch.call_ufunc(ufunc, method, args, settings)

    def __array_function__(
        self,
        function: Function,
        types: Collection[type],
        args: tuple[Array, ...],
        settings: Settings,
    ) -> Array:
        if function in FUNCTIONS and "out" not in settings and _USUAL.issuperset(types):
            return FUNCTIONS[function](*args, **settings)
        return dispatch.call_function(function, args, settings, types)

    def __array_namespace__(self, api_version: str | None = None) -> ModuleType:
        return np  # whose functions either keep a tensor's gradient or raise

    def __getitem__(self, index: object) -> Tensor:
        return indexing.getitem(self, index)

    def __setitem__(self, index: object, value: ArrayLike) -> None:
        writes.assign(self, index, value)

    def _in_place(self, ufunc: np.ufunc, other: Array) -> Tensor:
        return writes.in_place(self, ufunc, other)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(as_constant(self, "a plain array"), dtype)

    def __float__(self) -> float:
        return float(as_constant(self, "a Python number").item())

    def __complex__(self) -> complex:
        return complex(as_constant(self, "a Python number").item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self._current())

    def __bool__(self) -> bool:
        return bool(self._current())

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __round__(self, digits: int | None = None) -> Array:
        return round(self.item()) if digits is None and not self.ndim else self.round(digits or 0)

    def __repr__(self) -> str:
        notes = ", requires_grad=True" * self.requires_grad
        notes += f", name={self.name!r}" * (self.name is not None)
        notes += f", dtype={self.dtype}" * (self.dtype not in (np.float64, np.int64, np.bool_))
        return f"Tensor({np.array2string(self._current(), separator=', ', prefix=' ' * 7)}{notes})"

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        return np.array2string(self._current(), formatter={"all": lambda x: format(x, spec)})

    def __reduce__(self) -> tuple[object, ...]:
        arguments = self._current(), self.requires_grad, self.name
        return type(self), arguments, (None, self._entries() | {"_frozen": is_frozen(self)})

    def __deepcopy__(self, memo: dict[int, object] | None = None) -> Tensor:
        if is_result(self):
            return self.copy()  # which still has its gradient
        twin = Tensor(self._current(), self.requires_grad, self.name)
        twin._frozen = is_frozen(self)
        for slot, entry in self._entries().items():
            setattr(twin, slot, copy.deepcopy(entry, memo) if slot == "_spent" else entry)
        return twin

    __copy__, __hash__, device = __deepcopy__, object.__hash__, "cpu"

    # The rest of ndarray's members, which stand-ins do not share.
    def copy(self, order: str = "C") -> Tensor:
        """A copy that passes its gradient on."""
        return FUNCTIONS[np.copy](self, order)

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """This tensor in another dtype. Integers come as a plain array, with no gradient."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"Cannot cast {self.dtype} to {np.dtype(dtype)} by {casting!r}.")
        result = FUNCTIONS[np.astype](self, dtype, copy=copy)
        return result if order == "K" else result.copy(order)

    def view(self, dtype: DTypeLike | None = None) -> Tensor:
        """A view of the whole tensor."""
        if dtype is not None and np.dtype(dtype) != self.dtype:
            if not self.requires_grad:
                return self.data.view(dtype)  # type: ignore[return-value]
            fix = "A tensor's bytes cannot be read as another dtype. Use x.astype(dtype)."
            raise TypeError(advice.for_scipy() or fix)
        return self[...]

    def compress(self, condition: Array, *args: Any, **settings: Any) -> Array:
        """`np.compress` of this tensor."""
        return np.compress(condition, self, *args, **settings)

    def conj(self) -> Tensor:
        """The complex conjugate. That of a real tensor is the tensor itself."""
        return FUNCTIONS[np.conjugate](self) if self.dtype.kind == "c" else self

    def tolist(self) -> Any:
        """The values as nested lists, which carry no gradient."""
        return as_constant(self, "a list").tolist()

    tobytes, tofile, dump, dumps = map(_of_constant, ("tobytes", "tofile", "dump", "dumps"))
    setflags = _of_constant("setflags")
    conjugate, real, imag = conj, _part(np.real), _part(np.imag)
    flat = property(lambda x: writes.Flat(x), lambda x, new: x.flat.fill(new), doc="In one row.")
    strides = property(lambda x: x._layout().strides, doc="As NumPy would have them.")
    flags = property(lambda x: x._layout().flags, doc="As NumPy would have them, but read-only.")

    def _layout(self) -> NDArray[Any]:
        return read_only(np.asarray(views.layout_of(self)))


_USUAL = frozenset({Tensor, np.ndarray})


def wrap(value: Array, node: Node | None = None) -> Tensor:
    """A tensor around an array that nobody will write to. It does not get `node`'s gradient."""
    tensor = object.__new__(Tensor)
    tensor._value, tensor._node = value, node
    tensor._link = tensor._grad = tensor._spent = tensor._note = tensor._name = None
    return tensor


def values_of(x: Array) -> Array:
    """A tensor's array, for reading only. Anything else comes back as it is."""
    return (x._value if x._link is None else x._current()) if isinstance(x, Tensor) else x


def outline_of(x: Tensor) -> Array:
    """An array with the shape, dtype and layout of `x`, whose values may be out of date.

    Unlike `values_of`, it does not slow a loop that is filling `x` row by row.
    """
    return x._value


def node_of(x: object) -> Node | None:
    """The node behind `x`, if it is a tracked tensor."""
    if not isinstance(x, Tensor):
        return None
    # A view becomes tracked when a tracked value is written to its base, so bring it up to date.
    # A draft always is, and settling it would make its next write copy the whole array.
    if x._link is not None and type(x._link) is not drafts.Draft:
        x._current()
    return x._node


def is_tracked(x: object) -> bool:
    """Whether `x` is a tensor whose uses are being recorded."""
    return isinstance(x, Tensor) and (x._node or node_of(x)) is not None and recording.get()


def is_parameter(x: object) -> bool:
    """Whether `x` is a tracked tensor that was not computed from others."""
    return isinstance(x, Tensor) and x._node is not None and x._node.op is None


def is_frozen(x: Tensor) -> bool:
    """Whether `x` was a parameter until its `requires_grad` was switched off."""
    return x._node is None and getattr(x, "_frozen", False)


def is_result(x: object) -> bool:
    """Whether `x` is a tensor that was computed from tracked ones."""
    return isinstance(x, Tensor) and x._node is not None and x._node.op is not None


def state_of(x: Tensor) -> list[object]:
    """The objects that a write to `x`, or a gradient for it, would replace."""
    return [x._current(), x._node, x._grad, x._name]


def as_tensors(node: Node) -> tuple[Tensor, list[Array]]:
    """`node`'s output and inputs as tracked tensors: a rule run on these is itself recorded."""
    pairs = zip(node.inputs, node.parents, strict=True)
    return wrap(node.out, node), [wrap(x, parent) if parent else x for x, parent in pairs]


def as_constant(x: Tensor, use: str) -> Array:
    """The array, for a `use` that drops the gradient. An error, if that is still wanted."""
    value = x._current()
    is_wanted = x._node is not None and x._node.stage != FINISHED and recording.get()
    if is_wanted and not advice.is_for_comparison():
        raise TypeError(advice.for_conversion(use))
    return value


# Indexing a tensor records an operation, and recording makes a tensor. That circle is closed
# here: these files need the class above as they load, and it needs them only when it is used.
from . import dispatch  # noqa: E402
from .mutation import drafts, indexing, loans, views, writes  # noqa: E402
