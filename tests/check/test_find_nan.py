import inspect
import threading

import numpy as np
import pytest

import autograd_lite as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def here():
    return f"test_find_nan.py:{inspect.currentframe().f_back.f_lineno}"


def parameter(*values, name="x"):
    return ag.Tensor(np.array(values, float), requires_grad=True, name=name)


def complaint(loss):
    with pytest.raises(FloatingPointError) as caught, ag.find_nan():
        loss.backward()
    return str(caught.value)


def test_backward_origin():
    x = parameter(0.5, 1.0)
    angle, place = np.arccos(x), here()
    message = complaint(np.sum(np.sin(angle * 3)))
    assert f"backward of `arccos`, {place}: input[1] = 1 gives −inf" in message
    assert "gradient of x" in message
    assert x.grad is None


def test_forward_origin_is_the_first_and_not_what_inherits_it():
    x = parameter(2.0, -1.0)
    y, place = np.log(x), here()
    message = complaint(np.sum(ag.nn.softmax(np.exp(y) @ np.ones((2, 3)))) + np.sum(np.sqrt(x)))
    assert f"forward of `log`, {place}: input[1] = −1 gives nan" in message


def test_both_operands_are_shown_through_broadcasting():
    x = parameter([1.0], [0.0])
    assert "first input[1,0] = 0 and second input[2] = 0 give nan" in complaint(
        np.sum((x / np.array([1.0, 2.0, 0.0]))[1])
    )


def test_masked_values_are_passed_over():
    x = parameter(-1.0, 0.0, 4.0)
    with ag.find_nan():
        np.sum(np.where(x > 0, np.sqrt(x), 0) + np.log(x)[2]).backward()
        np.sum(1 / (1 + np.exp(-1000 * x))).backward()
        np.sqrt(np.sum((x - x.data) ** 2)).backward()
    assert np.isfinite(x.grad).all()


def test_a_masked_nan_does_not_take_the_blame_for_a_later_one():
    x = parameter(-1.0, 4.0)
    safe = np.where(x > 0, np.sqrt(x), 0)
    assert "forward of `log`" in complaint(np.sum(np.log(safe)))
    assert "backward of `cbrt`" in complaint(np.sum(np.cbrt(safe - 2)))


def test_a_harmless_pole_does_not_take_the_blame_in_backward():
    x = parameter(0.0, 1.0)
    root = np.cbrt(x)
    message = complaint(np.sum(root) + np.sqrt(np.sum((x - x.data) ** 2)))
    assert "backward of `cbrt`" in message


def test_zero_times_a_pole():
    assert "backward of `sqrt`" in complaint(np.sum(np.sqrt(parameter(0.0, 1.0)) ** 2))


def test_a_nan_times_zero_still_reaches_the_loss():
    x = parameter(-1.0, 1.0)
    assert "forward of `log`" in complaint(np.log(x) @ np.array([0.0, 1.0]))


def test_an_infinite_mask_is_not_blamed_for_a_nan_beside_it():
    x = parameter(1.0, -1.0, 2.0)
    logits = np.where(np.array([True, True, False]), np.sqrt(x), -np.inf)
    assert "forward of `sqrt`" in complaint(ag.nn.log_softmax(logits)[0])


def test_overflow():
    assert "forward of `exp`" in complaint(np.sum(np.exp(parameter(1.0, 1000.0)) / 2))
    assert "finite inputs give output = inf" in complaint(np.sum(parameter(1e308, 1e308)))
    x = parameter(1e-9)
    assert "added up" in complaint(np.sum(x * 1e308 + x * 1e308))


def test_data_and_parameters_that_were_never_finite():
    X = np.array([[1.0, 2.0], [np.nan, 4.0]])
    assert "input[1,0] = nan already, in a constant" in complaint(np.sum(X @ parameter(1.0, 2.0)))
    assert "input[0] = inf already, in W" in complaint(np.sum(parameter(np.inf, name="W") * 2))


