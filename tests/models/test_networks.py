import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import (
    FFNNClassifier,
    FFNNRegressor,
    NetworkClassifier,
    NetworkModel,
    NetworkRegressor,
    Standardizer,
    equations,
    feed_forward,
)
from autograd_lite.models.base import network_model, row_blocks
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

import autograd_lite as ag
from autograd_lite import nn

pytestmark = pytest.mark.filterwarnings("error")
X, Y = ag.datasets.iris()


def classifier(**settings):
    return FFNNClassifier(**{"epochs": 40, "random_state": 0, **settings})


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (ag.datasets.digits(), 0.94),
        (datasets.load_wine(return_X_y=True), 0.92),
        (datasets.load_breast_cancer(return_X_y=True), 0.92),
    ],
)
def test_accuracy_on_the_defaults(data, least):
    training, test = ag.datasets.split(*data, random_state=0)
    model = FFNNClassifier(random_state=0).fit(*training)
    assert model.score(*test) >= least
    assert model.history_.fallback is None
    assert model.history_.validation == []


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "epochs": 150},
        {"batch_size": None, "epochs": 300},
        {"batch_size": 1, "epochs": 5},
        {"hidden": (8, 8), "activation": "relu"},
        {"hidden": 8, "activation": "tanh", "l2": 1e-3},
        {"hidden": (), "learning_rate": 0.1},
        {"output": "sigmoid", "epochs": 100},
        {"learning_rate": ag.optim.InverseTimeDecay(0.05, 100)},
    ],
    ids=str,
)
def test_variants_learn_compiled(settings):
    model = classifier(**settings).fit(X, Y)
    assert model.score(X, Y) > 0.9
    assert model.history_.fallback is None


def test_one_full_batch_step_is_equations_3_to_6_with_biases_left_out():
    model = classifier(optimizer="sgd", batch_size=None, learning_rate=0.1, l2=0.3).fit(X, Y)
    before = [p.data.copy() for p in model.network_.parameters()]
    model.partial_fit(X, Y)
    closed = equations.network_gradients(
        model.inputs(X), np.eye(3)[Y], before[::2], before[1::2], 0.3
    )
    after = [p.data for p in model.network_.parameters()]
    for old, new, gradient in zip(
        before[::2] + before[1::2],
        after[::2] + after[1::2],
        closed.weights + closed.biases,
        strict=True,
    ):
        assert_allclose(new, old - 0.1 * gradient, atol=1e-12)
    assert model.history_.train[-1] == pytest.approx(closed.C)


@pytest.mark.parametrize("convert", [np.array, list, pd.Series, pd.Categorical])
def test_string_labels(convert):
    names = convert(np.array(["z", "m", "a"])[Y].tolist())
    model = classifier().fit(X, names)
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.predict(X[:1]) == ["z"]
    assert model.score(X, names) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    with pytest.raises(ValueError, match="labels like 0"):
        model.score(X, Y)


