import math
import re

import numpy as np
import pytest
import samples
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite.core.table import OPERATIONS


def tracked(data, name=None):
    return ag.Tensor(data, requires_grad=True, name=name)


def assert_multiplies_out(derivation, rtol=1e-7):
    """Each step's terms give its value, as objects and in the digits that are printed."""
    for step in derivation.steps:
        products = [t.sign * math.prod(x.value for x in t.factors) for t in step.terms]
        scale = sum(map(abs, products)) + abs(step.rest)
        assert sum(products) + step.rest == pytest.approx(step.value, abs=rtol * scale + 1e-13)
        sides = re.sub(r"\s+", " ", str(step).split("(… stands")[0]).split(" = ")
        if re.fullmatch(r"[\d.e·+−() ]+", sides[-2]):
            printed = eval(sides[-2].replace("·", "*").replace("−", "-"))
            assert printed == pytest.approx(step.value, abs=3e-3 * scale + 1e-13)


def first_step(*arguments):
    return re.sub(r"\s+", " ", str(ag.explain(*arguments).steps[0]))


@pytest.mark.parametrize("sample", samples.SAMPLES, ids=str)
def test_numbers_multiply_out_to_the_gradient_of_every_operation(sample):
    f, arrays = sample.prepare()
    tensors = [tracked(array) for array in arrays]
    result = f(*tensors)
    if not (isinstance(result, ag.Tensor) and result.requires_grad):
        return
    rng = np.random.default_rng(1)
    loss = np.sum(rng.normal(size=result.shape) * result)
    loss.backward(keep_graph=True)
    for tensor in tensors:
        if tensor.grad is not None and tensor.size:
            index = np.unravel_index(rng.integers(tensor.size), tensor.shape)
            derivation = ag.explain(loss, tensor, index)
            assert_allclose(derivation.value, tensor.grad[index], rtol=1e-12)
            if "x + iy" not in str(derivation):  # complex values get rules, and no numbers
                assert derivation.steps[0].value == derivation.value
            assert_multiplies_out(derivation)
            assert derivation.latex().count("{") == derivation.latex().count("}")
    if sample.number == 0:
        assert "dir=both" in ag.draw(loss, derivatives=True).source


@pytest.mark.parametrize("name", ["linalg.det-0", "scipy.special.psi-0", "conv2d-0"])
def test_numbers_multiply_out_for_operations_that_only_rules_use(name):
    f, (first, *others) = next(x for x in samples.SAMPLES if str(x) == name).prepare()
    x = tracked(first)
    loss = np.sum(ag.grad(lambda x: np.sum(np.sin(f(x, *others))))(x) ** 2)
    loss.backward()
    derivation = ag.explain(loss, x)
    assert_allclose(derivation.value, x.grad, rtol=1e-12)
    assert_multiplies_out(derivation)


