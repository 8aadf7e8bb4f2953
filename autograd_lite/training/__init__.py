"""The one training loop."""

from ..core import packages
from .divergence import DivergenceError
from .history import History
from .loop import Trainer, train

__all__ = ["DivergenceError", "History", "Trainer", "train"]

packages.SAVED.add(__name__)
