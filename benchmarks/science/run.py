"""Time derivatives of scientific code beside JAX: `python -m benchmarks.science.run`."""

from .changing import RUNS
from .measure import announced, parse_options, save, side_by_side, whole_runs
from .report import print_changing, print_derivatives
from .workloads import LOOPS, WORKLOADS

ENGINES = ["eager", "eager for", "compiled", "compiled for", "jax.jit"]


def main():
    options = parse_options(__doc__, [*WORKLOADS, *RUNS], ENGINES)
    derivatives, runs = {}, {}
    for name in announced(options.workloads):
        if name in RUNS:
            runs[name] = whole_runs(name, options.rounds)
        elif engines := [e for e in options.engines if name in LOOPS or not e.endswith(" for")]:
            derivatives[name] = side_by_side(name, engines, 100, options)
    save(derivatives | runs, options.output / "science.json")
    if derivatives:
        print_derivatives(derivatives)
    if runs:
        print_changing(runs)


if __name__ == "__main__":
    main()
