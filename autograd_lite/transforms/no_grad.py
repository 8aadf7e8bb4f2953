"""Switching recording off."""

import functools
import inspect
from typing import Any, cast

from ..core.graph import mode, recording
from ..core.table import F

_outer = mode("outer", tuple[bool, ...]())


class no_grad:
    """Record nothing inside `with ag.no_grad():`, or in a function under `@ag.no_grad()`.

    Other threads and asyncio tasks go on recording.
    """

    def __enter__(self) -> None:
        _outer.set((*_outer.get(), recording.get()))
        recording.set(False)

    def __exit__(self, *exception: object) -> None:
        recording.set(_outer.get()[-1])
        _outer.set(_outer.get()[:-1])

    def __call__(self, f: F) -> F:
        def plain(*args: object, **settings: object) -> Any:
            with self:
                return f(*args, **settings)

        async def coroutine(*args: object, **settings: object) -> Any:
            with self:
                return await f(*args, **settings)

        def generator(*args: object, **settings: object) -> Any:
            steps, sent = f(*args, **settings), None
            while True:
                try:
                    with self:
                        item = steps.send(sent)
                except StopIteration as end:
                    return end.value
                sent = yield item

        if inspect.isgeneratorfunction(f):
            return cast(F, functools.wraps(f)(generator))
        return cast(F, functools.wraps(f)(coroutine if inspect.iscoroutinefunction(f) else plain))
