"""Optimizers, and learning rates that decay."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .core import packages
from .core.arrays import all_finite
from .core.careful.sums import widened
from .core.graph import Array, Function, Settings
from .core.mutation.ledger import claim, gradient_for
from .core.mutation.writes import replace_value, take_step
from .core.tensor import Tensor, is_result, values_of

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "clip_grad_norm"]
__all__ += ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "LinearDecay"]
packages.SAVED.add(__name__)


class Network(Protocol):
    def parameters(self) -> Iterable[Tensor]: ...


Params = Iterable[Tensor | Network] | Iterable[Settings] | Network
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


@dataclass(frozen=True)
class CosineDecay:
    """Up in a line from 0 to `initial` at step `warmup`, and down half a cosine to 0 at `steps`."""

    initial: float
    steps: int
    warmup: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.warmup <= self.steps:
            raise ValueError(f"steps includes the warmup, so needs 0 <= warmup <= steps: {self}.")

    def __call__(self, step: int) -> float:
        rise = min(1.0, step / self.warmup) if self.warmup else 1.0
        fall = min(1.0, max(0.0, (step - self.warmup) / max(self.steps - self.warmup, 1)))
        return self.initial * rise * (1 + math.cos(math.pi * fall)) / 2


def _listed(params: Any) -> list[Any]:
    """Each tensor or group once, with every module replaced by its parameters."""
    is_one = isinstance(params, Tensor) or hasattr(params, "parameters")
    items = [params] if is_one else params
    found = (p for x in items for p in (x.parameters() if hasattr(x, "parameters") else [x]))
    return list({id(p): p for p in found}.values())


def clip_grad_norm(params: Params, max_norm: float) -> float:
    """Scale the gradients down, all by one factor, to a joint norm of at most `max_norm`.

    Returns the norm that they had. Call it between `backward()` and `step()`.
    """
    if not max_norm > 0:
        raise ValueError(f"Gradients are clipped to a norm above 0, such as 1, not {max_norm}.")
    held = [p for p in _listed(params) if p.grad is not None]
    # In float64, since the squares of a gradient that needs clipping may overflow float32.
    norm = np.sqrt(sum(np.square(np.abs(p.grad).astype(np.float64)).sum() for p in held))
    factor = np.minimum(1.0, max_norm / (norm + 1e-6))
    for p in held:
        p.grad *= factor.astype(np.promote_types(p.dtype, np.float32))
    return norm


class Optimizer:
    """Steps `params` along their gradients. `lr` is a number or a function of the step count.

    `params` may be groups, `[{"params": ..., "lr": ...}]`, each with settings of its own. They are
    kept in `groups`, where "params" holds positions in `params`. A plain list is one group.

    A subclass passes on its `settings`, which become attributes. It sets `state`, a tuple of
    untracked tensors for each parameter, and writes `update`.
    """

    _changes_at_each_call = ("steps",)  # so that `compile` need not trace twice to find that out
    weight_decay = 0.0  # the default of a subclass, and what the first release's files get
    groups: tuple[Settings, ...] = ()

    def __init__(self, params: Params, lr: Rate, weight_decay: float = 0, **settings: Any) -> None:
        given, settings["weight_decay"] = _listed(params), weight_decay
        self.params: tuple[Tensor, ...] = ()
        are_groups = all(isinstance(group, dict) for group in given)
        for group in given if are_groups else [{"params": given}]:
            self._add_group(group, ["lr", *settings])
        if not self.params:
            raise ValueError("There are no parameters. Make them with requires_grad=True.")
        for p in self.params:
            if not isinstance(p, Tensor) or is_result(p):
                raise TypeError(
                    f"An optimizer takes parameters, but got a computed value or an array: {p!r}\n"
                    "Make each with ag.Tensor(data, requires_grad=True)."
                )
        self.lr: Rate = lr
        self.steps: int = 0
        self.state: tuple[tuple[Tensor, ...], ...] = ((),) * len(self.params)
        self._token: object = object()  # marks the gradients that this optimizer has used
        for name, value in settings.items():
            setattr(self, name, _checked(name, value))
        for own, _ in self._by_group():
            if not callable(own.lr):
                own.rate()

    def _add_group(self, group: Settings, known: list[str]) -> None:
        if group.keys() - known != {"params"}:
            raise ValueError(f'A group has "params" and any of {known}, not {list(group)}.')
        added, start = _listed(group["params"]), len(self.params)
        if {*map(id, added)} & {*map(id, self.params)}:
            raise ValueError("A parameter is in two groups. Leave it out of one of them.")
        self.params += tuple(added)
        own = {name: _checked(name, value) for name, value in group.items()}
        self.groups += (own | {"params": range(start, len(self.params))},)

    def _by_group(self) -> Iterator[tuple[Optimizer, range]]:
        """For each group, a copy of this optimizer with the group's settings, and its positions."""
        for group in self.groups or [{"params": range(len(self.params))}]:
            own = self
            if len(group) > 1:  # `compile` could not follow copy.copy
                vars(own := object.__new__(type(self))).update(vars(self))
            for name, value in group.items():
                if name != "params":
                    setattr(own, name, value)
            if own.state is not self.state:  # a momentum has made room for itself
                self.state = own.state
            yield own, group["params"]

    def rate(self) -> float:
        """The learning rate of the next step."""
        rate = float(self.lr(self.steps) if callable(self.lr) else self.lr)
        if not 0 <= rate < math.inf:
            raise ValueError(f"The learning rate must be finite and not negative, but is {rate}.")
        return rate

    def decayed(self, value: Array, g: Array, rate: float) -> tuple[Array, Array]:
        """What `update` gets under `weight_decay`: by default, the gradient of an L2 penalty."""
        return value, self.weight_decay * value + g

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        """A parameter's next value and next state, as new arrays."""
        raise NotImplementedError

    def step(self) -> None:
        """Update every parameter whose gradient this optimizer has not used yet."""
        token, updates = self._token, []
        for own, positions in self._by_group():
            rate = own.rate()
            for at in positions:
                p, state = self.params[at], self.state[at]
                value, g = values_of(p), gradient_for(p, token)
                if g is not None:
                    dtype, kept = value.dtype, map(values_of, state) if state else ()
                    if value.itemsize == 2:  # float16 is too coarse and too narrow for an average
                        value, g, kept = widened(value), widened(g), map(widened, kept)
                    if own.weight_decay:
                        value, g = own.decayed(value, g, rate)
                    updates.append((p, dtype, state, own.update(value, g, rate, *kept)))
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


