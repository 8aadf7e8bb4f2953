"""sample_weight, class_weight and clip, wherever the rows are."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest
from cluster import client, cluster  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import models, nn

X, Y = ag.datasets.iris()
W = np.random.default_rng(0).integers(4, size=150) * (np.arange(150) >= 20)
FULL = {"batch_size": None, "epochs": 5, "random_state": 0}
places = pytest.mark.parametrize("place", ["memory", "mapped", "dask"])


@pytest.fixture
def put(place, tmp_path):
    def put(array):
        if place == "dask":  # the first block has no weight at all
            chunks = ((20, 90, 40), *array.shape[1:])
            return pytest.importorskip("dask.array").from_array(array, chunks)
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        return np.load(path, mmap_mode="r" if place == "mapped" else None)

    return put


def repeated(*tables, times=W):
    return [np.repeat(table, times, axis=0) for table in tables]


def trained(*data, loss=nn.cross_entropy, **options):
    net, options = nn.Linear(4, 3, rng=0), {"epochs": 4, "batch_size": None} | options
    history = ag.train(net, loss, *data, optimizer=ag.optim.SGD(net, 0.05), **options)
    assert history.compiled, history.fallback
    return np.r_[net.weight.data.ravel(), history.train, history.validation]


@places
@pytest.mark.parametrize("loss", [nn.cross_entropy, lambda z, t: nn.cross_entropy(z, t)])
def test_train_takes_weights_as_copies_and_clips(put, loss):
    options = {"loss": loss, "clip": 0.5}
    held_out = put(X), put(Y), W[::-1]
    got = trained(put(X), put(Y), sample_weight=put(W / 7), validation=held_out, **options)
    wanted = trained(*repeated(X, Y), validation=repeated(X, Y, times=W[::-1]), **options)
    assert_allclose(got, wanted, rtol=1e-10)


@places
@pytest.mark.parametrize("size", [1, 10])
def test_small_batches_are_weighted_by_the_mean_of_all_rows(put, size):
    net = nn.Linear(4, 3, rng=0)
    optimizer = ag.optim.SGD(net, 0.05)
    for rows in np.arange(150).reshape(-1, size):
        terms = nn.cross_entropy(net(X[rows]), Y[rows], reduction="none")
        np.mean(terms * W[rows] / W.mean()).backward()
        ag.optim.clip_grad_norm(net, 3)
        optimizer.step()
    options = {"epochs": 1, "batch_size": size, "shuffle": False, "clip": 3}
    got = trained(put(X), put(Y), sample_weight=W, **options)
    assert_allclose(got[:12], net.weight.data.ravel(), rtol=1e-9)


def test_a_stream_brings_its_weights():
    parts = [(X[:20], Y[:20], W[:20]), (X[20:], Y[20:], W[20:])]
    got = trained([(X, Y, W)], validation=lambda: parts)
    assert_allclose(got, trained(X, Y, sample_weight=W, validation=(X, Y, W)), rtol=1e-10)
    # A row of no weight teaches nothing, though it is a batch by itself.
    rows = [(X[[k]], Y[[k]], [w]) for k, w in ((0, 1.0), (70, 0.0))]
    assert_allclose(trained(rows, epochs=1)[:12], trained(rows[:1], epochs=1)[:12])


def test_targets_of_unequal_length_take_weights():
    def loss(z, targets):
        return np.mean(np.stack([np.sum((z[k, : len(t)] - t) ** 2) for k, t in enumerate(targets)]))

    def run(X, targets, **options):
        net = nn.Linear(4, 3, rng=0)
        return ag.train(net, loss, X, targets, epochs=2, **options).train

    a, b = [1.0], [2.0, 3.0]
    assert_allclose(run(X[:2], [a, b], sample_weight=[1, 2]), run(X[[0, 1, 1]], [a, b, b]))


@places
@pytest.mark.parametrize(
    ("model", "inputs", "y"),
    [
        (models.FFNNClassifier(clip=0.1, l2=0.1, **FULL), X, Y),
        (models.FFNNRegressor(**FULL), X[:, :2], X[:, 2:]),
        (models.LinearSVC(**FULL), X, Y),
        (models.Autoencoder(hidden=4, **FULL), X, Y),
        (models.RNNClassifier(4, "gru", **FULL), X[..., None], Y),
        (models.CNNClassifier(2, 1, 2, 0, **FULL), X.reshape(-1, 2, 2), Y),
        (models.LinearRegression(l2=0.1), X[:, :2], X[:, 2:]),
        (models.LinearRegression("gd", l2=0.1), X[:, :2], X[:, 2:]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_model_takes_weights_as_copies(put, model, inputs, y):
    got = copy.deepcopy(model).fit(put(inputs), put(y), sample_weight=put(W / 1000))
    wanted = copy.deepcopy(model).fit(*repeated(inputs, y))
    method = "outputs" if hasattr(model, "outputs") else "predict"
    assert_allclose(getattr(got, method)(inputs), getattr(wanted, method)(inputs), 1e-7, 1e-9)
    assert_allclose(got.score(put(inputs), put(y), W), wanted.score(*repeated(inputs, y)))
    assert not hasattr(got, "history_") or got.history_.compiled


def test_weights_and_clip_reach_the_workers_of_a_cluster(client):  # noqa: F811
    rows = pytest.importorskip("dask.array").from_array(X, (50, 4))
    model = models.FFNNClassifier(class_weight="balanced", clip=0.1, **FULL)
    got, wanted = (model.fit(x, Y, sample_weight=W).outputs(X) for x in (rows, X))
    assert_allclose(got, wanted, rtol=1e-8)


def test_a_dbn_learns_only_the_rows_with_weight():
    patterns = np.tile([[1.0, 1, 0, 0], [0, 0, 1, 1]], (16, 1))
    model = models.DBN(4, 1, epochs=150, learning_rate=0.1, random_state=0)
    errors = model.fit(patterns, sample_weight=[1, 0] * 16).reconstruction_error(patterns[:2])
    assert model.history_.compiled and errors[0] < 0.01 < 0.5 < errors[1]


@places
@pytest.mark.parametrize("early_stopping", [False, True])
def test_class_weights_multiply_the_rows_weights(put, early_stopping):
    names, totals = np.array(list("abc"))[Y], np.bincount(Y, W)
    make = functools.partial(models.FFNNClassifier, early_stopping=early_stopping, **FULL)
    for given, factors in (({"b": 3}, [1, 3, 1]), ("balanced", W.sum() / 3 / totals)):
        got = make(class_weight=given).fit(put(X), put(names), sample_weight=W)
        wanted = make().fit(put(X), put(names), sample_weight=W * np.take(factors, Y))
        assert_allclose(got.class_weight_, factors)
        assert_allclose(got.outputs(X), wanted.outputs(X), rtol=1e-9)
        assert_allclose(got.history_.validation, wanted.history_.validation, rtol=1e-9)


def test_partial_fit_goes_on_after_loading(tmp_path):
    model = models.FFNNClassifier(class_weight={0: 5.0}, clip=1.0, random_state=0)
    model.partial_fit(X.astype("f4"), Y, sample_weight=W)
    ag.save(model, tmp_path / "model")
    twins = model, ag.load(tmp_path / "model")
    got = [m.partial_fit(X[:9], Y[:9], sample_weight=np.arange(9)).outputs(X) for m in twins]
    assert_array_equal(*got)
    assert got[0].dtype == np.float32


@places
@pytest.mark.parametrize("intercept", [True, False])
def test_the_regressions_statistics_are_those_of_weighted_least_squares(put, intercept):
    """The formulas of R's summary.lm and predict.lm, in which rows of weight 0 do not count."""
    stats = pytest.importorskip("scipy.stats")
    w, y, A = W * 0.37, X[:, 3], np.c_[np.ones((150, int(intercept))), X[:, :2]]
    inverse, df = np.linalg.inv(A.T * w @ A), np.count_nonzero(w) - A.shape[1]
    coef = inverse @ (A.T * w) @ y
    unexplained, fitted = w @ (y - A @ coef) ** 2, A @ coef
    explained = w @ (fitted - np.average(fitted, weights=w) * intercept) ** 2
    variance = unexplained / df

    model = models.LinearRegression(fit_intercept=intercept).fit(put(X[:, :2]), y, put(w))
    parts = models.LinearRegression(fit_intercept=intercept)
    for rows in (slice(20, None), slice(20)):
        parts.partial_fit(X[rows, :2], y[rows], w[rows])
    for s in (model.summary(), parts.summary()):
        assert_allclose([s.coef, s.std_err], [coef, np.sqrt(variance * inverse.diagonal())])
        r2 = explained / (explained + unexplained)
        adjusted = 1 - (1 - r2) * (df + 2) / df
        wanted = [df, variance, r2, adjusted, explained / 2 / variance]
        assert_allclose([s.df_resid, s.sigma**2, s.r2, s.adj_r2, s.f], wanted)
    for kind, new, noise in (
        ("confidence", w, 0),
        ("prediction", None, 1),
        ("prediction", w + 1, 1 / (w + 1)),
    ):
        reach = stats.t.ppf(0.95, df) * np.sqrt(variance * (np.sum(A @ inverse * A, 1) + noise))
        got = model.predict_interval(put(X[:, :2]), kind, 0.9, new)
        assert_allclose(got, np.c_[fitted - reach, fitted + reach])


