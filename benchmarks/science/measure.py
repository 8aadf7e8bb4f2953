"""Start the workers for one workload, and check that they agree."""

import statistics
import sys

import numpy as np

from ..steps.timing import take_turns


def side_by_side(workload, engines, first_calls, rounds, seconds):
    """Each engine's `first_calls` and steady state. An eager one only makes three calls."""

    def worker(engine, calls):
        return ["-m", f"{__package__}.worker", engine, workload, str(calls)]

    eager = {e: worker(e, 3) for e in engines if e.startswith("eager")}
    others = {e: worker(e, first_calls) for e in engines if e not in eager}
    return checked(workload, take_turns(eager, 0, 0) | take_turns(others, rounds, seconds))


def whole_runs(name, rounds):
    """The median times of a run that keeps changing, each in a new process."""
    workers = {e: ["-m", f"{__package__}.changing", e, name] for e in ("eager", "compiled")}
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
