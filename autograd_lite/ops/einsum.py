"""np.einsum in all its forms."""

import functools
import operator
import string
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.careful.products import contract
from ..core.careful.sums import wide
from ..core.complexes import projected
from ..core.graph import Array
from ..core.mutation.indexing import Scatter, setitem
from ..core.mutation.views import view
from ..core.record import operation
from ..core.table import implements
from .composites import cast, operand, positions

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # NumPy's order for sublists
_MOST_OPERANDS = 64


def _rule(
    position: int, g: Array, out: Array, *operands: Array, subscripts: str, optimize: bool | str
) -> Any:
    """The same sum, with `g` in place of one operand and that operand's labels as the output."""
    inputs, output = subscripts.split("->")
    labels, arrays = inputs.split(","), list(operands)
    own, x = labels[position], arrays[position]
    labels[position], arrays[position] = output, g
    lengths = dict(zip(own, x.shape, strict=True))
    # A label of length 1 was broadcast, so it is summed over. One with no partner is spread over.
    kept = "".join(c for c in lengths if lengths[c] != 1 and c in "".join(labels))
    share = _einsum(*arrays, subscripts=f"{','.join(labels)}->{kept}", optimize=bool(optimize))
    shape = tuple(lengths.values())
    if share.shape != shape:
        found = dict(zip(kept, share.shape, strict=True))
        share = np.broadcast_to(share.reshape([found.get(c, 1) for c in lengths]), shape)
    if len(lengths) == len(own):
        return share
    grid = dict(zip(lengths, np.indices(shape, sparse=True), strict=True))
    share = projected(share, wide(x.dtype))
    return Scatter(share, x, tuple(grid[c] for c in own))  # a repeated label reads a diagonal


@operation(*(functools.partial(_rule, k) for k in range(_MOST_OPERANDS)), product=True)
def _einsum(*operands: Array, subscripts: str, optimize: bool | str) -> Array:
    return contract(subscripts, operands, optimize)


def _put(base: Array, changed: Array, **settings: object) -> Array:
    places = _einsum(positions(base), **settings)
    return setitem(changed, base, index=np.unravel_index(places, base.shape))


def _from_sublists(args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    def letters(sublist: Any) -> str:
        if any(k is not ... and not 0 <= operator.index(k) < len(_LETTERS) for k in sublist):
            raise ValueError(f"Labels run from 0 to {len(_LETTERS) - 1}, but got {sublist}.")
        return "".join("..." if k is ... else _LETTERS[k] for k in sublist)

    inputs = ",".join(map(letters, args[1::2]))
    return (f"{inputs}->{letters(args[-1])}", args[:-1:2]) if len(args) % 2 else (inputs, args[::2])


@functools.lru_cache(256)
def _spelled_out(subscripts: str, ndims: tuple[int, ...]) -> str:
    """`subscripts` with an explicit output, and with letters in place of each ellipsis."""
    np.einsum(subscripts, *(np.ones((1,) * ndim) for ndim in ndims))  # NumPy checks the syntax
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(c for c in _LETTERS if inputs.count(c) == 1)
    terms = inputs.split(",")
    hidden = [n - len(term.replace("...", "")) for term, n in zip(terms, ndims, strict=True)]
    spare = "".join(c for c in _LETTERS[::-1] if c not in subscripts)[: max(hidden)]
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return f"{','.join(terms)}->{output.replace('...', spare)}"


@implements(
    np.einsum,
    examples=[
        lambda f, r: f("ij,jk->ik", r(2, 3), r(3, 2)),
        lambda f, r: f("ba, a", r(2, 3), r(3)),
        lambda f, r: f("...ii,...j->j...", r(2, 1, 3, 3), r(2, 2)),
        lambda f, r: f("ijk,ij,->i", r(1, 2, 2), r(3, 2), r(), optimize=True),
        lambda f, r: f("ij,j->", r(2, 3), r(1)),
        lambda f, r: f("iji->ji", r(2, 3, 2)),
        lambda f, r: f(r(2, 3), [..., 0], r(3, 2), [0, 27], [27, ...]),
    ],
)
def einsum(
    *operands: Array,
    optimize: bool | str = False,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    casting: str = "safe",
) -> Array:
    is_text = isinstance(operands[0], str)
    subscripts, operands = (operands[0], operands[1:]) if is_text else _from_sublists(operands)
    arrays = [operand(x) for x in operands]
    subscripts = _spelled_out(subscripts, tuple(x.ndim for x in arrays))
    inputs, output = subscripts.split("->")
    if len(arrays) == 1 and set(inputs) == set(output):  # NumPy gives a view, whatever the dtype
        return view(arrays[0], _einsum, _put, subscripts=subscripts, optimize=False)
    arrays = [cast(x, dtype, casting) for x in arrays]
    result = _einsum(*arrays, subscripts=subscripts, optimize=optimize)
    return result if order == "K" else np.copy(result, order)
