"""Calls that are not traced, but made again at each run: of SciPy, pandas and some primitives.

The dry run makes the call on its examples. What came back says what to expect from later calls:
arrays and floats may have other values, and everything else must be the same.
"""

import functools
import keyword
import operator
import pickle
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.graph import Function, Settings
from ...core.mutation.snapshots import read_only, same_bits
from ...core.standin import StandIn, is_concrete
from ...core.tensor import Tensor
from ..program import CONSTANT, EXPECT, INPUT, Arguments, Value, substitute, values_in
from . import known
from .conflicts import Reach, refuse_shared_changes, refuse_stale
from .containers import is_plain_tuple
from .foreign import CALLBACKS, Foreign
from .generators import Source, restore, state_of
from .guards import Place
from .memory import owner_of
from .mirror import Mirror
from .placeholders import Opaque
from .refusals import WRAP_IT, raised
from .shadow import Shadows
from .traced import Traced, as_now, real
from .undo import Undo

_LITERALS = (int, float, bool, str, type(None), type(...))
_WRITING = re.compile("inplace|overwrite.*|out|output")  # keywords by which SciPy and pandas write


def call_outside(
    outline: object, after: object, function: Function, /, *args: object, **settings: object
) -> list[object]:
    """What the generated code calls. `after` holds earlier results, to keep it in its turn."""
    parts: list[object] = []
    if _outline(function(*args, **settings), parts) != outline:
        raise ValueError("The result has another form than the traced one.")
    return parts


def _outline(result: Any, parts: list[Any]) -> object:
    """What must be the same in another call's result. The rest goes into `parts`."""
    if type(result) is list or is_plain_tuple(type(result)):
        return [_outline(x, parts) for x in result]
    if result is None or isinstance(result, int | str | np.dtype):
        return repr(result)
    parts.append(result)
    return (result.shape, result.dtype.char) if _is_array(result) else type(result).__name__


def _rebuilt(result: Any, parts: Iterator[object]) -> object:
    """`result`, with these in place of the parts that `_outline` found."""
    if type(result) is list or is_plain_tuple(type(result)):
        return getattr(result, "_make", type(result))([_rebuilt(x, parts) for x in result])
    return result if result is None or isinstance(result, int | str | np.dtype) else next(parts)


def _is_array(x: Any) -> bool:
    return (is_concrete(x) or isinstance(x, np.generic)) and x.dtype.kind in "fiubc"


