"""Calls that are not traced, but made again at each run: of SciPy, pandas and some primitives.

The dry run makes the call on its examples. What came back says what to expect from later calls:
arrays and floats may have other values, and everything else must be the same.
"""

import functools
import io
import keyword
import operator
import re
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ...core.graph import Function, Settings
from ...core.mutation.snapshots import read_only, same_bits
from ...core.standin import StandIn, is_concrete
from ...core.tensor import Tensor, values_of
from ..program import CONSTANT, EXPECT, INPUT, Arguments, Value, substitute, values_in
from . import known
from .conflicts import Surroundings, refuse_stale, used_by_step
from .containers import is_plain_tuple
from .foreign import CALLBACKS, Foreign
from .guards import Place, title_of
from .memory import overlaps_none
from .placeholders import Opaque
from .refusals import DRAW_IT, WRAP_IT, raised
from .shadow import Shadows
from .traced import Traced, as_now, real
from .undo import RANDOM, Group, restore, state_of

_LITERALS = (int, float, complex, bool, str, type(None), type(...))
_WRITING = re.compile("inplace|overwrite.*|out|output")  # keywords by which SciPy and pandas write
_FOR_TENSORS = {
    "scipy": "Use its drop-in from autograd_lite.scipy, or give it a rule with ag.primitive.",
    "numpy": "Write it with operators and functions such as np.polyval, np.linspace and np.hstack.",
}
# A primitive may change something only now and then, so each run saves more than it was seen to.
_NEAREST, _SMALL = 100, 2**16  # this many of the objects that it reaches, up to this size


def call_outside(
    outline: object, after: object, function: Function, /, *args: object, **settings: object
) -> list[object]:
    """What the generated code calls. `after` is unused: being an argument, it is computed first."""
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


def _is_numeric(x: object) -> bool:
    return type(x) is float or _is_array(x)


def _are_unequal(a: Any, b: Any) -> bool:
    return _is_numeric(a) and not same_bits(np.asarray(a), np.asarray(b))


def _example(x: Any) -> object:
    return x._example if type(x) is Foreign else real(x)


def _is_bare(f: FunctionType) -> bool:
    """Whether it is only code, and so holds nothing of the dry run that made it."""
    cells = f.__closure__ or ()
    return not (f.__defaults__ or f.__kwdefaults__) and all(cell == CellType() for cell in cells)


def _size(x: object) -> int:
    return x.size if isinstance(x, np.ndarray) else len(x) if isinstance(x, dict | set) else 0


class _Primitive:
    """The function or a rule of a primitive that cannot be traced, and what it might change."""

    def __init__(self, title: str, f: Function) -> None:
        self.title, self.__wrapped__, self.reach = title, f, Surroundings(f)
        self.before = state_of(self.reach.changeable, whole=True)
        self.shared = Group()  # what the rest of the step reads too

    def __call__(self, /, *args: object, **settings: object) -> object:
        before = state_of(self.shared)
        result = self.__wrapped__(*args, **settings)
        if self.shared.changed_since(before):
            raise ValueError("The rest of the step has read the old value.")
        return result


