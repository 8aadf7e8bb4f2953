"""What the layers do at their edges and in training, beyond test_like_pytorch.py."""

import copy
import importlib.util
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn

X, Y = ag.datasets.iris()
SEQUENCES = np.random.default_rng(0).normal(size=(3, 5, 4))


@pytest.mark.parametrize(("dtype", "farthest"), [(np.float64, 37), (np.float32, 12)])
def test_gelu_keeps_its_digits_far_into_the_tail(dtype, farthest):
    x = np.linspace(-farthest, farthest, 20_000, dtype=dtype)
    wanted = np.array([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    # Rounding x itself moves the tail by x² in the last place.
    assert (abs(nn.gelu(x) / wanted - 1) < np.finfo(dtype).eps * (4 + 2 * x * x)).all()
    assert_array_equal(nn.gelu(np.array([-1e30, 1e30, np.inf], dtype)), dtype([0, 1e30, np.inf]))


@pytest.mark.parametrize("f", [nn.elu, nn.softplus, nn.silu, nn.gelu])
def test_activations_are_straight_far_out(f):
    assert_array_equal(ag.grad(lambda x: f(x).sum())(np.array([-1e4, 1e4])), [0, 1])


@pytest.mark.parametrize("loss", [nn.mse, nn.huber, nn.binary_cross_entropy])
def test_whole_number_targets_leave_float32_alone(loss):
    assert loss(np.float32([0.5, 2]), np.array([0, 1]), reduction="none").dtype == np.float32


def test_what_has_no_weight_counts_for_nothing():
    z = ag.Tensor([[0.0, -np.inf], [1.0, 2.0]], requires_grad=True)
    assert_array_equal(nn.cross_entropy(z, [0, -100], reduction="none").data, 0)
    loss = nn.cross_entropy(z, [1, 1], ignore_index=1)
    loss.backward()
    assert loss.item() == 0 and not z.grad.any()
    assert not nn.binary_cross_entropy([np.inf, -np.inf], [1, 0], reduction="none").any()


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_padding_has_no_effect_even_if_it_is_nan(kind):
    layer, x = kind(4, 2, 2, bidirectional=True, rng=0), SEQUENCES.copy()
    x[0, 2:] = x[2] = np.nan
    outputs, _ = layer(x, lengths=[2, 5, 0])
    outputs.sum().backward()
    assert all(np.isfinite(p.grad).all() for p in layer.parameters())
    assert_allclose(outputs.data[0, :2], layer(x[0, :2])[0].data)
    assert_allclose(outputs.data[0], layer(x[0], lengths=2)[0].data)
    assert not outputs.data[0, 2:].any() and not outputs.data[2].any()


class Network(nn.Module):
    def __init__(self):
        self.block = nn.TransformerEncoderLayer(4, 2, 8, 0.2, "gelu", rng=0)
        self.memory, self.norm = nn.GRU(4, 3, 2, dropout=0.3, rng=1), nn.BatchNorm1d(3)

    def forward(self, x, lengths):
        x = self.block(x, src_key_padding_mask=np.arange(5) >= lengths[:, None], is_causal=True)
        return self.norm(self.memory(x, lengths=lengths)[1][-1])


@pytest.mark.parametrize("native", [False, True][: 1 + bool(importlib.util.find_spec("llvmlite"))])
def test_a_float32_network_with_dropout_compiles_to_the_same_run(native):
    def run(wrap):
        net = Network().astype(np.float32)
        optimizer = ag.optim.SGD(net, ag.optim.CosineDecay(0.1, 6, 2), weight_decay=0.1)

        @wrap
        def step(x, lengths, y):
            loss = nn.cross_entropy(net(x, lengths), y, ignore_index=0, label_smoothing=0.1)
            loss.backward()
            ag.optim.clip_grad_norm(net, 1.0)
            optimizer.step()
            return loss

        rng, losses = np.random.default_rng(0), []
        for _ in range(8):
            x, lengths = SEQUENCES.astype(np.float32), rng.integers(1, 6, 3)
            losses.append(step(x, lengths, rng.integers(3, size=3)).data)
            assert not getattr(step, "fallback", None)
        return np.r_[losses, net.norm.running_mean, net.norm.running_var]

    got = run(lambda f: ag.compile(f, native=native))
    assert_allclose(got, run(lambda f: f), 1e-3, 1e-5)
    assert got.dtype == np.float32


def normalised():
    return nn.Sequential(nn.Linear(4, 6, rng=0), nn.BatchNorm1d(6), nn.relu, nn.Linear(6, 3, rng=1))


def test_early_stopping_restores_the_running_statistics():
    options = {"validation": (X, (Y + 1) % 3), "random_state": 0}
    stopped, short = normalised(), normalised()
    history = ag.train(stopped, nn.cross_entropy, X, Y, patience=3, **options)
    assert history.compiled and history.stopped == "early"
    ag.train(short, nn.cross_entropy, X, Y, epochs=history.best_epoch + 1, **options)
    for name in ("running_mean", "running_var", "num_batches_tracked"):
        assert_allclose(getattr(stopped[1], name), getattr(short[1], name))


def test_the_running_statistics_follow_grad_and_dask():
    array = pytest.importorskip("dask.array")
    plain, functional, remote, local = (normalised() for _ in range(4))
    plain(X)
    ag.grad(lambda net: net(X).sum())(functional)
    assert_array_equal(functional[1].running_var, plain[1].running_var)
    for net, rows in ((local, X), (remote, array.from_array(X, (50, 4)))):
        ag.train(net, nn.cross_entropy, rows, Y, epochs=2, batch_size=25, shuffle=False)
    assert_allclose(remote[1].running_var, local[1].running_var)


@pytest.mark.parametrize("carry", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_frozen_parameters_come_back_and_constants_stay(carry):
    net = normalised()
    net.constant, net[3].bias.requires_grad = ag.Tensor([1.0]), False
    net = carry(net.freeze())
    paths = normalised().named_parameters().keys()
    assert net.named_parameters().keys() == paths and not net.named_parameters(frozen=False)
    assert len(net[0].unfreeze().parameters()) == len(net.named_parameters(frozen=False)) == 2
    assert ag.grad(lambda net: net(X).sum())(net).keys() == {"layers.0.weight", "layers.0.bias"}
    assert net.unfreeze().named_parameters(frozen=False).keys() == paths


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_optimizer_made_while_a_layer_is_frozen_trains_it_later(by_hand):
    early, late = normalised(), normalised()
    optimizers = [ag.optim.AdamW(early.parameters())]
    early[0].freeze(), late[0].freeze()
    optimizers.append(ag.optim.AdamW(late.parameters()))
    before = late[0].weight.data.copy()
    for is_frozen in (True, False):
        for net, optimizer in zip((early, late), optimizers, strict=True):
            assert ag.train(
                net, nn.cross_entropy, X, Y, optimizer=optimizer, epochs=2, random_state=0
            ).compiled
            if by_hand:
                for p in net.parameters():
                    p.requires_grad = True
            else:
                net.unfreeze()
        assert (late[0].weight.data == before).all() == is_frozen
    assert_allclose(late[0].weight.data, early[0].weight.data)


def test_training_needs_something_that_is_not_frozen():
    net = normalised().freeze()
    for optimizer in (None, ag.optim.SGD(net)):
        with pytest.raises(ValueError, match="unfreeze"):
            ag.train(net, nn.cross_entropy, X, Y, optimizer=optimizer)
    optimizer, net[3] = ag.optim.SGD(net), nn.Linear(*net[3].weight.shape)
    with pytest.raises(ValueError, match="Make it after"):
        ag.train(net, nn.cross_entropy, X, Y, optimizer=optimizer)


@pytest.mark.parametrize(
    ("is_frozen", "training", "batches"), [(True, False, 0), (True, True, 5), (False, False, 5)]
)
def test_training_holds_the_statistics_of_what_is_frozen_and_in_eval(is_frozen, training, batches):
    net = normalised()
    body = net[:3].train(training)
    net = nn.Sequential(body.freeze() if is_frozen else body, net[3])
    ag.train(net, nn.cross_entropy, X, Y, epochs=1)
    assert body[1].num_batches_tracked == batches and body[1].training == training


def test_validation_leaves_the_statistics_of_a_module_inside_a_function():
    plain, named = normalised(), normalised()
    histories = [
        ag.train(
            f, nn.cross_entropy, X, Y, optimizer=ag.optim.SGD(net), epochs=2,
            validation=(X + 1, Y), random_state=0,
        )
        for f, net in ((plain, plain), (lambda x: named(x), named))
    ]  # fmt: skip
    assert_allclose(histories[1].validation, histories[0].validation)
    assert_allclose(named[1].running_mean, plain[1].running_mean)
    assert named[1].training


def test_a_batch_of_a_memory_map_is_normalised_whole(tmp_path):
    rows = np.random.default_rng(0).normal(size=(65, 4096))  # 32 of these would be a piece
    np.save(tmp_path / "rows.npy", rows)
    nets = [nn.Sequential(nn.Linear(4096, 3, 0), nn.BatchNorm1d(3)) for _ in range(2)]
    for net, x in zip(nets, (rows, np.load(tmp_path / "rows.npy", mmap_mode="r")), strict=True):
        ag.train(net, nn.cross_entropy, x, np.arange(65) % 3, epochs=2, batch_size=None)
    assert_allclose(nets[1][0].weight.data, nets[0][0].weight.data)
    assert_allclose(nets[1][1].running_var, nets[0][1].running_var)


def test_the_full_batch_on_dask_is_not_normalised_block_by_block():
    rows = pytest.importorskip("dask.array").from_array(X, (50, 4))
    net = nn.Sequential(nn.BatchNorm1d(4, track_running_stats=False), nn.Linear(4, 3))
    with pytest.raises(ValueError, match="Set a batch_size"):
        ag.train(net, nn.cross_entropy, rows, Y, epochs=1, batch_size=None)


def test_a_dropout_rate_from_numpy_leaves_float32_alone():
    assert nn.Dropout(np.linspace(0, 0.5, 3)[1])(np.float32(X)).dtype == np.float32


def test_a_plain_list_of_parameters_is_one_group():
    w = ag.Tensor(1.0, requires_grad=True)
    optimizer = ag.optim.SGD([w], lr=0.5)
    for group in optimizer.groups:
        group["lr"] = 0.25
    w.backward()
    optimizer.step()
    assert w.item() == 0.75


def test_a_compiled_step_follows_freezing():
    net = normalised()
    trainer = ag.training.Trainer(net, nn.cross_entropy, ag.optim.AdamW(net))
    for change, moves in ((net[0].unfreeze, True), (net[0].freeze, False), (net.unfreeze, True)):
        before = change() and net[0].weight.data.copy()
        assert trainer.run(X, Y, epochs=3).compiled
        assert (net[0].weight.data != before).any() == moves


def test_a_saved_model_can_be_unfrozen(tmp_path):
    model = ag.models.FFNNClassifier(epochs=1).fit(X, Y)
    model.extra_ = nn.LayerNorm(2).freeze()
    model.network_.freeze()
    ag.save(model, tmp_path / "model")
    loaded = ag.load(tmp_path / "model")
    for module, count in ((loaded.network_, 4), (loaded.extra_, 2)):
        assert not module.named_parameters(frozen=False)
        assert len(module.unfreeze().named_parameters(frozen=False)) == count


def test_a_layer_of_a_sequential_can_be_replaced():
    net = normalised()
    net[-1] = nn.Linear(6, 2)
    assert net(X).shape == (150, 2) and len(net.parameters()) == 6
    with pytest.raises(TypeError, match="modules and functions"):
        net[0] = nn.Linear


S = SEQUENCES


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nn.gelu(X, "erf"), '"none" or "tanh"'),
        (lambda: nn.softplus(X, 0), "beta"),
        (lambda: nn.huber(X, X, delta=0), "above 0"),
        (lambda: nn.mse(X, X, reduction="average"), '"mean", "sum" or "none"'),
        (lambda: nn.cross_entropy(X, Y, np.ones(150)), "sample_weight"),
        (lambda: nn.cross_entropy(X, Y - 1, ignore_index=0), "holds -1"),
        (lambda: nn.cross_entropy(X, X, ignore_index=0), "argmax"),
        (lambda: nn.cross_entropy(X, Y, label_smoothing=2), "from 0 to 1"),
        (lambda: nn.LayerNorm(1)(X), "ends in"),
        (lambda: nn.GroupNorm(3, 4), "must divide"),
        (lambda: nn.BatchNorm1d(4)(S), "moveaxis"),
        (lambda: nn.BatchNorm2d(5)(S), "in 4 axes"),
        (lambda: nn.BatchNorm1d(4)(X[:1]), "eval"),
        (lambda: nn.Flatten()(Y), "start_dim"),
        (lambda: nn.attention(S, S, S[:, 1:]), "keys"),
        (lambda: nn.attention(S, S, S, np.tri(5)), "astype"),
        (lambda: nn.attention(S, S, S, np.ones((3, 5), bool)), "must broadcast"),
        (lambda: nn.MultiheadAttention(4, 3), "must divide"),
        (lambda: nn.MultiheadAttention(2, 1)(S), "steps, 2"),
        (lambda: nn.TransformerEncoderLayer(4, 2, batch_first=False), "swapaxes"),
        (lambda: nn.GRU(4, 2)(S, lengths=[1, 2, 6]), "from 0 to 5"),
    ],
)
def test_bad_input_names_the_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_gradcheck_leaves_the_running_statistics_alone():
    net = normalised()
    assert ag.gradcheck(lambda: nn.cross_entropy(net(X[::30]), Y[::30]), wrt=net)
    assert not net[1].running_mean.any() and not net[1].num_batches_tracked