LOSSES = {
    "spelled out": lambda z, t: -np.sum(t * np.log(ag.nn.softmax(z).named("y"))),
    "log first": lambda z, t: np.sum(-(np.log(ag.nn.softmax(z)) * t)),
    "negated target": lambda z, t: np.sum(-t * np.log(ag.nn.softmax(z))),
    "dot": lambda z, t: -(t @ np.log(ag.nn.softmax(z))),
    "log_softmax": lambda z, t: -np.sum(t * ag.nn.log_softmax(z)),
    "picked": lambda z, t: -np.log(ag.nn.softmax(z)[0]),
    "picked log": lambda z, t: -ag.nn.log_softmax(z)[0],
    "cross_entropy": ag.nn.cross_entropy,
    "class index": lambda z, t: ag.nn.cross_entropy(z, 0),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("named", [False, True])
def test_toy_network_arrives_at_equations_3_4_and_5(toy, loss, named):
    W1, W2, x, t = toy.W1, toy.W2, np.array([1.0, 0.5, -1.2]), np.array([1.0, 0.0, 0.0])
    if named:
        a2 = ag.nn.sigmoid((x @ W1).named("z2"))
        C = loss((a2 @ W2).named("z3"), t)
    else:
        a2 = ag.nn.sigmoid(x @ W1)
        C = loss(a2 @ W2, t)
    C.backward()
    assert "= (y[0] − t[0]) · a2[1] =" in first_step(C, W2, (1, 0))
    terms = " + ".join(f"(y[{j}] − t[{j}]) · W2[1,{j}]" for j in range(3))
    assert f"= {terms} =" in first_step(C, a2, 1)
    assert "= ∂C/∂a2[1] · a2[1]·(1 − a2[1]) · x[2] =" in first_step(C, W1, (2, 1))
    derivation = ag.explain(C, W1, (2, 1))
    assert derivation.value == W1.grad[2, 1]
    assert_multiplies_out(derivation)


def test_layout_of_a_step(toy):
    assert str(ag.explain(toy.C, toy.W1, (2, 1))).splitlines()[:2] == [
        "∂C/∂W1[2,1] = ∂C/∂a2[1] · a2[1]·(1 − a2[1]) · x[2]",
        "            = 0.1947 · 0.1428 · (−1.2) = −0.03337",
    ]


def test_every_gradient_that_a_step_mentions_is_derived_later(toy):
    steps = ag.explain(toy.C, toy.W1, (2, 1)).steps
    for number, step in enumerate(steps):
        mentioned = set(re.findall(r"∂C/∂\S+\]", str(step))) - {str(step.gradient)}
        assert mentioned <= {str(later.gradient) for later in steps[number + 1 :]}
    assert "∂C" not in str(steps[-1]).partition("=")[2]


@pytest.mark.parametrize("reduce", [np.mean, np.sum])
def test_batch_keeps_y_minus_t(reduce):
    rng = np.random.default_rng(0)
    z, t = tracked(rng.normal(size=(3, 4))), np.eye(4)[[0, 2, 1]]
    y = ag.nn.softmax(z)
    C = -reduce(np.sum(t * np.log(y), axis=1))
    assert "y[1,2] − t[1,2]" in first_step(C, z, (1, 2))
    assert_multiplies_out(ag.explain(C, z, (1, 2)))


def test_weights_that_do_not_sum_to_one_are_not_passed_off_as_y_minus_t():
    z, t = tracked([0.1, 0.5, -1.0]), np.array([2.0, 1.0, 0.0])
    C = -np.sum(t * np.log(ag.nn.softmax(z)))
    assert "3·y[0] − t[0]" in first_step(C, z, 0)
    assert_multiplies_out(ag.explain(C, z, 0))


def test_softmax_with_a_second_use_gets_the_full_sum():
    z, t = tracked([0.1, 0.5, -1.0]), np.array([1.0, 0.0, 0.0])
    y = ag.nn.softmax(z)
    C = -np.sum(t * np.log(y)) + np.sum(y**2)
    assert "∂C/∂y[0] · y[0]·(1 − y[0]) − ∂C/∂y[1] · y[0]·y[1]" in first_step(C, z, 0)
    assert_multiplies_out(ag.explain(C, z, 0))


def test_branching_paths_are_written_out():
    w = tracked([2.0, 3.0])
    f = w[0] * w[1] + np.sin(w[0])
    assert first_step(f, w, 0) == "∂f/∂w[0] = w[1] + cos(w[0]) = 3 + (−0.4161) = 2.584"


def test_unnamed_intermediates_are_defined():
    X, w = np.arange(12.0).reshape(2, 6), tracked(np.ones(6) / 50)
    f = np.sum(np.tanh(np.cumsum(np.arctan(X @ w + 0.125) * 1.5)))
    where = str(ag.explain(f, w, 0)).partition("where ")[2]
    assert "v₄ = arctan(X @ w + 0.125) * 1.5" in where


def test_long_sum_is_abridged():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(1000, 3)), tracked(np.ones(3))
    errors = X @ w
    derivation = ag.explain(np.mean(errors**2), w, 1)
    assert len(derivation.steps[0].terms) == 3
    assert "997 more terms" in str(derivation)
    assert_multiplies_out(derivation)


