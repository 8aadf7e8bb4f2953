import ast
import json
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytest.importorskip("pygraphviz")


def run_cell(code, scope):
    """Run a cell as a notebook does, and return the value of a last line that is an expression."""
    body = ast.parse(code).body
    last = body.pop().value if isinstance(body[-1], ast.Expr) else ast.parse("None").body[0].value
    exec(compile(ast.Module(body, []), "<cell>", "exec"), scope)
    return eval(compile(ast.Expression(last), "<cell>", "eval"), scope)


def test_notebook_runs_and_displays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "examples/backpropagation.ipynb").read_text("utf-8"))["cells"]
    scope = {"__name__": "__main__"}
    values = [run_cell("".join(c["source"]), scope) for c in cells if c["cell_type"] == "code"]
    pictures = [x._repr_svg_() for x in values if hasattr(x, "_repr_svg_")]
    formulas = [x._repr_latex_() for x in values if hasattr(x, "_repr_latex_")]
    assert len(pictures) == 4 and "loop ×200" in pictures[-1]
    assert len(formulas) == 3 and all("y[0] - t[0]" in latex for latex in formulas)
    assert (tmp_path / "backpropagation.html").exists()


@pytest.mark.parametrize("name", ["backpropagation.md", "pictures.md"])
def test_pages_print_what_they_show(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / name).read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    shown = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert shown and all(block in printed for block in shown)


def test_pictures_in_the_docs_are_current(tmp_path, monkeypatch):
    def words(path):  # positions depend on the fonts at hand
        return sorted(re.findall(r">([^<]+)</text>", path.read_text("utf-8")))

    monkeypatch.setattr(sys, "argv", ["make.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "docs/images/make.py"), run_name="__main__")
    made = list(tmp_path.iterdir())
    assert len(made) == 7
    for path in made:
        assert words(path) == words(ROOT / "docs/images" / path.name), path.name
