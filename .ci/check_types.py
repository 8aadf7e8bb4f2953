"""mypy and the import contract. Both see models/ as autograd_lite.models only in the wheel."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as folder:
    subprocess.run([sys.executable, "-m", "build", "-q", "--outdir", folder, "."], check=True)
    shutil.unpack_archive(next(Path(folder).glob("*.whl")), folder, "zip")
    shutil.copy("pyproject.toml", folder)
    shutil.copy("run.py", folder)
    tools = Path(sysconfig.get_path("scripts"))
    statuses = [
        subprocess.call([tools / tool, *arguments], cwd=folder)
        for tool, *arguments in (
            ["mypy", "autograd_lite", "run.py"],
            ["lint-imports", "--no-cache"],
        )
    ]
sys.exit(any(statuses))
