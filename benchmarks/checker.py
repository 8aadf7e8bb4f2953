"""How far gradcheck can be trusted. The tests run a sample of this.

python benchmarks/checker.py [mutants] [programs] [million] [transformer]
"""

import inspect
import sys
import time
from pathlib import Path

import numpy as np

import autograd_lite as ag

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).resolve().parent / "steps"))
import engines
import workloads
from check.mutants import FACTORS, REGISTERED, RULES, SCALES
from check.programs import program


def mutants():
    """Each registered rule made wrong in turn: gradcheck must name it, and no other."""
    runs, untried = 0, REGISTERED - {rule.name for rule in RULES}
    misses = 0
    for rule in RULES:
        for factor in FACTORS:
            for scale in SCALES:
                host = rule.host(factor, scale)
                blamed = host and rule.blamed(factor, *host)
                runs += 1
                if blamed != [rule.name]:
                    misses += 1
                    outcome = f"named {blamed}" if host else "no sample call depends on it"
                    print(f"  {rule} ×{factor} at scale {scale:g}: {outcome}")
    print(f"{len(RULES)} rules: {runs - misses:,} of {runs:,} mutants named, and nothing else")
    if untried:
        print(f"no sample call runs {', '.join(sorted(untried))}")
    return misses + len(untried)


def programs(count=1000):
    """Right rules at extremes and kinks: gradcheck must pass them."""
    alarms, rows = 0, []
    for seed in range(count):
        f, arrays, source = program(seed)
        try:
            rows += [row for row in ag.gradcheck(f, *arrays).rows if row.reached]
        except ag.GradientError as error:
            alarms += 1
            print(f"seed {seed}\n{source}\n{error}\n")
    agree, kinks, blurred, no_slope = (
        sum(getattr(row, kind) for row in rows)
        for kind in ("agree", "kinks", "blurred", "no_slope")
    )
    print(
        f"{alarms} false alarms in {count:,} programs. Entries: {agree:,} agree, {kinks:,} at or "
        f"among kinks, {blurred:,} checked by operation, {no_slope:,} with no finite slope"
    )
    return alarms


def million():
    """One wrong entry among a million."""
    x, misses = np.random.default_rng(0).normal(size=(1000, 1000)), 0
    factors = np.ones(x.shape)

    @ag.primitive(lambda g, out, x: factors * g * (1 - out * out))
    def squash(x):
        return np.tanh(x)

    for factor in (1, *FACTORS):
        factors[617, 283], start = factor, time.process_time()
        try:
            ag.gradcheck(lambda x: np.sum(squash(x) ** 2), x)
            outcome = "passed"
        except ag.GradientError as error:
            outcome = "found" if "Worst entry x[617,283]" in str(error) else "failed elsewhere"
        misses += outcome != ("passed" if factor == 1 else "found")
        print(f"one entry of a million ×{factor}: {outcome} in {time.process_time() - start:.1f} s")
    return misses


def seconds(f):
    start = time.process_time()
    f()
    return time.process_time() - start


def transformer(limit=600):
    """Two blocks with right rules: the time of gradcheck, in eager steps."""
    nn, rng = ag.nn, np.random.default_rng(0)
    tokens, following = workloads.make("transformer")[1]
    train = engines.ours(lambda ag: lambda f: f)("transformer").function
    own = inspect.getclosurevars(train).nonlocals
    blocks = [nn.TransformerEncoderLayer(64, 4, 256, rng=rng) for _ in range(2)]
    net = nn.Sequential(nn.Embedding(65, 64, 0, rng=rng), *blocks, nn.Linear(64, 65, rng))
    net.astype(np.float32)

    def in_steps(loss, parameters):
        step = min(seconds(lambda: loss().backward()) for _ in range(10))
        check = seconds(lambda: ag.gradcheck(loss, wrt=parameters))
        print(f"{loss.__name__}: {check:.1f} s, or {check / step:.0f} steps of {step * 1e3:.0f} ms")
        return check / step

    def in_numpy():
        return own["loss_of"](own["parameters"], tokens, following)

    def of_layers():
        return nn.cross_entropy(net(tokens).reshape(-1, 65), following.ravel())

    return max(in_steps(in_numpy, own["parameters"]), in_steps(of_layers, net.parameters())) > limit


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mutants, programs, million, transformer)}
    sys.exit(sum(parts[name]() for name in sys.argv[1:] or parts) > 0)
