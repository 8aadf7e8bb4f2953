import copy
import importlib.util
import pickle

import layer_cases
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite.optim import (
    SGD,
    Adam,
    AdamW,
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    LinearDecay,
    clip_grad_norm,
)

START = np.array([1.0, -2.0, 0.5])
OPTIMIZERS = [lambda p: SGD(p, 0.1), lambda p: SGD(p, 0.1, 0.9), lambda p: Adam(p, 0.1)]


def parameter(dtype=np.float64):
    return ag.Tensor(START.astype(dtype), requires_grad=True)


def descend(optimizer, steps):
    """On sum(w**4) / 4, whose gradient is w**3."""
    (w,) = optimizer.params
    for _ in range(steps):
        (np.sum(w**4) / 4).backward()
        optimizer.step()
    return w.data


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("rate", [lambda step: 0.05, lambda step: 0.1 / (1 + step)])
def test_sgd_follows_its_formula(momentum, rate):
    w, v = START, 0
    for step in range(8):
        v = momentum * v + w**3
        w = w - rate(step) * v
    assert_allclose(descend(SGD([parameter()], rate, momentum), 8), w, rtol=1e-13)


def test_adam_follows_the_published_algorithm():
    w, m, v = START, 0, 0
    for step in range(1, 21):
        m, v = 0.8 * m + 0.2 * w**3, 0.99 * v + 0.01 * w**6
        w = w - 0.1 * m / (1 - 0.8**step) / (np.sqrt(v / (1 - 0.99**step)) + 1e-3)
    assert_allclose(descend(Adam([parameter()], 0.1, (0.8, 0.99), 1e-3), 20), w, rtol=1e-11)


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        (CosineDecay(2, 10), [2, 1, 0, 0]),
        (CosineDecay(1, 30, warmup=10), [0, 0.5, 1, 0.5]),
        (LinearDecay(1, 10), [1, 0.5, 0, 0]),
        (LinearDecay(1, 10, final=0.2), [1, 0.6, 0.2, 0.2]),
        (ExponentialDecay(1, 0.5, 5), [1, 0.5, 0.25, 0.0625]),
        (InverseTimeDecay(1, 5), [1, 1 / 2, 1 / 3, 1 / 5]),
    ],
)
def test_decays(decay, rates):
    assert_allclose([decay(step) for step in (0, 5, 10, 20)], rates)
    assert pickle.loads(pickle.dumps(decay)) == decay


@pytest.mark.parametrize("make", OPTIMIZERS)
class TestEveryOptimizer:
    def test_float32_stays_float32(self, make):
        result = descend(make([parameter(np.float32)]), 3)
        assert result.dtype == np.float32
        assert_allclose(result, descend(make([parameter()]), 3), rtol=1e-4)

    def test_a_single_number_is_a_parameter(self, make):
        result = descend(make([ag.Tensor(1.0, requires_grad=True)]), 3)
        assert_allclose(result, descend(make([parameter()]), 3)[0], strict=True)

    def test_a_gradient_is_used_once(self, make):
        optimizer = make([parameter()])
        after = descend(optimizer, 1).copy()
        optimizer.step()
        assert_array_equal(optimizer.params[0].data, after)

    def test_a_parameter_with_no_gradient_stays(self, make):
        used, unused = parameter(), parameter()
        optimizer = make([used, unused, used])
        np.sum(used).backward()
        optimizer.step()
        assert_array_equal(unused.data, START)
        assert_allclose(used.data, START - 0.1)
        optimizer.zero_grad()
        assert used.grad is None

    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
    def test_a_copy_resumes(self, make, clone):
        optimizer = make([parameter()])
        descend(optimizer, 3)
        assert_array_equal(descend(clone(optimizer), 3), descend(optimizer, 3))


def test_micro_batches_add_up_and_the_rate_can_change():
    w = parameter()
    optimizer = SGD([w], 1.0)
    np.sum(w).backward()
    np.sum(2 * w).backward()
    optimizer.lr = 0.5
    optimizer.step()
    assert_allclose(w.data, START - 1.5)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: SGD([], 0.1), ValueError, "no parameters"),
        (lambda: SGD([START], 0.1), TypeError, "requires_grad"),
        (lambda: SGD([parameter() * 2], 0.1), TypeError, "computed"),
        (lambda: SGD([parameter()], -0.1), ValueError, "learning rate"),
        (lambda: SGD([parameter()], np.nan), ValueError, "learning rate"),
        (lambda: SGD([parameter()], 0.1, momentum=1), ValueError, "momentum"),
        (lambda: Adam([parameter()], 0.1, betas=(0.9, 1)), ValueError, "betas"),
    ],
)
def test_bad_settings_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


MODES = ["eager", False, True][: 2 + bool(importlib.util.find_spec("llvmlite"))]


