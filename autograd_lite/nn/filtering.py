"""Convolution of images laid out as (examples, channels, height, width).

It is a sum of products of patches and filters, and so are its two gradients. Their axes have these
letters: example n, group g, channel c, filter f, position h and w, and place in the window i and j.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..core.careful.products import blocked_einsum
from ..core.careful.sums import add_along
from ..core.graph import Array, Shape
from ..core.record import operation
from ..core.table import with_examples
from ..ops.composites import as_floats
from .windows import Pair, Slide, as_images, overlap_add, packed_patches, pair, patches_of

LONG_ROW = 128  # positions in one row of all the images, from which it is a product by itself
Padding = int | Pair | str


def _einsum(subscripts: str, a: Array, b: Array) -> Array:
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return (blocked_einsum if are_arrays else np.einsum)(subscripts, a, b)


def _in_groups(x: Array, axis: int, groups: int) -> Array:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _joined(x: Array, axis: int) -> Array:
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


def _patches(x: Array, w: Array, slide: Slide) -> Array:
    """What the filters `w` see of `x`, as gijchwn."""
    patches = (packed_patches if isinstance(x, np.ndarray) else patches_of)(x, **vars(slide))
    return _in_groups(patches, 1, x.shape[1] // w.shape[1]).transpose(1, 5, 6, 2, 3, 4, 0)


def _filtering(subscripts: str, w: Array, x: Array) -> Array:
    """The filters, as gfijc, times an array whose axes start with g and end in hwn."""
    w = _in_groups(w, 0, len(x)).transpose(0, 1, 3, 4, 2)
    if x.shape[-2] * x.shape[-1] < LONG_ROW:
        return _einsum(f"gfijc,{subscripts}", w, x)
    return _einsum(f"hgfijc,{subscripts}", np.broadcast_to(w, (x.shape[-3], *w.shape)), x)


def _with_patches(x: Array, w: Array, slide: Slide) -> tuple[Array, Array]:
    patches = _patches(x, w, slide)
    return _joined(_filtering("gijchwn->hwngf", w, patches), 3).transpose(2, 3, 0, 1), patches


def _spread(y: Array, w: Array, shape: Shape, slide: Slide) -> Array:
    """The images of `shape` that get each value of `y`, times its filter, under its window."""
    groups = shape[1] // w.shape[1]
    spans = slide.span(0) - 1, slide.span(1) - 1
    rows, columns = ((n - a, n - b) for n, (a, b) in zip(spans, slide.margins, strict=True))
    is_alike = slide.stride == (1, 1) and 2 * math.prod(shape[2:]) <= 3 * math.prod(y.shape[2:])
    if is_alike and min(rows + columns) >= 0:  # then this is a convolution too, by turned filters
        w = _joined(_in_groups(w, 0, groups).swapaxes(1, 2), 0)[:, :, ::-1, ::-1]
        return _with_patches(y, w, replace(slide, margins=(rows, columns)))[0]
    patches = _filtering("gfhwn->ijhwngc", w, _in_groups(y, 1, groups).transpose(1, 2, 3, 4, 0))
    patches = _joined(patches, 5).transpose(4, 5, 2, 3, 0, 1)
    return overlap_add(patches, shape=slide.padded(shape), **vars(slide))[slide.inside(shape)]


def _by_filters(y: Array, patches: Array) -> Array:
    y = _in_groups(y, 1, len(patches)).transpose(3, 1, 2, 4, 0)
    if y.shape[-2] * y.shape[-1] < LONG_ROW:
        total = _einsum("hgfwn,gijchwn->gijcf", y, patches)
    else:
        total = add_along(_einsum("hgfwn,gijchwn->hgijcf", y, patches), 0)
    return _joined(total.transpose(0, 4, 3, 1, 2), 0).copy()


@operation(
    lambda g, out, x, w, memo, slide: _spread(g, w, x.shape, slide),
    lambda g, out, x, w, memo, slide: _by_filters(
        g, _patches(x, w, slide) if memo is None else memo
    ),
    with_memo=_with_patches,
    product=True,
)
def _conv2d(x: Array, w: Array, slide: Slide) -> Array:
    return _with_patches(x, w, slide)[0]


@operation(
    lambda g, out, x, w, shape, slide: _with_patches(g, w, slide)[0],
    lambda g, out, x, w, shape, slide: _by_filters(x, _patches(g, w, slide)),
    product=True,
)
def _conv_transpose2d(x: Array, w: Array, shape: Shape, slide: Slide) -> Array:
    return _spread(x, w, shape, slide)


def _slide(w: Array, stride: int | Pair, padding: Padding, dilation: int | Pair) -> Slide:
    slide = Slide(w.shape[2:], pair(stride, "stride", 1), pair(dilation, "dilation", 1))
    if padding != "same":
        above, beside = pair(0 if padding == "valid" else padding, "padding", 0)
        return replace(slide, margins=((above, above), (beside, beside)))
    if slide.stride != (1, 1):
        raise ValueError('padding="same" needs stride=1. Give the padding as a number.')
    rows, columns = (((slide.span(k) - 1) // 2, slide.span(k) // 2) for k in range(2))
    return replace(slide, margins=(rows, columns))


def check_groups(groups: int, *counts: int) -> None:
    if not isinstance(groups, int | np.integer) or groups < 1 or any(n % groups for n in counts):
        raise ValueError(f"groups must divide the numbers of channels, {counts}, not be {groups}.")


@with_examples(
    lambda f, r: f(r(2, 2, 4, 3), r(3, 2, 2, 2)),
    lambda f, r: f(r(1, 4, 5), r(2, 1, 3, 2), stride=(2, 3), padding=1),
    lambda f, r: f(r(1, 4, 3, 3), r(2, 2, 2, 2), padding="same", dilation=(2, 1), groups=2),
)
def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    stride: int | Pair = 1,
    padding: Padding = 0,
    dilation: int | Pair = 1,
    groups: int = 1,
) -> Array:
    """Slide the filters `w`, of (filters, channels / groups, height, width), over the images `x`.

    As in PyTorch the filters are not flipped. `stride`, `padding` and `dilation` are a number or a
    pair; `padding` may also be "valid" or "same".
    """
    x, w = as_images(x, "conv2d"), as_floats(w)
    check_groups(groups, x.shape[-3], *w.shape[:1])
    if w.ndim != 4 or w.shape[1] * groups != x.shape[-3] or not w.size:
        raise ValueError(
            f"conv2d got images of shape {x.shape}, with {x.shape[-3]} channels, so it needs "
            f"filters of (filters, {x.shape[-3] // groups}, height, width), not {w.shape}.\n"
            "For grey images of (examples, height, width), pass x[:, None]."
        )
    if x.ndim == 3:
        return conv2d(x[None], w, stride, padding, dilation, groups)[0]
    (slide := _slide(w, stride, padding, dilation)).positions(x.shape)
    return _conv2d(x, w, slide=slide)


@with_examples(
    lambda f, r: f(r(2, 2, 5), r(3, 2, 2)), lambda f, r: f(r(2, 6), r(2, 1, 2), 2, 1, 2, 2)
)
def conv1d(
    x: ArrayLike,
    w: ArrayLike,
    stride: int = 1,
    padding: int | str = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for signals of (examples, channels, steps), and filters with one axis fewer."""
    x, w = as_floats(x), as_floats(w)
    if x.ndim not in (2, 3) or w.ndim != 3 or x.shape[-2] != w.shape[1] * groups:
        raise ValueError(
            "conv1d needs signals of (examples, channels, steps) and filters of (filters, channels"
            f" / groups, steps), but got {x.shape} and {w.shape}.\n"
            "For (examples, steps, channels), pass x.swapaxes(1, 2)."
        )
    settings: list[Array] = [
        n if isinstance(n, str) else (idle, *np.ravel(n).tolist())
        for idle, n in ((1, stride), (0, padding), (1, dilation))
    ]
    return conv2d(x[..., None, :], w[:, :, None], *[*settings, groups])[..., 0, :]


