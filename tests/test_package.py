"""The package as a whole: its manual, its names, and what importing it costs."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autograd_lite as ag

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p)], ids=lambda page: page.name)
def test_every_code_block_of_the_manual_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(code_of(page)), "utf-8")
    command = [sys.executable, "-X", "utf8", script]  # as a terminal is, and Windows' pipes are not
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {
        page: {
            (page.parent / to).resolve()
            for to in re.findall(r"\]\((?!http|#)([^)# ]+)", page.read_text("utf-8"))
        }
        for page in PAGES
    }
    assert [to for targets in linked.values() for to in targets if not to.exists()] == []
    assert set(PAGES[1:]) - linked[PAGES[0]] == set()


def test_every_public_name_has_a_docstring():
    modules = [ag, ag.nn, ag.optim, ag.datasets, ag.models]
    things = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    for owner, thing in list(things.items()):
        for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            if not name.startswith("_") and (
                inspect.isfunction(member) or isinstance(member, property)
            ):
                things[f"{owner}.{name}"] = member
    assert [name for name, thing in things.items() if not inspect.getdoc(thing)] == []


def test_importing_loads_nothing_but_numpy():
    code = "import sys, numpy; old = set(sys.modules); import autograd_lite\n"
    code += "print(*set(sys.modules) - old)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    packages = {name.partition(".")[0] for name in loaded.stdout.split()}
    assert packages - sys.stdlib_module_names - {"numpy"} == {"autograd_lite"}


USERS_PROGRAM = """
from typing import assert_type
import numpy as np
import autograd_lite as ag

class Net(ag.nn.Module):
    def forward(self, x: ag.Tensor) -> ag.Tensor:
        return ag.nn.relu(ag.nn.Linear(1, 1)(x))

w, X = ag.Tensor([1.0], requires_grad=True), np.ones((2, 1))
assert_type(w * 2, ag.Tensor)
assert_type(2 - w[0].T.sum(), ag.Tensor)
assert_type(ag.nn.mse(Net()(w), [1]), ag.Tensor)
assert_type(ag.grad(np.sum)(w), ag.Tensor)
assert_type(ag.nn.Sequential(Net())(X), ag.Tensor)
ag.grad(np.sum)(X).flags
w -= 0.1 * w.grad
w.data = [1.0]
Net()(w, 2)  # type: ignore[call-arg]
w.gard  # type: ignore[attr-defined]
"""


def test_a_users_type_checker_sees_tensors(tmp_path):
    (tmp_path / "program.py").write_text(USERS_PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    result = subprocess.run([*command, f"--cache-dir={tmp_path}"], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
