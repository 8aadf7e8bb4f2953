import sys

import numpy as np
import pandas as pd
import pytest
from autograd_lite.models import equations, l2_penalty
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.data import examples
from autograd_lite.training import DivergenceError, Trainer, progress

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
X = rng.normal(size=(23, 3))
Y = X @ rng.normal(size=(3, 1)) + rng.normal(size=(23, 1))


def line():
    return nn.Linear(3, 1, 0, bias=False)


def run(net, X=X, y=Y, lr=0.05, loss=nn.mse, **options):
    options = {"epochs": 3, "random_state": 0, **options}
    return ag.train(net, loss, X, y, optimizer=optim.SGD(net.parameters(), lr), **options)


@pytest.mark.parametrize("batch_size", [None, 1, 5, 23, 100])
@pytest.mark.parametrize("l2", [0, 0.7])
@pytest.mark.parametrize("block_values", [30, examples.BLOCK_VALUES])
def test_steps_and_history_equal_a_loop_in_closed_form(batch_size, l2, block_values, monkeypatch):
    monkeypatch.setattr(examples, "BLOCK_VALUES", block_values)
    net, size = line(), batch_size or 23
    w, plain, after = net.weight.data.copy(), np.zeros(3), []
    for epoch in range(3):
        for start in range(0, 23, size):
            x, y = X[start : start + size], Y[start : start + size]
            plain[epoch] += equations.mse(x, w, y) * len(x) / 23
            w = w - 0.05 * (equations.mse_gradient(x, w, y) + l2 * w)
        after.append(equations.mse(X[:7], w, Y[:7]))

    penalty = (lambda: l2_penalty([net.weight], l2)) if l2 else None
    options = {"batch_size": batch_size, "penalty": penalty, "validation": (X[:7], Y[:7])}
    history = run(net, shuffle=False, **options)
    assert_allclose(net.weight.data, w, rtol=1e-12)
    assert_allclose(history.train, plain, rtol=1e-12)
    assert_allclose(history.validation, after, rtol=1e-12)
    assert (history.fallback, history.compiled, history.stopped) == (None, True, None)


def test_each_epoch_sees_every_row_once_in_a_new_order(monkeypatch):
    monkeypatch.setattr(examples, "BLOCK_VALUES", 30)
    net, seen = line(), []

    def spy(x):
        seen.append(x[:, 0].tolist())
        return net(x)

    def loss(prediction, target):
        assert target[:, 0].tolist() == seen[-1]
        return nn.mse(prediction, target)

    options = {"optimizer": optim.SGD(net.parameters(), 0.01), "epochs": 2, "batch_size": 5}
    history = ag.train(spy, loss, X, X[:, :1], random_state=0, **options)
    assert [len(batch) for batch in seen] == [5, 5, 5, 5, 3] * 2
    first, second = np.concatenate(seen).reshape(2, 23).tolist()
    assert sorted(first) == sorted(second) == sorted(X[:, 0])
    assert X[:, 0].tolist() != first != second
    assert history.compiled


def test_a_seed_fixes_the_result():
    first, again, other = (run(line(), batch_size=4, random_state=seed) for seed in (1, 1, 2))
    assert first.train == again.train != other.train


def test_adam_with_a_decay_and_a_short_last_batch_stays_compiled():
    net = nn.Sequential(nn.Linear(4, 8, 0), nn.sigmoid, nn.Linear(8, 3, 1))
    optimizer = optim.Adam(net.parameters(), optim.LinearDecay(0.05, 300))
    X, y = ag.datasets.iris()
    history = ag.train(net, nn.cross_entropy, X, y, optimizer=optimizer, epochs=60, random_state=0)
    assert history.fallback is None
    assert optimizer.steps == 300
    assert np.mean(net(X).argmax(1) == y) > 0.95


@pytest.mark.parametrize("convert", [pd.DataFrame, np.ndarray.tolist, ag.Tensor])
def test_other_containers_give_the_same_run(convert):
    assert_allclose(run(line(), convert(X), convert(Y)).train, run(line()).train)


def test_ragged_examples_arrive_as_lists():
    w = ag.Tensor(0.0, requires_grad=True)
    sequences = [[1.0], [1.0, 2.0], [0.5, 0.5, 1.0]]

    def totals(batch):
        return w * np.array([sum(sequence) for sequence in batch])

    optimizer = optim.SGD([w], 0.05)
    ag.train(totals, nn.mse, sequences, [2, 6, 4], optimizer=optimizer, epochs=60, batch_size=2)
    assert w.item() == pytest.approx(2)


def test_a_gradient_left_from_before_is_not_used():
    net = line()
    np.sum(net(X)).backward()
    assert run(net).train == run(line()).train


