"""Numerical kernels as NumPy users write them, with loops and writes in place."""

import numpy as np

ALPHA, BETA = 1.5, 1.2
INNER = np.s_[1:-1, 1:-1]


def lu(A):
    n = len(A)
    for i in range(n):
        for j in range(i):
            A[i, j] -= A[i, :j] @ A[:j, j]
            A[i, j] /= A[j, j]
        for j in range(i, n):
            A[i, j] -= A[i, :i] @ A[:i, j]
    return A


def cholesky(A):
    for i in range(len(A)):
        for j in range(i):
            A[i, j] -= A[i, :j] @ A[j, :j]
            A[i, j] /= A[j, j]
        A[i, i] = np.sqrt(A[i, i] - A[i, :i] @ A[i, :i])
    return A


def triangular_solve(L, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - L[i, :i] @ x[:i]) / L[i, i]
    return x


def syrk(C, A):
    for i in range(len(A)):
        C[i, : i + 1] *= BETA
        for k in range(A.shape[1]):
            C[i, : i + 1] += ALPHA * A[i, k] * A[: i + 1, k]
    return C


def syr2k(C, A, B):
    for i in range(len(A)):
        C[i, : i + 1] *= BETA
        for k in range(A.shape[1]):
            C[i, : i + 1] += ALPHA * (A[: i + 1, k] * B[i, k] + B[: i + 1, k] * A[i, k])
    return C


def symm(C, A, B):
    C *= BETA
    dots = np.zeros_like(C[0])
    for i in range(len(C)):
        for j in range(C.shape[1]):
            C[:i, j] += ALPHA * B[i, j] * A[i, :i]
            dots[j] = B[:i, j] @ A[i, :i]
        C[i] += ALPHA * (B[i] * A[i, i] + dots)
    return C


def trmm(A, B):
    for i in range(len(B)):
        for j in range(B.shape[1]):
            B[i, j] += A[i + 1 :, i] @ B[i + 1 :, j]
    B *= ALPHA
    return B


def gram_schmidt(A):
    n = A.shape[1]
    Q, R = np.zeros_like(A), np.zeros_like(A, shape=(n, n))
    for k in range(n):
        R[k, k] = np.sqrt(A[:, k] @ A[:, k])
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, n):
            R[k, j] = Q[:, k] @ A[:, j]
            A[:, j] -= Q[:, k] * R[k, j]
    return np.concatenate([Q, R])


def durbin(r):
    y, alpha, beta = np.zeros_like(r), -r[0], 1.0
    y[0] = alpha
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.flip(r[:k]) @ y[:k]) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def covariance(data):
    rows, n = data.shape
    data -= data.mean(axis=0)
    C = np.zeros_like(data, shape=(n, n))
    for i in range(n):
        C[i:, i] = C[i, i:] = data[:, i] @ data[:, i:] / (rows - 1)
    return C


def triples(row):
    return row[:-2] + row[1:-1] + row[2:]


def seidel_2d(A):
    for _ in range(7):
        for i in range(1, len(A) - 1):
            A[i, 1:-1] += triples(A[i - 1]) + A[i, 2:] + triples(A[i + 1])
            for j in range(1, A.shape[1] - 1):
                A[i, j] += A[i, j - 1]
                A[i, j] /= 9
    return A


def jacobi_1d(A, B):
    for _ in range(800):
        B[1:-1] = 0.33333 * triples(A)
        A[1:-1] = 0.33333 * triples(B)
    return A


def neighbours(A):
    return A[1:-1, :-2] + A[1:-1, 2:] + A[:-2, 1:-1] + A[2:, 1:-1]


def jacobi_2d(A, B):
    for _ in range(50):
        B[INNER] = 0.2 * (A[INNER] + neighbours(A))
        A[INNER] = 0.2 * (B[INNER] + neighbours(B))
    return A


def diffused(A):
    centre = A[1:-1, 1:-1, 1:-1]
    return (
        centre
        + 0.125 * (A[2:, 1:-1, 1:-1] - 2 * centre + A[:-2, 1:-1, 1:-1])
        + 0.125 * (A[1:-1, 2:, 1:-1] - 2 * centre + A[1:-1, :-2, 1:-1])
        + 0.125 * (A[1:-1, 1:-1, 2:] - 2 * centre + A[1:-1, 1:-1, :-2])
    )


