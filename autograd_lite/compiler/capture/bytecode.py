"""What a user's function does, seen in its bytecode, that would get past the copies."""

import dis
import functools
import types
from collections.abc import Iterator

import numpy as np

from ...core.tensor import Tensor
from .guards import Guards
from .known import is_stable
from .refusals import DO_IT_OUTSIDE, About, line_about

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


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            yield from _with_inner(inner)


@functools.lru_cache(1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    """The globals and attributes that `code` mentions, and its strings, for `getattr`."""
    mentioned = (x for part in _with_inner(code) for x in part.co_names + part.co_consts)
    return frozenset(x for x in mentioned if type(x) is str and x.isidentifier())


@functools.lru_cache(1024)
def _escape(code: types.CodeType, filename: str) -> Objection | None:
    # Code objects from different files compare equal, hence the other argument.
    for name in sorted(names_in(code)):
        if name in _SINGLETONS or (name[:2] == name[-2:] == "__" and name not in _HARMLESS):
            fix = "Write `if flag:`, with no `is`." if name in _SINGLETONS else DO_IT_OUTSIDE
            return f"which uses {name}", fix, line_about(name, [code]) or name
    for part in _with_inner(code):
        if part.co_exceptiontable or "__class__" in part.co_names:
            ops = list(dis.get_instructions(part))
            for before, op, after in zip(ops, ops[1:], ops[2:], strict=False):
                line = part, (after.positions and after.positions.lineno) or part.co_firstlineno
                if op.opname == "PUSH_EXC_INFO" and after.opname == "POP_TOP":
                    return "which has a bare `except:`", "Name the error after `except`.", line
                reads_class = op.opname == "LOAD_ATTR" and op.argval == "__class__"
                is_plain_use = "self" in (before.argval, after.argval) or after.argval == "__name__"
                if reads_class and not is_plain_use:
                    return "which uses __class__", "Write type(x) instead.", line
    return None


@functools.lru_cache(1024)
def uses_is(code: types.CodeType) -> bool:
    """Whether it has an `is`, other than the usual test for None."""
    return any(dis.opmap["IS_OP"] in part.co_code[::2] for part in _with_inner(code))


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
