"""autograd_lite.numpy: NumPy, but for lists with tensors in them and buffers that take them."""

import importlib
import io
import math
import operator
import pickle
import subprocess
import sys

import numpy
import pytest

import autograd_lite as ag
import autograd_lite.numpy as np

X = numpy.array([0.3, 0.7, 1.1])


def filled(make):
    def f(x):
        z = make()
        z[0] = x[0] * x[1]
        z[1:] += np.sin(x[2])
        return z

    return f


def stencil(x):
    u = np.empty((4, 3))
    u[0] = x
    for t in range(3):
        u[t + 1, 1:] = u[t, 1:] + x[0] * np.diff(u[t]) ** 2
        u[t + 1, 0] = 1.0
    return u


def large(x):
    u = np.zeros((40, 40))
    for k in range(5):
        u[k, :3] = x * (1 + u[k - 1, 0])
    return u[:5, :3]


def scattered(x):
    z = np.zeros(2)
    np.add.at(z, [0, 1, 0], x)
    return np.multiply(z, x[:2], out=np.empty(2))


def diagonal(x):
    m = np.ones((3, 3))
    np.fill_diagonal(m, x)
    m[0, 1:] = [x[0], 2.0]
    return np.linalg.solve(m + 3 * np.eye(3), x)


def scanned(x):
    def step(state, t):
        new = np.zeros(2)
        new[0] = state[1] * x[0] + t
        new[1:] = np.array([np.sin(state[0]) + x[1]])
        return new, new[0]

    return ag.scan(step, np.ones(2), np.linspace(0, 1, 6))[1]


def like(x):
    z = numpy.zeros(2, like=x) + numpy.eye(2, like=x)[0] + numpy.arange(2.0, like=x)
    z[1] = x[0]
    return z * numpy.array([x[1], 2], like=x) + numpy.full(2, x[2], like=x)


def complex_buffers(x):
    z, m = np.zeros(3, complex), np.eye(3, dtype=np.complex128)
    z[0] = x[0] + 1j * x[1]
    z[1:] += np.exp(1j * x[1:])
    m[0] = np.full(3, 1j) * z
    m /= x[2] + 1j
    return np.abs(np.linalg.solve(m, np.fft.fft(z)))


def unset(x):
    z = np.ndarray((2, len(x)), dtype=np.float64)
    z[0], z[1] = x, 1
    return z


def asking(x):
    things = (x, x[0], np.zeros(2), X, X[0], [1.0])
    answers = [isinstance(thing, np.ndarray) for thing in things]
    answers += [isinstance(x, (list, np.ndarray)), isinstance(x, list | np.ndarray)]
    answers += [np.isscalar(x), np.isscalar(x[0])]
    answers += [issubclass(numpy.matrix, np.ndarray)]
    answers += [x.dtype == np.float64, x.dtype.type is np.float64, np.float64 is x.dtype.type]
    return x[0] * numpy.array(answers)


