"""Models with the tables of other libraries, and inside scikit-learn's pipelines of DataFrames."""

import pickle
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from autograd_lite.models import PCA, KMeans, LinearRegression
from autograd_lite.models.base import Transformer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

import autograd_lite as ag
from autograd_lite import models

X, Y = ag.datasets.iris()
FRAME = pd.DataFrame(X / 10, columns=list("abcd"), index=range(300, 150, -1))


def through_a_file(thing, folder):
    ag.save(thing, folder / "file")
    return ag.load(folder / "file")


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (PCA(2), ["PC1", "PC2"]),
        (KMeans(2, 1, random_state=0), ["kmeans0", "kmeans1"]),
        (models.Autoencoder(epochs=1, random_state=0), ["autoencoder0", "autoencoder1"]),
        (models.DBN(hidden=2, epochs=1, random_state=0), ["dbn0", "dbn1"]),
    ],
)
def test_a_transformer_gives_a_frame_when_asked(model, names, tmp_path):
    plain = clone(model).fit(FRAME)
    expected = pd.DataFrame(plain.transform(FRAME), FRAME.index, names)
    assert plain.get_feature_names_out().tolist() == names
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(plain.transform(FRAME), expected)
        assert type(plain.set_output(transform="default").transform(FRAME)) is np.ndarray
    asked = clone(clone(model).set_output(transform="pandas"))
    pd.testing.assert_frame_equal(asked.fit_transform(FRAME), expected)
    for twin in (pickle.loads(pickle.dumps(asked)), through_a_file(asked, tmp_path)):
        pd.testing.assert_frame_equal(twin.transform(FRAME), expected)
    assert_array_equal(getattr(asked, "predict", len)(FRAME), getattr(plain, "predict", len)(FRAME))
    if hasattr(model, "inverse_transform"):
        back = plain.inverse_transform(expected.to_numpy())
        assert_allclose(asked.inverse_transform(expected[names[::-1]]), back)


def test_names_pass_through_a_pipeline_of_frames():
    parts = [("p", PCA(1), ["a", "b"]), ("k", KMeans(2, 1), ["c"])]
    pipeline = make_pipeline(ColumnTransformer(parts, remainder="passthrough"), LinearRegression())
    pipeline.set_output(transform="pandas").fit(FRAME, pd.Series(Y, FRAME.index))
    names = ["p__PC1", "k__kmeans0", "k__kmeans1", "remainder__d"]
    assert pipeline[-1].feature_names_in_.tolist() == names
    assert pipeline[:-1].get_feature_names_out().tolist() == names


class Logs(Transformer):
    def fit(self, X, y=None):
        self.check_X(X, learn=True)
        return self

    def transform(self, data):
        return np.log(self.check_X(data))


class Lengths(Transformer):
    def fit(self, X, y=None):
        self.longest_ = max(map(len, X))
        return self

    def transform(self, texts):
        return np.array([[len(text) / self.longest_] for text in texts])


@pytest.mark.filterwarnings("error")
def test_a_transform_may_name_its_argument():
    model = Logs().set_output(transform="pandas").fit(FRAME)
    expected = pd.DataFrame(np.log(FRAME.to_numpy()), FRAME.index, model.get_feature_names_out())
    pd.testing.assert_frame_equal(model.transform(data=FRAME), expected)
    assert Lengths().fit(["ab"]).transform(texts=["a"]).tolist() == [[0.5]]


def test_a_transformer_of_no_table_is_asked_for_its_names():
    with pytest.raises(AttributeError, match="give it a get_feature_names_out"):
        Lengths().fit(["ab"]).get_feature_names_out()


class Nearest(KMeans):
    def transform(self, X):
        return super().transform(X)[:, :1]


