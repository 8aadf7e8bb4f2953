import inspect
import subprocess
import sys

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.nn import relu

X, W1, W2, A, B = (
    np.random.default_rng(0).normal(size=shape) + shift
    for shift, shape in zip(
        (0, 0.1, 0.2, 0.3, 0.7), [(5, 3), (3, 4), (4, 2), (3, 3), (3, 3)], strict=True
    )
)


def primitive(forward, *rules, name="squash", **settings):
    def function(*arrays):
        return forward(*arrays)

    function.__name__ = name
    return ag.primitive(*rules, **settings)(function)


def squash_times(factor):
    return primitive(np.tanh, lambda g, out, x: factor * g * (1 - out * out))


def failure(*args, **settings):
    with pytest.raises(ag.GradientError) as caught:
        ag.gradcheck(*args, **settings)
    return caught.value


def test_the_report_is_a_true_table():
    report = ag.gradcheck(lambda W1, W2, n: np.sum(np.tanh(X @ W1) @ W2) * n, W1, W2, 3)
    assert report
    assert [(row.name, row.agree) for row in report.rows] == [("W1", 12), ("W2", 8)]
    assert "W1  (3, 4)  each entry  12 of 12" in str(report)


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1, 1e9, 1e200])
def test_the_message_names_the_operation_its_line_and_what_it_affects(scale):
    squash, line = squash_times(2), inspect.currentframe().f_lineno + 3

    def loss(W1, W2, bias):
        return scale * np.sum(squash(X @ W1 @ W2) + bias)

    error = failure(loss, W1 / 4, W2, 0.5)
    assert isinstance(error, AssertionError) and error.culprits == ["squash"]
    assert not error.report
    assert str(error).startswith(
        f"`squash` (test_gradcheck.py:{line}): backward is 2.00× the numerical derivative. "
        "Affects W1, W2. Worst entry W1["
    )


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (lambda g, out, x: -g * np.cos(x), "wrong sign"),
        (lambda g, out, x: 1.001 * g * np.cos(x), "1.001×"),
        (lambda g, out, x: (g * np.cos(x)).T, "is the transpose"),
        (lambda g, out, x: g * np.cos(x.T), "transpose of its input"),
        (lambda g, out, x: np.cos(x), "ignores the incoming gradient"),
        (lambda g, out, x: 0 * g, "is zero"),
        (lambda g, out, x: g * np.nan, "not finite"),
        (lambda g, out, x: g * out, "differs"),
    ],
)
def test_usual_mistakes_are_recognised(rule, words):
    error = failure(lambda x: np.sum(B * primitive(np.sin, rule)(x)), A)
    assert error.culprits == ["squash"] and words in str(error)


def test_a_transposed_shape():
    assert "transpose" in str(failure(primitive(np.sin, lambda g, out, x: (g * np.cos(x)).T), W1))


def test_a_rule_that_ignores_g_is_caught_even_where_g_is_one():
    assert failure(primitive(np.sin, lambda g, out, x: np.cos(x)), 0.3).culprits == ["squash"]


def test_a_rule_that_counts_on_a_symmetric_input_is_not_blamed():
    def rule(g, out, a):
        return g * np.linalg.inv(a)

    def forward(a):  # reads only the lower triangle
        return 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))

    def loss(logdet, squash):
        return lambda x: squash(logdet(x @ x.T + np.eye(3)) / 9)

    right = primitive(forward, rule, name="logdet")
    doubled = primitive(forward, lambda *args: 2 * rule(*args), name="logdet")
    assert ag.gradcheck(lambda x: 1e20 + loss(right, np.tanh)(x), A)
    assert failure(loss(right, squash_times(2)), A).culprits == ["squash"]
    assert failure(loss(doubled, np.tanh), A).culprits == ["logdet"]


def test_two_wrong_rules_are_both_named():
    other = primitive(np.exp, lambda g, out, x: 3 * g * out, name="grow")
    assert failure(lambda x: other(squash_times(2)(x)), A).culprits == ["squash", "grow"]


