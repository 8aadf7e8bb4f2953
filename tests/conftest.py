import json
import os
from pathlib import Path

# Test processes run side by side, so each keeps to one BLAS thread. This must precede NumPy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"  # no windows, in the processes that tests start either

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    return Path(__file__).resolve().parent / "reference"


@pytest.fixture(scope="session")
def r_values(reference):
    return json.loads((reference / "r_values.json").read_text("utf-8"))


@pytest.fixture(scope="session")
def nist_file(reference):
    file = reference.parents[2] / "shared/data/nist.json"
    if not file.exists():
        pytest.skip("NIST's reference sets are not beside this checkout")
    return file
