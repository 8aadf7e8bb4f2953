"""Compiling nests, and calling them from Python."""

import ctypes
import functools
import os
import platform
import re
import threading
import weakref
from collections.abc import Iterable, Sequence
from importlib import resources

import llvmlite.binding as llvm
import numpy as np

from ...core.graph import Function
from ...core.packages import ROOT
from ..locks import building
from .flatten import Nest
from .loops import NestWriter
from .machine import has_symbol, machine, thread_count
from .tiles import TileWriter

PATIENCE = 8000  # looks for work, about half a millisecond, before a worker goes to sleep
_METH_FASTCALL = 0x80


class Library:
    """Machine code. It is freed when the last program that uses it is."""

    _building = building  # at exit, a module's globals may be gone before its objects

    def __init__(self, text: str) -> None:
        host = machine()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        processor = target.create_target_machine(host.cpu, host.features, opt=2, jit=True)
        self._context = llvm.create_context()  # of its own, since a context keeps its constants
        for name in re.findall(r"^declare [^@]*@(\w+)\(", text, re.MULTILINE):
            if not has_symbol(name):
                raise OSError(f"Native code needs {name}(), which is missing. Pass native=False.")
        module = llvm.parse_assembly(text, self._context)
        self._engine = llvm.create_mcjit_compiler(module, processor)
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        engine = self._engine
        return engine.get_function_address(name) or engine.get_global_value_address(name)

    def __del__(self) -> None:
        with self._building:
            self.__dict__.pop("_engine", None)  # before its context
            self.__dict__.pop("_context", None)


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
        machine()
        for name in ("PyEval_SaveThread", "PyEval_RestoreThread", "PyBool_FromLong"):
            address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
            llvm.add_symbol(name, address)
        text = resources.files(__package__).joinpath("driver.ll").read_text("utf-8")
        text = text.replace("OBJECT_HEADER", str(object.__basicsize__))
        for mark, function, available in (
            ("  PAUSE", "llvm.x86.sse2.pause", platform.machine() in ("x86_64", "AMD64")),
            ("  YIELD", "sched_yield", os.name == "posix"),
        ):
            text = text.replace(mark, f"call void @{function}()" * available)
            text += f"declare void @{function}()\n" * available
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
