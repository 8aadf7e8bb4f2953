"""Whole networks: few calls, and layers that are random or hold a row fixed."""

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.check import progress

rng = np.random.default_rng(0)
TOKENS, LABELS = rng.integers(9, size=(4, 6)), rng.integers(3, size=4)


def transformer():
    blocks = [nn.TransformerEncoderLayer(8, 2, 16, rng=k) for k in (1, 2)]
    return nn.Sequential(nn.Embedding(9, 8, 0, rng=0), *blocks, nn.Flatten(), nn.Linear(48, 3, 3))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_transformer_takes_a_few_calls_for_each_array(dtype):
    net, calls = transformer().astype(dtype), []
    report = ag.gradcheck(lambda: calls.append(1) or nn.cross_entropy(net(TOKENS), LABELS), wrt=net)
    assert len(calls) < 8 * len(report.rows)
    assert [row.name for row in report.rows] == [f"net.{key}" for key in net.named_parameters()]
    assert sum(row.agree for row in report.rows) == sum(p.size for p in net.parameters()) - 8


def test_relus_near_their_kinks_are_passed_between():
    x, calls = np.random.default_rng(0).normal(size=(300, 50)), []
    net = nn.Sequential(nn.Linear(50, 400, 0), nn.relu, nn.Linear(400, 1, 1))
    report = ag.gradcheck(lambda: calls.append(1) or np.mean(net(x) ** 2), wrt=net)
    assert len(calls) < 100 and not any(row.notes for row in report.rows)


def test_a_gradient_that_is_partly_lost_in_one_array_of_many():
    net = transformer().eval()
    table = net[0].weight

    def loss():
        return nn.cross_entropy(net(TOKENS), LABELS) + 1e-5 * np.sum(table.detach()[3] ** 2)

    with pytest.raises(ag.GradientError, match=r"lost.*Affects net\.layers\.0\.weight\. "):
        ag.gradcheck(loss, wrt=net)


def test_a_slight_loss_in_a_sparse_gradient():
    table = rng.normal(size=(500, 4))

    def loss(table):
        rows = table[TOKENS]
        return np.sum(np.tanh(rows) + 1e-5 * np.tanh(rows.detach()))

    with pytest.raises(ag.GradientError, match="lost"):
        ag.gradcheck(loss, table)


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize("factor", [1, 1.001])
def test_dropout_batch_norm_and_padding(width, factor):
    @ag.primitive(lambda g, out, x: factor * g * (1 - out * out))
    def squash(x):
        return np.tanh(x)

    first = [nn.Embedding(9, 2, padding_idx=TOKENS[0, 0], rng=0), nn.Flatten()]
    hidden = [nn.Linear(12, width, 0), nn.BatchNorm1d(width), squash, nn.Dropout(0.3, 0)]
    net = nn.Sequential(*first, *hidden, nn.Linear(width, 3, 1))
    if factor == 1:
        report = ag.gradcheck(lambda: nn.cross_entropy(net(TOKENS), LABELS), wrt=net)
        assert report.rows[0].notes == ["the padding row is left out"]
    else:
        with pytest.raises(ag.GradientError, match=r"^`squash`.*1\.001×"):
            ag.gradcheck(lambda: nn.cross_entropy(net(TOKENS), LABELS), wrt=net)


def test_gradients_of_ones_own_cannot_be_judged_under_dropout():
    drop, x = nn.Dropout(0.5, 0), np.ones(20)
    with pytest.raises(ag.GradientError, match="Switch dropout off"):
        ag.gradcheck(lambda x: np.sum(drop(x)), x, expected=[drop(x)])


def test_rtol_allows_a_rule_that_is_only_close():
    close = ag.primitive(lambda g, out, x: 1.001 * g * np.cos(x))(lambda x: np.sin(x))
    for x in (rng.normal(size=5), rng.normal(size=500)):
        assert ag.gradcheck(lambda x: np.sum(close(x)), x, rtol=0.01)
        with pytest.raises(ag.GradientError):
            ag.gradcheck(lambda x: np.sum(close(x)), x, rtol=1e-4)


def test_only_a_long_check_shows_its_progress(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", np.inf)
    ag.gradcheck(lambda a, b: a * b, 1.0, 2.0)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    ag.gradcheck(lambda a, b: a * b, 1.0, 2.0)
    out, err = capsys.readouterr()
    assert not out and "gradcheck: array 2 of 2\r" in err and err.endswith("  \r")
