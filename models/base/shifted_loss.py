"""Finding out, by trying it, whether a regressor's loss depends on where y's zero is."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ... import Tensor, no_grad
from ...data.aliases import Floats, Indexable

if TYPE_CHECKING:
    from .network_kinds import NetworkRegressor

Loss: TypeAlias = Callable[[Floats, Floats], float]

MOST_OUTPUTS = 64  # trying outputs that are not y takes calls in proportion to their number


def depends_on_origin(model: "NetworkRegressor", inputs: Indexable) -> bool:
    """Whether the model's loss changes when prediction and target shift together."""
    # A loss that uses `target_scaler_` was written for a standardised y, and needs no warning.
    # The copy lacks that attribute, so such a loss raises, and the answer below is False.
    twin, seen = copy.copy(model), model.target_scaler_
    del twin.target_scaler_
    bits = model.rng_.bit_generator
    state = bits.state

    def loss(prediction: Floats, target: Floats) -> float:
        bits.state = state  # a loss that draws random numbers gets the same ones each time
        return float(twin.loss(Tensor(prediction), target))

    try:
        with no_grad(), np.errstate(all="ignore"):
            shape = model.network_(np.asarray(inputs[:2])).shape[1:]
            if np.prod(shape) != seen.mean.size:
                return not _some_shift_is_free(loss, shape, seen.mean.size)
            rows = min(len(inputs), model.batch_size or len(inputs))
            return _changes(loss, (rows, *shape), seen.low, seen.high)
    except Exception:
        return False
    finally:
        bits.state = state


def _changes(loss: Loss, shape: tuple[int, ...], low: Floats, high: Floats) -> bool:
    """Try values spread as the standardised y is and as y itself is, at several origins."""
    rng = np.random.default_rng(0)
    prediction, target = (rng.integers(1, 64, (shape[0], low.size)) for _ in range(2))
    # Whole multiples of a power of two, so that a shift rounds nothing.
    step_of_y = 2.0 ** np.ceil(np.log2(np.where(high > low, high - low, 1) / 64))
    for step in (np.full(low.size, 1 / 64), np.full(low.size, 1 / 8), step_of_y):
        origins = (0, -32, -64, 64, np.floor(low / step_of_y))
        shifted = (((prediction + at) * step, (target + at) * step) for at in origins)
        found = [loss(outputs.reshape(shape), wanted) for outputs, wanted in shifted]
        if not np.allclose(found, found[0], rtol=1e-6, atol=0, equal_nan=True):
            return True
    return False


def _some_shift_is_free(loss: Loss, shape: tuple[int, ...], columns: int) -> bool:
    """For outputs that are not y: whether one move of them makes up for a shift of any target.

    In a mixture that move is of the means alone. It is found from the loss's slopes at some points.
    """
    outputs, rng = int(np.prod(shape)), np.random.default_rng(0)
    if outputs > MOST_OUTPUTS:
        return True
    moves = 1e-6 * np.eye(outputs + 1)  # of each output, and last of the target

    def slopes() -> list[float]:
        prediction, target = rng.uniform(0.2, 0.8, (2, outputs)), rng.uniform(0.2, 2, (2, columns))

        def moved(by: Floats) -> float:
            return loss((prediction + by[:-1]).reshape(2, *shape), target + by[-1])

        return [moved(move) - moved(-move) for move in moves]

    found = np.array([slopes() for _ in range(outputs + 4)])
    if not np.isfinite(found).all():
        return True
    by_outputs, by_target = found[:, :-1], found[:, -1]
    left = by_target - by_outputs @ np.linalg.lstsq(by_outputs, by_target)[0]
    return bool(np.linalg.norm(left) <= 1e-4 * np.linalg.norm(by_target))
