"""Complex tensors, as users meet them. ops/test_table.py holds each function to NumPy's values."""

import numpy as np
import pytest
from agreement import assert_agrees_with_numpy
from numpy.testing import assert_allclose, assert_array_equal
from samples import central_differences

import autograd_lite as ag
from autograd_lite.compiler.native.pairs import in_pairs
from autograd_lite.compiler.native.partition import Partition
from autograd_lite.core.trees import leaves

pytestmark = pytest.mark.filterwarnings("error::numpy.exceptions.ComplexWarning")


def normal(*shape, seed=0):
    x, y = np.random.default_rng(seed).normal(size=(2, *shape))
    return x + 1j * y


def loss(z):
    return np.sum(np.abs(np.fft.fft(z * z.conj()[::-1] + 2j * z)) ** 2 + np.sin(z).imag)


def by_parts(f, z):
    """The convention, from a function of real arguments."""
    by_x, by_y = ag.grad(lambda x, y: f(x + 1j * y), (0, 1))(z.real, z.imag)
    return by_x + 1j * by_y


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_gradient_points_uphill(dtype):
    z = ag.Tensor(np.array([3 + 4j, 0], dtype), requires_grad=True)
    np.sum(np.abs(z) ** 2 + 5 * z.imag).backward()
    assert_allclose(z.grad, np.array([6 + 13j, 5j], dtype), 1e-6, strict=True)
    assert ag.grad(lambda z: (z * z).real)(1 + 2j) == 2 - 4j


def test_transforms_follow_the_convention():
    z, v = normal(4), normal(4, seed=1)
    gradient = ag.grad(loss)(z)
    assert_allclose(gradient, by_parts(loss, z))
    assert_allclose(ag.jvp(loss, z, v)[1], np.vdot(gradient, v).real)
    differences = (ag.grad(loss)(z + 1e-6 * v) - ag.grad(loss)(z - 1e-6 * v)) / 2e-6
    assert_allclose(ag.hvp(loss, z, v), differences, 1e-6)
    assert_allclose(ag.vjp(np.exp, z)[1](v), v * np.exp(z).conj())
    assert_allclose(ag.jvp(np.exp, z, v)[1], v * np.exp(z))
    assert_allclose(ag.grad(ag.checkpoint(loss))(z), gradient)
    assert_allclose(ag.hvp(ag.checkpoint(loss), z, v), differences, 1e-6)
    assert_allclose(ag.vmap(ag.grad(loss))(np.stack([z, v])), [gradient, ag.grad(loss)(v)])
    w = ag.Tensor(z, requires_grad=True)
    np.exp(w).backward(v)
    assert_allclose(w.grad, v * np.exp(z).conj())


def test_edges():
    size = lambda z: np.sum(np.abs(z) ** 2)  # noqa: E731
    assert_allclose(ag.hvp(size, np.zeros(2, complex), np.array([1, 1j])), [2, 2j])
    with np.errstate(all="ignore"):
        safe = ag.grad(lambda z: np.sum(np.where(z != 0, np.log(z), 0).imag))(np.array([0, 2j]))
        # The tangent of the first entry is not finite, so the pullback is turned round.
        _, (real, other) = ag.jvp(
            lambda z: (z.real, np.where(z != 0, np.sqrt(z), 0) + np.sqrt(0 * z)),
            np.array([0, 4 + 0j]),
            np.array([1j, 1 + 1j]),
        )
    assert_allclose(safe, [0, -0.5])
    assert_allclose(real, np.array([0.0, 1.0]), strict=True)
    assert_allclose(other, [0, 0.25 + 0.25j])


