import os
import shutil

import numpy as np
import pytest

import autograd_lite as ag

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
    page, errors, requests = browser.new_page(reduced_motion="reduce"), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    address = (tmp_path / "page.html").as_uri()

    def open_(picture):
        picture.save(tmp_path / "page.html")
        page.goto(address)
        return page

    yield open_
    page.close()
    assert errors == [] and set(requests) == {address}


def walk(page):
    """The phase and formula of every step."""
    seen = []
    while True:
        seen.append((page.inner_text("#phase"), page.text_content("#formula")))
        if page.is_disabled("#next"):
            return seen
        page.keyboard.press("ArrowRight")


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
