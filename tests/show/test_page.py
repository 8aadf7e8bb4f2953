import json
import os
import re
import shutil

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("pygraphviz")
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as root, it starts with no sandbox
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=OFFLINE, chromium_sandbox=not is_root
        )


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a picture's page, and fails on a script error or a request for anything else."""
    page, errors, requests = browser.new_page(reduced_motion="reduce", has_touch=True), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    address = (tmp_path / "page.html").as_uri()

    def open_(picture):
        """`picture` may also be a document's text."""
        text = picture if isinstance(picture, str) else picture.page().html
        (tmp_path / "page.html").write_text(text, "utf-8")
        page.goto(address)
        for frame in page.frames[1:] or page.frames:
            frame.wait_for_selector("#trail button")
        return page

    yield open_
    page.close()
    assert errors == [] and set(requests) == {address}


def walk(page):
    """The phase and formula of every step."""
    return page.evaluate("""() => {
      for (const seen = []; ; ) {
        seen.push(["phase", "formula"].map((id) => document.getElementById(id).textContent));
        if (document.getElementById("next").disabled) return seen;
        const press = new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true });
        document.body.dispatchEvent(press);
      }
    }""")


def test_steps_through_forward_and_then_backward(toy, open_page):
    page = open_page(ag.draw(toy.C))
    steps = walk(page)
    assert [phase for phase, _ in steps] == ["Forward"] * 8 + ["Backward"] * 10
    assert steps[1][1] == "a2 = sigmoid(x @ W1)"
    assert steps[8][1] == "∂C/∂C = 1"
    assert steps[-1][1] == "∂C/∂W1 = outer(x, ∂C/∂(x @ W1))"
    toy.C.backward()
    numbers = page.locator("#arrays figure:last-child td").all_inner_texts()
    assert [float(x.replace("−", "-")) for x in numbers] == pytest.approx(
        toy.W1.grad.ravel(), rel=1e-3
    )
    assert "a2 = ag.nn.sigmoid(x @ W1)" in page.inner_text("#code")
    assert "conftest.py:" in page.inner_text("#code")


def test_buttons_keys_and_clicks_reveal_the_picture(toy, open_page):
    page = open_page(ag.draw(toy.C))
    value, gradient = (page.locator("#picture text", has_text=x) for x in ("0.827", "0.195"))
    assert page.is_disabled("#previous") and not value.is_visible()
    page.click("#next")
    assert page.inner_text("#count") == "step 2 of 18"
    assert value.is_visible() and not gradient.is_visible()
    page.keyboard.press("End")
    assert gradient.is_visible()
    page.keyboard.press("ArrowLeft")
    page.click("#previous")
    assert page.inner_text("#count") == "step 16 of 18"
    page.locator("#picture text", has_text="y = softmax").click()
    assert page.text_content("#formula") == "∂C/∂y = ∂C/∂(log(y)) / y"
    page.keyboard.press("Home")
    assert not value.is_visible()


def test_folded_loop_is_one_step_each_way(open_page):
    w = ag.Tensor([0.5, 0.9], requires_grad=True)
    h = w
    for _ in range(50):
        h = np.tanh(h * w)
    loss = np.sum(h)
    steps = walk(open_page(ag.draw(loss)))
    assert [formula for _, formula in steps[:2]] == ["loop ×50", "loss = sum(h₅₀)"]
    assert len(steps) == 5 and "49 more uses" in steps[-1][1]


def test_name_stays_text(awkward_name, open_page):
    x = ag.Tensor([1.0, 2.0], requires_grad=True, name=awkward_name + "<!--${script}")
    page = open_page(ag.draw(np.sum(x).named("f")))
    assert all(x.name in formula for _, formula in walk(page)[::2])
    assert x.name in " ".join(page.locator("#picture text").all_text_contents())
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2


class Transformer(nn.Module):
    def __init__(self, blocks):
        self.embed, self.head = nn.Embedding(20, 16, rng=0), nn.Linear(16, 20, rng=0)
        self.blocks = [nn.TransformerEncoderLayer(16, 2, 32, rng=k) for k in range(blocks)]

    def forward(self, tokens):
        h = self.embed(tokens)
        for block in self.blocks:
            h = block(h, is_causal=True)
        return self.head(h)


def transformer(blocks=2):
    tokens, model = np.random.default_rng(0).integers(20, size=(3, 9)), Transformer(blocks)
    logits = model(tokens[:, :-1])
    loss = nn.cross_entropy(logits, tokens[:, 1:])
    return ag.draw(loss)


