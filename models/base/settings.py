"""Checks of a model's settings. They belong in `fit`, since `set_params` can change any."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from ... import optim

T = TypeVar("T")

OPTIMIZERS: dict[str, type[optim.SGD | optim.Adam]] = {"sgd": optim.SGD, "adam": optim.Adam}


def choose(name: str, value: object, options: Mapping[str, T]) -> T:
    """`options[value]`, or an error that lists the options of the setting `name`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}.")
    return options[value]


def check_descent(model: Any) -> None:
    """Check the settings that every model trained by gradient descent has."""
    choose("optimizer", model.optimizer, OPTIMIZERS)
    require_count("batch_size", model.batch_size, optional=True)
    require_count("epochs", model.epochs, optional=True)
    if model.learning_rate is not None and not callable(model.learning_rate):
        require_number("learning_rate", model.learning_rate, positive=True)


def require_number(name: str, value: object, positive: bool = False) -> None:
    """Raise unless the setting is a finite number, at least 0, or above 0 if `positive`."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and not value):
        least = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be a finite number, {least}, not {value!r}.")


def require_count(name: str, value: object, optional: bool = False) -> None:
    """Raise unless the setting is a whole number from 1 up, or None if it is `optional`."""
    if not (optional and value is None) and (not isinstance(value, Integral) or int(value) < 1):
        raise ValueError(
            f"{name} must be a whole number, at least 1{', or None' * optional}, not {value!r}."
        )
