"""A recursive network for trees."""

import warnings
from typing import TypeAlias

import numpy as np

from .. import Tensor, nn
from ..data.aliases import Integers, Rng, Shape, Table
from .base import NetworkClassifier, PaddedRows, as_examples, require_count

UNSEEN, EMPTY, FIRST_LEAF = 0, 1, 2  # rows of the embedding

Tree: TypeAlias = str | tuple["Tree", ...]


def as_levels(tree: Tree, rows: dict[str, int]) -> Integers:
    """A tree as (levels, merges, 2): the two operands of each merge, from the root down.

    A tuple is its last child merged into the tuple of those before. An operand is a row of the
    embedding, or ~k for the result of merge k on the level below.
    """
    levels = []
    merges: list[tuple[Tree, int]] = [((tree,), 1)]  # a tuple, and how many of its children count
    while merges:
        operands = []
        below: list[tuple[Tree, int]] = []
        for parent, count in merges:
            last = parent[count - 1]
            for part, size in ((parent, count - 1), (last, len(last))):
                if isinstance(part, str) or not size:
                    operands.append(rows.get(part, UNSEEN) if isinstance(part, str) else EMPTY)
                else:
                    operands.append(~len(below))
                    below.append((part, size))
        levels.append(operands)
        merges = below
    width = max(map(len, levels))
    padded = [level + [UNSEEN] * (width - len(level)) for level in levels]
    return np.array(padded).reshape(len(levels), -1, 2)


def leaves_of(trees: list[Tree]) -> set[str]:
    """The distinct leaves. Raises if anything is neither a string nor a tuple."""
    found = set()
    for at, tree in enumerate(trees):
        stack = [tree]
        while stack:
            part = stack.pop()
            if isinstance(part, str):
                found.add(str(part))
            elif isinstance(part, tuple):
                stack += part
            else:
                raise TypeError(
                    f"X[{at}] holds a {type(part).__name__}, but a tree is a string or a tuple of "
                    'trees, such as ("not", ("or", "p", "q")).\nConvert it with str or tuple.'
                )
    return found


class RecursiveNetwork(nn.Module):
    """One gated cell makes every merge, a level of all the batch's trees at a time."""

    def __init__(self, n_leaves: int, hidden: int, n_outputs: int, rng: Rng) -> None:
        self.embedding = nn.Embedding(FIRST_LEAF + n_leaves, hidden, UNSEEN, rng=rng)
        # Leaves start between -1 and 1, where the result of a merge lies.
        self.embedding.weight.data = np.tanh(self.embedding.weight.data)
        self.cell = nn.Linear(2 * hidden, 3 * hidden, rng)
        self.head = nn.Linear(hidden, n_outputs, rng)

    def merge(self, left: Tensor, right: Tensor) -> Tensor:
        """A blend of both operands and a new vector.

        The gates can let either operand through unchanged. So a leaf and a subtree of the same
        meaning learn the same vector, and trees deeper than those in training still work.
        """
        z, n = self.cell(np.concatenate([left, right], axis=1)), left.shape[1]
        renew, lean = nn.sigmoid(z[:, :n]), nn.sigmoid(z[:, n : 2 * n])
        return renew * np.tanh(z[:, 2 * n :]) + (1 - renew) * (lean * left + (1 - lean) * right)

    def forward(self, levels: Integers) -> Tensor:
        trees, depth, width, _ = levels.shape
        levels = levels.transpose(1, 3, 0, 2).reshape(depth, 2, trees * width)
        leaves = self.embedding(np.maximum(levels, 0))
        below = np.maximum(-1 - levels, 0) + np.arange(trees * width) // width * width
        h = self.merge(*leaves[-1])
        for level in reversed(range(depth - 1)):
            is_merge = levels[level, :, :, None] < 0
            h = self.merge(*np.where(is_merge, h[below[level]], leaves[level]))
        return self.head(h[::width])


class RecursiveClassifier(NetworkClassifier):
    """Classifies trees. A tree is a string, or a tuple of any number of trees in order.

    Each leaf has a learned vector of `hidden` numbers, and one cell folds a tuple's children into
    another such vector, so it reads trees deeper than it was trained on. A leaf that was not in
    the first data counts as a vector of zeros. `NetworkModel` lists the settings for training.

    Fitted: `leaves_`, the known leaves, sorted.
    """

    hidden: int = 16
    l2: float = 1e-4

    input_axes = ()

    def check_X(self, X: Table, learn: bool = False) -> list[Tree]:
        """X as a list of trees."""
        if not learn:
            self.require_fitted()
        trees = as_examples(X, "trees")
        leaves = leaves_of(trees)
        if learn:
            self.leaves_ = sorted(leaves)
        return trees

    def make_scaler(self) -> None:
        return None

    def prepare(self, X: list[Tree], update: bool) -> PaddedRows:
        rows = {leaf: row for row, leaf in enumerate(self.leaves_, FIRST_LEAF)}
        if update and (new := sorted(leaves_of(X).difference(rows))):
            warnings.warn(
                f"{len(new)} leaves, such as {new[0]!r}, were not in the first batch, so nothing "
                "is learned about them. Start with a batch that holds every leaf.",
                stacklevel=5,
            )
        return PaddedRows([as_levels(tree, rows) for tree in X])

    def build(self, shape: Shape, n_outputs: int, rng: Rng) -> nn.Module:
        require_count("hidden", self.hidden)
        return RecursiveNetwork(len(self.leaves_), self.hidden, n_outputs, rng)
