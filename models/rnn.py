"""A recurrent network for sequences."""

from typing import Any

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Floats, Operand, Rng, Shape
from ..data.labels import require_quantities
from .base import NetworkClassifier, PaddedRows, as_examples, as_numbers, choose, require_count

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class RecurrentNetwork(nn.Module):
    """Reads (examples, steps, features + 1), and gives `head` the state at each one's last step.

    The extra feature is 1 at that step and 0 elsewhere, so the padding after it has no effect.
    """

    def __init__(self, recurrent: nn.Module, head: nn.Module) -> None:
        self.recurrent, self.head = recurrent, head

    def forward(self, x: Operand) -> Tensor:
        states, _ = self.recurrent(x[..., :-1])
        return self.head((states * x[..., -1:]).sum(axis=1))


class RNNClassifier(NetworkClassifier):
    """Classifies sequences: X is (m, steps, features), or a list of (steps, features) arrays.

    In a list the lengths may differ, and a flat sequence has one feature. `cell` is "lstm",
    "gru" or "rnn" (Elman's), in `layers` layers of `hidden` units. Each feature is standardised
    over all steps. `NetworkModel` lists the settings for training.
    """

    hidden: int = 64
    cell: str = "lstm"
    layers: int = 1
    l2: float = 1e-4

    input_axes = (2, 3)

    def check_X(self, X: Any, learn: bool = False) -> Floats | list[Floats]:
        """X as a list of arrays. Each sequence is checked as a table with a row for each step."""
        if not learn:
            self.require_fitted()
        if hasattr(X, "ndim") and (X.ndim > 1 or X.dtype != object):
            X = as_numbers(X)
            if X.ndim != 3 or not X.size:
                raise ValueError(
                    f"RNNClassifier needs X of (m, steps, features), but got shape {X.shape}.\n"
                    "For one number a step, pass np.asarray(X)[..., None]."
                )
            super().check_X(X[0], learn)
            return X
        sequences = []
        for at, steps in enumerate(as_examples(X, "sequences")):
            try:
                if learn:
                    require_quantities(steps)
                table = np.reshape(steps, (-1, 1)) if np.ndim(steps) == 1 else steps
                if np.ndim(table) != 2 or not len(table):
                    raise ValueError(f"It must be (steps, features), not {np.shape(steps)}.")
                sequences.append(super().check_X(table, learn and not at))
            except (TypeError, ValueError) as error:
                raise ValueError(f"In the sequence X[{at}]: {error}") from None
        return np.stack(sequences) if len({len(s) for s in sequences}) == 1 else sequences

    def prepare(self, X: list[Floats], update: bool) -> PaddedRows:
        steps, ends = np.concatenate(X), np.cumsum([len(sequence) for sequence in X])
        if update:
            weights = self.row_weights
            weights = None if weights is None else np.repeat(weights, np.diff(ends, prepend=0))
            self.scaler_ = self.scaler_.with_rows(steps, weights)
        marked = np.pad(self.scaler_.transform(steps, self.dtype_), [(0, 0), (0, 1)])
        marked[ends - 1, -1] = 1
        return PaddedRows(np.split(marked, ends[:-1]))

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        require_count("hidden", self.hidden)
        require_count("layers", self.layers)
        recurrent = choose("cell", self.cell, CELLS)(shape[0], self.hidden, self.layers, rng=rng)
        return RecurrentNetwork(recurrent, nn.Linear(self.hidden, n_outputs, rng))
