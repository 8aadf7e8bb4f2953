"""PCA and KMeans among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import PCA, KMeans, LinearRegression
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import autograd_lite as ag

X, Y = ag.datasets.iris()
TABLE = pd.DataFrame(X, columns=list("abcd"))
each_model = pytest.mark.parametrize("model", [PCA(), KMeans(n_init=2)], ids=repr)


@each_model
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks(model):
    # That check shuffles the weighted rows, so other starts are drawn. Its own KMeans fails it too.
    shuffled = {"check_sample_weight_equivalence_on_dense_data": "the starts depend on the order"}
    estimator_checks.check_estimator(model, expected_failed_checks=shuffled)


def test_the_checks_that_scikit_learn_keeps_for_its_own_clusterers():
    estimator_checks.check_clustering("KMeans", KMeans(n_init=2))
    estimator_checks.check_estimators_partial_fit_n_features("KMeans", KMeans(n_init=2))


def test_a_pipeline_in_a_parallel_grid_search():
    pipeline = make_pipeline(PCA(), KMeans(n_init=2, random_state=0), LinearRegression())
    grid = {"pca__n_components": [2, 3], "kmeans__n_clusters": [1, 4]}
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, cv=folds, n_jobs=2).fit(TABLE, Y)
    assert search.best_params_["kmeans__n_clusters"] == 4
    assert search.score(TABLE, Y) > 0.9


@each_model
def test_columns_are_matched_by_name(model):
    model = clone(model).fit(TABLE)
    assert_allclose(model.transform(TABLE[list("dbca")]), model.transform(X))
    with pytest.raises(ValueError, match=r"lacks \['a'\]"):
        model.transform(TABLE.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match=r"NaN.* column 'b'"):
        model.fit(TABLE.assign(b=np.nan))
