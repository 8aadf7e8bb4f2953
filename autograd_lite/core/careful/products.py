"""Products and running sums that keep their digits. sums.py says why they must.

A short sum is left to NumPy. A long one is a kernel, so that native code can take it whole.
"""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..graph import Array
from ..standin import kernel
from .sums import LONGEST_SINGLE_RUN, add_along, longest_run, widened

LANES = 4  # BLAS spreads a sum over several totals, so each run is that much shorter
LONG = LANES * LONGEST_SINGLE_RUN
PRODUCT_BLOCK = 512
# BLAS cuts a product of two matrices into blocks itself, once it has so many multiplications.
BLAS_BLOCKS_FROM = 2**20
BLAS_BLOCK = 2**16


def multiply_matrices(a: Array, b: Array) -> Array:
    """`a @ b`, for arrays or tensors."""
    if getattr(a, "size", 0) > LONG and a.shape[-1] > LONG and _is_long_product(a, b):
        return blocked_matmul(a, b)
    if type(a) is type(b) is np.ndarray and a.ndim == b.ndim == 2 and a.size < 2**15 > b.size:
        return a.dot(b)  # the same product, begun half a microsecond sooner
    return a @ b


def _is_long_product(a: Array, b: Array) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.size and b.ndim):
        return False
    terms, dtype = a.shape[-1], np.promote_types(a.dtype, b.dtype)
    return b.shape[max(b.ndim - 2, 0)] == terms > LANES * longest_run(dtype)


@kernel(equals=np.matmul)
def blocked_matmul(a: Array, b: Array) -> Array:
    left, right = (
        _for_blas(a[None] if a.ndim == 1 else a),
        _for_blas(b[:, None] if b.ndim == 1 else b),
    )
    (rows, terms), columns = left.shape[-2:], right.shape[-1]
    by_blas = min(rows, columns) > 1 and rows * columns * min(terms, BLAS_BLOCK) >= BLAS_BLOCKS_FROM
    block = BLAS_BLOCK if by_blas else PRODUCT_BLOCK
    count, extra = divmod(terms, block)
    if not count:
        total = left @ right
    else:
        lefts = left[..., extra:].reshape(*left.shape[:-1], count, block)
        rights = right[..., extra:, :].reshape(*right.shape[:-2], count, block, columns)
        total = add_along(lefts.swapaxes(-2, -3) @ rights, -3)
        if extra:
            total += left[..., :extra] @ right[..., :extra, :]
    total = total.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))
    return total.astype(np.promote_types(a.dtype, b.dtype), copy=False)[()]


def _for_blas(x: Array) -> Array:
    """NumPy multiplies float16, and layouts that BLAS cannot take, with one running total."""
    if x.flags.forc:
        return widened(x)
    strides = [stride for stride, n in zip(x.strides[-2:], x.shape[-2:], strict=True) if n > 1]
    fits = min(strides) > 0 and (len(strides) == 1 or x.itemsize in strides)
    return widened(x if fits else np.ascontiguousarray(x))


def contract(subscripts: str, operands: Sequence[Array], optimize: object) -> Array:
    """`np.einsum`, for subscripts with an explicit output and no ellipsis."""
    terms = _count_terms(subscripts, *[x.shape for x in operands])
    if terms > LANES * min([longest_run(x.dtype) for x in operands]):
        return blocked_einsum(subscripts, *operands)
    return np.einsum(subscripts, *operands, optimize=optimize)  # type: ignore[call-overload]


@functools.lru_cache(256)
def _count_terms(subscripts: str, *shapes: tuple[int, ...]) -> int:
    inputs, output = subscripts.split("->")
    terms = math.prod(n for label, n in _lengths(inputs, *shapes).items() if label not in output)
    return terms if all(map(all, shapes)) else 0


def _lengths(labels: str, *shapes: tuple[int, ...]) -> dict[str, int]:
    pairs = zip(labels.replace(",", ""), sum(shapes, ()), strict=True)
    return dict(sorted(pairs))  # the longest wins, since a length of 1 broadcasts


@kernel(equals=np.einsum)
def blocked_einsum(subscripts: str, *operands: Array) -> Array:
    """The same sum, as products of two matrices at a time."""
    inputs, output = subscripts.split("->")
    dtype = np.result_type(*operands)
    arrays = [widened(x.astype(dtype, copy=False)) for x in operands]
    factors = list(zip(inputs.split(","), arrays, strict=True))
    path: Sequence[Array] = [range(len(operands))]
    if len(operands) > 2:
        path = np.einsum_path(subscripts, *operands, optimize=("greedy", 2**62))[0][1:]
    for positions in path:
        taken = [factors.pop(position) for position in sorted(positions, reverse=True)][::-1]
        while len(taken) > 1:
            first, second, *rest = taken
            needed = output + "".join(labels for labels, _ in factors + rest)
            taken = [_product_of_two(first, second, needed), *rest]
        factors += taken
    labels, total = _only(*factors[0], output)
    lengths = _lengths(inputs, *(x.shape for x in operands))
    total = total.transpose([labels.index(label) for label in output if label in labels])
    total = total.reshape([lengths[label] for label in output])
    return total.astype(dtype, copy=len(operands) == 1)[()]


