"""Code as people write it stays compiled, and gives what it gives when it is run plainly.

Each program is called several times, with changes in between to what it has captured.
"""

import collections
import dataclasses
import functools
import itertools
import logging
import math
import operator
import random
import statistics
import types
import typing

import numpy as np
import pandas as pd
import pytest
import scipy.constants
import scipy.fft
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from scenarios import Scenarios, parameter

import autograd_lite as ag
from autograd_lite.core.trees import leaves

PROGRAMS = Scenarios()
program = PROGRAMS.add
X = np.linspace(-1, 1, 6)
CALLS = 30  # more than a function is given traces for


def loss(w, x):
    return np.sum((np.tanh(w) - x) ** 2)


# Writes in place


@program(True)
def adam_by_hand(wrap):
    params = {"w": X.copy(), "b": np.zeros(())}
    m, v = ({k: np.zeros_like(p) for k, p in params.items()} for _ in range(2))
    average, t = np.zeros(6, np.float32), 0

    @wrap
    def step(x):
        nonlocal t
        t += 1
        value, grads = ag.value_and_grad(lambda p: loss(p["w"] + p["b"], x))(params)
        for k, g in grads.items():
            np.multiply(m[k], 0.9, out=m[k])
            m[k] += 0.1 * g
            v[k][...] = 0.99 * v[k] + 0.01 * g**2
            params[k] -= 0.1 * m[k] / (1 - 0.9**t) / (np.sqrt(v[k] / (1 - 0.99**t)) + 1e-8)
        average[:] = 0.9 * average + 0.1 * params["w"]
        return value

    held = params["w"]
    for k in range(CALLS):
        yield step(X * k / 9 + 0.3), params, m, v, average, held is params["w"]
        m["w"][k % 6] = 0


@program(True)
def arguments_that_are_written_to(wrap):
    @wrap
    def f(a, b):
        old = a.copy()
        a[1:] += b[:-1]
        a *= 0.5
        return old, a.sum() + b.sum(), a, b[:2]

    a, b, both = X.copy(), X + 1, np.arange(9.0)
    for pair in [(a, b), (a, b), (a, a), (b, a), (both[:6], both[3:]), (a, a[::-1]), (a, b)]:
        for _ in range(2):
            results = f(*pair)
            results[3][0] += 1
            yield results, results[2] is pair[0], a, b, both


@program(True)
def weights_that_are_views_of_one_vector(wrap):
    flat = np.linspace(0, 1, 8)
    W, b = flat[:6].reshape(2, 3), flat[6:]
    turned, column = W.T, W[:, 1]

    @wrap
    def step(x):
        before = W @ x + b
        flat[:] -= 0.1 * np.sin(flat)
        turned[0] += before
        column.fill(0.25)
        return before, W @ x + b, turned.sum(1)

    for k in range(4):
        yield step(X[:3] * k), flat
        b[0] = k


@program(True)
def writes_through_reshapes_and_transposes(wrap):
    kept = np.arange(6.0).reshape(2, 3)

    @wrap
    def f(x):
        own = np.zeros(6).reshape(3, 2)
        own[0] = x[:2]
        flat, copied, (left, right) = kept.ravel(), kept.T.ravel(), np.split(kept, [1], axis=1)
        kept.T[1] += x[0]
        flat[::2] *= 0.5
        copied += 1
        right -= left
        np.fill_diagonal(kept, x[4:])
        np.copyto(own, x[5], where=own > 0)
        np.add(kept, 1, out=kept, where=kept > 1)
        np.add.at(kept, (0, [0, 0]), x[1])
        return own, flat * 1, copied, right * 1

    for k in range(4):
        yield f(X + k), kept


@program(True)
def whether_a_call_copies_is_the_same_after_a_write(wrap):
    kept = np.arange(12.0).reshape(3, 4)
    turned, left = np.flip(kept), kept[:, :2]

    @wrap
    def f(x):
        turned[...] += x[0]
        np.add(np.ones((3, 2)), x[1], out=left)
        copies = np.ascontiguousarray(turned), left.reshape(-1)
        kept[...] *= 2
        return [copy * 1 for copy in copies]

    for k in range(3):
        yield f(X + k), kept


