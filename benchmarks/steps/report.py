"""The benchmark's tables, in Markdown, and its chart."""

EAGER_PEERS = ("torch", "autograd", "MyGrad")
PEERS = ("torch.compile", "jax.jit", *EAGER_PEERS)
TARGETS = {  # speed-ups: compiled over the fastest peer, eager over the fastest eager peer
    "chain": (3, 1.2),
    "toy": (8, 1.2),
    "iris": (4, 1.2),
    "digits": (2, 1.2),
    "fashion": (1.25, 0.8),
    "rnn": (1.5, 1.2),
    "cnn": (1.5, 0.4),
    "rosenbrock": (2, 0.8),
    "transformer": (1.5, 0.4),
    "resnet": (1.25, 0.4),
    "graph": (1.25, 0.5),
}


def speed_up(row, engine, peers):
    return min(row[peer]["step"] for peer in peers if peer in row) / row[engine]["step"]


def judged(text, met):
    return text if met else f"{text} MISSED"


def table(title, head, rows):
    print(f"\n{title}\n")
    for cells in [head, ["---", *["---:"] * (len(head) - 1)], *rows]:
        print(f"| {' | '.join(cells)} |")


def print_tables(results):
    engines = list(max(results.values(), key=len))
    times, ratios, starts, memory = [], [], [], []
    for name, row in results.items():
        micros = (row[e]["step"] * 1e6 if e in row else None for e in engines)
        times.append([name, *("" if x is None else f"{x:,.{int(x < 100)}f}" for x in micros)])
        found = [
            speed_up(row, "compiled", PEERS),
            speed_up(row, "eager", EAGER_PEERS),
            speed_up(row, "numpy code", ["eager"]),
        ]
        pairs = zip(found, (*TARGETS[name], 1), strict=True)
        ratios.append(
            [name, *(judged(f"{x:.2f}× ({target}×)", x >= target) for x, target in pairs)]
        )
        ours, jax = row["compiled"], row["jax.jit"]["first"]
        added = ours["first"] - row["eager"]["first"]
        starts.append(
            [
                name,
                judged(f"{added * 1e3:,.0f}", added < jax / 5),
                f"{jax * 1e3:,.0f}",
                f"{row['torch.compile']['first'] * 1e3:,.0f}" if "torch.compile" in row else "",
                judged(f"{ours['warm']:.1f}", ours["warm"] < 10),
            ]
        )
        above = (f"{row[e]['memory']:,.0f}" for e in ("compiled", "numpy code", "eager", "torch"))
        whole = (f"{row[e]['memory'] + row[e]['imports']:,.0f}" for e in ("compiled", "torch"))
        memory.append([name, *above, *whole])
    table("Microseconds a step", ["Workload", *engines], times)
    head = [
        "Compiled over the fastest peer",
        "Eager over the fastest eager peer",
        "NumPy code over eager",
    ]
    table("Speed-ups (targets in brackets)", ["Workload", *head], ratios)
    head = [
        "First call adds (ms)",
        "jax.jit's first (ms)",
        "torch.compile's first (ms)",
        "Native after (s)",
    ]
    table("Starting", ["Workload", *head], starts)
    head = [
        "compiled",
        "numpy code",
        "eager",
        "torch",
        "compiled, with imports",
        "torch, with imports",
    ]
    table("Peak megabytes above the imports", ["Workload", *head], memory)


def draw_chart(results, path):
    from matplotlib.figure import Figure

    marks = {
        "compiled": ("autograd_lite, compiled", "#0b6e4f", "o", 110),
        "eager": ("autograd_lite, eager", "#7cc6a6", "o", 70),
        "jax.jit": ("jax.jit", "#3b6fb6", "s", 36),
        "torch.compile": ("torch.compile", "#c8553d", "D", 30),
        "torch": ("PyTorch, eager", "#f0a35e", "D", 30),
        "autograd": ("HIPS autograd", "#777777", "^", 36),
        "MyGrad": ("MyGrad", "#aaaaaa", "v", 36),
    }
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for engine, (label, colour, marker, size) in marks.items():
        rows = {name: row for name, row in results.items() if engine in row}
        slower = [row[engine]["step"] / row["compiled"]["step"] for row in rows.values()]
        axes.scatter(slower, list(rows), size, colour, marker=marker, label=label, zorder=2)
    axes.set(
        xscale="log", xlabel="time of a training step, relative to ours compiled (less is better)"
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path)
