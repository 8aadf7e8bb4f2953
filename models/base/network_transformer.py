"""Gradient-trained models that need no y: they encode X, and decode it again."""

import numpy as np

from ... import Tensor, no_grad
from ...data.aliases import Floats, Indexable, Operand, Table, Weights
from ...data.labels import column_names, is_reordered
from ...data.numbers import as_numbers
from ...data.rows import rows_of
from ...data.weights import weights_beside
from .estimator import row_by_row
from .kinds import Transformer
from .network_model import NetworkModel


class NetworkTransformer(NetworkModel, Transformer):
    """`loss` gets the network's inputs as its target. Write `build`, `loss`, `encode`, `decode`."""

    def encode(self, x: Operand) -> Tensor:
        """The codes of a batch of the network's inputs, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method encode(self, x).")

    def decode(self, z: Operand) -> Tensor:
        """The network's inputs that a batch of codes stands for, as a tensor."""
        raise NotImplementedError(f"Give {type(self).__name__} a method decode(self, z).")

    def targets(self, X: Indexable, y: Table | None, learn: bool, update: bool) -> Indexable:
        return X  # whatever y is, since a Pipeline passes its y to every step

    def transform(self, X: Table) -> Floats:
        """The code of each row."""
        return self.outputs(X, through=self.encode)

    def inverse_transform(self, Z: Table) -> Floats:
        """The rows that the codes Z stand for, in the units of X."""
        self.require_fitted()
        given = column_names(Z) or []
        Z = as_numbers(Z, "Z")
        if is_reordered(given, range(len(given))):  # DataFrame(Z) labels its columns 0, 1, ...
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
    def predict(self, X: Table) -> Floats:
        """X reconstructed: `inverse_transform(transform(X))`."""
        return self.inverse_transform(self.transform(X))

    @row_by_row
    def reconstruction_error(self, X: Table) -> Floats:
        """The mean squared error of each row's reconstruction. It is high for unusual rows."""
        errors = self.predict(X) - self.check_X(X)
        return np.square(errors, dtype=np.float64).reshape(len(errors), -1).mean(axis=1)

    def score(self, X: Table, y: Table | None = None, sample_weight: Weights = None) -> float:
        """Minus the mean squared error of the reconstruction, so that higher is better."""
        errors = self.reconstruction_error(X)
        return -float(np.average(errors, weights=weights_beside(rows_of(errors), sample_weight)))