class Outside:
    """The calls of one dry run."""

    def __init__(self, mirror: Mirror, shadows: Shadows) -> None:
        self.mirror, self.trace, self.shadows = mirror, mirror.trace, shadows
        # For each primitive: its name, what it might change, and how that was before it ran.
        self._saved: dict[Reach, tuple[str, Undo, list[Any]]] = {}
        self._checked = 0  # so many of the program's calls come before the latest primitive's
        self._inputs: dict[int, Value] = {}  # by the id of the real object
        self._stateless: set[Value] = set()
        self._reaches: dict[Value, list[Reach]] = {}  # the user's objects that it may refer to
        self._arrays: dict[Value, list[tuple[Traced, Value]]] = {}  # and the dry run's arrays

    def foreign(self, thing: object, title: str, code: str | None = None) -> Foreign:
        """A stand-in for what the program will find in `code`, or else for this very object."""
        if id(thing) not in self._inputs:
            value = self._inputs[id(thing)] = Value(INPUT, (), {}, object())
            value.name = getattr(thing, "__name__", title) if known.is_stateless(thing) else title
            self.mirror.guards.variables[value] = code or self.mirror.guards.name(thing)
            self.trace.program.inputs.append(value)
            self._reaches[value] = [Reach(thing)]
            self._stateless |= {value} if known.is_stateless(thing) else set()
        return Foreign(self, self._inputs[id(thing)], thing, title)

    def _operand(self, x: Any, title: str, is_pure: bool) -> Any:
        """`x`, with only literals, Traced and Foreign in its tuples, lists and slices."""
        mirror, kind = self.mirror, type(x)
        if kind is dict:  # a program has no dicts
            return self.call(title, dict, (list(x.items()),), {}, is_pure)
        if kind is slice:
            return slice(*self._operand((x.start, x.stop, x.step), title, is_pure))
        if kind in (tuple, list):
            return kind([self._operand(part, title, is_pure) for part in x])
        if kind in (Foreign, Traced, *_LITERALS) or _is_array(x) or isinstance(x, np.dtype):
            return x
        if issubclass(kind, StandIn):  # a batch, which vmap then goes through one by one
            return np.asarray(x)
        if isinstance(x, Tensor):
            fix = "Pass its .data, or give the call a rule with ag.primitive."
            self.trace.refuse(f"it passes a tensor to {title}", fix)
        thing = mirror.real_of.get(id(x), x)
        is_known = known.is_stable(known.home_of(thing)) and callable(thing) and kind is not Opaque
        is_inert = kind in (complex, bytes, range) or any(thing is k for k in (float, int, str))
        if is_known or is_inert or (id(x) in mirror.real_of and not is_pure):
            return self.foreign(thing, title, mirror.originals.get(id(x)))
        getattr(x, "__array__", None)  # an object that has no copy gives its own reason
        fix = WRAP_IT if is_pure else "Make that once, outside the compiled function."
        return self.trace.refuse(f"it passes a {x.__class__.__name__} to {title}", fix)

    def call(
        self, title: str, f: Function, args: Arguments, settings: Settings, is_pure: bool = True
    ) -> Any:
        """`f(*args, **settings)`. One that may have effects is made just once, and in its turn."""
        trace = self.trace
        for key, x in settings.items():
            is_name = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
            writes = is_pure and _WRITING.fullmatch(key) and x is not False and x is not None
            if writes or not is_name:
                trace.refuse(f"it passes {key}= to {title}", "Leave that out, and use the result.")
        operands = [f if type(f) is Foreign else self.foreign(f, title), *args, *settings.values()]
        operands = self._operand(operands, title, is_pure)
        arrays: list[tuple[Traced, Value]] = []

        def recorded(x: Any) -> object:
            arrays.extend([(x, x._latest())] if type(x) is Traced else [])
            return x._recorded if type(x) is Foreign else trace.operand(x)

        def apart(given: list[Any]) -> tuple[list[Any], Settings]:
            return given[: 1 + len(args)], dict(zip(settings, given[1 + len(args) :], strict=True))

        values = substitute(operands, recorded)
        now, named = apart(
            substitute(operands, lambda x: x._example if type(x) is Foreign else real(x))
        )
        reaches = list({r: 0 for x in values_in(values) for r in self._reaches.get(x, ())})
        held = [pair for x in values_in(values) for pair in self._arrays.get(x, ())]
        if is_pure and any(reach.has_users_code for reach in reaches):
            trace.refuse(f"it calls {title}, which holds a function of yours", WRAP_IT)
        if any(x._latest() is not value for x, value in held):
            trace.refuse(
                f"it writes to an array that {title} was made from", "Give that a .copy()."
            )
        refuse_stale(self.mirror, self.shadows, title, reaches)

        for reach in reaches:
            if not is_pure and reach not in self._saved:
                undo = Undo([*reach.users, *reach.variables])
                self._saved[reach] = title, undo, undo.state(None)

        # A second call shows whether a result is random, and whether it is new or a kept array.
        results = self._run(title, reaches, lambda: now[0](*now[1:], **named), 1 + is_pure)
        parts, again = list[Any](), list[Any]()
        outline = _outline(results[0], parts)
        pairs = (
            (a, b) for a, b in zip(parts, again, strict=True) if _is_array(a) or type(a) is float
        )
        if _outline(results[-1], again) != outline or not all(
            same_bits(*map(np.asarray, x)) for x in pairs
        ):
            trace.refuse(f"it calls {title}, which gives another result each time")
        is_fixed = all(x.function is CONSTANT or x in self._stateless for x in values_in(values))
        if is_pure and is_fixed and all(type(x) is float or _is_array(x) for x in parts):
            return self._constants(title, results[0])

        by_place, by_name = apart(values)
        after = None if is_pure else self._turn()
        call = Value(call_outside, (outline, after, *by_place), by_name, parts)
        call.shape, call.varies = (len(parts),), True
        trace.program.calls.append(call)
        if not is_pure:
            trace.last_draw = call

        def stand_in(k: int, x: Any) -> object:
            if type(x).__name__ in ("NAType", "NaTType"):  # which people test with `is`
                return self.mirror(x, Place(None, title))
            if not (type(x) is float or _is_array(x)):
                trace.program.calls.append(
                    value := Value(operator.getitem, (call, k), {}, object())
                )
                self._reaches[value], self._arrays[value] = reaches, held + arrays
                return Foreign(self, value, x, title)
            traced = trace.record(operator.getitem, (call, k), {}, read_only(x), False)
            if is_pure and is_concrete(x) and np.may_share_memory(x, again[k]):
                bases = [a for a, _ in held + arrays if np.may_share_memory(x, a._example)]
                is_given = any(id(owner_of(x)) in reach.objects for reach in reaches)
                traced._view_of([*bases, Traced(trace, call, None, given=is_given)][0], None)
            return traced

        return _rebuilt(results[0], map(stand_in, range(len(parts)), parts))

    def _turn(self) -> list[object]:
        """What has to be worked out before a primitive runs: draws, and branches on its way."""
        calls = self.trace.program.calls
        recent, self._checked = calls[self._checked :], len(calls)
        return [self.trace.last_draw, *(x.args[0] for x in recent if x.function is EXPECT)]

    def effects(self) -> list[tuple[Source | Undo, object]]:
        """What primitives have changed, with its state now. A run that fails puts it back."""
        found: list[tuple[Source | Undo, object]] = []
        for title, undo, before in self._saved.values():
            part, _ = undo.changed_since(before)
            refuse_shared_changes(self.mirror, title, part.things)
            if part.things:
                self.mirror.input(part, self.mirror.guards.name(part), title)
                found.append((part, part.state(None)))
        return found

    def roll_back(self) -> None:
        for _, undo, before in reversed(self._saved.values()):
            Undo.restore(*undo.changed_since(before))

    def call_once(self, title: str, f: Function, args: Arguments, settings: Settings) -> Any:
        """A call such as `quad(g, 0, 1)`. What `g` does is traced, and the result is a constant."""

        def now(x: Any) -> Any:
            if type(x) in CALLBACKS:
                return functools.wraps(x)(lambda *args, **kw: substitute(x(*args, **kw), now))
            return as_now(x)

        args, settings = substitute((args, settings), now)
        return self._constants(title, *self._run(title, [], lambda: f(*args, **settings), 1))

    def _constants(self, title: str, result: object) -> object:
        def constant(x: Any) -> object:
            if type(x) is float or _is_array(x):
                return self.trace.constant(x.copy("K") if is_concrete(x) else x)
            return self.foreign(x, title)

        parts: list[object] = []
        _outline(result, parts)
        return _rebuilt(result, map(constant, parts))

    def _run(self, title: str, reaches: list[Reach], run: Function, times: int) -> list[Any]:
        """A dry run may yet be dropped, so it must use up no random numbers."""
        generators = [np.random.mtrand._rand, *(x for reach in reaches for x in reach.generators)]
        states = list(map(state_of, generators))
        try:
            results = [run() for _ in range(times)]
        except Exception as error:
            self.trace.refuse(*raised(title, error))
        finally:
            has_drawn = pickle.dumps(states) != pickle.dumps(list(map(state_of, generators)))
            for generator, state in zip(generators, states, strict=True):
                restore(generator, state)
        if has_drawn:
            fix = "Draw from a NumPy generator in the compiled function itself, and pass that in."
            self.trace.refuse(f"it calls {title}, which draws random numbers", fix)
        return results
