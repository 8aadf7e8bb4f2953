"""Derivatives of functions: grad, vjp and hvp. They nest to any order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator, Sequence, Sized
from typing import Any, Protocol, overload

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import to_array
from ..core.buffers import call_with_buffers
from ..core.careful.edges import gradients
from ..core.complexes import NEEDS_REAL_LOSS, is_complex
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
from ..core.sweep import apply_rules, sweep
from ..core.tensor import Tensor, as_tensors, is_parameter, is_tracked, node_of, values_of, wrap
from ..core.trees import Tree, leaves, mapped, rebuild, refuse_dataclass

ARGUMENT = Operation(
    "argument", lambda x: x, [lambda g, out, x: g], elementwise=True, rearranges=True, built_in=True
)
_argument = recorded(ARGUMENT)


def as_constants(node: Node) -> tuple[Tensor, list[Array]]:
    pairs = zip(node.inputs, node.parents, strict=True)
    return wrap(node.out), [wrap(x) if parent else x for x, parent in pairs]


def joined(parts: Sequence[Array]) -> Array:
    """Several results as one, end to end."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])


def _is_module(x: object) -> bool:
    return hasattr(type(x), "with_parameters")


def _parameters_of(x: Array) -> Tree:
    return x.named_parameters(frozen=False) if _is_module(x) else x


def _parameters_of_modules(x: Tree) -> set[Node | None]:
    own = leaves(
        [module.named_parameters(frozen=False) for module in leaves(x) if _is_module(module)]
    )
    return {node_of(tensor) for tensor in own if is_parameter(tensor)} - variables_in_use.get()


def _with_variables(x: Array, supply: Iterator[Tensor]) -> Array:
    if not _is_module(x):
        return next(supply)
    return x.with_parameters(rebuild(x.named_parameters(frozen=False), supply))


class Run:
    """One call of `f(x)`, recorded so that it can be differentiated with respect to `x`."""

    def __init__(self, f: Function, x: Tree) -> None:
        self.x, self.start = mapped(_parameters_of, x), next(serials)
        # A module's derivative is plain arrays, as `.grad` is, unless it is nested in another.
        held = _parameters_of_modules(x)
        variables = [self._variable(leaf, node_of(leaf) not in held) for leaf in leaves(self.x)]
        self.variables: list[Array] = list(map(node_of, variables))
        given = filter(None, map(node_of, leaves(self.x)))
        in_use = variables_in_use.get().union(self.variables, given)
        with setting(recording, True), setting(variables_in_use, in_use):
            supply = iter(variables)
            argument = mapped(lambda leaf: _with_variables(leaf, supply), x)
            self.output = call_with_buffers(True, f, argument)
            self.parts = [self._output(leaf) for leaf in leaves(self.output)]
            flat = joined(self.parts)
        self.flat, self.results = values_of(flat), list(map(node_of, self.parts))
        root = node_of(flat)
        self.order = history(root, self.start) if root and root.serial > self.start else []
        self.nested = root is not None and self._reaches_outside(root, self.order)
        if self.nested:
            self._refuse_second_route(root, in_use)
            for node, parent in zip(self.variables, map(node_of, leaves(self.x)), strict=True):
                if parent in held:
                    node.inputs, node.parents = [node.out], [parent]
            reached = set(self.variables)  # leave out what the variables do not lead to
            for node in reversed(self.order):
                if not reached.isdisjoint(node.parents):
                    reached.add(node)
            self.order = [node for node in self.order if node in reached]

    @staticmethod
    def _variable(x: ArrayLike, keeps_history: bool) -> Any:
        if keeps_history and is_tracked(x):
            return _argument(x)
        value = to_array(values_of(x))
        value = value if value.dtype.kind in "fc" else value.astype(np.float64)
        value = value if isinstance(values_of(x), np.ndarray) else value[()]
        return wrap(value, Node(ARGUMENT, value))

    @staticmethod
    def _output(part: ArrayLike) -> Any:
        if part is None:
            raise TypeError("The function returned None. End it with, for example: return loss")
        return _as_it_is_now(part) if isinstance(part, Tensor) else to_array(part)[()]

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
                "Use only the argument, which may be the Module itself. To hold the other use "
                "fixed, pass np.copy(w)."
            )

    def result(self, x: ArrayLike) -> Any:
        """`x` as the caller gets it: a plain array, unless an outer tensor leads to it."""
        node = node_of(x) if recording.get() else None
        if node and self._reaches_outside(node, history(node, self.start)):
            return np.copy(x)
        return np.copy(values_of(x), order="C")

    def value(self) -> Tree:
        return rebuild(self.output, (self.handed_back(x, self.nested) for x in self.parts))

    def handed_back(self, part: Array, may_be_tracked: bool = True) -> Array:
        """A value that `f` computed, as the caller gets it."""
        part = self.result(part) if may_be_tracked else np.copy(values_of(part))
        return part if part.ndim or isinstance(part, Tensor) else part[()]

    def lift_for(self, *seeds: Array) -> Function | None:
        """How to see a node's arrays as tensors, if a derivative has to be differentiable too."""
        if not recording.get() or not (self.nested or any(map(is_tracked, seeds))):
            return None
        return as_tensors if self.nested else as_constants

    def pull(self, seed: Array, careful: bool = True) -> list[Array]:
        """The gradient of each variable, as a tensor if it has to be differentiable in turn."""
        found, keep, lift = {}, set(self.variables), self.lift_for(seed)

        def on_tensors(node: Node, g: Array, wanted: Container[Node | None]) -> Any:
            out, inputs = lift(node)  # type: ignore[misc]
            return apply_rules(node, g, out, inputs, wanted)

        if self.order and lift is None:
            found = (gradients if careful else sweep)(self.order, values_of(seed), keep)
        elif self.order and careful:
            found = gradients(self.order, seed, keep, on_tensors, lift)  # type: ignore[arg-type]
        elif self.order:
            found = sweep(self.order, seed, keep, on_tensors)
        return [
            found[node] if node in found else np.zeros_like(node.out) for node in self.variables
        ]

    def pullback(self, g: Tree) -> Tree:
        seed = joined(matching(self.output, self.parts, g, "output"))
        shares = self.pull(seed.astype(self.flat.dtype))
        if is_tracked(seed):
            return rebuild(self.x, (np.copy(s if is_tracked(s) else values_of(s)) for s in shares))
        return rebuild(self.x, map(self.result, shares))


