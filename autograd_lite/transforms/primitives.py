"""Operations that users define."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.arrays import NUMBERS, to_array
from ..core.buffers import call_with_buffers
from ..core.careful.sums import widened
from ..core.complexes import conjugating, is_complex
from ..core.graph import Array, Function, Operation
from ..core.lists import stacked
from ..core.mutation.snapshots import read_only
from ..core.record import recorded
from ..core.tensor import Tensor, is_tracked, values_of
from ..core.trees import leaves, mapped
from ..ops.outputs import packed


def primitive(
    *rules: Function | None, joint: Function | None = None, takes_complex: bool = False
) -> Callable[[Function], Function]:
    """Make a NumPy function differentiable by giving its derivative.

    Give one `rule(g, out, *arrays, **settings)` for each array argument (None for one that has
    no derivative), or one `joint` rule that returns all the gradients. Arrays are positional and
    settings go by keyword. If the function returns a tuple, `g` and `out` are tuples.
    With `takes_complex`, values may be complex, and gradients are then ∂L/∂x + i ∂L/∂y.

        @ag.primitive(lambda g, out, x: g * (1 - np.exp(-out)))
        def softplus(x):
            return np.logaddexp(0, x)
    """
    if bool(rules) == (joint is not None):
        raise TypeError("Give primitive one rule for each array argument, or joint=rule; not both.")
    return lambda forward: _define(forward, rules, joint, takes_complex)


def _define(
    forward: Function,
    rules: Sequence[Function | None],
    joint: Function | None,
    takes_complex: bool = False,
) -> Function:
    name = getattr(forward, "__name__", "primitive")

    def protected(*inputs: Array, **settings: object) -> Any:
        result = call_with_buffers(False, forward, *map(read_only, inputs), **settings)
        parts = result if isinstance(result, tuple) else [result]
        if result is None or any(map(is_tracked, parts)):
            raise TypeError(
                f"`{name}` must return arrays made from its positional arguments. "
                "Pass each tracked tensor that it uses as one of them, and give it a rule."
            )
        arrays = [to_array(values_of(part))[()] for part in parts]
        if not takes_complex and any(map(is_complex, (*inputs, *arrays))):
            raise TypeError(
                f"`{name}` takes or gives complex values, for which a real rule is seldom right.\n"
                "Write it as g * np.conj(slope), and pass takes_complex=True to ag.primitive."
            )
        return getattr(result, "_make", tuple)(arrays) if parts is result else arrays[0]

    checked = [_checked(name, rule, several=False) for rule in rules]
    run: Any = packed(name, protected, checked, joint and _checked(name, joint, several=True))

    @functools.wraps(forward)
    def call(*args: object, **settings: object) -> Any:
        args = tuple(map(stacked, args))
        for position, arg in enumerate(args):
            if not joint and is_tracked(arg) and not (position < len(rules) and rules[position]):
                raise TypeError(
                    f"`{name}` has no rule for argument {position}, which is tracked.\n"
                    "Add one to @ag.primitive(...), or pass x.detach()."
                )
            if not _is_array(arg):
                raise TypeError(f"Argument {position} of `{name}` is no array: pass it by keyword.")
        if any(isinstance(value, Tensor) for value in settings.values()):
            raise TypeError(f"Pass tensors to `{name}` by position: keywords are for settings.")
        return run(*args, **settings)

    call.operation, call.definition = run.operation, (_define, forward, rules, joint, takes_complex)  # type: ignore[attr-defined]
    return call


def _is_array(arg: object) -> bool:
    return isinstance(arg, (list, *NUMBERS)) or hasattr(arg, "__array__")


def _checked(name: str, rule: Any, several: bool) -> Function:
    """A user's rule, kept from writing to the graph's arrays, with its results checked."""

    def run(g: Array, out: Array, *inputs: Array, **settings: object) -> list[Any]:
        given = mapped(np.copy, g), mapped(read_only, out), *map(read_only, inputs)
        on_tensors = any(isinstance(x, Tensor) for x in leaves(given))  # it is being differentiated
        result = call_with_buffers(on_tensors, rule, *given, **settings)
        shares = result if several and isinstance(result, tuple | list) else [result]
        if result is None or (several and len(shares) != len(inputs)):
            raise TypeError(f"The rule of `{name}` must return a gradient for each of its inputs.")
        return [s if s is None or isinstance(s, Tensor) else widened(to_array(s)) for s in shares]

    def refuse(*args: object, **settings: object) -> None:
        raise TypeError(
            f"The rule of `{name}` runs only on plain arrays, so it has no derivative of its own.\n"
            "For second derivatives and jvp, write the rule with np.* calls that take tensors."
        )

    def sealed(share: Array) -> Function:
        return recorded(Operation(name, lambda *_: values_of(share), joint=refuse, sealed=True))

    def checked(g: Array, out: Array, *inputs: Array, **settings: object) -> Any:
        tensors = [x for x in leaves((g, out, inputs)) if isinstance(x, Tensor)]
        try:
            shares = run(g, out, *inputs, **settings)
            shares = shares if tensors else list(map(values_of, shares))
        except Exception:
            if not tensors:
                raise
            # The first derivative stands; only differentiating it again is an error.
            shares = [
                share if share is None else sealed(share)(*tensors)
                for share in run(*mapped(values_of, (g, out, *inputs)), **settings)
            ]
        return shares if several else shares[0]

    return conjugating(checked)
