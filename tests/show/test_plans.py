"""Pictures and derivations of real models."""

import collections
import dataclasses
import re
import xml.etree.ElementTree as ElementTree

import networks
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.show import folding, markup
from autograd_lite.show.reading import Reading

pytest.importorskip("pygraphviz")
NOISE = np.random.default_rng(0)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def tracked(*shape):
    return ag.Tensor(normal(*shape), requires_grad=True)


def headings(picture):
    groups = ElementTree.fromstring(picture.svg()).iterfind(".//{*}g[@class='node']")
    return {g.get("id"): g.find(".//{*}text").text for g in groups}


def arrows(picture):
    names = headings(picture)
    return [(names[a], names[b]) for a, b in re.findall(r"(box\d+) -> (box\d+)", picture.source)]


def inputs_of(picture):
    green = re.findall(rf"(box\d+) \[label.*{markup.LOOKS['input'].fill}", picture.source)
    return sorted(map(headings(picture).get, green))


def assert_fits_a_slide(picture):
    size = re.search(r'width="(\d+)pt" height="(\d+)pt"', picture.svg()).groups()
    short, long = sorted(map(int, size))
    assert short <= 1125 and long <= 2000 and "scale(1 1)" in picture.svg()


def loss_of(name):
    net, inputs, measure = networks.case(name)
    return net, measure(net(*inputs))


@pytest.mark.parametrize(
    ("name", "in_module", "in_loss"),
    [
        ("transformer 1", "blocks.0", "blocks.0.attention"),
        ("transformer 4", "blocks.0 … blocks.3 ×4", "blocks.1 … blocks.3 ×3"),
        ("transformer 24", "blocks.0 … blocks.23 ×24", "blocks.1 … blocks.23 ×23"),
        ("encoder 1", "blocks.0", "gelu"),
        ("encoder 4", "blocks.0 … blocks.3 ×4", "blocks.0.self_attn"),
        ("encoder 24", "blocks.0 … blocks.23 ×24", "blocks.1 … blocks.23 ×23"),
        ("resnet", "blocks.4 … blocks.5 ×2", "blocks.0.conv1"),
        ("unet", "bottom", "up.2"),
        ("lstm", "lstm", "lstm"),
        ("siamese", "output['copy']", "encoder.layers.0.weight"),
        ("mixture", "experts.0 … experts.5 ×6", "loop ×20"),
    ],
)
def test_default_pictures_fit_a_slide(name, in_module, in_loss):
    net, inputs, measure = networks.case(name)
    loss = measure(net(*inputs))
    pictures = ag.draw(net, *inputs), ag.draw(loss, gradients=True)
    for picture, wanted in zip(pictures, (in_module, in_loss), strict=True):
        assert_fits_a_slide(picture)
        assert wanted in headings(picture).values() and markup.ALARM not in picture.source
        assert f">{sum(x.size for x in net.parameters()):,} parameters<" in picture.source
        assert {x for pair in arrows(picture) for x in pair} == set(headings(picture).values())


@pytest.mark.parametrize("direction", ["down", "right"])
def test_long_chain_of_unequal_layers_fits_a_slide(direction):
    net = nn.Sequential(*[x for n in range(2, 62) for x in (nn.Linear(n, n + 1, 0), nn.relu)])
    assert_fits_a_slide(ag.draw(net, normal(4, 2), direction=direction))
    assert_fits_a_slide(ag.draw(np.sum(net(normal(4, 2))), gradients=True, direction=direction))


def test_long_program_without_modules_keeps_its_formulas():
    scope = {"np": np, "h0": normal(9, 8), **{f"W{k}": tracked(8, 8) for k in range(14)}}
    program = [f"h{k + 1} = np.tanh(h{k} @ W{k})" for k in range(14)]
    exec("\n".join([*program, "picture = draw(np.sum(h14))"]), scope | {"draw": ag.draw}, scope)
    assert_fits_a_slide(scope["picture"])
    assert "h7 = tanh(h6 @ W6)" in headings(scope["picture"]).values()


