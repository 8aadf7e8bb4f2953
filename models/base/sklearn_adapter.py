"""All that the models know of scikit-learn. Nothing here loads it unless the caller has."""

import sys
from typing import Any, TypeVar

E = TypeVar("E", bound=Exception)


def sklearn_class(name: str, otherwise: type[E]) -> type[E]:
    """The error or warning `name` of `sklearn.exceptions`, or its base class `otherwise`.

    Code that catches scikit-learn's class has imported it, so there is no need to do so here.
    """
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def tags(model: Any) -> object:
    """The description of a model that scikit-learn asks for."""
    from sklearn import utils

    kind = model.kind
    return utils.Tags(
        estimator_type=kind,
        target_tags=utils.TargetTags(
            required=kind in ("classifier", "regressor"), multi_output=kind == "regressor"
        ),
        input_tags=utils.InputTags(
            two_d_array=2 in model.input_axes, three_d_array=3 in model.input_axes
        ),
        classifier_tags=utils.ClassifierTags() if kind == "classifier" else None,
        regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
        transformer_tags=utils.TransformerTags() if hasattr(model, "transform") else None,
    )
