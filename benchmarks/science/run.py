"""Time derivatives of scientific code beside JAX: `python -m benchmarks.science.run`."""

import argparse
import json
import sys
from pathlib import Path

from .changing import RUNS
from .measure import side_by_side, whole_runs
from .report import print_changing, print_derivatives
from .workloads import LOOPS, WORKLOADS

NAMES = [*WORKLOADS, *RUNS]
ENGINES = ["eager", "eager for", "compiled", "compiled for", "jax.jit"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--engines", nargs="+", default=ENGINES, choices=ENGINES)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.08, help="of one round")
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args()
    derivatives, runs = {}, {}
    for name in options.workloads:
        print(name, file=sys.stderr, flush=True)
        if name in RUNS:
            runs[name] = whole_runs(name, options.rounds)
        elif engines := [e for e in options.engines if name in LOOPS or not e.endswith(" for")]:
            derivatives[name] = side_by_side(name, engines, 100, options.rounds, options.seconds)
    options.output.mkdir(exist_ok=True)
    (options.output / "science.json").write_text(json.dumps(derivatives | runs, indent=1))
    if derivatives:
        print_derivatives(derivatives)
    if runs:
        print_changing(runs)


if __name__ == "__main__":
    main()
