"""Checks of a model's settings. They belong in `fit`, since `set_params` can change any."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ... import optim
from ...data.numbers import require_count, require_number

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
