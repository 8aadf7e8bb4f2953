"""Windows that slide over images of (examples, channels, height, width)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.careful.sums import longest_run
from ..core.graph import Array, Shape
from ..core.mutation.indexing import setitem
from ..core.record import operation
from ..core.standin import kernel
from ..core.tensor import values_of
from ..ops.composites import as_floats

Pair = tuple[int, int]


@dataclass(frozen=True)
class Slide:
    """How a window moves. `margins` are the zeros before and after the rows, then the columns.

    Kernels take these fields as their settings, `how`.
    """

    size: Pair
    stride: Pair
    dilation: Pair = (1, 1)
    margins: tuple[Pair, Pair] = ((0, 0), (0, 0))

    def span(self, axis: int) -> int:
        return (self.size[axis] - 1) * self.dilation[axis] + 1

    def padded(self, shape: Shape) -> Shape:
        return *shape[:2], shape[2] + sum(self.margins[0]), shape[3] + sum(self.margins[1])

    def inside(self, shape: Shape) -> tuple[slice, ...]:
        """The index of images of `shape` among their margins."""
        (top, _), (left, _) = self.margins
        return np.s_[:, :, top : top + shape[2], left : left + shape[3]]

    def positions(self, shape: Shape) -> Pair:
        rows, columns = (self.padded(shape)[2 + k] - self.span(k) for k in range(2))
        if min(rows, columns) < 0:
            raise ValueError(
                f"A window of {self.span(0), self.span(1)} does not fit in images of "
                f"{self.padded(shape)[2:]}.\nUse a smaller one, or padding."
            )
        return rows // self.stride[0] + 1, columns // self.stride[1] + 1


def pair(value: ArrayLike, name: str, least: int) -> Pair:
    both = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in both):
        raise ValueError(f"{name} must be a whole number from {least} up, or two, not {value!r}.")
    return both[0].__index__(), both[1].__index__()


def as_images(x: ArrayLike, function: str) -> Array:
    x = as_floats(x)
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{function} needs images of (examples, channels, height, width), but got shape "
            f"{x.shape}.\nFor grey images of (examples, height, width), pass x[:, None]."
        )
    return x


def with_margins(x: Array, slide: Slide, fill: float = 0) -> Array:
    if not any(map(any, slide.margins)):
        return x
    # Unlike np.pad, this keeps the order that the axes have in memory.
    frame = np.zeros_like(values_of(x), shape=slide.padded(x.shape)) + fill
    return setitem(x, frame, index=slide.inside(x.shape))


@operation(lambda g, out, x, **how: overlap_add(g, shape=x.shape, **how), rearranges=True)
@kernel(is_view=True, batches_as="examples first")
def windows(x: Array, **how: Array) -> Array:
    """A view of (examples, channels, rows, columns, *size) of images that have their margins."""
    slide = Slide(**how)
    every = np.lib.stride_tricks.sliding_window_view(x, (slide.span(0), slide.span(1)), (2, 3))
    return every[:, :, *(slice(None, None, step) for step in (*slide.stride, *slide.dilation))]


@operation(lambda g, out, patches, shape, **how: windows(g, **how), linear=True, selects=True)
@kernel(adds_through=lambda out, x, shape, **how: windows(out, **how), batches_as="examples first")
def overlap_add(patches: Array, shape: Shape, **how: Array) -> Array:
    """Add each patch back where `windows` took it from."""
    slide = Slide(**how)
    is_long = patches.shape[4] * patches.shape[5] > longest_run(patches.dtype)
    dtype = np.promote_types(patches.dtype, np.float64) if is_long else patches.dtype
    # With examples last, every addition runs along long stretches of memory.
    total = np.zeros((shape[2], shape[1], shape[3], shape[0]), dtype).transpose(3, 1, 0, 2)
    (rows, columns), (down, across) = patches.shape[2:4], slide.stride
    for i, j in np.ndindex(slide.size):
        under = total[:, :, i * slide.dilation[0] :: down, j * slide.dilation[1] :: across]
        under[:, :, :rows, :columns] += patches[..., i, j]
    return total.astype(patches.dtype, copy=False)


def patches_of(x: Array, **how: Array) -> Array:
    margins = (0, 0), (0, 0), *how["margins"]
    return windows(np.pad(x, margins) if any(map(any, margins)) else x, **how)


@kernel(formula=patches_of, batches_as="examples first")
def packed_patches(x: Array, **how: Array) -> Array:
    """`patches_of`, laid out so that the patches of each row of positions are a matrix for BLAS.

    Each row of the images is copied once for each column of the window, and the rows of the window
    then follow one another in memory. That is a third of the usual copying for 3 × 3.
    """
    slide, (examples, channels, height, _) = Slide(**how), x.shape
    (_, columns), width, rows = slide.positions(x.shape), x.shape[3], slide.padded(x.shape)[2]
    (top, _), (left, _), step = *slide.margins, slide.stride[1]
    strips = np.empty((rows, slide.size[1], channels, columns, examples), x.dtype)
    strips[:top] = strips[top + height :] = 0
    x = x.transpose(2, 1, 3, 0)
    x = x if x.strides[3] == x.itemsize else x.copy()
    for j, strip in enumerate(strips[top : top + height].swapaxes(0, 1)):
        start = j * slide.dilation[1] - left
        first, stop = (min(max(-((start - edge) // step), 0), columns) for edge in (0, width))
        strip[:, :, :first] = strip[:, :, stop:] = 0
        strip[:, :, first:stop] = x[:, :, start + first * step :: step][:, :, : stop - first]
    every = np.lib.stride_tricks.sliding_window_view(strips, slide.span(0), 0)
    return every[:: slide.stride[0], ..., :: slide.dilation[0]].transpose(4, 2, 0, 3, 5, 1)
