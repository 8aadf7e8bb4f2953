"""What sets some of the library's packages apart. Each enters itself here, in its __init__.py."""

ROOT = __name__.partition(".")[0]

# A node points at the line of source that made it: the first one outside these packages.
HIDDEN: set[str] = set()
# Pure functions of their arguments, which a compiled function can call as they are.
ENGINE: set[str] = set()
# These study whole graphs or functions, so a function that calls them is not compiled.
READERS: set[str] = set()


def add_engine(*names: str) -> None:
    ENGINE.update(names)
    HIDDEN.update(names)
