"""The one training loop."""

from ..core import packages
from .dask_rows import in_row_blocks, is_dask, merged
from .divergence import DivergenceError
from .examples import is_mapped
from .history import History
from .loop import Trainer, train

__all__ = [
    "DivergenceError",
    "History",
    "Trainer",
    "in_row_blocks",
    "is_dask",
    "is_mapped",
    "merged",
    "train",
]

packages.SAVED.add(__name__)
