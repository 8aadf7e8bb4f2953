"""Derivatives of functions: grad, vjp, jvp, jacobian, hessian. They nest to any order."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Sequence, Sized
from typing import Any, Protocol, overload

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import to_array
from ..core.careful.edges import gradients
from ..core.graph import (
    Array,
    Function,
    Node,
    Operation,
    Settings,
    T,
    history,
    recording,
    serials,
    setting,
    variables_in_use,
)
from ..core.record import recorded
from ..core.sweep import apply_rules
from ..core.tensor import Tensor, as_tensors, is_tracked, node_of, values_of, wrap
from ..core.trees import Tree, leaves, rebuild

ARGUMENT = Operation(
    "argument", lambda x: x, [lambda g, out, x: g], elementwise=True, rearranges=True, built_in=True
)
_argument = recorded(ARGUMENT)


def _as_constants(node: Node) -> tuple[Tensor, list[Array]]:
    pairs = zip(node.inputs, node.parents, strict=True)
    return wrap(node.out), [wrap(x) if parent else x for x, parent in pairs]


def joined(parts: Sequence[Array]) -> Array:
    """Several results as one, end to end."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])


class Run:
    """One call of `f(x)`, recorded so that it can be differentiated with respect to `x`."""

    def __init__(self, f: Function, x: Tree) -> None:
        self.x, self.start = x, next(serials)
        variables = [self._variable(leaf) for leaf in leaves(x)]
        self.variables: list[Array] = list(map(node_of, variables))
        given = filter(None, map(node_of, leaves(x)))
        in_use = variables_in_use.get().union(self.variables, given)
        with setting(recording, True), setting(variables_in_use, in_use):
            self.output = f(rebuild(x, iter(variables)))
            self.parts = [self._output(leaf) for leaf in leaves(self.output)]
            flat = joined(self.parts)
        self.flat = values_of(flat)
        root = node_of(flat)
        self.order = history(root, self.start) if root and root.serial > self.start else []
        self.nested = root is not None and self._reaches_outside(root, self.order)
        if self.nested:
            self._refuse_second_route(root, in_use)
            reached = set(self.variables)  # leave out what the variables do not lead to
            for node in reversed(self.order):
                if not reached.isdisjoint(node.parents):
                    reached.add(node)
            self.order = [node for node in self.order if node in reached]

    @staticmethod
    def _variable(x: ArrayLike) -> Any:
        if is_tracked(x):
            return _argument(x)
        value = to_array(values_of(x))
        value = value if value.dtype.kind == "f" else value.astype(np.float64)
        value = value if isinstance(values_of(x), np.ndarray) else value[()]
        return wrap(value, Node(ARGUMENT, value))

    @staticmethod
    def _output(part: ArrayLike) -> Any:
        if part is None:
            raise TypeError("The function returned None. End it with, for example: return loss")
        return (
            wrap(values_of(part), node_of(part)) if isinstance(part, Tensor) else to_array(part)[()]
        )

    def _reaches_outside(self, root: Node, order: Sequence[Node]) -> bool:
        """Whether `root` depends on a tracked tensor other than this run's own variables."""
        return root.serial < self.start or any(
            (node.op is None and node.tensor() is not None)
            or any(parent and parent.serial < self.start for parent in node.parents)
            for node in order
        )

    def _refuse_second_route(self, root: Node | None, given: frozenset[Node]) -> None:
        used = {root}.union(*(node.parents for node in set(self.order) - set(self.variables)))
        if any(node.op is None for node in given & used):
            raise ValueError(
                "The function also reaches a parameter that it was given by another route, such "
                "as a Module or a closure, and the gradient would leave that use out.\n"
                "For a Module, call loss.backward() and read .grad. Otherwise use only the "
                "argument or, to hold the other use fixed, pass np.copy(w)."
            )

    def result(self, x: ArrayLike) -> Any:
        """`x` as the caller gets it: a plain array, unless an outer tensor leads to it."""
        node = node_of(x) if recording.get() else None
        if node and self._reaches_outside(node, history(node, self.start)):
            return np.copy(x)
        return np.copy(values_of(x), order="C")

    def value(self) -> Tree:
        parts = [
            self.result(part) if self.nested else np.copy(values_of(part)) for part in self.parts
        ]
        return rebuild(
            self.output, (p if p.ndim or isinstance(p, Tensor) else p[()] for p in parts)
        )

    def pull(self, seed: Array) -> list[Array]:
        """The gradient of each variable, as a tensor if it has to be differentiable in turn."""
        found, lift = {}, as_tensors if self.nested else _as_constants

        def on_tensors(node: Node, g: Array, wanted: Container[Node | None]) -> Any:
            return apply_rules(node, g, *lift(node), wanted)

        if self.order and recording.get() and (self.nested or is_tracked(seed)):
            found = gradients(self.order, seed, set(self.variables), on_tensors, lift)
        elif self.order:
            found = gradients(self.order, values_of(seed), set(self.variables))
        return [
            found[node] if node in found else np.zeros_like(node.out) for node in self.variables
        ]

    def pullback(self, g: Tree) -> Tree:
        seed = joined(_matching(self.output, self.parts, g, "output"))
        shares = self.pull(seed.astype(self.flat.dtype))
        if is_tracked(seed):
            return rebuild(self.x, (np.copy(s if is_tracked(s) else values_of(s)) for s in shares))
        return rebuild(self.x, map(self.result, shares))


