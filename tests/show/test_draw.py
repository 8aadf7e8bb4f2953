import importlib.util
import re
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_lite as ag
from autograd_lite.show import folding, markup
from autograd_lite.show.reading import Reading


def tracked(data, name=None):
    return ag.Tensor(data, requires_grad=True, name=name)


def shown(x):
    return [float(word.replace("−", "-")) for word in x if re.fullmatch(r"−?\d[\d.e−]*", word)]


def lines_of(picture, *words):
    return [line for line in picture.source.splitlines() if all(word in line for word in words)]


def recurrence(steps):
    rng = np.random.default_rng(0)
    W, U = tracked(rng.normal(size=(3, 3)) / 2, "W"), tracked(rng.normal(size=(2, 3)), "U")
    h, states = np.zeros(3), []
    for x in rng.normal(size=(steps, 2)):
        h = np.tanh(h @ W + x @ U)
        states.append(h)
    loss = np.sum(h**2)
    loss.backward(keep_graph=True)
    return loss, states


def test_one_box_a_step_with_shape_value_and_gradient(toy, boxes):
    toy.C.backward()
    found = boxes(ag.draw(toy.C))
    assert set(found) == {
        "x", "t", "W1", "W2", "x @ W1", "a2 = sigmoid(x @ W1)", "a2 @ W2", "y = softmax(a2 @ W2)",
        "log(y)", "t * log(y)", "sum(t * log(y))", "C = −sum(t * log(y))",
    }  # fmt: skip
    for heading, tensor in [("W1", toy.W1), ("a2 = sigmoid(x @ W1)", toy.a2)]:
        assert found[heading][0] == str(tensor.shape)
        expected = [*tensor.data.flat, *tensor.grad.flat]
        assert shown(found[heading]) == [float(f"{x:.3g}") for x in expected]


def test_gradients_appear_once_backward_has_run(toy):
    before = ag.draw(toy.C).source
    asked = ag.draw(toy.C, gradients=True).source
    assert toy.W1.grad is None
    toy.C.backward()
    assert ">grad<" not in before and ">grad<" in asked
    assert ag.draw(toy.C).source == asked
    assert ag.draw(toy.C, gradients=False).source == before


def test_array_shows_the_gradients_that_were_delivered(toy, boxes):
    toy.C.backward()
    found = boxes(ag.draw(toy.y))
    assert shown(found["W2"])[12:] == [float(f"{x:.3g}") for x in toy.W2.grad.flat]


def test_drawing_and_explaining_change_nothing(toy, tmp_path):
    pytest.importorskip("pygraphviz")
    toy.C.backward()
    tensors = toy.W1, toy.W2, toy.a2, toy.y, toy.C
    before = [(x.data.copy(), x.grad.copy()) for x in tensors]
    ag.draw(toy.C, derivatives=True, highlight=toy.W1).save(tmp_path / "page.html")
    ag.explain(toy.C, toy.W1, (0, 0))
    for tensor, (value, grad) in zip(tensors, before, strict=True):
        assert_array_equal(tensor.data, value)
        assert_array_equal(tensor.grad, grad)
    toy.C.backward()
    assert_array_equal(toy.W1.grad, 2 * before[0][1])


def test_parameters_inputs_and_results_look_different(toy):
    picture = ag.draw(toy.C)
    for heading, role in [(">W1<", "parameter"), (">x<", "input"), (">C = ", "result")]:
        (line,) = lines_of(picture, heading)
        assert [name for name, look in markup.LOOKS.items() if look.fill in line] == [role]


def test_names_come_from_name_then_variable_then_a_letter(boxes):
    weights, data = tracked([1.0, 2.0]), np.array([3.0, 4.0])
    scaled = (weights * data).named("given")
    loss = np.sum(np.exp(np.sin(np.cos(np.tanh(scaled)))))
    assert {"weights", "data", "given = weights * data", "loss = sum(v₄)"} <= set(
        boxes(ag.draw(loss))
    )


def test_highlight_marks_only_the_paths_to_the_result(toy):
    picture = ag.draw(toy.C, highlight=toy.W2)
    marked = lines_of(picture, markup.HIGHLIGHT)
    assert sum("->" in line for line in marked) == 6
    assert sum("->" not in line for line in marked) == 7
    assert not any(">W1<" in line or ">a2 =" in line for line in marked)


