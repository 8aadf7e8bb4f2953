"""Compiling nests, and calling them from Python."""

import ctypes
import functools
import os
import re
import threading
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

import llvmlite.binding as llvm
import numpy as np

from ...core.graph import Function
from ...core.packages import ROOT
from ..locks import building
from .flatten import Nest
from .loops import NestWriter
from .machine import machine, thread_count
from .tiles import TileWriter

PATIENCE = 8000  # looks for work, about half a millisecond, before a worker goes to sleep
_METH_FASTCALL = 0x80


class Library:
    """Machine code, built under the lock `building`. It lasts as long as a program uses it.

    The collector may run in any thread, and takes objects in any order. So it only sets a dead
    library's parts aside, and whoever builds the next one frees them, the engine first.
    """

    _unused: ClassVar[list[ExitStack]] = []

    def __init__(self, text: str) -> None:
        while self._unused:
            self._unused.pop().close()
        host, parts = machine(), ExitStack()
        weakref.finalize(self, self._unused.append, parts)
        for name in re.findall(r"^declare [^@]*@(\w+)\(", text, re.MULTILINE):
            if not has_symbol(name):
                raise OSError(f"it needs the C function {name}(), which is missing.")
        target = llvm.Target.from_triple(llvm.get_process_triple())
        processor = target.create_target_machine(host.cpu, host.features, opt=2, jit=True)
        module = llvm.parse_assembly(text, parts.enter_context(_new_context()))
        self._engine = parts.enter_context(llvm.create_mcjit_compiler(module, processor))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        engine = self._engine
        return engine.get_function_address(name) or engine.get_global_value_address(name)


def _new_context() -> llvm.ContextRef:
    """One for each library: a context keeps its constants, and numba uses the global one."""
    if llvm.llvm_version_info < (16,):  # llvmlite 0.44 reads `ptr` only if it is asked to
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


@functools.cache
def has_symbol(name: str) -> bool:
    """Whether native code can call this C function. LLVM would link a missing one to address 0."""
    with building:
        Library("")  # LLVM looks in the process's libraries only once it has made an engine
        return bool(llvm.address_of_symbol(name))


class Code:
    def __init__(self, library: Library, name: str) -> None:
        self.library, self.address = library, library.address(name)


Codes = dict[Nest, Code]
_compiled: weakref.WeakValueDictionary[Nest, Code] = weakref.WeakValueDictionary()


def compile_nests(nests: Iterable[Nest]) -> Codes:
    """Code for each nest. What a living program has compiled already is shared."""
    with building:
        wanted = dict.fromkeys(nests)
        found = {nest: code for nest in wanted if (code := _compiled.get(nest))}
        writers = [(TileWriter if x.factors else NestWriter)(x) for x in wanted if x not in found]
        if writers:
            functions = [writer.function(f"nest{k}") for k, writer in enumerate(writers)]
            declarations = {line for writer in writers for line in writer.b.declarations}
            library = Library("\n".join([*sorted(declarations), *functions]))
            for k, writer in enumerate(writers):
                found[writer.original] = _compiled[writer.original] = Code(library, f"nest{k}")
        return found


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Driver:
    """driver.ll, and the threads that help it."""

    def __init__(self) -> None:
        is_arm, is_windows = machine().is_arm, os.name == "nt"
        for name in ("PyEval_SaveThread", "PyEval_RestoreThread", "PyBool_FromLong"):
            address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
            llvm.add_symbol(name, address)
        text = Path(__file__).with_name("driver.ll").read_text("utf-8")
        text = text.replace("OBJECT_HEADER", str(object.__basicsize__))
        text = text.replace("@YIELD", "@SwitchToThread" if is_windows else "@sched_yield")
        text = text.replace(";ARM " if is_arm else ";X86 ", "")
        # On Windows, LLVM has a function call this before it takes much of the stack.
        text += "declare void @__chkstk()" * is_windows
        self._library = library = Library(text)
        self._definitions = {
            name: _MethodDefinition(name.encode(), library.address(name), _METH_FASTCALL, None)
            for name in ("run_stretch", "same_layouts")
        }
        self.run_loop = library.address("run_loop")
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._library.address("work"))
        anything, pointer = ctypes.py_object, ctypes.c_void_p
        signature = ctypes.PYFUNCTYPE(anything, pointer, anything, pointer)
        self._new = signature(("PyCFunction_NewEx", ctypes.pythonapi))
        self.sleepers: list[threading.Semaphore | None] = []
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # a worker may be in its code at exit

    def _start_afresh(self) -> None:
        for name in ("ticket", "busy"):
            ctypes.c_int64.from_address(self._library.address(name)).value = 0
        self._workers = thread_count() - 1
        self.sleepers[:] = [None] * self._workers  # None: a worker yet to be started

    def wake(self, count: int) -> None:
        """Have so many workers up. The caller never waits for one that has not begun a chunk."""
        while self.sleepers and self._workers - len(self.sleepers) < count:
            try:
                alarm = self.sleepers.pop()
            except IndexError:  # another thread took the last
                return
            if alarm is None:
                name = f"{ROOT} worker"
                threading.Thread(target=self._serve, name=name, daemon=True).start()
            else:
                alarm.release()

    def _serve(self) -> None:
        alarm = threading.Semaphore(0)
        while True:
            self._work(PATIENCE)
            self.sleepers.append(alarm)
            alarm.acquire()

    def function(self, name: str, table: Sequence[int]) -> Function:
        """One of driver.ll's Python functions, with `table` as its `self`."""
        return self._new(ctypes.addressof(self._definitions[name]), np.array(table, np.int64), None)


@functools.cache
def _driver() -> Driver:
    return Driver()


def driver() -> Driver:
    with building:
        return _driver()