@program(True)
def data_that_is_held_and_updated(wrap):
    w, v = parameter(X), parameter(X)
    held, part, snapshots = w.data, w.data[2:], []

    @wrap
    def step(x):
        loss(w * v, x).backward()
        held[...] -= 0.1 * w.grad
        part[0] *= 0.9
        v.data -= 0.1 * v.grad
        v.data = v.data * 0.99
        return np.sum(w.data)

    for k in range(4):
        snapshots.append(v.data)
        yield step(X + k), w, v, held, w.grad, snapshots


@program(True)
def a_chain_stored_row_by_row(wrap):
    rng, samples, counts, q = (
        np.random.default_rng(0),
        np.zeros((900, 6)),
        np.zeros(5000, int),
        X.copy(),
    )
    order = np.arange(6)

    @wrap
    def step(t):
        rng.shuffle(order)
        q[:] += rng.normal(size=6)[order]
        samples[t] = q
        samples[t, 0] *= 2
        counts[t % 3] += 1

    for t in range(CALLS):
        yield step(t), q, samples[: t + 2], counts[:4]
    with pytest.raises(IndexError):
        step(900)
    yield step(0), q, samples, counts


# Records


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    step: int
    loss: float


@program(True)
def histories_of_every_kind(wrap):
    losses, resumed, log, entries = [], [0.5] * 3000, {}, [Entry(0, 0.0)]
    history, counts = collections.defaultdict(list), collections.Counter()
    latest, recent = {}, collections.deque(maxlen=500)
    w, run = parameter(X), types.SimpleNamespace(path=[], step=0)

    @wrap
    def step(x):
        value = loss(w, x)
        value.backward()
        w.data -= 0.1 * w.grad
        run.step += 1
        losses.append(value.item())
        resumed.extend([float(value), resumed[-1]])
        recent.append(value.item())
        run.path += [w.data.copy()]
        history["loss"].append(value)
        latest.setdefault("all", []).append({"n": len(losses), "w": w.data[0]})
        latest["loss"] = log[run.step] = value.item()
        entries.append(Entry(run.step, value.item()))
        counts["steps"] += 1
        return len(losses) > 1 and losses[-1] - losses[-2], np.mean(resumed[-3:])

    for k in range(CALLS):
        yield step(X * k), losses, resumed[2998:], list(log.items()), list(recent), run.path
        yield dict(history), latest, dict(counts), [dataclasses.astuple(e) for e in entries]
        if k == 20:
            losses[-1] = 7.0
            del resumed[:5]


