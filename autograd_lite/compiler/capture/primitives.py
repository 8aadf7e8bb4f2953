"""A user's primitive in a dry run. It is traced if it can be, and otherwise simply called."""

import functools
import itertools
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
    define, forward, rules, joint, takes_complex = vars(primitive)["definition"]
    count = itertools.count()  # of the calls in this dry run

    def copy_of(real: Any, role: str) -> Function | None:
        at = Place(None, f"{place.path}.{role}")
        as_it_is = real and _on_own_arrays(real, role)

        def run(*args: Array, **settings: object) -> object:
            is_untraceable, given = id(primitive) in mirror.unusual, leaves(args)
            is_differentiated = any(isinstance(x, Tensor) for x in given)  # as hessian does a rule
            if is_untraceable and not is_differentiated:
                return outside.call_primitive(primitive.__name__, as_it_is, args, settings)
            if is_differentiated or Batched in map(type, given):
                return mirror(real, at)(*args, **settings)
            start = len(calls)
            try:
                result = mirror(real, at)(*args, **settings)
                ways = [call.args[1] for call in calls[start:] if call.function is EXPECT]
                # A solver's loop would need a trace for each number of turns.
                if ways and mirror.has_changed(Place("", f"{at.path} {next(count)}"), ways):
                    mirror.trace.refuse(f"{primitive.__name__} branches on values")
            except (Untraceable, Exception):
                if not mirror.must_start_again:
                    mirror.start_again(primitive)
                raise
            return result

        return real and functools.wraps(real, updated=())(run)

    copies = [copy_of(rule, f"rule{k}") for k, rule in enumerate(rules)]
    defined = define(copy_of(forward, "forward"), copies, copy_of(joint, "joint"), takes_complex)
    return Redirect(mirror.trace, primitive, defined)


def _on_own_arrays(real: Function, role: str) -> Function:
    """`real`, sharing no memory with the program: either side may keep an array and reuse it."""
    writable = role != "forward"  # a rule may write to its first argument, the gradient
    several = {"forward": (tuple,), "joint": (tuple, list)}.get(role, ())

    def own(x: Array) -> Array:
        return x.copy("K") if isinstance(x, np.ndarray) else x

    @functools.wraps(real, updated=())
    def call(*args: Array, **settings: object) -> object:
        args, settings = mapped(own, (args, settings))
        result = real(*args[:writable], *mapped(read_only, args[writable:]), **settings)
        if not isinstance(result, several):
            return result if result is None else np.array(result)
        return getattr(result, "_make", tuple)(x if x is None else np.array(x) for x in result)

    return call
