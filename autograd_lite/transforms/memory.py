"""How much memory there is. A system may promise more, and end the process once that is used."""

import contextlib
import functools
import os
from pathlib import Path


@functools.cache
def memory_limit() -> int:
    """In bytes: the machine's, or a container's share of it."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=2**35)  # Windows does not say, but promises no more than it has
