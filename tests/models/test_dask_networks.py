import numpy as np
import pandas as pd
import pytest
from cluster import client, cluster, stopping_a_worker  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import models, nn
from autograd_lite.data import splitting
from autograd_lite.training import DivergenceError, Trainer

da = pytest.importorskip("dask.array")

X, SPECIES = ag.datasets.iris()
NAMES, WIDTHS = np.array(ag.datasets.IRIS_SPECIES)[SPECIES], X[:, 2:] * [1, 100]
CHUNKS = ((70, 0, 1, 49, 30), (3, 1))  # uneven, one empty, and columns apart
FULL = {"batch_size": None, "epochs": 4, "l2": 0.01, "random_state": 0}
SHARED = ag.Tensor(np.zeros((4, 1)), requires_grad=True)


def lazy(X=X):
    return da.from_array(X, CHUNKS)


def assert_same_fit(got, wanted, rtol=1e-9):
    for a, b in zip(got.network_.parameters(), wanted.network_.parameters(), strict=True):
        assert_allclose(a.data, b.data, rtol=rtol, atol=1e-12)
    assert_allclose(got.history_.train, wanted.history_.train, rtol=rtol)
    assert_allclose(got.history_.validation, wanted.history_.validation, rtol=rtol)
    assert got.history_.compiled


@pytest.mark.parametrize(
    ("kind", "y"), [(models.FFNNClassifier, NAMES), (models.FFNNRegressor, WIDTHS)]
)
def test_the_full_batch_on_a_cluster_equals_that_in_memory(kind, y, client):  # noqa: F811
    remote_X, remote_y = client.persist([lazy(), da.from_array(y, 40)])
    got, wanted = kind(**FULL).fit(remote_X, remote_y), kind(**FULL).fit(X, y)
    assert_same_fit(got, wanted)
    assert_allclose(got.score(remote_X, remote_y), wanted.score(X, y))

    predicted = got.predict(remote_X)
    assert isinstance(predicted, da.Array)
    answer = got.predict(X)
    got.partial_fit(X[:50], y[:50])  # a lazy prediction is that of the model as it was
    assert (predicted.shape, predicted.dtype) == (answer.shape, answer.dtype)
    check = assert_array_equal if y is NAMES else assert_allclose
    check(predicted.compute(), answer)


def test_the_fit_outlives_a_worker(client):  # noqa: F811
    fragile, one_is_gone = stopping_a_worker(client, da.from_array(X, (40, 4)), after=11)
    got = models.FFNNClassifier(**FULL).fit(fragile, NAMES)
    assert one_is_gone()
    assert_same_fit(got, models.FFNNClassifier(**FULL).fit(X, NAMES))


