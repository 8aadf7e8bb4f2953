"""Dataclasses, slots and built-in bases either work, or are refused with a fix that does."""

import abc
import enum
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.saving import LoadError, Savable

X = np.random.default_rng(0).normal(size=(6, 3))


@dataclass
class Box:
    w: object


class Named(NamedTuple):
    w: object


@dataclass(slots=True)
class Slotted:
    w: object = None


class Colour(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Frozen(nn.Module):
    layer: nn.Linear

    def forward(self, x):
        return self.layer(x)


@pytest.mark.parametrize("base", [Slotted, Named, list, dict, tuple])
def test_a_module_whose_base_hides_its_parameters_is_refused(base):
    with pytest.raises(TypeError, match="parameters of Block would not be found"):
        type("Block", (nn.Module, base), {})


def test_a_module_with_slots_is_refused_unless_they_are_empty():
    class Block(nn.Module, abc.ABC, Generic[TypeVar("T")]):
        __slots__ = ()
        layer: nn.Linear

    assert len(dataclass(Block)(nn.Linear(3, 1)).parameters()) == 2
    with pytest.raises(TypeError, match="Remove __slots__"):
        type("Block", (nn.Module,), {"__slots__": ("layer",)})
    with pytest.raises(TypeError, match="slots=True"):
        dataclass(slots=True)(type("Block", (nn.Module,), {"__annotations__": {"layer": object}}))


def test_a_frozen_dataclass_trains_as_the_layer_in_it_does():
    net, alone = Frozen(nn.Linear(3, 1, rng=0)).eval(), nn.Linear(3, 1, rng=0)
    for module in (net, alone):
        ag.train(module, nn.mse, X, X[:, :1], epochs=3, random_state=0)
    assert_allclose(net.layer.weight.data, alone.weight.data)
    assert not net.training and net.train().training


@pytest.mark.parametrize("base", [Slotted, Named, list, dict, set, float, ValueError])
def test_save_refuses_what_is_not_all_in_its_attributes(base, tmp_path):
    thing = type("Thing", (base, Savable), {})(*[1.0] * (base in (Slotted, Named)))
    with pytest.raises(TypeError, match="Cannot save a, a Thing: its class has slots, or a built"):
        ag.save({"a": thing}, tmp_path / "file")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("thing", [Box(1), Named(1), Slotted(1), Colour.RED, bytearray()])
def test_savable_is_advised_only_where_it_works(thing, tmp_path):
    with pytest.raises(TypeError, match="Convert it") as error:
        ag.save(thing, tmp_path / "file")
    assert ("Savable" in str(error.value)) == isinstance(thing, Box)


def test_a_frozen_savable_loads_and_outlasts_a_load_that_fails(tmp_path):
    @dataclass(frozen=True)
    class Settings(Savable):
        size: int

    path, target = tmp_path / "file", Settings(1)
    ag.save([Settings(3), 0], path)
    assert ag.load(path) == [Settings(3), 0]
    with pytest.raises(LoadError, match="cannot go into"):
        ag.load(path, into=[target, nn.Linear(1, 1)])
    assert target.size == 1


@pytest.mark.parametrize("run", [lambda f: f, ag.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    "use",
    [
        lambda P, x: ag.grad(lambda p: np.sum(p.w**2) / 2)(P(x)).w,
        lambda P, x: ag.jvp(lambda p: p.w, P(x), P(x))[1],
        lambda P, x: ag.vjp(P, x)[0].w,
        lambda P, x: (
            ag.grad(lambda x: (np.sum(x), [P({"a": P(x)})]), has_aux=True)(x)[1][0].w["a"].w
        ),
        lambda P, x: ag.scan(lambda s, _: (s, None), P(x), length=4)[0].w,
        lambda P, x: ag.scan(lambda s, row: (s, P(row)), 0.0, x)[1].w,
        lambda P, x: ag.scan(lambda s, row: (s, row.w), 0.0, P(x))[1],
    ],
    ids=["grad", "jvp", "result", "aux", "state", "y", "xs"],
)
def test_a_dataclass_of_arrays_is_refused_and_a_named_tuple_works(use, run):
    with pytest.raises(TypeError, match=r"class Box\(typing.NamedTuple\)"):
        run(lambda x: use(Box, x))(X)
    result = run(lambda x: use(Named, x))(X)
    assert type(result) is np.ndarray
    assert_array_equal(result, X)


def test_a_dataclass_of_settings_reaches_the_function_as_it_is():
    box = Box(2.0)

    def f(x, given):
        assert given is box
        return given.w * x

    assert_array_equal(ag.vmap(ag.grad(f), in_axes=(0, None))(np.ones(3), box), [2, 2, 2])


def test_gradcheck_varies_the_tracked_tensors_and_modules_in_a_dataclass():
    w = ag.Tensor(X, requires_grad=True)
    box = Box([Slotted(w), Frozen(nn.Linear(3, 1, rng=0)), X])
    box.w.append(box)

    def f(given, k):
        assert given is box
        return k * np.sum(box.w[1](box.w[0].w * box.w[2]))

    assert len(ag.gradcheck(f, box, 2.0).rows) == 4
    assert len(ag.gradcheck(f, box, 2.0, expected=[f(box, 1.0).item()]).rows) == 1
    assert_array_equal(w.data, X)
    wrong = ag.primitive(lambda g, out, x: g)(lambda x: np.sin(x))
    with pytest.raises(ag.GradientError, match=r"p\.w"):
        ag.gradcheck(lambda p, k: k * np.sum(wrong(p.w)), Box(w), 2.0)
