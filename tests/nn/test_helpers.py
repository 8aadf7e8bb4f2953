"""What a module keeps in plain objects is its own, and what it merely refers to is not."""

import collections
import dataclasses
import logging
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from autograd_lite.models import LinearRegression, NetworkRegressor
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.nn.state import Snapshot
from autograd_lite.saving import LoadError

X = np.random.default_rng(0).normal(size=(20, 2))


def parameter(value):
    return ag.Tensor(np.full(2, value), requires_grad=True)


@dataclasses.dataclass(slots=True)
class Gain:
    gain: ag.Tensor


@dataclasses.dataclass
class Data:
    X: np.ndarray


class Rows:
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, at):
        return self.rows[at]


class Holding(nn.Module):
    def __init__(self, held, seed=0):
        self.held, self.layer = held, nn.Linear(2, 2, seed)

    def forward(self, x):
        return self.layer(x)


class Scaled(Holding):
    def forward(self, x):
        return self.layer(x) * self.held.gain


def reloaded(net, into, folder):
    ag.save(net, folder / "net")
    return ag.load(folder / "net", into=into)


@pytest.mark.parametrize("helper", [Gain, SimpleNamespace])
def test_a_parameter_in_a_helper_is_trained_and_saved(helper, tmp_path):
    net, direct = Scaled(helper(gain=parameter(1.0))), Scaled(nn.Module())
    direct.held.gain = parameter(1.0)
    assert list(net.named_parameters()) == ["layer.weight", "layer.bias", "held.gain"]
    for module in (net, direct):
        assert ag.train(module, nn.mse, X, 3 * X, epochs=5, random_state=0).fallback is None
    assert_array_equal(net.held.gain.data, direct.held.gain.data)
    loaded = reloaded(net, Scaled(helper(gain=parameter(0.0))), tmp_path)
    assert_array_equal(loaded(X).data, net(X).data)


@pytest.mark.parametrize(
    "hold", [collections.deque, Rows, lambda x: np.array(x, object), lambda x: Data(x)]
)
def test_layers_in_a_helper_are_the_modules_own(hold, tmp_path):
    inner, other = nn.Linear(2, 2, 1), nn.Linear(2, 2, 2)
    net = Holding(hold([inner])).eval()
    assert len(net.parameters()) == 4 and not inner.training
    reloaded(net, Holding(hold([other])), tmp_path)
    assert_array_equal(other.weight.data, inner.weight.data)


def test_a_tensor_keeps_the_path_that_the_module_gives_it():
    net = Holding(SimpleNamespace())
    net.held.tied = net.layer.weight
    assert list(net.named_parameters()) == ["layer.weight", "layer.bias"]


def test_the_walk_keeps_out_of_what_is_not_the_modules():
    class Kind:
        weight = parameter(1.0)

    log = logging.Logger("log")
    log.weight = parameter(1.0)
    frame = pytest.importorskip("pandas").DataFrame(X)
    frame.attrs["weight"] = parameter(1.0)
    foreign = [optim.SGD([parameter(1.0)], 0.1), LinearRegression().fit(X, X), Kind, np, log, frame]
    net = Holding(SimpleNamespace(foreign=foreign, hidden=lambda w=Kind.weight: w))
    assert list(net.named_parameters()) == ["layer.weight", "layer.bias"]


def test_an_object_that_owns_the_module_is_no_part_of_it():
    run = SimpleNamespace(losses=[])
    run.generator, run.critic = Holding(run), Holding(run)
    assert run.generator.parameters() == run.generator.layer.parameters()

    def loss(prediction, target):
        run.losses.append(1)
        return nn.mse(run.critic(prediction), target)

    with pytest.raises(ag.training.DivergenceError):
        ag.train(run.generator, loss, X, X, optimizer=optim.SGD(run.generator, 1e6))
    assert run.losses


def test_a_long_chain_of_helpers_is_no_recursion():
    link = parameter(1.0)
    for _ in range(2000):
        link = Data(link)
    assert len(Holding(link).parameters()) == 3


@pytest.mark.parametrize("hold", [Data, Rows, lambda x: SimpleNamespace(X=x)])
@pytest.mark.parametrize("rows", [X, X[:5], X + 1, None], ids=["same", "fewer", "other", "none"])
def test_data_that_a_module_merely_holds_is_left_alone(hold, rows, tmp_path):
    net, held = Holding(hold(X), seed=1), None if rows is None else hold(rows)
    loaded = reloaded(net, Holding(held), tmp_path)
    assert_array_equal(loaded(X).data, net(X).data)
    assert loaded.astype(np.float32).held is held
    assert held is None or next(iter(vars(held).values())) is rows


def test_a_dataset_and_a_memory_map_stay_out_of_the_file(tmp_path):
    mapped = np.memmap(tmp_path / "rows", float, "w+", shape=(10_000,))
    ag.save(Holding([Rows(np.ones(10_000)), Data(mapped)]), tmp_path / "net")
    assert (tmp_path / "net").stat().st_size < 2000


