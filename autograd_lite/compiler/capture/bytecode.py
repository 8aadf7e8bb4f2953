"""What a user's function does, seen in its bytecode, that would get past the copies."""

import dis
import functools
import itertools
import re
import types

import numpy as np

from ...core.tensor import Tensor
from ...transforms.effects import names_in, with_inner
from .guards import Guards
from .known import is_stable
from .refusals import DO_IT_OUTSIDE, About, line_about, operands

Objection = tuple[str, str, About]  # the cause, the fix and the place

# Special names that lead to nothing behind the copies' backs. Others, such as `__globals__`,
# `__mro__` and `__wrapped__`, would show the copies for what they are.
_HARMLESS = {name for name in dir(np.ndarray) if callable(getattr(np.ndarray, name))}
_HARMLESS -= {"__getattribute__", "__new__", "__reduce__", "__reduce_ex__", "__sizeof__"}
_HARMLESS |= {"__call__", "__dict__", "__enter__", "__exit__", "__getattr__"}
_HARMLESS |= {"__main__", "__module__", "__name__", "__next__", "__post_init__", "__qualname__"}
_HARMLESS |= {"__file__", "__version__"}
UNDERSTOOD = {"contextlib", "dataclasses"}  # they use such names, in ways that the copies bear
_SINGLETONS = {"True_", "False_"}  # a stand-in cannot answer `flag is np.True_`
# For `all(x for ...)` and its like, Python 3.14 asks whether `all` still is the built-in one.
_SHORTCUT = re.compile(r"LOAD_COMMON_CONSTANT .*\b(all|any|list|set|tuple)\b")


@functools.lru_cache(1024)
def _escape(code: types.CodeType, filename: str) -> Objection | None:
    # Code objects from different files compare equal, hence the other argument.
    for name in sorted(names_in(code)):
        if name in _SINGLETONS or (name[:2] == name[-2:] == "__" and name not in _HARMLESS):
            fix = "Write `if flag:`, with no `is`." if name in _SINGLETONS else DO_IT_OUTSIDE
            return f"which uses {name}", fix, line_about(name, [code]) or name
    for part in with_inner(code):
        ops = list(dis.get_instructions(part))
        for k, (before, op, after) in enumerate(zip(ops, ops[1:], ops[2:], strict=False)):
            line = part, (after.positions and after.positions.lineno) or part.co_firstlineno
            if op.opname == "PUSH_EXC_INFO" and after.opname == "POP_TOP":
                return "which has a bare `except:`", "Name the error after `except`.", line
            # Only by asking for its length does `match` find that a stand-in is a number.
            if op.opname == "MATCH_SEQUENCE" and all(x.opname != "GET_LEN" for x in ops[k : k + 6]):
                return "which matches a sequence of any length", "Use isinstance.", line
            if op.opname == "LOAD_ATTR" and op.argval == "__class__":
                beside = operands(before)[-1], operands(after)[0]
                if "self" not in beside and after.argval != "__name__":
                    return "which uses __class__", "Write type(x) instead.", line
    return None


@functools.lru_cache(1024)
def uses_is(code: types.CodeType) -> bool:
    """Whether it has an `is`, other than the usual test for None."""
    ops = (op for part in with_inner(code) for op in dis.get_instructions(part))
    compared = (x for x, op in itertools.pairwise(ops) if op.opname == "IS_OP")
    return not all(_SHORTCUT.match(f"{x.opname} {x.argrepr}") for x in compared)


def _is_ours(member: object) -> bool:
    member = getattr(member, "fget", member)
    if isinstance(member, types.FunctionType):
        return is_stable(member.__globals__.get("__name__"))
    return type(member).__module__ == "builtins" or is_stable(type(member).__module__)


def objection(code: types.CodeType, guards: Guards) -> Objection | None:
    """Why `code` cannot be traced, if that shows. Tensor's methods run as they are, with no
    copy, so those that it names must be and stay the library's own."""
    members = {k: x for kind in Tensor.__mro__[-2::-1] for k, x in vars(kind).items()}
    for name, member in members.items():
        is_named = name in names_in(code)
        if is_named:
            guards.require(f"{guards.name(Tensor)}.{name} is {guards.name(member)}")
        if (is_named or name.startswith("__")) and not _is_ours(member):
            why = f"which may call the patched Tensor.{name}"
            return why, "Make that a plain function.", line_about(name, [code]) or name
    return _escape(code, code.co_filename)