@program(False)
def a_history_that_grows_outside(wrap):
    totals, batches = [0.0], [X * k for k in range(50)]

    @wrap
    def step(k):
        totals[-1] += batches[k].max()
        return totals[k] - totals[k // 2], totals[0]

    for k in range(CALLS):
        yield step(k), totals
        totals.append(1.0)


@program(True)
def the_best_so_far_and_counters(wrap):
    run = types.SimpleNamespace(steps=0)
    w, best, previous = parameter(X), {"loss": math.inf}, None

    @wrap
    def step(x):
        nonlocal previous
        value = loss(w, x)
        value.backward()
        w.data -= 0.1 * w.grad
        run.steps += 1
        if value.item() < best["loss"]:
            best.update(loss=value.item(), step=run.steps, state=[w.data.copy(), x])
        change, previous = previous is not None and value.item() - previous.item(), value
        return change

    for k in range(CALLS):
        yield step(X * (1 + k % 3)), best, run.steps


@program(True)
def moving_windows(wrap):
    window, queue = [], collections.deque(maxlen=3)

    @wrap
    def f(x):
        window.append(x.sum())
        if len(window) > 3:
            window.pop(0)
        queue.append(float(x[0]))
        return np.mean(window), sum(queue) / len(queue), np.std(queue)

    for k in range(CALLS):
        yield f(X + k), window, list(queue)


@program(False)
def long_lists_of_data(wrap):
    times, words = [k / 3000 for k in range(3000)], {f"w{k}": k for k in range(30_000)}
    batches = [(X * k, k % 2) for k in range(2500)]
    f = wrap(lambda x: np.sum(np.array(times) * x[0]) + sum(times) + words["w7"])
    g = wrap(lambda k: batches[k % len(batches)][0] * batches[k][1] + times[k])
    for k in range(CALLS):
        yield f(X + k), g(k * 70)
        if k == 5:
            times[70 * 6], words["w7"] = -1.0, 0


@program(True)
def state_keyed_by_parameter(wrap):
    net = ag.nn.Linear(6, 2, rng=0)
    velocity = {p: np.zeros(p.shape) for p in net.parameters()}

    @wrap
    def step(x):
        np.sum(net(x) ** 2).backward()
        for p, v in velocity.items():
            v *= 0.9
            velocity[p] += p.grad
            p.data -= 0.01 * v

    for k in range(4):
        yield step(X + k), net.parameters(), list(velocity.values())


# Constants, SciPy and pandas


@program(True)
def numpys_helpers(wrap):
    inner = np.s_[1:-1]

    @wrap
    def f(x):
        rows, columns = np.mgrid[0:3, 0:1:3j]
        grid = x[:, np.newaxis] * x[np.index_exp[::2]] + np.finfo(x.dtype).eps
        nodes, weights = np.polynomial.legendre.leggauss(6)
        return [
            grid[np.s_[:3, :]] * rows + columns + np.ogrid[:3, :3][0],
            grid[np.ix_([0, 2], [1, 2])] + np.iinfo(np.int8).max + np.finfo(float).tiny,
            np.r_[0.0, x[inner], 1:3] + np.c_[x, x].sum(),
            np.abs(np.fft.rfft(x * np.hanning(6))).sum() + np.fft.fftfreq(6),
            np.polyfit(nodes, x * weights, 2) + np.histogram(x, 3)[0] + np.poly1d([1, 2])(x[0]),
        ]

    for k in range(3):
        yield f(X + k)


@program(True)
def scipy_on_constants(wrap):
    A, grid = np.array([[-1.0, 0.5], [0.2, -2.0]]), np.linspace(-2, 2, 6)
    spline = scipy.interpolate.CubicSpline(grid, grid**3)
    prior, density = scipy.stats.norm(0, 2), scipy.stats.t(3).pdf

    def objective(w):
        P = scipy.linalg.expm(A * 0.1)
        P += np.eye(2)
        nodes, weights = scipy.special.roots_hermite(6)
        data = spline(grid / 2) + scipy.signal.savgol_filter(grid, 3, 1) + prior.logpdf(grid)
        data += scipy.special.logsumexp(grid) + scipy.stats.poisson.pmf(2, 1.5) + density(grid)
        factor = scipy.linalg.cho_factor(A @ A.T)
        scale = scipy.constants.g * scipy.special.comb(5, 2) * scipy.integrate.trapezoid(weights)
        data += scipy.stats.linregress(grid, nodes).slope + scipy.linalg.cho_solve(factor, P)[0, 0]
        return np.sum(P @ w[:2]) + np.sum(w * data) / scale

    f = wrap(ag.value_and_grad(objective))
    for k in range(4):
        yield f(X + k)
        A[0, 0] -= 1
        grid += 0.1
        spline.c[0] += 1
        prior = scipy.stats.norm(k, 1)


@program(True)
def a_sparse_matrix_that_steps_a_state(wrap):
    L, u = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (6, 6)).tocsr(), X.copy()

    @wrap
    def step(dt):
        for _ in range(2):
            u[:] += dt * (L @ u) + (u @ L.T) * L.diagonal() * 1e-3
        return (2 * L).toarray()[0] / L.shape[0]

    for k in range(4):
        yield step(0.1 / (1 + k)), u
        L.data[0] -= 0.5


@program(True)
def columns_of_a_frame(wrap):
    frame = pd.DataFrame({"x": X, "y": X**2, "group": list("aabbcc")})
    labels = np.array(list("ababab"))

    def objective(w):
        z = (frame["x"] - frame.x.mean()) / frame["x"].std()
        means = frame.groupby("group")["y"].transform("mean").values
        fit = w[0] * z.to_numpy() + np.log1p(frame.y) * w[1] + w[2] * frame["x"] - means
        picked = frame.loc[frame["group"] == "a", ["x", "y"]].to_numpy() @ w[:2]
        return np.sum(fit**2) / len(frame) + picked.sum() + np.sum(w * (labels == "a"))

    f = wrap(ag.value_and_grad(objective))
    g = wrap(lambda table, x: np.asarray(table["x"] * x) + pd.DataFrame({"a": x}).a.cumsum().values)
    for k in range(5):
        yield f(X + k), g(frame.copy(), X + k)
        frame.loc[k, "x"], labels[k] = k, "a"
        if k == 2:
            frame = frame.assign(y=X**4, group=list("aaabbb"))