def test_the_regression_descends_in_weighted_batches():
    exact = models.LinearRegression().fit(X[:, :2], X[:, 3], W)
    descent = models.LinearRegression("gd", batch_size=50, random_state=0).fit(X[:, :2], X[:, 3], W)
    assert_allclose(descent.coef_, exact.coef_, rtol=5e-3)


@places
@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan"])
def test_kmeans_takes_weights_as_copies(put, algorithm):
    make = functools.partial(models.KMeans, 3, 4, algorithm=algorithm, random_state=0)
    got, wanted = make().fit(put(X), sample_weight=put(W / 1000)), make().fit(*repeated(X))
    for _ in range(2):
        assert_allclose(got.cluster_centers_, wanted.cluster_centers_)
        assert_allclose(np.r_[got.counts_, got.inertia_] * 1000, [*wanted.counts_, wanted.inertia_])
        assert_allclose(got.score(put(X), None, W), wanted.score(*repeated(X)))
        assert_array_equal(got.labels_, wanted.predict(X))
        got.partial_fit(put(X), sample_weight=W[::-1] / 1000)
        wanted.partial_fit(*repeated(X, times=W[::-1]))


def test_kmeans_on_many_weighted_rows_equals_scikit_learns():
    reference = pytest.importorskip("sklearn.cluster")
    rng = np.random.default_rng(0)
    points, w = rng.normal(size=(9000, 16)), rng.random(9000) ** 4
    points[:, 0] += 3 * rng.integers(4, size=9000)
    ours = models.KMeans(4, init=points[:4], algorithm="lloyd").fit(points, sample_weight=w)
    theirs = reference.KMeans(4, init=points[:4], tol=0).fit(points, sample_weight=w)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert_allclose(ours.inertia_, theirs.inertia_)


