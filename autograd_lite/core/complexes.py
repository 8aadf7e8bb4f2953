"""Complex numbers: which functions take them, and how their gradients are carried.

Users get ∂L/∂x + i ∂L/∂y for z = x + iy. The sweep carries the conjugate of that, because then the
rule of a function with a complex derivative is the very rule that it has for real numbers. So
`gradients` conjugates on the way in and out, and a real input takes the real part of its share.
"""

import functools
from collections.abc import Iterable

import numpy as np

from .graph import Array, Function
from .trees import mapped

# The entries of the table and the operations that are right for complex input. Any other refuses
# it, since most code for real numbers would run, and be wrong in silence.
_NAMES = """getitem setitem add_at add.at output astype copy real imag real_if_close conjugate
    absolute angle sign add subtract multiply divide negative positive reciprocal sqrt square power
    float_power exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh arcsin arccos arctan
    arcsinh arccosh arctanh sinc maximum minimum fmax fmin where select choose nan_to_num clip
    diff ediff1d gradient trapezoid convolve correlate polyval full_like linspace logspace meshgrid
    vander diagonal trace diagflat diag tril triu sliding_window_view take take_along_axis compress
    extract repeat tile roll resize delete insert trim_zeros reshape ravel squeeze expand_dims
    atleast_1d atleast_2d atleast_3d transpose swapaxes matrix_transpose moveaxis rollaxis flip
    flipud fliplr rot90 broadcast_to broadcast_arrays copyto put put_along_axis putmask place
    fill_diagonal concatenate stack hstack vstack dstack column_stack append block array_split split
    vsplit hsplit dsplit apply_along_axis unstack pad sort partition top_k minmax
    sum mean prod max amax min amin add.reduce multiply.reduce maximum.reduce minimum.reduce
    cumsum cumprod cumulative_sum cumulative_prod add.accumulate multiply.accumulate average var std
    cov corrcoef nansum nanprod nancumsum nancumprod nanmean nanvar nanstd histogram
    einsum matmul dot tensordot inner vdot outer vecdot matvec vecmat kron cross multi_dot linear
    inv solve solve_upper det cofactors slogdet matrix_power pinv lstsq cholesky eig eigvals eigh
    eigvalsh svd svdvals norm vector_norm matrix_norm cond fourier fft ifft fft2 ifft2 fftn ifftn
    irfft irfft2 irfftn hfft fftshift ifftshift expm"""
TAKES_COMPLEX = frozenset(_NAMES.split())
NEEDS_REAL_LOSS = (
    "needs a real number, but this one is complex.\nEnd with np.abs(z)**2, z.real or z.imag."
)


def is_complex(x: Array) -> bool:
    return x.__class__ is complex or getattr(getattr(x, "dtype", None), "kind", "") == "c"


def require_real(name: str, values: Iterable[Array]) -> None:
    for x in values:
        if type(x) is list or type(x) is tuple:
            require_real(name, x)
        elif is_complex(x):
            raise TypeError(
                f"`{name}` does not take complex tensors.\n"
                "Apply it to z.real and z.imag, or to np.abs(z)."
            )


def for_reals(name: str, function: Function) -> Function:
    """`function`, refusing complex arguments."""

    @functools.wraps(function)
    def checked(*args: Array, **settings: Array) -> Array:
        require_real(name, (*args, *settings.values()) if settings else args)
        return function(*args, **settings)

    return checked


def conj(x: Array) -> Array:
    """`np.conj`, with no copy and no record of a real `x`."""
    return np.conj(x) if is_complex(x) else x


def adjoint(x: Array) -> Array:
    return conj(x).mT


def squared_size(x: Array) -> Array:
    """`abs(x)**2`, with no root and no kink."""
    return np.square(x.real) + np.square(x.imag) if is_complex(x) else np.square(x)


def side_by_side(x: Array) -> Array:
    """The real and imaginary parts along a new last axis. A real `x` stays as it is."""
    return np.stack([x.real, x.imag], -1) if is_complex(x) else x


def from_sides(sides: Array) -> Array:
    """The reverse of `side_by_side`, for a plain array."""
    dtype = np.promote_types(sides.dtype, np.complex64)
    return np.ascontiguousarray(sides).view(dtype)[..., 0]


def projected(x: Array, dtype: np.dtype[np.generic]) -> Array:
    """A gradient or a tangent in `dtype`. A real number moves only along the real line."""
    x = x.real if x.dtype.kind == "c" != dtype.kind else x
    return x if x.dtype == dtype else x.astype(dtype)


def conjugating(rule: Function) -> Function:
    """For the sweep, a rule that takes and gives gradients as users see them."""

    def for_the_sweep(g: Array, /, *args: Array, **settings: Array) -> Array:
        return mapped(conj, rule(mapped(conj, g), *args, **settings))

    return for_the_sweep
