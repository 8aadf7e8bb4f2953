"""Writes to the caller's own arrays. The program makes new ones, which are copied in at the end."""

import operator

import numpy as np

from ..program import Value, values_in
from .guards import title_of
from .memory import are_apart, overlaps_none, owner_of
from .mirror import Mirror, Store
from .traced import Traced

PIECEMEAL_FROM_SIZE = 4096  # a smaller array is as quickly copied whole


def written(mirror: Mirror) -> dict[Value, Traced]:
    return {start: x for start, x in mirror.arrays.items() if x._recorded is not start}


def guard_writes(mirror: Mirror) -> None:
    """A write must be allowed, and must show in no array that the dry run took to be another."""
    guards, changed = mirror.guards, written(mirror)
    names = [guards.variables[start] for start in changed]
    for name, start in zip(names, changed, strict=True):
        if not guards.expect(f"{name}.flags.writeable"):
            reason = f"it writes to {title_of(start.name)}, which is read-only"
            mirror.trace.refuse(reason, "Write to a .copy() of it.", start.name)
    others = (x for x in mirror.arrays if x.kind is np.ndarray and x not in changed)
    names += [guards.variables[x] for x in others]
    apart = f"{guards.name(are_apart)}({len(changed)}, {', '.join(names)})"
    if changed and not guards.expect(apart):
        arrays = list(map(guards.value, names))
        for start, x in zip(changed, arrays, strict=False):
            if not overlaps_none(x, *(other for other in arrays if other is not x)):
                mirror.start_again(owner_of(x))  # with all those arrays as views of their owner
                path = start.name
        reason = f"it writes to {title_of(path)}, and reaches the same memory as another array"
        mirror.trace.refuse(reason, "Pass only one of the two, or a .copy().", path)


def commits(mirror: Mirror) -> list[Store]:
    """Ask for these last, once the program has all its other outputs."""
    stores: list[Store] = []
    for start, array in written(mirror).items():
        pieces = _pieces(mirror, start, array) or [(..., array.copy())]
        stores += [Store(operator.setitem, (array, *piece), start.name) for piece in pieces]
    return stores


def _pieces(mirror: Mirror, start: Value, array: Traced) -> list[tuple[object, object]]:
    """The index and value of each write such as `samples[t] = x`, if the step reads none of them
    back. They are taken out of the program, which would otherwise copy all of `samples`."""
    trace, value, chain = mirror.trace, array._recorded, []
    while value in trace.pieces:
        chain.append(value)
        value = value.args[1]
    if value is not start or array.size < PIECEMEAL_FROM_SIZE:
        return []
    calls, steps = trace.program.calls, set(chain)
    first = calls.index(chain[-1])
    rest = [call for call in calls[first:] if call not in steps]
    pieces = [trace.pieces[call] for call in reversed(chain)]
    read = {x for call in rest for x in call.operands()} | set(trace.program.outputs)
    read |= set(values_in([(call.args[0], call.settings["index"]) for call in chain]))
    if steps & read:
        return []
    calls[first:] = rest
    for index, _ in pieces:  # an index that is out of range has to show before any write
        trace.call(operator.getitem, (Traced(trace, start, array._example), index), {}, True)
    return pieces
