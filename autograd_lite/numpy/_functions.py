"""NumPy's functions, each behind a look at its arguments."""

import functools
from typing import Any

import numpy as np

from ..core.buffers import buffers_wanted
from ..core.graph import Array, Function
from ..core.lists import LISTS, holds_tensors, stacked
from ..core.packages import ROOT
from ..core.standin import is_plain
from ..core.table import CONSTRUCTORS
from ..core.tensor import Tensor, outline_of, wrap
from ..ops.composites import operand, rearranged
from ..transforms.batching.batched import Batched

_BUFFERS = {np.zeros, np.empty, np.ones, np.full, np.eye, np.identity, np.tri}
_BUFFERS |= {np.zeros_like, np.empty_like, np.ones_like, np.full_like}
# To these a list means several arrays, which need not have one shape.
_OF_SEVERAL = {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
_OF_SEVERAL |= {np.select, np.choose, np.piecewise, np.lexsort, np.linalg.multi_dot}
_OF_SEVERAL |= {np.histogram2d, np.histogramdd, np.ravel_multi_index}
_WRITERS = {np.copyto, np.put, np.put_along_axis, np.putmask, np.place, np.fill_diagonal}
_LISTS, _NO_ARRAYS = (list, tuple), (Tensor, Batched)
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer")


def _as_array(x: Array) -> Array:
    """`stacked`, but for whole numbers, which may be a shape or some axes."""
    is_sizes = type(x) in LISTS and all(isinstance(n, int | np.integer) for n in x)
    return x if is_sizes else stacked(x)


def _as_arrays(x: Array) -> Array:
    return type(x)(map(stacked, x)) if type(x) in LISTS else x


def _taking_lists(function: Function, convert: Function) -> Function:
    kept = function in _WRITERS  # the target must not become a temporary

    def call(*args: Array, **settings: Array) -> Array:
        for x in (*args, *settings.values()) if settings else args:
            if type(x) in LISTS and holds_tensors(x):
                named = {k: v if k == "out" else convert(v) for k, v in settings.items()}
                return function(*args[:kept], *map(convert, args[kept:]), **named)
        return function(*args, **settings) if settings else function(*args)

    return call


def _constructor(function: Function) -> Function:
    """NumPy hands none of these to a tensor, unless it comes as `like=`."""
    on_tensors, is_buffer = CONSTRUCTORS.get(function), function in _BUFFERS
    is_unset = function is np.empty or function is np.empty_like
    start = function is np.full  # whose first argument is a shape
    if function in (np.zeros_like, np.empty_like, np.ones_like):
        function = _taking_lists(function, _as_array)

    def call(*args: Array, **settings: Array) -> Array:
        make = function
        if on_tensors is not None and "like" not in settings:
            for x in (*args[start:], *settings.values()) if settings else args[start:]:
                kind = type(x)
                if holds_tensors(x) if issubclass(kind, _LISTS) else issubclass(kind, _NO_ARRAYS):
                    make = on_tensors
        made = make(*args, **settings) if settings else make(*args)
        if is_buffer and buffers_wanted.get() and is_plain(made) and made.dtype.kind in "fc":
            return wrap(np.zeros_like(made) if is_unset else made)  # a stray NaN would spread
        return made

    return call


def _isscalar(element: object) -> bool:
    return np.isscalar(outline_of(element) if isinstance(element, Tensor) else element)


class _Joiner:
    """`np.r_` or `np.c_`."""

    adapts_numpy = True  # the compiler makes one around its own stand-in for the original

    def __init__(self, original: Any) -> None:
        self.original = original

    def __getitem__(self, key: Array) -> Array:
        parts: Array = key if type(key) is tuple else (key,)
        if not holds_tensors(parts):
            return self.original[key]
        how = parts[:1] if isinstance(parts[0], str) else ()
        parts = [np.r_[x] if type(x) is slice else stacked(x) for x in parts[len(how) :]]
        arrays = list(map(operand, parts))
        dtype = np.result_type(*(operand(x) if type(x) in LISTS else x for x in parts))
        joined = rearranged(lambda *numbers: self.original[(*how, *numbers)], *arrays)
        return joined.astype(dtype, copy=False)


@functools.cache  # np.abs is np.absolute
def adapted_function(f: Any) -> Function:
    if f is np.isscalar:
        call = _isscalar
    elif f in _BUFFERS or f in CONSTRUCTORS:
        call = _constructor(f)
    elif isinstance(f, np.ufunc | type(np.sum)) and f is not np.block:  # which nests lists
        call = _taking_lists(f, _as_arrays if f in _OF_SEVERAL else _as_array)
    else:
        return f
    for name in (k for k in dir(f) if isinstance(f, np.ufunc) and not k.startswith("_")):
        member = getattr(f, name)
        setattr(call, name, _taking_lists(member, _as_array) if name in _UFUNC_METHODS else member)
    functools.update_wrapper(call, f, updated=())
    # So that pickle finds this function, and not NumPy's.
    call.__module__, call.__qualname__ = f"{ROOT}.{getattr(f, '__module__', 'numpy')}", f.__name__
    return call


def adapted(thing: Any) -> object:
    """What autograd_lite.numpy has in place of one of NumPy's names."""
    if thing is np.r_ or thing is np.c_:
        return _Joiner(thing)
    return adapted_function(thing) if callable(thing) else thing
