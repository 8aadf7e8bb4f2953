"""One nest for many, where they differ only in their extents and strides.

The slices of a triangular loop have a new length at each turn. They share code that reads those
numbers as it runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, SupportsInt, cast

from .flatten import Nest
from .ir import Ints

SHARED_FROM = 6  # fewer nests each get code of their own, which is a little faster


class Open(NamedTuple):
    """Stands in a nest for a number that it is given at each launch."""

    position: int
    most: int

    def __int__(self) -> int:
        return self.most


def generalised(nests: Iterable[Nest]) -> dict[Nest, tuple[Nest, Ints]]:
    """For each nest, the one to compile in its place, and the numbers to launch that with."""
    families: dict[Nest, list[Nest]] = defaultdict(list)
    for nest in dict.fromkeys(nests):
        # Strides of 0 and ±1 have instructions of their own, and so have a product's tiles.
        outline = [2] * len(nest.loops) + [s if abs(s) <= 1 else 2 for s in _strides(nest)]
        families[nest if nest.factors else _with_numbers(nest, outline)].append(nest)
    found: dict[Nest, tuple[Nest, Ints]] = {}
    for family in families.values():
        if len(family) < SHARED_FROM:
            found |= {nest: (nest, ()) for nest in family}
            continue
        columns = list(zip(*([*nest.loops, *_strides(nest)] for nest in family), strict=True))
        differing = list(dict.fromkeys(column for column in columns if len(set(column)) > 1))
        numbers = [Open(differing.index(x), max(x)) if x in differing else x[0] for x in columns]
        general = _with_numbers(family[0], numbers)
        found |= {nest: (general, own) for nest, *own in zip(family, *differing, strict=True)}
    return found


def _strides(nest: Nest) -> list[int]:
    return [stride for line in nest.lines for stride in line.strides]


def _with_numbers(nest: Nest, numbers: Iterable[SupportsInt]) -> Nest:
    """`nest` with other extents, and then other strides."""
    take = cast(Iterator[int], iter(numbers)).__next__  # only loops.py sees an Open
    loops = tuple([take() for _ in nest.loops])
    lines = [x._replace(strides=tuple([take() for _ in x.strides])) for x in nest.lines]
    return nest._replace(loops=loops, lines=tuple(lines))
