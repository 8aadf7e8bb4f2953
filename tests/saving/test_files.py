import json
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.saving import LoadError, container

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(20, 3)), rng.normal(size=(20, 1))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.safetensors"


def network(seed, width=4):
    return nn.Sequential(
        nn.Linear(3, width, seed), nn.Dropout(0.3, seed), nn.Linear(width, 1, seed)
    )


def values(net):
    return np.concatenate([p.data.ravel() for p in net.parameters()])


@pytest.mark.parametrize(
    "array",
    [
        X.T,
        X[::-2, 1:],
        np.broadcast_to(X[0], (2, 3)),
        X.astype(">f4"),
        np.array(2.5),
        np.zeros((0, 3), np.float16),
        X > 0,
        np.array([[np.nan, -0.0], [np.inf, 5e-324]]),
        np.array([["a", "β\n"], ["", '"']]).T,
        np.array([1, "a", None], object),
    ],
    ids=range(10),
)
def test_arrays_of_any_layout_come_back(array, path):
    ag.save(array, path)
    loaded = ag.load(path)
    assert_array_equal(loaded, array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert loaded.flags.writeable


def test_plain_values_keep_their_types(path):
    plain = {
        1: (None, True, 2**80, -0.0, float("inf"), "\ud800"),
        "1": [np.float32(0.1), np.str_("a"), b"\xff", range(1, 9, 2), {3}],
        ("a", 2): {"type": "float", "__metadata__": np.float32, "dtype": np.dtype("i2")},
        "functions": [np.tanh, nn.relu, optim.InverseTimeDecay(0.1, 5)],
    }
    ag.save(plain, path)
    assert repr(ag.load(path)) == repr(plain)


def test_tensors_and_generators(path):
    w = ag.Tensor(X.T, requires_grad=True, name="w")
    generators = [np.random.Generator(np.random.Philox(1)), np.random.RandomState(2)]
    ag.save([w, w, generators], path)
    first, second, loaded = ag.load(path)
    assert first is second and first.requires_grad and first.name == "w"
    assert [g.normal() for g in loaded] == [g.normal() for g in generators]
    target = ag.Tensor(np.zeros((3, 20)), requires_grad=True)
    ag.load(path, into=[target, target, None])
    assert_array_equal(target.data, X.T)


def test_weights_go_into_a_module_and_reach_its_compiled_code(path):
    class Tied(nn.Module):
        def __init__(self, seed):
            rng = np.random.default_rng(seed)
            self.w = ag.Tensor(rng.normal(size=(2, 3)).T, requires_grad=True)
            self.parts = {"same": self.w, "fixed": (rng.normal(size=2), ag.Tensor(rng.normal()))}

        def forward(self, x):
            return ((x @ self.w + self.parts["fixed"][0]) * self.parts["fixed"][1]).detach()

    saved, target = Tied(0), Tied(1)
    compiled, w = ag.compile(target), target.w
    compiled(X), compiled(X), np.sum(w).backward()
    ag.save(saved, path)
    assert ag.load(path, into=target) is target
    assert target.w is w is target.parts["same"] and w.grad is None
    assert_array_equal(compiled(X).data, saved(X).data)
    with pytest.raises(LoadError, match="into=module"):
        ag.load(path)


def test_a_module_keeps_its_precision(path):
    ag.save(network(0), path)
    assert_array_equal(
        values(ag.load(path, into=network(1).astype(np.float32))),
        values(network(0)).astype(np.float32),
        strict=True,
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda p: optim.Adam(p, optim.LinearDecay(0.1, 30), betas=(0.8, 0.9)),
        lambda p: optim.SGD(p, optim.ExponentialDecay(0.05, 0.9), momentum=0.7),
        lambda p: optim.SGD(p, 0.05),
    ],
)
@pytest.mark.parametrize("together", [True, False])
def test_training_resumes_where_it_stopped(make, together, tmp_path):
    def train(net, optimizer):
        ag.train(net, nn.mse, X, Y, optimizer=optimizer, epochs=2, batch_size=8, random_state=0)

    net, later = network(0), network(1)
    optimizer = make(net.parameters())
    resumed = type(optimizer)(later.parameters(), 1.0)
    train(net, optimizer)
    if together:
        ag.save({"net": net, "optimizer": optimizer, "epoch": 2}, tmp_path / "run")
        assert ag.load(tmp_path / "run", into={"net": later, "optimizer": resumed})["epoch"] == 2
    else:
        for saved, target in ((net, later), (optimizer, resumed)):
            ag.save(saved, tmp_path / "part")
            ag.load(tmp_path / "part", into=target)
    train(net, optimizer), train(later, resumed)
    assert_array_equal(values(later), values(net))