def test_backward_arrows_show_the_rules(toy):
    source = ag.draw(toy.C, derivatives=True).source
    for formula in ["g * a2 * (1 − a2)", "g @ W2.T", "outer(x, g)", "g / y"]:
        assert f">{formula}<" in source
    a = tracked(3.0)
    assert ">2 * g * a = 6 g<" in ag.draw(a**2, derivatives=True).source


def test_lines_leaves_out_unnamed_intermediates(toy, boxes):
    assert set(boxes(ag.draw(toy.C, lines=True, direction="right"))) == {
        "x", "t", "W1", "W2", "a2 = sigmoid(x @ W1)", "y = softmax(a2 @ W2)",
        "C = −sum(t * log(y))",
    }  # fmt: skip


def test_non_finite_values_and_dead_gradients_stand_out(boxes):
    pole, off, fine = tracked([0.0, 4.0]), tracked([-1.0, -2.0]), tracked([1.0])
    loss = np.sum(np.sqrt(pole)) + np.sum(ag.nn.relu(off)) + fine[0]
    loss.backward()
    picture = ag.draw(loss)
    assert "∞" in boxes(picture)["pole"] and lines_of(picture, ">pole<", markup.ALARM)
    assert lines_of(picture, "dead") == lines_of(picture, ">off<")
    assert not lines_of(picture, ">fine<", markup.ALARM)


def test_large_array_gets_a_summary_that_misses_no_nan(boxes):
    data = np.linspace(-1, 3, 60_000).reshape(200, 3, 100)
    data[17, 1, 5] = np.nan
    big = tracked(data)
    found = boxes(ag.draw(np.sum(big), gradients=True))["big"]
    assert {"(200, 3, 100)", "−1 to 3, mean 1.00", "1 NaN", "norm 245"} <= set(found)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (1, 1, 1), (7,), (2, 0, 2), (40, 1)])
@pytest.mark.parametrize("direction", ["down", "right"])
def test_odd_shapes(shape, direction, tmp_path, boxes, capfd):
    x = tracked(np.ones(shape))
    picture = ag.draw(np.sum(x * 2), gradients=True, derivatives=True, direction=direction)
    assert "x" in boxes(picture) and "x" in boxes(ag.draw(x))
    picture.save(tmp_path / "page.html")
    assert not re.search("^(Warning|Error)", capfd.readouterr().err, re.MULTILINE)


def test_loop_folds_into_one_block_with_the_norm_at_each_step(boxes):
    loss, states = recurrence(200)
    found = boxes(ag.draw(loss))
    block = found["loop ×200"]
    assert "h = np.tanh(h @ W + x @ U)" in block
    ends = [float(line.split(": ")[1].replace("−", "-")) for line in block if line[:5] == "step "]
    norms = [np.linalg.norm(h.grad) for h in (states[0], states[-1])]
    assert ends == pytest.approx(norms, rel=5e-3, abs=0)
    assert len(found) == 7


def test_two_thousand_steps_take_few_boxes(boxes):
    found = boxes(ag.draw(recurrence(2000)[0]))
    assert "loop ×2000" in found and len(found) < 30


def test_short_loop_and_loops_false_stay_unfolded():
    assert "loop" not in ag.draw(recurrence(4)[0]).source
    assert "loop" not in ag.draw(recurrence(8)[0], loops=False).source
    with pytest.raises(ValueError, match=r"100 boxes.*\n.*loops=False"):
        ag.draw(recurrence(200)[0], loops=False)


def test_loops_in_a_row_and_nested_ones(boxes):
    w = tracked([0.5, 0.7])
    h, total = w, 0
    for _ in range(10):
        for _ in range(6):
            h = np.sin(h)
        h = h * w
        total = total + h[0]
    for _ in range(7):
        total = np.cos(total)
    found = boxes(ag.draw(total * 2, gradients=True))
    assert {"loop ×10", "loop ×7"} <= set(found) and len(found) == 4
    assert "norm of the gradient of h at each step (log scale)" in found["loop ×10"]


def test_layers_and_library_calls_are_no_loop():
    net = ag.nn.Sequential(*[x for k in range(6) for x in (ag.nn.Linear(2, 2, rng=k), np.tanh)])
    assert "loop" not in ag.draw(np.sum(np.corrcoef(net(np.eye(2))))).source


def test_recurrent_layer_folds(boxes):
    outputs, _ = ag.nn.LSTM(2, 3, rng=0)(np.ones((1, 30, 2)))
    assert "loop ×30" in boxes(ag.draw(np.sum(outputs), gradients=True))