def test_formula_follows_the_rule_that_backward_runs(monkeypatch):
    monkeypatch.setattr(OPERATIONS["tanh"], "rules", [lambda g, out, x: g * np.cos(x) / 7])
    x = tracked(0.5)
    f = np.tanh(x)
    assert first_step(f, x) == "∂f/∂x = cos(x)/7 = 0.1254"


def test_primitive_gets_the_formula_of_its_rule():
    @ag.primitive(lambda g, out, x: g * (1 - np.exp(-out)))
    def softplus(x):
        return np.logaddexp(0, x)

    x = tracked([0.3, -1.0])
    s = softplus(x)
    f = np.sum(s * s)
    assert "∂f/∂x[1] = ∂f/∂s[1] · (1 − exp(−s[1]))" in first_step(f, x, 1)
    assert_multiplies_out(ag.explain(f, x, 1))


@pytest.mark.parametrize("size", [3, 500])
def test_rule_that_needs_plain_arrays_gives_named_partials(size):
    @ag.primitive(lambda g, out, x: np.asarray(g)[::-1].cumsum()[::-1] * 2 * np.asarray(x))
    def energy(x):
        return np.cumsum(x**2)

    x = tracked(np.linspace(1, 2, size))
    e = energy(x)
    f = np.sum(np.sin(e))
    assert re.search(r"∂e\[\d+\]/∂x\[1\]", first_step(f, x, 1))
    assert_multiplies_out(ag.explain(f, x, 1))


def test_primitive_with_several_outputs():
    @ag.primitive(lambda g, out, x: g[0] * out[1] - g[1] * out[0])
    def sincos(x):
        return np.sin(x), np.cos(x)

    x = tracked([0.3, 0.9])
    s, c = sincos(x)
    f = np.sum(s * c**2)
    assert "= ∂f/∂s[1] · c[1] − ∂f/∂c[1] · s[1] =" in first_step(f, x, 1)
    assert_multiplies_out(ag.explain(f, x, 1))


def test_zero_gradient_shows_its_cause():
    W, x = tracked([[1.0, -1.0], [2.0, -3.0]]), np.array([0.0, 1.0])
    z = x @ W
    a = ag.nn.relu(z)
    f = np.sum(a)
    assert re.search(r"· x\[0\] = .* · 0 = 0$", first_step(f, W, (0, 0)))
    assert first_step(f, z, 1) == "∂f/∂z[1] = ∂f/∂a[1] · ∂a[1]/∂z[1] = 1 · 0 = 0"
    assert "does not change with this entry" in first_step(W[0, 0] * 2, W, (1, 1))


def test_masked_nan_has_the_value_that_backward_gives():
    x = tracked([-1.0, 4.0])
    with np.errstate(invalid="ignore"):
        f = np.sum(np.where(x > 0, np.sqrt(x), 0))
    assert [ag.explain(f, x, i).value for i in (0, 1)] == [0, 0.25]
    assert "NaN" not in str(ag.explain(f, x, 1))


def test_float32_keeps_its_formulas():
    x = tracked(np.array([0.3, 6.0], np.float32))
    h = np.tanh(x)
    f = np.sum(h)
    for i in (0, 1):
        assert f"1 − h[{i}]²" in first_step(f, x, i)


def test_long_loop_is_abridged_and_still_ends_at_the_result():
    w, h = tracked(0.999), tracked(0.5)
    start = h
    for _ in range(3000):
        h = np.sin(h * w)
    f = h * 2
    for tensor in (start, w):
        derivation = ag.explain(f, tensor)
        assert len(derivation.steps) < 100
        assert "∂f" not in str(derivation.steps[-1]).partition("=")[2]
        assert_multiplies_out(derivation)
    assert "more operations" in str(ag.explain(f, start))
    assert "3,000 uses" in str(ag.explain(f, w))


