"""Recurrent layers over sequences laid out as (examples, steps, features)."""

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.graph import Array, Shape
from ..core.tensor import Tensor, values_of
from ..ops.composites import as_floats, operand
from ..transforms.scan import scan
from .activations import relu, sigmoid
from .layers import Dropout, affine, uniform_parameter
from .module import Module, Seed

State = tuple[Array, ...]
Rng: TypeAlias = "np.random.Generator"


class Cell(Module):
    """Weights of `n` units: `x @ input_weight + bias` and `h @ hidden_weight` feed the gates."""

    hidden_bias: Tensor | None = None

    def __init__(self, n_in: int, n: int, gates: int, biases: int, rng: Rng, dtype: DTypeLike):
        draw = functools.partial(uniform_parameter, rng, n**-0.5, dtype=dtype)
        self.input_weight, self.hidden_weight = draw((n_in, gates * n)), draw((n, gates * n))
        self.bias = draw(gates * n) if biases else None
        self.hidden_bias = draw(gates * n) if biases > 1 else None

    def forward(self, x: Array) -> Array:
        """The inputs' part, for all steps in one product."""
        return affine(x, self.input_weight, self.bias)


class Recurrent(Module):
    """What RNN, LSTM and GRU share. A subclass gives `gates`, `states` and `advance`.

    If `bidirectional`, each layer has a second cell that reads backwards. Its output lies beside
    the first one's, and its state after it. `dropout` acts between layers.

    A call's `lengths` has the number of real steps in each sequence. The padding after them has
    no effect: its outputs are zero, and the last state is that of the last real step.
    """

    gates = states = directions = 1
    biases = 1  # where both inputs of a gate are just added, one bias serves
    dropout: Dropout | None = None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if not batch_first:
            raise ValueError("Sequences come batch first. Pass np.swapaxes(x, 0, 1).")
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must each be at least 1.")
        rng, ways = np.random.default_rng(rng), 2 if bidirectional else 1
        sizes = [input_size] * ways + [ways * hidden_size] * ways * (num_layers - 1)
        parts = self.gates, self.biases if bias else 0
        self.cells = tuple(Cell(n, hidden_size, *parts, rng, dtype) for n in sizes)
        self.input_size, self.hidden_size, self.directions = input_size, hidden_size, ways
        self.dropout = Dropout(dropout, rng) if dropout else None

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        """The next state, whose first part is the output, from the two inputs of the gates."""
        raise NotImplementedError

    def forward(
        self, x: Array, h: ArrayLike | None = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Tensor, Tensor]:
        outputs, (h,) = self._run(x, None if h is None else (h,), lengths)
        return outputs, h

    def _gates(self, z: Array) -> list[Array]:
        return [
            z[..., k * self.hidden_size : (k + 1) * self.hidden_size] for k in range(self.gates)
        ]

    def _step(self, cell: Cell, state: State, row: tuple[Array, Array]) -> tuple[State, Array]:
        from_x, is_real = row
        new = self.advance(from_x, affine(state[0], cell.hidden_weight, cell.hidden_bias), state)
        if is_real is not None:
            new = tuple(np.where(is_real, *pair) for pair in zip(new, state, strict=True))
        return new, new[0]

    def _run(self, x: Array, start: State | None, lengths: Array) -> tuple[Array, State]:
        x = as_floats(x)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[-2]:
            raise ValueError(
                f"{self} needs sequences of (examples, steps, {self.input_size}) with at least "
                f"one step, but got shape {x.shape}.\nFor one number a step, pass x[..., None]."
            )
        shape = (len(self.cells), *x.shape[:-2], self.hidden_size)
        dtype = self.cells[0].hidden_weight.dtype
        start = (
            (np.zeros(shape, dtype),) * self.states
            if start is None
            else tuple(map(as_floats, start))
        )
        if [part.shape for part in start] != [shape] * self.states:
            raise ValueError(
                f"{self} needs a state of {self.states} x {shape}, which is (layers, examples, "
                f"units) with a layer per direction, but got {[part.shape for part in start]}."
            )
        is_real = None if lengths is None else _real_steps(operand(values_of(lengths)), x.shape)
        # Steps come first, so that each is one block of memory.
        x, last = _masked(np.swapaxes(x, 0, -2), is_real), list[State]()
        for first in range(0, len(self.cells), self.directions):
            x, outputs = self.dropout(x) if first and self.dropout else x, []
            for backwards, cell in enumerate(self.cells[first : first + self.directions]):
                # Going backwards, the padding comes first, and leaves the state as it starts.
                rows = _ordered(cell(x), backwards), _ordered(is_real, backwards)
                state = tuple(part[len(last)] for part in start)
                state, y = scan(functools.partial(self._step, cell), state, rows)
                outputs.append(_ordered(y, backwards))
                last.append(state)
            x = _masked(np.concatenate(outputs, axis=-1) if outputs[1:] else outputs[0], is_real)
        return np.swapaxes(x, 0, -2), tuple(np.stack(parts) for parts in zip(*last, strict=True))

    def __repr__(self) -> str:
        layers = len(self.cells) // self.directions
        more = f", {layers}" * (layers > 1) + ", bidirectional=True" * (self.directions > 1)
        return f"{type(self).__name__}({self.input_size}, {self.hidden_size}{more})"


def _real_steps(lengths: Array, shape: Shape) -> Array:
    """For sequences of `shape`, whether each step is no padding: (steps, examples, 1)."""
    is_list = lengths.shape == shape[:-2] and lengths.dtype.kind in "iu"
    if not is_list or ((lengths < 0) | (lengths > shape[-2])).any():
        raise ValueError(
            f"For sequences of shape {shape}, lengths needs a whole number from 0 to {shape[-2]} "
            f"for each example, but is {lengths}."
        )
    return (np.arange(shape[-2]) < lengths[..., None]).T[..., None]


def _masked(x: Array, is_real: Array) -> Array:
    return x if is_real is None else np.where(is_real, x, 0)


def _ordered(steps: Array, backwards: int) -> Array:
    return steps[::-1] if backwards and steps is not None else steps


class RNN(Recurrent):
    """An Elman network. As in PyTorch, `outputs, h = rnn(x, h)`: `outputs` has the top layer's
    state at every step, and `h`, of (layers, examples, units), each layer's last."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        **settings: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity must be "tanh" or "relu", not {nonlinearity!r}.')
        super().__init__(input_size, hidden_size, num_layers, **settings)
        self.nonlinearity = nonlinearity

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        return ((np.tanh if self.nonlinearity == "tanh" else relu)(from_x + from_h),)


class GRU(Recurrent):
    """A gated recurrent unit. As in PyTorch, `outputs, h = gru(x, h)`, and the gates lie in the
    order reset, update, candidate. Each cell also has a `hidden_bias`."""

    gates, biases = 3, 2

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        x, h = self._gates(from_x), self._gates(from_h)
        reset, keep = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
        candidate = np.tanh(x[2] + reset * h[2])
        return (candidate + keep * (state[0] - candidate),)


class LSTM(Recurrent):
    """Long short-term memory. As in PyTorch, `outputs, (h, c) = lstm(x, (h, c))`, and the gates
    lie in the order input, forget, candidate, output."""

    gates, states = 4, 2

    def advance(self, from_x: Array, from_h: Array, state: State) -> State:
        admit, keep, candidate, show = self._gates(from_x + from_h)
        c = sigmoid(keep) * state[1] + sigmoid(admit) * np.tanh(candidate)
        return sigmoid(show) * np.tanh(c), c

    def forward(  # type: ignore[override]
        self, x: Array, state: State | None = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self._run(x, state, lengths)
