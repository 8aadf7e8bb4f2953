"""The functions that are known to depend on their arguments alone, and to change nothing."""

import builtins
import collections
import functools
import itertools
import math
import operator
from types import ModuleType

import numpy as np

from ...core.graph import Function
from ...core.packages import ROOT
from ...core.table import FUNCTIONS


def _named(module: ModuleType, names: str) -> set[object]:
    return {getattr(module, name) for name in names.split() if hasattr(module, name)}


_NUMPY = _named(
    np,
    """all allclose amax amin any append arange argmax argmin argpartition argsort argwhere around
    array array_equal array_split asanyarray asarray ascontiguousarray astype atleast_1d atleast_2d
    atleast_3d average bincount block broadcast_arrays broadcast_to choose clip column_stack
    compress concatenate convolve copy corrcoef correlate count_nonzero cov cross cumprod cumsum
    delete diag diag_indices diagflat diagonal diff digitize dot dsplit dstack einsum empty
    empty_like expand_dims eye flatnonzero flip fliplr flipud full full_like geomspace gradient
    hsplit hstack identity imag indices inner insert interp isclose isin isneginf isposinf ix_ kron
    linspace logspace matrix_transpose max mean median meshgrid min moveaxis nan_to_num nanargmax
    nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar
    nonzero ones ones_like outer pad partition percentile polyval prod ptp quantile
    ravel ravel_multi_index real repeat reshape resize roll rollaxis rot90 round searchsorted
    select sinc sort split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace
    transpose trapezoid tri tril tril_indices triu triu_indices unique unravel_index unstack vander
    var vdot vsplit vstack where zeros zeros_like""",
)
_NUMPY |= _named(
    np.linalg,
    """cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_norm matrix_power matrix_rank
    multi_dot norm pinv qr slogdet solve svd svdvals vector_norm""",
)
_NUMPY |= {np.lib.stride_tricks.sliding_window_view}

# These look only at shapes, dtypes and layouts, which guards hold fixed.
LAYOUT_QUERIES = _named(
    np,
    """broadcast_shapes can_cast finfo iinfo iscomplexobj isrealobj isscalar issubdtype iterable
    ndim promote_types result_type shape size""",
)

NUMBER_FUNCTIONS = _named(
    math,
    """acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees erf erfc exp
    exp2 expm1 fabs factorial floor fmod gamma gcd hypot isclose isfinite isinf isnan isqrt lgamma
    log log10 log1p log2 pow radians sin sinh sqrt tan tanh trunc""",
) | {builtins.min, builtins.max}

# These touch their arguments only through methods, which a stand-in answers for itself.
PLAIN_PYTHON = (
    _named(
        builtins,
        """abs all any bool dict divmod enumerate filter frozenset iter len list map next object
        pow range repr reversed round set setattr slice sorted str sum super tuple zip""",
    )
    | _named(itertools, "accumulate chain combinations islice pairwise permutations product repeat")
    | _named(itertools, "starmap zip_longest")
    | _named(operator, "add attrgetter getitem index itemgetter matmul mul neg pow sub truediv")
    | {functools.reduce, functools.partial, math.prod, collections.deque, collections.defaultdict}
    | {collections.OrderedDict}
    | {np.dtype, np.ndarray, np.ndindex, np.random.Generator}
)

DRAWS = set(
    """beta binomial chisquare choice dirichlet exponential gamma geometric gumbel integers laplace
    logistic lognormal multinomial multivariate_normal normal permutation poisson rand randint randn
    random random_sample standard_cauchy standard_exponential standard_gamma standard_normal
    standard_t triangular uniform weibull""".split()  # noqa: SIM905
)


def is_pure_array_function(function: object) -> bool:
    if isinstance(function, np.ufunc):  # np.frompyfunc's, which call anything, take only objects
        return any("O" not in signature for signature in function.types)
    return function in _NUMPY or function in FUNCTIONS or hasattr(function, "is_kernel")


_STABLE_PACKAGES = {ROOT, "numpy", "math", "scipy", "functools", "itertools", "operator"}


def is_stable(module: str | None) -> bool:
    """Whether a module's globals can be taken as fixed."""
    return (module or "").partition(".")[0] in _STABLE_PACKAGES


class Wrapper:
    """The base of Compiled. A trace goes straight on to the plain function inside."""

    __wrapped__: Function


def is_compiled(thing: object) -> bool:
    return issubclass(type(thing), Wrapper)
