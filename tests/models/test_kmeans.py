import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import KMeans
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("error")
X, _ = ag.datasets.iris()
both_starts = pytest.mark.parametrize("init", ["k-means++", "random"])


def squared_distances(data, centres):
    return np.sum((data[:, None] - centres) ** 2, axis=2)


def assert_at_rest(model, data):
    squares = squared_distances(data, model.cluster_centers_)
    assert_array_equal(model.labels_, squares.argmin(axis=1))
    assert_array_equal(model.counts_, np.bincount(model.labels_))
    means = [data[model.labels_ == at].mean(axis=0, dtype=float) for at in range(model.n_clusters)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-12, atol=1e-14)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-12)
    assert model.score(data) == pytest.approx(-model.inertia_, rel=1e-12)
    assert_allclose(model.transform(data), squares**0.5, rtol=1e-9)


@both_starts
def test_the_defaults_reach_rs_best(reference, r_values, init):
    for case in r_values["kmeans"]:
        table = pd.read_csv(reference / case["file"])[case["x"]]
        for seed in range(2):
            model = KMeans(case["k"], init=init, random_state=seed).fit(table)
            order = np.argsort(model.counts_)
            assert model.inertia_ == pytest.approx(case["tot_withinss"], rel=1e-12)
            assert model.counts_[order].tolist() == case["sizes"]
            assert_allclose(model.cluster_centers_[order], case["centers"], rtol=1e-12)


@both_starts
@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan"])
def test_every_step_lowers_the_inertia_until_nothing_changes(init, algorithm):
    model = KMeans(7, 1, init=init, algorithm=algorithm, random_state=1).fit(X)
    assert_at_rest(model, X)
    inertias = [squared_distances(X, centres).min(axis=1).sum() for centres in model.steps_]
    assert len(inertias) == model.n_iter_ + 1
    assert (np.diff(inertias) < 0).all()


def test_no_single_move_improves_on_hartigan():
    model = KMeans(7, 1, random_state=0).fit(X)
    assert model.inertia_ < KMeans(7, 1, algorithm="lloyd", random_state=0).fit(X).inertia_
    for row, target in np.ndindex(150, 7):
        labels = np.where(np.arange(150) == row, target, model.labels_)
        groups = [X[labels == at] for at in set(labels)]
        assert sum(len(group) * group.var(axis=0).sum() for group in groups) > model.inertia_ - 1e-9


@pytest.mark.parametrize("tol", [0, 1e-3])
def test_skipping_rows_takes_scikit_learns_path(tol):
    data = np.random.default_rng(0).normal(size=(12_000, 12))
    ours = KMeans(5, init=data[:5], tol=tol, max_iter=1000, algorithm="lloyd").fit(data)
    theirs = cluster.KMeans(5, init=data[:5], tol=tol, max_iter=1000).fit(data)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)


def test_empty_clusters_are_given_rows():
    model = KMeans(4, init=100 + np.arange(16.0).reshape(4, 4)).fit(X)
    assert model.counts_.all()
    assert_at_rest(model, X)


@both_starts
@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_rows_than_clusters(init, distinct):
    data = np.tile(X[:distinct], (70, 1))
    with pytest.warns(UserWarning, match=f"only {distinct} distinct"):
        model = KMeans(5, 3, init=init, random_state=0).fit(data)
    assert model.inertia_ < 1e-20
    assert model.n_iter_ < 5


@pytest.mark.parametrize(
    "data",
    [X + 1e9, X * 1e-100, X * 1e100, np.r_[X, [[1e12] * 4]], X.astype(np.float32)],
    ids=["offset", "tiny", "huge", "outlier", "float32"],
)
def test_hard_numbers_give_the_same_clusters(data):
    model = KMeans(len(data) - 147, 10, random_state=0).fit(data)
    assert sorted(model.counts_)[-3:] == [38, 50, 62]
    assert_at_rest(model, data)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_numbers_that_cannot_be_squared_are_refused(unit):
    with pytest.raises(ValueError, match="Rescale"):
        KMeans(3).fit(X * unit)


def test_a_start_that_is_cut_short_warns():
    with pytest.warns(UserWarning, match="max_iter=1"):
        assert KMeans(3, init=X[:3], max_iter=1).fit(X).n_iter_ == 1


def test_partial_fit_keeps_running_means():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 2)) + 30 * rng.integers(3, size=(300, 1))
    model = KMeans(3, 2, random_state=0)
    for part in np.split(data, [50, 51, 200]):
        model.partial_fit(part)
    whole = KMeans(3, init=model.cluster_centers_).fit(data)
    assert_allclose(model.cluster_centers_, whole.cluster_centers_)
    assert_array_equal(model.counts_, whole.counts_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 151}, "too few"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_init": 0}, "n_init"),
        ({"init": "kmeans"}, "'random'"),
        ({"init": X[:3]}, "a row for each"),
        ({"init": X[:8, :2]}, r"init.* \(8, 4\)"),
        ({"tol": -1}, "tol"),
        ({"algorithm": "elkan"}, "'lloyd'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**settings).fit(X)
