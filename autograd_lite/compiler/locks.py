"""What is held off while code is being built: other threads, forks, and Python's collector.

A fork waits for the lock. The child lacks the other threads, so it could never finish a module that
one of them had half imported, nor take a lock that one of them held inside LLVM.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

building = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=building.acquire, after_in_parent=building.release, after_in_child=building.release
    )


@contextmanager
def without_collections() -> Iterator[None]:
    """Python would spend half of a long trace's time looking for garbage among its calls."""
    if was_on := gc.isenabled():  # if not, another thread may be about to turn it on again
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
