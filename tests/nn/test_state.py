"""Whatever puts a module back does so for every way of keeping a running statistic."""

import copy
import functools
import threading
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.training import DivergenceError

X = np.random.default_rng(0).normal(1, 1, size=(40, 2))


class Rebound(nn.Module):
    """Subtracts a total that grows at each training step."""

    def __init__(self):
        self.layer = nn.Linear(2, 2, 0)
        self.start()

    def start(self):
        self.total = np.zeros(2)

    def add(self, amount):
        self.total = self.total + amount

    def read(self):
        return self.total

    def forward(self, x):
        if self.training:
            self.add(0.1 * x.mean(0))
        return self.layer(x) - self.read()


class InPlace(Rebound):
    def add(self, amount):
        self.total += amount


class Aliased(InPlace):
    def start(self):
        self.total = np.zeros(2)
        self.parts = (self.total,)

    def read(self):
        return self.parts[0]


class Nested(Rebound):
    def start(self):
        self.parts = {"totals": [np.zeros(2), (np.zeros(2),)]}

    def add(self, amount):
        totals = self.parts["totals"]
        totals[0] = totals[0] + amount / 2
        totals[1][0][:] += amount / 2

    def read(self):
        return self.parts["totals"][0] + self.parts["totals"][1][0]


class ReboundTensor(Rebound):
    def start(self):
        self.total = ag.Tensor(np.zeros(2))


class TensorInPlace(ReboundTensor, InPlace):
    pass


class Scalar(Rebound):
    def start(self):
        self.total = 0.0

    def add(self, amount):
        self.total = self.total + amount.mean()


class NoAxes(Scalar):
    def start(self):
        self.total = np.zeros(())


class Late(Rebound):
    def start(self):
        pass

    def add(self, amount):
        self.total = getattr(self, "total", 0) + amount


class Growing(Rebound):
    def start(self):
        self.amounts = []

    def add(self, amount):
        self.amounts.append(amount)

    def read(self):
        return sum(self.amounts)


class Counting(Rebound):
    def start(self):
        self.steps = 0

    def add(self, amount):
        self.steps += 1

    def read(self):
        return self.steps / 10


SAVABLE = [Rebound, InPlace, Aliased, Nested, ReboundTensor, TensorInPlace, Scalar, NoAxes, Late]
every_kind = pytest.mark.parametrize("kind", [*SAVABLE, Growing, Counting])


def assert_same(net, other):
    assert vars(net).keys() - {"training"} == vars(other).keys() - {"training"}
    for _ in range(2):  # and they go on alike
        assert_array_equal(net.train()(X).data, other.train()(X).data)


@every_kind
def test_early_stopping_goes_back_to_the_best_epoch(kind):
    net, stopped_there = kind(), kind()
    options = {"batch_size": 10, "random_state": 0}
    history = ag.train(
        net, nn.mse, X, X, validation=(X, net.layer(X).data - 1.5), patience=2, **options
    )
    assert 0 < history.best_epoch < len(history.train) - 1
    ag.train(stopped_there, nn.mse, X, X, epochs=history.best_epoch + 1, **options)
    assert_same(net, stopped_there)


@every_kind
def test_a_run_that_diverges_is_undone(kind):
    net = kind()
    with pytest.raises(DivergenceError):
        ag.train(net, nn.mse, X, X, optimizer=optim.SGD(net.parameters(), 1e6))
    assert_same(net, kind())


@every_kind
def test_a_bad_batch_of_a_stream_is_undone(kind):
    net, other = kind(), kind()
    with pytest.raises(ValueError, match="is NaN or infinite"):
        ag.train(net, nn.mse, [(X, X), (X * np.nan, X)], shuffle=False)
    ag.train(other, nn.mse, [(X, X)], shuffle=False)
    assert_same(net, other)


@every_kind
def test_gradcheck_passes_and_changes_nothing(kind):
    net = kind()
    assert ag.gradcheck(lambda: np.sum(net(X) ** 2), wrt=net, order=2)
    assert_same(net, kind())


@pytest.mark.parametrize("kind", SAVABLE)
def test_a_file_holds_it(kind, tmp_path):
    net = kind()
    net(X)
    ag.save(net, tmp_path / "net")
    loaded = ag.load(tmp_path / "net", into=kind())
    assert_same(loaded, net)


