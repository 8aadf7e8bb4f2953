"""The lock that is held while code is being built or freed.

A fork waits for it. The child lacks the other threads, so it could never finish a module that one
of them had half imported, nor take a lock that one of them held inside LLVM.
"""

import os
import threading

building = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=building.acquire, after_in_parent=building.release, after_in_child=building.release
    )