def test_box_gives_shapes_parameters_and_gradient(boxes):
    net, inputs, measure = networks.case("transformer 4")
    loss = measure(net(*inputs))
    assert "grad" not in ag.draw(net, *inputs).source
    loss.backward(keep_graph=True)
    size = np.hypot(*(np.linalg.norm(x.grad) for x in net.head.parameters()))
    for picture in (ag.draw(net, *inputs), ag.draw(loss)):
        head = boxes(picture)["head"]
        assert {"Linear(32, 50)", "(2, 16, 32) → (2, 16, 50)", "1,650 parameters"} <= set(head)
        assert float(head[-1].removeprefix("grad norm ")) == pytest.approx(size, rel=5e-3)


def test_depth_opens_the_first_of_equal_blocks():
    net, inputs, _ = networks.case("transformer 24")
    found = [set(headings(ag.draw(net, *inputs, depth=depth)).values()) for depth in range(4)]
    assert found[0] == {"tokens", "net", "output"}
    assert {"blocks.0.attention", "blocks.1 … blocks.23 ×23"} <= found[2] - found[1]
    assert {"blocks.0.attention.qkv", "gelu", "blocks.0.mlp.layers.2"} <= found[3] - found[2]


def test_any_set_of_modules_can_be_opened():
    reading = Reading(loss_of("transformer 4")[1], "draw")
    layout = folding.arrange(reading, {reading.calls.roots[0].path, "blocks.2", "blocks.0.mlp"})
    paths = [[call.path for call in box.calls] for box in layout.boxes if box.calls]
    assert paths[1:3] == [["blocks.0", "blocks.1"], ["blocks.2.norm1"]] and ["blocks.3"] in paths
    assert sorted(x.serial for box in layout.boxes for x in box.nodes if x.parents) == [
        x.serial for x in reading.made
    ]


def test_every_skip_of_a_u_net_is_an_arrow():
    net, loss = loss_of("unet")
    for picture in (ag.draw(net, normal(2, 1, 16, 16)), ag.draw(loss)):
        assert {(f"down.{k}", "concatenate") for k in range(3)} <= set(arrows(picture))


def test_equal_blocks_stay_apart_if_a_skip_leaves_from_between_them():
    class Tapped(nn.Module):
        def __init__(self):
            self.layers = [nn.Linear(3, 3, k) for k in range(4)]

        def forward(self, x):
            tap = self.layers[1](self.layers[0](x))
            return self.layers[3](self.layers[2](tap)) + tap

    assert ("layers.1", "+") in arrows(ag.draw(Tapped(), normal(2, 3)))


@pytest.mark.parametrize("holder", [np.asarray, ag.Tensor])
@pytest.mark.parametrize("kind", ["normalised", "padded"])
def test_skip_from_a_plain_input_starts_at_that_input(kind, holder):
    is_text = kind == "normalised"
    net = networks.Block(32) if is_text else networks.Residual(8, 8)
    data = holder(normal(2, 16, 32) if is_text else normal(2, 8, 9, 9))
    picture = ag.draw(np.sum(net(data) ** 2), depth=1)
    assert inputs_of(picture) == ["data"]
    wanted = {"norm1", "+"} if is_text else {"conv1", "add, relu"}
    assert {head for tail, head in arrows(picture) if tail == "data"} == wanted


def test_input_is_found_behind_what_numpy_made_of_it():
    net = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(4, 2, 0), nn.Dropout(0.5, 0))
    images, rows = normal(3, 1, 4, 4), normal(3, 4).tolist()
    assert inputs_of(ag.draw(np.sum(net(images)), depth=1)) == ["images"]
    assert len(inputs_of(ag.draw(net[2:], rows))) == 1


def test_mask_goes_where_it_is_used():
    net, inputs, _ = networks.case("mixture")
    assert [x for x in arrows(ag.draw(net, *inputs)) if "allowed" in x] == [
        ("allowed", "where, softmax")
    ]
    hidden = np.arange(5) > np.array([[2], [3]])
    picture = ag.draw(networks.built_in_block(8), normal(2, 5, 8), src_key_padding_mask=hidden)
    assert ("src_key_padding_mask", "self_attn") in arrows(picture)


def test_module_that_ends_a_sequential_folds():
    net = nn.Sequential(nn.Linear(4, 4, 0), nn.Sequential(nn.relu, nn.LayerNorm(4)))
    picture = ag.draw(np.sum(net(normal(2, 4))), modules=nn.LayerNorm)
    assert "layers.1.layers.1" in headings(picture).values()


