"""Time a training step in every engine, side by side: `python run.py bench`. See docs/speed.md."""

import argparse
import json
import math
import sys
from pathlib import Path

from engines import ENGINES, LACKING
from report import draw_chart, print_tables
from timing import take_turns
from workloads import NAMES


def measure(workload, engines, rounds, seconds):
    worker = Path(__file__).with_name("worker.py")
    results = take_turns({e: [worker, e, workload] for e in engines}, rounds, seconds)
    losses = {engine: result["loss"] for engine, result in results.items()}
    if not all(math.isclose(loss, losses[engines[0]], rel_tol=1e-4) for loss in losses.values()):
        sys.exit(f"On {workload} the engines disagree about the third step's loss: {losses}")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=NAMES, choices=NAMES)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES), choices=ENGINES)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.08, help="of one round")
    parser.add_argument("--output", type=Path, default=Path("output"))
    options = parser.parse_args()
    results = {}
    for workload in options.workloads:
        engines = [engine for engine in options.engines if (engine, workload) not in LACKING]
        results[workload] = measure(workload, engines, options.rounds, options.seconds)
        times = (
            f"{engine} {result['step'] * 1e6:,.1f}" for engine, result in results[workload].items()
        )
        print(f"{workload} (µs): {', '.join(times)}", file=sys.stderr, flush=True)
    options.output.mkdir(exist_ok=True)
    (options.output / "steps.json").write_text(json.dumps(results, indent=1))
    if set(options.engines) >= {"compiled", "numpy code", "eager", "torch", "jax.jit"}:
        print_tables(results)
        draw_chart(results, options.output / "steps.svg")


if __name__ == "__main__":
    main()
