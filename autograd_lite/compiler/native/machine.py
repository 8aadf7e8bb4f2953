"""What the processor offers, and whether this LLVM can write code for it."""

import functools
import os
from contextlib import suppress
from typing import NamedTuple

import llvmlite.binding as llvm

FEWEST_CHUNKS, MOST_CHUNKS = 8, 256


class Machine(NamedTuple):
    is_arm: bool
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    def lanes(self, itemsize: int, extent: int) -> int:
        """The width of the vectors for an axis of this length."""
        return min(self.vector_bytes // itemsize, 1 << (extent - 1).bit_length())


@functools.cache
def machine() -> Machine:
    """Raises where native code cannot run, since LLVM itself would end the process."""
    if llvm.llvm_version_info < (15,):
        raise OSError('llvmlite is too old. Run: pip install "llvmlite>=0.44"')
    architecture = llvm.get_process_triple().partition("-")[0]
    if architecture not in ("x86_64", "aarch64", "arm64"):
        raise OSError(f"it is written for x86-64 and 64-bit ARM, and this is {architecture}.")
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.FeatureMap()
    with suppress(RuntimeError):  # on Apple's processors LLVM knows them only by the name
        features = llvm.get_host_cpu_features()
    is_arm = architecture != "x86_64"
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    registers = 32 if is_arm or vector_bytes == 64 else 16
    return Machine(is_arm, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers)


def thread_count() -> int:
    """The cores to use. OMP_NUM_THREADS, which joblib and Dask set in their workers, limits it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit) if limit.isdigit() else MOST_CHUNKS))


def chunk_count(work: int, least: int) -> int:
    """How many pieces to cut a loop into, if the `least` work is worth sharing between threads.
    The machine has no say, so that sums do not depend on its number of cores."""
    doublings = ((work // least).bit_length() - 1) // 2
    return min(FEWEST_CHUNKS << doublings, MOST_CHUNKS) if work >= least else 1
