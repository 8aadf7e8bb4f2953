"""All that the models know of scikit-learn. Nothing here loads it unless the caller has."""

import sys
from typing import Any, TypeVar

E = TypeVar("E", bound=Exception)


def sklearn_class(name: str, otherwise: type[E]) -> type[E]:
    """The error or warning `name` of `sklearn.exceptions`, or its base class `otherwise`.

    Code that catches scikit-learn's class has imported it, so there is no need to do so here.
    """
    return getattr(sys.modules.get("sklearn.exceptions"), name, otherwise)


def output_container(model: object) -> str:
    """What a transformer gives, by its `set_output` or else by scikit-learn's `set_config`."""
    config: dict[str, str] = getattr(sys.modules.get("sklearn"), "get_config", dict)()
    own = getattr(model, "_sklearn_output_config", {})
    return own.get("transform", config.get("transform_output", "default"))


def tags(model: Any) -> object:
    """The description of a model that scikit-learn asks for."""
    from sklearn import utils

    kind, axes = model.kind, model.input_axes
    needs_y = kind in ("classifier", "regressor")
    return utils.Tags(
        estimator_type=kind,
        target_tags=utils.TargetTags(required=needs_y, multi_output=kind == "regressor"),
        input_tags=utils.InputTags(two_d_array=2 in axes, three_d_array=3 in axes),
        classifier_tags=utils.ClassifierTags() if kind == "classifier" else None,
        regressor_tags=utils.RegressorTags() if kind == "regressor" else None,
        transformer_tags=utils.TransformerTags() if hasattr(model, "transform") else None,
    )
