import copy
import dataclasses
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from saving.every_model import (
    CASES,
    FOLDER,
    LABELS,
    NUMBERS,
    QUICK,
    TABLE,
    answers,
    fitted,
    training_run,
)

import autograd_lite as ag
from autograd_lite import models, nn
from autograd_lite.saving import LoadError, Savable


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def again(thing, path):
    ag.save(thing, path)
    return ag.load(path)


def assert_same_answers(model, other, X):
    found = answers(model, X)
    assert found
    for name, answer in answers(other, X).items():
        assert_array_equal(found[name], answer, strict=True)


def test_every_ready_model_is_covered():
    kinds = [kind for _, kind in inspect.getmembers(models, inspect.isclass)]
    ready = [k for k in kinds if issubclass(k, models.Estimator) and ".base" not in k.__module__]
    assert {kind.__name__ for kind in ready} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_answers_and_trains_on_as_the_original(name, path):
    (_, X, y), model = CASES[name], fitted(name)
    loaded = again(model, path)
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert_same_answers(loaded, model, X)
    if hasattr(model, "partial_fit"):
        assert_same_answers(loaded.partial_fit(X, y), model.partial_fit(X, y), X)
    assert not again(type(model)(**CASES[name][0]), path).is_fitted()


def unpickled(name):
    """A pickle finds classes and functions by their files, so it stops these from being moved."""
    return pickle.loads(FOLDER.with_name("first-release.pickle").read_bytes())[name]


def test_the_first_release_pickled_each_of_its_layers_functions_and_optimizers():
    for module in (nn, ag.optim):
        found = unpickled(module.__name__)
        assert found and all(thing is getattr(module, name) for name, thing in found.items())


@pytest.mark.parametrize("is_pickle", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_files_of_the_first_release_still_open(name, is_pickle):
    saved = unpickled(name) if is_pickle else ag.load(FOLDER / f"{name}.safetensors")
    _, X, y = CASES[name]
    found = answers(saved["model"], X)
    for method, answer in saved["answers"].items():
        if answer.dtype.kind == "f":
            assert_allclose(found[method], answer, rtol=1e4 * np.finfo(answer.dtype).eps)
        else:
            assert_array_equal(found[method], answer, strict=True)
    if hasattr(saved["model"], "partial_fit"):
        saved["model"].partial_fit(X, y)


def test_a_run_saved_by_the_first_release_still_opens():
    run = training_run()
    outputs = ag.load(FOLDER / "run.safetensors", into=run)["outputs"]
    assert_allclose(run["net"].eval()(TABLE).data, outputs)
    assert (run["optimizer"].steps, run["optimizer"].lr) == (4, ag.optim.LinearDecay(0.1, 10))
    ag.train(run["net"], nn.mse, TABLE, NUMBERS[:, None], optimizer=run["optimizer"], **QUICK)


def test_other_tools_can_read_the_weights(path):
    model = fitted("FFNNRegressor")
    ag.save(model, path)
    assert_array_equal(load_file(path)["network_.layers.0.weight"], model.network_[0].weight.data)


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(LABELS),
        LABELS == "ash",
        np.char.encode(LABELS, "utf-8"),
        TABLE.argmax(axis=1).astype(np.uint8),
        TABLE.argmax(axis=1).astype("datetime64[D]"),
    ],
    ids=lambda y: str(y.dtype),
)
def test_labels_and_column_names_keep_their_type(y, path):
    frame = pd.DataFrame(TABLE, columns=[("a", 1), 7, "c"])
    model = models.FFNNClassifier(**QUICK).fit(frame, y)
    assert_same_answers(again(model, path), model, frame.iloc[:, ::-1])


def test_settings_changed_after_the_fit_do_not_change_the_network(path):
    model = fitted("FFNNRegressor").set_params(hidden=(9, 9), activation="relu")
    model.network_[0].bias.requires_grad = False
    loaded = again(model, path)
    assert loaded.activation == "relu" and not loaded.network_[0].bias.requires_grad
    assert_same_answers(loaded, model, TABLE)


class Centred(nn.Module):
    def __init__(self):
        self.mean, self.calls = None, 0

    def forward(self, x):
        if self.training:
            self.mean, self.calls = x.data.mean(axis=0), self.calls + 1
        return x - self.mean / self.calls


class Own(models.NetworkRegressor):
    width: int = 3

    def build(self, shape, n_outputs, rng):
        projection = rng.normal(size=(shape[0], self.width))
        self.head_ = nn.Linear(self.width, n_outputs, rng)
        hidden = nn.Linear(self.width, self.width, rng)
        return nn.Sequential(lambda x: np.sin(x @ projection), hidden, Centred(), self.head_)