def test_a_constant_that_the_module_uses_comes_from_the_file(tmp_path):
    net = Scaled(SimpleNamespace(gain=X[0]))
    loaded = reloaded(net, Scaled(SimpleNamespace(gain=X[1])), tmp_path)
    assert_array_equal(loaded(X).data, net(X).data)


def test_a_statistic_that_the_program_updates_comes_from_the_file(tmp_path):
    loaded = reloaded(Holding(Data(X[0])), Holding(Data(np.zeros(2))), tmp_path)
    assert_array_equal(loaded.held.X, X[0])


class Lazy(Holding):
    def forward(self, x):
        self.held = self.held or Data(x.mean(0))
        return self.layer(x - self.held.X)


class Bank(Holding):
    def forward(self, x):
        self.held.X = np.concatenate([self.held.X, x])


def test_state_that_has_no_place_is_an_error(tmp_path):
    net, fresh = Lazy(None), Lazy(None)
    net(X)
    with pytest.raises(LoadError, match=r"adds held\.X(.|\n)*run it as far first"):
        reloaded(net, fresh, tmp_path)
    fresh(X + 1)
    assert_array_equal(reloaded(net, fresh, tmp_path)(X).data, net(X).data)
    with pytest.raises(LoadError, match=r"held\.X is float64 of shape \(20, 2\)"):
        reloaded(Bank(Data(X)), Bank(Data(X[:1])), tmp_path)
    with pytest.raises(LoadError, match="maxlen=3"):
        reloaded(
            Holding(collections.deque([1.0], 2)), Holding(collections.deque(maxlen=3)), tmp_path
        )


class Centred(Holding):
    def forward(self, x):
        if self.training:
            self.held.X = 0.9 * self.held.X + 0.1 * x.mean(0)
        return self.layer(x - self.held.X)


class Centring(NetworkRegressor):
    def build(self, n_features, n_outputs, rng):
        return Centred(Data(np.zeros(2)), rng)


def test_a_model_keeps_the_state_of_its_networks_helper(tmp_path):
    model = Centring(epochs=3, batch_size=7, random_state=0).fit(X, X)
    assert model.network_.held.X.any()
    assert_array_equal(reloaded(model, None, tmp_path).predict(X), model.predict(X))


def with_helpers(seed):
    """What helpers.safetensors was saved from, with seed 1, after 3 steps of Adam."""
    held = SimpleNamespace(gain=np.array([2.0, 3.0]), rate=0.1, spare=parameter(1.0))
    net = Scaled(held, seed)
    net.waves, net.names = np.array([1j]), np.array(["a", None], object)
    net.recent = collections.deque([np.ones(2)])
    return net, optim.Adam(net.parameters(), 0.1)


def test_a_file_from_before_helpers_were_stored_still_loads():
    net, optimizer = with_helpers(0)
    path = Path(__file__).with_name("helpers.safetensors")
    run = ag.load(path, into={"net": net, "optimizer": optimizer})
    assert_allclose(net(X).data, run["now"], rtol=1e-12)
    ag.train(net, nn.mse, X, X, optimizer=optimizer, epochs=1, shuffle=False)
    assert_allclose(net(X).data, run["next"], rtol=1e-12)


def penalty(net):
    return sum(np.sum(p.data**2) for p in net.parameters()) + len(net.modules())


@pytest.mark.parametrize(
    "hold",
    [
        lambda log: SimpleNamespace(
            log=log, logger=logging.getLogger(), window=collections.deque()
        ),
        lambda log: Gain(log),
        lambda log: collections.deque([log]),
        lambda log: np.array([log, None], object),
    ],
)
def test_parameters_stays_compiled_and_notices_a_new_one(hold):
    log = []
    net = Holding(hold(log))
    compiled = ag.compile(lambda: penalty(net))
    for step in range(30):
        log.append({10: parameter(2.0), 20: nn.Linear(2, 2, 0)}.get(step, 0.5))
        assert_allclose(compiled(), penalty(net))
        assert compiled.fallback is None


def swap(net):
    net.held.gain = net.layer.bias
    return penalty(net)


def replace(net):
    net.held = SimpleNamespace()
    return penalty(net)


@pytest.mark.parametrize("f", [swap, replace, lambda net: penalty(nn.Sequential(net))])
def test_compiled_code_sees_its_own_changes_to_a_helper(f):
    net, other = (Holding(SimpleNamespace(gain=parameter(2.0))) for _ in range(2))
    assert_allclose(ag.compile(f)(net), f(other))


def test_a_picture_lists_what_is_in_a_helper():
    net = nn.Module()
    net.held = Gain(parameter(1.0))
    assert "held.gain" in ag.draw(net).source


def test_a_snapshot_copies_a_large_array_only_if_a_method_uses_it():
    held = SimpleNamespace(gain=np.ones(200_000))
    assert (len(Snapshot(Holding(held)).arrays), len(Snapshot(Scaled(held)).arrays)) == (0, 1)
