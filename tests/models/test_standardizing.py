"""Outliers, rounding noise and new batches must not spoil the scale of X or y."""

import pickle

import numpy as np
import pytest
from autograd_lite.models import (
    Autoencoder,
    FFNNClassifier,
    FFNNRegressor,
    LinearSVC,
    NetworkRegressor,
    Standardizer,
)
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn

X = np.random.default_rng(1).normal(size=(400, 3))
SLOPES = np.array([1.0, -2.0, 3.0])
Y = X @ SLOPES
QUICK = {"epochs": 40, "random_state": 0}


def spoiled(value, rows=1):
    data = X.copy()
    data[:rows, 2] = value * np.linspace(1, 2, rows)
    return data


def scaler_of(data, rows=400):
    scaler = Standardizer()
    for start in range(0, len(data), rows):
        scaler = scaler.with_rows(data[start : start + rows])
    return scaler


@pytest.mark.parametrize("batch", [1, 32, 400])
@pytest.mark.parametrize(("value", "rows"), [(200, 1), (-1e9, 1), (1e300, 1), (1e4, 20)])
def test_outliers_set_neither_centre_nor_scale(value, rows, batch):
    scaler = scaler_of(spoiled(value, rows), batch)
    assert_allclose([scaler.centre, scaler.scale], [X.mean(0), X.std(0)], atol=0.15)
    assert scaler.bent.tolist() == [False, False, True]


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_an_outlier_among_zeros_and_ones(share):
    column = (np.arange(400.0) < 400 * share)[:, None] * 1.0
    column[0] = 9999
    assert 0.4 < scaler_of(column).scale[0] < 0.8


def test_a_bent_column_keeps_its_order_and_comes_back():
    data = spoiled(1e6, 5)
    scaler = scaler_of(data)
    Z = scaler.transform(data)
    assert Z.max() < 10
    assert_array_equal(Z.argsort(axis=0), data.argsort(axis=0))
    assert_allclose(scaler.inverse_transform(Z), data, rtol=1e-9, atol=1e-12)
    assert_allclose(scaler.inverse_transform(Z + 1000)[:, 2], 2e6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearSVC(**QUICK), Y > 0),
        (FFNNClassifier(**QUICK), Y > 0),
        (FFNNRegressor(activation="relu", **QUICK), Y),
    ],
)
@pytest.mark.parametrize("mapped", [False, True])
def test_an_outlier_does_not_silence_its_column(model, y, mapped, tmp_path):
    np.save(tmp_path / "X.npy", spoiled(-1e6))
    data = np.load(tmp_path / "X.npy", mmap_mode="r" if mapped else None)
    assert model.fit(data, y).score(X, y) > 0.97


def test_nor_does_it_swamp_an_autoencoders_loss():
    errors = Autoencoder(3, **QUICK).fit(spoiled(1e6)).reconstruction_error(spoiled(1e6))
    assert np.median(errors) < 0.01


def test_linear_models_stay_linear():
    data = spoiled(100)
    svc = LinearSVC(**QUICK).fit(data, Y > 0)
    assert_allclose(svc.decision_function(data), data @ svc.coef_[0] + svc.intercept_, atol=1e-9)
    y = data @ [1, 1, 0.1]
    line = FFNNRegressor(hidden=(), learning_rate=0.1, random_state=0).fit(data, y)
    assert_allclose(line.predict(data), y, atol=0.01)


def test_an_outlier_that_y_follows_is_real():
    data = spoiled(100)
    assert FFNNRegressor(random_state=0).fit(data, data @ SLOPES).score(X, Y) > 0.95


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_noise_is_no_feature(size, dtype):
    totals = nn.softmax(X.astype(dtype)).sum(axis=1, keepdims=True) * dtype(size)
    assert np.ptp(totals) > 0
    assert scaler_of(totals).scale == 0


def test_nor_is_that_of_a_float32_column_among_float64():
    assert scaler_of(np.c_[X, nn.softmax(X.astype(np.float32)).sum(axis=1)]).scale[3] == 0


@pytest.mark.parametrize("data", [1.7e9 + X / 1000, 1e-30 * X, 1e6 + (X > 0) / 4])
def test_small_real_differences_are_kept(data):
    assert_allclose(scaler_of(data).scale, data.std(axis=0), rtol=1e-3)


@pytest.mark.parametrize("batch", [spoiled(1e6)[:32], X[:32] + 8, 1000 * X])
def test_a_batch_moves_predictions_only_by_training(batch):
    model = FFNNRegressor(**QUICK).fit(X, Y)
    before = model.predict(X)
    model.set_params(learning_rate=1e-10).partial_fit(batch, batch @ SLOPES)
    assert_allclose(model.predict(X), before, atol=1e-4)