def test_units_change_nothing():
    other = X * [1e-9, 1, 1e200, 1] + [0, 1e4, 0, 0]
    expected = classifier().fit(X, Y).predict_proba(X)
    assert_allclose(classifier().fit(other, Y).predict_proba(other), expected, atol=0.15)
    other[:, 2] = X[:, 2] * 1e9
    assert_allclose(classifier().fit(other, Y).predict_proba(other), expected, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_narrow_data_trains_in_float32(dtype):
    model = classifier().fit((10 * X).astype(dtype), Y)
    assert {p.dtype for p in model.network_.parameters()} == {np.dtype(np.float32)}
    assert model.predict_proba(10 * X).dtype == np.float32
    assert model.score(10 * X, Y) > 0.9


def test_the_regressor_works_and_reports_in_the_units_of_y():
    x = np.linspace(0, 600, 100)[:, None]
    y = np.c_[1e6 + 1e4 * np.sin(x / 100), 1e-5 * x]
    model = FFNNRegressor(learning_rate=0.03, random_state=0).fit(x, y, validation=(x, y))
    assert model.score(x, y) > 0.98
    mse = np.mean((model.predict(x) - y) ** 2)
    assert model.history_.validation[-1] == pytest.approx(mse)
    assert model.history_.train[-1] == pytest.approx(mse, rel=0.05)
    assert model.history_.fallback is None


def test_early_stopping_holds_rows_out_only_when_asked():
    noise = np.random.default_rng(0).integers(3, size=150)
    model = classifier(epochs=500, early_stopping=True, patience=3).fit(X, noise)
    assert model.history_.stopped == "early"
    assert len(model.history_.validation) == model.history_.best_epoch + 4


def test_divergence_names_learning_rate_and_leaves_no_half_fitted_model():
    for model in (FFNNRegressor(), FFNNClassifier()):
        with pytest.raises(ValueError, match="learning_rate"):
            model.set_params(optimizer="sgd", learning_rate=1e6, epochs=5, random_state=0).fit(X, Y)
        assert not model.is_fitted()


def test_ctrl_c_leaves_a_model_that_predicts():
    def rate(step):
        if step == 200:
            raise KeyboardInterrupt
        return 0.01

    with pytest.warns(UserWarning, match="interrupted after 40 of 1000"):
        model = classifier(epochs=1000, learning_rate=rate).fit(X, Y)
    assert model.score(X, Y) > 0.9


def test_partial_fit_learns_from_a_stream():
    rng, model, regressor = np.random.default_rng(0), classifier(), FFNNRegressor(random_state=0)
    model.partial_fit(X[:1], Y[:1], classes=[0, 1, 2])
    for _ in range(200):
        rows = rng.integers(150, size=16)
        model.partial_fit(X[rows], Y[rows])
        regressor.partial_fit(X[rows, :3], 1000 * X[rows, 3])
    assert model.score(X, Y) > 0.9
    assert regressor.score(X[:, :3], 1000 * X[:, 3]) > 0.9
    assert model.history_.fallback is regressor.history_.fallback is None
    assert model.scaler_.count == 3201


def test_partial_fit_follows_a_change_of_optimizer():
    model = classifier(epochs=1).fit(X, Y).set_params(optimizer="sgd").partial_fit(X, Y)
    assert isinstance(model.optimizer_, ag.optim.SGD)
    assert model.optimizer_.steps == 5


def test_a_refused_batch_changes_nothing():
    model = classifier().partial_fit(X[:100], Y[:100])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"(?s)label 2.*classes="):
        model.partial_fit(100 * X, Y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_on_as_the_original_does(clone):
    model = classifier(l2=0.01, epochs=3).fit(X, Y)
    twin = clone(model).partial_fit(X, Y)
    assert_allclose(twin.predict_proba(X), model.partial_fit(X, Y).predict_proba(X), rtol=1e-12)


def test_a_large_x_is_not_copied(tmp_path, monkeypatch):
    data = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(40_000, 200))
    data[:] = np.random.default_rng(0).integers(256, size=data.shape, dtype=np.uint8)
    labels, settings = data[:, 0] > 127, {"epochs": 1, "batch_size": 256}
    expected = classifier(**settings).fit(np.array(data), labels).predict_proba(data)
    monkeypatch.setattr(network_model, "COPY_UP_TO_BYTES", 1000)
    tracemalloc.start()
    try:
        found = classifier(**settings).fit(data, labels).predict_proba(data)
        assert tracemalloc.get_traced_memory()[1] < data.nbytes
    finally:
        tracemalloc.stop()
    assert_allclose(found, expected, atol=1e-5)


class Logistic(NetworkClassifier):
    bias: bool = True
    learning_rate = 0.1

    def build(self, shape, n_outputs, rng):
        return nn.Linear(shape[0], n_outputs, rng, bias=self.bias)


def test_a_users_classifier_needs_only_its_network():
    model = Logistic(False, epochs=30).set_params(bias=True, random_state=0)
    assert repr(model) == "Logistic(epochs=30, random_state=0)"
    assert model.get_params()["learning_rate"] == 0.1
    assert model.fit(X, Y).score(X, Y) > 0.9
    assert model.history_.compiled


class Gaussian(NetworkRegressor):
    """A mean and a log deviation for each column of y."""

    def build(self, shape, n_outputs, rng):
        return nn.Linear(shape[0], 2 * n_outputs, rng)

    def loss(self, prediction, target):
        mean, log_deviation = np.split(prediction, 2, axis=1)
        return np.mean(log_deviation + 0.5 * ((target - mean) / np.exp(log_deviation)) ** 2)


