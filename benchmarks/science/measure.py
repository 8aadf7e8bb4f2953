"""Start the workers that the command line asks for, and check that they agree."""

import argparse
import json
import statistics
import sys
from pathlib import Path

import numpy as np

from ..steps.timing import take_turns


def parse_options(description, workloads, engines=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--workloads", nargs="+", default=workloads, choices=workloads)
    if engines:
        parser.add_argument("--engines", nargs="+", default=engines, choices=engines)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.08, help="of one round")
    parser.add_argument("--limit", type=int, default=120, help="seconds in which to start")
    parser.add_argument("--output", type=Path, default=Path("output"))
    return parser.parse_args()


def announced(names):
    for name in names:
        print(name, file=sys.stderr, flush=True)
        yield name


def save(results, path):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(results, indent=1))


def side_by_side(workload, engines, first_calls, options):
    """Each engine's `first_calls` and steady state. An eager one only makes three calls."""

    def worker(engine, calls):
        return ["-m", f"{__spec__.parent}.worker", engine, workload, str(calls), str(options.limit)]

    eager = {e: worker(e, 3) for e in engines if e.startswith("eager")}
    others = {e: worker(e, first_calls) for e in engines if e not in eager}
    results = take_turns(eager, 0, 0) | take_turns(others, options.rounds, options.seconds)
    return checked(workload, results)


def whole_runs(name, rounds):
    """The median times of a run that keeps changing, each in a new process."""
    workers = {e: ["-m", f"{__spec__.parent}.changing", e, name] for e in ("eager", "compiled")}
    runs = [checked(name, take_turns(workers, 0, 0)) for _ in range(rounds)]
    return {
        e: {part: statistics.median(run[e][part] for run in runs) for part in ("first", "rest")}
        for e in workers
    }


def checked(workload, results):
    """The figures without the computed results, once those are seen to agree."""
    found = {engine: np.array(result.pop("result")) for engine, result in results.items()}
    first, expected = next(iter(found.items()))
    for engine, numbers in found.items():
        difference = np.max(np.abs(numbers - expected)) / np.max(np.abs(expected))
        if not difference < 1e-8:
            sys.exit(f"On {workload}, {engine} differs from {first} by {difference:.1e}.")
    return results
