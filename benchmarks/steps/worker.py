"""One engine on one workload, in a process of its own. It times a round for each line it reads."""

import sys
import time

from engines import ENGINES
from timing import peak_megabytes, serve_rounds, tell, timed, warm_up


def main(engine, workload):
    build = ENGINES[engine]()
    imports = peak_megabytes()
    step = build(workload)
    start = time.perf_counter()
    (_, first), _, (loss, _) = (timed(step) for _ in range(3))
    if engine == "compiled":
        warm_up(step)
    tell(first=first, loss=loss, warm=time.perf_counter() - start)
    serve_rounds(step, imports)


if __name__ == "__main__":
    main(*sys.argv[1:])
