"""What the user's code says about a graph: the line that made each node, and the names in use."""

from __future__ import annotations

import ast
import bisect
import collections
import contextlib
import dis
import functools
import inspect
import linecache
import os
import re
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType

import numpy as np

from .core.graph import Array, Node
from .core.packages import ROOT
from .core.tensor import Tensor
from .core.trees import Tree, branches
from .nn.module import Module, members

_LONGEST_STATEMENT = 100  # instructions
_LONGEST_CONTAINER = 1000  # a longer list is data or a log, not a set of named tensors
_DEEPEST_CONTAINER = 3


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType, filename: str, first_line: int) -> list[dis.Instruction]:
    # Code objects from different files compare equal, hence the other arguments.
    return list(dis.get_instructions(code))


def _from_offset(code: CodeType, offset: int) -> list[dis.Instruction]:
    """The instruction that covers `offset`, which may point into its cache, and the next few."""
    instructions = _instructions(code, code.co_filename, code.co_firstlineno)
    start = bisect.bisect_right(instructions, offset, key=lambda i: i.offset) - 1
    return instructions[max(start, 0) : start + _LONGEST_STATEMENT]


def location(node: Node) -> tuple[str, int] | None:
    """The file and line of the user's code that made `node`. A parameter has none."""
    if node.code is None:
        return None
    positions = _from_offset(node.code, node.offset)[0].positions
    return node.code.co_filename, (positions and positions.lineno) or node.code.co_firstlineno


def place_of(node: Node, otherwise: str = "unknown:0") -> str:
    """That file and line, written as `net.py:14`."""
    place = location(node)
    return f"{os.path.basename(place[0])}:{place[1]}" if place else otherwise


def source_line(node: Node) -> str:
    """The text of that line, without indentation; empty if the source is not at hand."""
    place = location(node)
    return linecache.getline(*place).strip() if place else ""


def function_name(node: Node) -> str | None:
    """`pad`, if the user's `np.pad(x, 1)` made `node` and that source is at hand."""
    at = node.code and _from_offset(node.code, node.offset)[0].positions
    if not (node.code and at and at.lineno == at.end_lineno):
        return None
    line = linecache.getline(node.code.co_filename, at.lineno or 0).encode()
    with contextlib.suppress(SyntaxError, ValueError, AttributeError):
        call = ast.parse(line[at.col_offset : at.end_col_offset], mode="eval").body
        name = ast.unparse(call.func).rpartition(".")[2]  # type: ignore[attr-defined]
        return name if name.isidentifier() else None
    return None


def assigned_name(node: Node) -> str | None:
    """The variable or attribute (`self.h`) that the user's statement stores `node`'s result in.

    One call such as `np.var(x)` may record several nodes. They share `code` and `offset`, and so
    this name, but only the newest of them is the stored result.
    """
    return assigned_names(node.code, node.offset, 0).get(0)


def assigned_names(code: CodeType | None, offset: int, made: Tree) -> dict[int, str]:
    """The names under which a statement stores an instruction's result, or the parts of it.

    `made` stands for that result: a number, or a list of them for a tuple, with lists for those
    inside it. Each number that is stored gets its name. To find out, this plays through the
    instructions that follow, on a stack with text for a variable and None for any other value.
    """
    if code is None:
        return {}
    maker, *following = _from_offset(code, offset)
    if maker.opname.startswith("STORE_") or maker.opname == "FOR_ITER":
        return {}
    if maker.opname == "UNPACK_SEQUENCE":  # of a tensor, whose rows are made only now
        following.insert(0, maker)
    if maker.opname == "PRECALL":  # Python 3.11 makes some calls one instruction early
        following = following[1:]
    if following and following[0].opname == "JUMP_FORWARD":  # `y = f(x) if c else g(x)`
        following = _from_offset(code, following[0].argval)
    stack, stored = [None] * _LONGEST_STATEMENT + [made], list[tuple[Tree, str]]()
    for step in following:
        if step.opcode in dis.hasjrel or not any(isinstance(x, int | list) for x in stack):
            break
        stored += _play(step, stack)
    pairs = ((x, name) for x, name in reversed(stored) if isinstance(x, int))
    return {x: name for x, name in pairs if is_meaningful(name.partition(".")[0])}


