"""The basic layers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core.careful.products import multiply_matrices
from ..core.graph import Array, Function
from ..core.record import operation
from ..core.table import with_examples
from ..core.tensor import Tensor, values_of
from ..ops.composites import as_floats, operand
from ..ops.products import matmul_by_left, matmul_by_right
from .module import Module, Seed, Values


@operation(
    lambda g, out, x, weight, bias: matmul_by_left(g, out, x, weight),
    lambda g, out, x, weight, bias: matmul_by_right(g, out, x, weight),
    lambda g, out, x, weight, bias: g,
    symbol="@+",
    affine=True,
)
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    return multiply_matrices(x, weight) + bias


@with_examples(lambda f, r: f(r(2, 3), r(3, 4), r(4)), lambda f, r: f(r(3), r(3, 2), r(2)))
def linear(x: ArrayLike, weight: Values, bias: ArrayLike) -> Values:
    """`x @ weight + bias`, as one node of the graph."""
    return _linear(x, weight, bias)


def affine(x: Array, weight: Array, bias: Array) -> Array:
    """`linear`, for a layer whose bias may be None."""
    return x @ weight if bias is None else _linear(x, weight, bias)


def uniform_parameter(
    rng: "np.random.Generator", bound: float, shape: int | tuple[int, ...], dtype: DTypeLike
) -> Tensor:
    return Tensor(rng.uniform(-bound, bound, shape).astype(dtype), requires_grad=True)


class Linear(Module):
    """`x @ weight + bias`. `weight` is n_in x n_out, drawn as Glorot and Bengio (2010) advise.

    `rng` is a NumPy generator or a seed.
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        rng: Seed = None,
        *,
        bias: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        if isinstance(rng, bool):
            raise TypeError("Linear's third argument is rng. For no bias, write bias=False.")
        if min(n_in, n_out) < 1:
            raise ValueError(
                f"Linear needs at least one input and one output, not {n_in} and {n_out}."
            )
        bound = (6 / (n_in + n_out)) ** 0.5
        self.weight = uniform_parameter(np.random.default_rng(rng), bound, (n_in, n_out), dtype)
        self.bias = Tensor(np.zeros(n_out, dtype), requires_grad=True) if bias else None

    def forward(self, x: Array) -> Tensor:
        x, weight, bias = operand(x), self.weight, self.bias
        if x.shape[-1:] != weight.shape[:1]:
            raise ValueError(
                f"{self} needs {weight.shape[0]} values in the last axis, got shape {x.shape}.\n"
                f"Reshape the input to (examples, {weight.shape[0]}), or change n_in."
            )
        return affine(x, weight, bias)

    def __repr__(self) -> str:
        return f"Linear({self.weight.shape[0]}, {self.weight.shape[1]})"


class Dropout(Module):
    """In training, zero each value with probability `p` and scale the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5, rng: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is the probability of dropping a value, from 0 to 1, not {p}.")
        self.p, self.rng = p, np.random.default_rng(rng)

    def forward(self, x: Array) -> Tensor:
        if not self.training or self.p == 0:
            return x
        x = as_floats(x)
        kept = self.rng.random(x.shape, np.float32) >= self.p
        return x * (kept * x.dtype.type(1) / float(1 - self.p if self.p < 1 else 1))

    def __repr__(self) -> str:
        return f"Dropout({self.p})"


class Embedding(Module):
    """A table of learned vectors, `weight`, looked up by index. The row `padding_idx` is zero and
    gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        rng: Seed = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        table = np.random.default_rng(rng).normal(size=(num_embeddings, embedding_dim))
        if padding_idx is not None:
            table[padding_idx] = 0
            padding_idx %= num_embeddings
        self.weight, self.padding_idx = Tensor(table.astype(dtype), requires_grad=True), padding_idx

    def forward(self, indices: Array) -> Tensor:
        indices, rows = operand(values_of(indices)), len(self.weight)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"{self} takes whole numbers, not {indices.dtype}. Pass x.astype(int).")
        if ((indices < 0) | (indices >= rows)).any():
            raise IndexError(
                f"{self} takes indices from 0 to {rows - 1}, but got {indices.min()} to "
                f"{indices.max()}.\nNumber the items from 0, or raise num_embeddings."
            )
        vectors: Array = self.weight[indices]
        if self.padding_idx is not None:
            vectors = np.where((indices == self.padding_idx)[..., None], vectors.detach(), vectors)
        return vectors

    def __repr__(self) -> str:
        return f"Embedding{self.weight.shape}"


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, makes each example one row."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Array) -> Tensor:
        shape = (x := operand(x)).shape
        start, end = (at + x.ndim * (at < 0) for at in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise ValueError(f"Shape {shape} has no axes {start} to {end}. Change start_dim.")
        return x.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])

    def __repr__(self) -> str:
        return "Flatten()"


class Sequential(Module):
    """Modules or plain functions, applied one after another."""

    def __init__(self, *layers: Function) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"Sequential takes modules and functions, but got {layer!r}.\n"
                    "Write Sequential(Linear(4, 8), ag.nn.relu), or Sequential(*layers) for a list."
                )
        self.layers = layers

    def forward(self, x: Array) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, position: Any) -> Any:
        picked = self.layers[position]
        return Sequential(*picked) if isinstance(position, slice) else picked

    def __setitem__(self, position: Any, layer: Any) -> None:
        layers = list(self.layers)
        layers[position] = layer
        self.layers = Sequential(*layers).layers  # which checks them

    def __iter__(self) -> Iterator[Function]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        names = (getattr(layer, "__name__", None) or repr(layer) for layer in self.layers)
        return f"Sequential({', '.join(names)})"
