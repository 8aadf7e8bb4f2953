"""One engine on one workload, in a process of its own."""

import signal
import sys
import time

import numpy as np

from ..steps.timing import peak_megabytes, serve_rounds, tell, timed, warm_up
from .engines import ENGINES


def numbers_in(result):
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    if isinstance(result, list | tuple):
        return [number for part in result for number in numbers_in(part)]
    return np.ravel(result).tolist()


def main(engine, workload, calls, limit):
    signal.alarm(int(limit))  # ends this process, even inside a compiler
    build = ENGINES[engine]()
    imports = peak_megabytes()
    call = build(workload)
    start = time.perf_counter()
    seconds = [timed(call)[1] for _ in range(int(calls))]
    if engine.startswith("compiled"):
        warm_up(call)
    warm, result = time.perf_counter() - start, call()
    memory = peak_megabytes() - imports
    fallback = getattr(getattr(call, "function", None), "fallback", None)
    signal.alarm(0)
    tell(calls=seconds, warm=warm, memory=memory, fallback=fallback, result=numbers_in(result))
    serve_rounds(call, imports)


if __name__ == "__main__":
    main(*sys.argv[1:])
