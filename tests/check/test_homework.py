"""`expected=`, on code as students write it: with the usual mistakes, and with none."""

import re

import numpy as np
import pytest

import autograd_lite as ag

rng = np.random.default_rng(0)
X, W, V = rng.normal(size=(6, 4)), rng.normal(size=(4, 3)), rng.normal(size=(4, 4))
COFACTORS = np.linalg.det(W[:3]) * np.linalg.inv(W[:3]).T
STYLES = ["followed", "item", "dot", "rows"]


def network(style, dtype=np.float64, sizes=(6, 4, 5, 3), scale=0.5, l2=0.05):
    """A loss, its arguments, and `gradients(mistake)`."""
    n, d, hidden, classes = sizes
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(n, d)).astype(dtype), rng.integers(classes, size=n)
    shapes = [(d, hidden), (hidden,), (hidden, classes), (classes,)]
    arrays = [(scale * rng.normal(size=shape)).astype(dtype) for shape in shapes]

    def softmax(scores):
        e = np.exp(scores - scores.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    def loss(W1, b1, W2, b2):
        h = np.maximum(0, (X.dot(W1) if style == "dot" else X @ W1) + b1)
        p, penalty = softmax(h @ W2 + b2), l2 / 2 * ((W1 * W1).sum() + (W2**2).sum())
        if style == "rows":
            losses = np.zeros(n)
            for i in range(n):
                losses[i] = -np.log(p[i][y[i]] + 1e-10)
            return float(losses.mean() + penalty)
        data = -np.log(p[np.arange(n), y] + 1e-10).mean()
        return data + (penalty.item() if style == "item" else penalty)

    def gradients(mistake=None):
        W1, b1, W2, b2 = arrays
        h = np.maximum(0, X @ W1 + b1)
        d = softmax(h @ W2 + b2) - np.eye(classes, dtype=dtype)[y]
        d = d * {"sum": 1, "sign": -1 / n}.get(mistake, 1 / n)
        dh = d @ W2.T * (1 if mistake == "mask" else h > 0)
        rate = {"no penalty": 0, "double penalty": 2 * l2}.get(mistake, l2)
        dW1 = X.T @ dh + rate * W1
        db1 = {"unsummed": dh, "mean": dh.mean(0), "kept": dh.sum(0)[None]}.get(mistake, dh.sum(0))
        return [dW1.T if mistake == "transposed" else dW1, db1, h.T @ d + rate * W2, d.sum(0)]

    return loss, arrays, gradients


def failure(*args, **settings):
    with pytest.raises(ag.GradientError) as caught:
        ag.gradcheck(*args, **settings)
    assert not caught.value.report
    return str(caught.value).partition("\n\n")[0]


@pytest.mark.parametrize(("dtype", "sizes"), [("f", (6, 4, 5, 3)), ("d", (10, 50, 30, 10))])
@pytest.mark.parametrize("style", STYLES)
def test_right_homework_passes(style, dtype, sizes):
    loss, arrays, gradients = network(style, dtype, sizes, scale=1 / sizes[1] ** 0.5)
    report = ag.gradcheck(loss, *arrays, expected=gradients())
    assert [row.agree for row in report.rows] == [x.size for x in arrays]
    assert ("differences alone" in str(report)) == (style != "followed")


MISTAKES = {  # the arrays that are wrong, and what is said
    "sum": ("W1 b1 W2 b2", "W1: your gradient is 6× the true one, apart from an L2 penalty's"),
    "sign": ("W1 b1 W2 b2", "b2: your gradient has the wrong sign. At b2["),
    "mask": ("W1 b1", "W1: your gradient is wrong in"),
    "no penalty": ("W1 W2", "W2: your gradient lacks 0.05·W2."),
    "double penalty": ("W1 W2", "W1: your gradient has 0.05·W1 too much."),
    "unsummed": (
        "b1",
        "shape (6, 5), but b1 has shape (5,): it was not summed. Write .sum(axis=0)",
    ),
    "mean": ("b1", "b1: your gradient is 1/6 of the true one."),
    "kept": ("b1", "Its values are right: write .reshape(b1.shape)"),
    "transposed": ("W1", "but W1 has shape (4, 5): it is the transpose"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize(("style", "dtype"), [("followed", "f"), ("dot", "d"), ("dot", "f")])
def test_a_mistake_is_named_in_the_arrays_that_have_it(style, dtype, mistake):
    loss, arrays, gradients = network(style, dtype)
    message, (names, words) = failure(loss, *arrays, expected=gradients(mistake)), MISTAKES[mistake]
    assert words in message
    assert [line.partition(":")[0] for line in message.splitlines()] == names.split()


@pytest.mark.parametrize("style", ["followed", "dot"])
def test_a_small_penalty_is_missed_in_a_large_array(style):
    loss, arrays, gradients = network(style, sizes=(10, 50, 30, 10), scale=0.1, l2=1e-4)
    assert "lacks 0.0001·W1" in failure(loss, *arrays, expected=gradients("no penalty"))


def test_a_penalty_that_backward_misses_too():
    loss, arrays, gradients = network("item")
    assert "lacks 0.05·W1" in failure(loss, *arrays, expected=gradients("no penalty"))


@pytest.mark.parametrize("style", ["followed", "rows"])
def test_a_guard_in_the_log_does_not_fail_p_minus_t(style):
    loss, arrays, gradients = network(style, scale=2.0)  # so that some p is far below 1e-6
    assert "taken to be zero" in str(ag.gradcheck(loss, *arrays, expected=gradients()))
    assert "lacks 0.05·W1" in failure(loss, *arrays, expected=gradients("no penalty"))
    assert ag.gradcheck(loss, *arrays, expected=gradients(), rtol=1e-8)
    assert failure(loss, *arrays, expected=[g * (1 + 1e-7) for g in gradients()], rtol=1e-8)


@pytest.mark.parametrize(
    "scores", [X.dot, lambda W: np.dot(X, W), lambda W: np.einsum("ij,jk", X, W)]
)
@pytest.mark.parametrize("guard", [1e-10, np.float32(1e-7)])
def test_a_guard_is_seen_however_the_scores_are_made(scores, guard):
    def loss(W):
        e = np.exp(scores(W))
        return -np.log((e / e.sum(axis=1, keepdims=True) + guard)[:, 0]).sum()

    gradient = X.T @ (ag.nn.softmax(X @ (20 * W)) - [1, 0, 0])
    assert "taken to be zero" in str(ag.gradcheck(loss, 20 * W, expected=[gradient]))
    assert "has the wrong sign" in failure(loss, 20 * W, expected=[-gradient])


def test_a_minimum_is_judged_by_the_slopes_around_it():
    def loss(w):
        return float(np.sum((X.dot(w) - np.arange(6)) ** 2))

    best = np.linalg.lstsq(X, np.arange(6))[0]
    gradient = 2 * X.T @ (X @ best - np.arange(6))
    assert gradient.any() and ag.gradcheck(loss, best, expected=[gradient])
    assert "is wrong" in failure(loss, best, expected=[gradient + 1e-6])
    assert "cannot be confirmed" in failure(lambda x: float(1e14 + x.sum()), W, expected=[W**0])


def test_a_gradient_may_also_allow_for_the_guard():
    p = np.array([1e-10, 0.5, 1e-9])
    assert not ag.gradcheck(lambda p: np.log(p + 1e-10).sum(), p, expected=[1 / (p + 1e-10)]).notes


def test_a_tiny_constant_outside_a_log_counts():
    x = np.array([1e-9, 2e-9])
    assert failure(lambda x: np.sqrt(x + 1e-8).sum(), x, expected=[0.5 / np.sqrt(x)])


@pytest.mark.parametrize("wrap", [lambda loss: loss, float])
class TestWithAndWithoutTheEngine:
    def said(self, wrap, x, gradient, **settings):
        return failure(lambda x: wrap(np.sin(x).sum()), x, expected=[gradient], **settings)

    def test_other_mistakes(self, wrap):
        assert "is the transpose of the true one" in self.said(wrap, V, np.cos(V).T)
        assert "is 1.001× the true one" in self.said(wrap, V, 1.001 * np.cos(V))
        assert "lacks 0.1·sign(x)" in self.said(wrap, V, np.cos(V) - 0.1 * np.sign(V))
        assert "is not finite" in self.said(wrap, V, V * np.nan)
        assert "is zero" in self.said(wrap, V, 0 * V)
        assert "not averaged" in self.said(wrap, V[0], np.cos(V[0]) + X - X.mean(0))
        assert "is 2× the true one" in self.said(wrap, 0.3, 2 * np.cos(0.3))

    @pytest.mark.parametrize("size", [1, 2, 3, 1000])
    def test_no_mistake_is_named_that_is_not_there(self, wrap, size):
        x, noise = np.random.default_rng(size).normal(size=(2, size))
        assert "x: your gradient is wrong" in self.said(wrap, x, np.cos(x) + noise)
        assert "x: your gradient is wrong" in self.said(wrap, x, np.cos(x) + 0.3 * (x == x[0]))
        assert self.said(wrap, x, np.append(noise, 1)).endswith(f"has shape ({size},).")

    def test_one_part_in_a_million(self, wrap):
        def f(x):
            return wrap(np.sin(x).sum())

        assert ag.gradcheck(f, W, expected=[np.cos(W) * (1 + 9e-7)])
        assert failure(f, W, expected=[np.cos(W) * (1 + 2e-6)])
        assert failure(f, W, expected=[np.cos(W) * (1 + 9e-7)], rtol=1e-7)
        assert ag.gradcheck(f, W, expected=[np.cos(W) * 1.005], rtol=0.01)

    def test_a_small_entry_beside_a_large_one_counts(self, wrap):
        x, units = np.array([0.3, 0.4]), np.array([1e7, 1])
        assert "x[1]" in failure(lambda x: wrap(x @ units), x, expected=[units * [1, 1.1]])

    def test_a_bias_before_batch_norm_in_float32(self, wrap):
        x, g = X.astype(np.float32), np.cos(X).astype(np.float32)

        def f(b, other):
            return wrap(np.sum((x + b - (x + b).mean(0)) * g) + 3 * other)

        rounding = (g - g.mean(0)).sum(0)
        assert rounding.any() and ag.gradcheck(f, x[0], 1.0, expected=[rounding, 3.0])

    def test_a_function_that_ignores_its_argument(self, wrap):
        message = failure(lambda _: wrap(np.sin(W).sum()), W, expected=[np.cos(W)])
        assert "Does the function use the value that it is given?" in message

    def test_an_object_that_holds_the_weights_keeps_an_array(self, wrap):
        held = {}

        def f(W):
            held["W"] = W
            return wrap(np.sin(held["W"]).sum())

        assert ag.gradcheck(f, W, expected=[np.cos(W)])
        assert type(held["W"]) is np.ndarray and (held["W"] == W).all()


@pytest.mark.parametrize(
    ("f", "gradient"),
    [
        (lambda W: np.sin(W).sum(), np.cos(W)),
        (lambda W: float(np.sin(W).sum()), np.cos(W)),
        (lambda W: np.tanh(X.dot(W)).sum(), X.T @ np.cosh(X @ W) ** -2),
        (lambda W: np.sum(np.maximum(X.dot(W), 0) ** 2), 2 * X.T @ np.maximum(X @ W, 0)),
        (lambda W: np.linalg.det(np.asarray(W)[:3]), np.pad(COFACTORS, [(0, 1), (0, 0)])),
    ],
)
def test_rtol_may_ask_for_twelve_digits(f, gradient):
    assert ag.gradcheck(f, W, expected=[gradient], rtol=1e-12)
    assert failure(f, W, expected=[gradient * (1 + 1e-11)], rtol=1e-12)


def test_digits_that_the_function_rounds_away_are_not_called_wrong():
    def f(x):
        return float(1e4 + np.sin(x).sum())

    message = failure(f, W, expected=[np.cos(W)], rtol=1e-12)
    reached = float(re.match(r"No mistake was found.* only to (\S+),", message)[1])
    assert reached < 1e-9 and ag.gradcheck(f, W, expected=[np.cos(W)], rtol=1.1 * reached)


def test_rtol_has_a_range():
    for rtol in (1e-12, 0, -1, 2, np.nan):
        with pytest.raises(ValueError, match="rtol must be"):
            ag.gradcheck(np.sin, W, rtol=rtol)


def test_a_loss_that_is_returned_with_its_gradient():
    message = failure(lambda W: (np.sin(W).sum(), np.cos(W)), W, expected=[np.cos(W)])
    assert "shapes (), (4, 3)" in message and "return that alone" in message


def test_a_function_that_rounds_to_float32_inside():
    def f(W):
        scores = np.zeros((6, 3), np.float32)
        scores[:] = X.dot(W)
        return np.tanh(scores).sum()

    gradient = X.T @ np.cosh(X @ W) ** -2
    assert ag.gradcheck(f, W, expected=[gradient])
    assert "has the wrong sign" in failure(f, W, expected=[-gradient])


def test_differences_that_see_nothing_confirm_nothing():
    assert "cannot be confirmed" in failure(lambda x: float(1e20 + x.sum()), W, expected=[3 * W])


def test_a_bug_in_the_function_is_its_own_error():
    with pytest.raises(ValueError, match="not aligned"):
        ag.gradcheck(lambda W: X.dot(W.T).sum(), W, expected=[W])


def test_tensors_that_are_read_as_arrays():
    w = ag.Tensor(W, requires_grad=True)
    assert ag.gradcheck(lambda: X.dot(w).sum(), wrt=w, expected=X.T @ np.ones((6, 3)))
    assert w.requires_grad and (w.data == W).all()


def test_a_pole_is_not_taken_for_a_mistake():
    x = np.array([0.0, 1.0, 4.0])
    message = failure(lambda x: np.sqrt(x).sum(), x, expected=[np.array([0, 0.5, 0.25])])
    assert "is wrong. At x[0] yours is 0, and the true one is not finite" in message
    doubled = np.array([np.inf, 1, 0.5])
    assert "is 2× the true" in failure(lambda x: float(np.sqrt(x).sum()), x, expected=[doubled])


def test_an_empty_array():
    message = failure(lambda a, b: float(a), 1.0, W[0, :0], expected=[1, [0, 0]])
    assert message == "b: your gradient has shape (2,), but b has shape (0,)."


def relu_network(product, X, arrays, slope_at_zero):
    """A loss of alternating weights and biases, and its gradients by one convention."""

    def forward(*arrays):
        inputs, scores = [X], []
        for W, b in zip(arrays[::2], arrays[1::2], strict=True):
            scores.append(product(inputs[-1], W) + b)
            inputs.append(np.maximum(scores[-1], 0))
        return inputs, scores

    def loss(*arrays):
        return np.sum((forward(*arrays)[1][-1] - X[:, :2]) ** 2) / 2

    (inputs, scores), gradients = forward(*arrays), []
    d = scores[-1] - X[:, :2]
    for k in reversed(range(len(scores))):
        gradients[:0] = inputs[k].T @ d, d.sum(0)
        d = d @ arrays[2 * k].T * np.heaviside(scores[k - 1], slope_at_zero) if k else None
    return loss, gradients


@pytest.mark.parametrize("slope_at_zero", [0, 0.5, 1])
@pytest.mark.parametrize("product", [np.matmul, lambda x, W: x.dot(W)])
@pytest.mark.parametrize("middle", [[], [-abs(V[:3, :3]) + np.eye(3), np.zeros(3)]])
def test_no_convention_is_wrong_at_zero_weights(middle, product, slope_at_zero):
    arrays = [0 * W, np.zeros(3), *middle, V[:3, :2], np.zeros(2)]
    loss, gradients = relu_network(product, X, arrays, slope_at_zero)
    assert ag.gradcheck(loss, *arrays, expected=gradients)
    gradients[-1] = gradients[-1] / 6
    (line,) = failure(loss, *arrays, expected=gradients).splitlines()
    assert "your gradient is 1/6 of the true one" in line


def test_what_kinks_hide_is_said():
    def f(W, b):
        return np.sum(np.maximum(X.dot(W), 0) * X[:, :3]) + b

    gradient = X.T @ X[:, :3]
    assert "at a kink, it cannot be judged" in str(
        ag.gradcheck(f, 0 * W, 1.0, expected=[gradient, 1])
    )
    assert "compared nothing" in failure(lambda x: float(abs(x)), 0.0, expected=[2.0])
    assert "your gradient is wrong" in failure(lambda x: float(abs(x)), 0.0, expected=[50.0])


@pytest.mark.parametrize("product", [np.matmul, lambda x, W: x.dot(W)])
@pytest.mark.parametrize("factor", [6, 1 / 6, -1])
def test_a_small_kink_excuses_no_large_mistake(product, factor):
    def lasso(W, b):
        return np.sum((product(X, W) + b - X[:, :3]) ** 2) / 2 + np.sum(abs(W)) / 100

    gradients = [-X.T @ X[:, :3], -X[:, :3].sum(0)]
    assert ag.gradcheck(lasso, 0 * W, np.zeros(3), expected=gradients)
    gradients[0] = factor * gradients[0]
    (line,) = failure(lasso, 0 * W, np.zeros(3), expected=gradients).splitlines()
    assert line.startswith("W: your gradient") and "There is a kink here" in line


@pytest.mark.parametrize("convert", [float, np.sum])
def test_a_kink_excuses_no_large_mistake_at_another_zero(convert):
    def f(w):
        return convert(abs(w[0]) + 3 * w[1] + w[2] ** 2)

    w = np.array([0.0, 0.0, 1.0])
    assert "At w[1] yours is −77" in failure(f, w, expected=[np.array([0, -77, 2.0])])
