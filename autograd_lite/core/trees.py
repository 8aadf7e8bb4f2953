"""Nested lists, tuples and dicts of arrays."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import is_dataclass
from typing import Any, TypeAlias

import numpy as np

from .graph import Array

Tree: TypeAlias = Any  # a leaf, or a list, tuple or dict of trees
_BY_VALUE = (int, float, complex, str, np.generic, np.dtype)


def branches(tree: Tree) -> Iterator[tuple[object, Tree]]:
    """What a list, tuple or dict holds directly, each after its index or key."""
    return iter(tree.items()) if isinstance(tree, dict) else enumerate(tree)


def leaves(tree: Tree) -> list[Array]:
    """Everything in `tree` that is not a list, tuple or dict, in order."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(change: Callable[[Array], object], tree: Tree) -> Tree:
    """A tree shaped like `tree`, with `change` applied to each leaf."""
    if isinstance(tree, dict):
        return {key: mapped(change, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))([mapped(change, branch) for branch in tree])
    return change(tree)


def rebuild(tree: Tree, new: Iterator[object]) -> Tree:
    """A tree shaped like `tree`, with its leaves taken from `new`."""
    return mapped(lambda _: next(new), tree)


def refuse_dataclass(x: object) -> None:
    """For a leaf that has to be an array or a number."""
    if is_dataclass(type(x)):
        name = type(x).__name__
        raise TypeError(
            f"{name} is a dataclass, but arrays may be nested only in lists, tuples and dicts.\n"
            f"Use a dict, or a named tuple: class {name}(typing.NamedTuple), with no @dataclass."
        )


def key_of(tree: Tree) -> Hashable:
    """Equal for trees of settings that mean the same. An array is equal only to itself."""
    kind = type(tree)
    if kind is dict:
        return tuple([(name, key_of(x)) for name, x in tree.items()])
    if kind is tuple or kind is list or kind is slice:
        return kind, *map(key_of, (tree.start, tree.stop, tree.step) if kind is slice else tree)
    # The text tells 1 from 1.0 and True, and 0.0 from -0.0.
    return repr(tree) if issubclass(kind, _BY_VALUE) else id(tree)
