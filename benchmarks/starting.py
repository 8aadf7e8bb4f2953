"""What users wait for: importing, tracing long loops, and a whole fit in a new process.

Also checks that memory stays flat over 100,000 compiled steps. See docs/speed.md.
"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import autograd_lite as ag

FASHION = Path(sys.argv[1] if sys.argv[1:] else "/usr/share/datasets/fashion-mnist")
FITS = {
    "ours": """
from autograd_lite.models import FFNNClassifier
FFNNClassifier({hidden}, activation="relu", batch_size={batch}, epochs={epochs}).fit(X, y)""",
    "scikit-learn": """
from sklearn.neural_network import MLPClassifier
MLPClassifier({hidden}, batch_size={batch}, max_iter={epochs}, n_iter_no_change=10**6).fit(X, y)""",
}


def in_new_process(code):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-Wignore", "-c", code], capture_output=True, check=True)
    return time.perf_counter() - start, done.stdout


def importing():
    code = "import time, numpy; t = time.perf_counter(); import autograd_lite\n"
    code += "print(time.perf_counter() - t)"
    seconds = statistics.median(float(in_new_process(code)[1]) for _ in range(7))
    print(f"import autograd_lite adds {seconds * 1e3:.0f} ms to NumPy's import")


def tracing():
    def loss(w, h, steps):
        for _ in range(steps):
            h = np.tanh(h @ w + 0.1)
        return np.sum(h)

    args = np.eye(16), np.ones((4, 16))
    ag.compile(ag.grad(loss), native=True)(*args, 3)  # load LLVM first
    for native in (False, True):
        times = []
        for steps in (200, 2000, 20_000):
            f, start = ag.compile(ag.grad(loss), native=native), time.perf_counter()
            f(*args, steps), f(*args, steps)
            times.append(f"{steps:,} steps {time.perf_counter() - start:.2f} s")
        print(f"tracing a loop and writing {f.tier} code: {', '.join(times)}")


def scanning():
    def loss(w, xs):
        return np.sum(ag.scan(lambda h, x: (np.tanh(h @ w + x), None), np.ones(4), xs)[0])

    ag.compile(np.sin, native=True)(np.ones(2))  # load LLVM first
    times = []
    for steps in (300, 300_000):
        f, start = ag.compile(ag.grad(loss), native=True), time.perf_counter()
        f(np.eye(4), np.ones((steps, 4)))
        times.append(f"{steps:,} steps {time.perf_counter() - start:.2f} s")
    print(f"the first call of a scan, as native code: {', '.join(times)}")


def memory():
    X, y = ag.datasets.iris()
    net = ag.nn.Sequential(ag.nn.Linear(4, 16), ag.nn.Dropout(0.1), np.tanh, ag.nn.Linear(16, 3))
    optimizer = ag.optim.Adam(net.parameters(), ag.optim.InverseTimeDecay(0.01, 1000))

    def step(x, t):
        ag.nn.cross_entropy(net(x), t).backward()
        optimizer.step()

    for native in (False, True):
        compiled, peaks = ag.compile(step, native=native), []
        for steps in (1000, 100_000):
            for _ in range(steps):
                compiled(X[::5], y[::5])
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"100,000 steps of {compiled.tier} code raise the peak by {peaks[1] - peaks[0]} kB")


def fitting():
    problems = {"digits": ("digits()", {"hidden": (128,), "batch": 64, "epochs": 50})}
    if FASHION.is_dir():
        settings = {"hidden": (256, 128), "batch": 128, "epochs": 3}
        problems["Fashion-MNIST"] = (f"fashion_mnist({str(FASHION)!r})[:2]", settings)
    for name, (data, settings) in problems.items():
        load = f"import autograd_lite as ag; X, y = ag.datasets.{data}"
        times = {who: [] for who in FITS}
        for _ in range(3):
            for who, fit in FITS.items():
                times[who].append(in_new_process(load + fit.format(**settings))[0])
        found = (f"{who} {statistics.median(seconds):.1f} s" for who, seconds in times.items())
        print(f"a fit on {name} in a new process, {settings}: {', '.join(found)}")


if __name__ == "__main__":
    for part in (importing, memory, tracing, scanning, fitting):
        part()