def test_a_rate_function_of_ones_own_must_be_given_again(path):
    params = network(0).parameters()
    optimizer = optim.SGD(params, lambda step: 1 / (1 + step))
    optimizer.steps = 3
    ag.save(optimizer, path)
    assert ag.load(path, into=optim.SGD(params, lambda step: 1 / (1 + step))).rate() == 0.25
    with pytest.raises(LoadError, match="same function"):
        ag.load(path, into=optim.SGD(params, 0.1))


def test_what_does_not_match_changes_nothing(path):
    net = network(0, width=3)
    ag.save({"net": net, "optimizer": optim.Adam(net.parameters()[:2])}, path)
    wider, fitting, deeper = (
        network(1),
        network(1, 3),
        nn.Sequential(*network(1, 3), nn.Linear(1, 1)),
    )
    square = nn.Sequential(nn.Linear(3, 3), nn.relu, nn.Linear(3, 1, bias=False))
    for into, message in [
        ({"net": wider}, r"layers.0.weight is float64 of shape \(3, 3\) in the file"),
        ({"net": deeper}, "lacks layers.3.weight, layers.3.bias"),
        ({"net": square}, "adds layers.2.bias"),
        ({"net": fitting, "optimizer": optim.Adam(fitting.parameters())}, "same parameters"),
        ({"net": fitting, "optimizer": optim.SGD(fitting.parameters(), 1)}, "Adam.*into a SGD"),
        ({"net": fitting, "other": wider}, r"not \['other'\]"),
    ]:
        before = values(into["net"])
        with pytest.raises(LoadError, match=message):
            ag.load(path, into=into)
        assert_array_equal(values(into["net"]), before)
    assert_array_equal(values(ag.load(path, into={"net": fitting})["net"]), values(net))


def test_parameters_of_one_shape_in_another_order_are_noticed(path):
    net = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    ag.save([net, optim.Adam(net.parameters())], path)
    with pytest.raises(LoadError, match="same order"):
        ag.load(path, into=[net, optim.Adam(net.parameters()[::-1])])


def test_every_cut_and_every_flipped_byte_is_noticed(path):
    ag.save(nn.Linear(2, 1, 0), path)
    data, target = path.read_bytes(), nn.Linear(2, 1, 1)
    before = values(target)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(LoadError, match=r"damaged|newer"):
                ag.load(path, into=target)
    assert_array_equal(values(target), before)


def test_foreign_and_newer_files(path):
    with pytest.raises(FileNotFoundError):
        ag.load(path)
    path.write_bytes(pickle.dumps(X))
    with pytest.raises(LoadError, match=r"not written by ag\.save"):
        ag.load(path)
    save_file({"weight": X}, path)
    with pytest.raises(LoadError, match="did not write it"):
        ag.load(path)
    ag.save(X, path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    save_file(load_file(path), path, metadata | {"format_version": "2"})
    with pytest.raises(LoadError, match=r"version 2.*Upgrade"):
        ag.load(path)


@pytest.mark.parametrize(
    "contents",
    [
        {"type": "function", "name": "builtins.print"},
        {"type": "record", "class": "Path", "fields": {}},
        {"type": "model", "id": 0, "class": "pathlib:Path", "settings": {}, "fitted": {}},
        {"type": "module", "id": 0, "class": "json:JSONDecoder", "attributes": {}},
        {"type": "unheard of"},
    ],
    ids=json.dumps,
)
def test_a_file_can_name_only_what_is_listed(contents, path):
    container.write_file(path, contents, {})
    with pytest.raises(LoadError):
        ag.load(path)


def test_a_save_that_fails_leaves_the_old_file_whole(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    ag.save(X, path)
    with pytest.raises(TypeError, match=r"Cannot save notes\.0, a object"):
        ag.save({"notes": [object()]}, path)
    with pytest.raises(TypeError, match="object comes first"):
        ag.save(path, X)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ag.save(Y, path)
    assert_array_equal(ag.load(path), X)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    ag.save(X, path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    ag.save(Y, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert_array_equal(ag.load(path), Y)
    with pytest.raises(OSError, match="not a plain file"):
        ag.save(X, path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        ag.save(X, path.parent / "missing" / "file")


def test_a_file_with_no_arrays_opens(tmp_path):
    ag.save({"epoch": 3}, tmp_path / "plain")
    assert ag.load(tmp_path / "plain") == {"epoch": 3}
