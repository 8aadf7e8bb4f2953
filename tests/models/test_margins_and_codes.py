"""The support vector machine, the autoencoder and the deep belief network."""

import itertools

import numpy as np
import pytest
from autograd_lite.models import DBN, PCA, Autoencoder, LinearSVC
from autograd_lite.models.dbn import RBM
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import autograd_lite as ag

X, Y = ag.datasets.iris()
QUICK = {"epochs": 6, "learning_rate": 0.1, "random_state": 0}


class SquashingDBN(DBN):
    """scikit-learn's checks draw X from anywhere, and a DBN refuses values outside [0, 1]."""

    def check_X(self, X, learn=False):
        return ag.nn.sigmoid(super(DBN, self).check_X(X, learn))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        LinearSVC(**QUICK | {"epochs": 10}),
        Autoencoder(hidden=(), epochs=1, batch_size=None),
        SquashingDBN(2, gibbs_steps=1, epochs=1, batch_size=None),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_own_checks(model):
    check_estimator(model)


@pytest.mark.parametrize(
    "encoder", [Autoencoder(epochs=20, random_state=0), DBN(16, **QUICK)], ids=["ae", "dbn"]
)
def test_codes_feed_a_classifier_in_a_search(encoder):
    pipeline = make_pipeline(encoder, LinearSVC(**QUICK | {"epochs": 60}))
    search = GridSearchCV(pipeline, {"linearsvc__l2": [0.01]}, cv=2).fit(X / 8, Y.astype(str))
    assert search.best_score_ > 0.6


def test_the_svc_reaches_the_optimum_that_libsvm_finds():
    model = LinearSVC(batch_size=None, learning_rate=0.05, random_state=0).fit(X, Y == 2)
    Z = model.inputs(X)
    exact = svm.SVC(kernel="linear", C=1 / (len(X) * model.l2), tol=1e-7).fit(Z, Y == 2)
    assert_allclose(model.decision_function(X), exact.decision_function(Z), atol=0.02)


def test_with_more_classes_the_margin_is_the_lead_over_the_best_rival():
    model = LinearSVC(**QUICK).fit(X, Y)
    assert model.history_.compiled
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)
    scores = np.array([[3.0, 1, 0], [3, 1, 0], [0, 0.5, 0.75]])
    assert model.loss(scores, np.array([0, 1, 2])) == pytest.approx((0 + 3 + 0.75) / 3)


def test_the_svc_has_no_probabilities():
    assert not hasattr(LinearSVC(**QUICK).fit(X, Y), "predict_proba")


def test_a_linear_autoencoder_is_pca_of_the_standardised_columns():
    model = Autoencoder(2, hidden=(), batch_size=None, learning_rate=0.05, random_state=0).fit(X)
    Z = model.inputs(X)
    pca = PCA(2).fit(Z)
    expected = model.scaler_.inverse_transform(pca.inverse_transform(pca.transform(Z)))
    assert_allclose(model.predict(X), expected, atol=0.01)
    assert model.history_.compiled
    assert model.history_.train[-1] == pytest.approx(-model.score(X), rel=0.01)


def test_the_autoencoder_works_in_any_units():
    units = np.array([1e6, 1, 1e-4, 3])
    expected = Autoencoder(**QUICK).fit(X).predict(X) * units
    assert_allclose(Autoencoder(**QUICK).fit(X * units).predict(X * units), expected, rtol=1e-5)


def test_an_unusual_row_has_the_largest_error():
    model = Autoencoder(**QUICK).fit(X)
    assert model.reconstruction_error(np.vstack([X, [8, 2, 1, 2.5]])).argmax() == len(X)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        model.inverse_transform(X)


def test_free_energy_sums_out_the_hidden_units():
    rng = np.random.default_rng(0)
    rbm, v = RBM(3, 2, rng), rng.integers(2, size=(5, 3))
    W, a, b = (rng.normal(size=p.shape) for p in rbm.parameters())
    rbm.weight.data, rbm.visible_bias.data, rbm.hidden_bias.data = W, a, b
    weights = [np.exp(v @ a + b @ h + v @ W @ h) for h in itertools.product([0, 1], repeat=2)]
    assert_allclose(rbm.free_energy(v).data, -np.log(sum(weights)))


def test_the_gradient_is_contrastive_divergence_layer_by_layer():
    model, v = DBN((3, 2), gibbs_steps=2, **QUICK).fit(X / 8), X / 8
    assert model.history_.compiled
    model.network_.zero_grad()
    model.rng_, rng = np.random.default_rng(1), np.random.default_rng(1)
    model.loss(None, v).backward()
    for rbm in model.rbms_:
        dreamed = rbm.gibbs(v, 2, rng).data
        h, dreamed_h = rbm(v).data, rbm(dreamed).data
        assert_allclose(rbm.weight.grad, (dreamed.T @ dreamed_h - v.T @ h) / len(v))
        assert_allclose(rbm.visible_bias.grad, (dreamed - v).mean(axis=0))
        assert_allclose(rbm.hidden_bias.grad, (dreamed_h - h).mean(axis=0))
        v = h


def test_samples_are_probabilities_that_follow_the_seed():
    model = DBN(3, **QUICK).fit(X / 8)
    drawn = model.sample(7)
    assert drawn.shape == (7, 4)
    assert ((drawn > 0) & (drawn < 1)).all()
    assert np.array_equal(drawn, model.sample(7))
    assert not np.array_equal(drawn, model.sample(7, random_state=1))


def test_the_dbn_refuses_what_is_no_probability():
    with pytest.raises(ValueError, match=r"in \[0, 1\], but X runs from 0.1 to 7.9"):
        DBN().fit(X)
    for bad in ({"hidden": ()}, {"hidden": (4, 0)}, {"gibbs_steps": 0}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            DBN(**bad).fit(X / 8)