class Outside:
    """The calls of one dry run."""

    def __init__(self, shadows: Shadows) -> None:
        self.mirror, self.trace, self.shadows = shadows.mirror, shadows.mirror.trace, shadows
        self._primitives: dict[Function, _Primitive] = {}
        self._checked = 0  # how many calls the program had when a primitive was last called
        self._inputs: dict[int, Value] = {}  # by the id of the real object
        self._stateless: set[Value] = set()
        # A frame or a distribution may keep a reference to what it was made from: to real
        # objects, and to arrays of the dry run, which are listed with their values at that time.
        self._reaches: dict[Value, list[Surroundings]] = {}
        self._arrays: dict[Value, list[tuple[Traced, Value]]] = {}
        self._viewed: dict[Surroundings, str] = {}  # the step holds a view of an array in these

    def foreign(self, thing: object, title: str, code: str | None = None) -> Foreign:
        """A stand-in for what the program will find in `code`, or else for this very object."""
        if id(thing) not in self._inputs:
            value = self._inputs[id(thing)] = Value(INPUT, (), {}, object())
            value.name = getattr(thing, "__name__", title) if known.is_stateless(thing) else title
            self.mirror.guards.variables[value] = code or self.mirror.guards.name(thing)
            self.trace.program.inputs.append(value)
            reach = thing.reach if type(thing) is _Primitive else Surroundings(thing)
            self._reaches[value] = [reach]
            self._stateless |= {value} if known.is_stateless(thing) else set()
        return Foreign(self, self._inputs[id(thing)], thing, title)

    def _operand(self, x: Any, title: str, is_pure: bool, home: str) -> Any:
        """`x`, with only literals, Traced and Foreign in its tuples, lists and slices.

        `home` is the module of what gets it.
        """
        mirror, kind = self.mirror, type(x)
        if kind is dict:  # a program has no dicts
            return self.call(
                title, dict, (self._operand(list(x.items()), title, is_pure, home),), {}
            )
        if kind is slice:
            return slice(*self._operand((x.start, x.stop, x.step), title, is_pure, home))
        if kind in (tuple, list):
            return kind([self._operand(part, title, is_pure, home) for part in x])
        if kind in (Foreign, Traced, *_LITERALS) or _is_array(x) or isinstance(x, np.dtype):
            return x
        if issubclass(kind, StandIn):  # a batch, which vmap then goes through one by one
            return np.asarray(x)
        if isinstance(x, Tensor) and not x.requires_grad:
            return np.copy(values_of(x))
        if isinstance(x, Tensor):
            fix = _FOR_TENSORS.get(home.partition(".")[0], "Pass its .detach(), or use NumPy.")
            self.trace.refuse(f"it passes a tensor to {title}", fix)
        if kind is FunctionType and not is_pure and _is_bare(x) and id(x) not in mirror.real_of:
            scope = getattr(x.__globals__, "real", x.__globals__)
            return self.foreign(FunctionType(x.__code__, scope, closure=x.__closure__), title)
        thing = mirror.real_of.get(id(x), x)
        is_known = known.is_stable(known.home_of(thing)) and callable(thing) and kind is not Opaque
        is_inert = kind in (complex, bytes, range) or any(thing is k for k in (float, int, str))
        if is_known or is_inert or (id(x) in mirror.real_of and not is_pure):
            return self.foreign(thing, title, mirror.originals.get(id(x)))
        getattr(x, "__array__", None)  # an object that has no copy gives its own reason
        fix = WRAP_IT if is_pure else "Make that once, outside the compiled function."
        return self.trace.refuse(f"it passes a {x.__class__.__name__} to {title}", fix)

    def call_primitive(self, title: str, f: Function, args: Arguments, settings: Settings) -> Any:
        """Unlike SciPy's calls, this may have effects, so it is made just once and in its turn."""
        if f not in self._primitives:
            self._primitives[f] = _Primitive(title, f)
            for x in self._primitives[f].reach.found:
                if hasattr(type(x), "__next__") and not isinstance(x, io.IOBase):
                    reason = f"it calls {title}, which uses an iterator, a {type(x).__name__}"
                    self.trace.refuse(reason, "Take the next item outside, and pass that in.")
        return self.call(title, self._primitives[f], args, settings)

    def call(self, title: str, f: Function, args: Arguments, settings: Settings) -> Any:
        """Make the call `f(*args, **settings)`, record it, and give stand-ins for its result."""
        trace, is_pure = self.trace, type(f) is not _Primitive
        for key, x in settings.items():
            is_name = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
            writes = is_pure and _WRITING.fullmatch(key) and x is not False and x is not None
            if writes or not is_name:
                trace.refuse(f"it passes {key}= to {title}", "Leave that out, and use the result.")
        home = known.home_of(_example(next((x for x in (f, *args) if type(x) is Foreign), f)))
        f = f if type(f) is Foreign else self.foreign(f, title)
        args = self._operand([f, *args], title, is_pure, home)
        settings = {key: self._operand(x, title, is_pure, home) for key, x in settings.items()}
        arrays: list[tuple[Traced, Value]] = []

        def recorded(x: Any) -> object:
            arrays.extend([(x, x._latest())] if type(x) is Traced else [])
            return x._recorded if type(x) is Foreign else trace.operand(x)

        values, named_values = substitute((args, settings), recorded)
        used = list(values_in([*values, *named_values.values()]))
        reaches = list(dict.fromkeys(r for x in used for r in self._reaches.get(x, ())))
        arrays += [pair for x in used for pair in self._arrays.get(x, ())]
        if is_pure and any(reach.has_users_code for reach in reaches):
            trace.refuse(f"it calls {title}, which holds a function of yours", WRAP_IT)
        if any(x._latest() is not value for x, value in arrays):
            trace.refuse(f"it writes to an array that {title} was made from", "Give it a .copy().")
        for reach in reaches:
            refuse_stale(self.shadows, title, reach)

        (f, *now), named = substitute((args, settings), _example)
        result = again = self._run(title, lambda: f(*now, **named), reaches if is_pure else [])
        if is_pure:  # a second call shows whether a result is random, and whether it is a view
            again = self._run(title, lambda: f(*now, **named), reaches)
        parts, others = list[Any](), list[Any]()
        outline = _outline(result, parts)
        if _outline(again, others) != outline or any(map(_are_unequal, parts, others)):
            trace.refuse(f"it calls {title}, which gives another result each time")
        is_fixed = all(x.function is CONSTANT or x in self._stateless for x in used)
        if is_fixed and all(map(_is_numeric, parts)):
            return self._constants(title, result)

        after = None if is_pure else self._turn()
        call = Value(call_outside, (outline, after, *values), named_values, parts)
        call.shape, call.varies = (len(parts),), True
        trace.program.calls.append(call)
        trace.last_draw = trace.last_draw if is_pure else call

        def stand_in(k: int, x: Any) -> object:
            if type(x).__name__ in ("NAType", "NaTType"):  # which people test with `is`
                return self.mirror(x, Place(None, title))
            if not _is_numeric(x):
                trace.program.calls.append(part := Value(operator.getitem, (call, k), {}, object()))
                self._reaches[part], self._arrays[part] = reaches, arrays
                return Foreign(self, part, x, title)
            traced = trace.record(operator.getitem, (call, k), {}, read_only(x), False)
            trace.sources[traced._recorded] = traced._example
            # Memory that both calls gave is not new: it is an argument's, or a frame's own.
            if is_pure and is_concrete(x) and np.may_share_memory(x, others[k]):
                bases = [a for a, _ in arrays if np.may_share_memory(x, a._example)]
                viewed = {r: title for r in reaches if not overlaps_none(x, *r.arrays)}
                traced._view_of([*bases, Traced(trace, call, None, given=bool(viewed))][0], None)
                self._viewed |= viewed
            return traced

        return _rebuilt(result, map(stand_in, range(len(parts)), parts))

    def _turn(self) -> list[object]:
        """What has to be worked out before a primitive runs: draws, and branches on its way."""
        calls = self.trace.program.calls
        recent, self._checked = calls[self._checked :], len(calls)
        return [self.trace.last_draw, *(x.args[0] for x in recent if x.function is EXPECT)]

    def effects(self) -> list[tuple[object, object]]:
        """What primitives have changed, with its state now. A run that fails puts it back."""
        for reach, title in self._viewed.items():
            refuse_stale(self.shadows, title, reach)
        effects: list[tuple[object, object]] = []
        for p in self._primitives.values():
            changed = p.reach.changeable.changed_since(p.before)
            small = [x for x in p.reach.changeable if _size(x) <= _SMALL]
            saved = Group({id(x): x for x in changed + small[:_NEAREST]}.values())
            paths = used_by_step(self.shadows, saved)
            for path in (paths[id(x)] for x in changed if id(x) in paths):
                reason = f"{p.title} changes {title_of(path)}, which the rest of the function uses"
                self.trace.refuse(reason, "Have the primitive return that instead.", path)
            p.shared += [x for x in saved if id(x) in paths]
            self.mirror.input(saved, self.mirror.guards.name(saved), p.title)
            effects.append((changed, state_of(changed, whole=True)))
        return effects

    def roll_back(self) -> None:
        """A dry run may yet be dropped, so it leaves the real objects as it found them."""
        for p in reversed(self._primitives.values()):
            restore(p.reach.changeable, p.before)
            p.before.clear()

    def call_once(self, title: str, f: Function, args: Arguments, settings: Settings) -> Any:
        """A call such as `quad(g, 0, 1)`. What `g` does is traced, and the result is a constant."""

        def now(x: Any) -> Any:
            if type(x) in CALLBACKS:
                return functools.wraps(x)(lambda *args, **kw: substitute(x(*args, **kw), now))
            return as_now(x)

        args, settings = substitute((args, settings), now)
        result = self._run(title, lambda: f(*args, **settings), [Surroundings(f)])
        return self._constants(title, result)

    def _constants(self, title: str, result: object) -> object:
        def constant(x: Any) -> object:
            if _is_numeric(x):
                return self.trace.constant(x.copy("K") if is_concrete(x) else x)
            return self.foreign(x, title)

        parts: list[object] = []
        _outline(result, parts)
        return _rebuilt(result, map(constant, parts))

    def _run(self, title: str, run: Function, reaches: list[Surroundings]) -> Any:
        """`run()`, which must not draw from any generator in `reaches`."""
        generators = Group(x for reach in reaches for x in reach.found if isinstance(x, RANDOM))
        before = state_of(generators)
        try:
            result, drawn = run(), generators.changed_since(before)
        except Exception as error:
            self.trace.refuse(*raised(title, error))
        finally:
            restore(generators, before)
        if drawn:
            self.trace.refuse(f"it calls {title}, which draws random numbers", DRAW_IT)
        return result