@program(True)
def solvers_on_constants(wrap):
    rates = np.array([1.0, 2.0])

    @wrap
    def f(x):
        area, _ = scipy.integrate.quad(lambda t: np.exp(-np.tanh(rates).sum() * t), 0, 1)
        path = scipy.integrate.solve_ivp(lambda t, y: -rates * y, (0, 1), [1.0, 1.0])
        return x[:2] * area + path.y[:, -1]

    for k in range(CALLS):
        yield f(X + k)
        rates[0] += k == 20


@program(True)
def effects_and_scipy_inside_vmap_and_scan(wrap):
    sums, total, matrix = [], np.zeros(3), scipy.sparse.csr_array(np.tri(3))

    def row(r):
        sums.append(r.sum())
        total[:] += r
        return r * 2

    f = wrap(lambda x: (ag.vmap(row)(x), ag.vmap(lambda r: matrix @ np.r_[r[1:], 0])(x)))
    g = wrap(lambda x: ag.scan(lambda state, r: (matrix @ state + row(r), None), x[0], x)[0])
    for k in range(12):
        yield f(X.reshape(2, 3) + k), g(X.reshape(2, 3) * k), sums, total


# Primitives


@program(True)
def a_primitive_that_calls_a_solver(wrap):
    calls, options = [], {"power": 3}

    def slope(g, out, a, tolerance):
        g /= options["power"] * scipy.optimize.fsolve(lambda z: z - out, out) ** 2 + 1
        return g

    @ag.primitive(slope)
    def root(a, tolerance):
        calls.append(a)
        equation = lambda z, b: z ** options["power"] + z - b  # noqa: E731
        return [scipy.optimize.brentq(equation, -9, 9, (b,), tolerance) for b in a]

    w, losses = parameter(X), []
    optimizer = ag.optim.Adam([w], 0.1)

    @wrap
    def step(x):
        value = np.sum(root(w * x, tolerance=1e-13) * root(w * x, tolerance=1e-13))
        losses.append(value.item())
        value.backward()
        optimizer.step()

    for k in range(4):
        step(X + k)
        yield w, losses, calls
        options["power"] = 5


@program(True)
def a_primitive_that_iterates_and_keeps_work_for_its_rule(wrap):
    cache = {}

    def both(g, out, a, b):
        return g[0] / (2 * cache["root"]) + g[1] * b, g[1] * a

    @ag.primitive(joint=both)
    def newton(a, b):
        z = np.ones_like(a)
        while np.max(np.abs(z * z - a)) > 1e-13 * np.max(a):
            z = (z + a / z) / 2
        cache["root"] = z
        return z, a * b

    f = wrap(ag.value_and_grad(lambda x: np.sum(np.multiply(*newton(np.exp(x), x)))))
    for k in range(CALLS):
        yield f(X + k)


@program(True)
def a_primitives_effects_happen_once_on_any_path(wrap):
    class Solver:
        calls = 0

    seen, counts, total = [], np.zeros(1), 0.0

    @ag.primitive(lambda g, out, x: g)
    def solve(x):
        nonlocal total
        total, Solver.calls = total + x[0], Solver.calls + 1
        counts[0] += 1
        seen.append(x)
        return np.vectorize(float)(x)

    @wrap
    def f(x):
        y = solve(x)
        if y[0] > 4:
            print("large")
        return solve(2 * y) if y[0] > 0 else y

    for k in (0, 0, 2, 2, 0, 9, 2, 0):
        yield f(X + k), seen, counts, total, Solver.calls