def test_without_an_index_the_value_is_the_whole_gradient(toy):
    derivation = ag.explain(toy.C, toy.W2)
    toy.C.backward()
    assert_array_equal(derivation.value, toy.W2.grad)
    assert abs(derivation.steps[0].value) == np.abs(toy.W2.grad).max()
    assert ag.explain(toy.C, toy.W2, (-1, -1)).value == toy.W2.grad[-1, -1]
    assert str(ag.explain(toy.C, toy.C)) == "∂C/∂C = 1"


def test_uses_the_values_that_forward_saw(toy):
    before = str(ag.explain(toy.C, toy.W1, (2, 1)))
    toy.C.backward()
    toy.W2.data -= 5
    assert str(ag.explain(toy.C, toy.W1, (2, 1))) == before


def test_works_inside_grad():
    def f(w):
        total = np.sum(np.sin(w))
        assert first_step(total, w, 0) == "∂total/∂w[0] = cos(w[0]) = 0.5403"
        return total

    assert_allclose(ag.grad(f)(np.ones(2)), np.cos(1))


def test_works_inside_no_grad(toy):
    expected = str(ag.explain(toy.C, toy.W1, (2, 1)))
    with ag.no_grad():
        assert str(ag.explain(toy.C, toy.W1, (2, 1))) == expected


def test_latex(toy):
    latex = ag.explain(toy.C, toy.W1, (2, 1))._repr_latex_()
    assert latex.startswith("$$\n\\begin{aligned}")
    assert r"\frac{\partial C}{\partial W1[2,1]} &= \frac{\partial C}{\partial a2[1]}" in latex
    assert r"0.1947 \cdot 0.1428 \cdot (-1.2) = -0.03337" in latex


def test_name_stays_text_in_latex(awkward_name):
    x = tracked([1.0, 2.0], awkward_name + r"\input{secret}\end{aligned}$$")
    derivation = ag.explain(np.sum(np.exp(x @ np.eye(2) + x + x + x)), x, 0)
    assert x.name in str(derivation)
    latex = derivation.latex()
    ours = {"begin", "end", "frac", "partial", "mathrm", "cdot", "left", "right", "quad"}
    escapes = {"backslash", "wedge", "sim", "prime"}
    assert set(re.findall(r"\\([A-Za-z]+)", latex.replace("\\\\", ""))) <= ours | escapes
    assert latex.count(r"\end") == 1
    bare = re.sub(r"\\.", "", latex)
    assert not set("$%#~") & set(bare) and not re.search("<[a-z/]", bare)
    assert bare.count("{") == bare.count("}")
    assert bare.count("&") == bare.count("&=")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda n: ag.explain(n.y, n.W1, (0, 0)), ValueError, r"single number.*\n.*y\[0\]"),
        (lambda n: ag.explain(n.C, n.W1, 2), IndexError, "takes 2 whole numbers"),
        (lambda n: ag.explain(n.C, n.W1, (0, slice(2))), IndexError, "takes 2 whole numbers"),
        (lambda n: ag.explain(n.C, n.W1, (3, 0)), IndexError, "Count from 0"),
        (lambda n: ag.explain(n.C, n.x, 0), ValueError, "requires_grad=True"),
        (lambda n: ag.explain(n.C, np.ones(3), 0), TypeError, "must be a Tensor"),
        (lambda n: ag.explain(n.C, tracked(1.0)), ValueError, "not among the tensors that C"),
        (lambda n: ag.explain(1.5, n.W1), TypeError, "needs a Tensor"),
    ],
)
def test_bad_input(toy, call, error, words):
    with pytest.raises(error, match=words):
        call(toy)


def shown_with_a_primitive_called(name):
    def function(a):
        return np.sin(a)

    function.__name__ = name
    mine = ag.primitive(lambda g, out, a: g * np.cos(a))(function)
    w = tracked([[0.3, 0.5], [0.7, 1.1]], "w")
    loss = np.sum(np.log(mine(w @ w)) * mine(w))
    return str(ag.explain(loss, w, (0, 1))), ag.draw(loss, lines=True).source


