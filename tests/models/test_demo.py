import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_demo_prints_its_tables_into_a_windows_pipe_and_writes_its_pictures(tmp_path):
    lines = subprocess.check_output(
        [sys.executable, Path(__file__).parents[2] / "examples/demo.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        encoding="utf-8",
    ).splitlines()

    table = next(at for at, line in enumerate(lines) if "finite differences" in line)
    for line in lines[table + 1 : table + 4]:
        autodiff, closed_form, differences = map(float, line.split()[-3:])
        assert autodiff == closed_form == pytest.approx(differences, abs=1e-9)
    assert sum("30.0988605" in line for line in lines) == 2
    assert sum(line.endswith("compiled") for line in lines) == 4
    for name in ("toy_network.png", "mtcars.png", "learning_curves.png"):
        assert (tmp_path / "output" / name).read_bytes().startswith(b"\x89PNG")