def three_layers():
    X, labels = np.random.default_rng(0).random((32, 64)), np.arange(32) % 10
    net = nn.Sequential(
        nn.Linear(64, 32, rng=0),
        nn.relu,
        nn.Linear(32, 16, rng=1),
        nn.relu,
        nn.Linear(16, 10, rng=2),
    )
    loss = nn.cross_entropy(net(X), labels)
    return ag.draw(loss)


# Goes through every step, opening what can be opened, and measures what is on the screen.
SURVEY = """() => {
  const one = (selector) => document.querySelector(selector), found = [];
  const rect = (x) => x.getBoundingClientRect();
  const texts = (selector) => [...document.querySelectorAll(selector)].map((x) => x.textContent);
  const holder = (x) => x.parentNode.closest("figure, #worked, #code, #panel");
  const holds = (outer, inner) => inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
  one("#slider").value = 0;
  one("#slider").dispatchEvent(new Event("input"));
  for (;;) {
    const [frame, box, panel] = ["#picture", ".node.current", "#panel"].map(one).map(rect);
    const sizes = [...one(".node.current").querySelectorAll("text")].map(
      (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a);
    const parts = [...one("#panel").querySelectorAll("*")].filter((x) => x.offsetWidth);
    found.push({
      formula: one("#formula").textContent,
      size: Math.min(...sizes),
      in_view: holds(frame, box) && box.top >= frame.top - 1 && box.bottom <= frame.bottom + 1,
      cut_off: parts.filter((x) => !holds(rect(holder(x)), rect(x))).map((x) => x.textContent),
      on_screen: panel.right <= innerWidth + 1 && panel.bottom <= innerHeight + 1,
      scrolled: one("#panel").scrollTop,
      worked: texts("#worked div").map((x) => x.replace(/^= /, "")),
      cited: texts("figure:last-child .cited"),
      is_red: !one("#stage").classList.contains("calm"),
    });
    one("#panel").scrollTop = 1000;
    const isTwin = /^(∂loss.∂)?blocks.1( |$)/.test(found.at(-1).formula);  // of blocks.0
    if (!one("#open").hidden && !isTwin) one("#open").click();
    else if (one("#next").disabled) return found;
    else one("#next").click();
  }
}"""


@pytest.mark.parametrize("name", ["toy", "three layers", "transformer"])
def test_every_step_is_readable_on_a_projector_and_a_phone(name, toy, open_page):
    makers = {
        "toy": lambda: ag.draw(toy.C),
        "three layers": three_layers,
        "transformer": transformer,
    }
    page = open_page(makers[name]())
    for width, height, least in [(1280, 720, 14), (390, 740, 12)]:
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("location.hash = ''")  # which closes all modules
        page.wait_for_function("location.hash === '#step=1'")
        steps = page.evaluate(SURVEY)
        assert len(steps) >= 18
        for step in steps:
            assert step["size"] >= least and step["in_view"] and step["on_screen"], step
            assert step["cut_off"] == [] and step["scrolled"] == 0 and not step["is_red"], step
            assert step["cited"] == step["worked"][-1:], step


def steps_of(picture):
    pytest.importorskip("pygraphviz")
    data = re.search(r'"application/json">(.*?)</script>', picture.page().html)[1]
    return [step for step in json.loads(data)[0]["steps"] if step["phase"] != "Given"]


def test_entry_is_worked_by_the_rule_in_the_heading(toy):
    steps = steps_of(ag.draw(toy.C))
    assert steps[13]["formula"] == "∂C/∂(a2 @ W2) = y * (∂C/∂y − sum(∂C/∂y * y))"
    assert steps[13]["worked"] == [
        "∂C/∂(a2 @ W2)[0]",
        "y[0]·(∂C/∂y[0] − (∂C/∂y[0]·y[0] + ∂C/∂y[1]·y[1] + ∂C/∂y[2]·y[2]))",
        "0.2339·((−4.276) − ((−4.276)·0.2339 + 0·0.5439 + 0·0.2223))",
        "−0.7661",
    ]
    assert steps[3]["worked"][2] == "exp(−0.09258)/(exp(−0.9366) + exp(−0.09258) + exp(−0.9874))"


