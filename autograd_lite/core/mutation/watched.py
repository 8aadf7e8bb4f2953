"""An ndarray that reports writes. Comparing values would miss an update that changes none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..graph import Array, Function
from ..standin import is_concrete

_WRITE_TO_FIRST = {np.copyto, np.put, np.putmask, np.place, np.put_along_axis, np.fill_diagonal}


def watch(array: Array, on_write: Callable[[], None]) -> Array:
    """`array`, as an object that calls `on_write` at each write to it or to a view of it."""
    watched: Array = array.view(Watched) if is_concrete(array) else array
    watched._on_write = on_write
    return watched


def _giving_plain(name: str) -> Function:
    def method(self: Watched, /, *args: object, **settings: object) -> Any:
        return self._result(getattr(self.view(np.ndarray), name)(*args, **settings))

    return method


def _writing(name: str) -> Function:
    def method(self: Watched, /, *args: object, **settings: object) -> None:
        self._on_write()
        getattr(self.view(np.ndarray), name)(*args, **settings)

    return method


class Watched(np.ndarray[Any, Any]):
    """Whatever is computed or copied from it is a plain ndarray; only its views are watched."""

    _on_write: Callable[[], None] = staticmethod(lambda: None)

    def __array_finalize__(self, source: Array) -> None:
        if type(source) is Watched and self.base is not None:
            self._on_write = source._on_write

    def _result(self, x: Array) -> Array:
        is_view = type(x) is np.ndarray and x.base is not None and np.may_share_memory(x, self)
        return watch(x, self._on_write) if is_view else x

    def __array_wrap__(
        self, array: Array, context: object = None, scalar: bool = False, /
    ) -> Array:
        if array is self:  # it was a ufunc's `out`, as in `w.data -= step`
            self._on_write()
        return array[()] if scalar else array

    def __array_function__(
        self, function: Function, types: Iterable[type], args: Any, settings: Any
    ) -> Any:
        own = (Watched.__array_function__, np.ndarray.__array_function__)
        if any(getattr(kind, "__array_function__", None) not in own for kind in types):
            return NotImplemented
        first = next(iter((*args, *settings.values()))) if function in _WRITE_TO_FIRST else None
        plain = [x.view(np.ndarray) if type(x) is Watched else x for x in args]
        result = getattr(function, "__wrapped__", function)(*plain, **settings)
        outs = [x for x, given in zip(args[1:], plain[1:], strict=True) if given is result]
        for target in (first, settings.get("out"), *outs):
            if type(target) is Watched:
                target._on_write()
        return self._result(result)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


_MAY_COPY = """__copy__ __deepcopy__ __getitem__ __reduce_ex__ argmax argmin argpartition argsort
    astype compress copy dot flatten ravel repeat reshape round take"""
for _name in _MAY_COPY.split():
    setattr(Watched, _name, _giving_plain(_name))
for _name in ("__setitem__", "fill", "partition", "put", "sort"):
    setattr(Watched, _name, _writing(_name))
