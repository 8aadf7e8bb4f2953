"""vmap: a function that is written for one example, applied to many."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.arrays import NUMBERS
from ..core.buffers import call_with_buffers
from ..core.graph import Array, Function, inspecting
from ..core.tensor import Tensor, values_of
from ..core.trees import Tree, branches, leaves, rebuild
from .batching.forms import moved
from .batching.passes import in_one_pass, stacked
from .derivatives import named_after
from .effects import Reach, dry_run_under_way


def vmap(f: Function, in_axes: Tree = 0, out_axes: Tree = 0) -> Function:
    """A function that gives what stacking a loop over `f` gives, in one batched pass.

    `in_axes` is the axis that the examples run along: an int, None for an argument that all of them
    share, or a tuple with one entry for each argument. `out_axes` is where that axis goes in the
    results. Arguments and results may be nested, and keywords reach `f` as they are.

        slopes = ag.vmap(ag.grad(loss), in_axes=(None, 0, 0))(w, X, y)

    If `f` has effects, draws random numbers or takes different branches, it runs as that loop.
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, but got {f!r}. Write ag.vmap(f)(x).")

    @named_after(f)
    def batched(*args: Tree, **settings: object) -> Tree:
        given = leaves(args)
        per_argument = tuple(in_axes) if isinstance(in_axes, list) else in_axes
        axes = _axes(per_argument, args, "in_axes", "")
        arrays = _examples_first(given, axes)

        def on_example(*rows: Array) -> Tree:
            supply = iter(rows)
            own = (
                x if axis is None else next(supply)
                for x, (axis, _) in zip(given, axes, strict=True)
            )
            return f(*rebuild(args, own), **settings)

        shared = [x for x, (axis, _) in zip(given, axes, strict=True) if axis is None]
        result = _stacked_results(on_example, arrays, (f, shared, settings))
        parts = zip(leaves(result), _axes(out_axes, result, "out_axes", "the result"), strict=True)
        return rebuild(result, (_placed(x, *place) for x, place in parts))

    return batched


def _stacked_results(f: Function, arrays: Sequence[Array], reached: object) -> Tree:
    size = len(arrays[0])
    if not size:
        if (result := in_one_pass(f, arrays)) is ...:
            raise ValueError("vmap got no examples, and needs one to find the result's shape.")
        return result
    # The first example runs by itself, as in the loop. If that changes nothing, then neither will
    # a pass that takes the same branches. Otherwise the loop goes on, and nothing happens twice.
    dry_run = dry_run_under_way.get()
    count_calls = dry_run.count_calls if dry_run else int
    start, first, middle = count_calls(), [x[0] for x in arrays], count_calls()
    reach = Reach(reached, first)
    results, stop = [f(*first)], count_calls()
    _require_numbers(results[0])
    if size > 1 and not inspecting.get() and not reach.has_changed():
        # A plain array could not take a value for each example, so buffers are tensors meanwhile.
        result = call_with_buffers(True, in_one_pass, f, arrays)
        if result is not ... and not reach.holds_other_objects():
            if dry_run:  # or the program would work out the first example twice
                dry_run.drop_calls(start, middle, stop)
            pairs = zip(leaves(result), leaves(results[0]), strict=True)
            return rebuild(result, (x if isinstance(y, Tensor) else values_of(x) for x, y in pairs))
        # A pass that stopped halfway may have changed something that `f` changes back at its end.
        reach.undo()
        if reach.has_changed():
            raise RuntimeError(
                "The function changes an array or a tensor and later restores it, and vmap had "
                "to stop in between.\nChange a .copy() instead, or write the loop out."
            )
    results += [f(*(x[k] for x in arrays)) for k in range(1, size)]
    for k, other in enumerate(results):
        if _outline(other) != _outline(results[0]):
            raise ValueError(
                f"vmap cannot stack the results: example 0 gave shape {_outline(results[0])}, and "
                f"example {k} gave {_outline(other)}.\n"
                "Give all one shape, as np.where(mask, x, 0) does in place of x[mask]."
            )
    return stacked(results)


def _outline(result: Tree) -> Tree:
    return rebuild(result, (None if x is None else np.shape(x) for x in leaves(result)))


def _require_numbers(result: Tree) -> None:
    for x in leaves(result):
        if not (x is None or isinstance(x, (Tensor, np.ndarray, np.generic, *NUMBERS))):
            raise TypeError(
                f"vmap stacks arrays and numbers, but the function returned a {type(x).__name__}.\n"
                "Return arrays, or lists, tuples and dicts of them."
            )


def _axes(axes: Tree, tree: Tree, what: str, path: str) -> list[tuple[int | None, str]]:
    """For each leaf of `tree`, its entry in `axes` and its name for people."""
    is_nested = isinstance(axes, dict | list | tuple)
    if not is_nested and not (axes is None or isinstance(axes, int | np.integer)):
        raise TypeError(f"{what} must hold whole numbers or None, not {axes!r}.")
    keys = [key for key, _ in branches(tree)] if isinstance(tree, dict | list | tuple) else None
    if is_nested and (keys is None or set(keys) != {key for key, _ in branches(axes)}):
        found = "one array" if keys is None else f"the entries {keys}"
        raise ValueError(
            f"{what} has {axes!r} for {path}, which has {found}. Give one axis, or one for each."
            if path
            else f"{what} has {len(axes)} entries, for {len(tree)} positional arguments."
        )
    if keys is None:
        return [(None if tree is None else axes, path)]
    return [
        entry
        for key in keys
        for entry in _axes(
            axes[key] if is_nested else axes,
            tree[key],
            what,
            f"{path}[{key!r}]" if path else f"argument {key}",
        )
    ]


def _examples_first(given: Sequence[Array], axes: Sequence[tuple[int | None, str]]) -> list[Array]:
    arrays: dict[str, Array] = {}
    for x, (axis, name) in zip(given, axes, strict=True):
        if axis is None:
            continue
        if hasattr(x, "__array__") and not isinstance(x, Tensor | np.ndarray):
            x = np.asarray(x)
        if not -getattr(x, "ndim", 0) <= axis < getattr(x, "ndim", 0):
            kind = f"has shape {x.shape}" if hasattr(x, "shape") else f"is a {type(x).__name__}"
            raise ValueError(
                f"in_axes asks for axis {axis} of {name}, which {kind}.\nFor what all examples "
                "share, put None in in_axes. A list is a structure: pass np.array(rows) for data."
            )
        arrays[name] = moved(x, [axis % x.ndim], [0])
        first = next(iter(arrays))
        if len(arrays[name]) != len(arrays[first]):
            raise ValueError(
                f"vmap got {len(arrays[first])} examples in {first}, but {len(arrays[name])} in "
                f"{name}.\nFor what all examples share, put None in in_axes."
            )
    if not arrays:
        raise ValueError("vmap has nothing to map: give in_axes an axis for a positional argument.")
    return list(arrays.values())


def _placed(rows: Array, axis: int | None, name: str) -> Array:
    """A result in memory of its own, with the examples along `axis`."""
    if rows is None:
        return None
    if axis is None or not -rows.ndim <= axis < rows.ndim:
        raise ValueError(
            f"out_axes asks for axis {axis} of {name}, which has shape {rows.shape} with the "
            f"examples first.\nGive an axis from 0 to {rows.ndim - 1}."
        )
    return moved(rows, [0], [axis % rows.ndim]).copy()
