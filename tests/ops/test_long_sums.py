"""Long sums keep their digits in every tier. Equal terms drift most, so these tests use those."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from samples import SAMPLES

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.core import sweep
from autograd_lite.core.careful import products, scatters, sums
from autograd_lite.core.tensor import values_of
from autograd_lite.core.trees import leaves

N = 300_007
TOLERANCES = {np.float16: 2e-3, np.float32: 6e-6, np.float64: 1e-13}
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def in_every_tier(f, *args):
    yield f(*args)
    for native in (False, True):
        compiled = ag.compile(f, native=native)
        compiled(*args)
        yield compiled(*args)
        assert compiled.fallback is None


def add_at(x):
    total = np.zeros_like(x, shape=(2, 3))
    np.add.at(total, np.zeros(N, int), x)
    return total[0]


# Each of these sums `x`, of (N, 3), down its columns.
COLUMN_SUMS = {
    "sum": lambda x, ones: np.sum(x, 0),
    "transposed": lambda x, ones: np.sum(x.T, -1, keepdims=True),
    "two axes": lambda x, ones: np.sum(x[:, :, None] * ones[:2], (0, 2)) / 2,
    "slice": lambda x, ones: np.sum(x[:, :2]) / 2,
    "broadcast": lambda x, ones: np.sum(np.broadcast_to(x[:, 0].copy(), (3, N)), 1),
    "windows": lambda x, ones: np.sum(sliding_window_view(x.ravel()[: N + 2], N), 1),
    "masked": lambda x, ones: np.sum(x, 0, where=ones[:, None] > 0),
    "nansum": lambda x, ones: np.nansum(x, 0),
    "cumsum": lambda x, ones: np.cumsum(x, 0)[-1],
    "dot": lambda x, ones: x[:, 0] @ ones,
    "vector by matrix": lambda x, ones: ones @ x,
    "matrices": lambda x, ones: x.T @ np.stack([ones] * 5, 1),
    "broadcast factor": lambda x, ones: x.T @ np.broadcast_to(ones[0], (N, 2)),
    "einsum": lambda x, ones: np.einsum("ij->j", x),
    "einsum of two": lambda x, ones: np.einsum("ij,i->j", x, ones),
    "einsum of three": lambda x, ones: np.einsum("ij,i,i->j", x, ones, ones, optimize=True),
    "convolve": lambda x, ones: np.convolve(x[:, 0], ones, "valid"),
    "add.at": lambda x, ones: add_at(x),
}


@every_dtype
@pytest.mark.parametrize("name", COLUMN_SUMS)
def test_values(name, dtype):
    x = np.full((N, 3), 0.1, dtype)
    for found in in_every_tier(COLUMN_SUMS[name], ag.Tensor(x), ag.Tensor(np.ones(N, dtype))):
        assert found.dtype == dtype
        assert_allclose(found.data.astype(float), N * float(x[0, 0]), TOLERANCES[dtype])


# Each of these uses every element of `b`, of (3,), N times.
USES = {
    "broadcast": lambda b, ones: b + ones[:, None],
    "inner axes": lambda b, ones: b[:, None] + ones[:, None, None],
    "outer": lambda b, ones: np.outer(b, ones),
    "linspace": lambda b, ones: np.linspace(b, b[::-1], N),
    "tile": lambda b, ones: np.tile(b, N),
    "gather": lambda b, ones: b[np.arange(3 * N) % 3 - 3],
    "rows of a table": lambda b, ones: np.stack([b, b])[(ones < 0).astype(int)],
    "a large table": lambda b, ones: np.pad(b, (0, 4 * N))[np.arange(3 * N) % 3],
    "a wide table": lambda b, ones: np.pad(b, (0, 5000))[np.arange(3 * N) % 3],
    "linear": lambda b, ones: nn.linear(ones[:, None], b[None], b) / 2,
    "filters": lambda b, ones: nn.conv2d(ones.reshape(1, 1, N, 1), b.reshape(3, 1, 1, 1)),
    "einsum": lambda b, ones: np.einsum("i,j->ij", ones, b),
    "astype": lambda b, ones: (b + ones[:, None]).astype(float),
}


@every_dtype
@pytest.mark.parametrize("name", USES)
def test_gradients(name, dtype):
    f = ag.grad(lambda b, ones: np.mean(USES[name](b, ones)))
    for found in in_every_tier(f, np.ones(3, dtype), np.ones(N, dtype)):
        assert found.dtype == dtype
        assert_allclose(found.astype(float), 1 / 3, TOLERANCES[dtype])


@every_dtype
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.mean(x, 0), 1.5),
        (lambda x: np.nanmean(x, 0), 1.5),
        (lambda x: np.average(x, 0, np.ones(N + 1, x.dtype)), 1.5),
        (lambda x: np.var(x, 0), 2.25),
        (lambda x: np.nanstd(x, 0), 1.5),
        (lambda x: np.linalg.norm(x, axis=0), (4.5 * (N + 1)) ** 0.5),
        (lambda x: np.linalg.norm(x, 3, 0), (13.5 * (N + 1)) ** (1 / 3)),
        (lambda x: nn.logsumexp(x, 0), np.log((1 + np.exp(3)) * (N + 1) / 2)),
        (lambda x: nn.log_softmax(x, 0)[0], -np.log((1 + np.exp(3)) * (N + 1) / 2)),
        (lambda x: nn.cross_entropy(x, np.arange(N + 1) % 2), np.log(2)),
        (lambda x: nn.cross_entropy(x.T, np.ones(2, int)), np.log((1 + np.exp(-3)) * (N + 1) / 2)),
        (lambda x: nn.binary_cross_entropy(x, x < 0), np.logaddexp(0, [0, 3]).mean()),
        (lambda x: nn.mse(x * 100, x * 0), 45_000),
    ],
)
def test_means_spreads_and_losses(f, expected, dtype):
    x = np.tile(np.array([[0, 0], [3, 3]], dtype), ((N + 1) // 2, 1))
    for found in in_every_tier(f, ag.Tensor(x)):
        assert found.dtype == dtype
        assert_allclose(found.data.astype(float), expected, TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("use", [lambda w: w, lambda w: w[0], lambda w: w[[0, 0]] / 2])
def test_a_tensor_that_is_used_thousands_of_times(use, dtype):
    f = ag.grad(lambda w: np.mean(np.stack([use(w) for _ in range(5001)], -1), -1).sum())
    assert_allclose(f(np.ones(1, dtype)), 1, TOLERANCES[dtype])


def test_the_gradient_of_an_image_under_a_long_filter():
    w = np.full((1, 1, 1, 3000), 0.1, np.float32)
    f = ag.grad(lambda x: np.sum(nn.conv2d(x, w)))
    for found in in_every_tier(f, np.ones((1, 1, 1, 6000), np.float32)):
        assert_allclose(found.max(), 300, 1e-6)


def test_the_slope_of_a_float16_maximum_with_many_ties():
    found = ag.grad(lambda b: np.max(b + np.zeros((N, 2), np.float16), 0).sum())
    assert_allclose(found(np.ones(2, np.float16)), 1, 1e-3)


def test_a_quantile_of_many_elements_lies_where_a_tracked_q_says():
    x, q = np.arange(N, dtype=np.float32) - N // 3, np.float32(1 / 3)
    found = np.quantile(x, ag.Tensor(q, requires_grad=True))
    assert_allclose(found.item(), float(q) * (N - 1) - N // 3, 1e-6)


@every_dtype
def test_infinities_survive_a_long_scatter(dtype):
    weights = np.ones((3000, 3), dtype)
    weights[7] = np.inf, np.nan, 1
    f = ag.grad(lambda table, rows: np.sum(table[rows] * np.concatenate([weights, weights])))
    for found in in_every_tier(f, np.ones((2, 3), dtype), np.zeros(6000, int)):
        assert_array_equal(found, [[np.inf, np.nan, 6000], [0, 0, 0]])


def test_a_running_sum_of_positive_terms_never_falls():
    x = np.random.default_rng(0).random(N) ** 200
    assert np.diff(np.cumsum(ag.Tensor(x)).data).min() >= 0


@pytest.mark.parametrize("order", [None, 3, -2])
@pytest.mark.parametrize(
    ("dtype", "size"), [("f", 1e20), ("f", 1e-30), ("d", 1e200), ("d", 1e-200)]
)
def test_a_norm_whose_powers_overflow_or_vanish(order, dtype, size):
    f = ag.value_and_grad(lambda x: np.linalg.norm(x, order, 1) @ np.eye(3, dtype=dtype)[0])
    x = np.array([[3.0, 4], [0, 0], [1, 1]])
    value, slopes = f(x)
    x[0] *= size
    for found in in_every_tier(f, x.astype(dtype)):
        assert_allclose(found[0], value * size, 1e-6)
        assert_allclose(found[1], slopes, 1e-6)


def test_a_spread_whose_squares_overflow():
    value, slopes = ag.value_and_grad(np.std)(np.array([-3e20, 3e20], np.float32))
    assert_allclose([value, *slopes], [3e20, -0.5, 0.5], 1e-6)


@np.errstate(all="ignore")
@pytest.mark.parametrize("f", [np.linalg.norm, lambda x: np.hypot(*x)])
def test_a_length_past_the_largest_number_has_no_false_slope(f):
    assert np.isnan(ag.grad(f)(np.full(2, 3e38, np.float32))).all()


@pytest.mark.parametrize(("f", "x"), [(np.tanh, 20), (nn.sigmoid, 40)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_slopes_in_the_tails_keep_to_the_stated_bound(f, x, dtype):
    x = np.linspace(-x, x, 4001, dtype=dtype)
    exact = x.astype(np.longdouble)
    exact = np.cosh(exact) ** -2 if f is np.tanh else np.cosh(exact / 2) ** -2 / 4
    for found in in_every_tier(ag.grad(lambda x: np.sum(f(x))), x):
        assert np.abs(found - exact).max() <= 4 * np.finfo(dtype).eps


def test_the_blocked_forms_agree_with_the_plain_ones_on_every_sample(monkeypatch):
    def results(sample):
        f, arrays = sample.prepare()
        loss = lambda arrays: np.sum(np.sin(f(*arrays)))  # noqa: E731
        return leaves([ag.value_and_grad(loss)(arrays), ag.hvp(loss, arrays, arrays)])

    plain = list(map(results, SAMPLES))
    monkeypatch.setitem(sums._LONGEST_RUNS, "d", 1)
    monkeypatch.setattr(sums, "BLOCK", 2)
    monkeypatch.setattr(sums, "LONGEST_SINGLE_RUN", 1)
    monkeypatch.setattr(sweep, "LONGEST_SINGLE_RUN", 1)
    for name, value in {"LONG": 1, "SCATTER_BLOCK": 3, "LANES": 1, "PRODUCT_BLOCK": 2}.items():
        monkeypatch.setattr(scatters if name == "SCATTER_BLOCK" else products, name, value)
    for sample, expected in zip(SAMPLES, plain, strict=True):
        for ours, theirs in zip(results(sample), expected, strict=True):
            assert_allclose(values_of(ours), theirs, 1e-9, 1e-10, err_msg=str(sample), strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, rows: np.sum(x, (0, 2)),
        lambda x, rows: np.sum(x[::-1].T, (1, 2), keepdims=True),
        lambda x, rows: np.cumsum(x.T, -1),
        lambda x, rows: x.transpose(1, 2, 0) @ x[:, 0, :2],
        lambda x, rows: x[:, 0, 0] @ x.transpose(2, 0, 1),
        lambda x, rows: np.einsum("ijk,ijl->ljk", x, x),
        lambda x, rows: np.einsum("ijj,ik,l->kl", x[:, :, :3], x[:1, 0], x[0, 0]),
        lambda x, rows: np.einsum("ijk,ijk->kj", x, x[:, :1]),
        lambda x, rows: np.convolve(x[:5000, 0, 0], x[:, 1, 1]),
        lambda x, rows: np.correlate(x[:, 1, 1], x[:5001, 0, 0]),
        lambda x, rows: x[0][:, rows],
        lambda x, rows: x[rows, :, rows[::-1]],
        lambda x, rows: x[:3][rows[:, None], [0, -1], 1],
    ],
)
def test_long_sums_of_unequal_terms_in_awkward_layouts(f):
    rng = np.random.default_rng(0)
    x, rows = rng.random((9001, 3, 5)), rng.integers(-1, 2, 30_000)
    both = ag.value_and_grad(lambda x, rows: np.sum(f(x, rows) * weights.astype(x.dtype)))
    weights = rng.random(f(x, rows).shape)
    value, slopes = both(x, rows)
    assert_allclose(f(ag.Tensor(x), rows).data, f(x, rows), 1e-12, strict=True)
    direction = rng.random(x.shape)  # `f` is at most cubic
    ahead, behind = (np.sum(f(x + h * direction, rows) * weights) for h in (1e-4, -1e-4))
    assert_allclose(np.sum(slopes * direction), (ahead - behind) / 2e-4, 1e-7)
    for found in in_every_tier(both, x.astype(np.float32), rows):
        assert_allclose(found[0], value, 3e-6)
        assert_allclose(found[1], slopes, 3e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_float16_micro_batches_add_up_in_float32(wrap):
    w = ag.Tensor(np.zeros(2, np.float16), requires_grad=True)
    accumulate = wrap(lambda: np.sum(w).backward())
    for _ in range(3000):
        accumulate()
    np.testing.assert_array_equal(w.grad, np.full(2, 3000, np.float16), strict=True)