def test_shared_modules_and_weights_say_so(boxes):
    net, inputs, _ = networks.case("siamese")
    picture = ag.draw(net, *inputs)
    assert "344 parameters, shared" in boxes(picture)["encoder'"]
    assert ("encoder.layers.0.weight", "tanh, transpose, matmul") in arrows(picture)
    assert {("left", "encoder"), ("right", "encoder")} <= set(arrows(picture))


def test_modules_called_at_each_step_of_a_users_loop():
    table, cell, h = nn.Embedding(500, 3, rng=0), nn.Linear(3, 3, 0), np.zeros(3)
    for word in np.arange(300).reshape(-1, 1):
        h = np.tanh(cell(h) + table(word))
    found = headings(ag.draw(np.sum(h))).values()
    assert "loop ×300" in found and len(found) < 6


def test_blocks_with_no_model_around_them():
    net, inputs, measure = networks.case("transformer 24")
    loss = measure(net.forward(*inputs))
    found = set(headings(ag.draw(loss)).values())
    assert {"net.blocks.0.attention", "net.blocks.1 … net.blocks.23 ×23"} <= found
    assert " · ∂net.blocks.23[" in str(ag.explain(loss, net.embedding.weight))


def test_layers_that_no_variable_holds_are_told_apart():
    x = normal(2, 3)
    for seed in range(30):
        x = np.tanh(nn.Linear(3, 3, seed)(x))
    picture = ag.draw(np.sum(x))
    assert "Linear#30" in picture.source and "shared" not in picture.source


