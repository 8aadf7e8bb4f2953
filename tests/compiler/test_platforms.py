"""Native code where it cannot be made, on other processors, and among threads."""

import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.compiler.native import machine, runtime
from autograd_lite.training import remote


def failing(error):
    def fail(*args):
        raise error

    return fail


@pytest.fixture
def change_llvm(monkeypatch):
    """Replace a member of llvmlite, and forget what was found out or compiled with it."""
    monkeypatch.setattr(runtime, "_compiled", {})
    machine.machine.cache_clear()
    yield lambda name, value: monkeypatch.setattr(llvm, name, value)
    machine.machine.cache_clear()


FAULTS = {
    "too old": ("llvm_version_info", (14, 0, 6)),
    "i686": ("get_process_triple", lambda: "i686-pc-windows-msvc"),
    "executable memory": ("check_jit_execution", failing(OSError("no executable memory"))),
    "parsing error": ("parse_assembly", failing(RuntimeError("LLVM IR parsing error"))),
    "no engine": ("create_mcjit_compiler", failing(RuntimeError("no engine"))),
}


@pytest.fixture(params=[*FAULTS, "shared object", "extra brings"])
def cause(request, change_llvm, monkeypatch, tmp_path):
    """Make native code fail, in the way that these words of its error tell."""
    if request.param in FAULTS:
        change_llvm(*FAULTS[request.param])
    else:
        error = "OSError" if request.param == "shared object" else "ImportError"
        (tmp_path / "binding.py").write_text(f"raise {error}('Could not load shared object')")
        monkeypatch.setattr("llvmlite.__path__", [str(tmp_path)])
        monkeypatch.delitem(sys.modules, "llvmlite.binding")
    return request.param


def long_loop(x):
    for _ in range(1500):
        x = x + np.sin(x) / 1000
    return x


def long_scan(x):
    return ag.scan(lambda x, row: (x + np.sin(x) / 1000, row), x, np.ones(50_000))[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f", [long_loop, long_scan])
def test_a_failure_to_go_native_is_quiet_unless_native_code_was_asked_for(f, cause, capfd):
    x, compiled = np.arange(3.0), ag.compile(f)
    expected = f(x)
    for _ in range(200):
        assert_allclose(compiled(x), expected)
        if has_tried := compiled._latest.native is False:
            break
    assert has_tried
    assert (compiled.tier, compiled.fallback, *capfd.readouterr()) == ("numpy", None, "", "")
    with pytest.raises(RuntimeError, match=f"(?s){cause}.*Leave out native=True"):
        ag.compile(f, native=True)(x)


@pytest.mark.filterwarnings("error")
def test_dask_workers_that_cannot_go_native_train_all_the_same(cause, monkeypatch):
    da, X = pytest.importorskip("dask.array"), np.random.default_rng(0).normal(size=(40, 3))

    def weights(native_from):
        monkeypatch.setattr(remote, "NATIVE_FROM_STEPS", native_from)
        module, table = ag.nn.Linear(3, 3, rng=0), da.from_array(X, (20, 3))
        ag.train(module, ag.nn.mse, table, table, epochs=2, batch_size=4, random_state=0)
        return module(X).data.tolist()

    assert weights(1) == weights(10**9)


@pytest.mark.parametrize("features", [llvm.FeatureMap, failing(RuntimeError())])
@pytest.mark.parametrize("triple", ["arm64-apple-darwin24.0.0", "aarch64-unknown-linux-gnu"])
def test_arm_has_32_registers_whatever_llvm_reports(triple, features, change_llvm):
    change_llvm("get_process_triple", lambda: triple)
    change_llvm("get_host_cpu_features", features)
    assert (machine.machine().vector_bytes, machine.machine().registers) == (16, 32)


def test_code_in_a_garbage_cycle_is_freed_when_the_next_is_built():
    library = runtime.Library("define i32 @seven() { ret i32 7 }")
    assert ctypes.CFUNCTYPE(ctypes.c_int32)(library.address("seven"))() == 7
    library.cycle, engine, alive = library, library._engine, weakref.ref(library)
    del library
    gc.collect()
    runtime.Library("")
    assert alive() is None and engine.closed


def test_threads_compile_call_and_collect_at_once():
    plain = ag.value_and_grad(lambda w, x: np.sum(np.tanh(x @ w) ** 2))
    shared = ag.compile(plain, native=True)

    def work(seed):
        rng = np.random.default_rng(seed)
        for f, rows in (ag.compile(plain, native=True), 3 + seed), (shared, 2000):
            w, x = rng.normal(size=(32, 32)) / 9, rng.normal(size=(rows, 32))
            results = [f(w * k, x) for k in range(8)]
            for k, (_, gradient) in enumerate(results):
                assert_allclose(gradient, plain(w * k, x)[1], atol=1e-10)
            assert f.tier == "native"
        gc.collect()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert gc.isenabled()


def test_python_exits_while_a_thread_is_in_native_code():
    script = """if True:
        import threading, numpy as np, autograd_lite as ag
        f, x = ag.compile(lambda x: np.tanh(x @ x), native=True), np.ones((200, 200))
        f(x)
        threading.Thread(target=lambda: [f(x).size for _ in range(10**9)], daemon=True).start()
        ag.compile(np.exp, native=True)(x)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