@pytest.mark.parametrize("factor", [1, 1.001])
def test_a_joint_rule_with_several_outputs(factor):
    def rule(g, out, r, angle):
        by_r = g[0] * np.cos(angle) + g[1] * np.sin(angle)
        return by_r, factor * (g[1] * out[0] - g[0] * out[1])

    def forward(r, angle):
        return r * np.cos(angle), r * np.sin(angle), np.argmax(r)

    polar = primitive(forward, joint=rule, name="polar")
    if factor == 1:
        assert ag.gradcheck(polar, A, B[0], order=2)
    else:
        error = failure(lambda r, angle: polar(r, angle), A, B[0])
        assert error.culprits == ["polar"]
        assert "1.001× the numerical derivative for its second input. Affects angle." in str(error)


EDGES = [
    (np.log, lambda x: 1 / x, [1e-7, 1e-300, 1e300]),
    (np.sqrt, lambda x: 0.5 / np.sqrt(x), [1e-12, 1e40]),
    (np.arccos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)), [1 - 1e-6, -1 + 1e-11]),
    (np.exp, np.exp, [-700.0, 0.0, 1e-30, 700.0]),
    (np.sin, np.cos, [1e9]),
    (np.abs, np.sign, [1e-12, -1e-200]),
    (np.tan, lambda x: 1 / np.cos(x) ** 2, [np.pi / 2 - 1e-8]),
    (lambda x: np.tanh(1e9 * x), lambda x: 1e9 / np.cosh(1e9 * x) ** 2, [0.0, 1e-9]),
    (lambda x: 1e6 + x**3, lambda x: 3 * x * x, [0.5]),
    (lambda x: 1 - np.cos(x), np.sin, [1e-4]),
    (lambda x: np.log(1 + np.exp(x)), lambda x: 1 / (1 + np.exp(-x)), [-15.0]),
]


@pytest.mark.parametrize(("f", "slope", "x"), [(f, s, x) for f, s, xs in EDGES for x in xs])
def test_extremes_pass_when_right_and_fail_when_wrong(f, slope, x):
    assert ag.gradcheck(primitive(f, lambda g, out, x: g * slope(x)), x)
    assert failure(primitive(f, lambda g, out, x: 1.5 * g * slope(x)), x).culprits == ["squash"]


@pytest.mark.parametrize("x", np.linspace(-45, -20, 11))
def test_a_forward_that_cancels_its_digits_away_is_no_alarm(x):
    softplus = primitive(lambda x: np.log(1 + np.exp(x)), lambda g, out, x: g / (1 + np.exp(-x)))
    assert ag.gradcheck(softplus, x)


def test_a_forward_that_refuses_to_leave_its_domain():
    def strict_log(x):
        if (x <= 0).any():
            raise ValueError("not positive")
        return np.log(x)

    assert ag.gradcheck(primitive(strict_log, lambda g, out, x: g / x), np.array([1e-9, 1.0]))


def test_an_error_that_the_loss_drowns_is_still_found():
    assert ag.gradcheck(lambda x: 1e20 + np.sum(squash_times(1)(x)), A).rows[0].blurred == 9
    assert failure(lambda x: 1e20 + np.sum(squash_times(2)(x)), A).culprits == ["squash"]


def test_a_small_result_beside_a_large_one():
    error = failure(lambda x: (1e9 * np.sin(x), 1e-9 * squash_times(2)(x)), A)
    assert "∂f[1][" in str(error)
    x = np.linspace(-1, 1, 500)
    assert failure(lambda x: (1e9 * np.sin(x), 1e-9 * squash_times(2)(x)), x).culprits == ["squash"]


@pytest.mark.parametrize("f", [np.abs, relu, np.max, np.floor, lambda x: np.maximum(x, 0) + x * x])
def test_kinks_are_reported_and_pass(f):
    report = ag.gradcheck(lambda x: np.sum(f(x)) + np.sum(x), np.array([0.0, -0.3, 0.0]))
    assert report.kinks == 2 and "at a kink: x[0], x[2]" in str(report)


def test_a_slope_outside_a_kink_fails():
    steep = primitive(np.abs, lambda g, out, x: g * np.where(x == 0, 1.5, np.sign(x)))
    assert failure(steep, 0.0).culprits == ["squash"]


def test_kinks_that_cancel_fail_and_say_so():
    error = failure(lambda x: relu(x) - relu(-x), 0.0)
    assert not error.culprits and "kinks of `relu`" in str(error)