def heat_3d(A, B):
    for _ in range(25):
        B[1:-1, 1:-1, 1:-1] = diffused(A)
        A[1:-1, 1:-1, 1:-1] = diffused(B)
    return A


def fdtd(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0] = source[t]
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def adi(u):
    """Diffusion by alternating directions: implicit down the columns, and then along the rows."""

    def half_step(old, new):
        p, q = np.zeros_like(old), new.copy()
        for i in range(1, len(old) - 1):
            pivot = 1.8 - 0.4 * p[i - 1, 1:-1]
            explicit = 0.4 * (old[i, :-2] + old[i, 2:]) + 0.2 * old[i, 1:-1]
            p[i, 1:-1] = 0.4 / pivot
            q[i, 1:-1] = (explicit + 0.4 * q[i - 1, 1:-1]) / pivot
        for i in range(len(old) - 2, 0, -1):
            new[i, 1:-1] = p[i, 1:-1] * new[i + 1, 1:-1] + q[i, 1:-1]

    v = u.copy()
    for _ in range(5):
        half_step(u, v)
        half_step(v.T, u.T)
    return u


def deriche(image):
    """A recursive smoothing filter, run both ways along each axis."""

    def smoothed(x):
        down, up = np.zeros_like(x), np.zeros_like(x)
        for i in range(2, len(x)):
            down[i] = 0.11 * x[i] - 0.06 * x[i - 1] + 0.84 * down[i - 1] - 0.6 * down[i - 2]
        for i in range(len(x) - 3, -1, -1):
            up[i] = 0.1 * x[i + 1] - 0.07 * x[i + 2] + 0.84 * up[i + 1] - 0.6 * up[i + 2]
        return down + up

    return smoothed(smoothed(image.T).T)


def convolution(images, filters):
    (count, height, width, _), k = images.shape, len(filters)
    out = np.zeros_like(images, shape=(count, height - k + 1, width - k + 1, filters.shape[-1]))
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            out[:, i, j] = np.sum(images[:, i : i + k, j : j + k, :, None] * filters, (1, 2, 3))
    return out


def vertical_advection(u, wind):
    """An implicit step in each column of air, by the Thomas algorithm."""
    c, d = np.zeros_like(u), np.zeros_like(u)
    for k in range(1, u.shape[2] - 1):
        below, above = -0.25 * wind[:, :, k], 0.25 * wind[:, :, k + 1]
        flux = below * (u[:, :, k - 1] - u[:, :, k]) + above * (u[:, :, k + 1] - u[:, :, k])
        pivot = 1 - below - above - below * c[:, :, k - 1]
        c[:, :, k] = above / pivot
        d[:, :, k] = (u[:, :, k] - flux - below * d[:, :, k - 1]) / pivot
    for k in range(u.shape[2] - 2, 0, -1):
        u[:, :, k] = d[:, :, k] - c[:, :, k] * u[:, :, k + 1]
    return u


DX, DT = 1 / 30, 0.001


def by_x(f):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * DX)


def by_y(f):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * DX)


def pressure_source(u, v):
    return (by_x(u) + by_y(v)) / DT - by_x(u) ** 2 - 2 * by_y(u) * by_x(v) - by_y(v) ** 2


def carried(f, u, v, push):
    upwind = u[INNER] * (f[INNER] - f[1:-1, :-2]) + v[INNER] * (f[INNER] - f[:-2, 1:-1])
    return f[INNER] + DT * (0.1 * (neighbours(f) - 4 * f[INNER]) / DX**2 - upwind / DX - push)


def cavity_flow(u, v, p):
    """The Navier–Stokes equations in a box whose lid moves."""
    for _ in range(25):
        source = pressure_source(u, v)
        for _ in range(5):
            p[INNER] = (neighbours(p) - DX**2 * source) / 4
            p[:, -1], p[:, 0] = p[:, -2], p[:, 1]
            p[0], p[-1] = p[1], 0
        u[INNER], v[INNER] = carried(u, u, v, by_x(p)), carried(v, u, v, by_y(p))
        u[0] = u[:, 0] = u[:, -1] = v[0] = v[-1] = v[:, 0] = v[:, -1] = 0
        u[-1] = 1
    return u


def sparse_product(values, x, columns, starts):
    y = np.zeros_like(x, shape=len(starts) - 1)
    for i in range(len(y)):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return y