@pytest.mark.parametrize("columns", [1, 2])
def test_outputs_that_are_not_estimates_of_y_are_reported_as_trained(columns):
    x, y = X[:, :2], 1000 + 50 * X[:, 2 : 2 + columns]
    model = Gaussian(epochs=5, random_state=0).fit(x, y, validation=(x, y))
    trained = model.loss(model.outputs(x), model.target_scaler_.transform(y))
    assert_allclose(model.history_.validation[-1], trained)
    assert model.history_.compiled


def test_predict_names_the_fix_for_outputs_that_are_not_estimates_of_y():
    model = Gaussian(epochs=1, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match=r"2 outputs for each row, and y has 1.*predict\(self"):
        model.predict(X)


def test_a_users_loss_on_counts_with_a_written_init():
    class Poisson(NetworkRegressor):
        standardize_y = False

        def __init__(self, width=4, **settings):
            super().__init__(**settings)
            self.width = width

        def build(self, shape, n_outputs, rng):
            return nn.Sequential(feed_forward(shape[0], self.width, n_outputs, rng=rng), np.exp)

        def loss(self, rate, count):
            return np.mean(rate - count * np.log(rate))

    model = Poisson(width=6, epochs=100, learning_rate=0.05, random_state=0)
    assert Poisson(**model.get_params()).get_params() == model.get_params()
    assert_allclose(model.fit(X, 3 * Y + 1).predict(X).mean(), 4, rtol=0.05)


def test_a_users_model_with_no_y_learns_its_inputs():
    class Bottleneck(NetworkModel):
        def build(self, shape, n_outputs, rng):
            return feed_forward(shape[0], 2, n_outputs, np.tanh, rng)

        def loss(self, prediction, target):
            return nn.mse(prediction, target)

    model = Bottleneck(epochs=100, learning_rate=0.03, random_state=0).fit(X)
    assert model.outputs(X, through=model.network_[:2]).shape == (150, 2)
    assert np.mean((model.scaler_.inverse_transform(model.predict(X)) - X) ** 2) < 0.1


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": (0,)},
        {"hidden": "16"},
        {"activation": "logistic"},
        {"output": "linear"},
        {"optimizer": "lbfgs"},
        {"l2": -1},
        {"learning_rate": 0},
        {"learning_rate": "constant"},
        {"batch_size": 0},
        {"epochs": 2.5},
        {"validation_fraction": 10, "early_stopping": True},
        {"patience": None, "early_stopping": True},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        FFNNClassifier(**settings).fit(X, Y)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y / 2, "regressor"),
        (0 * Y, "1 class"),
        (np.eye(3)[Y], "argmax"),
        (["a", "b", None] * 50, r"missing label .* y\[2\]"),
        (["a", "b", np.nan] * 50, r"missing label .* y\[2\]"),
        (np.array(["a", 1] * 75, object), "mixes"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        FFNNClassifier().fit(X, labels)


def test_running_standardisation_equals_that_of_all_rows():
    rare = np.r_[16.0, np.zeros(149)]
    data = np.c_[X + 1e6, rare, np.full(150, 0.1)]
    scaler = Standardizer()
    for block in row_blocks(data, 42):
        scaler = scaler.with_rows(block)
    assert_allclose(scaler.mean, data.mean(axis=0))
    assert_allclose(scaler.scale, [*X.std(0), 16 * 149 / 150 / 1.25, 0], rtol=1e-9)
    assert_allclose(scaler.inverse_transform(scaler.transform(data)), data, atol=1e-12)
    assert not scaler.transform(data + 1)[:, -1].any()


def test_images_are_standardised_by_channel():
    images = np.random.default_rng(0).uniform(size=(9, 2, 4, 4)) * [[[1]], [[100]]]
    result = Standardizer(axes=(0, 2, 3)).with_rows(images).transform(images)
    assert_allclose(result.mean(axis=(0, 2, 3)), 0, atol=1e-12)
    assert_allclose(result.std(axis=(0, 2, 3)), 1)
