"""One line that says how far a check has come, once it has turned out to be long."""

import sys
import time
from collections.abc import Iterator, Sequence

from ..core.graph import T

DELAY_SECONDS = 2.0


def counted(things: Sequence[T], noun: str) -> Iterator[T]:
    """`things` in turn. The line is wiped at the end."""
    due, line = time.monotonic() + DELAY_SECONDS, ""
    for number, thing in enumerate(things, 1):
        if time.monotonic() >= due:
            line = f"gradcheck: {noun} {number:,} of {len(things):,}"
            print(line, end="\r", file=sys.stderr, flush=True)
            due = time.monotonic() + DELAY_SECONDS / 4
        yield thing
    if line:
        print(" " * len(line), end="\r", file=sys.stderr, flush=True)