PROGRAMS = {
    "complex buffers": complex_buffers,
    "asking for classes": asking,
    "ndarray": unset,
    "float64": lambda x: np.float64(x) * np.double(x[0]) + np.float64([x[1], 1, 2]) * np.float32(2),
    "complex128": lambda x: np.angle(np.complex128(x) + 1j),
    "int64": lambda x: x * np.int64(x[2]) + np.bool_(x),
    "like": like,
    "a buffer in a method": lambda x: x * X.dot(np.eye(3)),
    "zeros": filled(lambda: np.zeros(3)),
    "ones": filled(lambda: 2 * np.ones((2, 2))),
    "full": filled(lambda: np.full(3, 2.5)),
    "eye": filled(lambda: np.eye(3, k=1)),
    "identity": filled(lambda: np.identity(2)),
    "tri": filled(lambda: np.tri(2)),
    "zeros_like": filled(lambda: np.zeros_like(X)),
    "full_like": filled(lambda: np.full_like(X, 2)),
    "stencil": stencil,
    "large": large,
    "scattered": scattered,
    "diagonal": diagonal,
    "scanned": scanned,
    "array": lambda x: np.array([[x[0], 0], (1.5, x[1] * x[2])]),
    "array of rows": lambda x: np.array([x, [1, 2, x[0]], X], dtype=float, ndmin=3),
    "asarray": lambda x: np.asarray(x) * np.asanyarray([x[1]]) * np.array(x[0]),
    "contiguous": lambda x: np.ascontiguousarray(np.outer(x, X).T) + np.asfortranarray([x, x, x]),
    "full of a tensor": lambda x: np.full((2, 3), x) * np.full(3, fill_value=x[0]),
    "full_like of a tensor": lambda x: np.full_like(X, x[0]) * np.zeros_like([x, x]) + x,
    "r_": lambda x: np.r_[0, x, 1:3, [x[0], 2], 0:1:3j],
    "r_ with a directive": lambda x: np.r_["0,2", x, X],
    "c_": lambda x: np.c_[x, np.ones(3), np.outer(x, x)],
    "operators": lambda x: x * [x[1], 2, x[0]] + [x[0], 1, 1] / x + x ** (x[0], 1, 2) @ [x, x, X],
    "ufuncs": lambda x: np.exp([x[0], x[1]]) + np.maximum([[x[2]], [0.5]], X[:2]),
    "ufunc methods": lambda x: np.add.reduce([x, x * x]) * np.multiply.outer([x[0]], X),
    "reductions": lambda x: np.sum([x[0], x[1]]) * np.mean([x, x**2], axis=0) * np.max((x[0], 0.1)),
    "keywords": lambda x: np.average(X, weights=[x[0], x[1], 1]) + np.clip(X, [x[1]], 1),
    "joins": lambda x: np.concatenate([[x[0]], x, [1.0, x[1]], np.hstack((x[2], [x[0], 1]))]),
    "stacks": lambda x: np.vstack([[x[0], 1, 2], x]) + np.block([[x[0], 1, x[1]], [x]]),
    "linalg": lambda x: np.linalg.det([[x[0], 1], [x[1], x[2]]]) * np.linalg.norm([x[0], x[1]]),
    "products": lambda x: np.dot([x[0], x[1]], [x, X]) + np.einsum("i,i", [x[0], 2], [1, x[1]]),
    "where": lambda x: np.where(X > 0.5, [x[0], x[0], 1], 0) + np.polyval([x[0], 1, x[2]], X),
    "diag": lambda x: np.diag([x[0], x[1]]) + np.reshape([x[0], 1, 2, x[2]], (2, 2)),
}
each_program = pytest.mark.parametrize("f", PROGRAMS.values(), ids=PROGRAMS)


def loss_of(f):
    return lambda x: np.sum(np.sin(f(x)))


@each_program
def test_values_and_derivatives(f):
    plain = f(X)
    assert type(plain) in (numpy.ndarray, numpy.float64)
    steps = numpy.eye(3) * 1e-6
    differences = numpy.stack([(f(X + h) - f(X - h)) / 2e-6 for h in steps], -1)
    numpy.testing.assert_allclose(ag.jacobian(f)(X), differences, atol=1e-7)
    value, slope = ag.jvp(f, X, X)
    numpy.testing.assert_allclose(value, plain, strict=True)
    numpy.testing.assert_allclose(slope, differences @ X, atol=1e-6)
    assert ag.gradcheck(f, X)
    assert ag.gradcheck(ag.grad(loss_of(f)), X)


@each_program
@pytest.mark.parametrize("transform", [lambda f: f, lambda f: ag.grad(loss_of(f))])
def test_compiled(f, transform):
    compiled = ag.compile(transform(f))
    for x in (X, X + 0.1, X + 0.2):
        numpy.testing.assert_allclose(compiled(x), transform(f)(x), strict=True)
        assert compiled.fallback is None


@each_program
@pytest.mark.parametrize("transform", [lambda f: f, lambda f: ag.grad(loss_of(f))])
def test_vmap_takes_one_pass(f, transform, monkeypatch):
    monkeypatch.setattr(sys.modules[ag.vmap.__module__], "stacked", None)  # which ends the loop
    rows, f = X + numpy.linspace(0, 0.2, 4)[:, None], transform(f)
    result = ag.vmap(f)(rows)
    assert type(result) is numpy.ndarray
    numpy.testing.assert_allclose(result, [f(x) for x in rows])


def test_a_scan_with_buffers_stays_one_loop():
    def f(x, length):
        def step(state, _):
            new = np.zeros(2)
            new[0], new[1] = state[1] * x[0], np.sin(state[0])
            return new + np.array([x[1], 0]), None

        return np.sum(ag.scan(step, np.ones(2), length=length)[0])

    sizes = []
    for length in (10, 100):
        compiled = ag.compile(ag.grad(f))
        numpy.testing.assert_allclose(compiled(X, length), ag.grad(f)(X, length))
        sizes.append(compiled.source.count("\n"))
    assert sizes[0] == sizes[1]


