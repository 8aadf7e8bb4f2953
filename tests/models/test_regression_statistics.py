import json
import sys

import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import LinearRegression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("error")
CARS = pd.DataFrame(ag.datasets.mtcars()).drop(columns="model")
X, Y = CARS[["hp", "wt"]], CARS["mpg"]
FIELDS = ["coef", "std_err", "t", "p", "sigma", "r2", "adj_r2", "f", "f_p", "df_resid", "conf_int"]
INFERRED = ["std_err", "t", "p", "sigma", "adj_r2", "f", "f_p", "conf_int"]


def assert_same(summary, expected, rtol=1e-10):
    for field in FIELDS:
        assert_allclose(getattr(summary, field), getattr(expected, field), rtol, err_msg=field)


def assert_withheld(model, reason):
    summary = model.summary()
    assert all(np.isnan(getattr(summary, field)).all() for field in INFERRED)
    assert reason in str(summary)
    assert not any(word in str(summary) for word in ("Std.", "Pr(", "F-stat", "nan", "adjusted"))
    for call in (model.conf_int, lambda: model.predict_interval(X[:1])):
        with pytest.raises(ValueError, match=reason):
            call()


@pytest.mark.parametrize(("solver", "rtol"), [("exact", 1e-12), ("gd", 1e-7)])
def test_every_statistic_equals_r(r_values, solver, rtol):
    for case in r_values["lm"]:
        model = LinearRegression(solver, fit_intercept=case["intercept"])
        summary = model.fit(CARS[case["x"]], CARS[case["y"]]).summary()
        for field in FIELDS:
            assert_allclose(getattr(summary, field), case[field], rtol, err_msg=field)
        assert_allclose(model.conf_int(), case["conf_int"], rtol)
        for kind in ("confidence", "prediction"):
            found = model.predict_interval(case["new_x"], kind)
            assert_allclose(found, case[f"{kind}_interval"], rtol, strict=True)


def test_standard_errors_on_the_nist_sets(nist_file):
    for case in json.loads(nist_file.read_text("utf-8")):
        x = np.array(case["x"], float)
        x = x ** np.arange(1, case["degree"] + 1) if case["degree"] > 1 else x
        summary = LinearRegression(fit_intercept=case["intercept"]).fit(x, case["y"]).summary()
        if any(case["certified_std_devs"]):
            rtol = 1e-6 if case["name"] == "Filip" else 1e-11
            assert_allclose(summary.std_err, case["certified_std_devs"], rtol, err_msg=case["name"])
        else:
            assert_allclose(summary.std_err, 0, atol=1e-13)
            assert np.isnan(summary.p).all()
            assert "perfect" in str(summary)


def test_the_table():
    assert str(LinearRegression().fit(CARS[["wt", "drat"]], Y).summary()).splitlines() == [
        "             Estimate  Std. Error  t value  Pr(>|t|)",
        "(Intercept)   30.2904     7.31788    4.139  0.000274 ***",
        "wt           -4.78289    0.797035   -6.001  1.59e-06 ***",
        "drat          1.44249     1.45857    0.989     0.331",
        "p is below: *** 0.001   ** 0.01   * 0.05   . 0.1",
        "",
        "Residual standard error: 3.047 on 29 degrees of freedom",
        "R-squared: 0.7609, adjusted: 0.7444",
        "F-statistic: 46.14 on 2 and 29 degrees of freedom, p: 9.761e-10",
    ]


def test_another_level_and_an_offset_column_equal_scipy():
    line = stats.linregress(CARS["hp"], Y)
    model = LinearRegression().fit(CARS[["hp"]] + 1e7, Y)
    expected = stats.t.interval(0.8, 30, line.slope, line.stderr)
    assert_allclose(model.conf_int(0.8)[1], expected, rtol=1e-9)
    at_mean = model.predict_interval([[CARS["hp"].mean() + 1e7]], level=0.8)
    expected = stats.t.interval(0.8, 30, Y.mean(), model.summary().sigma / 32**0.5)
    assert_allclose(at_mean, [expected], rtol=1e-9)