def leaves_like(tree: Tree, other: Tree) -> list[Array]:
    """The parts of `other` that stand where `tree` has its leaves."""
    if not isinstance(tree, dict | list | tuple):
        return [other]
    keys = tree.keys() if isinstance(tree, dict) else range(len(tree))
    size = len(other) if isinstance(other, Sized) else -1
    if keys != (other.keys() if isinstance(other, dict) else range(size)):
        raise ValueError(
            f"Expected the same structure, with entries {list(keys)}, but got {other!r}."
        )
    return [leaf for key in keys for leaf in leaves_like(tree[key], other[key])]


def matching(tree: Tree, parts: Sequence[Array], vector: Tree, what: str) -> list[Array]:
    """The leaves of `vector`, checked against the shapes of `tree`'s `parts`."""
    given = [v if isinstance(v, Tensor) else to_array(v) for v in leaves_like(tree, vector)]
    for v, part in zip(given, parts, strict=True):
        if v.shape != part.shape:
            raise ValueError(f"The vector needs the {what}'s shape, {part.shape}, not {v.shape}.")
        if is_complex(v) and not is_complex(part):
            raise TypeError(f"The vector is complex, but the {what} is real. Pass v.real.")
    return given


def run_on(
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
        for number, value in zip(numbers, leaves_like(argnums, picked), strict=True):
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
def value_and_grad(
    f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function: ...
def value_and_grad(
    f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """A function that returns `f`'s value, and its gradient with respect to `argnums`.

    With `has_aux`, `f` returns `(loss, aux)`, and this gives `((loss, aux), gradient)`.
    """

    @named_after(f)
    def value_and_gradient(*args: object, **settings: object) -> Any:
        extras: list[Tree] = []

        def loss(*args: object, **settings: object) -> Array:
            pair = f(*args, **settings)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError("With has_aux=True, end the function with: return loss, aux")
            mapped(refuse_dataclass, pair[1])  # the tensors in one would come back still tracked
            extras.append(mapped(_as_it_is_now, pair[1]))
            return pair[0]

        run = run_on(loss if has_aux else f, argnums, args, settings)
        if run.flat.size != 1:
            raise ValueError(
                f"grad needs a single number, but your function returned shape {run.flat.shape}.\n"
                "Reduce it first, as in `return np.mean(errors)`, or use ag.jacobian."
                + " To return (loss, aux), pass has_aux=True."
                * isinstance(run.output, tuple)
            )
        if run.flat.dtype.kind == "c":
            raise TypeError(f"grad {NEEDS_REAL_LOSS}")
        shares = run.pull(np.ones(run.flat.shape, run.flat.dtype)[()])
        value, gradient = run.value(), rebuild(run.x, map(run.result, shares))
        if has_aux:
            value = (
                value,
                mapped(lambda x: run.handed_back(x) if isinstance(x, Tensor) else x, *extras),
            )
        return value, gradient

    return value_and_gradient


def _as_it_is_now(x: object) -> object:
    return wrap(values_of(x), node_of(x)) if isinstance(x, Tensor) else x


@overload
def grad(f: Function) -> Gradient: ...
@overload
def grad(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function: ...
def grad(f: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `f` with respect to the arguments `argnums`.

    With `has_aux`, `f` returns `(loss, aux)`, and this gives `(gradient, aux)`.
    """
    both = value_and_grad(f, argnums, has_aux)

    @named_after(f)
    def gradient(*args: object, **settings: object) -> Tree:
        value, slopes = both(*args, **settings)
        return (slopes, value[1]) if has_aux else slopes

    return gradient


def vjp(f: Function, x: T) -> tuple[Tree, Callable[[Tree], T]]:
    """`f(x)`, and a function that multiplies a vector shaped like it by the Jacobian."""
    run = Run(f, x)
    return run.value(), run.pullback


def hvp(f: Function, x: T, v: T) -> T:
    """The Hessian of `f` at `x`, times `v`, for the price of a few gradients."""
    return Run(grad(f), x).pullback(v)