def test_graph_100000_deep(boxes):
    x = h = tracked(0.5)
    for _ in range(100_000):
        h = h + 1e-5
    assert "loop ×100000" in boxes(ag.draw(h))
    assert ag.explain(h, x).value == 1


def test_large_graph_without_loops_folds_further(boxes):
    rng = np.random.default_rng(0)
    scope = {"np": np, **{f"v{k}": tracked(0.5) for k in range(300)}}
    pairs = [(k, *rng.integers(k, size=2)) for k in range(300, 900)]
    program = [f"v{k} = np.sin(v{k - 1}) + v{a} * np.cos(v{b})" for k, a, b in pairs]
    exec("\n".join(program), scope)
    found = boxes(ag.draw(scope["v899"]))
    counts = [int(heading.split()[0]) for heading in found if "operations" in heading]
    assert len(found) <= folding.FEW_BOXES and len(counts) > 1 and sum(counts) == 2400


def test_many_operands_of_one_operation(boxes):
    parts = [tracked(float(k)) for k in range(500)]
    assert len(boxes(ag.draw(np.sum(np.stack(parts))))) == 3


class Block(ag.nn.Module):
    def __init__(self):
        self.inner = ag.nn.Linear(3, 3, rng=0)

    def forward(self, x):
        return x + np.tanh(self.inner(x))


def test_module_can_be_one_box(boxes):
    net, x = ag.nn.Sequential(Block(), ag.nn.relu, Block()), np.array([1.0, 2.0, 3.0])
    out = net(x)
    loss = np.sum(out)
    whole = boxes(ag.draw(loss, modules=True))
    assert set(whole) == {"x", "net", "loss = sum(out)"}
    assert {"24 parameters", "(3,) → out (3,)"} <= set(whole["net"])
    assert {"layers.0", "layers.2"} <= set(boxes(ag.draw(loss, modules=Block)))
    assert {"layers.0.inner.weight", "layers.2"} <= set(boxes(ag.draw(loss, modules=net[2])))
    assert "layers.2.inner.weight" in boxes(ag.draw(loss))
    with pytest.raises(ValueError, match="No call of"):
        ag.draw(loss, modules=Block())


def test_array_filled_piece_by_piece(boxes):
    x = tracked([1.0, 2.0])
    y = np.zeros_like(x, shape=2000)
    y[0], y[5] = x[0] * 3, x[1]
    y[7] = 4.0
    loss = np.sum(y * y)
    assert ag.explain(loss, x, 0).value == 18
    assert any("0 to 3, mean 0.0025" in lines for lines in boxes(ag.draw(loss)).values())


def test_name_stays_text_in_dot_and_svg(awkward_name, boxes):
    x = tracked([1.0, 2.0], awkward_name)
    y = np.exp(x).named("line\nbreak\x00\ud800")
    found = boxes(ag.draw(y, derivatives=True))
    assert set(found) == {awkward_name, rf"line\nbreak\x00\ud800 = exp({awkward_name})"}
    assert "<img" not in ag.draw(y).svg()


@pytest.mark.parametrize("reader", [ag.draw, lambda loss: ag.explain(loss, loss)])
def test_graph_that_is_gone(reader):
    w = tracked(np.ones(300_000))
    loss = np.sum(np.sin(w))
    assert "norm 296" in ag.draw(loss, gradients=True).source and w.grad is None
    assert ag.explain(loss, w, 0).value == pytest.approx(np.cos(1))
    loss.backward()
    with pytest.raises(RuntimeError, match=r"(?s)Draw or explain it first.*keep_graph=True"):
        reader(loss)


@pytest.mark.parametrize("reader", [ag.draw, lambda loss: ag.explain(loss, loss)])
def test_loss_of_a_compiled_step(reader):
    w = tracked([1.0, 2.0])

    @ag.compile
    def step(x):
        loss = np.sum(w * x)
        loss.backward()
        return loss

    with pytest.raises(RuntimeError, match="plain function"):
        reader(step(np.ones(2)))


def test_picture_outlives_the_graph_and_holds_no_tensor(tmp_path):
    pytest.importorskip("pygraphviz")

    def drawn_and_then_freed():
        w = tracked(np.ones(300_000))
        loss = np.sum(np.sin(w))
        picture = ag.draw(loss)
        loss.backward()
        return picture, weakref.ref(loss)

    picture, alive = drawn_and_then_freed()
    assert alive() is None
    assert "∂loss/∂w" in picture.save(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("svg", b"<?xml"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<!"),
    ],
)
def test_formats(toy, tmp_path, suffix, start):
    pytest.importorskip("pygraphviz")
    picture = ag.draw(toy.C)
    picture.save(str(tmp_path / f"toy.{suffix}"))
    assert (tmp_path / f"toy.{suffix}").read_bytes().startswith(start)
    assert picture._repr_svg_().startswith("<svg")