PROGRAMS = {
    "layer": lambda x, w: nn.cross_entropy(nn.linear(x, w, w[0]), np.arange(9) % 7),
    "broadcast": lambda x, w: np.mean((x - w.T.mean(0)) ** 2 / w[:, 0]),
    "tiny": lambda x, w: np.sum(np.tanh(x @ w)) * 1e-30,
    "picks": lambda x, w: np.sum(nn.relu(x[[1, 1, 5]]).max(1)) + np.sum(np.where(w > 0, w, w * w)),
    "many uses": lambda x, w: sum(np.sum(w[k] * w[k + 1] + w[k + 2]) for k in range(2)),
    "convolution": lambda x, w: np.sum(np.sin(nn.conv2d(x[None, None], w[None, None, :3, :3]))),
    "padding": lambda x, w: np.sum(np.pad(w, 1, constant_values=9) * np.full((10, 9), 2.0)),
    "einsum": lambda x, w: np.einsum("ij,jk,ik->", x, w, x[:, :7]),
    "no formula": lambda x, w: np.linalg.det(w[:7]) + np.sum(np.cumsum(x, 1) * np.sort(x)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_numbers_of_a_worked_entry_are_shown_and_give_its_result(name):
    rng, checked = np.random.default_rng(0), 0
    x, w = (ag.Tensor(rng.normal(size=shape), requires_grad=True) for shape in [(9, 8), (8, 7)])
    for step in steps_of(ag.draw(PROGRAMS[name](x, w))):
        for array in step["arrays"]:
            assert all(
                at[:-1] in array["rows"] and at[-1:] in array["columns"] for at in array["cited"]
            )
        *_, numbers, result = (side.replace("−", "-") for side in step["worked"])
        numbers = numbers.replace("·", "*").replace("²", "**2").replace("^", "**")
        if set(re.findall("[a-z…∂]+", numbers)) <= {"e", "exp", "log", "tanh", "sin", "cos"}:
            assert eval(numbers, vars(np)) == pytest.approx(float(result), 5e-3, 0), step["worked"]
            checked += 1
    assert checked


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_red_comes_with_the_infinity_and_the_panel_says_where_it_began(open_page):
    def red():
        script = """(shapes) => shapes.map((x) => getComputedStyle(x)).some((style) =>
            style.visibility === "visible" && /220, 38, 38/.test(style.fill + style.stroke))"""
        return page.locator("#picture polygon, #picture text").evaluate_all(script)

    w = ag.Tensor([0.0, 1.0, 4.0], requires_grad=True)
    a = w * 2
    root = np.sqrt(a)
    loss = np.sum(root)
    page = open_page(ag.draw(loss))
    for _ in range(5):
        assert not red() and not page.is_visible("#fault")
        page.keyboard.press("PageDown")
    assert red() and "1/(2 · 0)" in page.text_content("#worked")
    page.keyboard.press("PageDown")
    assert "the backward rule of root = sqrt(a), at test_page.py:" in page.inner_text("#fault")
    page.keyboard.press("Home")
    assert not red()

    logs = np.log(a)
    faults = [step["fault"] for step in steps_of(ag.draw(np.sum(logs * 2)))[:4]]
    assert not faults[0] and all(x.startswith("logs = log(a), at ") for x in faults[1:])


def test_panel_of_a_loop_has_its_first_and_last_gradient_norms():
    h = ag.Tensor([3.0, 4.0], requires_grad=True)
    for _ in range(10):
        h = h * 0.5
    loss = h @ np.array([3.0, 4.0])
    assert any("0.00977 at h₁ and 5 at h₁₀" in step["note"] for step in steps_of(ag.draw(loss)))


def test_every_click_does_something_and_a_reload_keeps_the_place(toy, open_page):
    page = open_page(ag.draw(toy.C))
    page.keyboard.press("PageDown")
    page.keyboard.press("PageDown")
    page.keyboard.press("PageUp")
    page.reload()
    assert page.inner_text("#count") == "step 2 of 18"
    for box in reversed(page.locator(".node").all()):
        page.keyboard.press("0")
        box.click()
        assert "current" in box.get_attribute("class")
        assert box.locator("text").first.text_content() == page.text_content("#formula")
    assert (page.inner_text("#phase"), page.text_content("#formula")) == ("Given", "W1")
    box.click()
    assert page.text_content("#formula").startswith("∂C/∂W1 = ")


def test_zoom_and_pan(toy, open_page):
    page = open_page(ag.draw(toy.C))

    def change(action):
        """How far the middle of the current box moves, and by what factor it grows."""
        box = page.locator(".node.current > polygon").first
        before, _, after = box.bounding_box(), action(), box.bounding_box()
        moves = (
            after[at] - before[at] + (after[size] - before[size]) / 2
            for at, size in (("x", "width"), ("y", "height"))
        )
        return *moves, after["width"] / before["width"]

    def drag():
        page.mouse.down()
        page.mouse.move(x + 50, y + 30)
        page.mouse.up()

    def pinch():
        for kind, gap in [("touchStart", 40), ("touchMove", 80), ("touchEnd", 0)]:
            points = [{"x": x + side * gap, "y": y} for side in (-1, 1) if gap]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def wheel():
        page.mouse.wheel(0, 100)
        page.wait_for_function("camera.chosen > 0")

    touch, box = page.context.new_cdp_session(page), page.locator(".node.current").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    for action, factor in [(wheel, 0.82), (pinch, 2)]:
        right, down, growth = change(action)
        assert abs(right) + abs(down) < 3 and growth == pytest.approx(factor, 0.01)
    assert change(drag) == pytest.approx((50, 30, 1), 0.01)
    assert change(lambda: page.keyboard.press("Shift+ArrowRight")) == pytest.approx(
        (-80, 0, 1), abs=0.01
    )
    assert change(lambda: page.keyboard.press("+"))[2] == pytest.approx(1.25, 0.01)
    assert page.inner_text("#count") == "step 1 of 18"
    page.click("#fit")
    assert page.locator("#stage").bounding_box()["height"] < 720
    for _ in range(9):
        page.click("#out")
    assert all(step["size"] >= 14 and step["in_view"] for step in page.evaluate(SURVEY))


def test_pages_in_one_notebook_keep_to_themselves(toy, awkward_name, open_page):
    x = ag.Tensor([1.0, 2.0], requires_grad=True, name=awkward_name)
    cells = [ag.draw(result).page()._repr_html_() for result in (toy.C, np.sum(x))]
    page = open_page('<meta charset="utf-8"><link rel="icon" href="data:,">' + "".join(cells))
    first, second = (page.frame_locator(f"iframe >> nth={k}") for k in range(2))
    assert page.locator("script, style, img").count() == 0
    first.locator("#next").click()
    page.keyboard.press("PageDown")
    assert page.evaluate("scrollY") == 0
    page.reload()
    assert first.locator("#count").filter(has_text="step 3 of 18").is_enabled()
    assert second.locator("#count").filter(has_text="step 1 of 3").is_enabled()
    assert x.name in second.locator("#formula").text_content()


def test_modules_open_and_close_and_stay_open_after_a_reload(open_page):
    def trail():
        return page.locator("#trail button").all_text_contents()[1:]

    page = open_page(transformer())
    closed = walk(page)
    page.keyboard.press("Home")
    page.locator(".opener").nth(1).click()
    assert trail() == ["blocks.0 … blocks.1 ×2"] and page.text_content("#formula") == "blocks.0"
    page.keyboard.press("Enter")
    page.click("#open")
    page.keyboard.press("PageDown")
    place = trail(), page.text_content("#formula")
    assert trail()[1:] == ["blocks.0", "blocks.0.self_attn"]
    page.reload()
    page.wait_for_selector("#trail button")
    assert (trail(), page.text_content("#formula")) == place
    formulas = [formula for _, formula in walk(page)]
    assert "blocks.0.norm1" in formulas and "blocks.1" in formulas and trail() == []
    assert any(x.startswith("∂loss/∂blocks.0.self_attn.in_proj_weight = ") for x in formulas)
    page.keyboard.press("Home")
    page.keyboard.press("PageDown")
    page.keyboard.press("Escape")
    assert page.text_content("#formula") == "blocks.0.self_attn" and len(trail()) == 2
    page.locator("#trail button").first.click()
    page.keyboard.press("Home")
    assert walk(page) == closed


def test_names_inside_a_module_stay_text(awkward_name, open_page):
    class Holder(nn.Module):
        def __init__(self):
            self.parts = {awkward_name: nn.Linear(3, 3, rng=0), "b": nn.LayerNorm(3)}

        def forward(self, x):
            return self.parts["b"](self.parts[awkward_name](x))

    page = open_page(ag.draw(Holder(), np.eye(3)))
    page.click("#open")
    for place in ("#trail", "#formula", "#worked", "#picture"):
        assert "<b>f</b>&lt;&#65;$g$" in page.text_content(place)
    assert page.locator("img, b").count() == 0 and page.locator("script").count() == 2


def test_picture_without_values_has_no_steps_and_still_zooms(toy, open_page):
    picture = ag.draw(toy.C, values=False)
    page = open_page(picture)
    assert "0.66" not in re.sub("<svg.*</svg>", "", picture.page().html, flags=re.DOTALL)
    before = page.locator("#stage").bounding_box()
    page.locator(".node").last.click()
    assert page.locator("#stage").bounding_box() != before and not page.is_visible("#panel")


def test_page_of_a_deep_model_stays_small():
    pytest.importorskip("pygraphviz")
    assert len(transformer(24).page().html) < 600_000


def test_closed_modules_keep_their_inner_names_to_themselves():
    steps = {step["formula"]: step for step in steps_of(transformer())}
    assert not re.search("v[₀-₉]", json.dumps(list(steps.values()), ensure_ascii=False))
    step = steps["∂loss/∂embed = ∂loss/∂blocks.0 · ∂blocks.0/∂embed"]
    passed, gradient = step["arrays"]
    assert passed["numbers"] == gradient["numbers"]