@with_examples(
    lambda f, r: f(r(2, 2, 2, 3), r(2, 3, 2, 2)),
    lambda f, r: f(r(2, 2, 2), r(2, 1, 3, 2), (2, 3), 1, (1, 0), 2, (1, 2)),
)
def conv_transpose2d(
    x: ArrayLike,
    w: ArrayLike,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    output_padding: int | Pair = 0,
    groups: int = 1,
    dilation: int | Pair = 1,
) -> Array:
    """Larger images: the gradient of `conv2d` by its input, with `x` as that of its result.

    `w` is (channels, filters / groups, height, width). With a stride, images of several sizes give
    the same size of result, and `output_padding` chooses among them.
    """
    x, w = as_images(x, "conv_transpose2d"), as_floats(w)
    check_groups(groups, x.shape[-3])
    if w.ndim != 4 or len(w) != x.shape[-3] or not w.size:
        raise ValueError(
            f"conv_transpose2d got images of shape {x.shape}, so it needs filters of "
            f"({x.shape[-3]}, filters, height, width), not {w.shape}."
        )
    if x.ndim == 3:
        return conv_transpose2d(x[None], w, stride, padding, output_padding, groups, dilation)[0]
    slide = _slide(w, stride, pair(padding, "padding", 0), dilation)
    extra = pair(output_padding, "output_padding", 0)
    sizes = [
        (n - 1) * slide.stride[k] + slide.span(k) - sum(slide.margins[k]) + extra[k]
        for k, n in enumerate(x.shape[2:])
    ]
    if min(sizes) < 1 or np.greater_equal(extra, slide.stride).any():
        raise ValueError(
            f"conv_transpose2d would give images of {tuple(sizes)}. Its padding must leave some "
            "pixels, and its output_padding must be less than its stride."
        )
    return _conv_transpose2d(x, w, shape=(len(x), w.shape[1] * groups, *sizes), slide=slide)