def test_poles():
    assert ag.gradcheck(lambda x: np.sum(np.sqrt(x)), np.array([0.0, 1.0])).rows[0].no_slope == 1
    assert "not finite" in str(failure(lambda x: np.cbrt(x**3), 0.0))


def test_masked_values_are_no_alarm():
    x = np.array([-1.0, np.nan, 4.0])
    assert ag.gradcheck(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), x).rows[0].agree == 2


@pytest.mark.parametrize("drop", [lambda x: x.data, lambda x: x.detach()])
def test_a_dropped_gradient(drop):
    assert "lost before test_gradcheck.py" in str(failure(lambda x: np.sum(x * drop(x)), A))
    assert "lost" in str(failure(lambda x: np.sum(drop(x)), A))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (np.sum, [np.arange(3)]),
        (np.sum, [np.zeros(0)]),
        (lambda: 1.0, []),
        (lambda x: 1.0, [A]),
        (np.argmax, [A]),
        (np.log, [-1.0]),
        (np.sqrt, [0.0]),
    ],
)
def test_a_check_that_compares_nothing_is_an_error(f, args):
    assert "compared nothing" in str(failure(f, *args))


def test_a_random_function_is_an_error():
    rng = np.random.default_rng(0)
    for _ in range(20):
        assert "random" in str(failure(lambda x: x * (rng.random() < 0.5) + x, 1.0))


def test_nested_arguments_and_those_never_reached():
    def f(params, label, spare):
        return {"loss": np.sum(X @ params["W"][0] @ params["W"][1]) * params["gain"]}

    report = ag.gradcheck(f, {"W": [W1, W2], "gain": 2.0, "steps": 3}, "text", A)
    names = ["params['W'][0]", "params['W'][1]", "params['gain']", "spare"]
    assert [row.name for row in report.rows] == names
    assert report.unreached == ["spare"] and "never reaches spare" in str(report)


@pytest.mark.parametrize("factor", [1, 1.001])
def test_a_float32_module_is_checked_in_float64_and_left_as_it_was(factor):
    net = ag.nn.Sequential(ag.nn.Linear(3, 4, 0), squash_times(factor), ag.nn.Linear(4, 2, 1))
    net.astype(np.float32)
    net.spare = ag.Tensor(np.ones(2), requires_grad=True)

    def loss():
        return ag.nn.mse(net(X.astype(np.float32)), np.ones((5, 2), np.float32))

    pending, borrowed = loss(), net[0].weight.data
    loss().backward()
    before = [(p.data.copy(), p.grad) for p in net.parameters()]
    if factor == 1:
        report = ag.gradcheck(loss, wrt=net)
        assert report.unreached == ["net.spare"] and report.rows[0].error < 1e-8
    else:
        assert "Affects net.layers.0.weight, net.layers.0.bias." in str(failure(loss, wrt=net))
    for p, (data, grad) in zip(net.parameters(), before, strict=True):
        np.testing.assert_array_equal(p.data, data, strict=True)
        assert p.grad is grad
    assert net[0].weight.data is borrowed
    first = net[0].weight.grad.copy()
    pending.backward()
    np.testing.assert_allclose(net[0].weight.grad, 2 * first)


def test_nothing_changes_whatever_the_function_does():
    w, other = (ag.Tensor(A, requires_grad=True) for _ in range(2))
    x, counts = B.copy(), np.ones(3, int)

    def f(x, counts):
        x *= 2
        counts += 1
        loss = np.sum(x * w * other * counts)
        loss.backward(keep_graph=True)
        return loss

    assert ag.gradcheck(f, x, counts) and ag.gradcheck(f, x, counts, wrt=w)
    with pytest.raises(ZeroDivisionError):
        ag.gradcheck(lambda: 1 / 0, wrt=[w])
    assert (x == B).all() and (counts == 1).all() and (w.data == A).all()
    assert w.grad is None and other.grad is None


def test_tensors_as_arguments_also_if_closed_over_or_untracked():
    w, constant = ag.Tensor(A, requires_grad=True, name="w"), ag.Tensor(B)
    with ag.no_grad():
        report = ag.gradcheck(lambda a, b: np.sum(np.sin(w @ b)), w, constant)
    assert [(row.name, row.agree) for row in report.rows] == [("w", 9), ("b", 9)]
    assert not constant.requires_grad
    assert ag.gradcheck(lambda a: a, w)


