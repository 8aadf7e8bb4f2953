"""What the ready models are made of. A model of your own can use all of it."""

from ...data.arrays import row_blocks as row_blocks
from ...data.numbers import as_numbers as as_numbers
from ...data.numbers import require_count as require_count
from ...data.numbers import require_number as require_number
from ...data.ragged import PaddedRows as PaddedRows
from ...data.ragged import as_examples as as_examples
from .estimator import Estimator as Estimator
from .estimator import row_by_row as row_by_row
from .kinds import Classifier as Classifier
from .kinds import Regressor as Regressor
from .kinds import Transformer as Transformer
from .network_kinds import NetworkClassifier as NetworkClassifier
from .network_kinds import NetworkRegressor as NetworkRegressor
from .network_kinds import NetworkTransformer as NetworkTransformer
from .network_model import NetworkModel as NetworkModel
from .settings import choose as choose
from .sklearn_adapter import sklearn_class as sklearn_class
from .standardizer import Standardizer as Standardizer