def test_a_users_network_with_functions_random_constants_and_running_values(path):
    model = Own(width=4, **QUICK | {"random_state": None}).fit(TABLE, NUMBERS)
    loaded = again(model, path)
    assert loaded.head_ is loaded.network_[3]
    assert_same_answers(loaded, model, TABLE)
    target = Own(width=1)
    assert ag.load(path, into=target) is target and target.width == 4
    assert_same_answers(
        target.partial_fit(TABLE, NUMBERS), model.partial_fit(TABLE, NUMBERS), TABLE
    )


@dataclasses.dataclass
class Offset(Savable):
    value: float


class Stacked(models.Regressor):
    def __init__(self, inner=None):
        self.inner = inner

    def fit(self, X, y):
        self.first_, self._offset = copy.deepcopy(self.inner).fit(X, y), Offset(y.mean())
        self.extra_ = nn.Sequential(nn.Linear(3, 1), nn.relu)
        return self

    def predict(self, X):
        return self.first_.predict(X) + self.extra_(X).data[:, 0] + self._offset.value


def test_a_users_model_made_of_models_modules_and_private_attributes(path):
    model = Stacked(models.FFNNRegressor(**QUICK)).fit(TABLE, NUMBERS)
    assert_same_answers(again(model, path), model, TABLE)


def test_a_network_that_build_would_not_make_again_is_refused(path):
    class Unseeded(models.NetworkRegressor):
        def build(self, shape, n_outputs, rng):
            shift = np.random.default_rng().normal(size=3)
            return nn.Sequential(lambda x: x + shift, nn.Linear(3, 1, rng))

    edited = fitted("FFNNRegressor")
    edited.network_.layers = (edited.network_[0], nn.relu, edited.network_[2])
    for model in (Unseeded(**QUICK).fit(TABLE, NUMBERS), edited):
        with pytest.raises(ValueError, match="build method gives another network"):
            ag.save(model, path)
    assert not path.exists()


def test_a_function_among_the_settings_is_named(path):
    with pytest.raises(TypeError, match=r"Cannot save activation.*holds no code"):
        ag.save(models.FFNNClassifier(activation=lambda z: z), path)
    model = models.FFNNRegressor(learning_rate=lambda step: 0.01, **QUICK).fit(TABLE, NUMBERS)
    with pytest.raises(TypeError, match="Cannot save learning_rate"):
        ag.save(model, path)
    assert_same_answers(again(model.set_params(learning_rate=0.01), path), model, TABLE)


def test_a_model_that_does_not_fit_changes_nothing(path):
    def variant(depth):
        class Changing(models.NetworkRegressor):
            def build(self, shape, n_outputs, rng):
                return models.feed_forward(3, [2] * depth, 1, rng=rng)

        return Changing(**QUICK).fit(TABLE, NUMBERS)

    ag.save(variant(1), path)
    for target in (variant(2), fitted("FFNNRegressor"), nn.Linear(3, 1)):
        before = dict(vars(target))
        with pytest.raises(LoadError, match=r"does not match|cannot go into"):
            ag.load(path, into=target)
        assert vars(target).keys() == before.keys()
        assert all(vars(target)[name] is value for name, value in before.items())


def test_a_new_process_imports_nothing_that_the_file_names(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import autograd_lite as ag\n"
        "class Mine(ag.models.NetworkRegressor):\n"
        "    def build(self, shape, n_outputs, rng): return ag.nn.Linear(1, 1, rng)\n"
    )
    write = "import mine; ag.save(mine.Mine(epochs=1).fit([[0], [1]], [0, 1]), 'm')"
    read = (
        "import sys\ntry: ag.load('m')\nexcept ValueError as error: print(error)\n"
        "assert 'mine' not in sys.modules\nimport mine\nprint(ag.load('m'))"
    )
    for code in (write, read):
        command = [sys.executable, "-c", f"import autograd_lite as ag\n{code}"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Define or import that class first" in done.stdout
    assert done.stdout.endswith("Mine(epochs=1)\n")


def test_an_array_loads_in_the_precision_that_the_model_had(path):
    class Shifted(models.NetworkRegressor):
        def build(self, shape, n_outputs, rng):
            centred = Centred()
            centred.mean = np.zeros(shape)
            return nn.Sequential(nn.Linear(shape[0], shape[0], rng), centred, lambda x: x[:, :1])

    rows = np.asarray(TABLE, np.float32)
    model = Shifted(**QUICK).fit(rows, rows[:, 0])
    model.network_[1].mean = np.full(rows.shape[1], 1 / 3)
    ag.save(model, path)
    assert_array_equal(
        ag.load(path, into=Shifted()).predict(rows), model.predict(rows), strict=True
    )