@program(False)
def a_primitive_that_shares_state_with_the_step(wrap):
    state, rng = {"scale": 1.0, "seen": 0.0}, np.random.default_rng(0)

    def through_python(x):
        return np.array([float(repr(value)) for value in x.tolist()])

    reads = ag.primitive(None)(lambda x: through_python(x) * state["scale"])
    writes = ag.primitive(None)(lambda x: state.update(seen=state["seen"] + through_python(x)) or x)
    draws = ag.primitive(None)(lambda x: through_python(x) + rng.random())
    for f in (
        lambda x: state.update(scale=x[0]) or reads(x),
        lambda x: state["seen"] * writes(x) + state["seen"],
        lambda x: rng.random() * draws(x),
    ):
        f = wrap(f)
        yield [f(X + k) for k in range(3)]


def untraceable(x):
    return np.vectorize(float)(x)


@program(True)
def a_primitive_that_draws_and_has_effects_now_and_then(wrap):
    random.seed(0)
    rng, warnings, evaluations = np.random.default_rng(0), [], []

    @ag.primitive(None)
    def noisy(x):
        evaluations.extend(range(300))
        if x[0] > 1:
            warnings.append(x[0])
        return untraceable(x) + 1e-3 * (random.random() + rng.random())

    f = wrap(lambda x: y if (y := noisy(x))[0] < 3.5 else -y)
    for k in range(8):
        yield f(X + k), warnings, np.array(evaluations)


@program(False)
def a_primitive_that_only_later_changes_what_the_step_reads(wrap):
    state = {"failures": 0.0}

    @ag.primitive(None)
    def solve(x):
        if untraceable(x)[0] > 1:
            state["failures"] += 1
        return x

    f = wrap(lambda x: solve(x) + state["failures"])
    yield [f(X + k) for k in range(6)]


@program(False)
def a_primitive_that_reads_a_new_gradient(wrap):
    w = parameter(X)
    np.sum(w * w).backward()
    shifted = ag.primitive(None)(lambda x: untraceable(x) + w.grad)

    @wrap
    def f(x):
        w.grad = None
        np.sum(w * x).backward()
        return shifted(x)

    yield [f(X + k) for k in range(3)]


@program(False)
def writes_to_memory_that_scipy_or_pandas_holds(wrap):
    column, matrix = X.copy(), scipy.sparse.csr_array(np.diag(X + 2))
    frame = pd.DataFrame({"a": column}, copy=False)

    @wrap
    def viewed(x):
        view = frame["a"].to_numpy()
        column[:] += x
        return view * 1

    @wrap
    def doubled(a):
        a *= 2
        return matrix @ X

    for k in range(6):
        yield viewed(X + k), doubled(X.copy() if k < 3 else matrix.data)


@program(False)
def scipy_and_pandas_with_effects(wrap):
    np.random.seed(0)
    frame, centre = pd.DataFrame({"a": X}), X.copy()
    prior, matrix = scipy.stats.norm(centre), scipy.sparse.csr_array(np.eye(6))

    def moved(x):
        centre[:] += x
        return prior.pdf(x)

    def scaled(x):
        matrix.data[:] *= 2
        return matrix @ x

    for f in (
        lambda x: scipy.stats.norm.rvs(size=6) + x,
        lambda x: frame.sample(2).to_numpy(),
        lambda x: frame.clip(x[0], inplace=True) is None or frame.values,
        lambda x: operator.setitem(frame, "a", frame["a"] + x) or frame.values,
        moved,
        scaled,
    ):
        f = wrap(f)
        yield [np.array(f(X + k)) for k in range(3)]


# Plain Python


@program(True)
def the_standard_library(wrap):
    @dataclasses.dataclass
    class Config:
        rate: float = 0.1
        sizes: list = dataclasses.field(default_factory=lambda: [2, 4])

    config, logger = Config(), logging.getLogger("a.model")
    weights = {f"w{k}": X * k for k in range(3)}

    def coefficients(n):
        return [math.comb(n, k) for k in range(n + 1)]

    @wrap
    def f(x, step):
        logger.debug("step %d, mean %.3f", step, x.mean())
        rate = config.rate * math.exp(-step / 10) * math.hypot(*x[:2]) / math.fsum(config.sizes)
        pairs = itertools.pairwise(itertools.chain.from_iterable([[0], config.sizes]))
        pieces = [functools.partial(np.sum, axis=0)(x[a:b]) for a, b in pairs]
        total = sum(weights[f"w{k}"] * c for k, c in zip(itertools.count(), coefficients(2)))
        found = types.SimpleNamespace(mean=statistics.fmean(config.sizes), total=total)
        return rate * found.total + functools.reduce(operator.add, pieces), found.mean

    for k in range(CALLS):
        yield f(X + k, k)
        config.rate *= 0.9