@pytest.mark.parametrize(
    "name",
    ["add", "argument", "constant", "copy", "cross_entropy", "getitem", "linear", "matmul",
     "negative", "output", "softmax", "square", "transpose", "where"],
)  # fmt: skip
def test_a_primitive_with_a_built_in_name_is_shown_like_any_other(name):
    other = "q" * len(name)
    ours, theirs = (shown_with_a_primitive_called(x) for x in (name, other))
    for text, wanted in zip(ours, theirs, strict=True):
        assert re.sub("[₀-₉]", "", text) == re.sub("[₀-₉]", "", wanted).replace(other, name)


def assert_cites_truly(derivation, **variables):
    """Each entry that is cited under a variable's name has that variable's value there."""
    formulas = [x for step in derivation.steps for x in step.formulas()]
    cited = [x for formula in formulas for x in formula.symbols() if x.name in variables]
    for symbol in cited:
        assert symbol.value == np.asarray(variables[symbol.name])[symbol.index]
    return cited


@pytest.mark.parametrize("padding", [0, 1, (2, 0), "same"])
@pytest.mark.parametrize("shape", [(2, 1, 4, 5), (1, 4, 5)])
@pytest.mark.parametrize("holder", [np.asarray, ag.Tensor])
def test_a_convolution_cites_the_pixels_of_the_users_image(padding, shape, holder):
    x = holder(np.random.default_rng(0).normal(size=shape))
    w = tracked(np.ones((1, 1, 2, 3)))
    loss = np.sum(ag.nn.conv2d(x, w, padding=padding)[..., 1:3, 1])
    assert assert_cites_truly(ag.explain(loss, w, (0, 0, 1, 2)), x=x)


def test_padding_is_cited_as_padding():
    grey, conv = np.arange(1.0, 10).reshape(1, 3, 3), ag.nn.Conv2d(1, 1, 3, padding=1, rng=0)
    conv.padding = 0
    loss = conv(np.pad(grey, [(0, 0), (1, 1), (1, 1)])[:, None])[0, 0, 0, 0]
    assert "grey[0,1,1]" in first_step(loss, conv.weight, (0, 0, 2, 2))
    assert "pad(grey)[0,0,0,1]" in first_step(loss, conv.weight, (0, 0, 0, 1))
    assert "pad(grey)" in ag.draw(loss).source


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 2, 4)])
def test_a_recurrent_layer_cites_examples_before_steps(shape):
    x, rnn = np.random.default_rng(0).normal(size=shape), ag.nn.RNN(4, 2, rng=0)
    loss = rnn(x)[0][0, 1, 0]
    assert assert_cites_truly(ag.explain(loss, rnn.cells[0].input_weight, (3, 0)), x=x)


def test_an_array_that_no_variable_holds_does_not_take_a_variables_name():
    x, t = np.random.default_rng(0).normal(size=(4, 1, 3, 3)), np.array([1, 0])
    conv, rnn = ag.nn.Conv2d(1, 1, 3, padding=1, rng=0), ag.nn.RNN(3, 2, rng=0)
    linear = ag.nn.Linear(3, 2, 0)
    for loss, weight, words in [
        (conv(x[2:])[0, 0, 1, 1], conv.weight, "the array of shape (2, 1, 3, 3)"),
        (rnn(x[2:, 0])[0][0, 1, 0], rnn.cells[0].input_weight, "steps_first["),
        (ag.nn.cross_entropy(linear(x[2:, 0, 0]), t), linear.weight, "t′ = one_hot(t)"),
    ]:
        derivation = ag.explain(loss, weight)
        assert not assert_cites_truly(derivation, x=x, t=t) and words in str(derivation)


