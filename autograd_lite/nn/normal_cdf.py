"""The normal distribution's CDF, for `gelu`. NumPy has no erf, and SciPy may not be installed.

It is only arithmetic and one `exp`, so native code fuses it with its neighbours.
"""

import numpy as np

from ..core.graph import Array
from ..core.record import operation
from ..ops.special import ndtr

# With u = 5 / (5 + |x|), the tail beyond |x| is exp(-x² / 2) u P(2u - 1), where P is smooth enough
# for a polynomial. These are Chebyshev fits, highest power first: tests/make_references.py.
# fmt: off
_SINGLE = (
    -7.90129714e-05, -0.00019776559, 0.000592199235, 0.00417780893, 0.0138226533, 0.0330007851,
    0.0627069051, 0.0990613239, 0.133076492, 0.153838608,
)
_DOUBLE = (
    4.704164811331591e-10, 1.4778409200282386e-09, -1.024352670407384e-08, -9.071911372608122e-09,
    8.303879510264542e-08, 6.880651601883769e-08, -5.514058166459128e-07, -7.97433024595508e-07,
    3.3352258996832137e-06, 9.953130083749553e-06, -1.1874881235511392e-05, -0.0001089799621645418,
    -0.0001595739222641709, 0.0005986753767226666, 0.004159013364018867, 0.0138237277394246,
    0.033004073233874685, 0.0627066313343282, 0.0990611231939994, 0.13307650057801063,
    0.15383860995001258,
)
# fmt: on


@operation(*ndtr.operation.rules, elementwise=True)  # type: ignore[attr-defined]
@np.errstate(over="ignore")  # an infinite x² gives the right tail of 0
def normal_cdf(x: Array) -> Array:
    u = 5 / (5 + np.abs(x))
    t, (total, *coefficients) = 2 * u - 1, _SINGLE if x.itemsize <= 4 else _DOUBLE
    for coefficient in coefficients:
        total *= t
        total += coefficient
    tail = np.exp(-x * x / 2) * u * total
    return np.where(x < 0, tail, 1 - tail)[()]
