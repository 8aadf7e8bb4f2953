import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import PCA
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("error")
X, _ = ag.datasets.iris()


def with_spectrum(rows, deviations, rng):
    """Centred rows whose components have exactly these standard deviations."""
    noise = rng.normal(size=(rows, len(deviations)))
    U, V = np.linalg.qr(noise - noise.mean(0))[0], np.linalg.qr(noise[: len(deviations)])[0]
    return (U * deviations * (rows - 1) ** 0.5) @ V


def test_equals_r(reference, r_values):
    for case in r_values["prcomp"]:
        model = PCA(scale=case["scaled"]).fit(pd.read_csv(reference / case["file"])[case["x"]])
        rotation = np.transpose(case["rotation"])
        signs = np.sign(np.sum(model.components_ * rotation, axis=1, keepdims=True))
        assert_allclose(model.components_ * signs, rotation, rtol=1e-11)
        assert_allclose(model.explained_variance_**0.5, case["sdev"], rtol=1e-12)
        assert_allclose(model.explained_variance_ratio_, case["variance_proportion"], rtol=1e-12)
        assert_allclose(model.mean_, case["center"], rtol=1e-14)
        assert_allclose(model.scale_, case["scale"] or 1, rtol=1e-13)


def test_descent_on_equation_7_through_the_engine_finds_the_same_subspace():
    centred = X - X.mean(axis=0)

    def lost(A):
        U = np.linalg.qr(A)[0]
        return np.mean(np.sum((centred - centred @ U @ U.T) ** 2, axis=1))

    A = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 2)))[0]
    for _ in range(500):
        A = np.linalg.qr(A - 0.15 * ag.grad(lost)(A))[0]
    model = PCA(2).fit(X)
    assert_allclose(A @ A.T, model.components_.T @ model.components_, atol=1e-7)
    assert lost(A) / X.var(axis=0).sum() == pytest.approx(1 - model.explained_variance_ratio_.sum())


@pytest.mark.parametrize("scale", [False, True])
def test_coordinates_are_uncorrelated_and_go_back(scale):
    model = PCA(scale=scale)
    Z = model.fit_transform(X)
    assert_allclose(np.cov(Z.T), np.diag(model.explained_variance_), atol=1e-13)
    assert_allclose(model.inverse_transform(Z), X)


@pytest.mark.parametrize(("wanted", "count"), [(0.9, 1), (0.95, 2), (0.99, 3), (1.0, 4), (1, 1)])
def test_a_share_or_a_count(wanted, count):
    assert PCA(wanted).fit(X).transform(X).shape == (150, count)


@pytest.mark.parametrize("wanted", [0, 5, -1, 1.5, 2.0, np.nan, "mle"])
def test_an_impossible_n_components(wanted):
    with pytest.raises(ValueError, match="count from 1 to 4"):
        PCA(wanted).fit(X)


@pytest.mark.parametrize("rows", [200, 6000])
@pytest.mark.parametrize("smallest", [0.1, 1e-4, 1e-7])
@pytest.mark.parametrize("count", [2, 6])
def test_small_variances_keep_their_digits(rows, smallest, count):
    deviations = np.geomspace(1, smallest, 6)
    model = PCA(count).fit(with_spectrum(rows, deviations, np.random.default_rng(0)))
    assert_allclose(model.explained_variance_**0.5, deviations[:count], 1e-10, atol=1e-15)


@pytest.mark.parametrize("copies", [1, 40])
def test_offsets_units_and_constant_columns(copies):
    data = np.tile(X, (copies, 1))
    expected = PCA(scale=True).fit(data).explained_variance_
    for changed in (data + 1e7, data * [1e-200, 1, 1, 1], data * [1e200, 1, 1, 1]):
        model = PCA(4, scale=True).fit(np.c_[changed, np.full(len(data), 0.1)])
        assert_allclose(model.explained_variance_, expected, rtol=1e-8)
        assert_allclose(model.components_[:, 4], 0, atol=1e-12)
    assert_array_equal(PCA().fit(np.full_like(data, 0.1)).explained_variance_ratio_, 0)


def test_more_columns_than_rows():
    data = np.random.default_rng(0).normal(size=(7, 300))
    expected = np.linalg.svd(data - data.mean(axis=0), compute_uv=False)
    assert_allclose(PCA().fit(data).singular_values_, expected, atol=1e-12)
    assert PCA(1.0).fit(data).n_components_ == 6


def test_partial_fit_equals_fit():
    model, whole = PCA(2, scale=True), PCA(2, scale=True).fit(X)
    for part in np.split(X, [3, 4, 80]):
        model.partial_fit(part)
    assert_allclose(model.transform(X), whole.transform(X), atol=1e-12)


def test_coordinates_of_the_wrong_width_are_refused():
    with pytest.raises(ValueError, match=r"needs \(rows, 2\)"):
        PCA(2).fit(X).inverse_transform(X)
