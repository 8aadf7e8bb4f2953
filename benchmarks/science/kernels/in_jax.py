"""The same kernels for JAX, which needs loops of fixed bounds over slices of fixed length.

Each keeps the loops of its NumPy twin, since loops are what is timed: none becomes a call to a
library. A mask stands for a slice whose length changes. The scans carry as little as they can, and
take rows as their input instead of indexing a matrix, whose gradient would then cost its full size
at every step.
"""

import jax
import jax.numpy as jnp
from jax import lax

from . import in_numpy
from .in_numpy import ALPHA, BETA, DX, INNER, neighbours, triples


def fold(step, state, *xs):
    """The last state of a loop that calls `state = step(state, *rows)`."""
    return lax.scan(lambda state, rows: (step(state, *rows), None), state, xs)[0]


def each(function, *xs):
    return lax.map(lambda rows: function(*rows), xs)


def repeat(times, step, *state):
    return lax.fori_loop(0, times, lambda _, state: step(*state), state)


def lu(A):
    k = jnp.arange(len(A))

    def factor_row(A, i):
        def entry(row, j, column, pivot):
            value = row[j] - jnp.where(k < jnp.minimum(i, j), row, 0) @ column
            return row.at[j].set(jnp.where(j < i, value / pivot, value))

        return A.at[i].set(fold(entry, A[i], k, A.T, jnp.diag(A)))

    return fold(factor_row, A, k)


def cholesky(A):
    k = jnp.arange(len(A))

    def factor_row(A, i):
        def entry(row, j, earlier, pivot):
            value = (row[j] - jnp.where(k < j, row, 0) @ earlier) / pivot
            return row.at[j].set(jnp.where(j < i, value, row[j]))

        row = fold(entry, A[i], k, A, jnp.diag(A))
        return A.at[i].set(row.at[i].set(jnp.sqrt(row[i] - jnp.where(k < i, row, 0) @ row)))

    return fold(factor_row, A, k)


def triangular_solve(L, b):
    def entry(x, i, row, b):
        return x.at[i].set((b - row @ x) / row[i])  # x is still zero from i on

    return fold(entry, jnp.zeros_like(b), jnp.arange(len(b)), L, b)


def syrk(C, A):
    def new_row(is_lower, row, a):
        total = fold(lambda row, a, column: row + ALPHA * a * column, BETA * row, a, A.T)
        return jnp.where(is_lower, total, row)

    return each(new_row, jnp.tri(len(C), dtype=bool), C, A)


def syr2k(C, A, B):
    def add(row, a, b, column_a, column_b):
        return row + ALPHA * (column_a * b + column_b * a)

    def new_row(is_lower, row, a, b):
        return jnp.where(is_lower, fold(add, BETA * row, a, b, A.T, B.T), row)

    return each(new_row, jnp.tri(len(C), dtype=bool), C, A, B)


def symm(C, A, B):
    def add_row(C, i, a, diagonal, b):
        columns, dots = each(lambda c, b, column: (c + ALPHA * b * a, column @ a), C.T, b, B.T)
        return columns.T.at[i].add(ALPHA * (b * diagonal + dots))

    return fold(add_row, BETA * C, jnp.arange(len(C)), jnp.tril(A, -1), jnp.diag(A), B)


def trmm(A, B):
    def new_row(a, row):
        return each(lambda b, column: b + a @ column, row, B.T)

    return ALPHA * each(new_row, jnp.tril(A, -1).T, B)


def gram_schmidt(A):
    n = jnp.arange(A.shape[1])

    def step(columns, k):
        norm = jnp.sqrt(columns[k] @ columns[k])
        q = columns[k] / norm

        def project(j, column):
            r = jnp.where(j > k, q @ column, 0)
            return column - q * r, r

        columns, r = each(project, n, columns)
        return columns, (q, r.at[k].set(norm))

    _, (Q, R) = lax.scan(step, A.T, n)
    return jnp.concatenate([Q.T, R])


def durbin(r):
    n = len(r)

    def flip_first(k, x):
        return lax.dynamic_slice_in_dim(jnp.pad(jnp.flip(x), (0, n)), n - k, n)

    def step(state, k, r_k):
        y, alpha, beta = state
        beta, flipped = beta * (1 - alpha * alpha), flip_first(k, y)
        alpha = -(r_k + r @ flipped) / beta
        return (y + alpha * flipped).at[k].set(alpha), alpha, beta

    return fold(step, (jnp.zeros(n).at[0].set(-r[0]), -r[0], 1.0), jnp.arange(1, n), r[1:])[0]


def covariance(data):
    data = data - data.mean(axis=0)
    return each(lambda column: column @ data / (len(data) - 1), data.T)


def seidel_2d(A):
    def entry(left, partial):
        value = (partial + left) / 9
        return value, value

    def new_row(above, rows):
        row, below = rows
        partial = row[1:-1] + triples(above) + row[2:] + triples(below)
        row = row.at[1:-1].set(lax.scan(entry, row[0], partial)[1])
        return row, row

    def sweep(A):
        return (A.at[1:-1].set(lax.scan(new_row, A[0], (A[1:-1], A[2:]))[1]),)

    return repeat(7, sweep, A)[0]


