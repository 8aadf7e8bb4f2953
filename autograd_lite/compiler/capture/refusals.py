"""Saying why a dry run ended, at which of the user's lines, and what to do about it."""

import dis
import functools
import inspect
import itertools
import linecache
import operator
import os
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType

from ...core.packages import ROOT
from .guards import title_of

Line = tuple[CodeType, int]
About = str | Exception | Line  # what finds the line: the path of an object, an error, or the line
Cause = tuple[str, str]  # a reason, and its fix
Notes = dict[tuple[Cause, str, Line | None], list[object]]  # see `Trace.hold_fixed`

# Why a function may need one trace after another.
NEW_SHAPE = "{} keeps changing its size or dtype", "Pad it to a few sizes, and mask the rest."
NEW_SETTING = "{} keeps changing", "Pass a number or an array in its place."
NEW_BRANCH = "it keeps taking other branches", "Use np.where, and loop a fixed number of times."
NEW_NUMBER = "a size, index or seed keeps changing", "Mask with np.where, or index a NumPy array."
NEW_SELECTION = "an array keeps changing its size", "Write np.where(mask, x, 0) for x[mask]."
NEW_CONSTANT = "a constant keeps changing", "Use .to_numpy(), or call a solver in an ag.primitive."

DO_IT_OUTSIDE = "Do that outside the compiled function, and pass in what comes of it."
UNKNOWN = "which is not known to be free of effects"
WRAP_IT = "Call it outside the compiled function, or from an ag.primitive that is defined outside."
DRAW_IT = "Make rng = np.random.default_rng(seed) outside, and draw from that."
SAY_IT_OUTSIDE = "Return the values or append them to a list, and report them outside."
MEND_THE_ERROR = "If the plain function has no such error, move that line out of it."
_FIXES = dict.fromkeys(("io", "_io", "logging", "warnings", "_warnings"), SAY_IT_OUTSIDE)
_FIXES |= dict.fromkeys(("datetime", "posix", "time"), DO_IT_OUTSIDE)
_FIXES |= {"random": DRAW_IT, "copy": "Copy each array, as in [p.copy() for p in arrays]."}


class Untraceable(BaseException):
    """Ends a dry run. The user's `except Exception` does not catch it."""


@functools.cache
def is_installed(filename: str) -> bool:
    """Whether a file belongs to Python or to a library, rather than to the user."""
    homes = (os.path.dirname(os.__file__), *sys.modules[ROOT].__path__)
    is_below = filename.startswith(("<frozen", *(home + os.sep for home in homes)))
    return is_below or "site-packages" in filename or "dist-packages" in filename


def fix_for(thing: object, title: str) -> str:
    """What to do about a function or an object of which nothing is known."""
    kind = type(getattr(thing, "__self__", thing) if inspect.isroutine(thing) else thing)
    homes = {kind.__module__, str(getattr(thing, "__module__", ""))}
    if thing is print:
        return SAY_IT_OUTSIDE
    for home in homes & _FIXES.keys():
        return _FIXES[home]
    if any(re.search("random|rvs|sample", name) for name in (title, *homes)):
        return DRAW_IT
    if not callable(thing):
        return "Take what is needed from it outside, as numbers, arrays, a dict or a dataclass."
    return WRAP_IT


def raised(name: object, error: Exception) -> Cause:
    if re.search("read-only|writable", str(error)):  # as all of a dry run's arrays are
        return f"{name} writes to an argument", "Assign its result instead, as in a[...] = f(a)."
    return f"{name} raised {error!r}", MEND_THE_ERROR


def _frames() -> list[tuple[FrameType, int]]:
    """The frames inside the dry run that is going on, with their lines, from the inside out."""
    stack = traceback.walk_stack(sys._getframe())
    return list(itertools.takewhile(lambda at: at[0].f_code.co_name != "_attempt_dry_run", stack))


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> Line | None:
    """The first of these lines that is in the user's code."""
    lines = [(f.f_code, line) for f, line in frames if not is_installed(f.f_code.co_filename)]
    # The methods that dataclasses write have no text to show, so they come last.
    return min(lines, key=lambda line: line[0].co_filename == "<string>", default=None)


def running_line() -> Line | None:
    return _innermost(_frames())


def operands(step: dis.Instruction) -> tuple[object, ...]:
    """What an instruction names. From Python 3.13 on, one may load or store two variables."""
    return step.argval if type(step.argval) is tuple and step.argval else (step.argval,)


def line_about(path: str, codes: Sequence[CodeType]) -> Line | None:
    """The first line that mentions the end of `path`; or else the outermost function's return."""
    steps = [(code, step) for code in codes for step in dis.get_instructions(code)]
    found = [
        (code, step)
        for name in re.findall(r"[^\W\d]\w*", path.rpartition(":")[2])[::-1]
        for code, step in steps
        if step.opname.startswith(("LOAD", "STORE")) and name in operands(step)
    ]
    found += [(c, step) for c, step in steps[::-1] if c is codes[0] and "RETURN" in step.opname]
    lines = ((code, step.positions.lineno) for code, step in found if step.positions)
    return next(((code, line) for code, line in lines if line), None)


def _written(reason: str, fix: str, line: Line | None) -> str:
    """The text of `.fallback`. With no `line`, it names the one that called the function."""
    if (line := line or _innermost(traceback.walk_stack(sys._getframe()))) is None:
        return f"{reason}.\n{fix}"
    filename, number = line[0].co_filename, line[1]
    text = linecache.getline(filename, number).strip()
    quoted = f"\n    {text}" * bool(text)
    return f"{reason} ({os.path.basename(filename)}:{number}).{quoted}\n{fix}"


def message(reason: str, fix: str, about: About, codes: Sequence[CodeType]) -> str:
    """`codes` are those of the user's functions that the dry run has reached."""
    frames = _frames()
    if isinstance(about, Exception):
        frames = list(traceback.walk_tb(about.__traceback__))[::-1]
    # Where another library's code was being traced, name what the user called.
    below = itertools.takewhile(lambda at: is_installed(at[0].f_code.co_filename), frames)
    for frame in [at[0] for at in below if getattr(at[0].f_globals, "is_users", False)][-1:]:
        home = frame.f_globals["__name__"]
        why = UNKNOWN if home in _FIXES else f"and there {reason}"
        reason = f"it calls {home}.{frame.f_code.co_qualname}, {why}"
        fix = _FIXES.get(home, DO_IT_OUTSIDE)
    if isinstance(about, tuple) and not is_installed(about[0].co_filename):
        return _written(reason, fix, about)
    path = about if isinstance(about, str) else ""
    return _written(reason, fix, _innermost(frames) or line_about(path, codes))


def difference(notes: Notes, earlier: Notes, codes: Sequence[CodeType]) -> str:
    """The first thing that two traces hold fixed at different values, and what to do about it.
    For a first trace, the likeliest: the line that has asked most often about values."""
    likeliest = max((key for key in notes if key[2]), key=lambda k: len(notes[k]), default=None)
    for key, answers in notes.items():
        if (
            any(map(operator.ne, answers, earlier.get(key, answers)))
            if earlier
            else key is likeliest
        ):
            (reason, fix), path, line = key
            return _written(reason.format(title_of(path)), fix, line or line_about(path, codes))
    return ""