@every_kind
def test_dask_carries_it_from_block_to_block_or_refuses(kind):
    blocks = pytest.importorskip("dask.array").from_array(X, (10, 2))
    net, in_memory = kind(), kind()
    options = {"epochs": 2, "batch_size": 5, "shuffle": False}
    ag.train(net, nn.mse, blocks, X, **options)
    ag.train(in_memory, nn.mse, X, X, **options)
    assert_allclose(net(X).data, in_memory(X).data, rtol=1e-12)
    with pytest.raises(ValueError, match="Set a batch_size"):
        ag.train(kind(), nn.mse, blocks, X, batch_size=None)


class Locking(InPlace):
    def start(self):
        self.total, self.locks = np.zeros(2), [threading.Lock()]

    def forward(self, x):
        with self.locks[0]:
            self.output = super().forward(x)
        return self.output

    def __getstate__(self):
        return {name: x for name, x in vars(self).items() if name != "locks"}

    def __setstate__(self, state):
        vars(self).update(state, locks=[threading.Lock()])


def test_dask_leaves_at_home_what_does_not_pickle_and_makes_no_result_a_parameter():
    net = Locking()
    (lock,) = net.locks
    blocks = pytest.importorskip("dask.array").from_array(X, (10, 2))
    ag.train(net, nn.mse, blocks, X, epochs=1, batch_size=10)
    assert net.locks == [lock] and len(net.parameters()) == 2
    assert_allclose(net.total, 0.4 * X.mean(0))


def by_helper(net):
    def helper(x):
        return net(x)

    return lambda x: helper(x)


def by_attribute(net):
    model = types.SimpleNamespace(parts={"net": net})
    return lambda x: model.parts["net"](x)


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda net: net.forward,
        lambda net: lambda x: net(x),
        lambda net: lambda x, net=net: net(x),
        lambda net: functools.partial(type(net).forward, net),
        lambda net: types.FunctionType((lambda x: NET(x)).__code__, {"NET": net}),  # noqa: F821
        ag.checkpoint,
        by_helper,
        by_attribute,
    ],
)
def test_a_module_is_found_behind_a_function(wrapped):
    net = InPlace()
    f = wrapped(net)
    assert ag.gradcheck(lambda: np.sum(f(X) ** 2), wrt=net.parameters())
    with pytest.raises(DivergenceError):
        ag.train(f, nn.mse, X, X, optimizer=optim.SGD(net.parameters(), 1e6))
    assert_same(net, InPlace())


def test_generators_go_back_too():
    net = nn.Sequential(nn.Linear(2, 2, 0), nn.Dropout(0.5, 0))
    untouched = copy.deepcopy(net)
    assert ag.gradcheck(lambda: np.sum(net(X)), wrt=net)
    with pytest.raises(DivergenceError):
        ag.train(net, nn.mse, X, X, optimizer=optim.SGD(net.parameters(), 1e6))
    assert_same(net, untouched)


def test_a_statistic_that_took_a_tracked_value_comes_back_as_a_constant():
    class Tracking(TensorInPlace):
        def add(self, amount):
            self.total += amount * self.layer.bias

    net = Tracking()
    with pytest.raises(DivergenceError):
        ag.train(net, nn.mse, X, X, optimizer=optim.SGD(net.parameters(), 1e6), epochs=5)
    assert not net.total.requires_grad and not net.total.data.any()


def test_one_array_that_became_two_loads_as_two(tmp_path):
    saved, fresh = nn.Module(), nn.Module()
    saved.pair, fresh.pair = (np.ones(2), np.full(2, 2.0)), (np.zeros(2),) * 2
    ag.save(saved, tmp_path / "net")
    assert_array_equal(ag.load(tmp_path / "net", into=fresh).pair, [[1, 1], [2, 2]])


def test_a_view_of_a_parameter_stays_tied_to_it():
    class Tied(nn.Linear):
        def forward(self, x):
            return super().forward(x) @ self.transposed

    net = Tied(2, 2, 0)
    net.transposed = net.weight.T
    assert ag.gradcheck(lambda: np.sum(net(X) ** 2), wrt=net)
    with pytest.raises(DivergenceError):
        ag.train(net, nn.mse, X, X, optimizer=optim.SGD(net.parameters(), 1e6))
    net.weight.data += 1
    assert_array_equal(net.transposed.data, net.weight.data.T)


@pytest.mark.parametrize("kind", [Rebound, Aliased, Nested, ReboundTensor, NoAxes])
def test_astype_converts_it(kind):
    net, wanted = kind().astype(np.float32), kind()
    for _ in range(2):
        assert_allclose(net(X.astype(np.float32)).data, wanted(X).data, atol=1e-5)
    assert net(X.astype(np.float32)).dtype == np.float32
