"""Item assignment, in-place operators and views: NumPy's result and its gradient, or an error."""

import operator
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite.core.mutation import indexing
from autograd_lite.core.tensor import values_of


@pytest.fixture(params=[1, 1024], ids=["drafts", "copies"])
def draft_size(request, monkeypatch):
    monkeypatch.setattr(indexing, "DRAFT_FROM_SIZE", request.param)


def random_index(rng, shape, basic):
    index = []
    for length in shape[: rng.randint(0, len(shape))]:
        choices = [slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2)]
        if length:
            choices.append(rng.randrange(-length, length))
        if length and not basic:
            choices += [[rng.randrange(length) for _ in range(2)], np.arange(length) == 0]
        index.append(rng.choice(choices))
    return (*index, *rng.choice([(), (...,), (None,)]))


# Views in NumPy, and next to them functions that only look as if they might be.
DERIVED = [
    lambda y, rng: y[random_index(rng, y.shape, basic=True)],
    lambda y, rng: y[random_index(rng, y.shape, basic=True)],
    lambda y, rng: y[random_index(rng, y.shape, basic=False)],
    lambda y, rng: y.T,
    lambda y, rng: y.real,
    lambda y, rng: y.view(),
    lambda y, rng: y.reshape(-1, order=rng.choice("CFA")),
    lambda y, rng: y.reshape(y.shape[::-1]),
    lambda y, rng: y.ravel(rng.choice("CFAK")),
    lambda y, rng: y.flatten(),
    lambda y, rng: y.copy(rng.choice("CFK")),
    lambda y, rng: y.astype(float, copy=False),
    lambda y, rng: np.flip(y, rng.choice([None, 0])),
    lambda y, rng: np.rot90(y, rng.randrange(4)),
    lambda y, rng: np.moveaxis(y, 0, -1),
    lambda y, rng: np.squeeze(y),
    lambda y, rng: np.expand_dims(y, -1),
    lambda y, rng: rng.choice([np.atleast_1d, np.atleast_2d, np.atleast_3d])(y),
    lambda y, rng: rng.choice(np.array_split(y, 2, -1)),
    lambda y, rng: np.diagonal(y),
    lambda y, rng: np.einsum(rng.choice(["ii->i", "ij->ji", "...", "ij->i"]), y),
    lambda y, rng: np.broadcast_to(y, (1, *y.shape)),
    lambda y, rng: sliding_window_view(y, 2, 0),
    lambda y, rng: np.diff(y, 0),
    lambda y, rng: np.tile(y, 1),
    lambda y, rng: np.take(y, [0, 1], -1),
    lambda y, rng: np.repeat(y, 1, -1),
    lambda y, rng: np.pad(y, 0),
    lambda y, rng: np.roll(y, 0),
    lambda y, rng: np.tensordot(y, 1.0, 0),
    lambda y, rng: np.zeros_like(y),
    lambda y, rng: np.sin(y),
]


def random_write(y, value, rng):
    index = random_index(rng, y.shape, basic=rng.random() < 0.6)
    kind = rng.randrange(9)
    if kind < 2:
        y[index] = value
    elif kind == 2:
        y[index] += value
    elif kind == 3:
        y[index] = np.flip(y[index])
    elif kind == 4:
        y *= value
    elif kind == 5:
        np.multiply(y, value, out=y, where=np.arange(y.size).reshape(y.shape) % 2 == 0)
    elif kind == 6:
        y.flat[::2] = value
    elif kind == 7:
        y -= y.T if y.shape == y.T.shape else 1
    elif y.size:
        y[...] = y  # np.add.at itself would write to a read-only array
        np.add.at(y, (0,) * y.ndim, value)


def run_program(x, seed, outcomes):
    """Random views, writes and reads. The first run notes which steps raise; later runs agree."""
    arrays, total = [x * 1, np.zeros_like(x)], 0
    for step in range(14):
        rng = random.Random(f"{seed} {step}")
        y, other, kind = rng.choice(arrays[-4:] + arrays), rng.choice(arrays), rng.random()
        value = rng.choice([lambda: 0.5, lambda: np.cos(np.sum(other)), lambda: x[0, 1]])  # noqa: B023
        try:
            if kind < 0.45:
                made = rng.choice(DERIVED)(y, rng)
                arrays += [made] * isinstance(values_of_without_settling(made), np.ndarray)
            elif kind < 0.85:
                random_write(y, value(), rng)
            else:
                total = total + np.sum(y[random_index(rng, y.shape, basic=False)] ** 2)
            failed = False
        except (ValueError, IndexError) as error:
            if "no order in memory" in str(error):
                pytest.skip("refused")
            failed = True
        assert outcomes.setdefault(step, failed) == failed, f"step {step} of program {seed}"
    for number, y in enumerate(arrays):
        total = total + np.sum(np.cos(number + np.arange(y.size)).reshape(y.shape) * y)
    return total, arrays


