"""The functions that are known to depend on their arguments alone, and to change nothing."""

import builtins
import collections
import enum
import functools
import inspect
import itertools
import math
import operator
import re
from types import ModuleType

import numpy as np

from ...core.graph import Function
from ...core.packages import ROOT
from ...core.table import FUNCTIONS


def _named(module: ModuleType, names: str) -> set[object]:
    return {getattr(module, name) for name in names.split() if hasattr(module, name)}


# NumPy's functions that only compute: those that take tensors, less a few, and some that do not.
_NUMPY: set[object] = {f for f in FUNCTIONS if type(f) is type(np.sum)}
_NUMPY -= _named(np, "copyto fill_diagonal place put put_along_axis putmask")  # they write
_NUMPY -= _named(np, "apply_along_axis array2string array_repr array_str piecewise")
_NUMPY |= _named(
    np,
    """arange array asanyarray asarray ascontiguousarray asfortranarray bartlett blackman
    diag_indices empty eye full geomspace hamming hanning histogram2d histogram_bin_edges i0
    identity indices intersect1d ix_ kaiser ones poly polyadd polyder polyfit polyint polymul
    polysub ravel_multi_index roots setdiff1d tri tril_indices triu_indices union1d unravel_index
    unwrap zeros""",
)
_NUMPY |= {np.fft.fftfreq, np.fft.rfftfreq}

# These look only at shapes, dtypes and layouts, which guards hold fixed.
LAYOUT_QUERIES = _named(
    np,
    """broadcast_shapes can_cast finfo iinfo iscomplexobj isrealobj isscalar issubdtype iterable
    ndim promote_types result_type shape size""",
)

NUMBER_FUNCTIONS = _named(
    math,
    """acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees erf erfc
    exp exp2 expm1 fabs factorial floor fmod gamma gcd hypot isclose isfinite isinf isnan isqrt
    lcm ldexp lgamma log log10 log1p log2 perm pow radians remainder sin sinh sqrt tan tanh
    trunc""",
) | {builtins.min, builtins.max}
SUMS_OF_NUMBERS = _named(math, "dist fsum sumprod")  # these take lists

# These touch their arguments only through methods, which a stand-in answers for itself.
PLAIN_PYTHON = (
    _named(
        builtins,
        """abs all any bool chr dict divmod enumerate filter format frozenset iter list map next
        object ord pow range repr reversed round set setattr slice sorted str sum super tuple
        zip""",
    )
    | _named(itertools, "accumulate chain combinations islice pairwise permutations product repeat")
    | _named(itertools, "combinations_with_replacement compress count cycle dropwhile")
    | _named(itertools, "batched filterfalse groupby starmap takewhile tee zip_longest")
    | _named(operator, "abs and_ eq floordiv ge gt iadd imul isub le lt mod ne not_ or_")
    | _named(operator, "add attrgetter getitem index itemgetter matmul mul neg pow sub truediv")
    | {functools.reduce, functools.partial, math.prod, collections.deque, collections.defaultdict}
    | {collections.OrderedDict, collections.Counter}
    | {np.dtype, np.ndarray, np.ndindex, np.random.Generator}
)

DRAWS = set(
    """beta binomial chisquare choice dirichlet exponential f gamma geometric gumbel
    hypergeometric integers laplace logistic lognormal logseries multinomial multivariate_normal
    negative_binomial normal pareto permutation permuted poisson power rand randint randn random
    random_sample rayleigh standard_cauchy standard_exponential standard_gamma standard_normal
    standard_t triangular uniform vonmises wald weibull zipf""".split()  # noqa: SIM905
)


def only_reads(function: object) -> bool:
    """Whether a frame can be given to it. Unlike an array, a frame cannot be made read-only."""
    return function in _NUMPY or function in LAYOUT_QUERIES


def is_pure_array_function(function: object) -> bool:
    if isinstance(function, np.ufunc):  # np.frompyfunc's, which call anything, take only objects
        return any("O" not in signature for signature in function.types)
    return function in _NUMPY or function in FUNCTIONS or hasattr(function, "is_kernel")


# SciPy and pandas are not traced but called, on the real objects. Most of these only compute.
_FOREIGN = re.compile(r"(scipy|pandas|numpy\.polynomial|numpy\.lib\._index_tricks_impl)\b")
_CALLABLE = re.compile(
    r"numpy|scipy\.(constants|fft|integrate|interpolate|linalg|ndimage|optimize|signal|sparse"
    r"|spatial|special|stats|_lib\._sparse)"
)
_HAS_EFFECTS = re.compile("^(set|save|load|show|register|skip|use)_|errstate|seterr|plot|rand")
_PANDAS = """Categorical DataFrame Index Series concat crosstab cut factorize get_dummies isna merge
    notna qcut to_numeric unique""".split()  # noqa: SIM905
PURE_METHODS = set(
    """abs add all antiderivative any apply argmax argmin argsort as_matrix as_quat as_rotvec
    assign astype between cdf clip conj copy corr count cov cummax cummin cumprod cumsum deriv
    derivative diagonal diff div dot drop dropna entropy eq ev evaluate ewm expanding ffill
    fillna first fit from_euler from_quat from_rotvec ge get groupby gt head idxmax idxmin integ
    integrate interpolate interval inv isf isin isna item items iterrows itertuples keys last le
    len logcdf logpdf logpmf logsf lt map matvec max mean median min moment mul multiply ne
    ngroup nonzero notna nunique pct_change pdf pmf pow power ppf prod quantile rank ravel
    reindex replace reset_index reshape rolling round set_index sf shift size solve sort_index
    sort_values squeeze std sub sum tail take to_frame to_list to_numpy toarray tocoo tocsc tocsr
    todense tolist transform transpose unique value_counts var where""".split()  # noqa: SIM905
)


def is_stateless(thing: object) -> bool:
    """Whether it is a function, a class, or one of the helpers such as `np.r_` and `np.mgrid`."""
    is_helper = any(thing is x for x in (np.r_, np.c_, np.mgrid, np.ogrid))
    is_function = inspect.isroutine(thing) and not inspect.ismethod(thing)
    return is_helper or is_function or isinstance(thing, type | np.ufunc)


def home_of(thing: object) -> str:
    home = str(getattr(thing, "__module__", None) or type(thing).__module__)
    return "scipy.sparse" if home == f"{ROOT}.scipy.sparse" else home  # subclasses of SciPy's


def is_foreign(thing: object) -> bool:
    if isinstance(thing, np.ufunc | ModuleType | enum.Enum) or inspect.ismethod(thing):
        return False
    if isinstance(thing, type) and issubclass(thing, BaseException):
        return False
    is_poly = thing is np.poly1d or type(thing) is np.poly1d
    return is_poly or bool(_FOREIGN.match(home_of(thing)))


def is_pure_to_call(thing: object) -> bool:
    home, name = home_of(thing), getattr(thing, "__name__", "")
    if home.startswith("pandas"):
        return name in _PANDAS
    return bool(_CALLABLE.match(home)) and not _HAS_EFFECTS.search(name)


_STABLE_PACKAGES = {ROOT, "numpy", "math", "scipy", "functools", "itertools", "operator"}


def is_stable(module: str | None) -> bool:
    """Whether a module's globals can be taken as fixed."""
    return (module or "").partition(".")[0] in _STABLE_PACKAGES


class Wrapper:
    """The base of Compiled. A trace goes straight on to the plain function inside."""

    __wrapped__: Function


def is_compiled(thing: object) -> bool:
    return issubclass(type(thing), Wrapper)
