"""Each reason for running eagerly names the object, the user's line, and a fix."""

import importlib.util
import logging

import numpy as np
import pytest

import autograd_lite as ag

SETUP = """import copy, itertools, json, logging, random, time
import numpy as np, pandas as pd, scipy.linalg, scipy.stats
import autograd_lite as ag
w = ag.Tensor(np.ones(3), requires_grad=True)
doubled, losses, state, m, seen = 2 * w, [], {}, np.zeros(3), set()
frame, ticks, rng = pd.DataFrame({"a": [1.0, 2, 3]}), itertools.count(), np.random.default_rng(0)
logger = logging.getLogger("fallbacks")
solve = ag.primitive(None)(lambda x: np.vectorize(float)(x) * m)
counted = ag.primitive(None)(lambda x: x * next(ticks))
def step(x, k, name):
    y = x * 2
"""
# The line at fault, what the reason names, and what the fix says.
CASES = [
    ("print(y)", "print", "append them to a list"),
    ("logger.warning('%s', y)", "Logger.warning", "outside"),
    ("text = f'{y[0]:.2f}'", "text", "outside"),
    ("y = y * random.random()", "random", "default_rng"),
    ("y = y + scipy.stats.norm.rvs()", "norm.rvs", "default_rng"),
    ("np.random.default_rng()", "no seed", "once, outside"),
    ("rng.spawn(1)", "spawn", "outside"),
    ("time.time()", "time", "pass in"),
    ("next(ticks)", "ticks", "outside"),
    ("json.loads('1')", "json.loads", "outside"),
    ("np.vectorize(abs)(y)", "vectorize", "ag.primitive"),
    ("frame['b'] = y", "frame", "to_numpy"),
    ("frame.a.apply(lambda v: v)", "frame.a.apply", "ag.primitive"),
    ("scipy.linalg.inv(np.diag(y), overwrite_a=True)", "overwrite_a=", "Leave that out"),
    ("with ag.no_grad(): scipy.stats.norm.pdf(w)", "a tensor to norm.pdf", "autograd_lite.scipy"),
    ("np.poly1d([1, 2])(w)", "a tensor to poly1d", "np.polyval"),
    ("np.polynomial.chebyshev.chebval(w, [1, 2])", "a tensor to chebval", "operators"),
    ("np.mgrid[0 : w[0] : 3j]", "a tensor to mgrid", "np.linspace"),
    ("m[:] += y; solve(y)", "changes m before", "as an argument"),
    ("losses.append(y[0]); min(losses)", "through losses", "x[-10:]"),
    ("state[k] = y; y = y + state.get(k - 1, 0)", "through state", "running total"),
    ("y = y * ([1.0] * 200)[k]", "index", "NumPy array"),
    ("copy.deepcopy(state)", "deepcopy", "p.copy()"),
    ("y = counted(y)", "an iterator", "pass that in"),
    ("seen.add(len(seen))", "seen", "list"),
    ("state['f'] = lambda: y", "a function in state", "numbers, arrays"),
    ("state['loss'] = np.sum(w * y)", "awaits backward in state", "detach"),
    ("y = y * doubled.data", "doubled", "ag.compile(ag.grad(f))"),
    ("return np.sum(w * y)", "awaits backward", "ag.grad(f)"),
    ("return w[:2]", "view of a tensor", ".copy()"),
    ("return y, y[1:]", "share memory", ".copy()"),
    ("y.flat[0] = 1", ".flat", "reshape(-1)"),
    ("np.maximum.at(y, [0], 1)", "maximum.at", "a[index] ="),
    ("rows = np.broadcast_to(m, (2, 3)); m[0] = 1; rows.sum()", "view", ".copy()"),
    ("np.nan_to_num(y, copy=False)", "nan_to_num writes", "a[...] ="),
    ("np.ravel(y, 'K')", "layout", 'order="C"'),
    ("np.errstate(all='raise')", "floating-point errors", "np.isfinite"),
    ("y.__class__ is int", "__class__", "type(x)"),
    ("y = np.arange(900.0)[np.arange(900) < k + y[0]]", "size", "np.where"),
    ("y = np.ones(k)", "size", "np.where"),
    ("while y[0] < k: y = y + 1", "branches", "np.where"),
    ("y = y * len(name)", "name keeps changing", "a number or an array"),
]


@pytest.mark.parametrize(("line", "cause", "fix"), CASES)
def test_a_fallback_says_what_where_and_how(tmp_path, line, cause, fix):
    (path := tmp_path / "model.py").write_text(f"{SETUP}    {line}\n    return y\n")
    spec = importlib.util.spec_from_file_location("model", path)
    spec.loader.exec_module(model := importlib.util.module_from_spec(spec))
    step = ag.compile(model.step)
    for k in range(100):
        step(np.ones(3), k, f"run{k}" if "name" in line else "")
        if step.fallback is not None:
            break
    reason, quoted, advice = step.fallback.splitlines()
    assert cause in reason and f"(model.py:{len(SETUP.splitlines()) + 1})" in reason
    assert quoted.strip() == line
    assert fix in advice


def test_settings_that_turn_compiling_off_show_a_fix():
    f = ag.compile(np.exp)
    with ag.find_nan():
        f(np.ones(2))
    assert "outside the `with ag.find_nan():`" in f.fallback
    with np.errstate(all="raise"):
        f(np.ones(2))
    assert "np.seterr" in f.fallback


def test_a_logger_that_is_turned_up_is_heard(caplog):
    logger = logging.getLogger("turned.up")
    f = ag.compile(lambda x: logger.info("sum %s", x.sum()) or x * 2)
    f(np.ones(2)), f(np.ones(2))
    assert f.fallback is None
    with caplog.at_level(logging.INFO):
        f(np.ones(2))
    assert caplog.messages == ["sum 2.0"]