def _checked(name: str, value: Any) -> Any:
    """A usual setting as Python's floats, which leave float32 as it is. Others pass unchanged."""
    if name == "betas":
        return tuple(_checked("Each of betas", beta) for beta in value)
    is_share = name in ("momentum", "alpha", "Each of betas")
    if not is_share and name not in ("eps", "weight_decay"):
        return value
    if not 0 <= value < (1 if is_share else math.inf):
        limit = "below 1, such as 0.9" if is_share else "finite"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {value}.")
    return float(value)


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

    def __init__(
        self, params: Params, lr: Rate = 0.001, momentum: float = 0, *, weight_decay: float = 0
    ) -> None:
        super().__init__(params, lr, weight_decay, momentum=momentum)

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


def _in_parts(update: Function, value: Array, g: Array, rate: float, *state: Array) -> Array:
    """`update` for a complex value. As in PyTorch, each part is an entry of its own."""
    real = update(value.real, g.real, rate, *(x.real for x in state))
    imag = update(value.imag, g.imag, rate, *(x.imag if x.dtype.kind == "c" else x for x in state))
    parts = zip((value, *state), real, imag, strict=True)
    return tuple(x + y * 1j if old.dtype.kind == "c" else x for old, x, y in parts)


class RMSprop(Optimizer):
    """Each entry's step is divided by the root of its gradient's recent mean square."""

    alpha: float
    eps: float
    momentum: float

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        super().__init__(params, lr, weight_decay, alpha=alpha, eps=eps, momentum=momentum)
        self.state = tuple((self._zeros(p), self._zeros(p)) for p in self.params)

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        if value.dtype.kind == "c":
            return _in_parts(self.update, value, g, rate, *state)
        square = _mean_square(state[0], g, self.alpha)
        velocity = _kept_normal(self.momentum * state[1] + g / (np.sqrt(square) + self.eps))
        return value - rate * velocity, square, velocity


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015): each entry's step is scaled by its gradient's recent size."""

    betas: tuple[float, float]
    eps: float

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
    ) -> None:
        decay = self.weight_decay if weight_decay is None else weight_decay
        super().__init__(params, lr, decay, betas=betas, eps=eps)
        # The two moments, and the powers of the betas that undo their start from zero.
        self.state = tuple(
            (self._zeros(p), self._zeros(p), Tensor(1.0), Tensor(1.0)) for p in self.params
        )

    def update(self, value: Array, g: Array, rate: float, *state: Array) -> tuple[Array, ...]:
        if value.dtype.kind == "c":
            return _in_parts(self.update, value, g, rate, *state)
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


class AdamW(Adam):
    """Adam whose `weight_decay`, 0.01 unless given, shrinks the weights and leaves the gradient
    alone (Loshchilov and Hutter, 2019)."""

    weight_decay = 0.01

    def decayed(self, value: Array, g: Array, rate: float) -> tuple[Array, Array]:
        return value * (1 - rate * self.weight_decay), g