@program(True)
def named_tuples_with_methods(wrap):
    gravity = 9.8

    class Body(typing.NamedTuple):
        height: np.ndarray
        speed: float = 0.0
        mass = 2.0

        @property
        def energy(self):
            return self.mass * (gravity * self.height + self.speed**2 / 2)

        def fallen(self, dt):
            return self._replace(height=self.height - self.speed * dt, speed=self.speed + dt)

    class Light(Body):
        def fallen(self, dt):
            return super().fallen(dt / gravity)

    class Start(typing.NamedTuple):
        height: float

        @classmethod
        def usual(cls):
            return cls(gravity)

    @wrap
    def step(body, light):
        slope = ag.grad(lambda body: body.energy.sum())(body)
        assert isinstance(light, Body) and type(slope) is Body
        return body.fallen(0.1), light.fallen(0.1), Light(slope.height * Start.usual().height)

    body, light = Body(X), Light(X, 1.0)
    for k in range(CALLS):
        body, light, made = step(body, light)
        assert (type(body), type(light), type(made)) == (Body, Light, Light)
        yield body, light, made
        gravity, Body.mass = 9.8 + (k > 10), 2.0 + (k > 20)


@program(False)
def named_tuples_that_hold_more_than_their_fields(wrap):
    class Noted(collections.namedtuple("Noted", "x")):
        scale = 1.0

    class Backwards(collections.namedtuple("Backwards", "x y")):
        def __getitem__(self, at):
            return super().__getitem__(1 - at)

    noted, f, g = Noted(X), wrap(lambda: noted.x * noted.scale), wrap(lambda b: b.x - 2 * b[0])
    for k in range(3):
        yield f(), g(Backwards(X, X + k))
        noted.scale = k + 2.0


@program(True)
def an_average_of_a_network_in_a_frozen_copy(wrap):
    net, average = ag.nn.Linear(2, 3, rng=0), ag.nn.Linear(2, 3, rng=1).freeze()

    @wrap
    def follow():
        for kept, p in zip(average.parameters(), net.parameters(), strict=True):
            kept.data += 0.1 * (p.data - kept.data)

    for _ in range(4):
        follow()
        yield average.weight


@program(True)
def the_data_of_a_loss(wrap):
    w, losses = parameter(X), []

    @wrap
    def step(x):
        value = loss(w, x)
        value.backward()
        w.data -= 0.1 * w.grad
        losses.append(float(value.data))
        return value.data, np.mean(w).data + 1

    for k in range(4):
        yield step(X * k), losses


def observed(run, wrap):
    def plain(x):
        return np.array(x.data if isinstance(x, ag.Tensor) else np.nan if x is None else x)

    return [plain(x) for seen in run(wrap) for x in leaves(seen)]


@pytest.mark.parametrize("native", [False, True], ids=["numpy", "native"])
@pytest.mark.parametrize(("run", "stays_compiled"), PROGRAMS)
def test_compiled_equals_plain(run, stays_compiled, native):
    made = []

    def compiled(f):
        made.append(ag.compile(f, native=native))
        return made[-1]

    for got, expected in zip(observed(run, compiled), observed(run, lambda f: f), strict=True):
        assert_allclose(got, expected, 1e-5 if got.itemsize == 4 else 1e-8, 1e-9, strict=True)
    assert [f.fallback for f in made if (f.fallback is None) != stays_compiled] == []


def test_a_record_costs_no_more_traces_as_it_grows():
    losses, log, samples = [], {}, np.zeros((5000, 6))

    @ag.compile
    def step(x, t):
        losses.append(x.sum())
        samples[t] = log[t] = x * len(losses)

    for t in range(5000):
        step(X + t, t)
    assert len(step._versions) <= 3
    assert (step.fallback, len(losses), len(log)) == (None, 5000, 5000)
    assert_allclose(samples, (X + np.arange(5000)[:, None]) * np.arange(1, 5001)[:, None])
    assert "np.array(samples" not in step.source  # a row is written with no copy of the rest