def back_and_forth(times, stencil, A, B):
    inner = (slice(1, -1),) * A.ndim

    def step(A, B):
        B = B.at[inner].set(stencil(A))
        return A.at[inner].set(stencil(B)), B

    return repeat(times, step, A, B)[0]


def jacobi_1d(A, B):
    return back_and_forth(800, lambda A: 0.33333 * triples(A), A, B)


def jacobi_2d(A, B):
    return back_and_forth(50, lambda A: 0.2 * (A[INNER] + neighbours(A)), A, B)


def heat_3d(A, B):
    return back_and_forth(25, in_numpy.diffused, A, B)


def fdtd(ex, ey, hz, source):
    def step(fields, source):
        ex, ey, hz = fields
        ey = ey.at[0].set(source).at[1:].add(-0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].add(-0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return ex, ey, hz.at[:-1, :-1].add(-0.7 * curl)

    return fold(step, (ex, ey, hz), source)[2]


def substitute_back(last, factors, offsets):
    def step(x, row):
        x = row[0] * x + row[1]
        return x, x

    return lax.scan(step, last, (factors, offsets), reverse=True)[1]


def adi(u):
    def eliminate(state, old):
        p, q = state
        pivot = 1.8 - 0.4 * p
        state = 0.4 / pivot, (0.4 * (old[:-2] + old[2:]) + 0.2 * old[1:-1] + 0.4 * q) / pivot
        return state, state

    def half_step(u):
        _, (p, q) = lax.scan(eliminate, (jnp.zeros_like(u[0, 1:-1]), u[0, 1:-1]), u[1:-1])
        return u.at[INNER].set(substitute_back(u[-1, 1:-1], p, q))

    return repeat(5, lambda u: (half_step(half_step(u).T).T,), u)[0]


def deriche(image):
    def feed_back(state, x):
        y = x + 0.84 * state[0] - 0.6 * state[1]
        return (y, state[0]), y

    def smoothed(x):
        start = (jnp.zeros_like(x[0]),) * 2
        _, down = lax.scan(feed_back, start, 0.11 * x[2:] - 0.06 * x[1:-1])
        _, up = lax.scan(feed_back, start, 0.1 * x[1:-1] - 0.07 * x[2:], reverse=True)
        return jnp.pad(down, ((2, 0), (0, 0))) + jnp.pad(up, ((0, 2), (0, 0)))

    return smoothed(smoothed(image.T).T)


def convolution(images, filters):
    def windows(x):
        k = len(filters)
        return jnp.stack([x[i : len(x) - k + 1 + i] for i in range(k)], axis=1)

    def pixel(patch):  # by column, row, image and channel
        return jnp.einsum("jinc,ijco->no", patch, filters)

    def new_row(strip):
        return each(pixel, windows(jnp.moveaxis(strip, 2, 0)))

    return jnp.moveaxis(each(new_row, windows(jnp.moveaxis(images, 1, 0))), 2, 0)


def vertical_advection(u, wind):
    def eliminate(state, level):
        (c, d), (below, above, explicit) = state, level
        pivot = 1 - below - above - below * c
        state = above / pivot, (explicit - below * d) / pivot
        return state, state

    u, wind = jnp.moveaxis(u, 2, 0), jnp.moveaxis(wind, 2, 0)
    below, above = -0.25 * wind[1:-1], 0.25 * wind[2:]
    flux = below * (u[:-2] - u[1:-1]) + above * (u[2:] - u[1:-1])
    _, (c, d) = lax.scan(eliminate, (jnp.zeros_like(u[0]),) * 2, (below, above, u[1:-1] - flux))
    return jnp.moveaxis(u.at[1:-1].set(substitute_back(u[-1], -c, d)), 0, 2)


def cavity_flow(u, v, p):
    def step(u, v, p):
        def relax(p):
            p = jnp.pad((neighbours(p) - DX**2 * source) / 4, 1, mode="edge")
            return (p.at[-1].set(0),)

        source = in_numpy.pressure_source(u, v)
        (p,) = repeat(5, relax, p)
        new_u = in_numpy.carried(u, u, v, in_numpy.by_x(p))
        new_v = in_numpy.carried(v, u, v, in_numpy.by_y(p))
        return jnp.pad(new_u, 1).at[-1].set(1), jnp.pad(new_v, 1), p

    return repeat(25, step, u, v, p)[0]


def sparse_product(values, x, columns, starts):
    """The one exception: rows whose lengths are data have no fair form as a loop."""
    n = len(starts) - 1
    rows = jnp.repeat(jnp.arange(n), jnp.diff(starts), total_repeat_length=len(values))
    return jax.ops.segment_sum(values * x[columns], rows, n, indices_are_sorted=True)
