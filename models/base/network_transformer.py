"""Gradient-trained models that need no y: they encode X, and decode it again."""

from typing import Any

import numpy as np

from ... import no_grad
from ...datasets.labels import column_names, is_reordered
from .inputs import as_numbers
from .kinds import Transformer
from .large import row_by_row
from .network_model import NetworkModel


class NetworkTransformer(NetworkModel, Transformer):
    """`loss` gets the network's inputs as its target. Write `build`, `loss`, `encode`, `decode`."""

    def encode(self, x: Any) -> Any:
        """The codes of a batch of the network's inputs, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method encode(self, x).")

    def decode(self, z: Any) -> Any:
        """The network's inputs that a batch of codes stands for, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method decode(self, z).")

    def targets(self, X: Any, y: Any, learn: bool, update: bool) -> Any:
        return X  # whatever y is, since a Pipeline passes its y to every step

    def transform(self, X: Any) -> Any:
        """The code of each row."""
        return self.outputs(X, through=self.encode)

    def inverse_transform(self, Z: Any) -> Any:
        """The rows that the codes Z stand for, in the units of X."""
        self.require_fitted()
        given = column_names(Z) or []
        Z = as_numbers(Z, "Z")
        if is_reordered(given, range(len(given))):  # pandas' own labels for an array
            Z = Z[:, np.argsort(np.array(given))]
        with no_grad():
            shape = self.encode(np.zeros((1, *self.input_shape_), self.dtype_)).shape[1:]
            if Z.shape[1:] != shape:
                raise ValueError(
                    f"Z needs a row of shape {shape} for each example, as transform gives, but "
                    f"has shape {Z.shape}."
                )
            rows = self.decode(self.as_precision(Z)).data
        rows = rows if self.scaler_ is None else self.scaler_.inverse_transform(rows)
        return np.array(rows, self.dtype_)

    @row_by_row
    def predict(self, X: Any) -> Any:
        """X reconstructed: `inverse_transform(transform(X))`."""
        return self.inverse_transform(self.transform(X))

    @row_by_row
    def reconstruction_error(self, X: Any) -> Any:
        """The mean squared error of each row's reconstruction. It is high for unusual rows."""
        errors = self.predict(X) - self.check_X(X)
        return np.square(errors, dtype=np.float64).reshape(len(errors), -1).mean(axis=1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean squared error of the reconstruction, so that higher is better."""
        return -float(self.reconstruction_error(X).mean())
