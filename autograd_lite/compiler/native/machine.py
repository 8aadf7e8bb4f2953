"""What the processor offers."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

FEWEST_CHUNKS, MOST_CHUNKS = 8, 256


class Machine(NamedTuple):
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    def lanes(self, itemsize: int, extent: int) -> int:
        """The width of the vectors for an axis of this length."""
        return min(self.vector_bytes // itemsize, 1 << (extent - 1).bit_length())


@functools.cache
def machine() -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features()
    vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
    registers = 32 if features.get("avx512f") or features.get("neon") else 16
    return Machine(cpu, features.flatten(), vector_bytes, registers)


@functools.cache
def _search_the_process() -> None:
    """LLVM looks for a symbol in the process's libraries only once it has made an engine."""
    machine()
    processor = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    llvm.create_mcjit_compiler(llvm.parse_assembly(""), processor).close()


def has_symbol(name: str) -> bool:
    """Whether native code can call this C function. LLVM would link a missing one to address 0."""
    _search_the_process()
    return bool(llvm.address_of_symbol(name))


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
