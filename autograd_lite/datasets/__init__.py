"""Small data sets that ship with the package, a reader for Fashion-MNIST, and `split`.

CREDITS.md, in this folder, says who made each set.
"""

from ..data.splitting import split
from .bundled import IRIS_COLUMNS, IRIS_SPECIES, digits, iris, mtcars
from .fashion import FASHION_CLASSES, fashion_mnist

__all__ = [
    "FASHION_CLASSES",
    "IRIS_COLUMNS",
    "IRIS_SPECIES",
    "digits",
    "fashion_mnist",
    "iris",
    "mtcars",
    "split",
]
