import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from peak_memory import peak_bytes

import autograd_lite as ag
from autograd_lite import models
from autograd_lite.data import examples, splitting

rng = np.random.default_rng(0)
SMALL = rng.integers(0, 50, (203, 4)).astype(np.uint8)
LABELS, NUMBERS = SMALL[:, :3].argmax(axis=1), SMALL @ [1.0, -2, 3, 0]


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    X = rng.random((120_000, 64), np.float32)
    return mapped(X, tmp_path_factory.mktemp("maps") / "X.npy"), X[:, :2].argmax(axis=1)


ONCE = {"epochs": 1, "batch_size": 1024}
MODELS = [
    models.FFNNClassifier(**ONCE, early_stopping=True),
    models.FFNNRegressor(epochs=1, batch_size=None),
    models.LinearSVC(**ONCE),
    models.Autoencoder(hidden=(2,), epochs=1, batch_size=None),
    models.DBN(hidden=(2,), gibbs_steps=1, **ONCE),
    models.CNNClassifier(filters=(1,), hidden=(), **ONCE),
    models.LinearRegression(),
    models.LinearRegression(solver="gd", epochs=2),
    models.PCA(2),
    models.KMeans(2, n_init=1, max_iter=2),
]


@pytest.mark.filterwarnings("ignore:.*(converge|still moving)")
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_no_model_copies_a_map_whole(model, wide):
    X, y = wide
    X = X.reshape(-1, 8, 8) if 3 in model.input_axes else np.asarray(X)

    def use():
        model.fit(X, y)
        model.transform(X) if isinstance(model, models.Transformer) else model.predict(X)
        if hasattr(model, "score"):
            model.score(X, y)

    assert peak_bytes(use) < X.nbytes / 2


@pytest.mark.parametrize("batch_size", [1024, None])
def test_train_does_not_copy_a_map_whole(batch_size, wide):
    options = {"epochs": 1, "batch_size": batch_size, "validation": wide}
    net = ag.nn.Linear(64, 2, 0)
    peak = peak_bytes(lambda: ag.train(net, ag.nn.cross_entropy, *wide, **options))
    assert peak < wide[0].nbytes / 3


@pytest.mark.parametrize("kind", [models.FFNNClassifier, models.FFNNRegressor])
@pytest.mark.parametrize("batch_size", [16, 100, None])
def test_a_map_gives_the_result_in_memory(kind, batch_size, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "BLOCK_VALUES", 64)
    X, y = SMALL.astype(np.int32), LABELS if kind.kind == "classifier" else NUMBERS
    on_disk = mapped(X, tmp_path / "X.npy"), mapped(y, tmp_path / "y.npy")
    settings = {"epochs": 3, "batch_size": batch_size, "l2": 0.1, "early_stopping": True}
    got, wanted = (kind(**settings, random_state=0).fit(*data) for data in (on_disk, (X, y)))
    assert_allclose(got.history_.train, wanted.history_.train, rtol=1e-10)
    assert_allclose(got.history_.validation, wanted.history_.validation, rtol=1e-10)
    assert_allclose(got.predict(on_disk[0]), wanted.predict(X), rtol=1e-9, strict=True)
    assert_allclose(got.score(*on_disk), wanted.score(X, y))
    assert got.history_.compiled


def test_very_many_rows_are_shuffled_in_runs_and_each_is_seen_once(monkeypatch):
    monkeypatch.setattr(examples, "MOST_SHUFFLED", 100)
    batches = list(examples.Examples(np.arange(1003), np.arange(1003)).batches(50, rng))
    assert [len(batch) for batch in batches] == [50] * 20 + [3]
    assert_array_equal(np.sort(np.concatenate(batches)), np.arange(1003))
    assert all(np.ptp(batch) > 300 for batch in batches[:-1])


def test_very_many_rows_are_set_aside_in_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "MOST_SPLIT", 100)
    rows = mapped(np.arange(1003), tmp_path / "rows.npy")
    (kept, same), (held, _) = splitting.set_aside([rows, np.arange(1003)], 0.2, rng)
    assert_array_equal(kept[:], same[:])
    assert_array_equal(np.sort(np.concatenate([kept[:], held[:]])), rows)
    assert abs(len(held) - 200) < 11


def test_faults_in_a_map_are_found_before_any_training(tmp_path):
    model = models.FFNNClassifier(epochs=1).fit(SMALL, LABELS)
    before = model.predict_proba(SMALL)
    with pytest.raises(ValueError, match="label 7"):
        model.partial_fit(SMALL, mapped(np.r_[LABELS[:-1], 7], tmp_path / "y.npy"))
    assert_array_equal(model.predict_proba(SMALL), before)
    X = np.zeros((50_000, 4))
    X[49_999, 2] = np.nan
    with pytest.raises(ValueError, match=r"column 2 of X \(row 49999\)"):
        model.predict(mapped(X, tmp_path / "X.npy"))
