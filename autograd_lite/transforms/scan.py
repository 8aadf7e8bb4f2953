"""`scan`: a loop over the rows of some arrays, which the compiler need not trace turn by turn."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..core.arrays import NUMBERS
from ..core.graph import Array, Shape
from ..core.standin import is_plain
from ..core.tensor import Tensor, is_parameter, is_tracked, node_of, values_of, wrap
from ..core.trees import Tree, branches, leaves, mapped, rebuild, refuse_dataclass
from .derivatives import leaves_like
from .scanning.rolled import roll
from .scanning.turns import Kind, Unroll, tracer

Step = Callable[[Tree, Tree], tuple[Tree, Tree]]
ROLL_FROM = 3  # turns


def scan(step: Step, state: Tree, xs: Tree = None, length: int | None = None) -> tuple[Tree, Tree]:
    """Call `state, y = step(state, x)` on each row `x` of `xs`. Returns the last state and the
    `y`s, stacked. Without `xs`, it takes `length` turns, and `x` is None.

    All three may be nested in tuples, lists and dicts, and `y` may be None. Under `ag.compile`
    the step is traced once, whatever the length.

        total, running_totals = ag.scan(lambda total, x: (total + x, total + x), 0.0, x)
    """
    if not callable(step):
        raise TypeError(f"scan's `step` must be a function of (state, x), but got {step!r}.")
    mapped(refuse_dataclass, (state, xs))  # the arrays in one would not be copied
    xs = mapped(lambda x: x if x is None or _is_array(x) else np.asarray(x), xs)
    turns, columns = _length(xs, length), leaves(xs)
    state, loops = _apart(state, []), tracer.get()
    shapes, y_shapes, ys, rest = _shapes(state), None, [], list[Tree]()
    is_nested = columns[0] is not xs if columns else True
    for turn in range(turns):
        if loops and turn == loops.first_rolled(step) and turns - turn >= ROLL_FROM:
            later = rebuild(xs, iter([x if x is None or not turn else x[turn:] for x in columns]))
            with loops.watching(step, state):
                state, *rest = _rolled(step, state, later, turns - turn)
            break
        row, given = [x if x is None else x[turn] for x in columns], leaves(state)
        state, y = _turn(step, state, rebuild(xs, iter(row)) if is_nested else row[0], shapes)
        if turn and _shapes(y) != y_shapes:
            raise ValueError(_difference("y", y_shapes, _shapes(y)))
        state, y_shapes = _apart(state, given), y_shapes if turn else _shapes(y)
        ys.append(mapped(_snapshot, y))
    mapped(refuse_dataclass, (state, ys[:1]))
    if not ys:
        return state, rest[0] if rest else np.zeros(0)
    stacked = zip(*(leaves_like(ys[0], y) for y in ys), strict=True)
    parts = [None if x[0] is None else np.stack(x) for x in stacked]
    if rest:
        pairs = zip(parts, leaves_like(ys[0], rest[0]), strict=True)
        parts = [None if x is None is y else np.concatenate([x, y]) for x, y in pairs]
    return state, rebuild(ys[0], iter(parts))


def _apart(state: Tree, given: list[Array]) -> Tree:
    """The step may write to its state. So each part gets memory of its own, unless it is one of
    those that the step was `given`. It could be the caller's, a row of `xs`, or there twice."""
    spare = set(map(id, given))

    def own(x: Array) -> Array:
        if id(x) in spare:
            spare.remove(id(x))
            return x
        if is_tracked(x) and not is_parameter(x) and values_of(x).flags.c_contiguous:
            return _snapshot(x)  # as good as a copy, and backward has no more to do
        return x.copy() if _is_array(x) else x

    return mapped(own, state)


def _turn(step: Step, state: Tree, x: Tree, shapes: Tree) -> tuple[Tree, Tree]:
    result = step(state, x)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            "scan's `step` must return a pair, (state, y). To keep nothing from each turn, "
            "end it with: return state, None"
        )
    if _shapes(result[0]) != shapes:
        raise ValueError(_difference("state", shapes, _shapes(result[0])))
    return result[0], result[1]


