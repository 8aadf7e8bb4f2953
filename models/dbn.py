"""The deep belief network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .. import Tensor, nn, no_grad
from ..data.aliases import Floats, Operand, Rng, Seed, Shape, Table
from .base import NetworkTransformer, require_count


def flip_coins(probabilities: Tensor, rng: Rng) -> np.ndarray:
    """Ones with these probabilities and zeros otherwise, as a plain array."""
    return (rng.random(probabilities.shape) < probabilities).astype(probabilities.dtype)


class RBM(nn.Module):
    """A restricted Boltzmann machine. Calling it gives P(hidden = 1) for visible values."""

    def __init__(self, n_visible: int, n_hidden: int, rng: Rng) -> None:
        self.weight = Tensor(rng.normal(0, 0.1, (n_visible, n_hidden)), requires_grad=True)
        self.visible_bias = Tensor(np.zeros(n_visible), requires_grad=True)
        self.hidden_bias = Tensor(np.zeros(n_hidden), requires_grad=True)

    def forward(self, v: Operand) -> Tensor:
        return nn.sigmoid(v @ self.weight + self.hidden_bias)

    def down(self, h: Operand) -> Tensor:
        """P(visible = 1) for hidden values."""
        return nn.sigmoid(h @ self.weight.T + self.visible_bias)

    def free_energy(self, v: Operand) -> Tensor:
        """F(v) for each row, where P(v) is proportional to exp(-F(v))."""
        softplus = np.logaddexp(0, v @ self.weight + self.hidden_bias)
        return -(v @ self.visible_bias) - softplus.sum(axis=1)

    def gibbs(self, v: Any, steps: int, rng: Rng) -> Tensor:
        """P(visible = 1) after so many draws of the hidden units, up and down from `v`."""
        with no_grad():
            for _ in range(steps):
                v = self.down(flip_coins(self(v), rng))
        return v


class DBN(NetworkTransformer):
    """A stack of RBMs with `hidden` units each: a model of how X, from 0 to 1, is distributed.

    Each RBM learns the layer below it by contrastive divergence, with `gibbs_steps` steps away
    from the data. No gradient crosses between layers. `history_` is the squared error of
    reconstruction, up and down the stack. `transform` gives the probabilities of the top layer's
    units. `NetworkModel` lists the settings for training.
    """

    hidden: int | Sequence[int] = (64, 64)
    gibbs_steps: int = 5

    def check_X(self, X: Table, learn: bool = False) -> np.ndarray:
        X = super().check_X(X, learn)
        if X.min() < -1e-6 or X.max() > 1 + 1e-6:  # rescaling may leave rounding errors
            raise ValueError(
                f"DBN reads X as probabilities, in [0, 1], but X runs from {X.min():g} to "
                f"{X.max():g}.\nRescale it, as in X / 255, or with MinMaxScaler(clip=True)."
            )
        return X

    def make_scaler(self) -> None:
        return None

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        require_count("gibbs_steps", self.gibbs_steps)
        widths = np.atleast_1d(self.hidden).tolist()
        for width in widths or [self.hidden]:
            require_count("Each entry of hidden", width)
        return nn.Sequential(*(RBM(*pair, rng) for pair in pairwise([shape[0], *widths])))

    def loss(self, prediction: Tensor, target: np.ndarray, reduction: str = "mean") -> Tensor:
        """F(data) - F(the chain's end) for each RBM. Its gradient is contrastive divergence."""
        total: Any = 0.0
        v: Operand = target
        for rbm in self.rbms_:
            dreamed = rbm.gibbs(v, self.gibbs_steps, self.rng_)
            total += rbm.free_energy(v) - rbm.free_energy(dreamed)
            v = rbm(v).detach()
        return total if reduction == "none" else total.mean()

    def encode(self, x: Operand) -> Tensor:
        return self.network_(x)

    def decode(self, z: Any) -> Tensor:
        for rbm in self.rbms_[::-1]:
            z = rbm.down(z)
        return z

    def sample(self, n: int = 1, steps: int = 200, random_state: Seed = None) -> Floats:
        """`n` new examples, as probabilities: a chain of `steps` in the top RBM, passed down.

        `random_state` defaults to the model's own.
        """
        self.require_fitted()
        require_count("n", n)
        require_count("steps", steps)
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        top = self.rbms_[-1]
        v = top.gibbs(self.as_precision(rng.random((n, len(top.weight)))), steps, rng)
        with no_grad():
            for rbm in self.rbms_[-2::-1]:
                v = rbm.down(v)
        return v.data.copy()

    @property
    def rbms_(self) -> list[RBM]:
        """The fitted RBMs, from the data up."""
        return [module for module in self.network_.modules() if isinstance(module, RBM)]

    def _report(self, prediction: Tensor, target: np.ndarray) -> Tensor:
        return nn.mse(self.decode(prediction), target)
