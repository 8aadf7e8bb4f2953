"""Kernels without loops or writes. Each is written once, and given NumPy or JAX's copy of it."""


def matrix_chain(np, A, B, C, D):
    return 1.5 * A @ B @ C + 1.2 * D


def rank_two_update(np, A, u1, v1, u2, v2, y):
    A = A + np.outer(u1, v1) + np.outer(u2, v2)
    return 1.5 * A @ (1.2 * y @ A)


def normal_equations(np, A, x):
    return (A @ x) @ A


def softmax(np, scores):
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return scores * weights / np.sum(weights, axis=-1, keepdims=True)


def arc_distance(np, latitude1, longitude1, latitude2, longitude2):
    across = np.cos(latitude1) * np.cos(latitude2) * np.sin((longitude2 - longitude1) / 2) ** 2
    haversine = np.sin((latitude2 - latitude1) / 2) ** 2 + across
    return 2 * np.arctan2(np.sqrt(haversine), np.sqrt(1 - haversine))


def limited_diffusion(np, field, rate):
    """Of fourth order, with no flux that would sharpen a peak."""
    middle = field[1:-1, 1:-1]
    bend = 4 * middle - field[2:, 1:-1] - field[:-2, 1:-1] - field[1:-1, 2:] - field[1:-1, :-2]

    def outflow(axis):
        part = (slice(None),) * (1 - axis) + (slice(1, -1),)
        flux = np.diff(bend[part], axis=axis)
        return np.diff(np.where(flux * np.diff(middle[part], axis=axis) > 0, 0, flux), axis=axis)

    return middle[1:-1, 1:-1] - rate * (outflow(0) + outflow(1))


def gravity(np, positions, masses):
    gaps = positions[None] - positions[:, None]
    pulls = (np.sum(gaps**2, axis=-1) + 0.01) ** -1.5 * masses
    return np.linalg.norm(np.einsum("ij,ijk->ik", pulls, gaps), axis=1)


def gaussian_process(np, points, y):
    K = np.exp(-50 * (points[:, None] - points) ** 2) + 0.1 * np.eye(len(y))
    return y @ np.linalg.solve(K, y) / 2 + np.sum(np.log(np.diag(np.linalg.cholesky(K))))