def values_of_without_settling(x):
    return x._value if isinstance(x, ag.Tensor) else x


def check_program(seed):
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 3))
    outcomes = {}
    expected, arrays = run_program(x, seed, outcomes)
    tensor = ag.Tensor(x, requires_grad=True)
    total, tensors = run_program(tensor, seed, outcomes)
    for found, array in zip(tensors, arrays, strict=True):
        assert_allclose(values_of(found), array, atol=1e-12, strict=True)
    total.backward()

    def f(x):
        return run_program(x, seed, outcomes)[0]

    ahead, behind = f(x + 1e-4 * v), f(x - 1e-4 * v)
    assert np.sum(tensor.grad * v) == pytest.approx((ahead - behind) / 2e-4, 1e-4, 1e-5)
    curvature = (ahead - 2 * expected + behind) / 1e-8
    assert np.sum(ag.hvp(f, x, v) * v) == pytest.approx(curvature, 1e-3, 1e-4)


@pytest.mark.usefixtures("draft_size")
@pytest.mark.parametrize("first", [0, 10, 20, 70, 640, 890])
def test_random_programs_agree_with_numpy(first):
    for seed in range(first, first + 10):
        check_program(seed)


@pytest.mark.usefixtures("draft_size")
def test_filling_zeros_like_in_a_loop():
    def f(x):
        y = np.zeros_like(x)
        y[0] = x[0]
        for row in range(1, len(x)):
            y[row] = y[row - 1] * x[row]
        return np.sum(y)

    x = np.random.default_rng(0).normal(size=(5, 2))
    for derivative in (ag.grad, ag.hessian):
        assert_allclose(derivative(f)(x), derivative(lambda x: np.sum(np.cumprod(x, 0)))(x))


IN_PLACE = ["iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"]


@pytest.mark.parametrize("name", IN_PLACE)
def test_an_in_place_operator_is_its_plain_one_and_shows_in_aliases(name):
    def in_place(x):
        y = x + 1
        alias, row = y, y[0]
        getattr(operator, name)(y, x.T)
        return np.sum(alias) + np.sum(row)

    def plain(x):
        y = getattr(operator, name[1:])(x + 1, x.T)
        return np.sum(y) + np.sum(y[0])

    x = np.array([[0.3, 0.7], [1.1, 0.6]])
    for found, expected in zip(*(ag.value_and_grad(f)(x) for f in (in_place, plain)), strict=True):
        assert_allclose(found, expected)


def test_a_list_of_tensors_can_be_assigned():
    def f(x):
        y = np.zeros_like(x, shape=(2, 2))
        y[:] = [[x[0], 1.0], [x[0] * x[1], x[1]]]
        return np.sum(y)

    assert_array_equal(ag.grad(f)(np.array([2.0, 3.0])), [4, 3])


def test_methods_that_work_in_place():
    x = ag.Tensor([3.0, 1.0, 2.0], requires_grad=True)
    y, z = x * 1, x * 1
    y.sort()
    z.fill(x[0])
    assert_array_equal(y.data, [1, 2, 3])
    (y @ [1, 10, 100] + z.sum()).backward()
    assert_array_equal(x.grad, [103, 1, 10])


@pytest.mark.parametrize(
    "write",
    [
        lambda plain, t: np.copyto(plain, t),
        lambda plain, t: np.put(plain, [0], t[0]),
        lambda plain, t: np.add.at(plain, [0], t[0]),
        lambda plain, t: np.maximum.at(plain, [0], t[0]),
        lambda plain, t: np.cumsum(t, 0, None, plain),
        lambda plain, t: np.clip(t, 0, 1, plain),
        lambda plain, t: np.exp(t, plain),
    ],
)
def test_a_plain_array_refuses_tracked_values_and_takes_constant_ones(write):
    plain, expected = np.zeros(2), np.zeros(2)
    with pytest.raises(TypeError, match="zeros_like"):
        write(plain, ag.Tensor([1.0, 2.0], requires_grad=True))
    assert not plain.any()
    write(plain, ag.Tensor([1.0, 2.0]))
    write(expected, np.array([1.0, 2.0]))
    assert_array_equal(plain, expected)


def test_a_query_cannot_write_into_a_tensors_past():
    x = ag.Tensor([0.4, 1.6], requires_grad=True)
    with pytest.raises(ValueError, match="read-only"):
        np.round(x, 0, x)
    assert_array_equal(x.data, [0.4, 1.6])


@pytest.mark.parametrize("kind", [np.array, ag.Tensor])
def test_the_bound_of_a_slice_may_change_before_backward(kind):
    w, start = ag.Tensor(np.ones((2, 3)), requires_grad=True), kind(0)
    total = np.sum(w[start:1]) + np.sum(w[:, start : start + 1])
    start += 1
    total.backward()
    assert w.grad.tolist() == [[2, 1, 1], [1, 0, 0]]
