"""Locks that survive a fork, after which the threads that held them are gone."""

from __future__ import annotations

import os
import threading
import weakref

# Held while code is being built or freed. A fork waits for it: LLVM's own locks, and a module
# that is half imported, cannot be mended in the child.
building = threading.RLock()
_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()


def new_lock() -> threading.RLock:
    """A reentrant lock that no other thread holds in a forked child."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_in_child() -> None:
    building.release()
    for lock in _locks:
        if lock.acquire(blocking=False):  # it is free, or the forking thread's own
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=building.acquire, after_in_parent=building.release, after_in_child=_free_in_child
    )