@pytest.mark.parametrize("name", ["arcsin", "arccos", "arcsinh", "arccosh", "arctanh", "sqrt"])
@pytest.mark.parametrize("line", [1 + 0j, -1 + 0j, 1j, -1j])
@pytest.mark.parametrize("flip", [np.positive, np.conj])
def test_slopes_along_a_branch_cut_are_those_of_the_side_taken(name, line, flip):
    def f(x):
        w = getattr(np, name)(flip(x * line))
        return np.sum(w.real + 2 * w.imag)

    x = np.array([-2, -0.5, 0.4, 3])
    assert_allclose(ag.grad(f)(x), central_differences(f, [x], 0), 1e-6)


def test_native_division_keeps_the_side_of_a_cut():
    def f(z, x):
        return np.sqrt(z / x), np.sqrt(z / 2), np.sqrt(z.conj() / -2)

    z = np.array([complex(x, y) for x in (1, -1) for y in (0.0, -0.0)])
    assert_compiles(f, [(z, np.array([[2.0], [-2.0]]))], True)
    assert_compiles(
        ag.grad(lambda z: np.sum(np.arcsin(2 * z).imag + np.arccosh(3 / z).real)), [(z,)], True
    )


def test_writes_and_views_of_the_parts():
    def f(x, y):
        z = np.zeros_like(x, dtype=complex)
        z.real = x
        z.imag[1:] = y[1:]
        part = z.real
        z[0] *= 2j + y[0]
        z += 1j
        return part, z.imag, np.angle(z), np.abs(z, order="C")

    assert_agrees_with_numpy(f, normal(3).real, normal(3).imag)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda z: np.sum(z).backward(), "needs a real number"),
        (lambda z: ag.grad(np.sum)(z), "needs a real number"),
        (lambda z: ag.jacobian(np.abs)(z), "real arguments"),
        (lambda z: z.astype(float), "imaginary part"),
        (lambda z: (z.real * 1).__setitem__(0, z[0]), "dtype=complex"),
        (lambda z: ag.nn.relu(z), "does not take complex"),
        (lambda z: ag.nn.mse(z, z), "does not take complex"),
        (lambda z: np.linalg.qr(z[None].detach()), "does not take complex"),
        (lambda z: ag.primitive(lambda g, out, z: g * out)(np.exp)(z), "takes_complex=True"),
    ],
)
def test_mistakes_are_named(mistake, advice):
    with pytest.raises(TypeError, match=advice):
        mistake(ag.Tensor(normal(2), requires_grad=True))


@pytest.mark.parametrize("name", ["fft2", "ifftn", "rfft2", "irfft2"])
def test_large_transforms(name):
    def f(x):
        z = getattr(np.fft, name)(x, norm="ortho")
        return z.real, np.abs(z + 9)

    assert_agrees_with_numpy(f, normal(130, 131).real)


def test_eigenvectors_whose_phase_does_not_matter_may_have_a_zero_entry():
    a, b = np.diag([1.0, 2.0, 4.0]) + 0j, normal(3, 3)
    assert_agrees_with_numpy(
        lambda x, y: np.abs(b @ np.linalg.eigh(x + 1j * y)[1]) ** 2, a.real, a.imag
    )
    assert ag.gradcheck(lambda a: np.abs(np.linalg.eigvals(a)), normal(6, 6).real)
    assert_allclose(ag.grad(lambda a: np.sum(np.linalg.eig(a)[0].real))(np.eye(2)), np.eye(2))


@pytest.mark.parametrize("density", [False, True])
@pytest.mark.parametrize("bins", [4, [0, 0.3, 1]])
def test_histograms(bins, density):
    x, weights = np.random.default_rng(0).random((2, 20))
    assert_agrees_with_numpy(lambda x, w: np.histogram(x, bins, None, density, w)[0], x, weights)
    assert_agrees_with_numpy(lambda x: np.histogram(x, bins, density=density), x)


