"""Optimizers, and learning rates that decay."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .core import packages
from .core.arrays import all_finite
from .core.careful.sums import widened
from .core.graph import Array
from .core.mutation.ledger import claim, gradient_for
from .core.mutation.writes import replace_value, take_step
from .core.tensor import Tensor, is_result, values_of

__all__ = ["SGD", "Adam", "ExponentialDecay", "InverseTimeDecay", "LinearDecay", "Optimizer"]
packages.SAVED.add(__name__)


class Network(Protocol):
    def parameters(self) -> Iterable[Tensor]: ...


Params = Iterable[Tensor] | Network
Rate = float | Callable[[int], float]


@dataclass(frozen=True)
class LinearDecay:
    """From `initial` at step 0 to `final` at step `steps`, and `final` from then on."""

    initial: float
    steps: int
    final: float = 0.0

    def __call__(self, step: int) -> float:
        return self.final + (self.initial - self.final) * max(0.0, 1 - step / max(self.steps, 1))


@dataclass(frozen=True)
class ExponentialDecay:
    """`initial`, multiplied by `factor` over every `steps` steps."""

    initial: float
    factor: float
    steps: int = 1

    def __call__(self, step: int) -> float:
        return self.initial * math.pow(self.factor, step / self.steps)


@dataclass(frozen=True)
class InverseTimeDecay:
    """`initial / (1 + step / steps)`: half of `initial` after `steps` steps."""

    initial: float
    steps: float

    def __call__(self, step: int) -> float:
        return self.initial / (1 + step / self.steps)


class Optimizer:
    """Steps `params` along their gradients. `lr` is a number or a function of the step count.

    A subclass sets `state`, a tuple of untracked tensors for each parameter, and writes `update`.
    """

    _changes_at_each_call = ("steps",)  # so that `compile` need not trace twice to find that out

    def __init__(self, params: Params, lr: Rate) -> None:
        if isinstance(params, Tensor):
            params = [params]
        elif hasattr(params, "parameters"):
            params = params.parameters()
        self.params = tuple({id(p): p for p in params}.values())
        if not self.params:
            raise ValueError("There are no parameters. Make them with requires_grad=True.")
        for p in self.params:
            if not isinstance(p, Tensor) or is_result(p):
                raise TypeError(
                    f"An optimizer takes parameters, but got a computed value or an array: {p!r}\n"
                    "Make each with ag.Tensor(data, requires_grad=True)."
                )
        self.lr = lr
        self.steps = 0
        self.state: tuple[tuple[Tensor, ...], ...] = ((),) * len(self.params)
        self._token = object()  # marks the gradients that this optimizer has used
        if not callable(lr):
            self.rate()

    def rate(self) -> float:
        """The learning rate of the next step."""
        rate = float(self.lr(self.steps) if callable(self.lr) else self.lr)
        if not 0 <= rate < math.inf:
            raise ValueError(f"The learning rate must be finite and not negative, but is {rate}.")
        return rate

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        """A parameter's next value and next state, as new arrays."""
        raise NotImplementedError

    def step(self) -> None:
        """Update every parameter whose gradient this optimizer has not used yet."""
        rate, token, update = self.rate(), self._token, self.update
        updates = []
        for p, state in zip(self.params, self.state, strict=True):
            value, g = values_of(p), gradient_for(p, token)
            if g is not None:
                dtype, kept = value.dtype, map(values_of, state) if state else ()
                if value.itemsize == 2:  # float16 is too coarse and too narrow for an average
                    value, g, kept = widened(value), widened(g), map(widened, kept)
                updates.append((p, dtype, state, update(value, g, rate, *kept)))
        for p, dtype, state, new in updates:  # only now, so that an error above changes nothing
            take_step(p, token, _as_array(new[0], dtype))
            for position, tensor in enumerate(state, 1) if state else ():
                entry, dtype = new[position], tensor.dtype
                if entry.dtype != dtype and dtype.kind in "fc":
                    dtype = np.promote_types(dtype, entry.dtype)
                replace_value(tensor, _as_array(entry, dtype))
        self.steps += 1

    def zero_grad(self) -> None:
        """Clear the gradient of every parameter."""
        for p in self.params:
            claim(p)

    def _zeros(self, like: Tensor) -> Tensor:
        return Tensor(np.zeros(like.shape, np.promote_types(like.dtype, np.float32)))


def _as_array(new: Array, dtype: np.dtype[np.generic]) -> Array:
    if new.dtype != dtype:
        new = new.astype(dtype)
    return new if new.ndim else np.copy(new)


def _kept_normal(average: Array) -> Array:
    """Round off the last traces of a decaying average. Where a gradient stays zero, it would
    otherwise sink into subnormal numbers, on which processors are many times slower."""
    floor = 1e-24 if average.dtype.char in "fF" else 1e-280
    both = complex(floor, floor) if average.dtype.kind == "c" else floor
    return average + both - both


class SGD(Optimizer):
    """Gradient descent: `w -= lr * v`, with `v = momentum * v + gradient`."""

    def __init__(self, params: Params, lr: Rate, momentum: float = 0) -> None:
        super().__init__(params, lr)
        if not 0 <= momentum < 1:
            raise ValueError(
                f"momentum must be at least 0 and below 1, such as 0.9, not {momentum}."
            )
        self.momentum = momentum

    @property
    def momentum(self) -> float:
        """The share of the last step that carries over."""
        return self._momentum

    @momentum.setter
    def momentum(self, momentum: float) -> None:
        self._momentum = float(momentum)
        if momentum and not self.state[0]:
            self.state = tuple((self._zeros(p),) for p in self.params)

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        if not state:
            return (-rate * g + value,)  # in this order NumPy reuses the temporary array
        velocity = _kept_normal(self._momentum * state[0] + g)
        return -rate * velocity + value, velocity


def _mean_square(before: Array, g: Array, beta: float) -> Array:
    """An infinite one would stop its parameter for good, so it moves to float64, or is NaN."""
    with np.errstate(over="ignore"):
        square = beta * before + (1 - beta) * (g * g)
        if all_finite(square):
            return square
    square = beta * before + (1 - beta) * np.square(g, dtype=np.float64)
    return np.where(np.isinf(square), np.nan, square)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015): each entry's step is scaled by its gradient's recent size."""

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        super().__init__(params, lr)
        if not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be at least 0 and below 1, not {betas}.")
        self.betas, self.eps = (float(betas[0]), float(betas[1])), float(eps)
        # The two moments, and the powers of the betas that undo their start from zero.
        self.state = tuple(
            (self._zeros(p), self._zeros(p), Tensor(1.0), Tensor(1.0)) for p in self.params
        )

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        if value.dtype.kind == "c":  # as in PyTorch, each part is an entry of its own
            real, imag = (
                self.update(part(value), part(g), rate, *map(part, state[:2]), *state[2:])
                for part in (np.real, np.imag)
            )
            return *(x + y * 1j for x, y in zip(real[:3], imag, strict=False)), *real[3:]
        (beta1, beta2), (mean, square, power1, power2) = self.betas, state
        power1, power2 = power1 * beta1, power2 * beta2
        mean = _kept_normal(beta1 * mean + (1 - beta1) * g)
        square = _mean_square(square, g, beta2)
        unbias = np.sqrt(1 - power2)
        size, eps = (
            (rate * unbias / (1 - power1)).astype(g.dtype),
            (self.eps * unbias).astype(g.dtype),
        )
        return value - size * mean / (np.sqrt(square) + eps), mean, square, power1, power2
