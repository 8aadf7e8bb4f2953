"""np.fft. Every transform is one linear operation, after its input is cut or padded to length."""

import functools
import threading
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.careful.sums import DType, axes_of
from ..core.complexes import conj
from ..core.graph import Array, Axis, Function, Settings, Shape
from ..core.record import operation
from ..core.standin import kernel
from ..core.table import implements
from .composites import along, as_floats, composite, in_parts

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


@functools.lru_cache(2)
def _room(shape: Shape, dtype: DType, thread: int) -> Array:
    """Memory to work in, with gaps between its rows. If rows lie a power of two apart, a column
    falls into a few lines of the processor's cache, and its transform takes twice as long."""
    return np.empty((*shape[:-1], shape[-1] + 4), dtype)[..., :-4]


def _resized(x: Array, length: int, axis: int) -> Array:
    if length <= x.shape[axis]:
        return x if length == x.shape[axis] else along(x, axis, slice(length))
    shape = list(x.shape)
    shape[axis] = length - shape[axis]
    return np.concatenate([x, np.zeros(shape, x.dtype)], axis)


def _fourier_rule(
    g: Array, out: Array, x: Array, kind: str, s: Shape, axes: Shape, norm: str
) -> Array:
    """The matrix of a transform is symmetric. Those for real signals use half of it."""
    if not kind.startswith("irfft"):
        kind = kind.removeprefix("r")
        return _fourier(_resized(g, s[-1], axes[-1]), kind=kind, s=s, axes=axes, norm=norm)
    twins = np.arange(x.shape[axes[-1]]) * 2 % s[-1] > 0  # frequencies that stand for two
    counts = (1 + twins).astype(g.dtype).reshape(-1, *[1] * (-1 - axes[-1]))
    return counts * conj(_fourier(g, kind=kind[1:], s=s, axes=axes, norm=_OPPOSITE[norm]))


def _written(x: Array, kind: str, s: Shape, axes: Shape, norm: str) -> tuple[str, Settings]:
    """Only `irfft` has to be told a length: the others' input has been cut or padded to it."""
    is_usual = axes == tuple(range(-{"t": 1, "2": 2}.get(kind[-1], x.ndim), 0))
    is_told = kind.startswith("irfft") and s[-1] != 2 * (x.shape[axes[-1]] - 1)
    is_line = kind.endswith("fft")
    lengths, places = (("n", s[0]), ("axis", axes[0])) if is_line else (("s", s), ("axes", axes))
    return kind, dict([lengths] * is_told + [places] * (not is_usual), norm=norm)


@operation(_fourier_rule, linear=True)
@kernel(batches_as="elementwise", written=_written)  # axes count from the end, after the examples
def _fourier(x: Array, kind: str, s: Shape, axes: Shape, norm: str) -> Array:
    transform = getattr(np.fft, kind.rstrip("2n") + "n")
    if "r" not in kind and len(axes) > 1 and 2**12 <= x.size <= 2**20:
        room = _room(x.shape, np.result_type(x, 1j), threading.get_ident())
        return transform(x, s, axes, norm, room).copy()
    return transform(x, s, axes, norm)


def _transform(
    kind: str,
    a: Array,
    s: Sequence[int | None] | None,
    axes: Sequence[int] | None,
    norm: str | None,
) -> Array:
    a = as_floats(a)
    axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
    axes = [normalize_axis_index(axis, a.ndim) - a.ndim for axis in axes]
    s = [None] * len(axes) if s is None else list(s)
    if len(s) != len(axes):
        raise ValueError(f"An FFT needs one length for each axis, not {len(s)} for {len(axes)}.")
    if not axes:
        return a
    if len(set(axes)) < len(axes):
        raise ValueError("With tensors, an FFT takes each axis once. Call it again to repeat one.")
    lengths = []
    for n, axis in zip(s, axes, strict=True):
        is_half = kind.startswith("irfft") and axis == axes[-1]
        if n is None or n == -1:
            n = 2 * (a.shape[axis] - 1) if is_half and n is None else a.shape[axis]
        if n < 1:
            raise ValueError(f"An FFT needs at least one point along each axis, not {n}.")
        a = _resized(a, n // 2 + 1 if is_half else n, axis)
        lengths.append(int(n))
    return _fourier(a, kind=kind, s=tuple(lengths), axes=tuple(axes), norm=norm)


_LINES = in_parts(
    lambda f, r: f(r(2, 4)),
    lambda f, r: f(r(3, 2), 5, 0, "ortho"),
    lambda f, r: f(r(5), n=2, norm="forward"),
)
_GRIDS = in_parts(lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 2, 3), (2, 5), (2, 0), "ortho"))


def _of_one_axis(function: Function, transform: Function) -> None:
    @composite(function, examples=_LINES, out_at=4)
    def line(a: Array, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        if n is not None and n < 1:
            raise ValueError(f"An FFT needs at least one point, not {n}.")
        return transform(a, [n], [axis], norm)


def _of_several_axes(kind: str, usual: Shape | None) -> None:
    @composite(getattr(np.fft, kind), examples=_GRIDS, out_at=4)
    def grid(
        a: Array, s: Shape | None = None, axes: Shape | None = usual, norm: str | None = None
    ) -> Array:
        return _transform(kind, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _of_one_axis(getattr(np.fft, _name), functools.partial(_transform, _name))
    _of_several_axes(_name + "2", (-2, -1))
    _of_several_axes(_name + "n", None)
_of_one_axis(
    np.fft.hfft,
    lambda a, s, axes, norm: _transform("irfft", conj(a), s, axes, _OPPOSITE.get(norm, norm)),
)
_of_one_axis(
    np.fft.ihfft,
    lambda a, s, axes, norm: conj(_transform("rfft", a, s, axes, _OPPOSITE.get(norm, norm))),
)


def _written_shift(x: Array, axes: Shape, sign: int) -> tuple[str, Settings]:
    return "fftshift" if sign > 0 else "ifftshift", {"axes": axes} if len(axes) != x.ndim else {}


def _rolled_halfway(x: Array, axes: Shape, sign: int) -> Array:
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


@operation(lambda g, out, x, axes, sign: _fftshift(g, axes=axes, sign=-sign), rearranges=True)
@kernel(batches_as="elementwise", written=_written_shift, formula=_rolled_halfway)
def _fftshift(x: Array, axes: Shape, sign: int) -> Array:
    return _rolled_halfway(x, axes, sign)


def _shift(function: Function, sign: int) -> None:
    @implements(function, examples=[lambda f, r: f(r(2, 3)), lambda f, r: f(r(5, 2), 0)])
    def shift(x: Array, axes: Axis = None) -> Array:
        return _fftshift(x, axes=tuple(axis - x.ndim for axis in axes_of(x, axes)), sign=sign)


_shift(np.fft.fftshift, 1)
_shift(np.fft.ifftshift, -1)