@pytest.mark.parametrize(
    "model",
    [
        models.FFNNClassifier(**FULL, early_stopping=True),
        # The hinge's slopes can cancel exactly, and Adam would magnify the rounding that is left.
        models.LinearSVC(optimizer="sgd", **FULL),
        models.Autoencoder(**FULL),
        models.CNNClassifier(filters=(2,), dropout=0, **FULL),
        models.RNNClassifier(hidden=2, **FULL),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_on_threads(model):
    shape = (150, 2, 2) if 3 in model.input_axes else X.shape
    remote = da.from_array(X.reshape(shape), (40, *shape[1:]))
    got = type(model)(**model.get_params()).fit(remote, da.from_array(SPECIES[:, None], 150)[:, 0])
    assert_same_fit(got, model.fit(X.reshape(shape), SPECIES))
    assert isinstance(got.predict(remote), da.Array)
    assert_allclose(got.predict(remote).compute(), model.predict(X.reshape(shape)))


def test_mini_batches_visit_the_blocks_in_turn():
    def run(X, y):
        net = nn.Linear(4, 3, 0)
        options = {"epochs": 2, "batch_size": 10, "shuffle": False, "validation": (X, y)}
        history = ag.train(net, nn.cross_entropy, X, y, **options)
        return [*net.weight.data.ravel(), *history.train, *history.validation]

    assert_allclose(run(da.from_array(X, (50, 2)), SPECIES), run(X, SPECIES), rtol=1e-10)


def test_mini_batches_learn_from_sorted_blocks():
    model = models.FFNNClassifier(epochs=100, random_state=0).fit(lazy(), NAMES)
    assert model.score(X, NAMES) > 0.9


@pytest.mark.parametrize("batch_size", [None, 20])
def test_random_draws_follow_the_seed_whoever_runs_the_block(batch_size):
    import dask

    def fit(scheduler):
        settings = FULL | {"hidden": (3,), "batch_size": batch_size, "epochs": 2}
        with dask.config.set(scheduler=scheduler):
            return models.DBN(**settings).fit(lazy(X / 8))

    assert_same_fit(fit("threads"), fit("synchronous"), rtol=1e-12)


class Counting(nn.Linear):
    seen = 0

    def forward(self, x):
        self.seen += len(x)
        return super().forward(x)


def test_what_a_module_keeps_count_of_is_never_lost():
    net = Counting(4, 3)
    net.seen = 0
    ag.train(net, nn.cross_entropy, lazy(), SPECIES, epochs=2)
    assert net.seen == 300
    with pytest.raises(ValueError, match="Set a batch_size"):
        ag.train(net, nn.cross_entropy, lazy(), SPECIES, batch_size=None)


def through_a_global(x):
    return x @ SHARED


def test_a_parameter_that_cannot_be_sent_is_an_error():
    with pytest.raises(ValueError, match="through a global"):
        ag.train(through_a_global, nn.mse, lazy(), X[:, :1], optimizer=ag.optim.SGD([SHARED], 0.1))


def test_rows_are_set_aside_in_runs_within_their_blocks(monkeypatch):
    monkeypatch.setattr(splitting, "MOST_SPLIT", 20)
    rows = da.arange(150, chunks=37)
    (kept, same), (held, _) = splitting.set_aside([rows, np.arange(150)], 0.2, 0)
    assert_array_equal(kept.compute(), same.compute())
    assert_array_equal(np.sort(np.r_[kept.compute(), held.compute()]), np.arange(150))
    assert (len(kept), len(held)) == (len(kept.compute()), 32)


def test_faults_are_named():
    spoiled = X.copy()
    spoiled[100, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*column 1 of X\[71:120\] \(row 29\)"):
        models.FFNNClassifier(**FULL).fit(lazy(spoiled), NAMES)
    with pytest.raises(ValueError, match=r"X\[100, 1\] is NaN"):
        ag.train(nn.Linear(4, 3), nn.cross_entropy, lazy(spoiled), SPECIES, batch_size=None)
    with pytest.raises(ValueError, match="X has 150 and y has 10"):
        models.FFNNClassifier(**FULL).fit(lazy(), NAMES[:10])
    with pytest.raises(ValueError, match="requires y to be passed"):
        models.FFNNClassifier(**FULL).fit(lazy())
    with pytest.raises(DivergenceError):
        models.FFNNRegressor(**FULL, optimizer="sgd", learning_rate=1e4).fit(lazy(), WIDTHS)


def test_a_run_on_dask_does_not_report_the_fallback_of_an_earlier_run():
    def loss(prediction, target):
        if len(target) == len(X):
            print("so the full batch runs eagerly")
        return nn.mse(prediction, target)

    trainer = Trainer(nn.Linear(4, 2, 0), loss)
    assert not trainer.run(X, WIDTHS, epochs=4, batch_size=None).compiled
    assert trainer.run(lazy(), WIDTHS, batch_size=10).compiled


def test_a_model_that_limits_its_values_takes_a_dask_frame():
    frame = pd.DataFrame(X / 10, columns=list("abcd"))
    lazy_frame = pytest.importorskip("dask.dataframe").from_pandas(frame, 2)
    model = models.DBN(hidden=3, epochs=1, random_state=0).fit(lazy_frame)
    assert_allclose(model.transform(lazy_frame[list("dbca")]).compute(), model.transform(frame))
