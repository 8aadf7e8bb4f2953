"""Recurrent layers over sequences laid out as (examples, steps, features)."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.graph import Array
from ..core.tensor import Tensor
from ..ops.composites import as_floats
from ..transforms.scan import scan
from .activations import relu, sigmoid
from .layers import linear, uniform_parameter
from .module import Module, Seed

State = tuple[Array, ...]


class Cell(Module):
    """One layer's weights: `x @ input_weight + bias + h @ hidden_weight` feeds its gates."""

    def __init__(
        self,
        n_in: int,
        n_hidden: int,
        gates: int,
        bias: bool,
        rng: "np.random.Generator",
        dtype: DTypeLike,
    ) -> None:
        bound, width = n_hidden**-0.5, gates * n_hidden
        self.input_weight = uniform_parameter(rng, bound, (n_in, width), dtype)
        self.hidden_weight = uniform_parameter(rng, bound, (n_hidden, width), dtype)
        self.bias = uniform_parameter(rng, bound, width, dtype) if bias else None

    def forward(self, x: Array) -> Array:
        """The inputs' part, for all steps in one product."""
        return (
            x @ self.input_weight if self.bias is None else linear(x, self.input_weight, self.bias)
        )


class Recurrent(Module):
    """What RNN and LSTM share. A subclass gives `gates`, `states` and `advance`."""

    gates = states = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bias: bool = True,
        batch_first: bool = True,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if not batch_first:
            raise ValueError("Sequences come batch first. Pass np.swapaxes(x, 0, 1).")
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError("input_size, hidden_size and num_layers must each be at least 1.")
        rng, sizes = np.random.default_rng(rng), [input_size] + [hidden_size] * (num_layers - 1)
        self.cells = tuple(Cell(n, hidden_size, self.gates, bias, rng, dtype) for n in sizes)
        self.input_size, self.hidden_size = input_size, hidden_size

    def advance(self, z: Array, state: State) -> State:
        """The next state, whose first part is the output, from the gates' input `z`."""
        raise NotImplementedError

    def _step(self, weight: Array, state: State, z: Array) -> tuple[State, Array]:
        state = self.advance(z + state[0] @ weight, state)
        return state, state[0]

    def _run(self, x: ArrayLike, start: State | None) -> tuple[Array, State]:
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
                f"units), but got {[part.shape for part in start]}."
            )
        last = []
        x = np.swapaxes(x, 0, -2)  # steps first, so that each step is one block of memory
        for layer, cell in enumerate(self.cells):
            step = functools.partial(self._step, cell.hidden_weight)
            state, x = scan(step, tuple(part[layer] for part in start), cell(x))
            last.append(state)
        return np.swapaxes(x, 0, -2), tuple(np.stack(parts) for parts in zip(*last, strict=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.input_size}, {self.hidden_size})"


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

    def advance(self, z: Array, state: State) -> State:
        return (np.tanh(z) if self.nonlinearity == "tanh" else relu(z),)

    def forward(self, x: Array, h: ArrayLike | None = None) -> tuple[Tensor, Tensor]:
        outputs, (h,) = self._run(x, None if h is None else (h,))
        return outputs, h


class LSTM(Recurrent):
    """Long short-term memory. As in PyTorch, `outputs, (h, c) = lstm(x, (h, c))`, and the gates
    lie in the order input, forget, candidate, output."""

    gates, states = 4, 2

    def advance(self, z: Array, state: State) -> State:
        n = self.hidden_size
        admit, keep, candidate, show = (z[..., k * n : (k + 1) * n] for k in range(4))
        c = sigmoid(keep) * state[1] + sigmoid(admit) * np.tanh(candidate)
        return sigmoid(show) * np.tanh(c), c

    def forward(
        self, x: Array, state: tuple[ArrayLike, ArrayLike] | None = None
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        return self._run(x, state)
