"""The less usual ways to call NumPy: each gives NumPy's result and its slope, or is refused."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from agreement import assert_agrees_with_numpy
from numpy import linalg
from numpy.testing import assert_array_equal

import autograd_lite as ag
from autograd_lite.core.table import QUERIES

X = np.random.default_rng(0).uniform(0.2, 0.9, (3, 4))
MASK = np.arange(12).reshape(3, 4) % 3 > 0


def updated_at(ufunc, x, *operands):
    y = x * 1
    ufunc.at(y, ([0, 2, 0], [1, 1, 1]), *operands)
    return y


CALLS = """
np.sum(a=x, axis=1)
np.sum(x, 0, np.float64, None, True, 2.0, MASK)
np.sum(x, (), keepdims=True)
np.sum(x, 1, out=np.zeros_like(x[:, 0]))
np.mean(x, 1, None, np.zeros_like(x[:, 0]))
np.mean(x[0, 0], keepdims=True)
np.prod(x[0, 0], axis=0)
np.prod(x[:, :0], 1)
np.max(x, 1, None, True)
np.amin(x, where=MASK, initial=0.5)
np.var(x, ddof=1, axis=(1, 0))
np.std(x, 0, correction=1)
np.var(x[0, 0]) + np.var(x, axis=())
np.nanstd(np.where(MASK, x, np.nan), 1, None, None, 1, True)
np.nanmin(np.where(MASK & MASK[0], x, np.nan), 0)[1:3]
np.nanquantile(np.where(MASK, x, np.nan), [[0.2, 1], [0, 0.5]], axis=1)
np.nanmedian(np.where(MASK, x, np.nan), 0, keepdims=True)
np.quantile(x, 0.4, method="lower") + np.percentile(x, 35, method="midpoint")
np.median(x[0, 0]) + np.median(x, (0, 1))
np.cumsum(x[0, 0]) + np.cumprod(x[0, 0], 0)
np.cumprod(x[:0], 0), np.cumprod(x[:, :1], 1)
np.average(x, 0, [1, 2, 3], returned=True)
np.cov(x[:1], rowvar=False, ddof=0), np.cov(x, x[0]), np.corrcoef(x, rowvar=False)
np.add(x, [1, 2, 3, 4], dtype=np.float64)
np.multiply(2, x, np.zeros_like(x))
np.exp(x[0], out=np.ones_like(x), where=MASK)
np.add(x.astype(np.float64), X, order="F", casting="no", subok=True)
np.maximum(x, 0.5, out=(np.ones_like(x),), where=[True, False, True, True])
divmod(x, 0.3), divmod(2, x), 2 % x, 2**x, 2 // x, round(x[0, 0] * 0 + x.size)
np.float64(2) * x, np.int8(2) ** x, [1, 2, 3] @ x, x * True, x / np.uint8(3)
np.arange(4, dtype=np.uint8) ** x, np.logaddexp(x, np.arange(4)), np.hypot(3, x) ** 2
x ** [0, 1, 2, 3], np.arctan2([1, 2, 3, 4], x), np.power(x, -2), np.fmod(-x, 0.3)
np.subtract.reduce(x), np.divide.reduce(x, 1, keepdims=True), np.add.reduce(x, None)
np.logaddexp.reduce(x), np.logaddexp.reduce(x, None), np.hypot.reduce(x[:0], 0) + x[0]
np.logaddexp.reduce(x, 1, where=MASK, initial=0.1), np.fmax.reduce(x, (0, 1))
np.maximum.accumulate(x, 1), np.logaddexp.accumulate(x), np.add.accumulate(x, axis=-1)
np.add.reduceat(x, [0, 3, 1], 1), np.maximum.reduceat(x, [0, 2])
np.subtract.outer(x[0], x[1:]), np.multiply.outer([1, 2], x), np.greater.outer(x[0], x[1])
updated_at(np.multiply, x, x[1, :3]), updated_at(np.subtract, x, 2), updated_at(np.sin, x)
np.reshape(x, shape=(2, -1), copy=True), x.reshape([4, 3]), x.reshape(4, 3, order="F")
np.transpose(a=x, axes=[1, 0]), x.transpose((1, 0)), x.transpose(None), x[0].transpose(0)
np.squeeze(x[:1, :1]), np.expand_dims(x, [0, 2]), np.broadcast_to(x[0, 0], 2)
np.concatenate(x), np.stack(x, 1), np.vstack(x), np.hstack(x), np.column_stack(x)
np.concatenate([x[0], [x[1, 1], 2]]), np.append(x[0], [x[0, 0], 3]), np.append([], x)
np.concatenate((x, x), axis=1, dtype=float), np.concatenate([x], 0, np.zeros_like(x))
np.split(x, [1, 1, 9], 1), np.array_split(x, 5), np.hsplit(x[0], 2), np.split(x, np.array([-1]))
np.tile(x, ()), np.tile(x[0, 0], 3), np.tile(x, (0, 2)), np.repeat(x, 0), np.repeat(x, [2], 0)
np.roll(x, -1, (0, 1)), np.roll(x, [1, 2]), np.roll(x, np.uint8(1), 0), np.roll(x[0, 0], 1)
np.take(x, 3), np.take(x, [], 1), np.take(x, (0, 1), 0), np.take(x, [True, False]), x.take([1])
np.delete(x, 1, 0), np.delete(x, MASK[0], 1), np.insert(x, [0, 3], [[1], [2]], 0)
np.diag(x, 5), np.diag(x[0, :0], 2), np.trace(x, -1), np.diagonal(x, -1, 1, 0)
np.pad(x, [[1], [2]]), np.pad(x, (0, 1), "wrap"), np.pad(x[:0], 1), np.pad(x[0, 0], 1)
np.pad(x, 5, "reflect", reflect_type="odd"), np.pad(x[0], 1, "maximum", stat_length=2)
np.dot(x, 2), np.dot(a=[1, 2, 3], b=x), np.inner(x, [1, 2, 3, 4]), np.inner(2, x), np.kron(2, x)
np.tensordot(x, x, (0, 0)), np.tensordot(x, x, [[], []]), np.tensordot(x[:0], x[:0].T, 1)
np.dot(x[:, None], x.T[None]), np.outer(x[0, 0], [1, 2]), np.vecdot(x, x[0], keepdims=True)
np.cross(x[:, :3], [1, 2, 3]), np.cross(x, x[::-1], axis=0)
np.einsum("ij", x), np.einsum("ji", x), np.einsum("ii", x[:, :3]), np.einsum(",->", x[0, 0], 2)
np.einsum("i...,...->...", x, x[0]), np.einsum(x, [1, 0]), np.einsum("ij,j", x, [1, 2, 3, 4])
np.einsum("ij,kj,kl", x, x, x, optimize=["einsum_path", (0, 1), (0, 1)]), np.einsum("ij->j", x[:0])
np.where(x, x, 0), np.where(x > 0.5, 1, x[0]), np.where([1, 0, 1, 0], [1, 2, 3, 4], x)
np.clip(0.5, x[0], x[1]), np.clip(x, a_min=None, a_max=0.5), x.clip(0.5), x.clip(max=0.5)
np.clip(x, min=0.5), np.clip(x, max=x[0])
np.select([x > 0.7, x > 0.4], [x, 2]), np.select([MASK], [x[0]], x)
np.linspace(x[0], 1, 1), np.linspace(0, x[0, 0], 0), np.linspace(stop=x, start=0, num=2, axis=1)
np.gradient(x, 2), np.gradient(x, [0, 1, 3], axis=0), np.gradient(x, axis=(1, 0))
np.diff(x, axis=0, prepend=0), np.diff(x, 9), np.trapezoid(x, x), np.polyval(x, 2)
np.convolve(x[0, 0], [1, 2]), np.correlate([1, 2], x[0], "same"), np.interp(x, [0, 1, 1], [1, 2, 3])
np.sort(x, 0, "stable"), np.sort(x[:0]), np.partition(x, -1, None), np.nan_to_num(x * 1, False)
linalg.norm(x[0, 0]), linalg.norm(x, axis=(1,)), linalg.norm(x[:0], np.inf, 0)
linalg.norm(x, "nuc"), linalg.pinv(x, rtol=None)
linalg.norm(x=x, keepdims=True), linalg.norm(x[0], 0) * x, linalg.norm(x, 2, (-1, -2))
linalg.det(x[:1, :1]), linalg.det(x[:0, :0]), linalg.inv(x[:0, :0]), linalg.pinv(x[:0])
linalg.solve(a=x[:, :3], b=[1, 2, 3]), linalg.solve(np.eye(3, dtype=int), x)
linalg.eigh(x @ x.T).eigenvalues, linalg.svd(x).S, linalg.slogdet(x[:, :3]).logabsdet
linalg.lstsq(x.T, x[::-1].T ** 2, rcond=-1), linalg.lstsq(x, [1, 2, 3]), linalg.multi_dot([x, x[0]])
x.sum(0), x.mean(axis=1, keepdims=True), x.prod(1), x.std(ddof=1), x.var(0), x.max(0), x.min()
x.cumsum(), x.cumprod(0), x.trace(), x.diagonal(1), x.repeat(2, 0), x.squeeze(), x.dot(x.T)
x.T, x.mT, x.real, x.imag, x.conj(), x.flatten("F"), x.flat[::5], x.compress([0, 1], 0), list(x)
x.astype("f8", "F"), x.astype(int), x.argsort(), x.nonzero(), x.round(1), x[0].searchsorted(0.5)
x[x > 0.5], x[np.argmax(x, 0), range(4)], x[True], x[[]], x[..., None][0], x[np.ix_([0], [1, 1])]
x.strides, x.flags.c_contiguous, x.itemsize, 0.5 in x, np.size(x, 1), np.shape(x), len(x.flat)
""".strip().splitlines()


@pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="older ones lack or botch some of these"
)
@pytest.mark.parametrize("call", CALLS)
def test_call(call):
    def f(x):
        return eval(call, {**globals(), "x": x})

    assert_agrees_with_numpy(f, X)


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.cross(x[:, :2], x[0, :2]),
        lambda x: np.cross(x[:, :2], [1, 2, 3]),
        lambda x: np.sort(x, descending=True),
        lambda x: np.sort(x, None, stable=True, descending=False),
        lambda x: np.partition(x, 1, 0, descending=True),
        lambda x: np.take_along_axis(x, x.argsort(0, descending=True), 0),
        lambda x: np.top_k(x, 2, axis=0, sorted=False)[0],
        lambda x: np.minmax(x, 1, None, True),
    ],
)
def test_what_only_some_versions_of_numpy_have(f):
    try:
        f(X)
    except (AttributeError, TypeError, ValueError) as error:
        with pytest.raises(type(error)):
            f(ag.Tensor(X, requires_grad=True))
    else:
        assert_agrees_with_numpy(f, X)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.sum(x, dtype=np.float32),
        lambda x: np.mean(x, 0, np.float32),
        lambda x: np.std(x, dtype=np.float32),
        lambda x: np.cumsum(x, dtype=np.float32),
        lambda x: np.add(x, 1, dtype=np.float32),
        lambda x: np.stack([x, x], dtype=np.float32),
        lambda x: np.einsum("ij,ij", x, x, dtype=np.float32, casting="same_kind"),
        lambda x: np.sum(x * 9, dtype=int),
        lambda x: np.choose(MASK, [x.astype(np.float32), 2.0]),
        lambda x: np.modf(ag.Tensor([1, 2]) if isinstance(x, ag.Tensor) else [1, 2])[0],
    ],
)
def test_dtype_is_honoured(call):
    found, expected = call(ag.Tensor(X, requires_grad=True)), call(X)
    with ag.no_grad():
        np.testing.assert_allclose(np.asarray(found), expected, 1e-6, strict=True)


def test_pad_takes_tracked_values():
    def f(value):
        return np.sum(np.pad(ag.Tensor(X), 1, constant_values=value))

    assert ag.grad(f)(2.0) == 5 * 6 - X.size


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.pad(x, 1, lambda *args: None),
        lambda x: np.pad(x, 1, "edge", constant_values=1),
        lambda x: np.pad(x, -1),
        lambda x: np.add(x, 1, dtype=int),
        lambda x: np.sum(x + 1j, dtype=float),
        lambda x: np.sum(x, out=np.zeros_like(x)),
        lambda x: np.matmul(x, x.T, axes=[(1, 0)] * 3),
        lambda x: np.max(x, where=MASK),
        lambda x: np.sort(x, order="name"),
        lambda x: np.split(x, 2),
        lambda x: np.take(x, [0.5]),
        lambda x: np.einsum("...j->j", x),
        lambda x: np.tensordot(x, x.T),
        lambda x: np.quantile(x, x[0, 0], method="lower"),
        lambda x: np.quantile(x, 2),
        lambda x: linalg.qr(x, "raw"),
        lambda x: linalg.norm(x, 3),
        lambda x: linalg.cholesky(x),
        lambda x: x.view(np.int64),
        lambda x: x.T.reshape(-1, copy=False),
    ],
)
def test_what_is_not_supported_is_refused(call):
    with pytest.raises((TypeError, ValueError)):
        call(ag.Tensor(X, requires_grad=True))


@pytest.mark.parametrize(
    "function", sorted(QUERIES, key=lambda f: f.__name__), ids=lambda f: f.__name__
)
def test_a_query_returns_what_numpy_returns(function):
    square = X[:, :3] * 4 - 2
    for x, count in itertools.product((square, np.sort(square[0]), np.arange(3)), (1, 2)):
        others = [x * 0 + 1] * (count - 1) if function is not np.can_cast else [float]
        try:
            expected = function(x, *others)
        except (TypeError, ValueError):
            continue
        found = function(ag.Tensor(x, x.dtype.kind == "f"), *others)
        assert type(found) is type(expected)
        assert_array_equal(found, expected, strict=True)
        return
    pytest.fail("no sample fits this function")


def test_scipy_is_not_imported_until_it_is_used():
    code = "import sys, autograd_lite; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_scipy_function_with_no_rule_is_named():
    special = pytest.importorskip("scipy.special")
    with pytest.raises(NotImplementedError, match=r"scipy\.special\.ellipk"):
        special.ellipk(ag.Tensor(X, requires_grad=True))