def _play(step: dis.Instruction, stack: list[Tree]) -> list[tuple[Tree, str]]:
    """Do to `stack` what the instruction does. Gives what it stores, and under which names."""
    kind, argument, stored = step.opname, step.argval, []
    effect = dis.stack_effect(step.opcode, step.arg)
    if moves := re.findall("(LOAD|STORE)_(?:FAST|NAME|GLOBAL|DEREF)", kind):  # maybe two in one
        stack += [None] * (kind == "LOAD_GLOBAL" and effect - 1)
        for move, name in zip(moves, argument if moves[1:] else [argument], strict=True):
            if move == "LOAD":
                stack.append(name)
            else:
                stored.append((stack.pop(), name))
    elif kind == "LOAD_ATTR" and isinstance(stack[-1], str) and not effect:
        stack[-1] += f".{argument}"
    elif kind == "STORE_ATTR":
        owner, value = stack.pop(), stack.pop()
        stored += [(value, f"{owner}.{argument}")] * isinstance(owner, str)
    elif kind == "UNPACK_SEQUENCE":
        parts = stack.pop()
        stack += (
            parts[::-1] if isinstance(parts, list) and len(parts) == argument else [None] * argument
        )
    elif kind == "BUILD_TUPLE" and argument:
        stack[-argument:] = [stack[-argument:]]
    elif kind == "SWAP":
        stack[-1], stack[-argument] = stack[-argument], stack[-1]
    elif kind == "COPY":
        stack.append(stack[-argument])
    elif kind in ("LOAD_CONST", "LOAD_SMALL_INT", "PUSH_NULL", "EXTENDED_ARG", "NOP"):
        stack += [None] * effect
    else:  # it works on the top of the stack, and leaves something else there
        stack[min(effect, 0) - 1 :] = [None] * (1 + max(effect, 0))
    return stored


def is_meaningful(name: object) -> bool:
    """False for `_`, a notebook's `_3` and `Out`, and the temporaries of pytest's `assert`."""
    return isinstance(name, str) and name.isidentifier() and name[0] != "_" and name != "Out"


def user_frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] != ROOT:
            yield frame
        frame = frame.f_back


def held_arrays() -> list[tuple[str, Array]]:
    """The tensors and numeric arrays that the callers hold in plain variables, nearest first."""
    return [
        (name, x)
        for frame in user_frames()
        for name, x in (*frame.f_locals.items(), *frame.f_globals.items())
        if (type(x) is Tensor or (type(x) is np.ndarray and x.dtype.kind in "fiubc"))
        and is_meaningful(name)
    ]


def variable_names() -> dict[int, str]:
    """What the callers of the library call their tensors and arrays, by `id`.

    Members of modules, lists, tuples and dicts get a path, such as `p['W']`. Inside a module
    it is the key of `named_parameters()`, as in `net.layers.0.weight`.
    A plain variable wins over a path, and a nearer frame over a farther one.
    """
    scopes = {id(x): x for frame in user_frames() for x in (frame.f_locals, frame.f_globals)}
    variables = [pair for scope in scopes.values() for pair in list(scope.items())]
    return paths((name, value) for name, value in variables if is_meaningful(name))


def paths(variables: Iterable[tuple[str, Tree]]) -> dict[int, str]:
    """The shortest path from these (name, value) pairs to each array and module, by `id`."""
    names: dict[int, str] = {}
    seen = set()
    queue = collections.deque((name, value, 0) for name, value in variables)
    while queue:
        path, value, depth = queue.popleft()
        kind = type(value)  # isinstance would wake lazy proxies
        if issubclass(kind, Tensor | np.ndarray):
            names.setdefault(id(value), path)
        elif id(value) in seen:
            continue
        elif issubclass(kind, Module):
            names[id(value)] = path
            queue.extend((f"{path}.{key}", x, _DEEPEST_CONTAINER) for key, *_, x in members(value))
        elif issubclass(kind, list | tuple | dict) and depth < _DEEPEST_CONTAINER:
            if len(value) <= _LONGEST_CONTAINER:
                queue.extend((*branch, depth + 1) for branch in _named_branches(path, value))
        else:
            continue
        seen.add(id(value))
    return names


def _named_branches(path: str, tree: Tree) -> list[tuple[str, Tree]]:
    """What `tree` holds directly, each after the code that picks it: `p[0]`, `p['W']`, `p.bias`."""
    fields = getattr(tree, "_fields", None)  # of a named tuple
    pairs = list(branches(tree))  # in one go, since another thread may be adding to a dict
    return [(f"{path}.{fields[key]}" if fields else f"{path}[{key!r}]", x) for key, x in pairs]


def named_leaves(path: str, tree: Tree, seen: set[int] | None = None) -> list[tuple[str, Tree]]:
    """The leaves of `tree`, which is called `path`, each after the code that picks it.

    With `seen`, each container is entered once, so a list may hold itself.
    """
    if not isinstance(tree, list | tuple | dict):
        return [(path, tree)]
    if seen is not None:
        if id(tree) in seen:
            return []
        seen.add(id(tree))
    return [pair for branch in _named_branches(path, tree) for pair in named_leaves(*branch, seen)]
