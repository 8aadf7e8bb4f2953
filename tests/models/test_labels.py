"""pandas' labels are used or the call is refused, whichever way the table comes in."""

import io

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import (
    PCA,
    Autoencoder,
    FFNNClassifier,
    FFNNRegressor,
    KMeans,
    LinearRegression,
    NetworkModel,
    Regressor,
    RNNClassifier,
    check_model,
    choose_l2,
    judge,
    plots,
)
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import autograd_lite as ag

QUICK = {"epochs": 2, "random_state": 0}
ROWS = np.random.default_rng(0).normal(size=(40, 3))
X = pd.DataFrame(ROWS, columns=list("abc"), index=np.arange(40) * 3)
Y = pd.DataFrame({"sum": X.sum(axis=1), "gap": 9 * X["a"] - X["b"]})
y, SORTED, SWAPPED = (X["a"] > 0).astype(int), X.sort_values("b"), Y[["gap", "sum"]]


class Mean(Regressor):
    def fit(self, table, target):
        with self.fitting():
            table = self.check_X(table, learn=True)
            self.mean_ = self.check_y(target, len(table), learn=True).mean(axis=0)
        return self

    def predict(self, X):
        return np.tile(self.mean_, (len(self.check_X(X)), 1))


class Plain(NetworkModel):
    def build(self, shape, n_outputs, rng):
        return ag.nn.Linear(shape[0], n_outputs, rng)

    def loss(self, prediction, target):
        return ag.nn.mse(prediction, target)


def remote(table, parts=3):
    return dd.from_pandas(table, npartitions=parts, sort=False)


def train(*data, **options):
    return ag.train(ag.nn.Linear(3, 2, 0), ag.nn.mse, *data, epochs=1, **options)


WAYS_IN = {
    "fit": lambda X: LinearRegression().fit(X, Y),
    "keywords": lambda X: LinearRegression().fit(y=Y, X=X),
    "partial_fit": lambda X: FFNNClassifier(**QUICK).partial_fit(X, y),
    "score": lambda X: FFNNClassifier(**QUICK).fit(ROWS, y).score(X, y),
    "validation": lambda X: FFNNRegressor(**QUICK).fit(ROWS, Y, validation=(X, Y)),
    "own model": lambda X: Mean().fit(X, Y),
    "dict": lambda X: LinearRegression().fit(dict(X.items()), Y),
    "within a dict": lambda X: PCA().fit({"a": X["a"], "y": y}),
    "pipeline": lambda X: make_pipeline(PCA(), LinearRegression()).fit(X, y),
    "dask X": lambda X: LinearRegression().fit(remote(X), Y),
    "dask both": lambda X: LinearRegression().fit(remote(X), remote(Y, 2)),
    "split": lambda X: ag.datasets.split(X, y),
    "judge": lambda X: judge(Mean().fit(ROWS, Y), (ROWS, Y), (X, Y)),
    "choose_l2": lambda X: choose_l2(LinearRegression(), (ROWS, Y), (X, Y), [0]),
    "check_model": lambda X: check_model(LinearRegression(), X, y),
    "train": lambda X: train(X, Y),
    "train's validation": lambda X: train(ROWS, Y, validation=(X, Y)),
    "stream": lambda X: train([(X, Y)]),
}


@pytest.mark.parametrize("call", WAYS_IN.values(), ids=WAYS_IN)
def test_one_index_in_two_orders_is_refused_and_other_labels_go_by_position(call):
    with pytest.raises(ValueError, match=r"(?s)same index in another order.*\.loc\["):
        call(SORTED)
    call(X)
    call(SORTED.reset_index(drop=True))


def test_plots_refuse_it_too():
    with pytest.raises(ValueError, match="same index"):
        plots.fitted_line(LinearRegression().fit(X[["a"]], y), SORTED[["a"]], y)
    with pytest.raises(ValueError, match="same index"):
        plots.decision_regions(KMeans(2, 1).fit(X[["a", "b"]]), SORTED[["a", "b"]], y)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=40),
        pd.MultiIndex.from_product([range(20), ["p", "q"]]),
        pd.Index([f"row {at // 2}" for at in range(40)]),
    ],
    ids=["dates", "levels", "repeats"],
)
def test_any_kind_of_index_counts(index):
    table, target = X.set_axis(index), Y["sum"].set_axis(index)
    with pytest.raises(ValueError, match="same index"):
        LinearRegression().fit(table[::-1], target)
    assert_allclose(LinearRegression().fit(table[::-1], target[::-1]).coef_, 1)
    assert_allclose(LinearRegression().fit(table, Y["sum"]).coef_, 1)
    assert_allclose(LinearRegression().fit(X, target).coef_, 1)


@pytest.mark.parametrize("model", [LinearRegression(), FFNNRegressor(**QUICK), Mean()], ids=repr)
@pytest.mark.parametrize("other", [SWAPPED, dict(SWAPPED.items()), Y.add_prefix("new ")])
def test_the_columns_of_y_are_matched_by_name_if_they_have_the_names(model, other, tmp_path):
    ag.save(model.fit(X, Y), tmp_path / "model")
    model = ag.load(tmp_path / "model")
    assert model.score(X, other) == pytest.approx(model.score(X, Y))
    assert judge(model, (X, Y), (X, other)).test == pytest.approx(judge(model, (X, Y), (X, Y)).test)
    with pytest.raises(ValueError, match=r"y must have the columns.*lacks \['gap'\]"):
        model.score(X, SWAPPED.rename(columns={"gap": "other"}))