def test_only_the_used_rows_of_the_data_are_blamed():
    X = np.array([[np.nan, 2.0], [3.0, np.nan], [1.0, 1.0]])
    net = ag.nn.Linear(2, 1, rng=0)
    assert "input[1,1] = nan" in complaint(np.sum(net(X)[1:]))
    with ag.find_nan():
        np.sum(net(X)[2:]).backward()


def test_a_users_primitive_with_a_constant_that_has_no_rule():
    @ag.primitive(lambda g, out, x, scale: g * scale / (x - 1), None)
    def bent(x, scale):
        return x * scale

    assert "backward of `bent`" in complaint(np.sum(bent(parameter(0.0, 1.0), np.ones(2))))
    assert "in a constant" in complaint(np.sum(bent(parameter(0.0, 2.0), np.array([1, np.nan]))))


def test_inside_grad_and_in_an_array_filled_piece_by_piece():
    def f(x):
        table = np.zeros_like(x)
        for row in range(3):
            table[row] = np.sqrt(x[row] - row)
        return np.sum(table)

    with pytest.raises(FloatingPointError, match="forward of `sqrt`"), ag.find_nan():
        ag.grad(f)(np.full((3, 1000), 1.5))
    with pytest.raises(FloatingPointError, match="backward of `sqrt`"), ag.find_nan():
        ag.grad(f)(np.full((3, 1000), 2.0))


def test_it_ends_with_its_block_and_keeps_to_its_thread():
    x = parameter(0.0)
    with ag.find_nan():
        thread = threading.Thread(target=lambda: np.sum(np.sqrt(x)).backward())
        thread.start()
        thread.join()
    np.sum(np.sqrt(x)).backward()
    assert x.grad[0] == np.inf


def test_a_compiled_step_is_searched_too():
    x = parameter(1.0, 4.0)

    @ag.compile
    def step(shift):
        np.sum(np.sqrt(x - shift)).backward()

    for _ in range(3):
        step(np.zeros(2))
    with pytest.raises(FloatingPointError, match="backward of `sqrt`"), ag.find_nan():
        step(np.ones(2))


def test_a_deep_graph():
    x = parameter(0.0)
    y = np.sqrt(x)
    for _ in range(1200):
        y = y + 1
    assert "backward of `sqrt`" in complaint(np.sum(y))


def test_an_entry_that_a_layer_has_moved_is_named_by_its_place_in_the_data():
    data = np.arange(24.0).reshape(2, 3, 4)
    data[0, 2, 1] = np.nan
    conv, rnn = ag.nn.Conv2d(2, 1, 3, padding=1, rng=0), ag.nn.RNN(4, 2, rng=0)
    for result, words in [
        (conv(data), r"data\[0,2,1\] = nan"),
        (rnn(data)[0], r"data\[0,2,1\] = nan"),
        (rnn(2 * data)[0], r"counting steps before examples, first input\[2,0,1\]"),
        (data.T @ conv.weight[0, :, 0, 0], r"data\[0,2,1\] = nan"),
        (conv(2 * data), r"first input\[0,0,2,1\]"),
    ]:
        with pytest.raises(FloatingPointError, match=words), ag.find_nan():
            np.sum(result).backward()


def test_an_array_that_was_not_moved_keeps_its_own_indices():
    flat = np.array([0, 1, 2, np.nan])
    data = flat.reshape(2, 2)
    assert "input[1,1] = nan" in complaint(np.sum(ag.nn.Linear(2, 1, 0)(data)))


def test_a_distributions_bad_parameter_is_traced_to_the_users_line():
    stats = pytest.importorskip("autograd_lite.scipy.stats")
    scale = ag.Tensor([-1.0, 1.0], requires_grad=True)
    message = r"test_find_nan.py:\d+: .* out of range"
    with pytest.raises(FloatingPointError, match=message), ag.find_nan():
        stats.norm.logpdf(1.0, 0, scale).sum().backward()


def test_an_inner_derivative_is_traced_to_the_users_line():
    w = ag.Tensor([0.0, 1.0], requires_grad=True)
    slopes = ag.grad(lambda x: np.sum((w * x) ** 1.5))(np.ones(2))
    with pytest.raises(FloatingPointError, match=r"`power`, test_find_nan.py:"), ag.find_nan():
        np.sum(slopes).backward()