def test_a_transposed_array_is_cited_by_the_users_indices():
    x, conv = np.random.default_rng(0).normal(size=(1, 3, 3, 3)), ag.nn.Conv2d(3, 1, 2, rng=0)
    loss = conv(x.transpose(0, 3, 1, 2))[0, 0, 0, 0]
    assert "x[0,0,1,2]" in first_step(loss, conv.weight, (0, 2, 0, 1))
    square, w = np.arange(4.0).reshape(2, 2), tracked(np.ones((2, 2)))
    assert "square[1,0]" in first_step(np.tensordot(square, w, (0, 0))[0, 0], w, (1, 0))


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_a_half_padded_tensor_does_not_take_the_name_of_the_result(mode):
    image, w = tracked(np.arange(4.0).reshape(2, 2)), np.arange(16.0).reshape(4, 4)
    framed = np.pad(image, 1, mode)
    text = str(ag.explain(np.sum(framed * w), image, (0, 0)))
    assert "framed[1,1]" in text and not re.search("framed[₀-₉]", text)


def test_what_the_terms_left_out_come_to():
    X, w = np.random.default_rng(0).normal(size=(50, 3)), tracked(np.ones(3))
    errors = X @ w
    terms = 2 * errors.data * X[:, 1]
    step = ag.explain(np.sum(errors**2), w, 1).steps[0]
    assert step.rest == pytest.approx(np.sum(terms[np.argsort(-abs(terms))[3:]]))


@pytest.mark.parametrize(
    ("program", "wanted"),
    [
        ("z * u", "g * conj(u)"),
        ("z * r", "g * r"),
        ("z * 2j", "g * (0−2j)"),
        ("z @ u", "g @ conj(u.T)"),
        ("exp(z)", "g * conj(y)"),
        ("conj(z)", "conj(g)"),
        ("z + u", "g"),
        *((x, None) for x in ["u / z", "z**3", "imag(z)", "log(z)", "z.T", "fft2(z)", "sin(z)"]),
    ],
)
def test_complex_rule_is_written_as_by_hand_and_gives_the_gradient(program, wanted):
    parts = np.random.default_rng(0).normal(size=(7, 2, 2))
    z, u, g = parts[:3] + 1j * parts[3:6]
    arrays = {"z": z, "u": u, "r": parts[6]}
    tensors = {name: ag.Tensor(x, requires_grad=True, name=name) for name, x in arrays.items()}
    functions = vars(np) | vars(np.fft) | {"astype": lambda x, dtype: x.astype(dtype)}
    y = eval(program, functions | tensors).named("y")
    g = g if y.dtype == complex else g.real
    derivation = ag.explain(np.sum(np.real(y * np.conj(g))).named("L"), tensors["z"])
    rule = re.search("∂L/∂z = (.*)", str(derivation))[1].replace("∂L/∂y", "g")
    assert wanted in (rule, None) and "conj(conj" not in rule
    value = eval(rule.replace("−", "-"), functions | arrays | {"g": g, "y": y.data})
    assert_allclose(value, derivation.value)


@pytest.mark.parametrize("turns", [3, 80])
def test_complex_derivation_follows_its_entry_and_defines_its_names(turns):
    theta, psi = tracked(np.linspace(0.1, 0.3, turns)), np.array([1, 1j])
    for k in range(turns):
        psi = np.exp(1j * theta[k] * np.array([1, -2])) * psi
    E = abs(psi.sum()) ** 2
    derivation = ag.explain(E, theta, (2,))
    steps, glossary = str(derivation).split("\n\nwhere ")
    assert steps.startswith("∂E/∂theta[2] = ")
    assert "\n∂E/∂(theta[2]) = " in steps and "\n∂E/∂(theta[0]) = " not in steps
    assert ("and so on" in steps) == (turns == 80)
    used = set(re.findall(r"[a-z]+[₀-₉]+|input", str(derivation))) - {"psi₀"}
    assert used == set(re.findall(r"^ *(\S+) = ", glossary, re.MULTILINE)) != set()
    assert derivation.latex().count("{") == derivation.latex().count("}")