def test_results_in_a_dataclass():
    @dataclasses.dataclass
    class Answer:
        mean: object
        spread: object

    class Net(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(2, 2, 0)

        def forward(self, x):
            return Answer(self.layer(x), np.exp(x))

    assert ("layer", "output['mean']") in arrows(ag.draw(Net(), normal(3, 2)))


class Restless(nn.Module):
    """It changes all that it can, and fails at the end if asked to."""

    def __init__(self):
        self.table = nn.Embedding(5, 4, rng=0).freeze()
        self.body = nn.Sequential(nn.Linear(4, 4, 0), nn.BatchNorm1d(4), nn.Dropout(0.5, 0))
        self.log = []

    def forward(self, words, x, fails=False):
        print("running")
        self.log.append(len(x))
        self.last = self.body(self.table(words) + x + NOISE.normal() + np.random.normal())
        words[0] += 1
        return self.last[99] if fails else self.last


@pytest.mark.parametrize("fails", [False, True])
def test_drawing_a_module_changes_nothing(fails, capsys):
    def state():
        norm, generators = net.body[1], (net.body[2].rng, NOISE)
        arrays = [norm.running_mean, norm.running_var, norm.num_batches_tracked, words, x]
        arrays += [y for p in net.body.parameters() for y in (p.data, p.grad)]
        facts = [g.bit_generator.state for g in generators], list(net.log), net.last
        return [np.copy(y) for y in (*arrays, *np.random.get_state()[1:3])], facts

    net, words, x = Restless(), np.array([0, 1, 2]), normal(3, 4)
    np.sum(net(words, x) ** 3).backward()
    before = state()
    if fails:
        with pytest.raises(IndexError):
            ag.draw(net, words, x, fails=True)
    else:
        assert {("words", "table"), ("x", "add")} <= set(arrows(ag.draw(net, words, x)))
    for old, new in zip(before[0], state()[0], strict=True):
        assert_array_equal(old, new)
    assert before[1][:2] == state()[1][:2] and before[1][2] is net.last
    assert not net.table.weight.requires_grad and net.training
    assert capsys.readouterr().out.count("running") == 2


def test_module_that_needs_a_plain_input():
    net = nn.Sequential(lambda x: np.asarray(x) / 255, nn.Linear(3, 2, 0))
    with ag.no_grad():
        assert arrows(ag.draw(net, normal(4, 3))) == [("x", "layers.1"), ("layers.1", "output")]


def test_values_false_leaves_out_the_numbers(toy):
    toy.C.backward()
    net, inputs, _ = networks.case("lstm")
    for subject in ([toy.C], [net, *inputs], [net]):
        decimal = r">[^<]*\d\.\d\d"
        assert re.search(decimal, ag.draw(*subject).source)
        assert not re.search(decimal, ag.draw(*subject, values=False).source)


def test_padding_is_no_input():
    image = tracked(2, 2)
    assert inputs_of(ag.draw(np.sum(np.pad(image, [(0, 1), (2, 1)])))) == []
    assert len(inputs_of(ag.draw(np.sum(np.ones((3, 2)) @ image)))) == 1


def test_red_is_for_what_reaches_the_result(boxes):
    scores, mask = tracked(3, 3), np.triu(np.full((3, 3), -np.inf), 1)
    harmless = ag.draw(nn.softmax(scores + mask)[2, 0], gradients=True)
    assert "−∞" in harmless.source and markup.ALARM not in harmless.source
    assert markup.ALARM in ag.draw(np.sum(scores + mask)).source
    net, inputs, _ = networks.case("transformer 4")
    net.blocks[2].norm1.weight.data[0] = np.nan
    found = boxes(ag.draw(net, *inputs))
    assert "1 NaN, first in blocks.2.norm1.weight" in found["blocks.0 … blocks.3 ×4"]
    assert "1,600 NaN" in found["head"] and "NaN" not in str(found["embedding"])


def test_no_value_is_called_by_an_operation_and_a_first_state_is_h0():
    W, h = tracked(3, 3), np.zeros(3)
    for _ in range(3):
        h = np.tanh(np.sin(np.cos(np.exp(h @ W + 0.5))))
    found = headings(ag.draw(np.sum(h))).values()
    assert "h₀" in found and not any(re.match(r"[a-z]{3,}[₀-₉]* =", x) for x in found)
    x = normal(1, 2, 2)
    assert inputs_of(ag.draw(np.sum(nn.RNN(2, 3, rng=0)(x)[0]), values=False)) == ["h₀", "x"]


def test_a_modules_text_stays_text(awkward_name, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            self.parts = {awkward_name: kind(nn.Linear(2, 2, 0), np.tanh, nn.Linear(2, 2, 0))}

        def forward(self, x):
            return {awkward_name: self.parts[awkward_name](x)}

    kind = type(awkward_name, (nn.Sequential,), {})
    for depth in (1, 2):
        picture = ag.draw(Net(), normal(1, 2), depth=depth)
        texts = [x.text for x in ElementTree.fromstring(picture.svg()).iterfind(".//{*}text")]
        assert {f"parts.{awkward_name}", f"output[{awkward_name!r}]"} <= set(texts)
        assert "<img" not in picture.save(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda net: ag.draw(net, normal(2), depth=-1), ValueError, "levels of modules"),
        (lambda net: ag.draw(net, normal(3)), ValueError, "needs 2 values"),
        (lambda net: ag.draw(net, normal(2), dpeth=2), TypeError, "dpeth"),
        (lambda net: ag.draw(net(normal(2)), dpeth=2), TypeError, "dpeth"),
        (lambda net: ag.draw(net, depth=2), TypeError, r"ag.draw\(net, x"),
        (lambda net: ag.draw(nn.Flatten(), np.ones((2, 2), int)), ValueError, "no flow"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(nn.Linear(2, 2, 0))


@pytest.mark.parametrize(
    ("name", "path", "crossed"),
    [
        ("encoder 1", "blocks.0.self_attn.in_proj_weight", "∂blocks.0.norm1["),
        ("transformer 24", "embedding.weight", "∂blocks.23["),
        ("unet", "down.0.layers.0.weight", "∂up.2["),
        ("lstm", "embedding.weight", "∂lstm["),
        ("lstm", "lstm.cells.1.hidden_weight", "∂lstm["),
    ],
)
def test_derivation_crosses_modules_under_the_pictures_names(name, path, crossed):
    net, loss = loss_of(name)
    derivation = ag.explain(loss, net.named_parameters()[path])
    text = str(derivation)
    assert f"∂loss/∂{path}[" in text and f" · {crossed}" in text and text.count("\n") < 120
    for step in derivation.steps:
        assert sum(x.value for x in step.terms) + step.rest == pytest.approx(step.value, abs=1e-12)
    loss.backward()
    assert derivation.value == pytest.approx(net.named_parameters()[path].grad)


def test_slope_across_a_module_is_its_jacobians_entry_and_depth_goes_inside():
    block, x = networks.built_in_block(8).eval(), tracked(1, 3, 8)
    net = nn.Sequential(block)
    out = net(x)
    loss = np.sum(np.sin(out))
    step = ag.explain(loss, x, (0, 1, 2)).steps[0]
    (term,) = step.terms
    of, _ = term.factors[-1].parts
    column = ag.jacobian(block)(x.data).data[..., 0, 1, 2]
    assert of.name == "out" and term.factors[-1].value == pytest.approx(column[of.index])
    assert term.value + step.rest == pytest.approx(np.sum(np.cos(out.data) * column))
    assert "∂layers.0.self_attn[" in str(ag.explain(loss, x, (0, 1, 2), depth=2))
    assert "in_proj_weight" in str(ag.explain(loss, x, (0, 1, 2), depth=3))


class Wide(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(n, 7 - n, rng=0) for n in (3, 4)] * 6

    def forward(self, x):
        for layer in self.layers:
            x = np.tanh(layer(x))
        return x


def test_a_sequential_of_blocks_shows_the_gradient_after_each():
    blocks = [nn.Sequential(*Wide().layers) for _ in range(4)]
    net = nn.Sequential(nn.Linear(3, 3, rng=0), nn.Sequential(*blocks))
    picture = ag.draw(np.sum(net(normal(2, 3))), gradients=True)
    assert "after each block" in picture.source and "layers.1.layers.0 …" in picture.source


def test_a_name_in_a_formula_is_on_its_box():
    class Halves(Wide):
        def forward(self, x):
            h = super().forward(x)
            return h[:, :1], h[:, 1:]

    net = Halves()
    picture = ag.draw(np.sum(np.multiply(*net(normal(2, 3)))), depth=1)
    assert "net₁ * net₂" in picture.source
    assert picture.source.count("net₁") == picture.source.count("net₂") == 2


def test_the_rule_of_a_slice_puts_the_gradient_into_zeros():
    assert "setitem(0, [:2], g)" in ag.draw(np.sum(tracked(4)[:2]), derivatives=True).source


def test_drawing_leaves_sets_and_queues_as_they_were():
    class Keeper(nn.Module):
        def __init__(self):
            self.sizes, self.recent = {7}, collections.deque([1, 2], maxlen=2)

        def forward(self, x):
            self.sizes.add(len(x))
            self.recent.append(3)
            return 2 * x

    ag.draw(net := Keeper(), normal(4))
    assert net.sizes == {7} and list(net.recent) == [1, 2]


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("steps", [6, 40])
def test_derivation_sums_up_the_steps_of_a_recurrent_layer(kind, steps):
    layer = kind(3, 4, 2, bidirectional=True, rng=0)
    loss = np.sum(layer(normal(2, steps, 3))[0] ** 2)
    loss.backward()
    for parameter in layer.parameters()[:6]:
        derivation = ag.explain(loss, parameter)
        assert str(derivation).count("\n") < 40
        assert derivation.value == pytest.approx(parameter.grad)
        unnamed = set(re.findall("v[₀-₉]+", str(derivation)))
        assert unnamed == set(re.findall("(v[₀-₉]+) = ", str(derivation).partition("where")[2]))


def test_derivation_skips_the_turns_of_a_loop_in_a_module():
    class Looped(nn.Module):
        def __init__(self):
            self.cell = nn.Linear(3, 3, 0)

        def forward(self, h):
            for _ in range(50):
                h = h + np.tanh(self.cell(h))
            return h

    start = tracked(3)
    derivation = ag.explain(np.sum(Looped()(start) ** 2), start)
    assert "… and so on" in str(derivation) and len(derivation.steps) < 20


def test_skips_of_a_block_with_many_small_layers_are_shown():
    class Block(nn.Module):
        def __init__(self):
            self.layers = [nn.Linear(n, 7 - n, 0) for n in (3, 4)] + [nn.LayerNorm(3)]
            self.layers += [nn.Linear(3, 3, 0), nn.LayerNorm(3), nn.Linear(3, 3, 0)]

        def forward(self, x):
            a, b, c, d, e, f = self.layers
            q, k, v = a(x)[:, :3], np.sin(x), np.cos(x)
            y = np.exp(q) * k
            x = x + c(b(np.concatenate([y + v, x[:, :1]], axis=1)))
            y = np.tanh(d(x))
            y = np.sin(e(np.cos(y)))
            return x + np.tanh(f(y))

    net = nn.Sequential(nn.Linear(3, 3, 0), Block(), Block(), Block(), nn.Linear(3, 3, 0))
    picture = ag.draw(np.sum(net(normal(2, 3))), gradients=True)
    assert_fits_a_slide(picture)
    assert len(headings(picture)) > folding.FEW_BOXES and ("+", "tanh, add") in arrows(picture)


def test_leading_layers_with_no_parameters_are_on_the_arrow():
    stem = nn.Sequential(nn.MaxPool2d(2), np.abs, nn.Flatten(), nn.Linear(4, 4, 0))
    net = nn.Sequential(nn.Dropout(0.5, 0), stem, nn.Flatten(), nn.Linear(4, 2, 0))
    loss = np.sum(net(normal(3, 1, 4, 4)))
    for depth, words in [(None, "Dropout, MaxPool2d, absolute, Flatten"), (1, "Dropout"), (0, "")]:
        labels = re.findall(
            r"-> box\d+ \[label=<<font[^>]*> *([^<]*)", ag.draw(loss, depth=depth).source
        )
        assert labels == [words] * bool(words)


def test_results_take_the_names_that_they_are_unpacked_into():
    class Encoder(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Linear(3, 2, 0), nn.Linear(3, 2, 1)
            self.rnn = nn.LSTM(3, 2, rng=0)

        def forward(self, x):
            early = self.first(x)
            return self.second(x), early, self.rnn(x[:, None])[1]

    def measure():
        mu, log_var, (_, c) = net(x)
        return np.sum(np.exp(log_var) - mu + c)

    net, x = Encoder(), normal(4, 3)
    reading = Reading(measure(), "draw")
    values = {reading.names[node]: node.out for node in reading.order}
    assert_array_equal(values["mu"], net.second(x).data)
    assert_array_equal(values["log_var"], net.first(x).data)
    assert_array_equal(values["c"], net.rnn(x[:, None])[1][1].data)
    step = ag.compile(lambda: measure().item())
    assert [step() for _ in range(3)] == pytest.approx([measure().item()] * 3)
    assert step.source and not step.fallback


def test_derivation_goes_into_a_module_whose_rule_needs_plain_arrays():
    sine = ag.primitive(lambda g, out, x: np.asarray(g) * np.cos(np.asarray(x)))(np.sin)
    blocks = [nn.Sequential(nn.Linear(3, 3, k), nn.LayerNorm(3), sine) for k in range(3)]
    loss = np.sum(nn.Sequential(*blocks)(normal(2, 3)) ** 2)
    loss.backward()
    assert ag.explain(loss, blocks[0][0].weight).value == pytest.approx(blocks[0][0].weight.grad)


class Timed(nn.Module):
    """NumPy works on `t` before any parameter does, and nothing works on `spare`."""

    def __init__(self):
        self.time, self.label = nn.Linear(2, 3, 0), nn.Embedding(4, 3, rng=0)
        self.mix = Mix()

    def forward(self, x, t, c, spare=None):
        e = self.time(np.sin(t[:, None] * [1, 2])) + self.label(c)
        return self.mix(np.tanh(x), e)


class Mix(nn.Module):
    def __init__(self):
        self.scale = tracked()

    def forward(self, x, e):
        return np.sum(e, axis=1, keepdims=True) * x * self.scale


@pytest.mark.parametrize("is_loss", [False, True])
def test_every_argument_has_its_name_and_an_arrow_even_if_two_are_equal(is_loss, boxes):
    net, given = Timed(), [normal(4, 5), np.arange(4), np.arange(4)]
    picture = ag.draw(np.sum(net(*given)), depth=1) if is_loss else ag.draw(net, *given)
    assert inputs_of(picture) == ["c", "t", "x"]
    assert [x for x in arrows(picture) if x[0] == "c"] == [("c", "label")]
    assert ("t", "time") in arrows(picture) and ("t", "label") not in arrows(picture)
    assert "not recorded" in picture.source and "x" in dict(arrows(picture))
    assert {"(4, 5), (4, 3) → (4, 5)", "1 parameter"} <= set(boxes(picture)["mix"])


@pytest.mark.parametrize("spare", [0.5, 3, np.float32(2), normal(7), {"ids": np.arange(9)}])
def test_argument_that_leaves_no_trace_stays_in_the_picture(spare):
    picture = ag.draw(Timed(), normal(4, 5), np.arange(4), np.zeros(4, int), spare)
    assert any(tail.startswith("spare") for tail, _ in arrows(picture))


def test_padding_is_not_taken_for_a_modules_input():
    class Padded(Mix):
        def forward(self, gain):
            return np.pad(w, 1) * gain

    w = tracked(2, 2)
    assert inputs_of(ag.draw(Padded(), 0.5)) == ["gain"]
    assert inputs_of(ag.draw(np.sum(Padded()(0.5)), depth=0)) == []
    assert inputs_of(ag.draw(np.sum(np.pad(w, 1) @ normal(4)))) == ["input"]


@pytest.mark.parametrize("levels", [1, 2])
def test_modules_fold_under_vmap(levels, boxes):
    class Net(nn.Module):
        def __init__(self):
            self.first, self.second, self.mix = nn.Linear(2, 3, 0), nn.Linear(2, 5, 0), Mix()

        def forward(self, rows):
            e = self.first(rows)
            return self.mix(self.second(rows), e) * np.exp(self.mix.scale)

    f = Net()
    for _ in range(levels):
        f = ag.vmap(f)
    shape = (7, 6)[:levels]
    picture = ag.draw(np.sum(f(normal(*shape, 4, 2))), depth=1)
    assert {("rows", "first"), ("first", "mix"), ("second", "mix")} <= set(arrows(picture))
    wide, narrow = (*shape, 4, 5), (*shape, 4, 3)
    assert f"{wide}, {narrow} → {wide}" in boxes(picture)["mix"]
    assert "copy" not in picture.source


def test_box_of_a_scan_names_its_module_and_has_only_its_own_lines(boxes):
    class Solver(nn.Module):
        def __init__(self):
            self.field = Mix()

        def forward(self, start, steps):
            def turn(y, h):
                y = y + h * self.field(y, y)
                return y, None

            return ag.scan(turn, start, steps)[0]

    found = boxes(ag.draw(Solver(), normal(2, 3) / 9, normal(6)))
    assert set(found) == {"start", "steps", "loop ×6", "output"}
    assert "field: 1 parameter, shared" in found["loop ×6"]
    assert "self.field(y, y)" in str(found) and "keepdims" not in str(found)


@pytest.mark.parametrize(
    "call",
    [
        *(f"{kind}fft{axes}(w)" for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")),
        *("fftshift(w)", "ifftshift(w, axes=(-2,))", "fft(w, axis=-2, norm='ortho')"),
        *("irfft(w, n=7)", "fftconvolve(w, w, mode='same')", "convolve(w, w, mode='full')"),
        *(f"convolve2d(w, w, mode='{mode}')" for mode in ("full", "same", "valid")),
    ],
)
def test_transform_or_convolution_is_one_box_as_it_was_written(call):
    signal = pytest.importorskip("autograd_lite.scipy.signal")
    name, w = call.partition("(")[0], tracked(3, 4).named("w")
    result = eval(call, {name: getattr(signal if "convolve" in name else np.fft, name), "w": w})
    assert set(headings(ag.draw(result.named("y"))).values()) == {"w", f"y = {call}"}


def test_loop_under_vmap_has_the_gradient_of_all_its_modules_parameters(boxes):
    def run(h):
        for _ in range(8):
            h = norm(np.sin(h))
        return h

    norm = nn.LayerNorm(3)
    loss = np.sum(ag.vmap(run)(normal(4, 3)) ** 3)
    loss.backward()
    found = boxes(ag.draw(loss))["loop ×8"]
    shown = found[found.index("norm: 6 parameters, shared") + 1].removeprefix("grad norm ")
    size = np.linalg.norm([x.grad for x in norm.parameters()])
    assert float(shown) == pytest.approx(size, rel=5e-3)


def test_a_models_input_is_not_named_after_the_layer_that_feeds_later_turns():
    class Encoder(nn.Module):
        def __init__(self):
            self.stages = [nn.Conv2d(1, 1, 3, padding=1, rng=k) for k in range(3)]
            self.pool = nn.MaxPool2d(2)

        def forward(self, image):
            for stage in self.stages:
                image = self.pool(stage(image))
            return image

    source = ag.draw(Encoder()(np.cos(np.arange(64.0)).reshape(1, 1, 8, 8)).sum(), depth=1).source
    assert "image" in source and "pool₀" not in source


def test_bars_are_of_the_state_that_the_outer_loop_carries(boxes):
    def rotate(angle, state):
        c, s = np.cos(angle), np.sin(angle)
        return np.stack([np.stack([c, -s]), np.stack([s, c])]) @ state

    def layer(state, angles):
        for k in range(4):
            state = rotate(angles[k], state)
        for _ in range(3):
            state = state[::-1]
        return state, None

    end, _ = ag.scan(layer, np.ones(2), tracked(5, 4))
    found = boxes(ag.draw(end @ np.array([3.0, 4.0]), gradients=True))["loop ×5"]
    ends = [float(line.split(": ")[1]) for line in found if line.startswith("step ")]
    assert ends == [5, 5]  # a rotation keeps the norm


def test_loop_that_carries_nothing_has_no_bars():
    w = tracked(3)
    loss = np.sum(np.stack([np.sin(w * k) for k in range(1, 9)]))
    source = ag.draw(loss, gradients=True).source
    assert "loop ×8" in source and "at each step" not in source


@pytest.mark.parametrize("depth", [2, 13])
def test_work_of_an_inner_derivative_is_one_box_and_no_loop(depth, boxes):
    layers = [nn.Linear(2, 2, rng=k) for k in range(depth)]

    def field(h):
        for layer in layers:
            h = np.tanh(layer(h))
        return h[0] * h[1]

    def residual(z):
        return ag.grad(field)(z)[1] - ag.hessian(field)(z)[0, 0]

    picture = ag.draw(np.mean(ag.vmap(residual)(normal(8, 2)) ** 2), gradients=True)
    assert "loop ×" not in picture.source and "at each step" not in picture.source
    (work,) = [x for name, x in boxes(picture).items() if name.endswith(" operations")]
    assert "ag.hessian(field)" in str(work)


def test_vmap_inside_forward_is_drawn_as_one_pass(boxes):
    class Net(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Linear(3, 3, 0), nn.Linear(3, 1, 0)

        def forward(self, rows):
            return ag.vmap(lambda x: self.second(np.tanh(self.first(x))))(rows)

    picture = ag.draw(Net(), normal(16, 3))
    assert "loop" not in picture.source and "(16, 3) → (16, 1)" in boxes(picture)["second"]


def test_unrecorded_inputs_point_to_where_their_shapes_turn_up():
    class Filter(nn.Module):
        def __init__(self):
            self.encoder = nn.Linear(3, 2, 0)

        def forward(self, counts, noise):
            def run(h, noise):
                return ag.scan(lambda h, e: (np.sin(h) + e, None), h, noise)[0]

            return ag.vmap(run)(self.encoder(np.exp(counts)), noise)

    found = arrows(ag.draw(np.sum(Filter()(normal(4, 3), normal(4, 30, 2)))))
    guesses = {(tail, head) for tail, head in found if tail in ("counts", "noise")}
    assert guesses == {("counts", "encoder"), ("noise", "loop ×30")}


def test_code_that_joins_a_loop_late_does_not_set_its_count(boxes):
    w, h, losses = tracked(3, 3), np.ones(3), []
    for step in range(30):
        h = np.tanh(h @ w)
        if step >= 20:
            losses.append(np.sum(np.exp(h * h) ** 2))
    assert "loop ×30" in boxes(ag.draw(np.sum(np.stack(losses))))


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_bars_of_a_recurrent_layer_are_of_its_output(kind, boxes):
    outputs, _ = kind(2, 4, rng=0)(normal(1, 30, 2))
    found = boxes(ag.draw(np.sum(outputs), gradients=True))["loop ×30"]
    assert float(next(x for x in found if x.startswith("step 30: ")).split(": ")[1]) == 2