def _rolled(step: Step, state: Tree, xs: Tree, turns: int) -> tuple[Tree, Tree]:
    """The same, with `roll`, which takes flat lists of numbers and arrays."""
    shapes, latest = _shapes(state), list[Tree]()

    def flat_step(states: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
        # The loop holds an array with no axes as a number, which would take no writes.
        starts = zip(states, _numeric(state), strict=True)
        states = [x[...].copy() if is_plain(values_of(y)) and not y.ndim else x for x, y in starts]
        latest[:] = new, y = _turn(step, _filled(state, states), _filled(xs, rows), shapes)
        pairs = list(zip(leaves(state), leaves_like(state, new), strict=True))
        if not all(old is x or _computes_like(old, x) for old, x in pairs):
            raise Unroll
        if not all(x is None or _is_numeric(x) for x in leaves(y)):
            raise Unroll
        return [x for _, x in pairs if _is_numeric(x)], _numeric(y)

    states, ys = roll(flat_step, _numeric(state), _numeric(xs), turns)
    new, y = latest
    return rebuild(new, iter(leaves_like(new, _filled(state, states)))), _filled(y, ys)


def _computes_like(old: Array, new: Array) -> bool:
    """Whether one trace serves for a turn that gets this part of the state, and for the next."""
    kinds = [
        (np.dtype(Kind.of(x).dtype), is_plain(values_of(x))) for x in (old, new) if _is_numeric(x)
    ]
    return len(kinds) == 2 and kinds[0] == kinds[1]


def _is_array(x: object) -> bool:
    return isinstance(x, (np.ndarray, Tensor))


def _is_numeric(x: Array) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype.kind in "fiubc"
    return isinstance(x, (Tensor, *NUMBERS)) and type(x) is not bool


def _numeric(tree: Tree) -> list[Array]:
    return list(filter(_is_numeric, leaves(tree)))


def _filled(tree: Tree, values: Sequence[Array]) -> Tree:
    """`tree`, with these in place of its numbers and arrays."""
    take = iter(values).__next__
    return mapped(lambda x: take() if _is_numeric(x) else x, tree)


def _snapshot(x: Array) -> Array:
    """`x` as it is now, whatever is written to it later."""
    if isinstance(x, Tensor):
        return wrap(values_of(x), node_of(x))
    return x.copy("K") if isinstance(x, np.ndarray) else x


def _length(xs: Tree, length: int | None) -> int:
    lengths = {}
    for name, shape in _named(_shapes(xs), "xs"):
        if shape == ():
            raise ValueError(
                f"scan's `{name}` has no rows. A list counts as several arrays that are scanned "
                "side by side. To scan along it, pass np.array(xs), or np.stack(xs) for tensors."
            )
        if shape is not None:
            lengths[f"`{name}` has {shape[0]} rows"] = shape[0]
    if length is not None:
        if not isinstance(length, int | np.integer) or length < 0:
            raise ValueError(f"scan's `length` must be a whole number from 0 up, not {length!r}.")
        length = operator.index(length)
        lengths[f"`length` is {length}"] = length
    if not lengths:
        raise ValueError("scan needs `xs` or `length`, as in ag.scan(step, state, length=100).")
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"scan takes one row of each array at a turn, but {' and '.join(lengths)}.\n"
            "Slice them to one length, and let `step` close over those that it needs whole."
        )
    return lengths.popitem()[1]


def _shapes(tree: Tree) -> Tree:
    """The shapes, in dicts and lists."""
    if isinstance(tree, tuple | list):
        return [_shapes(x) for x in tree]
    if isinstance(tree, dict):
        return {key: _shapes(x) for key, x in tree.items()}
    return None if tree is None else getattr(tree, "shape", ())


def _named(shapes: Tree, name: str) -> Iterator[tuple[str, Shape | None]]:
    if isinstance(shapes, list | dict):
        for key, branch in branches(shapes):
            yield from _named(branch, f"{name}[{key!r}]")
    else:
        yield name, shapes


def _difference(name: str, before: Tree, after: Tree) -> str:
    old, new = dict(_named(before, name)), dict(_named(after, name))
    changed = [key for key in old if key in new and old[key] != new[key]]
    if old.keys() != new.keys() or not changed:
        return (
            f"scan's `{name}` must keep its structure, but `step` turned {', '.join(old)} "
            f"into {', '.join(new)}.\nReturn the same parts at every turn."
        )
    first, then = old[changed[0]], new[changed[0]]
    fix = f"Start it as np.zeros({then}), or write" if name == "state" and then else "Write"
    return (
        f"scan's `{changed[0]}` must keep its shape, but `step` changed it from {first} to {then}."
        f"\n{fix} a `for` loop, in which shapes may change."
    )
