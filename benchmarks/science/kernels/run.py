"""Time gradients of numerical kernels with `native=True`, beside hand-written JAX.

`python -m benchmarks.science.kernels.run`, and `--workloads lu` for one alone. Each engine gets a
new process for each kernel, and their gradients must agree. The start is the whole first call.
"""

import json
import sys

from ..measure import announced, parse_options, save, side_by_side
from ..report import print_kernels
from .workloads import KERNELS


def main():
    options, results, failed = parse_options(__doc__, list(KERNELS)), {}, []
    for name in announced(options.workloads):
        try:
            results[name] = side_by_side(name, ["native", "jax.jit"], 1, options)
        except json.JSONDecodeError:  # a worker ended without its figures
            failed.append(name)
    save(results, options.output / "kernels.json")
    if results:
        print_kernels(results)
    if failed:
        sys.exit(
            f"Left out, for an error or a start of over {options.limit} s: {', '.join(failed)}"
        )


if __name__ == "__main__":
    main()