def test_gradcheck_and_primitives():
    z = normal(3)
    right = ag.primitive(lambda g, out, z: g * np.conj(out), takes_complex=True)(np.exp)
    wrong = ag.primitive(lambda g, out, z: g * out, takes_complex=True)(np.exp)
    assert ag.gradcheck(lambda z, c: right(z) * c, z, 1 + 2j, order=2)
    assert_compiles(ag.grad(lambda z: loss(right(z))), [(z,), (z / 2,)], native=False)
    assert ag.gradcheck(lambda z: np.sum(np.abs(z) ** 2), z, expected=[2 * z])
    with pytest.raises(ag.GradientError):
        ag.gradcheck(lambda z: np.sum(np.abs(z) ** 2), z, expected=[2 * z.conj()])
    for start in (z, z.real):
        with pytest.raises(ag.GradientError) as caught:
            ag.gradcheck(lambda z: loss(wrong(1j * z)), start)
        assert caught.value.culprits == ["exp"]


@pytest.mark.parametrize("size", [1, 3, 50])
def test_pictures_and_derivations(size, tmp_path):
    pytest.importorskip("graphviz")
    z = ag.Tensor(np.full(size, 3 + 4j), requires_grad=True, name="z")
    w = (z * 2j).named("w")
    total = np.sum(np.abs(w)).named("L")
    total.backward()
    assert ("3+4j" if size < 7 else "size all 5") in ag.draw(total, derivatives=True).source
    ag.draw(total).save(tmp_path / "steps.html")
    assert "conj(" in (tmp_path / "steps.html").read_text("utf-8")
    derivation = ag.explain(total, z, 0)
    assert derivation.value == pytest.approx(1.2 + 1.6j)
    assert "∂L/∂z = ∂L/∂w * (0−2j)" in str(derivation)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("make", [ag.optim.Adam, lambda p, lr: ag.optim.SGD(p, lr, 0.9)])
def test_optimizers_step_each_part_as_a_real_number(make, compiled):
    start = normal(4) / 4
    z, x, y = (ag.Tensor(a, requires_grad=True) for a in (start, start.real, start.imag))
    whole, parts = make([z], 0.002), make([x, y], 0.002)

    def step():
        loss(z).backward()
        whole.step()

    step = ag.compile(step, native=True) if compiled else step
    for _ in range(6):
        step()
        loss(x + 1j * y).backward()
        parts.step()
    assert_allclose(z.data, x.data + 1j * y.data)
    assert not compiled or step.fallback is None


def test_saving(tmp_path):
    class Filter(ag.nn.Module):
        def __init__(self, seed):
            self.taps = ag.Tensor(normal(2, 3, seed=seed), requires_grad=True)

    path, net = tmp_path / "z.safetensors", Filter(0).astype(np.float32)
    things = [normal(2, 3).T, np.complex64(1j), complex(np.inf, -1), np.zeros((0, 2), complex)]
    ag.save(things, path)
    for found, expected in zip(ag.load(path), things, strict=True):
        assert type(found) is type(expected)
        assert_array_equal(found, expected, strict=True)
    ag.save(net, path)
    twin = ag.load(path, into=Filter(1).astype(np.float32))
    assert_array_equal(twin.taps.data, normal(2, 3).astype(np.complex64), strict=True)


def assert_compiles(f, calls, native):
    compiled = ag.compile(f, native=native)
    for args in calls:
        with np.errstate(all="ignore"):
            pairs = zip(leaves(compiled(*args)), leaves(f(*args)), strict=True)
        for found, expected in pairs:
            assert type(found) is type(expected)
            tolerance = 1e4 * np.finfo(np.result_type(expected, 1.0)).eps
            assert_allclose(found, expected, tolerance, tolerance, strict=True)
    assert compiled.fallback is None and (compiled.tier == "native") == native
    return compiled


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("turns", [5, 400])
@pytest.mark.parametrize("scans", [False, True])
def test_loops(scans, turns, native):
    def step(state, kick):
        state = np.fft.ifft(np.fft.fft(state) * 0.9j) * np.exp(1j * kick * np.abs(state))
        return state + 0.1, state[0]

    def plain(state, kicks):
        for kick in kicks:
            state, _ = step(state, kick)
        return loss(state)

    f = (lambda z, kicks: loss(ag.scan(step, z, kicks)[0])) if scans else plain
    calls = [(normal(4, seed=k), normal(turns, seed=k).real / 20) for k in range(3)]
    assert_compiles(ag.grad(f, (0, 1)), calls, native)
    assert_allclose(ag.grad(f)(*calls[0]), ag.grad(plain)(*calls[0]))