def test_a_penalty_over_the_modules_own_parameters():
    net = ag.nn.Linear(3, 2, rng=0)
    report = ag.gradcheck(lambda: sum(np.sum((p + 1) ** 2) for p in net.parameters()), wrt=net)
    assert [row.agree for row in report.rows] == [6, 2]


def test_bad_calls_show_the_fix():
    with pytest.raises(TypeError, match="requires_grad=True"):
        ag.gradcheck(lambda: 1.0, wrt=[A])
    with pytest.raises(TypeError, match="lambda"):
        ag.gradcheck(ag.Tensor(1.0))
    with pytest.raises(ValueError, match="order must be"):
        ag.gradcheck(np.sin, 1.0, order=3)
    with pytest.raises(ValueError, match="each of the 2 checked arrays"):
        ag.gradcheck(lambda x, y: np.sum(x * y), A, B, expected=[B])


def test_expected_in_each_structure():
    def f(p, n):
        return np.sum(p["a"] * p["b"]) * n

    p = {"a": A, "b": B}
    for expected in ([B, A], [{"b": A, "a": B}], {"a": B, "b": A}, [B, ...], {"a": ..., "b": A}):
        assert ag.gradcheck(f, p, 1, expected=expected)
    net = ag.nn.Linear(3, 1, rng=0)
    forms = {"weight": X.sum(0)[:, None], "bias": [5.0]}
    assert ag.gradcheck(lambda: np.sum(net(X)), wrt=net, expected=forms)
    assert ag.gradcheck(np.sin, 0.5, expected=np.cos(0.5))


@pytest.mark.parametrize(
    ("expected", "missing"),
    [
        (None, ["p['a']", "p['b']"]),
        ([None], ["p['a']", "p['b']"]),
        ((None, None), ["p['a']", "p['b']"]),
        ([B, None], ["p['b']"]),
        ([B, np.array(None)], ["p['b']"]),
        ([np.full(B.shape, None), A], ["p['a']"]),
        ({"a": None, "b": A}, ["p['a']"]),
        ([..., None], ["p['b']"]),
    ],
)
def test_an_expected_gradient_that_is_none_is_missing(expected, missing):
    error = failure(lambda p: np.sum(p["a"] * p["b"]), {"a": A, "b": B}, expected=expected)
    assert [row.name for row in error.report.rows if "missing" in row.notes] == missing
    assert not error.report and f"{missing[0]}: your gradient is missing" in str(error)


def test_the_report_says_what_was_left_out():
    report = ag.gradcheck(lambda a, b: np.sum(a * b), A, B, expected=[B, ...])
    assert report.notes == ["Left out: b."]


def test_expected_has_no_place_for_an_argument_that_is_not_checked():
    with pytest.raises(ValueError, match="each of the 1 checked arrays: a"):
        ag.gradcheck(lambda a, n: np.sum(a * a) * n, A, 1, expected=[2 * A, None])


def test_expected_may_not_leave_out_everything():
    assert "compared nothing" in str(failure(lambda a, b: np.sum(a * b), A, B, expected=[..., ...]))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_expected_says_which_side_the_differences_take(scale):
    slope = scale * (1 - np.tanh(A) ** 2)

    def verdict(factor, expected):
        return failure(lambda x: scale * np.sum(squash_times(factor)(x)), A, expected=[expected])

    assert "your gradient is 1.001× the true one" in str(verdict(1, 1.001 * slope))
    assert "your gradient is the transpose" in str(verdict(1, slope.T))
    assert "your gradient has the wrong sign" in str(verdict(1, -slope))
    assert "your gradient" not in str(verdict(2, slope))
    assert verdict(2, slope).culprits == verdict(2, 2 * slope).culprits == ["squash"]
    assert "your gradient is 3× the true one" in str(verdict(2, 3 * slope))
    assert "shape (9,)" in str(verdict(1, slope.ravel()))
    assert "your gradient is not finite" in str(verdict(1, slope * np.nan))