def test_without_a_renderer_dot_works_and_nothing_is_overwritten(toy, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "old.svg").write_text("old")
    picture = ag.draw(toy.C)
    assert picture.save(tmp_path / "toy.dot").read_text("utf-8") == picture.source
    with pytest.raises(ImportError, match=r"\[viz\]"):
        picture.save(tmp_path / "old.svg")
    assert (tmp_path / "old.svg").read_text("utf-8") == "old"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda n: ag.draw(n.C).save("toy.jpg"), ValueError, r"\.svg, \.png"),
        (lambda n: ag.draw(n.x), ValueError, "requires_grad=True"),
        (lambda n: ag.draw(np.ones(3)), TypeError, "needs a Tensor, a Module"),
        (lambda n: ag.draw(n.C, highlight="W1"), TypeError, "highlight must be a Tensor"),
        (lambda n: ag.draw(n.a2, highlight=n.W2), ValueError, "not among the tensors that a2"),
        (lambda n: ag.draw(n.C, direction="up"), ValueError, '"down" or "right"'),
        (lambda n: ag.draw(n.C, modules="all"), TypeError, "modules= takes True"),
        (lambda n: ag.draw(Block(), highlight=n.W1), TypeError, "not to a model"),
    ],
)
def test_bad_input(toy, call, error, words):
    with pytest.raises(error, match=words):
        call(toy)


@pytest.mark.parametrize(
    "statement",
    [
        "a, b = x[0] * 1, x[1] * 1",
        "a, b, c = np.positive(x[0]), x[1].copy(), x[2] * 1",
        "a, b, c, d = x[0] * 1, x[1] * 1, x[2] * 1, x[3] * 1",
        "(a, b), c = (x[0] * 1, x[1] * 1), x[2] * 1",
        "a, b, c, d = x",
        "a, b, c, d = np.split(x, 4)",
        "d, c, b, a = reversed(x)",
    ],
)
def test_names_of_a_tuple_assignment_outlive_the_function(statement):
    names = sorted(set(re.findall(r"\b[a-d]\b", statement)))
    scope = {"np": np}
    exec(f"def f(x):\n {statement}\n return np.sum(np.stack([{', '.join(names)}]))", scope)
    reading = Reading(scope["f"](tracked([0.0, 1.0, 2.0, 3.0])), "draw")
    found = {reading.names[x]: x.out.sum() for x in reading.made if x in reading.names.given}
    assert found == {name: "abcd".index(name) for name in names}


@pytest.mark.parametrize(
    "statement",
    [
        "a, b = np.diff(x)",
        "a, _, b = x",
        "a, *b = x[0] * 1, x[1] * 1",
        "b, a = np.split(x[:2], 2)[::-1]",
    ],
)
def test_no_value_takes_a_name_that_was_anothers(statement):
    scope = {"np": np, "total": lambda b: sum(b) if isinstance(b, list) else np.sum(b)}
    exec(f"def f(x):\n {statement}\n return np.sum(a) + total(b), a, b", scope)
    loss, *held = scope["f"](tracked([1.0, 3.0, 7.0]))
    wanted = {name: scope["total"](x).item() for name, x in zip("ab", held, strict=True)}
    del held
    reading = Reading(loss, "draw")
    for node in (x for x in reading.made if reading.names.stems[x] in wanted):
        assert node.out.sum() == wanted[reading.names.stems[node]]


def test_class_labels_are_drawn_as_they_were_passed(boxes):
    z, digits = tracked(np.eye(3, 4)), np.array([3, 0, 2])
    loss = ag.nn.cross_entropy(z, digits)
    found = boxes(ag.draw(loss))
    assert set(found) == {"z", "digits", "loss = cross_entropy(z, digits)"}
    assert found["digits"] == ["(3,)", "value", "3", "0", "2"]
    assert "one_hot(digits)" in ag.draw(loss, derivatives=True).source
    assert "t = one_hot(digits)" in str(ag.explain(loss, z, (0, 3)))
    assert "labels" in boxes(ag.draw(ag.nn.cross_entropy(z, [1, 1, 0])))
    assert "(3, 4)" in boxes(ag.draw(ag.nn.cross_entropy(z, np.eye(3, 4, 1, dtype=bool))))["t"]
