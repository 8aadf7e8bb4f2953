"""A user's primitive in a dry run. It is traced if it can be, and otherwise simply called."""

import functools
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from ...core.graph import Array, Function
from ...core.mutation.snapshots import read_only
from ...core.tensor import Tensor
from ...core.trees import leaves, mapped
from ...transforms.batching.batched import Batched
from ..program import EXPECT
from .guards import Place
from .outside import Outside
from .placeholders import Redirect
from .refusals import Untraceable


def copy_primitive(outside: Outside, primitive: FunctionType, place: Place) -> Redirect:
    mirror, calls = outside.mirror, outside.trace.program.calls
    define, forward, rules, joint = vars(primitive)["definition"]
    branches: list[object] = []  # each way that its code has taken, in this dry run

    def copy_of(real: Any, role: str) -> Function | None:
        at = Place(None, f"{place.path}.{role}")
        as_it_is = _on_own_arrays(real, role != "forward", role == "joint")

        def run(*args: Array, **settings: object) -> object:
            is_opaque, given = id(primitive) in mirror.lessons, leaves(args)
            if any(isinstance(x, Tensor) for x in given):
                return mirror(real, at)(*args, **settings)  # a rule that is being differentiated
            if not is_opaque and Batched in map(type, given):
                return mirror(real, at)(*args, **settings)
            if is_opaque:
                return outside.call(primitive.__name__, as_it_is, args, settings, is_pure=False)
            start = len(calls)
            try:
                result = mirror(real, at)(*args, **settings)
                ways = [call.args[1] for call in calls[start:] if call.function is EXPECT]
                branches.append(ways)
                # A solver's loop would need a trace for each number of turns.
                if ways and mirror.has_changed(Place("", f"{at.path} {len(branches)}"), ways):
                    mirror.trace.refuse(f"{primitive.__name__} branches on values")
            except (Untraceable, Exception):
                if not mirror.has_learned:
                    mirror.learn(primitive)
                raise
            return result

        return real and functools.wraps(real, updated=())(run)

    copies = [copy_of(rule, f"rule{k}") for k, rule in enumerate(rules)]
    defined = define(copy_of(forward, "forward"), copies, copy_of(joint, "joint"))
    return Redirect(mirror.trace, primitive, defined)


def _on_own_arrays(real: Function, is_rule: bool, is_joint: bool) -> Function:
    """`real`, sharing no memory with the program: either side may keep an array and reuse it."""

    def own(x: Array) -> Array:
        return x.copy("K") if isinstance(x, np.ndarray) else x

    def call(*args: Array, **settings: object) -> object:
        copies: Sequence[Array] = mapped(own, args)
        result = real(
            *copies[:is_rule], *mapped(read_only, copies[is_rule:]), **mapped(own, settings)
        )
        is_several = (
            isinstance(result, tuple | list)
            if is_joint
            else isinstance(result, tuple) and not is_rule
        )
        parts = [x if x is None else np.array(x) for x in (result if is_several else [result])]
        return getattr(result, "_make", tuple)(parts) if is_several else parts[0]

    return call