def test_an_empty_cluster_does_not_move_to_a_row_of_no_weight():
    model = models.KMeans(2, init=[[0.0], [-50]]).fit([[0.0], [1], [99]], sample_weight=[1, 1, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0, 1]


@pytest.mark.parametrize(
    "fit",
    [
        models.KMeans(2).fit,
        models.LinearRegression().fit,
        models.FFNNClassifier().fit,
        trained,
    ],
)
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (W[1:], r"shape \(150,\)"),
        (W[:, None], r"shape \(150,\)"),
        (W - 1, "negative"),
        (W * 0, "all zero"),
        (W * np.nan, r"NaN\) in sample_weight\[0\]"),
        (pd.Series(W)[::-1], "another order"),
    ],
)
def test_bad_weights_name_the_cause(fit, weights, cause):
    with pytest.raises(ValueError, match=cause):
        fit(pd.DataFrame(X), Y, sample_weight=weights)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: trained([(X, Y)], sample_weight=W), "yield X, y, sample_weight"),
        (lambda: models.LinearSVC().fit(X, Y, W), "sample_weight=w"),
        (lambda: trained(X, Y, clip=0), "above 0"),
        (lambda: trained(X, Y, sample_weight=W, loss=lambda z, t: np.sum(z**2)), "reduction"),
        (lambda: models.LinearSVC(class_weight={7: 1}).fit(X, Y), r"dict by \[0, 1, 2\]"),
        (lambda: models.LinearSVC(class_weight={0: -1}).fit(X, Y), "at least 0"),
        (lambda: models.LinearSVC(class_weight="balanced").partial_fit(X, Y), "a dict"),
    ],
)
def test_other_mistakes_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
