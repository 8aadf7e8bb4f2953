import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import ConvergenceError, LinearRegression
from autograd_lite.models.solvers.extended_precision import normal_residual
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("error")
CARS = pd.DataFrame(ag.datasets.mtcars()).drop(columns="model")
X, Y = CARS[["hp", "wt", "qsec"]], CARS["mpg"]
both_solvers = pytest.mark.parametrize("solver", ["exact", "gd"])
# The correct digits that float64 inputs allow, where that is under 14.
FEWER_DIGITS = {"Pontius": 13.5, "Filip": 7.6, "Wampler2": 13.2}


def coefficients(model):
    return np.r_[[model.intercept_] * model.fit_intercept, model.coef_]


@pytest.fixture(scope="module")
def nist(nist_file):
    cases = {case["name"]: case for case in json.loads(nist_file.read_text("utf-8"))}
    for case in cases.values():
        case["x"], case["y"] = np.array(case["x"], float), np.array(case["y"], float)
        if case["degree"] > 1:
            case["x"] = case["x"] ** np.arange(1, case["degree"] + 1)
    return cases


@pytest.mark.parametrize(("solver", "rtol"), [("exact", 1e-11), ("gd", 1e-8)])
def test_mtcars_equals_r(r_values, solver, rtol):
    for case in r_values["lm"]:
        model = LinearRegression(solver, fit_intercept=case["intercept"])
        model.fit(CARS[case["x"]], CARS[case["y"]])
        assert_allclose(coefficients(model), case["coef"], rtol=rtol)
        assert_allclose(model.predict(case["new_x"]), case["fit"], rtol=rtol)


def test_nist_sets_in_any_row_order(nist):
    rng = np.random.default_rng(0)
    for name, case in nist.items():
        for _ in range(5):
            rows = rng.permutation(len(case["y"]))
            model = LinearRegression(fit_intercept=case["intercept"])
            model.fit(case["x"][rows], case["y"][rows])
            rtol = 10 ** -(FEWER_DIGITS.get(name, 14) - 0.2)
            assert_allclose(coefficients(model), case["certified_coefficients"], rtol, err_msg=name)


def test_a_poor_fit_of_many_rows_keeps_every_digit():
    x = np.repeat(np.arange(21.0), 300)
    powers = x[:, None] ** np.arange(1, 6)
    y = 1 + powers.sum(axis=1) + np.resize([1e7, -1e7], len(x))
    rows = np.random.default_rng(0).permutation(len(x))
    assert_allclose(coefficients(LinearRegression().fit(powers[rows], y[rows])), 1, rtol=1e-14)


def test_the_normal_residual_equals_rational_arithmetic():
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(200, 3)) * [1e-6, 1, 1e6], rng.normal(size=(200, 1))
    w = np.linalg.lstsq(A, y, rcond=0)[0]  # where nearly everything cancels
    a, b, v = map(np.vectorize(Fraction, otypes=[object]), (A, y, w))
    found = normal_residual([(A[:150], y[:150]), (A[150:], y[150:])], w).rounded()
    assert_allclose(found, (a.T @ (b - a @ v)).astype(float), rtol=1e-10)


@both_solvers
def test_a_collinear_column_is_named_and_gives_rs_fit(r_values, solver):
    case = r_values["collinear"]
    table = CARS.assign(**{"2*hp": 2 * CARS["hp"]})[case["x"]]
    with pytest.warns(UserWarning, match=r"collinear columns: column '2\*hp'\."):
        model = LinearRegression(solver).fit(table, Y)
    assert_allclose(model.predict(table), case["fitted"], rtol=1e-9)
    assert_allclose(coefficients(model), [c or 0 for c in case["coef"]], rtol=1e-8)
    assert model.rank_ == case["rank"]


@pytest.mark.parametrize(
    "extra",
    [lambda a, b: 0 * a, lambda a, b: 0 * a + 0.1, lambda a, b: (a + 1e7) / 3 - (b + 1e7) / 3],
)
def test_constants_and_rounded_differences_are_collinear(extra):
    a, b = CARS["wt"].to_numpy(), CARS["qsec"].to_numpy()
    table = np.c_[a + 1e7, b + 1e7, extra(a, b), CARS["hp"]]
    with pytest.warns(UserWarning, match=r"columns: column 2\."):
        model = LinearRegression().fit(table, Y)
    assert_allclose(model.predict(table), LinearRegression().fit(X, Y).predict(X), rtol=1e-7)


