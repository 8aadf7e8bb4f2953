"""The tables, in Markdown. A cell stays empty if an engine that it needs was not run."""

import statistics

from ..steps.report import judged, table
from .workloads import LOOPS

TARGETS = {  # speed-ups over jax.jit
    "hmm": 8,
    "rk4": 8,
    "kalman": 5,
    "heat": 3,
    "groups": 5,
    "gp": 1,
    "phase": 1,
    "fit": 1.25,
    "hessian": 1,
    "per-example": 1.5,
}
PLAIN_LOOP_TARGETS = dict.fromkeys(LOOPS, 2)
CHANGING_TARGET = 1.25
KERNEL_TARGET, KERNEL_START_SECONDS = 3, 8


def short(x):
    return f"{x:,.0f}" if x >= 100 else f"{x:.3g}"


def by_engine(title, results, figure):
    engines = list(max(results.values(), key=len))
    rows = [
        [name, *(short(figure(row[e])) if e in row else "" for e in engines)]
        for name, row in results.items()
    ]
    table(title, ["Workload", *engines], rows)


def print_figures(results):
    def steady(result):
        return result["step"] if result["rounds"] else min(result["calls"])

    by_engine("Milliseconds a call", results, lambda result: steady(result) * 1e3)
    by_engine("Seconds for the first call", results, lambda result: result["calls"][0])
    by_engine("Peak megabytes above the imports", results, lambda result: result["memory"])


def speed_up(row, engine, target):
    if not {engine, "jax.jit"} <= row.keys():
        return ""
    ratio = row["jax.jit"]["step"] / row[engine]["step"]
    return judged(f"{ratio:.2f}× ({target}×)", ratio >= target)


def first_hundred(row, engine, peer, limit):
    if not {engine, peer} <= row.keys():
        return ""
    seconds, most = sum(row[engine]["calls"]), limit(row[peer]["calls"])
    return judged(f"{seconds:.2f} ({most:.2f})", seconds <= most)


def print_targets(title, results, engine, targets, peer, limit):
    rows = [
        [
            name,
            speed_up(row, engine, targets[name]),
            first_hundred(row, engine, peer, limit),
            short(row[engine]["warm"]),
        ]
        for name, row in results.items()
        if engine in row
    ]
    head = ["Workload", "Over jax.jit", "First 100 calls, s", "Steady after, s"]
    if rows:
        table(f"{title} (targets in brackets)", head, rows)


def print_derivatives(results):
    def six_calls_and_half_a_second(calls):
        return 6 * min(calls) + 0.5

    print_figures(results)
    print_targets("With scan and vmap", results, "compiled", TARGETS, "jax.jit", sum)
    limit = "eager for", six_calls_and_half_a_second
    print_targets("As plain for loops", results, "compiled for", PLAIN_LOOP_TARGETS, *limit)


def print_changing(results):
    rows = []
    for name, row in results.items():
        eager, compiled = row["eager"], row["compiled"]
        seconds = sum(eager.values()), sum(compiled.values()), compiled["first"]
        ratios = seconds[1] / seconds[0], compiled["rest"] / eager["rest"]
        verdicts = (judged(f"{x:.2f}", x <= CHANGING_TARGET) for x in ratios)
        rows.append([name, *map(short, seconds), *verdicts])
    head = ["Run", "Eager, s", "Compiled, s", "Its first call, s", "Ratio", "After the first call"]
    table(f"Runs that keep changing (target: a ratio of at most {CHANGING_TARGET})", head, rows)


def print_kernels(results):
    rows, ratios = [], []
    for name, row in results.items():
        ours, jax = row["native"], row["jax.jit"]
        ratios.append(jax["step"] / ours["step"])
        start = judged(short(ours["calls"][0]), ours["calls"][0] <= KERNEL_START_SECONDS)
        figures = map(short, [jax["calls"][0], ours["step"] * 1e3, jax["step"] * 1e3])
        label = f"{name} (eager)" if ours["fallback"] else name
        rows.append([label, start, *figures, f"{ratios[-1]:.2f}×"])
    mean = statistics.geometric_mean(ratios)
    rows.append(["Geometric mean", "", "", "", "", judged(f"{mean:.2f}×", mean >= KERNEL_TARGET)])
    head = ["Kernel", "Start, s", "JAX's start, s", "A call, ms", "JAX's call, ms", "Over jax.jit"]
    targets = f"a start of at most {KERNEL_START_SECONDS} s, and a mean of {KERNEL_TARGET}×"
    table(f"Kernels as native code (targets: {targets})", head, rows)
