"""What the ready models are made of. A model of your own can use all of it."""

from ...data.arrays import row_blocks
from ...data.numbers import as_numbers, require_count, require_number
from ...data.ragged import PaddedRows, as_examples
from .estimator import Estimator, row_by_row
from .kinds import Classifier, Regressor, Transformer
from .network_kinds import NetworkClassifier, NetworkRegressor, NetworkTransformer
from .network_model import NetworkModel
from .settings import choose
from .sklearn_adapter import sklearn_class
from .standardizer import Standardizer

__all__ = [
    "Classifier",
    "Estimator",
    "NetworkClassifier",
    "NetworkModel",
    "NetworkRegressor",
    "NetworkTransformer",
    "PaddedRows",
    "Regressor",
    "Standardizer",
    "Transformer",
    "as_examples",
    "as_numbers",
    "choose",
    "require_count",
    "require_number",
    "row_blocks",
    "row_by_row",
    "sklearn_class",
]
