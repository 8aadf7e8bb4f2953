"""One dry run of a function, from its arguments to a Capture or a Refusal."""

import contextlib
import contextvars
import inspect
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from ...core.buffers import buffers_wanted
from ...core.graph import Array, Function, Node, Settings, observer, recording, setting
from ...core.mutation.ledger import apart
from ...transforms.effects import dry_run_under_way
from ...transforms.scanning.turns import Unroll, tracer
from ..program import Program
from . import aliases, writes
from .copier import Copier
from .guards import Guards, Place
from .loops import Builder, Loops
from .mirror import NOTES, USES_IS
from .onlooker import Onlooker
from .refusals import MEND_THE_ERROR, Notes, Untraceable, difference
from .shadow_effects import TensorEffects
from .undo import state_of


class Capture(NamedTuple):
    """A call that passes `guards` is the same as running `program`, and then `effects`."""

    guards: Guards
    program: Program
    effects: list[str]  # lines that commit the changes and return the result
    changes_state: bool
    # With these the dry run can count as the first call. They are emptied afterwards.
    examples: list[Array]  # its values for the program's outputs
    generators: list[tuple[object, object]]  # and what primitives change, with their new states
    difference: str = ""  # why the trace before this one would not do, with the line and the fix


class Refusal(NamedTuple):
    guards: Guards  # as far as the dry run got
    program: Program
    reason: str


def _float_error_variable() -> contextvars.ContextVar[object]:
    """Where NumPy keeps `np.seterr`'s settings. Reading it is far quicker than `np.geterr()`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return next(iter(context))


def raises_on_float_errors() -> bool:
    return not set(np.geterr().values()) <= {"ignore", "warn", "print"}


def dry_run(
    f: Function,
    args: Sequence[object],
    settings: Settings,
    earlier: dict[str, object],
    build: Builder,
) -> Capture | Refusal:
    """Run `f` on copies. `earlier` is Mirror's, and is kept from one dry run to the next."""
    unusual: dict[int, object] = {}  # each attempt may add to these two, and ask for another
    unrolled: set[object] = set()
    while True:
        copier = Copier(earlier, unusual)
        loops = Loops(copier.trace, build, unrolled)
        try:
            found = _attempt_dry_run(copier, loops, f, args, settings)
        except Unroll:
            unrolled |= set() if copier.must_start_again else loops.blamed or loops.rolled
        else:
            if not copier.must_start_again:
                return found


def _attempt_dry_run(
    copier: Copier, loops: Loops, f: Function, args: Sequence[object], settings: Settings
) -> Capture | Refusal:
    errors = _float_error_variable()
    guards, name, trace = copier.guards, copier.guards.name, copier.trace
    for variable in (recording, buffers_wanted):
        guards.require(f"{name(variable.get)}() is {variable.get()}")
    guards.require(f"{name(observer.get)}() is None")
    is_as_now = f"{name(errors.get)}() is {name(errors.get())}"
    guards.require(f"{is_as_now} or not {name(raises_on_float_errors)}()")
    passes: list[list[Node]] = []
    try:
        with (
            setting(observer, lambda order, *_: passes.append(order)),
            setting(dry_run_under_way, Onlooker(copier)),
            np.errstate(all="ignore"),
            apart(copier.shadows.last_pass),
            setting(tracer, loops),
        ):
            copy = copier(f, Place(None, "function"))
            guards.require("_settings" if settings else "not _settings")
            named = settings and copier(settings, Place("_settings", "", True))
            capture = _capture(copier, copy(*_arguments(copier, f, args), **named), passes)
            if loops.has_leak() or (trace.has_traced_bool and USES_IS in copier.earlier):
                raise Unroll
    except Untraceable:
        pass
    except Exception as error:
        if loops.rolled:
            raise Unroll from None
        with contextlib.suppress(Untraceable):
            trace.refuse(f"tracing it raised {error!r}", MEND_THE_ERROR, error)
    finally:
        copier.outside.roll_back()
    return capture if trace.refusal is None else Refusal(guards, trace.program, trace.refusal)


def _arguments(copier: Copier, f: Function, args: Sequence[object]) -> list[object]:
    copier.guards.require(f"len(_args) == {len(args)}")
    code = getattr(inspect.unwrap(f), "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    labels = [*names, *(f"argument{k}" for k in range(len(names), len(args)))]
    return [copier(x, Place(f"_args[{k}]", labels[k], True)) for k, x in enumerate(args)]


def _capture(copier: Copier, result: object, passes: list[list[Node]]) -> Capture:
    effects, generators = TensorEffects(copier.shadows, passes), copier.outside.effects()
    generators += [(x._original, state_of(x._twin)) for x in copier.generators]
    # Tensors come first, since a result may be the array that `.grad` or `.data` then lends.
    changes_tensors = effects.commit_shadows()
    stores = copier.stores()
    effects.finish(stores, result)
    aliases.guard_identities(copier, bool(stores))
    effects.guard_memory()
    writes.guard_writes(copier)
    if aliases.any_overlap(effects.handed_out):
        copier.trace.refuse("two of its results share memory", "Add .copy() to one of them.")
    changes = bool(changes_tensors or stores or generators or writes.written(copier))
    trace, earlier = copier.trace, copier.earlier
    why = difference(trace.notes, cast(Notes, earlier.get(NOTES, {})), trace.users_code)
    earlier[NOTES], lines, examples = trace.notes, effects.lines, effects.examples
    return Capture(copier.guards, trace.program, lines, changes, examples, generators, why)