@pytest.mark.parametrize("native", [False, True])
def test_complex_numbers_may_change_from_call_to_call(native):
    def f(z, c, t):
        out = np.zeros(3, complex) + complex(t, 1) * isinstance(c, complex)
        return out, z.astype(complex), z * c + t * 1j, c * c, abs(c), c.real, np.sum(z)

    calls = [(normal(3, seed=k).astype("F"), k + 0.5j, k / 7) for k in range(40)]
    assert_compiles(f, calls, native)


@pytest.mark.parametrize("dtype", ["F", "D"])
@pytest.mark.parametrize("shape", [(), (3, 5)])
def test_arithmetic_is_native(shape, dtype):
    def f(z, w, x):
        u = (z * w.conj() - x) / (w + 2j) + np.exp(-z) * np.square(w)
        return u, -u.T, np.abs(u), np.sum(u), np.where(x > 0, u, 0), np.mean(u)

    calls = [[np.array(normal(*shape, seed=k + n), dtype) for n in (0, 9, 19)] for k in range(3)]
    compiled = assert_compiles(f, [(z, w, x.real.copy()) for z, w, x in calls], True)
    left = Partition(in_pairs(compiled._latest.program)).without_form
    assert {call.function.__name__ for call in left} == {"as_pairs", "as_complex"}


def test_native_arithmetic_at_the_edges():
    parts = [0, 1, -2, 1e200, 1e-200, np.inf, np.nan]
    z = np.array([complex(x, y) for x in parts for y in parts])
    compiled = ag.compile(lambda z, w: (np.abs(z), w / z), native=True)
    with np.errstate(all="ignore"):
        for _ in range(2):
            size, ratio = compiled(z, z[np.isfinite(z), None])
            assert_allclose(size, np.abs(z))
            assert_allclose(ratio, z[np.isfinite(z), None] / z)


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_write_to_one_part_leaves_the_other_alone(shape, dtype):
    def f(x, y):
        z = np.zeros_like(x, dtype=dtype.upper())
        z.imag = y
        z.real = x
        return z.real, z.imag, np.angle(z)  # which tells the two zeros apart

    compiled = ag.compile(f, native=True)
    for pair in [(-1, np.inf), (np.nan, 2), (2, np.nan), (-1, -0.0), (-0.0, 0)]:
        x, y = (np.full(shape, part, dtype) for part in pair)
        for g in (f, compiled):
            found = g(ag.Tensor(x, requires_grad=True), ag.Tensor(y))
            assert_allclose([part.data for part in found], f(x, y), 1e-6)


def test_a_checkpoint_gives_real_and_complex_results():
    def total(z, wrap):
        w, size, one = wrap(lambda z: (z * z, np.abs(z), np.sum(z).imag))(z)
        assert size.dtype == one.dtype == float
        return loss(w * size) * one

    z, v = normal(3), normal(3, seed=1)
    found, expected = (
        ag.jvp(ag.grad(lambda z, wrap=wrap: total(z, wrap)), z, v)
        for wrap in (ag.checkpoint, lambda f: f)
    )
    assert_allclose(found, expected)


def test_a_long_program_may_copy_complex_arrays():
    def f(z, x):
        z = np.fft.fft(z)
        for _ in range(800):
            x = np.sin(x) + 1
        w = np.copy(z[::-1], order="C")
        for _ in range(200):
            x = np.cos(x) + 1
        return w, z, x

    assert_compiles(f, [(normal(2, 4), np.ones(3))] * 2, True)
