"""Each layer and loss gives PyTorch's numbers, and composes with the rest of the engine."""

import importlib.util

import numpy as np
import pytest
from agreement import assert_agrees_with_numpy
from layer_cases import CASES, digest, made, noise, reference
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.core.tensor import values_of
from autograd_lite.core.trees import leaves

NATIVE = [False, True] if importlib.util.find_spec("llvmlite") else [False]
every_case = pytest.mark.parametrize("name", CASES)


def start(name, dtype=np.float64):
    case = CASES[name]
    arrays = [x.astype(dtype) for x in case.arrays()]
    return made(ag.nn, case).astype(dtype), arrays, dict(case.extra)


def total(outputs):
    return sum((y * noise(y.shape, 50).astype(y.dtype)).sum() for y in leaves(outputs))


def assert_all_close(ours, theirs, tolerance=1e-10):
    for x, y in zip(leaves(ours), leaves(theirs), strict=True):
        assert_allclose(values_of(x), values_of(y), tolerance, tolerance, equal_nan=False)


@every_case
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])
def test_values_and_gradients(name, dtype, tolerance):
    module, arrays, extra = start(name, dtype)
    inputs = [ag.Tensor(x, requires_grad=True) for x in arrays]
    found = leaves(module(*inputs, **extra))
    total(found).backward()
    found += [x.grad for x in (*inputs, *module.parameters())]
    if "Batch" in name:
        module(arrays[0] ** 2)
        found.append(module.eval()(arrays[0]))
    assert {x.dtype for x in found} == {np.dtype(dtype)}
    assert_allclose(digest(found), reference(name), tolerance, tolerance)


@every_case
@pytest.mark.parametrize("native", NATIVE)
def test_stays_compiled(name, native):
    def run(wrap):
        module, arrays, extra = start(name)
        inputs = [ag.Tensor(x, requires_grad=True) for x in arrays]
        optimizer = ag.optim.SGD([*inputs, *module.parameters()], 0.01)

        @wrap
        def step(extra):
            loss = total(module(*inputs, **extra))
            loss.backward()
            optimizer.step()
            return loss

        losses = []
        for turn in range(4):
            lengths = {key: np.roll(x, turn) for key, x in extra.items() if key == "lengths"}
            losses.append(step(extra | lengths).item())
            assert not getattr(step, "fallback", None)
        return losses, optimizer.params, module.eval()(*arrays, **extra)

    assert_all_close(run(lambda f: ag.compile(f, native=native)), run(lambda f: f))


@every_case
def test_two_orders_of_derivative(name):
    module, arrays, extra = start(name)
    own = {path: p.data.copy() for path, p in module.named_parameters().items()}

    def f(*given):
        twin = module.with_parameters(dict(zip(own, given[len(arrays) :], strict=True)))
        outputs = leaves(twin(*given[: len(arrays)], **extra))
        return outputs if isinstance(given[0], ag.Tensor) else list(map(values_of, outputs))

    assert ag.gradcheck(lambda *given: total(f(*given)), *arrays, *own.values())
    assert_agrees_with_numpy(f, *arrays, *own.values())


@every_case
def test_under_vmap(name):
    def run(vmap):
        module, (x, *others), extra = start(name)
        slopes = vmap(ag.grad(lambda x: total(module(x, *others, **extra))))
        return slopes(np.stack([x, x[::-1] / 2, -x])), module.eval()(x, *others, **extra)

    assert_all_close(run(ag.vmap), run(lambda f: lambda X: np.stack([f(x) for x in X])))


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].name.islower()])
def test_saves_and_loads(name, tmp_path):
    module, arrays, extra = start(name)
    module(*arrays, **extra)
    ag.save(module, tmp_path / "layer")
    case = CASES[name]
    loaded = ag.load(tmp_path / "layer", into=type(module)(*case.args, **case.settings))
    for training in (True, False):
        assert_all_close(*(m.train(training)(*arrays, **extra) for m in (module, loaded)), 0)