def _only(labels: str, x: Array, needed: str) -> tuple[str, Array]:
    """`x` with one axis for each needed label that is longer than 1, summed over the others."""
    distinct = "".join(dict.fromkeys(labels))
    x = np.einsum(f"{labels}->{distinct}", x)
    spare = tuple(k for k, c in enumerate(distinct) if c not in needed or x.shape[k] == 1)
    kept = "".join(c for k, c in enumerate(distinct) if k not in spare)
    is_sum = any(x.shape[k] != 1 for k in spare)
    return kept, add_along(x, spare) if is_sum else x.squeeze(spare)


def _product_of_two(
    first: tuple[str, Array], second: tuple[str, Array], needed: str
) -> tuple[str, Array]:
    first, second = (_only(*factor, string.ascii_letters) for factor in (first, second))
    (left, a), (right, b) = _only(*first, needed + second[0]), _only(*second, needed + first[0])
    lengths = _lengths(left + right, a.shape, b.shape)
    batch = [c for c in left if c in right and c in needed]
    summed = [c for c in left if c not in needed]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def matrices(labels: str, x: Array, *groups: list[str]) -> Array:
        x = x.transpose([labels.index(c) for group in groups for c in group])
        return x.reshape([math.prod(lengths[c] for c in group) for group in groups])

    a, b = matrices(left, a, batch, rows, summed), matrices(right, b, batch, summed, columns)
    if not (rows or columns) and a.strides[0] < a.strides[2]:  # no reuse, and strided sums
        product = add_along(a[:, 0] * b[..., 0], 1)
    else:
        product = multiply_matrices(a, b) if summed else a * b
    labels = "".join(batch + rows + columns)
    return labels, product.reshape([lengths[c] for c in labels])


def convolved(a: Array, v: Array, mode: str) -> Array:
    """`np.convolve`, in the mode "full" or "valid"."""
    if min(a.size, v.size) > LONG and mode in ("full", "valid"):
        return blocked_convolve(a, v, mode=mode)
    return np.convolve(a, v, mode)  # type: ignore[call-overload]


@kernel
def blocked_convolve(a: Array, v: Array, mode: str) -> Array:
    """Halves the shorter signal until its sums are short."""
    dtype, (v, a) = np.result_type(a, v), sorted(map(widened, (a, v)), key=len)
    if len(v) <= LANES * longest_run(np.result_type(a, v)):
        return np.convolve(a, v, mode).astype(dtype, copy=False)  # type: ignore[call-overload]
    half = len(v) // 2
    if mode == "valid":
        total = blocked_convolve(a[len(v) - half :], v[:half], mode)
        total += blocked_convolve(a[:-half], v[half:], mode)
    else:
        total = np.zeros(len(a) + len(v) - 1, np.result_type(a, v))
        total[: len(a) + half - 1] = blocked_convolve(a, v[:half], mode)
        total[half:] += blocked_convolve(a, v[half:], mode)
    return total.astype(dtype, copy=False)


def running_sum(x: Array, axis: int) -> Array:
    """`np.cumsum` along one axis."""
    if x.shape[normalize_axis_index(axis, x.ndim)] > longest_run(x.dtype):
        return blocked_cumsum(x, axis=axis)
    return np.cumsum(x, axis)


@kernel(equals=np.cumsum)
def blocked_cumsum(x: Array, axis: int) -> Array:
    if x.itemsize < 8:
        total = x.astype(np.float64)
        return np.cumsum(total, axis, out=total).astype(x.dtype)
    # Each block starts from the very number that the last one ended on, so that the running sum
    # of positive terms never falls.
    total = np.empty_like(x)
    rows, totals = x.swapaxes(0, axis), total.swapaxes(0, axis)
    span = math.isqrt(len(rows))
    count, extra = divmod(len(rows), span)
    shape = (count, span, *rows.shape[1:])
    np.cumsum(rows[:extra], 0, out=totals[:extra])
    blocks = np.cumsum(rows[extra:].reshape(shape), 1, out=totals[extra:].reshape(shape))
    if extra:
        blocks[0] += totals[extra - 1]
    blocks[1:] += np.cumsum(blocks[:-1, -1:], 0)
    return total
