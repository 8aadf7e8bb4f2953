"""Rules and composites. Importing a family enters its functions in the core's table."""

from ..core import packages
from . import (  # noqa: F401
    calculus,
    choices,
    conversions,
    creation,
    diagonals,
    einsum,
    elementwise,
    factorizations,
    fills,
    fourier,
    gathers,
    incomplete,
    joins,
    linalg,
    missing,
    norms,
    ordering,
    padding,
    products,
    queries,
    reductions,
    scans,
    shapes,
    special,
    statistics,
    ufunc_methods,
)

packages.ENGINE.add(__name__)