def _leaves_like(tree: Tree, other: Tree) -> list[Array]:
    """The parts of `other` that stand where `tree` has its leaves."""
    if not isinstance(tree, dict | list | tuple):
        return [other]
    keys = tree.keys() if isinstance(tree, dict) else range(len(tree))
    size = len(other) if isinstance(other, Sized) else -1
    if keys != (other.keys() if isinstance(other, dict) else range(size)):
        raise ValueError(
            f"Expected the same structure, with entries {list(keys)}, but got {other!r}."
        )
    return [leaf for key in keys for leaf in _leaves_like(tree[key], other[key])]


def _matching(tree: Tree, parts: Sequence[Array], vector: Tree, what: str) -> list[Array]:
    """The leaves of `vector`, checked against the shapes of `tree`'s `parts`."""
    given = [v if isinstance(v, Tensor) else to_array(v) for v in _leaves_like(tree, vector)]
    for v, part in zip(given, parts, strict=True):
        if v.shape != part.shape:
            raise ValueError(f"The vector needs the {what}'s shape, {part.shape}, not {v.shape}.")
    return given


def _run_on(
    f: Function, argnums: int | Sequence[int], args: Sequence[Array], settings: Settings
) -> Run:
    """Run `f(*args, **settings)` as a function of the arguments that `argnums` picks."""
    numbers = leaves(argnums)
    in_range = all(-len(args) <= number < len(args) for number in numbers)
    if not in_range or len({number % len(args) for number in numbers}) < len(numbers):
        raise TypeError(
            f"argnums={argnums} must pick distinct ones of {len(args)} positional arguments."
        )

    def of_picked(picked: Tree) -> Any:
        filled = list(args)
        for number, value in zip(numbers, _leaves_like(argnums, picked), strict=True):
            filled[number] = value
        return f(*filled, **settings)

    return Run(of_picked, rebuild(argnums, (args[number] for number in numbers)))


def named_after(f: Function) -> Function:
    return functools.wraps(f, assigned=("__name__", "__doc__"), updated=())


class Gradient(Protocol):
    """To a type checker: the gradient is of the same kind as the first argument."""

    def __call__(self, x: T, /, *args: object, **settings: object) -> T: ...


class ValueAndGradient(Protocol):
    def __call__(self, x: T, /, *args: object, **settings: object) -> tuple[Array, T]: ...


@overload
def value_and_grad(f: Function) -> ValueAndGradient: ...
@overload
def value_and_grad(f: Function, argnums: int | Sequence[int]) -> Function: ...
def value_and_grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns `f`'s value, and its gradient with respect to `argnums`."""

    @named_after(f)
    def value_and_gradient(*args: object, **settings: object) -> Any:
        run = _run_on(f, argnums, args, settings)
        if run.flat.size != 1:
            raise ValueError(
                f"grad needs a single number, but your function returned shape {run.flat.shape}.\n"
                "Reduce it first, as in `return np.mean(errors)`, or use ag.jacobian."
            )
        shares = run.pull(np.ones(run.flat.shape, run.flat.dtype)[()])
        return run.value(), rebuild(run.x, map(run.result, shares))

    return value_and_gradient


@overload
def grad(f: Function) -> Gradient: ...
@overload
def grad(f: Function, argnums: int | Sequence[int]) -> Function: ...
def grad(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns the gradient of `f` with respect to the arguments `argnums`."""
    both = value_and_grad(f, argnums)
    return named_after(f)(lambda *args, **settings: both(*args, **settings)[1])


def vjp(f: Function, x: T) -> tuple[Tree, Callable[[Tree], T]]:
    """`f(x)`, and a function that multiplies a vector shaped like it by the Jacobian."""
    run = Run(f, x)
    return run.value(), run.pullback


def jvp(f: Function, x: T, v: T) -> tuple[Tree, Tree]:
    """`f(x)`, and its derivative in the direction `v`."""
    run = Run(f, x)
    direction = _matching(x, [node.out for node in run.variables], v, "input")
    # The pullback is linear, so its own pullback, taken at any point, is the Jacobian.
    point = [
        2 + np.cos(np.arange(p.size, dtype=run.flat.dtype)).reshape(p.shape) for p in run.parts
    ]
    transpose = Run(lambda g: run.pull(joined(g).astype(run.flat.dtype)), point)
    seed = joined(direction).astype(transpose.flat.dtype)
    transpose.nested = run.nested
    return run.value(), rebuild(run.output, map(run.result, transpose.pull(seed)))


def hvp(f: Function, x: T, v: T) -> T:
    """The Hessian of `f` at `x`, times `v`, for the price of a few gradients."""
    return Run(grad(f), x).pullback(v)


def jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns every partial derivative of `f`: output axes, then input axes."""

    @named_after(f)
    def all_partials(*args: object, **settings: object) -> Any:
        run = _run_on(f, argnums, args, settings)
        entries = np.arange(run.flat.size).reshape(run.flat.shape)
        rows = (
            run.pull((entries == entry).astype(run.flat.dtype)) for entry in range(entries.size)
        )
        blocks = []
        for part in run.parts:
            own = list(itertools.islice(rows, part.size))
            stacked = (
                np.stack([row[k] for row in own]).reshape(part.shape + node.out.shape)
                if own
                else np.zeros(part.shape + node.out.shape, node.out.dtype)
                for k, node in enumerate(run.variables)
            )
            blocks.append(rebuild(run.x, map(run.result, stacked)))
        return rebuild(run.output, iter(blocks))

    return all_partials


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that returns every second derivative of `f`."""
    return jacobian(grad(f, argnums), argnums)
