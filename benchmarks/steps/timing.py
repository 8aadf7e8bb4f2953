"""The method of the side-by-side benchmarks: a process for each engine, timed in turns.

A worker prints one line of JSON about its start, and then one for each round that it is asked for.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import time

SETTLE_SECONDS = 0.15  # for the last engine's spinning threads to go to sleep
MOST_WARMING_SECONDS = 30


def take_turns(arguments, rounds, seconds):
    """What each worker reports, with its median round as "step". `arguments` are for Python."""
    environment = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    workers, results = {}, {}
    try:
        for engine in arguments:
            command = [sys.executable, *arguments[engine]]
            workers[engine] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
            )
            results[engine] = json.loads(workers[engine].stdout.readline()) | {"rounds": []}
            time.sleep(SETTLE_SECONDS)
        for _ in range(rounds):
            for engine, worker in workers.items():
                print(seconds, file=worker.stdin, flush=True)
                result = results[engine]
                result |= json.loads(worker.stdout.readline())
                result["rounds"].append(result["step"])
                result["step"] = statistics.median(result["rounds"])
                time.sleep(SETTLE_SECONDS)
    finally:
        for worker in workers.values():
            worker.communicate()
    return results


def serve_rounds(step, imports):
    """A worker's side: time `step` for as many seconds as each line of the input says."""
    for line in sys.stdin:
        count, seconds, start = 0, float(line), time.perf_counter()
        while time.perf_counter() - start < seconds / 4:  # wake the thread pools, fill the caches
            step()
            count += 1
        start = time.perf_counter()
        for _ in range(4 * count):
            step()
        each = (time.perf_counter() - start) / (4 * count)
        tell(step=each, memory=peak_megabytes() - imports, imports=imports)


def tell(**figures):
    print(json.dumps(figures), flush=True)


def warm_up(step):
    """Call `step` until its compiled function has gone native."""
    start = time.perf_counter()
    while step.function.tier != "native" and time.perf_counter() - start < MOST_WARMING_SECONDS:
        step()


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def timed(step):
    start = time.perf_counter()
    return step(), time.perf_counter() - start
