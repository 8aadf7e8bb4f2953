"""One function that checks the guards, runs the program, and only then commits its effects."""

from __future__ import annotations

from threading import RLock
from typing import Any

import numpy as np

from ..core.graph import Function
from ..core.standin import is_concrete
from .capture.dry_run import Capture
from .capture.guards import Guards
from .capture.undo import RESTORED, restore, state_of
from .numpy.body import Body
from .numpy.writer import indented, is_fresh
from .program import Program

# A runner returns one of these, and has changed nothing, if it is not right for a call.
OTHER_CALL = object()  # found out by the guards
OTHER_PATH = object()  # found out on the way through the program


def _define(lines: list[str], namespace: dict[str, Any]) -> Function:
    code = "\n".join(["def _run(_args, _settings):", *indented(lines)])
    exec(compile(code, "<compiled step>", "exec"), namespace)
    return namespace.pop("_run")


def _layout_guards(guards: Guards, program: Program, quick_test: Function | None) -> list[str]:
    arrays = {guards.variables[x]: x for x in program.inputs if x.kind is np.ndarray}
    lines = [
        f"if type({name}) is not np.ndarray or {name}.dtype != {guards.name(x.dtype)} or "
        f"({name}.shape, {name}.strides) != {x.shape, x.data}: return _OTHER_CALL"
        for name, x in arrays.items()
    ]
    if lines and quick_test is not None:
        return [f"if not {guards.name(quick_test)}({', '.join(arrays)}):", *indented(lines)]
    return lines


def _guarded(checks: list[str]) -> list[str]:
    return ["try:", *indented(checks), "except Exception: return _OTHER_CALL"]


def runner(capture: Capture, body: Body, lock: RLock, spare: list[object]) -> Function:
    guards, program, writer = capture.guards, capture.program, body.writer
    checks = guards.code("return _OTHER_CALL")
    checks += _layout_guards(guards, program, body.same_layouts)
    work = [*body.lines, *(f"_out{k} = {code}" for k, code in enumerate(body.outputs))] or ["pass"]
    if body.uses_numpy:
        work = ["with np.errstate(all='ignore'):", *indented(work)]
    generators = [guards.variables[x] for x in program.inputs if x.kind in RESTORED]
    lines = [
        *_guarded(checks),
        *(f"{writer.names[x]} = {guards.variables[x]}" for x in program.inputs),
        *(f"_state{k} = _state_of({name})" for k, name in enumerate(generators)),
        "try: _scratch = _spare.pop()",
        "except IndexError: _scratch = _make_scratch()",
        "try:",
        *indented([f"[{', '.join([*body.scratch, *writer.buffers])}] = _scratch", *work]),
        # Whatever went wrong, the plain function now does it again, with its own error.
        "except Exception:",
        *indented([f"_restore({name}, _state{k})" for k, name in enumerate(generators)]),
        "    return _OTHER_PATH",
        "finally: _spare.append(_scratch)",
        *capture.effects,
    ]
    if capture.changes_state:
        lines = ["with _lock:", *indented(lines)]
    namespace = {
        **guards.objects,
        **body.namespace(),
        "_OTHER_CALL": OTHER_CALL,
        "_OTHER_PATH": OTHER_PATH,
        "_lock": lock,
        "_make_scratch": body.scratch_maker(),
        "_restore": restore,
        "_spare": spare,
        "_state_of": state_of,
    }
    return _define(lines, namespace)


def recogniser(guards: Guards) -> Function:
    """A function that tells whether a call is like one that could not be traced."""
    checks = guards.code("return _OTHER_CALL", lenient=True)
    return _define(_guarded(checks), {**guards.objects, "np": np, "_OTHER_CALL": OTHER_CALL})


def commit_dry_run(capture: Capture) -> object:
    """Make the dry run count as the call: its values are the ones that the program would give."""
    for source, state in capture.generators:
        restore(source, state)
    names = capture.guards.objects | capture.guards.read
    handed_out = set()
    for k, example in enumerate(capture.examples):
        if is_concrete(example):
            is_own = is_fresh(capture.program.outputs[k]) and example.flags.owndata
            if is_own and example.flags.c_contiguous and id(example) not in handed_out:
                handed_out.add(id(example))
                example.flags.writeable = True
            else:
                example = np.array(example, order="C")
        names[f"_out{k}"] = example
    return _define(capture.effects, names)(None, None)


def forget_dry_run(capture: Capture) -> None:
    """Let go of the call's arguments and results, and keep only the code."""
    capture.guards.read.clear()
    capture.examples.clear()
    capture.generators.clear()
