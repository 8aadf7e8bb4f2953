"""The data sets inside the package. Each call returns new arrays."""

from pathlib import Path

import numpy as np

from ..data.aliases import Floats, Integers

IRIS_COLUMNS = ("Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width")
IRIS_SPECIES = ("setosa", "versicolor", "virginica")


def _read(name: str) -> dict[str, np.ndarray]:
    with np.load(Path(__file__).with_name(f"{name}.npz")) as arrays:
        return dict(arrays)


def _examples(name: str) -> tuple[Floats, Integers]:
    arrays = _read(name)
    return arrays["X"].astype(np.float64), arrays["y"].astype(np.int64)


def mtcars() -> dict[str, np.ndarray]:
    """32 cars from Motor Trend (1974), as a dict of columns: `cars["mpg"]`, `cars["hp"]`.

    "model" holds the names; the other eleven columns are numbers, named as in R.
    """
    return _read("mtcars")


def iris() -> tuple[Floats, Integers]:
    """Anderson's 150 flowers: X of 150 x 4 in cm, and y, an index into `IRIS_SPECIES`."""
    return _examples("iris")


def digits() -> tuple[Floats, Integers]:
    """Alpaydin and Kaynak's 8 x 8 digits: X of 1797 x 64, from 0 to 16, and y, the digit."""
    return _examples("digits")