def test_every_name_is_there():
    for module in ("", ".linalg", ".fft", ".random", ".lib.stride_tricks", ".polynomial.hermite"):
        ours = importlib.import_module(f"autograd_lite.numpy{module}")
        theirs = importlib.import_module(f"numpy{module}")
        assert dir(ours) == dir(theirs)
        assert all(hasattr(ours, name) for name in dir(theirs))
    assert np.random is numpy.random and np.ndarray is numpy.ndarray and np.pi == numpy.pi
    assert np.__version__ == numpy.__version__ and np.add.identity == 0
    for f in (np.sin, np.abs, np.zeros, np.sum, np.linalg.norm):
        assert pickle.loads(pickle.dumps(f)).__wrapped__ is f.__wrapped__
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("autograd_lite.numpy.absent")


def test_importing_changes_nothing_in_numpy():
    code = """import numpy, numpy.linalg
before = [dict(vars(m)) for m in (numpy, numpy.linalg)]
from autograd_lite.numpy import *
from autograd_lite.numpy.linalg import norm
for old, m in zip(before, (numpy, numpy.linalg)):
    assert {k for k in old if vars(m)[k] is not old[k]} == set()
assert norm(array([3, 4])) == 5"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_where_a_buffer_is_a_tensor():
    kinds = {}

    def note(where):
        kinds[where] = type(np.zeros(2))
        return 1.0

    @ag.primitive(lambda g, out, x: g * note("rule"))
    def same(x):
        return x * note("primitive")

    class Net(ag.nn.Module):
        def forward(self, x):
            assert type(np.zeros(2, int)) is type(np.array([1.0])) is numpy.ndarray
            return x * note("module")

    ag.grad(lambda x: ag.grad(same)(x) * note("grad"))(1.0)
    Net()(1.0)
    with pytest.raises(ZeroDivisionError):
        ag.grad(lambda x: 1 / 0)(1.0)
    note("outside")
    assert {key for key in kinds if kinds[key] is ag.Tensor} >= {"grad", "module"}
    assert kinds["primitive"] is kinds["outside"] is numpy.ndarray
    ag.grad(same)(1.0)
    assert kinds["rule"] is numpy.ndarray


def test_one_compiled_function_inside_and_outside_a_derivative():
    make, kinds = ag.compile(lambda: np.zeros(2)), []
    for _ in range(2):
        kinds.append(type(make()))
        ag.grad(lambda x: kinds.append(type(make())) or x)(1.0)
    assert kinds == [numpy.ndarray, ag.Tensor] * 2


def test_a_module_that_fills_a_buffer_trains_compiled():
    class Net(ag.nn.Module):
        def __init__(self):
            self.w = ag.Tensor([0.0, 0.0], requires_grad=True)

        def forward(self, x):
            out = np.empty((len(x), 2))
            out[:, 0], out[:, 1] = x * self.w[0], x + self.w[1]
            return out

    net = Net()
    optimizer = ag.optim.SGD(net.parameters(), lr=0.5)

    @ag.compile
    def step(x):
        np.mean((net(x) - np.c_[2 * x, x + 3]) ** 2).backward()
        optimizer.step()

    for _ in range(80):
        step(X)
    assert step.fallback is None
    numpy.testing.assert_allclose(net.w.data, [2, 3], atol=1e-6)


@pytest.mark.parametrize(
    "use",
    [
        lambda z: math.exp(z[0]) + float(z.sum()) + len(range(int(z[0]))),
        lambda z: X[z.astype(int)] + X.dot(z) + X[z > 0],
        lambda z: np.random.default_rng(0).normal(z, z) + np.random.default_rng(0).permutation(z),
        lambda z: np.random.default_rng(0).choice(3, p=z / 3),
        lambda z: np.roots(z).real + np.polynomial.Polynomial(z)(2.0),
        lambda z: z.view(np.int64),
        lambda z: pickle.loads(z.dumps()) + np.frombuffer(z.tobytes()),
        lambda z: z.setflags(write=False) or np.savetxt(io.StringIO(), z) or z,
        lambda z: [x for _, x in np.ndenumerate(z)],
        lambda z: np.vectorize(math.sin)(z),
        lambda z: np.array([z, z], dtype=object).astype(float),
    ],
)
def test_a_buffer_with_no_tracked_value_serves_as_an_array(use):
    found = []
    ag.grad(lambda x: found.append(numpy.asarray(use(np.ones(3)))) or x)(1.0)
    numpy.testing.assert_allclose(found[0], use(numpy.ones(3)))


def test_the_parts_of_a_complex_buffer_take_writes():
    def f(x):
        z = np.ones(2, complex)
        z.imag[0] = x[0]
        z.real *= x[1:]
        return np.sum(np.abs(z) ** 2)

    for gradient in (ag.grad(f), ag.compile(ag.grad(f))):
        numpy.testing.assert_allclose(gradient(X), 2 * X)


def test_classes_are_numpys_own_unless_called():
    def f(x):
        row, entry, parsed = np.float32(x), np.float32(x[0]), np.float32("1.5")
        over, columns = np.ndarray(3, buffer=X), np.ndarray((2, 2), order="F")
        assert row.dtype == entry.dtype == np.float32 and type(parsed) is numpy.float32
        assert over.base is X and columns.flags.fortran
        listed = np.float32, *[np.ndarray]
        kinds.extend(listed)
        return x[0]

    def g(x):
        answers = isinstance(x, np.ndarray), type(X) is np.ndarray, type(X) in {np.ndarray}
        return x[0] * sum(answers)

    kinds = []
    ag.grad(f)(X)
    for _ in range(20):  # Python rewrites the instructions that it runs often
        assert ag.grad(g)(X)[0] == ag.compile(ag.grad(g))(X)[0] == 3
    assert kinds[0] is numpy.float32 and kinds[1] is numpy.ndarray
    assert not isinstance(ag.Tensor(X), np.ndarray)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("rows", [5, 400])
@pytest.mark.parametrize("make", [numpy.random.default_rng, numpy.random.RandomState])
def test_shuffle_never_repeats_a_row(make, rows):
    expected = numpy.arange(rows * 3.0).reshape(rows, 3)
    z, column = ag.Tensor(numpy.zeros((rows, 3))), ag.Tensor(expected[:, 0])
    z[0], z[1:] = expected[0], expected[1:]
    for target in (z, z[1:], z.T):
        with pytest.raises(TypeError, match=r"x\[:\] = x\[rng.permutation\(len\(x\)\)\]"):
            make(0).shuffle(target)
    z[:] = z[make(0).permutation(len(z))]
    make(0).shuffle(expected)
    make(0).shuffle(column)
    assert z.tolist() == expected.tolist() and column.tolist() == expected[:, 0].tolist()


def test_one_row_may_be_assigned_to_another():
    z = ag.Tensor(numpy.eye(3))
    z[0] = z[1]
    operator.setitem(z, 2, z[0])
    assert z.tolist() == [[0, 1, 0]] * 3


def test_what_would_mean_something_else_is_refused():
    t, m = ag.Tensor(numpy.eye(3)), X[None].view(numpy.matrix)
    for product in (lambda: m * t, lambda: t * m):
        with pytest.raises(TypeError, match="matrix product"):
            product()
    with pytest.raises(AttributeError, match=r"x = x\.reshape\(9\)"):
        t.shape = 9


def test_a_distribution_can_be_imported_like_a_module():
    pytest.importorskip("scipy")
    import autograd_lite.scipy.stats.norm as norm
    from autograd_lite.scipy.stats.norm import logpdf

    from autograd_lite.scipy import stats

    assert norm is stats.norm and ag.grad(logpdf)(2.0) == -2


def test_piecewise_runs_each_piece_only_where_it_holds():
    def f(x):
        signed = x - 0.5
        pieces = [lambda t, k: np.sqrt(t) * k, lambda t, k: 1 / 0, x[2]]
        return np.piecewise(signed, [signed > 0, signed > 9], pieces, 3) + np.piecewise(
            x, x > 1, [2]
        )

    numpy.testing.assert_allclose(ag.vjp(f, X)[0], f(X))
    assert ag.gradcheck(f, X)


def test_array_copies_and_asarray_does_not():
    t = ag.Tensor(X)
    assert np.asarray(t) is np.array(t, copy=None) is t
    np.array(t)[0] = 5
    assert t[0] == X[0] and np.array(t, np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="copy=False"):
        np.array([t], copy=False)
    with pytest.raises(ValueError, match="same shape"):
        np.array([t, t[0]])


def test_like_and_tensor_of_a_list_in_plain_numpy():
    w = ag.Tensor(X, requires_grad=True)
    np.sum(like(w) + ag.Tensor([w[0], w[1] ** 2], name="pair")).backward()
    numpy.testing.assert_allclose(w.grad, [3, 1 + 2 * X[1], 2])
    assert type(np.ones(2, like=w)) is type(np.asarray([1.0], like=w)) is ag.Tensor


def store(x):
    numpy.zeros(2)[0] = x[0]


def add_into(x):
    numpy.zeros(3).__iadd__(x)


@pytest.mark.parametrize("mistake", [store, add_into, lambda x: numpy.array([x[0], x[1]])])
def test_plain_numpy_shows_the_import_line(mistake):
    with pytest.raises((TypeError, ValueError)) as caught:
        ag.grad(mistake)(X)
    assert "\n    import autograd_lite.numpy as np\n" in str(caught.value.__cause__ or caught.value)


def test_a_list_is_no_target_for_a_write():
    with pytest.raises(TypeError):
        np.copyto([ag.Tensor(1.0)], 2.0)


def test_lists_for_the_users_own_function_stay_lists():
    def f(x):
        return np.sum(np.apply_along_axis(lambda row, p: row * p[0], 0, [x, X], (x[0], x)))

    numpy.testing.assert_allclose(ag.grad(f)(X), X[0] + [2 * X.sum(), 0, 0])


def test_scipy_takes_a_buffer_as_a_constant_compiled_too():
    linalg, sparse = pytest.importorskip("scipy.linalg"), pytest.importorskip("scipy.sparse")
    A = sparse.csr_array(numpy.eye(3) * 2)
    f = ag.compile(ag.grad(lambda x: x @ linalg.cholesky(4 * np.eye(3)) @ (A @ np.ones(3))))
    assert f(X).tolist() == f(X + 1).tolist() == [4, 4, 4] and f.fallback is None


def test_compiled_sizes_may_change():
    def f(x, n):
        z = np.full((n, 2), 1.0) + np.zeros([n, 2])
        z[0] = np.array([x[0], n])
        return np.sum(np.reshape(z, [2, n])[0] ** 2)

    for g in (f, ag.grad(f)):
        compiled = ag.compile(g)
        for n in (2, 3, 4):
            numpy.testing.assert_allclose(compiled(X, n), g(X, n))
            assert compiled.fallback is None


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("special.logsumexp", lambda s, t: s.special.logsumexp(t)),
        ("stats.norm.logpdf", lambda s, t: s.stats.norm.logpdf(t)),
        ("stats.gamma.cdf", lambda s, t: s.stats.gamma(t).cdf(1.0)),
        ("stats.multivariate_normal", lambda s, t: s.stats.multivariate_normal(t).logpdf(X)),
        ("linalg.expm", lambda s, t: s.linalg.expm(np.diag(t))),
        ("signal.convolve", lambda s, t: s.signal.convolve(t, X)),
        ("sparse.csr_array", lambda s, t: s.sparse.csr_array(numpy.eye(3)) @ t),
    ],
)
def test_scipy_errors_name_a_drop_in_that_works(name, call):
    scipy, ours = pytest.importorskip("scipy"), importlib.import_module("autograd_lite.scipy")
    t = ag.Tensor(X, requires_grad=True)
    with pytest.raises(TypeError, match=rf"^scipy\.{name} .* autograd_lite\.scipy\.{name}") as e:
        call(scipy, t)
    assert ".data" not in str(e.value)
    exec(str(e.value).splitlines()[-1].strip(), {})
    assert call(ours, t).requires_grad


def test_a_scipy_function_with_no_drop_in_is_named_too():
    distance = pytest.importorskip("scipy.spatial.distance")
    with pytest.raises(TypeError, match=r"scipy\.spatial\.distance\.cdist .* ag\.primitive"):
        distance.cdist(ag.Tensor([X], requires_grad=True), [X])


@pytest.mark.parametrize("wrap", [lambda f: f, ag.compile])
def test_match_takes_a_tensor_for_an_array_inside_a_derivative(wrap):
    def f(x):
        match x:
            case float() | np.ndarray(ndim=0):
                return 3 * x
            case np.ndarray(ndim=1):
                return np.sum(x**2)
        return np.sum(x)

    slope = wrap(ag.grad(f))
    for _ in range(2):
        assert numpy.allclose(slope(X), 2 * X) and (slope(X[None]) == 1).all()
