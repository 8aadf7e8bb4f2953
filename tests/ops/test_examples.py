"""The examples of writing a new model arrive at known answers."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[2]


def run(name):
    return runpy.run_path(ROOT / "examples" / f"{name}.py")


def test_newtons_method_solves_the_likelihood_equations():
    found = run("newton_logistic_regression")
    X, p = found["X"], 1 / (1 + np.exp(-found["X"] @ found["w"]))
    assert_allclose(X.T @ (p - found["y"]), 0, atol=1e-8)
    information = (X.T * p * (1 - p)) @ X
    assert_allclose(found["standard_errors"] ** 2, np.diag(np.linalg.inv(information)))


def test_the_gaussian_process_finds_the_noise_and_the_curve():
    pytest.importorskip("scipy")
    found = run("gaussian_process")
    assert found["noise"] == pytest.approx(0.1, rel=0.2)
    assert_allclose(found["means"], np.sin(found["grid"]), atol=0.1)


def test_the_mixture_finds_its_components():
    found = run("mixture_model")
    order = np.argsort(found["means"][:, 0])
    assert_allclose(found["means"][order], found["true_means"], atol=0.2)
    assert_allclose(found["weights"][order], found["true_weights"], atol=0.04)


def test_the_survival_model_allows_for_censoring():
    found = run("survival_model")
    assert (abs(found["fit"].x - found["truth"]) < 3 * found["standard_errors"]).all()
    assert (found["standard_errors"] < 0.15).all()


def test_the_rates_of_the_differential_equation_are_recovered():
    pytest.importorskip("scipy")
    found = run("differential_equation")
    assert_allclose(found["fit"].x, found["true_rates"], 0.05)
    assert found["fit"].fun <= found["misfit"](found["true_rates"])


def test_the_longest_gradients_belong_to_the_mislabelled_digits():
    found = run("per_example_gradients")
    assert found["accuracy"] > 0.95 and found["found"] >= 30
    assert found["clipped_step"].fallback is None


def test_the_phase_is_retrieved():
    found = run("phase_retrieval")
    assert found["error"] < 0.01 and found["step"].fallback is None