def test_a_subclass_works_on_arrays_and_gives_a_frame():
    with sklearn.config_context(transform_output="pandas"):
        model = Nearest(3, 1).fit(FRAME)
        assert list(model.transform(FRAME)) == list(model.get_feature_names_out()) == ["nearest0"]
        assert not models.check_model(PCA(2), X).failed


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_a_table_of_another_library_is_read_by_name(library):
    module = pytest.importorskip(library)
    table, column = (pa.table, pa.array) if module is pa else (module.DataFrame, module.Series)
    columns = {name: FRAME[name].to_numpy() for name in FRAME}
    (X1, y1), (X2, _) = ag.datasets.split(table(columns), column(Y), random_state=0)
    training, (rows, _) = ag.datasets.split(FRAME, Y, random_state=0)
    model = LinearRegression().fit(X1, y1)
    expected = LinearRegression().fit(*training).predict(rows)
    assert_allclose(model.predict(X2.select(list("dcba"))), expected)
    assert len(ag.train(ag.nn.Linear(4, 3), ag.nn.cross_entropy, X1, y1, epochs=1).train) == 1
    with pytest.raises(TypeError, match="datetime64 in column 'when'"):
        model.fit(table(columns | {"when": np.arange(150).astype("M8[ns]")}), Y)


def test_one_error_names_every_bad_column():
    bad = {"town": "Ely", "gap": np.nan, "late": [1] * 149 + [None], "big": np.inf}
    bad |= {"zone": pd.Categorical(Y + 1), "when": pd.Timestamp(0)}
    with pytest.raises(ValueError) as refusal:
        LinearRegression().fit(FRAME.assign(**bad), Y)
    assert [name for name in [*FRAME, *bad] if repr(name) in str(refusal.value)] == list(bad)
    assert "column 'late' of X (row 149)" in str(refusal.value)


def test_the_advice_for_a_series_works_on_one():
    for series in (FRAME["a"], dd.from_pandas(FRAME["a"], 2, sort=False)):
        with pytest.raises(ValueError, match=r"X\.to_frame\(\) is one column"):
            LinearRegression().fit(series, Y)
        assert LinearRegression().fit(series.to_frame(), Y).n_features_in_ == 1
    prediction = ag.Tensor(FRAME[["a"]])
    with pytest.raises(ValueError, match=r"np\.reshape\(target, prediction\.shape\)"):
        ag.nn.mse(prediction, FRAME["a"])
    assert ag.nn.mse(prediction, np.reshape(FRAME["a"], prediction.shape)) == 0


def test_split_shows_how_to_split_a_dask_frame():
    frame = dd.from_pandas(FRAME, 2)
    with pytest.raises(TypeError, match=r"frame\.random_split\(\[0.7, 0.3\], random_state=0\)"):
        ag.datasets.split(frame[["a"]], frame["b"])
    assert sum(map(len, frame.random_split([0.7, 0.3], random_state=0))) == 150


@pytest.mark.parametrize("settings", [{}, {"na_object": None}, {"coerce": False}])
def test_labels_of_string_dtype_are_saved(settings, tmp_path):
    labels = np.array(["x", "é", "long" * 9], np.dtypes.StringDType(**settings))[Y]
    model = models.LinearSVC(epochs=1).fit(X, labels)
    assert_array_equal(through_a_file(model, tmp_path).predict(X), model.predict(X), strict=True)
    assert through_a_file(labels.dtype, tmp_path) == labels.dtype


def test_a_missing_string_stays_missing(tmp_path):
    labels = np.array(["x", None, "None"], np.dtypes.StringDType(na_object=None))
    assert through_a_file(labels, tmp_path).tolist() == ["x", None, "None"]
    with pytest.raises(ValueError, match=r"missing label .* y\[1\]"):
        models.LinearSVC().fit(X[:3], labels)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_summary_says_when_r2_is_uncentred(intercept):
    summary = LinearRegression(fit_intercept=intercept).fit(X, Y).summary()
    assert ("R² is uncentred" in repr(summary)) != intercept


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_annotations_may_name_what_is_not_defined_yet():
    class Mean(models.Regressor):
        other: Mean | None = None  # noqa: F821

        def fit(self, X: Later, y) -> Mean:  # noqa: F821
            self.mean_ = np.mean(y)
            return self

    class Own(Mean):
        def __init__(self, size: Later = 2):  # noqa: F821
            self.size = size

    assert Mean().fit(X, Y).get_params() == {"other": None}
    assert repr(Own(3)) == "Own(size=3)"