def test_float32_rounding_does_not_hide_collinearity():
    table = np.c_[X, X["wt"] / 3 + X["qsec"]].astype(np.float32)
    with pytest.warns(UserWarning, match="column 3"):
        assert LinearRegression().fit(table, Y).rank_ == 4


@both_solvers
def test_more_columns_than_rows_gives_the_pseudoinverse(solver):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 40)), rng.normal(size=6)
    with pytest.warns(UserWarning, match="more coefficients than rows"):
        model = LinearRegression(solver).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-8)
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, atol=1e-8)


@both_solvers
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rows", [32, 3])
def test_l2_is_ridge_in_the_users_units(solver, fit_intercept, rows):
    data = X[2 : 2 + rows] / [30, 1, 3], CARS[["mpg", "disp"]][2 : 2 + rows]
    model = LinearRegression(solver, 0.8, fit_intercept).fit(*data)
    ridge = Ridge(alpha=len(data[0]) * 0.8 / 2, fit_intercept=fit_intercept).fit(*data)
    assert_allclose(model.coef_, ridge.coef_, rtol=1e-7)
    assert_allclose(model.intercept_, ridge.intercept_, rtol=1e-7)


@both_solvers
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_and_offsets_change_nothing(solver, unit):
    model = LinearRegression(solver).fit(X * [unit, 1, 1] + [0, 0, 1e7], Y + 1e7)
    assert_allclose(model.coef_ * [unit, 1, 1], LinearRegression().fit(X, Y).coef_, rtol=1e-7)


@both_solvers
@pytest.mark.parametrize("value", [0, 0.1])
def test_a_constant_y(solver, value):
    model = LinearRegression(solver).fit(X, np.full(32, value))
    assert_allclose(coefficients(model), [value, 0, 0, 0], atol=1e-14)


@both_solvers
def test_predictions_have_the_shape_of_y(solver):
    flat, column = (LinearRegression(solver).fit(X, y) for y in (Y, CARS[["mpg"]]))
    assert (flat.coef_.shape, flat.predict(X).shape) == ((3,), (32,))
    assert (column.coef_.shape, column.predict(X).shape) == ((1, 3), (32, 1))
    assert isinstance(flat.intercept_, float)
    assert flat.score(X, CARS[["mpg"]]) == pytest.approx(column.score(X, Y))


@pytest.mark.parametrize("l2", [0, 0.5])
def test_partial_fit_equals_fit(l2):
    model = LinearRegression(l2=l2)
    for start in range(0, 32, 3):
        model.partial_fit(X[start : start + 3], Y[start : start + 3])
    assert_allclose(coefficients(model), coefficients(LinearRegression(l2=l2).fit(X, Y)), 1e-11)


def test_descent_converges_on_every_column_of_mtcars():
    X = CARS.drop(columns="mpg")
    model = LinearRegression("gd").fit(X, Y)
    assert_allclose(coefficients(model), coefficients(LinearRegression().fit(X, Y)), rtol=1e-7)


def test_the_history_is_the_plain_mse_in_the_users_units():
    model = LinearRegression("gd", l2=0.5).fit(X, Y)
    assert model.history_.train[0] == pytest.approx(np.var(Y))
    assert model.history_.train[-1] == pytest.approx(np.mean((model.predict(X) - Y) ** 2))
    assert model.history_.compiled


@pytest.mark.parametrize("settings", [{"batch_size": 1}, {"batch_size": 8}, {"optimizer": "adam"}])
def test_other_ways_to_step_converge(settings):
    model = LinearRegression("gd", random_state=0, **settings).fit(X[["hp", "wt"]], Y)
    exact = LinearRegression().fit(X[["hp", "wt"]], Y)
    assert_allclose(coefficients(model), coefficients(exact), rtol=1e-3)


@pytest.mark.parametrize("name", ["Longley", "Filip"])
def test_descent_that_cannot_converge_names_the_exact_solver(nist, name):
    model = LinearRegression("gd")
    with pytest.raises(ConvergenceError, match=r'(?s)nearly collinear.*solver="exact"'):
        model.fit(nist[name]["x"], nist[name]["y"])
    assert not model.is_fitted()


def test_too_few_epochs_are_not_passed_over_in_silence():
    with pytest.warns(UserWarning, match='solver="exact"'):
        model = LinearRegression("gd", epochs=3).fit(X, Y)
    assert len(model.history_.train) == 3


def test_too_large_a_rate_is_named_and_the_last_fit_stays():
    model = LinearRegression("gd").fit(X, Y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="learning_rate"):
        model.set_params(learning_rate=2.0).fit(X[["hp"]], Y)
    assert_array_equal(model.predict(X), before)
