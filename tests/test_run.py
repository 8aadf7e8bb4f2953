"""run.py, up to where it would install something."""

import ast
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "run.py"


@pytest.fixture
def script(tmp_path):
    names = runpy.run_path(SCRIPT)["environment"].__globals__
    names["ROOT"] = tmp_path
    return names


def test_an_old_python_is_told_so():
    ast.parse(SCRIPT.read_text("utf-8"), feature_version=(3, 6))
    code = "import runpy, sys; sys.version_info = (3, 10, 4); runpy.run_path(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, SCRIPT], capture_output=True, text=True)
    assert result.returncode == 1 and "needs Python 3.11 or newer" in result.stderr


def test_another_pythons_environment_is_left_alone(script, tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/theirs").touch()
    folder = script["environment"]()
    assert folder.name.startswith(".venv-3.") and script["environment"]() == folder
    assert [path.name for path in (tmp_path / ".venv").iterdir()] == ["theirs"]


def test_a_half_made_environment_is_not_kept(script, tmp_path, monkeypatch):
    def interrupted(folder, **settings):
        folder.mkdir()
        raise KeyboardInterrupt

    monkeypatch.setattr(venv, "create", interrupted)
    with pytest.raises(KeyboardInterrupt):
        script["environment"]()
    assert list(tmp_path.iterdir()) == []