def test_a_pipeline_is_judged_by_the_names_of_y():
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(X, Y)
    assert judge(model, (X, Y), (X, SWAPPED)).test == pytest.approx(0)


def test_a_y_whose_columns_are_dates_can_be_saved(tmp_path):
    dated = Y.set_axis(pd.date_range("2020", periods=2), axis=1)
    ag.save(LinearRegression().fit(X, dated), tmp_path / "model")
    assert ag.load(tmp_path / "model").score(X, dated.iloc[:, ::-1]) == pytest.approx(1)


@pytest.mark.parametrize("kind", [FFNNRegressor, Plain])
@pytest.mark.parametrize(
    ("table", "swapped"),
    [(X, SWAPPED), (da.from_array(ROWS, 20), SWAPPED), (remote(X), remote(SWAPPED))],
    ids=["memory", "dask X", "dask both"],
)
def test_training_goes_on_by_the_names_of_y(kind, table, swapped):
    found, expected = (
        kind(**QUICK).fit(table, Y, validation=(table, later)).partial_fit(table, later)
        for later in (swapped, Y)
    )
    assert_allclose(found.history_.validation, expected.history_.validation)
    assert_allclose(found.predict(ROWS), expected.predict(ROWS))


def test_train_refuses_columns_that_change_places():
    for data, options in [
        ((X, Y), {"validation": (X[list("cab")], Y)}),
        ((X, Y), {"validation": (X, SWAPPED)}),
        (([(X, Y), (X[list("cab")], Y)],), {}),
        (([X.iloc[0], X.iloc[1][::-1]], Y[:2]), {}),
    ]:
        with pytest.raises(ValueError, match="columns in another order"):
            train(*data, **options)


def test_split_takes_a_dict_as_y():
    (rows, targets), _ = ag.datasets.split(ROWS, {"first": ROWS[:, 0], "last": ROWS[:, 2]})
    assert_allclose(np.c_[targets["first"], targets["last"]], rows[:, ::2])


def test_rows_that_are_series_are_read_by_label():
    rows = [row[::-1] if at % 2 == 0 else row for at, (_, row) in enumerate(X.iterrows())]
    model = LinearRegression().fit(X, Y)
    assert_allclose(model.predict(rows), Y)
    assert_allclose(LinearRegression().fit(rows, Y).predict(X), Y)
    with pytest.raises(ValueError, match=r"lacks \['a'\]"):
        model.predict([rows[0].rename({"a": "z"})])
    with pytest.raises(ValueError, match=r"X\[1\] is labelled"):
        model.predict([rows[0], rows[1].rename({"a": "z"})])
    with pytest.raises(ValueError, match=r"X\.to_frame\(\)\.T"):
        model.predict(rows[0])
    assert_allclose(model.predict(rows[0].to_frame().T), Y[:1])


def test_codes_are_decoded_by_label():
    pca, coder = PCA().fit(X), Autoencoder(3, **QUICK).fit(X)
    codes = pd.DataFrame(pca.transform(X), columns=pca.get_feature_names_out())
    assert_allclose(pca.inverse_transform(codes[["PC2", "PC3", "PC1"]]), X)
    codes = pd.DataFrame(coder.transform(X))
    assert_allclose(coder.inverse_transform(codes[[1, 2, 0]]), coder.predict(X))


REGIONS = X.assign(c=pd.Categorical(np.arange(40) % 3 * 10))


@pytest.mark.parametrize(
    "call",
    [
        lambda: LinearRegression().fit(REGIONS, y),
        lambda: LinearRegression().fit(remote(REGIONS), y),
        lambda: KMeans(2).fit({"c": REGIONS["c"].array}),
        lambda: FFNNClassifier().partial_fit(REGIONS, y),
        lambda: RNNClassifier().fit([X, REGIONS], [0, 1]),
        lambda: Mean().fit(X, REGIONS[["a", "c"]]),
        lambda: train(REGIONS, Y),
    ],
)
def test_categories_that_are_numbers_are_not_learned_from_as_amounts(call):
    with pytest.raises(ValueError, match=r"(?s)Column 'c' holds categories.*astype\(float\)"):
        call()


def test_categories_are_taken_where_they_cannot_mislead():
    model = LinearRegression().fit(REGIONS.astype(float), y)
    assert_allclose(model.predict(REGIONS), model.predict(REGIONS.astype(float)))
    assert FFNNClassifier(**QUICK).fit(X, REGIONS["c"]).classes_.tolist() == [0, 10, 20]
    assert_allclose(LinearRegression().fit({"on": y.astype("category")}, 2 * y).coef_, 2)
    with pytest.raises(ValueError, match=r"(?s)y holds categories.*classifier"):
        FFNNRegressor().fit(X, REGIONS["c"])


@pytest.mark.parametrize("mark", ["?", "-", "1,200"])
def test_the_entry_that_turned_a_column_into_text_is_named(mark):
    text = f"a;b\n1;5\n2;\n3;7.5\n4;{mark}\n"
    table = pd.read_csv(io.StringIO(text), sep=";")
    with pytest.raises(ValueError, match=r"column 'b' of X \(row 3\)") as caught:
        PCA().fit(table)
    assert f"na_values=[{mark!r}]" in str(caught.value)
    with pytest.raises(ValueError, match=r"in y\[3\]"):
        LinearRegression().fit(table[["a"]], table["b"])
