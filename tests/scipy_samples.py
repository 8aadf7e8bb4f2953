"""Sample calls of the SciPy drop-ins. On plain arrays these are SciPy's, which sets the values."""

import numpy as np

from autograd_lite.core.table import EXAMPLES
from autograd_lite.ops.factorizations import well_conditioned as firm
from autograd_lite.scipy import linalg, signal, sparse, special, stats  # noqa: F401  (their operations)


def add(name, *examples):
    EXAMPLES[f"autograd_lite.scipy.{name}"] = examples


def double(r, *shape, **bounds):
    """SciPy's statistics give float64, but take some of their steps in float32 if given that."""
    return r(*shape, **bounds).astype(np.float64)


add(
    "special.logsumexp",
    lambda f, r: f(r(2, 3)),
    lambda f, r: f(r(2, 3), 1, keepdims=True),
    lambda f, r: f(r(2, 3), 0, r(3)),
    lambda f, r: f(r(2, 3), -1, -r(2, 3), return_sign=True),
)
for name in ("softmax", "log_softmax"):
    add(f"special.{name}", lambda f, r: f(r(2, 3)), lambda f, r: f(r(2, 3), axis=0))
add(
    "special.polygamma",
    lambda f, r: f(1, double(r, 3) + 1),
    lambda f, r: f([0, 2], double(r, 3, 1) + 1),
)
add("special.multigammaln", lambda f, r: f(double(r, 3) + 1, 3))

SHAPES = {"norm": 0, "laplace": 0, "cauchy": 0, "expon": 0, "t": 1, "gamma": 1, "chi2": 1}
SHAPES |= {"lognorm": 1, "beta": 2}
for family, count in SHAPES.items():

    def sample(f, r, count=count):
        shapes = [double(r, low=1, high=3) for _ in range(count)]
        return f(
            double(r, 3) + np.array([0, 0.5, -2]), *shapes, -double(r) / 9, scale=double(r) + 2
        )

    for method in ("logpdf", "logcdf", "logsf") if family == "norm" else ("pdf", "cdf", "sf"):
        add(
            f"stats.{family}.{method}", sample if family != "norm" else lambda f, r: f(double(r, 3))
        )
add("stats.gamma.logsf", lambda f, r: f(double(r, 3, high=5), double(r) + 1, scale=double(r) + 1))
for method in ("logpmf", "pmf", "cdf", "logsf"):
    add(f"stats.poisson.{method}", lambda f, r: f([0, 1, 3], double(r, 3) + 1))
    add(f"stats.binom.{method}", lambda f, r: f([0, 1, 3], 4, double(r, 3)))
add("stats.dirichlet.logpdf", lambda f, r: f(double(r, 2, 2) / 2, double(r, 3) + 1))
add(
    "stats.multivariate_normal.logpdf",
    lambda f, r: f(double(r, 2, 3), double(r, 3), firm(double(r, 3, 3))),
    lambda f, r: f(double(r, 2), cov=firm(double(r, 2, 2)), allow_singular=True),
)
add("stats.multivariate_normal.pdf", lambda f, r: f(double(r, 3), double(r), double(r)))

add(
    "linalg.solve_triangular",
    lambda f, r: f(firm(r(3, 3)), r(3), lower=True),
    lambda f, r: f(firm(r(3, 3)), r(3, 2)),
    lambda f, r: f(r(3, 3), r(3, 2), "T", unit_diagonal=True),
)
add("linalg.cholesky", lambda f, r: f(firm(r(3, 3))), lambda f, r: f(firm(r(2, 2)), lower=True))
add(
    "linalg.cho_solve",
    lambda f, r: f(linalg.cho_factor(firm(r(3, 3))), r(3)),
    lambda f, r: f(linalg.cho_factor(firm(r(2, 2)), lower=True), r(2, 2)),
)
add(
    "linalg.solve",
    lambda f, r: f(firm(r(3, 3)), r(3), transposed=True),
    lambda f, r: f(firm(r(3, 3)), r(3, 2), assume_a="pos"),
    lambda f, r: f(firm(r(3, 3)), r(3), lower=True, assume_a="sym"),
)
add(
    "linalg.solve_banded",
    lambda f, r: f((1, 1), r(3, 4) + np.float32([[0], [3], [0]]), r(4)),
    lambda f, r: f((2, 0), r(3, 4) + np.float32([[3], [0], [0]]), r(4, 2)),
)
add("linalg.solve_sylvester", lambda f, r: f(firm(r(3, 3)), firm(r(2, 2)), r(3, 2)))
add("linalg.expm", lambda f, r: f(r(3, 3)), lambda f, r: f(r(2, 2, 2)))
add("linalg.sqrtm", lambda f, r: f(firm(r(3, 3))))
add("linalg.block_diag", lambda f, r: f(r(2, 2), r(3), r()))

SPARSE = sparse.csr_array(np.float32([[1, 0, 2], [0, 0, 3]]))
EXAMPLES["operator.matmul"] = [
    lambda f, r: f(r(2), SPARSE),
    lambda f, r: f(r(3, 2), SPARSE),
    lambda f, r: f(SPARSE, r(3)),
    lambda f, r: f(SPARSE.T, r(2, 4)),
]

MODES = ("full", "same", "valid")
add(
    "signal.convolve",
    *(lambda f, r, mode=mode: f(r(2), r(5), mode) for mode in MODES),
    lambda f, r: f(r(2, 3, 2), r(2, 2, 1), "same", "direct"),
)
add(
    "signal.fftconvolve",
    *(lambda f, r, mode=mode: f(r(1, 4), r(2, 2), mode, axes=1) for mode in MODES),
    lambda f, r: f(r(3, 3), r(2, 2)),
)
add(
    "signal.convolve2d",
    *(lambda f, r, mode=mode: f(r(3, 4), r(2, 3), mode, "symm") for mode in MODES),
    lambda f, r: f(r(3, 2), r(2, 2), "same", "wrap"),
    lambda f, r: f(r(2, 2), r(2, 3), fillvalue=r()),
)
