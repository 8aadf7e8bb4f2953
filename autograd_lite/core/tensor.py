"""Tensor: an array that remembers how it was computed."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import read_only, same_bits, to_array
from .backward import backward
from .graph import FINISHED, Array, Function, Node, no_tensor, recording, source_node
from .ledger import Ledger, latest
from .table import FUNCTIONS
from .watched import watch

_FLOATS = (np.float64, np.float32)  # their own .item() is slow


def _calls(function: Any) -> Function:
    return lambda *args, **settings: FUNCTIONS[function](*args, **settings)


def _operators(function: Any) -> tuple[Function, Function, Function]:
    """`a + b`, `b + a` and `a += b`, straight from the table: NumPy's dispatch costs more."""
    return (
        lambda a, b: FUNCTIONS[function](a, b),
        lambda a, b: FUNCTIONS[function](b, a),
        lambda a, b: FUNCTIONS["in place"](FUNCTIONS[function], a, b),
    )


def _of_value(attribute: str) -> Any:
    return property(operator.attrgetter(f"_value.{attribute}"), doc=f"The array's {attribute}.")


class Tensor(Ledger):
    """A copy of `data` that works in `np.*` calls and records them if `requires_grad` is set.

    ndarray's operators, methods and attributes apply. `.data` is the array, `.grad` the gradient.
    """

    __slots__ = ("__weakref__", "_link", "_name", "_node", "_value")
    __pandas_priority__ = 5000

    _value: Array  # shared with nodes, so a write replaces it
    _node: Node | None  # None if not tracked
    _link: Any  # a tie to memory that can change (Loan, or ops' View and Draft); usually None
    _name: str | None

    def __init__(self, data: Any, requires_grad: bool = False, name: str | None = None) -> None:
        self._value = to_array(data)
        self._node = self._link = self._grad = self._spent = self._note = self._name = None
        self.requires_grad, self.name = requires_grad, name

    def _current(self) -> Array:
        if self._link is not None:
            self._link.settle(self)
        return self._value

    def _write(self, value: Array, node: Node | None) -> None:
        """Take a new value, and the node that computed it."""
        self._written()
        if node is not self._node:
            if self._grad is not None and self._spent is None and node and node.op:
                self._spent, self._pass = (), latest.backward  # it is another result's gradient
            self._attach(node)
        self._value = value
        if type(self._link) is Loan:
            self._link.array[...] = value

    def _attach(self, node: Node | None) -> None:
        if self._node is not None:
            self._node.tensor = no_tensor
        if node is not None:
            node.tensor, node.name = weakref.ref(self), self._name
        self._node = node

    @property
    def data(self) -> Array:
        """The values as an ndarray. Writing to it changes the tensor, but not graphs it is in."""
        value = self._current()
        if self._link is None:
            self._link = Loan(np.copy(value))
        return self._link.lend(self) if type(self._link) is Loan else read_only(value)

    @data.setter
    def data(self, data: Any) -> None:
        value = to_array(values_of(data))
        if value.shape != self.shape:
            raise ValueError(
                f"This tensor has shape {self.shape}, but the new data has shape {value.shape}.\n"
                "To broadcast, write t.data[...] = data; for another shape, make a new Tensor."
            )
        if self._node is not None and value.dtype.kind != "f":
            value = value.astype(self.dtype)
        loan, old_dtype = self._link if type(self._link) is Loan else None, self.dtype
        if loan is not None:
            self._link = None
        FUNCTIONS["overwrite"](self, value)
        if loan is not None and (data is loan.array or data is loan.watched()):
            self._link = loan
        if self.dtype != old_dtype:
            self._forget()

    @property
    def grad(self) -> Array:
        """The gradient that `backward()` left here, as an ndarray, or None."""
        if self._link is not None and type(self._grad) is not list:
            self._current()  # earlier writes come before this read
        return self._read()

    @grad.setter
    def grad(self, grad: Any) -> None:
        self._current()
        if grad is None:
            return self._clear()
        if not (type(self._grad) is list and grad is self._grad[0]):
            grad = to_array(values_of(grad)).astype(self.dtype)
            if grad.shape != self.shape:
                raise ValueError(
                    f".grad needs shape {self.shape}, but got {grad.shape}.\n"
                    "To clear a gradient, write t.grad = None"
                )
        self._assign(grad)

    @property
    def requires_grad(self) -> bool:
        """Whether operations on this tensor are recorded."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) != self.requires_grad:
            value = self._current()
            if type(self._link) is not Loan or value.dtype.kind != "f":
                self._link = None
            self._value = value if value.dtype.kind == "f" else value.astype(np.float64)
            self._attach(source_node() if wanted else None)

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

    def item(self, *index: Any) -> Any:
        """One value as a Python number, which carries no gradient."""
        value = self._current()
        return float(value) if type(value) in _FLOATS and not index else value.item(*index)

    def detach(self) -> Tensor:
        """A copy that is a constant."""
        return wrap(self._current())

    def backward(self, grad: Any = None, keep_graph: bool = False) -> None:
        """Add this tensor's gradient to `.grad` of every tracked tensor that it came from.

        `grad` weighs the entries of a tensor that is not a single number. `keep_graph` keeps
        a large graph's arrays, so that it can be run again or drawn.
        """
        self._current()
        backward(self, grad if grad is None else to_array(values_of(grad)), keep_graph)

    def _as_constant(self, use: str) -> Array:
        value = self._current()
        if self._node is not None and self._node.stage != FINISHED and recording.get():
            raise TypeError(
                f"Turning a tracked tensor into {use} would lose its gradient.\n"
                "To keep it: np.stack([a, b]) for np.array([a, b]), X @ w for X.dot(w), "
                "frame.to_numpy() @ w for a DataFrame, np.exp for math.exp, and "
                "out = np.zeros_like(x) for an array to store it in.\n"
                "To drop it on purpose: t.data, or t.item() for one number."
            )
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._as_constant("a plain array"), dtype)

    def __float__(self) -> float:
        return float(self._as_constant("a Python number").item())

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **settings: Any) -> Any:
        if method == "__call__" and not settings and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*inputs)
        return FUNCTIONS["ufunc"](ufunc, method, inputs, settings)

    def __array_function__(self, function: Any, types: Any, args: Any, settings: Any) -> Any:
        if function in FUNCTIONS and not settings:
            return FUNCTIONS[function](*args)
        return FUNCTIONS["function"](function, args, settings)

    def __reduce__(self) -> Any:
        arguments = self._current(), self.requires_grad, self.name
        return type(self), arguments, (None, self._entries())

    def __repr__(self) -> str:
        notes = ", requires_grad=True" * self.requires_grad
        notes += f", name={self.name!r}" * (self.name is not None)
        notes += f", dtype={self.dtype}" * (self.dtype not in (np.float64, np.int64, np.bool_))
        return f"Tensor({np.array2string(self._current(), separator=', ', prefix=' ' * 7)}{notes})"

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        return np.array2string(self._current(), formatter={"all": lambda x: format(x, spec)})

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __len__(self) -> int:
        return len(self._value)

    def __bool__(self) -> bool:
        return bool(self._current())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self._current())

    if TYPE_CHECKING:  # ops/methods.py adds ndarray's methods

        def __getattr__(self, name: str) -> Any: ...

    shape, dtype, ndim = _of_value("shape"), _of_value("dtype"), _of_value("ndim")
    size, nbytes, itemsize = _of_value("size"), _of_value("nbytes"), _of_value("itemsize")
    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __neg__, __pos__, __abs__ = _calls(np.negative), _calls(np.positive), _calls(np.absolute)
    __lt__, __le__, __eq__ = _calls(np.less), _calls(np.less_equal), _calls(np.equal)
    __gt__, __ge__, __ne__ = _calls(np.greater), _calls(np.greater_equal), _calls(np.not_equal)
    __getitem__, __setitem__ = _operators(operator.getitem)[0], _calls(operator.setitem)
    __invert__ = _calls(np.invert)
    __hash__ = object.__hash__


class Loan:
    """The writable array that `.data` handed out. It is checked for writes while anyone has it."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.watched: Callable[[], Array] = no_tensor  # a weak reference to what was handed out

    def lend(self, tensor: Tensor) -> Array:
        node = tensor._node
        if node is None or (node.op is not None and type(tensor._grad) is not list):
            return self.array  # no write to it can be an update
        if (watched := self.watched()) is None:
            watched = watch(self.array, lambda: tensor._written() if tensor._link is self else None)
            self.watched = weakref.ref(watched)
        return watched

    def settle(self, tensor: Tensor) -> None:
        tensor._link = None
        if not same_bits(self.array, tensor._value):
            FUNCTIONS["overwrite"](tensor, np.copy(self.array))
        borrowed, self.array = weakref.ref(self.array), None
        self.array = borrowed()
        tensor._link = None if self.array is None else self


def wrap(value: Array, node: Node | None = None) -> Tensor:
    """A tensor around an array that nobody will write to. It does not get `node`'s gradient."""
    tensor = object.__new__(Tensor)
    tensor._value, tensor._node = value, node
    tensor._link = tensor._grad = tensor._spent = tensor._note = tensor._name = None
    return tensor


def values_of(x: Any) -> Any:
    """A tensor's array, for reading only. Anything else comes back as it is."""
    return x._current() if isinstance(x, Tensor) else x


def is_tracked(x: Any) -> bool:
    """Whether `x` is a tensor whose uses are being recorded."""
    if not isinstance(x, Tensor):
        return False
    if x._node is None:
        x._current()  # a view becomes tracked when a tracked value is written to its base
    return x._node is not None and recording.get()