def test_early_stopping_returns_to_the_best_epoch():
    net = line()
    net.weight.data[:] = 0
    halfway = (X, Y / 2)
    history = run(net, batch_size=None, epochs=500, validation=halfway, patience=4)
    assert history.stopped == "early"
    assert 0 < history.best_epoch == np.argmin(history.validation) == len(history.train) - 5
    assert nn.mse(net(X), Y / 2).item() == pytest.approx(min(history.validation), rel=1e-12)


def test_validation_runs_in_eval_mode_and_modes_come_back():
    class Shifted(nn.Module):
        def __init__(self):
            self.line = line()

        def forward(self, x):
            return self.line(x) + (1.0 if self.training else 0.0)

    net = Shifted().eval()
    history = run(net, lr=0, validation=(X, Y))
    assert not net.training
    assert_allclose(history.train, equations.mse(X, net.line.weight.data, Y - 1))
    assert_allclose(history.validation, equations.mse(X, net.line.weight.data, Y))


@pytest.mark.parametrize(("lr", "epochs"), [(5, 1000), (5, 6), (1e308, 1)])
def test_divergence_names_learning_rate_and_undoes_the_run(lr, epochs):
    net = line()
    with pytest.raises(DivergenceError, match="learning_rate"):
        run(net, y=10 * Y, lr=lr, epochs=epochs, batch_size=None)
    assert_array_equal(net.weight.data, line().weight.data)
    assert run(net).train == run(line()).train


def test_an_easy_first_example_is_not_taken_for_divergence():
    y = 1e6 * Y
    y[0] = line()(X[0]).data
    net = line()
    run(net, y=y, lr=0.01, batch_size=1, shuffle=False)
    assert np.abs(net.weight.data).max() > 1e4


def test_nan_in_the_data_is_not_blamed_on_the_rate():
    bad = X.copy()
    bad[17, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[17, 2\] is NaN") as caught:
        run(line(), bad, batch_size=4)
    assert "learning_rate" not in str(caught.value)


def test_divergence_beside_masked_missing_values_is_blamed_on_the_rate():
    def masked(prediction, target):
        return np.nanmean((prediction - target) ** 2)

    def train(lr):
        net = line()
        optimizer = ag.optim.SGD(net.parameters(), lr)
        return ag.train(net, masked, X, holed, optimizer=optimizer, epochs=10, batch_size=None)

    holed = Y.copy()
    holed[3] = np.nan
    with pytest.raises(ValueError, match=r"Lower the learning_rate.* from 50 to 5 .*y\[3"):
        train(50)
    history = train(0.05)
    assert history.train[-1] < history.train[0]


def test_ctrl_c_keeps_what_was_learned():
    calls = []

    def loss(prediction, target):
        calls.append(None)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return nn.mse(prediction, target)

    net, whole = line(), line()
    with pytest.warns(UserWarning, match="interrupted after 3 of 50"):
        history = run(net, loss=loss, epochs=50, batch_size=None)
    assert history.stopped == "interrupted"
    assert_allclose(history.train, run(whole, batch_size=None).train)
    assert_allclose(net.weight.data, whole.weight.data)


def test_a_trainer_goes_on_where_it_stopped():
    net = line()
    trainer = Trainer(net, nn.mse, optim.SGD(net.parameters(), 0.05))
    history = trainer.run(X, Y, epochs=2, validation=(X, Y))
    history.extend(trainer.run(X, Y, validation=(X, Y)))
    assert_allclose(history.train, run(line()).train)
    assert history.best_epoch == 2


@pytest.mark.parametrize(
    ("terminal", "delay", "option", "shown"),
    [
        (True, 0, None, True),
        (True, 1e9, None, False),
        (False, 0, None, False),
        (False, 1e9, True, True),
        (True, 0, False, False),
    ],
)
def test_the_bar_is_for_long_runs_in_a_terminal(
    terminal, delay, option, shown, monkeypatch, capsys
):
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    run(line(), progress=option)
    printed = capsys.readouterr().err
    assert "epoch 3.0/3" in printed if shown else not printed


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"y": Y[:5]}, ValueError, "23 and 5 rows"),
        ({"X": X[:0], "y": Y[:0]}, ValueError, "no rows"),
        ({"y": None}, TypeError, "one row per example"),
        ({"y": Y[:, 0]}, ValueError, "one shape"),
        ({"X": np.ma.masked_less(X, 0)}, TypeError, "mask"),
        ({"epochs": 0}, ValueError, "epochs"),
        ({"batch_size": 0.5}, ValueError, "batch_size"),
        ({"patience": 3}, ValueError, "patience needs"),
        ({"validation": 0.1}, ValueError, "pair"),
        ({"penalty": 0.1}, TypeError, "lambda"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        run(line(), **options)


def test_the_optimizer_must_belong_to_the_module():
    with pytest.raises(ValueError, match="none of this module's parameters"):
        ag.train(line(), nn.mse, X, Y, optimizer=optim.SGD(line().parameters(), 0.1))
    with pytest.raises(TypeError, match=r"ag\.optim\.Adam"):
        ag.train(line(), nn.mse, X, Y, optimizer="adam")