def test_a_network_trained_on_a_stream_outlives_a_wild_batch():
    model = FFNNRegressor(random_state=0)
    for at in range(400):
        rows = slice(at % 10 * 40, at % 10 * 40 + 40)
        model.partial_fit(X[rows] * (1e6 if at == 300 else 1), Y[rows])
        assert at < 299 or model.score(X, Y) > 0.8
    assert model.score(X, Y) > 0.98


def test_the_scale_follows_a_lasting_change():
    model = FFNNRegressor(**QUICK).fit(X * [1, 0.1, 0], X @ [1, -0.2, 0])
    for _ in range(100):
        model.partial_fit(X, Y)
    assert_allclose(model.scaler_.scale, X.std(axis=0), rtol=0.05)
    assert model.score(X, Y) > 0.99


def test_a_stream_goes_on_from_a_file_as_it_would_have(tmp_path):
    model = FFNNRegressor(**QUICK).fit(spoiled(1e6), Y).partial_fit(3 * X[:99], Y[:99])
    ag.save(model, tmp_path / "model")
    twin = ag.load(tmp_path / "model")
    assert_array_equal(twin.partial_fit(X, Y).predict(X), model.partial_fit(X, Y).predict(X))


def test_a_scaler_of_the_first_release_keeps_its_scale():
    data = spoiled(100)
    moments = (0,), 400, data.mean(0), 400 * data.var(0), data.min(0), data.max(0)
    loaded = Standardizer(*moments)
    expected = (data - data.mean(0)) / (np.ptp(data, axis=0) / 4)
    assert_allclose(loaded.transform(data), expected)
    del vars(loaded)["centre"]
    assert_allclose(pickle.loads(pickle.dumps(loaded)).transform(data), expected)


def regressor(loss, outputs=1, **attributes):
    def build(self, shape, n_outputs, rng):
        return nn.Linear(shape[0], outputs * n_outputs, rng)

    kind = type("Own", (NetworkRegressor,), {"build": build, "loss": loss, **attributes})
    return kind(epochs=1, random_state=0)


def relative(self, p, t):
    return np.mean(np.abs(p - t) / np.abs(t))


@pytest.mark.parametrize(
    ("loss", "outputs"),
    [
        (relative, 1),
        (lambda self, p, t: np.mean(np.exp(p) - t * p), 1),
        (lambda self, p, t: nn.mse(np.log1p(p), np.log1p(t)), 1),
        (lambda self, p, t: np.mean(np.where(t > 105, 5, 1) * (p - t) ** 2), 1),
        (lambda self, p, t: nn.mse(p, t) + np.mean(nn.relu(-p)), 1),
        (lambda self, p, t: np.mean(p[:, 1:] + (p[:, :1] - np.log(t)) ** 2 / np.exp(p[:, 1:])), 2),
    ],
)
def test_a_loss_that_depends_on_ys_zero_is_refused(loss, outputs):
    model = regressor(loss, outputs)
    with pytest.raises(ValueError, match="standardize_y = False"):
        model.partial_fit(X, 100 + Y)
    assert not model.is_fitted()


@pytest.mark.parametrize("y", [Y, 1e12 + Y, 1e-9 * X, 0 * Y, 1e6 * Y.astype(np.float32)])
@pytest.mark.parametrize(
    ("loss", "outputs"),
    [
        (lambda self, p, t: np.mean(np.maximum(0.9 * (t - p), 0.1 * (p - t))), 1),
        (lambda self, p, t: np.mean(np.logaddexp(p - t, t - p)), 1),
        (lambda self, p, t: np.mean((p - t) ** 2 * self.rng_.random(t.shape)), 1),
        (lambda self, p, t: np.mean(np.abs(p - np.tile(t, 3))), 3),
    ],
)
def test_a_loss_of_differences_is_accepted(loss, outputs, y):
    assert regressor(loss, outputs).fit(X, y).is_fitted()


def test_a_class_may_say_which_y_it_means():
    def in_units(self, p, t):
        return relative(self, *map(self.target_scaler_.inverse_transform, (p, t)))

    assert regressor(in_units).fit(X, 100 + Y).is_fitted()
    assert regressor(relative, standardize_y=True).fit(X, 100 + Y).is_fitted()
    model = regressor(relative, standardize_y=False).set_params(epochs=60)
    assert_allclose(model.fit(0 * X, np.where(Y > 1, 1.0, 4.0)).predict(0 * X), 1, atol=0.05)


def test_the_sample_that_a_model_keeps_never_holds_a_row():
    X = np.random.default_rng(0).normal(size=(900, 6))
    model = ag.models.FFNNClassifier(random_state=0)
    for rows in np.split(X, 60):
        model.partial_fit(rows, rows[:, 0] > 0, classes=[False, True])
        kept = model.scaler_.sample.values
        assert (np.diff(kept, axis=0) >= 0).all()
