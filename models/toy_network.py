"""The network of equations (3) to (5): two inputs, four sigmoid units, three classes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import Tensor, nn
from ..data.aliases import Seed, Shape
from ..wording import number
from .regularization import l2_penalty

_number = partial(number, digits=4)


class ToyTensors(NamedTuple):
    """What one forward pass computes. `C_reg` is `C` itself when λ is 0."""

    z2: Tensor
    a2: Tensor
    z3: Tensor
    y: Tensor
    C: Tensor
    C_reg: Tensor


class ToyNetwork(nn.Module):
    """The textbook's network on one example, with forward and backward already run.

    Its tensors are `x` (with the leading 1), `t`, `W1`, `W2`, `z2`, `a2`, `z3`, `y`, `C` and
    `C_reg`. Weights that are not given are drawn from the standard normal distribution.

        toy = ToyNetwork()
        toy.W2.grad, toy.a2.grad, toy.W1.grad    # (3), (4), (5)
        print(toy.equations())
        ag.draw(toy.C), ag.explain(toy.C, toy.W1, (2, 1)), ag.gradcheck(toy, wrt=toy)
    """

    def __init__(
        self,
        x: ArrayLike = (0.5, -1.2),
        t: ArrayLike = (1, 0, 0),
        W1: ArrayLike | None = None,
        W2: ArrayLike | None = None,
        l2: float = 0.0,
        random_state: Seed = 0,
    ) -> None:
        rng = np.random.default_rng(random_state)
        drawn = rng.normal(size=(3, 4)), rng.normal(size=(4, 3))
        self.x = _tensor("x", [1, *np.ravel(x)] if np.shape(x) == (2,) else x, (3,))
        self.t = _tensor("t", t, (3,))
        if self.t.data.min() < 0 or abs(self.t.data.sum() - 1) > 1e-9:
            raise ValueError(f"t must be one-hot, such as (1, 0, 0), not {t!r}.")
        self.W1 = _tensor("W1", drawn[0] if W1 is None else W1, (3, 4), requires_grad=True)
        self.W2 = _tensor("W2", drawn[1] if W2 is None else W2, (4, 3), requires_grad=True)
        self.l2 = l2
        self.run()

    def tensors(self, x: Any = None, t: Any = None) -> ToyTensors:
        """A new forward pass, on the network's own example or on `x` = [1, x_1, x_2] and `t`."""
        x, t = self.x if x is None else x, self.t if t is None else t
        z2 = (x @ self.W1).named("z2")
        a2 = nn.sigmoid(z2).named("a2")
        z3 = (a2 @ self.W2).named("z3")
        y = nn.softmax(z3).named("y")
        C = (-np.sum(t * np.log(y))).named("C")
        C_reg = (C + l2_penalty([self.W1, self.W2], self.l2)).named("C_reg") if self.l2 else C
        return ToyTensors(z2, a2, z3, y, C, C_reg)

    def forward(self, x: Any = None, t: Any = None) -> Tensor:
        """The cost to descend, `C_reg`, from a new forward pass."""
        return self.tensors(x, t).C_reg

    def run(self) -> Tensor:
        """Renew the tensors and their gradients from the present weights. Returns `C`."""
        self.z2, self.a2, self.z3, self.y, self.C, self.C_reg = self.tensors()
        self.zero_grad()
        self.C_reg.backward(keep_graph=True)
        # If a weight changes after its gradient was read, the next backward() starts afresh and
        # does not add to that gradient. Read these now, so that this holds for the user's changes.
        _ = self.W1.grad, self.W2.grad
        return self.C

    def equations(self) -> str:
        """(3), (4) and (5) as the textbook prints them, counting from 1, and with the numbers.

        Each result is the engine's gradient of C at the present weights.
        """
        fresh = ToyNetwork(self.x.data, self.t.data, self.W1.data, self.W2.data)
        x, t, W2, a2, y = (getattr(fresh, name).data for name in ("x", "t", "W2", "a2", "y"))
        errors = [f"({_number(y_j)} − {_number(t_j)})" for y_j, t_j in zip(y, t, strict=True)]
        terms = [f"{error} · {_factor(w)}" for error, w in zip(errors, W2[1], strict=True)]
        a, dC_da = _number(a2[1]), fresh.a2.grad[1]
        derivations = [
            ("(3)  ∂C/∂W²[2,1]", "(y_1 − t_1) · a²_2", f"{errors[0]} · {a}", fresh.W2.grad[1, 0]),
            ("(4)  ∂C/∂a²_2", "Σ_j (y_j − t_j) · W²[2,j]", " + ".join(terms), dC_da),
            (
                "(5)  ∂C/∂W¹[3,2]",
                "∂C/∂a²_2 · a²_2 (1 − a²_2) · x_2",
                f"{_factor(dC_da)} · {a} (1 − {a}) · {_factor(x[2])}",
                fresh.W1.grad[2, 1],
            ),
        ]
        return "\n".join(
            f"{left:<16} = {symbols}\n{'':<16} = {numbers}\n{'':<16} = {_number(value)}"
            for left, symbols, numbers, value in derivations
        )

    def __reduce__(self) -> tuple[object, ...]:
        # Copied one by one, the computed tensors would come back as parameters.
        return type(self), (self.x.data, self.t.data, self.W1.data, self.W2.data, self.l2)


def _tensor(name: str, values: ArrayLike, shape: Shape, requires_grad: bool = False) -> Tensor:
    values = np.array(values.data if isinstance(values, Tensor) else values, np.float64)
    if values.shape != shape:
        raise ValueError(f"The toy network's {name} has shape {shape}, but got {values.shape}.")
    return Tensor(values, requires_grad, name)


def _factor(value: float) -> str:
    return f"({_number(value)})" if value < 0 else _number(value)
