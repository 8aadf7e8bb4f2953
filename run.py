"""The project's tasks, on any system: `python run.py demo`.

Each runs in a virtual environment inside the clone, and installs there what it needs.
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036, so this file keeps to syntax that old Pythons read
    sys.exit(
        f"autograd_lite needs Python 3.11 or newer, and this is {sys.version.split()[0]}.\n"
        "Get one from python.org or your package manager, and name it, for example:\n"
        "    python3.14 run.py demo    (on Windows: py -3.14 run.py demo)"
    )

import argparse
import os
import shutil
import subprocess
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGES = {
    "demo": ["-e", ".[viz,fast]"],
    "dev": ["-e", ".[dev]"],
    "peers": ["-e", ".[dev]", "torch==2.13.0", "jax", "autograd", "mygrad"],
}
MORE_BENCHMARKS = ("starting", "row_loops", "classical", "checkpointing", "large_data")
# For each task: the packages that it needs, and what it gives to Python, one command after another.
TASKS = {
    "demo": ("demo", ["examples/demo.py"]),
    "test": ("dev", ["-m pytest -q -n auto --dist loadfile"]),
    "lint": ("dev", ["-m ruff check .", "-m ruff format --check .", ".ci/check_types.py"]),
    "bench": ("peers", ["benchmarks/steps/run.py", "-m benchmarks.science.run"]),
    "bench-more": (
        "peers",
        [
            *(f"benchmarks/{name}.py" for name in MORE_BENCHMARKS),
            "-m benchmarks.science.kernels.run",
        ],
    ),
}


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def is_of_this_python(folder: Path) -> bool:
    question = "import pip, sys; print(sys.version)"
    try:
        answer = subprocess.run([python_in(folder), "-c", question], capture_output=True, text=True)
    except OSError:
        return False
    return answer.stdout.strip() == sys.version


def environment() -> Path:
    """.venv, made if need be. If another Python has it, this one gets a folder beside it."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}{getattr(sys, 'abiflags', '')}"
    for name in (".venv", f".venv-{version}"):
        folder = ROOT / name
        if not folder.exists():
            try:
                venv.create(folder, with_pip=True, symlinks=os.name != "nt")
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            return folder
        if is_of_this_python(folder):
            return folder
    sys.exit(f"{folder} belongs to another Python. Delete it, and run this again.")


def install(folder: Path, packages: str) -> None:
    stamp, wanted = folder / f"has-{packages}", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {folder.name}, which takes a minute the first time.", flush=True)
    command = [str(python_in(folder)), "-m", "pip", "install", "-q", *PACKAGES[packages]]
    if subprocess.call(command, cwd=ROOT):
        sys.exit("The install failed, for the reason above.")
    stamp.write_bytes(wanted)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("more", nargs=argparse.REMAINDER, help="passed on, as in: test tests/nn")
    arguments = parser.parse_args()
    packages, commands = TASKS[arguments.task]
    folder = environment()
    install(folder, packages)
    # A benchmark that misses its target fails, and the others should still run.
    statuses = [
        subprocess.call([python_in(folder), *command.split(), *arguments.more], cwd=ROOT)
        for command in commands
    ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