def stepper(optimizer, mode, clip=None):
    def step():
        layer_cases.bowl(*optimizer.params).backward()
        norm = clip_grad_norm(optimizer.params, clip) if clip else 0
        optimizer.step()
        return norm

    return step if mode == "eager" else ag.compile(step, native=mode)


def pair(dtype=np.float64):
    starts = layer_cases.starts(np.dtype(dtype).kind == "c")
    return [ag.Tensor(x.astype(dtype), requires_grad=True) for x in starts]


@pytest.mark.parametrize("name", layer_cases.OPTIMIZERS)
@pytest.mark.parametrize(
    ("mode", "dtype"), [*((mode, "f8") for mode in MODES), ("eager", "f4"), ("eager", "c16")]
)
def test_20_steps_equal_pytorchs(name, mode, dtype):
    optimizer = layer_cases.optimizer_for(ag.optim, name, *pair(dtype))
    step = stepper(optimizer, mode, layer_cases.OPTIMIZERS[name][3])
    norm = sum(step() for _ in range(20))
    assert not getattr(step, "fallback", None)
    found = layer_cases.digest(f(p.data) for p in optimizer.params for f in (np.real, np.imag))
    wanted = layer_cases.reference(name + "-complex" * (dtype == "c16"))
    assert_allclose([*found, norm], wanted, *[1e-4 if dtype == "f4" else 1e-9] * 2)
    assert {x.dtype for parts in optimizer.state for x in parts if x.ndim} <= {np.dtype(dtype)}


def scheduled():
    a, b = pair()
    groups = [{"params": a, "lr": CosineDecay(0.1, 30, 5)}, {"params": [b], "weight_decay": 0.5}]
    return AdamW([*groups, {"params": [], "lr": lambda step: 1.0}], CosineDecay(0.01, 20))


@pytest.mark.parametrize("mode", MODES[1:])
def test_schedules_in_groups_stay_compiled_and_settings_can_change(mode):
    ours, theirs = scheduled(), scheduled()
    step, plain = stepper(ours, mode, 2.0), stepper(theirs, "eager", 2.0)
    for turn in range(40):
        if turn == 15:
            ours.groups[1]["weight_decay"] = theirs.groups[1]["weight_decay"] = 0.1
        assert_allclose(step(), plain(), rtol=1e-10)
        assert not step.fallback


def test_groups_save_and_go_on(tmp_path):
    first, second = scheduled(), scheduled()
    first.groups[1]["weight_decay"] = 0.25
    for _ in range(8):
        stepper(first, "eager")()
    ag.save([first, *first.params], tmp_path / "run")
    ag.load(tmp_path / "run", into=[second, *second.params])
    for optimizer in (first, second):
        stepper(optimizer, "eager")()
    for p, q in zip(first.params, second.params, strict=True):
        assert_array_equal(p.data, q.data)
    with pytest.raises(ValueError, match="same function"):
        ag.load(tmp_path / "run", into=[AdamW(pair()), None, None])


def test_clipping_survives_squares_that_overflow_and_leaves_small_gradients():
    w, unused = parameter(np.float32), parameter()
    (w * np.float32([3e30, 0, 4e30])).sum().backward()
    assert_allclose(clip_grad_norm([w, unused], 1), 5e30, rtol=1e-6)
    assert_allclose(clip_grad_norm(w, 2), 1, rtol=1e-6)
    assert_allclose(w.grad, np.float32([0.6, 0, 0.8]), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda w: SGD([{"params": w, "betas": (0, 0)}]), "any of .'lr', 'momentum'"),
        (lambda w: SGD([{"lr": 1}]), 'has "params"'),
        (lambda w: SGD([{"params": w}, {"params": [w]}]), "two groups"),
        (lambda w: SGD([{"params": w, "lr": -1}]), "not negative"),
        (lambda w: SGD([{"params": w, "momentum": 1}]), "below 1"),
        (lambda w: AdamW(w, weight_decay=-1), "at least 0"),
        (lambda w: ag.optim.RMSprop(w, alpha=1), "below 1"),
        (lambda w: CosineDecay(1, 5, warmup=6), "includes the warmup"),
        (lambda w: clip_grad_norm(w, 0), "above 0"),
    ],
)
def test_bad_settings_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(parameter())


def test_a_list_may_hold_modules_and_what_they_share_is_stepped_once():
    first, second = ag.nn.Linear(2, 2, rng=0), ag.nn.Linear(2, 2, rng=1)
    second.weight, scale = first.weight, ag.Tensor(2.0, requires_grad=True)
    wanted = [first.weight, first.bias, second.bias, scale]
    for params in ([first, second, scale], [{"params": (first, second)}, {"params": scale}]):
        assert list(map(id, ag.optim.SGD(params).params)) == list(map(id, wanted))
    for p in wanted:
        p.grad = np.ones(p.shape)
    assert ag.optim.clip_grad_norm([first, second, scale], 1) == 3