def test_expected_allows_for_rounding_and_kinks():
    single = A.astype(np.float32)
    assert ag.gradcheck(lambda x: np.sum(np.sin(x)), single, expected=[np.cos(single)])
    assert ag.gradcheck(np.tanh, 15.0, expected=[np.cosh(15.0) ** -2])
    best = np.linalg.lstsq(X, np.arange(5.0))[0]
    assert ag.gradcheck(lambda w: ag.nn.mse(X @ w, np.arange(5.0)), best, expected=[np.zeros(3)])
    x = np.array([0.0, 1.0])
    assert ag.gradcheck(lambda x: np.sum(relu(x)), x, expected=[np.ones(2)]).kinks == 1


def test_expected_wrong_in_one_small_entry_among_many_kinks():
    x, expected = np.zeros(500), np.ones(500)
    x[321], expected[321] = 1, 1.001
    assert "x[321]" in str(failure(lambda x: np.sum(relu(x)), x, expected=[expected]))


def test_second_order():
    report = ag.gradcheck(lambda a, b: np.tanh(a @ b), A, B, order=2)
    assert [(row.order, row.agree) for row in report.rows] == [(1, 9), (1, 9), (2, 9), (2, 9)]
    assert ag.gradcheck(lambda x: np.sum(3 * x), A, order=2)
    assert ag.gradcheck(lambda x: np.sum(relu(x) ** 2 + abs(x)), np.array([0.0, 1.0]), order=2)


def test_second_order_faults():
    def plain(x):
        return x.data if isinstance(x, ag.Tensor) else x

    slope = primitive(np.cos, lambda g, out, x: g * np.sin(x), name="slope")
    for rule, names in [
        (lambda g, out, x: g * np.cos(plain(x)), {"squash"}),
        (lambda g, out, x: plain(g) * np.cos(x), {"squash"}),
        (lambda g, out, x: g * slope(x), {"squash", "slope"}),
    ]:
        f = primitive(np.sin, rule)
        assert ag.gradcheck(lambda x, f=f: np.sum(f(x) ** 2), A[0])
        assert set(failure(lambda x, f=f: np.sum(f(x) ** 2), A[0], order=2).culprits) == names
    with pytest.raises(TypeError, match="`squash` runs only on plain arrays"):
        ag.gradcheck(primitive(np.sin, lambda g, out, x: g * np.cos(np.asarray(x))), A, order=2)


def test_a_function_that_takes_a_gradient_itself():
    assert ag.gradcheck(ag.grad(lambda x: np.sum(np.sin(x @ x))), A)


def test_one_wrong_entry_among_many():
    x, factors = np.random.default_rng(0).normal(size=(300, 300)), np.ones((300, 300))
    factors[217, 283] = 1.001
    error = failure(lambda x: np.sum(squash_times(factors)(x) ** 2), x)
    assert error.culprits == ["squash"] and "Worst entry x[217,283]" in str(error)


@pytest.mark.parametrize("value", [0.0, 1e-7, 9.0])
def test_one_wrong_entry_among_many_kinks_whatever_its_size(value):
    x, factors = np.random.default_rng(0).normal(size=5000), np.ones(5000)
    x[::3] = 0
    x[1234] = value

    def f(x):
        return np.sum(squash_times(factors)(x) + relu(x) * np.cos(np.arange(5000)))

    assert ag.gradcheck(f, x).kinks > 1000
    factors[1234] = 2
    assert failure(f, x).culprits == ["squash"]


def test_a_failure_under_pytest_shows_no_frames_of_ours(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import autograd_lite as ag\n"
        "def test_it():\n"
        "    ag.gradcheck(lambda x: x * x.item(), 2.0)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_mine.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "GradientError: A gradient is lost" in output
    assert "gradcheck.py" not in output


def test_two_primitives_of_one_name_on_one_line_are_blamed_apart():
    first, second = squash_times(2), squash_times(3)
    message = str(failure(lambda a, b: np.sum(first(a) + second(b)), A, B))
    assert "2.00× the numerical derivative. Affects a." in message
    assert "3.00× the numerical derivative. Affects b." in message


def test_a_primitive_that_is_defined_anew_in_a_loop_is_blamed_once():
    def f(x):
        for _ in range(5):
            x = squash_times(2)(x)
        return np.sum(x)

    assert str(failure(f, A)).count("`squash`") == 1