def test_a_collinear_column_is_na_and_the_rest_is_as_without_it():
    table = np.c_[X["hp"], 2 * X["hp"], X["wt"]]
    with pytest.warns(UserWarning, match="collinear"):
        model = LinearRegression().fit(table, Y)
    summary, without = model.summary(), LinearRegression().fit(X, Y)
    assert_allclose(summary.p, np.insert(without.summary().p, 2, np.nan))
    assert (summary.f, summary.df_resid) == (pytest.approx(without.summary().f), 29)
    assert str(summary).splitlines()[3].split() == ["x2", "NA", "NA", "NA", "NA"]
    assert_allclose(model.predict_interval(table), without.predict_interval(X))
    unknown = np.isnan(model.predict_interval([[100, 150, 3], [0, 0, 3]]))
    assert_array_equal(unknown, [[True, True], [False, False]])


def test_ridge_prints_no_inference_even_after_the_setting_changes():
    model = LinearRegression(l2=0.5).fit(X, Y).set_params(l2=0)
    assert_withheld(model, "l2 > 0")
    assert model.summary().r2 == pytest.approx(model.score(X, Y))


def test_too_few_rows_print_no_inference():
    assert_withheld(LinearRegression().fit(X[2:5], Y[2:5]), "more rows")
    with pytest.warns(UserWarning, match="more coefficients than rows"):
        model = LinearRegression().fit(X[2:4], Y[2:4])
    assert_withheld(model, "more rows")


def test_unfinished_descent_prints_no_inference():
    with pytest.warns(UserWarning, match="did not converge"):
        model = LinearRegression("gd", epochs=3).fit(X, Y)
    assert_withheld(model, "stopped short")


def test_a_constant_y_has_no_r2_or_p():
    summary = LinearRegression().fit(X, np.full(32, 0.1)).summary()
    assert np.isnan([summary.r2, summary.f, *summary.p]).all()
    assert "does not vary" in str(summary)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_model_with_no_usable_column_has_no_f(fit_intercept):
    with pytest.warns(UserWarning, match="collinear"):
        model = LinearRegression(fit_intercept=fit_intercept).fit(np.zeros((32, 1)), Y)
    assert model.summary().r2 == 0
    assert "F-stat" not in str(model.summary())


def test_each_output_has_its_own_statistics():
    both = LinearRegression().fit(X, CARS[["mpg", "qsec"]])
    alone = LinearRegression().fit(X, CARS["qsec"])
    assert_same(both.summary(output=1), alone.summary())
    assert_allclose(both.predict_interval(X)[:, 1], alone.predict_interval(X[["wt", "hp"]]))
    with pytest.raises(ValueError, match="output=0"):
        both.summary()


def test_partial_fit_has_the_statistics_of_all_rows():
    model = LinearRegression().partial_fit(X[:9], Y[:9]).partial_fit(X[9:], Y[9:])
    assert_same(model.summary(), LinearRegression().fit(X, Y).summary())


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_units_change_no_test(unit):
    found, plain = (LinearRegression().fit(X * u, Y * u).summary() for u in (unit, 1))
    assert_allclose([*found.t, found.f, found.r2], [*plain.t, plain.f, plain.r2], rtol=1e-10)


def test_bad_arguments_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(ValueError, match="not fitted"):
        LinearRegression().summary()
    model = LinearRegression().fit(X, Y)
    with pytest.raises(ValueError, match=r"such as 0\.95, not 95"):
        model.predict_interval(X, level=95)
    with pytest.raises(ValueError, match="'confidence' or 'prediction'"):
        model.predict_interval(X, "predict")
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    assert model.summary().t[1] < 0
    with pytest.raises(ImportError, match=r"\[stats\]"):
        print(model.summary())
