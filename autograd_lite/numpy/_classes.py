"""NumPy's classes, which cannot be adapted once and for all as its functions are.

`np.float32(x)` has to take a tensor, yet `x.dtype.type is np.float32` has to stay true. So what a
class's name gives depends on what the asking code does with it next.
"""

import dis
import functools
from types import CodeType, FrameType

import numpy as np

from ..core.buffers import buffers_wanted
from ..core.graph import Array, Function
from ..core.lists import holds_tensors
from ..core.tensor import Tensor, outline_of
from ._functions import adapted_function

CLASSES = {
    name: kind
    for name, kind in vars(np).items()
    if kind is np.ndarray or (isinstance(kind, type) and issubclass(kind, np.number | np.bool_))
}


@functools.cache
def _called(kind: type) -> Function:
    """What runs in place of `kind(...)`. The compiler follows NumPy's functions in a closure."""
    empty = adapted_function(np.empty)  # type: ignore[arg-type]
    asarray = adapted_function(np.asarray)

    def new(shape: Array, dtype: Array = float, *more: Array, **settings: Array) -> Array:
        is_empty = not more and settings.keys() <= {"order"}  # not laid over the caller's memory
        return (empty if is_empty else kind)(shape, dtype, *more, **settings)

    def convert(*args: Array) -> Array:
        return asarray(args[0], kind)[()] if len(args) == 1 and holds_tensors(args) else kind(*args)

    return new if kind is np.ndarray else convert


class _CountsTensors(type):
    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(outline_of(x) if isinstance(x, Tensor) else x, np.ndarray)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, np.ndarray)

    def __eq__(cls, kind: object) -> bool:
        return kind is cls or kind is np.ndarray

    def __hash__(cls) -> int:
        return hash(np.ndarray)


class ndarray(np.ndarray, metaclass=_CountsTensors):
    """Equal to NumPy's class. To `isinstance`, a tensor that holds an array is one too."""


@functools.lru_cache(4096)
def _use_of(code: CodeType, offset: int) -> str:
    """Whether the value made at `offset` is "called", is beside an "is", is a "case", or none.

    The instructions that take it are the next whose piece of source lies around its own."""
    steps = list(dis.get_instructions(code))
    offset = max(i.offset for i in steps if i.offset <= offset)  # Python 3.12 may point past it
    later = [(i.opname, i.positions) for i in steps if i.offset >= offset]
    spans = [(name, (p[0], p[2]), (p[1], p[3])) for name, p in later if p and None not in p]
    for _, start, end in spans:
        if start <= spans[0][1] and end >= spans[0][2] and (start, end) != spans[0][1:]:
            names = {name for name, *span in spans if span == [start, end]}
            is_called = names & {"CALL", "CALL_KW", "CALL_FUNCTION_EX"} and start == spans[0][1]
            if "MATCH_CLASS" in names:
                return "case"
            return "called" if is_called else "is" if "IS_OP" in names else ""
    return ""


def class_for(asker: FrameType, kind: type) -> object:
    """What stands for one of the CLASSES in the frame that is asking for it."""
    use = _use_of(asker.f_code, asker.f_lasti)
    if use == "called":
        return _called(kind)
    may_test = use == "case" or (use != "is" and "isinstance" in asker.f_code.co_names)
    return ndarray if may_test and kind is np.ndarray and buffers_wanted.get() else kind
